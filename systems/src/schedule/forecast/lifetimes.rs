//! When each dword of each VGPR is live, along one line through the function.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Feature, LaneMask, OpcodeFlags};
use wavelift_components::{File, LiveRange, ReadFunction, RegionId};

use crate::lists::Lists;
use crate::pressure::{ValueId, Values};
use crate::region::{NodeId, RegionCode, RegionMap, Traits};

/// The most loads that llc joins into one clause.
const MAX_CLAUSE: usize = 15;

/// Some dwords of a register, and the positions over which they are live.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub dwords: u32,
    pub start: u32,
    pub end: u32,
}

impl Stretch {
    pub fn positions(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(super) struct Lifetimes {
    /// By virtual register.
    pub stretches: Lists<Stretch>,
    /// Where each region starts, and after them where the last one ends. A start has a position of its own.
    starts: Vec<u32>,
}

/// Where a node stands, and up to where its inputs live.
#[derive(Clone, Copy, Default)]
struct Times {
    position: u32,
    inputs_end: u32,
}

impl Lifetimes {
    pub fn of<'w>(world: &'w World, order_of: impl Fn(RegionId) -> &'w [NodeId]) -> Self {
        let map = world.resource::<RegionMap>();
        let has_replays = world.target().has(Feature::XnackSupport);
        let (mut all, mut starts, mut times) =
            (Vec::with_capacity(2 * world.register_count()), vec![0], Vec::new());
        for (id, &region) in map.ids().zip(map.entities()) {
            let (code, order, start) =
                (world.component::<RegionCode>(region), order_of(id), starts[id.index()]);
            starts.push(start + order.len() as u32 + 1);
            times.resize(order.len(), Times::default());
            for (node, position) in order.iter().zip(start + 1..) {
                times[node.index()] = Times { position, inputs_end: position };
            }
            if has_replays && code.traits.intersects(Traits::LOAD | Traits::INVARIANT_LOAD) {
                hold_addresses(code, order, &mut times);
            }
            add_values(code, world.component(region), &times, start..starts[id.index() + 1], &mut all);
        }
        if let Some(mut ranges) = world.try_query::<&LiveRange>() {
            let vector = ranges.iter(world).filter(|range| File::of(world.class_of(range.reg)) == File::Vgpr);
            vector.for_each(|range| add_passages(range, &starts, &mut all));
        }
        Self {
            stretches: Lists::grouped(
                world.register_count(),
                all.iter().map(|&(reg, stretch)| (reg as usize, stretch)),
            ),
            starts,
        }
    }

    pub fn length(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    pub fn region_at(&self, position: u32) -> RegionId {
        RegionId(self.starts.partition_point(|&start| start <= position) as u32 - 1)
    }
}

/// Where loads may be replayed, llc keeps the addresses of a clause of them alive until its end.
fn hold_addresses(code: &RegionCode, order: &[NodeId], times: &mut [Times]) {
    let is_vector_load = |node: NodeId| {
        let node = code.node(node);
        node.traits.intersects(Traits::LOAD | Traits::INVARIANT_LOAD)
            && !node.opcode.flags().intersects(OpcodeFlags::DS | OpcodeFlags::SMEM)
    };
    for clause in order.split(|&node| !is_vector_load(node)).flat_map(|run| run.chunks(MAX_CLAUSE)) {
        if let [_, .., last] = clause {
            let end = times[last.index()].position + 1;
            clause.iter().for_each(|node| times[node.index()].inputs_end = end);
        }
    }
}

/// Adds a region's own values.
fn add_values(
    code: &RegionCode,
    values: &Values,
    times: &[Times],
    region: Range<u32>,
    all: &mut Vec<(u32, Stretch)>,
) {
    // A value that takes over from the last in its place, as an accumulator does, extends its stretch.
    let mut indices = vec![0; values.all().len()];
    for (value, id) in
        values.all().iter().zip((0..).map(ValueId)).filter(|(value, _)| value.file == File::Vgpr)
    {
        let born = value.def.map_or(region.start, |def| times[def.index()].position);
        let reads = values.readers(id).iter().map(|reader| times[reader.index()].inputs_end);
        let stretch = Stretch {
            dwords: (u32::MAX >> (32 - value.dwords)) << value.first_dword,
            start: born - u32::from(value.is_early_clobber),
            end: if value.is_live_out { region.end } else { reads.fold(born + 1, u32::max) },
        };
        let earlier = value
            .replaces
            .map(|old| indices[old.index()])
            .filter(|&index: &usize| all[index].1.end == stretch.start);
        indices[id.index()] = earlier.unwrap_or(all.len());
        match earlier {
            Some(index) => all[index].1.end = stretch.end,
            None => all.push((code.registers[value.local.index()].reg.0, stretch)),
        }
    }
}

/// Adds the regions that a register passes through without being named.
fn add_passages(range: &LiveRange, starts: &[u32], all: &mut Vec<(u32, Stretch)>) {
    let mut named = range.uses.iter().map(|&(region, _)| region.index()).peekable();
    for segment in &range.segments {
        let (mut first, end) = (segment.first.index(), segment.last.index() + 1);
        while first < end {
            while named.next_if(|&region| region < first).is_some() {}
            let stop = named.peek().map_or(end, |&region| region.min(end));
            if stop > first {
                all.push((
                    range.reg.0,
                    Stretch {
                        dwords: dword_set(segment.lanes.exit),
                        start: starts[first],
                        end: starts[stop],
                    },
                ));
            }
            first = stop + 1;
        }
    }
}

fn dword_set(lanes: LaneMask) -> u32 {
    lanes.dword_indices().fold(0, |set, dword| set | 1 << dword)
}
