//! True semantics of arithmetic opcodes, as tables. To add some, write a file of [`Row`]s and list it
//! in `TABLES`.
//!
//! A row names opcodes without their encoding (`_e32`, `_e64`, `_t16` and so on), and gives a function
//! of up to three inputs: the sources in order, then any implicit `$scc` or `$vcc`. Inputs come
//! zero-extended from their operand's width, with `neg`, `abs` and `op_sel` applied; the value is cut to
//! its register's width. The flag goes to every further result: `$scc`, `$vcc` or a lane mask. With
//! output modifiers, SDWA, DPP, packing or clamping other than an unsigned sum's or difference's, an instruction is hashed instead.

mod compare;
mod double;
mod float;
mod narrow;
mod scalar;
mod vector;

use std::sync::LazyLock;

use ahash::AHashMap;
use wavelift::components::target::Opcode;

pub use compare::Comparison;

const TABLES: &[&[Row]] = &[double::ROWS, float::ROWS, narrow::ROWS, scalar::ROWS, vector::ROWS];

const ENCODINGS: [&str; 10] =
    ["vgprcd", "e32", "e64", "term", "t16", "fake16", "opsel", "pseudo", "gfx9", "gfx11"];

/// What an opcode computes.
#[derive(Clone, Copy)]
pub enum Function {
    /// A value. Any further result is poison.
    Value(fn(u64, u64, u64) -> u64),
    /// A value, and whether it is not zero.
    NonZero(fn(u64, u64, u64) -> u64),
    /// A value and a flag.
    Flagged(fn(u64, u64, u64) -> (u64, bool)),
    /// Only a flag.
    Test(fn(u64, u64, u64) -> bool),
    /// Only a flag, from comparing two inputs.
    Compare(Comparison),
}

/// Which bits of the value a poison bit of an input spoils.
#[derive(Clone, Copy)]
pub enum Spread {
    /// All.
    Everywhere,
    /// Its own place and all above, as in a sum.
    Upward,
    /// Those that it reaches, in an operation that only moves and combines single bits.
    Bitwise {
        /// The input that says where bits go, and must be free of poison.
        control: Option<usize>,
    },
}

/// The meaning of some opcodes.
#[derive(Clone, Copy)]
pub struct Row {
    /// Their names, with spaces between.
    pub names: &'static str,
    /// What they compute.
    pub function: Function,
    /// Where poison goes.
    pub spread: Spread,
    /// Whether a vector opcode's third input is a lane mask, of which each lane gets its own bit.
    pub reads_lane_mask: bool,
}

/// A row for [`Function::Value`].
pub const fn value(names: &'static str, function: fn(u64, u64, u64) -> u64) -> Row {
    Row::new(names, Function::Value(function))
}

/// A row for [`Function::NonZero`].
pub const fn non_zero(names: &'static str, function: fn(u64, u64, u64) -> u64) -> Row {
    Row::new(names, Function::NonZero(function))
}

/// A row for [`Function::Flagged`].
pub const fn flagged(names: &'static str, function: fn(u64, u64, u64) -> (u64, bool)) -> Row {
    Row::new(names, Function::Flagged(function))
}

/// A row for [`Function::Test`].
pub const fn test(names: &'static str, function: fn(u64, u64, u64) -> bool) -> Row {
    Row::new(names, Function::Test(function))
}

impl Row {
    const fn new(names: &'static str, function: Function) -> Self {
        Self { names, function, spread: Spread::Everywhere, reads_lane_mask: false }
    }

    /// With [`Spread::Upward`].
    pub const fn upward(self) -> Self {
        Self { spread: Spread::Upward, ..self }
    }

    /// With [`Spread::Bitwise`].
    pub const fn bitwise(self) -> Self {
        Self { spread: Spread::Bitwise { control: None }, ..self }
    }

    /// With [`Spread::Bitwise`], under the control of one input.
    pub const fn steered_by(self, input: usize) -> Self {
        Self { spread: Spread::Bitwise { control: Some(input) }, ..self }
    }

    /// With a lane mask as the third input.
    pub const fn with_lane_mask(self) -> Self {
        Self { reads_lane_mask: true, ..self }
    }
}

impl Function {
    /// The value within `width`, and the flag if there is one.
    #[inline]
    pub(super) fn apply(self, [a, b, c]: [u64; 3], width: u64) -> (u64, Option<bool>) {
        match self {
            Self::Value(function) => (function(a, b, c) & width, None),
            Self::NonZero(function) => {
                let value = function(a, b, c) & width;
                (value, Some(value != 0))
            }
            Self::Flagged(function) => {
                let (value, flag) = function(a, b, c);
                (value & width, Some(flag))
            }
            Self::Test(function) => (0, Some(function(a, b, c))),
            Self::Compare(comparison) => (0, Some(comparison.holds(a, b))),
        }
    }
}

/// The rows of all tables.
pub fn rows() -> impl Iterator<Item = &'static Row> {
    TABLES.iter().copied().flatten()
}

/// An opcode's name without its encoding.
pub fn base_name(opcode: Opcode) -> &'static str {
    let mut name = opcode.name();
    while let Some((start, _)) = name.rsplit_once('_').filter(|(_, last)| ENCODINGS.contains(last)) {
        name = start;
    }
    name
}

/// The row for a [`base_name`].
pub fn row_for(name: &str) -> Option<Row> {
    static BY_NAME: LazyLock<AHashMap<&str, &Row>> = LazyLock::new(|| {
        rows().flat_map(|row| row.names.split_whitespace().map(move |name| (name, row))).collect()
    });
    let comparison = || Some(Row::new("", Function::Compare(Comparison::named(name)?)));
    BY_NAME.get(name).map(|&&row| row).or_else(comparison)
}

/// The row for a [`base_name`] with its `clamp` bit set.
pub fn clamped_row_for(name: &str) -> Option<Row> {
    const CLAMPED: [Row; 3] = [
        value("V_SUBREV_U32", |a, b, _| (b as u32).saturating_sub(a as u32).into()),
        value("V_ADD_U32", |a, b, _| (a as u32).saturating_add(b as u32).into()),
        value("V_SUB_U32", |a, b, _| (a as u32).saturating_sub(b as u32).into()),
    ];
    CLAMPED.into_iter().find(|row| row.names == name)
}

/// The lowest `bits` bits as a signed number.
pub const fn signed(value: u64, bits: u32) -> i64 {
    (value as i64) << (64 - bits) >> (64 - bits)
}

/// `width` bits of `value` from `offset` up. Above the value, its sign repeats.
pub const fn bit_field(value: i128, offset: u64, width: u64, is_signed: bool) -> u64 {
    let field = (value >> offset) as u64;
    match width {
        0 => 0,
        64.. => field,
        _ if is_signed => signed(field, width as u32) as u64,
        _ => field & ((1 << width) - 1),
    }
}

/// A 32-bit sum and its carry.
pub const fn add_with_carry(a: u64, b: u64, carry: u64) -> (u64, bool) {
    let sum = a as u32 as u64 + b as u32 as u64 + (carry != 0) as u64;
    (sum, sum >> 32 != 0)
}

/// A 32-bit difference and its borrow.
pub const fn subtract_with_borrow(a: u64, b: u64, borrow: u64) -> (u64, bool) {
    (a as u32 as u64).overflowing_sub(b as u32 as u64 + (borrow != 0) as u64)
}

/// A count of leading or trailing bits, or all ones if it ran through all `bits`.
pub const fn found_at(count: u32, bits: u32) -> u64 {
    if count >= bits { u64::MAX } else { count as u64 }
}
