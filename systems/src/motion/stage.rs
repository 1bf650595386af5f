//! The stage: first fewer spills, if there are any; then as many waves as pay.

use bevy_ecs::prelude::*;
use wavelift_components::{File, Pressure};

use super::Plan;
use crate::analysis::catch_up;
use crate::checkpoint::Checkpoint;
use crate::cost::Tuning;
use crate::pressure::function_peak;
use crate::schedule::{
    Goal, Goals, ScheduleOptions, TrialSchedule, best_trial, forget_searches, lower_regions_to,
    lower_to_highest_goal, take_trial, total_excess,
};

/// Moves instructions if the [`Goal`] is exceeded or scalars spill. Every round that lessens the excess is kept.
pub fn remove_spills(world: &mut World) {
    catch_up(world);
    let goal = *world.resource::<Goal>();
    if goal.is_exceeded || function_peak(world)[File::Sgpr] > goal.limit[File::Sgpr] {
        let rounds = 0..world.resource::<Tuning>().motion.max_rounds;
        if rounds.take_while(|_| play_round(world, goal.limit).is_some()).count() > 0 {
            let goal = lower_to_highest_goal(world);
            world.insert_resource(goal);
        }
    }
}

/// Moves instructions where that gains waves that pay, and updates the [`Goal`] and the trial schedule.
///
/// It climbs one step in occupancy at a time, each under a checkpoint inside the last, so that no more moves
/// than a step needs. Then the steps are undone from the top until one pays.
pub fn gain_waves(world: &mut World) {
    let mut reached = *world.resource::<Goal>();
    if !world.resource::<ScheduleOptions>().motion || reached.is_exceeded {
        return;
    }
    let (base, mut steps) = (take_trial(world), Vec::new());
    while let Some((checkpoint, goal)) = try_next_goal(world, reached) {
        steps.push((checkpoint, goal));
        reached = goal;
    }
    let (mut best, prices) = (None, world.resource::<Tuning>().prices);
    for (checkpoint, goal) in steps.into_iter().rev() {
        let pays = |trial: &_| TrialSchedule::beats(trial, &base, prices.waves_by_motion, &prices);
        best = best.or_else(|| Some(best_trial(world, goal)).filter(pays).map(|trial| (goal, trial)));
        log::debug!("the moves for {goal} {}", if best.is_some() { "stay" } else { "do not pay" });
        if best.is_some() { checkpoint.commit(world) } else { checkpoint.roll_back(world) }
    }
    let (goal, trial) = best.unwrap_or((*world.resource(), base));
    world.insert_resource(goal);
    world.insert_resource(trial);
}

/// Tries for the goal above `from`. A miss leaves nothing behind.
fn try_next_goal(world: &mut World, from: Goal) -> Option<(Checkpoint, Goal)> {
    let mut goal = Goals::of(world).next_step(&from, function_peak(world))?;
    let (checkpoint, rounds) = (Checkpoint::begin(world), world.resource::<Tuning>().motion.max_rounds);
    let (mut has_moved, mut is_too_slow) = (from != *world.resource::<Goal>(), false);
    for rounds_left in (0..=rounds).rev() {
        lower_regions_to(world, goal.limit);
        let limit = goal.limit;
        if has_moved && function_peak(world)[File::Sgpr] <= limit[File::Sgpr] && goal.is_met(world) {
            return Some((checkpoint, goal));
        } else if is_too_slow || rounds_left == 0 {
            break;
        } else if let Some(round) = play_round(world, goal.limit) {
            has_moved = true;
            // A later round seldom gains more. The goal gets one more test, as it may be met above its limit.
            is_too_slow = round.relief * (rounds_left as i32) < round.excess;
        } else if goal.limit == limit {
            break;
        }
    }
    checkpoint.roll_back(world);
    None
}

/// What a round has done to the weight of the function's peak above the limit.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// By how much it fell.
    pub relief: i32,
    /// What is left.
    pub excess: i32,
}

/// Plans, applies and reschedules. A plan sees only the borders, so its moves are kept only if the true
/// pressure has come closer to the limit. `None` if they were not.
pub(crate) fn play_round(world: &mut World, limit: Pressure) -> Option<Round> {
    if !world.resource::<ScheduleOptions>().motion {
        return None;
    }
    let weights = world.resource::<Tuning>().prices.excess;
    let excess =
        |world: &World| (function_peak(world).above(limit).weighed(weights), total_excess(world, limit));
    let before = excess(world);
    let plan = if before.1 > 0 { Plan::new(world, limit) } else { Plan::default() };
    if plan.is_empty() {
        return None;
    }
    let (checkpoint, count, blocks) = (Checkpoint::begin(world), plan.moves().len(), plan.blocks());
    plan.apply(world);
    forget_searches(world, &blocks);
    lower_regions_to(world, limit);
    let after = excess(world);
    log::debug!(
        "{count} moves take the highest and the total excess over {limit} from {before:?} to {after:?}"
    );
    if after < before {
        checkpoint.commit(world)
    } else {
        checkpoint.roll_back(world)
    }
    (after < before).then_some(Round { relief: before.0 - after.0, excess: after.0 })
}
