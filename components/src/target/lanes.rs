//! Sets of 16-bit parts of a register.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

/// LLVM's lane mask: bits `2n` and `2n + 1` are the halves of a register's `n`th dword. Which half is
/// which varies, so take a half's lane from [`SubReg::lanes`](super::SubReg::lanes).
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneMask(pub u64);

impl LaneMask {
    /// No lane.
    pub const NONE: Self = Self(0);
    /// Every lane, including those beyond a register's width.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether some lane is set.
    #[inline]
    pub const fn any(self) -> bool {
        self.0 != 0
    }

    /// Whether no lane is set.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the two share a lane.
    #[inline]
    pub const fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether every lane of `other` is set here.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    /// How many 32-bit registers have a lane set.
    #[inline]
    pub const fn dwords(self) -> u32 {
        ((self.0 | self.0 >> 1) & 0x5555_5555_5555_5555).count_ones()
    }

    /// The first 32-bit register that has a lane set, and the one after the last.
    #[inline]
    pub const fn dword_span(self) -> (u32, u32) {
        (self.0.trailing_zeros() / 2, 32 - self.0.leading_zeros() / 2)
    }

    /// The index of each 32-bit register that has a lane set.
    #[inline]
    pub fn dword_indices(self) -> impl Iterator<Item = usize> {
        let (first, end) = self.dword_span();
        (first as usize..end as usize).filter(move |dword| self.0 >> (2 * dword) & 3 != 0)
    }
}

impl fmt::Debug for LaneMask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LaneMask({:#x})", self.0)
    }
}

impl BitAnd for LaneMask {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for LaneMask {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for LaneMask {
    type Output = Self;
    #[inline]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl BitAndAssign for LaneMask {
    #[inline]
    fn bitand_assign(&mut self, other: Self) {
        self.0 &= other.0;
    }
}

impl BitOrAssign for LaneMask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
