//! The ways to draw from a posterior.

/// How a [`Sampler`](crate::Sampler) draws. `docs/sampling.md` describes each method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[non_exhaustive]
pub enum Method {
    /// Exact draws, by the cheaper of [`Grid`](Self::Grid) and [`Rowwise`](Self::Rowwise), or in closed form.
    /// A result names this method only for a closed form.
    #[default]
    Exact,
    /// Exact draws under a grid of tangent planes. Its cost doubles with each coefficient.
    Grid,
    /// Exact draws under one parabola for each row. It suits models with many rows for each coefficient.
    Rowwise,
    /// Many Hamiltonian Markov chains in step, for any family and prior. The draws are not exact, and come with
    /// [diagnostics](crate::Convergence).
    Chains,
    /// Exact draws where they take no more than a few seconds, or than chains would. Otherwise chains.
    Auto,
}

impl Method {
    /// What a report says of draws that this method has made.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Method::Exact | Method::Auto => "exact draws in closed form",
            Method::Grid => "exact draws under a grid of planes",
            Method::Rowwise => "exact draws under the row-wise envelope",
            Method::Chains => "draws from Markov chains",
        }
    }
}
