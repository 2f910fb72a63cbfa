//! An author's own OpenCL program, as the macro assembled it.

use super::arguments::Described;
use crate::Error;

/// Assembles an OpenCL file of your own into a [`Program`], at compile time.
///
/// ```
/// use envelope_rt::{Program, program};
///
/// const TAILS: Program = program!("examples/kernels/gamma_tails.cl");
/// const BYTES: Program = program!("examples/kernels/byte_counts.cl", library = "examples/kernels/library");
/// assert!(TAILS.shards().contains(&"pgamma") && !BYTES.text().contains("shard_"));
/// ```
///
/// Paths start at the folder of your `Cargo.toml`. The program has a prelude, the functions of
/// [`nmath`](crate::nmath) that the files call, the files of each `library` folder that the kernel needs, and
/// then the kernel's file. `docs/kernels.md` is the guide.
#[macro_export]
macro_rules! program {
    ($($request:tt)*) => {
        $crate::__private::program($crate::__private::assemble!($($request)*))
    };
}

/// For each parameter: its name, how it is passed, and its type of number, if that is plain.
type Parameters = &'static [[&'static str; 3]];
/// Each kernel's name, and its parameters unless macros hide them.
type Signatures = &'static [(&'static str, Option<Parameters>)];

/// The kernels of one file, with all that they need. [`program!`](crate::program) makes it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    text: &'static str,
    shards: &'static [&'static str],
    signatures: Signatures,
}

#[doc(hidden)]
pub const fn program(
    (text, shards, signatures): (&'static str, &'static [&'static str], Signatures),
) -> Program {
    Program { text, shards, signatures }
}

impl Program {
    /// The whole OpenCL text.
    pub const fn text(&self) -> &'static str {
        self.text
    }

    /// The shards of nmath and then the paths of your own, each after those that it needs. Which helpers
    /// an nmath function has may change in any release.
    pub const fn shards(&self) -> &'static [&'static str] {
        self.shards
    }

    /// Checks the arguments against the kernel's signature, and returns the kernel's name.
    pub(super) fn check(&self, name: &str, arguments: &[Described]) -> Result<&'static str, Error> {
        // Each branch of an `#if` may declare the kernel in its own way.
        let declared = self.signatures.iter().filter(|(known, _)| *known == name);
        let outcomes = declared.map(|&(name, parameters)| {
            parameters
                .map_or(Ok(()), |parameters| check(name, parameters, arguments))
                .map(|()| name)
        });
        outcomes.reduce(Result::or).unwrap_or_else(|| {
            let names: Vec<_> = self.signatures.iter().map(|(name, _)| *name).collect();
            Err(Error::invalid(
                name,
                format!("is not a kernel of this program, which has {}", names.join(", ")),
            ))
        })
    }
}

fn check(kernel: &str, parameters: Parameters, arguments: &[Described]) -> Result<(), Error> {
    if parameters.len() != arguments.len() {
        let names: Vec<_> = parameters.iter().map(|[name, ..]| *name).collect();
        let problem = format!(
            "has {}, but the kernel `{kernel}` takes {} ({})",
            arguments.len(),
            names.len(),
            names.join(", ")
        );
        return Err(Error::invalid("arguments", problem));
    }
    for (&[name, passing, number], argument) in parameters.iter().zip(arguments) {
        let [rust, opencl] = argument.number;
        let problem = match (passing, argument.passing) {
            ("local", _) => {
                "is `__local`, which no argument can be: declare the array inside the kernel"
                    .to_owned()
            }
            ("value", "read" | "write") => "is a number, but was given an array".to_owned(),
            ("read" | "write", "value") => "is an array, but was given a number".to_owned(),
            ("write", "read") => "may be written: pass `&mut`, or declare it `const`".to_owned(),
            _ if number.is_empty() || number == opencl => continue,
            _ => format!("has the type `{number}`, but was given `{rust}`, which is `{opencl}`"),
        };
        return Err(Error::invalid(name, format!("of the kernel `{kernel}` {problem}")));
    }
    Ok(())
}
