//! A position in the text of a function's body.

use wavelift_components::Span;

use crate::mir::error::Fault;

/// A set of bytes, as a table.
pub(super) type ByteClass = [bool; 256];

const fn alphanumeric_and(mut others: &[u8]) -> ByteClass {
    let mut class = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        class[byte] = (byte as u8).is_ascii_alphanumeric();
        byte += 1;
    }
    while let [other, rest @ ..] = others {
        class[*other as usize] = true;
        others = rest;
    }
    class
}

/// The bytes of keywords, opcodes and the names of registers, sub-registers and classes.
pub(super) const WORD: ByteClass = alphanumeric_and(b"_-$");
/// The bytes of a name from the IR.
pub(super) const IR_NAME: ByteClass = alphanumeric_and(b"_-$.");

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// The source up to the end of what is being read.
    text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str, span: Span) -> Self {
        Self { text: &source[..span.end as usize], at: span.start as usize }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    /// The next byte. The end of the text looks like the end of a line.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_ahead(0)
    }

    #[inline]
    pub fn peek_ahead(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.at + distance).copied().unwrap_or(b'\n')
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub fn starts_with(&self, prefix: &str) -> bool {
        self.rest().starts_with(prefix.as_bytes())
    }

    /// Steps over `prefix` if it comes next.
    #[inline]
    pub fn eat(&mut self, prefix: &str) -> bool {
        let found = self.starts_with(prefix);
        if found {
            self.at += prefix.len();
        }
        found
    }

    /// Steps over spaces, `token`, and more spaces.
    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Result<(), Fault> {
        self.skip_spaces();
        if !self.eat(token) {
            return Err(self.lacks(token));
        }
        self.skip_spaces();
        Ok(())
    }

    #[cold]
    fn lacks(&self, token: &str) -> Fault {
        self.fault(format!("expected `{token}`"))
    }

    /// Steps over spaces and `/* comments */`.
    #[inline]
    pub fn skip_spaces(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' => self.at += 1,
                b'/' if self.peek_ahead(1) == b'*' => self.skip_block_comment(),
                _ => return,
            }
        }
    }

    #[cold]
    fn skip_block_comment(&mut self) {
        self.at += 2;
        while self.peek() != b'\n' && !self.eat("*/") {
            self.at += 1;
        }
    }

    /// Whether only a comment, if anything, is left of the line.
    #[inline]
    pub fn is_at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';')
    }

    /// Moves to the start of the next line.
    #[inline]
    pub fn next_line(&mut self) {
        let rest = self.rest();
        self.at += match rest.first() {
            Some(b'\n') => 1,
            _ => memchr::memchr(b'\n', rest).map_or(rest.len(), |newline| newline + 1),
        };
    }

    #[inline]
    pub fn take(&mut self, class: &ByteClass) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| class[byte as usize]).count();
        self.text.get(start..self.at).unwrap_or_default()
    }

    /// The word that comes next, without stepping over it.
    #[inline]
    pub fn peek_word(&self) -> &'a str {
        { *self }.take(&WORD)
    }

    /// A name from the IR, with its quotes if it has any.
    pub fn ir_name(&mut self) -> &'a str {
        let start = self.at;
        match self.peek() {
            b'"' => self.skip_quoted(),
            _ => return self.take(&IR_NAME),
        }
        &self.text[start..self.at]
    }

    /// A decimal or hexadecimal number without a sign.
    #[inline]
    pub fn number(&mut self) -> Result<u64, Fault> {
        let (mut length, mut value) = (0, 0u64);
        while let digit @ b'0'..=b'9' = self.peek_ahead(length) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        if length == 0 || length > u64::MAX.ilog10() as usize || self.peek_ahead(length) == b'x' {
            return self.unusual_number();
        }
        self.at += length;
        Ok(value)
    }

    /// One that is hexadecimal, may overflow, or is missing.
    #[cold]
    fn unusual_number(&mut self) -> Result<u64, Fault> {
        let start = self.at;
        let radix = if self.eat("0x") { 16 } else { 10 };
        let (first_digit, mut value) = (self.at, 0u64);
        while let Some(digit) = char::from(self.peek()).to_digit(radix) {
            let longer = value.checked_mul(radix.into()).and_then(|value| value.checked_add(digit.into()));
            value =
                longer.ok_or_else(|| Fault::new(self.span_from(start), "the number does not fit 64 bits"))?;
            self.at += 1;
        }
        if self.at == first_digit {
            return Err(self.fault("expected a number"));
        }
        Ok(value)
    }

    #[inline]
    pub fn small_number<T: TryFrom<u64>>(&mut self) -> Result<T, Fault> {
        let start = self.at;
        self.number()?.try_into().map_err(|_| Fault::new(self.span_from(start), "the number is too large"))
    }

    /// Steps over a string or a piece of IR in backticks, as far as the line goes.
    pub fn skip_quoted(&mut self) {
        let quote = self.peek();
        self.at += 1;
        self.at += memchr::memchr2(quote, b'\n', self.rest()).unwrap_or(self.rest().len());
        if self.peek() == quote {
            self.at += 1;
        }
    }

    /// Steps over text up to the end of the line or a byte of `stops` that is outside all quotes and
    /// brackets, and returns it without its trailing spaces.
    pub fn balanced(&mut self, stops: &[u8]) -> Result<Span, Fault> {
        let (start, mut end, mut depth) = (self.at, self.at, 0u32);
        loop {
            match self.peek() {
                b'\n' | b';' if depth > 0 => return Err(self.fault("a bracket is not closed")),
                b'\n' | b';' => break,
                byte if depth == 0 && stops.contains(&byte) => break,
                b' ' | b'\t' => {
                    self.skip_spaces();
                    continue;
                }
                b'"' | b'`' => self.skip_quoted(),
                b'!' if self.eat("!{") => depth += 1,
                byte => {
                    depth += u32::from(matches!(byte, b'(' | b'{'));
                    depth = depth.saturating_sub(u32::from(matches!(byte, b')' | b'}')));
                    self.at += 1;
                }
            }
            end = self.at;
        }
        Ok(Span::new(start, end))
    }

    #[inline]
    pub fn span_from(&self, start: usize) -> Span {
        Span::new(start, self.at)
    }

    pub fn slice(&self, span: Span) -> &'a str {
        &self.text[span.range()]
    }

    /// An error at the word that comes next.
    #[cold]
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(Span::new(self.at, self.at + self.peek_word().len().max(1)), message)
    }

    /// Reads a name and looks it up.
    #[inline]
    pub fn known<T>(&mut self, kind: &str, look_up: impl FnOnce(&str) -> Option<T>) -> Result<T, Fault> {
        let start = self.at;
        match self.take(&WORD) {
            "" => Err(self.fault(format!("the {kind} is missing"))),
            name => look_up(name).ok_or_else(|| Fault::unknown(self.span_from(start), kind, name)),
        }
    }
}
