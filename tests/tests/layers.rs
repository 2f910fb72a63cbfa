//! The runtime's modules form layers: no file uses a higher layer, and no files use each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::Visit;
use syn::{Item, UseTree, Visibility};

/// Each line may use only itself and the lines above it. `docs/architecture.md` has the same table.
const LAYERS: &[&[&str]] = &[
    &["error", "inputs", "memory", "method", "precision", "ranks", "simd", "threads"],
    &["family"],
    &["model"],
    &["backend"],
    &["backend::cpu", "backend::opencl", "backend::ranks"],
    &["engine"],
    &["mode"],
    &["sampler"],
    &["predictive"],
    &["check", "diagnose", "ecosystem", "families", "nmath", "private"],
];

/// Outside its own folder, only these files may name a back end.
const CONSTRUCTORS: &[&str] = &["engine::builder", "diagnose", "private"];

type ModulePath = Vec<String>;

/// What one file says, apart from its tests.
#[derive(Default)]
struct File {
    types: Vec<String>,
    /// The names that it passes on from other files, each with its source as written.
    exports: BTreeMap<String, ModulePath>,
    /// Every other path in it, as written.
    paths: Vec<ModulePath>,
}

fn leaves(tree: &UseTree, prefix: &[String], found: &mut Vec<(String, ModulePath)>) {
    let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => leaves(&path.tree, &extended(&path.ident), found),
        UseTree::Name(name) => found.push((name.ident.to_string(), extended(&name.ident))),
        UseTree::Rename(name) => found.push((name.rename.to_string(), extended(&name.ident))),
        UseTree::Glob(_) => found.push(("*".to_owned(), prefix.to_vec())),
        UseTree::Group(group) => group.items.iter().for_each(|tree| leaves(tree, prefix, found)),
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.ident == "tests" || module.ident == "for_tests" => return,
            Item::Use(import) => {
                let mut found = Vec::new();
                leaves(&import.tree, &[], &mut found);
                match import.vis {
                    Visibility::Inherited => {
                        self.paths.extend(found.into_iter().map(|leaf| leaf.1))
                    }
                    _ => self.exports.extend(found),
                }
            }
            Item::Struct(item) => self.types.push(item.ident.to_string()),
            Item::Enum(item) => self.types.push(item.ident.to_string()),
            Item::Trait(item) => self.types.push(item.ident.to_string()),
            Item::Type(item) => self.types.push(item.ident.to_string()),
            _ => {}
        }
        syn::visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths
                .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<ModulePath, File>);

impl Crate {
    fn runtime() -> Crate {
        let mut files = Crate(BTreeMap::new());
        files.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../envelope-rt/src"), &[]);
        files
    }

    fn read(&mut self, folder: &Path, module: &[String]) {
        for entry in folder.read_dir().unwrap() {
            let path: PathBuf = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let child = [module, std::slice::from_ref(&name)].concat();
            if path.is_dir() {
                self.read(&path, &child);
            } else if name != "tests" {
                let text = std::fs::read_to_string(&path).unwrap();
                self.add(if name == "mod" || name == "lib" { module } else { &child }, &text);
            }
        }
    }

    fn add(&mut self, module: &[String], text: &str) {
        let mut file = File::default();
        file.visit_file(&syn::parse_file(text).unwrap());
        self.0.insert(module.to_vec(), file);
    }

    /// The file that defines what a path names, following re-exports. A path outside the crate gives `from`.
    fn resolve(&self, from: &[String], path: &[String]) -> ModulePath {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ => match self.0[&module].exports.get(segment) {
                    Some(source) if index > 0 && source.len() > 1 => {
                        return self.resolve(&module, &[source, &path[index + 1..]].concat());
                    }
                    _ => break,
                },
            }
        }
        module
    }

    /// For each file, the other files that it uses. The root only gathers the public names.
    fn dependencies(&self) -> BTreeMap<String, BTreeSet<String>> {
        let of_file = |(module, file): (&ModulePath, &File)| {
            let used = file.paths.iter().map(|path| self.resolve(module, path));
            let others = used.filter(|other| other != module && !other.is_empty());
            (module.join("::"), others.map(|other| other.join("::")).collect())
        };
        self.0.iter().filter(|(module, _)| !module.is_empty()).map(of_file).collect()
    }

    /// The files that are in a cycle, or use one that is.
    fn tangled(&self) -> Vec<String> {
        let mut left = self.dependencies();
        while let Some(free) =
            left.keys().find(|file| !left[*file].iter().any(|used| left.contains_key(used)))
        {
            left.remove(&free.clone());
        }
        left.into_keys().collect()
    }
}

fn is_within(file: &str, module: &str) -> bool {
    file.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// A back end that is not listed counts as one more of the back ends.
fn back_end(file: &str, runtime: &Crate) -> Option<String> {
    let name = file.strip_prefix("backend::")?.split("::").next()?;
    let is_folder =
        runtime.0.keys().any(|module| module.len() > 2 && module[..2] == ["backend", name]);
    is_folder.then(|| format!("backend::{name}"))
}

fn layer(file: &str, runtime: &Crate) -> usize {
    let file = if back_end(file, runtime).is_some() { "backend::cpu" } else { file };
    let holds = |layer: &&[&str]| layer.iter().any(|module| is_within(file, module));
    LAYERS.iter().rposition(holds).unwrap_or_else(|| panic!("{file} is in no layer"))
}

#[test]
fn no_file_uses_a_higher_layer() {
    let runtime = Crate::runtime();
    let dependencies = runtime.dependencies();
    // This use goes through two re-exports.
    assert!(dependencies["sampler::method"].contains("engine::handle"));
    for (file, used) in &dependencies {
        for other in used {
            assert!(layer(other, &runtime) <= layer(file, &runtime), "{file} uses {other}");
        }
    }
}

#[test]
fn only_the_constructors_name_a_back_end() {
    let runtime = Crate::runtime();
    for (file, used) in runtime.dependencies() {
        for back_end in used.iter().filter_map(|other| back_end(other, &runtime)) {
            let is_allowed = is_within(&file, &back_end) || CONSTRUCTORS.contains(&file.as_str());
            assert!(is_allowed, "{file} names {back_end}");
        }
    }
}

#[test]
fn no_files_form_a_cycle() {
    let mut runtime = Crate::runtime();
    assert_eq!(runtime.tangled(), [""; 0]);
    runtime.add(&["threads".to_owned()], "fn f() { crate::Model::rows; }");
    assert!(runtime.tangled().contains(&"threads".to_owned()));
}

#[test]
fn each_type_name_has_one_meaning() {
    let mut homes = BTreeMap::new();
    for (module, file) in &Crate::runtime().0 {
        for name in &file.types {
            let other = homes.insert(name.clone(), module.clone()).filter(|other| other != module);
            assert_eq!(other, None, "{name} is also in {module:?}");
        }
    }
}
