//! Integer opcodes of the vector unit.

use super::{Row, add_with_carry, bit_field, flagged, found_at, signed, subtract_with_borrow, value};

/// Each byte of `selectors` picks a byte of the pair, a sign, or a constant.
fn permute(high: u64, low: u64, selectors: u64) -> u64 {
    let bytes = (high << 32 | low).to_le_bytes();
    let pick = |selector: u8| match usize::from(selector) {
        byte @ 0..8 => bytes[byte],
        sign @ 8..12 => (bytes[2 * (sign - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    };
    u32::from_le_bytes((selectors as u32).to_le_bytes().map(pick)).into()
}

fn multiply_add_signed(a: u64, b: u64, c: u64) -> (u64, bool) {
    let sum = i128::from(signed(a, 32) * signed(b, 32)) + i128::from(c as i64);
    (sum as u64, sum >> 64 & 1 != 0)
}

pub const ROWS: &[Row] = &[
    value("V_MOV_B16 V_MOV_B32 V_MOV_B64 V_MOV_B64_PSEUDO", |a, _, _| a).bitwise(),
    value("AV_MOV_B32_IMM_PSEUDO AV_MOV_B64_IMM_PSEUDO", |a, _, _| a).bitwise(),
    value("V_ACCVGPR_READ_B32 V_ACCVGPR_WRITE_B32 V_ACCVGPR_MOV_B32", |a, _, _| a).bitwise(),
    value("V_CNDMASK_B16 V_CNDMASK_B32 V_CNDMASK_B64_PSEUDO", |a, b, bit| if bit != 0 { b } else { a })
        .bitwise()
        .with_lane_mask(),
    // Sums and products.
    value("V_ADD_U32 V_ADD_I32 V_ADD_U64 V_ADD_U64_PSEUDO", |a, b, _| a.wrapping_add(b)).upward(),
    value("V_SUB_U32 V_SUB_I32 V_SUB_U64 V_SUB_U64_PSEUDO", |a, b, _| a.wrapping_sub(b)).upward(),
    value("V_SUBREV_U32", |a, b, _| b.wrapping_sub(a)).upward(),
    flagged("V_ADD_CO_U32 V_ADDC_U32", add_with_carry).upward().with_lane_mask(),
    flagged("V_SUB_CO_U32 V_SUBB_U32", subtract_with_borrow).upward().with_lane_mask(),
    flagged("V_SUBREV_CO_U32 V_SUBBREV_U32", |a, b, c| subtract_with_borrow(b, a, c))
        .upward()
        .with_lane_mask(),
    value("V_ADD3_U32", |a, b, c| a + b + c).upward(),
    value("V_XAD_U32", |a, b, c| (a ^ b) + c).upward(),
    value("V_LSHL_ADD_U32", |a, b, c| (a << (b & 31)) + c),
    value("V_LSHL_ADD_U64", |a, b, c| (a << (b & 7)).wrapping_add(c)),
    value("V_ADD_LSHL_U32", |a, b, c| (a + b) << (c & 31)),
    value("V_MUL_LO_U32 V_MUL_U64", |a, b, _| a.wrapping_mul(b)).upward(),
    value("V_MUL_HI_U32", |a, b, _| (a * b) >> 32),
    value("V_MUL_HI_I32", |a, b, _| ((signed(a, 32) * signed(b, 32)) >> 32) as u64),
    value("V_MUL_U32_U24 V_MAD_U32_U24", |a, b, c| (a & 0xff_ffff) * (b & 0xff_ffff) + c).upward(),
    value("V_MUL_I32_I24 V_MAD_I32_I24", |a, b, c| (signed(a, 24) * signed(b, 24) + c as i64) as u64)
        .upward(),
    value("V_MUL_HI_U32_U24", |a, b, _| ((a & 0xff_ffff) * (b & 0xff_ffff)) >> 32),
    value("V_MUL_HI_I32_I24", |a, b, _| ((signed(a, 24) * signed(b, 24)) >> 32) as u64),
    value("V_MAD_U32 V_MAD_NC_U64_U32", |a, b, c| (a * b).wrapping_add(c)).upward(),
    value("V_MAD_NC_I64_I32", |a, b, c| ((signed(a, 32) * signed(b, 32)) as u64).wrapping_add(c)).upward(),
    flagged("V_MAD_U64_U32", |a, b, c| (a * b).overflowing_add(c)).upward(),
    flagged("V_MAD_I64_I32", multiply_add_signed).upward(),
    value("V_MIN_U32", |a, b, _| a.min(b)),
    value("V_MAX_U32", |a, b, _| a.max(b)),
    value("V_MIN_I32", |a, b, _| (a as i32).min(b as i32) as u64),
    value("V_MAX_I32", |a, b, _| (a as i32).max(b as i32) as u64),
    value("V_MIN3_I32", |a, b, c| (a as i32).min(b as i32).min(c as i32) as u64),
    value("V_MAX3_I32", |a, b, c| (a as i32).max(b as i32).max(c as i32) as u64),
    value("V_MIN3_U32", |a, b, c| a.min(b).min(c)),
    value("V_MAX3_U32", |a, b, c| a.max(b).max(c)),
    value("V_MED3_U32", |a, b, c| c.clamp(a.min(b), a.max(b))),
    value("V_MED3_I32", |a, b, c| {
        (c as i32).clamp((a as i32).min(b as i32), (a as i32).max(b as i32)) as u64
    }),
    value("V_MINMAX_U32", |a, b, c| a.min(b).max(c)),
    value("V_MAXMIN_U32", |a, b, c| a.max(b).min(c)),
    value("V_MINMAX_I32", |a, b, c| (a as i32).min(b as i32).max(c as i32) as u64),
    value("V_MAXMIN_I32", |a, b, c| (a as i32).max(b as i32).min(c as i32) as u64),
    value("V_SAD_U32", |a, b, c| a.abs_diff(b) + c),
    // Logic.
    value("V_NOT_B32", |a, _, _| !a).bitwise(),
    value("V_AND_B32 V_AND_OR_B32", |a, b, c| a & b | c).bitwise(),
    value("V_OR_B32 V_OR3_B32", |a, b, c| a | b | c).bitwise(),
    value("V_XOR_B32 V_XOR3_B32", |a, b, c| a ^ b ^ c).bitwise(),
    value("V_XNOR_B32", |a, b, _| !(a ^ b)).bitwise(),
    value("V_BFI_B32", |a, b, c| a & b | !a & c).bitwise(),
    // Shifts and bit fields.
    value("V_LSHL_B32 V_LSHL_OR_B32", |a, b, c| a << (b & 31) | c).steered_by(1),
    value("V_LSHLREV_B32", |a, b, _| b << (a & 31)).steered_by(0),
    value("V_LSHLREV_B64", |a, b, _| b << (a & 63)).steered_by(0),
    value("V_LSHRREV_B32", |a, b, _| b >> (a & 31)).steered_by(0),
    value("V_LSHRREV_B64", |a, b, _| b >> (a & 63)).steered_by(0),
    value("V_ASHRREV_I32", |a, b, _| (signed(b, 32) >> (a & 31)) as u64).steered_by(0),
    value("V_ASHRREV_I64", |a, b, _| (b as i64 >> (a & 63)) as u64).steered_by(0),
    value("V_ALIGNBIT_B32", |a, b, c| (a << 32 | b) >> (c & 31)).steered_by(2),
    value("V_PERM_B32", permute).steered_by(2),
    value("V_BFE_U32", |a, b, c| bit_field(a.into(), b & 31, c & 31, false)).steered_by(1),
    value("V_BFE_I32", |a, b, c| bit_field((a as i32).into(), b & 31, c & 31, true)).steered_by(1),
    value("V_BFM_B32", |a, b, _| ((1 << (a & 31)) - 1) << (b & 31)),
    value("V_BFREV_B32", |a, _, _| (a as u32).reverse_bits().into()).bitwise(),
    // Counting bits.
    value("V_BCNT_U32_B32", |a, b, _| u64::from(a.count_ones()) + b),
    value("V_FFBL_B32", |a, _, _| found_at(a.trailing_zeros(), 32)),
    value("V_FFBH_U32", |a, _, _| found_at((a as u32).leading_zeros(), 32)),
    value("V_FFBH_I32", |a, _, _| found_at((a as i32 ^ a as i32 >> 31).leading_zeros(), 32)),
];
