//! Formats a user's text and numbers for messages and for comparison.

use std::borrow::Cow;
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// R writes a number in a name or a level to this many significant digits.
pub const R_DIGITS: usize = 15;
const LONGEST_QUOTE: usize = 60;
const LONGEST_LIST: usize = 20;

/// Converts to Unicode's form NFC, so that `é` is one text whether it was typed as one character or
/// two.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// Escapes control characters, so that the text stays on its line and cannot steer a terminal or
/// break an SVG file.
pub fn escaped(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) })
        .collect()
}

/// Escapes the text, and cuts it after `length` characters.
pub fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", escaped(&text[..end])),
        None => escaped(text),
    }
}

/// Escapes and shortens the text, and puts it in double quotes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(text, LONGEST_QUOTE))
}

/// Quotes the first few names, and counts the rest.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(LONGEST_LIST).map(|name| quoted(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Asks whether the nearest known name was meant, if any is near.
pub fn near_miss(unknown: &str, known: &[impl AsRef<str>]) -> Option<String> {
    let lowered = |name: &str| shortened(name, LONGEST_QUOTE).to_lowercase();
    let unknown = lowered(unknown);
    let distances =
        known.iter().map(|name| (strsim::osa_distance(&unknown, &lowered(name.as_ref())), name));
    let length = unknown.chars().count();
    let (distance, name) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= length.div_ceil(3) && distance < length)
        .then(|| format!("did you mean {}?", quoted(name.as_ref())))
}

/// Advises on an unknown name: it offers the nearest known one, or else lists them all.
pub fn suggestion(unknown: &str, known: &[impl AsRef<str>]) -> String {
    if known.is_empty() {
        return "there are none".to_owned();
    }
    near_miss(unknown, known).unwrap_or_else(|| format!("choose from {}", listed(known)))
}

/// Writes a count with its noun, as in `1 row` and `2 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes at most this many significant digits as R does, with an exponent only if that is shorter.
pub fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    let fixed = format!("{}", rounded + 0.0);
    let scientific = format!("{rounded:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return fixed };
    let scientific = format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0));
    if fixed.len() <= scientific.len() { fixed } else { scientific }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelt_as_in_r() {
        let spelt =
            [1e5, 123456.0, 1e-4, 0.001, 0.1 + 0.2, -0.0, -2.5e-20].map(|x| significant(x, 15));
        assert_eq!(spelt, ["1e+05", "123456", "1e-04", "0.001", "0.3", "0", "-2.5e-20"]);
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        assert_eq!(suggestion("AEG", &["sex", "age"]), "did you mean \"age\"?");
        assert_eq!(suggestion("z", &["x", "y"]), "choose from \"x\", \"y\"");
    }
}
