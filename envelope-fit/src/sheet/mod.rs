//! A CSV file, from its bytes to its text.

mod detection;
mod mixture;
mod part;
pub mod pieces;
#[cfg(test)]
mod tests;
mod text;

use crate::error::{Error, ErrorKind, Result};
use crate::message::{Message, Setting};
use crate::table::{Conventions, Part, Table};
use crate::words::{escaped, quoted};
use crate::{DecimalMark, Remark};
use encoding_rs::{Encoding, UTF_8};
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use text::{DecodedText, Reading};

const MAX_BYTES: u64 = 1 << 30;

/// The text of a CSV file, as people and spreadsheets save it.
///
/// The delimiter, the header and the decimal mark are found when a model is built, since the
/// formula's names tell the header from a title. Building a model frees the text as it goes, so
/// clone the sheet to fit a second one.
#[derive(Clone)]
pub struct Sheet {
    file: String,
    text: DecodedText,
    part: Part,
    conventions: Conventions,
}

impl Sheet {
    /// Reads a file with the default settings of a [`SheetReader`].
    ///
    /// # Errors
    ///
    /// As [`SheetReader::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Sheet> {
        SheetReader::new().open(path)
    }

    /// Returns the name of the encoding that the file was read in, such as `UTF-8`.
    pub fn encoding(&self) -> &'static str {
        self.text.reading.encoding.name()
    }

    /// Splits the text into columns, under the header that has most of the `wanted` names.
    pub(crate) fn into_table(self, wanted: &[&str], remarks: &mut Vec<Remark>) -> Result<Table> {
        let DecodedText { content, reading: Reading { encoding, is_guess, warning } } = self.text;
        remarks.extend(warning);
        if encoding != UTF_8 {
            let mut note = Message::from("The file was read as ") + encoding.name();
            if is_guess {
                note =
                    note + ", which is a guess: if its text looks wrong, name the encoding with ";
                note = note + Setting::Encoding(None);
            }
            remarks.push(Remark::note(note + "."));
        }
        let table = Table::new(&self.file, content, self.part, wanted, self.conventions)?;
        remarks.extend(table.notes().into_iter().map(Remark::layout));
        Ok(table)
    }
}

impl fmt::Debug for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sheet")
            .field("file", &self.file)
            .field("encoding", &self.encoding())
            .finish_non_exhaustive()
    }
}

/// Reads a [`Sheet`], with settings for what a file can leave in doubt.
///
/// ```
/// use envelope_fit::{DecimalMark, SheetReader};
///
/// let reader = SheetReader::new().encoding("latin2").decimal_mark(DecimalMark::Comma).missing("-99");
/// let sheet = reader.read("doses.csv", &b"y;dose\n1;1,250\n0;-99\n"[..])?;
/// assert_eq!(sheet.encoding(), "ISO-8859-2");
/// # Ok::<(), envelope_fit::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SheetReader {
    encoding: Option<String>,
    conventions: Conventions,
}

impl SheetReader {
    /// Makes a reader that detects the encoding and the decimal mark.
    pub fn new() -> Self {
        SheetReader::default()
    }

    /// Sets the encoding by its WHATWG label, such as `windows-1251`. A byte-order mark overrides it.
    #[must_use]
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// Sets the decimal mark. Without it, a number such as `1,234` is an error unless the rest of
    /// the file shows what it means.
    #[must_use]
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.conventions.decimal = Some(mark);
        self
    }

    /// Adds a word that means missing, beside `NA` and the empty cell.
    #[must_use]
    pub fn missing(mut self, word: impl Into<String>) -> Self {
        self.conventions.missing.push(word.into());
        self
    }

    /// Reads a file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is larger than 1 GiB or is not valid text, or if the encoding's
    /// label is unknown.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Sheet> {
        let file = escaped(&path.as_ref().to_string_lossy());
        let source = File::open(path).map_err(|error| unreadable(&file, &error))?;
        let size = source.metadata().map_or(0, |metadata| metadata.len());
        self.read_with_size(file, source, size)
    }

    /// Reads any source of bytes, which messages will call `name`.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn read(&self, name: &str, source: impl Read) -> Result<Sheet> {
        self.read_with_size(escaped(name), source, 0)
    }

    /// Reserves the expected size at once, since a growing buffer could take twice that.
    fn read_with_size(&self, file: String, source: impl Read, size: u64) -> Result<Sheet> {
        let encoding = self.encoding.as_deref().map(encoding_named).transpose()?;
        let too_large = || Error::data(format!("{file} is larger than the limit of 1 GiB"));
        if size > MAX_BYTES {
            return Err(too_large());
        }
        let mut bytes = Vec::with_capacity(size as usize);
        let read = source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|error| unreadable(&file, &error))? as u64 > MAX_BYTES {
            return Err(too_large());
        }
        let text = text::decode(bytes, &file, encoding)?;
        Ok(Sheet { file, text, part: Part::default(), conventions: self.conventions.clone() })
    }
}

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::usage(format!(
            "there is no encoding {}: give a WHATWG label, such as utf-8 or windows-1251",
            quoted(label)
        ))
    })
}

fn unreadable(file: &str, error: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot read {file}: {error}"))
}
