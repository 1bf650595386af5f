//! Pressure at every instruction, against `llc -run-pass=amdgpu-print-rp`.
//!
//! At an instruction, llc takes the peak of the `av_` classes and that of the VGPR classes apart, and adds
//! them. A load of an `av_32` through a VGPR address that dies there thus counts both, though they can share
//! a register. So the counts at an instruction are compared on MIR whose `av_` classes are narrowed to VGPRs.

use std::collections::BTreeMap;

use wavelift::components::target::RegisterCounts;
use wavelift::mir::{Module, ReadOptions, print_instruction};
use wavelift::systems::pressure::pressure_at_instructions;
use wavelift::{Engine, Pipeline};
use wavelift_tests::corpus::{CorpusFile, check_those};
use wavelift_tests::llvm;

/// SGPRs, and the larger vector file: what llc prints.
type Counts = (u32, u32);

/// For each instruction, with functions in the order of their names: the counts before it and at it, and its text.
fn ours(options: ReadOptions, mir: &str) -> Result<Vec<(Counts, Counts, String)>, String> {
    let module = Module::parse(mir.to_owned()).map_err(|error| error.to_string())?;
    let shown = |counts: RegisterCounts| (counts.sgpr, counts.vgpr.max(counts.agpr));
    let functions = Engine::new(Pipeline::pressure(), options).inspect(&module, |world| {
        let rows = pressure_at_instructions(world).into_iter();
        rows.map(|row| (shown(row.before), shown(row.at), print_instruction(world, row.instruction)))
            .collect::<Vec<_>>()
    });
    let mut functions = functions.map_err(|error| error.to_string())?;
    functions.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(functions.into_iter().flat_map(|function| function.value).collect())
}

/// llc prints the counts before an instruction on a line of their own, and those at it in front of it.
fn theirs(gpu: &str, features: &str, mir: &str) -> Vec<(Counts, Counts)> {
    let arguments = ["-x=mir", "-run-pass=amdgpu-print-rp", "-filetype=null", &format!("-mattr={features}")];
    let output = llvm::run_llc(gpu, &arguments, &llvm::loadable(mir));
    let printed = String::from_utf8_lossy(&output.stderr);
    let (mut functions, mut name, mut before) = (BTreeMap::<_, Vec<_>>::new(), "", (0, 0));
    for line in printed.lines() {
        name = line.strip_prefix("name: ").unwrap_or(name);
        let mut words = line.split_whitespace();
        let mut number = || words.next()?.parse().ok();
        match number().zip(number()) {
            Some(at) if words.next().is_some() => functions.entry(name).or_default().push((before, at)),
            Some(counts) => before = counts,
            None => {}
        }
    }
    functions.into_values().flatten().collect()
}

fn narrowed_to_vgprs(mir: &str) -> String {
    let classes = [("av_320", "vreg_320"), ("av_32", "vgpr_32"), ("av_", "vreg_")];
    let forms = [":", "class: "].into_iter().flat_map(|lead| classes.map(|class| (lead, class)));
    forms.fold(mir.to_owned(), |mir, (lead, (wide, narrow))| {
        mir.replace(&format!("{lead}{wide}"), &format!("{lead}{narrow}"))
    })
}

#[test]
#[ignore = "needs LLVM 22"]
fn pressure_equals_llcs_at_every_instruction_of_the_corpus() {
    for folder in ["typed", "presched"] {
        // The other typed files have PHIs, or read registers that nothing writes. llc counts both as live.
        let is_wanted = |file: &CorpusFile| {
            folder != "typed" || file.is_for("machine-scheduler") || file.is_for("amdgpu-print-rp")
        };
        let compared = check_those(folder, is_wanted, |file| {
            let ours = ours(file.options(), &file.text)?;
            let as_given = theirs(&file.gpu, &file.features, &file.text);
            let narrowed = match narrowed_to_vgprs(&file.text) {
                same if same == file.text => as_given.clone(),
                mir => theirs(&file.gpu, &file.features, &mir),
            };
            if [as_given.len(), narrowed.len()] != [ours.len(); 2] {
                return Err(format!("{} rows against {} and {}", ours.len(), as_given.len(), narrowed.len()));
            }
            let mut counted_twice = 0;
            for (((before, at, text), given), narrowed) in ours.iter().zip(as_given).zip(narrowed) {
                if (*before, *at) != narrowed || *before != given.0 || at.0 != given.1.0 || at.1 > given.1.1 {
                    return Err(format!(
                        "{text}: {before:?}, {at:?}; llc has {given:?}, narrowed {narrowed:?}"
                    ));
                }
                counted_twice += usize::from(*at != given.1);
            }
            Ok((ours.len(), counted_twice))
        });
        let (all, counted_twice): (Vec<_>, Vec<_>) = compared.into_iter().unzip();
        let [all, counted_twice] = [all, counted_twice].map(|counts| counts.iter().sum::<usize>());
        println!(
            "{folder}: equal at {all} instructions; without narrowing, llc counts more at {counted_twice}"
        );
    }
}
