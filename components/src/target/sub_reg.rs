//! Sub-register indices. Each is a run of 16-bit halves, so composing them is arithmetic.

use super::LaneMask;
use super::data::{Column, named_id};

const LANES: Column<8> = Column::named("sub_reg.lanes");
const OFFSET: Column<2> = Column::named("sub_reg.offset");
const BITS: Column<2> = Column::named("sub_reg.bits");
const COVERING: Column<2> = Column::named("sub_reg.covering");

/// Tables by width or offset go from 0 to 1024 bits in steps of 16.
pub(super) const WIDTH_STEPS: usize = 65;

/// A sub-register index, such as `sub0_sub1` or `lo16`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubReg(pub u16);

named_id!(SubReg, "sub_reg");

impl SubReg {
    /// The whole register. Its name is empty, and `named` does not find it.
    pub const NONE: Self = Self(0);

    /// Whether this is [`SubReg::NONE`].
    #[inline]
    pub const fn is_none(self) -> bool {
        self.0 == 0
    }

    /// The lanes that the index selects; all for `NONE`.
    #[inline]
    pub const fn lanes(self) -> LaneMask {
        LaneMask(LANES.get(self.index()))
    }

    /// Where the part starts in its register.
    #[inline]
    pub const fn bit_offset(self) -> u32 {
        OFFSET.get(self.index()) as u32
    }

    /// The width of the part; 0 for `NONE`, whose width is its register's.
    #[inline]
    pub const fn bits(self) -> u32 {
        BITS.get(self.index()) as u32
    }

    /// The index of exactly these bits, if LLVM has one.
    pub fn covering(bit_offset: u32, bits: u32) -> Option<Self> {
        let step = |bits: u32| {
            Some(bits as usize / 16).filter(|&step| bits.is_multiple_of(16) && step < WIDTH_STEPS)
        };
        COVERING.optional(step(bit_offset)? * WIDTH_STEPS + step(bits)?).map(Self)
    }

    /// The index of part `inner` of this part, or `None` if `inner` does not fit in it.
    pub fn compose(self, inner: Self) -> Option<Self> {
        match (self, inner) {
            (Self::NONE, only) | (only, Self::NONE) => Some(only),
            _ if inner.bit_offset() + inner.bits() > self.bits() => None,
            _ => Self::covering(self.bit_offset() + inner.bit_offset(), inner.bits()),
        }
    }
}

/// The [`SubReg`](crate::target::SubReg) of this name, found at compile time. A misspelling fails the build.
#[macro_export]
macro_rules! sub_reg {
    ($name:expr) => {
        const { $crate::target::SubReg::named($name).expect(concat!("unknown sub-register index ", $name)) }
    };
}
