//! Building a DAG in one pass over a region: each node collects its predecessors.

use bevy_ecs::prelude::*;
use wavelift_components::MemoryFacts;
use wavelift_components::target::Target;

use super::alias::Footprints;
use super::hints::HintOrder;
use super::memory::MemoryOrder;
use super::physical::PhysicalOrder;
use super::waterfall::VectorOrder;
use super::{Dag, Edge, EdgeKind, clusters};
use crate::cost::{DagTuning, Timing};
use crate::lists::Lists;
use crate::pressure::Values;
use crate::region::{NodeId, RegionCode, Traits, WaterfallHeads};

/// The edges found so far.
pub(super) struct Edges<'a> {
    pub tuning: &'a DagTuning,
    pub timings: Vec<Timing>,
    predecessors: Lists<Edge>,
    /// The node whose predecessors are being collected.
    node: NodeId,
    /// For each node, the last one that it became a predecessor of, and where in that one's list.
    listed: Vec<(NodeId, u32)>,
}

impl Edges<'_> {
    /// Makes the node in hand wait for the result of `from`.
    #[inline]
    pub fn wait_for(&mut self, from: NodeId, kind: EdgeKind) {
        let (earlier, later) = (self.timings[from.index()], self.timings[self.node.index()]);
        let stays_in_matrix_unit = earlier.matrix > 0 && later.matrix > 0;
        self.add(from, kind, if stays_in_matrix_unit { earlier.matrix.into() } else { earlier.latency });
    }

    /// Makes the node in hand follow `from`.
    #[inline]
    pub fn follow(&mut self, from: NodeId, kind: EdgeKind) {
        self.add(from, kind, 0);
    }

    #[inline]
    fn add(&mut self, from: NodeId, kind: EdgeKind, latency: u16) {
        if from == self.node {
            return;
        }
        let (list, listed) = (self.predecessors.open(), &mut self.listed[from.index()]);
        if listed.0 == self.node {
            let edge = &mut list[listed.1 as usize];
            (edge.kind, edge.latency) = (edge.kind.min(kind), edge.latency.max(latency));
        } else {
            *listed = (self.node, list.len() as u32);
            self.predecessors.push(Edge { node: from, latency, kind });
        }
    }
}

pub(super) struct Builder<'w> {
    target: Target,
    facts: &'w MemoryFacts,
    tuning: &'w DagTuning,
    heads: &'w WaterfallHeads,
    physical: PhysicalOrder,
}

impl<'w> Builder<'w> {
    pub fn new(
        target: Target,
        facts: &'w MemoryFacts,
        tuning: &'w DagTuning,
        heads: &'w WaterfallHeads,
    ) -> Self {
        Self { target, facts, tuning, heads, physical: PhysicalOrder::default() }
    }

    /// The DAG of a region. With `keeps_groups`, what `SCHED_GROUP_BARRIER`s speak of keeps its order.
    pub fn build(&mut self, region: Entity, code: &RegionCode, values: &Values, keeps_groups: bool) -> Dag {
        let count = code.movable;
        if count == 0 {
            return Dag::default();
        }
        let tuning = self.tuning;
        let mut edges = Edges {
            tuning,
            timings: code.nodes[..count].iter().map(|node| Timing::of(self.target, node.opcode)).collect(),
            predecessors: Lists::with_capacity(count, 3 * count),
            node: NodeId(0),
            listed: vec![(NodeId(0), 0); count],
        };
        let footprints = Footprints::of(code, self.facts);
        let mut memory = code
            .traits
            .intersects(Traits::STORE | Traits::BARRIER)
            .then(|| MemoryOrder::new(self.target, &footprints));
        let mut hints = HintOrder::of(code, keeps_groups);
        let mut vectors = self.heads.contains(region).then(VectorOrder::default);
        self.physical.clear();
        for node in (0..count).map(NodeId::new) {
            edges.node = node;
            virtual_edges(code, values, node, &mut edges);
            self.physical.add(node, &code.physical[node.index()], &mut edges);
            if let Some(memory) = &mut memory {
                memory.add(node, code.node(node), &mut edges);
            }
            if let Some(hints) = &mut hints {
                hints.add(node, &mut edges);
            }
            if let Some(vectors) = &mut vectors {
                vectors.add(code, node, &mut edges);
            }
            edges.predecessors.close();
        }

        let Edges { timings, predecessors, .. } = edges;
        let forward = predecessors.iter().zip((0..).map(NodeId)).flat_map(|(edges, node)| {
            edges.iter().map(move |edge| (edge.node.index(), Edge { node, ..*edge }))
        });
        Dag {
            successors: Lists::grouped(count, forward),
            predecessors,
            exit_latencies: exit_latencies(values, &timings),
            timings,
            next_in_cluster: clusters::find(code, &footprints, tuning),
        }
    }
}

#[inline]
fn virtual_edges(code: &RegionCode, values: &Values, node: NodeId, edges: &mut Edges) {
    let is_partial = code.node(node).traits.contains(Traits::PARTIAL_DEF);
    let is_named =
        |local| code.references[node.index()].iter().any(|read| read.local == local && !read.is_def());
    for value in values.read_by(node).iter().map(|&value| &values[value]) {
        match value.def {
            // A write of 16 bits does not wait for the other half.
            Some(def) if is_partial && !is_named(value.local) => edges.follow(def, EdgeKind::Output),
            Some(def) => edges.wait_for(def, EdgeKind::Data),
            None => {}
        }
    }
    for old in values.written_by(node).filter_map(|value| values[value].replaces) {
        match (values.readers(old), values[old].def) {
            ([], Some(def)) => edges.follow(def, EdgeKind::Output),
            (readers, _) => readers.iter().for_each(|&reader| edges.follow(reader, EdgeKind::Anti)),
        }
    }
}

fn exit_latencies(values: &Values, timings: &[Timing]) -> Vec<u16> {
    let is_pinned = |reader: &NodeId| reader.index() >= timings.len();
    let reaches_exit =
        |value| values[value].is_live_out || values.readers(value).last().is_some_and(is_pinned);
    let latency = |(timing, node): (&Timing, _)| {
        if values.written_by(node).any(reaches_exit) { timing.latency } else { 0 }
    };
    timings.iter().zip((0..).map(NodeId)).map(latency).collect()
}
