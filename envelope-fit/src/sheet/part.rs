//! One rank's part of a file, in whole rows.

use super::detection::{cells, sample};
use super::text::Reading;
use super::{MAX_BYTES, Sheet, SheetReader, encoding_named, unreadable};
use crate::error::{Error, Result};
use crate::table::Part;
use crate::words::escaped;
use envelope_rt::__private::digest;
use envelope_rt::Ranks;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

/// Every rank reads this much of the file's start, to find the header.
const HEAD_BYTES: u64 = 2 << 20;

impl SheetReader {
    /// Reads this rank's share of a file's bytes, moved to the nearest ends of rows. The call is collective, and
    /// so is the building of a model from the sheet.
    pub(crate) fn open_part(&self, path: &Path, ranks: &Ranks) -> Result<Sheet> {
        let file = escaped(&path.to_string_lossy());
        let given = self.encoding.as_deref().map(encoding_named).transpose()?;
        let failure = |error| unreadable(&file, &error);
        let mut source = File::open(path).map_err(failure)?;
        let metadata = source.metadata().map_err(failure)?;
        let size = metadata.len();
        let mut read = |range: Range<u64>, bytes: &mut Vec<u8>| {
            let known = bytes.len();
            if known as u64 + range.end - range.start > MAX_BYTES {
                return Err(Error::data(format!(
                    "a rank's part of {file} is larger than the limit of 1 GiB: use more ranks"
                )));
            }
            bytes.reserve_exact((range.end - range.start) as usize);
            bytes.resize(known + (range.end - range.start) as usize, 0);
            source
                .seek(SeekFrom::Start(range.start))
                .and_then(|_| source.read_exact(&mut bytes[known..]))
                .map_err(failure)
        };

        let mut head = Vec::new();
        read(0..size.min(HEAD_BYTES), &mut head)?;
        let mut content = digest((size, &head));
        // A file that the ranks share has one time of change. Copies of it may be stale, so they are read through.
        let times = ranks.gather(&[digest(metadata.modified().ok())]);
        if times.iter().any(|time| *time != times[0]) {
            for start in (HEAD_BYTES..size).step_by(HEAD_BYTES as usize) {
                let mut piece = Vec::new();
                read(start..size.min(start + HEAD_BYTES), &mut piece)?;
                content = digest((content, piece));
            }
        }
        ranks
            .require_same("data files", content)
            .map_err(|error| Error::data(error.to_string()))?;
        if size > HEAD_BYTES {
            head.truncate(line_ends(&head).last().unwrap_or(head.len()));
        }

        let [start, end] = [0, 1].map(|next| {
            (size as u128 * (ranks.rank() + next) as u128 / ranks.count() as u128) as u64
        });
        let mut bytes = Vec::new();
        read(start..end, &mut bytes)?;
        let quotes = sum_before(ranks, bytes.iter().filter(|&&byte| byte == b'"').count());
        let first = if ranks.rank() == 0 { Some(0) } else { first_row_start(&bytes, quotes) };
        let firsts = ranks.gather(first.map(|own| start + own as u64).as_slice());
        bytes.drain(..first.unwrap_or(bytes.len()));
        if first.is_some() {
            let next = firsts.iter().skip(ranks.rank() + 1).flatten().next();
            read(end..next.copied().unwrap_or(size), &mut bytes)?;
        }
        let lines_before =
            sum_before(ranks, line_ends(&bytes).count() + usize::from(bytes.ends_with(b"\r")));

        // The ranks choose the encoding from the same evidence.
        let own_cells =
            Vec::from_iter(sample(cells(&bytes)).into_iter().flat_map(|cell| [b"\n", cell]))
                .concat();
        let evidence = [head.clone(), ranks.gather(&own_cells).concat()].concat();
        let reading = Reading::choose(&evidence, &file, given)?;
        if !reading.encoding.is_ascii_compatible() {
            let encoding = reading.encoding.name();
            return Err(Error::data(format!(
                "{file} is in {encoding}, whose rows cannot be split over ranks: save it as UTF-8"
            )));
        }
        let head = Some(reading.clone().decode(head, &file, 0)?.content);
        let text = reading.decode(bytes, &file, lines_before)?;
        let part = Part { ranks: ranks.clone(), head, lines_before };
        Ok(Sheet { file, text, part, conventions: self.conventions.clone() })
    }
}

/// The sum of the earlier ranks' counts.
#[track_caller]
fn sum_before(ranks: &Ranks, own: usize) -> usize {
    ranks.gather(&[own]).iter().take(ranks.rank()).flatten().sum()
}

/// The position after each line break. A carriage return at the very end is left out, since a line feed may follow.
fn line_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let is_end = |&end: &usize| match bytes[end - 1] {
        b'\r' => bytes.get(end).is_some_and(|&next| next != b'\n'),
        other => other == b'\n',
    };
    (1..=bytes.len()).filter(is_end)
}

/// The position after the first line break that is outside quotes, given the number of quotes before these bytes.
fn first_row_start(bytes: &[u8], mut quotes: usize) -> Option<usize> {
    let mut counted = 0;
    line_ends(bytes).find(|&end| {
        quotes += bytes[std::mem::replace(&mut counted, end)..end]
            .iter()
            .filter(|&&byte| byte == b'"')
            .count();
        quotes.is_multiple_of(2)
    })
}

#[cfg(test)]
mod tests {
    use super::first_row_start;

    #[test]
    fn a_part_starts_after_a_whole_line_break_outside_quotes() {
        for (bytes, quotes, start) in [
            ("1,2\r\n3", 0, Some(5)),
            ("1,2\r3", 0, Some(4)),
            ("1,2\r", 0, None),
            ("a\nb\",2\n3", 1, Some(7)),
            ("1,\"a\"\"\nb\"\n3", 2, Some(10)),
            ("a\nb", 1, None),
        ] {
            assert_eq!(first_row_start(bytes.as_bytes(), quotes), start, "{bytes:?}");
        }
    }
}
