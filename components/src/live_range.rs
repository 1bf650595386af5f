//! Live ranges.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::target::{LaneMask, RegUnit};
use crate::{ProgramPoint, VirtualReg};

/// A stretch over which the same lanes are live, and none is written anew.
///
/// It lies within one block, or else runs from the entry of one block to the exit of a later one. An end
/// that is not a block's is at an instruction that names or clobbers the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its first point.
    pub start: ProgramPoint,
    /// The point just past it.
    pub end: ProgramPoint,
    /// What is live. It is never empty.
    pub lanes: LaneMask,
}

/// Where a virtual register or a physical unit is live.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveRange {
    /// In order, and without overlaps.
    pub segments: SmallVec<[Segment; 1]>,
}

/// The virtual register of a [`LiveRange`]. A lane is live between a write and a read that may follow.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct OfRegister(pub VirtualReg);

/// The physical unit of a [`LiveRange`]. It always holds something, so it is live wherever a read follows.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct OfUnit(pub RegUnit);
