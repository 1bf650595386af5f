//! Divergent control flow.

use wavelift_tests::interpreter::{End, Inputs, run};

use crate::{after_replacing, function, results};

const MASKS: &str = "implicit-def $exec, implicit-def $scc, implicit $exec";

fn diamond() -> String {
    format!(
        "bb.0:
        successors: %bb.1, %bb.2
        %0:vgpr_32 = COPY $vgpr0
        %1:sreg_64 = V_CMP_GT_I32_e64 %0, 1, implicit $exec
        %2:sreg_64 = SI_IF %1, %bb.2, {MASKS}
        bb.1:
        successors: %bb.2
        %3:vgpr_32 = V_ADD_U32_e32 100, %0, implicit $exec
        bb.2:
        successors: %bb.3, %bb.4
        %4:vgpr_32 = PHI undef %9:vgpr_32, %bb.0, %3, %bb.1
        %5:vgpr_32 = PHI %0, %bb.0, undef %9, %bb.1
        %6:sreg_64 = SI_ELSE %2, %bb.4, {MASKS}
        bb.3:
        successors: %bb.4
        %7:vgpr_32 = V_ADD_U32_e32 200, %5, implicit $exec
        bb.4:
        %8:vgpr_32 = PHI %4, %bb.2, %7, %bb.3
        SI_END_CF %6, {MASKS}
        S_ENDPGM 0, implicit %8, implicit %0"
    )
}

#[test]
fn each_lane_takes_its_own_side_of_an_if() {
    let inputs = |values| Inputs::seeded(0).with_register("vgpr0", values);
    assert_eq!(results(&diamond(), &inputs(&[1, 2]), 2), [[201, 1], [102, 2]]);
    assert_eq!(results(&diamond(), &inputs(&[1]), 1), [[201, 1]]);
    assert_eq!(results(&diamond(), &inputs(&[2]), 1), [[102, 2]]);
}

#[test]
fn a_planted_wrong_split_is_caught() {
    let error = after_replacing(&diamond(), "%8, implicit %0", "%8, implicit %5").unwrap_err();
    assert!(error.starts_with("after: poison reaches S_ENDPGM"), "{error}");
}

#[test]
fn poison_in_a_branch_is_an_error() {
    let error = after_replacing(&diamond(), "GT_I32_e64 %0", "GT_I32_e64 undef %0").unwrap_err();
    assert!(error.contains("SI_IF"), "{error}");
}

#[test]
fn lanes_leave_a_loop_with_their_own_values() {
    let body = format!(
        "bb.0:
        successors: %bb.1
        %0:sreg_64 = S_MOV_B64 0
        %1:vgpr_32 = V_MOV_B32_e32 0, implicit $exec
        bb.1:
        successors: %bb.1, %bb.2
        %2:sreg_64 = PHI %0, %bb.0, %6, %bb.1
        %3:vgpr_32 = PHI %1, %bb.0, %4, %bb.1
        %4:vgpr_32 = V_ADD_U32_e32 1, %3, implicit $exec
        %5:sreg_64 = V_CMP_GE_U32_e64 %4, $vgpr0, implicit $exec
        %6:sreg_64 = SI_IF_BREAK %5, %2, implicit-def $scc
        SI_LOOP %6, %bb.1, {MASKS}
        bb.2:
        SI_END_CF %6, {MASKS}
        S_ENDPGM 0, implicit %3, implicit %4"
    );
    assert_eq!(results(&body, &Inputs::seeded(0).with_register("vgpr0", &[5, 2]), 2), [[4, 5], [1, 2]]);
    let endless = Inputs { step_limit: 100, ..Inputs::seeded(0).with_register("vgpr0", &[u32::MAX]) };
    let run = run(&function(&body), &endless);
    assert_eq!((run.end, run.reached.iter().filter(|&&is_reached| is_reached).count()), (End::Limit, 8));
}

#[test]
fn a_waterfall_loop_serves_every_lane() {
    let body = "bb.0:
        successors: %bb.1
        %0:sreg_64 = S_MOV_B64 $exec
        bb.1:
        successors: %bb.1, %bb.2
        %1:sreg_32_xm0 = V_READFIRSTLANE_B32 $vgpr0, implicit $exec
        %2:sreg_64 = V_CMP_EQ_U32_e64 %1, $vgpr0, implicit $exec
        %3:sreg_64 = S_AND_SAVEEXEC_B64 %2, implicit-def $exec, implicit-def $scc, implicit $exec
        %4:vgpr_32 = V_MOV_B32_e32 %1, implicit $exec
        $exec = S_XOR_B64_term $exec, %3, implicit-def $scc
        SI_WATERFALL_LOOP %bb.1, implicit $exec
        bb.2:
        $exec = S_MOV_B64 %0
        S_ENDPGM 0, implicit %4";
    assert_eq!(results(body, &Inputs::seeded(0).with_register("vgpr0", &[7, 8, 9]), 4), [[7], [8], [9], [7]]);
}
