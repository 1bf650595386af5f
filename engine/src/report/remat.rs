//! The rematerialiser's log, in a kernel author's words.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::Serialize;
use wavelift_components::target::RegisterCounts;
use wavelift_components::{File, Pressure, Span};
use wavelift_systems::remat::{self, Objective, Outcome, RematLog};

use super::lines::Lines;
use crate::counted;

const FILES: [(File, &str); 3] = [(File::Vgpr, "VGPR"), (File::Agpr, "AGPR"), (File::Sgpr, "SGPR")];

/// One try at fewer spills or more waves.
#[derive(PartialEq, Serialize)]
pub(super) struct Attempt {
    title: String,
    rows: Vec<Row>,
}

/// What became of a value; its definition and where that is; and why.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Row(&'static str, String, String, String);

pub(super) fn attempts(world: &World, lines: &Lines) -> Vec<Attempt> {
    let log = world.get_resource::<RematLog>().map_or(&[][..], |log| &log.0);
    let mut attempts = Vec::new();
    for attempt in log {
        let next = Attempt { title: title(attempt), rows: rows(world, lines, attempt) };
        attempts.extend((!attempts.contains(&next)).then_some(next));
    }
    attempts
}

/// The files that an attempt was about.
fn files_of(attempt: &remat::Attempt) -> Vec<(File, &'static str)> {
    let [before, after, allowed, target] =
        [attempt.before, attempt.after, attempt.allowed, attempt.target].map(Pressure::from);
    // Scalars that spill anyway do not stand in the way of any other objective.
    let minds_spills = attempt.objective == Objective::RemoveSpills || attempt.outcome == Outcome::Missed;
    let matters = |file: File| {
        before[file].max(after[file]) > target[file] && (minds_spills || after[file] <= allowed[file])
    };
    let files: Vec<_> = FILES.into_iter().filter(|row| matters(row.0)).collect();
    // Where each count was low enough, it was the gaps between the vectors that did not fit.
    if files.is_empty() { FILES[..1].to_vec() } else { files }
}

fn title(attempt: &remat::Attempt) -> String {
    let &remat::Attempt { objective, outcome, before, after, allowed, target, .. } = attempt;
    let aim = match objective {
        Objective::RemoveSpills => "To end the spills".to_owned(),
        Objective::Waves(waves) => format!("To run {}", counted(waves, "wave")),
        Objective::Room(waves) => {
            format!("To free registers for issuing loads earlier, at {}", counted(waves, "wave"))
        }
    };
    let files = files_of(attempt);
    let named = |counts: RegisterCounts| {
        let each =
            files.iter().map(|&(file, name)| counted(Pressure::from(counts)[file].unsigned_abs(), name));
        Vec::from_iter(each).join(" and ")
    };
    let [from, to, most, aimed] = [before, after, allowed, target].map(named);
    let margin = match objective {
        _ if most == aimed => String::new(),
        Objective::Room(_) => format!(" ({most} are allowed)"),
        _ => format!(" ({most} are allowed, but aligned tuples and reloads leave gaps)"),
    };
    let is_short = files.iter().any(|row| Pressure::from(after)[row.0] > Pressure::from(allowed)[row.0]);
    let did = if attempt.recomputed.is_empty() { "Reordering" } else { "Recomputing values" };
    let went =
        if from == to { format!("It stayed at {to}") } else { format!("{did} took it from {from} to {to}") };
    let verdict = match outcome {
        Outcome::Kept if is_short => "That is not enough, but less spills, so it is kept",
        Outcome::Kept => "That is kept",
        Outcome::Unneeded => "That is enough, so nothing is recomputed",
        Outcome::Unprofitable => "That is undone, since the kernel would be slower by the estimate",
        Outcome::Missed if attempt.recomputed.is_empty() => {
            "That is too many, and too few values can be recomputed cheaply"
        }
        Outcome::Missed => "That is still too many, so it is undone",
    };
    match outcome {
        Outcome::Missed => format!("{aim}, the peak must fall to {aimed}{margin}. {went}. {verdict}."),
        _ => format!("{aim}, at most {most} may be live. {went}. {verdict}."),
    }
}

/// One row for each value. One that is recomputed for some readers and held for others counts as recomputed.
fn rows(world: &World, lines: &Lines, attempt: &remat::Attempt) -> Vec<Row> {
    let mut values: BTreeMap<(u32, u32), (u32, Option<remat::Refusal>)> = BTreeMap::new();
    attempt.recomputed.iter().for_each(|at| values.entry((at.start, at.end)).or_default().0 += 1);
    attempt
        .refused
        .iter()
        .for_each(|&(at, why)| _ = values.entry((at.start, at.end)).or_default().1.get_or_insert(why));
    let row = |((start, end), (copies, refusal)): (_, (u32, Option<remat::Refusal>))| {
        let (text, place) = lines.quote(world, Span { start, end });
        let places =
            if copies == 1 { "where it is needed".to_owned() } else { format!("in {copies} places") };
        match refusal.filter(|_| copies == 0) {
            Some(why) => Row("held", text, place, why.to_string()),
            None if attempt.outcome == Outcome::Kept => Row(
                "recomputed",
                text,
                place,
                format!("computing it again {places} costs less than holding it"),
            ),
            None => Row(
                "undone",
                text,
                place,
                format!("it could be computed again {places}, but the attempt failed"),
            ),
        }
    };
    let mut rows: Vec<_> = values.into_iter().map(row).collect();
    rows.sort_by_key(|row| row.0 == "held");
    rows
}
