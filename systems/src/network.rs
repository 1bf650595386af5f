//! Minimum cuts, by Dinic's maximum flow.

/// The capacity of an edge that no cut may take.
pub(crate) const UNCUT: i32 = i32::MAX / 2;
pub(crate) const SOURCE: u32 = 0;
pub(crate) const SINK: u32 = 1;
const NONE: u32 = u32::MAX;

/// Edges come in pairs, so that `edge ^ 1` is the way back.
#[derive(Clone, Copy)]
struct Edge {
    to: u32,
    next: u32,
    capacity: i32,
}

#[derive(Default)]
pub(crate) struct Network {
    first_edges: Vec<u32>,
    edges: Vec<Edge>,
    /// The distance to the sink along edges with capacity left.
    distances: Vec<u32>,
}

impl Network {
    /// Leaves only the source and the sink.
    pub fn clear(&mut self) {
        self.first_edges.clear();
        self.first_edges.resize(2, NONE);
        self.edges.clear();
    }

    pub fn add_node(&mut self) -> u32 {
        self.first_edges.push(NONE);
        self.first_edges.len() as u32 - 1
    }

    pub fn add_edge(&mut self, from: u32, to: u32, capacity: i32) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            let next = std::mem::replace(&mut self.first_edges[from as usize], self.edges.len() as u32);
            self.edges.push(Edge { to, next, capacity });
        }
    }

    fn edges_from(&self, node: u32) -> impl Iterator<Item = usize> {
        let present = |edge: u32| (edge != NONE).then_some(edge as usize);
        std::iter::successors(present(self.first_edges[node as usize]), move |&edge| {
            present(self.edges[edge].next)
        })
    }

    /// By node, whether it is on the source's side of a minimum cut. Of all such cuts, this one takes in as
    /// many of the `preferred` nodes as can be, and no other node that it need not. `None` if finding it
    /// would take more than `max_phases` passes over the network.
    pub fn cut(&mut self, preferred: impl Iterator<Item = u32>, max_phases: usize) -> Option<Vec<bool>> {
        self.saturate(max_phases).then_some(())?;
        let mut is_inside = vec![false; self.first_edges.len()];
        let mut pending: Vec<_> =
            preferred.filter(|&node| self.distances[node as usize] == NONE).chain([SOURCE]).collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut is_inside[node as usize], true) {
                let edges = self.edges_from(node).map(|edge| self.edges[edge]);
                pending.extend(edges.filter(|edge| edge.capacity > 0).map(|edge| edge.to));
            }
        }
        Some(is_inside)
    }

    /// The flow that `max_phases` passes get through. No cut is cheaper, and with enough passes one is as cheap.
    pub fn flow(&mut self, max_phases: usize) -> i32 {
        self.saturate(max_phases);
        self.edges_from(SINK).filter(|edge| edge & 1 == 1).map(|back| self.edges[back].capacity).sum()
    }

    /// Returns whether the flow is the greatest.
    fn saturate(&mut self, max_phases: usize) -> bool {
        (0..=max_phases).any(|_| {
            self.measure_distances();
            let is_cut = self.distances[SOURCE as usize] == NONE;
            if !is_cut {
                self.block_shortest_paths();
            }
            is_cut
        })
    }

    fn measure_distances(&mut self) {
        let mut distances = std::mem::take(&mut self.distances);
        distances.clear();
        distances.resize(self.first_edges.len(), NONE);
        distances[SINK as usize] = 0;
        let (mut queue, mut next) = (vec![SINK], 0);
        while let Some(&node) = queue.get(next).filter(|&&node| node != SOURCE) {
            next += 1;
            for edge in self.edges_from(node) {
                let from = self.edges[edge].to;
                if distances[from as usize] == NONE && self.edges[edge ^ 1].capacity > 0 {
                    distances[from as usize] = distances[node as usize] + 1;
                    queue.push(from);
                }
            }
        }
        self.distances = distances;
    }

    /// Sends flow until no shortest path has capacity left.
    fn block_shortest_paths(&mut self) {
        let (mut cursors, mut path) = (self.first_edges.clone(), Vec::<usize>::new());
        loop {
            let node = path.last().map_or(SOURCE, |&edge| self.edges[edge].to) as usize;
            if node == SINK as usize {
                let flow = path.iter().map(|&edge| self.edges[edge].capacity).fold(UNCUT, i32::min);
                for &edge in &path {
                    self.edges[edge].capacity -= flow;
                    self.edges[edge ^ 1].capacity += flow;
                }
                path.truncate(path.iter().take_while(|&&edge| self.edges[edge].capacity > 0).count());
            } else if let Some(edge) = self.edges.get(cursors[node] as usize) {
                if edge.capacity > 0 && self.distances[edge.to as usize] == self.distances[node] - 1 {
                    path.push(cursors[node] as usize);
                } else {
                    cursors[node] = edge.next;
                }
            } else if path.pop().is_some() {
                self.distances[node] = NONE;
            } else {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_is_the_least_of_all_on_random_networks() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut below = |bound: u32| random.u32(..bound);
        for _ in 0..2000 {
            let (mut network, count) = (Network::default(), 3 + below(6));
            network.clear();
            (2..count).for_each(|node| assert_eq!(network.add_node(), node));
            let edges: Vec<_> =
                (0..below(24)).map(|_| (below(count), below(count), 1 + below(5) as i32)).collect();
            edges.iter().for_each(|&(from, to, capacity)| network.add_edge(from, to, capacity));
            let price = |inside: u32| -> i32 {
                edges
                    .iter()
                    .filter(|edge| inside >> edge.0 & !(inside >> edge.1) & 1 == 1)
                    .map(|edge| edge.2)
                    .sum()
            };
            let cuts = || (0..1 << count).filter(|inside| inside & 3 == 1);
            let least = cuts().map(price).min().unwrap();
            let found = network.cut([2].into_iter(), 64).unwrap();
            let found = (0..count).filter(|&node| found[node as usize]).map(|node| 1 << node).sum::<u32>();
            assert_eq!((price(found), found & 3), (least, 1), "{edges:?}");
            assert_eq!(network.flow(0), least, "{edges:?}");
            let can_prefer = cuts().any(|inside| inside & 4 != 0 && price(inside) == least);
            assert_eq!(found & 4 != 0, can_prefer, "{edges:?}");
        }
    }
}
