//! The floating-point opcodes that both units have, rounding to nearest and keeping denormals.
//!
//! Every NaN result is the same quiet one. The transcendentals are the host's, where the GPU's are
//! approximations.

use half::f16;

use super::{Row, value};

pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub fn from_single(number: f32) -> u64 {
    if number.is_nan() { 0x7fc0_0000 } else { number.to_bits().into() }
}

fn half(bits: u64) -> f32 {
    f16::from_bits(bits as u16).to_f32()
}

fn from_half(number: impl Into<f64>) -> u64 {
    let number = number.into();
    if number.is_nan() { 0x7e00 } else { f16::from_f64(number).to_bits().into() }
}

fn half_toward_zero(number: f32) -> u64 {
    let nearest = from_half(number);
    nearest - u64::from(half(nearest).abs() > number.abs())
}

/// The lesser or the greater, with -0 below +0. A NaN wins if `propagates`, and else loses.
fn extreme(a: f32, b: f32, is_greater: bool, propagates: bool) -> f32 {
    let takes_first = match (a.is_nan(), b.is_nan()) {
        (false, false) => a.total_cmp(&b).is_gt() == is_greater,
        (first, _) => first == propagates,
    };
    if takes_first { a } else { b }
}

pub const ROWS: &[Row] = &[
    value("S_ADD_F32 V_ADD_F32", |a, b, _| from_single(single(a) + single(b))),
    value("S_SUB_F32 V_SUB_F32", |a, b, _| from_single(single(a) - single(b))),
    value("V_SUBREV_F32", |a, b, _| from_single(single(b) - single(a))),
    value("S_MUL_F32 V_MUL_F32", |a, b, _| from_single(single(a) * single(b))),
    // The constant of an FMAMK stands between its sources, and that of an FMAAK after them.
    value("S_FMAC_F32 S_FMAMK_F32 S_FMAAK_F32 V_FMA_F32 V_FMAC_F32 V_FMAMK_F32 V_FMAAK_F32", |a, b, c| {
        from_single(single(a).mul_add(single(b), single(c)))
    }),
    // These round the product too.
    value("V_MAD_F32 V_MAC_F32", |a, b, c| from_single(single(a) * single(b) + single(c))),
    value("S_MIN_F32 V_MIN_F32", |a, b, _| from_single(extreme(single(a), single(b), false, false))),
    value("S_MAX_F32 V_MAX_F32", |a, b, _| from_single(extreme(single(a), single(b), true, false))),
    value("V_MIN3_F32", |a, b, c| {
        from_single(extreme(extreme(single(a), single(b), false, false), single(c), false, false))
    }),
    value("S_MINIMUM_F32 V_MINIMUM_F32", |a, b, _| from_single(extreme(single(a), single(b), false, true))),
    value("S_MAXIMUM_F32 V_MAXIMUM_F32", |a, b, _| from_single(extreme(single(a), single(b), true, true))),
    value("S_CEIL_F32 V_CEIL_F32", |a, _, _| from_single(single(a).ceil())),
    value("S_FLOOR_F32 V_FLOOR_F32", |a, _, _| from_single(single(a).floor())),
    value("S_TRUNC_F32 V_TRUNC_F32", |a, _, _| from_single(single(a).trunc())),
    value("S_RNDNE_F32 V_RNDNE_F32", |a, _, _| from_single(single(a).round_ties_even())),
    value("V_S_EXP_F32 V_EXP_F32", |a, _, _| from_single(single(a).exp2())),
    value("V_S_LOG_F32 V_LOG_F32", |a, _, _| from_single(single(a).log2())),
    value("V_S_RCP_F32 V_RCP_F32 V_RCP_IFLAG_F32", |a, _, _| from_single(single(a).recip())),
    value("V_S_RSQ_F32 V_RSQ_F32", |a, _, _| from_single(single(a).sqrt().recip())),
    value("V_S_SQRT_F32 V_SQRT_F32", |a, _, _| from_single(single(a).sqrt())),
    // Half precision.
    value("S_ADD_F16 V_ADD_F16", |a, b, _| from_half(f64::from(half(a)) + f64::from(half(b)))),
    value("S_SUB_F16 V_SUB_F16", |a, b, _| from_half(f64::from(half(a)) - f64::from(half(b)))),
    value("V_SUBREV_F16", |a, b, _| from_half(f64::from(half(b)) - f64::from(half(a)))),
    value("S_MUL_F16 V_MUL_F16", |a, b, _| from_half(half(a) * half(b))),
    value("S_FMAC_F16 V_FMAC_F16", |a, b, c| from_half(f64::from(half(a) * half(b)) + f64::from(half(c)))),
    value("S_MIN_F16 V_MIN_F16", |a, b, _| from_half(extreme(half(a), half(b), false, false))),
    value("S_MAX_F16 V_MAX_F16", |a, b, _| from_half(extreme(half(a), half(b), true, false))),
    value("S_MINIMUM_F16 V_MINIMUM_F16", |a, b, _| from_half(extreme(half(a), half(b), false, true))),
    value("S_MAXIMUM_F16 V_MAXIMUM_F16", |a, b, _| from_half(extreme(half(a), half(b), true, true))),
    value("S_CEIL_F16 V_CEIL_F16", |a, _, _| from_half(half(a).ceil())),
    value("S_FLOOR_F16 V_FLOOR_F16", |a, _, _| from_half(half(a).floor())),
    value("S_TRUNC_F16 V_TRUNC_F16", |a, _, _| from_half(half(a).trunc())),
    value("S_RNDNE_F16 V_RNDNE_F16", |a, _, _| from_half(half(a).round_ties_even())),
    value("V_S_EXP_F16 V_EXP_F16", |a, _, _| from_half(half(a).exp2())),
    value("V_S_LOG_F16 V_LOG_F16", |a, _, _| from_half(half(a).log2())),
    value("V_S_RCP_F16 V_RCP_F16", |a, _, _| from_half(half(a).recip())),
    value("V_S_RSQ_F16 V_RSQ_F16", |a, _, _| from_half(half(a).sqrt().recip())),
    value("V_S_SQRT_F16 V_SQRT_F16", |a, _, _| from_half(half(a).sqrt())),
    // Conversions. Those to integers saturate and take a NaN to zero, as Rust's do.
    value("S_CVT_F32_I32 V_CVT_F32_I32", |a, _, _| from_single(a as i32 as f32)),
    value("S_CVT_F32_U32 V_CVT_F32_U32", |a, _, _| from_single(a as u32 as f32)),
    value("V_CVT_F32_UBYTE0", |a, _, _| from_single((a as u8).into())),
    value("V_CVT_F32_UBYTE1", |a, _, _| from_single(((a >> 8) as u8).into())),
    value("V_CVT_F32_UBYTE2", |a, _, _| from_single(((a >> 16) as u8).into())),
    value("V_CVT_F32_UBYTE3", |a, _, _| from_single(((a >> 24) as u8).into())),
    value("S_CVT_I32_F32 V_CVT_I32_F32", |a, _, _| single(a) as i32 as u64),
    value("S_CVT_U32_F32 V_CVT_U32_F32", |a, _, _| (single(a) as u32).into()),
    value("S_CVT_F16_F32 V_CVT_F16_F32", |a, _, _| from_half(single(a))),
    value("S_CVT_F32_F16 V_CVT_F32_F16", |a, _, _| from_single(half(a))),
    value("S_CVT_HI_F32_F16", |a, _, _| from_single(half(a >> 16))),
    value("S_CVT_PK_RTZ_F16_F32 V_CVT_PKRTZ_F16_F32", |a, b, _| {
        half_toward_zero(single(a)) | half_toward_zero(single(b)) << 16
    }),
];
