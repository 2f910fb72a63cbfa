//! One thread's work on one tile of points, in scratch space that does not grow with the rows.

use super::simd::Isa;
use super::tile::{Accumulate, BLOCK_ROWS, Block, Column, Predict};
use crate::Model;
use crate::engine::Watch;
use crate::evaluation::triangle;
use crate::points::Source;

/// The watch is polled after about this many multiply-adds for each point.
const POLL_WORK: usize = 1 << 18;

pub struct Worker<'a> {
    isa: Isa,
    model: &'a Model,
    /// If this is cancelled, the sums are left unfinished.
    watch: Option<&'a Watch>,
    points: usize,
    pub b: Vec<Column>,
    etas: Vec<Column>,
    spare: Vec<Column>,
    pub sums: Vec<Column>,
}

impl<'a> Worker<'a> {
    pub fn new(isa: Isa, model: &'a Model, sums: usize) -> Self {
        let [b, etas, spare, sums] = [model.l2, BLOCK_ROWS, BLOCK_ROWS.max(model.l2), sums]
            .map(|length| vec![Column::default(); length]);
        Worker { isa, model, watch: None, points: 0, b, etas, spare, sums }
    }

    pub fn watched_by(self, watch: &'a Watch) -> Self {
        Worker { watch: Some(watch), ..self }
    }

    /// Makes ready for this many points.
    pub fn clear(&mut self, points: usize) {
        self.points = points;
        self.sums.fill(Column::default());
    }

    /// Fetches or generates the points from `first` on, and clears the sums.
    pub fn load(&mut self, source: Source, first: u64, points: usize) {
        self.clear(points);
        match source {
            Source::Matrix(matrix) => {
                for (b, column) in
                    self.b.iter_mut().zip(matrix.as_slice().chunks_exact(matrix.nrows()))
                {
                    b.0[..points].copy_from_slice(&column[first as usize..][..points]);
                }
            }
            Source::Grid(grid) => {
                // Each axis repeats a value for as many points as the axes before it make.
                let mut run = 1;
                for ((b, axis), mut digit) in
                    self.b.iter_mut().zip(&grid.axes).zip(grid.digits(first))
                {
                    let mut left = run - first % run;
                    for slot in &mut b.0[..points] {
                        *slot = axis[digit];
                        left -= 1;
                        if left == 0 {
                            (left, digit) =
                                (run, if digit + 1 == axis.len() { 0 } else { digit + 1 });
                        }
                    }
                    run *= axis.len() as u64;
                }
            }
        }
    }

    fn blocks(&self) -> impl Iterator<Item = Block<'a>> + use<'a> {
        let (model, points, rows) = (self.model, self.points, self.model.active_rows());
        let block =
            move |first: usize| Block::of(model, first..rows.min(first + BLOCK_ROWS), points);
        let (watch, stride) =
            (self.watch, POLL_WORK.div_ceil(BLOCK_ROWS * (self.sums.len() + model.l2 + 32)));
        let goes_on = move |&(count, _): &(usize, _)| {
            !count.is_multiple_of(stride) || watch.is_none_or(|watch| watch.poll().is_ok())
        };
        (1..)
            .zip((0..rows).step_by(BLOCK_ROWS))
            .take_while(goes_on)
            .map(move |(_, first)| block(first))
    }

    /// Leaves the gradient in the sums, followed by the value.
    pub fn gradients_and_value(&mut self) {
        let (from_prior, from_rows) = (self.prior(), self.likelihood(true));
        self.sums[self.model.l2].0 =
            std::array::from_fn(|lane| from_prior.0[lane] + from_rows.0[lane]);
    }

    /// Returns the rows' part of `f`, and may add their gradient to the sums.
    pub fn likelihood(&mut self, with_gradient: bool) -> Column {
        let (isa, l2) = (self.isa, self.model.l2);
        let mut values = Column::default();
        for block in self.blocks() {
            isa.run(Predict { block, b: &self.b, etas: &mut self.etas });
            (self.model.family.code.slopes)(isa, block, &mut self.etas, &mut values);
            if with_gradient {
                isa.run(Accumulate { block, weights: &self.etas, sums: &mut self.sums[..l2] });
            }
        }
        Column(values.0.map(|value| value + self.model.scalars[0]))
    }

    /// Adds the prior's gradient to the sums, and returns its value.
    fn prior(&mut self) -> Column {
        let l2 = self.model.l2;
        let (mean, precision) = self.model.prior.split_at(l2);
        for ((distance, b), mean) in self.spare.iter_mut().zip(&self.b).zip(mean) {
            distance.0 = b.0.map(|b| b - mean);
        }
        let block =
            Block { records: precision, record_length: l2, l2, shared: &[], points: self.points };
        self.isa.run(Accumulate { block, weights: &self.spare, sums: &mut self.sums[..l2] });
        let mut value = Column::default();
        for (distance, gradient) in self.spare.iter().zip(&self.sums[..l2]) {
            value.0 = std::array::from_fn(|lane| {
                value.0[lane] + 0.5 * distance.0[lane] * gradient.0[lane]
            });
        }
        value
    }

    /// Leaves the Hessian's lower triangle in the sums, row by row.
    pub fn hessians(&mut self) {
        let (isa, l2) = (self.isa, self.model.l2);
        let precision = self.model.prior[l2..].chunks_exact(l2).enumerate();
        for (sum, entry) in self.sums.iter_mut().zip(precision.flat_map(|(k, row)| &row[..=k])) {
            sum.0.fill(*entry);
        }
        for block in self.blocks() {
            isa.run(Predict { block, b: &self.b, etas: &mut self.etas });
            (self.model.family.code.curvatures)(isa, block, &mut self.etas);
            for k in 0..l2 {
                for ((weight, curvature), record) in
                    self.spare.iter_mut().zip(&self.etas).zip(block.records())
                {
                    weight.0 = curvature.0.map(|curvature| curvature * record[k]);
                }
                let sums = &mut self.sums[triangle(k)..triangle(k + 1)];
                isa.run(Accumulate { block, weights: &self.spare, sums });
            }
        }
    }
}
