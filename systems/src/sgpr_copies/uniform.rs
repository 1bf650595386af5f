//! Proves that a value in vector registers is the same in all active lanes.
//!
//! It is, if it comes from scalar registers and constants alone, by instructions that treat all lanes
//! alike, and no lane can have taken another path to it. The question is rare, so it is answered by a
//! walk back from the value, and not for the whole function.

use ahash::AHashSet;
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, OpcodeFlags, OperandName, PhysReg, opcode};
use wavelift_components::{InstructionId, Reg, VirtualReg};

use super::classes::is_scalar;
use super::fixup::Fixup;
use super::mapping::passes_through;
use crate::uses::Use;

/// With any of these, equal sources may give the lanes different results.
const TELLS_LANES_APART: OpcodeFlags = OpcodeFlags::CONVERGENT
    .union(OpcodeFlags::NEVER_UNIFORM)
    .union(OpcodeFlags::SIDE_EFFECTS)
    .union(OpcodeFlags::MAY_STORE)
    .union(OpcodeFlags::DPP)
    .union(OpcodeFlags::WMMA)
    .union(OpcodeFlags::VINTRP)
    .union(OpcodeFlags::VINTERP)
    .union(OpcodeFlags::LDS_DIRECT);

const LANE_COUNTS: [Opcode; 2] = [opcode!("V_MBCNT_LO_U32_B32_e64"), opcode!("V_MBCNT_HI_U32_B32_e64")];
const SCALAR_SELECTS: [Opcode; 2] = [opcode!("S_CSELECT_B32"), opcode!("S_CSELECT_B64")];

/// A register, and whether it is read as a lane mask. Of a mask, each lane sees its own bit.
type Reading = (VirtualReg, bool);

/// What has been found out about one function.
pub struct Uniformity {
    has_divergent_branch: bool,
    has_divergent_loop: bool,
    proven: AHashSet<Reading>,
}

impl Uniformity {
    pub fn new(fixup: &Fixup) -> Self {
        let opcodes = || fixup.input().map(|instruction| fixup.opcode(instruction));
        Self {
            has_divergent_branch: opcodes()
                .any(|opcode| opcode.implicit_defs().any(|reg| reg.overlaps(PhysReg::EXEC))),
            has_divergent_loop: opcodes().any(|opcode| opcode == opcode!("SI_LOOP")),
            proven: AHashSet::new(),
        }
    }

    /// Whether all active lanes are sure to read the same value in an operand.
    pub fn proves(&mut self, fixup: &Fixup, operand: Use) -> bool {
        let (mut open, mut seen) = (vec![(operand, false)], AHashSet::new());
        while let Some((Use { user, index }, is_mask)) = open.pop() {
            let Some(register) = fixup.register(user, index).filter(|register| register.reads_value()) else {
                continue;
            };
            let is_scalar = fixup.holds_scalar(register.into());
            let reg = match register.reg {
                Reg::Physical(PhysReg::EXEC | PhysReg::EXEC_LO | PhysReg::MODE | PhysReg::SCC) => continue,
                // An implicit `$vcc` is a mask.
                Reg::Physical(PhysReg::VCC | PhysReg::VCC_LO) if register.is_implicit() => return false,
                _ if is_scalar && !is_mask => continue,
                Reg::Physical(_) => return false,
                Reg::Virtual(reg) => reg,
            };
            let Some(definition) = fixup.index().definition(reg) else { continue };
            // Lanes that leave a loop in different turns take different values with them.
            if self.has_divergent_loop && fixup.block(definition) != fixup.block(user) {
                return false;
            }
            let value = (reg, !fixup.holds_vector(register.into()));
            if !self.proven.contains(&value) && seen.insert(value) {
                let Some(sources) = self.sources(fixup, definition, value.1) else { return false };
                open.extend(sources);
            }
        }
        self.proven.extend(seen);
        true
    }

    /// The operands that must be uniform for an instruction's result to be, if that is enough.
    fn sources(
        &self,
        fixup: &Fixup,
        instruction: InstructionId,
        is_mask: bool,
    ) -> Option<SmallVec<[(Use, bool); 8]>> {
        let opcode = fixup.opcode(instruction);
        let indices = (0..fixup.operand_count(instruction)).map(|index| Use { user: instruction, index });
        if opcode == Opcode::IMPLICIT_DEF
            || SCALAR_SELECTS.contains(&opcode) && selects_all_or_none(fixup, instruction)
        {
            return Some(SmallVec::new());
        }
        if passes_through(opcode) {
            let is_plain = match opcode {
                Opcode::COPY => true,
                Opcode::PHI => !self.has_divergent_branch,
                _ => !is_mask,
            };
            return is_plain.then(|| indices.map(|found| (found, is_mask)).collect());
        }
        let takes_mask = |index| fixup.target.operand_class(opcode, index).is_some_and(is_scalar);
        let is_valu =
            fixup.has(instruction, OpcodeFlags::VALU) && !fixup.has(instruction, OpcodeFlags::MAY_LOAD);
        let is_alike = if is_mask && fixup.has(instruction, OpcodeFlags::COMPARE) {
            is_valu && !fixup.has(instruction, OpcodeFlags::DPP)
        } else {
            (is_valu || loads_shared_memory(opcode))
                && !fixup.has(instruction, TELLS_LANES_APART)
                && !LANE_COUNTS.contains(&opcode)
        };
        is_alike.then(|| indices.map(|found| (found, is_valu && takes_mask(found.index))).collect())
    }
}

fn selects_all_or_none(fixup: &Fixup, select: InstructionId) -> bool {
    [1, 2]
        .into_iter()
        .all(|index| matches!(fixup.operand(select, index).and_then(|it| it.immediate()), Some(-1 | 0)))
}

/// Private memory is each lane's own, and the forms without a vector address add the lane's number.
fn loads_shared_memory(opcode: Opcode) -> bool {
    opcode.flags().contains(OpcodeFlags::MAY_LOAD)
        && opcode.flags().intersects(OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::DS)
        && [OperandName::Vaddr, OperandName::Addr]
            .into_iter()
            .any(|name| opcode.operand_index(name).is_some())
}
