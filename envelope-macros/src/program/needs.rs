//! Which of an author's files and which parts of nmath a kernel needs, and in what order.

use super::source::Source;
use crate::emit::PROBED;
use envelope_shards::{NMATH, load_order};
use std::collections::BTreeMap;

pub struct Needs {
    /// Indices of files, each after those that it needs. The kernel's comes last.
    pub order: Vec<usize>,
    pub nmath: Vec<&'static str>,
}

/// The first file is the kernel's. Mistakes in files that it does not need are reported too.
pub fn resolve(files: &[Source]) -> Result<Needs, Vec<String>> {
    let mut problems = Vec::new();
    let providers = providers(files, &mut problems);
    let direct: Vec<Needs> = (0..files.len())
        .map(|index| direct_needs(files, index, &providers, &mut problems))
        .collect();
    let ordered = |roots| load_order(roots, |&index: &usize| direct[index].order.clone());
    if let Err(cycle) = ordered(0..files.len()) {
        let names: Vec<_> = cycle.iter().map(|&index| format!("`{}`", files[index].name)).collect();
        problems.push(format!("these files need each other in a cycle: {}", names.join(" needs ")));
    }
    let order = ordered(0..1).unwrap_or_default();
    let mut nmath = Vec::new();
    for &name in NMATH {
        let is_tagged = order.iter().any(|&index| direct[index].nmath.contains(&name));
        let used = || order.iter().map(|&index| &files[index]);
        let is_used = |file: &Source| match name.starts_with(char::is_uppercase) {
            true => file.mentions(name),
            // OpenCL has those too, so a call alone does not ask for ours.
            false => file.calls(name) && !PROBED.contains(&name),
        };
        match used().find(|file| file.defines(name)) {
            Some(file) if is_tagged => problems
                .push(format!("`{name}` is provided twice: by `{}` and by nmath", file.name)),
            None if is_tagged || used().any(is_used) => nmath.push(name),
            _ => {}
        }
    }
    if problems.is_empty() { Ok(Needs { order, nmath }) } else { Err(problems) }
}

fn providers<'a>(files: &'a [Source], problems: &mut Vec<String>) -> BTreeMap<&'a str, usize> {
    let mut providers = BTreeMap::new();
    for (index, file) in files.iter().enumerate() {
        for name in &file.tags.provides {
            // A file may provide one of nmath's names, so that nmath can grow without breaking any library.
            if let Some(other) = providers.insert(name.as_str(), index) {
                let other = &files[other].name;
                problems.push(format!(
                    "`{name}` is provided twice: by `{other}` and by `{}`",
                    file.name
                ));
            } else if !file.mentions(name) {
                problems.push(format!(
                    "`{}` says that it provides `{name}`, but its code has no such name",
                    file.name
                ));
            }
        }
    }
    providers
}

fn direct_needs(
    files: &[Source],
    index: usize,
    providers: &BTreeMap<&str, usize>,
    problems: &mut Vec<String>,
) -> Needs {
    let file = &files[index];
    let mut needs = Needs { order: Vec::new(), nmath: Vec::new() };
    let in_nmath = |name: &str| NMATH.iter().copied().find(|known| *known == name);
    for name in &file.tags.depends {
        let stem = name.strip_suffix(".cl").unwrap_or(name);
        let named: Vec<usize> = (1..files.len())
            .filter(|&other| other != index && files[other].stem() == stem)
            .collect();
        match (providers.get(name.as_str()), in_nmath(name), named.as_slice()) {
            (Some(&other), ..) | (_, None, &[other]) => needs.order.push(other),
            (_, Some(function), _) => needs.nmath.push(function),
            (_, _, []) => problems.push(format!(
                "`{}` depends on `{name}`, which neither a library nor nmath provides",
                file.name
            )),
            (_, _, &[first, second, ..]) => problems.push(format!(
                "`{}` depends on `{name}`, which is the name of both `{}` and `{}`",
                file.name, files[first].name, files[second].name
            )),
        }
    }
    for name in &file.tags.nmath {
        match in_nmath(name) {
            Some(function) => needs.nmath.push(function),
            None => problems.push(format!(
                "`{}` asks for `{name}`, but nmath has only {}",
                file.name,
                NMATH.join(", ")
            )),
        }
    }
    // In a library's file only calls count, since a variable's name could fake a cycle.
    let uses = |name| if index == 0 { file.mentions(name) } else { file.calls(name) } && !file.defines(name);
    needs.order.extend(
        providers
            .iter()
            .filter(|&(name, &other)| other != index && uses(name))
            .map(|(_, &other)| other),
    );
    needs
}
