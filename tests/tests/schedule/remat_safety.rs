//! The rematerialiser as a library, and what it must refuse. Each refusal has a twin that is allowed.

use wavelift::components::{ReadFunction, VirtualReg};
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::pressure::Pressure;
use wavelift::systems::remat::Dependencies::{self, Recompute, Reuse};
use wavelift::systems::remat::{Refusal, Rematerialiser};
use wavelift_tests::mir::{kernel, printed_instructions};

use crate::{analysed, find};

const START: &str =
    "bb.0:\nS_NOP 0, implicit-def %v:vgpr_32, implicit-def %s:sreg_32, implicit-def %mask:sreg_64_xexec";
const PLAIN: &str = "%x:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec";
const USER: &str = "%user:vgpr_32 = V_BFREV_B32_e32 %x, implicit $exec";
const NARROW: &str = "$exec = S_AND_B64 $exec, %mask, implicit-def dead $scc";

/// Recomputes `%x` for the instruction that defines `%user`, and returns the function's instructions.
#[track_caller]
fn recompute_with(dependencies: Dependencies, lines: &[&str]) -> Result<Vec<String>, Refusal> {
    let body = format!("{START}\n{}\nS_ENDPGM 0, implicit %user", lines.join("\n"));
    let mut world = analysed("gfx90a", &kernel("", &body));
    let before = Snapshot::of(&world);
    let is_x = |&reg: &VirtualReg| wavelift::mir::print_register(&world, reg) == "%x";
    let reg = (0..world.register_count() as u32).map(VirtualReg).find(is_x).expect("the kernel has %x");
    let user = find(&world, "%user:").1;
    let mut plan = Rematerialiser::new(&world, Pressure::ZERO);
    plan.recompute_at(reg, user, &[user], dependencies)?;
    plan.into_edits().apply(&mut world);
    compare(&before, &Snapshot::of(&world)).unwrap_or_else(|fault| panic!("{fault}"));
    Ok(printed_instructions(&world))
}

#[track_caller]
fn refusal(lines: &[&str]) -> Option<Refusal> {
    recompute_with(Reuse, lines).err()
}

#[test]
fn a_candidate_has_its_dependencies_and_its_users_by_region() {
    let body = format!(
        "{START}\n{PLAIN}\nS_NOP 1, implicit %x\nbb.1:\nS_NOP 2, implicit %x\nS_NOP 3, implicit %x\nS_ENDPGM 0"
    );
    let mut world = analysed("gfx90a", &kernel("", &body));
    let [definition, first, second, third] =
        ["V_NOT", "S_NOP 1", "S_NOP 2", "S_NOP 3"].map(|part| find(&world, part).1);
    let mut plan = Rematerialiser::new(&world, Pressure::ZERO);
    let candidate = plan.candidate(definition).expect("it is pure");
    assert_eq!(candidate.dependencies, [VirtualReg(0)]);
    assert_eq!(
        candidate.users,
        [(world.region_of(first), vec![first]), (world.region_of(second), vec![second, third])]
    );
    assert_eq!(plan.candidate(first), Err(Refusal::NotPure));

    plan.recompute_in(VirtualReg(3), world.region_of(second), Reuse).expect("it is safe");
    plan.into_edits().apply(&mut world);
    assert_eq!(
        printed_instructions(&world)[3..6],
        ["%0:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec", "S_NOP 2, implicit %0", "S_NOP 3, implicit %0"]
    );
}

#[test]
fn dependencies_are_reused_or_recomputed_and_dead_originals_go() {
    let lines = [
        "%k:vgpr_32 = V_MOV_B32_e32 1, implicit $exec",
        "%x:vgpr_32 = V_NOT_B32_e32 %k, implicit $exec",
        "S_NOP 1",
        USER,
    ];
    let opcodes = |dependencies| {
        let code = recompute_with(dependencies, &lines).expect("it is safe");
        code[1..5]
            .iter()
            .map(|line| line.rsplit("= ").next().unwrap_or_default()[..5].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(opcodes(Reuse), ["V_MOV", "S_NOP", "V_NOT", "V_BFR"]);
    assert_eq!(opcodes(Recompute), ["S_NOP", "V_MOV", "V_NOT", "V_BFR"]);
}

#[test]
fn nothing_convergent_cross_lane_or_impure_is_recomputed() {
    let definitions = [
        "%x:sreg_32_xm0 = V_READFIRSTLANE_B32 %v, implicit $exec",
        "%x:vgpr_32 = DS_SWIZZLE_B32 %v, 1, 0, implicit $exec",
        "%x:vgpr_32 = DS_READ_B32_gfx9 %v, 0, 0, implicit $exec :: (load (s32), addrspace 3)",
        "%x:vgpr_32 = V_ADD_F32_e32 0, %v, implicit $mode, implicit $exec",
        "%x:sreg_32 = COPY $m0",
    ];
    for definition in definitions {
        assert_eq!(refusal(&[definition, USER]), Some(Refusal::NotPure), "{definition}");
    }
    assert_eq!(
        refusal(&["%x:vgpr_32 = nofpexcept V_ADD_F32_e32 0, %v, implicit $mode, implicit $exec", USER]),
        None
    );
}

#[test]
fn a_cross_lane_reader_needs_the_same_exec() {
    let reader = "%user:sreg_32 = V_READLANE_B32 %x, 5";
    assert_eq!(refusal(&[PLAIN, NARROW, reader]), Some(Refusal::CrossLane));
    assert_eq!(refusal(&[PLAIN, "bb.1:", reader]), None);
    assert_eq!(refusal(&[PLAIN, NARROW, USER]), None);
}

#[test]
fn a_lane_mask_under_another_exec_serves_only_readers_of_their_own_bit() {
    let compare = "%x:sreg_64_xexec = V_CMP_EQ_U32_e64 0, %v, implicit $exec";
    assert_eq!(
        refusal(&[compare, NARROW, "%user:sreg_32 = S_BCNT1_I32_B64 %x, implicit-def dead $scc"]),
        Some(Refusal::CrossLane)
    );
    assert_eq!(
        refusal(&[compare, NARROW, "%user:vgpr_32 = V_CNDMASK_B32_e64 0, 0, 0, 1, %x, implicit $exec"]),
        None
    );
}

#[test]
fn nothing_that_reads_the_mode_crosses_a_change_of_it() {
    let change = "S_SETREG_IMM32_B32_mode 3, 2177, implicit-def $mode, implicit $mode";
    let float = "%x:vgpr_32 = nofpexcept V_CVT_F32_U32_e32 %v, implicit $mode, implicit $exec";
    assert_eq!(refusal(&[float, change, USER]), Some(Refusal::ModeChanges));
    assert_eq!(refusal(&[PLAIN, change, USER]), None);
}

#[test]
fn no_vector_value_is_recomputed_beside_whole_wave_or_whole_quad_code() {
    for marker in
        ["early-clobber %w:vgpr_32 = STRICT_WWM %v, implicit $exec", "%w:vgpr_32 = WQM %v, implicit $exec"]
    {
        assert_eq!(refusal(&[PLAIN, marker, USER]), Some(Refusal::NotPure), "{marker}");
        assert_eq!(refusal(&["%x:sreg_32 = S_MOV_B32 1", marker, USER]), None, "{marker}");
    }
}

#[test]
fn an_operand_must_still_hold_its_value() {
    let overwrite = "%v:vgpr_32 = V_MOV_B32_e32 0, implicit $exec";
    let repeat = "S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:";
    assert_eq!(refusal(&[PLAIN, overwrite, USER]), Some(Refusal::OperandChanges));
    assert_eq!(refusal(&[PLAIN, USER, overwrite]), None);
    assert_eq!(refusal(&[PLAIN, "bb.1:", USER, overwrite, repeat]), Some(Refusal::OperandChanges));
    assert_eq!(refusal(&["bb.1:", PLAIN, "S_NOP 1", USER, overwrite, repeat]), None);
}

#[test]
fn a_value_with_two_definitions_or_a_tied_reader_stays() {
    let branch = "S_CBRANCH_SCC1 %bb.2, implicit undef $scc\nbb.1:";
    assert_eq!(refusal(&[PLAIN, branch, PLAIN, "bb.2:", USER]), Some(Refusal::SeveralDefinitions));
    assert_eq!(refusal(&[PLAIN, branch, "bb.2:", USER]), None);
}

#[test]
fn a_value_leaves_a_divergent_loop_only_if_its_scalar_is_the_same_in_every_iteration() {
    let count = "%s:sreg_32 = S_ADD_I32 %s, 1, implicit-def dead $scc";
    let value = "%x:vgpr_32 = V_ADD_U32_e32 %s, %v, implicit $exec";
    let divergent = "$exec = S_ANDN2_B64_term $exec, %mask, implicit-def $scc\nS_CBRANCH_EXECNZ %bb.1, implicit $exec\nbb.2:\n$exec = S_OR_B64 $exec, %mask, implicit-def $scc";
    let uniform = "S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:";
    assert_eq!(refusal(&["bb.1:", count, value, divergent, USER]), Some(Refusal::DivergentLoop));
    assert_eq!(refusal(&[count, "bb.1:", value, divergent, USER]), None);
    assert_eq!(refusal(&["bb.1:", count, value, uniform, USER]), None);
}

#[test]
fn a_copy_that_clobbers_scc_goes_before_the_stretch_where_it_is_live() {
    let lines = [
        "%x:sreg_32 = S_NOT_B32 %s, implicit-def dead $scc",
        "S_NOP 1",
        "S_CMP_EQ_U32 %s, 0, implicit-def $scc",
        "%user:sreg_32 = S_CSELECT_B32 %x, 0, implicit $scc",
    ];
    let code = recompute_with(Reuse, &lines).expect("it is safe");
    assert!(code[2].contains("S_NOT_B32") && code[3].contains("S_CMP"), "{code:?}");
}
