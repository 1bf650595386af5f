//! What motion gains, and where it holds back. Rematerialisation is off, so that it cannot stand in.

use bevy_ecs::world::World;
use wavelift::systems::motion::MotionLog;
use wavelift::systems::schedule::{ScheduleOptions, ScheduleSummary};
use wavelift_tests::mir::kernel;

use crate::motion_safety::{END_IF, IF};
use crate::{repeat, scheduled_with};

const START: &str = "bb.0:
    S_NOP 0, implicit-def %p:vreg_64_align2, implicit-def %m:sreg_64_xexec, implicit-def %sum_0:vgpr_32";
const STORE: &str =
    "GLOBAL_STORE_DWORD %p, undef %none:vgpr_32, 0, 0, implicit $exec :: (store (s32), addrspace 1)";
const LOAD: &str = "%x#:vgpr_32 = GLOBAL_LOAD_DWORD %p, #, 0, implicit $exec :: (load (s32), addrspace 1)";

fn run(motion: bool, body: &str) -> World {
    let options = ScheduleOptions { motion, rematerialise: false, ..ScheduleOptions::default() };
    scheduled_with(
        options,
        "gfx90a",
        &kernel(r#""amdgpu-flat-work-group-size"="1,256""#, &format!("{START}\n{body}")),
    )
}

fn waves(world: &World) -> u32 {
    world.resource::<ScheduleSummary>().after.occupancy.waves
}

/// How many instructions moved down, and how many up.
fn moves(world: &World) -> [usize; 2] {
    let log = world.get_resource::<MotionLog>().map_or(&[][..], |log| &log.0);
    [false, true].map(|is_up| log.iter().filter(|record| record.is_up == is_up).count())
}

/// Adds `%x0` and the following up, one after another, and ends the kernel.
fn sum(count: usize) -> String {
    let step = |index| {
        format!("%sum_{}:vgpr_32 = V_ADD_U32_e32 %x{index}, %sum_{index}, implicit $exec\n", index + 1)
    };
    (0..count).map(step).collect::<String>() + &format!("S_ENDPGM 0, implicit %sum_{count}")
}

#[test]
fn arithmetic_goes_up_to_its_loads() {
    let body = format!("{}{IF}\n{STORE}\n{END_IF}\n{}", repeat(150, LOAD), sum(150));
    let (with, without) = (run(true, &body), run(false, &body));
    assert_eq!((waves(&without), moves(&without)), (3, [0, 0]));
    assert_eq!((waves(&with), moves(&with)), (8, [0, 150]));
}

#[test]
fn a_chain_spreads_over_hundreds_of_blocks_and_ends_the_spills() {
    let guarded = |index: usize| {
        let text = format!("%x#:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n{IF}\n{LOAD}\n{END_IF}\n");
        let text = text.replace("bb.2", "bb.@").replace("bb.1", &format!("bb.{}", 2 * index + 1));
        let text = text.replace('@', &(2 * index + 2).to_string()).replace("%e", "%e#").replace("%t", "%t#");
        text.replace('#', &index.to_string())
    };
    let body = (0..600).map(guarded).collect::<String>() + &sum(600);
    assert!(run(false, &body).resource::<ScheduleSummary>().after.registers.vgpr > 600);
    assert_eq!(waves(&run(true, &body)), 8);
}

#[test]
fn loads_go_down_to_readers_that_cannot_move() {
    let load = "%x#:vgpr_32 = DS_READ_B32_gfx9 %sum_0, #, 0, implicit $exec :: (load (s32), addrspace 3)";
    let store = |name| {
        repeat(40, &STORE.replace("%p,", "undef %q:vreg_64_align2,").replace("undef %none:vgpr_32", name))
    };
    let (ballast, stores) = (repeat(40, &LOAD.replace("%x", "%b")) + &store("%b#"), store("%x#"));
    let world = run(
        true,
        &format!("{}{IF}\n{ballast}{END_IF}\n{stores}S_ENDPGM 0, implicit %sum_0", repeat(40, load)),
    );
    assert_eq!(waves(&world), 8);
    assert!(matches!(moves(&world), [18..=24, 0]), "no more should move than it takes: {:?}", moves(&world));
}

#[test]
fn nothing_moves_without_a_wave_to_gain() {
    let roomy = format!("{}{IF}\n{STORE}\n{END_IF}\n{}", repeat(40, LOAD), sum(40));
    assert_eq!(moves(&run(true, &roomy)), [0, 0]);
    let ballast = repeat(200, "S_NOP 0, implicit-def %b#:vgpr_32") + &repeat(200, "S_NOP 0, implicit %b#");
    let hopeless = format!("{}{IF}\n{ballast}{END_IF}\n{}", repeat(40, LOAD), sum(40));
    assert_eq!(moves(&run(true, &hopeless)), [0, 0]);
}

#[test]
fn comparisons_move_up_only_as_far_as_scalars_have_room() {
    let tests =
        repeat(100, "%c#:sreg_64_xexec = V_CMP_LT_U32_e64 9, %x#, implicit $exec\nS_NOP 0, implicit %c#");
    let world = run(true, &format!("{}{IF}\n{STORE}\n{END_IF}\n{tests}S_ENDPGM 0", repeat(100, LOAD)));
    let after = world.resource::<ScheduleSummary>().after;
    assert!(after.occupancy.waves > 4 && after.registers.sgpr <= 96, "{after:?}");
}
