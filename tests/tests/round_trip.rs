//! Reading and writing lose nothing, in llc's own judgement.

use std::collections::HashSet;

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::{Instruction, Successors};
use wavelift_tests::corpus::{CorpusFile, check_each};
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, try_optimise};

/// Marks everything changed, so that it is printed from its components, not copied.
fn touch_all(mut instructions: Query<&mut Instruction>, mut successors: Query<&mut Successors>) {
    instructions.iter_mut().for_each(|mut instruction| instruction.set_changed());
    successors.iter_mut().for_each(|mut successors| successors.set_changed());
}

/// The lines that the repairs of the hand-off add or change. `hand_off.rs` tests those.
const REPAIRS: [&str; 4] =
    ["firstKernArgPreloadReg:", "numKernargPreloadSGPRs:", "@wavelift.saves.", ".dynlds = "];

fn without_repairs(mir: String) -> String {
    let is_kept =
        |line: &&str| !line.trim().is_empty() && !REPAIRS.iter().any(|repair| line.contains(repair));
    mir.split_inclusive('\n').filter(is_kept).collect()
}

/// `mir` with the IR's definitions in the order of the machine functions, which is one more repair.
fn in_emitted_order(mir: &str) -> String {
    let names = mir.lines().filter_map(|line| Some(format!("@{}(", line.strip_prefix("name:")?.trim())));
    let definition = |name: String| {
        let head = mir
            .lines()
            .find(|line| line.starts_with("  define ") && line.ends_with('{') && line.contains(&name))?;
        let start = mir.find(head)?;
        Some(start..start + mir[start..].find("\n  }\n")?)
    };
    let emitted: Vec<_> = names.filter_map(definition).collect();
    let (mut places, mut text) = (emitted.clone(), mir.to_owned());
    places.sort_by_key(|place| place.start);
    places.into_iter().zip(emitted).rev().for_each(|(place, moved)| text.replace_range(place, &mir[moved]));
    text
}

/// `mir` with those `undef` writes repaired that `copied` no longer has. `undef_writes.rs` tests which those are.
fn with_undef_repairs(mir: &str, copied: &str) -> String {
    let kept: HashSet<_> = copied.lines().collect();
    let repaired = |line: &str| {
        let write = line.strip_prefix("    undef ").filter(|_| !kept.contains(line.trim_end()))?;
        let (reg, rest) = write.split_once('.')?;
        Some(match write.contains("= IMPLICIT_DEF") {
            true => format!("    {reg}{}", &rest[rest.find([':', ' '])?..]),
            false => format!("    {write}"),
        })
    };
    mir.split_inclusive('\n').map(|line| repaired(line).unwrap_or_else(|| line.to_owned())).collect()
}

/// Returns whether llc can load the file at all.
fn round_trips(file: &CorpusFile) -> Result<bool, String> {
    let normal_form = |mir: &str| llvm::run_pass(&file.gpu, &file.features, "none", mir).map(without_repairs);
    let input = in_emitted_order(&llvm::loadable(&file.text));
    let Ok(mut expected) = normal_form(&input) else { return Ok(false) };
    let copied = try_optimise(Pipeline::none(), file.options(), &file.text)?;
    if copied != input {
        let repaired = with_undef_repairs(&input, &copied);
        if repaired != input {
            expected = normal_form(&repaired)?;
        }
        compare(&expected, &normal_form(&copied)?)?;
    }
    let printed = try_optimise(Pipeline::none().then("touch", touch_all), file.options(), &file.text)?;
    compare(&expected, &normal_form(&printed)?).map(|()| true)
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_corpus_round_trips_both_copied_and_printed() {
    for folder in ["typed", "presched", "ssa", "isel"] {
        let loadable = check_each(folder, round_trips);
        let count = loadable.iter().filter(|&&is_loadable| is_loadable).count();
        println!("{folder}: llc loads {count} of {} files, and each round-trips", loadable.len());
        assert!(2 * count >= loadable.len(), "llc loads too few files for the comparison to mean much");
    }
}
