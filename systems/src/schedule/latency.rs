//! A list scheduler that spends spare registers on hiding latency.
//!
//! A region's present order is its *base order*: it is known to fit. A list scheduler then issues nodes by
//! deadline, which is a node's time in the base order, or earlier if a later node needs its result by then. A
//! node may jump ahead of the base order only if there is room for its result at every position that it jumps
//! over. So the rest of the base order always remains a way to finish within the limit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wavelift_components::{File, Pressure};

use super::RegionView;

use super::rank_set::RankSet;
use crate::pressure::Headroom;
use crate::region::NodeId;

/// An order for the region that stalls little, and nowhere raises pressure above `limit`.
pub(super) fn list_schedule(view: RegionView, limit: Pressure) -> Vec<NodeId> {
    ListScheduler::new(view, limit).run()
}

#[derive(Clone, Copy, Default)]
struct NodeState {
    /// Its place in the base order.
    position: u32,
    /// Its place by deadline.
    rank: u32,
    /// Predecessors not yet issued; `ISSUED` once it is issued itself.
    waiting: u32,
    /// The slot in which its inputs will have arrived.
    ready_at: u32,
    /// Whether it is, or leads to, an access to memory or the matrix unit, which should start early.
    is_urgent: bool,
}

const ISSUED: u32 = u32::MAX;

type MinHeap<T> = BinaryHeap<Reverse<T>>;

struct ListScheduler<'a> {
    view: RegionView<'a>,
    nodes: Vec<NodeState>,
    headroom: [Headroom; 3],
    /// For each value, the reads that it still awaits, and the base position at which it is counted to die.
    uses_left: Vec<(u32, u32)>,
    /// The first base position whose node is not issued.
    front: usize,
    now: u32,
    matrix_free_at: u32,
    /// Nodes whose inputs have arrived, by rank: those for the matrix unit, and the others.
    available: [RankSet; 2],
    by_rank: Vec<NodeId>,
    /// Nodes whose inputs are under way, by the slot of arrival.
    in_flight: MinHeap<(u32, NodeId)>,
    /// Nodes that found no room, by the base position that the front must pass first.
    parked: MinHeap<(u32, NodeId)>,
}

impl<'a> ListScheduler<'a> {
    fn new(view: RegionView<'a>, limit: Pressure) -> Self {
        let RegionView { dag, values, order, .. } = view;
        let mut profile = Vec::with_capacity(order.len());
        values.walk(order, |pressure| profile.push(limit - pressure));
        let mut uses_left: Vec<_> = values.pending_reads().into_iter().map(|reads| (reads, 0)).collect();
        for (&node, position) in order.iter().zip(0..) {
            values.read_by(node).iter().for_each(|value| uses_left[value.index()].1 = position);
        }
        let (nodes, by_rank) = rank_by_deadline(view);
        let mut scheduler = Self {
            view,
            by_rank,
            in_flight: MinHeap::new(),
            nodes,
            headroom: File::ALL.map(|file| Headroom::new(profile.iter().map(|free| free[file]))),
            uses_left,
            front: 0,
            now: 0,
            matrix_free_at: 0,
            available: [RankSet::new(dag.len()), RankSet::new(dag.len())],
            parked: MinHeap::new(),
        };
        dag.nodes()
            .filter(|&node| dag.predecessors(node).is_empty())
            .for_each(|root| scheduler.make_available(root));
        scheduler
    }

    fn run(mut self) -> Vec<NodeId> {
        let mut order = self.view.new_order();
        while order.len() < self.view.dag.len() {
            let clustered = order.last().and_then(|&last| self.view.dag.next_in_cluster(last));
            let node = clustered.filter(|&node| self.can_issue_now(node)).unwrap_or_else(|| self.pick());
            self.issue(node);
            order.push(node);
        }
        self.view.complete(order)
    }

    fn can_issue_now(&self, node: NodeId) -> bool {
        let state = self.nodes[node.index()];
        state.waiting == 0 && state.ready_at <= self.now && self.obstacle(node).is_none()
    }

    /// The most pressing node that has room, after waiting if need be. The front always has room.
    fn pick(&mut self) -> NodeId {
        loop {
            self.release();
            let [matrix, other] = [self.available[0].lowest(), self.available[1].lowest()];
            let Some(rank) =
                matrix.filter(|_| self.matrix_free_at <= self.now).into_iter().chain(other).min()
            else {
                let arrival = self.in_flight.peek().map(|&Reverse((slot, _))| slot);
                let next_event = arrival.into_iter().chain(matrix.map(|_| self.matrix_free_at)).min();
                self.now = next_event.expect("the front is ready or in flight");
                continue;
            };
            self.available[usize::from(Some(rank) == other)].remove(rank);
            let node = self.by_rank[rank as usize];
            if self.nodes[node.index()].waiting == ISSUED {
                continue;
            }
            match self.obstacle(node) {
                Some(position) => self.parked.push(Reverse((position as u32, node))),
                None => return node,
            }
        }
    }

    #[inline]
    fn release(&mut self) {
        while let Some(&Reverse((_, node))) = self.in_flight.peek().filter(|entry| entry.0.0 <= self.now) {
            self.in_flight.pop();
            self.make_available(node);
        }
        while let Some(&Reverse((_, node))) =
            self.parked.peek().filter(|entry| (entry.0.0 as usize) < self.front)
        {
            self.parked.pop();
            self.make_available(node);
        }
    }

    #[inline]
    fn make_available(&mut self, node: NodeId) {
        let unit = usize::from(self.view.dag.timing(node).matrix == 0);
        self.available[unit].insert(self.nodes[node.index()].rank);
    }

    /// The last base position that has no room for what the node would add to it, if there is one.
    #[inline]
    fn obstacle(&self, node: NodeId) -> Option<usize> {
        let NodeState { position, is_urgent, .. } = self.nodes[node.index()];
        let (position, values) = (position as usize, self.view.values);
        if position == self.front {
            return None;
        }
        let tuning = &self.view.tuning.latency;
        if position > self.front + tuning.window {
            return Some(position - (tuning.window / 2).max(1));
        }
        let mut added = values.written_by(node).fold(Pressure::ZERO, |sum, value| sum + values[value].size());
        for &value in values.read_by(node).iter().filter(|value| self.uses_left[value.index()].0 == 1) {
            added -= values[value].size();
        }
        let reserve = if is_urgent { Pressure::ZERO } else { tuning.reserve };
        let files = File::ALL.into_iter().filter(|&file| added[file] > 0);
        files
            .filter_map(|file| {
                self.headroom[file as usize].last_short_of(self.front..position, added[file] + reserve[file])
            })
            .max()
    }

    fn issue(&mut self, node: NodeId) {
        let RegionView { dag, order, .. } = self.view;
        self.nodes[node.index()].waiting = ISSUED;
        self.update_headroom(node);
        while order
            .get(self.front)
            .and_then(|next| self.nodes.get(next.index()))
            .is_some_and(|next| next.waiting == ISSUED)
        {
            self.front += 1;
        }
        let (timing, start) = (dag.timing(node), self.now);
        self.now += u32::from(timing.issue);
        if timing.matrix > 0 {
            self.matrix_free_at = start + u32::from(timing.matrix);
        }
        for edge in dag.successors(node) {
            let next = &mut self.nodes[edge.node.index()];
            next.ready_at = next.ready_at.max(start + u32::from(edge.latency));
            next.waiting -= 1;
            match (next.waiting, next.ready_at) {
                (0, slot) if slot > self.now => self.in_flight.push(Reverse((slot, edge.node))),
                (0, _) => self.make_available(edge.node),
                _ => {}
            }
        }
    }

    /// Brings the headroom up to date: the node's results start now, and its inputs may end sooner.
    #[inline]
    fn update_headroom(&mut self, node: NodeId) {
        let (values, position) = (self.view.values, self.nodes[node.index()].position);
        let mut freed = Pressure::ZERO;
        for &value in values.read_by(node) {
            let (reads, end) = &mut self.uses_left[value.index()];
            *reads -= 1;
            let (file, dwords, readers) =
                (values[value].file, i32::from(values[value].dwords), values.readers(value));
            if *reads == 0 && *end == position {
                freed[file] += dwords;
            } else if *reads == 0 {
                self.headroom[file as usize].add(self.front..*end as usize, dwords);
            } else if *end == position
                && !values[value].is_live_out
                && readers.len() <= self.view.tuning.latency.max_readers_to_scan
            {
                let left = readers
                    .iter()
                    .map(|reader| self.nodes[reader.index()])
                    .filter(|reader| reader.waiting != ISSUED);
                *end = left.map(|reader| reader.position).max().unwrap_or(position);
                self.headroom[file as usize].add(*end as usize + 1..position as usize, dwords);
            }
        }
        if position as usize > self.front {
            let living = values.written_by(node).filter(|value| self.uses_left[value.index()].0 > 0);
            let freed = living.fold(freed, |sum, value| sum - values[value].size());
            for file in File::ALL.into_iter().filter(|&file| freed[file] != 0) {
                self.headroom[file as usize].add(self.front..position as usize, freed[file]);
            }
        }
    }
}

/// Each node's state at the start, and the nodes by rank.
fn rank_by_deadline(view: RegionView) -> (Vec<NodeState>, Vec<NodeId>) {
    let (dag, base) = (view.dag, &view.order[..view.dag.len()]);
    let mut nodes = vec![NodeState::default(); dag.len()];
    let mut deadlines = vec![0i64; dag.len()];
    let (mut now, mut matrix_free) = (0, 0);
    for (&node, position) in base.iter().zip(0..) {
        let timing = dag.timing(node);
        deadlines[node.index()] = if timing.matrix > 0 {
            // Due as soon as the unit can take it, so that other work is left to fill the time in between.
            let start = matrix_free;
            (now, matrix_free) = (now.max(start), start + i64::from(timing.matrix));
            start
        } else {
            now
        };
        now += i64::from(timing.issue);
        nodes[node.index()] =
            NodeState { position, waiting: dag.predecessors(node).len() as u32, ..NodeState::default() };
    }
    for &node in base.iter().rev() {
        let mut deadline = deadlines[node.index()].min(now - i64::from(dag.exit_latency(node)));
        let mut is_urgent = false;
        for edge in dag.successors(node) {
            let needed = deadlines[edge.node.index()] - i64::from(edge.latency);
            if needed < deadline {
                deadline = needed;
                is_urgent |= nodes[edge.node.index()].is_urgent;
            }
        }
        deadlines[node.index()] = deadline;
        nodes[node.index()].is_urgent =
            is_urgent || dag.timing(node).is_long() || dag.timing(node).matrix > 0;
    }
    let mut by_rank = base.to_vec();
    by_rank.sort_by_key(|node| deadlines[node.index()]);
    for (node, rank) in by_rank.iter().zip(0..) {
        nodes[node.index()].rank = rank;
    }
    (nodes, by_rank)
}
