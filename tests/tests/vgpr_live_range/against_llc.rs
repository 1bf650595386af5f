//! Every register that LLVM's pass splits is split, and llc goes on from the result.

use std::collections::BTreeSet;

use ahash::AHashMap;
use bevy_ecs::world::World;
use wavelift::Pipeline;
use wavelift::components::{ReadFunction, Registers};
use wavelift::mir::ReadOptions;
use wavelift_tests::corpus::{check_each, check_those};
use wavelift_tests::interpreter::{Inputs, Program, agree_on, agree_so_far};
use wavelift_tests::llvm;
use wavelift_tests::mir::{functions, kernel, options, try_optimise};

use crate::{nests, number, splits};

const RESUME: [&str; 5] =
    ["-x=mir", "-O3", "-start-before=livevars", "-amdgpu-opt-vgpr-liverange=0", "-verify-machineinstrs"];

struct Comparison {
    output: String,
    /// Each function before and after our pass.
    functions: Vec<(World, World)>,
    ours: usize,
    theirs: usize,
}

/// The splits, with each register named by its definition's place, since llc may renumber registers.
fn placed_splits(before: &World, after: &World) -> BTreeSet<(usize, usize)> {
    let first_new = before.resource::<Registers>().next_number;
    let operands = after.instructions().flat_map(|instruction| after.operands(instruction));
    let written =
        operands.filter_map(|operand| number(after, operand.register().filter(|reg| reg.is_def())?));
    let places: AHashMap<_, _> = written.filter(|&number| number < first_new).zip(0..).collect();
    splits(before, after).into_iter().map(|(block, number)| (block, places[&number])).collect()
}

fn compare(options: &ReadOptions, mir: &str) -> Result<Comparison, String> {
    let (gpu, input) = (options.gpu.as_deref().unwrap_or_default(), llvm::loadable(mir));
    // LLVM's pass first has PHIs of one input folded and blocks renumbered, so both start from that.
    let tidied = llvm::loadable(&llvm::run_pass(gpu, &options.features, "livevars", &input)?);
    // Without the verifier, which on some nests finds fault with the liveness that LLVM's pass leaves.
    let features = format!("-mattr={}", options.features);
    let expected = llvm::llc(gpu, &["-x=mir", &features, "-run-pass=si-opt-vgpr-liverange"], &tidied)?;
    let found = try_optimise(Pipeline::vgpr_live_ranges(), options.clone(), &tidied)?;
    let [before, expected, found] = [&tidied, &expected, &found].map(|mir| functions(options, mir));
    let (mut ours, mut theirs) = (0, 0);
    for (index, before) in before.iter().enumerate() {
        let (expected, found) =
            (placed_splits(before, &expected[index]), placed_splits(before, &found[index]));
        if let Some((block, definition)) = expected.difference(&found).next() {
            return Err(format!(
                "function {index}: only LLVM splits definition {definition} in block {block}"
            ));
        }
        (ours, theirs) = (ours + found.len(), theirs + expected.len());
    }
    let output = try_optimise(Pipeline::vgpr_live_ranges(), options.clone(), mir)?;
    let functions = functions(options, mir).into_iter().zip(functions(options, &output)).collect();
    Ok(Comparison { output, functions, ours, theirs })
}

#[test]
#[ignore = "needs LLVM 22"]
fn generated_nests_are_split_wherever_llvm_splits_them() {
    let mut theirs = 0;
    for seed in 0..40 {
        let gpu = nests::gpu(seed);
        let checked = compare(&options(gpu), &kernel("", &nests::generate(seed))).and_then(|comparison| {
            llvm::run_pass(gpu, "", "livevars,phi-node-elimination", &comparison.output)
                .map(|_| comparison.theirs)
        });
        theirs += checked.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
    assert!(theirs > 200, "LLVM made only {theirs} splits");
}

#[test]
#[ignore = "needs LLVM 22"]
fn compiled_waterfall_loops_are_split_and_compute_the_same() {
    for gpu in ["gfx908", "gfx942", "gfx1030", "gfx1201"] {
        let mir =
            llvm::llc(gpu, &["-O3", "-stop-before=livevars"], include_str!("../../kernels/waterfall.ll"));
        let comparison = compare(&options(gpu), &mir.unwrap()).unwrap();
        llvm::llc(gpu, &RESUME, &comparison.output).unwrap();
        for (before, after) in &comparison.functions {
            assert!(!splits(before, after).is_empty());
            for (seed, exec) in [u64::MAX, 0x8421_1248_f00f_0ff0, 1 << 17].into_iter().enumerate() {
                let inputs = Inputs { is_launch: true, ..Inputs::seeded(seed as u64).with_exec(exec) };
                assert_eq!(agree_on(before, after, &inputs), Ok(()), "{gpu}");
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_corpus_is_split_wherever_llvm_splits_it() {
    let counts = check_each("ssa", |file| {
        if !file.text.contains("SI_ELSE") && !file.text.contains("SI_WATERFALL_LOOP") {
            let output = try_optimise(Pipeline::vgpr_live_ranges(), file.options(), &file.text)?;
            let untouched = try_optimise(Pipeline::none(), file.options(), &file.text)?;
            return if output == untouched { Ok((0, 0)) } else { Err("changed without a fork".into()) };
        }
        let comparison = compare(&file.options(), &file.text)?;
        if comparison.ours > 0 {
            llvm::run_pass(&file.gpu, &file.features, "livevars,phi-node-elimination", &comparison.output)?;
        }
        for (before, after) in comparison.functions.iter().filter(|_| comparison.ours > 0) {
            let (before, after) = (Program::of(before), Program::of(after));
            (0..4).try_for_each(|seed| agree_so_far(&before, &after, &Inputs::exploring(seed)).map(drop))?;
        }
        Ok((comparison.ours, comparison.theirs))
    });
    let (ours, theirs): (Vec<_>, Vec<_>) = counts.into_iter().unzip();
    assert!(theirs.iter().sum::<usize>() > 0, "no module has anything to split");
    for (name, counts) in [("wavelift", ours), ("LLVM", theirs)] {
        let modules = counts.iter().filter(|&&count| count > 0).count();
        println!("{name}: {} splits in {modules} modules", counts.iter().sum::<usize>());
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn typed_files_are_split_wherever_llvm_splits_them() {
    let splits = check_those(
        "typed",
        |file| file.is_for("si-opt-vgpr-liverange"),
        |file| {
            let comparison = compare(&file.options(), &file.text)?;
            llvm::run_pass(&file.gpu, &file.features, "livevars", &comparison.output)
                .map(|_| comparison.theirs)
        },
    );
    assert!(splits.iter().sum::<usize>() > 0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_that_says_it_has_no_phis_may_gain_some() {
    let body = crate::rules::Diamond { otherwise: "S_NOP 0, implicit %0", ..Default::default() }.body();
    let printed = llvm::run_pass("gfx908", "", "none", &kernel("", &body)).unwrap();
    assert!(printed.contains("noPhis:          true"));
    let comparison = compare(&options("gfx908"), &printed).unwrap();
    assert_eq!(comparison.ours, 1);
    llvm::run_pass("gfx908", "", "none", &comparison.output).unwrap();
}
