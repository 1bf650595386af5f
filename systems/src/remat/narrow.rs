//! Recomputing only the lanes that are needed.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, LaneMask, Opcode, OperandName, RegClass, SubReg, opcode, reg_class};
use wavelift_components::{
    Instruction, Operand, ProgramPoint, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg,
};

use crate::edit::Editor;
use crate::liveness::LiveRanges;
use crate::points::Numbering;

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

/// Whether an instruction is a copy that [`narrow_copy`] should look at. A pair is not worth it.
pub(super) fn is_wide_copy(world: &World, instruction: Instruction, operands: &[Operand]) -> bool {
    instruction.opcode == Opcode::COPY && tuple(world, operands[0]).is_some_and(|(_, _, bits)| bits > 64)
}

/// A virtual register operand, its class, and the bits that it names.
fn tuple(world: &World, operand: Operand) -> Option<(RegisterOperand, RegClass, u32)> {
    let register = operand.register()?;
    let class = world.class_of(register.virtual_reg()?);
    Some((register, class, if register.sub.is_none() { class.bits() } else { register.sub.bits() }))
}

/// Makes a copy move only the aligned part that holds the `needed` lanes of its result. `original` is the
/// copy that it repeats.
pub(super) fn narrow_copy(
    world: &World,
    original: Entity,
    operands: &mut [Operand],
    needed: LaneMask,
) -> Option<()> {
    let (result, result_class, bits) = tuple(world, operands[0])?;
    let (source, source_class, _) = tuple(world, operands[1]).filter(|source| source.2 == bits)?;
    let written = if result.sub.is_none() { result_class.lanes() } else { result.sub.lanes() };
    let (first, end) = Some(needed & written).filter(|lanes| lanes.any())?.dword_span();
    let (first, last) = (first - result.sub.bit_offset() / 32, end - 1 - result.sub.bit_offset() / 32);
    let dwords = [1, 2, 4, 8, 16].into_iter().find(|dwords| first / dwords == last / dwords)?;
    let part =
        SubReg::covering(32 * (first / dwords * dwords), 32 * dwords).filter(|_| 32 * dwords < bits)?;
    let within = |register: RegisterOperand, class: RegClass| {
        let sub = register.sub.compose(part).filter(|&sub| class.supports(sub))?;
        Some(RegisterOperand { sub, ..register })
    };
    let (result, source) = (within(result, result_class)?, within(source, source_class)?);
    // llc refuses a read of nothing but lanes without a value.
    let (range, point) =
        (LiveRanges::of(world, source.virtual_reg()?), ProgramPoint::Early(*world.component(original)));
    if !Numbering::of(world).lanes_before(range, point).overlaps(source.sub.lanes()) {
        return None;
    }
    (operands[0], operands[1]) = (result.into(), source.into());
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
    pub fn create(editor: &mut Editor, model: VirtualReg, lanes: LaneMask) -> Self {
        let whole = editor.index().class(model);
        let (class, offset) = narrow_class(editor.world(), whole, lanes).unwrap_or((whole, 0));
        Self { reg: editor.create_register(class), bits: (offset, class.bits()), is_written: false }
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
    part.common_subclass(plain)
        .filter(|class| class.is_in(world.target().release()))
        .map(|class| (class, 32 * first))
}
