//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use encoding_rs::Encoding;
use envelope_fit::DecimalMark;
use std::path::PathBuf;

const EXIT_CODES: &str = "Exit codes: 0 done, 1 a file could not be read or written, 2 a mistake in the options or the \
                          formula, 3 a fault in the data, 4 the sampler refused or memory ran short, 5 no such device, 130 stopped.";

/// Bayesian GLMs, with exact posterior draws wherever they can be had
#[derive(Parser)]
#[command(name = "envelope", version, after_help = EXIT_CODES)]
pub struct Options {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Fit a model to a CSV file, and print its posterior
    #[command(after_help = EXIT_CODES)]
    Fit(Box<FitOptions>),
    /// Rank models by how well they predict, from results that `fit --loo --json` saved
    Compare(CompareOptions),
    /// List the families, with their links, parameters and further columns
    Families,
    /// Print a family's OpenCL program
    Emit(EmitOptions),
    /// Examine the OpenCL drivers and devices, and say what to do about any fault
    Doctor,
}

#[derive(Args)]
pub struct CompareOptions {
    /// Two or more saved results
    #[arg(required = true, num_args = 2..)]
    pub files: Vec<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct EmitOptions {
    /// A name from `envelope families`
    pub family: String,
    /// One of its links [default: as in R]
    pub link: Option<String>,
    /// List the program's shards instead, in load order
    #[arg(long)]
    pub shards: bool,
    /// Print the program for single precision
    #[arg(long, conflicts_with = "shards")]
    pub single: bool,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct FitOptions {
    /// The CSV file, or - for standard input
    pub data: PathBuf,

    /// As in R, such as 'y ~ a + b'. A further one gives a parameter a predictor, such as 'theta ~ g'
    #[arg(long, required = true, help_heading = "Model")]
    pub formula: Vec<String>,
    /// A name from `envelope families`, or as in R, such as 'binomial(link = "probit")'
    #[arg(long, default_value = "gaussian", help_heading = "Model")]
    pub family: String,
    /// One of the family's links [default: as in R]
    #[arg(long, help_heading = "Model")]
    pub link: Option<String>,
    /// Fix one of the family's parameters, which is otherwise sampled
    #[arg(long, value_name = "NAME=VALUE", value_parser = numeric_pair, help_heading = "Model")]
    pub param: Vec<(String, f64)>,
    /// Use only the rows in which this holds, such as 'age >= 18 & site != "b"'
    #[arg(long, value_name = "CONDITION", help_heading = "Model")]
    pub subset: Option<String>,
    /// The column of weights, or of trials for binomial shares; or arithmetic such as 1/v
    #[arg(long, value_name = "COLUMN", help_heading = "Model")]
    pub weights: Option<String>,
    /// The column for one of the family's further observations [default: the column NAME]
    #[arg(long, value_name = "NAME=COLUMN", value_parser = pair, help_heading = "Model")]
    pub obs: Vec<(String, String)>,
    /// Independent N(0, S^2) priors on the raw coefficients that have no `--prior` [default: scaled to the data]
    #[arg(long, value_name = "S", value_parser = standard_deviation, help_heading = "Model")]
    pub prior_sd: Option<f64>,
    /// One coefficient's prior: 'x ~ normal(m, s)', student_t(nu, m, s), laplace(m, s) or uniform(a, b); or a bound, 'x >= 0'. The name '.' means all slopes
    #[arg(long, value_name = "STATEMENT", help_heading = "Model")]
    pub prior: Vec<String>,

    /// The decimal mark, for a file that leaves it in doubt
    #[arg(long, value_name = "MARK", help_heading = "Input")]
    pub decimal: Option<Decimal>,
    /// The file's encoding, such as windows-1251 or shift_jis [default: detected]
    #[arg(long, value_name = "LABEL", value_parser = encoding, help_heading = "Input")]
    pub encoding: Option<&'static Encoding>,
    /// Another word that means missing, beside NA and the empty cell
    #[arg(long, value_name = "WORD", allow_hyphen_values = true, help_heading = "Input")]
    pub na: Vec<String>,

    /// How to draw from the posterior
    #[arg(long, default_value = "auto", help_heading = "Sampling")]
    pub method: Method,
    /// The number of draws, over all chains
    #[arg(long, value_name = "N", default_value_t = 4000, value_parser = large_count, help_heading = "Sampling")]
    pub draws: u64,
    /// Gives the same draws again on the same device [default: a fresh one, which is printed]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    pub seed: Option<u64>,
    /// auto, cpu, gpu, opencl, or an index or part of a name from `envelope doctor`; only auto falls back to the CPU
    #[arg(long, help_heading = "Sampling")]
    pub device: Option<String>,
    /// What the ranks share out, under mpirun
    #[arg(long, value_name = "WHAT", default_value = "auto", help_heading = "Sampling")]
    pub split: Split,
    /// The most evaluations of the posterior, such as 1e10 [default: a few minutes' worth]
    #[arg(long, value_name = "N", value_parser = large_count, help_heading = "Sampling")]
    pub budget: Option<u64>,
    /// For NUTS: the number of chains [default: 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024), help_heading = "Sampling")]
    pub chains: Option<u32>,
    /// For NUTS: each chain's steps of warm-up [default: 1000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(50..), help_heading = "Sampling")]
    pub warmup: Option<u32>,
    /// On a terminal, ask before a run that would take longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300, help_heading = "Sampling")]
    pub ask_above: u64,
    /// Never ask
    #[arg(long, short, help_heading = "Sampling")]
    pub yes: bool,

    /// Also give the slopes as odds, rate or time ratios
    #[arg(long, help_heading = "After the fit")]
    pub ratios: bool,
    /// Summarise arithmetic on the coefficients, such as 'armb - armc', with the chance that it is positive
    #[arg(
        long,
        value_name = "EXPRESSION",
        allow_hyphen_values = true,
        help_heading = "After the fit"
    )]
    pub contrast: Vec<String>,
    /// Predict the rows of this CSV file
    #[arg(long, value_name = "FILE", help_heading = "After the fit")]
    pub predict: Option<PathBuf>,
    /// Save the predictions as CSV
    #[arg(long, value_name = "FILE", requires = "predict", help_heading = "After the fit")]
    pub predict_out: Option<PathBuf>,
    /// Compare replicated data with the real, and save that and the residuals as SVG
    #[arg(long, value_name = "FILE", help_heading = "After the fit")]
    pub check: Option<PathBuf>,
    /// Estimate how well the model predicts each row from the others, for `envelope compare`
    #[arg(long, help_heading = "After the fit")]
    pub loo: bool,

    /// Save the draws as CSV
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub out: Option<PathBuf>,
    /// Save the densities and intervals as SVG
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub plot: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long, help_heading = "Output")]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Exact draws if they take no more than a few seconds, and otherwise chains
    Auto,
    /// Exact and independent draws, for log-concave families; a parameter is set to its estimate
    Exact,
    /// Many Hamiltonian Markov chains in step, for any family and width
    Chains,
    /// A few chains of the No-U-Turn sampler, on the CPU
    Nuts,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Split {
    /// The rows if the file has 32 MiB or more and there is no `--loo` or `--check`, and otherwise the draws
    Auto,
    /// Each rank reads and holds only its part of the rows
    Rows,
    /// Each rank holds all rows, and makes its share of the draws
    Draws,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl From<Decimal> for DecimalMark {
    fn from(decimal: Decimal) -> DecimalMark {
        match decimal {
            Decimal::Point => DecimalMark::Point,
            Decimal::Comma => DecimalMark::Comma,
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("it must be a WHATWG label, such as utf-8, windows-1251, latin2, macintosh or gbk")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn numeric_pair(text: &str) -> Result<(String, f64), &'static str> {
    let (name, value) = pair(text)?;
    Ok((name, value.parse().map_err(|_| "the value is not a number")?))
}

fn standard_deviation(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|sd| (1e-100..=1e100).contains(sd))
        .ok_or("it must be a number from 1e-100 to 1e100")
}

fn large_count(text: &str) -> Result<u64, &'static str> {
    text.parse()
        .ok()
        .filter(|count: &f64| *count >= 1.0 && count.fract() == 0.0)
        .map(|count: f64| count as u64)
        .ok_or("it must be a whole number from 1")
}
