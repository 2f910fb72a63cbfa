//! `program!`: assembles an author's own kernel with the shards that it needs.

mod needs;
mod signature;
mod source;
mod tags;

use crate::emit::by_hand;
use proc_macro2::TokenStream;
use quote::quote;
use source::Source;
use std::path::{Path, PathBuf};
use syn::parse::{Parse, ParseStream};
use syn::{LitStr, Token};

const USAGE: &str =
    "write `program!(\"kernel.cl\")`, or add `, library = \"folder\"` for each library";

pub struct Request {
    kernel: LitStr,
    libraries: Vec<LitStr>,
}

impl Parse for Request {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let read = || {
            let mut request = Request { kernel: input.parse()?, libraries: Vec::new() };
            while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
                let option: syn::Ident = input.parse()?;
                if option != "library" {
                    return Err(syn::Error::new(option.span(), USAGE));
                }
                input.parse::<Token![=]>()?;
                request.libraries.push(input.parse()?);
            }
            Ok(request)
        };
        read().map_err(|error| syn::Error::new(error.span(), USAGE))
    }
}

/// The text, the shards' names and the kernels' signatures. Paths start at `root`.
pub fn expand(request: &Request, root: &Path) -> TokenStream {
    let mut watched = Vec::new();
    let parts = assemble(request, root, &mut watched).unwrap_or_else(|problems| {
        let error = |problem| syn::Error::new(request.kernel.span(), problem).into_compile_error();
        let errors = problems.into_iter().map(error);
        quote!(#(#errors)* ("", &[], &[]))
    });
    // rustc then builds again when one of them changes.
    let watched = watched.iter().filter_map(|path| path.to_str());
    quote!({ #(const _: &[u8] = ::core::include_bytes!(#watched);)* #parts })
}

fn assemble(
    request: &Request,
    root: &Path,
    watched: &mut Vec<PathBuf>,
) -> Result<TokenStream, Vec<String>> {
    let mut names = vec![PathBuf::from(request.kernel.value())];
    for library in &request.libraries {
        list(root, Path::new(&library.value()), &mut names).map_err(|problem| vec![problem])?;
    }
    let mut files = Vec::new();
    let mut problems = Vec::new();
    for name in names {
        match read(root, &name) {
            // The kernel may lie in a library's folder, and libraries may overlap.
            Ok((path, _)) if watched.contains(&path) => {}
            Ok((path, source)) => {
                watched.push(path);
                files.push(source);
            }
            Err(problem) => problems.push(problem),
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    let needs = needs::resolve(&files)?;
    let used = || needs.order.iter().map(|&index| &files[index]);
    let kernels: Vec<_> = used().flat_map(|file| signature::kernels(&file.tokens)).collect();
    if kernels.is_empty() {
        return Err(vec![format!("`{}` has no `__kernel void` function", files[0].name)]);
    }
    let (text, shards) =
        by_hand::assemble(&needs.nmath, used().map(Source::for_template).collect())
            .map_err(|error| vec![format!("Envelope could not render this program: {error}")])?;
    Ok(quote!((#text, &[#(#shards),*], &[#(#kernels),*])))
}

fn read(root: &Path, name: &Path) -> Result<(PathBuf, Source), String> {
    let shown = name.to_string_lossy().replace('\\', "/");
    let unreadable =
        |cause| format!("cannot read `{shown}` ({cause}); paths start at the folder of Cargo.toml");
    let path = root.join(name).canonicalize().map_err(|error| unreadable(error.to_string()))?;
    if !path.is_file() {
        return Err(unreadable("it is not a file".to_owned()));
    }
    let bytes = std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?;
    Ok((path, Source::new(shown, &bytes)?))
}

/// Adds the `.cl` files in a folder and its subfolders, in a fixed order, without hidden ones.
fn list(root: &Path, folder: &Path, names: &mut Vec<PathBuf>) -> Result<(), String> {
    let entries =
        std::fs::read_dir(root.join(folder)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|cause| {
        format!("cannot read the library folder `{}` ({cause})", folder.display())
    })?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let name = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list(root, &name, names)?;
        } else if name.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("cl")) {
            names.push(name);
        }
    }
    Ok(())
}
