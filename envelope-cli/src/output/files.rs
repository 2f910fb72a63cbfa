//! Output files, which appear whole or not at all.

use super::{draws, plot};
use crate::failure::{Cause, Failure, Outcome};
use crate::fit::result::Fitted;
use crate::options::Fit;
use crate::terminal;
use crate::words::plain;
use same_file::Handle;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

type Writer = fn(&Fitted, &mut dyn Write) -> io::Result<()>;

struct Target {
    /// As the user gave it.
    name: String,
    /// Past any links, so that those stay.
    path: PathBuf,
    write: Writer,
}

pub struct Targets(Vec<Target>);

impl Targets {
    /// Finds out now, rather than after a long fit, whether the files can be written.
    pub fn new(options: &Fit) -> Outcome<Targets> {
        if options
            .plot
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|end| !end.eq_ignore_ascii_case("svg"))
        {
            return Err(Failure::usage("`--plot` writes SVG, so its file must end in .svg"));
        }
        let mut taken = vec![("the data", resolved(&options.data))];
        let wanted: [(_, _, Writer); 2] =
            [("`--out`", &options.out, draws::write), ("`--plot`", &options.plot, plot::write)];
        let mut targets = Vec::new();
        for (option, given, write) in wanted {
            let Some(given) = given else { continue };
            let target =
                Target { name: plain(&given.to_string_lossy()), path: resolved(given), write };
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
            target.draft().map_err(|error| target.failure(error))?;
            taken.push((option, target.path.clone()));
            targets.push(target);
        }
        Ok(Targets(targets))
    }

    /// No file is replaced until all are written.
    pub fn save(&self, fitted: &Fitted) -> Outcome<()> {
        let (streams, files): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|target| target.is_stream());
        for target in streams {
            let written = File::create(&target.path)
                .and_then(|mut stream| (target.write)(fitted, &mut stream));
            written.map_err(|error| target.failure(error))?;
        }
        let _exit = terminal::hold_exit();
        let filled = |target: &Target| {
            let Some(mut draft) = target.draft()? else { return Ok(None) };
            (target.write)(fitted, draft.as_file_mut())?;
            draft.as_file().sync_all().map(|()| Some(draft))
        };
        let drafts: Vec<_> = files
            .iter()
            .map(|target| filled(target).map_err(|error| target.failure(error)))
            .collect::<Outcome<_>>()?;
        terminal::check_interruption()?;
        for (target, draft) in files.into_iter().zip(drafts) {
            draft
                .map(|draft| draft.persist(&target.path))
                .transpose()
                .map_err(|error| target.failure(error.error))?;
            terminal::mark_saved();
        }
        Ok(())
    }
}

impl Target {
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

    /// A temporary file beside the target, with the permissions that the target has or would get.
    fn draft(&self) -> io::Result<Option<NamedTempFile>> {
        if self.is_stream() {
            return Ok(None);
        }
        if self.path.is_dir() || self.name.ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let folder = self.path.parent().unwrap_or(&self.path);
        let draft = tempfile::Builder::new()
            .prefix(".envelope-")
            .make_in(folder, |path| File::create_new(path))?;
        match self.path.metadata() {
            Ok(old) if old.permissions().readonly() => {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            Ok(old) => draft.as_file().set_permissions(old.permissions())?,
            Err(_) => {}
        }
        Ok(Some(draft))
    }

    fn failure(&self, error: io::Error) -> Failure {
        let failure = || Failure::new(Cause::File, format!("cannot write {}: {error}", self.name));
        terminal::check_interruption().err().unwrap_or_else(failure)
    }
}

fn resolved(path: &Path) -> PathBuf {
    let in_its_folder = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(fs::canonicalize(absolute.parent()?).ok()?.join(absolute.file_name()?))
    };
    fs::canonicalize(path).ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
}
