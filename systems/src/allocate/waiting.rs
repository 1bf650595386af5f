//! Keeping the result of `V_WRITELANE` away from the values of lanes that are switched off.
//!
//! It writes its lane whatever `$exec` says. A lane that is off holds what was live where it left the others: at the
//! branch around the instruction's block, or at the end of a loop around it. So the result is live there too.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, opcode};
use wavelift_components::{BlockId, InstructionId, ReadFunction};

use crate::flow::{Dominators, FlowGraph, Loops};
use crate::points::BlockOrder;
use crate::uses::DefUse;

const WRITE_LANE: Opcode = opcode!("V_WRITELANE_B32");

/// How a block's terminators treat the lanes that are off.
#[derive(Clone, Copy, Default)]
pub(super) struct Parting {
    /// Where it goes with no lane on.
    pub skips_to: Option<BlockId>,
    /// Where it goes while a lane is on.
    pub loops_to: Option<BlockId>,
}

/// Each `V_WRITELANE`, with each block at whose exit lanes may wait while it runs. `partings` is by block.
pub(super) fn lane_writes(world: &World, partings: &[Parting]) -> Vec<(InstructionId, BlockId)> {
    let (order, uses) = (world.order(), world.resource::<DefUse>());
    let writes: Vec<_> =
        order.ids().filter(|&id| uses.opcode(id) == WRITE_LANE && order.is_placed(id)).collect();
    if writes.is_empty() {
        return Vec::new();
    }
    let (graph, dominators, loops) =
        (world.resource::<FlowGraph>(), world.resource::<Dominators>(), world.resource::<Loops>());
    // By block, the nearest branch that goes around it.
    let mut branches = vec![None; partings.len()];
    for &block in world.resource::<BlockOrder>().blocks() {
        let Some(parent) = dominators.parent(block) else { continue };
        let Parting { skips_to, loops_to } = partings[parent.index()];
        let is_body = loops_to == Some(block)
            || skips_to.is_some_and(|join| join != block) && graph.successors(parent).contains(&block);
        branches[block.index()] = if is_body { Some(parent) } else { branches[parent.index()] };
    }
    let mut found = Vec::new();
    for id in writes {
        let around = |block: &BlockId| branches[block.index()];
        let headers = loops.around(order.block(id)).map(|id| loops[id].header);
        let latches = headers.flat_map(|header| {
            graph
                .predecessors(header)
                .iter()
                .copied()
                .filter(move |from| partings[from.index()].loops_to == Some(header))
        });
        found.extend(
            std::iter::successors(around(&order.block(id)), around).chain(latches).map(|block| (id, block)),
        );
    }
    found
}
