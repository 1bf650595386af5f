//! Where spilled values are kept: in the other vector file, or in memory.

use bevy_ecs::prelude::*;
use wavelift_components::{File, ReadFunction, VirtualReg};

use crate::allocate::free::FreePlaces;
use crate::allocate::ranges::{Ranges, bank_of};
use crate::allocate::state::State;
use crate::assignment::{Interval, RangeId};
use crate::edit::Editor;
use crate::uses::DefUse;

/// Settles the homes of values from `file`. `margin` places stay free in the other file.
pub(super) fn settle(world: &mut World, state: &mut State, file: File, homes: &[VirtualReg], margin: i32) {
    homes.iter().for_each(|&home| state.set_in_memory(home, true));
    let (target, other) = (world.target(), if file == File::Vgpr { File::Agpr } else { File::Vgpr });
    let moved = fitting_into(world, state, [file, other], homes, margin);
    let mut editor = Editor::new(world);
    for home in moved {
        let class = target.class_for(bank_of(other), editor.index().class(home).bits());
        editor.set_class(home, class.expect("both files have tuples of one width"));
        state.set_in_memory(home, false);
    }
}

/// The homes that the other file has room for. Those that save most traffic go first.
fn fitting_into(
    world: &World,
    state: &State,
    [file, other]: [File; 2],
    homes: &[VirtualReg],
    margin: i32,
) -> Vec<VirtualReg> {
    if state.layout(other).places() as i32 <= margin {
        return Vec::new();
    }
    let (uses, mut free) =
        (world.resource::<DefUse>(), FreePlaces::beside(&state.ranges(world, other), margin));
    let is_home = |reg| homes.binary_search(&reg).is_ok() && uses.class(reg).bits() >= 32;
    let own = Ranges::of(world, &state.timeline, state.layout(file), is_home);
    let worth = |range: RangeId| {
        let accesses = uses.occurrences(own.registers[range.index()]);
        let traffic: f32 = accesses.map(|it| state.timeline.frequency_of(it.instruction)).sum();
        let length: u32 = own.intervals(range).iter().map(|interval| interval.end - interval.start).sum();
        traffic / (length as f32).sqrt()
    };
    let mut ranked: Vec<_> =
        (0..own.registers.len()).map(RangeId::new).map(|range| (worth(range), range)).collect();
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    ranked.retain(|&(_, range)| {
        let dwords = uses.class(own.registers[range.index()]).bits() / 32;
        let places = (1 << (dwords * state.layout(other).places_per_dword)) - 1;
        free.take(&own.intervals(range).iter().map(|it| Interval { places, ..*it }).collect::<Vec<_>>())
    });
    ranked.into_iter().map(|(_, range)| own.registers[range.index()]).collect()
}
