//! A formula's names, numbers and signs.

use super::formula_error;
use crate::error::{Error, Result};
use crate::words::{composed, quoted};
use unicode_normalization::char::is_combining_mark;

const MAX_CHARACTERS: usize = 100_000;

/// The signs that take two characters, and the one that stands for each.
const PAIRS: [(&str, char); 4] = [("==", '≡'), ("!=", '≠'), ("<=", '≤'), (">=", '≥')];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    Number(f64),
    Text(String),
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
    PAIRS.iter().find(|pair| pair.1 == sign).map_or(sign.to_string(), |pair| pair.0.to_owned())
}

/// Splits a formula into tokens, each with its place. The last is `End`.
pub fn split(text: &str) -> Result<Vec<(Token, usize)>> {
    let text: Vec<char> = composed(text).chars().collect();
    if text.len() > MAX_CHARACTERS {
        return Err(Error::usage(format!(
            "a formula may have at most {MAX_CHARACTERS} characters"
        )));
    }
    let mut tokens = Vec::new();
    let mut done = 0;
    while let rest @ [first, ..] = &text[done..] {
        let pair = PAIRS.iter().find(|(pair, _)| rest.iter().copied().take(2).eq(pair.chars()));
        let read = match first {
            _ if let Some((_, sign)) = pair => Ok((Token::Sign(*sign), 2)),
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
                let length = rest.iter().take_while(|c| is_in_name(**c)).count();
                let name: String = rest[..length].iter().collect();
                Ok((if name == "." { Token::Sign('.') } else { Token::Name(name) }, length))
            }
            c if "~+-*/:^(),<>=".contains(*c) => Ok((Token::Sign(*c), 1)),
            '&' | '!' => {
                Err("there is no `&` or `!`: multiply comparisons, or write `!=`".to_owned())
            }
            '|' => Err("random effects are not supported: use the group as a factor".to_owned()),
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
