//! Writes in lanes that wait for another turn of a loop.

use crate::{accepts, may_swap, must_not_swap, rejects};

const WAITING: &str = "writes lanes that wait for another turn";

const START: &str = "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec
    %k:vgpr_32 = COPY %w
    %all:sreg_64_xexec = S_MOV_B64 $exec
    bb.1:";
const FIRST: &str = "%first:sreg_32_xm0 = V_READFIRSTLANE_B32 %k, implicit $exec";
const SAME: &str = "%same:sreg_64_xexec = V_CMP_EQ_U32_e64 %first, %k, implicit $exec";
const PICK: &str = "%left:sreg_64_xexec = S_AND_SAVEEXEC_B64 %same, implicit-def $exec, implicit-def dead $scc, implicit $exec";
/// As LLVM leaves a value that only the loop reads.
const FORGET: &str = "%k:vgpr_32 = IMPLICIT_DEF";
const NEXT: &str = "$exec = S_XOR_B64_term $exec, %left, implicit-def dead $scc
    S_CBRANCH_EXECNZ %bb.1, implicit $exec
    bb.3:
    $exec = S_MOV_B64 %all";
const COPY: &str = "%c:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec";

#[test]
fn nothing_is_recomputed_in_the_head_while_a_waiting_value_is_dead() {
    let other_latch = NEXT.replace("S_XOR_B64_term $exec, %left", "S_ANDN2_B64_term %left, $exec");
    for (body, next) in [("bb.2:", NEXT), ("", NEXT), ("bb.2:", &other_latch)] {
        let before = [START, FIRST, SAME, PICK, body, "keep %a", FORGET, next];
        rejects(&before, &[START, FIRST, SAME, COPY, PICK, body, "keep %c", FORGET, next], WAITING);
        // A write that nothing reads takes a register too.
        rejects(&before, &[START, FIRST, SAME, COPY, PICK, body, "keep %a", FORGET, next], WAITING);
        accepts(&before, &[START, FIRST, COPY, SAME, PICK, body, "keep %c", FORGET, next]);
        accepts(&before, &[START, FIRST, SAME, PICK, body, COPY, "keep %c", FORGET, next]);
    }
}

#[test]
fn a_value_that_llc_keeps_alive_is_safe() {
    for end in ["", "keep %k\n%k:vgpr_32 = IMPLICIT_DEF"] {
        accepts(
            &[START, FIRST, SAME, PICK, "bb.2:", "keep %a", end, NEXT],
            &[START, FIRST, SAME, COPY, PICK, "bb.2:", "keep %c", end, NEXT],
        );
    }
}

#[test]
fn a_write_in_the_head_does_not_pass_the_last_read() {
    let lines = [START, FIRST, COPY, SAME, PICK, "bb.2:", "keep %c", FORGET, NEXT];
    must_not_swap(&lines, 2, WAITING);
    may_swap(&lines, 1);
    let exposed = [START, FIRST, SAME, COPY, PICK, "bb.2:", "keep %c", FORGET, NEXT];
    accepts(&exposed, &exposed);
    may_swap(&exposed, 2);
}

#[test]
fn each_part_of_a_tuple_dies_by_itself() {
    let start = START.replace("%k:vgpr_32 = COPY %w", "%k:vreg_64_align2 = COPY %p");
    let (first, same) = (FIRST.replace("%k", "%k.sub0"), SAME.replace("%k", "%k.sub1"));
    let forget = "%k:vreg_64_align2 = IMPLICIT_DEF";
    must_not_swap(&[&start, COPY, &first, &same, PICK, "bb.2:", "keep %c", forget, NEXT], 1, "%k.sub0");
}
