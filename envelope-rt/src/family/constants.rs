//! Summaries of a model's rows, one by one and as a whole.

/// What the generated code finds out about one row, beside its hoisted values.
#[derive(Clone, Copy)]
pub struct RowSummary {
    /// The part of the negative log-likelihood that is free of eta.
    pub constant: f64,
    /// The weight of the quick form's pooled logarithm: 0 if the row lacks it, NaN if it cannot be pooled.
    pub weight: f64,
    /// The quick form holds for etas up to this size.
    pub reach: f64,
}

impl Default for RowSummary {
    fn default() -> Self {
        RowSummary { constant: 0.0, weight: 0.0, reach: f64::INFINITY }
    }
}

/// The summaries of all rows together, and what else does not vary from row to row.
#[derive(Clone, Default)]
pub struct ModelConstants {
    pub whole: RowSummary,
    /// The values that depend on the parameters alone.
    pub shared: Vec<f64>,
    /// Whether `f32` would round a shared or a hoisted value to 0. That matters, since the value may
    /// multiply something huge.
    pub vanish_in_single: bool,
    /// What the additions to the constant have rounded off.
    lost: f64,
}

impl ModelConstants {
    pub fn add(&mut self, row: RowSummary) {
        let RowSummary { constant, weight, reach } = &mut self.whole;
        // Knuth's two-sum.
        let sum = *constant + row.constant;
        let absorbed = sum - *constant;
        self.lost += (*constant - (sum - absorbed)) + (row.constant - absorbed);
        *constant = sum;
        if row.weight != 0.0 && row.weight != *weight {
            *weight = if *weight == 0.0 { row.weight } else { f64::NAN };
        }
        *reach = if row.reach > 0.0 { reach.min(row.reach) } else { 0.0 };
    }

    pub fn constant(&self) -> f64 {
        self.whole.constant + self.lost
    }

    pub fn set_constant(&mut self, constant: f64) {
        self.whole.constant = constant;
        self.lost = 0.0;
    }

    /// Whether the rows suit the quick form.
    pub fn allow_quick(&self) -> bool {
        self.whole.weight.is_finite() && self.whole.reach > 0.0
    }

    /// The constants in the order in which the kernels read them.
    pub fn packed(&self) -> Vec<f64> {
        [&[self.constant(), self.whole.weight, self.whole.reach], &self.shared[..]].concat()
    }
}
