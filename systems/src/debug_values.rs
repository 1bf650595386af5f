//! Keeps debug values of physical registers from showing another value than they did.
//!
//! A debug value makes no register live, so a pass may move, replace or overwrite the write that it showed.
//! No pass need mind that: the writes are noted before and compared after, and a debug value that has lost
//! its write loses its location.

use bevy_ecs::prelude::*;
use wavelift_components::target::PhysReg;
use wavelift_components::{BlockId, InstructionId, PhysicalLiveIns, ReadFunction, RegisterOperand};

use crate::edit::{Editor, notice_edits};
use crate::uses::{DefUse, Use};

/// What each debug value of a physical register showed when it was noted.
#[derive(Resource, Clone, Debug, Default)]
pub struct DebugValues(Vec<OfRegister>);

#[derive(Clone, Debug)]
struct OfRegister {
    reg: PhysReg,
    /// The last write of each block that has one. While these stay, so does what enters any block.
    last_writes: Vec<InstructionId>,
    reads: Vec<(Use, Source)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Write(InstructionId),
    Entry(BlockId),
}

/// The instructions that write any part of a register, by block and in order.
struct Writes<'w> {
    world: &'w World,
    sorted: Vec<InstructionId>,
}

impl<'w> Writes<'w> {
    fn of(world: &'w World, reg: PhysReg) -> Self {
        let (uses, order) = (world.resource::<DefUse>(), world.order());
        let aliases = uses.physical_registers().filter(|alias| alias.overlaps(reg));
        let named = aliases.flat_map(|alias| uses.definitions(alias)).map(|def| def.instruction);
        let calls = uses.calls().filter(|(_, mask)| !mask.is_some_and(|mask| mask.preserves(reg)));
        let mut sorted: Vec<_> = named.chain(calls.map(|(call, _)| call)).collect();
        sorted.sort_unstable_by_key(|&id| (order.block(id), order.label(id)));
        Self { world, sorted }
    }

    fn seen_by(&self, reader: InstructionId) -> Source {
        let order = self.world.order();
        let place = |id| (order.block(id), order.label(id));
        let earlier = &self.sorted[..self.sorted.partition_point(|&id| place(id) < place(reader))];
        match earlier.last() {
            Some(&write) if order.block(write) == order.block(reader) => Source::Write(write),
            _ => Source::Entry(order.block(reader)),
        }
    }

    fn last_of_each_block(&self) -> Vec<InstructionId> {
        let order = self.world.order();
        let blocks = self.sorted.chunk_by(|&one, &other| order.block(one) == order.block(other));
        blocks.filter_map(|writes| writes.last().copied()).collect()
    }
}

/// Notes the [`DebugValues`], if there are any. The uses must have been indexed.
pub fn note_debug_values(world: &mut World) {
    let uses = world.resource::<DefUse>();
    let note = |reg| {
        let mut reads = uses.reads(reg).filter(|read| uses.is_debug(read.instruction)).peekable();
        reads.peek()?;
        let writes = Writes::of(world, reg);
        let reads = reads.map(|read| Use { user: read.instruction, index: read.index });
        let reads = reads.map(|read| (read, writes.seen_by(read.user))).collect();
        Some(OfRegister { reg, last_writes: writes.last_of_each_block(), reads })
    };
    let noted: Vec<_> = uses.physical_registers().filter_map(note).collect();
    if !noted.is_empty() {
        world.insert_resource(DebugValues(noted));
    }
}

/// Takes the location from each of the [`DebugValues`] that may now show another value.
pub fn drop_stale_debug_values(world: &mut World) {
    let Some(DebugValues(noted)) = world.remove_resource() else { return };
    notice_edits(world);
    let mut editor = Editor::new(world);
    let stale: Vec<_> = editor.lend(|world| noted.iter().flat_map(|it| it.stale_reads(world)).collect());
    for Use { user, index } in stale {
        editor.set_operand(user, index, RegisterOperand::read(PhysReg::NONE));
    }
}

impl OfRegister {
    fn stale_reads(&self, world: &World) -> Vec<Use> {
        let (uses, writes) = (world.resource::<DefUse>(), Writes::of(world, self.reg));
        let are_exits_kept = writes.last_of_each_block() == self.last_writes;
        let is_live_in = |block| {
            let PhysicalLiveIns(listed) = world.component(world.block_entity(block));
            listed.iter().any(|(listed, _)| listed.covers(self.reg))
        };
        let is_still_there = |Use { user, index }| {
            let named = || uses.operand(user, index)?.register()?.physical_reg();
            world.order().is_placed(user) && named() == Some(self.reg)
        };
        let is_stale = |read: Use, source| match source {
            _ if writes.seen_by(read.user) != source => true,
            Source::Entry(block) => !are_exits_kept && !is_live_in(block),
            Source::Write(_) => false,
        };
        let stale =
            self.reads.iter().filter(|&&(read, source)| is_still_there(read) && is_stale(read, source));
        stale.map(|&(read, _)| read).collect()
    }
}
