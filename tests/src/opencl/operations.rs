//! What expressions are made of: each operation in OpenCL C and in Rust.
//!
//! Every one is defined for all inputs, and floating point is exact. A NaN's bits and the sign of a minimum's
//! zero, which may differ between right builds, never reach an integer.

use super::syntax::Type::{self, Bool as B, Double as D, Float as F, Uint as U, Ulong as L};

pub struct Operation {
    pub result: Type,
    pub inputs: &'static [Type],
    /// `$0`, `$1` and `$2` stand for the inputs.
    pub text: &'static str,
    /// On bits. The result is cut to its type's width.
    pub evaluate: fn(u64, u64, u64) -> u64,
}

const fn row(
    result: Type,
    inputs: &'static [Type],
    text: &'static str,
    evaluate: fn(u64, u64, u64) -> u64,
) -> Operation {
    Operation { result, inputs, text, evaluate }
}

fn int(bits: u64) -> i64 {
    (bits as i32).into()
}

fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn of_float(number: f32) -> u64 {
    number.to_bits().into()
}

fn double(bits: u64) -> f64 {
    f64::from_bits(bits)
}

pub static ADD: Operation = row(U, &[U, U], "$0 + $1", |a, b, _| a + b);
pub static MULTIPLY: Operation = row(U, &[U, U], "$0 * $1", |a, b, _| a * b);
pub static AND: Operation = row(U, &[U, U], "$0 & $1", |a, b, _| a & b);
pub static XOR: Operation = row(U, &[U, U], "$0 ^ $1", |a, b, _| a ^ b);
pub static SHIFT_RIGHT: Operation = row(U, &[U, U], "$0 >> ($1 & 31)", |a, b, _| a >> (b & 31));

/// For each type but `uint`, a way to make it from two `uint`s.
pub static FROM_UINTS: [Operation; 4] = [
    row(B, &[U, U], "$0 < $1", |a, b, _| (a < b).into()),
    row(L, &[U, U], "(ulong)$0 << 32 | $1", |a, b, _| a << 32 | b),
    row(F, &[U, U], "(float)(int)($0 ^ $1) * 0x1p-30f", |a, b, _| {
        of_float((a ^ b) as i32 as f32 / (1 << 30) as f32)
    }),
    row(D, &[U, U], "(double)($0 + $1) * 0x1p-31", |a, b, _| {
        (f64::from((a + b) as u32) / (1u64 << 31) as f64).to_bits()
    }),
];

/// For each type but `uint`, a `uint` that depends on all of its bits.
pub static TO_UINT: [Operation; 4] = [
    row(U, &[B], "$0 ? 0x51u : 7u", |a, _, _| if a != 0 { 0x51 } else { 7 }),
    row(U, &[L], "fold($0)", |a, _, _| a ^ a >> 32),
    row(U, &[F], "float_bits($0)", |a, _, _| if float(a).is_nan() { 1 } else { a }),
    row(U, &[D], "double_bits($0)", |a, _, _| if double(a).is_nan() { 1 } else { a ^ a >> 32 }),
];

/// Ways to work a new value into a variable without losing what it held.
pub static UPDATES: [Operation; 8] = [
    row(U, &[U, U], "$0 + $1", |a, b, _| a + b),
    row(U, &[U, U], "$0 ^ $1", |a, b, _| a ^ b),
    row(U, &[U, U], "$1 - $0", |a, b, _| b.wrapping_sub(a)),
    row(B, &[B, B], "$0 != $1", |a, b, _| a ^ b),
    row(L, &[L, L], "$0 + $1", |a, b, _| a.wrapping_add(b)),
    row(L, &[L, L], "$0 ^ $1", |a, b, _| a ^ b),
    row(F, &[F, F], "__builtin_fmaf($0, 0.5f, $1)", |a, b, _| of_float(float(a).mul_add(0.5, float(b)))),
    row(D, &[D, D], "$1 - $0", |a, b, _| (double(b) - double(a)).to_bits()),
];

pub static ARITHMETIC: &[Operation] = &[
    row(U, &[U, U], "$0 + $1", |a, b, _| a + b),
    row(U, &[U, U], "$0 - $1", |a, b, _| a.wrapping_sub(b)),
    row(U, &[U, U], "$0 * $1", |a, b, _| a * b),
    row(U, &[U, U], "$0 & $1", |a, b, _| a & b),
    row(U, &[U, U], "$0 | ~$1", |a, b, _| a | !b),
    row(U, &[U, U], "$0 ^ $1", |a, b, _| a ^ b),
    row(U, &[U, U, U], "$0 * $1 + $2", |a, b, c| a * b + c),
    row(U, &[U, U, U], "($0 & 0xffffff) * ($1 >> 8) + $2", |a, b, c| (a & 0xff_ffff) * (b >> 8) + c),
    row(U, &[U, U], "$0 << ($1 & 31)", |a, b, _| a << (b & 31)),
    row(U, &[U, U], "$0 >> ($1 & 31)", |a, b, _| a >> (b & 31)),
    row(U, &[U, U], "(int)$0 >> ($1 & 31)", |a, b, _| (int(a) >> (b & 31)) as u64),
    row(U, &[U, U], "($0 << 3) + $1", |a, b, _| (a << 3) + b),
    row(U, &[U, U], "__builtin_rotateleft32($0, $1)", |a, b, _| (a as u32).rotate_left(b as u32).into()),
    row(U, &[U, U], "(ulong)$0 * $1 >> 32", |a, b, _| (a * b) >> 32),
    row(U, &[U, U], "(long)(int)$0 * (int)$1 >> 32", |a, b, _| ((int(a) * int(b)) >> 32) as u64),
    row(U, &[U, U], "$0 / ($1 >> 19 | 1)", |a, b, _| a / (b >> 19 | 1)),
    row(U, &[U], "$0 % 1021", |a, _, _| a % 1021),
    row(U, &[U, U], "__builtin_elementwise_min($0, $1)", |a, b, _| a.min(b)),
    row(U, &[U, U], "__builtin_elementwise_max((int)$0, (int)$1)", |a, b, _| int(a).max(int(b)) as u64),
    row(U, &[U], "__builtin_popcount($0)", |a, _, _| a.count_ones().into()),
    row(U, &[U], "__builtin_clz($0 | 1)", |a, _, _| (a as u32 | 1).leading_zeros().into()),
    row(U, &[U], "__builtin_bitreverse32($0)", |a, _, _| (a as u32).reverse_bits().into()),
    row(U, &[U], "__builtin_bswap32($0)", |a, _, _| (a as u32).swap_bytes().into()),
    row(U, &[U], "$0 >> 7 & 0x7ff", |a, _, _| a >> 7 & 0x7ff),
    row(U, &[U, U], "(char)($0 >> 8) + $1", |a, b, _| (i64::from((a >> 8) as i8) + b as i64) as u64),
    row(U, &[U, U], "(ushort)($0 * ($1 >> 16))", |a, b, _| (a * (b >> 16)) & 0xffff),
    row(U, &[U, U], "$0 << 16 | $1 & 0xffff", |a, b, _| a << 16 | b & 0xffff),
    row(U, &[B, U, U], "$0 ? $1 : $2", |a, b, c| if a != 0 { b } else { c }),
    row(U, &[U, B], "$0 + $1", |a, b, _| a + b),
    row(U, &[L], "$0 >> 32", |a, _, _| a >> 32),
    row(U, &[L], "$0 >> 13", |a, _, _| a >> 13),
    row(U, &[F], "float_to_int($0 * 1024.0f)", |a, _, _| {
        Some(float(a) * 1024.0).filter(|number| number.abs() < 1e9).map_or(0, |number| number as i32 as u64)
    }),
    row(B, &[U, U], "$0 < $1", |a, b, _| (a < b).into()),
    row(B, &[U, U], "(int)$0 >= (int)$1", |a, b, _| (int(a) >= int(b)).into()),
    row(B, &[U], "($0 & 16) != 0", |a, _, _| (a & 16 != 0).into()),
    row(B, &[U, U], "($0 & 3) != ($1 & 3)", |a, b, _| (a & 3 != b & 3).into()),
    row(B, &[L, L], "$0 > $1", |a, b, _| (a > b).into()),
    row(B, &[F, F], "$0 < $1", |a, b, _| (float(a) < float(b)).into()),
    row(B, &[B, B], "$0 && !$1", |a, b, _| a & !b),
    row(B, &[B, B], "$0 || $1", |a, b, _| a | b),
    row(L, &[L, L], "$0 - $1", |a, b, _| a.wrapping_sub(b)),
    row(L, &[L, L], "$0 * $1", |a, b, _| a.wrapping_mul(b)),
    row(L, &[L, L], "$0 & ~$1", |a, b, _| a & !b),
    row(L, &[U, U, L], "(ulong)$0 * $1 + $2", |a, b, c| (a * b).wrapping_add(c)),
    row(L, &[L, U], "$0 << ($1 & 63)", |a, b, _| a << (b & 63)),
    row(L, &[L, U], "(long)$0 >> ($1 & 63)", |a, b, _| (a as i64 >> (b & 63)) as u64),
    row(L, &[U], "(long)(int)$0", |a, _, _| int(a) as u64),
    row(L, &[B, L, L], "$0 ? $1 : $2", |a, b, c| if a != 0 { b } else { c }),
    row(F, &[F, F], "$0 + $1", |a, b, _| of_float(float(a) + float(b))),
    row(F, &[F, F], "$0 - __builtin_fabsf($1)", |a, b, _| of_float(float(a) - float(b).abs())),
    row(F, &[F, F], "$0 * -$1", |a, b, _| of_float(float(a) * -float(b))),
    row(F, &[F, F, F], "__builtin_fmaf($0, $1, $2)", |a, b, c| {
        of_float(float(a).mul_add(float(b), float(c)))
    }),
    row(F, &[F, F], "__builtin_fmaf($0, 0.7f, $1)", |a, b, _| of_float(float(a).mul_add(0.7, float(b)))),
    row(F, &[F, F], "__builtin_fminf($0, $1) + 0.0f", |a, b, _| of_float(float(a).min(float(b)) + 0.0)),
    row(F, &[B, F, F], "$0 ? $1 : $2", |a, b, c| if a != 0 { b } else { c }),
    row(F, &[D], "$0", |a, _, _| of_float(double(a) as f32)),
    row(D, &[D, D], "$0 * $1", |a, b, _| (double(a) * double(b)).to_bits()),
    row(D, &[D, D, D], "__builtin_fma($0, $1, $2)", |a, b, c| {
        double(a).mul_add(double(b), double(c)).to_bits()
    }),
    row(D, &[F], "$0", |a, _, _| f64::from(float(a)).to_bits()),
];

/// Inline assembly on VGPRs: plain, tied, early-clobber, and through an AGPR where there are any.
pub static VECTOR_ASSEMBLY: [Operation; 4] = [
    row(
        U,
        &[U, U],
        r#"({ uint r; __asm("v_xor_b32 %0, %1, %2" : "=v"(r) : "v"($0), "v"($1)); r; })"#,
        |a, b, _| a ^ b,
    ),
    row(
        U,
        &[U, U],
        r#"({ uint r = $0; __asm("v_mul_lo_u32 %0, %0, %1" : "+v"(r) : "v"($1)); r; })"#,
        |a, b, _| a * b,
    ),
    row(
        U,
        &[U, U],
        r#"({ uint r; __asm volatile("v_not_b32 %0, %1\nv_min_u32 %0, %0, %2" : "=&v"(r) : "v"($0), "v"($1)); r; })"#,
        |a, b, _| (a ^ 0xffff_ffff).min(b),
    ),
    row(U, &[U], "through_agpr($0)", |a, _, _| a),
];

/// Inline assembly whose first input is in an SGPR. The second is in a VGPR.
pub static MIXED_ASSEMBLY: Operation = row(
    U,
    &[U, U],
    r#"({ uint r; __asm("v_xor_b32 %0, %1, %2" : "=v"(r) : "s"($0), "v"($1)); r; })"#,
    |a, b, _| a ^ b,
);

/// Inline assembly on SGPRs, which changes `$scc`.
pub static SCALAR_ASSEMBLY: Operation = row(
    U,
    &[U, U],
    r#"({ uint r; __asm("s_add_u32 %0, %1, %2" : "=s"(r) : "s"($0), "s"($1) : "scc"); r; })"#,
    |a, b, _| a + b,
);
