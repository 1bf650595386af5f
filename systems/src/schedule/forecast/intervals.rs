//! The live ranges of VGPRs as intervals of time, with some regions in orders that are only being tried.
//!
//! Time is an instruction's position, with one more step at the start of each region. Within a region that
//! has a trial order, its [`Values`] stand in for the segments that begin or end there.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Feature, LaneMask, OpcodeFlags};
use wavelift_components::{File, LiveRange, OfRegister, ProgramPoint, ReadFunction, VirtualReg};

use crate::assignment::{Interval, OwnAllocator};
use crate::lists::Lists;
use crate::points::Positions;
use crate::pressure::{Value, ValueId, Values};
use crate::region::{NodeId, Order, RegionCode, RegionId, RegionMap, Traits};
use crate::uses::DefUse;

/// The most loads that llc joins into one clause.
const MAX_CLAUSE: usize = 15;

pub(super) struct Intervals {
    /// By virtual register. Those of one register may overlap.
    pub by_register: Lists<Interval>,
    /// By virtual register, whether it is live into some block.
    pub crosses_blocks: Vec<bool>,
    /// When each region starts, and after them when the last one ends.
    starts: Vec<u32>,
}

type Found = Vec<(VirtualReg, Interval)>;

impl Intervals {
    /// The intervals, where `trial_order` gives the order of each region that is not to keep its own.
    pub fn of<'w>(world: &'w World, trial_order: impl Fn(RegionId) -> Option<&'w [NodeId]>) -> Self {
        let (map, has_replays) = (world.resource::<RegionMap>(), world.target().has(Feature::XnackSupport));
        // The engine's own allocator holds addresses only where there is room.
        let has_replays = has_replays && !world.contains_resource::<OwnAllocator>();
        let (mut found, mut starts) = (Found::with_capacity(2 * world.register_count()), vec![0]);
        // By position, the region and whether that is on trial.
        let mut regions = Vec::with_capacity(world.resource::<Positions>().count() as usize);
        for (id, &region) in map.ids().zip(map.entities()) {
            let (code, trial, start) =
                (world.component::<RegionCode>(region), trial_order(id), starts[id.index()]);
            starts.push(start + code.nodes.len() as u32 + 1);
            regions.resize(regions.len() + code.nodes.len(), (id, trial.is_some()));
            if let Some(order) = trial {
                add_values(code, world.component(region), order, start, &mut found);
            }
            if has_replays && code.traits.intersects(Traits::LOAD | Traits::INVARIANT_LOAD) {
                let order = trial.unwrap_or_else(|| &world.component::<Order>(region).0);
                hold_addresses(code, world.component(region), order, start, &mut found);
            }
        }
        let crosses_blocks = add_live_ranges(world, &regions, &starts, &mut found);
        let pairs = found.iter().map(|&(reg, interval)| (reg.index(), interval));
        Self { by_register: Lists::grouped(world.register_count(), pairs), crosses_blocks, starts }
    }

    pub fn duration(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    pub fn region_at(&self, time: u32) -> RegionId {
        RegionId(self.starts.partition_point(|&start| start <= time) as u32 - 1)
    }
}

/// Adds all VGPRs' segments, cut back to the borders of the regions on trial. Returns which cross blocks.
fn add_live_ranges(
    world: &World,
    regions: &[(RegionId, bool)],
    starts: &[u32],
    found: &mut Found,
) -> Vec<bool> {
    let (order, uses) = (world.order(), world.resource::<DefUse>());
    let (map, positions) = (world.resource::<RegionMap>(), world.resource::<Positions>());
    let time = |point: ProgramPoint, is_start: bool| {
        let (instruction, slot) = match point {
            ProgramPoint::Entry(block) => return starts[map.first_of(block).index()],
            ProgramPoint::Exit(block) => return starts[map.last_of(block).index() + 1],
            ProgramPoint::Early(instruction) => (instruction, 0),
            ProgramPoint::Late(instruction) => (instruction, 1),
            ProgramPoint::After(instruction) => (instruction, 2),
        };
        let position = positions.of(order, instruction);
        match regions[position as usize] {
            (region, true) => starts[region.index() + usize::from(is_start)],
            (region, false) => position + region.0 + slot,
        }
    };
    let mut crosses_blocks = vec![false; world.register_count()];
    let mut ranges = world.try_query::<(&LiveRange, &OfRegister)>();
    for (range, &OfRegister(reg)) in ranges.iter_mut().flat_map(|ranges| ranges.iter(world)) {
        if File::of(uses.class(reg)) != File::Vgpr {
            continue;
        }
        for segment in &range.segments {
            crosses_blocks[reg.index()] |= matches!(segment.start, ProgramPoint::Entry(_));
            let (start, end) = (time(segment.start, true), time(segment.end, false));
            if start >= end {
                continue;
            }
            let places = dword_set(segment.lanes);
            match found.last_mut() {
                Some((owner, last)) if (*owner, last.places, last.end) == (reg, places, start) => {
                    last.end = end
                }
                _ => found.push((reg, Interval { places, start, end })),
            }
        }
    }
    crosses_blocks
}

/// Adds the values of a region in `order`.
fn add_values(code: &RegionCode, values: &Values, order: &[NodeId], start: u32, found: &mut Found) {
    let mut times = vec![0; order.len()];
    order.iter().zip(start + 1..).for_each(|(node, time)| times[node.index()] = time);
    let exit = start + order.len() as u32 + 1;
    // A value that takes over from the last in its place, as an accumulator does, extends its interval.
    let mut indices = vec![0; values.all().len()];
    for (value, id) in
        values.all().iter().zip((0..).map(ValueId)).filter(|(value, _)| value.file == File::Vgpr)
    {
        let written = value.def.map_or(start, |def| times[def.index()]);
        let reads = values.readers(id).iter().map(|reader| times[reader.index()]);
        let end = if value.is_live_out { exit } else { reads.fold(written + 1, u32::max) };
        let (reg, interval) = interval_of(code, value, written - u32::from(value.is_early_clobber)..end);
        let replaced = value.replaces.map(|old| indices[old.index()]);
        let continued = replaced.filter(|&index: &usize| found[index].1.end == interval.start);
        indices[id.index()] = continued.unwrap_or(found.len());
        match continued {
            Some(index) => found[index].1.end = end,
            None => found.push((reg, interval)),
        }
    }
}

/// Where loads may be replayed, llc keeps the addresses of a clause of them alive until its end.
fn hold_addresses(code: &RegionCode, values: &Values, order: &[NodeId], start: u32, found: &mut Found) {
    let is_vector_load = |node: NodeId| {
        let node = code.node(node);
        node.traits.intersects(Traits::LOAD | Traits::INVARIANT_LOAD)
            && !node.opcode.flags().intersects(OpcodeFlags::DS | OpcodeFlags::SMEM)
    };
    let mut end = start;
    for run in order.split(|&node| !is_vector_load(node)) {
        end += 1;
        for clause in run.chunks(MAX_CLAUSE) {
            let first = end;
            end += clause.len() as u32;
            for (&load, time) in clause.iter().zip(first..).filter(|_| clause.len() > 1) {
                let inputs = values
                    .read_by(load)
                    .iter()
                    .map(|&id| &values[id])
                    .filter(|value| value.file == File::Vgpr);
                found.extend(inputs.map(|value| interval_of(code, value, time..end)));
            }
        }
    }
}

#[inline]
fn interval_of(code: &RegionCode, value: &Value, times: Range<u32>) -> (VirtualReg, Interval) {
    let places = (u64::MAX >> (64 - value.dwords)) << value.first_dword;
    (code.registers[value.local.index()].reg, Interval { places, start: times.start, end: times.end })
}

#[inline]
fn dword_set(lanes: LaneMask) -> u64 {
    if lanes.0 <= 0b11 { 1 } else { lanes.dword_indices().fold(0, |set, dword| set | 1 << dword) }
}
