//! Dominators and loops, found by other methods than the passes use: Lengauer and Tarjan's semidominators,
//! and Tarjan's collapsing of loops. Blocks go by their place in the layout, and block 0 is the entry.

use crate::lists::Lists;

const NONE: u32 = u32::MAX;

/// A depth-first search from the entry. Reachable blocks are numbered in its pre-order.
pub(super) struct Search {
    blocks: Vec<u32>,
    /// By block.
    numbers: Vec<u32>,
    /// By number: the one that it was reached from, and just past the last one reached from it.
    parents: Vec<u32>,
    ends: Vec<u32>,
}

impl Search {
    pub fn of(successors: &Lists<u32>) -> Self {
        let mut search = Self {
            blocks: Vec::new(),
            numbers: vec![NONE; successors.len()],
            parents: Vec::new(),
            ends: Vec::new(),
        };
        let mut pending = Vec::from_iter((!successors.is_empty()).then_some((0, 0)));
        while let Some((block, parent)) = pending.pop() {
            if !search.reaches(block) {
                let number = search.blocks.len() as u32;
                search.numbers[block as usize] = number;
                search.blocks.push(block);
                search.parents.push(parent);
                search.ends.push(number + 1);
                pending.extend(successors[block as usize].iter().rev().map(|&next| (next, number)));
            }
        }
        for number in (1..search.blocks.len()).rev() {
            let parent = search.parents[number] as usize;
            search.ends[parent] = search.ends[parent].max(search.ends[number]);
        }
        search
    }

    pub fn reaches(&self, block: u32) -> bool {
        self.numbers[block as usize] != NONE
    }

    /// Whether the search had not yet finished with `to` when it came to `from`. Every cycle has such an edge.
    fn retreats(&self, from: u32, to: u32) -> bool {
        let to = self.numbers[to as usize];
        (to..self.ends[to as usize]).contains(&self.numbers[from as usize])
    }

    /// Each block's immediate dominator.
    fn dominators(&self, predecessors: &Lists<u32>) -> Vec<u32> {
        let count = self.blocks.len() as u32;
        let mut semidominators: Vec<u32> = (0..count).collect();
        // For a finished number: a link up the tree, and the least semidominator on the way there.
        let (mut links, mut least) = (self.parents.clone(), semidominators.clone());
        let mut path = Vec::new();
        for number in (1..count).rev() {
            for &from in &predecessors[self.blocks[number as usize] as usize] {
                let from = self.numbers[from as usize];
                let mut above = from;
                while links[above as usize] > number {
                    path.push(above as usize);
                    above = links[above as usize];
                }
                while let Some(below) = path.pop() {
                    let above = links[below] as usize;
                    (links[below], least[below]) = (links[above], least[below].min(least[above]));
                }
                let semidominator = &mut semidominators[number as usize];
                *semidominator = least[from as usize].min(*semidominator);
            }
            least[number as usize] = semidominators[number as usize];
        }
        let (mut by_number, mut by_block) = (self.parents.clone(), vec![NONE; self.numbers.len()]);
        for number in 1..count as usize {
            while by_number[number] > semidominators[number] {
                by_number[number] = by_number[by_number[number] as usize];
            }
            by_block[self.blocks[number] as usize] = self.blocks[by_number[number] as usize];
        }
        by_block
    }
}

/// A natural loop, which goes by its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Loop {
    pub header: u32,
}

pub(super) struct Graph {
    /// Those that can be reached, in layout order.
    pub predecessors: Lists<u32>,
    /// The reachable blocks in a pre-order of the dominator tree.
    pub order: Vec<u32>,
    /// Whether every cycle is a natural loop.
    pub is_reducible: bool,
    dominators: Vec<u32>,
    /// The part of `order` that each block dominates.
    subtrees: Vec<std::ops::Range<u32>>,
    is_header: Vec<bool>,
    /// The header of the innermost loop that holds a block and does not start with it.
    enclosing: Vec<u32>,
}

impl Graph {
    pub fn of(successors: &Lists<u32>) -> Self {
        let (search, count) = (Search::of(successors), successors.len());
        let reached = (0..count as u32).filter(|&block| search.reaches(block));
        let edges =
            reached.flat_map(|from| successors[from as usize].iter().map(move |&to| (to as usize, from)));
        let predecessors = Lists::grouped(count, edges);
        let mut graph = Self {
            dominators: search.dominators(&predecessors),
            predecessors,
            order: Vec::with_capacity(count),
            is_reducible: true,
            subtrees: vec![0..0; count],
            is_header: vec![false; count],
            enclosing: vec![NONE; count],
        };
        graph.walk_dominator_tree();
        graph.find_loops(&search);
        graph
    }

    fn walk_dominator_tree(&mut self) {
        let count = self.dominators.len();
        let links = (0..count as u32).filter_map(|block| Some((self.parent(block)? as usize, block)));
        let children = Lists::grouped(count, links);
        let mut pending = Vec::from_iter((count > 0).then_some(0));
        while let Some(block) = pending.pop() {
            let place = self.order.len() as u32;
            self.subtrees[block as usize] = place..place + 1;
            self.order.push(block);
            pending.extend(children[block as usize].iter().rev());
        }
        for &block in self.order.iter().skip(1).rev() {
            let end = self.subtrees[block as usize].end;
            let parent = &mut self.subtrees[self.dominators[block as usize] as usize];
            parent.end = parent.end.max(end);
        }
    }

    /// Inner loops come first, and each is collapsed into its header.
    fn find_loops(&mut self, search: &Search) {
        let mut collapsed: Vec<u32> = (0..self.dominators.len() as u32).collect();
        let mut pending = Vec::new();
        for &header in search.blocks.iter().rev() {
            for &from in
                self.predecessors[header as usize].iter().filter(|&&from| search.retreats(from, header))
            {
                if self.dominates(header, from) {
                    pending.push(from);
                } else {
                    self.is_reducible = false;
                }
            }
            self.is_header[header as usize] = !pending.is_empty();
            while let Some(mut block) = pending.pop() {
                while collapsed[block as usize] != block {
                    collapsed[block as usize] = collapsed[collapsed[block as usize] as usize];
                    block = collapsed[block as usize];
                }
                if block != header {
                    (collapsed[block as usize], self.enclosing[block as usize]) = (header, header);
                    pending.extend(&self.predecessors[block as usize]);
                }
            }
        }
    }

    /// Each block's dominance frontier.
    pub fn frontiers(&self) -> Lists<u32> {
        let mut pairs = Vec::new();
        let mut last_join = vec![NONE; self.dominators.len()];
        for &join in &self.order {
            for &from in &self.predecessors[join as usize] {
                let mut runner = Some(from);
                while let Some(block) = runner
                    && runner != self.parent(join)
                    && std::mem::replace(&mut last_join[block as usize], join) != join
                {
                    pairs.push((block as usize, join));
                    runner = self.parent(block);
                }
            }
        }
        Lists::grouped(last_join.len(), pairs.iter().copied())
    }

    /// A reachable block's place in [`Self::order`].
    pub fn place(&self, block: u32) -> u32 {
        self.subtrees[block as usize].start
    }

    /// A block's immediate dominator.
    pub fn parent(&self, block: u32) -> Option<u32> {
        Some(self.dominators[block as usize]).filter(|&parent| parent != NONE)
    }

    /// Whether `block` can be reached, and every path to it passes `dominator` or ends there.
    #[inline]
    pub fn dominates(&self, dominator: u32, block: u32) -> bool {
        let inner = &self.subtrees[block as usize];
        !inner.is_empty() && self.subtrees[dominator as usize].contains(&inner.start)
    }

    /// The loops that hold a block, from the inside out.
    pub fn loops_around(&self, block: u32) -> impl Iterator<Item = Loop> {
        let outer = |block: &u32| Some(self.enclosing[*block as usize]).filter(|&header| header != NONE);
        let innermost = if self.is_header[block as usize] { Some(block) } else { outer(&block) };
        std::iter::successors(innermost, outer).map(|header| Loop { header })
    }

    pub fn is_in_loop(&self, id: Loop, block: u32) -> bool {
        self.dominates(id.header, block) && self.loops_around(block).any(|around| around == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The blocks that paths from `start` reach without entering `avoided`.
    fn reached(successors: &Lists<u32>, start: u32, avoided: u32) -> Vec<u32> {
        let (mut found, mut pending) = (Vec::new(), vec![start]);
        while let Some(block) = pending.pop() {
            if block != avoided && !found.contains(&block) {
                found.push(block);
                pending.extend(&successors[block as usize]);
            }
        }
        found
    }

    #[test]
    fn dominators_and_loops_meet_their_definitions_on_random_graphs() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut below = |bound: u32| random.u32(..bound);
        for _ in 0..3000 {
            let (count, mut successors) = (1 + below(14), Lists::default());
            for _ in 0..count {
                successors.push_list((0..1 + below(3)).map(|_| below(count)).collect::<Vec<_>>());
            }
            let (graph, all) = (Graph::of(&successors), reached(&successors, 0, NONE));
            let dominates = |above: u32, block: u32| {
                all.contains(&block) && !reached(&successors, 0, above).contains(&block)
            };
            let mut forward = Lists::default();
            for header in 0..count {
                let closes =
                    |from: &u32| successors[*from as usize].contains(&header) && dominates(header, *from);
                let latches: Vec<_> = (0..count).filter(closes).collect();
                for block in 0..count {
                    assert_eq!(graph.dominates(header, block), dominates(header, block), "{successors:?}");
                    let is_inside = block == header && !latches.is_empty()
                        || all.contains(&block)
                            && reached(&successors, block, header).iter().any(|next| latches.contains(next));
                    assert_eq!(graph.is_in_loop(Loop { header }, block), is_inside, "{successors:?}");
                }
                forward.push_list(
                    successors[header as usize].iter().copied().filter(|&to| !dominates(to, header)),
                );
            }
            let is_on_cycle = |block: &u32| {
                forward[*block as usize].iter().any(|&next| reached(&forward, next, NONE).contains(block))
            };
            assert_eq!(graph.is_reducible, !all.iter().any(is_on_cycle), "{successors:?}");
        }
    }
}
