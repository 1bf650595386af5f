//! Keys by which instructions are proposed as partners.
//!
//! Keys are hashes. The pairs that they propose are then proven, so a collision could cost a rejection
//! but never an acceptance. Register names make the best keys. Where a tool has renumbered the
//! registers, as llc does, a fingerprint of how each instruction's operands came about stands in for them.

use std::hash::{BuildHasher, Hash, Hasher};

use ahash::{AHashMap, AHasher, RandomState};
use wavelift_components::RegisterName;

use super::flow::Flow;
use super::snapshot::{Kind, Snapshot, Step, StepOperand};
use super::values::{ReachingWrites, Source};

const HASHING: RandomState = RandomState::with_seeds(1, 2, 3, 4);

/// How many merges deep a fingerprint looks along the edges that close loops.
const FINGERPRINT_ROUNDS: usize = 3;

/// What a key holds besides the opcode and the operands that are not virtual registers.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub results: bool,
    pub sources: bool,
    pub memory: bool,
}

/// Makes the keys of one function.
pub(super) struct Keys<'a> {
    pub code: &'a Snapshot,
    /// For each step; empty while names are trusted.
    fingerprints: Vec<u64>,
}

impl<'a> Keys<'a> {
    pub fn by_name(code: &'a Snapshot) -> Self {
        Self { code, fingerprints: Vec::new() }
    }

    pub fn by_fingerprint(values: &ReachingWrites<'a>, flow: &Flow) -> Self {
        let code = values.code;
        let mut keys = Self { code, fingerprints: vec![0; code.steps.len()] };
        let mut merges = vec![0; values.merges.len()];
        for _ in 0..FINGERPRINT_ROUNDS {
            for index in flow.graph.order.iter().flat_map(|&block| code.blocks[block as usize].steps.clone())
            {
                let step = &code.steps[index];
                let mut hasher = keys.hash_operation(step);
                for (slot, read) in code.slots_of(step).iter().zip(step.first_slot..) {
                    for (value, lane) in slot.is_read().then(|| values.sources(read)).into_iter().flatten() {
                        keys.fingerprint(value, lane, &merges).hash(&mut hasher);
                    }
                }
                keys.fingerprints[index] = hasher.finish();
            }
            let of_inputs = |merge: usize| {
                let inputs = values.inputs(merge as u32).iter();
                inputs.fold(values.merges[merge].block.into(), |hash: u64, &input| {
                    HASHING.hash_one((hash, keys.fingerprint(values.revived(input), 0, &merges)))
                })
            };
            merges = (0..merges.len()).map(of_inputs).collect();
        }
        keys
    }

    fn fingerprint(&self, value: Source, lane: u8, merges: &[u64]) -> (u64, u8) {
        match value {
            Source::Written(slot) => {
                let slot = &self.code.slots[slot as usize];
                (self.fingerprints[slot.step as usize], lane.wrapping_sub(slot.first_lane))
            }
            Source::Merged(merge) => (merges[merge as usize], lane),
            _ => (0, 0),
        }
    }

    fn hash_operation(&self, step: &Step) -> AHasher {
        let mut hasher = HASHING.build_hasher();
        step.opcode().hash(&mut hasher);
        for slot in self.code.slots_of(step).iter().filter(|slot| !slot.is_virtual()) {
            match slot.kind {
                Kind::Text => self.code.text[slot.span()].hash(&mut hasher),
                _ => slot.payload.hash(&mut hasher),
            }
        }
        hasher
    }

    pub fn of(&self, index: u32, key: Key) -> u64 {
        let (code, step) = (self.code, self.code.step(index));
        let mut hasher = self.hash_operation(step);
        if let Some(fingerprint) = self.fingerprints.get(index as usize) {
            key.results.then_some(fingerprint).hash(&mut hasher);
        } else {
            let is_named = |slot: &&StepOperand| {
                slot.is_virtual() && if slot.is_write() { key.results } else { key.sources }
            };
            for slot in code.slots_of(step).iter().filter(is_named) {
                (code.name_of(slot), slot.first_lane).hash(&mut hasher);
            }
        }
        if key.memory {
            code.text[step.memory_text].hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl Snapshot {
    /// A virtual register's number or name, in a form that means the same in every snapshot.
    #[inline]
    pub(super) fn name_of(&self, slot: &StepOperand) -> Result<u32, &str> {
        match self.registers[slot.payload as usize].name {
            RegisterName::Number(number) => Ok(number),
            RegisterName::Named(span) => Err(&self.text[span]),
        }
    }
}

/// Whether several registers are written by opcodes that never wrote them before. One may be a fault.
pub(super) fn is_renumbered(before: &Snapshot, after: &Snapshot) -> bool {
    let writes = |code| {
        let code: &Snapshot = code;
        let results = code.slots.iter().filter(|slot| slot.is_virtual() && slot.is_write());
        results.map(|slot| (code.name_of(slot), code.step(slot.step).opcode()))
    };
    let mut writers: AHashMap<_, Vec<_>> = AHashMap::new();
    writes(before).for_each(|(name, opcode)| writers.entry(name).or_default().push(opcode));
    for opcodes in writers.values_mut() {
        opcodes.sort_unstable();
    }
    let is_foreign =
        |(name, opcode): &(_, _)| writers.get(name).is_some_and(|known| known.binary_search(opcode).is_err());
    writes(after).filter(is_foreign).nth(1).is_some()
}
