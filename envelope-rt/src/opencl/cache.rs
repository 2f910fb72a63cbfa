//! Built programs on disk. Whatever goes wrong here costs only a rebuild.
//!
//! A file is a checksum of the rest, the key, and the driver's binary. Drivers crash on damaged or
//! foreign binaries, so none reaches them unless both match.

use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EXTENSION: &str = "envelope-program";
const MOST_FILES: usize = 256;

/// `ENVELOPE_CACHE`, or the user's cache folder. An empty variable turns the cache off.
pub fn default_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if env::var_os("ENVELOPE_CACHE").is_some() {
        return variable("ENVELOPE_CACHE");
    }
    let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let base = variable("XDG_CACHE_HOME").or_else(|| variable("LOCALAPPDATA"));
    Some(base.or_else(|| Some(variable("HOME")?.join(in_home)))?.join("envelope"))
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

fn path(folder: &Path, key: &str) -> PathBuf {
    folder.join(format!("{:016x}.{EXTENSION}", hash(key.as_bytes())))
}

pub fn load(folder: &Path, key: &str) -> Option<Vec<u8>> {
    let path = path(folder, key);
    let file = path.is_file().then(|| fs::read(&path))?.ok()?;
    let (checksum, rest) = file.split_first_chunk()?;
    let binary = rest.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?;
    (u64::from_le_bytes(*checksum) == hash(rest)).then(|| binary.to_vec())
}

pub fn store(folder: &Path, key: &str, binary: &[u8]) -> io::Result<()> {
    let rest = [key.as_bytes(), b"\0", binary].concat();
    write_whole(folder, &path(folder, key), &[&hash(&rest).to_le_bytes(), &rest[..]].concat())?;
    let entries = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let ours =
        entries.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    let mut dated: Vec<_> =
        ours.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
    dated.sort();
    dated.iter().rev().skip(MOST_FILES).try_for_each(|(_, path)| fs::remove_file(path))
}

pub fn check_writable(folder: &Path) -> io::Result<()> {
    let path = unique_path(folder);
    write_whole(folder, &path, b"")?;
    fs::remove_file(path)
}

fn unique_path(folder: &Path) -> PathBuf {
    path(folder, &RandomState::new().hash_one(std::process::id()).to_string())
}

/// By a rename, so that another process sees all of the file or none.
fn write_whole(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let draft = unique_path(folder);
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damaged_or_foreign_file_is_loaded_and_old_ones_go() {
        let folder = unique_path(&env::temp_dir());
        store(&folder, "key", b"binary").unwrap();
        assert_eq!(load(&folder, "key").unwrap(), b"binary");
        let whole = fs::read(path(&folder, "key")).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                fs::write(path(&folder, "key"), damaged).unwrap();
                assert_eq!(load(&folder, "key"), None);
            }
        }
        fs::write(path(&folder, "ke"), whole).unwrap();
        assert_eq!(load(&folder, "ke"), None);

        fs::write(folder.join("not ours"), "").unwrap();
        (0..MOST_FILES + 9).for_each(|key| store(&folder, &key.to_string(), b"binary").unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), MOST_FILES + 1);
        fs::remove_dir_all(folder).unwrap();
    }
}
