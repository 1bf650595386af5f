//! How each scalar opcode is done on the vector unit, and what its `$scc` result means.
//!
//! An opcode without a row here has a vector form in the target tables with the same sources, or
//! cannot move.

use wavelift_components::target::{Opcode, OpcodeFlags, Target, opcode};

use super::expand::{Bitwise, Half, Scalar, arithmetic, fields, packs};
use super::fixup::Fixup;
use crate::uniformity::REARRANGING;

#[derive(Clone, Copy)]
pub enum Lowering {
    /// The tables' vector form, with these constants after the sources.
    Same(&'static [i64]),
    /// A shift, whose vector form takes the amount first.
    Shift(Opcode),
    /// `(a << n) + b`.
    ShiftAdd(i64),
    /// An addition or subtraction with a carry out, and perhaps one in.
    Carry(Opcode),
    /// The same for each dword.
    Bitwise(Bitwise),
    /// Joins a half of each source.
    Pack(Half, Half),
    /// A function of its own, which may refuse with a reason.
    Expand(fn(&mut Fixup, &Scalar) -> Result<(), &'static str>),
    Compare,
    Select,
    Branch,
    /// A move of a register is a `COPY`.
    Move,
}

/// What a scalar instruction leaves in `$scc`.
#[derive(Clone, Copy)]
pub enum Flag {
    /// Nothing that may be relied on.
    Unknown,
    /// The lowering itself yields it.
    Own,
    NonZero,
    AddOverflow,
    SubOverflow,
    /// Whether `(a << n) + b` exceeds 32 bits.
    ShiftAddCarry(i64),
    /// This comparison of the sources.
    Compared(Opcode),
}

macro_rules! rows {
    ($($($name:literal)|+ => $lowering:expr, $flag:expr;)*) => {
        &[$($((opcode!($name), $lowering, $flag),)+)*]
    };
}

const ROWS: &[(Opcode, Lowering, Flag)] = {
    use Flag::*;
    use Lowering::{Branch, Carry, Expand, Move, Pack, Same, Select, Shift, ShiftAdd};
    use {self::Bitwise::*, Half::*};
    rows! {
        "S_MOV_B32" | "S_MOV_B64" => Move, Unknown;
        "S_CSELECT_B32" | "S_CSELECT_B64" => Select, Unknown;
        "S_CBRANCH_SCC0" | "S_CBRANCH_SCC1" => Branch, Unknown;

        "S_ADD_I32" => Same(&[]), AddOverflow;
        "S_SUB_I32" => Same(&[]), SubOverflow;
        "S_ADD_U32" | "S_UADDO_PSEUDO" => Carry(opcode!("V_ADD_CO_U32_e64")), Own;
        "S_SUB_U32" | "S_USUBO_PSEUDO" => Carry(opcode!("V_SUB_CO_U32_e64")), Own;
        "S_ADDC_U32" | "S_ADD_CO_PSEUDO" => Carry(opcode!("V_ADDC_U32_e64")), Own;
        "S_SUBB_U32" | "S_SUB_CO_PSEUDO" => Carry(opcode!("V_SUBB_U32_e64")), Own;
        "S_ADD_U64_PSEUDO" | "S_SUB_U64_PSEUDO" => Expand(arithmetic::add_wide), Unknown;
        "S_LSHL1_ADD_U32" => ShiftAdd(1), ShiftAddCarry(1);
        "S_LSHL2_ADD_U32" => ShiftAdd(2), ShiftAddCarry(2);
        "S_LSHL3_ADD_U32" => ShiftAdd(3), ShiftAddCarry(3);
        "S_LSHL4_ADD_U32" => ShiftAdd(4), ShiftAddCarry(4);
        // AMD's manuals disagree on what a maximum of equal sources leaves in `$scc`.
        "S_MIN_I32" => Same(&[]), Compared(opcode!("V_CMP_LT_I32_e64"));
        "S_MIN_U32" => Same(&[]), Compared(opcode!("V_CMP_LT_U32_e64"));
        "S_ABS_I32" => Expand(arithmetic::absolute), NonZero;
        "S_ABSDIFF_I32" => Expand(arithmetic::absolute_difference), NonZero;
        "S_MUL_U64" => Expand(arithmetic::multiply_wide), Unknown;
        "S_MUL_U64_U32_PSEUDO" | "S_MUL_I64_I32_PSEUDO" => Expand(arithmetic::multiply_extended), Unknown;

        "S_AND_B32" | "S_OR_B32" | "S_XOR_B32" | "S_NOT_B32" => Same(&[]), NonZero;
        "S_AND_B64" => Lowering::Bitwise(Plain(AND)), NonZero;
        "S_OR_B64" => Lowering::Bitwise(Plain(OR)), NonZero;
        "S_XOR_B64" => Lowering::Bitwise(Plain(opcode!("V_XOR_B32_e64"))), NonZero;
        "S_NOT_B64" => Lowering::Bitwise(Plain(opcode!("V_NOT_B32_e32"))), NonZero;
        "S_NAND_B32" | "S_NAND_B64" => Lowering::Bitwise(Inverted(AND)), NonZero;
        "S_NOR_B32" | "S_NOR_B64" => Lowering::Bitwise(Inverted(OR)), NonZero;
        "S_ANDN2_B32" | "S_ANDN2_B64" => Lowering::Bitwise(SecondInverted(AND)), NonZero;
        "S_ORN2_B32" | "S_ORN2_B64" => Lowering::Bitwise(SecondInverted(OR)), NonZero;
        "S_XNOR_B32" | "S_XNOR_B64" => Lowering::Bitwise(Equivalence), NonZero;

        "S_LSHL_B32" => Shift(opcode!("V_LSHLREV_B32_e64")), NonZero;
        "S_LSHR_B32" => Shift(opcode!("V_LSHRREV_B32_e64")), NonZero;
        "S_ASHR_I32" => Shift(opcode!("V_ASHRREV_I32_e64")), NonZero;
        "S_LSHL_B64" => Shift(opcode!("V_LSHLREV_B64_e64")), NonZero;
        "S_LSHR_B64" => Shift(opcode!("V_LSHRREV_B64_e64")), NonZero;
        "S_ASHR_I64" => Shift(opcode!("V_ASHRREV_I64_e64")), NonZero;

        "S_SEXT_I32_I8" => Same(&[0, 8]), Unknown;
        "S_SEXT_I32_I16" => Same(&[0, 16]), Unknown;
        "S_BFE_U32" | "S_BFE_I32" => Expand(fields::extract), NonZero;
        "S_BFE_U64" | "S_BFE_I64" => Expand(fields::extract_wide), NonZero;
        "S_BCNT1_I32_B32" => Same(&[0]), NonZero;
        "S_BCNT1_I32_B64" => Expand(fields::count_ones), NonZero;
        "S_FF1_I32_B64" | "S_FLBIT_I32_B64" => Expand(fields::count_zeros), Unknown;
        "S_BREV_B64" => Expand(fields::reverse), Unknown;

        "S_PACK_LL_B32_B16" => Pack(Low, Low), Unknown;
        "S_PACK_LH_B32_B16" => Pack(Low, High), Unknown;
        "S_PACK_HL_B32_B16" => Pack(High, Low), Unknown;
        "S_PACK_HH_B32_B16" => Pack(High, High), Unknown;
        "S_CVT_HI_F32_F16" => Expand(packs::convert_high_half), Unknown;
    }
};

const AND: Opcode = opcode!("V_AND_B32_e64");
const OR: Opcode = opcode!("V_OR_B32_e64");

pub fn look_up(target: Target, opcode: Opcode) -> Option<(Lowering, Flag)> {
    if let Some(&(_, lowering, flag)) = ROWS.iter().find(|row| row.0 == opcode) {
        return Some((lowering, flag));
    }
    target.valu_form(opcode)?;
    Some(match opcode.flags().contains(OpcodeFlags::COMPARE) {
        true => (Lowering::Compare, Flag::Own),
        false => (Lowering::Same(&[]), Flag::Unknown),
    })
}

/// Whether the fix-up can do a scalar opcode's work on the vector unit.
pub fn can_move(target: Target, opcode: Opcode) -> bool {
    look_up(target, opcode).is_some()
}

/// Whether an opcode only hands values on, in whichever bank they are.
pub fn passes_through(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::COPY | Opcode::PHI) || REARRANGING.contains(&opcode)
}

/// The opcode that does the work of `opcode` on this GPU.
pub fn for_generation(target: Target, opcode: Opcode) -> Opcode {
    let is_renewed = opcode == opcode!("V_LSHLREV_B64_e64") && target.generation() >= 12;
    if is_renewed { opcode!("V_LSHLREV_B64_pseudo_e64") } else { opcode }
}
