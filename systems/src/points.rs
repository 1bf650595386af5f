//! The numbering of program points.
//!
//! Blocks are ranked so that every path runs forwards, except around a loop, and each loop is one stretch.
//! Within a block, points go by their instruction's label. So any two points can be compared, at any time
//! between edits, and an insertion changes no answer. [`number_points`] also spaces the labels evenly, which
//! turns them into dense [`Positions`] for distances and for indexing arrays.

use std::ops::Range;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use wavelift_components::target::LaneMask;
use wavelift_components::{
    BlockId, InstructionId, InstructionOrder, Layout, LiveRange, ProgramPoint, Segment,
};

use crate::changes::ChangeLog;
use crate::derived::Derived;
use crate::flow::{FlowGraph, LoopId, Loops};
use crate::uses::DefUse;

/// The blocks in the order of program points. Those that cannot be reached come last.
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct BlockOrder {
    blocks: Vec<BlockId>,
    ranks: Vec<u32>,
}

/// Keeps the [`BlockOrder`] up to date. All that is said in program points depends on it and on the edges.
pub fn order_blocks(
    (layout, graph, loops): (Res<Layout>, Res<FlowGraph>, Res<Loops>),
    mut log: ResMut<ChangeLog>,
    mut order: Derived<BlockOrder>,
) {
    order.update(&[loops.last_changed()], || {
        log.invalidate();
        BlockOrder::of(&layout, &graph, &loops)
    });
}

impl BlockOrder {
    /// The reverse post-order, with each loop's blocks drawn together at its header.
    fn of(layout: &Layout, graph: &FlowGraph, loops: &Loops) -> Self {
        // The function and each loop list their own blocks, and the headers of the loops just inside them.
        let mut members = vec![Vec::new(); loops.count() + 1];
        let list_of = |id: Option<LoopId>| id.map_or(loops.count(), LoopId::index);
        for &block in graph.reverse_post_order() {
            let own = loops.innermost(block);
            let (list, inner) = match own.filter(|&id| loops[id].header == block) {
                Some(id) => (loops[id].parent, Some(id)),
                None => (own, None),
            };
            members[list_of(list)].push((block, inner));
        }
        let (mut blocks, mut open) = (Vec::new(), vec![members[list_of(None)].iter()]);
        while let Some(list) = open.last_mut() {
            match list.next() {
                Some(&(block, inner)) => {
                    blocks.push(block);
                    open.extend(inner.map(|id| members[id.index()].iter()));
                }
                None => drop(open.pop()),
            }
        }
        blocks.extend(layout.order.iter().filter(|&&block| graph.rank(block).is_none()));
        let mut ranks = vec![0; graph.block_count()];
        blocks.iter().zip(0..).for_each(|(block, rank)| ranks[block.index()] = rank);
        Self { blocks, ranks }
    }

    /// All blocks, by rank.
    #[inline]
    pub fn blocks(&self) -> &[BlockId] {
        &self.blocks
    }

    /// A block's place among them.
    #[inline]
    pub fn rank(&self, block: BlockId) -> u32 {
        self.ranks[block.index()]
    }
}

/// What a program point is compared by. Such numbers hold until the next edit, so store the points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PointNumber(u128);

/// Compares program points, and looks them up in live ranges.
#[derive(Clone, Copy)]
pub struct Numbering<'w> {
    /// The order within blocks.
    pub order: &'w InstructionOrder,
    /// The order of blocks.
    pub blocks: &'w BlockOrder,
}

/// The [`Numbering`], for a system.
#[derive(SystemParam)]
pub struct Points<'w> {
    order: Res<'w, InstructionOrder>,
    blocks: Res<'w, BlockOrder>,
}

impl Points<'_> {
    /// The numbering.
    pub fn numbering(&self) -> Numbering<'_> {
        Numbering { order: &self.order, blocks: &self.blocks }
    }
}

impl<'w> Numbering<'w> {
    /// The numbering of the function in `world`.
    pub fn of(world: &'w World) -> Self {
        Self { order: world.resource(), blocks: world.resource() }
    }

    /// What a point is compared by.
    #[inline]
    pub fn number(self, point: ProgramPoint) -> PointNumber {
        let at = |instruction, slot| (self.order.block(instruction), self.order.label(instruction), slot);
        let (block, label, slot) = match point {
            ProgramPoint::Entry(block) => (block, 0, 0),
            ProgramPoint::Early(instruction) => at(instruction, 0),
            ProgramPoint::Late(instruction) => at(instruction, 1),
            ProgramPoint::After(instruction) => at(instruction, 2),
            ProgramPoint::Exit(block) => (block, u64::MAX, 0),
        };
        // Rank, label and slot decide in that order. As one number they compare without branches.
        PointNumber(u128::from(self.blocks.rank(block)) << 96 | u128::from(label) << 32 | slot)
    }

    /// The segment of a live range that holds a point.
    #[inline]
    pub fn segment_at(self, range: &LiveRange, point: ProgramPoint) -> Option<&Segment> {
        let number = self.number(point);
        let begun = range.segments.partition_point(|segment| self.number(segment.start) <= number);
        range.segments[..begun].last().filter(|segment| number < self.number(segment.end))
    }

    /// The lanes that are live at a point.
    #[inline]
    pub fn lanes_at(self, range: &LiveRange, point: ProgramPoint) -> LaneMask {
        self.segment_at(range, point).map_or(LaneMask::NONE, |segment| segment.lanes)
    }

    /// The segment that is live just before a point: what an instruction finds at its early point, or what
    /// leaves a block at its exit.
    #[inline]
    pub fn segment_before(self, range: &LiveRange, point: ProgramPoint) -> Option<&Segment> {
        let number = self.number(point);
        let begun = range.segments.partition_point(|segment| self.number(segment.start) < number);
        range.segments[..begun].last().filter(|segment| number <= self.number(segment.end))
    }

    /// Its lanes.
    #[inline]
    pub fn lanes_before(self, range: &LiveRange, point: ProgramPoint) -> LaneMask {
        self.segment_before(range, point).map_or(LaneMask::NONE, |segment| segment.lanes)
    }
}

/// How many instructions come before one in the order of program points. Debug instructions do not count.
pub type Position = u32;

/// The positions of each block. They hold until the next instruction is placed or erased.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct Positions {
    by_block: Vec<Range<Position>>,
    count: Position,
}

impl Positions {
    /// How many there are.
    pub fn count(&self) -> Position {
        self.count
    }

    /// Those of one block.
    #[inline]
    pub fn of_block(&self, block: BlockId) -> Range<Position> {
        self.by_block[block.index()].clone()
    }

    /// That of an instruction, which is no debug instruction.
    #[inline]
    pub fn of(&self, order: &InstructionOrder, instruction: InstructionId) -> Position {
        let in_block = (order.label(instruction) / InstructionOrder::SPACING) as Position - 1;
        self.by_block[order.block(instruction).index()].start + in_block
    }
}

/// Keeps the [`Positions`] up to date, by spacing the labels evenly again in the blocks that were edited.
pub fn number_points(
    (uses, blocks): (Res<DefUse>, Res<BlockOrder>),
    mut order: ResMut<InstructionOrder>,
    mut log: ResMut<ChangeLog>,
    mut positions: Derived<Positions>,
) {
    let (mut new, edited) = match log.read::<Positions>().zip(positions.get()) {
        Some((changes, old)) => {
            let mut edited: Vec<BlockId> = changes.iter().filter_map(|change| change.block(&order)).collect();
            if edited.is_empty() {
                return;
            }
            edited.sort_unstable();
            edited.dedup();
            (old.clone(), edited)
        }
        None => (Positions { by_block: vec![0..0; blocks.ranks.len()], count: 0 }, blocks.blocks.clone()),
    };
    for block in edited {
        new.by_block[block.index()] = 0..space_evenly(&mut order, &uses, block);
    }
    new.count = 0;
    for block in &blocks.blocks {
        let positions = &mut new.by_block[block.index()];
        *positions = new.count..new.count + positions.len() as Position;
        new.count = positions.end;
    }
    positions.set(new);
}

/// Labels a block's instructions by their count, which it returns. Debug instructions go in the gaps.
fn space_evenly(order: &mut InstructionOrder, uses: &DefUse, block: BlockId) -> Position {
    const DEBUG_SPACING: u64 = 1 << 8;
    let (mut count, mut label, mut next) = (0, 0, order.of_block(block).next());
    while let Some(instruction) = next {
        if uses.is_debug(instruction) {
            label += DEBUG_SPACING;
        } else {
            count += 1;
            label = u64::from(count) * InstructionOrder::SPACING;
        }
        if order.label(instruction) != label {
            order.set_label(instruction, label);
        }
        next = order.next(instruction);
    }
    count
}
