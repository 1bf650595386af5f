//! Liveness by lane, for SSA and non-SSA code.
//!
//! Each register that crosses regions has a [`LiveRange`] entity, which is solved on its own, and again
//! only when what the regions do with it has changed. The work so follows the size of the live ranges,
//! not regions times registers. A register that lives within one region needs no solving: its lifetime
//! is among that region's [`Values`](crate::pressure::Values).

mod solver;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::{
    File, LaneUse, LiveLanes, LiveRange, Pressure, ReadFunction, RegionId, VirtualReg,
};

use crate::checkpoint::{change_resource, discard, replace, spawn};
use crate::lists::Lists;
use crate::region::{RegionCode, RegionMap};
use solver::Solver;

/// The [`LiveRange`] entity of each register that has one.
#[derive(Resource, Clone, Debug, Default)]
pub struct LiveRanges(Vec<Option<Entity>>);

impl LiveRanges {
    /// A register's live range, if it crosses regions.
    pub fn entity(&self, reg: VirtualReg) -> Option<Entity> {
        self.0.get(reg.index()).copied().flatten()
    }
}

/// The live lanes of each register that a region names, by [`LocalReg`](crate::region::LocalReg).
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionLiveness(pub Vec<LiveLanes>);

/// The pressure of the registers that are live across a region which does not name them.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PassingThrough(pub Pressure);

/// Drops all live ranges, since the regions that they speak of have been numbered anew.
pub(crate) fn forget(world: &mut World) {
    world.despawn_all::<With<LiveRange>>();
    world.insert_resource(LiveRanges::default());
}

/// Brings live ranges, and each region's view of them, up to date with the codes.
pub fn update_liveness(world: &mut World) {
    let changed = solve_changed_ranges(world);
    store_ranges(world, changed);
    update_regions(world);
    world.increment_change_tick();
}

/// What each region does with each register.
fn uses_by_register(world: &World) -> Lists<(RegionId, LaneUse)> {
    let map = world.resource::<RegionMap>();
    let codes: Vec<&RegionCode> = map.entities().iter().map(|&region| world.component(region)).collect();
    let named = map.ids().zip(&codes).flat_map(|(region, code)| {
        code.registers.iter().map(move |local| (local.reg.index(), (region, local.usage)))
    });
    let phi_inputs = codes.iter().flat_map(|code| &code.phi_inputs).map(|&(block, reg, lanes)| {
        (reg.index(), (map.last_of(block), LaneUse { read_at_exit: lanes, ..LaneUse::default() }))
    });
    Lists::grouped(world.register_count(), named.chain(phi_inputs))
}

/// The new live range of each register whose old one is out of date. One without uses is to go.
fn solve_changed_ranges(world: &mut World) -> Vec<LiveRange> {
    let mut ranges = world.query::<&LiveRange>();
    let ranges = ranges.query(world);
    let entities = world.resource::<LiveRanges>();
    let mut solver = Solver::new(world.resource());
    let mut changed = Vec::new();
    for (uses, reg) in uses_by_register(world).iter().zip((0..).map(VirtualReg)) {
        let crosses = uses.iter().any(|(_, usage)| (usage.exposed | usage.read_at_exit).any());
        let uses = if crosses { uses } else { &[] };
        let old = entities.entity(reg).and_then(|entity| ranges.get(entity).ok());
        if old.map_or(&[][..], |range| &range.uses) != uses {
            changed.push(LiveRange { reg, uses: SmallVec::from_slice(uses), segments: solver.solve(uses) });
        }
    }
    changed
}

fn store_ranges(world: &mut World, changed: Vec<LiveRange>) {
    if changed.is_empty() {
        return;
    }
    let mut entities = std::mem::take(&mut change_resource::<LiveRanges>(world).0);
    entities.resize(world.register_count(), None);
    for range in changed {
        let slot = &mut entities[range.reg.index()];
        match *slot {
            Some(entity) if range.uses.is_empty() => {
                // Until a checkpoint lets it go, the entity must not count as live.
                replace(world, entity, range);
                discard(world, entity);
                *slot = None;
            }
            Some(entity) => replace(world, entity, range),
            None => *slot = Some(spawn(world, range)),
        }
    }
    world.resource_mut::<LiveRanges>().0 = entities;
}

/// The pressure at the exit of each region.
fn exit_pressures<'a>(world: &World, ranges: impl Iterator<Item = &'a LiveRange>) -> Vec<Pressure> {
    let mut steps = vec![Pressure::ZERO; world.resource::<RegionMap>().count() + 1];
    for range in ranges {
        let file = File::of(world.class_of(range.reg));
        for segment in &range.segments {
            let dwords = segment.lanes.exit.dwords() as i32;
            steps[segment.first.index()][file] += dwords;
            steps[segment.last.index() + 1][file] -= dwords;
        }
    }
    for index in 1..steps.len() {
        steps[index] = steps[index] + steps[index - 1];
    }
    steps
}

/// Rewrites only the components that differ, so that nothing else looks stale.
fn update_regions(world: &mut World) {
    let mut ranges = world.query::<&LiveRange>();
    let mut regions = world.query::<(Ref<RegionCode>, Ref<RegionLiveness>, &PassingThrough)>();
    let (ranges, regions) = (ranges.query(world), regions.query(world));
    let (map, entities) = (world.resource::<RegionMap>(), world.resource::<LiveRanges>());
    let exits = exit_pressures(world, ranges.iter());
    let (mut new_lanes, mut new_through) = (Vec::new(), Vec::new());
    let mut lanes = Vec::new();
    for (id, &region) in map.ids().zip(map.entities()) {
        let (code, old_lanes, old_through) = regions.get(region).expect("the region is gathered");
        let mut through = exits[id.index()];
        lanes.clear();
        lanes.extend(code.registers.iter().map(|local| {
            let range = entities.entity(local.reg).and_then(|entity| ranges.get(entity).ok());
            let live = range.map_or_else(LiveLanes::default, |range| range.lanes_at(id));
            through[local.file] -= live.exit.dwords() as i32;
            live
        }));
        if old_lanes.0 != lanes || !old_lanes.is_changed_after(code.last_changed()) {
            new_lanes.push((region, RegionLiveness(lanes.clone())));
        }
        if old_through.0 != through {
            new_through.push((region, PassingThrough(through)));
        }
    }
    new_lanes.into_iter().for_each(|(region, lanes)| replace(world, region, lanes));
    new_through.into_iter().for_each(|(region, through)| replace(world, region, through));
}
