//! The offset fields of memory instructions, after AMD's ISA guides.
//!
//! An immediate in MIR is not the offset. The encoder keeps only the field's low bits, and instruction
//! selection sign-extends the unsigned fields of DS instructions.

use super::{Feature, Opcode, OpcodeFlags, OpcodeRoles, OperandName, Target};

/// The bit of `cpol` with which gfx1250 multiplies `vaddr` or `soffset` by the size of the access.
pub const SCALE_OFFSET: i64 = 1 << 11;

/// What the highest bit of a field means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TopBit {
    Value,
    Sign,
    /// The instruction is valid only with the bit clear.
    Reserved,
}

/// How an instruction reads its `offset`, or its `offset0` and `offset1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetField {
    bits: u32,
    top_bit: TopBit,
    /// The bytes that one step stands for.
    unit: i32,
    /// The hardware ignores what lies below this.
    alignment: i32,
    /// The hardware adds the field to some addresses and not to others.
    is_unreliable: bool,
}

impl OffsetField {
    /// The bytes that an immediate adds to the address; `None` if the guides leave that open.
    pub fn bytes(self, immediate: i64) -> Option<i32> {
        let spare = i32::BITS - self.bits;
        let field = (immediate as u32) << spare;
        let value = match self.top_bit {
            TopBit::Value => (field >> spare) as i32,
            TopBit::Sign => field as i32 >> spare,
            TopBit::Reserved => i32::try_from(field).ok()? >> spare,
        };
        (value % self.alignment == 0 && (value == 0 || !self.is_unreliable)).then_some(value * self.unit)
    }
}

impl Target {
    /// The offset field of an opcode that has [`Opcode::access_bytes`].
    pub fn offset_field(self, opcode: Opcode) -> Option<OffsetField> {
        let (flags, roles, size) = (opcode.flags(), opcode.roles(), opcode.access_bytes()? as i32);
        let is_gfx12 = self.generation() >= 12;
        let field =
            |bits, top_bit| OffsetField { bits, top_bit, unit: 1, alignment: 1, is_unreliable: false };
        Some(if opcode.operand_index(OperandName::Offset1).is_some() {
            let elements = if roles.contains(OpcodeRoles::STRIDE_64) { 64 } else { 1 };
            OffsetField { unit: elements * size, ..field(8, TopBit::Value) }
        } else if flags.contains(OpcodeFlags::DS) {
            field(16, TopBit::Value)
        } else if flags.contains(OpcodeFlags::SMEM) {
            let top_bit =
                if roles.contains(OpcodeRoles::SCALAR_BUFFER) { TopBit::Reserved } else { TopBit::Sign };
            OffsetField { alignment: size.min(4), ..field(if is_gfx12 { 24 } else { 21 }, top_bit) }
        } else if !flags.contains(OpcodeFlags::FLAT) {
            if is_gfx12 { field(24, TopBit::Reserved) } else { field(12, TopBit::Value) }
        } else if is_gfx12 {
            field(24, TopBit::Sign)
        } else {
            let bits = if self.generation() == 10 { 12 } else { 13 };
            if flags.intersects(OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::FLAT_SCRATCH) {
                field(bits, TopBit::Sign)
            } else {
                let is_unreliable = self.has(Feature::FlatSegmentOffsetBug);
                OffsetField { is_unreliable, ..field(bits, TopBit::Reserved) }
            }
        })
    }
}
