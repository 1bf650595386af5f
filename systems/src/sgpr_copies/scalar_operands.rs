//! Instructions that stay as they are, but have got a vector value in an operand that must be scalar.
//!
//! Descriptors, buffer offsets and call targets may truly differ between lanes, and get a waterfall
//! loop unless they are proven uniform. Some operands are uniform by definition, and read the first lane.
//! The rest need a proof.

use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, OpcodeFlags, OperandName, PhysReg, RegClass, opcode};
use wavelift_components::{InstructionId, Operand, RegisterOperand, VirtualReg};

use super::classes::is_scalar;
use super::fixup::{Fixup, reread};
use crate::uses::Use;

/// Scalar computations on lane masks, which mean nothing lane by lane.
const MASK_OPERATIONS: [Opcode; 7] = [
    opcode!("S_BITREPLICATE_B64_B32"),
    opcode!("S_QUADMASK_B32"),
    opcode!("S_QUADMASK_B64"),
    opcode!("S_WQM_B32"),
    opcode!("S_WQM_B64"),
    opcode!("S_INVERSE_BALLOT_U32"),
    opcode!("S_INVERSE_BALLOT_U64"),
];

/// Besides those and memory accesses, the opcodes whose scalar operands the program must keep uniform.
const UNIFORM_BY_DEFINITION: [Opcode; 15] = [
    opcode!("V_READLANE_B32"),
    opcode!("V_WRITELANE_B32"),
    opcode!("V_PERMLANE16_B32_e64"),
    opcode!("V_PERMLANEX16_B32_e64"),
    opcode!("V_PERMLANE_BCAST_B32_e64"),
    opcode!("V_PERMLANE_UP_B32_e64"),
    opcode!("V_PERMLANE_DOWN_B32_e64"),
    opcode!("V_PERMLANE_XOR_B32_e64"),
    opcode!("V_PERMLANE_IDX_GEN_B32_e64"),
    opcode!("SI_INIT_M0"),
    opcode!("S_SLEEP_VAR"),
    opcode!("TENSOR_LOAD_TO_LDS"),
    opcode!("TENSOR_LOAD_TO_LDS_D2"),
    opcode!("TENSOR_STORE_FROM_LDS"),
    opcode!("TENSOR_STORE_FROM_LDS_D2"),
];

/// A scalar base address is selected only where it is uniform.
fn takes_first_lane(opcode: Opcode) -> bool {
    opcode.flags().intersects(OpcodeFlags::SMEM | OpcodeFlags::FLAT)
        || MASK_OPERATIONS.contains(&opcode)
        || UNIFORM_BY_DEFINITION.contains(&opcode)
}

/// Whether an opcode's scalar operands may truly differ between lanes.
pub fn takes_descriptor(opcode: Opcode) -> bool {
    opcode.flags().intersects(OpcodeFlags::MUBUF | OpcodeFlags::MTBUF | OpcodeFlags::IMAGE)
        || opcode == opcode!("SI_CALL_ISEL")
}

/// An operand that must be scalar and is not.
pub struct Misfit {
    pub index: usize,
    pub register: RegisterOperand,
    pub class: RegClass,
}

impl Fixup<'_> {
    pub fn misfits(&self, instruction: InstructionId) -> SmallVec<[Misfit; 2]> {
        let opcode = self.opcode(instruction);
        let misfit = |index| {
            let class = self.target.operand_class(opcode, index).filter(|&class| is_scalar(class))?;
            let register =
                self.register(instruction, index).filter(|&register| self.holds_vector(register.into()))?;
            Some(Misfit { index, register, class })
        };
        (opcode.def_count()..opcode.operand_count()).filter_map(misfit).collect()
    }

    pub fn fix_scalar_operands(&mut self, instruction: InstructionId) {
        let opcode = self.opcode(instruction);
        let computes = opcode.def_count() > 0 || opcode.implicit_defs().any(|reg| reg == PhysReg::SCC);
        if takes_descriptor(opcode) {
            self.pending.waterfalls.push(instruction);
        } else if self.has(instruction, OpcodeFlags::SALU) && computes && !MASK_OPERATIONS.contains(&opcode) {
            self.refuse(instruction, "it has no vector form, and one of its sources is in vector registers");
        } else if !takes_first_lane(opcode) {
            let misfits = self.misfits(instruction).into_iter();
            self.pending
                .unproven
                .extend(misfits.map(|misfit| Use { user: instruction, index: misfit.index }));
        } else if !self.use_vector_address(instruction) {
            self.read_misfits(instruction);
        }
    }

    fn read_misfits(&mut self, instruction: InstructionId) {
        // Operands that shared an SGPR must go on sharing one, for the constant bus.
        let mut done: SmallVec<[(Operand, VirtualReg); 2]> = SmallVec::new();
        for Misfit { index, register, class } in self.misfits(instruction) {
            let value = reread(register.into());
            let known = done.iter().find(|known| known.0 == value).map(|known| known.1);
            let known = known.filter(|&scalar| self.constrain(scalar, class));
            let scalar =
                known.unwrap_or_else(|| self.first_lane(self.before(instruction), register, Some(class)));
            self.redirect(instruction, index, scalar);
            done.push((value, scalar));
        }
    }

    /// Inline assembly reads the VGPR, as with llc: the constraints `r` and `s` look the same here, and the
    /// assembler refuses what cannot take one. Only a source that is tied to a scalar result needs an SGPR.
    pub fn fix_assembly_operand(&mut self, found @ Use { user, index }: Use) {
        let tied_to = self.register(user, index).and_then(|register| register.tied_to);
        if tied_to.and_then(|result| self.class_at(user, result.into())).is_some_and(is_scalar) {
            self.pending.unproven.push(found);
        }
    }

    /// Rewrites a global or scratch access to take its base from VGPRs, if it has no offset there.
    fn use_vector_address(&mut self, instruction: InstructionId) -> bool {
        let opcode = self.opcode(instruction);
        let (Some(base), Some(new)) = (opcode.operand_index(OperandName::Saddr), opcode.vaddr_form()) else {
            return false;
        };
        let Some(address) = new.operand_index(OperandName::Vaddr) else { return false };
        let mut operands = self.operands(instruction);
        let offset = opcode.operand_index(OperandName::Vaddr);
        let offset_reg = offset.and_then(|index| self.reg(instruction, index));
        if let Some(index) = offset {
            if operands[index].register().and_then(|offset| self.constant_in(offset))
                != Some(Operand::Immediate(0))
            {
                return false;
            }
            operands[index] = operands[base];
            operands.remove(base);
        }
        let access = self.rewrite(instruction, new, &operands);
        let class = self.target.operand_class(new, address).unwrap_or(self.class_in(Bank::Vgpr, 64));
        self.fit_operand(Use { user: access, index: address }, class);
        offset_reg.into_iter().for_each(|reg| self.erase_if_unused(reg));
        true
    }
}
