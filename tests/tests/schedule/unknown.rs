//! Instructions that match no description are pinned, and what newer releases print passes through.

use wavelift::components::target::{Release, Target};
use wavelift::components::{Diagnostics, ReadFunction};
use wavelift::mir::{Module, ReadOptions};
use wavelift::stats::Measurement;
use wavelift::{Engine, Pipeline};
use wavelift_tests::mir::{kernel, load, optimise, options, try_optimise};

const STRANGERS: [&str; 4] = [
    "%9:vgpr_32 = V_NEWER_B32 7, implicit $exec",
    "%9:vgpr_32 = V_MOV_B32_e32 7, 0, implicit $exec",
    "%9:vgpr_32 = V_MOV_B32_e32 7",
    "S_NOP",
];

/// Forty wide constants, whose readers all stand behind `middle`.
fn around(middle: &str) -> String {
    let wide = |n| format!("%{n}:vreg_64 = V_MOV_B64_PSEUDO {n}, implicit $exec\n");
    let stored = |n| format!("DS_WRITE_B64_gfx9 %0, %{n}, {}, 0, implicit $exec\n", 8 * n);
    let (before, after): (String, String) = (10..50).map(|n| (wide(n), stored(n))).unzip();
    kernel("", &format!("bb.0:\n%0:vgpr_32 = COPY $vgpr0\n{before}{middle}\n{after}S_ENDPGM 0"))
}

fn constants_before(mir: &str, line: &str) -> usize {
    mir[..mir.find(line).unwrap()].matches("V_MOV_B64_PSEUDO").count()
}

#[test]
fn nothing_crosses_an_unknown_instruction_or_is_recomputed_behind_it() {
    let schedule = |line| optimise(Pipeline::schedule(Default::default()), "gfx900", &around(line));
    let known = "DS_WRITE_B32_gfx9 %0, %0, 80, 0, implicit $exec";
    assert!(constants_before(&schedule(known), known) < 40);
    for line in STRANGERS {
        let scheduled = schedule(line);
        assert_eq!(constants_before(&scheduled, line), 40, "{line}");
        assert_eq!(scheduled.matches("V_MOV_B64_PSEUDO").count(), 40, "{line}");
    }
}

#[test]
fn one_note_names_them_and_their_registers_count() {
    let body = "bb.0:\n%0:vreg_1024 = V_NEWER implicit $exec\nS_NEWEST %0\nS_NEWEST %0\nS_ENDPGM 0";
    let notes = load("gfx900", &kernel("", body)).resource::<Diagnostics>().0.clone();
    assert!(matches!(&notes[..], [note] if note.message.contains("`S_NEWEST`, `V_NEWER`")), "{notes:?}");
    let engine = Engine::new(Pipeline::schedule(Default::default()), options("gfx900"));
    let functions = engine.inspect(&Module::parse(kernel("", body)).unwrap(), Measurement::take).unwrap();
    assert_eq!(functions[0].value.after.as_ref().unwrap().vgpr, 32);
}

#[test]
fn an_unknown_reader_of_an_sgpr_never_gets_a_vgpr_or_a_guess() {
    let fix = |source: &str| {
        let body = format!("bb.0:\n{source}\n%1:sreg_32 = COPY %0\nS_NEWER %1\nS_ENDPGM 0");
        try_optimise(Pipeline::fix_sgpr_copies(), options("gfx900"), &kernel("", &body))
    };
    assert!(fix("%0:vgpr_32 = COPY $vgpr0").unwrap_err().contains("may differ between lanes"));
    let uniform = fix("%2:sreg_32 = COPY $sgpr0\n%0:vgpr_32 = V_NOT_B32_e32 %2, implicit $exec").unwrap();
    assert!(uniform.contains("V_READFIRSTLANE_B32") && !uniform.contains("S_NEWER %0"), "{uniform}");
}

#[test]
fn the_triple_and_the_operands_of_llvm_24_pass_through() {
    let body = "bb.0:\nS_WAITCNT .Vmcnt_0_Lgkmcnt_0\nASYNCMARK\nWAIT_ASYNCMARK 0\nS_ENDPGM 0";
    let mir = kernel("", body).replace("  define", "  target triple = \"amdgpu9.50-amd-amdhsa\"\n  define");
    let scheduled =
        try_optimise(Pipeline::schedule(Default::default()), ReadOptions::default(), &mir).unwrap();
    assert!(body.lines().all(|line| scheduled.contains(line)), "{scheduled}");
    let world = load("gfx900", &mir);
    assert_eq!(world.target(), Target::in_release(Release::Llvm24, "gfx950", "").unwrap());
    assert!(world.instructions().all(|instruction| !world.opcode(instruction).is_unknown()));
}
