//! One file of OpenCL C, read just far enough to see its names and its comments.

use super::tags::Tags;
use envelope_templates::File;

#[derive(Clone, PartialEq)]
pub struct Token {
    /// A word, or one other character.
    pub text: String,
    pub is_in_directive: bool,
}

pub struct Source {
    pub name: String,
    text: String,
    pub tokens: Vec<Token>,
    pub tags: Tags,
}

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Result<Source, String> {
        let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let text = text.trim_start_matches('\u{feff}').trim_end().to_owned();
        if text.contains('\0') {
            return Err(format!("`{name}` has a NUL character: save it as UTF-8 text"));
        }
        let (tokens, comments) = scan(&text.replace("\\\n", ""))
            .ok_or_else(|| format!("`{name}` has a `/*` comment that never ends"))?;
        Ok(Source { name, text, tokens, tags: Tags::new(&comments) })
    }

    /// The file's name without its folders and its ending.
    pub fn stem(&self) -> &str {
        let name = self.name.rsplit('/').next().unwrap_or_default();
        name.rsplit_once('.').map_or(name, |(stem, _)| stem)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.tokens.iter().any(|token| token.text == name)
    }

    pub fn calls(&self, name: &str) -> bool {
        self.tokens.windows(2).any(|pair| pair[0].text == name && pair[1].text == "(")
    }

    /// Whether it has a function or a macro of this name.
    pub fn defines(&self, name: &str) -> bool {
        let mut depth = 0;
        self.tokens.iter().enumerate().any(|(index, token)| {
            if token.is_in_directive {
                return token.text == name && index > 0 && self.tokens[index - 1].text == "define";
            }
            depth += i32::from(token.text == "{") - i32::from(token.text == "}");
            let rest =
                || parenthesised(&self.tokens[index + 1..]).and_then(|(_, rest)| rest.first());
            depth == 0 && token.text == name && rest().is_some_and(|next| next.text != ";")
        })
    }

    pub fn for_template(&self) -> File {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " ./_-+".contains(c);
        File { name: self.name.replace(|c| !is_plain(c), "_"), text: self.text.clone() }
    }
}

/// What lies between the opening parenthesis and its match, and what follows that.
pub fn parenthesised(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth <= 0
    })?;
    (tokens[0].text == "(").then(|| (&tokens[1..end], &tokens[end + 1..]))
}

/// Bytes that are not UTF-8 can only be in comments, so nothing is lost with them.
fn decode(bytes: &[u8]) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xFF, 0xFE, ..] => wide(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// The tokens outside comments and quotes, and the comments' lines.
fn scan(mut rest: &str) -> Option<(Vec<Token>, String)> {
    let mut tokens = Vec::new();
    let mut comments = String::new();
    let mut is_in_directive = false;
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let length = if rest.starts_with("//") || rest.starts_with("/*") {
            let end = if rest.starts_with("//") {
                rest.find('\n').unwrap_or(rest.len())
            } else {
                rest[2..].find("*/")? + 4
            };
            comments += rest[..end].trim_end_matches("*/");
            comments.push('\n');
            end
        } else if first == '"' || first == '\'' {
            quoted_length(rest, first)
        } else {
            let word = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
            let length = word.max(first.len_utf8());
            is_in_directive = first == '#' || (is_in_directive && first != '\n');
            if !first.is_whitespace() {
                tokens.push(Token { text: rest[..length].to_owned(), is_in_directive });
            }
            length
        };
        rest = &rest[length..];
    }
    Some((tokens, comments))
}

/// A quote that is never closed ends with its line.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (index, c) in text.char_indices().skip(1) {
        if c == '\n' || (c == quote && !is_escaped) {
            return index + usize::from(c == quote);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}
