//! Addresses that are a base and a constant offset.

use wavelift_components::target::{Opcode, OpcodeFlags, OperandName, PhysReg, SubReg};
use wavelift_components::{MemoryAccess, Operand, Reg, VirtualReg};

use super::NodeId;

/// The operands that form the base of an address, for each kind of instruction.
const BASES: [(OpcodeFlags, &[OperandName]); 4] = [
    (OpcodeFlags::DS, &[OperandName::Addr]),
    (OpcodeFlags::FLAT, &[OperandName::Vaddr, OperandName::Saddr]),
    (OpcodeFlags::MUBUF, &[OperandName::Srsrc, OperandName::Vaddr, OperandName::Soffset]),
    (OpcodeFlags::SMEM, &[OperandName::Sbase, OperandName::Soffset]),
];

/// One operand of a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BasePart {
    /// The instruction has no such operand.
    Absent,
    /// A virtual register, which may hold different values at different instructions.
    Virtual(VirtualReg, SubReg),
    /// A register that always reads the same.
    Constant(PhysReg),
    /// A number.
    Immediate(i32),
}

/// How a memory instruction forms its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The instruction.
    pub node: NodeId,
    /// The kind of instruction, which says what the base means.
    pub kind: OpcodeFlags,
    /// The base.
    pub base: [BasePart; 3],
    /// The bytes touched, as ranges from the base. Most instructions touch one, and repeat it here.
    pub bytes: [(i32, i32); 2],
}

impl Address {
    pub(super) fn of(
        node: NodeId,
        opcode: Opcode,
        operands: &[Operand],
        accesses: &[MemoryAccess],
    ) -> Option<Self> {
        let &(kind, names) = BASES.iter().find(|(kind, _)| opcode.flags().contains(*kind))?;
        let operand = |name| operands.get(opcode.operand_index(name)?);
        let immediate = |name| i32::try_from(operand(name)?.immediate()?).ok();
        let is_indexed = kind == OpcodeFlags::MUBUF && !opcode.name().contains("_OFF");
        if is_indexed || immediate(OperandName::Gds).is_some_and(|gds| gds != 0) {
            return None;
        }
        let bytes = match (immediate(OperandName::Offset0).zip(immediate(OperandName::Offset1)), accesses) {
            (Some((first, second)), _) => {
                // The two offsets count elements, or rows of 64 elements.
                let element = if opcode.name().contains("_B64") { 8 } else { 4 };
                let unit = if opcode.name().contains("ST64") { 64 * element } else { element };
                [first, second].map(|offset| (offset & 0xff) * unit).map(|start| (start, start + element))
            }
            (None, [access]) => {
                // MIR holds the unsigned 16 bits of a DS offset sign-extended.
                let start =
                    immediate(OperandName::Offset)? & if kind == OpcodeFlags::DS { 0xffff } else { -1 };
                [(start, start.checked_add_unsigned(access.size?)?); 2]
            }
            // A transfer between global memory and LDS has two addresses.
            (None, _) => return None,
        };
        let mut base = [BasePart::Absent; 3];
        for (part, operand) in
            base.iter_mut().zip(names).filter_map(|(part, &name)| Some((part, operand(name)?)))
        {
            *part = BasePart::of(operand)?;
        }
        let kind = kind | opcode.flags() & (OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::FLAT_SCRATCH);
        base.iter().any(|part| matches!(part, BasePart::Virtual(..))).then_some(Self {
            node,
            kind,
            base,
            bytes,
        })
    }
}

impl BasePart {
    fn of(operand: &Operand) -> Option<Self> {
        let Operand::Register(register) = operand else {
            return operand.immediate()?.try_into().ok().map(Self::Immediate);
        };
        match register.reg {
            Reg::Virtual(reg) => register.reads_value().then_some(Self::Virtual(reg, register.sub)),
            Reg::Physical(reg) => reg.is_constant().then_some(Self::Constant(reg)),
        }
    }
}
