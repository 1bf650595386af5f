//! The heads of waterfall loops.
//!
//! A waterfall loop picks some lanes in its head and runs its body for those, while the rest wait for a later
//! turn. llc takes a value that the head has read for dead until the next turn, though the waiting lanes
//! still need it. So no vector register may be written in the head later than it was, or newly.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles};
use wavelift_components::{ReadFunction, Region};

use super::{Node, RegionCode, Traits};
use crate::flow::FlowGraph;

/// Whether a region runs in lanes that then wait for another turn of its loop.
pub fn is_waterfall_head(world: &World, region: Entity) -> bool {
    let (graph, block) = (world.resource::<FlowGraph>(), world.component::<Region>(region).block);
    // The `COPY` that saves `$exec` before a branch only claims to write it.
    let last_exec_write = |region: &Entity| {
        let code: &RegionCode = world.component(*region);
        let mut pinned = code.nodes[code.movable..].iter();
        pinned.rfind(|node| node.traits.contains(Traits::WRITES_EXEC) && node.opcode != Opcode::COPY)
    };
    let latches = graph.predecessors(block).iter().filter(|&&from| graph.rank(from) >= graph.rank(block));
    let mut ends =
        latches.filter_map(|&latch| world.regions_of(latch).iter().rev().find_map(last_exec_write));
    let mut earlier = world.regions_of(block).iter().take_while(|&&other| other != region);
    ends.any(|node| ends_turn(world, node)) && earlier.all(|other| last_exec_write(other).is_none())
}

/// Whether the last write of `$exec` before a back edge may hand over to other lanes. An ordinary loop only
/// drops lanes there, or has just joined the sides of a branch.
fn ends_turn(world: &World, node: &Node) -> bool {
    let (flags, roles) = (node.opcode.flags(), node.opcode.roles());
    let is_exec = |index| {
        let register = world.operand(node.entity, index).and_then(|operand| operand.register());
        register.and_then(|register| register.physical_reg()) == Some(world.target().exec())
    };
    let drops_lanes = roles.contains(OpcodeRoles::DROPS_LANES)
        || roles.contains(OpcodeRoles::AND) && node.traits.contains(Traits::READS_EXEC)
        || roles.contains(OpcodeRoles::AND_NOT) && is_exec(1);
    let joins = roles.contains(OpcodeRoles::OR)
        || roles.contains(OpcodeRoles::MOVE) && !flags.contains(OpcodeFlags::TERMINATOR);
    flags.contains(OpcodeFlags::SALU) && !drops_lanes && !joins
}
