//! The function's instructions by [`Position`], and what may happen on the way from one to another.
//!
//! In the order of program points every path runs forwards, except around a loop, and each loop is one
//! stretch. So "can this be overwritten on the way from here to there?" is a question about one interval.
//! What is inserted at a position comes before the instruction there.

use std::cell::OnceCell;
use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{LaneMask, Opcode, OpcodeFlags, PhysReg, Target};
use wavelift_components::{
    BlockId, InstructionId, InstructionOrder, LiveRange, Pressure, ProgramPoint, ReadFunction, Segment,
    VirtualReg,
};

use super::ExecMasks;
use super::unreachable::UnreachableDominators;
use crate::cost::{RematTuning, Tuning};
use crate::flow::{Dominators, FlowGraph, Frequencies, LoopId, Loops};
use crate::liveness::{LiveRanges, PhysicalRange};
use crate::points::{BlockOrder, Position, Positions};
use crate::pressure::Values;
use crate::region::{
    Node, NodeId, Order, PassingThrough, RegionCode, RegionId, RegionMap, Traits, WaterfallHeads,
};
use crate::uses::DefUse;

#[derive(Clone, Copy)]
struct LoopSpan {
    first: Position,
    last: Position,
}

pub(crate) struct LinearCode<'w> {
    pub world: &'w World,
    pub target: Target,
    pub tuning: &'w RematTuning,
    pub uses: &'w DefUse,
    pub map: &'w RegionMap,
    pub codes: Vec<&'w RegionCode>,
    pub has_whole_wave_code: bool,
    order: &'w InstructionOrder,
    positions: &'w Positions,
    /// Where each region starts, and after them where the last one ends.
    starts: Vec<Position>,
    /// By position.
    places: Vec<(RegionId, NodeId)>,
    pub loops: &'w Loops,
    pub dominators: &'w Dominators,
    unreachable: UnreachableDominators<'w>,
    pub frequencies: &'w Frequencies,
    waterfall_heads: &'w WaterfallHeads,
    scc: PhysicalRange<'w>,
    loop_spans: Vec<LoopSpan>,
    exec_writes: Vec<Position>,
    /// In order, with the calls.
    pub mode_writes: Vec<Position>,
    exec_masks: OnceCell<ExecMasks>,
}

impl<'w> LinearCode<'w> {
    pub fn of(world: &'w World) -> Self {
        let (map, positions) = (world.resource::<RegionMap>(), world.resource::<Positions>());
        let codes: Vec<&RegionCode> = map.entities().iter().map(|&region| world.component(region)).collect();
        let (mut starts, mut places) = (vec![0], Vec::with_capacity(positions.count() as usize));
        for (id, &region) in map.ids().zip(map.entities()) {
            places.extend(world.component::<Order>(region).0.iter().map(|&node| (id, node)));
            starts.push(places.len() as Position);
        }
        Self {
            world,
            target: world.target(),
            tuning: &world.resource::<Tuning>().remat,
            uses: world.resource(),
            map,
            has_whole_wave_code: codes.iter().any(|code| code.traits.contains(Traits::WHOLE_WAVE)),
            codes,
            order: world.resource(),
            positions,
            starts,
            places,
            loops: world.resource(),
            dominators: world.resource(),
            unreachable: UnreachableDominators::of(world.resource(), world.resource()),
            frequencies: world.resource(),
            waterfall_heads: world.resource(),
            scc: PhysicalRange::of(world, PhysReg::SCC),
            loop_spans: loop_spans(world.resource(), world.resource(), positions),
            exec_writes: writes_of(world, &[PhysReg::EXEC, PhysReg::EXEC_LO, PhysReg::EXEC_HI]),
            mode_writes: writes_of(world, &[PhysReg::MODE]),
            exec_masks: OnceCell::new(),
        }
    }

    /// Whether anything may run elsewhere. The intervals need natural loops, and nothing may cross an
    /// instruction that the tables do not know.
    pub fn allows_placement(&self) -> bool {
        self.loops.is_reducible()
            && !self.codes.iter().flat_map(|code| &code.nodes).any(|node| node.opcode.is_unknown())
    }

    pub fn exec_masks(&self) -> &ExecMasks {
        self.exec_masks.get_or_init(|| ExecMasks::of(self))
    }

    /// The pressure at each position.
    pub fn pressures(&self) -> Vec<Pressure> {
        let mut pressures = Vec::with_capacity(self.len() as usize);
        for &region in self.map.entities() {
            let (PassingThrough(through), Order(order)) =
                (self.world.component(region), self.world.component(region));
            self.world
                .component::<Values>(region)
                .walk(order, |pressure| pressures.push(pressure + *through));
        }
        pressures
    }

    /// How far 32 bits of a register are live, between one write and the next.
    pub fn live_until(
        &self,
        reg: VirtualReg,
        dword: u8,
        Range { start, end: next }: Range<Position>,
    ) -> Position {
        let LiveRange { segments } = LiveRanges::of(self.world, reg);
        let begun = segments.partition_point(|segment| self.position_at(segment.start) < next);
        let end = |segment: &Segment| self.position_at(segment.end).min(next);
        let mut since_write = segments[..begun].iter().rev().take_while(|segment| end(segment) > start);
        since_write.find(|segment| segment.lanes.overlaps(LaneMask(3 << (2 * dword)))).map_or(start, end)
    }

    /// The position that follows a debug instruction.
    pub fn position_after(&self, debug: InstructionId) -> Position {
        let before = (self.order.label(debug) / InstructionOrder::SPACING) as Position;
        self.positions.of_block(self.order.block(debug)).start + before
    }

    #[inline]
    pub fn positions_of_block(&self, block: BlockId) -> Range<Position> {
        self.positions.of_block(block)
    }

    pub fn len(&self) -> Position {
        self.positions.count()
    }

    /// The position of an instruction, unless it is a debug instruction.
    #[inline]
    pub fn position_of(&self, instruction: InstructionId) -> Option<Position> {
        (!self.uses.is_debug(instruction)).then(|| self.positions.of(self.order, instruction))
    }

    /// The position of a point's instruction, or of the first that follows the point.
    #[inline]
    pub fn position_at(&self, point: ProgramPoint) -> Position {
        match point {
            ProgramPoint::Entry(block) => self.positions.of_block(block).start,
            ProgramPoint::Exit(block) => self.positions.of_block(block).end,
            ProgramPoint::Early(id) | ProgramPoint::Late(id) | ProgramPoint::After(id) => {
                self.positions.of(self.order, id)
            }
        }
    }

    pub fn positions(&self, region: RegionId) -> Range<Position> {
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
    pub fn block(&self, position: Position) -> BlockId {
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
    /// be put before that: llc's allocator would put its spills and copies there too, where lanes are off.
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

    /// Whether a position lies in the head of a waterfall loop.
    pub fn is_in_waterfall_head(&self, position: Position) -> bool {
        self.waterfall_heads.contains(self.map.entity(self.region(position)))
    }

    /// Whether a block is the header of a waterfall loop.
    pub fn heads_waterfall(&self, block: BlockId) -> bool {
        self.waterfall_heads.contains(self.map.entity(self.map.first_of(block)))
    }

    /// Whether every path to `later` passes `earlier`.
    #[inline]
    pub fn dominates(&self, earlier: Position, later: Position) -> bool {
        let (from, to) = (self.block(earlier), self.block(later));
        earlier <= later
            && (from == to || self.dominators.dominates(from, to) || self.unreachable.dominates(from, to))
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

    /// Whether the same lanes run `to` as `from`, which dominates it.
    pub fn has_same_lanes(&self, from: Position, to: Position) -> bool {
        self.keeps_exec(from, to) || self.exec_masks().at(from) == self.exec_masks().at(to)
    }

    /// Whether each lane that runs `to` ran `from`, which dominates it.
    pub fn covers_lanes(&self, from: Position, to: Position) -> bool {
        self.keeps_exec(from, to)
            || self.exec_masks().contains(self.exec_masks().at(from), self.exec_masks().at(to))
    }

    /// Whether nothing writes `$exec` on the way from `from` to `to`, which it dominates.
    pub fn keeps_exec(&self, from: Position, to: Position) -> bool {
        !has_any(&self.exec_writes, from, self.horizon(from, to))
    }

    /// Whether `$mode` is the same at `to` as at `from`, which dominates it.
    pub fn keeps_mode(&self, from: Position, to: Position) -> bool {
        !has_any(&self.mode_writes, from, self.horizon(from, to))
    }

    /// Whether `$scc` may be overwritten before a position of a block, or at the block's end.
    pub fn is_scc_dead(&self, block: BlockId, position: Position) -> bool {
        if position < self.positions.of_block(block).end {
            return !self.scc.is_live_before(self.node(position).id);
        }
        let mut successors = self.world.resource::<FlowGraph>().successors(block).iter();
        !successors.any(|&next| self.scc.is_live_at(ProgramPoint::Entry(next)))
    }

    /// The last position in the region, at or before `site`, where `$scc` may be overwritten.
    pub fn where_scc_is_dead(&self, site: Position) -> Option<Position> {
        (self.starts[self.region(site).index()]..=site)
            .rev()
            .take(self.tuning.max_scc_distance)
            .find(|&position| !self.scc.is_live_before(self.node(position).id))
    }
}

fn loop_spans(loops: &Loops, blocks: &BlockOrder, positions: &Positions) -> Vec<LoopSpan> {
    let mut spans = vec![LoopSpan { first: Position::MAX, last: 0 }; loops.count()];
    for &block in blocks.blocks() {
        let own = positions.of_block(block);
        for id in loops.around(block) {
            let span = &mut spans[id.index()];
            *span = LoopSpan { first: span.first.min(own.start), last: own.end.saturating_sub(1) };
        }
    }
    spans
}

/// The positions of the calls and of the writes of these registers, in order.
fn writes_of(world: &World, registers: &[PhysReg]) -> Vec<Position> {
    let (order, uses, positions) = (world.order(), world.resource::<DefUse>(), world.resource::<Positions>());
    let writes = registers.iter().flat_map(|&reg| uses.definitions(reg)).map(|def| def.instruction);
    let writes = writes.chain(uses.calls().map(|(call, _)| call)).filter(|&id| !uses.is_debug(id));
    let mut found: Vec<_> = writes.map(|id| positions.of(order, id)).collect();
    found.sort_unstable();
    found
}

/// Whether any of the sorted `positions` lies in `start..end`.
fn has_any(positions: &[Position], start: Position, end: Position) -> bool {
    positions.get(positions.partition_point(|&position| position < start)).is_some_and(|&first| first < end)
}
