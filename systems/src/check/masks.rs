//! Proving that one value of `$exec` has no lane that another lacks.
//!
//! A mask is within a bound if it is the bound, zero, an AND with a mask that is within it, an OR, XOR or
//! merge of such masks, or a comparison made under such a mask. Loops make this circular, so every mask
//! that a question leads to is taken to be within the bound until its operands show otherwise.

use ahash::AHashMap;
use wavelift_components::target::{OpcodeFlags, OpcodeRoles};

use super::flow::Flow;
use super::snapshot::{Step, StepOperand};
use super::traits::Traits;
use super::values::{ReachingWrites, Source};

/// A value, and the lane of its register at which the mask starts.
type Mask = (Source, u8);

/// What makes a mask lie within the bound.
enum Condition {
    All(Vec<Option<Mask>>),
    Any(Vec<Option<Mask>>),
}

const NEVER: Condition = Condition::Any(Vec::new());
const ALWAYS: Condition = Condition::All(Vec::new());

pub(super) struct Masks<'a> {
    values: &'a ReachingWrites<'a>,
    flow: &'a Flow,
    /// By bound and mask.
    known: AHashMap<(Source, Mask), bool>,
}

impl<'a> Masks<'a> {
    pub fn new(values: &'a ReachingWrites<'a>, flow: &'a Flow) -> Self {
        Self { values, flow, known: AHashMap::new() }
    }

    pub fn is_within(&mut self, exec: Source, bound: Source) -> bool {
        if exec == bound {
            return true;
        }
        let mut found = Vec::new();
        let mut users: AHashMap<Mask, Vec<usize>> = AHashMap::new();
        let mut pending = vec![(exec, 0)];
        while let Some(mask) = pending.pop() {
            if !self.known.contains_key(&(bound, mask)) {
                self.known.insert((bound, mask), true);
                let condition = self.condition(mask, bound);
                let (Condition::All(operands) | Condition::Any(operands)) = &condition;
                for &operand in operands.iter().flatten() {
                    users.entry(operand).or_default().push(found.len());
                    pending.push(operand);
                }
                found.push((mask, condition));
            }
        }
        let mut doubted: Vec<_> = (0..found.len()).collect();
        while let Some(index) = doubted.pop() {
            let (mask, condition) = &found[index];
            if self.known[&(bound, *mask)] && !self.holds(condition, bound) {
                self.known.insert((bound, *mask), false);
                doubted.extend(users.get(mask).into_iter().flatten());
            }
        }
        self.known[&(bound, (exec, 0))]
    }

    fn holds(&self, condition: &Condition, bound: Source) -> bool {
        let is_within = |mask: &Option<Mask>| mask.is_some_and(|mask| self.known[&(bound, mask)]);
        match condition {
            Condition::All(masks) => masks.iter().all(is_within),
            Condition::Any(masks) => masks.iter().any(is_within),
        }
    }

    fn condition(&self, (value, lane): Mask, bound: Source) -> Condition {
        let values = self.values;
        match value {
            _ if value == bound => ALWAYS,
            Source::Written(slot) if self.is_whole_mask(&values.code.slots[slot as usize], lane) => {
                self.condition_of_result(values.writer(slot), slot)
            }
            // On an edge into any other merge, the bound may be that of an earlier iteration.
            Source::Merged(merge)
                if values
                    .block_of(bound)
                    .is_none_or(|block| self.flow.precedes(block, values.merges[merge as usize].block)) =>
            {
                Condition::All(
                    values.inputs(merge).iter().map(|&input| Some((values.revived(input), lane))).collect(),
                )
            }
            _ => NEVER,
        }
    }

    fn is_whole_mask(&self, slot: &StepOperand, lane: u8) -> bool {
        let target = self.values.code.target;
        match slot.physical() {
            // A wave of 32 writes `$exec` implicitly under its long name.
            Some(reg) => reg.covers(target.exec()) || reg == target.vcc(),
            None => slot.first_lane == lane && u32::from(slot.lanes) * 16 == target.wave_size(),
        }
    }

    fn condition_of_result(&self, step: &Step, slot: u32) -> Condition {
        let exec = Some((self.values.exec_at(step), 0));
        let is = |roles| step.opcode().roles().intersects(roles);
        let source = |index| self.operand(step, index);
        let is_first = slot == step.first_slot;
        if step.is(Traits::VECTOR)
            && step.opcode().flags().contains(OpcodeFlags::VALU)
            && !step.is(Traits::CROSS_LANE)
            || is(OpcodeRoles::DROPS_LANES)
            || is(OpcodeRoles::SAVES_EXEC) && is_first
        {
            return Condition::All(vec![exec]);
        }
        if is(OpcodeRoles::SAVES_EXEC) && is(OpcodeRoles::AND) {
            Condition::Any(vec![exec, source(1)])
        } else if is(OpcodeRoles::SAVES_EXEC) && is(OpcodeRoles::OR | OpcodeRoles::XOR) {
            Condition::All(vec![exec, source(1)])
        } else if !is_first {
            NEVER
        } else if is(OpcodeRoles::MOVE) && self.is_zero(step, 1) {
            ALWAYS
        } else if is(OpcodeRoles::MOVE | OpcodeRoles::AND_NOT) {
            Condition::All(vec![source(1)])
        } else if is(OpcodeRoles::AND) {
            Condition::Any(vec![source(1), source(2)])
        } else if is(OpcodeRoles::OR | OpcodeRoles::XOR | OpcodeRoles::SELECT) {
            Condition::All(
                [1, 2].into_iter().filter(|&index| !self.is_zero(step, index)).map(source).collect(),
            )
        } else {
            NEVER
        }
    }

    fn is_zero(&self, step: &Step, index: usize) -> bool {
        self.values.code.slots_of(step).get(index).and_then(StepOperand::number) == Some(0)
    }

    /// The mask that an operand reads, if it has a single source.
    fn operand(&self, step: &Step, index: usize) -> Option<Mask> {
        let slot = self.values.code.slots_of(step).get(index)?;
        if !slot.is_read() || !self.is_whole_mask(slot, slot.first_lane) {
            return None;
        }
        let mut sources = self.values.sources(step.first_slot + index as u32);
        sources.next().filter(|_| sources.next().is_none())
    }
}
