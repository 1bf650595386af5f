//! Foreseeing how many VGPRs an order will take. If the engine allocates, they are simply assigned.
//!
//! While it has registers to spare, llc's allocator never goes back on a choice: it takes virtual registers
//! in a fixed order, widest first, and gives each the lowest place that is free for as long as it lives.
//! Tuples whose lanes live for different times leave holes, so it may need far more than the peak pressure.
//! Doing the same here is cheap, and mostly comes within two registers.

mod intervals;

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Feature};
use wavelift_components::{ReadFunction, VirtualReg};

use crate::assignment::{Interval, OwnAllocator, Places, Problem, RegisterFile, Shape, push_flattened};
use crate::cost::{AssignmentTuning, Tuning};
use crate::region::{NodeId, RegionId};
use crate::uses::DefUse;
use intervals::Intervals;

/// The most VGPRs that an instruction can name.
pub(super) const PLACES: u32 = 256;

/// What counts as needed for a register that finds no place.
const NO_PLACE: i32 = PLACES as i32 + 4;

/// What the allocator will do.
#[derive(Debug, Default)]
pub(super) struct Forecast {
    /// The VGPRs that it will use.
    pub vgprs: i32,
    /// For each register that it will place at the end of the budget or beyond, the regions in which that lives.
    pub overflows: Vec<RangeInclusive<RegionId>>,
}

impl Forecast {
    /// The forecast for the function with trial orders in some regions, and the highest pressure `peak`.
    pub fn of<'w>(
        world: &'w World,
        peak: i32,
        budget: i32,
        trial_order: impl Fn(RegionId) -> Option<&'w [NodeId]>,
    ) -> Self {
        let mut all = Intervals::of(world, trial_order);
        if world.contains_resource::<OwnAllocator>() {
            return Self::by_assignment(world, &all, peak, budget);
        }
        let mut file = RegisterFile::new(all.duration());
        let aligns_tuples = world.target().has_unified_vgprs();
        let (mut forecast, mut count) = (Self::default(), 0);
        let groups = allocation_order(world, &mut all);
        for (group, reg) in
            groups.iter().flat_map(|(group, turns)| turns.iter().map(move |turn| (group, turn.reg())))
        {
            let intervals = &all.by_register[reg.index()];
            let alignment = if aligns_tuples && group.dwords.0 > 1 { 2 } else { 1 };
            let needed = place(&mut file, intervals, alignment).unwrap_or(NO_PLACE);
            (forecast.vgprs, count) = (forecast.vgprs.max(needed), count + 1);
            if needed >= budget {
                let (start, end) = span(intervals);
                forecast.overflows.push(all.region_at(start)..=all.region_at(end - 1));
            }
        }
        let tuning = &world.resource::<Tuning>().allocator;
        forecast.vgprs += i32::from(count > tuning.safe_reuse * forecast.vgprs)
            + (forecast.vgprs - peak).max(0) / tuning.wasted_per_doubtful;
        log::trace!("a pressure of {peak} is forecast to take {} of {budget} VGPRs", forecast.vgprs);
        forecast
    }

    /// What the engine's own allocator makes of these intervals, before it would split any.
    fn by_assignment(world: &World, all: &Intervals, peak: i32, budget: i32) -> Self {
        let (uses, aligns_tuples) = (world.resource::<DefUse>(), world.target().has(Feature::VgprAlign2));
        let (mut problem, mut flat) =
            (Problem { duration: all.duration() as u32, ..Problem::default() }, Vec::new());
        for (intervals, reg) in
            all.by_register.iter().zip((0..).map(VirtualReg)).filter(|(all, _)| !all.is_empty())
        {
            let width = uses.class(reg).bits().div_ceil(32);
            problem.shapes.push(Shape {
                width,
                alignment: if aligns_tuples && width > 1 { 2 } else { 1 },
                bound: PLACES,
            });
            flat.clear();
            push_flattened(intervals, &mut flat);
            problem.intervals.push_list(flat.iter().copied());
        }
        let tuning: &Tuning = world.resource();
        let effort = AssignmentTuning {
            orders: tuning.assignment.orders_on_trial,
            free_work: 0,
            work_per_range: tuning.assignment.work_on_trial,
            ..tuning.assignment
        };
        let assignment = problem.assign(budget.max(0).unsigned_abs(), &effort);
        let left_out = assignment.unplaced.iter().map(|range| &problem.intervals[range.index()]);
        let beyond = problem.shortfall(&assignment) as i32;
        log::trace!("a pressure of {peak} is assigned to {budget} VGPRs, with {beyond} left out");
        let regions = |(start, end): (u32, u32)| all.region_at(start)..=all.region_at(end - 1);
        let vgprs = if beyond == 0 { assignment.extent as i32 } else { budget + beyond };
        Self { vgprs, overflows: left_out.map(span).map(regions).collect() }
    }
}

/// Takes the lowest allowed place for a register, and returns how many VGPRs that calls for.
#[inline]
fn place(file: &mut RegisterFile<4>, intervals: &[Interval], alignment: u32) -> Option<i32> {
    let first = Places::spaced(alignment, 0, PLACES).without(&file.blocked(intervals)).lowest()?;
    intervals.iter().for_each(|interval| file.take(interval, first));
    let all = intervals.iter().fold(0, |all, interval| all | interval.places);
    Some((first + u64::BITS - all.leading_zeros()) as i32)
}

fn span(intervals: &[Interval]) -> (u32, u32) {
    intervals
        .iter()
        .fold((u32::MAX, 0), |(start, end), interval| (start.min(interval.start), end.max(interval.end)))
}

/// For how long any lane is live.
fn covered_length(intervals: &mut [Interval]) -> u32 {
    intervals.sort_unstable_by_key(|interval| interval.start);
    let add = |(length, reached): (u32, u32), interval: &Interval| {
        (length + interval.end.saturating_sub(reached.max(interval.start)), reached.max(interval.end))
    };
    intervals.iter().fold((0, 0), add).0
}

/// Registers that llc takes together. The groups go by these fields in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    may_be_agprs: bool,
    dwords: Reverse<u32>,
    is_local: bool,
}

/// A register's turn within its group. Of equals, the lower register goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn(u64);

impl Turn {
    fn new(rank: u32, reg: VirtualReg) -> Self {
        Self(u64::from(rank) << 32 | u64::from(reg.0))
    }

    fn reg(self) -> VirtualReg {
        VirtualReg(self.0 as u32)
    }
}

/// The registers that are live anywhere, in the order in which llc takes them. Those that cross blocks go by
/// their length, longest first, and the others by their start.
fn allocation_order(world: &World, all: &mut Intervals) -> Vec<(Group, Vec<Turn>)> {
    let (uses, long_range) = (world.resource::<DefUse>(), world.resource::<Tuning>().allocator.long_range);
    let mut groups: Vec<(Group, Vec<Turn>)> = Vec::new();
    for reg in (0..uses.register_count() as u32).map(VirtualReg) {
        let intervals = &mut all.by_register[reg.index()];
        if intervals.is_empty() {
            continue;
        }
        let (class, (start, end)) = (uses.class(reg), span(intervals));
        let group = Group {
            may_be_agprs: class.bank() != Bank::Vgpr,
            dwords: Reverse(class.bits().div_ceil(32)),
            is_local: end - start <= long_range && !all.crosses_blocks[reg.index()],
        };
        let turn = Turn::new(if group.is_local { start } else { u32::MAX - covered_length(intervals) }, reg);
        match groups.iter_mut().find(|(known, _)| *known == group) {
            Some((_, turns)) => turns.push(turn),
            None => groups.push((group, vec![turn])),
        }
    }
    groups.sort_unstable_by_key(|&(group, _)| group);
    groups.iter_mut().for_each(|(_, turns)| turns.sort_unstable());
    groups
}
