//! A formula's names, numbers and signs.

use super::mistake;
use crate::failure::{Failure, Outcome};
use crate::words::quoted;

const MOST_CHARACTERS: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    Number(f64),
    Sign(char),
    End,
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '.' || c == '_'
}

fn starts_number(text: &[char]) -> bool {
    matches!(text, ['0'..='9', ..] | ['.', '0'..='9', ..])
}

/// A column's name as a formula has it: in back quotes, unless R needs none.
pub fn spelt(name: &str) -> String {
    const RESERVED: [&str; 14] = [
        "if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE",
        "NULL", "Inf", "NA",
    ];
    let start: Vec<char> = name.chars().take(2).collect();
    let is_bare = name.starts_with(|c: char| c.is_alphabetic() || c == '.')
        && name.chars().all(is_in_name)
        && !(name == "." || starts_number(&start) || RESERVED.contains(&name));
    if is_bare {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
    }
}

/// The tokens with their places. The last is `End`.
pub fn split(text: &str) -> Outcome<Vec<(Token, usize)>> {
    let text: Vec<char> = text.chars().collect();
    if text.len() > MOST_CHARACTERS {
        return Err(Failure::usage(format!(
            "a formula may have at most {MOST_CHARACTERS} characters"
        )));
    }
    let (mut tokens, mut done) = (Vec::new(), 0);
    while let rest @ [first, ..] = &text[done..] {
        let read = match first {
            c if c.is_whitespace() => {
                done += 1;
                continue;
            }
            '`' => back_quoted(rest),
            _ if starts_number(rest) => number(rest),
            c if is_in_name(*c) => {
                let length = rest.iter().take_while(|c| is_in_name(**c)).count();
                let name: String = rest[..length].iter().collect();
                Ok((if name == "." { Token::Sign('.') } else { Token::Name(name) }, length))
            }
            c if "~+-*/:^(),".contains(*c) => Ok((Token::Sign(*c), 1)),
            '|' => Err("random effects are not supported: use the group as a factor".to_owned()),
            c => Err(format!(
                "{} has no meaning here; a name with such characters goes in `back quotes`",
                quoted(&c.to_string())
            )),
        };
        let (token, length) = read.map_err(|problem| mistake(done + 1, problem))?;
        tokens.push((token, done + 1));
        done += length;
    }
    tokens.push((Token::End, done + 1));
    Ok(tokens)
}

fn back_quoted(text: &[char]) -> Result<(Token, usize), String> {
    let (mut name, mut rest) = (String::new(), &text[1..]);
    loop {
        rest = match rest {
            ['`', ..] if name.trim().is_empty() => {
                return Err("the back quotes hold no name".to_owned());
            }
            ['`', after @ ..] => {
                return Ok((Token::Name(name.trim().to_owned()), text.len() - after.len()));
            }
            ['\\', c @ ('`' | '\\'), after @ ..] | [c, after @ ..] => {
                name.push(*c);
                after
            }
            [] => return Err("this back quote is never closed".to_owned()),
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
