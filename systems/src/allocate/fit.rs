//! The attempts to fit the ranges into the files: for the most waves first, and with as little spilled as may be.

use bevy_ecs::prelude::*;
use wavelift_components::File;
use wavelift_components::target::{Limits, RegisterBudget, RegisterCounts};

use super::ranges::{FILES, Ranges};
use super::room::Room;
use super::state::State;
use super::{Placed, hints, spill, split, wishes};
use crate::assignment::Assignment;
use crate::checkpoint::Checkpoint;
use crate::cost::Tuning;

/// Spills more and more, until the ranges of both files can be assigned.
pub(super) fn spill_and_assign(world: &mut World, state: &mut State, room: &Room) -> Option<Placed> {
    let (mut margins, least) = ([0; 2], world.resource::<Tuning>().spilling.least_margin);
    loop {
        let checkpoint = Checkpoint::begin(world);
        let mut ranges = FILES.map(|file| state.ranges(world, file));
        let mut has_plan = true;
        // What leaves the AGPRs may go to the VGPRs, which must know of it.
        for (own, other) in [(1, 0), (0, 1)] {
            if has_plan && spill::is_needed(&ranges[own], margins[own]) {
                let layout = room.layouts[own];
                margins[own] =
                    margins[own].max(least.min(layout.dwords as i32 / 32) * layout.places_per_dword as i32);
                has_plan = spill::spill(world, state, &ranges[own], margins[own], margins[other]);
                ranges = FILES.map(|file| state.ranges(world, file));
            }
        }
        let failed = match has_plan.then(|| assign_for_most_waves(world, state, room, ranges)) {
            Some(Ok(placed)) => {
                checkpoint.commit(world);
                return Some(placed);
            }
            other => other.and_then(Result::err),
        };
        state.roll_back(world, checkpoint);
        let index = usize::from(failed? == File::Agpr);
        let layout = room.layouts[index];
        if margins[index] >= layout.places() as i32 {
            return None;
        }
        margins[index] += margins[index].max(layout.places_per_dword as i32);
        log::debug!("the ranges do not fit; spilling with margins of {margins:?}");
    }
}

/// Assigns both files within the budget of as many waves as can be had, or names the one that fits no budget.
fn assign_for_most_waves(
    world: &mut World,
    state: &mut State,
    room: &Room,
    ranges: [Ranges; 2],
) -> Result<Placed, File> {
    let (limits, tuning) = (*world.resource::<Limits>(), world.resource::<Tuning>().assignment);
    let [vgpr, agpr] = ranges.each_ref().map(|ranges| ranges.peak().div_ceil(ranges.layout.places_per_dword));
    let counts = RegisterCounts { sgpr: room.sgprs, vgpr: vgpr + room.likely_extra, agpr };
    let mut budgets: Vec<_> =
        (1..=limits.occupancy(counts).waves).rev().map(|waves| limits.budget(waves)).collect();
    budgets.dedup_by_key(|budget| budget.vector);
    let work: f32 =
        state.timeline.stretches.iter().map(|stretch| stretch.times.len() as f32 * stretch.frequency).sum();
    let (mut ranges, mut failed) = (Some(ranges), File::Vgpr);
    for (index, &budget) in budgets.iter().enumerate() {
        let is_last = index + 1 == budgets.len();
        let attempt = Attempt {
            budget,
            peaks: [vgpr, agpr],
            extra: if is_last { 0 } else { room.likely_extra },
            max_price: if is_last { f32::INFINITY } else { work * tuning.price_of_wave },
        };
        let own = ranges.take().unwrap_or_else(|| FILES.map(|file| state.ranges(world, file)));
        let checkpoint = Checkpoint::begin(world);
        match attempt.make(world, state, own) {
            Ok(placed) => {
                checkpoint.commit(world);
                return Ok(placed);
            }
            Err(file) => failed = file,
        }
        state.roll_back(world, checkpoint);
    }
    Err(failed)
}

/// An attempt to fit one budget.
struct Attempt {
    budget: RegisterBudget,
    /// By file.
    peaks: [u32; 2],
    /// The VGPRs to leave to llc.
    extra: u32,
    /// How often the copies that splitting adds may run.
    max_price: f32,
}

impl Attempt {
    fn make(
        &self,
        world: &mut World,
        state: &mut State,
        [vgprs, agprs]: [Ranges; 2],
    ) -> Result<Placed, File> {
        let RegisterBudget { vector, unified, .. } = self.budget;
        let beside = |others: u32| if unified { vector.saturating_sub(others) } else { vector };
        let mut price = 0.0;
        let agpr_limit = beside((self.peaks[0] + self.extra).next_multiple_of(4)).max(self.peaks[1]);
        let mut agprs = self.fit(world, state, agprs, agpr_limit, &mut price).ok_or(File::Agpr)?;
        // The AGPRs start at a multiple of four.
        let vgpr_limit = if agprs.1.extent > 0 { beside(agprs.1.extent) / 4 * 4 } else { vector };
        let (vgprs, before) = (if price > 0.0 { state.ranges(world, File::Vgpr) } else { vgprs }, price);
        let vgprs = self
            .fit(world, state, vgprs, vgpr_limit.saturating_sub(self.extra), &mut price)
            .ok_or(File::Vgpr)?;
        if price > before {
            // The same ranges keep their places, at new times.
            agprs.0 = state.ranges(world, File::Agpr);
            agprs.1.granted.clear();
        }
        Ok([vgprs, agprs])
    }

    /// Assigns one file's ranges to so many registers, and splits them if need be.
    fn fit(
        &self,
        world: &mut World,
        state: &mut State,
        mut ranges: Ranges,
        dwords: u32,
        price: &mut f32,
    ) -> Option<(Ranges, Assignment)> {
        let (tuning, layout) = (world.resource::<Tuning>().assignment, ranges.layout);
        let limit = dwords.min(layout.dwords) * layout.places_per_dword;
        state.former_places.clear();
        if ranges.registers.is_empty() {
            return Some((ranges, Assignment::default()));
        }
        let (mut fewest, mut stalls) = (usize::MAX, 0);
        for round in 0.. {
            if ranges.problem.exceeds(limit) {
                break;
            }
            hints::add_hints(world, state, &mut ranges);
            wishes::add_wishes(world, state, &mut ranges);
            let former =
                ranges.registers.iter().map_while(|reg| state.former_places.get(reg.index()).copied());
            ranges.problem.former_places = former.collect();
            let assignment = ranges.problem.assign(limit, &tuning);
            log::debug!(
                "a pressure of {} within {limit} {:?} places leaves {} ranges out",
                ranges.peak(),
                layout.file,
                assignment.unplaced.len()
            );
            if assignment.unplaced.is_empty() {
                return Some((ranges, assignment));
            }
            stalls += usize::from(assignment.unplaced.len() >= fewest);
            fewest = fewest.min(assignment.unplaced.len());
            if round == tuning.max_splits || stalls > tuning.max_stalled_splits {
                break;
            }
            *price += split::split(world, state, &ranges, &assignment, limit, round)?.max(f32::MIN_POSITIVE);
            if *price > self.max_price {
                break;
            }
            ranges = state.ranges(world, layout.file);
        }
        None
    }
}
