//! A file's bytes as text.

use super::{detection, mixture, pieces};
use crate::Remark;
use crate::error::{Error, Result};
use crate::message::{Message, Setting};
use encoding_rs::{DecoderResult, Encoding, UTF_8};

#[derive(Clone)]
pub struct DecodedText {
    /// The text, with `\n` for every line break.
    pub content: String,
    pub reading: Reading,
}

/// How a file is to be read.
#[derive(Clone)]
pub struct Reading {
    pub encoding: &'static Encoding,
    /// Whether the encoding is only the detector's best guess.
    pub is_guess: bool,
    /// A warning, if some of the text may be misread.
    pub warning: Option<Remark>,
}

fn not_text(file: &str) -> Error {
    Error::data(format!("{file} is not text: if it is a workbook or an archive, save it as CSV"))
}

pub fn decode(bytes: Vec<u8>, file: &str, given: Option<&'static Encoding>) -> Result<DecodedText> {
    Reading::choose(&bytes, file, given)?.decode(bytes, file, 0)
}

impl Reading {
    /// A byte-order mark overrides the encoding that is given.
    pub fn choose(bytes: &[u8], file: &str, given: Option<&'static Encoding>) -> Result<Self> {
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        let known = marked.or(given).or_else(|| detection::unmarked_unicode(bytes));
        let (encoding, warning) = match known {
            Some(encoding) if encoding != UTF_8 && encoding.is_ascii_compatible() => {
                (encoding, mixture::warning(bytes, encoding))
            }
            Some(encoding) => (encoding, None),
            None if bytes.contains(&0) => return Err(not_text(file)),
            None => detection::legacy_encoding(bytes),
        };
        Ok(Reading { encoding, is_guess: known.is_none(), warning })
    }

    /// Decodes the bytes that follow this many lines of the file.
    pub fn decode(self, bytes: Vec<u8>, file: &str, lines_before: usize) -> Result<DecodedText> {
        let encoding = self.encoding;
        let (content, is_whole) = transcoded(bytes, encoding);
        if content.contains('\0') {
            return Err(not_text(file));
        }
        if !is_whole {
            let problem = format!(
                "{file}, line {}: this is not valid {}: correct the line, or name the file's encoding with ",
                lines_before + content.split('\n').count(),
                encoding.name()
            );
            let advice = Message::from(Setting::Encoding(None)) + "; " + mixture::ADVICE;
            return Err(Error::data(Message::from(problem) + advice));
        }
        Ok(DecodedText { content, reading: self })
    }
}

/// Returns the text up to the first malformed byte, and whether that is all of it.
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
