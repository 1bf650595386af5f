//! Faults in the order of register reads and writes, in flags, and in the instructions themselves.

use wavelift::Pipeline;
use wavelift::bevy_ecs::world::World;
use wavelift::components::{Diagnostics, Operand, ReadFunction, Severity, Text};
use wavelift::systems::check::{Side, check_function, remember_function};
use wavelift::systems::edit::EditFunction;
use wavelift_tests::mir;

use crate::{accepts, check, kernel, may_swap, must_not_swap, rejects};

const ONE: &str = "%a:vgpr_32 = V_MOV_B32_e32 1, implicit $exec";
const TWO: &str = "%a:vgpr_32 = V_MOV_B32_e32 2, implicit $exec";
const SUM: &str = "%b:vgpr_32 = V_ADD_U32_e32 %a, %v, implicit $exec";
const OTHER: &str = "%c:vgpr_32 = V_NOT_B32_e32 %w, implicit $exec";
const LOW: &str = "undef %x.sub0:vreg_64_align2 = V_MOV_B32_e32 1, implicit $exec";
const HIGH: &str = "%x.sub1:vreg_64_align2 = V_MOV_B32_e32 2, implicit $exec";
const COMPARE: &str = "S_CMP_EQ_U32 %s, 0, implicit-def $scc";
const SELECT: &str = "%t:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc";
const CLOBBER: &str = "%u:sreg_32 = S_ADD_I32 %s, 1, implicit-def dead $scc";
const KEEP_SCALARS: &str = "%y:vgpr_32 = COPY %t\nkeep %y\n%z:vgpr_32 = COPY %u\nkeep %z";

#[test]
fn data() {
    must_not_swap(
        &[ONE, SUM, "keep %b"],
        0,
        "`%b = V_ADD_U32_e32` in bb.0 reads %a, which should hold the result",
    );
    may_swap(&[ONE, OTHER, SUM, "keep %b", "keep %c"], 0);
    // llc would refuse this too, though nothing needs the sum.
    must_not_swap(&[ONE, SUM], 0, "holds an undefined value");
}

#[test]
fn anti_and_output() {
    must_not_swap(&[ONE, SUM, TWO, "keep %a", "keep %b"], 1, "V_MOV_B32_e32");
    must_not_swap(&[ONE, TWO, "keep %a"], 0, "V_MOV_B32_e32");
    may_swap(&[ONE, SUM, "keep %a", "keep %b"], 1);
}

#[test]
fn lanes() {
    let again = "%x.sub1:vreg_64_align2 = V_NOT_B32_e32 %v, implicit $exec";
    may_swap(&[LOW, HIGH, "keep %x.sub0", again, "keep64 %x"], 2);
    must_not_swap(&[LOW, HIGH, "keep %x.sub1", again, "keep64 %x"], 2, "reads %x.sub1");
    must_not_swap(&[LOW, HIGH, "keep64 %x", again, "keep64 %x"], 2, "reads %x,");
    let load = "%x:vreg_64_align2 = DS_READ_B64_gfx9 %v, 0, 0, implicit $exec :: (load (s64), addrspace 3)";
    rejects(&[load, "keep %x.sub0"], &[load, "keep %x.sub1"], "another part of it");
}

#[test]
fn halves_of_a_dword() {
    let low = "undef %x.lo16:vgpr_32 = COPY %v.lo16";
    let (high, again) = ("%x.hi16:vgpr_32 = COPY %w.lo16", "%x.hi16:vgpr_32 = COPY %w.hi16");
    may_swap(&[low, high, "keep %x.lo16", again, "keep %x"], 2);
    must_not_swap(&[low, high, "keep %x.hi16", again, "keep %x"], 2, "reads %w.hi16");
}

#[test]
fn physical_units() {
    must_not_swap(&[COMPARE, SELECT, CLOBBER, KEEP_SCALARS], 1, "reads $scc");
    must_not_swap(&[CLOBBER, COMPARE, SELECT, KEEP_SCALARS], 0, "reads $scc");
    may_swap(&["%t:sreg_32 = S_NOT_B32 %s, implicit-def dead $scc", CLOBBER, KEEP_SCALARS], 0);
    let pick = "%a:vgpr_32 = V_CNDMASK_B32_e32 0, %v, implicit $vcc, implicit $exec";
    must_not_swap(&["$vcc = COPY %m", pick, "$vcc_hi = COPY %s", "keep %a"], 1, "reads $vcc");
    may_swap(&["$vcc = COPY %m", "%a:vgpr_32 = COPY $vcc_lo", "$vcc_hi = COPY %s", "keep %a"], 1);
    must_not_swap(&["$m0 = S_MOV_B32 1", "$m0 = S_MOV_B32 2"], 0, "both write $m0");
}

#[test]
fn exec() {
    let narrow = "$exec = S_AND_B64 $exec, %m, implicit-def dead $scc";
    let (save, restore) = ("%e:sreg_64 = COPY $exec", "$exec = S_MOV_B64 %e");
    must_not_swap(&[save, ONE, narrow, restore, "keep %a"], 1, "may lack lanes");
    must_not_swap(&["keep %v", narrow], 0, "crossed a scheduling boundary");
    must_not_swap(&[save, narrow, restore], 0, "reads $exec");
    may_swap(&[save, ONE, narrow, restore, "keep %a"], 0);
}

#[test]
fn mode() {
    let round = "S_ROUND_MODE 3, implicit-def $mode, implicit $mode";
    let product = "%a:vgpr_32 = nofpexcept V_MUL_F32_e32 %v, %w, implicit $mode, implicit $exec";
    must_not_swap(&[product, round, "keep %a"], 0, "reads $mode");
    may_swap(&[ONE, round, "keep %a"], 0);
}

#[test]
fn live_outs() {
    let next = "bb.1:\nliveins: $scc";
    must_not_swap(&[CLOBBER, COMPARE, next, SELECT, KEEP_SCALARS], 0, "reads $scc");
    must_not_swap(&[ONE, TWO, "bb.1:", "keep %a"], 0, "V_MOV_B32_e32");
    may_swap(&[ONE, OTHER, "bb.1:", "keep %a", "keep %c"], 0);
}

#[test]
fn values_carried_round_a_loop() {
    let step = "%a:vgpr_32 = V_ADD_U32_e32 1, %a, implicit $exec";
    let end = "S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:";
    must_not_swap(&[ONE, "bb.1:", "keep %a", step, end], 2, "should hold the value on entry to bb.1");
    rejects(&[ONE, "bb.1:", "keep %a", step, end], &[ONE, "bb.1:", "keep %a", end], "reads %a");
    may_swap(&[ONE, "bb.1:", "keep %v", step, end, "keep %a"], 2);
}

#[test]
fn undef_flags() {
    let (low, high) = (LOW.trim_start_matches("undef "), &format!("undef {HIGH}"));
    accepts(&[LOW, HIGH, "keep64 %x"], &[high, low, "keep64 %x"]);
    rejects(&[LOW, HIGH, "keep64 %x"], &[LOW, high, "keep64 %x"], "holds an undefined value");
    rejects(&[LOW, HIGH, "keep64 %x"], &[HIGH, low, "keep64 %x"], "lacks `undef`");
    rejects(&[ONE, "keep %a"], &[ONE, "keep undef %a"], "holds an undefined value");
    // A lane that was undefined may hold anything.
    accepts(&[LOW, "keep64 %x", HIGH], &[LOW, HIGH, "keep64 %x"]);
}

#[test]
fn killed_flags() {
    let before = [ONE, SUM, "keep killed %a", "keep %b"];
    must_not_swap(&before, 1, "marks it `killed`");
    accepts(&before, &[ONE, "keep %a", &SUM.replace("%a", "killed %a"), "keep %b"]);
    let reads = ["keep killed %x.sub0", "keep %x.sub1"];
    rejects(&[LOW, HIGH, "keep %x.sub0", reads[1]], &[LOW, HIGH, reads[0], reads[1]], "`killed`");
    let last = "%u:sreg_32 = S_CSELECT_B32 3, 4, implicit killed $scc";
    must_not_swap(&[COMPARE, SELECT, last, KEEP_SCALARS], 1, "marks it `killed`");
    let end = "S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:";
    rejects(&[ONE, "bb.1:", "keep %a", end], &[ONE, "bb.1:", "keep killed %a", end], "marks it `killed`");
}

#[test]
fn dead_flags() {
    rejects(&[ONE, "keep %a"], &[&format!("dead {ONE}"), "keep %a"], "marks it `dead`");
    let dead = COMPARE.replace("$scc", "dead $scc");
    rejects(&[CLOBBER, COMPARE, SELECT, KEEP_SCALARS], &[CLOBBER, &dead, SELECT, KEEP_SCALARS], "`dead`");
    accepts(&[ONE, "keep %v"], &[&format!("dead {ONE}"), "keep %v"]);
}

#[test]
fn wrong_flags_of_the_input_are_excused() {
    may_swap(&[&format!("dead {ONE}"), OTHER, "keep %a", "keep %c"], 0);
    may_swap(&[ONE, OTHER, "keep killed %a", "keep %a", "keep %c"], 0);
    accepts(&[ONE, "keep killed %a", "keep %a"], &[ONE, "keep %a", "keep %a"]);
}

#[test]
fn changed_instructions() {
    rejects(&[ONE, "keep %a"], &[TWO, "keep %a"], "`%a = V_MOV_B32_e32` in bb.0 has another operand 1");
    rejects(&[ONE, SUM, "keep %b"], &[ONE, &SUM.replace("= ", "= nuw "), "keep %b"], "other flags");
    rejects(&[ONE, SUM, "keep %b"], &[ONE, &SUM.replace("ADD", "SUB"), "keep %b"], "V_SUB_U32_e32");
    rejects(&["S_SLEEP 1"], &["S_SLEEP 2"], "has another operand 0");
    rejects(&["bb.1:"], &[], "has 1 blocks, but had 2");
    rejects(&["bb.1:", "bb.2:"], &["bb.1:\nsuccessors: %bb.1", "bb.2:"], "other successors");
}

#[test]
fn lost_and_duplicated_effects() {
    rejects(&["keep %v", "keep %w"], &["keep %v"], "is missing");
    rejects(&["keep %v"], &["keep %v", "keep %v"], "is new");
    rejects(&["S_BARRIER", "keep %v"], &["keep %v"], "`S_BARRIER` in bb.0 is missing");
    rejects(
        &["keep %v", "S_SETPRIO 1", "keep %w"],
        &["keep %v", "keep %w"],
        "`S_SETPRIO` in bb.0 is missing",
    );
    assert_eq!(check(&["S_BARRIER"], &[]).map_err(|violation| violation.side), Err(Side::Before));
    accepts(&[ONE, "keep %v"], &["keep %v"]);
}

#[test]
fn nothing_follows_a_terminator() {
    must_not_swap(&[ONE, "S_BRANCH %bb.1", "bb.1:\nsuccessors:", "keep %a"], 0, "after a terminator");
}

#[test]
fn debug_instructions_are_ignored() {
    accepts(&[ONE, "DBG_VALUE %a, $noreg", "keep %a"], &["DBG_VALUE $noreg, $noreg", ONE, "keep %a"]);
}

#[test]
fn a_pipeline_rejects_a_faulty_step_at_its_line() {
    let spoil = |world: &mut World| {
        let one = world.instructions().nth(6).expect("the prelude has six instructions");
        world.set_operand(one, 1, Operand::Immediate(3));
    };
    let start = Pipeline::none().then("remember", remember_function);
    let text = kernel(&[ONE, "keep %a"]);
    assert_eq!(mir::optimise(start.clone().then("check", check_function), "gfx90a", &text), text);

    let mut world = mir::load("gfx90a", &text);
    start.then("spoil", spoil).then("check", check_function).run(&mut world);
    let [diagnostic] = &world.resource::<Diagnostics>().0[..] else { panic!("one fault was planted") };
    assert_eq!(diagnostic.severity, Severity::Rejected);
    assert_eq!(&world.resource::<Text>()[diagnostic.position], ONE);
}

#[test]
fn registers_may_be_renumbered() {
    let load = |result: &str, address: &str| {
        format!(
            "{result}:vgpr_32 = DS_READ_B32_gfx9 {address}, 0, 0, implicit $exec :: (load (s32), addrspace 3)"
        )
    };
    let (first, second) = (OTHER.replace("%c", "%1"), ONE.replace("%a", "%2"));
    let before = [&first, &second, &load("%3", "%1"), &load("%4", "%2"), "keep %3", "keep %4"];
    let (first, second) = (OTHER.replace("%c", "%2"), ONE.replace("%a", "%1"));
    let loads = [load("%3", "%1"), load("%4", "%2")].join("\n");
    accepts(&before, &[&second, &first, &loads, "keep %4", "keep %3"]);
    rejects(&before, &[&second, &first, &loads, "keep %3", "keep %4"], "GLOBAL_STORE_DWORD_SADDR");
}
