//! Reads the reference tables, which have no quoting.

use std::collections::HashMap;
use std::path::Path;

/// One line of a table.
pub struct Row {
    /// The line as it stands in the file.
    pub line: String,
    cells: HashMap<String, String>,
}

/// The rows under the header.
pub fn read(path: impl AsRef<Path>) -> Vec<Row> {
    let text = std::fs::read_to_string(path).unwrap();
    let header: Vec<_> = text.lines().next().unwrap().split(',').map(str::to_owned).collect();
    let row = |line: &str| Row {
        line: line.to_owned(),
        cells: header.iter().cloned().zip(line.split(',').map(str::to_owned)).collect(),
    };
    text.lines().skip(1).map(row).collect()
}

impl Row {
    /// A cell's text.
    pub fn text(&self, column: &str) -> &str {
        &self.cells[column]
    }

    /// A cell's number, with an empty cell as 0.
    pub fn number(&self, column: &str) -> f64 {
        Some(self.text(column))
            .filter(|text| !text.is_empty())
            .map_or(0.0, |text| text.parse().unwrap())
    }

    /// A cell of numbers with semicolons between them.
    pub fn numbers(&self, column: &str) -> Vec<f64> {
        self.text(column).split(';').map(|number| number.parse().unwrap()).collect()
    }

    /// Whether `got` meets this column of the families table. An empty cell takes anything.
    pub fn accepts(&self, column: &str, got: f64) -> bool {
        let expected = self.number(column);
        // The flat prior adds up to 1e-301.
        let tolerance = self.number(&format!("tol_{column}")).max(1e-300);
        let tolerance = if expected.is_finite() { tolerance } else { 0.0 };
        self.text(column).is_empty() || crate::is_within(got, expected, tolerance)
    }

    /// A cell of the form `name=value;name=value`.
    pub fn pairs(&self, column: &str) -> Vec<(&str, f64)> {
        let pairs = self.text(column).split(';').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name, value.parse().unwrap())).collect()
    }
}
