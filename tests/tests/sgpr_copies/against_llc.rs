//! The corpus and typed files, against what `si-fix-sgpr-copies` makes of them.

use ahash::AHashMap;
use bevy_ecs::world::World;
use wavelift::Pipeline;
use wavelift::components::target::{Bank, Opcode, OpcodeFlags};
use wavelift::components::{Function, Operand, ReadFunction, Reg, RegisterFlags};
use wavelift_tests::corpus::{CorpusFile, check_each, check_those};
use wavelift_tests::interpreter::semantics::base_name;
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, functions, try_optimise};

use crate::support::no_illegal_copy;

const PASS: &str = "si-fix-sgpr-copies";

fn ours(file: &CorpusFile) -> Result<String, String> {
    let fixed = try_optimise(Pipeline::fix_sgpr_copies(), file.options(), &file.text)?;
    functions(&file.options(), &fixed).iter().try_for_each(no_illegal_copy)?;
    Ok(fixed)
}

/// llc prints functions in another order when it runs one pass than when it runs them all.
fn by_name(file: &CorpusFile, mir: &str) -> Vec<World> {
    let mut worlds = functions(&file.options(), mir);
    worlds.sort_by_key(|world| world.resource::<Function>().name.clone());
    worlds
}

/// Every instruction, with registers and blocks numbered in order, and without `killed` flags.
fn up_to_renaming(world: &World) -> String {
    let mut numbers = AHashMap::new();
    let places: AHashMap<_, _> = world.blocks().iter().zip(0..).collect();
    let mut describe = |operand| match operand {
        Operand::Register(register) => {
            let (count, flags) = (numbers.len(), register.flags - RegisterFlags::KILL);
            let name = match register.reg {
                Reg::Virtual(reg) => {
                    format!("%{}:{}", numbers.entry(reg).or_insert(count), world.class_of(reg).name())
                }
                Reg::Physical(reg) => reg.name().to_owned(),
            };
            format!(" {name}.{}/{}", register.sub.name(), flags.bits())
        }
        Operand::Block(block) => format!(" bb.{}", places[&block]),
        Operand::Immediate(_) | Operand::SubRegIndex(_) => format!(" {operand:?}"),
        _ => " _".to_owned(),
    };
    let line = |instruction| {
        format!(
            "{}{}\n",
            world.opcode(instruction).name(),
            world.operands(instruction).map(&mut describe).collect::<String>()
        )
    };
    world.instructions().map(line).collect()
}

/// What was decided: the unit of each computation, in order, and the bank of each PHI.
fn decisions(world: &World) -> String {
    let describe = |instruction| {
        let opcode = world.opcode(instruction);
        let result = world.operand(instruction, 0).and_then(|result| result.register()?.virtual_reg());
        match result {
            Some(reg) if opcode == Opcode::PHI => {
                Some(format!("PHI {}\n", world.class_of(reg).bank() == Bank::Sgpr))
            }
            _ => opcode
                .flags()
                .intersects(
                    OpcodeFlags::SALU | OpcodeFlags::VALU | OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE,
                )
                .then(|| format!("{}\n", base_name(opcode))),
        }
    };
    world.instructions().filter_map(describe).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_corpus_gets_llvms_choices() {
    let outcomes = check_each("isel", |file| {
        let fixed = ours(file)?;
        // llc cannot load all of its own MIR from this stage.
        let theirs = llvm::run_pass(&file.gpu, "", PASS, &llvm::loadable(&file.text));
        let Ok(theirs) = theirs else { return Ok(None) };
        let [expected, found] = [&theirs, &fixed].map(|mir| by_name(file, mir));
        let pairs = || expected.iter().zip(&found);
        pairs().try_for_each(|(expected, found)| compare(&decisions(expected), &decisions(found)))?;
        let difference = pairs()
            .find_map(|(expected, found)| compare(&up_to_renaming(expected), &up_to_renaming(found)).err());
        if let Some(difference) = &difference {
            println!("{}: {difference}", file.path.display());
            llvm::run_pass(&file.gpu, "", "none", &fixed)?;
        }
        Ok(Some(difference.is_none()))
    });
    let (compared, identical) =
        (outcomes.iter().flatten().count(), outcomes.iter().flatten().filter(|&&same| same).count());
    println!(
        "{} modules, {compared} compared with llc, {identical} identical up to renaming",
        outcomes.len()
    );
    assert!(compared > 0 && compared - identical <= compared.div_ceil(50));
}

/// The functions in which LLVM's result is wrong, with a decision of its own and what ours has in its place.
const CORRECTED: [(&str, &str, &str); 1] = [
    // LLVM moves an `S_ADD_I32`, and leaves the reader of its `$scc` without a definition.
    ("fix-sgpr-copies", "S_ADDC_U32\n", "V_XOR_B32\nV_XOR_B32\nV_AND_B32\nV_CMP_LT_I32\nV_ADDC_U32\n"),
];

#[test]
#[ignore = "needs LLVM 22"]
fn typed_files_verify_and_get_llvms_choices() {
    check_those(
        "typed",
        |file| file.is_for(PASS),
        |file| {
            let fixed = ours(file)?;
            llvm::run_pass(&file.gpu, &file.features, "none", &fixed)?;
            let theirs = llvm::run_pass(&file.gpu, &file.features, PASS, &file.text)?;
            let [expected, found] = [&theirs, &fixed].map(|mir| by_name(file, mir));
            expected.iter().zip(&found).try_for_each(|(expected, found)| {
                let name = &found.resource::<Function>().name;
                let (_, wrong, right) =
                    CORRECTED.into_iter().find(|known| known.0 == name).unwrap_or_default();
                compare(&decisions(expected).replacen(wrong, right, 1), &decisions(found))
                    .map_err(|error| format!("{name}: {error}"))
            })
        },
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_corpus_finishes_with_as_many_instructions() {
    let ratios = check_each("isel", |file| {
        let finish = |checks: &[&str], mir: &str| {
            let assembly = llvm::llc(
                &file.gpu,
                &[&["-x=mir", "-O3", &format!("-start-after={PASS}")], checks].concat(),
                mir,
            )?;
            let is_instruction = |line: &&str| {
                line.strip_prefix('\t').is_some_and(|rest| rest.starts_with(char::is_lowercase))
            };
            Ok::<_, String>(assembly.lines().filter(is_instruction).count() as f64)
        };
        // LLVM's side gets the repairs of the hand-off too.
        let theirs =
            llvm::run_pass(&file.gpu, "", PASS, &try_optimise(Pipeline::none(), file.options(), &file.text)?);
        let Ok(expected) = theirs.and_then(|mir| finish(&[], &llvm::loadable(&mir))) else { return Ok(None) };
        let ratio = finish(&["-verify-machineinstrs"], &ours(file)?)? / expected;
        if ratio != 1.0 {
            println!("{}: {ratio:.4}", file.path.display());
        }
        Ok(Some(ratio))
    });
    let ratios: Vec<_> = ratios.into_iter().flatten().collect();
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!(
        "{} modules resume; the geometric mean of instructions, ours over LLVM's, is {mean:.5}",
        ratios.len()
    );
    assert!((mean - 1.0).abs() <= 0.002);
}
