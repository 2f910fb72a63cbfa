//! A model's rows, in panels that suit vectors across points and vectors across rows alike.

use crate::cpu::{Column, PANEL_ROWS};
use crate::{Error, ErrorKind, memory};
use std::ops::Range;

/// For each row: its part of the design, its offset and its hoisted values. The last panel ends in zeros.
#[derive(Clone)]
pub struct Records {
    /// Panel after panel, and within each, column after column.
    columns: Vec<Column>,
    pub rows: usize,
    pub width: usize,
    /// The largest size in each column of the design, and then among the offsets.
    pub spans: Vec<f64>,
}

impl Records {
    pub fn zeros(rows: usize, l2: usize, row_width: usize) -> Result<Self, Error> {
        let width = l2 + 1 + row_width;
        let columns =
            memory::zeros(rows.next_multiple_of(PANEL_ROWS) as u64, width).map_err(|needed| {
                Error::new(ErrorKind::TooLarge, format!("the model's copy of `x` needs {needed}"))
                    .about("x", None)
            })?;
        Ok(Records { columns, rows, width, spans: vec![0.0; l2 + 1] })
    }

    /// Takes the design and the offsets of as many rows.
    pub fn copy_design(&mut self, other: &Records) {
        let columns = self.spans.len();
        for (own, other) in
            self.columns.chunks_mut(self.width).zip(other.columns.chunks(other.width))
        {
            own[..columns].copy_from_slice(&other[..columns]);
        }
        self.spans.clone_from(&other.spans);
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.columns[row / PANEL_ROWS * self.width + column].0[row % PANEL_ROWS]
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.width).map(move |column| self.get(row, column))
    }

    /// The panels that hold these rows.
    pub fn panels(&self, rows: Range<usize>) -> &[Column] {
        &self.columns
            [rows.start / PANEL_ROWS * self.width..rows.end.div_ceil(PANEL_ROWS) * self.width]
    }

    /// Returns whether anything changed.
    pub fn set_column(&mut self, column: usize, values: impl IntoIterator<Item = f64>) -> bool {
        let (mut has_changed, mut span) = (false, 0.0_f64);
        for (row, value) in values.into_iter().enumerate() {
            let slot =
                &mut self.columns[row / PANEL_ROWS * self.width + column].0[row % PANEL_ROWS];
            has_changed |= std::mem::replace(slot, value).to_bits() != value.to_bits();
            span = span.max(value.abs());
        }
        if let Some(known) = self.spans.get_mut(column) {
            *known = span;
        }
        has_changed
    }
}
