//! The one description of each kernel's arguments.
//!
//! The templates print a kernel's C signature from it, and `envelope-macros` prints the Rust struct that
//! launches the kernel. Each buffer has a layout, which is a type in Rust, so one buffer cannot be passed
//! for another.

use crate::layouts::Layout::{self, *};
use Kind::{Aliased, Count, Double, Entry, In, Out, Small};

/// A kernel, or several that take the same arguments.
pub struct Signature {
    /// The kernels' names.
    pub names: &'static [&'static str],
    /// The parameters, in order.
    pub parameters: &'static [Parameter],
}

/// One of a kernel's parameters.
pub struct Parameter {
    /// Its name in both languages.
    pub name: &'static str,
    /// What it means, where its name and its layout do not say.
    pub doc: &'static str,
    /// How it is passed.
    pub kind: Kind,
}

/// How a parameter is passed.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A buffer that the kernel only reads.
    In(Layout),
    /// A buffer that the kernel may write.
    Out(Layout),
    /// A buffer that may be the same as another such argument.
    Aliased(Layout),
    /// A 64-bit whole number.
    Count,
    /// A 32-bit whole number.
    Small,
    /// A double.
    Double,
    /// A number of the same type as a batch's entries.
    Entry,
}

macro_rules! signatures {
    ($($($name:ident),+ { $($(#[doc = $doc:literal])* $parameter:ident: $kind:expr,)* })*) => {
        /// Every kernel that the runtime launches.
        pub const SIGNATURES: &[Signature] = &[$(Signature {
            names: &[$(stringify!($name)),+],
            parameters: &[$(Parameter { name: stringify!($parameter), doc: concat!($($doc),*), kind: $kind }),*],
        }),*];
    };
}

signatures! {
    evaluate, hessians {
        design: In(Design),
        offsets: In(Offsets),
        hoisted: In(Hoisted),
        /// The rows in this slice of the model.
        rows: Count,
        /// The rows in each part of the slice.
        part_rows: Count,
        /// The parts in the slices before this one. The model's first part adds the prior.
        first_part: Count,
        constants: In(Constants),
        spans: In(Spans),
        mean: In(PriorMean),
        precision: In(PriorPrecision),
        coordinates: In(Coordinates),
        /// The row of `coordinates` that holds the first point.
        origin: Count,
        /// The distance between the columns of `coordinates`.
        pitch: Count,
        /// The number of points.
        count: Count,
        tables: In(FactorTables),
        /// The number of low factors of a factored grid.
        lows: Count,
        /// The points of the first high factor that are not wanted.
        skipped: Count,
        /// The tiles of points for each part, or in the portable kernel the work items.
        tiles: Count,
        results: Out(Results),
        /// A result lies at `start + point * point_step + column * column_step`.
        start: Count,
        point_step: Count,
        column_step: Count,
        /// The quick form stores `launch_number` here if it marks a point for the careful form.
        last_unfinished: Out(LaunchNumber),
        /// Unless this is 0, the careful form does only the points that were marked.
        launch_number: Count,
    }
    tabulate {
        design: In(Design),
        offsets: In(Offsets),
        hoisted: In(Hoisted),
        rows: Count,
        constants: In(Constants),
        coordinates: In(Coordinates),
        factors: Count,
        /// The factors that are low ones, padding included. They take the offset.
        padded_lows: Count,
        tables: Out(FactorTables),
    }
    expand {
        axes: In(AxisValues),
        lengths: In(AxisLengths),
        /// The first `padded_lows` points take the axes before this one, and the others take the rest.
        split: Count,
        padded_lows: Count,
        /// The combination of those other axes to start from.
        first: Count,
        count: Count,
        coordinates: Out(Coordinates),
    }
    combine {
        partials: Aliased(Partials),
        origin: Count,
        parts: Count,
        /// The parts that one work item adds.
        fan: Count,
        count: Count,
        results: Aliased(Results),
        start: Count,
        point_step: Count,
        column_step: Count,
    }
    scan {
        numbers: In(Results),
        count: Count,
        /// The first counts the runs of the kernel, and the second the work items that met a number that is not finite.
        findings: Out(Counters),
    }
    weigh {
        axes: In(Axes),
        pieces: In(Pieces),
        /// The number of the first cell.
        first: Count,
        count: Count,
        /// A cell whose log weight is not under this is heavy.
        limit: Double,
        planes: Out(Planes),
        weights: Out(Weights),
        heavy_count: Out(Counters),
        heavy: Out(HeavyCells),
    }
    replace {
        repairs: In(Repairs),
        count: Count,
        planes: Out(Planes),
        weights: Out(Weights),
    }
    accumulate {
        count: Count,
        /// The sums are in units of the exponential of this.
        log_unit: Double,
        weights: Out(Weights),
        totals: Out(Totals),
    }
    propose {
        axes: In(Axes),
        pieces: In(Pieces),
        /// The number of the first cell.
        first: Count,
        cells: Count,
        planes: In(Planes),
        weights: In(Weights),
        seed: Count,
        pass: Count,
        /// Only candidates of the cells from `lowest` to before `highest` can be accepted.
        lowest: Count,
        highest: Count,
        runs: In(Runs),
        run_count: Count,
        count: Count,
        points: Out(Coordinates),
        trials: Out(Trials),
    }
    tally {
        count: Count,
        trials: In(Trials),
        tolerance: Double,
        tallies: Out(Tallies),
    }
    gather {
        count: Count,
        points: In(Coordinates),
        trials: In(Trials),
        tolerance: Double,
        starts: In(Starts),
        accepted: Out(AcceptedPoints),
    }
    screen, examine, locate {
        records: In(RowRecords),
        rows: Count,
        constants: In(Constants),
        slots: In(Slots),
        slot_count: Count,
        read_shares: In(ReadShares),
        most_reads: Count,
        regions: In(Regions),
        region_count: Count,
        half_spaces: In(HalfSpaces),
        precision: In(FirstPrecision),
        frame: In(FrameRows),
        quiet_radius: Double,
        audit_period: Count,
        tolerance: Double,
        seed: Count,
        pass: Count,
        /// `screen` takes the candidates from this one on, and the others take those in `candidates`.
        first: Count,
        candidates: In(CandidateNumbers),
        count: Count,
        fates: Out(Fates),
        results: Out(Results),
    }
    adopt, depart, proceed {
        /// The number of chains, and of axes.
        count: Count,
        width: Count,
        prior: In(PriorAxes),
        results: In(Results),
        points: Out(Coordinates),
        momenta: Out(Momenta),
        states: Out(ChainStates),
        courses: Out(CourseColumns),
        events: Out(EventColumns),
        seed: Count,
        /// The number of the transition.
        number: Small,
        steps: Small,
        least_angle: Double,
        most_angle: Double,
        caution: Double,
        is_corrected: Small,
        /// Whether this is the path's last gradient.
        is_last: Small,
    }
    record {
        count: Count,
        width: Count,
        states: In(ChainStates),
        frame: In(FrameRows),
        /// A chain's coefficient goes to `start + chain + coefficient * pitch`.
        start: Count,
        pitch: Count,
        draws: Out(KeptDraws),
    }
    multiply, multiply_large {
        a: In(Matrices),
        /// The distance between the matrices of `a`, which is 0 if one serves for all.
        a_step: Count,
        b: In(Matrices),
        b_step: Count,
        addend: In(Matrices),
        addend_step: Count,
        has_addend: Small,
        sign: Entry,
        rows: Small,
        inner: Small,
        columns: Small,
        count: Count,
        results: Out(Matrices),
    }
    add_scaled {
        a: In(Matrices),
        a_step: Count,
        b: In(Matrices),
        b_step: Count,
        scale: Entry,
        size: Count,
        count: Count,
        results: Out(Matrices),
    }
    clear {
        is_chosen: In(Flags),
        size: Count,
        count: Count,
        a: Out(Matrices),
    }
    transpose {
        a: In(Matrices),
        /// The entry of `a` at which the first matrix begins.
        start: Count,
        /// The rows of each result.
        rows: Count,
        columns: Count,
        count: Count,
        results: Out(Matrices),
    }
    invert {
        matrices: In(Matrices),
        /// The rows of each matrix.
        n: Small,
        count: Count,
        inverses: Out(Matrices),
        regularities: Out(Flags),
    }
    unpack {
        packed: In(Results),
        points: In(Matrices),
        coefficients: Small,
        /// The index in the batches of the first of these points.
        first: Count,
        count: Small,
        values: Out(Matrices),
        gradients: Out(Matrices),
        hessians: Out(Matrices),
        /// Whether the host must look at some point, and then the number at which `f` is infinite.
        tallies: Out(Counters),
    }
    probe {
        inputs: In(Samples),
        count: Count,
        results: Out(Samples),
    }
    probe_tensor_cores {
        results: Out(Samples),
    }
}

impl Parameter {
    /// Its declaration in C. `restrict` is left out of a struct's fields.
    fn in_c(&self, restrict: &str) -> String {
        let name = self.name;
        match self.kind {
            In(layout) => format!("__global const {} *{restrict}{name}", layout.c_element()),
            Out(layout) => format!("__global {} *{restrict}{name}", layout.c_element()),
            Aliased(layout) => format!("__global {} *{name}", layout.c_element()),
            Count => format!("ulong {name}"),
            Small => format!("uint {name}"),
            Double => format!("double {name}"),
            Entry => format!("real {name}"),
        }
    }
}

/// What a template can print for one kernel.
#[derive(serde::Serialize)]
pub(crate) struct Printed {
    /// From `__kernel` to the closing bracket.
    pub signature: String,
    /// The parameters as the fields of a struct.
    fields: Vec<String>,
    /// Their names, as that struct's initialiser.
    names: String,
}

/// Each kernel, by name.
pub(crate) fn printed() -> std::collections::BTreeMap<&'static str, Printed> {
    let print = |name: &'static str, parameters: &[Parameter]| {
        let declared: Vec<_> =
            parameters.iter().map(|parameter| parameter.in_c("restrict ")).collect();
        let lines: Vec<_> = declared.chunks(3).map(|line| line.join(", ")).collect();
        let field = |parameter: &Parameter| match parameter.doc {
            "" => format!("{};", parameter.in_c("")),
            doc => format!("{}; //{doc}", parameter.in_c("")),
        };
        let printed = Printed {
            signature: format!("__kernel void {name}(\n    {})", lines.join(",\n    ")),
            fields: parameters.iter().map(field).collect(),
            names: parameters.iter().map(|parameter| parameter.name).collect::<Vec<_>>().join(", "),
        };
        (name, printed)
    };
    let each = |signature: &'static Signature| {
        signature.names.iter().map(|name| print(name, signature.parameters))
    };
    SIGNATURES.iter().flat_map(each).collect()
}
