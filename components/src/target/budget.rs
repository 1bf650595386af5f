//! Numbers of registers: those in use, and those allowed.

use super::hardware::AGPR_OFFSET_GRANULE;

/// 32-bit registers in use, by file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegisterCounts {
    /// SGPRs, without those behind `vcc`, `flat_scratch` and `xnack_mask`.
    pub sgpr: u32,
    /// Architectural VGPRs.
    pub vgpr: u32,
    /// AGPRs.
    pub agpr: u32,
}

/// The most 32-bit registers that may be in use at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegisterBudget {
    /// SGPRs.
    pub sgpr: u32,
    /// Architectural VGPRs.
    pub vgpr: u32,
    /// AGPRs.
    pub agpr: u32,
    /// The bound on [`vector_registers`](Self::vector_registers).
    pub vector: u32,
    /// Whether VGPRs and AGPRs are cut from one file.
    pub unified: bool,
}

impl RegisterBudget {
    /// The vector registers that a wave is charged for. In a unified file the AGPRs follow the VGPRs
    /// at an aligned offset. Separate files are allocated alike, so the larger count decides.
    #[inline]
    pub fn vector_registers(&self, counts: RegisterCounts) -> u32 {
        if self.unified && counts.agpr > 0 {
            counts
                .vgpr
                .div_ceil(AGPR_OFFSET_GRANULE)
                .saturating_mul(AGPR_OFFSET_GRANULE)
                .saturating_add(counts.agpr)
        } else {
            counts.vgpr.max(counts.agpr)
        }
    }

    /// Whether `counts` keeps every bound.
    #[inline]
    pub fn fits(&self, counts: RegisterCounts) -> bool {
        counts.sgpr <= self.sgpr
            && counts.vgpr <= self.vgpr
            && counts.agpr <= self.agpr
            && self.vector_registers(counts) <= self.vector
    }

    /// How many registers must go for `counts` to fit. Where either vector file would do, VGPRs go first.
    pub fn excess(&self, counts: RegisterCounts) -> RegisterCounts {
        let agpr = counts.agpr.min(self.agpr).min(self.vector);
        let room = if self.unified && agpr > 0 {
            (self.vector - agpr) / AGPR_OFFSET_GRANULE * AGPR_OFFSET_GRANULE
        } else {
            self.vector
        };
        RegisterCounts {
            sgpr: counts.sgpr.saturating_sub(self.sgpr),
            vgpr: counts.vgpr.saturating_sub(self.vgpr.min(room)),
            agpr: counts.agpr - agpr,
        }
    }
}
