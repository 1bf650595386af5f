//! Generated kernels: that they are valid, and that whatever the checker accepts of them runs alike.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wavelift::systems::check::{Snapshot, compare};
use wavelift_tests::generate::Recipe;
use wavelift_tests::interpreter::{self, End, Inputs};
use wavelift_tests::{llvm, mir};

use crate::check_texts;

fn sample(count: u64) -> impl Iterator<Item = Recipe> {
    let recipe = |seed| if seed % 5 == 4 { Recipe::misplaced } else { Recipe::new };
    (0..count).map(move |seed| recipe(seed)(seed, 20 + 10 * (seed as usize % 8)))
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_verifies_and_finishes_them() {
    for recipe in sample(28) {
        let recipe = if recipe.seed % 2 == 0 { recipe.with_debug_values() } else { recipe };
        let arguments = ["-x=mir", "-start-before=machine-scheduler", "-verify-machineinstrs"];
        if let Err(complaint) = llvm::llc(recipe.gpu, &arguments, &recipe.text()) {
            panic!("{recipe:?}: {}", &complaint[complaint.find("*** Bad").unwrap_or(0)..]);
        }
    }
}

#[test]
fn they_end_and_read_nothing_undefined() {
    for recipe in sample(100) {
        let run = interpreter::run(&mir::load(recipe.gpu, &recipe.text()), &Inputs::seeded(recipe.seed));
        assert_eq!(run.end, End::Returned, "{recipe:?}");
    }
}

#[test]
fn debug_values_change_nothing_else() {
    for recipe in sample(20) {
        let (plain, debug) = (recipe.text(), recipe.with_debug_values().text());
        let body = |text: &str| {
            let lines = text.lines().skip_while(|line| !line.starts_with("body:"));
            lines.filter(|line| !line.contains("DBG_VALUE")).collect::<Vec<_>>().join("\n")
        };
        assert!(debug.contains("DBG_VALUE"));
        assert_eq!(body(&plain), body(&debug));
        assert_eq!(check_texts(recipe.gpu, &plain, &debug), Ok(()));
    }
}

fn is_instruction(line: &str) -> bool {
    line.starts_with("    ") && !line.contains("liveins")
}

/// Moves an instruction a little way down its block, if there is room.
fn moved(lines: &[String], from: usize, choice: usize) -> Option<Vec<String>> {
    let to = from + 1 + choice % 4;
    let mut lines =
        lines.get(..=to)?[from..].iter().all(|line| is_instruction(line)).then(|| lines.to_vec())?;
    lines[from..=to].rotate_left(1);
    Some(lines)
}

/// Moves an instruction some way up or down, and past the start of a block.
fn moved_far(lines: &[String], from: usize, choice: usize) -> Option<Vec<String>> {
    let distance = 1 + choice / 2 % 40;
    let span =
        if choice.is_multiple_of(2) { from..from + distance } else { from.checked_sub(distance)?..from };
    let (first, last) = (lines.get(span.start)?, lines.get(span.end)?);
    let mut edited = (is_instruction(first) && is_instruction(last) && !lines[from].contains("BRANCH"))
        .then(|| lines.to_vec())?;
    let passed = &mut edited[span.start..=span.end];
    if choice.is_multiple_of(2) {
        passed.rotate_left(1)
    } else {
        passed.rotate_right(1)
    }
    lines[span].iter().any(|line| line.starts_with("  bb.")).then_some(edited)
}

/// Copies an instruction to somewhere above a later reader of its result, and points that reader at the copy.
fn recomputed(lines: &[String], from: usize, choice: usize) -> Option<Vec<String>> {
    let (result, rest) = lines[from].trim_start().split_once(':')?;
    let (read, copy) = (format!(" {result},"), format!("%copy{}", lines.len()));
    let is_reader =
        |&index: &usize| lines[index].contains(&read) && !lines[index].contains(&format!("{result}:"));
    let readers: Vec<_> = (from + 1..lines.len()).filter(is_reader).collect();
    let reader = *readers.get(choice % readers.len().max(1)).filter(|_| result.starts_with('%'))?;
    let place = reader - [0, 0, 1, 3, 9][choice / 64 % 5].min(reader - from);
    let mut lines = (is_instruction(&lines[place]) && !result.contains('.')).then(|| lines.to_vec())?;
    lines[reader] = lines[reader].replace(&read, &format!(" {copy},"));
    lines.insert(place, format!("    {copy}:{rest}"));
    Some(lines)
}

#[test]
fn what_the_checker_accepts_runs_alike() {
    edit_at_random(sample(40), 200, [moved, recomputed]);
}

#[test]
fn what_the_checker_accepts_of_moves_between_blocks_runs_alike() {
    let count = std::env::var("WAVELIFT_SEEDS").map_or(30, |seeds| seeds.parse().expect("it is a number"));
    edit_at_random((0..count).map(|seed| Recipe::misplaced(seed, 24)), 900, [moved_far, moved_far]);
}

type Edit = fn(&[String], usize, usize) -> Option<Vec<String>>;

/// Edits at random, with no regard for what is legal, and keeps each edit that the checker accepts.
fn edit_at_random(recipes: impl Iterator<Item = Recipe>, rounds: usize, edits: [Edit; 2]) {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let mut counts = [[0; 2]; 2];
    for recipe in recipes {
        let text = recipe.text();
        let (head, body) = text.split_once("body: |\n").expect("a function has a body");
        let load =
            |lines: &[String]| mir::load(recipe.gpu, &format!("{head}body: |\n{}\n", lines.join("\n")));
        let mut lines: Vec<_> = body.lines().map(str::to_owned).collect();
        let before = load(&lines);
        let remembered = Snapshot::of(&before);
        for round in 0..rounds {
            let (from, choice) = (random.next_u32() as usize % lines.len(), random.next_u32() as usize);
            let Some(edited) = edits[round % 2](&lines, from, choice) else { continue };
            let is_accepted = compare(&remembered, &Snapshot::of(&load(&edited))).is_ok();
            counts[round % 2][usize::from(is_accepted)] += 1;
            if is_accepted {
                lines = edited;
            }
        }
        for seed in 0..3 {
            assert_eq!(interpreter::agree(&before, &load(&lines), seed), Ok(()), "{recipe:?}");
        }
    }
    println!("refused and accepted: {counts:?}");
    assert!(counts.as_flattened().iter().all(|&count| count > 200), "{counts:?}");
}
