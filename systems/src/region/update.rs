//! Keeping regions a true view of their blocks.
//!
//! An edited block is divided anew. A region that is found there as it was is kept with all its analyses. Any
//! other is gathered again, and takes over the entity that its first instructions had.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::{BlockId, InstructionId};

use super::gather::{Gatherer, Sources};
use super::{NodeId, Order, Region, RegionCode, RegionMap, Traits};
use crate::changes::{Change, ChangeLog};
use crate::derived::{Derived, Output};
use crate::points::BlockOrder;

/// Divides the blocks that are new or edited into regions, and gathers those that have changed.
pub fn gather_regions(
    (sources, blocks): (Sources, Res<BlockOrder>),
    regions: Query<(&RegionCode, &Order)>,
    mut log: ResMut<ChangeLog>,
    (mut map, mut codes, mut orders): (Derived<RegionMap>, Output<RegionCode>, Output<Order>),
) {
    let changes = log.read::<RegionMap>();
    if changes.is_some_and(<[_]>::is_empty) {
        return;
    }
    let (edits, no_regions) = (Edits::of(changes, &sources, blocks.blocks().len()), RegionMap::default());
    let old = map.get().unwrap_or(&no_regions);
    let (mut new, mut gatherer) = (RegionMap::new(blocks.blocks().len()), Gatherer::new(&sources));
    let mut former = FormerRegions::new(edits.rewritten.len());
    let (mut instructions, mut parts) = (Vec::new(), Vec::new());
    let parts_of = |region: Entity| regions.get(region).expect("a region has been gathered");

    for &block in blocks.blocks() {
        if !edits.blocks[block.index()] {
            new.push(block, old.of_block(block));
            continue;
        }
        instructions.clear();
        instructions
            .extend(sources.instructions.order().of_block(block).filter(|&id| !sources.uses.is_debug(id)));
        former.begin_block(old.of_block(block).iter().map(|&region| (region, parts_of(region).0)));
        let mut rest = &instructions[..];
        while parts.is_empty() || !rest.is_empty() {
            let first = rest.first().and_then(|&first| former.peek(first));
            if let Some((code, order)) =
                first.map(parts_of).filter(|&(code, order)| edits.keeps(code, order, rest, &sources))
            {
                parts.extend(former.take(code.node(order.0[0]).id));
                rest = &rest[order.0.len()..];
                continue;
            }
            let code = gatherer.gather(rest);
            let order = Order((0..code.nodes.len()).map(NodeId::new).collect());
            rest = &rest[code.nodes.len()..];
            parts.push(match code.nodes.iter().find_map(|node| former.take(node.id)) {
                Some(region) => {
                    codes.set(region, code);
                    orders.set(region, order);
                    region
                }
                None => codes.spawn(code, (Region { block }, order)),
            });
        }
        former.left.drain(..).flatten().for_each(|region| codes.discard(region));
        new.push(block, &parts);
        parts.clear();
    }
    if map.get() != Some(&new) {
        map.set(new);
    }
}

/// What has been edited, other than debug instructions.
struct Edits {
    blocks: BitVec,
    /// By instruction.
    rewritten: BitVec,
}

impl Edits {
    fn of(changes: Option<&[Change]>, sources: &Sources, block_count: usize) -> Self {
        let (order, is_all) = (sources.instructions.order(), changes.is_none());
        let mut edits = Self {
            blocks: BitVec::repeat(is_all, block_count),
            rewritten: BitVec::repeat(is_all, order.count()),
        };
        for &change in changes.unwrap_or_default() {
            let mut rewrite = |instruction: InstructionId| {
                if order.is_placed(instruction) && !sources.uses.is_debug(instruction) {
                    edits.rewritten.set(instruction.index(), true);
                    edits.mark(order.block(instruction));
                }
            };
            match change {
                Change::Rewritten(instruction) => rewrite(instruction),
                Change::Class(reg) => {
                    sources.uses.occurrences(reg).for_each(|named| rewrite(named.instruction))
                }
                Change::Block(block) => edits.mark(block),
                Change::Moved(_) | Change::Reordered(_) | Change::Register(_) => {}
            }
        }
        edits
    }

    fn mark(&mut self, block: BlockId) {
        self.blocks.set(block.index(), true);
    }

    /// Whether gathering from the start of `instructions` would give this very region.
    fn keeps(
        &self,
        code: &RegionCode,
        Order(order): &Order,
        instructions: &[InstructionId],
        sources: &Sources,
    ) -> bool {
        let Some((own, rest)) = instructions.split_at_checked(order.len()) else { return false };
        let is_same =
            |(&node, &id): (&NodeId, &InstructionId)| code.node(node).id == id && !self.rewritten[id.index()];
        let begins_another = |&next: &InstructionId| {
            code.traits.contains(Traits::PINNED) && !sources.node(next).traits.contains(Traits::PINNED)
        };
        order.iter().zip(own).all(is_same) && rest.first().is_none_or(begins_another)
    }
}

/// The regions that the block in hand had, by their instructions.
struct FormerRegions {
    /// By instruction, the number of its region among those of all blocks so far, from one.
    numbers: Vec<u32>,
    /// How many regions the earlier blocks had.
    earlier: u32,
    next_number: u32,
    /// Those of this block that have not been taken.
    left: Vec<Option<Entity>>,
}

impl FormerRegions {
    fn new(instruction_count: usize) -> Self {
        Self { numbers: vec![0; instruction_count], earlier: 0, next_number: 0, left: Vec::new() }
    }

    fn begin_block<'a>(&mut self, regions: impl Iterator<Item = (Entity, &'a RegionCode)>) {
        self.earlier = self.next_number;
        for (region, code) in regions {
            self.next_number += 1;
            code.nodes.iter().for_each(|node| self.numbers[node.id.index()] = self.next_number);
            self.left.push(Some(region));
        }
    }

    fn place(&self, instruction: InstructionId) -> Option<usize> {
        Some(self.numbers[instruction.index()].checked_sub(self.earlier + 1)? as usize)
    }

    fn peek(&self, instruction: InstructionId) -> Option<Entity> {
        self.left[self.place(instruction)?]
    }

    fn take(&mut self, instruction: InstructionId) -> Option<Entity> {
        let place = self.place(instruction)?;
        self.left[place].take()
    }
}
