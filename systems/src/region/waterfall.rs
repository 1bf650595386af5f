//! The heads of waterfall loops.
//!
//! A waterfall loop picks some lanes in its head and runs its body for those, while the rest wait for a later
//! turn. llc takes a value that the head has read for dead until the next turn, though the waiting lanes
//! still need it. So no vector register may be written in the head later than it was, or newly.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, Target};

use super::{Node, RegionCode, RegionMap, Traits};
use crate::derived::Derived;
use crate::flow::FlowGraph;
use crate::uses::DefUse;

/// The regions that run in lanes which then wait for another turn of their loop.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct WaterfallHeads(EntityHashSet);

impl WaterfallHeads {
    /// Whether a region is one of them.
    pub fn contains(&self, region: Entity) -> bool {
        self.0.contains(&region)
    }
}

/// Keeps the [`WaterfallHeads`] up to date. They are replaced only if they differ: every DAG goes stale.
pub fn find_waterfall_heads(
    (graph, map, uses, target): (Res<FlowGraph>, Res<RegionMap>, Res<DefUse>, Res<Target>),
    codes: Query<&RegionCode>,
    mut heads: Derived<WaterfallHeads>,
) {
    // The `COPY` that saves `$exec` before a branch only claims to write it.
    let last_exec_write = |&region: &Entity| {
        let code = codes.get(region).expect("a region has been gathered");
        let mut pinned = code.nodes[code.movable..].iter();
        pinned.rfind(|node| node.traits.contains(Traits::WRITES_EXEC) && node.opcode != Opcode::COPY)
    };
    let mut found = WaterfallHeads::default();
    for &block in graph.reverse_post_order() {
        let latches = graph.predecessors(block).iter().filter(|&&from| graph.rank(from) >= graph.rank(block));
        let mut ends =
            latches.filter_map(|&latch| map.of_block(latch).iter().rev().find_map(last_exec_write));
        if ends.any(|node| ends_turn(node, &uses, *target)) {
            let regions = map.of_block(block);
            let picking = regions.iter().position(|region| last_exec_write(region).is_some());
            found.0.extend(picking.map_or(regions, |picking| &regions[..=picking]));
        }
    }
    if heads.get() != Some(&found) {
        heads.set(found);
    }
}

/// Whether the last write of `$exec` before a back edge may hand over to other lanes. An ordinary loop only
/// drops lanes there, or has just joined the sides of a branch.
fn ends_turn(node: &Node, uses: &DefUse, target: Target) -> bool {
    let (flags, roles) = (node.opcode.flags(), node.opcode.roles());
    let is_exec = |index| {
        let register = uses.operand(node.id, index).and_then(|operand| operand.register());
        register.and_then(|register| register.physical_reg()) == Some(target.exec())
    };
    let drops_lanes = roles.contains(OpcodeRoles::DROPS_LANES)
        || roles.contains(OpcodeRoles::AND) && node.traits.contains(Traits::READS_EXEC)
        || roles.contains(OpcodeRoles::AND_NOT) && is_exec(1);
    let joins = roles.contains(OpcodeRoles::OR)
        || roles.contains(OpcodeRoles::MOVE) && !flags.contains(OpcodeFlags::TERMINATOR);
    flags.contains(OpcodeFlags::SALU) && !drops_lanes && !joins
}
