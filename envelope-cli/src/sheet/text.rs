//! A file's bytes as text.

use crate::failure::{Cause, Failure, Outcome};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MOST_BYTES: u64 = 1 << 30;

/// The text, with `\n` for every line break. `-` is standard input.
pub fn read(path: &Path, file: &str) -> Outcome<String> {
    let too_large = || Failure::data(format!("{file} is larger than the limit of 1 GiB"));
    let unreadable =
        |error: io::Error| Failure::new(Cause::File, format!("cannot read {file}: {error}"));
    if path.metadata().is_ok_and(|facts| facts.len() > MOST_BYTES) {
        return Err(too_large());
    }
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    if source.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MOST_BYTES
    {
        return Err(too_large());
    }
    decode(&bytes, file)
}

pub fn decode(bytes: &[u8], file: &str) -> Outcome<String> {
    // A byte-order mark overrides this.
    let unmarked: &'static Encoding = match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    let (text, encoding, is_damaged) = unmarked.decode(bytes);
    if text.contains('\0') {
        return Err(Failure::data(format!(
            "{file} is not text: if it is a workbook or an archive, save it as CSV"
        )));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match is_damaged.then(|| text.split('\n').position(|line| line.contains('\u{fffd}'))).flatten()
    {
        Some(line) => Err(Failure::data(format!(
            "{file}, line {}: this is not valid {}",
            line + 1,
            encoding.name()
        ))),
        None => Ok(text),
    }
}
