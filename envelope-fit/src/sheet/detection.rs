//! Detects the encoding of a file that has no byte-order mark.

use super::mixture;
use crate::Remark;
use crate::message::{Message, Setting};
use crate::words::quoted;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexSet;
use std::collections::HashSet;
use std::ops::RangeInclusive;

/// The detector sees at most this many cells.
const SAMPLE_CELLS: usize = 10_000;
/// The detector takes a country's domain as a hint. Without a Western one, it often takes a few
/// Western accents for Central European or Baltic letters. With one, it never chooses those.
const WESTERN_DOMAIN: &[u8] = b"fr";
/// The hint is dropped once it changes the reading of this many different words. In about 15,000
/// samples of Western text, the detector without the hint misread at most 10 words of one language,
/// and at most 18 of a list that mixed many.
const ENOUGH_WORDS: usize = 20;
/// With this many such words, the other reading is no longer worth a warning.
const CONCLUSIVE_WORDS: usize = 2 * ENOUGH_WORDS;
/// A run of fewer bytes is more often a symbol, such as `£` or `m³`, than a word.
const SHORTEST_WORD: usize = 3;
/// The accented Latin letters that legacy encodings have.
const ACCENTED_LATIN: RangeInclusive<char> = 'À'..='ž';

/// Recognises UTF-16, which the detector does not know, and damaged UTF-8, which it rules out.
pub fn unmarked_unicode(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => is_mostly_utf8(bytes).then_some(UTF_8),
    }
}

/// Other encodings seldom form valid UTF-8 beyond ASCII, so each such character outweighs one fault.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let mut characters = 0;
    let mut faults = 0;
    for chunk in bytes.utf8_chunks() {
        characters += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        faults += usize::from(!chunk.invalid().is_empty());
    }
    faults <= characters
}

/// Returns the likeliest legacy encoding, with a warning if another one may be right.
pub fn legacy_encoding(bytes: &[u8]) -> (&'static Encoding, Option<Remark>) {
    // Cells in UTF-8 would mislead the detector, so it first sees the others alone.
    let (encoding, _) = guess(sample(cells(bytes).filter(|cell| str::from_utf8(cell).is_err())));
    match mixture::warning(bytes, encoding) {
        Some(warning) => (encoding, Some(warning)),
        None => guess(sample(cells(bytes))),
    }
}

fn guess(cells: IndexSet<&[u8]>) -> (&'static Encoding, Option<Remark>) {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for cell in &cells {
        detector.feed(cell, false);
        detector.feed(b"\n", false);
    }
    let hinted = detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Deny);
    let unhinted = detector.guess(None, Utf8Detection::Deny);
    let reads_differently = |bytes: &&[u8]| read(bytes, hinted) != read(bytes, unhinted);

    let disputed: HashSet<&[u8]> = words(&cells)
        .filter(|word| word.len() >= SHORTEST_WORD)
        .filter(reads_differently)
        .collect();
    let [chosen, rival] =
        if disputed.len() < ENOUGH_WORDS { [hinted, unhinted] } else { [unhinted, hinted] };
    if disputed.len() >= CONCLUSIVE_WORDS {
        return (chosen, None);
    }

    let warning = cells.iter().copied().find(reads_differently).map(|cell| {
        let [ours, theirs] = [chosen, rival].map(|encoding| quoted(&read(cell, encoding)));
        let question = Message::from(format!("if {ours} should read {theirs}, give "));
        Remark::warning(question + Setting::Encoding(Some(rival.name())))
    });
    (chosen, warning.or_else(|| other_script_warning(&cells, chosen)))
}

/// Warns if at least half of the words are nothing but accented letters, as `да` is when it is
/// misread as `äà`. Real words of that kind, such as the Icelandic `þú`, are rare.
fn other_script_warning(cells: &IndexSet<&[u8]>, encoding: &'static Encoding) -> Option<Remark> {
    let is_all_accents = |word: &String| {
        word.chars().count() > 1
            && word.chars().all(|c| !c.is_ascii())
            && word.contains(|c| ACCENTED_LATIN.contains(&c))
    };
    let (odd, usual): (Vec<_>, Vec<_>) =
        words(cells).map(|word| read(word, encoding)).partition(is_all_accents);
    let word = quoted(odd.first().filter(|_| odd.len() >= usual.len())?);
    let advice =
        format!("{word} may be misread from another script: if so, name the file's encoding with ");
    Some(Remark::warning(Message::from(advice) + Setting::Encoding(None)))
}

/// Lists the runs of letters that go beyond ASCII.
fn words<'a>(cells: &IndexSet<&'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let ends_word = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphabetic();
    cells.iter().flat_map(move |&cell| cell.split(ends_word)).filter(|word| !word.is_ascii())
}

/// Lists the cells that go beyond ASCII.
pub fn cells(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| b"\r\n\t,;\"".contains(byte)).filter(|cell| !cell.is_ascii())
}

/// Each cell counts once, or a level such as `µg` would be evidence for Big5 in every row.
pub fn sample<'a>(all: impl Iterator<Item = &'a [u8]>) -> IndexSet<&'a [u8]> {
    let mut cells = IndexSet::new();
    for cell in all {
        cells.insert(cell);
        if cells.len() == SAMPLE_CELLS {
            break;
        }
    }
    cells
}

pub fn read(bytes: &[u8], encoding: &'static Encoding) -> String {
    encoding.decode_without_bom_handling(bytes).0.into_owned()
}
