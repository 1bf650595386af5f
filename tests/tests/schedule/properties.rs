//! Properties of the analyses and the scheduler, on generated functions.

use proptest::prelude::*;
use wavelift::components::ReadFunction;
use wavelift::components::target::RegisterCounts;
use wavelift::mir::{Module, write_function};
use wavelift::systems::analysis::refresh;
use wavelift::systems::check::{Snapshot, compare};
use wavelift::systems::pressure::{function_peak, max_pressure, pressure_at_instructions};
use wavelift::systems::reorder::{drop_kill_flags, set_order};
use wavelift::systems::schedule::{Effort, ScheduleOptions};
use wavelift::{Pipeline, Worker};
use wavelift_tests::generate::{Recipe, recipes};
use wavelift_tests::llvm;
use wavelift_tests::mir::{options, printed_instructions};

use crate::{Dice, analysed, regions, scheduled_with, seeded};

/// The file that `world` was read from, with the function as it is now.
pub fn rewritten(text: &str, world: &bevy_ecs::world::World) -> String {
    Module::parse(text.to_owned())
        .expect("it was read before")
        .splice([write_function(world).as_str()])
        .concat()
}

/// The pressure before and at each instruction.
pub fn profile(world: &bevy_ecs::world::World) -> Vec<(RegisterCounts, RegisterCounts)> {
    pressure_at_instructions(world).iter().map(|row| (row.before, row.at)).collect()
}

fn shuffled(recipe: Recipe, seed: u64) -> bevy_ecs::world::World {
    let (mut world, mut dice) = (analysed(recipe.gpu, &recipe.text()), Dice(seed));
    drop_kill_flags(&mut world);
    for region in regions(&world) {
        let order = dice.order(&world, region);
        set_order(&mut world, region, order);
    }
    refresh(&mut world);
    world
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_topological_order_passes_the_checker(recipe in recipes(60), seed: u64) {
        let before = Snapshot::of(&analysed(recipe.gpu, &recipe.text()));
        prop_assert_eq!(compare(&before, &Snapshot::of(&shuffled(recipe, seed))).err().map(|fault| fault.to_string()), None);
    }

    #[test]
    fn pressure_after_reordering_equals_a_fresh_computation(recipe in recipes(60), seed: u64) {
        let world = shuffled(recipe, seed);
        let fresh = analysed(recipe.gpu, &rewritten(&recipe.text(), &world));
        prop_assert_eq!(profile(&world), profile(&fresh));
        prop_assert_eq!(RegisterCounts::from(function_peak(&world)), max_pressure(&fresh));
    }

    #[test]
    fn pressure_after_scheduling_equals_a_fresh_computation(recipe in recipes(80), is_deep: bool) {
        let effort = if is_deep { Effort::High } else { Effort::Normal };
        let world = scheduled_with(ScheduleOptions { effort, ..ScheduleOptions::default() }, recipe.gpu, &recipe.text());
        let fresh = analysed(recipe.gpu, &rewritten(&recipe.text(), &world));
        prop_assert_eq!(profile(&world), profile(&fresh));
        prop_assert_eq!(RegisterCounts::from(function_peak(&world)), max_pressure(&fresh));
    }

    #[test]
    fn debug_values_change_no_order(recipe in recipes(60)) {
        let code = |recipe: Recipe| {
            let mut lines = printed_instructions(&scheduled_with(ScheduleOptions::default(), recipe.gpu, &recipe.text()));
            lines.retain(|line| !line.starts_with("DBG_"));
            lines
        };
        prop_assert_eq!(code(recipe), code(recipe.with_debug_values()));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_verifies_scheduled_and_shuffled_functions() {
    let verify =
        |gpu, mir: &str| llvm::llc(gpu, &["-x=mir", "-run-pass=liveintervals", "-verify-machineinstrs"], mir);
    let mut verified = 0;
    for seed in 0..60 {
        let recipe = Recipe::new(seed, 60).with_debug_values();
        let text = recipe.text();
        // The generator sometimes uses one register for two unconnected values, which llc's own passes never do.
        let is_connected = verify(recipe.gpu, &text).is_ok();
        verified += u32::from(is_connected);
        for world in [shuffled(recipe, seed), scheduled_with(ScheduleOptions::default(), recipe.gpu, &text)] {
            let mir = rewritten(&text, &world);
            let result = if is_connected { verify(recipe.gpu, &mir) } else { llvm::finish(recipe.gpu, &mir) };
            result.unwrap_or_else(|error| panic!("{recipe:?}: {error}"));
        }
    }
    assert!(verified >= 30, "only {verified} functions could be verified with their live intervals");
}

#[test]
fn a_reused_world_gives_what_a_fresh_one_does() {
    let mut worker = Worker::new(Pipeline::schedule(ScheduleOptions::default()));
    for seed in 0..60 {
        let recipe = Recipe::new(seed, 10 + 7 * (seed as usize % 9));
        let module = Module::parse(recipe.text()).expect("generated MIR is valid");
        let reused =
            worker.run(|world| module.load(0, &options(recipe.gpu), world)).expect("generated MIR is valid");
        let fresh = scheduled_with(ScheduleOptions::default(), recipe.gpu, &recipe.text());
        assert_eq!(write_function(reused), write_function(&fresh), "{recipe:?}");
        assert_eq!(reused.instructions().count(), fresh.instructions().count());
    }
}
