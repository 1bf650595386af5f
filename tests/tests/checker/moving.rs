//! The rules for instructions that have moved to another block. Each fault stands beside a legal twin.

use crate::recomputing::{DIVERGENT_END, END_IF, IF, LOOP, STEP, UNIFORM_END};
use crate::{accepts, rejects};

const SUM: &str = "%a:vgpr_32 = V_ADD_U32_e32 %s, %v, implicit $exec";
const ACROSS: &str = "%n:sreg_32 = V_READLANE_B32 %a, 5\n%b:vgpr_32 = COPY %n\nkeep %b";
const LOAD: &str = "%a:vgpr_32 = DS_READ_B32_gfx9 %v, 0, 0, implicit $exec :: (load (s32), addrspace 3)";
const WRITE: &str = "DS_WRITE_B32_gfx9 %w, %w, 0, 0, implicit $exec :: (store (s32), addrspace 3)";
const BRANCH: &str = "S_CMP_LT_U32 %s, 9, implicit-def $scc\nS_CBRANCH_SCC1 %bb.2, implicit $scc\nbb.1:";
const IF_ELSE: [&str; 3] = [
    "%e:sreg_64 = COPY $exec, implicit-def $exec
    %t:sreg_64 = S_AND_B64 %e, %m, implicit-def dead $scc
    %x:sreg_64 = S_XOR_B64 %t, %e, implicit-def dead $scc
    $exec = S_MOV_B64_term %t
    S_CBRANCH_EXECZ %bb.2, implicit $exec
    bb.1:",
    "bb.2:
    %o:sreg_64 = S_OR_SAVEEXEC_B64 %x, implicit-def $exec, implicit-def $scc, implicit $exec
    %d:sreg_64 = S_AND_B64 $exec, %o, implicit-def dead $scc
    $exec = S_XOR_B64_term $exec, %d, implicit-def $scc
    S_CBRANCH_EXECZ %bb.4, implicit $exec
    bb.3:",
    "bb.4:\n$exec = S_OR_B64 $exec, %d, implicit-def $scc",
];

/// A function with `moved` before `passed`, and the same with it after.
fn places<'a>(start: &[&'a str], moved: &'a str, passed: &[&'a str], end: &[&'a str]) -> [Vec<&'a str>; 2] {
    [[start, &[moved], passed, end].concat(), [start, passed, &[moved], end].concat()]
}

#[track_caller]
fn may_go_either_way([upper, lower]: [Vec<&str>; 2]) {
    accepts(&upper, &lower);
    accepts(&lower, &upper);
}

#[track_caller]
fn must_stay([upper, lower]: [Vec<&str>; 2], cause: &str) {
    rejects(&upper, &lower, cause);
    rejects(&lower, &upper, cause);
}

#[test]
fn a_join_runs_the_lanes_of_its_branch_or_loop() {
    for passed in [&[IF, END_IF][..], &IF_ELSE, &[LOOP, STEP, DIVERGENT_END]] {
        may_go_either_way(places(&[], "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec", passed, &[ACROSS]));
    }
}

#[test]
fn a_join_that_restores_other_lanes_does_not() {
    let moved = "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec";
    let (end_if, end_else) = (END_IF.replace("%e", "%m"), IF_ELSE[2].replace("%d", "%x"));
    let (never_empty, forgetful) =
        (LOOP.replace("B64 0", "B64 1"), DIVERGENT_END.replace("%out, %done", "%out, 0"));
    let joins = [
        &[IF, &end_if][..],
        &[IF_ELSE[0], IF_ELSE[1], &end_else],
        &[&never_empty, STEP, DIVERGENT_END],
        &[LOOP, STEP, &forgetful],
    ];
    for passed in joins {
        must_stay(places(&[], moved, passed, &[ACROSS]), "another $exec");
    }
}

#[test]
fn a_value_leaves_a_branch_only_if_it_is_read_lane_by_lane() {
    may_go_either_way(places(&[], SUM, &[IF], &["keep %a", END_IF]));
    must_stay(places(&[], SUM, &[IF], &[ACROSS, END_IF]), "does not read it lane by lane");
    let mask = "%a:sreg_64_xexec = V_CMP_LT_U32_e64 %v, %w, implicit $exec";
    let counted = "%n:sreg_32 = S_BCNT1_I32_B64 %a, implicit-def dead $scc\n%b:vgpr_32 = COPY %n\nkeep %b";
    must_stay(places(&[], mask, &[IF], &[counted, END_IF]), "does not read it lane by lane");
}

#[test]
fn a_register_that_stands_for_a_phi_is_written_on_the_same_paths() {
    let update = "%v:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec";
    may_go_either_way(places(&[], update, &[IF, END_IF], &["keep %v"]));
    must_stay(places(&[], update, &[IF], &[END_IF, "keep %v"]), "%v");
    must_stay(places(&[], update, &[BRANCH], &["bb.2:\nkeep %v"]), "reads %v");
    must_stay(places(&[], update, &[IF, "keep %v", END_IF], &["keep %v"]), "reads %v");
}

#[test]
fn a_reader_does_not_pass_the_restore_that_brings_its_lanes_back() {
    let (update, moved) =
        ("%v:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec", "%a:vgpr_32 = V_BFREV_B32_e32 %v, implicit $exec");
    let [upper, lower] =
        places(&[IF_ELSE[0], update, IF_ELSE[1], "bb.4:\nS_NOP 0"], moved, &[&IF_ELSE[2][6..]], &["keep %a"]);
    rejects(&lower, &upper, "may lack lanes");
}

#[test]
fn operands_mode_and_scc_stay_as_they_were() {
    may_go_either_way(places(&[], SUM, &[BRANCH, "keep %w\nbb.2:"], &["keep %a"]));
    must_stay(places(&[], SUM, &[BRANCH, STEP, "bb.2:"], &["keep %a"]), "reads %s");
    let float = "%a:vgpr_32 = nofpexcept V_ADD_F32_e32 %v, %w, implicit $mode, implicit $exec";
    let rounding = "S_SETREG_IMM32_B32_mode 1, 2049, implicit-def $mode, implicit $mode";
    may_go_either_way(places(&[], float, &[BRANCH, "bb.2:"], &["keep %a"]));
    must_stay(places(&[], float, &[BRANCH, rounding, "bb.2:"], &["keep %a"]), "reads $mode");
    must_stay(
        places(&[], &float.replace("nofpexcept ", ""), &[BRANCH, "bb.2:"], &["keep %a"]),
        "left its block",
    );
    let (test, jump) = BRANCH.split_once('\n').expect("it has two lines");
    let (scalar, end) =
        ("%n:sreg_32 = S_NOT_B32 %s, implicit-def dead $scc", "%b:vgpr_32 = COPY %n\nkeep %b");
    may_go_either_way(places(&[], scalar, &[BRANCH, "bb.2:"], &[end]));
    let [upper, lower] = places(&[test], scalar, &[jump, "bb.2:"], &[end]);
    rejects(&lower, &upper, "reads $scc");
}

#[test]
fn a_partial_write_does_not_pass_the_undef_one() {
    let (first, second) = ("undef %t2.sub0:vreg_64_align2 = COPY %v", "%t2.sub1:vreg_64_align2 = COPY %w");
    may_go_either_way(places(&[first], second, &[IF, END_IF], &["keep64 %t2"]));
    let [upper, lower] = places(&[], second, &[IF, END_IF, first], &["keep64 %t2"]);
    rejects(&lower, &upper, "reads %t2");
}

#[test]
fn nothing_convergent_moves() {
    let swizzle = "%a:vgpr_32 = DS_SWIZZLE_B32 %v, 1, 0, implicit $exec";
    must_stay(places(&[], swizzle, &[IF, END_IF], &["keep %a"]), "convergent");
}

#[test]
fn a_load_passes_only_what_cannot_change_it() {
    let fence = "ATOMIC_FENCE 6, 1";
    for (start, end) in [(IF, END_IF), (BRANCH, "bb.2:"), ("bb.1:", UNIFORM_END)] {
        may_go_either_way(places(&[], LOAD, &[start, "keep %w", end], &["keep %a"]));
        may_go_either_way(places(&[WRITE], LOAD, &[start, end], &[WRITE, "keep %a"]));
        for obstacle in [WRITE, fence] {
            for passed in [[obstacle, start, end], [start, obstacle, end], [start, end, obstacle]] {
                must_stay(places(&[], LOAD, &passed, &["keep %a"]), "may change what it reads");
            }
        }
    }
    must_stay(places(&[], LOAD, &["bb.5:", "bb.6:", WRITE, "bb.7:", "bb.8:"], &["keep %a"]), "may change");
    must_stay(places(&[], LOAD, &["S_SETPRIO 1", WRITE], &["keep %a"]), "may change");
    must_stay(
        places(&[], &LOAD.replace("(load", "(volatile load"), &[IF, END_IF], &["keep %a"]),
        "left its block",
    );
}

#[test]
fn a_load_never_runs_where_it_did_not() {
    for (start, end) in [(IF, END_IF), (BRANCH, "bb.2:")] {
        let [upper, lower] = places(&[], LOAD, &[start], &["keep %a", end]);
        accepts(&upper, &lower);
        rejects(&lower, &upper, "where it did not before");
    }
    let (narrow, widen) = ("$exec = S_AND_B64 $exec, %m, implicit-def $scc", "$exec = S_MOV_B64 -1");
    let [upper, lower] = places(&[], LOAD, &[narrow], &["keep %a"]);
    accepts(&upper, &lower);
    rejects(&lower, &upper, "in lanes which did not run it");
    let constant =
        "%a:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %v, 0, 0, implicit $exec :: (load (s32), addrspace 4)";
    for load in [LOAD, constant] {
        let [upper, lower] = places(&[], load, &[widen], &["keep %a"]);
        rejects(&upper, &lower, "in lanes which did not run it");
    }
    must_stay(places(&[], LOAD, &["bb.1:"], &["keep %a", UNIFORM_END]), "more or less often");
}

#[test]
fn loads_into_one_register_are_told_apart_by_their_order() {
    let (used, block) = ("keep %a", |name| ["bb.1:", "bb.2:"][name]);
    accepts(&[LOAD, block(0), used, LOAD, block(1), used], &[block(0), LOAD, used, block(1), LOAD, used]);
    rejects(
        &[LOAD, block(0), used, LOAD, block(1), used],
        &[block(0), LOAD, used, block(1), used, LOAD],
        "reads %a",
    );
}
