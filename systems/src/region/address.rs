//! Addresses that are a base and a constant offset.

use wavelift_components::target::{
    Opcode, OpcodeFlags, OpcodeRoles, OperandName, PhysReg, SCALE_OFFSET, SubReg, Target,
};
use wavelift_components::{Operand, Reg, VirtualReg};

use super::NodeId;

/// The operands that form the base of an address, for each kind of instruction.
const BASES: [(OpcodeFlags, &[OperandName]); 4] = [
    (OpcodeFlags::DS, &[OperandName::Addr]),
    (OpcodeFlags::FLAT, &[OperandName::Vaddr, OperandName::Saddr]),
    (
        OpcodeFlags::MUBUF.union(OpcodeFlags::MTBUF),
        &[OperandName::Srsrc, OperandName::Vaddr, OperandName::Soffset],
    ),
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

/// What the operands of a base mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressKind {
    encoding: OpcodeFlags,
    mode: OpcodeRoles,
    /// The bytes that a step of the offset in a register stands for.
    scale: u32,
}

/// How a memory instruction forms its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The instruction.
    pub node: NodeId,
    /// What the base means.
    pub kind: AddressKind,
    /// The base.
    pub base: [BasePart; 3],
    /// The bytes touched, as ranges from the base. Most instructions touch one, and repeat it here.
    pub bytes: [(i32, i32); 2],
}

impl Address {
    pub(super) fn of(
        target: Target,
        node: NodeId,
        opcode: Opcode,
        operand_at: impl Fn(usize) -> Option<Operand>,
    ) -> Option<Self> {
        let &(encoding, names) = BASES.iter().find(|(encoding, _)| opcode.flags().intersects(*encoding))?;
        let (field, size) = (target.offset_field(opcode)?, opcode.access_bytes()?);
        let operand = |name| operand_at(opcode.operand_index(name)?);
        let setting = |name| operand(name).map_or(Some(0), |operand| operand.immediate());
        // GDS addresses start from `$m0`, and swizzling scatters the bytes of a buffer.
        if setting(OperandName::Gds)? != 0 || setting(OperandName::Swz)? != 0 {
            return None;
        }
        let range = |name| field.bytes(setting(name)?).map(|start| (start, start + size as i32));
        let bytes = match opcode.operand_index(OperandName::Offset1) {
            Some(_) => [range(OperandName::Offset0)?, range(OperandName::Offset1)?],
            None => [range(OperandName::Offset)?; 2],
        };
        let mut base = [BasePart::Absent; 3];
        for (part, operand) in
            base.iter_mut().zip(names).filter_map(|(part, &name)| Some((part, operand(name)?)))
        {
            *part = BasePart::of(&operand)?;
        }
        let kind = AddressKind {
            encoding: encoding | opcode.flags() & (OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::FLAT_SCRATCH),
            mode: opcode.roles() & (OpcodeRoles::BUFFER_INDEX | OpcodeRoles::BUFFER_OFFSET),
            scale: if setting(OperandName::Cpol)? & SCALE_OFFSET == 0 { 1 } else { size },
        };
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
