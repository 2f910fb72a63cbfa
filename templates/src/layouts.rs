//! What each of the kernels' buffers holds.

/// What a buffer holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    /// Doubles, which a device in single precision holds as floats.
    Real,
    /// Doubles, in any precision.
    Doubles,
    /// The entries of a batch, which have the type that the program calls `real`.
    Entries,
    /// 64-bit whole numbers.
    Words,
    /// 32-bit whole numbers.
    Counters,
    /// Bytes.
    Bytes,
}

macro_rules! layouts {
    ($(#[doc = $doc:literal] $name:ident: $element:ident,)*) => {
        /// The meaning and the order of a buffer's elements.
        #[derive(Clone, Copy, Debug)]
        pub enum Layout {
            $(#[doc = $doc] $name,)*
        }

        /// Each layout, with its description and its elements.
        pub const LAYOUTS: &[(Layout, &str, Element)] = &[$((Layout::$name, $doc, Element::$element),)*];
    };
}

layouts! {
    /// The rows' constant, the quick form's weight and reach, and what depends on the parameters alone.
    Constants: Real,
    /// The largest size in each column of the design, and then among the offsets.
    Spans: Real,
    /// For each row of a slice, its part of the design.
    Design: Real,
    /// For each row of a slice, its offset.
    Offsets: Real,
    /// For each row of a slice, its hoisted values.
    Hoisted: Real,
    /// The prior's mean.
    PriorMean: Real,
    /// The prior's precision.
    PriorPrecision: Real,
    /// A column-major matrix with one point in each row.
    Coordinates: Real,
    /// The axes of a grid, end to end.
    AxisValues: Real,
    /// The length of each axis of a grid.
    AxisLengths: Words,
    /// For each point: its value, its gradient, and perhaps its Hessian's triangle.
    Results: Real,
    /// Those results for each part of the rows, and then for sums of parts.
    Partials: Real,
    /// For each factor of a grid and each row, an eta and its power.
    FactorTables: Real,
    /// The number of the last launch that left points to the careful form.
    LaunchNumber: Words,
    /// For each axis of an envelope: the prior's slope and precision, its number of pieces, and its first piece.
    Axes: Doubles,
    /// For each piece of each axis: its low edge, its high edge and its tangent.
    Pieces: Doubles,
    /// For each cell, the constant and the slopes of a plane under the negative log-likelihood.
    Planes: Doubles,
    /// For each cell, its log weight, and later the sum of the weights so far in its block.
    Weights: Doubles,
    /// The weight of each block of cells.
    Totals: Doubles,
    /// Numbers that work items add to.
    Counters: Counters,
    /// For each heavy cell, its index and its log weight.
    HeavyCells: Doubles,
    /// For each repaired cell: its index, its log weight and its plane.
    Repairs: Doubles,
    /// For each run of candidates: its block, its first candidate, and its first work item.
    Runs: Words,
    /// Four columns: each candidate's bound, the size of that bound's terms, its uniform variate, and its value.
    Trials: Doubles,
    /// For each segment of candidates: the number accepted, the worst excess, and two sums.
    Tallies: Words,
    /// For each segment of candidates, the number that were accepted before it.
    Starts: Words,
    /// Accepted points, one after another.
    AcceptedPoints: Doubles,
    /// For each row of a row-wise envelope: its direction, its parabola and its hoisted values.
    RowRecords: Doubles,
    /// Rows, each listed in proportion to its chance of being read.
    Slots: Counters,
    /// The distribution function of the number of rows that a candidate reads.
    ReadShares: Doubles,
    /// For each region of a row-wise envelope: its edges, its weight and its normal distribution.
    Regions: Doubles,
    /// For each group of half-spaces of each region: the share up to it, and its edge.
    HalfSpaces: Doubles,
    /// The precision of a row-wise envelope's first region.
    FirstPrecision: Doubles,
    /// The basis of standard coordinates, row by row, and then their centre.
    FrameRows: Doubles,
    /// The numbers of some candidates.
    CandidateNumbers: Words,
    /// Two bits for each candidate, which say how it left the screening.
    Fates: Counters,
    /// Columns over chains: their points, their kicks, and their values.
    ChainStates: Doubles,
    /// A column of momenta for each axis.
    Momenta: Doubles,
    /// Columns over chains: the step, and the first, the least and the most energy of the present path.
    CourseColumns: Doubles,
    /// Columns over chains: the steps that they have taken, and the counts of their events.
    EventColumns: Counters,
    /// For each axis of standard coordinates, the prior's slope and precision.
    PriorAxes: Doubles,
    /// A column of draws for each coefficient.
    KeptDraws: Doubles,
    /// The arguments of a probe, or its results.
    Samples: Doubles,
    /// Matrices of one shape, one after another and each column by column.
    Matrices: Entries,
    /// One byte for each matrix of a batch.
    Flags: Bytes,
}

impl Layout {
    pub(crate) fn c_element(self) -> &'static str {
        match LAYOUTS[self as usize].2 {
            Element::Real | Element::Entries => "real",
            Element::Doubles => "double",
            Element::Words => "ulong",
            Element::Counters => "uint",
            Element::Bytes => "uchar",
        }
    }
}
