//! As much of YAML as MIR needs: a document's top-level keys, and the pairs below one.

use wavelift_components::Span;

use super::error::Fault;
use super::stream::{is_content, lines, next_unindented_line, span_of};

/// A key at the top level, with everything up to the next one.
pub(super) struct Section<'a> {
    pub key: &'a str,
    /// From just after the colon.
    pub value: &'a str,
    pub start: usize,
    pub indent: usize,
}

pub(super) fn indentation(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b' ').count()
}

pub(super) fn sections(source: &str, document: Span) -> Result<Vec<Section<'_>>, Fault> {
    let mut sections: Vec<Section> = Vec::new();
    let first = source[document.range()].lines().find(|line| is_content(line));
    let indent = first.map_or(0, indentation);
    let mut rest = document;
    while let Some((start, line)) = lines(source, rest).next() {
        rest.start = (start + line.len() + 1) as u32;
        let is_nested =
            line.as_bytes().get(..=indent).is_some_and(|margin| margin.iter().all(|&byte| byte == b' '));
        if is_nested && indent == 0 {
            rest.start = next_unindented_line(&source.as_bytes()[..document.end as usize], start) as u32;
        }
        // A sequence may stand at its key's own indentation.
        if is_nested || !is_content(line) || line.trim_ascii_start().starts_with("- ") {
            continue;
        }
        let is_key = |key: &str| !key.is_empty() && key.bytes().all(is_key_byte);
        let Some((key, value)) =
            line.trim_ascii_start().split_once(':').filter(|(key, _)| is_key(key.trim_end()))
        else {
            return Err(Fault::new(
                span_of(source, line),
                "expected a key of a machine function, such as `name:`",
            ));
        };
        if let Some(previous) = sections.last_mut() {
            previous.value = &source[span_of(source, previous.value).start as usize..start];
        }
        let value = &source[span_of(source, value).start as usize..document.end as usize];
        sections.push(Section { key: key.trim_end(), value, start, indent });
    }
    Ok(sections)
}

pub(super) fn number(source: &str, text: &str) -> Result<u32, Fault> {
    text.parse().map_err(|_| Fault::new(span_of(source, text), "expected a number that fits 32 bits"))
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// The `key: value` pairs of a stretch of YAML at any depth, in block or flow style.
pub(super) struct Pairs<'a>(pub &'a str);

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a str, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let rest =
                &self.0[self.0.bytes().position(|byte| byte.is_ascii_alphabetic() || byte == b'#')?..];
            if rest.starts_with('#') {
                self.0 = rest.split_once('\n')?.1;
                continue;
            }
            let (key, rest) = rest.split_at(rest.bytes().take_while(|&byte| is_key_byte(byte)).count());
            self.0 = rest;
            if let Some(rest) = skip_spaces(rest).strip_prefix(':') {
                let (value, rest) = scalar(skip_spaces(rest));
                self.0 = rest;
                return Some((key, value));
            }
        }
    }
}

fn skip_spaces(text: &str) -> &str {
    &text[text.bytes().take_while(|&byte| byte == b' ' || byte == b'\t').count()..]
}

/// Splits off a scalar or a flat list, without its quotes or brackets. A mapping yields nothing.
pub(super) fn scalar(text: &str) -> (&str, &str) {
    match text.as_bytes().first() {
        Some(b'\'') => text[1..].split_once('\'').unwrap_or((text, "")),
        Some(b'"') => text[1..].split_once('"').unwrap_or((text, "")),
        Some(b'[') => text[1..].split_once(']').unwrap_or((text, "")),
        _ => text.split_at(
            text.bytes().take_while(|&byte| byte > b' ' && !matches!(byte, b',' | b'{' | b'}')).count(),
        ),
    }
}

/// The string that the scalar at the start of `text` stands for.
pub(super) fn unquote(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let quoted = |quote| line.strip_prefix(quote)?.rsplit_once(quote).map(|(inside, _)| inside);
    if let Some(inside) = quoted('\'') {
        inside.replace("''", "'")
    } else if let Some(inside) = quoted('"') {
        // YAML's escapes are JSON's, plus `\x` for one byte.
        serde_json::from_str(&format!("\"{}\"", inside.replace("\\x", "\\u00")))
            .unwrap_or_else(|_| inside.to_owned())
    } else {
        line.split(" #").next().unwrap_or_default().trim_end().to_owned()
    }
}
