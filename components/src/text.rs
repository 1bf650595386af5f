//! Text that the engine carries along without interpreting it.

use std::sync::Arc;

use bevy_ecs::prelude::*;

/// A stretch of a function's [`Text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Offset of the first byte.
    pub start: u32,
    /// Offset just past the last byte.
    pub end: u32,
}

impl Span {
    /// No text.
    pub const EMPTY: Self = Self { start: 0, end: 0 };

    /// The bytes `start..end`. Sources are limited in size, so offsets fit 32 bits.
    pub const fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Whether the span covers no text.
    pub const fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// The span as a byte range.
    pub const fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The source that a function was read from, followed by any text added since.
#[derive(Resource, Clone, Debug, Default)]
pub struct Text {
    source: Arc<String>,
    added: String,
}

impl Text {
    /// Text over `source`, which all functions of a module share.
    pub fn new(source: Arc<String>) -> Self {
        Self { source, added: String::new() }
    }

    /// The whole source.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Stores new text, such as a symbol operand that a pass creates.
    pub fn add(&mut self, text: &str) -> Span {
        let start = self.source.len() + self.added.len();
        self.added.push_str(text);
        Span::new(start, start + text.len())
    }
}

impl std::ops::Index<Span> for Text {
    type Output = str;

    fn index(&self, span: Span) -> &str {
        match (span.start as usize).checked_sub(self.source.len()) {
            Some(start) => &self.added[start..start + span.range().len()],
            None => &self.source[span.range()],
        }
    }
}
