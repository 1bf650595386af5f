//! Giving a region a new order, with the operand flags that go with it.

use bevy_ecs::prelude::*;
use wavelift_components::target::PhysReg;
use wavelift_components::{InstructionId, ReadFunction, RegisterFlags, VirtualReg};

use crate::checkpoint::put;
use crate::edit::Editor;
use crate::pressure::{Peak, ValueId, Values};
use crate::region::{NodeId, Order, RegionCode, Traits};

/// Drops the `killed` flags of virtual registers, which reordering and recomputing would make wrong.
/// llc works them out again after register allocation.
pub fn drop_kill_flags(world: &mut World) {
    let mut editor = Editor::new(world);
    (0..editor.index().register_count() as u32).for_each(|reg| editor.clear_kills(VirtualReg(reg)));
}

/// Reorders a region whose analyses are fresh. `order` must hold every node, and keep the edges of its DAG.
///
/// The region's own analyses stay fresh, so that others can follow at once. Positions and live ranges need a
/// [`refresh`](crate::analysis::refresh).
pub fn set_order(world: &mut World, region: Entity, order: Vec<NodeId>) {
    let peak = Peak(world.component::<Values>(region).peak(&order));
    set_measured_order(world, region, order, peak);
}

/// The same for an order whose peak is known.
pub(crate) fn set_measured_order(world: &mut World, region: Entity, order: Vec<NodeId>, peak: Peak) {
    move_nodes(world, region, &order, |editor, run| editor.reorder_region(run));
    put(world, region, peak);
    put(world, region, Order(order));
}

/// Reorders a region, and has the next refresh gather it anew. Its DAG is then drawn along the new order.
pub(crate) fn reset_order(world: &mut World, region: Entity, order: &[NodeId]) {
    move_nodes(world, region, order, |editor, run| editor.reorder(run));
}

/// Moves a region's instructions into `order`, and makes their flags right for it. Debug instructions stay
/// behind the instruction that they follow.
fn move_nodes(
    world: &mut World,
    region: Entity,
    order: &[NodeId],
    reorder: fn(&mut Editor, &[InstructionId]),
) {
    let mut editor = Editor::new(world);
    let code: &RegionCode = editor.world().component(region);
    let mut run = Vec::with_capacity(order.len());
    for &node in order {
        let debug_after =
            |&id: &InstructionId| editor.order().next(id).filter(|&next| editor.index().is_debug(next));
        run.extend(std::iter::successors(Some(code.node(node).id), debug_after));
    }
    let mut edits = Vec::new();
    if code.traits.contains(Traits::PARTIAL_DEF) {
        undef_flags(code, editor.world().component(region), order, &mut edits);
    }
    if code.traits.contains(Traits::KILLS_PHYSICAL) {
        kill_flags(code, order, &mut edits);
    }
    reorder(&mut editor, &run);
    for FlagEdit { instruction, operand, flag, is_set } in edits {
        let mut register = editor.register(instruction, operand.into()).expect("a reference is a register");
        if flag == RegisterFlags::KILL || !register.sub.is_none() {
            register.flags.set(flag, is_set);
            editor.set_liveness_flags(instruction, operand.into(), register.flags);
        }
    }
}

/// A flag to set or clear.
struct FlagEdit {
    instruction: InstructionId,
    operand: u16,
    flag: RegisterFlags,
    is_set: bool,
}

/// How a register's live range in a region begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Beginning {
    /// No write has been seen.
    Unknown,
    /// It goes on from an earlier write, or its first write is whole.
    Continued,
    /// With an `undef` write, whose flag belongs to whichever write comes first.
    Once,
    /// With `undef` writes that are not its first.
    Repeatedly,
}

fn beginnings(code: &RegionCode) -> Vec<Beginning> {
    let mut beginnings = vec![Beginning::Unknown; code.registers.len()];
    for def in code.references.items().iter().filter(|reference| reference.is_def()) {
        let beginning = &mut beginnings[def.local.index()];
        *beginning = match (*beginning, def.flags.contains(RegisterFlags::UNDEF)) {
            (Beginning::Unknown, true) => Beginning::Once,
            (Beginning::Unknown, false) => Beginning::Continued,
            (_, true) => Beginning::Repeatedly,
            (known, false) => known,
        };
    }
    beginnings
}

/// A partial write must not be `undef` while other lanes live on, and the one that begins its live range
/// must be. No other gets the flag: llc's verifier wants all writes of a register to hang together.
fn undef_flags(code: &RegionCode, values: &Values, order: &[NodeId], edits: &mut Vec<FlagEdit>) {
    let mut beginnings = beginnings(code);
    let mut live_values = vec![0u32; code.registers.len()];
    for value in values.live_in() {
        live_values[values[value].local.index()] += 1;
    }
    let mut pending = values.pending_reads();
    for &node in order {
        for &value in values.read_by(node) {
            pending[value.index()] -= 1;
            live_values[values[value].local.index()] -= u32::from(pending[value.index()] == 0);
        }
        if code.node(node).traits.contains(Traits::PARTIAL_DEF) {
            let references = &code.references[node.index()];
            for def in references.iter().filter(|reference| reference.is_def()) {
                let (local, is_read) =
                    (def.local.index(), |value: &ValueId| values[*value].local == def.local);
                let begins = match std::mem::replace(&mut beginnings[local], Beginning::Continued) {
                    Beginning::Repeatedly => {
                        beginnings[local] = Beginning::Repeatedly;
                        def.flags.contains(RegisterFlags::UNDEF) || !values.read_by(node).iter().any(is_read)
                    }
                    beginning => beginning == Beginning::Once,
                };
                let is_set = begins && live_values[local] == 0;
                edits.push(FlagEdit {
                    instruction: code.node(node).id,
                    operand: def.operand,
                    flag: RegisterFlags::UNDEF,
                    is_set,
                });
            }
        }
        for value in values.written_by(node) {
            live_values[values[value].local.index()] += u32::from(pending[value.index()] > 0);
        }
    }
}

/// A read of a physical register is no longer the last if another now follows it.
fn kill_flags(code: &RegionCode, order: &[NodeId], edits: &mut Vec<FlagEdit>) {
    let mut read_later: Vec<PhysReg> = Vec::new();
    for &node in order.iter().rev() {
        let references = &code.physical[node.index()];
        for def in references.iter().filter(|reference| reference.is_def()) {
            read_later.retain(|&reg| !def.reg.covers(reg));
        }
        let reads = || references.iter().filter(|reference| !reference.is_def());
        for kill in reads().filter(|read| read.flags.contains(RegisterFlags::KILL)) {
            if node.index() < code.movable && read_later.iter().any(|reg| reg.overlaps(kill.reg)) {
                edits.push(FlagEdit {
                    instruction: code.node(node).id,
                    operand: kill.operand,
                    flag: RegisterFlags::KILL,
                    is_set: false,
                });
            }
        }
        for read in reads() {
            if !read_later.contains(&read.reg) {
                read_later.push(read.reg);
            }
        }
    }
}
