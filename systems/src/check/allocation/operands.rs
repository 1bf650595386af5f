//! What each instruction demands of its registers, whatever they hold.

use ahash::AHashSet;
use wavelift_components::target::{Bank, Feature, Opcode, OpcodeFlags, OperandName, opcode};
use wavelift_components::{MemoryObject, RegisterFlags};

use super::moves::{Role, source_index};
use super::pairing::Pairing;
use super::places::{FIRST_AGPR_HALF, Halves, Place, spell_half};
use super::snapshot::AllocationSnapshot;
use crate::check::report::{Side, Violation};
use crate::check::snapshot::{Kind, Step, StepOperand};

/// llc takes these apart into single registers, or they emit nothing.
const NEVER_ALIGNED: [Opcode; 4] =
    [Opcode::COPY, Opcode::IMPLICIT_DEF, Opcode::KILL, opcode!("AV_MOV_B64_IMM_PSEUDO")];
/// One bit of a memory instruction selects the file of all these.
const DATA: [OperandName; 4] =
    [OperandName::Vdst, OperandName::Vdata, OperandName::Data0, OperandName::Data1];

type Verdict = Result<(), String>;

pub(super) fn check_operands(
    before: &AllocationSnapshot,
    after: &AllocationSnapshot,
    pairing: &Pairing,
) -> Result<(), Violation> {
    let rules = Rules::new(before, after);
    let mut pairs = pairing.0.items().iter().peekable();
    for ((step, &role), index) in after.code.steps.iter().zip(&after.roles).zip(0..) {
        let verdict = match pairs.next_if(|pair| pair.1 == index) {
            Some(&(old, _)) => rules.check_partner(before.code.step(old), step),
            None => rules.check_move(step, role),
        };
        verdict.map_err(|fault| after.code.blame(Side::After, index, fault))?;
    }
    Ok(())
}

struct Rules<'a> {
    before: &'a AllocationSnapshot,
    after: &'a AllocationSnapshot,
    allowed: Halves,
    /// The stack objects that the function already used for spills.
    old_slots: AHashSet<u32>,
    aligns_tuples: bool,
    /// Whether AGPRs can do more than accumulate, and VGPRs can do that too.
    has_unified_file: bool,
}

impl<'a> Rules<'a> {
    fn new(before: &'a AllocationSnapshot, after: &'a AllocationSnapshot) -> Self {
        let mut allowed = before.named.clone();
        for (file, count) in [(0, before.limit.vgpr), (FIRST_AGPR_HALF, before.limit.agpr.min(256))] {
            (0..count).for_each(|index| allowed.insert(Place { first: file + 2 * index, count: 2 }));
        }
        let slot = |role: &Role| if let Role::Spill(slot) = *role { Some(slot) } else { None };
        let target = after.code.target;
        Self {
            before,
            after,
            allowed,
            old_slots: before.roles.iter().filter_map(slot).collect(),
            aligns_tuples: target.has(Feature::VgprAlign2),
            has_unified_file: target.has(Feature::Gfx90aInsts),
        }
    }

    fn check_partner(&self, old: &Step, new: &Step) -> Verdict {
        let (old_slots, new_slots) = (self.before.code.slots_of(old), self.after.code.slots_of(new));
        let (mut results, mut is_early, mut has_agpr) = (0, false, false);
        for (index, (was, slot)) in old_slots.iter().zip(new_slots).enumerate() {
            let Some(place) = Place::named_by(slot) else { continue };
            if was.kind == Kind::Vector {
                self.check_register(new, index, slot, place)?;
                self.check_file(new, index, was, slot, place)?;
            }
            has_agpr |= place.is_agpr();
            results += u32::from(slot.is_write());
            is_early |= is_early_clobber(new, index, slot);
        }
        if new.is_tie_broken {
            return Err("has a tied operand that is not its result's register".into());
        }
        if old.opcode() != new.opcode() && !self.has_unified_file {
            return Err("has a form that this GPU lacks".into());
        }
        if is_early || results > 1 {
            self.check_overlaps(old_slots, new, new_slots)?;
        }
        if has_agpr { self.check_data(new, new_slots) } else { Ok(()) }
    }

    #[inline]
    fn check_register(&self, step: &Step, index: usize, slot: &StepOperand, place: Place) -> Verdict {
        let (code, opcode) = (&self.after.code, step.opcode());
        if !self.allowed.covers(place) {
            let is_beyond = |&first: &u32| !self.allowed.covers(Place { first, count: 1 });
            let half = (place.first..place.end()).find(is_beyond).unwrap_or(place.first);
            let limit = self.before.limit;
            let (name, vgprs, agprs) = (spell_half(half), limit.vgpr, limit.agpr);
            return Err(format!("names {name}, but the function may use {vgprs} VGPRs and {agprs} AGPRs"));
        }
        if self.aligns_tuples
            && !place.first.is_multiple_of(4)
            && (place.count > 2 || opcode.flags().contains(OpcodeFlags::GWS))
            && !NEVER_ALIGNED.contains(&opcode)
        {
            return Err(format!("names {}, which must start at an even register", code.spell(slot)));
        }
        match code.target.operand_class(opcode, index).zip(slot.physical()) {
            Some((class, reg)) if !class.contains(reg) => {
                Err(format!("names {}, which is not in the class {}", code.spell(slot), class.name()))
            }
            _ => Ok(()),
        }
    }

    /// Where the opcode asks for no class, as in inline assembly, the virtual register's decides.
    #[inline]
    fn check_file(
        &self,
        step: &Step,
        index: usize,
        was: &StepOperand,
        slot: &StepOperand,
        place: Place,
    ) -> Verdict {
        let Some(class) = self.before.classes[was.payload as usize] else { return Ok(()) };
        let other_file = if place.is_agpr() { Bank::Vgpr } else { Bank::Agpr };
        let (code, opcode) = (&self.after.code, step.opcode());
        let is_free = || opcode == Opcode::COPY || code.target.operand_class(opcode, index).is_some();
        if class.bank() == other_file && !is_free() {
            return Err(format!("names {} for a register of the class {}", code.spell(slot), class.name()));
        }
        Ok(())
    }

    fn check_overlaps(&self, old_slots: &[StepOperand], step: &Step, slots: &[StepOperand]) -> Verdict {
        let code = &self.after.code;
        let placed = || {
            slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot, Place::named_by(slot)?)))
        };
        for (index, result, place) in placed().filter(|(_, slot, _)| slot.is_write()) {
            let is_early = is_early_clobber(step, index, result);
            for (other, slot, _) in placed().filter(|other| other.0 != index && other.2.overlaps(place)) {
                if overlap(&old_slots[index], &old_slots[other]) {
                    continue;
                }
                let (result, name) = (code.spell(result), code.spell(slot));
                if slot.is_write() {
                    return Err(format!("has results in {result} and {name}, which overlap"));
                } else if is_early && !slot.has(RegisterFlags::UNDEF) {
                    return Err(format!("writes {result} before it has read {name}"));
                }
            }
        }
        Ok(())
    }

    fn check_data(&self, step: &Step, slots: &[StepOperand]) -> Verdict {
        let memory = OpcodeFlags::DS
            | OpcodeFlags::FLAT
            | OpcodeFlags::MUBUF
            | OpcodeFlags::MTBUF
            | OpcodeFlags::IMAGE;
        if !step.opcode().flags().intersects(memory) {
            return Ok(());
        }
        let place = |name: &OperandName| Place::named_by(slots.get(step.opcode().operand_index(*name)?)?);
        if !self.has_unified_file {
            Err("has its data in AGPRs, which this GPU cannot load or store".into())
        } else if DATA.iter().filter_map(place).any(|place| !place.is_agpr()) {
            Err("has its data partly in VGPRs and partly in AGPRs".into())
        } else {
            Ok(())
        }
    }

    fn check_move(&self, step: &Step, role: Role) -> Verdict {
        let (code, opcode) = (&self.after.code, step.opcode());
        let slots = code.slots_of(step);
        for (index, slot) in slots.iter().enumerate() {
            Place::named_by(slot).map_or(Ok(()), |place| self.check_register(step, index, slot, place))?;
        }
        let needs_unified_file = opcode == opcode!("V_ACCVGPR_MOV_B32")
            || opcode == opcode!("V_ACCVGPR_WRITE_B32_e64") && role == Role::Broadcast;
        if !code.target.supports(opcode) || needs_unified_file && !self.has_unified_file {
            return Err("has a form that this GPU lacks".into());
        }
        match role {
            Role::Constant => self.check_constant(step, slots),
            Role::Spill(slot) | Role::Reload(slot) => self.check_slot(step, slots, slot),
            _ => Ok(()),
        }
    }

    fn check_constant(&self, step: &Step, slots: &[StepOperand]) -> Verdict {
        let (opcode, index) = (step.opcode(), source_index(step));
        let kind = opcode.operand_type(index);
        let takes_literal = kind.takes_literal()
            && (!opcode.flags().contains(OpcodeFlags::VOP3)
                || self.after.code.target.has(Feature::Vop3Literal));
        let fits = match slots[index].number() {
            _ if opcode == opcode!("V_MOV_B64_PSEUDO") => true,
            Some(value) if opcode == opcode!("AV_MOV_B64_IMM_PSEUDO") => {
                kind.is_inline_constant(value) && kind.is_inline_constant(value >> 32)
            }
            Some(value) if kind.is_inline_constant(value) => true,
            Some(value) if kind.bits() == Some(64) => takes_literal && u32::try_from(value).is_ok(),
            _ => takes_literal,
        };
        if fits { Ok(()) } else { Err("has a constant that it cannot encode".into()) }
    }

    fn check_slot(&self, step: &Step, slots: &[StepOperand], slot: u32) -> Verdict {
        let (code, frame) = (&self.after.code, &self.after.frame);
        let bytes = Place::named_by(&slots[0]).map_or(0, |place| 2 * place.count);
        // The sizes of the objects that a function was read with are not known.
        let room =
            slot.checked_sub(frame.first_spill_slot).map(|added| frame.spill_slots.get(added as usize));
        let is_described = matches!(code.accesses_of(step), [access]
            if access.object == MemoryObject::StackSlot(slot) && access.size.is_some_and(|size| size >= bytes));
        let base = slots[2].payload;
        let fault = if slot < self.before.frame.first_spill_slot && !self.old_slots.contains(&slot) {
            "which the function uses for something else"
        } else if room == Some(None) {
            "which the frame lacks"
        } else if room.flatten().is_some_and(|&room| room < bytes) {
            "which is too small"
        } else if slots[2].is_virtual()
            || base != frame.stack_pointer.0.into()
            || slots[3].number() != Some(0)
        {
            "but not at offset 0 from the stack pointer"
        } else if !is_described {
            "but its memory operand does not say so"
        } else {
            return Ok(());
        };
        Err(format!("names %stack.{slot}, {fault}"))
    }
}

#[inline]
fn is_early_clobber(step: &Step, index: usize, slot: &StepOperand) -> bool {
    slot.is_write() && (slot.has(RegisterFlags::EARLY_CLOBBER) || step.opcode().is_early_clobber(index))
}

/// Whether two vector operands shared storage before the allocation, as tied ones do.
fn overlap(left: &StepOperand, right: &StepOperand) -> bool {
    let part = |slot: &StepOperand| Place { first: slot.first_lane.into(), count: slot.lanes.into() };
    match (Place::named_by(left), Place::named_by(right)) {
        (Some(left), Some(right)) => left.overlaps(right),
        (None, None) => left.payload == right.payload && part(left).overlaps(part(right)),
        _ => false,
    }
}
