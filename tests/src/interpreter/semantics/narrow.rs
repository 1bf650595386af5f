//! Integer opcodes of the vector unit on 16 bits. Their packed forms use the same rows.

use super::{Row, signed, value};

const fn half(number: u64) -> u64 {
    number & 0xffff
}

pub const ROWS: &[Row] = &[
    value("V_ADD_U16 V_ADD_I16 V_ADD_NC_U16", |a, b, _| half(a + b)).upward(),
    value("V_SUB_U16 V_SUB_I16 V_SUB_NC_U16", |a, b, _| half(a.wrapping_sub(b))).upward(),
    value("V_SUBREV_U16", |a, b, _| half(b.wrapping_sub(a))).upward(),
    value("V_MUL_LO_U16 V_MAD_U16 V_MAD_I16", |a, b, c| half(a * b + c)).upward(),
    value("V_MAD_U32_U16", |a, b, c| a * b + c).upward(),
    value("V_MAD_I32_I16", |a, b, c| (signed(a, 16) * signed(b, 16) + c as i64) as u64).upward(),
    value("V_MIN_U16", |a, b, _| a.min(b)),
    value("V_MAX_U16", |a, b, _| a.max(b)),
    value("V_MIN_I16", |a, b, _| half(signed(a, 16).min(signed(b, 16)) as u64)),
    value("V_MAX_I16", |a, b, _| half(signed(a, 16).max(signed(b, 16)) as u64)),
    value("V_NOT_B16", |a, _, _| half(!a)).bitwise(),
    value("V_AND_B16", |a, b, _| a & b).bitwise(),
    value("V_OR_B16", |a, b, _| a | b).bitwise(),
    value("V_XOR_B16", |a, b, _| a ^ b).bitwise(),
    value("V_LSHLREV_B16", |a, b, _| half(b << (a & 15))).steered_by(0),
    value("V_LSHRREV_B16", |a, b, _| b >> (a & 15)).steered_by(0),
    value("V_ASHRREV_I16", |a, b, _| half((signed(b, 16) >> (a & 15)) as u64)).steered_by(0),
    value("V_CVT_U32_U16", |a, _, _| half(a)).bitwise(),
    value("V_CVT_I32_I16", |a, _, _| signed(a, 16) as u64).bitwise(),
];
