//! Foreseeing how many VGPRs llc's allocator will use.
//!
//! While it has registers to spare, that allocator never goes back on a choice: it takes virtual registers
//! in a fixed order, widest first, and gives each the lowest place that is free for as long as it lives.
//! Tuples whose lanes live for different times leave holes, so it may need far more than the peak pressure.
//! Doing the same here, on the order as it stands, is cheap and comes close.

use std::cmp::Reverse;
use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Feature, LaneMask, OpcodeFlags, RegClass};
use wavelift_components::{LiveRange, ReadFunction, RegionId, VirtualReg};

use crate::lists::Lists;
use crate::pressure::{File, Values};
use crate::region::{Digest, NodeId, RegionMap, Traits};

/// A set of places in the register file, with room for AGPRs behind the VGPRs.
#[derive(Clone, Copy, Default)]
struct Places([u64; 8]);

const PLACES: u32 = 512;

impl Places {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word |= other);
    }

    /// The places from which `distance` places further on is in this set.
    #[inline]
    fn shifted_down(&self, distance: u32) -> Self {
        let pair = |index: usize| {
            u128::from(self.0[index]) | u128::from(*self.0.get(index + 1).unwrap_or(&u64::MAX)) << 64
        };
        Self(std::array::from_fn(|index| (pair(index) >> distance) as u64))
    }

    fn of(dwords: u32, first: u32) -> Self {
        let (mut places, bits) = (Self::default(), u128::from(dwords) << (first % 64));
        for (word, part) in
            places.0.iter_mut().skip(first as usize / 64).zip([bits as u64, (bits >> 64) as u64])
        {
            *word = part;
        }
        places
    }

    /// The lowest of the `allowed` places in each word that is not in this set.
    fn first_free(&self, allowed: u64) -> Option<u32> {
        self.0
            .iter()
            .zip((0..).step_by(64))
            .find(|(word, _)| !**word & allowed != 0)
            .map(|(word, base)| base + (!word & allowed).trailing_zeros())
    }
}

/// A register that lives for more instructions than this is treated like one that crosses blocks.
const LONG_LIFE: u32 = 512;

const CHUNK: usize = 16;

/// The places that are taken at each position.
struct Timeline {
    rows: Vec<Places>,
    /// For each chunk of rows: what is taken in any of them, and what is taken throughout and not in `rows`.
    chunks: Vec<(Places, Places)>,
}

impl Timeline {
    fn taken(&self, range: &Range<usize>) -> Places {
        let mut taken = Places::default();
        for index in range.start / CHUNK..range.end.div_ceil(CHUNK) {
            let (part, (any, throughout)) =
                (range.start.max(index * CHUNK)..range.end.min((index + 1) * CHUNK), &self.chunks[index]);
            if part.len() == CHUNK {
                taken.add(any);
            } else {
                self.rows[part].iter().chain([throughout]).for_each(|row| taken.add(row));
            }
        }
        taken
    }

    fn take(&mut self, range: &Range<usize>, places: &Places) {
        for index in range.start / CHUNK..range.end.div_ceil(CHUNK) {
            let (part, (any, throughout)) =
                (range.start.max(index * CHUNK)..range.end.min((index + 1) * CHUNK), &mut self.chunks[index]);
            any.add(places);
            if part.len() == CHUNK {
                throughout.add(places);
            } else {
                self.rows[part].iter_mut().for_each(|row| row.add(places));
            }
        }
    }
}

/// Some dwords of a register, and the positions over which they are live.
#[derive(Clone, Copy)]
struct Stretch {
    dwords: u32,
    start: u32,
    end: u32,
}

fn dword_set(lanes: LaneMask) -> u32 {
    (0..32).filter(|dword| lanes.0 >> (2 * dword) & 3 != 0).fold(0, |set, dword| set | 1 << dword)
}

/// Where loads may be replayed, llc keeps the addresses of a run of them alive until its end. Each node
/// has its position, and the position up to which its inputs live.
fn hold_addresses(digest: &Digest, order: &[NodeId], positions: &mut [(u32, u32)]) {
    const MAX_RUN: usize = 15;
    let is_load = |node: &NodeId| {
        let node = digest.node(*node);
        node.traits.intersects(Traits::LOAD | Traits::INVARIANT_LOAD)
            && !node.opcode.flags().intersects(OpcodeFlags::DS | OpcodeFlags::SMEM)
    };
    for run in
        order.split(|node| !is_load(node)).flat_map(|run| run.chunks(MAX_RUN)).filter(|run| run.len() > 1)
    {
        let end = positions[run[run.len() - 1].index()].0 + 1;
        run.iter().for_each(|node| positions[node.index()].1 = end);
    }
}

/// Each VGPR's stretches, and the number of positions.
fn stretches<'w>(world: &'w World, order_of: impl Fn(RegionId) -> &'w [NodeId]) -> (Lists<Stretch>, usize) {
    let map = world.resource::<RegionMap>();
    let (mut all, mut starts, mut positions) = (Vec::new(), vec![0u32], Vec::new());
    let has_replays = world.target().has(Feature::XnackSupport);
    for (id, &region) in map.ids().zip(map.entities()) {
        let (digest, values, order): (&Digest, &Values, _) =
            (world.component(region), world.component(region), order_of(id));
        // A position of its own stands for the start of the region.
        let start = starts[starts.len() - 1];
        let end = start + order.len() as u32 + 1;
        starts.push(end);
        positions.resize(order.len(), (0, 0));
        order
            .iter()
            .zip(start + 1..)
            .for_each(|(node, position)| positions[node.index()] = (position, position));
        if has_replays {
            hold_addresses(digest, order, &mut positions);
        }
        for (value, id) in values
            .all()
            .iter()
            .zip((0..).map(crate::pressure::ValueId))
            .filter(|(value, _)| value.file == File::Vgpr)
        {
            let born = value.def.map_or(start, |def| positions[def.index()].0);
            let last_read = || {
                values.readers(id).iter().map(|reader| positions[reader.index()].1).fold(born + 1, u32::max)
            };
            let dwords = (u32::MAX >> (32 - value.dwords)) << value.first_dword;
            let stretch = Stretch {
                dwords,
                start: born - u32::from(value.is_early_clobber),
                end: if value.is_live_out { end } else { last_read() },
            };
            all.push((digest.registers[value.local.index()].reg.index(), stretch));
        }
    }
    if let Some(mut ranges) = world.try_query::<&LiveRange>() {
        for range in ranges.iter(world).filter(|range| File::of(world.class_of(range.reg)) == File::Vgpr) {
            let mut named = range.uses.iter().map(|&(region, _)| region).peekable();
            for segment in &range.segments {
                let (mut first, dwords) = (segment.first, dword_set(segment.lanes.exit));
                while first <= segment.last {
                    while named.next_if(|&region| region < first).is_some() {}
                    let end =
                        named.peek().map_or(segment.last.0 + 1, |region| region.0.min(segment.last.0 + 1));
                    if end > first.0 {
                        all.push((
                            range.reg.index(),
                            Stretch { dwords, start: starts[first.index()], end: starts[end as usize] },
                        ));
                    }
                    first = RegionId(end + 1);
                }
            }
        }
    }
    (Lists::grouped(world.register_count(), all.into_iter()), starts[map.count()] as usize)
}

/// The VGPRs that llc's allocator will use if it may use any number.
pub(super) fn forecast<'w>(world: &'w World, order_of: impl Fn(RegionId) -> &'w [NodeId]) -> u32 {
    let (stretches, length) = stretches(world, order_of);
    let ranges = world.resource::<crate::liveness::LiveRanges>();
    let mut queue: Vec<(_, VirtualReg, RegClass)> = Vec::new();
    for (list, reg) in stretches.iter().zip((0..).map(VirtualReg)).filter(|(list, _)| !list.is_empty()) {
        let class = world.class_of(reg);
        let (start, end) = list
            .iter()
            .fold((u32::MAX, 0), |(start, end), stretch| (start.min(stretch.start), end.max(stretch.end)));
        let is_global = ranges.entity(reg).is_some() || end - start > LONG_LIFE;
        let width = class.bits().div_ceil(32);
        // Those that could also be AGPRs come last. Long-lived ones go by length, the others by their start.
        let key =
            (class.bank() == Bank::Vgpr, width, is_global, if is_global { end - start } else { !start });
        queue.push((key, reg, class));
    }
    queue.sort_unstable_by_key(|&(key, reg, _)| (Reverse(key), reg));

    let is_aligned = world.target().has_unified_vgprs();
    let mut timeline = Timeline {
        rows: vec![Places::default(); length],
        chunks: vec![Default::default(); length.div_ceil(CHUNK)],
    };
    let mut used = 0;
    for (_, reg, class) in queue {
        let mut blocked = Places::default();
        for stretch in &stretches[reg.index()] {
            let taken = timeline.taken(&(stretch.start as usize..stretch.end as usize));
            let mut dwords = stretch.dwords;
            while dwords != 0 {
                blocked.add(&taken.shifted_down(dwords.trailing_zeros()));
                dwords &= dwords - 1;
            }
        }
        let width = class.bits().div_ceil(32);
        let Some(place) =
            blocked.first_free(if is_aligned && width > 1 { 0x5555_5555_5555_5555 } else { u64::MAX })
        else {
            return PLACES;
        };
        for stretch in &stretches[reg.index()] {
            timeline
                .take(&(stretch.start as usize..stretch.end as usize), &Places::of(stretch.dwords, place));
            used = used.max(place + 32 - stretch.dwords.leading_zeros());
        }
    }
    used
}
