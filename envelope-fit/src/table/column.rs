//! A column's cells, stored compactly.

/// Each cell is followed by a NUL, which text never holds. An index would be larger than most cells.
#[derive(Clone, Default)]
pub struct PackedCells(String);

impl PackedCells {
    pub fn push(&mut self, cell: &str) {
        // Doubling would ask for up to twice the file's size.
        if self.0.capacity() - self.0.len() <= cell.len() {
            self.0.reserve_exact(cell.len() + 1 + self.0.len() / 8);
        }
        self.0.push_str(cell);
        self.0.push('\0');
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.0.split_terminator('\0')
    }
}

/// Once a column is known to hold numbers, they replace its cells.
#[derive(Clone, Default)]
pub struct Column {
    pub cells: PackedCells,
    /// The numbers, with NaN where one is missing.
    pub numbers: Option<Vec<f64>>,
}
