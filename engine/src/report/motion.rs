//! The instructions that moved, in words.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::Serialize;
use wavelift_components::{ReadFunction, Text};
use wavelift_systems::motion::MotionLog;

use super::lines::Lines;
use super::{MAX_INSTRUCTION_BYTES, abridge};

/// The instructions that went from one block to another.
#[derive(Serialize)]
pub(super) struct Group {
    title: String,
    /// Each one's text and line.
    rows: Vec<(String, u32)>,
}

pub(super) fn groups(world: &World, lines: &Lines) -> Vec<Group> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for moved in world.get_resource::<MotionLog>().map_or(&[][..], |log| &log.0) {
        let at = moved.instruction;
        let text = if at.is_empty() { "(a recomputed value)" } else { &world.resource::<Text>()[at] };
        let way = (world.block_number(moved.from), world.block_number(moved.to), moved.is_up);
        groups.entry(way).or_default().push((abridge(text, MAX_INSTRUCTION_BYTES), lines.in_mir(at)));
    }
    let group = |((from, to, is_up), rows): (_, Vec<_>)| {
        let direction = if is_up { "up" } else { "down" };
        Group { title: format!("{} {direction}, from bb.{from} to bb.{to}", rows.len()), rows }
    };
    groups.into_iter().map(group).collect()
}
