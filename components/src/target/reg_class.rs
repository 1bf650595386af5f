//! Register classes.

use super::data::{Column, Maps, has_bit, named_id};
use super::{LaneMask, PhysReg, Release, SubReg};

const BANK: Column<1> = Column::named("class.bank");
const RELEASES: Column<1> = Column::named("class.releases");
const BITS: Column<2> = Column::named("class.bits");
const LANES: Column<8> = Column::named("class.lanes");
const DISJOINT: Column<1> = Column::named("class.disjoint");
const ALLOCATABLE: Column<1> = Column::named("class.allocatable");
const SUBCLASSES: Column<1> = Column::named("class.subclasses");
const PART: Maps = Maps::named("class.part");
const SUPPORTING: Maps = Maps::named("class.supporting");
const MEMBERSHIP: Column<2> = Column::named("reg.membership");
const MEMBERSHIP_CLASSES: Column<1> = Column::named("membership.classes");

/// The register files that a class draws on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bank {
    /// Scalar registers.
    Sgpr,
    /// Architectural vector registers.
    Vgpr,
    /// Accumulation registers.
    Agpr,
    /// Either vector file, as the allocator chooses: the `av_*` classes.
    AnyVector,
    /// Scalar or vector (`vs_*`), or none of the files.
    Mixed,
}

impl Bank {
    /// Whether registers of this bank always hold a value per lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(self, Self::Vgpr | Self::Agpr | Self::AnyVector)
    }
}

/// A register class, such as `vgpr_32`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegClass(pub u16);

named_id!(RegClass, "class");

impl RegClass {
    /// The files that the class draws on.
    #[inline]
    pub const fn bank(self) -> Bank {
        [Bank::Sgpr, Bank::Vgpr, Bank::Agpr, Bank::AnyVector, Bank::Mixed][BANK.get(self.index()) as usize]
    }

    /// The width of a member; 1 for `vreg_1`.
    #[inline]
    pub const fn bits(self) -> u32 {
        BITS.get(self.index()) as u32
    }

    /// The lanes of a whole member.
    #[inline]
    pub const fn lanes(self) -> LaneMask {
        LaneMask(LANES.get(self.index()))
    }

    /// Whether members have parts that do not overlap. LLVM tracks liveness by lane only then.
    #[inline]
    pub const fn has_disjoint_sub_regs(self) -> bool {
        DISJOINT.get(self.index()) != 0
    }

    /// Whether a virtual register may have this class.
    #[inline]
    pub const fn is_allocatable(self) -> bool {
        ALLOCATABLE.get(self.index()) != 0
    }

    /// Whether a virtual register may have this class in the MIR of `release`.
    #[inline]
    pub const fn is_in(self, release: Release) -> bool {
        self.is_allocatable() && release.is_in(RELEASES.get(self.index()))
    }

    /// Whether `register` is a member.
    #[inline]
    pub fn contains(self, register: PhysReg) -> bool {
        has_bit(MEMBERSHIP_CLASSES.bit_set(MEMBERSHIP.get(register.index()).into(), Self::COUNT), self.0)
    }

    /// Whether `other` is this class or a subclass of it.
    #[inline]
    pub fn has_subclass(self, other: Self) -> bool {
        has_bit(self.subclasses(), other.0)
    }

    /// The largest class within both.
    pub fn common_subclass(self, other: Self) -> Option<Self> {
        if self == other {
            return Some(self);
        }
        // LLVM numbers a class before its subclasses.
        let common = self.subclasses().iter().zip(other.subclasses()).map(|(ours, theirs)| ours & theirs);
        let (byte, bits) = common.enumerate().find(|&(_, bits)| bits != 0)?;
        Some(Self(byte as u16 * 8 + bits.trailing_zeros() as u16))
    }

    /// The class of the members' parts at `index`; the class itself for [`SubReg::NONE`].
    pub fn sub_reg_class(self, index: SubReg) -> Option<Self> {
        if index.is_none() { Some(self) } else { PART.get(self.index(), index.0).map(Self) }
    }

    /// The largest subclass in which every member has a part at `index`.
    pub fn subclass_supporting(self, index: SubReg) -> Option<Self> {
        if index.is_none() { Some(self) } else { SUPPORTING.get(self.index(), index.0).map(Self) }
    }

    /// Whether every member has a part at `index`.
    pub fn supports(self, index: SubReg) -> bool {
        self.subclass_supporting(index) == Some(self)
    }

    fn subclasses(self) -> &'static [u8] {
        SUBCLASSES.bit_set(self.index(), Self::COUNT)
    }
}

/// The [`RegClass`](crate::target::RegClass) of this name, found at compile time. A misspelling fails the build.
#[macro_export]
macro_rules! reg_class {
    ($name:expr) => {
        const { $crate::target::RegClass::named($name).expect(concat!("unknown register class ", $name)) }
    };
}
