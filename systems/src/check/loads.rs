//! Loads that have left their stretch.
//!
//! A load may move along the dominator tree, within its loop. Moving up, it must have run on every path from
//! its new place. If its memory can change, no path between its two places may hold a barrier, or a store
//! that `alias` cannot tell apart from it. `recompute` sees to the lanes.

use ahash::AHashMap;
use smallvec::SmallVec;

use super::alias::{Footprint, Footprints};
use super::flow::Flow;
use super::pairing::Pair;
use super::report::{Side, Violation};
use super::snapshot::Snapshot;
use super::traits::Traits;
use super::values::ReachingWrites;

const OBSTACLE: Traits = Traits::STORES.union(Traits::BARRIER);

struct Obstacles<'a> {
    flow: &'a Flow,
    /// By block: its barriers and stores in their old order, and in their new.
    by_block: Vec<[Vec<Pair>; 2]>,
    /// For a block, those that hold any on the paths from its immediate dominator, apart from the two ends.
    between: AHashMap<u32, Vec<u32>>,
    /// For a block, one further up the tree, such that there are none from that block's start to its own.
    shortcuts: Vec<u32>,
}

/// `anchors` are in the order of `after`.
pub(super) fn check_moved_loads(
    old: &ReachingWrites,
    after: &Snapshot,
    flow: &Flow,
    anchors: &[Pair],
) -> Result<(), Violation> {
    let before = old.code;
    let (mut obstacles, mut footprints) = (None, Footprints::new(old));
    for &load in anchors.iter().filter(|pair| before.step(pair.0).stretch != after.step(pair.1).stretch) {
        let (from, to) = (before.step(load.0), after.step(load.1));
        let is_down =
            flow.precedes(from.block, to.block) || from.block == to.block && from.stretch < to.stretch;
        let refuse =
            |fault: &str| Err(after.blame(Side::After, load.1, format!("has left its place, {fault}")));
        if !flow.graph.is_reducible
            || flow.graph.loops_around(from.block).next() != flow.graph.loops_around(to.block).next()
        {
            return refuse("and is a load that may now run more or less often");
        } else if !is_down && !flow.always_leads_to(to.block, from.block) {
            return refuse("and is a load that may now run where it did not before");
        }
        let mut own = SmallVec::<[Footprint; 2]>::new();
        footprints.each(from, |footprint, _| own.push(footprint));
        let mut is_in_the_way = |&(obstacle, _): &Pair| {
            let (step, mut is_met) = (before.step(obstacle), false);
            footprints.each(step, |other, _| {
                is_met |= own.iter().any(|own| !own.is_apart_from(&other, &before.memory))
            });
            is_met || step.is(Traits::BARRIER)
        };
        let obstacles = obstacles.get_or_insert_with(|| Obstacles::of(before, flow, anchors));
        if let Some((_, passed)) = obstacles.find(load, (from.block, to.block), is_down, &mut is_in_the_way) {
            return refuse(&format!("and passes {}, which may change what it reads", after.mention(passed)));
        }
    }
    Ok(())
}

impl<'a> Obstacles<'a> {
    fn of(before: &Snapshot, flow: &'a Flow, anchors: &[Pair]) -> Self {
        let mut by_block = vec![[Vec::new(), Vec::new()]; before.blocks.len()];
        for &pair in anchors.iter().filter(|pair| before.step(pair.0).is(OBSTACLE)) {
            by_block[before.step(pair.0).block as usize].iter_mut().for_each(|list| list.push(pair));
        }
        by_block.iter_mut().for_each(|[old, _]| old.sort_unstable());
        let mut obstacles = Self {
            flow,
            shortcuts: (0..by_block.len() as u32).collect(),
            by_block,
            between: AHashMap::new(),
        };
        let mut visited_for = vec![u32::MAX; before.blocks.len()];
        for &block in &flow.graph.order {
            let Some(parent) = flow.graph.parent(block) else { continue };
            let (mut pending, mut found) = (flow.graph.predecessors[block as usize].to_vec(), Vec::new());
            while let Some(from) = pending.pop() {
                if from != parent && std::mem::replace(&mut visited_for[from as usize], block) != block {
                    found.extend(obstacles.holds_any(from).then_some(from));
                    pending.extend(&flow.graph.predecessors[from as usize]);
                }
            }
            if !found.is_empty() {
                obstacles.between.insert(block, found);
            } else if !obstacles.holds_any(parent) {
                obstacles.shortcuts[block as usize] = obstacles.shortcuts[parent as usize];
            }
        }
        obstacles
    }

    fn holds_any(&self, block: u32) -> bool {
        !self.by_block[block as usize][0].is_empty()
    }

    /// An obstacle that a load has passed on its way from one block to another, and that `matters`.
    fn find(
        &self,
        load: Pair,
        (from, to): (u32, u32),
        is_down: bool,
        matters: &mut impl FnMut(&Pair) -> bool,
    ) -> Option<Pair> {
        let ([old, _], [_, new]) = (&self.by_block[from as usize], &self.by_block[to as usize]);
        let old = old.split_at(old.partition_point(|pair| pair.0 < load.0));
        let new = new.split_at(new.partition_point(|pair| pair.1 < load.1));
        let (old, new) = if is_down { (old.1, new.0) } else { (old.0, new.1) };
        if from == to {
            let has_swapped = |pair: &&Pair| (pair.0 < load.0) != (pair.1 < load.1);
            return old.iter().filter(has_swapped).copied().find(matters);
        }
        let (upper, mut lower) = if is_down { (from, to) } else { (to, from) };
        let mut found = old.iter().chain(new).copied().find(&mut *matters);
        while found.is_none() {
            lower = self.shortcuts[lower as usize];
            if !self.flow.precedes(upper, lower) {
                break;
            }
            let parent = self.flow.graph.parent(lower)?;
            let blocks = self
                .between
                .get(&lower)
                .into_iter()
                .flatten()
                .copied()
                .chain((parent != upper).then_some(parent));
            found = blocks.flat_map(|block| &self.by_block[block as usize][0]).copied().find(&mut *matters);
            lower = parent;
        }
        found
    }
}
