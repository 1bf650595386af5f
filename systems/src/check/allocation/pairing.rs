//! Matching the instructions that an allocator must keep. They are in the same order on both sides.

use wavelift_components::RegisterFlags;
use wavelift_components::target::{Opcode, OpcodeFlags};

use super::moves::Role;
use super::places::Place;
use super::snapshot::AllocationSnapshot;
use crate::check::pairing::{Difference, Pair, difference_past_opcode};
use crate::check::report::{Side, Violation};
use crate::check::snapshot::{Kind, StepOperand};
use crate::lists::Lists;

/// The partners in each block, in order.
pub(super) struct Pairing(pub Lists<Pair>);

impl Pairing {
    pub fn of(before: &AllocationSnapshot, after: &AllocationSnapshot) -> Result<Self, Violation> {
        let mut pairs = Lists::with_capacity(before.code.blocks.len(), before.code.steps.len());
        for block in 0..before.code.blocks.len() {
            let mut old_steps = paired_steps(before, block);
            for new in paired_steps(after, block) {
                let old = loop {
                    let Some(old) = old_steps.next() else {
                        return Err(after.code.blame(Side::After, new, "is new, and is no copy or spill"));
                    };
                    match difference(before, old, after, new) {
                        None => break old,
                        Some(_) if before.roles[old as usize] == Role::Opaque => {}
                        Some(difference) => return Err(mismatch(before, old, after, new, difference)),
                    }
                };
                pairs.push((old, new));
            }
            if let Some(old) = old_steps.find(|&old| before.roles[old as usize] == Role::Kept) {
                return Err(before.code.blame(Side::Before, old, "is missing from the result"));
            }
            pairs.close();
        }
        Ok(Self(pairs))
    }
}

fn paired_steps(function: &AllocationSnapshot, block: usize) -> impl Iterator<Item = u32> {
    let steps = function.code.blocks[block].steps.clone();
    steps.filter(|&step| function.roles[step].is_paired()).map(|step| step as u32)
}

#[cold]
fn mismatch(
    before: &AllocationSnapshot,
    old: u32,
    after: &AllocationSnapshot,
    new: u32,
    difference: Difference,
) -> Violation {
    let original = before.code.mention(old);
    let fault = match difference {
        Difference::Opcode => format!("stands in the place of {original}"),
        _ => format!("{difference}; it stands for {original}"),
    };
    after.code.blame(Side::After, new, fault)
}

#[inline]
fn difference(
    before: &AllocationSnapshot,
    old: u32,
    after: &AllocationSnapshot,
    new: u32,
) -> Option<Difference> {
    let (old, new) = (before.code.step(old), after.code.step(new));
    if old.opcode() != new.opcode() && !are_forms_of_one(old.opcode(), new.opcode()) {
        return Some(Difference::Opcode);
    }
    difference_past_opcode((&before.code, old), (&after.code, new), |old, new| {
        is_alike(before, old, after, new)
    })
}

/// Whether two matrix opcodes differ only in the file of their accumulator.
fn are_forms_of_one(old: Opcode, new: Opcode) -> bool {
    let words = |opcode: Opcode| opcode.name().split('_').filter(|&word| word != "vgprcd");
    old.flags().contains(OpcodeFlags::MAI) && words(old).eq(words(new))
}

#[inline]
fn is_alike(
    before: &AllocationSnapshot,
    old: &StepOperand,
    after: &AllocationSnapshot,
    new: &StepOperand,
) -> bool {
    let role = RegisterFlags::DEF | RegisterFlags::IMPLICIT | RegisterFlags::EARLY_CLOBBER;
    // These take something from a register. Those of scalars are not followed, so they may only go.
    let claims = RegisterFlags::DEAD | RegisterFlags::KILL | RegisterFlags::UNDEF;
    let claims_no_more = || old.flags().contains(new.flags() & claims);
    old.flags() & role == new.flags() & role
        && match old.kind {
            Kind::Vector => Place::named_by(new).is_some_and(|place| place.count == old.lanes.into()),
            _ if old.kind != new.kind => false,
            Kind::Scalar => {
                before.code.name_of(old) == after.code.name_of(new)
                    && (old.first_lane, old.lanes) == (new.first_lane, new.lanes)
                    && before.classes[old.payload as usize] == after.classes[new.payload as usize]
                    && claims_no_more()
            }
            Kind::Text => before.code.text[old.span()] == after.code.text[new.span()],
            Kind::Physical => old.payload == new.payload && (claims_no_more() || old.is_vector()),
            Kind::Inert | Kind::Number => old.payload == new.payload,
        }
}
