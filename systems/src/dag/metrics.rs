//! Measures of a DAG's shape.

use super::{Dag, EdgeKind};

/// How much parallelism there is in the tree of values that feeds a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubtreeIlp {
    /// The instructions in the tree. A value with several readers belongs to the first.
    pub instructions: u32,
    /// The slots from the start of the region until the node has issued.
    pub length: u32,
}

impl SubtreeIlp {
    /// Instructions for each slot.
    pub fn ratio(self) -> f32 {
        self.instructions as f32 / self.length as f32
    }
}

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

    /// For each node, the parallelism in its tree.
    pub fn subtree_ilp(&self) -> Vec<SubtreeIlp> {
        let mut trees: Vec<_> = self
            .depths()
            .into_iter()
            .map(|depth| SubtreeIlp { instructions: 1, length: depth + 1 })
            .collect();
        for node in self.nodes() {
            if let Some(reader) = self.successors(node).iter().find(|edge| edge.kind == EdgeKind::Data) {
                trees[reader.node.index()].instructions += trees[node.index()].instructions;
            }
        }
        trees
    }
}
