//! A model's rows, in panels that suit vectors across points and vectors across rows alike.

use crate::simd::{Column, PANEL_ROWS};
use crate::{Error, ErrorKind, memory};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::Arc;

/// For each row: its part of the design, its offset and its hoisted values. The last panel ends in zeros.
#[derive(Clone)]
pub struct Records {
    /// Panel after panel, and within each, column after column. Clones share them until one is changed.
    columns: Arc<Vec<Column>>,
    pub rows: usize,
    pub width: usize,
    /// The largest size in each column of the design, and then among the offsets.
    pub spans: Vec<f64>,
}

impl Records {
    pub fn zeros(rows: usize, coefficients: usize, row_width: usize) -> Result<Self, Error> {
        let width = coefficients + 1 + row_width;
        let columns = memory::zeros(rows.next_multiple_of(PANEL_ROWS) as u64, width)
            .map_err(out_of_memory)?;
        Ok(Records { columns: Arc::new(columns), rows, width, spans: vec![0.0; coefficients + 1] })
    }

    pub fn coefficients(&self) -> usize {
        self.spans.len() - 1
    }

    /// Copies the numbers if a clone shares them. Changing them would copy them too, but would abort if
    /// memory ran short.
    pub fn unshare(&mut self) -> Result<(), Error> {
        if Arc::get_mut(&mut self.columns).is_none() {
            let mut copy = self.blank()?;
            Arc::make_mut(&mut copy.columns).copy_from_slice(&self.columns);
            self.columns = copy.columns;
        }
        Ok(())
    }

    fn blank(&self) -> Result<Records, Error> {
        Records::zeros(self.rows, self.coefficients(), self.width - self.spans.len())
    }

    /// The same rows, with the design and the offsets that `replace` gives for each block.
    pub fn with_design(
        &self,
        mut replace: impl FnMut(&Range<usize>) -> Result<(DMatrix<f64>, DVector<f64>), Error>,
    ) -> Result<Records, Error> {
        let mut result = self.blank()?;
        let columns = Arc::make_mut(&mut result.columns);
        let hoisted = self.spans.len();
        for (own, old) in columns.chunks_mut(self.width).zip(self.columns.chunks(self.width)) {
            own[hoisted..].copy_from_slice(&old[hoisted..]);
        }
        for block in self.blocks() {
            let (design, offsets) = replace(&block)?;
            let panels = &mut columns[block.start / PANEL_ROWS * self.width..];
            let replaced = design.as_slice().chunks(block.len()).chain([offsets.as_slice()]);
            for (k, (values, span)) in replaced.zip(&mut result.spans).enumerate() {
                for (panel, part) in panels.chunks_mut(self.width).zip(values.chunks(PANEL_ROWS)) {
                    panel[k].0[..part.len()].copy_from_slice(part);
                }
                *span = values.iter().fold(*span, |span, value| span.max(value.abs()));
            }
        }
        Ok(result)
    }

    /// Copies the design and the offsets from records with the same number of rows.
    pub fn copy_design(&mut self, other: &Records) {
        let columns = self.spans.len();
        for (own, other) in Arc::make_mut(&mut self.columns)
            .chunks_mut(self.width)
            .zip(other.columns.chunks(other.width))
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

    /// Overwrites one column, and returns whether anything changed.
    pub fn set_column(&mut self, column: usize, values: impl IntoIterator<Item = f64>) -> bool {
        let mut has_changed = false;
        let mut span = 0.0_f64;
        let columns = Arc::make_mut(&mut self.columns);
        for (row, value) in values.into_iter().enumerate() {
            let slot = &mut columns[row / PANEL_ROWS * self.width + column].0[row % PANEL_ROWS];
            has_changed |= std::mem::replace(slot, value).to_bits() != value.to_bits();
            span = span.max(value.abs());
        }
        if let Some(known) = self.spans.get_mut(column) {
            *known = span;
        }
        has_changed
    }
}

pub fn out_of_memory(needed: String) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the model's copy of `x` needs {needed}"))
        .about("x", None)
}
