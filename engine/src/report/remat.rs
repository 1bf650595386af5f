//! The rematerialiser's log, in words.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::Serialize;
use wavelift_components::{Span, Text};
use wavelift_systems::remat::{Objective, Outcome, RematLog};

use super::lines::Lines;
use super::{MAX_INSTRUCTION_BYTES, abridge};
use crate::stats::Counts;

/// One try at fewer spills or more waves.
#[derive(Serialize)]
pub(super) struct Attempt {
    title: String,
    rows: Vec<Row>,
}

/// What became of a value; its definition and that one's line; and why.
#[derive(Serialize)]
struct Row(&'static str, String, u32, String);

pub(super) fn attempts(world: &World, lines: &Lines) -> Vec<Attempt> {
    let row = |outcome, at: Span, reason| {
        let text = if at.is_empty() { "(an earlier copy)" } else { &world.resource::<Text>()[at] };
        Row(outcome, abridge(text, MAX_INSTRUCTION_BYTES), lines.in_mir(at), reason)
    };
    let log = world.get_resource::<RematLog>().map_or(&[][..], |log| &log.0);
    let mut attempts = Vec::new();
    for attempt in log {
        let aim = match attempt.objective {
            Objective::RemoveSpills => "fewer spills".to_owned(),
            Objective::Waves(waves) => format!("{waves} waves"),
            Objective::Room(waves) => format!("room to hide latency at {waves} waves"),
        };
        let (before, after) = (Counts::from(attempt.before), Counts::from(attempt.after));
        let mut copies: BTreeMap<(u32, u32), usize> = BTreeMap::new();
        attempt.recomputed.iter().for_each(|at| *copies.entry((at.start, at.end)).or_default() += 1);
        let fate = if attempt.outcome == Outcome::Kept { "recomputed" } else { "rolled back" };
        let copied = copies
            .into_iter()
            .map(|((start, end), count)| row(fate, Span { start, end }, format!("copies: {count}")));
        let refused = attempt.refused.iter().map(|&(at, why)| row("refused", at, why.to_string()));
        attempts.push(Attempt {
            title: format!("For {aim}, from {before} to {after}; {}", attempt.outcome),
            rows: copied.chain(refused).collect(),
        });
    }
    attempts
}
