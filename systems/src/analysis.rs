//! Keeping the analyses of regions up to date.
//!
//! Each analysis is a component of its region, and is stale when a component that it was derived from
//! has a newer change tick. Each system redoes only what is stale:
//!
//! ```text
//! Body ─▶ RegionCode ─▶ LiveRange ─▶ RegionLiveness ─▶ Values ─▶ Dag
//!           └─▶ Order ─────────────────────────────────┴─▶ Peak
//! ```

use bevy_ecs::prelude::*;
use wavelift_components::Body;

use crate::region::{Order, RegionMap};
use crate::{dag, liveness, pressure, region};

/// Brings every analysis of every region up to date, for passes that edit and look again.
pub fn refresh(world: &mut World) {
    region::gather_regions(world);
    liveness::update_liveness(world);
    pressure::track_pressure(world);
    dag::build_dags(world);
}

/// Notices what other systems have edited, and refreshes the analyses if there is anything. Returns whether
/// there was. Each stage begins with this, so that a system of the user's own can stand between any two.
pub fn catch_up(world: &mut World) -> bool {
    region::notice_edits(world);
    let mut regions = world.query::<(Ref<Body>, Option<Ref<Order>>)>();
    let is_stale = regions
        .iter(world)
        .any(|(body, order)| order.is_none_or(|order| body.is_changed_after(order.last_changed())));
    if is_stale {
        refresh(world);
    }
    is_stale
}

/// The regions whose `Source` has changed since their `Derived` was made.
pub(crate) fn stale_regions<Source: Component, Derived: Component>(world: &mut World) -> Vec<Entity> {
    let mut pairs = world.query::<(Ref<Source>, Ref<Derived>)>();
    let pairs = pairs.query(world);
    let is_stale = |&region: &Entity| {
        pairs.get(region).is_ok_and(|(source, derived)| source.is_changed_after(derived.last_changed()))
    };
    world.resource::<RegionMap>().entities().iter().copied().filter(is_stale).collect()
}
