//! Running the analyses that are stale.
//!
//! Each analysis is an ordinary system, which redoes only what has changed. They are in a schedule of their
//! own, so that a pass can edit and look again:
//!
//! ```text
//! FlowGraph ─▶ Dominators ─▶ Loops ─▶ BlockOrder, Frequencies
//! DefUse ─┬▶ Positions, Uniformity
//!         ├▶ LiveRange ──┐
//!         └▶ RegionCode ─┴▶ RegionLiveness ─▶ Values, Peak ─▶ Dag
//! ```

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;

use crate::changes::ChangeLog;
use crate::uses::DefUse;
use crate::{dag, edit, flow, liveness, points, pressure, region, uniformity};

/// The schedules of analyses. Each includes those before it, but for [`Self::Uniformity`], which none includes.
#[derive(ScheduleLabel, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Analyses {
    /// The control-flow graph, dominators and loops.
    ControlFlow,
    /// The index of uses, and which values are the same in all lanes. For SSA form only.
    Uniformity,
    /// The index of uses, the order of program points, and the live ranges of physical units.
    PhysicalLiveness,
    /// Frequencies, limits, positions, and the live ranges of virtual registers.
    Liveness,
    /// All the others.
    All,
}

impl Analyses {
    /// Brings these analyses up to date with the edits made so far.
    pub fn refresh(self, world: &mut World) {
        if world.try_run_schedule(self).is_err() {
            world.add_schedule(self.schedule());
            world.run_schedule(self);
        }
    }

    fn schedule(self) -> Schedule {
        let mut systems = (flow::build_flow_graph, flow::find_dominators, flow::find_loops).chain();
        if self == Self::Uniformity {
            systems = (systems, edit::index_uses, uniformity::find_uniformity).chain();
        }
        if self >= Self::PhysicalLiveness {
            systems = (systems, edit::index_uses, points::order_blocks, liveness::update_unit_ranges).chain();
        }
        if self >= Self::Liveness {
            let function = (flow::estimate_frequencies, pressure::find_limits);
            systems =
                (systems, function.chain(), points::number_points, liveness::update_live_ranges).chain();
        }
        if self >= Self::All {
            let regions =
                (region::gather_regions, region::find_waterfall_heads, region::update_region_liveness)
                    .chain();
            systems = (systems, regions, pressure::track_pressure, dag::build_dags).chain();
        }
        let mut schedule = Schedule::new(self);
        schedule.add_systems(systems);
        schedule
    }
}

/// Has regions begin with empty, stale results of all their analyses. Otherwise each new result moves all regions
/// to another table, and the tables that they leave keep their size.
pub fn share_one_region_table(world: &mut World) {
    // These fail only in a world that has had regions or this call already.
    _ = world.try_register_required_components::<region::Region, region::RegionLiveness>();
    _ = world.try_register_required_components::<region::Region, pressure::Values>();
    _ = world.try_register_required_components::<region::Region, dag::Dag>();
}

/// Brings every analysis up to date, for passes that edit and look again.
pub fn refresh(world: &mut World) {
    Analyses::All.refresh(world);
}

/// As [`refresh`], and also notices what other systems have changed without an editor. Each stage begins with
/// this, so that a system of the user's own can stand between any two.
pub fn catch_up(world: &mut World) {
    edit::notice_edits(world);
    refresh(world);
}

/// Frees the index of uses, the uniformity and the live ranges, unless a rollback may want them. They come
/// back on demand.
pub fn drop_index(world: &mut World) {
    if !crate::checkpoint::is_open(world) {
        world.remove_resource::<DefUse>();
        world.remove_resource::<uniformity::Uniformity>();
        liveness::forget(world);
        world.resource_mut::<ChangeLog>().invalidate();
    }
}
