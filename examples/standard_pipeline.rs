//! Schedules one file with the standard pipeline.

use wavelift::mir::{Module, ReadOptions};
use wavelift::systems::schedule::{ScheduleOptions, ScheduleSummary};
use wavelift::{Engine, Pipeline};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = Module::parse(include_str!("kernels/mir/blur.gfx942.mir").to_owned())?;
    let engine = Engine::new(Pipeline::schedule(ScheduleOptions::default()), ReadOptions::default());

    // The closure sees each function's world when its pipeline is done.
    let optimised = engine.optimise_with(&module, |world| *world.resource::<ScheduleSummary>())?;
    for function in &optimised.functions {
        let ScheduleSummary { before, after, .. } = function.value;
        println!(
            "{}: {} waves before, {} after",
            function.name, before.occupancy.waves, after.occupancy.waves
        );
        assert!(!function.is_rejected() && after.occupancy.waves > before.occupancy.waves);
    }
    println!("the new MIR has {} lines", optimised.text(&module).lines().count());
    Ok(())
}
