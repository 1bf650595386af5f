//! The tables, in Markdown.

use std::fmt;

/// What a ratio must be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Target {
    fn verdict(self, ratio: f64) -> String {
        let (text, is_met) = match self {
            Self::AtLeast(least) => (format!("at least {least}×"), ratio >= least),
            Self::AtMost(most) => (format!("at most {most}×"), ratio <= most),
            Self::None => return String::new(),
        };
        format!("{text}: {}", if is_met { "met" } else { "**missed**" })
    }
}

/// A measured amount, and whose it is.
#[derive(Clone, Copy)]
pub enum Figure<'a> {
    Seconds(&'a str, f64),
    Bytes(&'a str, f64),
}

impl Figure<'_> {
    fn amount(self) -> f64 {
        let (Self::Seconds(_, amount) | Self::Bytes(_, amount)) = self;
        amount
    }
}

impl fmt::Display for Figure<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Seconds(whose, seconds) if seconds < 1.0 => write!(out, "{whose}: {:.1} ms", seconds * 1e3),
            Self::Seconds(whose, seconds) => write!(out, "{whose}: {seconds:.2} s"),
            Self::Bytes(whose, bytes) => write!(out, "{whose}: {:.1} MB", bytes / 1e6),
        }
    }
}

/// A table of ratios, and tables of details below it.
#[derive(Default)]
pub struct Report {
    ratios: Vec<Vec<String>>,
    details: String,
}

impl Report {
    /// Adds the ratio of `a` to `b`.
    pub fn ratio(&mut self, measure: &str, a: Figure, b: Figure, target: Target) {
        let ratio = a.amount() / b.amount();
        let cells = [measure.to_owned(), a.to_string(), b.to_string(), format!("{ratio:.2}×")];
        self.ratios.push(cells.into_iter().chain([target.verdict(ratio)]).collect());
    }

    pub fn detail(&mut self, caption: &str, header: &[&str], rows: &[Vec<String>]) {
        self.details += &format!("\n{caption}\n\n{}", table(header, rows));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", table(&["measure", "A", "B", "A / B", "target"], &self.ratios), self.details)
    }
}

fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let head = [header.join(" | "), vec!["---"; header.len()].join(" | ")];
    let lines = head.into_iter().chain(rows.iter().map(|row| row.join(" | ")));
    lines.map(|line| format!("| {line} |\n")).collect()
}
