//! The fuzzers' checks, on seeded mutations of their own seeds.

#[path = "../../fuzz/checks.rs"]
mod checks;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

const CASES: usize = 2000;

/// How many of the mutants of `seed` pass `check` as sound input.
fn count_accepted(seed: &[u8], check: fn(&[u8]) -> bool) -> usize {
    assert!(check(seed));
    let tokens =
        ["", "\n", " ", "%", "\"", "'", "(", ")", "{", "}", ",", ":", "!", "é", "\t", "-", "99999999999"];
    let edit = (any::<Index>(), 0..12usize, select(tokens.to_vec()), any::<Index>(), 0..3usize);
    let (edits, mut runner) = (prop::collection::vec(edit, 1..4), TestRunner::deterministic());
    let mut mutant = || {
        let mut bytes = seed.to_vec();
        for (at, removed, token, from, copied) in edits.new_tree(&mut runner).unwrap().current() {
            let at = at.index(bytes.len());
            let copy = seed[from.index(seed.len())..].iter().take(copied * 8);
            bytes.splice(at..bytes.len().min(at + removed), token.bytes().chain(copy.copied()));
        }
        bytes
    };
    (0..CASES).filter(|_| check(&mutant())).count()
}

#[test]
fn mutated_mir_is_read_or_refused() {
    let accepted = count_accepted(include_bytes!("../../fuzz/seeds/mir_reader/typed.mir"), checks::read_mir);
    assert!((20..CASES).contains(&accepted), "{accepted}");
}

#[test]
fn mutated_ir_is_scanned_or_refused() {
    let accepted = count_accepted(include_bytes!("../../fuzz/seeds/ir_scanner/pointers.ll"), checks::scan_ir);
    assert!((20..CASES).contains(&accepted), "{accepted}");
}
