//! Gathers scattered rows, so that their likelihoods are computed together in vectors.

use crate::backend::cover::{Cover, SLACK_ROUNDING, field};
use crate::simd::{Column, Isa, PANEL_ROWS};
use std::hint::black_box;

/// Up to one vector's worth of rows, each at a score of its own.
pub struct Reads<'a> {
    isa: Isa,
    cover: &'a Cover,
    pub count: usize,
    pub scores: Column,
    /// One column for each of the rows' fields.
    fields: [Column; field::HOISTED],
    hoisted: Vec<Column>,
    /// The lanes whose rows belong to the prior, as bits.
    of_prior: u32,
    prior_rows: usize,
    /// Each row's slack. It is infinite outside the row's domain.
    pub slacks: Column,
    /// The part of that slack that screening accounts for. It is NaN if the row is outside its bounds.
    pub screened: Column,
}

impl<'a> Reads<'a> {
    pub fn new(isa: Isa, cover: &'a Cover) -> Self {
        Reads {
            isa,
            cover,
            count: 0,
            scores: Column::ZERO,
            fields: [Column::ZERO; _],
            hoisted: vec![Column::ZERO; cover.model.records.width - cover.model.coefficients - 1],
            of_prior: 0,
            prior_rows: cover.model.prior_rows(),
            slacks: Column::ZERO,
            screened: Column::ZERO,
        }
    }

    pub fn is_full(&self) -> bool {
        self.count == PANEL_ROWS
    }

    #[inline(always)]
    pub fn push(&mut self, row: usize, fields: &[f64], score: f64) {
        let lane = self.count % PANEL_ROWS;
        let (fields, hoisted) = fields.split_at(field::HOISTED);
        self.fields.iter_mut().zip(fields).for_each(|(column, &number)| column.0[lane] = number);
        // The opaque number keeps this short loop from being vectorised, whose set-up costs more than it saves.
        self.hoisted
            .iter_mut()
            .zip(hoisted)
            .for_each(|(column, &number)| column.0[lane] = black_box(number));
        self.of_prior |= u32::from(row < self.prior_rows) << lane;
        self.scores.0[lane] = score;
        self.count += 1;
    }

    pub fn field(&self, field: usize) -> &Column {
        &self.fields[field]
    }

    /// Computes the slacks, and returns the number of rows. The next push starts again at the first lane.
    #[inline(always)]
    pub fn evaluate(&mut self) -> usize {
        let Cover { model, regions, tolerance, .. } = self.cover;
        let fields = &self.fields;
        let hoisted = &self.hoisted;
        let mut values = Column::ZERO;
        for lane in 0..PANEL_ROWS {
            values.0[lane] =
                fields[field::ETA].0[lane] + fields[field::SPREAD].0[lane] * self.scores.0[lane];
        }
        let mut as_prior = values;
        (model.family.code.values)(self.isa, hoisted, &model.constants, &mut values);
        if self.of_prior != 0 {
            (model.code(0).values)(self.isa, hoisted, &model.constants, &mut as_prior);
            (0..PANEL_ROWS)
                .filter(|lane| self.of_prior >> lane & 1 == 1)
                .for_each(|lane| values.0[lane] = as_prior.0[lane]);
        }
        let reach = regions[0].outer;
        for lane in 0..PANEL_ROWS {
            let [height, slope, curvature, cap, quiet] = [
                fields[field::HEIGHT].0[lane],
                fields[field::SLOPE].0[lane],
                fields[field::CURVATURE].0[lane],
                fields[field::CAP].0[lane],
                fields[field::QUIET].0[lane],
            ];
            let score = self.scores.0[lane];
            let parabola = height + score * (slope + 0.5 * score * curvature);
            let slack = values.0[lane] - parabola;
            let slack = if slack.is_nan() { f64::INFINITY } else { slack };
            let allowed = tolerance + SLACK_ROUNDING * parabola.abs();
            let is_proved = score.abs() <= reach;
            let is_refuting = (is_proved & (slack < -allowed))
                | ((score.abs() <= quiet) & (slack > cap + allowed));
            let screened = if is_proved { slack.max(0.0).min(cap) } else { 0.0 };
            self.slacks.0[lane] = slack;
            self.screened.0[lane] = if is_refuting { f64::NAN } else { screened };
        }
        self.of_prior = 0;
        std::mem::take(&mut self.count)
    }
}
