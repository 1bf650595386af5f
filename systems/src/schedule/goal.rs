//! The occupancy to aim for, and the pressure that reaches it.
//!
//! llc's allocator needs more registers than the peak pressure, since aligned tuples leave holes. A goal
//! keeps a margin for that.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Limits, Occupancy, RegisterCounts};

use super::ScheduleOptions;
use crate::pressure::{File, Pressure, PressureTarget};
use crate::tune::knob;

/// What the scheduler works towards.
#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    /// The waves that should run.
    pub waves: u32,
    /// The pressure to stay within, file by file.
    pub limit: Pressure,
}

impl Goal {
    /// The goal of `waves` waves for a function with this peak pressure.
    pub fn for_waves(world: &World, waves: u32, peak: Pressure) -> Self {
        let (limits, options) = (world.resource::<Limits>(), world.resource::<ScheduleOptions>());
        let mut limit = PressureTarget::occupancy(limits, waves).limits(peak);
        limit[File::Vgpr] -=
            (knob("m0", 2.0) + knob("m1", 0.03) * limit[File::Vgpr] as f32) as i32 + options.extra_margin;
        limit[File::Sgpr] -= knob("ms", 6.0) as i32;
        Self { waves, limit }
    }

    /// The highest goal that `peak` meets; the lowest that there is, if it meets none.
    pub fn reached_by(world: &World, peak: Pressure) -> Self {
        let lowest = Self::for_waves(world, lowest_waves(world), peak);
        // A file that spills anyway is at its limit, and holds the other down no further.
        let peak = peak.min(lowest.limit);
        let goals =
            (lowest.waves..=highest_waves(world)).rev().map(|waves| Self::for_waves(world, waves, peak));
        goals.into_iter().find(|goal| peak.fits(goal.limit)).unwrap_or(lowest)
    }

    /// The goal of as many waves as can run.
    pub fn highest(world: &World, peak: Pressure) -> Self {
        Self::for_waves(world, highest_waves(world), peak)
    }
}

fn highest_waves(world: &World) -> u32 {
    let most = world.resource::<Limits>().max_waves();
    world
        .resource::<ScheduleOptions>()
        .max_waves
        .map_or(most, |wanted| wanted.min(most))
        .max(lowest_waves(world))
}

/// The waves that run when llc uses every register that it may.
fn lowest_waves(world: &World) -> u32 {
    let limits = world.resource::<Limits>();
    let all = RegisterCounts { sgpr: u32::MAX, vgpr: u32::MAX, agpr: u32::MAX };
    occupancy_after_spilling(limits, all).waves
}

/// The occupancy for this pressure, of which llc spills what it may not hold.
pub(super) fn occupancy_after_spilling(limits: &Limits, pressure: RegisterCounts) -> Occupancy {
    let budget = limits.spill_limit();
    let overflow = pressure.vgpr.saturating_sub(budget.vgpr);
    let vgpr = pressure.vgpr - overflow;
    let room = if budget.unified { budget.vector.saturating_sub(vgpr) } else { budget.vector };
    let agpr = pressure.agpr.saturating_add(overflow).min(budget.agpr).min(room);
    limits.occupancy(RegisterCounts { sgpr: pressure.sgpr.min(budget.sgpr), vgpr, agpr })
}
