//! Occupancy and register budgets of one function, by the rules of the target's release of LLVM.
//!
//! Occupancy is the least of what each resource allows. What does not depend on registers is worked
//! out once, so that a query is a few table reads and divisions.

use bevy_ecs::resource::Resource;

use super::allocatable::{WaveRange, allocatable, uses_flat_scratch};
use super::{CallingConvention, KernelAttributes, RegisterBudget, RegisterCounts, Release, Target};

/// What keeps a kernel from one more wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limiter {
    /// Every wave slot is taken.
    Hardware,
    /// SGPRs.
    Sgpr,
    /// Vector registers, most of them VGPRs.
    Vgpr,
    /// Vector registers, most of them AGPRs.
    Agpr,
    /// LDS.
    Lds,
    /// No further whole work-group fits.
    WorkGroupSize,
    /// The upper bound in `amdgpu-waves-per-eu`.
    WavesPerEu,
}

impl Limiter {
    /// The name in snake case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Sgpr => "sgpr",
            Self::Vgpr => "vgpr",
            Self::Agpr => "agpr",
            Self::Lds => "lds",
            Self::WorkGroupSize => "work_group_size",
            Self::WavesPerEu => "waves_per_eu",
        }
    }
}

/// How many waves run on a SIMD at once, and why not more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Occupancy {
    /// Waves per SIMD.
    pub waves: u32,
    /// The tightest bound. Registers are named only when fewer of them would help.
    pub limited_by: Limiter,
}

impl Occupancy {
    #[inline]
    fn bound(self, waves: u32, limited_by: Limiter) -> Self {
        if waves < self.waves { Self { waves, limited_by } } else { self }
    }
}

/// The register budgets and occupancy of one function on one target.
#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    target: Target,
    /// The most that LLVM's scheduler records.
    scheduler_ceiling: u32,
    ceiling: Occupancy,
    special_sgprs: u32,
    spill_limit: RegisterBudget,
}

/// The range of work-group sizes. LLVM ignores an impossible request.
fn work_group_sizes(target: Target, attributes: &KernelAttributes) -> (u32, u32) {
    let default = match attributes.calling_convention {
        CallingConvention::PixelShader | CallingConvention::GeometryStage => target.wave_size(),
        _ => target.max_work_group_size(),
    };
    let possible =
        |&(least, most): &(u32, u32)| 1 <= least && least <= most && most <= target.max_work_group_size();
    let (least, most) = attributes.flat_work_group_size.filter(possible).unwrap_or((1, default));
    // LLVM 19 looks at the largest work-group alone.
    (if target.release() < Release::Llvm20 { most } else { least }, most)
}

/// The waves that llc aims for. The largest work-group must fit, and a request that does not allow
/// for it, or that LDS rules out, is ignored whole.
fn wave_range(target: Target, attributes: &KernelAttributes, sizes: (u32, u32)) -> WaveRange {
    let most = match target.release() < Release::Llvm21 {
        // There, a kernel that LDS holds down gets no more registers for that.
        true => target.max_waves(),
        false => target.waves_with_work_groups(sizes, attributes.lds_bytes),
    };
    let least = sizes.1.div_ceil(target.wave_size()).div_ceil(target.simds()).min(most);
    let (from, to) = attributes.waves_per_eu.unwrap_or((least, None));
    let to = to.unwrap_or(target.max_waves());
    if (least..=most).contains(&from) && (from..=target.max_waves()).contains(&to) {
        WaveRange { least: from, most: to.min(most) }
    } else {
        WaveRange { least, most }
    }
}

impl Limits {
    /// The limits that llc applies to a function with these attributes.
    pub fn new(target: Target, attributes: &KernelAttributes) -> Self {
        let sizes = work_group_sizes(target, attributes);
        let aim = wave_range(target, attributes, sizes);
        // llc enforces an upper bound by asking for more registers than the kernel uses. Granules can
        // make that overshoot or fall short.
        let padded = target
            .waves_with_sgprs(target.min_sgprs(aim.most))
            .min(target.waves_with_vgprs(target.min_vgprs(aim.most)));
        let all_lds = attributes.lds_bytes.saturating_add(attributes.dynamic_lds_bytes);
        let unpadded = Occupancy { waves: target.max_waves(), limited_by: Limiter::Hardware }
            .bound(target.waves_with_work_groups(sizes, 0), Limiter::WorkGroupSize)
            .bound(target.waves_with_work_groups(sizes, all_lds), Limiter::Lds);
        let known_to_llc = target.waves_with_work_groups(sizes, attributes.lds_bytes);
        let by_request = aim.most < known_to_llc;
        Self {
            target,
            scheduler_ceiling: aim.most.min(known_to_llc),
            ceiling: unpadded
                .bound(padded, if by_request { Limiter::WavesPerEu } else { unpadded.limited_by }),
            special_sgprs: target.special_sgprs(uses_flat_scratch(target, attributes)),
            spill_limit: allocatable(target, attributes, aim),
        }
    }

    /// The target that these limits are for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The occupancy with the fewest registers: the bound from the hardware, LDS (static and dynamic),
    /// work-group size and `amdgpu-waves-per-eu`.
    #[inline]
    pub fn max_waves(&self) -> u32 {
        self.ceiling.waves
    }

    /// The registers that llc's allocator may use. Beyond them it spills.
    #[inline]
    pub fn spill_limit(&self) -> RegisterBudget {
        self.spill_limit
    }

    /// The most registers that leave room for `waves` waves, within the spill limit.
    /// More than [`max_waves`](Self::max_waves) count as that many.
    pub fn budget(&self, waves: u32) -> RegisterBudget {
        let (room, limit) = (self.room_for(waves.min(self.max_waves())), self.spill_limit);
        RegisterBudget {
            sgpr: room.sgpr.min(limit.sgpr),
            vgpr: room.vgpr.min(limit.vgpr),
            agpr: room.agpr.min(limit.agpr),
            vector: room.vector.min(limit.vector),
            unified: limit.unified,
        }
    }

    /// See [`RegisterBudget::vector_registers`].
    #[inline]
    pub fn vector_registers(&self, counts: RegisterCounts) -> u32 {
        self.spill_limit.vector_registers(counts)
    }

    /// The occupancy that llc reports for code that uses these registers and `vcc`, lowered by any
    /// dynamic LDS. Counts above the spill limit are taken as they are, though llc would spill instead.
    #[inline]
    pub fn occupancy(&self, counts: RegisterCounts) -> Occupancy {
        let vector = if counts.agpr > counts.vgpr { Limiter::Agpr } else { Limiter::Vgpr };
        self.ceiling.bound(self.target.waves_with_vgprs(self.vector_registers(counts)), vector).bound(
            self.target.waves_with_sgprs(counts.sgpr.saturating_add(self.special_sgprs)),
            Limiter::Sgpr,
        )
    }

    /// The `occupancy:` that LLVM's scheduler records for this peak pressure. It leaves out the extra
    /// SGPRs and dynamic LDS, and takes the bound in `amdgpu-waves-per-eu` as written.
    pub fn scheduler_occupancy(&self, counts: RegisterCounts) -> u32 {
        let by_vectors = self.target.waves_with_vgprs(self.vector_registers(counts));
        self.scheduler_ceiling.min(by_vectors).min(self.target.waves_with_sgprs(counts.sgpr))
    }

    /// How many registers must go for a higher occupancy, or `None` if no number would give it.
    pub fn registers_to_next_wave(&self, counts: RegisterCounts) -> Option<RegisterCounts> {
        let next = self.occupancy(counts).waves + 1;
        (next <= self.max_waves()).then(|| self.room_for(next).excess(counts))
    }

    /// The inverse of [`occupancy`](Self::occupancy), whatever the allocator may use.
    fn room_for(&self, waves: u32) -> RegisterBudget {
        let target = self.target;
        let vector = target.max_vgprs(waves);
        // LLVM's limits for the allocator are coarser than its occupancy steps, so search the steps.
        let fits = |&count: &u32| target.waves_with_sgprs(count + self.special_sgprs) >= waves;
        let sgpr = (0..=target.addressable_sgprs(1)).rev().find(fits).unwrap_or(0);
        RegisterBudget { sgpr, vgpr: vector, agpr: vector, vector, unified: self.spill_limit.unified }
    }
}
