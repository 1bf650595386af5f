//! Scheduled and rematerialised functions compute what they did before.

use wavelift_tests::corpus::{CorpusFile, check_each};
use wavelift_tests::interpreter::{End, Inputs, Program, agree_so_far};
use wavelift_tests::llvm;
use wavelift_tests::mir::functions;

/// Instructions that ran with some lane active.
#[derive(Clone, Copy, Default)]
struct Coverage {
    total: usize,
    /// On the paths that the values choose.
    launched: usize,
    /// On those, or on explored ones.
    explored: usize,
}

/// Runs each function before and after: as launched, then exploring while that finds new code.
fn compare(file: &CorpusFile, output: &str) -> Result<Coverage, String> {
    const LAUNCHES: u64 = 2;
    const PATIENCE: u32 = 4;
    let mut coverage = Coverage::default();
    let [before, after] = [&file.text, output].map(|mir| functions(&file.options(), mir));
    for (index, (before, after)) in before.iter().zip(&after).enumerate() {
        let (before, after) = (Program::of(before), Program::of(after));
        let mut reached = vec![false; before.instruction_count()];
        let (mut count, mut idle) = (0, 0);
        for seed in 0..LAUNCHES + 16 {
            let step_limit = 2 * reached.len() as u64 + 2000;
            let inputs = Inputs { explores: seed >= LAUNCHES, step_limit, ..Inputs::exploring(seed) };
            let run = agree_so_far(&before, &after, &inputs)
                .map_err(|error| format!("function {index}, seed {seed}: {error}"))?;
            reached.iter_mut().zip(run.reached).for_each(|(all, now)| *all |= now);
            let earlier =
                std::mem::replace(&mut count, reached.iter().filter(|&&is_reached| is_reached).count());
            coverage.launched += if inputs.explores { 0 } else { count - earlier };
            idle = if count > earlier || !inputs.explores { 0 } else { idle + 1 };
            if idle == PATIENCE || (count == reached.len() && run.end == End::Returned) {
                break;
            }
        }
        coverage.total += reached.len();
        coverage.explored += count;
    }
    Ok(coverage)
}

fn report(files: &[Coverage]) {
    let sum = |field: fn(&Coverage) -> usize| files.iter().map(field).sum::<usize>();
    let (total, launched, explored) = (sum(|it| it.total), sum(|it| it.launched), sum(|it| it.explored));
    println!("of {total} instructions, launches reached {launched}, and with exploring {explored}");
    assert!(4 * explored >= 3 * total, "too little was reached for agreement to mean much");
}

/// The interpreter raises no false alarm over what another scheduler does.
#[test]
fn llvms_scheduler_agrees_on_the_smaller_corpus_modules() {
    if !llvm::is_installed() {
        return;
    }
    report(&check_each("presched", |file| {
        if file.text.len() > 100_000_000 {
            return Ok(Coverage::default());
        }
        let input = llvm::loadable(&file.text);
        compare(file, &llvm::llc(&file.gpu, &["-x=mir", "-run-pass=machine-scheduler"], &input)?)
    }));
}
