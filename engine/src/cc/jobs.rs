//! The jobs that clang's driver would run for a command, which `-###` makes it list.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::Unchanged;
use crate::llc::{Printed, ToolError, run_tool};

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Job(pub Vec<String>);

impl Job {
    pub fn run(&self) -> Result<Printed, ToolError> {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        run_tool(command, &[], Duration::MAX)
    }
}

#[derive(Debug, Default)]
pub(super) struct Listing {
    pub jobs: Vec<Job>,
    /// clang's major version.
    pub version: Option<u32>,
    /// The driver's own warnings.
    pub diagnostics: String,
}

impl Listing {
    /// Asks the compiler. The files between its jobs will be in `folder`.
    pub fn of(command: &[OsString], folder: &Path, has_colours: bool) -> Result<Self, Unchanged> {
        // Another launcher would take the list for a compilation's output, and store it. ccache may be behind a link.
        let compiler = command.iter().skip(1).take_while(|word| is_program(word.as_ref())).count();
        let mut ask = Command::new(&command[compiler]);
        ask.arg("-###").args(&command[compiler + 1..]).env("TMPDIR", folder).env("CCACHE_DISABLE", "1");
        let printed = run_tool(ask, &[], Duration::MAX)
            .map_err(|_| Unchanged::by_design("the compiler does not list its jobs"))?;
        let mut listing = Self::parse(&printed.warnings)
            .ok_or_else(|| Unchanged::by_design("the list of its jobs cannot be read"))?;
        // The driver saw no terminal. Asking it for colours would change its hash of the arguments.
        let is_chosen = command.iter().any(|word| word.to_string_lossy().contains("color"));
        for Job(words) in listing.jobs.iter_mut().filter(|_| has_colours && !is_chosen) {
            if words.get(1).is_some_and(|word| word == "-cc1") {
                words.insert(2, "-fcolor-diagnostics".to_owned());
            }
        }
        // The driver has removed the folders that it made.
        let paths = listing.jobs.iter().flat_map(|job| &job.0).map(Path::new);
        let mut parents = paths.filter_map(Path::parent).filter(|parent| parent.starts_with(folder));
        parents.try_for_each(std::fs::create_dir_all).map_err(Unchanged::after_failure)?;
        Ok(listing)
    }

    fn parse(mut text: &str) -> Option<Self> {
        if text.contains(char::REPLACEMENT_CHARACTER) || text.contains("Arguments passed via response file") {
            return None;
        }
        let mut listing = Self::default();
        while let Some(line) = text.split_inclusive('\n').next() {
            if line.starts_with(" \"") {
                let mut words = Vec::new();
                while let Some(quoted) = text.strip_prefix(" \"") {
                    let word;
                    (word, text) = unquote(quoted)?;
                    words.push(word);
                }
                text = text.strip_prefix('\n')?;
                listing.jobs.push(Job(words));
                continue;
            }
            text = &text[line.len()..];
            if line.contains("error: ") {
                return None;
            } else if ["warning: ", "note: ", "remark: ", "Warning: "].iter().any(|mark| line.contains(mark))
            {
                listing.diagnostics += line;
            } else if let Some((_, version)) = line.split_once("clang version ") {
                listing.version = version.split('.').next()?.parse().ok();
            }
        }
        Some(listing)
    }
}

/// Whether a word after the first is a compiler, as in `ccache clang++`.
fn is_program(word: &Path) -> bool {
    let name = word.file_name().unwrap_or_default().to_string_lossy();
    let is_named = ["clang", "hipcc", "amdclang"].iter().any(|start| name.starts_with(start));
    is_named && !word.is_dir() && word.extension().is_none() && !word.to_string_lossy().starts_with('-')
}

/// The word up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut word, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '"' => return Some((word, characters.as_str())),
            '\\' => word.push(characters.next()?),
            other => word.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_may_hold_quotes_and_line_breaks() {
        let text = "AMD clang version 19.0.0git\nclang: warning: unused\n (in-process)\n \
                    \"/a b/clang\" \"-DX=\\\"\\$1\\\\n\nerror: y\\\"\"\n \"lld\" \"\"\n";
        let listing = Listing::parse(text).unwrap();
        assert_eq!((listing.version, &*listing.diagnostics), (Some(19), "clang: warning: unused\n"));
        let words: Vec<_> = listing.jobs.iter().map(|job| job.0.join("|")).collect();
        assert_eq!(words, ["/a b/clang|-DX=\"$1\\n\nerror: y\"", "lld|"]);
        assert!(Listing::parse(" \"clang\" \"cut").is_none());
    }
}
