//! Output files, which appear whole or not at all.

use super::{check_plot, draws, plot, predictions};
use crate::failure::{ExitStatus, Failure, Result};
use crate::fit::result::Fitted;
use crate::options::FitOptions;
use crate::{memory, terminal};
use envelope_fit::__private::escaped;
use same_file::Handle;
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

type Writer = fn(&Fitted, &mut dyn Write) -> io::Result<()>;
type IsReady = fn(&Fitted) -> bool;

struct OutputFile {
    /// The name as the user gave it.
    name: String,
    /// The path with links resolved, so that the links themselves are not replaced.
    path: PathBuf,
    /// The extension of the file that is kept if this one cannot be written.
    extension: &'static str,
    write: Writer,
    /// Whether there is anything to write, since a step after the fit may have failed.
    is_ready: IsReady,
}

pub struct OutputFiles(Vec<OutputFile>);

impl OutputFiles {
    /// Finds out now, rather than after a long fit, whether the files can be written.
    pub fn new(options: &FitOptions) -> Result<OutputFiles> {
        let mut taken = vec![("the data", resolved(&options.data))];
        taken.extend(options.predict.as_ref().map(|path| ("the rows to predict", resolved(path))));
        let wanted: [(_, _, _, Writer, IsReady); 4] = [
            ("`--out`", &options.out, ".csv", draws::write, |_| true),
            ("`--plot`", &options.plot, ".svg", plot::write, |_| true),
            ("`--predict-out`", &options.predict_out, ".csv", predictions::write, |own| {
                own.findings.predictions.is_some()
            }),
            ("`--check`", &options.check, ".svg", check_plot::write, |own| {
                own.findings.check.is_some()
            }),
        ];
        let mut outputs = Vec::new();
        for (option, given, extension, write, is_ready) in wanted {
            let Some(given) = given else { continue };
            if extension == ".svg"
                && given.extension().is_some_and(|end| !end.eq_ignore_ascii_case("svg"))
            {
                return Err(Failure::usage(format!(
                    "{option} writes SVG, so its file must end in .svg"
                )));
            }
            let target = OutputFile {
                name: escaped(&given.to_string_lossy()),
                path: resolved(given),
                extension,
                write,
                is_ready,
            };
            if given == "-" {
                return Err(Failure::usage(format!(
                    "{option} needs a file, since standard output has the summary"
                )));
            }
            if let Some((other, _)) = taken.iter().find(|(_, path)| *path == target.path) {
                return Err(Failure::usage(format!(
                    "{option} would overwrite {other}, in {}",
                    target.name
                )));
            }
            if target.is_redirected() {
                return Err(Failure::usage(format!(
                    "{option} would overwrite {}, which is a standard stream here",
                    target.name
                )));
            }
            let _exit = terminal::hold_exit();
            if !target.is_stream() {
                target
                    .draft()
                    .map_err(|error| Failure::new(ExitStatus::File, target.description(&error)))?;
                memory::forget_drafts();
            }
            taken.push((option, target.path.clone()));
            outputs.push(target);
        }
        Ok(OutputFiles(outputs))
    }

    /// No file is replaced until all are written. What cannot go where it should is kept under another name.
    pub fn save(&self, fitted: &Fitted) -> Result<()> {
        let (streams, files): (Vec<_>, Vec<_>) = self
            .0
            .iter()
            .filter(|target| (target.is_ready)(fitted))
            .partition(|target| target.is_stream());
        let mut failures = Vec::new();
        for target in streams {
            let written = File::create(&target.path)
                .and_then(|mut stream| (target.write)(fitted, &mut stream));
            failures.extend(written.err().map(|error| (target, error)));
        }
        let _exit = terminal::hold_exit();
        let drafts: Vec<_> =
            files.iter().map(|target| target.fill(target.draft()?, fitted)).collect();
        terminal::check_interruption()?;
        for (target, draft) in files.into_iter().zip(drafts) {
            match draft.and_then(|draft| draft.persist(&target.path).map_err(|error| error.error)) {
                Ok(_) => terminal::mark_saved(),
                Err(error) => failures.push((target, error)),
            }
        }
        memory::forget_drafts();

        let explained = |(target, error): (&OutputFile, io::Error)| {
            let description = target.description(&error);
            // A reader such as `head` wanted no more.
            if error.kind() == io::ErrorKind::BrokenPipe {
                return description;
            }
            match target.keep_elsewhere(fitted) {
                Some(path) => {
                    format!("{description}; it is kept as {}", escaped(&path.to_string_lossy()))
                }
                None => format!("{description}; no other folder could take it"),
            }
        };
        let messages: Vec<_> = failures.into_iter().map(explained).collect();
        if messages.is_empty() {
            Ok(())
        } else {
            Err(Failure::new(ExitStatus::File, messages.join("\n")))
        }
    }
}

impl OutputFile {
    /// A pipe or a device is written to, and must not be replaced.
    fn is_stream(&self) -> bool {
        self.path.metadata().is_ok_and(|facts| !(facts.is_file() || facts.is_dir()))
    }

    fn is_redirected(&self) -> bool {
        let streams = [Handle::stdin(), Handle::stdout(), Handle::stderr()];
        self.path.is_file()
            && Handle::from_path(&self.path)
                .is_ok_and(|own| streams.iter().flatten().any(|stream| *stream == own))
    }

    /// Creates a temporary file beside the target, with the permissions that the target has or would
    /// get.
    fn draft(&self) -> io::Result<NamedTempFile> {
        if self.path.is_dir() || self.name.ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let draft = temporary(self.folder(), ".envelope-", "")?;
        match self.path.metadata() {
            Ok(old) if old.permissions().readonly() => {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            Ok(old) => draft.as_file().set_permissions(old.permissions())?,
            Err(_) => {}
        }
        Ok(draft)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn fill(&self, mut draft: NamedTempFile, fitted: &Fitted) -> io::Result<NamedTempFile> {
        (self.write)(fitted, draft.as_file_mut())?;
        draft.as_file().sync_all().map(|()| draft)
    }

    /// Saves under a new name: beside the target, or else in the working folder, or else in the
    /// temporary one.
    fn keep_elsewhere(&self, fitted: &Fitted) -> Option<PathBuf> {
        let beside = (!self.is_stream()).then(|| self.folder().to_owned());
        let folders = beside.into_iter().chain(env::current_dir()).chain([env::temp_dir()]);
        let keep_in = |folder: PathBuf| {
            let draft = temporary(&folder, "envelope-", self.extension).ok()?;
            let path = self.fill(draft, fitted).ok()?.into_temp_path().keep().ok()?;
            terminal::mark_saved();
            Some(path)
        };
        folders.map(keep_in).inspect(|_| memory::forget_drafts()).flatten().next()
    }

    fn description(&self, error: &io::Error) -> String {
        format!("cannot write {}: {error}", self.name)
    }
}

/// Creates a file with a fresh name, which is removed when it is dropped or memory runs short.
fn temporary(folder: &Path, prefix: &str, suffix: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).suffix(suffix).make_in(folder, |path| {
        memory::note_draft(path);
        File::create_new(path)
    })
}

fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(fs::canonicalize(absolute.parent()?).ok()?.join(absolute.file_name()?))
    };
    fs::canonicalize(path).ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
}
