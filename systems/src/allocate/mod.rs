//! The allocator of vector registers. SGPRs stay virtual, for llc.
//!
//! Its goals, in order: no spills to memory; as many waves as the pressure allows; no copies in loops.
//!
//! 1. `files` chooses between VGPRs and AGPRs, and `constants` and `copies` do away with what need not be copied.
//! 2. `spill` lowers the pressure of each file to its size.
//! 3. [`assignment`](crate::assignment) places the ranges, within the budget of the most waves first.
//! 4. If tuples fragment a file so that they do not fit, `split` cuts ranges by copies. If that is not enough, the
//!    attempt is rolled back, and the next one spills more.
//! 5. If the result misses the scheduler's goal, `goal` rolls it all back and has the function scheduled again.
//! 6. `slots` and `rewrite` write the result.

mod arguments;
mod branches;
mod components;
mod constants;
mod copies;
mod early;
mod files;
mod fit;
mod free;
mod goal;
mod hints;
mod live_ins;
mod obstacles;
mod operands;
mod outcome;
mod ranges;
mod rewrite;
mod room;
mod slots;
mod spill;
mod split;
mod state;
mod timeline;
mod waiting;
mod wishes;

use bevy_ecs::prelude::*;
use wavelift_components::Function;
use wavelift_components::target::{Limits, RegisterCounts};

pub use branches::fold_branch_conditions;
pub use early::flag_early_results;
pub use obstacles::choose_allocator;
pub use outcome::{Allocated, Allocation, Obstacle};

use crate::analysis::catch_up;
use crate::assignment::{Assignment, OwnAllocator};
use crate::cost::Tuning;
use crate::schedule::ScalarPeaks;
use ranges::{Ranges, named_dwords};
use rewrite::Renaming;
use room::Room;
use state::State;

/// The ranges of each file, with their places.
type Placed = [(Ranges, Assignment); 2];

/// A function with all the copies and spills that it needs, and a place for each register. They are still virtual.
struct Draft {
    state: State,
    room: Room,
    placed: Placed,
    scalar_peaks: ScalarPeaks,
}

impl Draft {
    /// Edits a function whose analyses are all fresh.
    fn new(world: &mut World) -> Result<Self, Obstacle> {
        let (room, scalar_peaks) = (Room::of(world), ScalarPeaks::of(world));
        let mut state = State::new(world, room.layouts);
        // Trimming a copy leaves dwords of its source unread, which may be a copy too.
        for _ in 0..world.resource::<Tuning>().files.max_trims {
            if !copies::trim_copies(world, &state) {
                break;
            }
            state.refresh(world);
        }
        if room.may_need_agprs {
            files::choose_files(world, &mut state);
        }
        constants::replace_copies(world, &mut state);
        if copies::forward_copies(world, &state) {
            state.refresh(world);
        }
        if early::define_inputs(world, &state.timeline) {
            state.refresh(world);
        }
        let placed = fit::spill_and_assign(world, &mut state, &room).ok_or(Obstacle::NoRoom)?;
        let is_safe = placed[1].1.extent == 0 || !room.may_park_sgprs;
        is_safe.then_some(Self { state, room, placed, scalar_peaks }).ok_or(Obstacle::SharedAgprs)
    }

    /// The VGPRs and the AGPRs that it takes.
    fn registers(&self, world: &World) -> [u32; 2] {
        self.placed.each_ref().map(|(ranges, assignment)| {
            let named = named_dwords(world.resource(), ranges.layout.file).last().map_or(0, |last| last + 1);
            assignment.extent.div_ceil(ranges.layout.places_per_dword).max(named)
        })
    }
}

/// Allocates the vector registers, unless [`choose_allocator`] has left them to llc. Sets the [`Allocation`].
///
/// It may have the function scheduled again, and then calls `rescheduled` before it goes on.
pub fn allocate_registers(world: &mut World, rescheduled: fn(&mut World)) {
    if !world.contains_resource::<OwnAllocator>() {
        return;
    }
    catch_up(world);
    let draft = match goal::draft_for_goal(world, rescheduled) {
        Ok(draft) => draft,
        Err(obstacle) => return world.insert_resource(Allocation::LeftToLlc(obstacle)),
    };
    let ([vgprs, agprs], Draft { state, room, placed, scalar_peaks }) = (draft.registers(world), draft);
    rewrite::drop_stale_debug_values(world, &state.timeline, &placed);
    wishes::hoist_reloads(world, &state.timeline, &placed);
    let spilled = slots::lower_spills(world, &state);
    let renaming = Renaming::of(world.resource(), &placed, &room);
    rewrite::rewrite(world, &renaming);
    let waves = world.resource::<Limits>().scheduler_occupancy(RegisterCounts {
        sgpr: room.sgprs,
        vgpr: vgprs,
        agpr: agprs,
    });
    world.resource_mut::<Function>().occupancy = Some(waves.max(1));
    log::debug!("allocated {vgprs} VGPRs and {agprs} AGPRs, with {spilled} spilled");
    world.insert_resource(scalar_peaks);
    world.insert_resource(Allocation::Done(Allocated { vgprs, agprs, spilled }));
}
