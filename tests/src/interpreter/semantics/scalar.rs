//! Integer opcodes of the scalar unit.

use super::{
    Row, add_with_carry, bit_field, flagged, found_at, non_zero, signed, subtract_with_borrow, test, value,
};

const fn with_overflow((value, overflows): (i32, bool)) -> (u64, bool) {
    (value as u64, overflows)
}

const fn shift_and_add(a: u64, shift: u32, b: u64) -> (u64, bool) {
    let sum = (a << shift) + b;
    (sum, sum >> 32 != 0)
}

const fn either(first: bool, a: u64, b: u64) -> (u64, bool) {
    (if first { a } else { b }, first)
}

pub const ROWS: &[Row] = &[
    value("S_MOV_B32 S_MOV_B64 S_MOV_B64_IMM_PSEUDO", |a, _, _| a).bitwise(),
    value("S_MOVK_I32 S_SEXT_I32_I16", |a, _, _| signed(a, 16) as u64).bitwise(),
    value("S_SEXT_I32_I8", |a, _, _| signed(a, 8) as u64).bitwise(),
    value("S_CSELECT_B32 S_CSELECT_B64", |a, b, scc| if scc != 0 { a } else { b }).bitwise(),
    // Sums and products.
    flagged("S_ADD_U32 S_ADDC_U32 S_UADDO_PSEUDO S_ADD_CO_PSEUDO", add_with_carry).upward(),
    flagged("S_SUB_U32 S_SUBB_U32 S_USUBO_PSEUDO S_SUB_CO_PSEUDO", subtract_with_borrow).upward(),
    flagged("S_ADD_I32", |a, b, _| with_overflow((a as i32).overflowing_add(b as i32))).upward(),
    flagged("S_SUB_I32", |a, b, _| with_overflow((a as i32).overflowing_sub(b as i32))).upward(),
    flagged("S_ADDK_I32", |a, b, _| with_overflow((a as i32).overflowing_add(b as i16 as i32))).upward(),
    value("S_ADD_U64 S_ADD_U64_PSEUDO", |a, b, _| a.wrapping_add(b)).upward(),
    value("S_SUB_U64 S_SUB_U64_PSEUDO", |a, b, _| a.wrapping_sub(b)).upward(),
    flagged("S_LSHL1_ADD_U32", |a, b, _| shift_and_add(a, 1, b)).upward(),
    flagged("S_LSHL2_ADD_U32", |a, b, _| shift_and_add(a, 2, b)).upward(),
    flagged("S_LSHL3_ADD_U32", |a, b, _| shift_and_add(a, 3, b)).upward(),
    flagged("S_LSHL4_ADD_U32", |a, b, _| shift_and_add(a, 4, b)).upward(),
    value("S_MUL_I32 S_MUL_U64", |a, b, _| a.wrapping_mul(b)).upward(),
    // These two promise that their inputs are extended from 32 bits.
    value("S_MUL_U64_U32_PSEUDO S_MUL_I64_I32_PSEUDO", |a, b, _| a.wrapping_mul(b)).upward(),
    value("S_MULK_I32", |a, b, _| a.wrapping_mul(signed(b, 16) as u64)).upward(),
    value("S_MUL_HI_U32", |a, b, _| (a * b) >> 32),
    value("S_MUL_HI_I32", |a, b, _| ((signed(a, 32) * signed(b, 32)) >> 32) as u64),
    non_zero("S_ABS_I32", |a, _, _| (a as i32).wrapping_abs() as u64),
    non_zero("S_ABSDIFF_I32", |a, b, _| (a as i32).wrapping_sub(b as i32).wrapping_abs() as u64),
    flagged("S_MIN_I32", |a, b, _| either((a as i32) < b as i32, a, b)),
    flagged("S_MAX_I32", |a, b, _| either(a as i32 >= b as i32, a, b)),
    flagged("S_MIN_U32", |a, b, _| either(a < b, a, b)),
    flagged("S_MAX_U32", |a, b, _| either(a >= b, a, b)),
    // Logic.
    non_zero("S_NOT_B32 S_NOT_B64", |a, _, _| !a).bitwise(),
    non_zero("S_AND_B32 S_AND_B64", |a, b, _| a & b).bitwise(),
    non_zero("S_OR_B32 S_OR_B64", |a, b, _| a | b).bitwise(),
    non_zero("S_XOR_B32 S_XOR_B64", |a, b, _| a ^ b).bitwise(),
    non_zero("S_NAND_B32 S_NAND_B64", |a, b, _| !(a & b)).bitwise(),
    non_zero("S_NOR_B32 S_NOR_B64", |a, b, _| !(a | b)).bitwise(),
    non_zero("S_XNOR_B32 S_XNOR_B64", |a, b, _| !(a ^ b)).bitwise(),
    non_zero("S_ANDN2_B32 S_ANDN2_B64", |a, b, _| a & !b).bitwise(),
    non_zero("S_ORN2_B32 S_ORN2_B64", |a, b, _| a | !b).bitwise(),
    // Shifts and bit fields.
    non_zero("S_LSHL_B32", |a, b, _| a << (b & 31)).steered_by(1),
    non_zero("S_LSHL_B64", |a, b, _| a << (b & 63)).steered_by(1),
    non_zero("S_LSHR_B32", |a, b, _| a >> (b & 31)).steered_by(1),
    non_zero("S_LSHR_B64", |a, b, _| a >> (b & 63)).steered_by(1),
    non_zero("S_ASHR_I32", |a, b, _| (signed(a, 32) >> (b & 31)) as u64).steered_by(1),
    non_zero("S_ASHR_I64", |a, b, _| (a as i64 >> (b & 63)) as u64).steered_by(1),
    non_zero("S_BFE_U32", |a, b, _| bit_field(a.into(), b & 31, b >> 16 & 127, false)).steered_by(1),
    non_zero("S_BFE_U64", |a, b, _| bit_field(a.into(), b & 63, b >> 16 & 127, false)).steered_by(1),
    non_zero("S_BFE_I32", |a, b, _| bit_field((a as i32).into(), b & 31, b >> 16 & 127, true)).steered_by(1),
    non_zero("S_BFE_I64", |a, b, _| bit_field((a as i64).into(), b & 63, b >> 16 & 127, true)).steered_by(1),
    value("S_BFM_B32", |a, b, _| ((1 << (a & 31)) - 1) << (b & 31)),
    value("S_BFM_B64", |a, b, _| ((1 << (a & 63)) - 1) << (b & 63)),
    value("S_BITSET0_B32", |a, b, _| b & !(1 << (a & 31))).steered_by(0),
    value("S_BITSET1_B32", |a, b, _| b | 1 << (a & 31)).steered_by(0),
    value("S_BITSET0_B64", |a, b, _| b & !(1 << (a & 63))).steered_by(0),
    value("S_BITSET1_B64", |a, b, _| b | 1 << (a & 63)).steered_by(0),
    value("S_BREV_B32", |a, _, _| (a as u32).reverse_bits().into()).bitwise(),
    value("S_BREV_B64", |a, _, _| a.reverse_bits()).bitwise(),
    value("S_PACK_LL_B32_B16", |a, b, _| a & 0xffff | b << 16).bitwise(),
    value("S_PACK_LH_B32_B16", |a, b, _| a & 0xffff | b & 0xffff_0000).bitwise(),
    value("S_PACK_HL_B32_B16", |a, b, _| a >> 16 | b << 16).bitwise(),
    value("S_PACK_HH_B32_B16", |a, b, _| a >> 16 | b & 0xffff_0000).bitwise(),
    // Counting and testing bits.
    non_zero("S_BCNT1_I32_B32 S_BCNT1_I32_B64", |a, _, _| a.count_ones().into()),
    non_zero("S_BCNT0_I32_B32", |a, _, _| (a as u32).count_zeros().into()),
    non_zero("S_BCNT0_I32_B64", |a, _, _| a.count_zeros().into()),
    value("S_FF1_I32_B32 S_FF1_I32_B64", |a, _, _| found_at(a.trailing_zeros(), 64)),
    value("S_FLBIT_I32_B32", |a, _, _| found_at((a as u32).leading_zeros(), 32)),
    value("S_FLBIT_I32_B64", |a, _, _| found_at(a.leading_zeros(), 64)),
    value("S_FLBIT_I32", |a, _, _| found_at((a as i32 ^ a as i32 >> 31).leading_zeros(), 32)),
    value("S_FLBIT_I32_I64", |a, _, _| found_at((a as i64 ^ a as i64 >> 63).leading_zeros(), 64)),
    test("S_BITCMP0_B32", |a, b, _| a >> (b & 31) & 1 == 0),
    test("S_BITCMP1_B32", |a, b, _| a >> (b & 31) & 1 == 1),
    test("S_BITCMP0_B64", |a, b, _| a >> (b & 63) & 1 == 0),
    test("S_BITCMP1_B64", |a, b, _| a >> (b & 63) & 1 == 1),
];
