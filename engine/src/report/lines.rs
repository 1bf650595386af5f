//! Where an instruction came from: its line in the MIR, and in the kernel's source if there is debug info.

use ahash::AHashMap;
use wavelift_components::Span;

/// The lines of one MIR file.
pub(super) struct Lines<'a> {
    newlines: Vec<usize>,
    /// The text of each numbered debug node.
    debug_nodes: AHashMap<&'a str, &'a str>,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a str) -> Self {
        let node = |line: &'a str| line.trim_ascii_start().strip_prefix('!')?.split_once(" = ");
        Self {
            newlines: memchr::memchr_iter(b'\n', source.as_bytes()).collect(),
            debug_nodes: source.lines().filter_map(node).filter(|(_, text)| text.contains("!DI")).collect(),
        }
    }

    /// The line of `position`, from 1; 0 for what a pass made.
    pub fn in_mir(&self, position: Span) -> u32 {
        let above = self.newlines.partition_point(|&newline| newline < position.start as usize);
        if position.is_empty() { 0 } else { above as u32 + 1 }
    }

    /// `file:line`, for the text that follows an instruction's operands.
    pub fn in_source(&self, trailer: &str) -> Option<String> {
        let written = trailer.split_once("debug-location ")?.1;
        let location = self.node(written).unwrap_or(written);
        let line = number(field(location, "line: ")?).filter(|&line| line != "0")?;
        let file = || {
            let scope = self.node(field(location, "scope: ")?)?;
            field(self.node(field(scope, "file: ")?)?, "filename: \"")?.split('"').next()?.rsplit('/').next()
        };
        Some(format!("{}:{line}", file().unwrap_or("line")))
    }

    /// The node that `text` begins with a reference to.
    fn node(&self, text: &str) -> Option<&'a str> {
        self.debug_nodes.get(number(text.strip_prefix('!')?)?).copied()
    }
}

/// What follows `key`.
fn field<'a>(node: &'a str, key: &str) -> Option<&'a str> {
    Some(node.split_once(key)?.1)
}

/// The digits that `text` begins with.
fn number(text: &str) -> Option<&str> {
    text.split(|character: char| !character.is_ascii_digit()).next().filter(|digits| !digits.is_empty())
}
