//! Foreseeing how many VGPRs llc's allocator will use.
//!
//! While it has registers to spare, that allocator never goes back on a choice: it takes virtual registers
//! in a fixed order, widest first, and gives each the lowest place that is free for as long as it lives.
//! Tuples whose lanes live for different times leave holes, so it may need far more than the peak pressure.
//! Doing the same here is cheap, and mostly comes within two registers.

mod lifetimes;
mod timeline;

use std::ops::RangeInclusive;

use bevy_ecs::prelude::*;
use wavelift_components::target::Bank;
use wavelift_components::{LiveRange, ReadFunction, RegionId, VirtualReg};

use crate::cost::Tuning;
use crate::liveness::LiveRanges;
use crate::region::{NodeId, RegionMap};
use lifetimes::{Lifetimes, Stretch};
pub(super) use timeline::PLACES;
use timeline::{Places, Timeline};

/// What counts as needed for a register that finds no place.
const NO_PLACE: i32 = PLACES as i32 + 4;
const EVEN_PLACES: u64 = 0x5555_5555_5555_5555;

/// The limit on instructions keeps positions and registers within this many bits.
const FIELD_BITS: u32 = 28;
const FIELD: u32 = (1 << FIELD_BITS) - 1;

/// What the allocator will do.
#[derive(Debug, Default)]
pub(super) struct Forecast {
    /// The VGPRs that it will use.
    pub vgprs: i32,
    /// For each register that it will place at the end of the budget or beyond, the regions in which that lives.
    pub overflows: Vec<RangeInclusive<RegionId>>,
}

impl Forecast {
    /// The forecast for the function with the given order in each region, whose highest pressure is `peak`.
    pub fn of<'w>(
        world: &'w World,
        peak: i32,
        budget: i32,
        order_of: impl Fn(RegionId) -> &'w [NodeId],
    ) -> Self {
        let mut lifetimes = Lifetimes::of(world, order_of);
        let mut timeline = Timeline::new(lifetimes.length());
        let aligns_tuples = world.target().has_unified_vgprs();
        let (mut forecast, mut count) = (Self::default(), 0);
        for (reg, width) in allocation_order(world, &mut lifetimes) {
            let stretches = &lifetimes.stretches[reg.index()];
            let allowed = if aligns_tuples && width > 1 { EVEN_PLACES } else { u64::MAX };
            let needed = place(&mut timeline, stretches, allowed).unwrap_or(NO_PLACE);
            (forecast.vgprs, count) = (forecast.vgprs.max(needed), count + 1);
            if needed >= budget {
                let (start, end) = span(stretches);
                forecast.overflows.push(lifetimes.region_at(start)..=lifetimes.region_at(end - 1));
            }
        }
        let tuning = &world.resource::<Tuning>().allocator;
        forecast.vgprs += i32::from(count > tuning.safe_reuse * forecast.vgprs)
            + (forecast.vgprs - peak).max(0) / tuning.wasted_per_doubtful;
        forecast
    }
}

/// Takes the lowest allowed place for a register, and returns how many VGPRs that calls for.
#[inline]
fn place(timeline: &mut Timeline, stretches: &[Stretch], allowed: u64) -> Option<i32> {
    let (mut blocked, mut all_dwords) = (Places::default(), 0);
    for alike in stretches.chunk_by(|one, other| one.dwords == other.dwords) {
        let mut taken = Places::default();
        alike.iter().for_each(|stretch| taken.add(&timeline.taken(stretch.positions())));
        blocked.add(&taken.blocking(alike[0].dwords));
        all_dwords |= alike[0].dwords;
    }
    let first = blocked.first_free(allowed)?;
    stretches
        .iter()
        .for_each(|stretch| timeline.take(stretch.positions(), &Places::of(stretch.dwords, first)));
    Some((first + u32::BITS - all_dwords.leading_zeros()) as i32)
}

fn span(stretches: &[Stretch]) -> (u32, u32) {
    stretches
        .iter()
        .fold((u32::MAX, 0), |(start, end), stretch| (start.min(stretch.start), end.max(stretch.end)))
}

/// The positions at which any lane is live.
fn covered_length(stretches: &mut [Stretch]) -> u32 {
    stretches.sort_unstable_by_key(|stretch| stretch.start);
    let add = |(length, reached): (u32, u32), stretch: &Stretch| {
        (length + stretch.end.saturating_sub(reached.max(stretch.start)), reached.max(stretch.end))
    };
    stretches.iter().fold((0, 0), add).0
}

/// The registers with their widths, in the order in which llc takes them: those that could also be AGPRs
/// last; wide before narrow; those that cross blocks by their length, and then the others by their start.
fn allocation_order(
    world: &World,
    lifetimes: &mut Lifetimes,
) -> impl Iterator<Item = (VirtualReg, u32)> + use<> {
    let (map, ranges) = (world.resource::<RegionMap>(), world.resource::<LiveRanges>());
    let crosses_blocks = |reg| {
        let segments =
            ranges.entity(reg).map_or(&[][..], |range| &world.component::<LiveRange>(range).segments);
        let enters_block = |region| map.first_of(map.block(region)) == region;
        segments.iter().any(|segment| {
            segment.lanes.entry.any()
                && (enters_block(segment.first) || map.block(segment.first) != map.block(segment.last))
        })
    };
    let long_range = world.resource::<Tuning>().allocator.long_range;
    let mut queue = Vec::with_capacity(world.register_count());
    for reg in (0..world.register_count() as u32).map(VirtualReg) {
        let stretches = &mut lifetimes.stretches[reg.index()];
        if stretches.is_empty() {
            continue;
        }
        let (class, (start, end)) = (world.class_of(reg), span(stretches));
        let is_global = end - start > long_range || crosses_blocks(reg);
        let width = class.bits().div_ceil(32);
        let rank = u32::from(class.bank() == Bank::Vgpr) << 7 | width << 1 | u32::from(is_global);
        let within_rank = if is_global { covered_length(stretches) } else { FIELD - start };
        // One number sorts much faster than a tuple.
        let priority = u64::from(rank) << FIELD_BITS | u64::from(within_rank & FIELD);
        queue.push(!priority << FIELD_BITS | u64::from(reg.0));
    }
    queue.sort_unstable();
    queue
        .into_iter()
        .map(|key| (VirtualReg(key as u32 & FIELD), (!key >> (2 * FIELD_BITS + 1)) as u32 & 0x3f))
}
