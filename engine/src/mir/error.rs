//! Errors in MIR text.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use wavelift_components::Span;

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    line_text: String,
    marked: std::ops::Range<usize>,
}

impl Location {
    /// Where `span` starts in `source`; `None` for text that is not from the source.
    pub fn of(source: &str, span: Span) -> Option<Self> {
        if span == Span::EMPTY || span.start as usize > source.len() {
            return None;
        }
        let start = source.floor_char_boundary(span.start as usize);
        let line_start = source[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_text = source[line_start..].lines().next().unwrap_or_default();
        let first = (start - line_start).min(line_text.len());
        let last = line_text.ceil_char_boundary((span.end as usize).max(start) - line_start);
        Some(Self {
            line: memchr::memchr_iter(b'\n', &source.as_bytes()[..start]).count() + 1,
            column: line_text[..first].chars().count() + 1,
            line_text: line_text.to_owned(),
            marked: first..last,
        })
    }

    /// `message` as an error or a note, above the line with the place marked.
    pub fn render(&self, file: &str, is_error: bool, message: &str) -> String {
        let marker = AnnotationKind::Primary.span(self.marked.clone());
        let snippet = Snippet::source(&self.line_text).line_start(self.line).path(file).annotation(marker);
        let level = if is_error { Level::ERROR } else { Level::NOTE };
        Renderer::plain().render(&[level.primary_title(message).element(snippet)])
    }
}

/// MIR that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", location.as_ref().map_or(String::new(), |at| format!("{}:{}: ", at.line, at.column)))]
pub struct ReadError {
    /// The cause.
    pub message: String,
    /// Where, unless it is the file as a whole.
    pub location: Option<Location>,
}

impl ReadError {
    pub(super) fn general(message: String) -> Self {
        Self { message, location: None }
    }

    /// The error as shown to a user, for a file of this name.
    pub fn render(&self, file: &str) -> String {
        match &self.location {
            Some(location) => location.render(file, true, &self.message),
            None => format!("error: {file}: {}", self.message),
        }
    }
}

/// An error whose line is not worked out yet. It is boxed to keep the reader's results small.
#[derive(Debug)]
pub(super) struct Fault(Box<(Span, String)>);

impl Fault {
    #[cold]
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self(Box::new((span, message.into())))
    }

    /// A name that no known release has.
    #[cold]
    pub fn unknown(span: Span, kind: &str, name: &str) -> Self {
        Self::new(
            span,
            format!("unknown {kind} `{name}`; the MIR may be from an LLVM version other than 19 to 24"),
        )
    }

    pub fn locate(self, source: &str) -> ReadError {
        let (span, message) = *self.0;
        ReadError { message, location: Location::of(source, span) }
    }
}
