//! Register pressure.
//!
//! There are two ways to it. [`pressure_at_instructions`] walks lanes through the code as it stands, and
//! counts as LLVM does, but that a result of an `av_` class may take a dying operand's VGPR. [`Values`] splits a
//! region into single-assignment values, whose lifetimes can be followed cheaply through any order that a
//! scheduler tries.

mod exact;
mod headroom;
mod target;
mod values;

use bevy_ecs::prelude::*;
use wavelift_components::target::Limits;
use wavelift_components::{Pressure, ReadFunction};

pub use exact::{InstructionPressure, live_before, max_pressure, pressure_at_instructions};
pub(crate) use headroom::Headroom;
pub use target::PressureTarget;
pub use values::{Value, ValueId, Values};

use crate::analysis::stale_regions;
use crate::checkpoint::replace;
use crate::liveness::{PassingThrough, RegionLiveness};
use crate::region::{Order, RegionMap};

/// The highest pressure in a region in its present order, without what is [`PassingThrough`].
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peak(pub Pressure);

/// Makes the function's [`Limits`] from its target and attributes.
pub fn find_limits(world: &mut World) {
    world.insert_resource(Limits::new(world.target(), world.resource()));
}

/// Brings each region's [`Values`] and [`Peak`] up to date.
pub fn track_pressure(world: &mut World) {
    for region in stale_regions::<RegionLiveness, Values>(world) {
        let values = Values::of(world.component(region), world.component(region));
        let peak = Peak(values.peak(&world.component::<Order>(region).0));
        replace(world, region, values);
        replace(world, region, peak);
    }
    world.increment_change_tick();
}

/// The highest pressure in a region, with what is passing through.
pub fn region_peak(world: &World, region: Entity) -> Pressure {
    world.component::<Peak>(region).0 + world.component::<PassingThrough>(region).0
}

/// The highest pressure in the function, file by file, from the regions' peaks.
pub fn function_peak(world: &World) -> Pressure {
    let peaks = world.resource::<RegionMap>().entities().iter().map(|&region| region_peak(world, region));
    peaks.fold(Pressure::ZERO, Pressure::max)
}
