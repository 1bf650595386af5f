//! Live ranges, by lane and over program points, for SSA and non-SSA code.
//!
//! Each virtual register, and each physical unit that is named, has a [`LiveRange`] entity. It is worked out
//! from that register's own definitions and uses, and again only when one of them has changed or moved. The
//! work so follows the size of the live ranges, not blocks times registers.
//!
//! [`LiveRange`]: wavelift_components::LiveRange

mod builder;
mod solver;
mod units;
mod virtuals;

pub use units::{PhysicalRange, UnitRanges, update_unit_ranges};
pub use virtuals::{LiveRanges, update_live_ranges};

/// Frees all live ranges. The next update makes them anew.
pub(crate) fn forget(world: &mut bevy_ecs::world::World) {
    let registers = world.remove_resource::<LiveRanges>().into_iter().flat_map(|ranges| ranges.0);
    let units = world.remove_resource::<UnitRanges>().into_iter().flat_map(|ranges| ranges.0);
    for entity in registers.chain(units.map(|(_, entity)| entity)) {
        world.despawn(entity);
    }
}
