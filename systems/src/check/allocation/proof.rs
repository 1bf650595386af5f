//! The proof of the claims that naming the values has left open.
//!
//! Both values of a claim dominate its read, so one of them arises later. If that is a merge, the claim is taken
//! for granted and required of its inputs, which is an induction over the steps of a lane's path.

use ahash::AHashSet;

use super::lanes::Lanes;
use super::places::spell_half;
use super::program::{Mover, Program, Source, Value};
use super::values::{Claim, Values};
use crate::check::report::{Side, Violation};

pub(super) fn prove(values: &Values, program: &Program, lanes: &Lanes) -> Result<(), Violation> {
    let mut proof = Proof {
        values,
        program,
        lanes,
        first_partners: vec![Value::UNDEFINED; values.merges.len()],
        assumed: AHashSet::new(),
        confined: AHashSet::new(),
        open: Vec::new(),
    };
    for &claim in &values.claims {
        proof.settle(claim)?;
        while let Some(claim) = proof.open.pop() {
            proof.settle(claim)?;
        }
    }
    Ok(())
}

struct Proof<'a> {
    values: &'a Values,
    program: &'a Program<'a>,
    lanes: &'a Lanes,
    /// The old value that each new merge was first assumed to equal. Few ever have a second.
    first_partners: Vec<Value>,
    assumed: AHashSet<(Value, Value, bool)>,
    /// Old values that are defined only in lanes which are active at a site.
    confined: AHashSet<(Value, u32)>,
    open: Vec<Claim>,
}

impl Proof<'_> {
    fn settle(&mut self, mut claim: Claim) -> Result<(), Violation> {
        claim.reader.sees_inactive_lanes = claim.reader.sees_inactive_lanes && !self.is_copied_since(claim);
        let (Claim { old, new, reader }, values) = (claim, self.values);
        if old == new || old == Value::UNDEFINED || !self.assume(claim) {
            return Ok(());
        }
        let (old_node, new_node) = (self.node_of(old), self.node_of(new));
        let is_later = |node: Option<u32>, other: Option<u32>| {
            node.is_some_and(|node| {
                other.is_none_or(|other| other != node && self.lanes.graph.dominates(other, node))
            })
        };
        match (old.source, new.source) {
            (_, Source::Moved) => {
                let (new, mover) = values.moved[new.id as usize];
                let matters = reader.sees_inactive_lanes || self.lanes.site(mover.site).has_idle_lanes;
                if matters && !self.is_confined(old, mover.site) {
                    return Err(self.missed_lanes(claim, mover));
                }
                self.open.push(Claim { new, ..claim });
            }
            (Source::Merged, Source::Merged) if old_node == new_node => {
                let inputs = values.inputs(old.id).iter().zip(values.inputs(new.id));
                self.open.extend(inputs.map(|(&old, &new)| Claim { old, new, reader }));
            }
            (_, Source::Merged) if is_later(new_node, old_node) => {
                self.open.extend(values.inputs(new.id).iter().map(|&new| Claim { new, ..claim }));
            }
            (Source::Moved, _) => self.open.push(Claim { old: values.moved[old.id as usize].0, ..claim }),
            (Source::Merged, _) if is_later(old_node, new_node) => {
                self.open.extend(values.inputs(old.id).iter().map(|&old| Claim { old, ..claim }));
            }
            // A value that arises later cannot be spoken of on the merge's edges.
            (Source::Merged, _) if self.is_undefined(old) => {}
            _ => return Err(self.wrong_value(claim)),
        }
        Ok(())
    }

    /// Whether the old function has copied its value since the new one arose. Only the lanes that were active at
    /// that copy count then, so what is left to prove is an ordinary read there.
    fn is_copied_since(&self, Claim { old, new, .. }: Claim) -> bool {
        let Some(site) = self.site_of(old).filter(|_| old.source == Source::Moved) else { return false };
        let node = self.lanes.site(site).node;
        match self.node_of(new) {
            Some(other) if other == node => self.site_of(new).is_none_or(|other| other <= site),
            other => other.is_none_or(|other| self.lanes.graph.dominates(other, node)),
        }
    }

    /// Takes a claim for granted from now on. Returns whether it is new.
    #[inline]
    fn assume(&mut self, Claim { old, new, reader }: Claim) -> bool {
        if new.source == Source::Merged && !reader.sees_inactive_lanes {
            let partner = &mut self.first_partners[new.id as usize];
            if *partner == Value::UNDEFINED || *partner == old {
                return std::mem::replace(partner, old) != old;
            }
        }
        self.assumed.insert((old, new, reader.sees_inactive_lanes))
    }

    /// The site of the instruction that made a value, if one did and it depends on its place.
    fn site_of(&self, value: Value) -> Option<u32> {
        let index = value.id as usize;
        match value.source {
            Source::Result => Some(self.lanes.site_of(self.program.before.code.slots[index].step)),
            Source::Broadcast => Some(self.program.broadcasts[index].site),
            Source::Moved => Some(self.values.moved[index].1.site),
            _ => None,
        }
    }

    #[inline]
    fn node_of(&self, value: Value) -> Option<u32> {
        match value.source {
            Source::Merged => Some(self.values.merges[value.id as usize].node),
            _ => self.site_of(value).map(|site| self.lanes.site(site).node),
        }
    }

    /// Whether an old value is defined only in lanes that are active at `bound`.
    fn is_confined(&mut self, value: Value, bound: u32) -> bool {
        let (values, mut pending) = (self.values, vec![value]);
        // One value that is not ends the whole proof, so an entry may be made ahead of its inputs.
        while let Some(value) = pending.pop() {
            let is_within = self.site_of(value).is_some_and(|site| self.lanes.is_within(site, bound));
            if is_within || value == Value::UNDEFINED || !self.confined.insert((value, bound)) {
                continue;
            }
            match value.source {
                Source::Moved => pending.push(values.moved[value.id as usize].0),
                Source::Merged
                    if self.lanes.is_merge_within(values.merges[value.id as usize].node, bound) =>
                {
                    pending.extend(values.inputs(value.id));
                }
                Source::Merged if self.is_undefined(value) => {}
                _ => return false,
            }
        }
        true
    }

    /// Whether nothing defined flows into an old value. As above, a no ends the proof.
    fn is_undefined(&mut self, value: Value) -> bool {
        let (values, mut pending) = (self.values, vec![value]);
        while let Some(value) = pending.pop() {
            match value.source {
                Source::Undefined => {}
                Source::Moved => pending.push(values.moved[value.id as usize].0),
                Source::Merged if !self.confined.insert((value, u32::MAX)) => {}
                Source::Merged => pending.extend(values.inputs(value.id)),
                _ => return false,
            }
        }
        true
    }

    #[cold]
    fn missed_lanes(&self, claim: Claim, mover: Mover) -> Violation {
        let mover = self.program.after.code.mention(mover.step);
        self.blame_reader(claim, format!("in lanes that may be switched off at {mover}"))
    }

    #[cold]
    fn wrong_value(&self, claim: Claim) -> Violation {
        let (after, id) = (&self.program.after.code, claim.new.id);
        let fault = match claim.new.source {
            Source::Unlisted => {
                format!("which bb.{} does not list as live", after.blocks[id as usize].number)
            }
            Source::Dead => format!("though {} marks it `dead`", after.mention(id)),
            Source::Killed => format!("after {} marks it `killed`", after.mention(id)),
            Source::Clobbered => format!("which {} does not preserve", after.mention(id)),
            _ => {
                let (old, new) = (self.describe(claim.old), self.describe(claim.new));
                let new = if old == new { "another part of it".into() } else { new };
                format!("which should hold {old}, but holds {new}")
            }
        };
        self.blame_reader(claim, fault)
    }

    fn describe(&self, value: Value) -> String {
        let (before, index) = (&self.program.before.code, value.id as usize);
        match value.source {
            Source::Initial => format!("what {} held at the function's start", spell_half(value.id)),
            Source::Result => format!("the result of {}", before.mention(before.slots[index].step)),
            Source::Constant => format!("the constant {}", value.id as i32),
            Source::Symbol => "an address".into(),
            Source::Broadcast => {
                let Mover { side, step, .. } = self.program.broadcasts[index];
                format!("the result of {}", self.program.function(side).code.mention(step))
            }
            Source::Merged => {
                let block = &before.blocks[self.values.merges[index].node as usize];
                format!("a value from before bb.{}", block.number)
            }
            _ => "an undefined value".into(),
        }
    }

    fn blame_reader(&self, claim: Claim, fault: String) -> Violation {
        let after = &self.program.after.code;
        let reader = &after.slots[claim.reader.slot as usize];
        after.blame(Side::After, reader.step, format!("reads {}, {fault}", after.spell(reader)))
    }
}
