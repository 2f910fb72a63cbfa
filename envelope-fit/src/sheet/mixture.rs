//! Finds UTF-8 in a file that is read in a legacy encoding, as when two exports were joined.

use super::detection::{cells, read, sample};
use crate::Remark;
use crate::words::quoted;
use encoding_rs::Encoding;
use std::cell::LazyCell;

pub const ADVICE: &str = "if the file joins parts in different encodings, save each part as UTF-8";
/// The accented letters of European languages end here.
const LAST_LATIN: char = '\u{17f}';
/// In a single-byte encoding, a cell almost never forms this many UTF-8 characters by chance.
const ENOUGH_CHARACTERS: usize = 3;
/// In any encoding, a cell almost never forms this many UTF-8 characters of three bytes by chance.
const ENOUGH_LONG_CHARACTERS: usize = 2;

/// Warns of the first cell that was probably saved as UTF-8.
///
/// Being valid UTF-8 is not enough: `Ні` in Windows-1251 and `女` in GBK are valid by chance.
pub fn warning(bytes: &[u8], encoding: &'static Encoding) -> Option<Remark> {
    let known = LazyCell::new(|| sample(cells(bytes)));
    let is_plausible = |text: &&str| {
        let beyond_ascii = || text.chars().filter(|c| !c.is_ascii());
        if beyond_ascii().filter(|c| c.len_utf8() > 2).count() >= ENOUGH_LONG_CHARACTERS {
            return true;
        }
        let (twin, _, has_foreign_character) = encoding.encode(text);
        if !encoding.is_single_byte() {
            return known.contains(&*twin);
        }
        let is_latin_word = text.contains(|c: char| c.is_ascii_alphabetic())
            && beyond_ascii().all(|c| c <= LAST_LATIN);
        !has_foreign_character || is_latin_word || beyond_ascii().count() >= ENOUGH_CHARACTERS
    };
    let text = cells(bytes).filter_map(|cell| str::from_utf8(cell).ok()).find(is_plausible)?;
    Some(Remark::warning(format!(
        "{} was read as {}, but looks like {} in UTF-8: {ADVICE}",
        quoted(&read(text.as_bytes(), encoding)),
        encoding.name(),
        quoted(text)
    )))
}
