//! Where physical vector registers lie. Both files are one row of 16-bit halves, the VGPRs first.

use std::sync::LazyLock;

use wavelift_components::target::{Bank, PhysReg};

use crate::check::snapshot::{Kind, StepOperand};

pub(super) const FIRST_AGPR_HALF: u32 = 2 * 1024;
pub(super) const HALF_COUNT: u32 = FIRST_AGPR_HALF + 2 * 256;
/// One word more than the halves need, so that any place lies within two.
const WORDS: usize = HALF_COUNT as usize / 64 + 1;

/// A run of at most 64 halves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub first: u32,
    pub count: u32,
}

impl Place {
    /// `None` unless `reg` is a vector register.
    #[inline]
    pub fn of(reg: PhysReg) -> Option<Self> {
        static PLACES: LazyLock<Vec<(u16, u8)>> =
            LazyLock::new(|| PhysReg::all().map(|reg| Place::work_out(reg).unwrap_or_default()).collect());
        let (first, count) = PLACES[reg.index()];
        (count != 0).then_some(Self { first: first.into(), count: count.into() })
    }

    fn work_out(reg: PhysReg) -> Option<(u16, u8)> {
        let file = match reg.bank() {
            Bank::Vgpr => 0,
            Bank::Agpr => FIRST_AGPR_HALF,
            _ => return None,
        };
        let is_high = reg.bits() == 16 && reg.name().ends_with("hi16");
        Some(((file + 2 * reg.hardware_index()? + u32::from(is_high)) as u16, (reg.bits() / 16) as u8))
    }

    /// The place of an operand that is a physical vector register.
    #[inline]
    pub fn named_by(slot: &StepOperand) -> Option<Self> {
        Self::of(slot.physical()?)
    }

    #[inline]
    pub fn end(self) -> u32 {
        self.first + self.count
    }

    #[inline]
    pub fn is_agpr(self) -> bool {
        self.first >= FIRST_AGPR_HALF
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.first < other.end() && other.first < self.end()
    }

    /// The word of a [`Halves`] in which it starts, and its bits in that word and the next.
    #[inline]
    fn bits(self) -> (usize, [u64; 2]) {
        let bits = ((1u128 << self.count) - 1) << (self.first % 64);
        (self.first as usize / 64, [bits as u64, (bits >> 64) as u64])
    }
}

/// How many halves an operand has, if it is a vector register.
#[inline]
pub(super) fn vector_halves(slot: &StepOperand) -> Option<u32> {
    match slot.kind {
        Kind::Vector => Some(slot.lanes.into()),
        _ => Place::named_by(slot).map(|place| place.count),
    }
}

/// The 32-bit register that holds a half, as MIR writes it.
pub(super) fn spell_half(half: u32) -> String {
    match half.checked_sub(FIRST_AGPR_HALF) {
        Some(half) => format!("$agpr{}", half / 2),
        None => format!("$vgpr{}", half / 2),
    }
}

/// A set of halves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Halves([u64; WORDS]);

impl Halves {
    pub const NONE: Self = Self([0; WORDS]);

    #[inline]
    pub fn insert(&mut self, place: Place) {
        let (word, bits) = place.bits();
        self.0[word] |= bits[0];
        self.0[word + 1] |= bits[1];
    }

    #[inline]
    pub fn remove(&mut self, place: Place) {
        let (word, bits) = place.bits();
        self.0[word] &= !bits[0];
        self.0[word + 1] &= !bits[1];
    }

    /// Adds what `excepted` lacks of a place.
    #[inline]
    pub fn insert_except(&mut self, place: Place, excepted: &Self) {
        let (word, bits) = place.bits();
        self.0[word] |= bits[0] & !excepted.0[word];
        self.0[word + 1] |= bits[1] & !excepted.0[word + 1];
    }

    #[inline]
    pub fn meets(&self, place: Place) -> bool {
        let (word, bits) = place.bits();
        self.0[word] & bits[0] | self.0[word + 1] & bits[1] != 0
    }

    #[inline]
    pub fn covers(&self, place: Place) -> bool {
        let (word, bits) = place.bits();
        !self.0[word] & bits[0] | !self.0[word + 1] & bits[1] == 0
    }

    #[inline]
    pub fn combine(&mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, &theirs)| *ours = operation(*ours, theirs));
    }

    /// The set as runs, each within one word.
    pub fn runs(&self) -> impl Iterator<Item = Place> {
        self.0.iter().zip(0..).filter(|(bits, _)| **bits != 0).flat_map(|(&bits, word)| {
            let mut bits = u128::from(bits);
            std::iter::from_fn(move || {
                let first = (bits != 0).then(|| bits.trailing_zeros())?;
                let count = (bits >> first).trailing_ones();
                bits &= u128::MAX << (first + count);
                Some(Place { first: 64 * word + first, count })
            })
        })
    }
}
