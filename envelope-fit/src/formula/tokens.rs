//! A formula's names, numbers and signs.

use super::formula_error;
use crate::error::{Error, Result};
use crate::words::{composed, quoted};
use unicode_normalization::char::is_combining_mark;

const MAX_CHARACTERS: usize = 100_000;

/// The signs that take several characters, and the one that stands for each.
const LONG_SIGNS: [(&str, char); 5] =
    [("==", '≡'), ("!=", '≠'), ("<=", '≤'), (">=", '≥'), ("%in%", '∈')];
/// The packages that R's users put before a function's name.
pub const PACKAGES: [&str; 4] = ["base::", "splines::", "stats::", "survival::"];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    Number(f64),
    Text(String),
    Truth(bool),
    Sign(char),
    End,
}

fn is_in_name(c: char) -> bool {
    is_plain(c) || is_combining_mark(c)
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || c == '.' || c == '_'
}

fn starts_number(text: &[char]) -> bool {
    matches!(text, ['0'..='9', ..] | ['.', '0'..='9', ..])
}

/// Writes a column's name as a formula has it: in back quotes, unless R needs none.
pub fn spelt(name: &str) -> String {
    const RESERVED: [&str; 14] = [
        "if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE",
        "NULL", "Inf", "NA",
    ];
    let start: Vec<char> = name.chars().take(2).collect();
    let is_bare = name.starts_with(|c: char| c.is_alphabetic() || c == '.')
        && name.chars().all(is_plain)
        && !(name == "." || starts_number(&start) || RESERVED.contains(&name));
    if is_bare {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
    }
}

/// Writes a sign as the user types it.
pub fn typed(sign: char) -> String {
    LONG_SIGNS.iter().find(|pair| pair.1 == sign).map_or(sign.to_string(), |pair| pair.0.to_owned())
}

/// Splits a formula into tokens, each with its place. The last is `End`. The `whole_names` need no back
/// quotes, whatever characters they have.
pub fn split(text: &str, whole_names: &[String]) -> Result<Vec<(Token, usize)>> {
    let text: Vec<char> = composed(text).chars().collect();
    if text.len() > MAX_CHARACTERS {
        return Err(Error::usage(format!(
            "a formula may have at most {MAX_CHARACTERS} characters"
        )));
    }
    let mut tokens = Vec::new();
    let mut done = 0;
    while let rest @ [first, ..] = &text[done..] {
        let starts_with = |start: &str| {
            rest.iter().copied().take(start.len()).collect::<String>().starts_with(start)
        };
        let is_here = |name: &&String| {
            let mut following = rest.iter();
            name.chars().all(|c| following.next() == Some(&c))
                && following.next().is_none_or(|&c| !is_in_name(c))
        };
        let whole = whole_names
            .iter()
            .filter(|name| !name.is_empty())
            .filter(is_here)
            .max_by_key(|name| name.len());
        let long_sign = LONG_SIGNS.iter().find(|(sign, _)| starts_with(sign));
        let read = match first {
            _ if let Some(name) = whole => Ok((Token::Name(name.clone()), name.chars().count())),
            _ if let Some((typed, sign)) = long_sign => Ok((Token::Sign(*sign), typed.len())),
            c if c.is_whitespace() => {
                done += 1;
                continue;
            }
            '`' => in_quotes(rest).and_then(|(name, length)| match name.as_str() {
                "" => Err("the back quotes hold no name".to_owned()),
                _ => Ok((Token::Name(name), length)),
            }),
            '"' | '\'' => in_quotes(rest).map(|(text, length)| (Token::Text(text), length)),
            _ if starts_number(rest) => number(rest),
            c if is_in_name(*c) => {
                let package = PACKAGES
                    .iter()
                    .find(|package| starts_with(package))
                    .map_or(0, |package| package.len());
                let length =
                    package + rest[package..].iter().take_while(|c| is_in_name(**c)).count();
                let token = match String::from_iter(&rest[..length]) {
                    name if name == "." => Token::Sign('.'),
                    name if name == "TRUE" || name == "FALSE" => Token::Truth(name == "TRUE"),
                    name => Token::Name(name),
                };
                Ok((token, length))
            }
            '&' | '|' => Ok((Token::Sign(*first), 1 + usize::from(rest.get(1) == Some(first)))),
            c if "~+-*/:^(),<>=!".contains(*c) => Ok((Token::Sign(*c), 1)),
            c => Err(format!(
                "{} has no meaning here; a name with such characters goes in `back quotes`",
                quoted(&c.to_string())
            )),
        };
        let (token, length) = read.map_err(|problem| formula_error(done + 1, problem))?;
        tokens.push((token, done + 1));
        done += length;
    }
    tokens.push((Token::End, done + 1));
    Ok(tokens)
}

/// Returns the text between the opening quote and its partner, and the length with both quotes.
fn in_quotes(text: &[char]) -> Result<(String, usize), String> {
    let quote = text[0];
    let mut inner = String::new();
    let mut rest = &text[1..];
    loop {
        rest = match rest {
            [c, after @ ..] if *c == quote => {
                return Ok((inner.trim().to_owned(), text.len() - after.len()));
            }
            ['\\', c @ ('`' | '"' | '\'' | '\\'), after @ ..] | [c, after @ ..] => {
                inner.push(*c);
                after
            }
            [] => {
                return Err(format!(
                    "this {}quote is never closed",
                    if quote == '`' { "back " } else { "" }
                ));
            }
        };
    }
}

fn number(text: &[char]) -> Result<(Token, usize), String> {
    let is_exponent_sign = |at: usize| matches!(text[..=at], [.., 'e' | 'E', '+' | '-']);
    let length =
        (0..text.len()).take_while(|&at| is_in_name(text[at]) || is_exponent_sign(at)).count();
    let word: String = text[..length].iter().collect();
    match word.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((Token::Number(value), length)),
        _ => Err(format!(
            "{} is not a finite number; a name that starts with a digit goes in `back quotes`",
            quoted(&word)
        )),
    }
}
