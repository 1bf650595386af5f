//! The releases of LLVM whose MIR the tables describe.

use std::fmt;

/// A major release of LLVM. A fork counts as the release that it is nearest to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Release {
    Llvm19,
    Llvm20,
    Llvm21,
    #[default]
    Llvm22,
    Llvm23,
    Llvm24,
}

impl Release {
    /// Every release, oldest first.
    pub const ALL: [Self; 6] =
        [Self::Llvm19, Self::Llvm20, Self::Llvm21, Self::Llvm22, Self::Llvm23, Self::Llvm24];

    /// The major version number.
    pub const fn number(self) -> u32 {
        19 + self as u32
    }

    /// The release of this major version number.
    pub fn numbered(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|release| release.number() == number)
    }

    /// Whether a set from the tables holds this release.
    #[inline]
    pub(super) const fn is_in(self, set: u8) -> bool {
        set >> self as u8 & 1 != 0
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LLVM {}", self.number())
    }
}
