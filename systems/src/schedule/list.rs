//! The list scheduler, which hides latency as far as there is [`Room`].
//!
//! A region's present order is its *base order*: it is known to fit. Nodes issue by deadline, which is a node's
//! time in the base order, or earlier if a later node needs its result by then. A node may jump ahead of the base
//! order only if there is room for its result at every position that it jumps over. So the rest of the base order
//! always remains a way to finish within the limit.
//!
//! A matrix instruction is due as soon as its unit is free, and other work fills its shadow. A node that lacks
//! wait states is passed over like one that lacks an input. Half of a dual issue is followed by a partner.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::rank_set::RankSet;
use crate::cost::{Clock, Issued, LatencyTuning, Ready, Unit};
use crate::dag::{Dag, Entry};
use crate::region::NodeId;

/// How far the scheduler has come.
pub(super) struct Progress {
    nodes: Vec<NodeState>,
    /// The first base position whose node is not issued.
    pub front: usize,
}

impl Progress {
    /// A node's place in the base order.
    #[inline]
    pub fn position(&self, node: NodeId) -> usize {
        self.nodes[node.index()].position as usize
    }

    #[inline]
    pub fn is_issued(&self, node: NodeId) -> bool {
        self.nodes[node.index()].waiting == ISSUED
    }
}

/// The registers that a node takes by jumping ahead.
pub(super) trait Room {
    /// The last base position that has no room for what the node would add to it, if there is one. A node that is
    /// not `favoured` must leave some for those that are.
    fn obstacle(&self, node: NodeId, is_favoured: bool, progress: &Progress) -> Option<usize>;

    /// Takes note of a node that has just issued. The front has not moved yet.
    fn take(&mut self, node: NodeId, progress: &Progress);
}

/// An order of the movable nodes, which begin `base`, that stalls little.
pub(super) fn list_schedule(
    dag: &Dag,
    base: &[NodeId],
    entry: &Entry,
    room: impl Room,
    tuning: &LatencyTuning,
) -> Vec<NodeId> {
    let (mut nodes, by_rank) = rank_by_deadline(dag, &base[..dag.len()], tuning);
    entry.iter().for_each(|&(node, ready)| nodes[node.index()].ready = ready);
    let mut scheduler = ListScheduler {
        dag,
        base,
        tuning,
        room,
        progress: Progress { nodes, front: 0 },
        clock: Clock::new(dag.machine()),
        available: [(); QUEUES].map(|()| RankSet::new(dag.len())),
        halves: RankSet::new(dag.len()),
        by_rank,
        in_flight: MinHeap::new(),
        too_close: MinHeap::new(),
        parked: MinHeap::new(),
    };
    dag.nodes().filter(|&node| dag.predecessors(node).is_empty()).for_each(|root| scheduler.enqueue(root));
    scheduler.run()
}

#[derive(Clone, Copy, Default)]
struct NodeState {
    /// Its place in the base order.
    position: u32,
    /// Its place by deadline.
    rank: u32,
    /// Predecessors not yet issued; `ISSUED` once it is issued itself.
    waiting: u32,
    ready: Ready,
    /// Whether it is, or leads to, an access to memory or the matrix unit, which should start early.
    is_urgent: bool,
}

const ISSUED: u32 = u32::MAX;
/// Each unit has a queue, and the last queue is for all other nodes.
const UNITS: [Unit; 3] = [Unit::Matrix, Unit::Transcendental, Unit::Lds];
const QUEUES: usize = UNITS.len() + 1;

type MinHeap<T> = BinaryHeap<Reverse<T>>;

struct ListScheduler<'a, R> {
    dag: &'a Dag,
    base: &'a [NodeId],
    tuning: &'a LatencyTuning,
    room: R,
    progress: Progress,
    clock: Clock,
    /// Nodes whose inputs have arrived, by rank.
    available: [RankSet; QUEUES],
    /// Those of them that can be half of a dual issue.
    halves: RankSet,
    by_rank: Vec<NodeId>,
    /// Nodes whose inputs are under way, by the slot of arrival.
    in_flight: MinHeap<(u32, NodeId)>,
    /// Nodes that lack wait states, by how many must have passed.
    too_close: MinHeap<(u32, NodeId)>,
    /// Nodes that found no room, by the base position that the front must pass first.
    parked: MinHeap<(u32, NodeId)>,
}

impl<R: Room> ListScheduler<'_, R> {
    fn run(mut self) -> Vec<NodeId> {
        let mut order = Vec::with_capacity(self.base.len());
        while order.len() < self.dag.len() {
            let clustered = order.last().and_then(|&last| self.dag.next_in_cluster(last));
            let node = clustered.filter(|&node| self.can_issue_now(node)).unwrap_or_else(|| self.pick());
            let issued = self.issue(node, false);
            order.push(node);
            if let Some(partner) = self.partner(node, issued) {
                self.issue(partner, true);
                order.push(partner);
            }
        }
        order
    }

    #[inline]
    fn state(&self, node: NodeId) -> &NodeState {
        &self.progress.nodes[node.index()]
    }

    /// The slot from which a unit is given more. Accesses that would only queue up for LDS leave their slots to others.
    #[inline]
    fn open_at(&self, unit: Unit) -> u32 {
        self.clock.free_at(unit).saturating_sub(if unit == Unit::Lds { self.tuning.lds_backlog } else { 0 })
    }

    fn can_issue_now(&self, node: NodeId) -> bool {
        let timing = self.dag.timing(node);
        let NodeState { waiting, ready, .. } = self.state(node);
        *waiting == 0
            && self.clock.arrival(ready) <= self.clock.now
            && self.clock.states_for(timing, ready) <= self.clock.states
            && timing.unit().is_none_or(|unit| self.open_at(unit) <= self.clock.now)
            && self.obstacle(node).is_none()
    }

    /// The most pressing node that has room, after waiting if need be. The front always has room.
    fn pick(&mut self) -> NodeId {
        loop {
            self.release();
            let is_free = |queue| UNITS.get(queue).is_none_or(|&unit| self.open_at(unit) <= self.clock.now);
            let firsts = (0..QUEUES).filter_map(|queue| Some((self.available[queue].lowest()?, queue)));
            let Some((rank, queue)) = firsts.filter(|&(_, queue)| is_free(queue)).min() else {
                self.idle();
                continue;
            };
            self.available[queue].remove(rank);
            self.halves.remove(rank);
            let node = self.by_rank[rank as usize];
            if self.progress.is_issued(node) {
                continue;
            }
            // A later access may have made the wait for its input longer.
            let ready = &self.state(node).ready;
            let (arrival, states) =
                (self.clock.arrival(ready), self.clock.states_for(self.dag.timing(node), ready));
            if arrival > self.clock.now {
                self.in_flight.push(Reverse((arrival, node)));
            } else if states > self.clock.states {
                self.too_close.push(Reverse((states, node)));
            } else if let Some(position) = self.obstacle(node) {
                self.parked.push(Reverse((position as u32, node)));
            } else {
                return node;
            }
        }
    }

    /// Lets time pass until something can issue. An `s_nop` is the last resort.
    fn idle(&mut self) {
        let arrival = self.in_flight.peek().map(|&Reverse((slot, _))| slot);
        let wanted = UNITS.iter().zip(&self.available).filter(|(_, queue)| queue.lowest().is_some());
        let next = wanted.map(|(&unit, _)| self.open_at(unit)).chain(arrival).min();
        match self.too_close.peek() {
            Some(&Reverse((states, _)))
                if next.is_none_or(|slot| self.clock.now + states - self.clock.states < slot) =>
            {
                self.clock.pad_to(states);
            }
            _ => self.clock.now = next.expect("the front is ready or under way"),
        }
    }

    /// The most pressing node that can issue as one with `first`.
    #[inline]
    fn partner(&self, first: NodeId, issued: Issued) -> Option<NodeId> {
        let half = self.dag.half(first)?;
        let mut candidates =
            self.halves.iter().take(self.tuning.max_partners).map(|rank| self.by_rank[rank as usize]);
        candidates.find(|&node| {
            self.dag.half(node).is_some_and(|other| half.pairs_with(other))
                && self.clock.can_join(issued, &self.state(node).ready)
                && self.obstacle(node).is_none()
        })
    }

    #[inline]
    fn release(&mut self) {
        let due = |heap: &mut MinHeap<(u32, NodeId)>, below: u32| {
            heap.peek().filter(|first| first.0.0 < below)?;
            heap.pop().map(|Reverse((_, node))| node)
        };
        while let Some(node) = due(&mut self.in_flight, self.clock.now + 1)
            .or_else(|| due(&mut self.too_close, self.clock.states + 1))
            .or_else(|| due(&mut self.parked, self.progress.front as u32))
        {
            self.enqueue(node);
        }
    }

    /// Puts a node whose predecessors have issued where it waits for what it still lacks.
    #[inline]
    fn enqueue(&mut self, node: NodeId) {
        let NodeState { ready, rank, waiting, .. } = *self.state(node);
        if waiting == ISSUED {
        } else if ready.slot > self.clock.now {
            self.in_flight.push(Reverse((ready.slot, node)));
        } else if ready.states > self.clock.states {
            self.too_close.push(Reverse((ready.states, node)));
        } else {
            let unit = self.dag.timing(node).unit();
            self.available[UNITS.iter().position(|&own| Some(own) == unit).unwrap_or(UNITS.len())]
                .insert(rank);
            if self.dag.half(node).is_some() {
                self.halves.insert(rank);
            }
        }
    }

    #[inline]
    fn obstacle(&self, node: NodeId) -> Option<usize> {
        let (position, front) = (self.progress.position(node), self.progress.front);
        if position == front {
            None
        } else if position > front + self.tuning.window {
            Some(position - (self.tuning.window / 2).max(1))
        } else {
            let is_favoured = self.state(node).is_urgent || position <= front + self.tuning.short_jump;
            self.room.obstacle(node, is_favoured, &self.progress)
        }
    }

    fn issue(&mut self, node: NodeId, is_partner: bool) -> Issued {
        let NodeState { rank, ready, .. } = *self.state(node);
        self.progress.nodes[node.index()].waiting = ISSUED;
        self.halves.remove(rank);
        self.room.take(node, &self.progress);
        while self.base[..self.dag.len()]
            .get(self.progress.front)
            .is_some_and(|&next| self.progress.is_issued(next))
        {
            self.progress.front += 1;
        }
        let mut timing = self.dag.timing(node);
        timing.issue = if is_partner { 0 } else { timing.issue };
        let issued = self.clock.issue(timing, &ready);
        for edge in self.dag.successors(node) {
            let next = &mut self.progress.nodes[edge.node.index()];
            next.ready.after(issued, edge.latency, edge.wait_states);
            next.waiting -= 1;
            if next.waiting == 0 {
                self.enqueue(edge.node);
            }
        }
        issued
    }
}

/// Each node's state at the start, and the nodes by rank.
fn rank_by_deadline(dag: &Dag, base: &[NodeId], tuning: &LatencyTuning) -> (Vec<NodeState>, Vec<NodeId>) {
    let mut nodes = vec![NodeState::default(); dag.len()];
    let mut deadlines = vec![0i64; dag.len()];
    let (mut now, mut matrix_free) = (0, 0);
    let uncounted =
        |node| i64::from(u32::from(dag.timing(node).issue).saturating_sub(tuning.max_counted_issue));
    for (&node, position) in base.iter().zip(0..) {
        let timing = dag.timing(node);
        deadlines[node.index()] = if timing.is_matrix() {
            // Due as soon as the unit can take it, so that other work is left to fill the time in between.
            let start = matrix_free;
            (now, matrix_free) = (now.max(start), start + i64::from(timing.hold));
            start
        } else {
            now
        };
        now += i64::from(timing.issue) - uncounted(node);
        nodes[node.index()] =
            NodeState { position, waiting: dag.predecessors(node).len() as u32, ..NodeState::default() };
    }
    for &node in base.iter().rev() {
        let counted = |latency: u16| (i64::from(latency) - uncounted(node)).max(0);
        let mut deadline = deadlines[node.index()].min(now - counted(dag.exit_latency(node)));
        let mut is_urgent = false;
        for edge in dag.successors(node) {
            let distance = if edge.wait_states > 0 { u16::from(edge.wait_states) + 1 } else { 0 };
            let needed = deadlines[edge.node.index()] - counted(edge.latency.max(distance));
            if needed < deadline {
                deadline = needed;
                is_urgent |= nodes[edge.node.index()].is_urgent;
            }
        }
        deadlines[node.index()] = deadline;
        nodes[node.index()].is_urgent =
            is_urgent || dag.timing(node).is_long() || dag.timing(node).is_matrix();
    }
    let mut by_rank = base.to_vec();
    by_rank.sort_by_key(|node| deadlines[node.index()]);
    for (node, rank) in by_rank.iter().zip(0..) {
        nodes[node.index()].rank = rank;
    }
    (nodes, by_rank)
}
