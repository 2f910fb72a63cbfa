//! Built programs on disk. Whatever goes wrong here costs only a rebuild.
//!
//! A file holds a checksum of the rest, then the key, then the driver's binary. Drivers crash on damaged or
//! foreign binaries, so a binary is loaded only if both the checksum and the key match.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use tempfile::NamedTempFile;

const EXTENSION: &str = "envelope-program";
/// The cache keeps this many programs, and removes the oldest beyond that.
const MOST_FILES: usize = 256;

/// `ENVELOPE_CACHE`, or the user's cache folder. An empty variable turns the cache off.
pub fn default_cache() -> Option<PathBuf> {
    match env::var_os("ENVELOPE_CACHE") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(dirs::cache_dir()?.join("envelope")),
    }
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
    draft_in(folder).map(drop)
}

fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    NamedTempFile::new_in(folder)
}

/// Writes a temporary file and renames it, so that another process sees either all of the file or none of
/// it.
fn write_whole(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = draft_in(folder)?;
    draft.write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damaged_or_foreign_file_is_loaded_and_old_ones_go() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("cache");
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
    }
}
