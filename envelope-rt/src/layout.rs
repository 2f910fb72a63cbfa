//! The layout of each buffer, as a type, so that one cannot be passed for another.

pub trait Layout {
    type Element: Copy + Default;
    /// How a device holds an element in single precision, if that differs.
    const NARROWING: Option<Narrowing<Self::Element>> = None;
}

pub struct Narrowing<T> {
    pub narrow: fn(T) -> f32,
    pub widen: fn(f32) -> T,
}

/// It keeps the mark of a result that was never written.
const TO_SINGLE: Narrowing<f64> = Narrowing {
    narrow: |number| number as f32,
    widen: |number| {
        if number.to_bits() == u32::MAX { f64::from_bits(u64::MAX) } else { number.into() }
    },
};

/// Numbers that keep their type in any precision, such as a user's array.
pub struct Plain<T>(std::marker::PhantomData<T>);

impl<T: Copy + Default> Layout for Plain<T> {
    type Element = T;
}

macro_rules! narrowing {
    (f64) => {
        Some(TO_SINGLE)
    };
    ($other:ident) => {
        None
    };
}

macro_rules! layouts {
    ($($(#[$doc:meta])* $name:ident: $element:ident;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl Layout for $name {
            type Element = $element;
            const NARROWING: Option<Narrowing<$element>> = narrowing!($element);
        }
    )*};
}

layouts! {
    /// The rows' constant, the quick form's weight and reach, and what depends on the parameters alone.
    Scalars: f64;
    /// The largest size in each column of the design, and among the offsets.
    Spans: f64;
    /// For each row of a slice: its part of the design.
    Design: f64;
    /// For each row of a slice: its offset.
    Offsets: f64;
    /// For each row of a slice: its hoisted values.
    Hoisted: f64;
    /// The prior's mean.
    PriorMean: f64;
    /// The prior's precision.
    PriorPrecision: f64;
    /// A column-major matrix of points, or the axes of a grid end to end.
    Coordinates: f64;
    /// The length of each axis of a grid.
    AxisLengths: u64;
    /// A column-major matrix with one row per point: its value, its gradient, and perhaps its Hessian's triangle.
    Results: f64;
    /// The same for each part of the rows, and then for sums of parts.
    Partials: f64;
    /// For each factor of a grid and each row: an eta and its power.
    Tables: f64;
    /// The number of the last launch that left points to the careful form.
    Ticket: u64;
    /// For each axis of an envelope: the prior's slope and precision, its pieces' count, and the first.
    Axes: f64;
    /// For each piece of each axis: its low edge, its high edge and its tangent.
    Pieces: f64;
    /// For each cell: a constant and the slopes of a plane under the negative log-likelihood.
    Planes: f64;
    /// For each cell: its log weight, and later the sum of the weights so far in its block.
    Weights: f64;
    /// The weight of each block of cells.
    Totals: f64;
    /// One number, which work items add to.
    Counter: u32;
    /// For each heavy cell: its index and its log weight.
    HeavyCells: f64;
    /// For each repaired cell: its index, its log weight and its plane.
    Repairs: f64;
    /// For each run of candidates: its block, its first candidate, and its first work item.
    Runs: u64;
    /// Four columns: each candidate's bound, the bound's size, its hurdle, and its value.
    Trials: f64;
    /// For each segment of candidates: the number accepted, the worst excess, and two sums.
    Tallies: u64;
    /// For each segment of candidates: the number accepted before it.
    Starts: u64;
    /// Accepted points, one after another.
    Accepted: f64;
}
