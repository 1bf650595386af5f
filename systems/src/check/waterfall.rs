//! Loops that serve their lanes in turns, as a waterfall loop does.
//!
//! Lanes that sit out the body of such a loop take no branch around it, so llc's liveness does not follow
//! them. It takes a value for dead from its last read to its next write, which is often an `IMPLICIT_DEF`
//! in the body, though the waiting lanes read it again in the next iteration. That is harmless only while
//! nothing writes a vector register in those lanes, since llc may give that write the dead value's register.
//!
//! Everywhere else an edge leads to where waiting lanes go on, and keeps their values alive.

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, PhysReg};

use super::flow::Flow;
use super::graph::Loop;
use super::masks::Masks;
use super::report::{Side, Violation};
use super::snapshot::{Step, StepOperand};
use super::traits::Traits;
use super::values::{ReachingWrites, Source};

/// A slot, and a lane within it.
type Read = (u32, u8);

/// Refuses a write in waiting lanes while a value that they need is dead, unless it was so before.
/// `original` gives the old partner of a new step.
pub(super) fn check_waiting_lanes(
    old: &ReachingWrites,
    new: &ReachingWrites,
    flow: &Flow,
    original: impl Fn(u32) -> Option<u32>,
) -> Result<(), Violation> {
    let writes = writes_in_waiting_lanes(new, flow);
    if writes.is_empty() {
        return Ok(());
    }
    let (before, after) = (old.code, new.code);
    let (old_reads, new_reads) = (Reads::of(old), Reads::of(new));
    let mut claimed = AHashSet::new();
    for (id, write) in writes {
        let old_write = original(write).filter(|&step| {
            before.step(step).stretch == after.step(write).stretch && claimed.insert((id, step))
        });
        let was_dead = |(slot, lane): Read| {
            let reader = after.slots[slot as usize].step;
            let old_slot = before.step(original(reader)?).first_slot + (slot - after.step(reader).first_slot);
            match old.revived(old.piece_at(old_slot, lane).0) {
                Source::Merged(merge) => old_reads.is_dead_after(id, merge, old_write?).then_some(()),
                _ => None,
            }
        };
        for (&(_, merge), reads) in new_reads.by_merge.range((id.header, 0)..(id.header + 1, 0)) {
            if new_reads.is_dead_after(id, merge, write) && was_dead(reads[0]).is_none() {
                let value = after.spell(&after.slots[reads[0].0 as usize]);
                let fault = format!(
                    "writes lanes that wait for another turn of the loop, after the last read of {value}, which \
                     they still need; llc may give the two one register"
                );
                return Err(after.blame(Side::After, write, fault));
            }
        }
    }
    Ok(())
}

/// The steps that write a vector register in lanes which may sit out the end of a loop around them.
fn writes_in_waiting_lanes(values: &ReachingWrites, flow: &Flow) -> Vec<(Loop, u32)> {
    let (code, mut masks) = (values.code, Masks::new(values, flow));
    // For each such loop, `$exec` just before each write that brings the waiting lanes back.
    let mut turns: AHashMap<Loop, Vec<Source>> = AHashMap::new();
    for &header in &flow.graph.order {
        let predecessors = flow.graph.predecessors[header as usize].iter();
        for &latch in predecessors.filter(|&&from| flow.graph.dominates(header, from)) {
            let steps = &code.steps[code.blocks[latch as usize].steps.clone()];
            let last = steps.iter().rfind(|step| step.is(Traits::WRITES_EXEC));
            let Some(step) = last.filter(|step| !is_join(step)) else { continue };
            let writes_exec =
                |slot: &StepOperand| slot.is_write() && slot.physical().is_some_and(PhysReg::is_exec);
            let slot = code.slots_of(step).iter().position(writes_exec);
            let served = values.exec_at(step);
            if slot
                .is_some_and(|slot| !masks.is_within(Source::Written(step.first_slot + slot as u32), served))
            {
                turns.entry(Loop { header }).or_default().push(served);
            }
        }
    }
    let mut writes = Vec::new();
    for (facts, block) in code.blocks.iter().zip(0..).filter(|_| !turns.is_empty()) {
        for (id, served) in flow.graph.loops_around(block).filter_map(|id| Some((id, turns.get(&id)?))) {
            for index in facts.steps.clone() {
                let step = &code.steps[index];
                if step.opcode() != Opcode::IMPLICIT_DEF
                    && code.slots_of(step).iter().any(|slot| slot.is_write() && slot.is_vector())
                    && !served.iter().all(|&served| masks.is_within(values.exec_at(step), served))
                {
                    writes.push((id, index as u32));
                }
            }
        }
    }
    writes
}

/// Whether a write of `$exec` is not the end of a turn, but that of a branch or of an inner loop.
fn is_join(step: &Step) -> bool {
    let roles = step.opcode().roles();
    !step.opcode().flags().contains(OpcodeFlags::SALU)
        || roles.contains(OpcodeRoles::OR)
        || roles.contains(OpcodeRoles::MOVE) && !step.is(Traits::TERMINATOR)
}

/// Where the merges of vector registers are read.
struct Reads<'a> {
    values: &'a ReachingWrites<'a>,
    /// By the merge's block and the merge.
    by_merge: BTreeMap<(u32, u32), Vec<Read>>,
}

impl<'a> Reads<'a> {
    fn of(values: &'a ReachingWrites<'a>) -> Self {
        let mut by_merge: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let slots = values.code.slots.iter().zip(0..);
        for (slot, index) in slots.filter(|(slot, _)| slot.is_read() && slot.is_vector()) {
            for (value, lane) in values.sources(index) {
                if let Source::Merged(merge) = value {
                    let key = (values.merges[merge as usize].block, merge);
                    by_merge.entry(key).or_default().push((index, lane - slot.first_lane));
                }
            }
        }
        Self { values, by_merge }
    }

    /// Whether a merge at a loop's header is read, but not surely after `step` in the same iteration.
    fn is_dead_after(&self, id: Loop, merge: u32, step: u32) -> bool {
        let code = self.values.code;
        let block = code.step(step).block;
        let is_later = |&(slot, _): &Read| {
            let reader = code.slots[slot as usize].step;
            if code.step(reader).block == block { reader > step } else { block == id.header }
        };
        self.by_merge.get(&(id.header, merge)).is_some_and(|reads| !reads.iter().any(is_later))
    }
}
