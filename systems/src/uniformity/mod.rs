//! Uniformity: which reads give all active lanes the same value. The function must be in SSA form.
//!
//! A value differs between lanes if its instruction tells lanes apart, or reads a value that differs. It
//! also does where lanes meet that got it at different times or on different paths: after a divergent loop,
//! and at the join of a divergent branch. One rule covers both. A read is uniform only if the lanes that run
//! it are among those that ran the definition together, which the lane sets tell.
//!
//! Before the SGPR fix-up, a scalar register may stand for a vector value. Such a register is followed as
//! if it were in VGPRs, and so is `$scc`.

mod lane_sets;
mod rules;
mod solver;

use bevy_ecs::prelude::*;
use wavelift_components::target::{CallingConvention, KernelAttributes, Target};
use wavelift_components::{BlockId, InstructionId, Instructions, VirtualReg};

use self::lane_sets::{LaneSet, LaneSets};
pub(crate) use self::rules::REARRANGING;
use crate::changes::ChangeLog;
use crate::cost::Tuning;
use crate::derived::Derived;
use crate::flow::FlowGraph;
use crate::uses::{DefUse, Use};

/// How far the lanes' values may be apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The wave has one value, whichever lanes are on.
    #[default]
    Scalar,
    /// Each lane has a value of its own, and those of the active lanes are equal.
    Uniform,
    /// The values of the active lanes may differ.
    Divergent,
}

/// What is known of a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Facts {
    level: Level,
    /// Whether, as a lane mask, it may have different bits for the active lanes.
    is_mixed_mask: bool,
}

impl Facts {
    const UNKNOWN: Self = Self { level: Level::Divergent, is_mixed_mask: true };

    fn join(self, other: Self) -> Self {
        Self { level: self.level.max(other.level), is_mixed_mask: self.is_mixed_mask | other.is_mixed_mask }
    }

    /// What is left of it for lanes that did not all write it together.
    fn among_other_lanes(self) -> Self {
        Self {
            level: if self.level == Level::Scalar { Level::Scalar } else { Level::Divergent },
            ..Self::UNKNOWN
        }
    }
}

/// A register's value, and the lanes that wrote it.
#[derive(Clone, Copy, Debug, Default)]
struct Definition {
    facts: Facts,
    lanes: Option<LaneSet>,
}

/// Which reads are uniform. What is newer than the analysis counts as divergent.
#[derive(Resource, Clone, Debug, Default)]
pub struct Uniformity {
    lanes: LaneSets,
    definitions: Vec<Definition>,
}

/// Keeps the [`Uniformity`] up to date. It is made anew after any edit, in linear time.
pub fn find_uniformity(
    (graph, uses, instructions): (Res<FlowGraph>, Res<DefUse>, Instructions),
    (target, attributes, tuning): (Res<Target>, Res<KernelAttributes>, Res<Tuning>),
    mut log: ResMut<ChangeLog>,
    mut uniformity: Derived<Uniformity>,
) {
    let is_edited = log.read::<Uniformity>().is_none_or(|changes| !changes.is_empty());
    if is_edited || uniformity.is_stale(&[graph.last_changed(), tuning.last_changed()]) {
        let lanes = LaneSets::of(&graph, instructions.order(), &uses, tuning.sgpr_copies.copy_depth);
        let has_helpers = attributes.calling_convention == CallingConvention::PixelShader;
        uniformity.set(solver::solve(lanes, &instructions, &uses, *target, has_helpers));
    }
}

impl Uniformity {
    /// The level of an operand that names a virtual register. A PHI reads at the end of the operand's block.
    pub fn level(&self, uses: &DefUse, read: Use) -> Level {
        let reg = uses.operand(read.user, read.index).and_then(|named| named.register()?.virtual_reg());
        reg.map_or(Level::Divergent, |reg| self.facts(reg, self.lanes.of_read(uses, read)).level)
    }

    /// Whether the first lane of `reg` may be read before the terminators of `block` on behalf of `user`: it is
    /// uniform there, and each lane that runs `user` is active there. The definition must dominate the end of
    /// `block`, and that must dominate `user`.
    pub fn can_read_ahead(&self, reg: VirtualReg, block: BlockId, user: InstructionId) -> bool {
        let there = self.lanes.at_end(block);
        self.facts(reg, there).level != Level::Divergent && self.lanes.includes(there, self.lanes.at(user))
    }

    fn facts(&self, reg: VirtualReg, readers: Option<LaneSet>) -> Facts {
        match self.definitions.get(reg.index()) {
            Some(definition) if self.lanes.includes(definition.lanes, readers) => definition.facts,
            Some(definition) => definition.facts.among_other_lanes(),
            None => Facts::UNKNOWN,
        }
    }
}
