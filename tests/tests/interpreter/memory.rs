//! Memory, and which reorderings and recomputations show.

use wavelift_tests::interpreter::{Inputs, agree};

use crate::{after_replacing, function, results};

fn straight(lines: &[&str]) -> String {
    format!("bb.0:\n{}", lines.join("\n"))
}

fn can_swap(first: &str, second: &str, observed: &str) -> bool {
    let end = format!("S_ENDPGM 0{observed}");
    agree(&function(&straight(&[first, second, &end])), &function(&straight(&[second, first, &end])), 1)
        .is_ok()
}

#[test]
fn only_dependent_accesses_must_keep_their_order() {
    let store = "GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec";
    let other = |offset| format!("GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr3, {offset}, 0, implicit $exec");
    let load = |offset| format!("%0:vgpr_32 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, {offset}, 0, implicit $exec");
    for (offset, is_independent) in [(0, false), (3, false), (4, true)] {
        assert_eq!(can_swap(store, &other(offset), ""), is_independent);
        assert_eq!(can_swap(store, &load(offset), ", implicit %0"), is_independent);
    }
    assert!(can_swap(store, "%0:vgpr_32 = DS_READ_B32_gfx9 $vgpr0, 0, 0, implicit $exec", ", implicit %0"));
    assert!(!can_swap(store, "S_BARRIER", ""));
    let volatile = |offset| other(offset) + " :: (volatile store (s32), addrspace 1)";
    assert!(!can_swap(&volatile(0), &volatile(4), ""));
}

#[test]
fn lanes_see_each_others_stores_after_a_barrier() {
    let body = straight(&[
        "DS_WRITE2_B32_gfx9 $vgpr0, $vgpr1, $vgpr0, 0, 1, 0, implicit $exec",
        "S_BARRIER",
        "%0:vreg_64_align2 = DS_READ_B64_gfx9 $vgpr0, 8, 0, implicit $exec",
        "%1:vgpr_32 = DS_READ_I8_gfx9 $vgpr0, 1, 0, implicit $exec",
        "S_ENDPGM 0, implicit %0, implicit %1",
    ]);
    let inputs = Inputs::seeded(0).with_register("vgpr0", &[0, 8]).with_register("vgpr1", &[0x8000, 5]);
    assert_eq!(results(&body, &inputs, 1), [[5, 8, 0xffff_ff80]]);
}

#[test]
fn a_wide_load_may_be_narrowed_only_at_the_right_offset() {
    let wide = "%0:sgpr_128 = S_LOAD_DWORDX4_IMM $sgpr0_sgpr1, 16, 0";
    let body = straight(&[wide, "S_ENDPGM 0, implicit %0.sub2"]);
    let narrow = |offset| format!("undef %0.sub2:sgpr_128 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, {offset}, 0");
    assert_eq!(after_replacing(&body, wide, &narrow(24)), Ok(()));
    assert!(after_replacing(&body, wide, &narrow(16)).is_err());
}

#[test]
fn planted_unsafe_rematerialisations_are_caught() {
    let sum = "%1:vgpr_32 = V_ADD_U32_e32 1, %0, implicit $exec";
    let load = "%1:vgpr_32 = DS_READ_B32_gfx9 %0, 0, 0, implicit $exec";
    let is_safe = |definition: &str, between: &str| {
        let start = ["%0:vgpr_32 = COPY $vgpr0", "%9:sreg_64 = COPY $exec", definition, between];
        let body = straight(&[&start.join("\n"), "$exec = COPY %9", "S_ENDPGM 0, implicit %1"]);
        let again = format!("{}\n$exec = COPY %9\nS_ENDPGM 0, implicit %2", definition.replace("%1", "%2"));
        after_replacing(&body, "$exec = COPY %9\nS_ENDPGM 0, implicit %1", &again).is_ok()
    };
    assert!(is_safe(sum, "S_NOP 0") && is_safe(load, "S_NOP 0"));
    assert!(!is_safe(sum, "%0:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec"), "the input has changed");
    assert!(!is_safe(sum, "$exec = S_MOV_B64 15"), "fewer lanes are active");
    assert!(!is_safe(load, "DS_WRITE_B32_gfx9 %0, $vgpr1, 0, 0, implicit $exec"), "the memory has changed");
}

#[test]
fn storing_poison_is_an_error() {
    let body = straight(&["DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec", "S_ENDPGM 0"]);
    for operand in ["$vgpr0", "$vgpr1"] {
        let error = after_replacing(&body, operand, &format!("undef {operand}")).unwrap_err();
        assert!(error.starts_with("after: poison reaches DS_WRITE"), "{error}");
    }
}
