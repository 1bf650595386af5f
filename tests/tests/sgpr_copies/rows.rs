//! Every opcode that can move, with its sources in each bank and as constants, on edge values.

use std::collections::BTreeSet;
use std::fmt::Write;

use rayon::prelude::*;
use wavelift::components::target::{Opcode, OpcodeFlags, OperandName, PhysReg, Target};
use wavelift::systems::sgpr_copies::can_move;
use wavelift_tests::interpreter::semantics::{base_name, row_for};
use wavelift_tests::interpreter::{End, Program};

use crate::support::{GPUS, Gpu, no_illegal_copy, opcodes, uniform};

const INTEGERS: [u64; 12] = [
    0,
    1,
    31,
    32,
    63,
    0x8080,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    1 << 63,
    0x0123_4567_89ab_cdef,
    u64::MAX,
];
/// Zeros, a denormal, ties, the ends of the integers' range, infinity and a NaN; the low halves are such halves.
const FLOATS: [u64; 12] = [
    0,
    0x8000_0000,
    0x8000,
    1,
    0x3fc0_3e00,
    0xc020_c100,
    0x4f00_7bff,
    0xcf00_0001,
    0x477f_f000,
    0x7f80_0000,
    0x7c00_7c00,
    0x7fc0_7e00,
];
/// Offsets and widths: empty, inside, up to the top, and beyond it.
const FIELDS: [(u32, u32); 10] =
    [(0, 0), (0, 8), (0, 32), (4, 12), (24, 8), (28, 8), (3, 32), (36, 20), (8, 64), (0, 40)];

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// A scalar copy of a vector argument.
    Copied,
    Scalar,
    Constant(i64),
}

pub fn movable(target: Target) -> impl Iterator<Item = Opcode> {
    let is_wanted = move |&opcode: &Opcode| {
        can_move(target, opcode) && target.supports(opcode) && !opcode.flags().contains(OpcodeFlags::BRANCH)
    };
    (0..Opcode::COUNT as u16).map(Opcode).filter(is_wanted)
}

pub fn source_slots(opcode: Opcode) -> Vec<usize> {
    let is_source = |&slot: &usize| {
        opcode.operand_type(slot).is_source()
            || opcode.tied_to(slot).is_some()
            || opcode.operand_index(OperandName::Src0) == Some(slot)
    };
    (opcode.def_count()..opcode.operand_count()).filter(is_source).collect()
}

pub fn bits(target: Target, opcode: Opcode, slot: usize) -> u32 {
    target.operand_class(opcode, slot).map_or(32, |class| class.bits().max(32))
}

pub fn class(bits: u32) -> &'static str {
    if bits == 64 { "sreg_64" } else { "sreg_32" }
}

/// Whether an opcode's `$scc` has a meaning that the manuals agree on.
pub fn has_flag(opcode: Opcode) -> bool {
    opcode.implicit_defs().any(|reg| reg == PhysReg::SCC)
        && !opcode.name().ends_with("PSEUDO")
        && !opcode.name().starts_with("S_MAX_")
}

pub fn implicit_operands(opcode: Opcode) -> String {
    let writes = opcode.implicit_defs().map(|reg| format!(", implicit-def ${}", reg.name()));
    writes.chain(opcode.implicit_uses().map(|reg| format!(", implicit ${}", reg.name()))).collect()
}

fn source_choices(opcode: Opcode) -> Vec<[Source; 2]> {
    use Source::{Constant, Copied, Scalar};
    if opcode.name().starts_with("S_BFE") {
        return FIELDS
            .iter()
            .map(|&(offset, width)| [Copied, Constant((width << 16 | offset).into())])
            .collect();
    }
    let is_open = |&slot: &usize| !opcode.operand_type(slot).is_mandatory_literal();
    let mut choices = vec![[Copied, Copied]];
    if source_slots(opcode).into_iter().filter(is_open).count() > 1 {
        choices.extend([[Copied, Scalar], [Scalar, Copied]]);
        if !opcode.name().starts_with("S_FMA") {
            choices.extend([[Copied, Constant(0x1234)], [Constant(0x1234), Copied], [Copied, Constant(3)]]);
        }
    }
    choices
}

/// One instruction, with its results made visible. Source `n` comes from arguments `2n` and `2n + 1`.
fn body(target: Target, opcode: Opcode, sources: [Source; 2], condition: Source) -> String {
    let (mut text, mut inputs) = (String::new(), vec!["0".to_owned(); opcode.operand_count()]);
    let argument = |text: &mut String, source, number: usize, bits| {
        let (bank, first) = (if source == Source::Copied { "v" } else { "s" }, 2 * number);
        let (vector, reg) = if bits == 64 {
            ("V64", format!("{bank}gpr{first}_{bank}gpr{}", first + 1))
        } else {
            ("vgpr_32", format!("{bank}gpr{first}"))
        };
        let held = if source == Source::Copied { vector } else { class(bits) };
        _ = writeln!(
            text,
            "%held{number}:{held} = COPY ${reg}\n%in{number}:{} = COPY %held{number}",
            class(bits)
        );
        format!("%in{number}")
    };
    let mut number = 0;
    for slot in source_slots(opcode) {
        inputs[slot] = match sources.get(number).copied().unwrap_or(condition) {
            _ if opcode.operand_type(slot).is_mandatory_literal() => "1078530011".to_owned(),
            _ if opcode.name().ends_with("CO_PSEUDO") && number == 2 => {
                let value = argument(&mut text, condition, 2, 32);
                _ = writeln!(text, "S_CMP_LT_I32 {value}, 0, implicit-def $scc\n%carry:MASK = COPY $scc");
                "%carry".to_owned()
            }
            Source::Constant(value) => value.to_string(),
            source => argument(&mut text, source, number, bits(target, opcode, slot)),
        };
        number += usize::from(!opcode.operand_type(slot).is_mandatory_literal());
    }
    if let Some(slot) = opcode.operand_index(OperandName::Src0Modifiers) {
        inputs[slot] = "1".to_owned();
    }
    if opcode.implicit_uses().any(|reg| reg == PhysReg::SCC) {
        let value = argument(&mut text, condition, 2, 32);
        _ = writeln!(text, "S_CMP_LT_I32 {value}, 0, implicit-def $scc");
    }
    let results = [
        format!(
            "%result:{}",
            target
                .operand_class(opcode, 0)
                .filter(|_| opcode.name().starts_with("V_S_"))
                .map_or(class(bits(target, opcode, 0)), |class| class.name())
        ),
        "%out:MASK".to_owned(),
    ];
    let results = results[..opcode.def_count()].join(", ") + if opcode.def_count() > 0 { " = " } else { "" };
    _ = writeln!(
        text,
        "{results}{} {}{}",
        opcode.name(),
        inputs[opcode.def_count()..].join(", "),
        implicit_operands(opcode)
    );
    text + &observers(opcode)
}

fn observers(opcode: Opcode) -> String {
    let (name, mut text, mut seen) = (base_name(opcode), String::new(), String::new());
    if has_flag(opcode) {
        text += "%flag:sreg_32 = S_CSELECT_B32 7, 9, implicit $scc\n";
        seen += ", implicit %flag";
    }
    if opcode.def_count() == 2 {
        text += "%bit:vgpr_32 = V_CNDMASK_B32_e64 0, 0, 0, 1, %out, implicit $exec\n";
        seen += ", implicit %bit";
    }
    // Nothing relies on the high half beside a 16-bit result.
    if name == "S_CVT_F16_F32" || name.ends_with("F16") && !name.contains("CVT") && opcode.def_count() > 0 {
        text += "%low:sreg_32 = S_AND_B32 %result, 65535, SCC\n";
        seen += ", implicit %low";
    } else if opcode.def_count() > 0 {
        seen += ", implicit %result";
    }
    text + "S_ENDPGM 0" + &seen
}

/// All pairs of edge values, or fewer where the sources' banks are what is being tried.
fn arguments(opcode: Opcode, is_thorough: bool) -> Vec<[u32; 6]> {
    let is_float = opcode.name().contains("_F16")
        || opcode.name().contains("_F32") && !opcode.name().contains("CVT_F32");
    let mut edges = if is_float { FLOATS } else { INTEGERS };
    match opcode.name() {
        "S_MUL_U64_U32_PSEUDO" => edges = edges.map(|edge| u64::from(edge as u32)),
        "S_MUL_I64_I32_PSEUDO" => edges = edges.map(|edge| edge as i32 as u64),
        _ => {}
    }
    let rounds = if is_thorough && source_slots(opcode).len() > 1 { 0..edges.len() } else { 5..6 };
    let triples = rounds.flat_map(|round| {
        (0..edges.len()).map(move |at| [at, at + round, 7 * at + 5 * round].map(|at| edges[at % edges.len()]))
    });
    triples.map(|values| std::array::from_fn(|at| (values[at / 2] >> (32 * (at % 2))) as u32)).collect()
}

fn check_rows(gpu: Gpu) -> BTreeSet<Opcode> {
    let target = gpu.target();
    let mut cases = Vec::new();
    for opcode in movable(target) {
        assert!(row_for(base_name(opcode)).is_some(), "the interpreter does not know {}", opcode.name());
        let has_condition =
            opcode.implicit_uses().any(|reg| reg == PhysReg::SCC) || source_slots(opcode).len() > 2;
        for (sources, is_first) in
            source_choices(opcode).into_iter().zip([true].into_iter().chain(std::iter::repeat(false)))
        {
            for condition in [Source::Scalar, Source::Copied].into_iter().take(1 + usize::from(has_condition))
            {
                cases.push((
                    opcode,
                    is_first,
                    gpu.function(
                        &format!("{}_{}", opcode.name(), cases.len()),
                        &body(target, opcode, sources, condition),
                    ),
                ));
            }
        }
    }
    let module: String = cases.iter().map(|case| case.2.as_str()).collect();
    let fixed = gpu.fix(&module).unwrap_or_else(|error| panic!("{gpu:?}: {error}"));
    gpu.verify(&fixed);
    for (((opcode, is_first, text), before), after) in
        cases.iter().zip(gpu.load(&module)).zip(gpu.load(&fixed))
    {
        let fail = |error: String| -> () {
            panic!("{gpu:?}: {error}\n{text}\n{:#?}", wavelift_tests::mir::printed_instructions(&after))
        };
        no_illegal_copy(&after).unwrap_or_else(fail);
        let stays = opcodes(&after).contains(&"V_READFIRSTLANE_B32");
        (!stays).then_some(()).ok_or("it did not move".to_owned()).unwrap_or_else(fail);
        let programs = [Program::of(&before), Program::of(&after)];
        for values in arguments(*opcode, *is_first) {
            let inputs = uniform(values);
            let [expected, found] = programs.each_ref().map(|program| program.run(&inputs));
            let agrees = if (&expected.end, &found.end) == (&End::Returned, &End::Returned) {
                expected.trace.allows(&found.trace)
            } else {
                Err(format!("{:?}, {:?}", expected.end, found.end))
            };
            agrees.map_err(|error| format!("{values:x?}: {error}")).unwrap_or_else(fail);
        }
    }
    cases.into_iter().map(|case| case.0).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_row_keeps_its_results_and_verifies() {
    let checked: BTreeSet<_> = GPUS.into_par_iter().flat_map_iter(check_rows).collect();
    for target in Target::all() {
        let missed: Vec<_> = movable(target).filter(|opcode| !checked.contains(opcode)).collect();
        assert_eq!(missed, [], "{target:?}");
    }
    assert!(checked.len() > 150, "only {} opcodes can move", checked.len());
}
