//! Evaluates the assembler expressions that stand in a descriptor where a kernel has calls.

use ahash::AHashMap;

type Operator = fn(i64, i64) -> Option<i64>;

/// LLVM prints parentheses around every nested operation, so there is no precedence.
const OPERATORS: [(&str, Operator); 10] = [
    ("<<", |a, b| a.checked_shl(b.try_into().ok()?)),
    (">>", |a, b| a.checked_shr(b.try_into().ok()?)),
    ("||", |a, b| Some((a != 0 || b != 0).into())),
    (">", |a, b| Some(-i64::from(a > b))),
    ("+", i64::checked_add),
    ("-", i64::checked_sub),
    ("*", i64::checked_mul),
    ("/", i64::checked_div),
    ("&", |a, b| Some(a & b)),
    ("|", |a, b| Some(a | b)),
];

/// Deeper symbols are taken to be defined in a circle.
const MAX_DEPTH: u32 = 200;

/// The symbols that `.set` defines.
pub struct Symbols<'a> {
    definitions: AHashMap<&'a str, &'a str>,
    /// Whether AGPRs follow the VGPRs in one file.
    has_unified_file: bool,
}

impl<'a> Symbols<'a> {
    pub fn new(assembly: &'a str, has_unified_file: bool) -> Self {
        let definitions =
            assembly.lines().filter_map(|line| line.trim().strip_prefix(".set ")?.split_once(", "));
        Self { definitions: definitions.collect(), has_unified_file }
    }

    pub fn evaluate(&self, text: &str) -> Option<i64> {
        self.whole(text, 0)
    }

    fn whole(&self, mut text: &str, depth: u32) -> Option<i64> {
        self.chain(&mut text, depth).filter(|_| text.is_empty())
    }

    fn chain(&self, text: &mut &str, depth: u32) -> Option<i64> {
        let mut value = self.term(text, depth)?;
        while let Some((_, operator)) = OPERATORS.iter().find(|(sign, _)| eat(text, sign)) {
            value = operator(value, self.term(text, depth)?)?;
        }
        Some(value)
    }

    fn term(&self, text: &mut &str, depth: u32) -> Option<i64> {
        if eat(text, "~") {
            return Some(!self.term(text, depth)?);
        } else if eat(text, "-") {
            return self.term(text, depth)?.checked_neg();
        }
        let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_.$".contains(letter);
        let (word, rest) = text.split_at(text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()));
        *text = rest;
        if !eat(text, "(") {
            let defined = || self.whole(self.definitions.get(word).filter(|_| depth < MAX_DEPTH)?, depth + 1);
            return word.parse().ok().or_else(defined);
        }
        let mut arguments = vec![self.chain(text, depth)?];
        while eat(text, ", ") {
            arguments.push(self.chain(text, depth)?);
        }
        self.apply(word, &arguments).filter(|_| eat(text, ")"))
    }

    fn apply(&self, function: &str, arguments: &[i64]) -> Option<i64> {
        let align = |value: i64, to: i64| Some((value + to - 1).checked_div(to)? * to);
        match (function, arguments) {
            ("", &[value]) => Some(value),
            ("max", _) => arguments.iter().copied().max(),
            ("or", _) => arguments.iter().copied().reduce(|a, b| a | b),
            ("alignto", &[value, to]) => align(value, to),
            ("totalnumvgprs", &[agprs, vgprs]) if agprs > 0 && self.has_unified_file => {
                Some(align(vgprs, 4)? + agprs)
            }
            ("totalnumvgprs", &[agprs, vgprs]) => Some(agprs.max(vgprs)),
            // As on GFX9. Later GPUs give a wave all SGPRs, whatever the descriptor says.
            ("extrasgprs", &[vcc, flat_scratch, xnack]) => {
                Some((6 * flat_scratch).max(4 * xnack).max(2 * vcc))
            }
            _ => None,
        }
    }
}

fn eat(text: &mut &str, start: &str) -> bool {
    text.strip_prefix(start).map(|rest| *text = rest).is_some()
}
