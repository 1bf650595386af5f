//! The live ranges of virtual registers.

use bevy_ecs::prelude::*;

use wavelift_components::target::Opcode;
use wavelift_components::{
    BlockId, InstructionOrder, LiveRange, OfRegister, ProgramPoint, ReadFunction, Reg, RegisterFlags,
    RegisterOperand, Segment, VirtualReg,
};

use super::builder::{Access, RangeBuilder};
use crate::changes::{Change, ChangeLog};
use crate::checkpoint;
use crate::derived::Output;
use crate::flow::FlowGraph;
use crate::points::{Numbering, Points};
use crate::uses::{DefUse, Named, Occurrence};

/// The [`LiveRange`] entity of each virtual register. It counts as changed whenever one of those has.
#[derive(Resource, Clone, Debug, Default)]
pub struct LiveRanges(pub(super) Vec<Entity>);

impl LiveRanges {
    /// The entity of a register's live range.
    #[inline]
    pub fn entity(&self, reg: VirtualReg) -> Entity {
        self.0[reg.index()]
    }

    /// The live range of a register of the function in `world`.
    pub fn of(world: &World, reg: VirtualReg) -> &LiveRange {
        world.component(world.resource::<Self>().entity(reg))
    }
}

/// Brings the live range of each virtual register up to date.
pub fn update_live_ranges(
    (uses, graph, points): (Res<DefUse>, Res<FlowGraph>, Points),
    (entities, ranges): (Option<Res<LiveRanges>>, Query<&LiveRange>),
    mut log: ResMut<ChangeLog>,
    mut output: Output<LiveRange>,
) {
    let (known, changes) =
        (entities.as_ref().map_or(&[][..], |entities| &entities.0), log.read::<LiveRanges>());
    if entities.is_some() && known.len() == uses.register_count() && changes.is_some_and(<[_]>::is_empty) {
        return;
    }
    let mut builder = RangeBuilder::new(&graph, points.numbering());
    let mut build = |index: usize, reordered: Option<&LiveRange>| {
        let reg = VirtualReg(index as u32);
        plain_range(&uses, points.numbering().order, reg).unwrap_or_else(|| {
            add_accesses(&mut builder, &uses, reg);
            match reordered {
                Some(old) => builder.finish_reordered(old),
                None => builder.finish(true),
            }
        })
    };
    let old = |reg: VirtualReg| ranges.get(*known.get(reg.index())?).ok();
    let stale = changes.map_or_else(
        || vec![Staleness::Edited; known.len()],
        |changes| stale_registers(changes, &uses, points.numbering(), old),
    );
    // A range that comes out the same keeps its tick, so that nothing else looks stale.
    let rebuild = |index: usize| {
        let old = ranges.get(known[index]).ok();
        let range = build(index, old.filter(|_| stale[index] == Staleness::Reordered));
        (old != Some(&range)).then_some((known[index], range))
    };
    let changed: Vec<_> =
        (0..known.len()).filter(|&index| stale[index] != Staleness::Fresh).filter_map(rebuild).collect();
    let new: Vec<_> = (known.len()..uses.register_count())
        .map(|index| (build(index, None), OfRegister(VirtualReg(index as u32))))
        .collect();
    if entities.is_none() || !changed.is_empty() || !new.is_empty() {
        output.write_with(move |world| store(world, changed, new));
    }
}

fn store(world: &mut World, changed: Vec<(Entity, LiveRange)>, new: Vec<(LiveRange, OfRegister)>) {
    checkpoint::replace_all(world, changed);
    let spawned: Vec<Entity> = world.spawn_batch(new).collect();
    checkpoint::note_spawned(world, &spawned);
    if world.contains_resource::<LiveRanges>() {
        checkpoint::change_resource::<LiveRanges>(world).0.extend(spawned);
    } else {
        checkpoint::put_resource(world, LiveRanges(spawned));
    }
}

/// What has happened to a register's operands since its range was made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Staleness {
    Fresh,
    /// They have only changed places within their blocks.
    Reordered,
    Edited,
}

fn stale_registers<'a>(
    changes: &[Change],
    uses: &DefUse,
    numbering: Numbering,
    old: impl Fn(VirtualReg) -> Option<&'a LiveRange>,
) -> Vec<Staleness> {
    let mut stale = vec![Staleness::Fresh; uses.register_count()];
    let named = |instruction| uses.operands(instruction).filter_map(|named| named.register()?.virtual_reg());
    for &change in changes {
        match change {
            Change::Rewritten(instruction) | Change::Moved(instruction) => {
                named(instruction).for_each(|reg| stale[reg.index()] = Staleness::Edited)
            }
            // The longest ranges pass through most blocks that read them, in whatever order.
            Change::Reordered(instruction) => {
                let block = numbering.order.block(instruction);
                for reg in named(instruction) {
                    let is_written_here =
                        || uses.definition(reg).is_some_and(|writer| numbering.order.block(writer) == block);
                    if stale[reg.index()] == Staleness::Fresh
                        && (is_written_here()
                            || !old(reg).is_some_and(|range| spans(range, block, numbering)))
                    {
                        stale[reg.index()] = Staleness::Reordered;
                    }
                }
            }
            Change::Register(Reg::Virtual(reg)) | Change::Class(reg) => {
                stale[reg.index()] = Staleness::Edited
            }
            Change::Register(Reg::Physical(_)) | Change::Block(_) => {}
        }
    }
    stale
}

/// Whether one segment covers all of a block.
fn spans(range: &LiveRange, block: BlockId, numbering: Numbering) -> bool {
    let segment = numbering.segment_at(range, ProgramPoint::Entry(block));
    matches!(segment, Some(Segment { start: ProgramPoint::Entry(_), end: ProgramPoint::Exit(_), .. }))
}

/// The range of a register that is written once, and only read whole and later in that block, as most are.
#[inline]
fn plain_range(uses: &DefUse, order: &InstructionOrder, reg: VirtualReg) -> Option<LiveRange> {
    let is_plain = |operand: RegisterOperand, unwanted: RegisterFlags| {
        operand.sub.is_none() && !operand.flags.intersects(unwanted)
    };
    let (writer, _) = uses
        .sole_definition(reg)
        .filter(|&(writer, def)| is_plain(def, RegisterFlags::EARLY_CLOBBER) && !uses.is_debug(writer))?;
    let (block, written, mut last) = (order.block(writer), order.label(writer), writer);
    for Occurrence { instruction, operand, .. } in uses.reads(reg) {
        let follows = order.block(instruction) == block && order.label(instruction) > written;
        if !follows
            || !is_plain(operand, RegisterFlags::UNDEF | RegisterFlags::INTERNAL)
            || uses.opcode(instruction) == Opcode::PHI
            || uses.is_debug(instruction)
        {
            return None;
        }
        if order.label(instruction) > order.label(last) {
            last = instruction;
        }
    }
    let end = if last == writer { ProgramPoint::After(writer) } else { ProgramPoint::Late(last) };
    let segment = Segment { start: ProgramPoint::Late(writer), end, lanes: uses.class(reg).lanes() };
    Some(LiveRange { segments: [segment].into() })
}

fn add_accesses(builder: &mut RangeBuilder, uses: &DefUse, reg: VirtualReg) {
    for Occurrence { instruction, operand, .. } in uses.definitions(reg) {
        if !uses.is_debug(instruction) {
            let written = uses.lanes(reg, operand.sub);
            let killed = if operand.is_undef() { uses.class(reg).lanes() } else { written };
            let is_early = operand.flags.contains(RegisterFlags::EARLY_CLOBBER);
            let early = if is_early { written } else { Default::default() };
            builder.add(instruction, Access { written, killed, early, ..Access::default() });
        }
    }
    for Occurrence { instruction, index, operand } in uses.reads(reg) {
        if !operand.reads_value() || uses.is_debug(instruction) {
            continue;
        }
        let read = uses.lanes(reg, operand.sub);
        if uses.opcode(instruction) != Opcode::PHI {
            builder.add(instruction, Access { read, ..Access::default() });
        } else if let Some(Named::Block(from)) = uses.operand(instruction, index + 1) {
            builder.add_read_at_exit(from, read);
        }
    }
}
