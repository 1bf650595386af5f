//! Taking figures from a function's world.

use bevy_ecs::prelude::*;
use wavelift_components::target::{KernelAttributes, Limits, opcode};
use wavelift_components::{Instruction, ReadFunction};

use super::Pressure;

/// What is kept of a function's world for statistics and for the llc driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    /// The GPU.
    pub gpu: &'static str,
    /// How many instructions there are now.
    pub instructions: usize,
    /// The pressure before the pipeline, if that measured it.
    pub before: Option<Pressure>,
    /// The pressure after the pipeline, if that measured it.
    pub after: Option<Pressure>,
    /// The occupancy with the fewest registers.
    pub max_waves: u32,
    /// Whether the function makes calls.
    pub has_calls: bool,
    /// Whether it asks for one of llc's ready-made instruction pipelines.
    pub has_iglp_opt: bool,
}

impl Measurement {
    /// Measures a function whose pipeline is done.
    pub fn take(world: &mut World) -> Self {
        let attributes: &KernelAttributes = world.resource();
        let limits = Limits::new(world.target(), attributes);
        Self {
            gpu: world.target().gpu(),
            instructions: world.instructions().count(),
            before: None,
            after: None,
            max_waves: limits.max_waves(),
            has_calls: attributes.has_calls,
            has_iglp_opt: (world.query::<&Instruction>().iter(world))
                .any(|instruction| instruction.opcode == opcode!("IGLP_OPT")),
        }
    }
}
