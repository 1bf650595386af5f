//! The function as one sequence of instructions, in the order of [`RegionId`]s.
//!
//! In that order every path runs forwards, except around a loop, and each loop is one stretch. So "can
//! this be overwritten on the way from here to there?" is a question about one interval.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, Target};
use wavelift_components::{BlockId, PhysicalLiveIns, ReadFunction, RegionId};

use crate::cost::{RematTuning, Tuning};
use crate::flow::{Dominators, Frequencies, LoopId, Loops};
use crate::region::{Node, NodeId, Order, PhysicalReference, RegionCode, RegionMap, Traits};

/// An instruction's place in the sequence. Something inserted at a position comes before the instruction there.
pub type Position = u32;

#[derive(Clone, Copy)]
struct LoopSpan {
    first: Position,
    last: Position,
}

pub(super) struct LinearCode<'w> {
    pub world: &'w World,
    pub target: Target,
    pub tuning: &'w RematTuning,
    pub map: &'w RegionMap,
    pub codes: Vec<&'w RegionCode>,
    /// Where each region starts, and after them where the last one ends.
    starts: Vec<Position>,
    places: Vec<(RegionId, NodeId)>,
    loops: &'w Loops,
    dominators: &'w Dominators,
    frequencies: &'w Frequencies,
    loop_spans: Vec<LoopSpan>,
    exec_writes: Vec<Position>,
    mode_writes: Vec<Position>,
    /// Whether `$scc` is live just before each position.
    scc_is_live: BitVec,
    pub has_whole_wave_code: bool,
}

impl<'w> LinearCode<'w> {
    pub fn of(world: &'w World) -> Self {
        let (map, loops) = (world.resource::<RegionMap>(), world.resource::<Loops>());
        let codes: Vec<&RegionCode> = map.entities().iter().map(|&region| world.component(region)).collect();
        let mut linear = Self {
            world,
            target: world.target(),
            tuning: &world.resource::<Tuning>().remat,
            map,
            has_whole_wave_code: codes.iter().any(|code| code.traits.contains(Traits::WHOLE_WAVE)),
            places: Vec::with_capacity(codes.iter().map(|code| code.nodes.len()).sum()),
            codes,
            starts: vec![0],
            loops,
            dominators: world.resource(),
            frequencies: world.resource(),
            loop_spans: vec![LoopSpan { first: Position::MAX, last: 0 }; loops.count()],
            exec_writes: Vec::new(),
            mode_writes: Vec::new(),
            scc_is_live: BitVec::new(),
        };
        map.ids().for_each(|region| linear.add_region(region));
        linear.scc_is_live = linear.scc_liveness();
        linear
    }

    fn add_region(&mut self, region: RegionId) {
        let (code, first) = (self.codes[region.index()], self.len());
        let Order(order) = self.world.component(self.map.entity(region));
        self.places.extend(order.iter().map(|&node| (region, node)));
        self.starts.push(self.len());
        let writes_mode = |references: &[PhysicalReference]| {
            references.iter().any(|def| def.is_def() && def.reg == PhysReg::MODE)
        };
        let has_mode_writes = writes_mode(code.physical.items());
        for (&node, position) in
            order.iter().zip(first..).skip(if has_mode_writes { 0 } else { code.movable })
        {
            let traits = code.node(node).traits;
            if traits.intersects(Traits::WRITES_EXEC | Traits::CLOBBERS) {
                self.exec_writes.push(position);
            }
            if traits.contains(Traits::CLOBBERS) || writes_mode(&code.physical[node.index()]) {
                self.mode_writes.push(position);
            }
        }
        for id in self.loops.around(self.map.block(region)) {
            let span = &mut self.loop_spans[id.index()];
            *span =
                LoopSpan { first: span.first.min(first), last: (self.places.len() as u32).saturating_sub(1) };
        }
    }

    fn scc_liveness(&self) -> BitVec {
        let declares_scc = |region: RegionId| {
            let block = self.map.block(region);
            let PhysicalLiveIns(live_ins) = self.world.component(self.world.block_entity(block));
            self.map.first_of(block) == region && live_ins.iter().any(|&(reg, _)| reg == PhysReg::SCC)
        };
        let mut at_entry: BitVec = self.map.ids().map(declares_scc).collect();
        let mut is_live = bitvec![0; self.places.len()];
        for region in self.map.ids().rev() {
            let mut live = self.map.successors(region).iter().any(|next| at_entry[next.index()]);
            let physical = &self.codes[region.index()].physical;
            for position in self.positions(region).rev() {
                // Reads come first in a node's list, and decide.
                let references = &physical[self.place(position).1.index()];
                live = references
                    .iter()
                    .find(|reference| reference.reg == PhysReg::SCC)
                    .map_or(live, |first| !first.is_def());
                if live {
                    is_live.set(position as usize, true);
                }
            }
            if live {
                at_entry.set(region.index(), true);
            }
        }
        is_live
    }

    pub fn len(&self) -> Position {
        self.places.len() as Position
    }

    pub fn positions(&self, region: RegionId) -> std::ops::Range<Position> {
        self.starts[region.index()]..self.starts[region.index() + 1]
    }

    #[inline]
    pub fn place(&self, position: Position) -> (RegionId, NodeId) {
        self.places[position as usize]
    }

    #[inline]
    pub fn region(&self, position: Position) -> RegionId {
        self.place(position).0
    }

    #[inline]
    pub fn node(&self, position: Position) -> &'w Node {
        let (region, node) = self.place(position);
        self.codes[region.index()].node(node)
    }

    #[inline]
    fn block(&self, position: Position) -> BlockId {
        self.map.block(self.region(position))
    }

    pub fn frequency(&self, position: Position) -> f32 {
        self.frequencies[self.block(position)]
    }

    /// The first pinned position of a region, or its end.
    pub fn end_of_movable(&self, region: RegionId) -> Position {
        self.starts[region.index()] + self.codes[region.index()].movable as u32
    }

    /// Whether a region opens its block with a write of `$exec`, as where divergent paths join. Nothing may
    /// be put before that: llc's allocator would then put its spills and copies there too, where lanes are off.
    pub fn is_prologue(&self, region: RegionId) -> bool {
        // The `COPY` that saves `$exec` before a branch only claims to write it.
        let restores_exec = |node: &Node| {
            node.traits.contains(Traits::WRITES_EXEC)
                && node.opcode != Opcode::COPY
                && !node.opcode.flags().contains(OpcodeFlags::TERMINATOR)
        };
        let mut nodes = self.codes[region.index()].nodes.iter();
        nodes.find(|node| node.opcode != Opcode::IMPLICIT_DEF).is_some_and(restores_exec)
            && self.map.first_of(self.map.block(region)) == region
    }

    /// Whether every path to `later` passes `earlier`.
    #[inline]
    pub fn dominates(&self, earlier: Position, later: Position) -> bool {
        earlier <= later && self.dominators.dominates(self.block(earlier), self.block(later))
    }

    /// The outermost loop that holds `inside` but not `outside`.
    #[inline]
    fn loop_between(&self, inside: Position, outside: Position) -> Option<LoopId> {
        let excludes = |id: &LoopId| {
            !(self.loop_spans[id.index()].first..=self.loop_spans[id.index()].last).contains(&outside)
        };
        self.loops.around(self.block(inside)).take_while(excludes).last()
    }

    /// How far a value that is written at `def` must live to be read at `read`: to there, or to the end
    /// of the loops that run the read again without the write.
    #[inline]
    pub fn horizon(&self, def: Position, read: Position) -> Position {
        self.loop_between(read, def).map_or(read, |id| self.loop_spans[id.index()].last + 1)
    }

    /// The last place before the loops that hold `read` but not `def`.
    pub fn before_loops(&self, def: Position, read: Position) -> Option<Position> {
        let entered_from = self.dominators.parent(self.loops[self.loop_between(read, def)?].header)?;
        let region = self.map.last_of(entered_from);
        Some(self.end_of_movable(region))
            .filter(|site| self.positions(region).contains(site) && !self.is_prologue(region))
    }

    /// The stretch of the outermost loop that a value leaves between `def` and `site`, if lanes may leave
    /// it at different times.
    pub fn divergent_loop_left(
        &self,
        def: Position,
        site: Position,
    ) -> Option<std::ops::RangeInclusive<Position>> {
        let LoopSpan { first, last } = self.loop_spans[self.loop_between(def, site)?.index()];
        has_any(&self.exec_writes, first, last + 1).then_some(first..=last)
    }

    /// Whether `$exec` is the same at `to` as at `from`, which dominates it.
    pub fn keeps_exec(&self, from: Position, to: Position) -> bool {
        !has_any(&self.exec_writes, from, self.horizon(from, to))
    }

    /// Whether `$mode` is the same at `to` as at `from`, which dominates it.
    pub fn keeps_mode(&self, from: Position, to: Position) -> bool {
        !has_any(&self.mode_writes, from, self.horizon(from, to))
    }

    /// The last position in the region, at or before `site`, where `$scc` may be overwritten.
    pub fn where_scc_is_dead(&self, site: Position) -> Option<Position> {
        (self.starts[self.region(site).index()]..=site)
            .rev()
            .take(self.tuning.max_scc_distance)
            .find(|&position| !self.scc_is_live[position as usize])
    }
}

/// Whether any of the sorted `positions` lies in `start..end`.
fn has_any(positions: &[Position], start: Position, end: Position) -> bool {
    positions.get(positions.partition_point(|&position| position < start)).is_some_and(|&first| first < end)
}
