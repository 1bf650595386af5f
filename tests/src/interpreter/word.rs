//! Values whose bits may be poison, and the hash that stands in for unknown functions.

use std::fmt;

/// Up to 64 bits. A poison bit's value is zero.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Word {
    /// The bits that are one.
    pub value: u64,
    /// The bits that are undefined.
    pub poison: u64,
}

/// A mask of the lowest `bits` bits.
pub const fn low_bits(bits: u32) -> u64 {
    if bits >= 64 { u64::MAX } else { (1 << bits) - 1 }
}

impl Word {
    /// Wholly undefined.
    pub const POISON: Self = Self { value: 0, poison: u64::MAX };

    /// Wholly defined.
    pub const fn of(value: u64) -> Self {
        Self { value, poison: 0 }
    }

    pub(super) const fn new(value: u64, poison: u64) -> Self {
        Self { value: value & !poison, poison }
    }

    /// The `bits` bits from `offset` up.
    pub(super) const fn field(self, offset: u32, bits: u32) -> Self {
        Self { value: self.value >> offset & low_bits(bits), poison: self.poison >> offset & low_bits(bits) }
    }

    /// The same with the `bits` bits from `offset` up replaced.
    pub(super) const fn with_field(self, offset: u32, bits: u32, field: Self) -> Self {
        let mask = low_bits(bits) << offset;
        Self {
            value: self.value & !mask | field.value << offset & mask,
            poison: self.poison & !mask | field.poison << offset & mask,
        }
    }

    pub(super) const fn and(self, mask: u64) -> Self {
        Self { value: self.value & mask, poison: self.poison & mask }
    }

    pub(super) const fn or(self, other: Self) -> Self {
        let value = self.value | other.value;
        Self { value, poison: (self.poison | other.poison) & !value }
    }

    /// One bit: whether any bit is set.
    pub(super) const fn any(self) -> Self {
        Self { value: (self.value != 0) as u64, poison: (self.value == 0 && self.poison != 0) as u64 }
    }

    /// The lowest bit in every place.
    pub(super) const fn spread(self) -> Self {
        Self { value: (self.value & 1).wrapping_neg(), poison: (self.poison & 1).wrapping_neg() }
    }

    /// Whether `other` has every bit that is defined here.
    pub(super) const fn allows(self, other: Self) -> bool {
        (self.value ^ other.value | other.poison) & !self.poison == 0
    }

    pub(super) const fn mixed_into(self, hash: u64) -> u64 {
        mix(hash, self.value ^ self.poison.wrapping_mul(0xd6e8_feb8_6659_fd93))
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.poison {
            0 => write!(formatter, "{:#x}", self.value),
            poison => write!(formatter, "{:#x} with poison {poison:#x}", self.value),
        }
    }
}

/// Adds a number to a hash.
pub const fn mix(hash: u64, number: u64) -> u64 {
    let mixed = (hash.rotate_left(23) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ mixed >> 29
}

/// The hash of a name.
pub fn hash_text(text: &str) -> u64 {
    text.bytes().fold(0, |hash, byte| mix(hash, byte.into()))
}

/// The numbers of the set bits.
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(lane)
    })
}
