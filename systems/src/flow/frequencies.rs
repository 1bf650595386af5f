//! How often a wave runs each block, from branch weights and loops (after Wu and Larus).
//!
//! Each loop, innermost first, sends one unit of flow from its header and sees how much comes back.
//! That gives its trip count. One more pass from the entry then gives the frequencies.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, opcode};
use wavelift_components::{BlockId, Instructions, Layout, Successor, Successors};

use super::{FlowGraph, LoopId, Loops};
use crate::changes::{Change, ChangeLog};
use crate::cost::{FrequencyTuning, Tuning};
use crate::derived::Derived;
use crate::lists::Lists;

/// Deep nests must not overflow sums of frequencies.
const MAX_FREQUENCY: f32 = 1e12;
const SKIP_BRANCHES: [Opcode; 3] = [opcode!("S_CBRANCH_EXECZ"), opcode!("SI_IF"), opcode!("SI_ELSE")];

/// How many times a wave runs each block for each time that it enters the function.
#[derive(Resource, Clone, Debug, Default)]
pub struct Frequencies {
    by_block: Vec<f32>,
    /// By block, where it branches when no lane is left active.
    skips: Vec<Option<BlockId>>,
}

impl std::ops::Index<BlockId> for Frequencies {
    type Output = f32;

    fn index(&self, block: BlockId) -> &f32 {
        &self.by_block[block.index()]
    }
}

/// Keeps the [`Frequencies`] up to date with the loops, and with the branches that end blocks.
pub fn estimate_frequencies(
    (graph, loops, tuning): (Res<FlowGraph>, Res<Loops>, Res<Tuning>),
    (layout, edges, instructions): (Res<Layout>, Query<&Successors>, Instructions),
    mut log: ResMut<ChangeLog>,
    mut frequencies: Derived<Frequencies>,
) {
    let skips_as_before = |(changes, old): (&[Change], &Frequencies)| {
        let mut edited: Vec<_> =
            changes.iter().filter_map(|change| change.block(instructions.order())).collect();
        edited.dedup();
        edited.into_iter().all(|block| old.skips[block.index()] == skip_target(&instructions, block))
    };
    let changes = log.read::<Frequencies>();
    if !frequencies.is_stale(&[loops.last_changed(), tuning.last_changed()])
        && changes.zip(frequencies.get()).is_some_and(skips_as_before)
    {
        return;
    }
    let (mut chances, mut skips) = (Lists::default(), Vec::with_capacity(layout.count()));
    for (&entity, block) in layout.entities.iter().zip((0..).map(BlockId)) {
        let Successors(successors) = edges.get(entity).expect("a block has successors");
        skips.push(skip_target(&instructions, block));
        chances.push_list(edge_chances(block, successors, skips[block.index()], &loops, &tuning.frequencies));
    }
    frequencies.set(Frequencies::of(&graph, &loops, chances, skips, &tuning.frequencies));
}

impl Frequencies {
    fn of(
        graph: &FlowGraph,
        loops: &Loops,
        chances: Lists<f32>,
        skips: Vec<Option<BlockId>>,
        tuning: &FrequencyTuning,
    ) -> Self {
        let order = graph.reverse_post_order();
        let mut levels_inside = vec![0; loops.count()];
        for id in (0..loops.count()).map(LoopId::new) {
            if let Some(parent) = loops[id].parent {
                levels_inside[parent.index()] =
                    levels_inside[parent.index()].max(levels_inside[id.index()] + 1);
            }
        }
        let around = |block| loops.around(block).take_while(|id| levels_inside[id.index()] < tuning.max_nest);
        let members = order.iter().flat_map(|&block| around(block).map(move |id| (id.index(), block)));
        let members = Lists::grouped(loops.count(), members);

        let mut flow = Flow {
            graph,
            chances,
            trips: vec![1.0; graph.block_count()],
            flow: vec![0.0; graph.block_count()],
        };
        for (blocks, id) in members.iter().zip((0..).map(LoopId)) {
            let returning = flow.send_through(blocks);
            flow.trips[loops[id].header.index()] = 1.0 / (1.0 - returning).max(1.0 / tuning.max_trips);
        }
        flow.send_through(order);
        Self { by_block: flow.flow, skips }
    }
}

struct Flow<'a> {
    graph: &'a FlowGraph,
    chances: Lists<f32>,
    /// By loop header; 1 for other blocks.
    trips: Vec<f32>,
    flow: Vec<f32>,
}

impl Flow<'_> {
    /// Sends one unit into the first block, and returns how much comes back to it.
    fn send_through(&mut self, blocks: &[BlockId]) -> f32 {
        for (index, block) in blocks.iter().enumerate() {
            self.flow[block.index()] = if index == 0 { 1.0 } else { 0.0 };
        }
        let mut returning = 0.0;
        for &block in blocks {
            let flow = (self.flow[block.index()] * self.trips[block.index()]).min(MAX_FREQUENCY);
            self.flow[block.index()] = flow;
            for (&next, chance) in self.graph.successors(block).iter().zip(&self.chances[block.index()]) {
                if next == blocks[0] {
                    returning += flow * chance;
                } else if self.graph.rank(next) > self.graph.rank(block) {
                    self.flow[next.index()] += flow * chance;
                }
            }
        }
        returning
    }
}

/// The chance that a wave takes each edge from a block.
fn edge_chances(
    block: BlockId,
    successors: &[Successor],
    skip: Option<BlockId>,
    loops: &Loops,
    tuning: &FrequencyTuning,
) -> Vec<f32> {
    let stays = |next| loops.innermost(block).is_some_and(|id| loops.contains(id, next));
    let has_weights = successors.iter().all(|successor| successor.weight.is_some());
    let skipped_to = skip.filter(|&next| successors.len() == 2 && loops.depth(next) >= loops.depth(block));
    let mut weights: Vec<f32> = (successors.iter())
        .map(|successor| match (skipped_to, successor.weight) {
            (Some(next), _) if next == successor.block => tuning.wave_skips,
            (Some(_), _) => 1.0 - tuning.wave_skips,
            (None, Some(weight)) if has_weights => weight.max(1) as f32,
            _ if stays(successor.block) => tuning.stay_in_loop,
            _ => 1.0,
        })
        .collect();
    let total: f32 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

/// Where a block branches when no lane is left active.
fn skip_target(instructions: &Instructions, block: BlockId) -> Option<BlockId> {
    let mut last = instructions.order().of_block(block).rev().take(2);
    let branch = last.find(|&last| SKIP_BRANCHES.contains(&instructions.opcode(last)))?;
    (0..).map_while(|index| instructions.operand(branch, index)).find_map(|operand| operand.block())
}
