//! The layout of each buffer, as a type, so that one cannot be passed for another.

use std::marker::PhantomData;
use std::ops::Deref;

pub trait Layout {
    type Element: Copy;
}

macro_rules! layouts {
    ($($(#[$doc:meta])* $name:ident: $element:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub enum $name {}

        impl Layout for $name {
            type Element = $element;
        }
    )*};
}

layouts! {
    /// For each row: its part of the design, its offset and its hoisted values.
    Records: f64;
    /// The sum of the rows' constants, then the values computed from the parameters alone.
    Scalars: f64;
    /// The prior's mean, then its precision.
    PriorTerms: f64;
    /// A column-major matrix of points, or the axes of a grid end to end.
    Coordinates: f64;
    /// The length of each axis of a grid, or a single 0 for a matrix of points.
    AxisLengths: u64;
    /// `f` at each point.
    Values: f64;
    /// A column-major matrix with one gradient per row.
    Gradients: f64;
}

/// The length of a record, padded to be even so that a device can load pairs.
pub fn record_length(l2: usize, row_width: usize) -> usize {
    (l2 + 1 + row_width).next_multiple_of(2)
}

/// Host memory in the layout `L`.
#[derive(Clone)]
pub struct Packed<L: Layout>(Vec<L::Element>, PhantomData<L>);

impl<L: Layout> Packed<L> {
    pub fn new(elements: Vec<L::Element>) -> Self {
        Packed(elements, PhantomData)
    }
}

impl<L: Layout> Deref for Packed<L> {
    type Target = [L::Element];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
