//! Finding each instruction's partner in the other function.
//!
//! Instructions with equal keys are paired first to first. That is right for anchors: two with the same
//! results or the same memory operands cannot pass each other.

use ahash::AHashMap;
use wavelift_components::{MemoryAccess, RegisterFlags};

use super::flow::Flow;
use super::keys::{Key, Keys};
use super::report::{Side, Violation};
use super::snapshot::{Kind, Snapshot, Step, StepOperand};
use super::traits::Traits;

/// The index of a step before, and of one after.
pub(super) type Pair = (u32, u32);

/// Sources may have been recomputed. The later keys serve files whose metadata was renumbered.
const ANCHOR_KEYS: [Key; 3] = [
    Key { results: true, sources: false, memory: true },
    Key { results: true, sources: true, memory: false },
    Key { results: false, sources: false, memory: false },
];

/// Steps that have no partner yet, in order.
pub(super) struct Unpaired {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
}

/// All pairs of anchors, in the order of `after`.
pub(super) fn pair_anchors(keys: &[Keys; 2], flow: &Flow) -> Result<Vec<Pair>, Violation> {
    let (before, after) = (keys[0].code, keys[1].code);
    let anchors = |code: &Snapshot| {
        code.steps
            .iter()
            .zip(0..)
            .filter(|(step, _)| step.is(Traits::ANCHOR))
            .map(|(_, index)| index)
            .collect()
    };
    let mut unpaired = Unpaired { before: anchors(before), after: anchors(after) };
    let mut pairs = Vec::with_capacity(unpaired.after.len());
    unpaired.pair(keys, ANCHOR_KEYS[0], &mut pairs);
    unpaired.pair_moved_loads(keys, flow, &mut pairs);
    ANCHOR_KEYS[1..].iter().for_each(|&key| unpaired.pair(keys, key, &mut pairs));
    pairs.sort_unstable_by_key(|pair| pair.1);
    unpaired.explain(before, after).map_or(Ok(pairs), Err)
}

impl Unpaired {
    /// Moves the steps whose keys agree to `pairs`.
    pub fn pair(&mut self, [before, after]: &[Keys; 2], key: Key, pairs: &mut Vec<Pair>) {
        let keyed = |keys: &Keys, steps: &mut Vec<u32>| {
            let with_key = |index| (keys.code.step(index).stretch, keys.of(index, key), index);
            let mut keyed: Vec<_> = steps.drain(..).map(with_key).collect();
            keyed.chunk_by_mut(|left, right| left.0 == right.0).for_each(<[_]>::sort_unstable);
            keyed.into_iter()
        };
        let mut old = keyed(before, &mut self.before).peekable();
        for (stretch, hash, index) in keyed(after, &mut self.after) {
            while let Some(skipped) = old.next_if(|old| (old.0, old.1) < (stretch, hash)) {
                self.before.push(skipped.2);
            }
            match old.next_if(|old| (old.0, old.1) == (stretch, hash)) {
                Some(partner) => pairs.push((partner.2, index)),
                None => self.after.push(index),
            }
        }
        self.before.extend(old.map(|old| old.2));
        self.before.sort_unstable();
        self.after.sort_unstable();
    }

    /// Pairs the plain loads that are left, wherever they stand. Loads with one key keep their order down
    /// the dominator tree, so all that share a key with one of those are paired afresh.
    fn pair_moved_loads(&mut self, keys: &[Keys; 2], flow: &Flow, pairs: &mut Vec<Pair>) {
        let key = |side: usize, index: u32| {
            let is_plain = keys[side].code.step(index).traits & Traits::ANCHOR == Traits::LOADS;
            is_plain.then(|| keys[side].of(index, ANCHOR_KEYS[0]))
        };
        let mut balances: AHashMap<u64, i32> = AHashMap::new();
        for (side, steps) in [&self.before, &self.after].into_iter().enumerate() {
            for hash in steps.iter().filter_map(|&index| key(side, index)) {
                *balances.entry(hash).or_default() += [1, -1][side];
            }
        }
        balances.retain(|_, balance| *balance == 0);
        if balances.is_empty() {
            return;
        }
        let mut moved = [Vec::new(), Vec::new()];
        let mut take = |side: usize, index: u32| {
            let Some(hash) = key(side, index).filter(|hash| balances.contains_key(hash)) else {
                return false;
            };
            moved[side].push((hash, flow.graph.place(keys[side].code.step(index).block), index));
            true
        };
        self.before.retain(|&index| !take(0, index));
        self.after.retain(|&index| !take(1, index));
        pairs.retain(|pair| !(take(0, pair.0) && take(1, pair.1)));
        moved.iter_mut().for_each(|side| side.sort_unstable());
        pairs.extend(moved[0].iter().zip(&moved[1]).map(|(old, new)| (old.2, new.2)));
    }

    /// What is wrong with the earliest anchor that is left over, if any is.
    fn explain(&self, before: &Snapshot, after: &Snapshot) -> Option<Violation> {
        // A boundary that is lost or added shifts all later stretches, so it is the cause.
        let rank = |step: &Step| (step.stretch | 1, !step.is(Traits::BOUNDARY));
        let lost = self.before.iter().copied().min_by_key(|&index| rank(before.step(index)));
        let added = self.after.iter().copied().min_by_key(|&index| rank(after.step(index)));
        let is_like = |old: u32, new: u32| before.step(old).opcode() == after.step(new).opcode();
        let is_lost_first =
            |&old: &u32| added.is_none_or(|new| rank(before.step(old)) <= rank(after.step(new)));
        let (old, new) = match lost.filter(is_lost_first) {
            Some(old) => (Some(old), self.after.iter().copied().find(|&new| is_like(old, new))),
            None => {
                (self.before.iter().copied().find(|&old| added.is_some_and(|new| is_like(old, new))), added)
            }
        };
        Some(match (old, new) {
            (None, None) => return None,
            (Some(old), None) => before.blame(Side::Before, old, "is missing from the result"),
            (None, Some(new)) => after.blame(Side::After, new, "is new, and is not a pure instruction"),
            (Some(old), Some(new)) => match difference(before, before.step(old), after, after.step(new)) {
                Some(difference) => after.blame(Side::After, new, difference),
                None => after.blame(Side::After, new, "has crossed a scheduling boundary, or left its block"),
            },
        })
    }
}

/// How two instructions differ as operations, whichever virtual registers they name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Difference {
    Opcode,
    Flags,
    OperandCount,
    Operand(usize),
    Memory,
    Tie,
}

#[inline]
pub(super) fn difference(before: &Snapshot, old: &Step, after: &Snapshot, new: &Step) -> Option<Difference> {
    if old.opcode() != new.opcode() {
        return Some(Difference::Opcode);
    }
    difference_past_opcode((before, old), (after, new), |old, new| is_alike(before, old, after, new))
        .or((new.is_tie_broken && !old.is_tie_broken).then_some(Difference::Tie))
}

/// The first difference in flags, operands or accesses to memory. Each checker has its own idea of like operands.
#[inline]
pub(super) fn difference_past_opcode(
    (before, old): (&Snapshot, &Step),
    (after, new): (&Snapshot, &Step),
    are_alike: impl Fn(&StepOperand, &StepOperand) -> bool,
) -> Option<Difference> {
    let (old_slots, new_slots) = (before.slots_of(old), after.slots_of(new));
    let manner = |access: &MemoryAccess| (access.flags, access.address_space, access.size);
    if old.instruction.flags != new.instruction.flags {
        Some(Difference::Flags)
    } else if old_slots.len() != new_slots.len() {
        Some(Difference::OperandCount)
    } else if let Some(index) = old_slots.iter().zip(new_slots).position(|(old, new)| !are_alike(old, new)) {
        Some(Difference::Operand(index))
    } else {
        let (old, new) = (before.accesses_of(old), after.accesses_of(new));
        (!old.iter().map(manner).eq(new.iter().map(manner))).then_some(Difference::Memory)
    }
}

#[inline]
pub(super) fn is_alike(before: &Snapshot, old: &StepOperand, after: &Snapshot, new: &StepOperand) -> bool {
    let role = RegisterFlags::DEF | RegisterFlags::IMPLICIT | RegisterFlags::EARLY_CLOBBER;
    (old.kind, old.lanes, old.flags() & role) == (new.kind, new.lanes, new.flags() & role)
        && match old.kind {
            Kind::Text => before.text[old.span()] == after.text[new.span()],
            _ => old.is_virtual() || old.payload == new.payload,
        }
}
