//! From the reads and writes of one register to its segments.

use smallvec::SmallVec;
use wavelift_components::target::LaneMask;
use wavelift_components::{BlockId, InstructionId, LiveRange, ProgramPoint, Segment};

use super::solver::{BlockEffect, BlockLanes, Solver};
use crate::flow::FlowGraph;
use crate::points::{BlockOrder, Numbering};

/// What an instruction does with the register.
#[derive(Clone, Copy, Default)]
pub(super) struct Access {
    pub read: LaneMask,
    pub written: LaneMask,
    /// The part of `written` that is early-clobber.
    pub early: LaneMask,
    /// The lanes that lose their value: those written, and the others too at an `undef` write or a call.
    pub killed: LaneMask,
}

#[derive(Clone, Copy)]
struct PlacedAccess {
    /// The block's rank and the instruction's label.
    place: (u32, u64),
    instruction: InstructionId,
    access: Access,
}

/// Builds one live range after another.
pub(super) struct RangeBuilder<'a> {
    numbering: Numbering<'a>,
    solver: Solver<'a>,
    accesses: Vec<PlacedAccess>,
    reads_at_exits: Vec<(BlockId, LaneMask)>,
    segments: Vec<Segment>,
}

impl<'a> RangeBuilder<'a> {
    pub fn new(graph: &'a FlowGraph, numbering: Numbering<'a>) -> Self {
        let solver = Solver::new(graph, numbering.blocks);
        Self { numbering, solver, accesses: Vec::new(), reads_at_exits: Vec::new(), segments: Vec::new() }
    }

    /// Adds an access. They may come in any order, and several for one instruction.
    #[inline]
    pub fn add(&mut self, instruction: InstructionId, access: Access) {
        let Numbering { order, blocks } = self.numbering;
        let place = (blocks.rank(order.block(instruction)), order.label(instruction));
        self.accesses.push(PlacedAccess { place, instruction, access });
    }

    /// Adds lanes that must leave a block, as for a PHI in the next.
    pub fn add_read_at_exit(&mut self, block: BlockId, lanes: LaneMask) {
        self.reads_at_exits.push((block, lanes));
    }

    /// The live range of all that has been added. With `needs_write`, lanes that no write reaches are dead.
    pub fn finish(&mut self, needs_write: bool) -> LiveRange {
        self.sort_accesses();
        let Self { numbering, solver, accesses, reads_at_exits, segments } = self;
        let blocks = numbering.blocks;
        let block_of = |accesses: &[PlacedAccess]| blocks.blocks()[accesses[0].place.0 as usize];
        segments.clear();

        // Most registers are written before they are read in every block that names them.
        let is_local = |accesses: &[PlacedAccess]| effect_of(accesses).exposed.is_empty();
        if reads_at_exits.is_empty() && accesses.chunk_by(in_one_block).all(is_local) {
            for accesses in accesses.chunk_by_mut(in_one_block) {
                add_block(segments, block_of(accesses), BlockLanes::default(), accesses, needs_write);
            }
        } else {
            for accesses in accesses.chunk_by(in_one_block) {
                solver.add_effect(block_of(accesses), effect_of(accesses));
            }
            reads_at_exits.drain(..).for_each(|(block, lanes)| solver.add_read_at_exit(block, lanes));
            let mut named = accesses.chunk_by_mut(in_one_block).peekable();
            solver.solve(needs_write, |block, live| {
                let rank = blocks.rank(block);
                let accesses = named.next_if(|accesses| accesses[0].place.0 == rank).unwrap_or_default();
                if accesses.is_empty() && live.entry == live.exit {
                    pass_through(segments, block, live.entry, blocks);
                } else {
                    add_block(segments, block, live, accesses, needs_write);
                }
            });
        }
        accesses.clear();
        LiveRange { segments: SmallVec::from_slice(segments) }
    }

    /// As [`Self::finish`] with `needs_write`, for accesses that have only changed places within their blocks
    /// since they gave `old`. If each block still needs what entered it, the blocks between need no walk.
    pub fn finish_reordered(&mut self, old: &LiveRange) -> LiveRange {
        self.sort_accesses();
        let Self { numbering: Numbering { order, blocks }, accesses, segments, .. } = self;
        let rank = |segment: &Segment| match segment.start {
            ProgramPoint::Entry(block) | ProgramPoint::Exit(block) => blocks.rank(block),
            ProgramPoint::Early(id) | ProgramPoint::Late(id) | ProgramPoint::After(id) => {
                blocks.rank(order.block(id))
            }
        };
        let mut rest = &old.segments[..];
        segments.clear();
        for accesses in accesses.chunk_by_mut(in_one_block) {
            let here = accesses[0].place.0;
            let (earlier, onwards) = rest.split_at(rest.iter().take_while(|it| rank(it) < here).count());
            let (own, later) = onwards.split_at(onwards.iter().take_while(|it| rank(it) == here).count());
            rest = later;
            let entering = own.first().filter(|first| matches!(first.start, ProgramPoint::Entry(_)));
            let leaving = own.last().filter(|last| matches!(last.end, ProgramPoint::Exit(_)));
            let [entry, exit] = [entering, leaving].map(|end| end.map_or(LaneMask::NONE, |end| end.lanes));
            // Which lanes an `undef` write leaves without a value depends on the order.
            let loses_lanes = accesses.iter().any(|placed| placed.access.killed != placed.access.written);
            let effect = effect_of(accesses);
            if loses_lanes || effect.exposed | exit & !effect.killed != entry {
                return self.finish(true);
            }
            segments.extend_from_slice(earlier);
            match entering.filter(|_| entering == leaving) {
                // It may run on through later blocks.
                Some(&throughout) => segments.push(throughout),
                None => add_block(
                    segments,
                    blocks.blocks()[here as usize],
                    BlockLanes { entry, exit },
                    accesses,
                    false,
                ),
            }
        }
        segments.extend_from_slice(rest);
        self.accesses.clear();
        self.reads_at_exits.clear();
        LiveRange { segments: SmallVec::from_slice(&self.segments) }
    }

    /// Puts the accesses in order, one for each instruction.
    #[inline]
    fn sort_accesses(&mut self) {
        if self.accesses.is_sorted_by(|one, other| one.place < other.place) {
            return;
        }
        self.accesses.sort_unstable_by_key(|placed| placed.place);
        self.accesses.dedup_by(|other, first| {
            let is_same = other.place == first.place;
            if is_same {
                first.access.read |= other.access.read;
                first.access.written |= other.access.written;
                first.access.early |= other.access.early;
                first.access.killed |= other.access.killed;
            }
            is_same
        });
    }
}

#[inline]
fn in_one_block(one: &PlacedAccess, other: &PlacedAccess) -> bool {
    one.place.0 == other.place.0
}

#[inline]
fn effect_of(accesses: &[PlacedAccess]) -> BlockEffect {
    accesses.iter().fold(BlockEffect::default(), |effect, PlacedAccess { access, .. }| BlockEffect {
        exposed: effect.exposed | access.read & !effect.killed,
        killed: effect.killed | access.killed,
        written: effect.written & !access.killed | access.written,
    })
}

/// Adds a block that does not name the register, to the segment before it if that has the same lanes.
#[inline]
fn pass_through(segments: &mut Vec<Segment>, block: BlockId, lanes: LaneMask, blocks: &BlockOrder) {
    let (start, end) = (ProgramPoint::Entry(block), ProgramPoint::Exit(block));
    match segments.last_mut() {
        Some(earlier @ &mut Segment { start: ProgramPoint::Entry(_), end: ProgramPoint::Exit(last), .. })
            if earlier.lanes == lanes && blocks.rank(last) + 1 == blocks.rank(block) =>
        {
            earlier.end = end
        }
        _ if lanes.any() => segments.push(Segment { start, end, lanes }),
        _ => {}
    }
}

/// Adds the segments of one block, by a walk from its exit.
#[inline]
fn add_block(
    segments: &mut Vec<Segment>,
    block: BlockId,
    ends: BlockLanes,
    accesses: &mut [PlacedAccess],
    needs_write: bool,
) {
    if needs_write {
        let mut defined = ends.entry;
        for PlacedAccess { access, .. } in accesses.iter_mut() {
            access.read &= defined;
            defined = defined & !access.killed | access.written;
        }
    }
    let (first, mut end, mut live) = (segments.len(), ProgramPoint::Exit(block), ends.exit);
    let mut cut = |start: ProgramPoint, lanes: LaneMask| {
        let end = std::mem::replace(&mut end, start);
        if lanes.any() {
            segments.push(Segment { start, end, lanes });
        }
    };
    for &PlacedAccess { instruction, access, .. } in accesses.iter().rev() {
        let (before, with_results) = (live & !access.killed | access.read, live | access.written);
        if with_results != live {
            cut(ProgramPoint::After(instruction), live);
        }
        if access.killed.any() || before != live {
            cut(ProgramPoint::Late(instruction), with_results);
        }
        if access.early.any() {
            cut(ProgramPoint::Early(instruction), before | access.early);
        }
        live = before;
    }
    cut(ProgramPoint::Entry(block), live);
    segments[first..].reverse();
}
