//! The proof that partners read equal values, worked back from the anchors with explicit work lists.

use std::cell::OnceCell;

use ahash::AHashSet;
use wavelift_components::RegisterFlags;
use wavelift_components::target::Opcode;

use super::flow::Flow;
use super::keys::{Key, Keys};
use super::pairing::{Difference, Pair, Unpaired, difference};
use super::recompute::{Reader, Rules, is_part_of_load, is_within_load};
use super::report::{Side, Violation};
use super::snapshot::{Kind, Snapshot, Step, StepOperand};
use super::traits::Traits;
use super::values::{ReachingWrites, Source};
use super::waterfall::check_waiting_lanes;

const NO_STEP: u32 = u32::MAX;
/// In the place of a partner, for a load that is proven to read part of an older one.
const PART_OF_A_LOAD: u32 = NO_STEP - 1;

/// The claim that some lanes of two values are equal wherever both can be read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    old: Source,
    new: Source,
    /// Lanes are counted in the register that holds the value.
    old_lane: u8,
    new_lane: u8,
    lanes: u8,
    /// The slot of the new function whose read rests on the claim.
    reader: u32,
    /// Whether the new value reaches the reader through a merge, after which any lane may be needed.
    is_merged: bool,
    /// Whether the old value was read in spite of `killed`.
    is_excused: bool,
}

pub(super) struct Proof<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
    old: &'a ReachingWrites<'a>,
    new: &'a ReachingWrites<'a>,
    flow: &'a Flow,
    rules: Rules<'a>,
    /// The first partner of each new step, and of each old one.
    originals: Vec<u32>,
    images: Vec<u32>,
    further_pairs: AHashSet<Pair>,
    /// Pairs whose operands have yet to be compared.
    open_pairs: Vec<Pair>,
    assumed: AHashSet<Claim>,
    open_claims: Vec<Claim>,
}

impl<'a> Proof<'a> {
    pub fn new(old: &'a ReachingWrites<'a>, new: &'a ReachingWrites<'a>, flow: &'a Flow) -> Self {
        Self {
            before: old.code,
            after: new.code,
            old,
            new,
            flow,
            rules: Rules::new(old, new, flow),
            originals: vec![NO_STEP; new.code.steps.len()],
            images: vec![NO_STEP; old.code.steps.len()],
            further_pairs: AHashSet::new(),
            open_pairs: Vec::new(),
            assumed: AHashSet::new(),
            open_claims: Vec::new(),
        }
    }

    pub fn prove(mut self, anchors: &[Pair], keys: &[Keys; 2]) -> Result<(), Violation> {
        for &(old, new) in anchors {
            (self.images[old as usize], self.originals[new as usize]) = (new, old);
        }
        let (before, after) = (self.before, self.after);
        let mut moved =
            anchors.iter().filter(|pair| before.step(pair.0).stretch != after.step(pair.1).stretch);
        moved.try_for_each(|&pair| self.rules.check_place(pair, false))?;
        anchors.iter().try_for_each(|&pair| self.prove_pair(pair))?;
        self.check_unused(keys)?;
        let original = |new: u32| Some(self.originals[new as usize]).filter(|&old| old < PART_OF_A_LOAD);
        check_waiting_lanes(self.old, self.new, self.flow, original)
    }

    fn prove_pair(&mut self, (old, new): Pair) -> Result<(), Violation> {
        if let Some(difference) =
            difference(self.before, self.before.step(old), self.after, self.after.step(new))
        {
            return Err(self.after.blame(Side::After, new, difference));
        }
        self.prove_operands((old, new))
    }

    fn prove_operands(&mut self, pair: Pair) -> Result<(), Violation> {
        self.open_pairs.push(pair);
        loop {
            if let Some(pair) = self.open_pairs.pop() {
                self.compare_operands(pair)?;
            } else if let Some(claim) = self.open_claims.pop() {
                self.settle(claim)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Instructions whose results no anchor needs are held to what they read before, if they were there.
    /// Otherwise they are harmless, unless they can fault.
    fn check_unused(&mut self, keys: &[Keys; 2]) -> Result<(), Violation> {
        let unused = |partners: &[u32]| -> Vec<u32> {
            partners
                .iter()
                .zip(0..)
                .filter(|(partner, _)| **partner == NO_STEP)
                .map(|(_, step)| step)
                .collect()
        };
        let mut unpaired = Unpaired { before: unused(&self.images), after: unused(&self.originals) };
        let mut pairs = Vec::new();
        unpaired.pair(keys, Key { results: true, sources: true, memory: false }, &mut pairs);
        unpaired.after.retain(|&new| self.after.step(new).is(Traits::MAY_FAULT));
        if !unpaired.after.is_empty() {
            let loads = self.before.steps.iter().zip(0..).filter(|(step, _)| step.is(Traits::MAY_FAULT));
            unpaired.before = loads.map(|(_, index)| index).collect();
            let key = Key { results: true, sources: false, memory: false };
            unpaired.pair(keys, key, &mut pairs);
        }
        for &(old, new) in &pairs {
            (self.images[old as usize], self.originals[new as usize]) = (new, old);
        }
        for pair in pairs {
            self.rules.check_place(pair, false)?;
            self.prove_pair(pair)?;
        }
        let fingerprints = OnceCell::new();
        unpaired.after.iter().rev().try_for_each(|&new| self.check_unused_load(new, &fingerprints))
    }

    /// A copy of a load that only serves dead code is harmless if it reads what an earlier load did.
    fn check_unused_load(
        &mut self,
        index: u32,
        fingerprints: &OnceCell<[Keys<'a>; 2]>,
    ) -> Result<(), Violation> {
        if self.originals[index as usize] != NO_STEP {
            return Ok(());
        }
        let (before, after, new) = (self.before, self.after, self.after.step(index));
        let covers = |old: &Step| {
            difference(before, old, after, new).is_none() || is_within_load((before, old), (after, new))
        };
        let is_named_alike = |old: &Step| {
            let mut slots = before.slots_of(old).iter().zip(after.slots_of(new));
            slots.all(|(old, new)| {
                !old.is_read() || !old.is_virtual() || before.name_of(old) == after.name_of(new)
            })
        };
        let keys = fingerprints
            .get_or_init(|| [self.old, self.new].map(|values| Keys::by_fingerprint(values, self.flow)));
        let key = Key { results: true, sources: true, memory: false };
        let candidates = before.steps.iter().zip(0..).filter(|(old, _)| {
            old.is(Traits::MAY_FAULT) && self.rules.is_no_earlier(old, new) && covers(old)
        });
        let likeness =
            |&(old, at): &(&Step, u32)| (keys[0].of(at, key) == keys[1].of(index, key), is_named_alike(old));
        let Some((_, old)) = candidates.max_by_key(likeness) else {
            return Err(after.blame(Side::After, index, "is a new load that nothing reads, and may fault"));
        };
        self.rules.check_place((old, index), true)?;
        self.prove_operands((old, index))
    }

    #[inline]
    fn compare_operands(&mut self, (old, new): Pair) -> Result<(), Violation> {
        let (old, new) = (self.before.step(old), self.after.step(new));
        for (slot, index) in self.after.slots_of(new).iter().zip(0..).filter(|(slot, _)| slot.is_read()) {
            let (old, new) = (old.first_slot + index, new.first_slot + index);
            let (old_piece, new_piece) = (self.old.pieces(old)[0], self.new.pieces(new)[0]);
            if old_piece.lanes == slot.lanes && new_piece.lanes == slot.lanes {
                let lanes = (self.before.slots[old as usize].first_lane, slot.first_lane);
                self.settle(Claim::new((old_piece.value, new_piece.value), lanes, slot.lanes, new))?;
            } else {
                self.claim_lanes((old, 0), (new, 0), slot.lanes);
            }
        }
        Ok(())
    }

    /// Claims that two reads agree in so many lanes, each from an offset within its operand.
    fn claim_lanes(&mut self, old: (u32, u8), new: (u32, u8), lanes: u8) {
        let mut done = 0;
        while done < lanes {
            let (old_value, old_lane, old_left) = self.old.piece_at(old.0, old.1 + done);
            let (new_value, new_lane, new_left) = self.new.piece_at(new.0, new.1 + done);
            let count = old_left.min(new_left).min(lanes - done);
            self.open_claims.push(Claim::new((old_value, new_value), (old_lane, new_lane), count, new.0));
            done += count;
        }
    }

    #[inline]
    fn settle(&mut self, claim: Claim) -> Result<(), Violation> {
        match (claim.old, claim.new) {
            (Source::Undefined, _) | (Source::Initial, Source::Initial) => Ok(()),
            (Source::Written(old), _) if self.old.writer(old).opcode() == Opcode::IMPLICIT_DEF => Ok(()),
            (Source::Written(old), Source::Written(new)) => self.settle_results(claim, old, new),
            _ => self.settle_indirect(claim),
        }
    }

    fn settle_indirect(&mut self, claim: Claim) -> Result<(), Violation> {
        // Both values dominate the read, so one dominates the other. The later merge is taken apart.
        let is_later = |block: Option<u32>, other: Option<u32>| {
            block.is_some_and(|block| other.is_none_or(|other| self.flow.precedes(other, block)))
        };
        let (old_block, new_block) = (self.old.block_of(claim.old), self.new.block_of(claim.new));
        let (old_values, new_values) = (self.old, self.new);
        match (claim.old, claim.new) {
            (Source::Killed(_), _) => {
                self.open_claims.push(Claim { old: self.old.revived(claim.old), is_excused: true, ..claim });
            }
            (_, Source::Killed(_)) if claim.is_excused => {
                self.open_claims.push(Claim { new: self.new.revived(claim.new), ..claim });
            }
            (Source::Merged(old), Source::Merged(new)) if old_block == new_block => {
                let inputs = old_values.inputs(old).iter().zip(new_values.inputs(new));
                self.assume(Claim { is_merged: true, ..claim }, inputs.map(|(&old, &new)| (old, new)));
            }
            (_, Source::Merged(new)) if is_later(new_block, old_block) => {
                let inputs = new_values.inputs(new).iter().map(|&new| (claim.old, new));
                self.assume(Claim { is_merged: true, ..claim }, inputs);
            }
            (Source::Merged(old), _) => {
                // A value that arises later cannot be spoken of on the merge's edges. The claim then holds
                // only if the merge is undefined.
                let new = if is_later(old_block, new_block) { claim.new } else { Source::Undefined };
                if new != claim.new && !self.is_undefined(old) {
                    return Err(self.wrong_value(claim));
                }
                self.assume(Claim { new, ..claim }, old_values.inputs(old).iter().map(|&old| (old, new)));
            }
            _ => return Err(self.wrong_value(claim)),
        }
        Ok(())
    }

    /// Whether no input of an old merge is the result of a real instruction.
    fn is_undefined(&self, merge: u32) -> bool {
        self.old.inputs(merge).iter().all(|&input| match self.old.revived(input) {
            Source::Written(slot) => self.old.writer(slot).opcode() == Opcode::IMPLICIT_DEF,
            input => input != Source::Initial,
        })
    }

    /// Takes `claim` for granted from now on, and requires it of each pair of `inputs`.
    fn assume(&mut self, claim: Claim, inputs: impl Iterator<Item = (Source, Source)>) {
        if self.assumed.insert(Claim { reader: if claim.is_merged { 0 } else { claim.reader }, ..claim }) {
            self.open_claims.extend(inputs.map(|(old, new)| Claim { old, new, ..claim }));
        }
    }

    #[inline]
    fn settle_results(&mut self, claim: Claim, old_index: u32, new_index: u32) -> Result<(), Violation> {
        let (old_slot, new_slot) =
            (&self.before.slots[old_index as usize], &self.after.slots[new_index as usize]);
        let (old, new) = (self.before.step(old_slot.step), self.after.step(new_slot.step));
        let pair = (old_slot.step, new_slot.step);
        // A physical register is the same on both sides, and so are its units.
        let offset =
            |slot: &StepOperand, lane: u8| if slot.is_virtual() { lane - slot.first_lane } else { 0 };
        let offsets = (offset(old_slot, claim.old_lane), offset(new_slot, claim.new_lane));
        let is_same_part = offsets.0 == offsets.1 && old_index - old.first_slot == new_index - new.first_slot;
        if !(is_same_part && self.is_paired(pair)) {
            self.match_writers(claim, pair, is_same_part, offsets)?;
        }
        if new_slot.has(RegisterFlags::DEAD) && !old_slot.has(RegisterFlags::DEAD) {
            let writer = self.after.mention(pair.1);
            return Err(self.blame_reader(claim, format!("though {writer} marks it `dead`")));
        }
        if old.stretch != new.stretch && (old.is(Traits::VECTOR) || new.is(Traits::VECTOR)) {
            let reader = Reader { slot: claim.reader, is_direct: !claim.is_merged };
            self.rules.check_lanes(pair, new_slot, reader)?;
        }
        Ok(())
    }

    #[inline]
    fn is_paired(&self, pair: Pair) -> bool {
        self.originals[pair.1 as usize] == pair.0
            || !self.further_pairs.is_empty() && self.further_pairs.contains(&pair)
    }

    /// Shows that two writers that are not known as partners compute the same, given equal operands.
    fn match_writers(
        &mut self,
        claim: Claim,
        pair: Pair,
        is_same_part: bool,
        offsets: (u8, u8),
    ) -> Result<(), Violation> {
        let (old, new) = (self.before.step(pair.0), self.after.step(pair.1));
        if old.is(Traits::ANCHOR) || new.is(Traits::ANCHOR) {
            return Err(self.wrong_value(claim));
        }
        match difference(self.before, old, self.after, new) {
            None if is_same_part => self.add_pair(pair),
            _ if plain_copy(self.before, old)
                .is_some_and(|kinds| plain_copy(self.after, new) == Some(kinds)) =>
            {
                self.rules.check_place(pair, true)?;
                if self.assumed.insert(Claim { reader: 0, ..claim }) {
                    let (old, new) = (old.first_slot + 1, new.first_slot + 1);
                    self.claim_lanes((old, offsets.0), (new, offsets.1), claim.lanes);
                }
                Ok(())
            }
            _ if is_part_of_load((self.before, old), (self.after, new), offsets) => {
                // These are no partners, as each read must be placed within the wider load afresh.
                self.rules.check_place(pair, true)?;
                if self.originals[pair.1 as usize] == NO_STEP {
                    self.originals[pair.1 as usize] = PART_OF_A_LOAD;
                }
                if self.assumed.insert(Claim { reader: 0, ..claim }) {
                    self.open_pairs.push(pair);
                }
                Ok(())
            }
            Some(difference) if self.is_same_instruction(old, new, difference) => {
                Err(self.after.blame(Side::After, pair.1, difference))
            }
            _ => Err(self.wrong_value(claim)),
        }
    }

    fn add_pair(&mut self, pair: Pair) -> Result<(), Violation> {
        let (image, original) = (&mut self.images[pair.0 as usize], &mut self.originals[pair.1 as usize]);
        let is_duplicate = *image != NO_STEP || *original != NO_STEP;
        *image = pair.1;
        if *original == NO_STEP {
            *original = pair.0;
        } else {
            self.further_pairs.insert(pair);
        }
        self.open_pairs.push(pair);
        self.rules.check_place(pair, is_duplicate)
    }

    /// Whether a difference is better told as a change to the writer than as a read of the wrong one.
    fn is_same_instruction(&self, old: &Step, new: &Step, difference: Difference) -> bool {
        let result = |code: &Snapshot, step| {
            code.slots_of(step).first().filter(|slot| slot.is_virtual()).map(|slot| code.spell(slot))
        };
        matches!(difference, Difference::Tie)
            || old.opcode() == new.opcode()
                && result(self.before, old).is_some_and(|name| Some(name) == result(self.after, new))
    }

    #[cold]
    fn wrong_value(&self, claim: Claim) -> Violation {
        if let Source::Killed(kill) = claim.new {
            let killer = self.after.mention(self.new.kills[kill as usize].1);
            return self.blame_reader(claim, format!("after {killer} marks it `killed`"));
        }
        let (old, new) = (self.old.describe(claim.old), self.new.describe(claim.new));
        let new = if old == new { "another part of it".into() } else { new };
        self.blame_reader(claim, format!("which should hold {old}, but holds {new}"))
    }

    #[cold]
    fn blame_reader(&self, claim: Claim, fault: String) -> Violation {
        let reader = &self.after.slots[claim.reader as usize];
        self.after.blame(Side::After, reader.step, format!("reads {}, {fault}", self.after.spell(reader)))
    }
}

impl Claim {
    #[inline]
    fn new((old, new): (Source, Source), (old_lane, new_lane): (u8, u8), lanes: u8, reader: u32) -> Self {
        Self { old, new, old_lane, new_lane, lanes, reader, is_merged: false, is_excused: false }
    }
}

/// The kinds of both registers, if a step copies between virtual ones, each lane to its like.
fn plain_copy(code: &Snapshot, step: &Step) -> Option<(Kind, Kind)> {
    let [to, from] = code.slots_of(step) else { return None };
    let is_plain = to.is_virtual() && from.is_virtual() && from.is_read() && to.lanes == from.lanes;
    (step.opcode() == Opcode::COPY && is_plain).then_some((to.kind, from.kind))
}
