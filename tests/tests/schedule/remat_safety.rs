//! The rematerialiser as a library, and what it must refuse. Each refusal has a twin that is allowed.

use wavelift::components::{Pressure, ReadFunction, VirtualReg};
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::region::region_of;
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
        [(region_of(&world, first), vec![first]), (region_of(&world, second), vec![second, third])]
    );
    assert_eq!(plan.candidate(first), Err(Refusal::NotPure));

    plan.recompute_in(VirtualReg(3), region_of(&world, second), Reuse).expect("it is safe");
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
        "%x:sreg_64 = SI_PS_LIVE",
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
fn a_value_with_two_definitions_stays() {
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

#[test]
fn a_read_that_is_bound_to_another_operand_stays() {
    let pair = "undef %x.sub1:vreg_64_align2 = V_NOT_B32_e32 %v, implicit $exec";
    let indexed =
        "%user:vgpr_32 = V_MOVRELS_B32_e32 undef %x.sub0, implicit $m0, implicit $exec, implicit %x";
    assert_eq!(refusal(&[pair, indexed]), Some(Refusal::SeveralDefinitions));
    assert_eq!(refusal(&[pair, "S_NOP 0, implicit-def %user:vgpr_32, implicit %x"]), None);

    let user = "implicit-def %user:vgpr_32";
    let readers = [
        format!(
            "%x.sub1 = V_MOV_B32_sdwa 0, %v, 0, 5, 2, 4, implicit $exec, implicit %x.sub1(tied-def 0), {user}"
        ),
        format!("%x.sub1 = V_MAC_F32_e32 %v, %v, %x.sub1, implicit $mode, implicit $exec, {user}"),
        format!("%x = V_LSHLREV_B64_e64 1, %x, implicit $exec, {user}"),
    ];
    for reader in readers {
        assert_eq!(refusal(&[pair, &reader]), Some(Refusal::SeveralDefinitions), "{reader}");
    }
}

#[test]
fn nothing_goes_before_the_write_of_exec_that_opens_a_block() {
    let saved = "%x:sreg_64 = S_NOT_B64 %mask, implicit-def dead $scc";
    let restore =
        "%user:sreg_64 = S_OR_SAVEEXEC_B64 %x, implicit-def $exec, implicit-def $scc, implicit $exec";
    assert_eq!(refusal(&[saved, "bb.1:", restore]), Some(Refusal::NoPlace));
    assert_eq!(refusal(&[saved, "bb.1:", "%u:vgpr_32 = IMPLICIT_DEF", restore]), Some(Refusal::NoPlace));
    assert_eq!(refusal(&[saved, "bb.1:", "S_NOP 1", restore]), None);
    let save = "%user:sreg_64 = COPY $exec, implicit-def $exec, implicit %x";
    assert_eq!(refusal(&[saved, "bb.1:", save]), None);

    let snapshot = |lines: [&str; 3]| {
        let body = format!("{START}\n{}\nS_ENDPGM 0", lines.join("\n"));
        Snapshot::of(&analysed("gfx90a", &kernel("", &body)))
    };
    let verdict = compare(&snapshot([saved, "bb.1:", restore]), &snapshot(["bb.1:", saved, restore]));
    assert!(verdict.is_err_and(|fault| fault.message.contains("must open its block")));
}

#[test]
fn equal_operands_of_a_copy_stay_equal() {
    let lines = [
        "%w:sreg_64_xexec = S_LOAD_DWORDX2_IMM %mask, 0, 0 :: (dereferenceable invariant load (s64), addrspace 4)",
        "%high:vgpr_32 = COPY %w.sub1",
        "%x:vgpr_32 = V_MAD_U32_U24_e64 %w.sub0, %high, %w.sub0, 0, implicit $exec",
        "S_NOP 1",
        USER,
        "S_NOP 2, implicit %w.sub0, implicit %mask",
    ];
    let code = recompute_with(Recompute, &lines).expect("it is safe");
    let copy =
        code.iter().find_map(|line| line.split_once("V_MAD_U32_U24_e64 ")).expect("it is recomputed").1;
    let operands: Vec<_> = copy.split(", ").collect();
    assert_eq!(operands[0], operands[2], "{code:?}");
}
