//! Shapes that would take minutes if any step were quadratic.

use crate::support::{GFX900, no_illegal_copy, opcodes};

const START: &str =
    "%v:vgpr_32 = COPY $vgpr0\n%x:V128 = COPY $vgpr0_vgpr1_vgpr2_vgpr3\n%s0:sreg_32 = COPY $sgpr0\n";

/// How often `opcode` occurs after the pass.
fn count(opcode: &str, steps: usize, step: impl Fn(usize, usize) -> String) -> usize {
    let body: String = (0..steps).map(|at| step(at, at + 1)).collect();
    let fixed = GFX900.fix(&GFX900.function("f", &format!("{START}{body}S_ENDPGM 0"))).unwrap();
    let world = GFX900.load(&fixed).remove(0);
    no_illegal_copy(&world).unwrap();
    opcodes(&world).into_iter().filter(|&name| name == opcode).count()
}

#[test]
fn many_copies_feed_one_chain() {
    let step = |at, next| {
        format!(
            "%v{at}:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec\n%c{at}:sreg_32 = COPY %v{at}\n%s{next}:sreg_32 = S_ADD_I32 %s{at}, %c{at}, SCC\n"
        )
    };
    // Only the copies scored within the budget can keep their additions scalar.
    assert!(count("V_ADD_U32_e64", 33_000, step) > 32_000);
}

#[test]
fn one_register_feeds_many_comparisons() {
    let step = |at, _| {
        format!(
            "%c{at}:sreg_32 = COPY %v\nS_CMP_EQ_U32 killed %c{at}, 1, implicit-def $scc\n%r{at}:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc\n"
        )
    };
    assert_eq!(count("V_CNDMASK_B32_e64", 33_000, step), 33_000);
}

#[test]
fn one_block_needs_many_loops() {
    let step = |at, _| {
        format!(
            "%d{at}:sgpr_128 = COPY %x\n%r{at}:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %d{at}, 0, 0, 0, 0, implicit $exec\n"
        )
    };
    assert_eq!(count("SI_WATERFALL_LOOP", 4000, step), 4000);
}

#[test]
fn many_blocks_have_phis_and_set_m0() {
    let step = |at, next| {
        let input = if at == 0 { "%v".to_owned() } else { format!("%s{at}") };
        format!(
            "bb.{next}:\n%s{next}:sreg_32 = PHI {input}, %bb.{at}\nSI_INIT_M0 {}, implicit-def $m0\nS_SENDMSG 1, implicit $exec, implicit $m0\n",
            at / 2 % 2
        )
    };
    assert_eq!(count("SI_INIT_M0", 20_000, step), 10_000);
}
