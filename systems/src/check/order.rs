//! The order of barriers, of memory accesses, and of writes to physical registers.
//!
//! Between two barriers, every pair of accesses that has changed places must be two loads or be apart.
//! There can be quadratically many such pairs, so accesses are sorted by footprint into a tree. Each node
//! has the join of the footprints below it, and the latest old place among those that have run already.
//! A search passes over a node that is apart from the access, or that holds nothing which overtook it.

use ahash::AHashMap;
use wavelift_components::{MemoryFacts, RegisterFlags};

use super::alias::{Footprint, Footprints};
use super::pairing::Pair;
use super::report::{Side, Violation};
use super::snapshot::Snapshot;
use super::traits::Traits;
use super::values::ReachingWrites;

/// `anchors` are in the order of `after`.
pub(super) fn check_order(old: &ReachingWrites, after: &Snapshot, anchors: &[Pair]) -> Result<(), Violation> {
    let before = old.code;
    // The others are loads, which have rules of their own.
    let has_stayed = |pair: &Pair| before.step(pair.0).stretch == after.step(pair.1).stretch;
    let anchors = &anchors.iter().copied().filter(has_stayed).collect::<Vec<_>>();
    check_barriers(before, after, anchors)?;
    check_physical_writes(before, after, anchors)?;
    let is_access = |pair: &Pair| {
        let step = before.step(pair.0);
        step.is(Traits::LOADS | Traits::STORES) && !step.is(Traits::BARRIER)
    };
    let accesses: Vec<_> = anchors.iter().copied().filter(is_access).collect();
    let mut footprints = Footprints::new(old);
    // No access outside a run has changed places with one inside it.
    let mut earliest_after = vec![u32::MAX; accesses.len() + 1];
    for (index, pair) in accesses.iter().enumerate().rev() {
        earliest_after[index] = earliest_after[index + 1].min(pair.0);
    }
    let (mut start, mut latest) = (0, 0);
    for (pair, end) in accesses.iter().zip(1..) {
        latest = latest.max(pair.0);
        if latest < earliest_after[end] {
            let run = &accesses[std::mem::replace(&mut start, end)..end];
            if run.len() > 1 && run.iter().any(|pair| before.step(pair.0).is(Traits::STORES)) {
                check_accesses(before, after, run, &mut footprints)?;
            }
        }
    }
    Ok(())
}

fn overtaking(after: &Snapshot, early: u32, late: u32, reason: &str) -> Violation {
    after.blame(Side::After, early, format!("now comes before {}, {reason}", after.mention(late)))
}

fn check_barriers(before: &Snapshot, after: &Snapshot, anchors: &[Pair]) -> Result<(), Violation> {
    let mut ordered = anchors.iter().filter(|pair| before.step(pair.0).is(Traits::ORDERED));
    let Some(&(old, new)) = ordered.find(|pair| before.step(pair.0).epoch != after.step(pair.1).epoch) else {
        return Ok(());
    };
    let has_swapped =
        |pair: &&Pair| before.step(pair.0).is(Traits::BARRIER) && (pair.0 < old) != (pair.1 < new);
    Err(match anchors.iter().find(has_swapped) {
        Some(&(_, barrier)) => {
            overtaking(after, new.min(barrier), new.max(barrier), "but a barrier must keep its order")
        }
        None => after.blame(Side::After, new, "follows other barriers than before"),
    })
}

/// A register such as `$mode` or the stack pointer matters after its last read, too.
fn check_physical_writes(before: &Snapshot, after: &Snapshot, anchors: &[Pair]) -> Result<(), Violation> {
    let mut last_writers = AHashMap::new();
    for &pair in anchors.iter().filter(|pair| before.step(pair.0).is(Traits::WRITES_PHYSICAL)) {
        let slots = before.slots_of(before.step(pair.0)).iter();
        let writes = slots.filter(|slot| slot.is_write() && !slot.has(RegisterFlags::DEAD));
        for reg in writes.filter_map(|slot| slot.physical()) {
            for unit in reg.units() {
                if let Some((old, new)) = last_writers.insert(unit, pair)
                    && old > pair.0
                {
                    return Err(overtaking(after, new, pair.1, &format!("and both write ${}", reg.name())));
                }
            }
        }
    }
    Ok(())
}

fn check_accesses(
    before: &Snapshot,
    after: &Snapshot,
    run: &[Pair],
    footprints: &mut Footprints,
) -> Result<(), Violation> {
    let mut touches = Vec::with_capacity(run.len());
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for &pair in run {
        footprints.each(before.step(pair.0), |footprint, is_store| {
            let group = if is_store { &mut stores } else { &mut loads };
            touches.push((pair, is_store, group.len()));
            group.push(footprint);
        });
    }
    let mut trees = [Tree::of(&loads), Tree::of(&stores)];
    for (pair, is_store, index) in touches {
        let footprint = if is_store { &stores[index] } else { &loads[index] };
        let mut rivals = trees[usize::from(!is_store)..].iter();
        if let Some((_, early)) = rivals.find_map(|tree| tree.find(1, footprint, pair, &before.memory)) {
            return Err(overtaking(after, early, pair.1, "and the two may touch the same memory"));
        }
        trees[usize::from(is_store)].mark_as_run(index, pair);
    }
    Ok(())
}

/// A complete binary tree in an array: the root is node 1, and node `n` has children `2n` and `2n + 1`.
struct Tree {
    hulls: Vec<Option<Footprint>>,
    latest: Vec<Pair>,
    /// The node of each footprint.
    leaves: Vec<usize>,
}

impl Tree {
    fn of(footprints: &[Footprint]) -> Self {
        let width = footprints.len().next_power_of_two();
        let mut sorted: Vec<_> = (0..footprints.len()).collect();
        sorted.sort_unstable_by_key(|&index| &footprints[index]);
        let mut tree = Self {
            hulls: vec![None; 2 * width],
            latest: vec![(0, 0); 2 * width],
            leaves: vec![0; sorted.len()],
        };
        for (index, node) in sorted.into_iter().zip(width..) {
            (tree.leaves[index], tree.hulls[node]) = (node, Some(footprints[index]));
        }
        for node in (1..width).rev() {
            tree.hulls[node] = match (&tree.hulls[2 * node], &tree.hulls[2 * node + 1]) {
                (Some(left), Some(right)) => Some(left.join(right)),
                (left, _) => *left,
            };
        }
        tree
    }

    fn mark_as_run(&mut self, index: usize, pair: Pair) {
        let mut node = self.leaves[index];
        while node > 0 && self.latest[node] < pair {
            self.latest[node] = pair;
            node /= 2;
        }
    }

    /// An access below `node` that has overtaken `pair`, and may meet `footprint`.
    fn find(&self, node: usize, footprint: &Footprint, pair: Pair, facts: &MemoryFacts) -> Option<Pair> {
        if self.latest[node].0 <= pair.0 || self.hulls[node].as_ref()?.is_apart_from(footprint, facts) {
            None
        } else if 2 * node >= self.hulls.len() {
            Some(self.latest[node])
        } else {
            [2 * node, 2 * node + 1].into_iter().find_map(|child| self.find(child, footprint, pair, facts))
        }
    }
}
