//! Single instructions.

use wavelift::components::target::Opcode;
use wavelift_tests::interpreter::semantics::{base_name, rows};
use wavelift_tests::interpreter::{Inputs, agree, run};
use wavelift_tests::mir::{kernel, load};

use crate::{after_replacing, function, results};

#[test]
fn each_name_in_the_tables_is_an_opcode_and_has_one_row() {
    let known: ahash::AHashSet<_> = Opcode::all().map(base_name).collect();
    let mut seen = ahash::AHashSet::new();
    for name in rows().flat_map(|row| row.names.split_whitespace()) {
        assert!(known.contains(name) && seen.insert(name), "{name}");
    }
}

#[test]
fn scalar_results_and_conditions() {
    let cases = [
        ("S_ADD_U32 -1, 2", 1, true),
        ("S_ADD_I32 -1, 2", 1, false),
        ("S_ADD_I32 2147483647, 1", 0x8000_0000, true),
        ("S_SUB_U32 1, 2", u32::MAX, true),
        ("S_LSHL_B32 2, 63", 0, false),
        ("S_ASHR_I32 -8, 1", -4i32 as u32, true),
        ("S_BFE_I32 240, 262148", u32::MAX, true),
        ("S_BFE_U32 240, 262148", 15, true),
        ("S_MIN_I32 -1, 1", u32::MAX, true),
        ("S_MIN_U32 -1, 1", 1, false),
        ("S_ANDN2_B32 6, 3", 4, true),
    ];
    for (operation, value, condition) in cases {
        let body = format!(
            "bb.0:\n%0:sreg_32 = {operation}, implicit-def $scc\nS_ENDPGM 0, implicit %0, implicit $scc"
        );
        assert_eq!(results(&body, &Inputs::seeded(0), 1), [[value, condition.into()]], "{operation}");
    }
}

#[test]
fn carries_pass_between_halves_in_both_encodings() {
    let inputs = Inputs::seeded(0).with_register("vgpr0", &[u32::MAX, 5]).with_register("vgpr1", &[7]);
    let short = "%0:vgpr_32 = V_ADD_CO_U32_e32 1, $vgpr0, implicit-def $vcc, implicit $exec
        %1:vgpr_32 = V_ADDC_U32_e32 0, $vgpr1, implicit-def $vcc, implicit $vcc, implicit $exec";
    let long = "%0:vgpr_32, %2:sreg_64_xexec = V_ADD_CO_U32_e64 1, $vgpr0, 0, implicit $exec
        %1:vgpr_32, %3:sreg_64_xexec = V_ADDC_U32_e64 0, $vgpr1, %2, 0, implicit $exec";
    for sum in [short, long] {
        let body = format!("bb.0:\n{sum}\nS_ENDPGM 0, implicit %0, implicit %1");
        assert_eq!(results(&body, &inputs, 2), [[0, 8], [6, 7]]);
    }
}

#[test]
fn comparisons_know_signs_and_nans() {
    let inputs = Inputs::seeded(0).with_exec(0b111).with_register("vgpr0", &[0, 1, u32::MAX]);
    let cases = [("LT_I32_e64 $vgpr0, 1", 0b101), ("LT_U32_e64 $vgpr0, 1", 0b001)];
    let floats = [("GT_F32_e64 0, $vgpr0, 0, 0, 0", 0b010), ("NLE_F32_e64 0, $vgpr0, 0, 0, 0", 0b110)];
    for (comparison, mask) in cases.into_iter().chain(floats) {
        let mode = if comparison.contains("F32") { "implicit $mode, " } else { "" };
        let body =
            format!("bb.0:\n%0:sreg_64 = V_CMP_{comparison}, {mode}implicit $exec\nS_ENDPGM 0, implicit %0");
        assert_eq!(results(&body, &inputs, 1), [[mask, 0]], "{comparison}");
    }
}

#[test]
fn a_vector_copied_to_a_scalar_gives_the_first_active_lane() {
    let body = "bb.0:\n%0:sreg_32 = COPY $vgpr0\nS_ENDPGM 0, implicit %0";
    let inputs = Inputs::seeded(0).with_exec(0b1100).with_register("vgpr0", &[10, 11, 12, 13]);
    assert_eq!(results(body, &inputs, 4), [vec![], vec![], vec![12], vec![12]]);
}

#[test]
fn a_wave_of_32_has_32_lanes() {
    let body = "bb.0:
        V_CMP_EQ_U32_e32 $vgpr0, $vgpr0, implicit-def $vcc, implicit $exec
        %0:vgpr_32 = V_MBCNT_LO_U32_B32_e64 $vcc_lo, 0, implicit $exec
        S_ENDPGM 0, implicit %0, implicit $vcc";
    let trace = run(&load("gfx1100", &kernel("", body)), &Inputs::seeded(0)).trace;
    assert_eq!((trace.last_inputs(31), trace.last_inputs(32)), (vec![31, u32::MAX], vec![]));
}

#[test]
fn poison_follows_single_bits() {
    let body = "bb.0:
        undef %0.sub0:vreg_64 = V_MOV_B32_e32 3, implicit $exec
        %1:vgpr_32 = V_AND_B32_e32 0, %0.sub1, implicit $exec
        %2:vreg_64 = V_LSHLREV_B64_e64 32, %0, implicit $exec
        S_ENDPGM 0, implicit %1, implicit %2";
    assert_eq!(results(body, &Inputs::seeded(0), 1), [[0, 0, 3]]);
    assert!(
        after_replacing(body, "e64 32", "e64 31").unwrap_err().contains("after: poison reaches S_ENDPGM")
    );
}

#[test]
fn a_hashed_opcode_depends_on_its_own_lane_unless_it_crosses_lanes() {
    let first_lane = |operation: &str, neighbour| {
        let body = format!("bb.0:\n%0:vgpr_32 = {operation}, implicit $exec\nS_ENDPGM 0, implicit %0");
        results(&body, &Inputs::seeded(0).with_register("vgpr0", &[1, neighbour]), 2)
    };
    let [one, other] = [2, 3].map(|neighbour| first_lane("V_SIN_F32_e32 $vgpr0, implicit $mode", neighbour));
    assert!(one[0] == other[0] && one[1] != other[1]);
    let [one, other] = [2, 3].map(|neighbour| first_lane("DS_SWIZZLE_B32 $vgpr0, 1, 0", neighbour));
    assert_ne!(one[0], other[0]);
}

#[test]
fn both_encodings_of_a_hashed_opcode_agree() {
    let [short, long, negated] = ["e32 $vgpr0", "e64 0, $vgpr0, 0, 0", "e64 1, $vgpr0, 0, 0"].map(|form| {
        function(&format!(
            "bb.0:\n%0:vgpr_32 = V_SIN_F32_{form}, implicit $mode, implicit $exec\nS_ENDPGM 0, implicit %0"
        ))
    });
    assert_eq!(agree(&short, &long, 0), Ok(()));
    assert!(agree(&short, &negated, 0).is_err());
}

#[test]
fn a_packed_opcode_depends_only_on_the_halves_that_it_selects() {
    for (selection, is_ignored) in [(0, true), (8, false)] {
        let body = format!(
            "bb.0:
            undef %0.sub0:vreg_64_align2 = COPY $vgpr0
            S_NOP 0
            %1:vreg_64_align2 = V_PK_MUL_F32 {selection}, %0, 8, 1, 0, 0, 0, 0, 0, implicit $mode, implicit $exec
            S_ENDPGM 0, implicit %1"
        );
        assert_eq!(after_replacing(&body, "S_NOP 0", "S_NOP 0\n%0.sub1 = COPY $vgpr1").is_ok(), is_ignored);
    }
}
