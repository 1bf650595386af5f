//! No reader gets the first lane of a value that may differ between lanes, unless its definition says so.

use wavelift_tests::llvm;

use crate::support::{GFX942, GFX1030, Gpu};

const FIRST_LANE: &str = "V_READFIRSTLANE_B32";
const START: &str = "%lane:vgpr_32 = COPY $vgpr0
    %s:sreg_32 = COPY $sgpr0
    %base:sreg_64_xexec_xnull = COPY $sgpr2_sgpr3
    %same:vgpr_32 = V_NOT_B32_e32 %s, implicit $exec\n";

fn fixed(gpu: Gpu, body: &str) -> String {
    gpu.fix(&gpu.function("f", &format!("{START}{body}"))).unwrap()
}

#[test]
fn a_physical_sgpr_gets_the_first_lane_only_of_a_uniform_value() {
    let select = |source| {
        format!(
            "%m:MASK = V_CMP_EQ_U32_e64 {source}, 0, implicit $exec\n%b:vreg_1 = COPY %m\n%n:MASK = COPY %b
            %v:vgpr_32 = V_CNDMASK_B32_e64 0, 1, 0, 2, %n, implicit $exec"
        )
    };
    let load = |offset| format!("%v:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %base, {offset}, 0, 0, implicit $exec");
    for (value, is_uniform) in [
        ("%v:vgpr_32 = COPY %same", true),
        ("%v:vgpr_32 = COPY %lane", false),
        ("%c:sreg_32 = COPY %same\n%v:sreg_32 = S_ADD_I32 %c, 1, SCC", true),
        ("%c:sreg_32 = COPY %lane\n%v:sreg_32 = S_ADD_I32 %c, 1, SCC", false),
        ("%t:sreg_64 = REG_SEQUENCE %lane, %subreg.sub0, %s, %subreg.sub1\n%v:sreg_32 = COPY %t.sub0", false),
        (&select("%same"), true),
        (&select("%lane"), false),
        ("%v:vgpr_32 = V_CNDMASK_B32_e64 0, 1, 0, 2, %base, implicit $exec", false),
        (&load("%same"), true),
        (&load("%lane"), false),
        ("%v:vgpr_32 = GLOBAL_ATOMIC_ADD_SADDR_RTN %same, %same, %base, 0, 1, implicit $exec", false),
        ("%v:vgpr_32 = SCRATCH_LOAD_DWORD %same, 0, 0, implicit $exec, implicit $flat_scr", false),
        ("%v:vgpr_32 = V_MBCNT_LO_U32_B32_e64 -1, 0, implicit $exec", false),
        ("INLINEASM &\"\", 0, 10, def %v:vgpr_32, 9, %same", false),
        ("%v:vgpr_32 = V_WRITELANE_B32 %s, 3, %same", false),
    ] {
        let text = fixed(GFX942, &format!("{value}\n$sgpr8 = COPY %v\nS_ENDPGM 0, implicit $sgpr8"));
        assert_eq!(text.contains(FIRST_LANE), is_uniform, "{text}");
    }
}

#[test]
fn lanes_that_take_different_paths_have_different_values() {
    let joined = "%m:MASK = V_CMP_EQ_U32_e64 %lane, 0, implicit $exec
        %saved:MASK = SI_IF %m, %bb.2, implicit-def dead $exec, SCC, implicit $exec
        bb.1:
        %other:vgpr_32 = V_NOT_B32_e32 %same, implicit $exec
        bb.2:
        %v:vgpr_32 = PHI %same, %bb.0, %other, %bb.1
        SI_END_CF %saved, implicit-def dead $exec, SCC, implicit $exec";
    let left = halving("%v:vgpr_32 = V_NOT_B32_e32 %left, implicit $exec");
    for body in [joined, &left] {
        let text = fixed(GFX1030, &format!("{body}\n$sgpr8 = COPY %v\nS_ENDPGM 0, implicit $sgpr8"));
        assert!(!text.contains(FIRST_LANE), "{text}");
    }
}

#[test]
fn assembly_reads_the_vgpr_unless_it_is_tied_to_a_scalar_result() {
    for (source, tied_reads) in [("%lane", 0), ("%same", 1)] {
        let run = |operands| {
            fixed(GFX942, &format!("%c:sreg_32 = COPY {source}\nINLINEASM &\"\", 1, {operands}\nS_ENDPGM 0"))
        };
        let text = run("9, %c");
        assert!(text.contains(&format!("9, {source}")) && !text.contains(FIRST_LANE), "{text}");
        let text = run("10, def %r:sreg_32, 2147483657, %c(tied-def 3)");
        assert_eq!(text.matches(FIRST_LANE).count(), tied_reads, "{text}");
    }
}

#[test]
fn any_other_scalar_operand_needs_a_uniform_value() {
    let body = |source| {
        format!(
            "%c:sreg_32 = COPY {source}\nS_SETREG_B32 %c, 4097, implicit-def $mode, implicit $mode\nS_ENDPGM 0"
        )
    };
    assert!(fixed(GFX942, &body("%same")).contains(FIRST_LANE));
    let error = GFX942.refusal(&format!("{START}{}", body("%lane")));
    assert!(error.contains("S_SETREG_B32: it needs an SGPR, for a value that may differ"), "{error}");
}

/// A loop that halves `%left`, which each lane leaves in a turn of its own.
fn halving(keep: &str) -> String {
    format!(
        "%nobody:sreg_32 = S_MOV_B32 0
        bb.1:
        %have:sreg_32 = PHI %s, %bb.0, %left, %bb.1
        %gone:sreg_32 = PHI %nobody, %bb.0, %leaving, %bb.1
        %left:sreg_32 = S_LSHR_B32 %have, 1, SCC
        %short:sreg_32 = V_CMP_LE_U32_e64 %left, %lane, implicit $exec
        %leaving:sreg_32 = SI_IF_BREAK %short, %gone, SCC
        {keep}
        SI_LOOP %leaving, %bb.1, implicit-def dead $exec, SCC, implicit $exec
        S_BRANCH %bb.2
        bb.2:
        SI_END_CF %leaving, implicit-def dead $exec, SCC, implicit $exec"
    )
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_does_not_fold_a_loops_scalar_into_a_reader_after_the_loop() {
    let pair = "%pair:sreg_64 = REG_SEQUENCE %left, %subreg.sub0, %have, %subreg.sub1
        %kept:V64 = COPY %pair, implicit $exec";
    for (keep, read) in [("%kept:vgpr_32 = COPY %left", "%kept"), (pair, "%kept.sub0")] {
        let reader = format!("%r:vgpr_32 = V_MAX_U32_e64 {read}, 4, implicit $exec\nS_ENDPGM 0, implicit %r");
        let text = fixed(GFX1030, &format!("{}\n{reader}", halving(keep)));
        assert!(text.contains("= COPY %left, implicit $exec"), "{text}");
        let folded = llvm::run_pass("gfx1030", "", "si-fold-operands", &text).unwrap();
        assert!(folded.contains("V_MAX_U32_e64 %") && !folded.contains("V_MAX_U32_e64 %left"), "{folded}");
    }
}

#[test]
fn copies_that_stay_in_the_loop_or_do_not_vary_may_be_folded() {
    let keep = "%inside:vgpr_32 = COPY %left
        %a:vgpr_32 = DS_READ_B32_gfx9 %inside, 0, 0, implicit $exec
        %steady:vgpr_32 = COPY %s";
    let text = fixed(GFX1030, &format!("{}\nS_ENDPGM 0, implicit %a, implicit %steady", halving(keep)));
    assert!(
        text.contains("%inside:vgpr_32 = COPY %left\n") && text.contains("%steady:vgpr_32 = COPY %s\n"),
        "{text}"
    );
}
