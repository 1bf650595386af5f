//! The function's instructions by [`Position`], and what may happen on the way from one to another.
//!
//! In the order of program points every path runs forwards, except around a loop, and each loop is one
//! stretch. So "can this be overwritten on the way from here to there?" is a question about one interval.
//! What is inserted at a position comes before the instruction there.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, Target};
use wavelift_components::{BlockId, InstructionId, InstructionOrder, ProgramPoint, ReadFunction};

use crate::cost::{RematTuning, Tuning};
use crate::flow::{Dominators, Frequencies, LoopId, Loops};
use crate::liveness::PhysicalRange;
use crate::points::{BlockOrder, Position, Positions};
use crate::region::{Node, NodeId, Order, RegionCode, RegionId, RegionMap, Traits, WaterfallHeads};
use crate::uses::DefUse;

#[derive(Clone, Copy)]
struct LoopSpan {
    first: Position,
    last: Position,
}

pub(super) struct LinearCode<'w> {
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
    loops: &'w Loops,
    dominators: &'w Dominators,
    frequencies: &'w Frequencies,
    waterfall_heads: &'w WaterfallHeads,
    scc: PhysicalRange<'w>,
    loop_spans: Vec<LoopSpan>,
    exec_writes: Vec<Position>,
    mode_writes: Vec<Position>,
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
            frequencies: world.resource(),
            waterfall_heads: world.resource(),
            scc: PhysicalRange::of(world, PhysReg::SCC),
            loop_spans: loop_spans(world.resource(), world.resource(), positions),
            exec_writes: writes_of(world, &[PhysReg::EXEC, PhysReg::EXEC_LO, PhysReg::EXEC_HI]),
            mode_writes: writes_of(world, &[PhysReg::MODE]),
        }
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
