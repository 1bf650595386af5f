//! The stage: first fewer spills, if there are any; then more waves, for as long as that pays.

use bevy_ecs::prelude::*;
use wavelift_components::ReadFunction;

use super::{Attempt, Budget, Objective, Outcome, RematLog, Rematerialiser};
use crate::checkpoint::Checkpoint;
use crate::flow::Loops;
use crate::pressure::{File, Pressure, function_peak};
use crate::schedule::{Draft, Goal, ScheduleOptions, lower_regions_to, total_excess};
use crate::tune::knob;

/// Recomputes values where that removes spills or gains waves, and updates the [`Goal`] and the [`Draft`].
pub fn rematerialise(world: &mut World) {
    world.insert_resource(RematLog::default());
    if !world.resource::<ScheduleOptions>().rematerialise || !world.resource::<Loops>().is_reducible() {
        return;
    }
    let mut draft =
        world.remove_resource::<Draft>().unwrap_or_else(|| Draft::new(world, *world.resource::<Goal>()));
    // Waves that were within reach and were given up need not be bought.
    let wants_waves = draft.goal.waves == world.resource::<Goal>().waves;
    if let Some(goal) = remove_spills(world, draft.goal) {
        draft = Draft::new(world, goal);
    }
    if wants_waves && !draft.goal.is_exceeded {
        draft = gain_waves(world, draft);
    }
    world.insert_resource(draft.goal);
    world.insert_resource(draft);
}

/// Returns the new goal, if anything was recomputed.
fn remove_spills(world: &mut World, goal: Goal) -> Option<Goal> {
    let peak = function_peak(world);
    let mut goal = if goal.is_exceeded { Goal::for_waves(world, goal.waves, peak) } else { goal };
    if !world.resource::<Goal>().is_exceeded && peak[File::Sgpr] <= goal.limit[File::Sgpr] {
        return None;
    }
    let (scalar, vector) = (knob("ssp", 4.0), knob("vsp", 12.0));
    let budget = Budget {
        total: f32::INFINITY,
        per_register: [scalar, vector, vector],
        is_all_or_nothing: false,
        waves: goal.waves,
    };
    let mut attempt = Attempt::begin(world, Objective::RemoveSpills);
    let is_met = work_towards(world, &mut goal, budget, &mut attempt);
    let is_changed = !attempt.recomputed.is_empty();
    attempt.outcome = if is_changed { Outcome::Kept } else { Outcome::Missed };
    world.resource_mut::<RematLog>().0.push(attempt);
    // Regions may have new orders even where nothing was recomputed.
    Some(if is_met { goal } else { goal.with_spills() })
}

/// Climbs one step in occupancy at a time, each under a checkpoint inside the last. Then steps are undone
/// from the top until one pays.
fn gain_waves(world: &mut World, base: Draft) -> Draft {
    let mut steps: Vec<(Checkpoint, Goal, usize)> = Vec::new();
    let mut goal = base.goal;
    while let Some(mut next) = goal.next(world, function_peak(world)) {
        let total = base.cost.with_waves(base.goal.waves)
            * knob("alpha", 0.2)
            * (next.waves as f32 / goal.waves as f32).ln();
        let budget =
            Budget { total, per_register: [f32::INFINITY; 3], is_all_or_nothing: true, waves: next.waves };
        // Scalars that spill anyway do not stand in the way.
        if next.limit[File::Sgpr] == Goal::for_waves(world, goal.waves, Pressure::ZERO).limit[File::Sgpr] {
            next.limit[File::Sgpr] = next.limit[File::Sgpr].max(function_peak(world)[File::Sgpr]);
        }
        let checkpoint = Checkpoint::begin(world);
        let mut attempt = Attempt::begin(world, Objective::Waves(next.waves));
        lower_regions_to(world, next.limit);
        let is_met = work_towards(world, &mut next, budget, &mut attempt)
            && function_peak(world)[File::Sgpr] <= next.limit[File::Sgpr];
        let log = &mut world.resource_mut::<RematLog>().into_inner().0;
        log.push(attempt);
        if !is_met {
            checkpoint.roll_back(world);
            break;
        }
        steps.push((checkpoint, next, log.len() - 1));
        goal = next;
    }
    let mut best = None;
    for (checkpoint, goal, attempt) in steps.into_iter().rev() {
        best = best.or_else(|| Some(Draft::new(world, goal)).filter(|draft| draft.score() < base.score()));
        world.resource_mut::<RematLog>().0[attempt].outcome =
            if best.is_some() { Outcome::Kept } else { Outcome::Unprofitable };
        if best.is_some() { checkpoint.commit(world) } else { checkpoint.roll_back(world) }
    }
    best.unwrap_or(base)
}

impl Attempt {
    fn begin(world: &World, objective: Objective) -> Self {
        let before = function_peak(world).into();
        Self {
            objective,
            outcome: Outcome::Missed,
            before,
            after: before,
            recomputed: Vec::new(),
            refused: Vec::new(),
        }
    }
}

/// Plans, applies and reschedules in rounds, and returns whether the goal is met. A plan's savings are
/// optimistic, so a round is kept only if the true pressure has come closer to the limit.
fn work_towards(world: &mut World, goal: &mut Goal, mut budget: Budget, attempt: &mut Attempt) -> bool {
    for _ in 0..knob("rounds", 4.0) as usize {
        if total_excess(world, goal.limit) == 0 {
            if goal.is_met(world) {
                return true;
            }
            lower_regions_to(world, goal.limit);
        }
        let before = total_excess(world, goal.limit);
        if before == 0 {
            continue;
        }
        let mut plan = Rematerialiser::new(world, goal.limit);
        let relief = plan.relieve(budget);
        let position = |position| world.position(plan.web.line.node(position).entity);
        attempt.refused = relief.refusals.iter().map(|&(def, refusal)| (position(def), refusal)).collect();
        let slack = knob("slack", 0.0) as i32;
        let is_hopeless = budget.is_all_or_nothing && !relief.shortfall.fits(Pressure::new(slack, slack, 0));
        if knob("log", 0.0) < 0.0 {
            eprintln!(
                "ROUND {:?} limit {:?} peak {:?} moves {} cost {} of {} short {:?} {:?}",
                attempt.objective,
                goal.limit,
                function_peak(world),
                relief.moves,
                relief.cost,
                budget.total,
                relief.shortfall,
                {
                    let mut m = std::collections::BTreeMap::new();
                    for r in &relief.refusals {
                        *m.entry(r.1).or_insert(0) += 1;
                    }
                    m
                }
            );
        }
        if relief.moves == 0 || is_hopeless {
            break;
        }
        let edits = plan.into_edits();
        let recomputed: Vec<_> = edits.copies().map(|(source, _)| world.position(source)).collect();
        let round = Checkpoint::begin(world);
        edits.apply(world);
        lower_regions_to(world, goal.limit);
        if total_excess(world, goal.limit) >= before {
            round.roll_back(world);
            break;
        }
        round.commit(world);
        budget.total -= relief.cost;
        attempt.recomputed.extend(recomputed);
        attempt.after = function_peak(world).into();
    }
    function_peak(world)[File::Agpr] <= goal.limit[File::Agpr] && goal.is_met(world)
}
