//! With the fix of a known fault undone in the MIR, the generated kernels show the fault.

use wavelift::Pipeline;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift_tests::final_code::{Problem, Trial};
use wavelift_tests::interpreter::device::Stop;
use wavelift_tests::llvm;
use wavelift_tests::mir::optimise;
use wavelift_tests::opencl::Program;

use crate::llvm_alone;

/// Finds a kernel with `marker` in its source whose build is right, and wrong after `undo`.
#[track_caller]
fn is_caught(name: &str, marker: &str, undo: impl Fn(&str) -> String) {
    let (tools, gpu) = (llvm_alone(), name.parse().unwrap());
    let programs = (0..).map(Program::new).filter(|program| program.to_string().contains(marker));
    let is_caught = programs.take(12).any(|program| {
        let ir = tools.ir_of(&program, &gpu).unwrap();
        let selected = llvm::llc(name, &["-O3", "-stop-before=machine-scheduler"], &ir).unwrap();
        let right = optimise(Pipeline::schedule(ScheduleOptions::default()), name, &selected);
        let (wrong, trial) = (undo(&right), Trial::of(&program));
        let judge = |mir| {
            let resume = ["-x=mir", "-start-before=machine-scheduler", "-enable-misched=false"];
            trial.judge(&tools.llc(mir, &gpu, &resume).unwrap()).err()
        };
        assert_eq!(judge(&right), None);
        matches!(judge(&wrong), Some(Problem::Differs { .. } | Problem::Stopped(Stop::Fault(_))))
    });
    assert!(is_caught, "12 kernels did not show the fault");
}

fn without_lines(mir: &str, words: &[&str]) -> String {
    mir.split_inclusive('\n').filter(|line| !words.iter().any(|word| line.contains(word))).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_descriptor_that_counts_too_few_user_sgprs() {
    is_caught("gfx1100", "", |mir| without_lines(mir, &["firstKernArgPreloadReg", "numKernargPreloadSGPRs"]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_callee_that_skips_its_saves() {
    is_caught("gfx942", "static __attribute__((noinline))", |mir| without_lines(mir, &["wavelift.saves."]));
}

/// MIR shows a DS offset of 32768 or more as negative. Taken for that, the load is below every store.
#[test]
#[ignore = "needs LLVM 22"]
fn a_load_from_high_in_lds_that_passes_a_store() {
    is_caught("gfx942", "lds[16384]", |mir| {
        let mut lines: Vec<_> = mir.split_inclusive('\n').collect();
        for at in 0..lines.len() {
            let Some((_, operands)) =
                lines[at].split_once("DS_READ_").and_then(|(_, rest)| rest.split_once(' '))
            else {
                continue;
            };
            let Some((address, _)) = operands.split_once(", -") else { continue };
            let result = lines[at].split(':').next().unwrap().trim();
            let is_free = |line: &&&str| {
                line.starts_with("    ")
                    && !line.contains("$exec =")
                    && !line.contains("BARRIER")
                    && !line.contains(result)
            };
            let is_store =
                |line: &&str| line.contains("DS_WRITE2ST64") && line.contains(&format!(" {address},"));
            if let Some(back) = lines[..at].iter().rev().take_while(is_free).position(is_store) {
                lines[at - back - 1..=at].rotate_right(1);
            }
        }
        lines.concat()
    });
}
