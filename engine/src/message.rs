//! Diagnostics, made ready to show.

use std::fmt::Display;

use wavelift_components::Severity;

use crate::FunctionResult;
use crate::mir::{Location, Module};

/// `3 waves`, or `1 wave`.
pub fn counted<T: Display + PartialEq + From<u8>>(count: T, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1.into() { "" } else { "s" })
}

/// Something to tell the user about one file. It does not need the file's text any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// How much it matters.
    pub severity: Severity,
    /// What there is to say.
    pub text: String,
    /// The line that it is about.
    pub location: Option<Location>,
    pub(crate) is_warning: bool,
}

impl Message {
    /// A note on a file as a whole.
    pub fn note(text: String) -> Self {
        Self { severity: Severity::Note, text, location: None, is_warning: false }
    }

    /// A note on something that went wrong, though the result stands.
    pub fn warning(text: String) -> Self {
        Self { is_warning: true, ..Self::note(text) }
    }

    /// The diagnostics of `functions`, with their lines if `module` is given.
    pub fn of_functions<T>(functions: &[FunctionResult<T>], module: Option<&Module>) -> Vec<Self> {
        let mut messages = Vec::new();
        for function in functions {
            messages.extend(function.diagnostics.iter().map(|diagnostic| Self {
                severity: diagnostic.severity,
                text: match diagnostic.severity {
                    Severity::Rejected => {
                        format!("the result for `{}` was rejected: {}", function.name, diagnostic.message)
                    }
                    _ => format!("in `{}`: {}", function.name, diagnostic.message),
                },
                location: module.and_then(|module| Location::of(module.source(), diagnostic.position)),
                is_warning: false,
            }));
        }
        messages
    }

    /// Whether it is more than a note.
    pub fn is_error(&self) -> bool {
        self.severity > Severity::Note
    }

    /// Whether it says that something went wrong, so that even a quiet run shows it.
    pub fn is_urgent(&self) -> bool {
        self.is_warning || self.is_error()
    }

    /// The message as shown to a user, for a file of this name.
    pub fn render(&self, file: &str) -> String {
        match &self.location {
            Some(location) => location.render(file, self.is_error(), &self.text),
            None if self.is_warning => format!("warning: {file}: {}", self.text),
            None => format!("{}: {file}: {}", if self.is_error() { "error" } else { "note" }, self.text),
        }
    }
}
