//! Comparisons, whose meaning is spelt out in their names: `V_CMP_LT_I32`, `S_CMPK_LG_U32`.

use std::cmp::Ordering;

use super::signed;
use crate::interpreter::word::low_bits;

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each relation, as the outcomes for which it holds. An `N` before one negates it.
const RELATIONS: [(&str, u8); 12] = [
    ("F", 0),
    ("LT", LESS),
    ("EQ", EQUAL),
    ("LE", LESS | EQUAL),
    ("GT", GREATER),
    ("LG", LESS | GREATER),
    ("NE", LESS | GREATER),
    ("GE", GREATER | EQUAL),
    ("O", LESS | EQUAL | GREATER),
    ("U", UNORDERED),
    ("T", u8::MAX),
    ("TRU", u8::MAX),
];

#[derive(Clone, Copy)]
enum Number {
    Unsigned,
    Signed,
    Float,
}

/// A comparison of two numbers.
#[derive(Clone, Copy)]
pub struct Comparison {
    outcomes: u8,
    number: Number,
    bits: u32,
    /// The width of the second operand, which is 16 in `S_CMPK_*`.
    second_bits: u32,
}

impl Comparison {
    pub(super) fn named(name: &str) -> Option<Self> {
        let ["S" | "V", family @ ("CMP" | "CMPK" | "CMPX"), relation, kind] =
            name.split('_').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let find = |wanted| RELATIONS.iter().find(|(name, _)| *name == wanted).map(|&(_, outcomes)| outcomes);
        let outcomes = find(relation).or_else(|| Some(!find(relation.strip_prefix('N')?)?))?;
        let (number, bits) = match kind.split_at_checked(1)? {
            ("U", bits) => (Number::Unsigned, bits),
            ("I", bits) => (Number::Signed, bits),
            ("F", bits) => (Number::Float, bits),
            _ => return None,
        };
        let bits = bits.parse().ok()?;
        Some(Self { outcomes, number, bits, second_bits: if family == "CMPK" { 16 } else { bits } })
    }

    pub(super) fn holds(self, a: u64, b: u64) -> bool {
        let outcome = match self.key(a, self.bits).zip(self.key(b, self.second_bits)).map(|(a, b)| a.cmp(&b))
        {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        self.outcomes & outcome != 0
    }

    /// An integer that orders as the number does; `None` for a NaN.
    fn key(self, value: u64, bits: u32) -> Option<i128> {
        match self.number {
            Number::Unsigned => Some((value & low_bits(bits)).into()),
            Number::Signed => Some(signed(value, bits).into()),
            Number::Float => {
                let infinity = match bits {
                    16 => 0x7c00,
                    32 => f32::INFINITY.to_bits().into(),
                    _ => f64::INFINITY.to_bits(),
                };
                let magnitude = value & low_bits(bits - 1);
                let sign = if signed(value, bits) < 0 { -1 } else { 1 };
                (magnitude <= infinity).then(|| sign * i128::from(magnitude))
            }
        }
    }
}
