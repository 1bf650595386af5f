//! Splitting a YAML stream into its documents.

use memchr::memmem;
use wavelift_components::Span;

use super::error::Fault;

/// Triton appends its scheduling DAG to the MIR that it dumps, under this heading.
const TRITON_TRAILER: &str = "========== SCHEDULING DAG";

/// YAML forbids tabs in indentation. Where an editor has put them, they stand for this many spaces.
const TAB: &str = "        ";

pub(super) struct Stream {
    pub ir: Span,
    pub functions: Vec<Span>,
}

/// Undoes what editors and dump tools do to a file.
pub(super) fn normalise(mut text: String) -> String {
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    if let Some(trailer) = memmem::find(text.as_bytes(), TRITON_TRAILER.as_bytes())
        && text[..trailer].ends_with('\n')
    {
        text.truncate(text[..trailer].trim_end().trim_end_matches("---").trim_end().len());
        // The trailer shows that the MIR before it is whole.
        text.push_str(if text.ends_with("...") { "\n" } else { "\n...\n" });
    }
    if memchr::memchr2(b'\r', b'\t', text.as_bytes()).is_some() {
        let mut clean = String::with_capacity(text.len());
        // In YAML a carriage return ends a line by itself too.
        for line in text.lines().flat_map(|line| line.split('\r')) {
            let content = line.trim_start_matches([' ', '\t']);
            clean.extend([&line[..line.len() - content.len()].replace('\t', TAB), content.trim_end(), "\n"]);
        }
        text = clean;
    }
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// Finds the IR module and the functions. `source` ends with a newline.
pub(super) fn split(source: &str) -> Result<Stream, Fault> {
    if ["; ModuleID", "source_filename =", "target ", "define "].iter().any(|start| source.starts_with(start))
    {
        let advice = "this is LLVM IR, not MIR: `wavelift compile` takes it, and `llc -stop-before=machine-scheduler` turns it into MIR";
        return Err(Fault::new(Span::new(0, 1), advice));
    }
    let mut stream = Stream { ir: Span::EMPTY, functions: Vec::new() };
    let (mut start, mut is_ir) = (0, false);
    for marker in markers(source).into_iter().chain([source.len()]) {
        let content = Span::new(start, marker);
        if is_ir {
            if !stream.ir.is_empty() || !stream.functions.is_empty() {
                return Err(Fault::new(content, "the IR module must be the first document"));
            }
            stream.ir = content;
        } else if source[content.range()].lines().any(is_content) {
            stream.functions.push(content);
        }
        let line = source[marker..].split_inclusive('\n').next().unwrap_or_default();
        is_ir = line.strip_prefix("---").is_some_and(|rest| rest.trim_start().starts_with('|'));
        start = marker + line.len();
    }
    match stream.missing_end(source) {
        Some(cause) => Err(Fault::new(Span::new(source.len() - 1, source.len()), cause)),
        None => Ok(stream),
    }
}

impl Stream {
    /// A file that is cut between two lines may still read as MIR, but of a shorter program.
    fn missing_end(&self, source: &str) -> Option<&'static str> {
        let is_closed = source.trim_end().ends_with("...");
        let Some(last) = self.functions.last() else {
            let has_code = |line: &str| {
                line.trim_ascii_start().starts_with("define ") && !line.contains("available_externally")
            };
            let is_whole = is_closed && !source[self.ir.range()].lines().any(has_code);
            return (!is_whole).then_some("the file holds no machine function; it may be empty or cut off");
        };
        // People leave the final `...` out, but they leave these keys out too.
        let has = |key: &str| source[last.range()].contains(key);
        let is_cut = !is_closed
            && last.end as usize == source.len()
            && has("\nexposesReturnsTwice:")
            && has("\ncallsEHReturn:");
        is_cut.then_some("llc ends each function with `...`, and that is missing; the file may be cut off")
    }
}

/// Whether a line of YAML is neither blank nor a comment.
pub(super) fn is_content(line: &str) -> bool {
    !matches!(line.trim_ascii_start().as_bytes().first(), None | Some(b'#'))
}

/// The offsets of the lines that begin or end a document.
fn markers(source: &str) -> Vec<usize> {
    let bytes = source.as_bytes();
    let next = |&line: &usize| (line < bytes.len()).then(|| next_unindented_line(bytes, line));
    let is_marker = |&at: &usize| matches!(bytes.get(at..at + 4), Some([b'-', b'-', b'-', end] | [b'.', b'.', b'.', end]) if end.is_ascii_whitespace());
    std::iter::successors(Some(0), next).filter(is_marker).collect()
}

/// The lines of `span` with their offsets, without their newlines.
pub(super) fn lines(source: &str, span: Span) -> impl Iterator<Item = (usize, &str)> {
    let mut start = span.start as usize;
    memchr::memchr_iter(b'\n', &source.as_bytes()[span.range()])
        .map(move |newline| {
            let end = span.start as usize + newline;
            (std::mem::replace(&mut start, end + 1), end)
        })
        .map(|(start, end)| (start, &source[start..end]))
}

/// The start of the first line after offset `from` that does not begin with a space, or the end of `text`.
pub(super) fn next_unindented_line(text: &[u8], mut from: usize) -> usize {
    const STRIDE: usize = 64;
    let is_start = |(&before, &first): (&u8, &u8)| (before == b'\n') & (first != b' ');
    // Without an early exit, the test of a whole stride is vectorised.
    while let Some(bytes) = text[from..].first_chunk::<{ STRIDE + 1 }>()
        && !bytes.iter().zip(&bytes[1..]).fold(false, |found, pair| found | is_start(pair))
    {
        from += STRIDE;
    }
    let mut pairs = text[from..].iter().zip(text[from..].iter().skip(1));
    pairs.position(is_start).map_or(text.len(), |newline| from + newline + 1)
}

/// The span of `part`, which is a slice of `source`.
pub(super) fn span_of(source: &str, part: &str) -> Span {
    let start = part.as_ptr() as usize - source.as_ptr() as usize;
    Span::new(start, start + part.len())
}

/// The line in which `part` of `source` begins, with its newline.
pub(super) fn line_around<'a>(source: &'a str, part: &str) -> &'a str {
    let start = source[..span_of(source, part).start as usize].rfind('\n').map_or(0, |newline| newline + 1);
    source[start..].split_inclusive('\n').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unindented_line_is_found_at_any_distance() {
        for length in 0..200 {
            let text = format!("a:\n {}\nb:\n{}", "x".repeat(length), "  y\n".repeat(length));
            assert_eq!(next_unindented_line(text.as_bytes(), 0), length + 5);
            assert_eq!(next_unindented_line(text.as_bytes(), length + 5), text.len());
        }
    }
}
