//! The program's scheduling hints hold.

use bevy_ecs::world::World;
use wavelift::components::Diagnostics;
use wavelift::systems::schedule::ScheduleSummary;

use crate::{find, scheduled};

const LOAD: &str =
    "GLOBAL_LOAD_DWORD undef %p:vreg_64_align2, 0, 0, implicit $exec :: (load (s32), addrspace 1)";

/// Two loads with their uses, of which the second would be issued early but for `hint`.
fn around(hint: &str) -> World {
    let body = format!(
        "bb.0:\n%0:vgpr_32 = {LOAD}\n%1:vgpr_32 = V_NOT_B32_e32 %0, implicit $exec\n{hint}
        %2:vgpr_32 = {LOAD}\n%3:vgpr_32 = V_NOT_B32_e32 %2, implicit $exec\nS_ENDPGM 0, implicit %1, implicit %3"
    );
    scheduled("gfx90a", "", &body)
}

fn is_hoisted(world: &World) -> bool {
    find(world, "%2:").0 < find(world, "%1:").0
}

#[test]
fn only_what_a_barrier_names_crosses_it() {
    let cases = [
        ("", true),
        ("SCHED_BARRIER 0", false),
        ("S_SETPRIO 1", false),
        ("SCHED_BARRIER 4", false),
        ("SCHED_BARRIER 64", false),
        ("SCHED_BARRIER 2", true),
        ("SCHED_BARRIER 16", true),
        ("SCHED_BARRIER 32", true),
    ];
    for (hint, crosses) in cases {
        assert_eq!(is_hoisted(&around(hint)), crosses, "{hint}");
    }
}

#[test]
fn a_region_with_iglp_opt_keeps_its_order_and_says_so() {
    let world = around("IGLP_OPT 0");
    assert!(!is_hoisted(&world));
    assert_eq!(world.resource::<ScheduleSummary>().iglp_regions, 1);
    assert!(world.resource::<Diagnostics>().0[0].message.contains("IGLP_OPT"));
}
