//! A level of pressure to stay within.

use wavelift_components::target::{Limits, RegisterBudget, RegisterCounts};
use wavelift_components::{File, Pressure};

/// Answers "is this target met?" and "would saving this register help?".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PressureTarget {
    budget: RegisterBudget,
    /// Whether what does not fit one vector file may lie in the other, at the price of copies.
    combines_vector_files: bool,
}

impl PressureTarget {
    /// The most that llc can allocate without spilling.
    pub fn no_spills(limits: &Limits) -> Self {
        Self { budget: limits.spill_limit(), combines_vector_files: false }
    }

    /// The most that leaves room for `waves` waves.
    pub fn occupancy(limits: &Limits, waves: u32) -> Self {
        Self { budget: limits.budget(waves), combines_vector_files: false }
    }

    /// At most this many scalar and vector registers, the latter counted as for occupancy.
    pub fn counts(limits: &Limits, sgprs: u32, vgprs: u32) -> Self {
        let most = limits.spill_limit();
        let (sgpr, vector) = (sgprs.min(most.sgpr), vgprs.min(most.vector));
        let budget =
            RegisterBudget { sgpr, vgpr: vector.min(most.vgpr), agpr: vector.min(most.agpr), vector, ..most };
        Self { budget, combines_vector_files: false }
    }

    /// The same target, where room in one vector file makes up for an excess in the other.
    pub fn combining_vector_files(self) -> Self {
        Self { combines_vector_files: true, ..self }
    }

    /// The bounds.
    pub fn budget(&self) -> RegisterBudget {
        self.budget
    }

    /// How many registers of each file must go. Where either vector file would do, they are VGPRs.
    pub fn excess(&self, pressure: Pressure) -> Pressure {
        self.budget.excess(self.spread(pressure.into())).into()
    }

    /// Whether `pressure` is within the target.
    pub fn is_met(&self, pressure: Pressure) -> bool {
        self.excess(pressure) == Pressure::ZERO
    }

    /// Whether one register less in `file` brings `pressure` closer to the target.
    pub fn saving_helps(&self, pressure: Pressure, file: File) -> bool {
        let excess = self.excess(pressure);
        let shares_room = self.combines_vector_files
            || self.budget.unified && self.budget.vector_registers(pressure.into()) > self.budget.vector;
        let vector_excess = excess[File::Vgpr] + excess[File::Agpr];
        pressure[file] > 0 && (excess[file] > 0 || file != File::Sgpr && shares_room && vector_excess > 0)
    }

    /// A limit for each file that meets the target, given the `peak` that the function has. The AGPRs
    /// get what they need, and the VGPRs the rest.
    pub fn limits(&self, peak: Pressure) -> Pressure {
        let RegisterBudget { sgpr, vgpr, agpr, vector, unified } = self.budget;
        let used = RegisterCounts::from(peak).agpr.min(agpr);
        let vgpr = match (self.combines_vector_files, unified) {
            (true, true) => vector.min(vgpr + agpr) - used.min(vector),
            (true, false) => vgpr + agpr - used,
            (false, _) => vgpr - self.budget.excess(RegisterCounts { sgpr: 0, vgpr, agpr: used }).vgpr,
        };
        RegisterCounts { sgpr, vgpr, agpr: if unified || self.combines_vector_files { used } else { agpr } }
            .into()
    }

    /// Moves what overflows one vector file into the room that the other has.
    fn spread(&self, counts: RegisterCounts) -> RegisterCounts {
        if !self.combines_vector_files {
            return counts;
        }
        let RegisterBudget { vgpr, agpr, .. } = self.budget;
        let to_agprs = counts.vgpr.saturating_sub(vgpr).min(agpr.saturating_sub(counts.agpr));
        let to_vgprs = counts.agpr.saturating_sub(agpr).min(vgpr.saturating_sub(counts.vgpr));
        RegisterCounts {
            vgpr: counts.vgpr + to_vgprs - to_agprs,
            agpr: counts.agpr + to_agprs - to_vgprs,
            ..counts
        }
    }
}
