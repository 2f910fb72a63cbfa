//! Detects the encoding of a file that has no byte-order mark.

use crate::Remark;
use crate::message::{Message, Setting};
use crate::words::quoted;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexSet;
use std::collections::HashSet;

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
    let cells = sample(bytes);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for cell in &cells {
        detector.feed(cell, false);
        detector.feed(b"\n", false);
    }
    let hinted = detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Deny);
    let unhinted = detector.guess(None, Utf8Detection::Deny);
    let reads_differently = |bytes: &&[u8]| read(bytes, hinted) != read(bytes, unhinted);

    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let words = cells.iter().flat_map(|cell| cell.split(|byte| !is_letter(byte)));
    let disputed: HashSet<&[u8]> =
        words.filter(|word| word.len() >= SHORTEST_WORD).filter(reads_differently).collect();
    let [chosen, rival] =
        if disputed.len() < ENOUGH_WORDS { [hinted, unhinted] } else { [unhinted, hinted] };
    if disputed.len() >= CONCLUSIVE_WORDS {
        return (chosen, None);
    }

    let warning = cells.into_iter().find(reads_differently).map(|cell| {
        let [ours, theirs] = [chosen, rival].map(|encoding| quoted(&read(cell, encoding)));
        let question = Message::from(format!("if {ours} should read {theirs}, give "));
        Remark::warning(question + Setting::Encoding(Some(rival.name())))
    });
    (chosen, warning)
}

/// Each cell counts once, or a level such as `µg` would be evidence for Big5 in every row.
fn sample(bytes: &[u8]) -> IndexSet<&[u8]> {
    let mut cells = IndexSet::new();
    for cell in bytes.split(|byte| b"\r\n\t,;\"".contains(byte)).filter(|cell| !cell.is_ascii()) {
        cells.insert(cell);
        if cells.len() == SAMPLE_CELLS {
            break;
        }
    }
    cells
}

fn read(bytes: &[u8], encoding: &'static Encoding) -> String {
    encoding.decode_without_bom_handling(bytes).0.into_owned()
}
