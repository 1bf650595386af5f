//! Register files, and counts of the live registers in each.

use std::fmt;
use std::ops::{Add, AddAssign, Index, IndexMut, Sub, SubAssign};

use crate::target::{Bank, RegClass, RegisterCounts};

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum File {
    /// Scalar registers.
    Sgpr,
    /// Architectural vector registers.
    Vgpr,
    /// Accumulation registers.
    Agpr,
}

impl File {
    /// Every file.
    pub const ALL: [Self; 3] = [Self::Sgpr, Self::Vgpr, Self::Agpr];

    /// The file that a class counts against. Where either vector file would do, llc tries VGPRs first.
    pub const fn of(class: RegClass) -> Self {
        match class.bank() {
            Bank::Sgpr => Self::Sgpr,
            Bank::Agpr => Self::Agpr,
            Bank::Vgpr | Bank::AnyVector | Bank::Mixed => Self::Vgpr,
        }
    }
}

/// A number of 32-bit registers in each file, or a difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
// The fourth number is always zero. It makes each operation one vector instruction.
pub struct Pressure([i32; 4]);

impl Pressure {
    /// No registers.
    pub const ZERO: Self = Self([0; 4]);

    /// These counts.
    pub const fn new(sgpr: i32, vgpr: i32, agpr: i32) -> Self {
        Self([sgpr, vgpr, agpr, 0])
    }

    /// `count` registers of one file.
    #[inline]
    pub fn of(file: File, count: i32) -> Self {
        Self([0, 1, 2, 3].map(|index| if index == file as usize { count } else { 0 }))
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(i32, i32) -> i32) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }

    /// The larger count in each file.
    #[inline]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, i32::max)
    }

    /// The smaller count in each file.
    #[inline]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, i32::min)
    }

    /// Whether no file has more than in `limit`.
    #[inline]
    pub fn fits(self, limit: Self) -> bool {
        self.max(limit) == limit
    }

    /// By how much each file exceeds `limit`.
    #[inline]
    pub fn above(self, limit: Self) -> Self {
        (self - limit).max(Self::ZERO)
    }

    /// The sum of each count times its weight.
    #[inline]
    pub fn weighed(self, weights: Self) -> i32 {
        self.0[0] * weights.0[0] + self.0[1] * weights.0[1] + self.0[2] * weights.0[2]
    }
}

impl fmt::Display for Pressure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [sgpr, vgpr, agpr, _] = self.0;
        write!(out, "s{sgpr} v{vgpr} a{agpr}")
    }
}

impl Add for Pressure {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, |left, right| left + right)
    }
}

impl Sub for Pressure {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |left, right| left - right)
    }
}

impl AddAssign for Pressure {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Pressure {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Index<File> for Pressure {
    type Output = i32;

    #[inline]
    fn index(&self, file: File) -> &i32 {
        &self.0[file as usize]
    }
}

impl IndexMut<File> for Pressure {
    #[inline]
    fn index_mut(&mut self, file: File) -> &mut i32 {
        &mut self.0[file as usize]
    }
}

impl From<Pressure> for RegisterCounts {
    fn from(pressure: Pressure) -> Self {
        let [sgpr, vgpr, agpr] = File::ALL.map(|file| pressure[file].max(0).unsigned_abs());
        Self { sgpr, vgpr, agpr }
    }
}

impl From<RegisterCounts> for Pressure {
    fn from(counts: RegisterCounts) -> Self {
        let signed = |count: u32| count.try_into().unwrap_or(i32::MAX);
        Self::new(signed(counts.sgpr), signed(counts.vgpr), signed(counts.agpr))
    }
}
