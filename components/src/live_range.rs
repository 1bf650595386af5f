//! Live ranges.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::VirtualReg;
use crate::target::LaneMask;

/// A region's place in the order that analyses use: each region comes before those that it leads to,
/// but for the edges that close loops, and each loop's regions lie together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegionId(pub u32);

impl RegionId {
    /// For indexing arrays with an entry for each region.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// What one region does with one register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneUse {
    /// Lanes read before the region writes them.
    pub exposed: LaneMask,
    /// Lanes that lose the value they came in with.
    pub cleared: LaneMask,
    /// Lanes that leave with a value written here.
    pub written: LaneMask,
    /// Lanes that a PHI in the next block reads.
    pub read_at_exit: LaneMask,
}

/// The lanes of a register that are live at the ends of a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiveLanes {
    /// On entry.
    pub entry: LaneMask,
    /// On exit.
    pub exit: LaneMask,
}

/// Consecutive regions with the same live lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The first region.
    pub first: RegionId,
    /// The last.
    pub last: RegionId,
    /// What is live in each.
    pub lanes: LiveLanes,
}

/// Where a register that crosses regions is live. A lane is live where it may have been written and
/// may yet be read.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveRange {
    /// The register.
    pub reg: VirtualReg,
    /// The regions that name it, in order.
    pub uses: SmallVec<[(RegionId, LaneUse); 2]>,
    /// Where it is live, in order.
    pub segments: SmallVec<[Segment; 3]>,
}

impl LiveRange {
    /// The lanes that are live at the ends of a region.
    pub fn lanes_at(&self, region: RegionId) -> LiveLanes {
        let segment = self.segments.get(self.segments.partition_point(|segment| segment.last < region));
        segment
            .filter(|segment| segment.first <= region)
            .map_or_else(LiveLanes::default, |segment| segment.lanes)
    }
}
