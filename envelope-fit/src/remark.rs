//! Notes and warnings, as values.

use crate::message::Message;
use std::fmt;

/// Something that the user should know about how the file or the formula was understood. It
/// displays as one sentence.
#[derive(Clone, Debug)]
pub struct Remark {
    kind: RemarkKind,
    pub(crate) message: Message,
}

/// The class of a [`Remark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemarkKind {
    /// A part of the file was passed over, such as a title or the row names.
    Layout,
    /// A fact that helps to read the result, such as the order of a factor's levels.
    Note,
    /// A reason to doubt the result, such as overdispersion or two spellings of one level.
    Warning,
}

impl Remark {
    /// Returns the class of the remark.
    pub fn kind(&self) -> RemarkKind {
        self.kind
    }

    pub(crate) fn layout(message: impl Into<Message>) -> Self {
        Remark { kind: RemarkKind::Layout, message: message.into() }
    }

    pub(crate) fn note(message: impl Into<Message>) -> Self {
        Remark { kind: RemarkKind::Note, message: message.into() }
    }

    pub(crate) fn warning(message: impl Into<Message>) -> Self {
        Remark { kind: RemarkKind::Warning, message: message.into() }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}
