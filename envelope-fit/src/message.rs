//! The text of errors and remarks.
//!
//! Advice often names a setting, which is a method in Rust but an option in the command. A message
//! therefore keeps its settings apart from its text, and each caller words them.

use crate::DecimalMark;
use crate::words::quoted;
use std::fmt;
use std::ops::Add;

/// Something that the user can set.
#[derive(Clone, Debug)]
pub enum Setting {
    /// The file's encoding, with the name of one if the advice suggests it.
    Encoding(Option<&'static str>),
    /// The decimal mark.
    DecimalMark(DecimalMark),
    /// A further word that means missing.
    Missing(String),
    /// The source of the rows' weights.
    Weights,
    /// The source of one of the family's further columns.
    Column {
        /// Its name in the declaration.
        name: &'static str,
        /// A source that the advice suggests.
        example: Option<&'static str>,
    },
    /// A response that counts successes.
    BinomialResponse,
    /// A built-in family.
    Family(&'static str),
    /// The quasi-likelihood of a built-in family.
    Quasi(&'static str),
    /// A family for survival times.
    Survival,
    /// The condition on the rows that are used, with one that the advice suggests.
    Subset(String),
}

/// Words the setting for a user of this crate.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Setting::Encoding(None) => write!(f, "`SheetReader::encoding`"),
            Setting::Encoding(Some(name)) => write!(f, "`SheetReader::encoding({name:?})`"),
            Setting::DecimalMark(mark) => {
                write!(f, "`SheetReader::decimal_mark(DecimalMark::{mark:?})`")
            }
            Setting::Missing(word) => write!(f, "`SheetReader::missing({})`", quoted(word)),
            Setting::Weights => write!(f, "`Specification::weights`"),
            Setting::Column { name, example } => {
                let source = example.map_or_else(|| "..".to_owned(), quoted);
                write!(f, "`Specification::column({name:?}, {source})`")
            }
            Setting::BinomialResponse => write!(f, "`Specification::binomial_response(true)`"),
            Setting::Family(name) => write!(f, "the family `{name}`"),
            Setting::Quasi(_) => write!(f, "`Specification::quasi(true)`"),
            Setting::Survival => write!(f, "a family with a column `event`"),
            Setting::Subset(condition) => write!(f, "`Specification::subset({condition:?})`"),
        }
    }
}

#[derive(Clone, Debug)]
enum Segment {
    Text(String),
    Setting(Setting),
    /// The text that a place counts in, which is the formula unless the caller knows better.
    Source(String),
}

/// Text and settings in order, which are joined with `+`.
#[derive(Clone, Debug)]
pub struct Message(Vec<Segment>);

impl Message {
    pub(crate) fn at_place(place: usize) -> Message {
        let source = Message(vec![Segment::Source("the formula".to_owned())]);
        Message::from("in ") + source + format!(", at character {place}: ")
    }

    pub(crate) fn set_source(&mut self, name: &str) {
        for segment in &mut self.0 {
            if let Segment::Source(source) = segment {
                name.clone_into(source);
            }
        }
    }

    /// Returns the text, with each setting in the caller's own words.
    pub fn worded(&self, word: impl Fn(&Setting) -> String) -> String {
        let text = |segment: &Segment| match segment {
            Segment::Text(text) | Segment::Source(text) => text.clone(),
            Segment::Setting(setting) => word(setting),
        };
        self.0.iter().map(text).collect()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(Setting::to_string))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Message(vec![Segment::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Setting> for Message {
    fn from(setting: Setting) -> Self {
        Message(vec![Segment::Setting(setting)])
    }
}

impl<T: Into<Message>> Add<T> for Message {
    type Output = Message;

    fn add(mut self, rest: T) -> Message {
        self.0.extend(rest.into().0);
        self
    }
}
