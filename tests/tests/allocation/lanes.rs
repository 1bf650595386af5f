//! Moves act only in the lanes that are switched on.

use wavelift_tests::interpreter::agree;
use wavelift_tests::mir;

use crate::Case;

/// Shows that a planted fault is one: the two functions do differ in the interpreter.
#[track_caller]
fn is_wrong(case: &Case, reason: &str) {
    case.is_refused(reason);
    assert!(!runs_alike(case));
}

#[track_caller]
fn is_right(case: &Case) {
    assert!(runs_alike(case.is_accepted()));
}

fn runs_alike(case: &Case) -> bool {
    let [before, after] = case.files().map(|text| mir::load(case.gpu, &text));
    (0..16).all(|seed| agree(&before, &after, seed).is_ok())
}

/// Two nested branches. As LLVM does, the inner join leaves it to the outer one to switch the lanes back on.
fn nest(end: &str) -> Case {
    let split = |saved: &str, mask: &str, join: u32| {
        format!(
            "{saved}:sreg_64 = COPY $exec, implicit-def $exec
             {saved}_taken:sreg_64 = S_AND_B64 {saved}, {mask}, implicit-def dead $scc
             $exec = S_MOV_B64_term {saved}_taken
             S_CBRANCH_EXECZ %bb.{join}, implicit $exec"
        )
    };
    Case::new(&format!(
        "%a:vgpr_32 = V_NOT_B32_e32 %v, implicit $exec | $vgpr1 = V_NOT_B32_e32 $vgpr0, implicit $exec
         | spill $vgpr1 1
         {}
         bb.1:
         | liveins: $vgpr1
         S_NOP 1
         {}
         bb.2:
         | liveins: $vgpr1
         S_NOP 2
         bb.3:
         | liveins: $vgpr1
         S_NOP 3
         bb.4:
         | liveins: $vgpr1
         $exec = S_OR_B64 $exec, %outer, implicit-def $scc
         S_NOP 4
         {end}",
        split("%outer", "%m", 4),
        split("%inner", "%n", 3),
    ))
}

#[test]
fn a_branch_may_use_a_register_if_it_puts_the_value_back() {
    let case = nest("keep %a | keep $vgpr1");
    is_right(&case.but("S_NOP 2", "$vgpr1 = mov 0\nS_NOP 2\n$vgpr1 = reload 1"));
    is_right(&case.but("S_NOP 2", "$vgpr1 = mov 0\nS_NOP 2").but("S_NOP 4", "S_NOP 4\n$vgpr1 = reload 1"));
    is_wrong(&case.but("S_NOP 2", "$vgpr1 = mov 0\nS_NOP 2"), "holds the constant 0");
}

#[test]
fn a_move_at_a_join_follows_the_write_of_exec() {
    let case = nest("keep %a | keep $vgpr1").but("S_NOP 1", "$vgpr1 = mov 0\nS_NOP 1");
    is_right(&case.but("S_NOP 4", "$vgpr1 = reload 1\nS_NOP 4"));
    let early = "$vgpr1 = reload 1\n$exec = S_OR_B64";
    is_wrong(
        &case.but("$exec = S_OR_B64", early),
        "stands before the write of `$exec` that must open its block",
    );
    is_wrong(
        &case.but("S_NOP 3", "S_NOP 3\n$vgpr1 = reload 1"),
        "reads $vgpr1, in lanes that may be switched off at `$vgpr1 = SI_SPILL_V32_RESTORE`",
    );
}

#[test]
fn a_move_among_idle_lanes_serves_a_reader_beside_it() {
    let case = Case::new(
        "%saved:sreg_64 = S_AND_SAVEEXEC_B64 %m, implicit-def $exec, implicit-def $scc, implicit $exec
                 | $vgpr1 = COPY $vgpr0
         keep %v | keep $vgpr1
         $exec = S_MOV_B64 %saved
         keep %v | keep $vgpr0",
    );
    is_right(&case);
    is_wrong(&case.but("keep $vgpr0", "keep $vgpr1"), "in lanes that may be switched off");
}

#[test]
fn a_value_that_is_read_across_lanes_moves_in_all_of_them() {
    let read = |value| format!("%r:sreg_32 = V_READLANE_B32 {value}, 5\nkeep %r");
    let mut case = nest("");
    case.texts[0] = case.texts[0].replace("S_NOP 1", &read("%a"));
    let case = case.but("S_NOP 1", &read("$vgpr2"));
    is_right(&case.but("spill $vgpr1 1", "$vgpr2 = COPY $vgpr1").but("liveins: $vgpr1", "liveins: $vgpr2"));
    is_wrong(&case.but("%r:sreg_32", "$vgpr2 = reload 1\n%r:sreg_32"), "in lanes that may be switched off");
    // After the join, all lanes are back.
    is_right(&nest(
        "| $vgpr2 = reload 1\n%r:sreg_32 = V_READLANE_B32 %a, 5 | %r:sreg_32 = V_READLANE_B32 $vgpr2, 5\nkeep %r",
    ));
}

#[test]
fn a_copy_that_is_read_across_lanes_is_an_ordinary_reader_of_its_source() {
    let read = "%r:sreg_32 = V_READLANE_B32 %c, 5 | %r:sreg_32 = V_READLANE_B32 $vgpr1, 5\nkeep %r";
    let case = nest(&format!("%c:vgpr_32 = COPY %a |\n{read}"));
    is_right(&case.but("S_NOP 2", "$vgpr1 = mov 0\nS_NOP 2\n$vgpr1 = reload 1"));
    is_wrong(&case.but("S_NOP 2", "$vgpr1 = mov 0\nS_NOP 2"), "holds the constant 0");
    is_wrong(
        &case.but("S_NOP 1", "$vgpr1 = mov 0\nS_NOP 1").but("S_NOP 3", "S_NOP 3\n$vgpr1 = reload 1"),
        "in lanes that may be switched off",
    );
}

#[test]
fn a_copy_that_is_read_across_lanes_cannot_be_put_off_into_a_branch() {
    let read = |value| format!("%r:sreg_32 = V_READLANE_B32 {value}, 5\nkeep %r");
    for place in ["S_NOP 1", "S_NOP 2"] {
        let mut case = nest("");
        let copied = case.texts[0].replacen("%outer:", "%c:vgpr_32 = COPY %a\n%outer:", 1);
        case.texts[0] = copied.replace(place, &read("%c"));
        is_right(&case.but(place, &read("$vgpr1")));
        is_wrong(
            &case.but(place, &format!("$vgpr2 = COPY $vgpr1\n{}", read("$vgpr2"))),
            "in lanes that may be switched off",
        );
    }
    // The same within one block.
    let case = Case::new(
        "%c:vgpr_32 = COPY %v | $vgpr1 = COPY $vgpr0
         %saved:sreg_64 = S_AND_SAVEEXEC_B64 %m, implicit-def $exec, implicit-def $scc, implicit $exec
         %r:sreg_32 = V_READLANE_B32 %c, 5 | %r:sreg_32 = V_READLANE_B32 $vgpr1, 5
         $exec = S_MOV_B64 %saved
         keep %r",
    );
    is_right(&case);
    let late = case.but("$vgpr1 = COPY $vgpr0", "").but("%r:sreg_32", "$vgpr1 = COPY $vgpr0\n%r:sreg_32");
    is_wrong(&late, "in lanes that may be switched off");
}

/// `%k` is dead to llc from its comparison on, but the lanes that wait for another turn read it again.
fn waterfall() -> Case {
    Case::new(
        "%k:vgpr_32 = V_AND_B32_e32 3, %v, implicit $exec | $vgpr1 = V_AND_B32_e32 3, $vgpr0, implicit $exec
         | spill $vgpr0 1
         %all:sreg_64 = S_MOV_B64 $exec
         bb.1:
         | liveins: $vgpr0, $vgpr1
         %first:sreg_32 = V_READFIRSTLANE_B32 %k, implicit $exec | %first:sreg_32 = V_READFIRSTLANE_B32 $vgpr1, implicit $exec
         %same:sreg_64 = V_CMP_EQ_U32_e64 %first, %k, implicit $exec | %same:sreg_64 = V_CMP_EQ_U32_e64 %first, $vgpr1, implicit $exec
         %left:sreg_64 = S_AND_SAVEEXEC_B64 %same, implicit-def $exec, implicit-def $scc, implicit $exec
         bb.2:
         | liveins: $vgpr0
         %r:vgpr_32 = V_ADD_U32_e32 %first, %v, implicit $exec | $vgpr2 = V_ADD_U32_e32 %first, $vgpr0, implicit $exec
         %k:vgpr_32 = IMPLICIT_DEF | $vgpr1 = IMPLICIT_DEF
         $exec = S_XOR_B64_term $exec, %left, implicit-def $scc
         S_CBRANCH_EXECNZ %bb.1, implicit $exec
         bb.3:
         | liveins: $vgpr2
         $exec = S_MOV_B64 %all
         keep %r | keep $vgpr2",
    )
}

#[test]
fn the_head_of_a_waterfall_loop_spares_what_waiting_lanes_need() {
    is_right(&waterfall());
    is_right(&waterfall().but("bb.2:\nliveins: $vgpr0", "bb.2:\nliveins: $vgpr0\n$vgpr1 = mov 0"));
    is_wrong(&waterfall().but("%left:sreg_64", "$vgpr1 = mov 0\n%left:sreg_64"), "reads $vgpr1");
}

#[test]
fn the_body_of_a_waterfall_loop_does_nothing_for_waiting_lanes() {
    // On the graph's own edges, `$vgpr0` is right at each read.
    let copied = waterfall().but("%left:sreg_64", "$vgpr3 = COPY $vgpr0\n%left:sreg_64");
    let copied = copied
        .but("bb.2:\nliveins: $vgpr0", "bb.2:\nliveins: $vgpr3")
        .but("%first, $vgpr0", "%first, $vgpr3");
    let restored = copied.but("$vgpr1 = IMPLICIT_DEF", "$vgpr1 = IMPLICIT_DEF\n$vgpr0 = reload 1");
    is_right(&restored);
    is_wrong(&restored.but("%left:sreg_64", "$vgpr0 = mov 0\n%left:sreg_64"), "holds the constant 0");
}

#[test]
fn lanes_that_leave_a_loop_early_take_the_moves_before_its_exit() {
    let case = Case::new(
        "%done:sreg_64 = S_MOV_B64 0
         %i:vgpr_32 = V_AND_B32_e32 3, %v, implicit $exec | $vgpr1 = V_AND_B32_e32 3, $vgpr0, implicit $exec
         bb.1:
         | liveins: $vgpr0, $vgpr1
         %i:vgpr_32 = V_ADD_U32_e32 1, %i, implicit $exec | $vgpr1 = V_ADD_U32_e32 1, $vgpr1, implicit $exec
         | $vgpr2 = COPY $vgpr0
         %out:sreg_64 = V_CMP_LT_U32_e64 3, %i, implicit $exec | %out:sreg_64 = V_CMP_LT_U32_e64 3, $vgpr1, implicit $exec
         %done:sreg_64 = S_OR_B64 %out, %done, implicit-def $scc
         $exec = S_ANDN2_B64_term $exec, %done, implicit-def $scc
         S_CBRANCH_EXECNZ %bb.1, implicit $exec
         bb.2:
         | liveins: $vgpr0, $vgpr2
         S_NOP 2
         $exec = S_OR_B64 $exec, %done, implicit-def $scc
         keep %v | keep $vgpr2",
    );
    is_right(&case);
    let late = case.but("$vgpr2 = COPY $vgpr0", "").but("S_NOP 2", "S_NOP 2\n$vgpr2 = COPY $vgpr0");
    is_wrong(&late, "in lanes that may be switched off");
}
