//! A model's rows, in panels that suit vectors across points and vectors across rows alike.

use crate::simd::{Column, PANEL_ROWS};
use crate::{Error, ErrorKind, memory};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::Arc;

/// For each row: its part of the design, its offset and its hoisted values. In a joint model, a row has a design
/// and an offset for each of a stack of predictors. The last panel ends in zeros.
#[derive(Clone)]
pub struct Records {
    /// Panel after panel, and within each, column after column. Clones share them until one is changed.
    columns: Arc<Vec<Column>>,
    pub rows: usize,
    pub width: usize,
    /// The largest size in each column of the design, and then among the offsets.
    pub spans: Vec<f64>,
    /// For each predictor, the columns outside which its design is 0.
    pub extents: Vec<Range<usize>>,
}

impl Records {
    pub fn zeros(rows: usize, coefficients: usize, row_width: usize) -> Result<Self, Error> {
        Records::stacked(rows, coefficients, 1, row_width)
    }

    pub fn stacked(
        rows: usize,
        coefficients: usize,
        predictors: usize,
        row_width: usize,
    ) -> Result<Self, Error> {
        let width = predictors * (coefficients + 1) + row_width;
        let columns = memory::zeros(rows.next_multiple_of(PANEL_ROWS) as u64, width)
            .map_err(out_of_memory)?;
        Ok(Records {
            columns: Arc::new(columns),
            rows,
            width,
            spans: vec![0.0; coefficients + 1],
            extents: vec![0..coefficients; predictors],
        })
    }

    pub fn coefficients(&self) -> usize {
        self.spans.len() - 1
    }

    pub fn predictors(&self) -> usize {
        self.extents.len()
    }

    /// The column at which a predictor's design starts. Its offset follows the design.
    pub fn start_of(&self, predictor: usize) -> usize {
        predictor * self.spans.len()
    }

    pub fn first_hoisted(&self) -> usize {
        self.start_of(self.predictors())
    }

    /// Finds the spans over all predictors, and each one's extent.
    pub fn measure(&mut self) {
        let mut sizes = vec![0.0_f64; self.first_hoisted()];
        for panel in self.columns.chunks(self.width) {
            for (size, column) in sizes.iter_mut().zip(panel) {
                *size = column.0.iter().fold(*size, |size, value| size.max(value.abs()));
            }
        }
        self.spans.fill(0.0);
        for (extent, sizes) in self.extents.iter_mut().zip(sizes.chunks(self.spans.len())) {
            self.spans.iter_mut().zip(sizes).for_each(|(span, size)| *span = span.max(*size));
            let design = &sizes[..sizes.len() - 1];
            let first = design.iter().position(|&size| size > 0.0).unwrap_or(0);
            *extent = first..design.iter().rposition(|&size| size > 0.0).map_or(0, |last| last + 1);
        }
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
        Records::stacked(
            self.rows,
            self.coefficients(),
            self.predictors(),
            self.width - self.first_hoisted(),
        )
    }

    /// The same rows, with the design and the offsets that `replace` gives for each block.
    pub fn with_design(
        &self,
        mut replace: impl FnMut(&Range<usize>) -> Result<(DMatrix<f64>, DVector<f64>), Error>,
    ) -> Result<Records, Error> {
        let mut result = self.blank()?;
        let columns = Arc::make_mut(&mut result.columns);
        let hoisted = self.first_hoisted();
        let predictors = self.predictors();
        for (own, old) in columns.chunks_mut(self.width).zip(self.columns.chunks(self.width)) {
            own[hoisted..].copy_from_slice(&old[hoisted..]);
        }
        for block in self.blocks() {
            let (design, offsets) = replace(&block)?;
            let panels = &mut columns[block.start / PANEL_ROWS * self.width..];
            let pieces = [design.as_slice(), offsets.as_slice()].map(|all| all.chunks(block.len()));
            for (index, values) in pieces.into_iter().flatten().enumerate() {
                let k = index / predictors;
                let column = self.start_of(index % predictors) + k;
                for (panel, part) in panels.chunks_mut(self.width).zip(values.chunks(PANEL_ROWS)) {
                    panel[column].0[..part.len()].copy_from_slice(part);
                }
                result.spans[k] =
                    values.iter().fold(result.spans[k], |span, value| span.max(value.abs()));
            }
        }
        if predictors > 1 {
            result.measure();
        }
        Ok(result)
    }

    /// The first `rows` rows with the first predictor alone. The others follow the hoisted values, as they are at
    /// this point.
    pub fn frozen_at(&self, point: &DVector<f64>, rows: usize) -> Result<Records, Error> {
        let hoisted = self.first_hoisted()..self.width;
        let mut result =
            Records::zeros(rows, self.coefficients(), hoisted.len() + self.predictors() - 1)?;
        for (own, old) in (0..self.spans.len()).chain(hoisted.clone()).enumerate() {
            result.set_column(own, (0..rows).map(|row| self.get(row, old)));
        }
        for predictor in 1..self.predictors() {
            let start = self.start_of(predictor);
            let eta = |row| {
                let terms =
                    self.extents[predictor].clone().map(|k| self.get(row, start + k) * point[k]);
                terms.sum::<f64>() + self.get(row, start + self.coefficients())
            };
            result.set_column(self.coefficients() + hoisted.len() + predictor, (0..rows).map(eta));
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

    /// Lets `fill` set single entries, by their columns, of one record after another from `first` on.
    pub fn fill_rows<T>(
        &mut self,
        first: usize,
        sources: impl Iterator<Item = T>,
        fill: impl Fn(T, &mut dyn FnMut(usize, f64)),
    ) {
        let columns = Arc::make_mut(&mut self.columns);
        for (row, source) in (first..).zip(sources) {
            let panel = &mut columns[row / PANEL_ROWS * self.width..];
            fill(source, &mut |column, value| panel[column].0[row % PANEL_ROWS] = value);
        }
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
