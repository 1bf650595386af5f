//! Names and brackets in IR text.

/// Splits a name, quoted or bare, off the text that follows its sigil.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    let length = match text.strip_prefix('"') {
        Some(inside) => inside.find('"').map_or(text.len(), |quote| quote + 2),
        None => text
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_'))
            .count(),
    };
    text.split_at(length)
}

/// The string that a name stands for: inside quotes, `\41` is a byte in hexadecimal.
pub(crate) fn decode_name(name: &str) -> String {
    let mut bytes = Vec::with_capacity(name.len());
    let mut rest = name.trim_matches('"').as_bytes();
    while let [first, after @ ..] = rest {
        let escaped =
            after.get(..2).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        let (byte, length) = match (first, escaped) {
            (b'\\', Some(byte)) => (byte, 3),
            (b'\\', None) if after.first() == Some(&b'\\') => (b'\\', 2),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The bytes of `text` that no name or string holds, with their offsets. Of two quotes the first is among them.
fn unquoted(text: &str) -> impl Iterator<Item = (usize, u8)> {
    // Within quotes, a quote is escaped by its number.
    let mut is_quoted = false;
    text.bytes().enumerate().filter(move |&(_, byte)| {
        let was_quoted = is_quoted;
        is_quoted ^= byte == b'"';
        !was_quoted
    })
}

/// The same, each with the depth of brackets after it.
fn depths(text: &str) -> impl Iterator<Item = (usize, u8, i32)> {
    unquoted(text).scan(0, |depth, (offset, byte)| {
        match byte {
            b'(' | b'[' | b'{' | b'<' => *depth += 1,
            b')' | b']' | b'}' | b'>' => *depth -= 1,
            _ => {}
        }
        Some((offset, byte, *depth))
    })
}

/// What stands before and after each `word` that starts outside quotes.
pub(crate) fn splits_at<'a>(text: &'a str, word: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let starts = unquoted(text).filter(|&(offset, _)| text.as_bytes()[offset..].starts_with(word.as_bytes()));
    starts.map(|(offset, _)| (&text[..offset], &text[offset + word.len()..]))
}

/// Whether `word` starts anywhere outside quotes.
pub(crate) fn holds(text: &str, word: &str) -> bool {
    splits_at(text, word).next().is_some()
}

/// What stands between white space and braces, outside quotes.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let gaps = unquoted(text).filter(|&(_, byte)| byte.is_ascii_whitespace() || matches!(byte, b'{' | b'}'));
    let ends = gaps.map(|(offset, _)| offset).chain([text.len()]);
    let pieces = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    pieces.filter(|word| !word.is_empty())
}

/// Whether a word puts a definition in a comdat.
pub(crate) fn is_comdat(word: &str) -> bool {
    word == "comdat" || word.starts_with("comdat(")
}

/// The offset of the parenthesis that closes the one which `text` starts with.
pub(crate) fn closing_bracket(text: &str) -> Option<usize> {
    text.starts_with('(').then(|| depths(text).find(|&(_, _, depth)| depth == 0))?.map(|(offset, ..)| offset)
}

/// The comma-separated items of `text`, up to the end of the list that it is in.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let end =
            depths(text).find(|&(_, byte, depth)| depth < 0 || depth == 0 && matches!(byte, b',' | b';'));
        rest = end.filter(|&(_, byte, _)| byte == b',').map(|(comma, ..)| &text[comma + 1..]);
        Some(text[..end.map_or(text.len(), |(offset, ..)| offset)].trim_ascii())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_respect_brackets_and_quotes() {
        let found: Vec<_> = items("{ i8, i8 }, ptr addrspace(1) %\"a,b\", i32 4), more").collect();
        assert_eq!(found, ["{ i8, i8 }", "ptr addrspace(1) %\"a,b\"", "i32 4"]);
    }

    #[test]
    fn words_within_quotes_are_passed_over() {
        let found: Vec<_> = splits_at(r#"%"ä at(" at("x") at(""#, r#" at(""#).collect();
        assert_eq!(found, [(r#"%"ä at(""#, r#"x") at(""#), (r#"%"ä at(" at("x")"#, "")]);
    }

    #[test]
    fn a_string_is_part_of_one_word() {
        let found: Vec<_> = words("{nounwind \"a\"=\"ä {b}\"\n  comdat($\"c d\") }").collect();
        assert_eq!(found, ["nounwind", r#""a"="ä {b}""#, r#"comdat($"c d")"#]);
    }

    #[test]
    fn quoted_names_are_decoded() {
        assert_eq!(decode_name(split_name(r#""k\C3\A4 \\x"(ptr)"#).0), "kä \\x");
    }
}
