//! What motion must leave alone. Each refusal has a twin that moves.

use bevy_ecs::world::World;
use wavelift::components::Pressure;
use wavelift::systems::analysis::refresh;
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::checkpoint::Checkpoint;
use wavelift::systems::motion::{MotionLog, Plan};
use wavelift::systems::reorder::drop_kill_flags;
use wavelift::systems::verify::verify;
use wavelift_tests::generate::Recipe;
use wavelift_tests::interpreter::{Inputs, agree_on};
use wavelift_tests::llvm;
use wavelift_tests::mir::{kernel, load, printed_instructions};

use crate::properties::rewritten;
use crate::{analysed, find};

/// `%a` and `%b` are read only where a case says so, and the others live throughout.
const START: &str = "bb.0:
    S_NOP 0, implicit-def %v:vgpr_32, implicit-def %s:sreg_32, implicit-def %m:sreg_64_xexec
    S_NOP 0, implicit-def %a:vgpr_32, implicit-def %b:vgpr_32";
const END: &str = "S_ENDPGM 0, implicit %v, implicit %s, implicit %m";
const SUM: &str = "%x:vgpr_32 = V_ADD_U32_e32 %a, %b, implicit $exec";
const LOAD: &str = "%x:vgpr_32 = DS_READ_B32_gfx9 %v, 0, 0, implicit $exec :: (load (s32), addrspace 3)";
const KEEP: &str =
    "GLOBAL_STORE_DWORD undef %p:vreg_64_align2, %x, 0, 0, implicit $exec :: (store (s32), addrspace 1)";
pub const IF: &str = "%e:sreg_64 = COPY $exec, implicit-def $exec
    %t:sreg_64 = S_AND_B64 %e, %m, implicit-def dead $scc
    $exec = S_MOV_B64_term %t
    S_CBRANCH_EXECZ %bb.2, implicit $exec
    bb.1:";
pub const END_IF: &str = "bb.2:\n$exec = S_OR_B64 $exec, %e, implicit-def $scc";
const BRANCH: &str = "S_CMP_LT_U32 %s, 9, implicit-def $scc\nS_CBRANCH_SCC1 %bb.2, implicit $scc\nbb.1:";
const REPEAT: &str = "S_CMP_LT_U32 %s, 9, implicit-def $scc\nS_CBRANCH_SCC1 %bb.1, implicit $scc\nbb.2:";

/// Makes every move that frees a register, and has the checker prove the result.
#[track_caller]
fn move_all(world: &mut World) {
    let before = Snapshot::of(world);
    Plan::new(world, Pressure::ZERO).apply(world);
    verify(world).unwrap_or_else(|broken| panic!("{broken}"));
    compare(&before, &Snapshot::of(world)).unwrap_or_else(|fault| panic!("{fault}"));
}

#[track_caller]
fn moved(lines: &[&str]) -> World {
    let mut world = analysed("gfx90a", &kernel("", &format!("{START}\n{}\n{END}", lines.join("\n"))));
    move_all(&mut world);
    world
}

/// The block that the first write of `%x` ends in.
#[track_caller]
fn block_of_x(lines: &[&str]) -> u32 {
    use wavelift::components::ReadFunction;
    let world = moved(lines);
    world.block_number(world.order().block(*world.component(find(&world, "%x:").1)))
}

#[test]
fn a_value_moves_up_past_a_branch_or_a_loop_but_not_out_of_its_own() {
    assert_eq!(block_of_x(&[IF, END_IF, SUM, KEEP]), 0);
    assert_eq!(block_of_x(&["bb.1:", REPEAT, SUM, KEEP]), 0);
    assert_eq!(block_of_x(&["bb.1:", SUM, KEEP, REPEAT]), 1);
    assert_eq!(
        block_of_x(&["bb.1:\nS_NOP 0\nbb.3:", SUM, KEEP, REPEAT]),
        3,
        "its operands live around the loop"
    );
}

#[test]
fn it_runs_in_more_lanes_only_if_it_is_read_lane_by_lane() {
    let across = "%n:sreg_32 = V_READLANE_B32 %x, 5\nS_NOP 0, implicit %n";
    assert_eq!(block_of_x(&[IF, SUM, KEEP, END_IF]), 0);
    assert_eq!(block_of_x(&[IF, SUM, across, END_IF]), 1);
    assert_eq!(block_of_x(&[IF, END_IF, SUM, across]), 0);
    assert_eq!(block_of_x(&[IF, &END_IF.replace("%e", "%m"), SUM, KEEP]), 2, "the join may add lanes");
}

#[test]
fn a_register_that_stands_for_a_phi_is_written_on_the_same_paths() {
    let (first, update) =
        ("S_NOP 0, implicit-def %y:vgpr_32", "%y:vgpr_32 = V_ADD3_U32_e64 %a, %b, %y, implicit $exec");
    let moves =
        |lines: &[&str]| moved(&[lines, &["S_NOP 0, implicit %y"]].concat()).resource::<MotionLog>().0.len();
    assert_eq!(moves(&[first, IF, update, END_IF]), 0);
    assert_eq!(moves(&[first, BRANCH, update, "bb.2:"]), 0);
    assert_eq!(moves(&[first, IF, "S_NOP 0, implicit %y", END_IF, update]), 0);
    assert_eq!(moves(&[first, IF, END_IF, update]), 1);
}

#[test]
fn operands_mode_and_hints_are_not_passed() {
    let float = "%x:vgpr_32 = nofpexcept V_ADD_F32_e32 %a, %b, implicit $mode, implicit $exec";
    let rounding = "S_SETREG_IMM32_B32_mode 1, 2049, implicit-def $mode, implicit $mode";
    assert_eq!(block_of_x(&[BRANCH, "bb.2:", float, KEEP]), 0);
    assert_eq!(block_of_x(&[BRANCH, rounding, "bb.2:", float, KEEP]), 2);
    assert_eq!(block_of_x(&[BRANCH, rounding, "bb.2:", SUM, KEEP]), 0);
    assert_eq!(block_of_x(&[BRANCH, "SCHED_BARRIER 0", "bb.2:", SUM, KEEP]), 2);
    assert_eq!(block_of_x(&[BRANCH, "S_NOP 0, implicit %a, implicit-def %a", "bb.2:", SUM, KEEP]), 2);
}

#[test]
fn nothing_convergent_or_trapping_moves() {
    let definitions = [
        "%x:vgpr_32 = V_ADD_F32_e32 %a, %b, implicit $mode, implicit $exec",
        "%x:vgpr_32 = DS_BPERMUTE_B32 %a, %b, 0, implicit $exec",
        "%x:vgpr_32 = V_CNDMASK_B32_e32 %a, %b, implicit undef $vcc, implicit-def $m0, implicit $exec",
    ];
    for definition in definitions {
        assert_eq!(block_of_x(&[BRANCH, "bb.2:", definition, KEEP]), 2, "{definition}");
    }
}

#[test]
fn a_live_scc_is_not_overwritten() {
    let inputs = "S_NOP 0, implicit-def %c:sreg_32, implicit-def %d:sreg_32";
    let (sum, used) = ("%x:sreg_32 = S_XOR_B32 %c, %d, implicit-def dead $scc", "S_NOP 0, implicit %x");
    assert_eq!(block_of_x(&[inputs, IF, END_IF, sum, used]), 0);
    assert_eq!(block_of_x(&[inputs, BRANCH, "bb.2:", sum, used]), 2);
}

#[test]
fn a_load_moves_down_only_past_what_cannot_change_it() {
    let write = "DS_WRITE_B32_gfx9 %v, %v, 0, 0, implicit $exec :: (store (s32), addrspace 3)";
    assert_eq!(block_of_x(&[LOAD, IF, &KEEP.replace("%x", "%v"), END_IF, KEEP]), 2);
    for obstacle in [write, "ATOMIC_FENCE 6, 1", "S_BARRIER"] {
        assert_eq!(block_of_x(&[LOAD, IF, obstacle, END_IF, KEEP]), 0, "{obstacle}");
    }
    assert_eq!(block_of_x(&[&LOAD.replace("(load", "(volatile load"), IF, END_IF, KEEP]), 0);
    assert_eq!(block_of_x(&[LOAD, "bb.1:", KEEP, REPEAT]), 0);
}

#[test]
fn a_load_moves_up_only_to_where_it_would_have_run() {
    let address = "undef %q.sub0:vreg_64_align2 = COPY %a\n%q.sub1:vreg_64_align2 = COPY %b";
    let load = "%x:vgpr_32 = GLOBAL_LOAD_DWORD %q, 0, 0, implicit $exec :: (load (s32), addrspace 1)";
    assert_eq!(block_of_x(&[address, IF, END_IF, load, KEEP]), 0);
    assert_eq!(block_of_x(&[address, IF, load, KEEP, END_IF]), 1);
    assert_eq!(block_of_x(&[address, BRANCH, load, KEEP, "bb.2:"]), 1);
    assert_eq!(block_of_x(&[address, BRANCH, "S_ENDPGM 0\nbb.2:", load, KEEP]), 2);
}

#[test]
fn nothing_goes_before_the_write_that_opens_a_block_or_into_whole_wave_code() {
    let constant = "%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec";
    let world = moved(&[constant, IF, END_IF, KEEP]);
    assert_eq!(find(&world, "%x:").0, find(&world, "$exec = S_OR").0 + 1);
    let whole = "%w:vgpr_32 = STRICT_WWM %v, implicit $exec\nS_NOP 0, implicit %w";
    assert_eq!(block_of_x(&[constant, IF, END_IF, KEEP, whole]), 0);
}

#[test]
fn a_variable_loses_its_location_where_its_value_has_moved_away() {
    let (constant, debug) = ("%x:vgpr_32 = V_MOV_B32_e32 1, implicit $exec", "DBG_VALUE %x, $noreg");
    let code = printed_instructions(&moved(&[constant, debug, IF, END_IF, KEEP, debug]));
    let debug: Vec<_> = code.iter().filter(|line| line.starts_with("DBG_VALUE")).collect();
    assert_eq!(debug, ["DBG_VALUE $noreg, $noreg", "DBG_VALUE %x, $noreg"]);
}

fn generated(recipe: Recipe) -> World {
    let mut world = analysed(recipe.gpu, &recipe.text());
    drop_kill_flags(&mut world);
    refresh(&mut world);
    world
}

/// `WAVELIFT_SEEDS` asks for more.
fn recipes(count: u64) -> impl Iterator<Item = Recipe> {
    let count = std::env::var("WAVELIFT_SEEDS").map_or(count, |seeds| seeds.parse().expect("it is a number"));
    (0..count).map(|seed| Recipe::misplaced(seed, 20 + 10 * (seed as usize % 8)))
}

#[test]
fn generated_kernels_agree_after_every_move_that_frees_a_register() {
    // Up and down, of computations and of loads.
    let mut counts = [[0; 2]; 2];
    for recipe in recipes(150) {
        let (text, mut world) = (recipe.text(), generated(recipe));
        (0..2).for_each(|_| move_all(&mut world));
        for record in &world.resource::<MotionLog>().0 {
            let line = &text[record.instruction.start as usize..record.instruction.end as usize];
            counts[usize::from(line.contains("load"))][usize::from(record.is_up)] += 1;
        }
        for (is_launch, exec) in
            [(true, u64::MAX), (false, recipe.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)]
        {
            let inputs = Inputs { is_launch, ..Inputs::seeded(recipe.seed).with_exec(exec) };
            assert_eq!(agree_on(&load(recipe.gpu, &text), &world, &inputs), Ok(()), "{recipe:?}");
        }
    }
    println!("computations {:?} and loads {:?} moved down and up", counts[0], counts[1]);
    assert!(
        counts[0].iter().all(|&count| count > 500) && counts[1][0] > 100 && counts[1][1] > 0,
        "{counts:?}"
    );
}

#[test]
fn a_rollback_undoes_the_moves_and_their_log() {
    for recipe in recipes(10) {
        let mut world = generated(recipe.with_debug_values());
        let (before, checkpoint) = (printed_instructions(&world), Checkpoint::begin(&mut world));
        move_all(&mut world);
        checkpoint.roll_back(&mut world);
        verify(&mut world).unwrap_or_else(|broken| panic!("{broken}"));
        assert_eq!((printed_instructions(&world), world.get_resource::<MotionLog>()), (before, None));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_verifies_generated_kernels_after_motion() {
    let verify =
        |gpu, mir: &str| llvm::llc(gpu, &["-x=mir", "-run-pass=liveintervals", "-verify-machineinstrs"], mir);
    let mut verified = 0;
    for recipe in recipes(40).map(Recipe::with_debug_values).filter(|it| verify(it.gpu, &it.text()).is_ok()) {
        let mut world = generated(recipe);
        move_all(&mut world);
        for world in [world, crate::scheduled_with(Default::default(), recipe.gpu, &recipe.text())] {
            verify(recipe.gpu, &rewritten(&recipe.text(), &world))
                .unwrap_or_else(|error| panic!("{recipe:?}: {error}"));
        }
        verified += 1;
    }
    assert!(verified >= 15, "only {verified} kernels were valid to begin with");
}
