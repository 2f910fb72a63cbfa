//! A file's bytes as text.

use super::pieces;
use crate::failure::{Cause, Failure, Outcome};
use crate::words::quoted;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MOST_BYTES: u64 = 1 << 30;
/// The detector sees at most this many words.
const SAMPLE_WORDS: usize = 10_000;
/// The detector takes a country's domain as a hint. Without a Western one, it often takes a few
/// Western accents for Central European or Baltic letters.
const WESTERN_DOMAIN: &[u8] = b"fr";

pub struct Text {
    /// With `\n` for every line break.
    pub content: String,
    pub encoding: &'static Encoding,
    /// A warning, if another encoding is as likely and reads differently.
    pub doubt: Option<String>,
}

/// `-` is standard input.
pub fn read(path: &Path, file: &str, encoding: Option<&'static Encoding>) -> Outcome<Text> {
    let too_large = || Failure::data(format!("{file} is larger than the limit of 1 GiB"));
    let unreadable =
        |error: io::Error| Failure::new(Cause::File, format!("cannot read {file}: {error}"));
    let size = path.metadata().map_or(0, |facts| facts.len());
    if size > MOST_BYTES {
        return Err(too_large());
    }
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::with_capacity(size as usize);
    if source.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MOST_BYTES
    {
        return Err(too_large());
    }
    decode(bytes, file, encoding)
}

/// A byte-order mark overrides the encoding that is given.
pub fn decode(bytes: Vec<u8>, file: &str, given: Option<&'static Encoding>) -> Outcome<Text> {
    let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
    let not_text = || {
        Failure::data(format!(
            "{file} is not text: if it is a workbook or an archive, save it as CSV"
        ))
    };
    let (encoding, doubt) = match marked.or(given).or_else(|| unmarked_unicode(&bytes)) {
        Some(encoding) => (encoding, None),
        None if bytes.contains(&0) => return Err(not_text()),
        None => detected(&bytes),
    };
    let (content, is_whole) = transcoded(bytes, encoding);
    if content.contains('\0') {
        return Err(not_text());
    }
    if !is_whole {
        return Err(Failure::data(format!(
            "{file}, line {}: this is not valid {}: correct the line, or name the file's encoding with `--encoding`",
            content.split('\n').count(),
            encoding.name()
        )));
    }
    Ok(Text { content, encoding, doubt })
}

/// The detector knows no UTF-16, and gives up UTF-8 at the first stray byte.
fn unmarked_unicode(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => is_mostly_utf8(bytes).then_some(UTF_8),
    }
}

/// Whether the faults are no more than the valid characters beyond ASCII, which other encodings seldom form.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let mut characters = 0;
    let mut faults = 0;
    for chunk in bytes.utf8_chunks() {
        characters += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        faults += usize::from(!chunk.invalid().is_empty());
    }
    faults <= characters
}

/// The likeliest legacy encoding, and a warning if the hint decided it.
fn detected(bytes: &[u8]) -> (&'static Encoding, Option<String>) {
    // Each word counts once, or a level such as `µg` would be evidence for Big5 in every row.
    let mut words = IndexSet::new();
    for word in bytes.split(|byte| b"\r\n\t,;\"".contains(byte)).filter(|word| !word.is_ascii()) {
        words.insert(word);
        if words.len() == SAMPLE_WORDS {
            break;
        }
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for word in &words {
        detector.feed(word, false);
        detector.feed(b"\n", false);
    }
    let encoding = detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Deny);
    let rival = detector.guess(None, Utf8Detection::Deny);
    let doubt = words.iter().find_map(|word| {
        let [own, other] = [encoding, rival].map(|each| each.decode_without_bom_handling(word).0);
        (own != other).then(|| {
            format!(
                "if {} should read {}, give `--encoding {}`",
                quoted(&own),
                quoted(&other),
                rival.name()
            )
        })
    });
    (encoding, doubt)
}

/// The text up to the first malformed byte, and whether that is all of it.
fn transcoded(bytes: Vec<u8>, encoding: &'static Encoding) -> (String, bool) {
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let starts: Vec<usize> = (0..bytes.len()).step_by(pieces::LENGTH).collect();
    let mut text = String::new();
    let mut part = String::new();
    let mut follows_return = false;
    for (index, piece) in pieces::split(bytes, &starts).enumerate() {
        part.clear();
        let room = decoder.max_utf8_buffer_length_without_replacement(piece.len());
        part.reserve(room.unwrap_or_default());
        let is_last = index + 1 == starts.len();
        let (result, _) = decoder.decode_to_string_without_replacement(&piece, &mut part, is_last);
        let rest = part.strip_prefix('\n').filter(|_| follows_return).unwrap_or(&part);
        text.reserve_exact(rest.len());
        text.push_str(&rest.replace("\r\n", "\n").replace('\r', "\n"));
        follows_return = part.ends_with('\r');
        if result != DecoderResult::InputEmpty {
            return (text, false);
        }
    }
    (text, true)
}
