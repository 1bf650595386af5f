//! The occupancy to aim for, and the pressure that reaches it.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Limits, Occupancy, RegisterCounts};
use wavelift_components::{ReadFunction, RegionId};

use super::ScheduleOptions;
use super::forecast::forecast;
use crate::pressure::{File, Pressure, PressureTarget, function_peak};
use crate::region::{NodeId, Order, RegionMap};
use crate::tune::knob;

/// What the scheduler works towards.
#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    /// The waves that should run.
    pub waves: u32,
    /// The VGPRs that llc's allocator may then use.
    pub vgprs: i32,
    /// The pressure to stay within. It is below what may be used, by as much as the allocator is expected to waste.
    pub limit: Pressure,
    /// Whether the goal is out of reach, so that llc will spill or split, and less pressure is simply better.
    pub is_exceeded: bool,
    /// Whether `vgprs` counts AGPRs too, into which llc moves what does not fit the VGPRs.
    pub overflows_into_agprs: bool,
}

impl Goal {
    /// The goal of `waves` waves for a function with this peak pressure.
    pub fn for_waves(world: &World, waves: u32, peak: Pressure) -> Self {
        let (limits, options) = (world.resource::<Limits>(), world.resource::<ScheduleOptions>());
        let target = PressureTarget::occupancy(limits, waves);
        let mut limit = target.limits(peak);
        let combined = target.combining_vector_files().limits(peak)[File::Vgpr];
        // With AGPRs unused, a unified file gives the VGPRs alone a higher occupancy.
        let is_distinct = waves >= highest_waves(world)
            || PressureTarget::occupancy(limits, waves + 1).limits(peak) != limit;
        let overflows_into_agprs = waves == lowest_waves(world)
            && combined > limit[File::Vgpr] + 8
            && (peak[File::Vgpr] > limit[File::Vgpr] || !is_distinct);
        if overflows_into_agprs {
            limit[File::Vgpr] = combined;
        }
        // Scalars that spill take lanes of a VGPR.
        let for_scalars = (peak[File::Sgpr] - limits.spill_limit().sgpr as i32 + 8)
            .max(0)
            .unsigned_abs()
            .div_ceil(world.target().wave_size());
        let vgprs =
            limit[File::Vgpr] - knob("m0", 0.0) as i32 - options.extra_margin - for_scalars.min(4) as i32;
        limit[File::Vgpr] = vgprs - (knob("m1", 0.02) * vgprs as f32) as i32;
        limit[File::Sgpr] -= knob("ms", 6.0) as i32;
        Self { waves, vgprs, limit, is_exceeded: false, overflows_into_agprs }
    }

    /// The goal of as many waves as can run.
    pub fn highest(world: &World, peak: Pressure) -> Self {
        Self::for_waves(world, highest_waves(world), peak)
    }

    /// The highest goal whose limit `peak` is within; the lowest that there is, if there is none.
    pub fn reached_by(world: &World, peak: Pressure) -> Self {
        let lowest = Self::for_waves(world, lowest_waves(world), peak);
        let mut goals =
            (lowest.waves..=highest_waves(world)).rev().map(|waves| Self::for_waves(world, waves, peak));
        goals.find(|goal| goal.admits(peak, &lowest)).unwrap_or(lowest)
    }

    /// Scalars that spill even at the lowest goal hold no other down that allows as many.
    fn admits(&self, mut peak: Pressure, lowest: &Self) -> bool {
        peak[File::Sgpr] = peak[File::Sgpr].min(lowest.limit[File::Sgpr]);
        peak.fits(self.limit)
    }

    /// The next step up in occupancy, if there is one. Granules make some steps more than one wave.
    pub fn next(&self, world: &World, peak: Pressure) -> Option<Self> {
        let mut higher =
            (self.waves + 1..=highest_waves(world)).map(|waves| Self::for_waves(world, waves, peak));
        let first = higher.next()?;
        Some(higher.take_while(|goal| goal.limit == first.limit).last().unwrap_or(first))
    }

    /// The next step down, if there is one.
    pub fn previous(&self, world: &World, peak: Pressure) -> Option<Self> {
        let own = Self::for_waves(world, self.waves, peak);
        let mut lower =
            (lowest_waves(world)..self.waves).rev().map(|waves| Self::for_waves(world, waves, peak));
        lower.find(|goal| goal.limit != own.limit)
    }

    /// The same goal, given up as out of reach.
    pub(crate) fn with_spills(mut self) -> Self {
        self.limit[File::Vgpr] = self.vgprs - (knob("mspill", 0.08) * self.vgprs as f32) as i32;
        Self { is_exceeded: true, ..self }
    }

    /// Whether llc's allocator will fit the function as it stands. If not, the limit is lowered by the overshoot.
    pub fn is_met(&mut self, world: &World) -> bool {
        let map = world.resource::<RegionMap>();
        self.is_met_by(world, function_peak(world), |region| &world.component::<Order>(map.entity(region)).0)
    }

    /// As [`Self::is_met`], for other orders, which have the given peak.
    pub(super) fn is_met_by<'w>(
        &mut self,
        world: &'w World,
        peak: Pressure,
        order_of: impl Fn(RegionId) -> &'w [NodeId],
    ) -> bool {
        let peak = peak[File::Vgpr];
        if peak > self.vgprs {
            return false;
        }
        // No allocation that was seen wastes this much.
        if peak + peak / 2 + 4 <= self.vgprs {
            return true;
        }
        let overshoot = forecast(world, order_of) as i32 - self.vgprs;
        if overshoot > 0 {
            self.limit[File::Vgpr] = self.limit[File::Vgpr].min(peak - overshoot.max(2));
        }
        overshoot <= 0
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
