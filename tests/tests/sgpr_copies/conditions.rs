//! `$scc`: its copies, its branches, and readers that stay scalar when its writer moves.

use crate::support::{GFX900, GFX1030, GPUS};

const COMPARE: &str = "%v:vgpr_32 = COPY $vgpr0\n%s:sreg_32 = COPY %v\n%t:sreg_32 = COPY $sgpr1\nS_CMP_LT_U32 %s, 9, implicit-def $scc\n";
const TWO_ENDS: &str = "bb.1:\nS_ENDPGM 1\nbb.2:\nS_ENDPGM 2";

#[test]
#[ignore = "needs LLVM 22"]
fn copies_become_selects_and_tests_in_both_wave_sizes() {
    let body = format!(
        "%s:sreg_32 = COPY $sgpr0\nS_CMP_LT_U32 %s, 9, implicit-def $scc\n%m:MASK = COPY $scc\n$scc = COPY %m\nS_CBRANCH_SCC1 %bb.2, implicit $scc\n{TWO_ENDS}"
    );
    GFX900.check(&body).has_run(&["S_CSELECT_B64", "COPY", "S_AND_B64"]).has(1, ", $exec,");
    GFX1030.check(&body).has_run(&["S_CSELECT_B32", "COPY", "S_AND_B32"]).has(1, ", $exec_lo,");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_copy_of_another_width_than_the_wave_is_a_number() {
    let body = format!(
        "{COMPARE}%n:sreg_32 = COPY $scc\n$scc = COPY %n\n%r:sreg_32 = S_CSELECT_B32 4, 5, implicit $scc\nS_ENDPGM 0, implicit %n, implicit %r"
    );
    GFX900.check(&body).has_run(&["S_AND_B64", "S_CSELECT_B32", "COPY", "S_CMP_LG_U32"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn branches_follow_their_comparison() {
    for gpu in GPUS {
        for (scalar, vector) in [("SCC0", "S_CBRANCH_VCCZ"), ("SCC1", "S_CBRANCH_VCCNZ")] {
            gpu.check(&format!(
                "{COMPARE}S_CBRANCH_{scalar} %bb.2, implicit $scc\nS_BRANCH %bb.1\n{TWO_ENDS}"
            ))
            .has(1, vector)
            .has(0, "S_CMP");
        }
    }
}

#[test]
fn a_branch_does_not_take_a_vcc_in_use() {
    let body = format!(
        "$vcc = S_MOV_B64 1\n{COMPARE}S_CBRANCH_SCC1 %bb.2, implicit $scc\nbb.1:\nliveins: $vcc\nS_ENDPGM 0, implicit $vcc\nbb.2:\nS_ENDPGM 0"
    );
    assert!(GFX900.refusal(&body).contains("S_CBRANCH_SCC1: its vector form needs `$vcc`"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_condition_is_set_again_for_readers_that_cannot_move() {
    for gpu in [GFX900, GFX1030] {
        gpu.check(&format!("{COMPARE}S_ENDPGM 0, implicit $scc"))
            .has(1, "V_CMP_LT_U32")
            .has(1, "implicit-def $scc");
        let later = "bb.1:\nliveins: $scc\nbb.2:\nliveins: $scc\n%r:sreg_32 = S_CSELECT_B32 4, %t, implicit $scc\nS_ENDPGM 0, implicit %r";
        gpu.check(&format!("{COMPARE}{later}")).has(1, "V_CMP_LT_U32").has(1, "S_CSELECT_B32 4");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn all_ones_or_zero_is_a_mask_only_where_it_is_read_as_one() {
    let select = format!(
        "{COMPARE}%m:MASK = S_CSELECT_B32 -1, 0, implicit $scc\n%r:vgpr_32 = V_CNDMASK_B32_e64 0, 1, 0, 2, %m, implicit $exec\n"
    );
    GFX1030.check(&format!("{select}S_ENDPGM 0, implicit %r")).has(1, "V_CNDMASK").has(0, "S_CSELECT");
    GFX1030
        .check(&format!("{select}%n:vgpr_32 = COPY %m\nS_ENDPGM 0, implicit %r, implicit %n"))
        .has(2, "V_CNDMASK");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_select_reads_the_mask_that_was_copied_to_the_condition() {
    let body = "%v:vgpr_32 = COPY $vgpr0
        %s:sreg_32 = COPY %v
        %m:MASK = V_CMP_LT_U32_e64 %v, 9, implicit $exec
        $scc = COPY killed %m
        %r:sreg_32 = S_CSELECT_B32 %s, 1000, implicit $scc
        S_ENDPGM 0, implicit %r";
    GFX900.check(body).has(0, "S_CSELECT").has(1, "V_MOV_B32_e32 1000");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_carry_chain_moves_whole_and_leaves_vcc_alone() {
    let body = "%v:vgpr_32 = COPY $vgpr0
        %s:sreg_32 = COPY %v
        %t:sreg_32 = COPY $sgpr1
        $vcc = S_MOV_B64 6
        %a:sreg_32 = S_ADD_U32 %t, -10, implicit-def $scc
        %b:sreg_32 = S_ADDC_U32 %t, -10, implicit-def $scc, implicit $scc
        %c:sreg_32 = S_ADDC_U32 %s, 0, implicit-def dead $scc, implicit $scc
        S_ENDPGM 0, implicit %a, implicit %b, implicit %c, implicit $vcc";
    GFX900.check(body).has(1, "V_ADD_CO_U32").has(2, "V_ADDC_U32").has(0, "$scc");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_carry_in_may_be_a_constant_or_a_copied_number() {
    for carry in ["0", "1", "%s"] {
        let sum = format!("%r:sreg_32, %c:MASK = S_ADD_CO_PSEUDO %s, 5, {carry}, SCC");
        GFX1030
            .check(&format!("%v:vgpr_32 = COPY $vgpr0\n%s:sreg_32 = COPY %v\n{sum}\nS_ENDPGM 0, implicit %r"))
            .has(1, "V_ADDC_U32");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wide_sum_leaves_a_vcc_in_use_alone() {
    for opcode in ["S_ADD_U64_PSEUDO", "S_SUB_U64_PSEUDO"] {
        let start = "%v:V64 = COPY $vgpr0_vgpr1\n%s:sreg_64 = COPY %v\n$vcc = S_MOV_B64 6";
        let body = format!("{start}\n%r:sreg_64 = {opcode} %s, 4294967286, SCC\nS_ENDPGM 0, implicit %r");
        GFX900.check(&body).has(1, "_U64_PSEUDO");
        GFX900.check(&format!("{body}, implicit $vcc")).has(0, "_U64_PSEUDO");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_reader_that_also_clobbers_scc_early_still_gets_it() {
    let body = r#"%v:vgpr_32 = COPY $vgpr0
        %s:sreg_32 = COPY %v
        S_CMP_LG_U32 %s, 0, implicit-def $scc
        INLINEASM &"", 1, 12, implicit-def dead early-clobber $scc, 9, $scc
        S_ENDPGM 0"#;
    let fixed = GFX900.fix(&GFX900.function("f", body)).unwrap();
    GFX900.verify(&fixed);
    assert!(fixed.contains("V_CMP_NE_U32") && fixed.contains("implicit-def $scc"), "{fixed}");
}
