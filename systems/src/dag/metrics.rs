//! Paths through a DAG, and what an order of it costs.

use super::Dag;
use crate::cost::{Cost, Prices};
use crate::region::NodeId;

impl Dag {
    /// For each node, the longest path to it: the earliest slot in which it could issue.
    pub fn depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.len()];
        for node in self.nodes() {
            let paths = self
                .predecessors(node)
                .iter()
                .map(|edge| depths[edge.node.index()] + u32::from(edge.latency));
            depths[node.index()] = paths.max().unwrap_or(0);
        }
        depths
    }

    /// For each node, the longest path from it to the region's exit.
    pub fn heights(&self) -> Vec<u32> {
        let mut heights = vec![0; self.len()];
        for node in self.nodes().rev() {
            let paths =
                self.successors(node).iter().map(|edge| heights[edge.node.index()] + u32::from(edge.latency));
            heights[node.index()] = paths.fold(self.exit_latency(node).into(), u32::max);
        }
        heights
    }

    /// What one wave takes to issue the region in `order`, which ends with the pinned nodes.
    pub fn cost(&self, order: &[NodeId], prices: &Prices) -> Cost {
        let mut issued = vec![0u32; self.len()];
        let (mut now, mut matrix_free, mut stalled, mut done) = (0u32, 0, 0, 0);
        for &node in &order[..self.len()] {
            let arrivals = self
                .predecessors(node)
                .iter()
                .map(|edge| issued[edge.node.index()] + u32::from(edge.latency));
            let (timing, mut ready) = (self.timing(node), arrivals.fold(now, u32::max));
            if timing.matrix > 0 {
                now = now.max(matrix_free);
                ready = ready.max(now);
                matrix_free = ready + u32::from(timing.matrix);
            }
            stalled += ready - now;
            issued[node.index()] = ready;
            done = done.max(ready + u32::from(self.exit_latency(node)));
            now = ready + u32::from(timing.issue);
        }
        Cost {
            busy: (now - stalled) as f32 + (order.len() - self.len()) as f32,
            stalled: stalled as f32 + prices.wait_at_exit * done.saturating_sub(now) as f32,
        }
    }
}
