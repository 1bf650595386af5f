//! Double precision, with the conventions of [`float`](super::float).

use super::float::{from_single, single};
use super::{Row, value};

fn double(bits: u64) -> f64 {
    f64::from_bits(bits)
}

fn from_double(number: f64) -> u64 {
    if number.is_nan() { 0x7ff8 << 48 } else { number.to_bits() }
}

/// Scales in steps, since the power of two itself may be out of range.
fn scale(number: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
    match exponent {
        1024.. => scale(number * power(1023), exponent.min(3000) - 1023),
        ..-1022 => scale(number * power(-969), exponent.max(-3000) + 969),
        _ => number * power(exponent),
    }
}

pub const ROWS: &[Row] = &[
    value("V_ADD_F64", |a, b, _| from_double(double(a) + double(b))),
    value("V_MUL_F64", |a, b, _| from_double(double(a) * double(b))),
    value("V_FMA_F64 V_FMAC_F64", |a, b, c| from_double(double(a).mul_add(double(b), double(c)))),
    value("V_LDEXP_F64", |a, b, _| from_double(scale(double(a), b as i32))),
    value("V_LDEXP_F32", |a, b, _| from_single(scale(single(a).into(), b as i32) as f32)),
    value("V_CVT_F64_F32", |a, _, _| from_double(single(a).into())),
    value("V_CVT_F32_F64", |a, _, _| from_single(double(a) as f32)),
    value("V_CVT_F64_I32", |a, _, _| from_double((a as i32).into())),
    value("V_CVT_F64_U32", |a, _, _| from_double((a as u32).into())),
    value("V_CVT_I32_F64", |a, _, _| double(a) as i32 as u64),
    value("V_CVT_U32_F64", |a, _, _| (double(a) as u32).into()),
];
