//! Prints nmath ahead of an author's own files.

use super::dialect::Dialect;
use super::functions::Functions;
use crate::interpret;
use crate::library::{Library, ShardId};
use envelope_templates::{ByHand, Error, File, Function};

/// The kernel's file comes last. Returns the program, and the names of its shards and other files.
pub fn assemble(nmath: &[&str], mut files: Vec<File>) -> Result<(String, Vec<String>), Error> {
    let library = Library::default();
    let functions = Functions::new(&library);
    let (constants, called): (Vec<&str>, Vec<&str>) =
        nmath.iter().partition(|name| name.starts_with(char::is_uppercase));
    let order = functions.load_order(called.iter().copied().map(ShardId::from).collect());
    let export = |name: &&str| {
        let Function { name: own, parameters, returns, .. } =
            functions.print(&(*name).into(), Dialect::OpenCl);
        // A table is two parameters.
        let names = parameters
            .iter()
            .flat_map(|list| list.split(", "))
            .filter_map(|typed| typed.rsplit([' ', '*']).next());
        let body = vec![format!("return {own}({});", names.collect::<Vec<_>>().join(", "))];
        Function { name: (*name).to_owned(), parameters, returns, body, is_inlined: false }
    };
    let constant = |name: &&str| {
        let value = interpret::number(&library, name, &[]).unwrap_or(f64::NAN);
        format!("{name} {}", Dialect::OpenCl.number(value).text)
    };
    let kernel = files.pop().ok_or_else(|| Error::message("there is no kernel"))?;
    let program = ByHand {
        names: (order.iter().map(|id| functions.plain_name(id)))
            .chain(files.iter().map(|file| file.name.clone()))
            .collect(),
        shards: functions.print_with_polynomials(&order, Dialect::OpenCl),
        exports: called.iter().map(export).collect(),
        replaced: super::PROBED.map(str::to_owned).to_vec(),
        // OpenCL has the limits of a double already.
        constants: constants
            .iter()
            .filter(|name| !name.starts_with("DBL_"))
            .map(constant)
            .collect(),
        library: files,
        kernel,
    };
    Ok((program.render()?, program.names))
}
