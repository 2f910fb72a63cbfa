//! The layout of Envelope's generated code. The mathematics arrives as finished lines.
//!
//! This crate is internal: depend on `envelope-rt`.

pub mod layouts;
pub mod signatures;

use serde::Serialize;
use tera::{Context, Tera};

pub use tera::Error;

const HEADING: &str = include_str!("../tera/heading.tera");
const MMA: &str = include_str!("../tera/mma.cl.tera");
const LIKELIHOOD: &str =
    concat!(include_str!("../tera/shards.cl.tera"), include_str!("../tera/likelihood.cl.tera"));

/// One generated function.
#[derive(Debug, Default, Serialize)]
pub struct Function {
    /// Its name in the generated code.
    pub name: String,
    /// Its parameters, each with its type.
    pub parameters: Vec<String>,
    /// Its return type.
    pub returns: String,
    /// Its statements, indented relative to each other.
    pub body: Vec<String>,
    /// Whether the OpenCL compiler must inline it.
    pub is_inlined: bool,
}

/// One of the values that are computed ahead.
#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    /// The name of the constant that holds its index.
    pub name: String,
    /// Its index in `row` or in `shared`.
    pub index: usize,
    /// The numbers that it holds from there on.
    pub width: usize,
    /// How it is computed, safe in a comment.
    pub formula: String,
}

/// What the opening comment of a generated file says, and the sizes both back ends share.
#[derive(Clone, Debug, Serialize)]
pub struct Heading {
    /// The declaration's name and arguments, or which of its derivatives this is.
    pub title: String,
    /// The declaration's lines, safe in a comment.
    pub quotation: Vec<String>,
    /// The link's name.
    pub link: String,
    /// The shards that are functions of the OpenCL program, in load order.
    pub shards: Vec<String>,
    /// The operations that value and slope take per point and row, shards included.
    pub operations: usize,
    /// The same for the quick form, or 0.
    pub quick_operations: usize,
    /// The values that are computed ahead for each row.
    pub row: Vec<Slot>,
    /// The values that are computed ahead from the parameters alone.
    pub shared: Vec<Slot>,
    /// The numbers in all of `row`.
    pub row_width: usize,
    /// The numbers in all of `shared`.
    pub shared_width: usize,
    /// The number of a row's predictors, if this is a joint form.
    pub predictors: Option<usize>,
}

/// The statements of the functions that run for each point. Those that a family lacks have none.
#[derive(Debug, Serialize)]
pub struct Forms {
    /// Add to `value` and `slope`, for any data and any eta.
    pub slope: Vec<String>,
    /// The results that a joint form's slopes keep from row to row.
    pub memo_width: usize,
    /// Add to `curvature`.
    pub curvature: Vec<String>,
    /// Add to `value`, `slope` and `odds`, given `power`.
    pub quick: Vec<String>,
    /// Return the exponential that the quick form takes.
    pub power: Vec<String>,
    /// Return the logarithm of 1 plus `odds`.
    pub pooled: Vec<String>,
}

/// A family's OpenCL program.
#[derive(Debug, Serialize)]
pub struct OpenCl {
    /// The opening comment.
    pub heading: Heading,
    /// The widest model that the kernel accepts.
    pub max_coefficients: usize,
    /// The shards, in load order.
    pub shards: Vec<Function>,
    /// The code for each point and row.
    pub forms: Forms,
}

/// The sampler's kernels, which are the same for every family.
#[derive(Debug, Serialize)]
pub struct Sampler {
    /// The shards, in load order.
    pub shards: Vec<Function>,
}

/// One of an author's files.
#[derive(Debug, Serialize)]
pub struct File {
    /// Its name, safe in a comment and between quotes.
    pub name: String,
    /// Its contents.
    pub text: String,
}

/// An author's own kernel, with all that it needs.
#[derive(Debug, Serialize)]
pub struct ByHand {
    /// The names of the shards and of the library's files, in load order.
    pub names: Vec<String>,
    /// The shards, in load order.
    pub shards: Vec<Function>,
    /// The functions that give shards the names by which the author calls them.
    pub exports: Vec<Function>,
    /// Those among them that take the place of one of OpenCL's own.
    pub replaced: Vec<String>,
    /// Each constant's name, and then its value.
    pub constants: Vec<String>,
    /// The author's shards, in load order.
    pub library: Vec<File>,
    /// The kernel's file.
    pub kernel: File,
}

/// A family's Rust code.
#[derive(Debug, Serialize)]
pub struct Rust<'a> {
    /// The opening comment.
    pub heading: &'a Heading,
    /// Shards that work on all lanes at once.
    pub lane_shards: Vec<Function>,
    /// The author's shards that work on one number at a time.
    pub scalar_shards: Vec<Function>,
    /// Statements that fill `shared`.
    pub share: Vec<String>,
    /// Statements that fill `row` and `summary`.
    pub hoist: Vec<String>,
    /// Statements that fill `coefficients`, with one for each term that a joint form merges over rows.
    pub merged_coefficients: Vec<String>,
    /// The observed columns that each of those terms reads.
    pub merged_columns: Vec<Vec<usize>>,
    /// The plain function's own steps, ending in its result. A derivative has none.
    pub as_written: Vec<String>,
    /// The code for each point and row.
    pub forms: Forms,
    /// What a row takes to run, in operations.
    pub cost: usize,
    /// Whether this is a likelihood's derivative in a parameter, whose speed matters less.
    pub is_derivative: bool,
}

impl OpenCl {
    /// The whole program.
    pub fn render(&self) -> Result<String, Error> {
        let prelude = concat!(
            include_str!("../tera/prelude.cl.tera"),
            include_str!("../tera/double.cl.tera")
        );
        self.render_program(prelude, self.heading.predictors.is_none())
    }

    /// The whole program, for statements in single precision.
    pub fn render_single(&self) -> Result<String, Error> {
        self.render_program(include_str!("../tera/single.cl.tera"), false)
    }

    /// The part of the program that comes from the declaration.
    pub fn render_likelihood(&self) -> Result<String, Error> {
        render(&[HEADING, LIKELIHOOD].concat(), self)
    }

    fn render_program(&self, prelude: &str, has_tensor_kernels: bool) -> Result<String, Error> {
        let only_if = |is_wanted: bool, text| if is_wanted { text } else { "" };
        let parts = [
            HEADING,
            prelude,
            LIKELIHOOD,
            include_str!("../tera/prior_rows.cl.tera"),
            include_str!("../tera/interface.cl.tera"),
            only_if(self.heading.predictors.is_some(), include_str!("../tera/joint.cl.tera")),
            include_str!("../tera/portable.cl.tera"),
            only_if(has_tensor_kernels, MMA),
            only_if(has_tensor_kernels, include_str!("../tera/warp.cl.tera")),
            only_if(has_tensor_kernels, include_str!("../tera/tensor.cl.tera")),
            include_str!("../tera/hessian.cl.tera"),
            only_if(has_tensor_kernels, include_str!("../tera/tensor_hessian.cl.tera")),
            include_str!("../tera/stages.cl.tera"),
        ];
        render(&parts.concat(), self)
    }
}

impl ByHand {
    /// The whole program. Without shards it needs no double precision.
    pub fn render(&self) -> Result<String, Error> {
        let shards = concat!(
            include_str!("../tera/prelude.cl.tera"),
            include_str!("../tera/shards.cl.tera")
        );
        let parts = [
            include_str!("../tera/by_hand.cl.tera"),
            if self.shards.is_empty() { "" } else { shards },
            include_str!("../tera/files.cl.tera"),
        ];
        render(&parts.concat(), self)
    }
}

impl Sampler {
    /// The kernels and their shards.
    pub fn render(&self) -> Result<String, Error> {
        let template = concat!(
            include_str!("../tera/prelude.cl.tera"),
            include_str!("../tera/double.cl.tera"),
            include_str!("../tera/shards.cl.tera"),
            include_str!("../tera/random.cl.tera"),
            include_str!("../tera/sampler.cl.tera"),
        );
        render(template, self)
    }
}

impl Rust<'_> {
    /// The items that implement the family on the CPU.
    pub fn render(&self) -> Result<String, Error> {
        render(&[HEADING, include_str!("../tera/likelihood.rs.tera")].concat(), self)
    }
}

/// The program of this name among those that need no shard, if there is one.
pub fn fixed_program(name: &str) -> Option<Result<String, Error>> {
    let algebra = |kernels| [include_str!("../tera/algebra/common.cl.tera"), kernels].concat();
    let random = |kernels| [include_str!("../tera/random.cl.tera"), kernels].concat();
    let template = match name {
        "chains" => [
            include_str!("../tera/prelude.cl.tera"),
            include_str!("../tera/double.cl.tera"),
            &random(include_str!("../tera/chains.cl.tera")),
        ]
        .concat(),
        "rowwise" => random(include_str!("../tera/rowwise.cl.tera")),
        "probe" => include_str!("../tera/probe.cl.tera").to_owned(),
        "tensor_probe" => [MMA, include_str!("../tera/tensor_probe.cl.tera")].concat(),
        "product" => algebra(include_str!("../tera/algebra/product.cl.tera")),
        "entries" => algebra(include_str!("../tera/algebra/entries.cl.tera")),
        "inverse" => algebra(include_str!("../tera/algebra/inverse.cl.tera")),
        _ => return None,
    };
    Some(render_in(&template, Context::new()))
}

fn render(template: &str, values: &impl Serialize) -> Result<String, Error> {
    render_in(template, Context::from_serialize(values)?)
}

fn render_in(template: &str, mut context: Context) -> Result<String, Error> {
    if template.contains("kernels.") {
        context.insert("kernels", &signatures::printed());
    }
    // Git gives the templates Windows line ends there, and a program must be the same everywhere.
    Tera::one_off(&template.replace("\r\n", "\n"), &context, false)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    /// The words that section 6 of the OpenCL C specification reserves, and that we have no use for.
    const RESERVED: &str = "quad complex imaginary ulonglong half global local constant private generic kernel \
        read_only write_only read_write uniform pipe sampler_t event_t queue_t ndrange_t clk_event_t reserve_id_t";

    /// Vectors and matrices of these types are reserved too, as in `bool4` and `float4x4`.
    fn is_reserved(word: &str) -> bool {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_vector = stem != word && ["bool", "quad", "half", "ulonglong"].contains(&stem);
        let element =
            stem.strip_suffix('x').map(|rest| rest.trim_end_matches(|c: char| c.is_ascii_digit()));
        let is_matrix = stem != word && matches!(element, Some("float" | "double"));
        is_vector || is_matrix || RESERVED.split_whitespace().any(|own| own == word)
    }

    /// The words of a template, apart from comments, strings and tera's own tags.
    fn words(template: &str) -> Vec<String> {
        let mut code = template.to_owned();
        for (open, close) in [("{{", "}}"), ("{%", "%}"), ("{#", "#}"), ("//", "\n"), ("\"", "\"")]
        {
            while let Some((before, rest)) = code.split_once(open) {
                code =
                    format!("{before} {}", rest.split_once(close).map_or("", |(_, after)| after));
            }
        }
        code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').map(str::to_owned).collect()
    }

    #[test]
    fn no_kernel_uses_a_reserved_word() {
        assert!(
            ["quad", "bool4", "double2x2"].into_iter().all(is_reserved) && !is_reserved("double2")
        );
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tera");
        let files =
            [root.join("algebra"), root].into_iter().flat_map(|folder| folder.read_dir().unwrap());
        let kernels = files
            .map(|file| file.unwrap().path())
            .filter(|path| path.to_string_lossy().ends_with(".cl.tera"));
        let mut texts: Vec<_> =
            kernels.map(|path| std::fs::read_to_string(path).unwrap()).collect();
        assert!(texts.len() > 20);
        texts.extend(crate::signatures::printed().into_values().map(|kernel| kernel.signature));
        let found: Vec<_> =
            texts.iter().flat_map(|text| words(text)).filter(|word| is_reserved(word)).collect();
        assert!(found.is_empty(), "{found:?}");
    }
}
