//! Greedy orders that keep pressure low, from the top or from the bottom.
//!
//! Both directions rest on one rule: a node that does not raise pressure is placed as soon as it is
//! ready, which can never raise the peak. They differ in what they place when there is no such node.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wavelift_components::Pressure;

use super::RegionView;
use crate::dag::Edge;
use crate::pressure::ValueId;
use crate::region::NodeId;

/// What to place when every ready node raises pressure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// The next in the base order.
    InOrder,
    /// The one that raises it least; of equals, the next in the base order.
    Cheapest,
    /// The one that raises it least; of equals, the one most recently touched.
    CheapestRecent,
}

/// What a register of each file is worth, and how many there are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scarcity {
    pub weights: Pressure,
    /// Above this, a file takes on no registers to relieve another.
    pub comfortable: Pressure,
}

#[derive(Clone, Copy)]
struct NodeState {
    /// How pressure changes if the node is placed now.
    change: Pressure,
    /// Its neighbours that must be placed first; `PLACED` once it is placed itself.
    waiting: u32,
    /// Its place in the base order, counted in the direction of travel.
    rank: u32,
}

const PLACED: u32 = u32::MAX;

pub(super) struct Greedy<'a, const DOWN: bool> {
    view: RegionView<'a>,
    scarcity: Scarcity,
    choice: Choice,
    nodes: Vec<NodeState>,
    /// Going down, the reads that each value still awaits. Going up, whether it is live yet.
    values: Vec<u32>,
    pressure: Pressure,
    /// Ready nodes that do not raise pressure.
    free: Vec<NodeId>,
    /// Other ready nodes. A node whose change has fallen is in here twice.
    ready: BinaryHeap<Reverse<(i32, u32, NodeId)>>,
    clock: u32,
}

impl<'a, const DOWN: bool> Greedy<'a, DOWN> {
    /// A new order for the region, based on `view.order`.
    pub fn order(view: RegionView<'a>, scarcity: Scarcity, choice: Choice) -> Vec<NodeId> {
        let count = view.dag.len();
        let base = |rank: usize| view.order[if DOWN { rank } else { count - 1 - rank }];
        let mut greedy = Self::new(view, scarcity, choice);
        for rank in (0..count).rev() {
            greedy.nodes[base(rank).index()].rank = rank as u32;
            greedy.offer(base(rank));
        }
        let (mut order, mut front) = (view.new_order(), 0);
        while order.len() < count {
            let node = greedy.next_free().or_else(|| greedy.next_cheapest()).unwrap_or_else(|| {
                while greedy.nodes[base(front).index()].waiting == PLACED {
                    front += 1;
                }
                base(front)
            });
            greedy.place(node);
            order.push(node);
        }
        if !DOWN {
            order.reverse();
        }
        view.complete(order)
    }

    fn new(view: RegionView<'a>, scarcity: Scarcity, choice: Choice) -> Self {
        let RegionView { dag, values, .. } = view;
        let mut counts = values.pending_reads();
        let mut pressure = if DOWN { values.at_entry() } else { Pressure::ZERO };
        let is_pinned = |node: NodeId| node.index() >= dag.len();
        let mut nodes: Vec<_> = (dag.nodes())
            .map(|node| {
                let waiting = if DOWN { dag.predecessors(node) } else { dag.successors(node) }.len() as u32;
                NodeState { change: Pressure::ZERO, waiting, rank: 0 }
            })
            .collect();
        for ((value, count), id) in values.all().iter().zip(&mut counts).zip((0..).map(ValueId)) {
            if *count == 0 || value.def.is_some_and(is_pinned) {
                continue;
            }
            let (size, readers) = (value.size(), values.readers(id));
            let outlives = value.is_live_out || readers.last().copied().is_some_and(is_pinned);
            if let Some(def) = value.def {
                nodes[def.index()].change += if DOWN { size } else { Pressure::ZERO - size };
            }
            match (DOWN, outlives) {
                (true, false) if *count == 1 => nodes[readers[0].index()].change -= size,
                (true, true) => *count = u32::MAX,
                (false, false) => readers.iter().for_each(|reader| nodes[reader.index()].change += size),
                (false, true) => pressure += size,
                _ => {}
            }
            if !DOWN {
                *count = outlives.into();
            }
        }
        Self {
            view,
            scarcity,
            choice,
            nodes,
            values: counts,
            pressure,
            free: Vec::new(),
            ready: BinaryHeap::new(),
            clock: 0,
        }
    }

    /// Files a node under what it costs now, if it is ready.
    #[inline]
    fn offer(&mut self, node: NodeId) {
        let state = self.nodes[node.index()];
        if state.waiting != 0 {
            return;
        }
        let cost = state.change.weighed(self.scarcity.weights);
        if cost <= 0 {
            self.free.push(node);
        } else if self.choice != Choice::InOrder {
            self.clock += 1;
            let tie = if self.choice == Choice::Cheapest { state.rank } else { !self.clock };
            self.ready.push(Reverse((cost, tie, node)));
        }
    }

    #[inline]
    fn next_free(&mut self) -> Option<NodeId> {
        while let Some(node) = self.free.pop() {
            let NodeState { change, waiting, .. } = self.nodes[node.index()];
            if waiting == 0 && (self.pressure + change).fits(self.scarcity.comfortable.max(self.pressure)) {
                return Some(node);
            }
        }
        None
    }

    #[inline]
    fn next_cheapest(&mut self) -> Option<NodeId> {
        let mut entries = std::iter::from_fn(|| self.ready.pop());
        entries
            .find(|Reverse((.., node))| self.nodes[node.index()].waiting == 0)
            .map(|Reverse((.., node))| node)
    }

    #[inline]
    fn place(&mut self, node: NodeId) {
        let RegionView { dag, values, .. } = self.view;
        self.pressure += self.nodes[node.index()].change;
        self.nodes[node.index()].waiting = PLACED;
        for &value in values.read_by(node) {
            let count = &mut self.values[value.index()];
            // Going down, the last reader left now frees the value. Going up, no other reader adds it any more.
            let has_got_cheaper = if DOWN {
                *count -= 1;
                *count == 1
            } else {
                std::mem::replace(count, 1) == 0
            };
            if has_got_cheaper {
                for &reader in values.readers(value).iter().rev() {
                    self.nodes[reader.index()].change -= values[value].size();
                    self.offer(reader);
                }
            }
        }
        let released: &[Edge] = if DOWN { dag.successors(node) } else { dag.predecessors(node) };
        for index in 0..released.len() {
            // What is offered last is placed first.
            let next = released[if DOWN { released.len() - 1 - index } else { index }].node;
            self.nodes[next.index()].waiting -= 1;
            self.offer(next);
        }
    }
}

/// How a depth-first order picks among a node's predecessors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Descent {
    /// In the base order.
    InOrder,
    /// The one that needs most registers first, as Sethi and Ullman do for trees.
    Neediest,
}

/// An order that finishes one result before it starts on the next: each node that nothing depends on, in the
/// base order, preceded by what it needs.
pub(super) fn depth_first(view: RegionView, descent: Descent) -> Vec<NodeId> {
    let dag = view.dag;
    let base = &view.order[..dag.len()];
    let mut keys = vec![(0i32, 0u32); dag.len()];
    for (&node, rank) in base.iter().zip(0..) {
        let needs = dag.predecessors(node).iter().map(|edge| -keys[edge.node.index()].0);
        let (most, second) =
            needs.fold((0, 0), |(most, second), need| (most.max(need), second.max(most.min(need))));
        keys[node.index()] = (if descent == Descent::Neediest { -most.max(second + 1) } else { 0 }, rank);
    }
    let mut order = view.new_order();
    let mut is_entered = vec![false; dag.len()];
    let sinks = base.iter().rev().filter(|&&node| dag.successors(node).is_empty());
    let mut stack: Vec<(NodeId, bool)> = sinks.map(|&node| (node, false)).collect();
    while let Some((node, is_finished)) = stack.pop() {
        if is_finished {
            order.push(node);
        } else if !std::mem::replace(&mut is_entered[node.index()], true) {
            stack.push((node, true));
            let first = stack.len();
            stack.extend(
                dag.predecessors(node)
                    .iter()
                    .filter(|edge| !is_entered[edge.node.index()])
                    .map(|edge| (edge.node, false)),
            );
            stack[first..].sort_unstable_by_key(|(node, _)| Reverse(keys[node.index()]));
        }
    }
    view.complete(order)
}
