//! Giving a region a new order, with the operand flags that go with it.

use bevy_ecs::prelude::*;
use wavelift_components::target::PhysReg;
use wavelift_components::{Body, Operand, ReadFunction, RegisterFlags};

use super::{NodeId, RegionCode, Traits};
use crate::checkpoint::{change, replace};
use crate::pressure::{Peak, ValueId, Values};

/// The order that a region's nodes stand in now.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct Order(pub Vec<NodeId>);

/// Reorders a region whose analyses are fresh, and keeps them so. `order` must hold every node, and
/// keep the edges of the region's DAG. Debug instructions stay behind the instruction that they follow.
pub fn set_order(world: &mut World, region: Entity, order: Vec<NodeId>) {
    let code: &RegionCode = world.component(region);
    let mut body: Vec<Entity> = Vec::with_capacity(order.len() + code.debug.len());
    body.extend(code.debug_after(0));
    for &node in &order {
        body.push(code.node(node).entity);
        if !code.debug.is_empty() {
            body.extend(code.debug_after(node.0 + 1));
        }
    }
    let peak = Peak(world.component::<Values>(region).peak(&order));
    replace(world, region, Body(body));
    replace(world, region, Order(order));
    replace(world, region, peak);
    repair_flags(world, region);
}

/// A flag to set or clear.
struct FlagEdit {
    node: NodeId,
    operand: u16,
    flag: RegisterFlags,
    is_set: bool,
}

/// Makes a region's `undef` and `killed` flags right for its present order. Its analyses must be fresh.
fn repair_flags(world: &mut World, region: Entity) {
    let (code, Order(order)): (&RegionCode, _) = (world.component(region), world.component(region));
    let mut edits = Vec::new();
    if code.traits.contains(Traits::PARTIAL_DEF) {
        undef_flags(code, world.component(region), order, &mut edits);
    }
    if code.traits.contains(Traits::KILLS_PHYSICAL) {
        kill_flags(code, order, &mut edits);
    }
    let changes = edits.iter().filter_map(|edit| {
        let entity = world.operand_entities(code.node(edit.node).entity)[edit.operand as usize];
        let mut register = world.component::<Operand>(entity).register()?;
        let differs = register.flags.contains(edit.flag) != edit.is_set;
        register.flags.set(edit.flag, edit.is_set);
        (differs && (edit.flag == RegisterFlags::KILL || !register.sub.is_none()))
            .then_some((entity, register))
    });
    let changes: Vec<_> = changes.collect();
    let has_changes = !changes.is_empty();
    for (entity, register) in changes {
        *change::<Operand>(world, entity) = register.into();
    }
    // The flags are part of this order, and later edits must look newer than it.
    if has_changes {
        change::<Order>(world, region);
    }
    world.increment_change_tick();
}

/// How a register's life in a region begins.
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

/// A partial write must not be `undef` while other lanes live on, and the one that begins its register's life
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
                edits.push(FlagEdit { node, operand: def.operand, flag: RegisterFlags::UNDEF, is_set });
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
                    node,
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
