//! Tries an edit under a checkpoint, measures it, and rolls it back.

use wavelift::Pipeline;
use wavelift::bevy_ecs::prelude::*;
use wavelift::components::ReadFunction;
use wavelift::mir::{Module, ReadOptions, write_function};
use wavelift::systems::analysis;
use wavelift::systems::checkpoint::Checkpoint;
use wavelift::systems::edit::EditFunction;
use wavelift::systems::pressure::max_pressure;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = Module::parse(include_str!("kernels/mir/blur.gfx942.mir").to_owned())?;
    let mut world = World::new();
    module.load(0, &ReadOptions::default(), &mut world)?;
    Pipeline::dag().run(&mut world);
    let (text, pressure) = (write_function(&world), max_pressure(&world));
    println!("as it is:          {} VGPRs", pressure.vgpr);

    // What would the kernel need if it fetched nothing?
    let checkpoint = Checkpoint::begin(&mut world);
    let is_fetch = |&instruction: &Entity| world.opcode(instruction).name().starts_with("GLOBAL_LOAD");
    for fetch in world.instructions().filter(is_fetch).collect::<Vec<_>>() {
        world.remove(fetch);
    }
    analysis::refresh(&mut world);
    println!("without its loads: {} VGPRs", max_pressure(&world).vgpr);
    assert!(max_pressure(&world).vgpr < pressure.vgpr);

    // The analyses come back with the code, so they need no refresh.
    checkpoint.roll_back(&mut world);
    println!("rolled back:       {} VGPRs", max_pressure(&world).vgpr);
    assert_eq!((write_function(&world), max_pressure(&world)), (text, pressure));
    Ok(())
}
