//! Spans that stand for LLVM's objects.
//!
//! The data model holds what it does not interpret as text, and here there is none. So the text is a
//! list of numbers, one a line, and a span of it is an index: of an opaque operand, or of the
//! instruction that a position, a debug location or memory operands come from. Equal operands have one
//! index and so equal text, which the checker relies on. Line N of a message is instruction N.

use std::sync::Arc;

use wavelift::components::{Span, Text};

const DIGITS: usize = 6;
const LINE: usize = DIGITS + 1;

/// How many indices can be told apart.
pub const MAX_TOKENS: usize = 1 << (4 * DIGITS);

/// The text for the indices below `count`.
pub fn text(count: usize) -> Text {
    let mut text = String::with_capacity(count * LINE);
    for index in 0..count {
        text.extend(
            (0..DIGITS).rev().map(|digit| char::from(b"0123456789abcdef"[index >> (4 * digit) & 15])),
        );
        text.push('\n');
    }
    Text::new(Arc::new(text))
}

pub fn span(index: usize) -> Span {
    Span::new(index * LINE, index * LINE + DIGITS)
}

/// The index below `count` that a span stands for, if any.
pub fn index(token: Span, count: usize) -> Option<u32> {
    let index = token.start as usize / LINE;
    (index < count && token == span(index)).then_some(index as u32)
}
