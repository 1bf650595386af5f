//! Pressure at every instruction, against `llc -run-pass=amdgpu-print-rp`.

use wavelift::components::target::RegisterCounts;
use wavelift::mir::{Module, ReadOptions, print_instruction};
use wavelift::systems::pressure::pressure_at_instructions;
use wavelift::{Engine, Pipeline};
use wavelift_tests::corpus::check_each;
use wavelift_tests::llvm;

/// SGPRs, and the larger vector file: what llc prints.
type Counts = (u32, u32);

/// For each instruction: the counts before it and at it, and its text.
fn ours(options: ReadOptions, mir: &str) -> Result<Vec<(Counts, Counts, String)>, String> {
    let module = Module::parse(mir.to_owned()).map_err(|error| error.to_string())?;
    let shown = |counts: RegisterCounts| (counts.sgpr, counts.vgpr.max(counts.agpr));
    let functions = Engine::new(Pipeline::pressure(), options).inspect(&module, |world| {
        let rows = pressure_at_instructions(world).into_iter();
        rows.map(|row| (shown(row.before), shown(row.at), print_instruction(world, row.instruction)))
            .collect::<Vec<_>>()
    });
    Ok(functions
        .map_err(|error| error.to_string())?
        .into_iter()
        .flat_map(|function| function.value)
        .collect())
}

/// llc prints the counts before an instruction on a line of their own, and those at it in front of it.
fn theirs(gpu: &str, features: &str, mir: &str) -> Vec<(Counts, Counts)> {
    let arguments = ["-x=mir", "-run-pass=amdgpu-print-rp", "-filetype=null", &format!("-mattr={features}")];
    let output = llvm::run_llc(gpu, &arguments, &llvm::loadable(mir));
    let (mut rows, mut before) = (Vec::new(), (0, 0));
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        let mut words = line.split_whitespace();
        let mut number = || words.next()?.parse().ok();
        match number().zip(number()) {
            Some(at) if words.next().is_some() => rows.push((before, at)),
            Some(counts) => before = counts,
            None => {}
        }
    }
    rows
}

#[test]
fn pressure_equals_llcs_at_every_instruction_of_the_corpus() {
    if !llvm::is_installed() {
        return;
    }
    for folder in ["typed", "presched"] {
        let compared = check_each(folder, |file| {
            // The other typed files have PHIs, or read registers that nothing writes. llc counts both as live.
            if folder == "typed"
                && !["machine-scheduler", "amdgpu-print-rp"]
                    .iter()
                    .any(|pass| file.text.contains(&format!("-run-pass={pass}")))
            {
                return Ok(0);
            }
            let (ours, theirs) =
                (ours(file.options(), &file.text)?, theirs(&file.gpu, &file.features, &file.text));
            match ours.iter().zip(&theirs).find(|((before, at, _), theirs)| (*before, *at) != **theirs) {
                Some((ours, theirs)) => Err(format!("we have {ours:?}, llc has {theirs:?}")),
                None if ours.len() != theirs.len() => {
                    Err(format!("{} rows against {}", ours.len(), theirs.len()))
                }
                None => Ok(ours.len()),
            }
        });
        println!("{folder}: equal at {} instructions", compared.iter().sum::<usize>());
    }
}
