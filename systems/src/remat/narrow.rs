//! Recomputing only the lanes that are needed.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, LaneMask, Opcode, OperandName, RegClass, SubReg, opcode, reg_class};
use wavelift_components::{Instruction, Operand, ReadFunction, RegisterFlags, VirtualReg};

use crate::edit::EditFunction;

/// Scalar loads at a constant offset, by their dwords. Where a load may be replayed, it must not
/// overwrite its own address, and takes the second form.
const SCALAR_LOADS: [(u32, Opcode, Opcode); 5] = [
    (1, opcode!("S_LOAD_DWORD_IMM"), opcode!("S_LOAD_DWORD_IMM")),
    (2, opcode!("S_LOAD_DWORDX2_IMM"), opcode!("S_LOAD_DWORDX2_IMM_ec")),
    (4, opcode!("S_LOAD_DWORDX4_IMM"), opcode!("S_LOAD_DWORDX4_IMM_ec")),
    (8, opcode!("S_LOAD_DWORDX8_IMM"), opcode!("S_LOAD_DWORDX8_IMM_ec")),
    (16, opcode!("S_LOAD_DWORDX16_IMM"), opcode!("S_LOAD_DWORDX16_IMM_ec")),
];

/// Offsets up to this fit the encoding on every GPU.
const MAX_OFFSET: i64 = (1 << 19) - 1;

/// Makes a wide scalar load fetch no more than it must for `needed`, into that part of its register.
pub(super) fn narrow_load(
    instruction: &mut Instruction,
    operands: &mut [Operand],
    needed: LaneMask,
) -> Option<()> {
    let &(width, _, replayable) = SCALAR_LOADS
        .iter()
        .find(|&&(_, plain, replayable)| [plain, replayable].contains(&instruction.opcode))?;
    let mut result = operands[0].register().filter(|result| result.sub.is_none() && needed.any())?;
    let (first, end) = needed.dword_span();
    let holds_needed =
        |&&(dwords, ..): &&(u32, Opcode, Opcode)| dwords < width && first / dwords == (end - 1) / dwords;
    let &(dwords, plain, narrow_replayable) = SCALAR_LOADS.iter().find(holds_needed)?;
    let (start, offset_index) =
        (first / dwords * dwords, instruction.opcode.operand_index(OperandName::Offset)?);
    let offset = Some(operands[offset_index].immediate()? + 4 * i64::from(start))
        .filter(|offset| (0..=MAX_OFFSET).contains(offset) && offset % 4 == 0)?;

    result.sub = SubReg::covering(32 * start, 32 * dwords)?;
    instruction.opcode = if instruction.opcode == replayable { narrow_replayable } else { plain };
    result.flags.set(RegisterFlags::EARLY_CLOBBER, instruction.opcode.is_early_clobber(0));
    (operands[0], operands[offset_index]) = (result.into(), Operand::Immediate(offset));
    Some(())
}

/// A new register that stands for some lanes of another.
pub(super) struct Shape {
    pub reg: VirtualReg,
    /// The bit of the other register at which this one starts, and how many it has.
    bits: (u32, u32),
    pub is_written: bool,
}

impl Shape {
    /// Creates the narrowest register that can stand for `lanes` of `model`.
    pub fn create(world: &mut World, model: VirtualReg, lanes: LaneMask) -> Self {
        let whole = world.class_of(model);
        let (class, offset) = narrow_class(world, whole, lanes).unwrap_or((whole, 0));
        Self { reg: world.create_register(class), bits: (offset, class.bits()), is_written: false }
    }

    /// The part of this register that stands for `sub` of the other.
    pub fn part(&self, sub: SubReg) -> SubReg {
        let (offset, bits) = self.bits;
        if sub.is_none() || sub.bits() == bits {
            return SubReg::NONE;
        }
        SubReg::covering(sub.bit_offset() - offset, sub.bits()).expect("a part of a tuple has an index")
    }
}

/// A class for just these lanes, and the bit at which they start.
fn narrow_class(world: &World, whole: RegClass, lanes: LaneMask) -> Option<(RegClass, u32)> {
    let (first, end) = lanes.dword_span();
    let dwords = end - first;
    // Every part must stay as aligned as it was.
    let alignment = dwords.next_power_of_two().min(if whole.bank() == Bank::Sgpr { 4 } else { 2 });
    if 32 * dwords >= whole.bits() || first % alignment != 0 {
        return None;
    }
    let part = whole.sub_reg_class(SubReg::covering(32 * first, 32 * dwords)?)?;
    // A part of a tuple is never `$m0`, `$exec` or `$vcc`, and its readers may rely on that.
    let plain = match (whole.bank(), dwords) {
        (Bank::Sgpr, 1) => reg_class!("sgpr_32"),
        (Bank::Sgpr, 2) => reg_class!("sgpr_64"),
        (bank, _) => world.target().class_for(bank, 32 * dwords)?,
    };
    part.common_subclass(plain).filter(|class| class.is_allocatable()).map(|class| (class, 32 * first))
}
