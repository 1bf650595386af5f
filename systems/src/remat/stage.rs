//! The stage: first fewer spills, if there are any; then more waves, for as long as that pays.

use bevy_ecs::prelude::*;
use wavelift_components::{File, Instruction, Pressure, ReadFunction};

use super::{Attempt, Budget, Objective, Outcome, RematLog, Rematerialiser};
use crate::analysis::catch_up;
use crate::checkpoint::Checkpoint;
use crate::cost::Tuning;
use crate::flow::Loops;
use crate::motion;
use crate::pressure::function_peak;
use crate::schedule::{
    Effort, Goal, Goals, ScheduleOptions, TrialSchedule, lower_regions_to, take_trial, total_excess,
};

/// Whether a function's exposed stalls are so large a share of its work that registers to hide them may pay.
fn wants_room(world: &World, trial: &TrialSchedule) -> bool {
    let tuning: &Tuning = world.resource();
    let share = match world.resource::<ScheduleOptions>().effort {
        Effort::Normal => tuning.remat.stalls_worth_room,
        Effort::High => tuning.remat.stalls_worth_room_at_high_effort,
    };
    trial.is_cramped(tuning) && trial.cost.stalled / trial.goal.waves as f32 > share * trial.cost.busy
}

fn is_enabled(world: &mut World) -> bool {
    world.init_resource::<RematLog>();
    let mut instructions = world.query::<&Instruction>();
    world.resource::<ScheduleOptions>().rematerialise
        && world.resource::<Loops>().is_reducible()
        // A copy could end up on the other side of an instruction that nothing may cross.
        && !instructions.iter(world).any(|instruction| instruction.opcode.is_unknown())
}

/// Recomputes values if the [`Goal`] is exceeded or scalars spill. Every round that lessens the excess is kept.
pub fn remove_spills(world: &mut World) {
    catch_up(world);
    let goal = *world.resource::<Goal>();
    if !is_enabled(world) || !goal.is_exceeded && function_peak(world)[File::Sgpr] <= goal.limit[File::Sgpr] {
        return;
    }
    let tuning: Tuning = *world.resource();
    let mut goal = goal.renewed(&tuning);
    let budget = Budget {
        per_register: tuning.prices.spill,
        per_reload: tuning.prices.reload,
        waves: goal.waves,
        ..Budget::unlimited()
    };
    let mut attempt = Attempt::begin(world, Objective::RemoveSpills);
    let is_met = work_towards(world, &mut goal, budget, &mut attempt);
    attempt.outcome = match attempt.recomputed.is_empty() {
        false => Outcome::Kept,
        true if is_met && attempt.after.sgpr <= attempt.target.sgpr => Outcome::Unneeded,
        true => Outcome::Missed,
    };
    attempt.record(world);
    world.insert_resource(if is_met { goal } else { goal.exceeded(&tuning) });
}

/// Recomputes values where that gains waves that pay for it, and updates [`Goal`] and [`TrialSchedule`].
pub fn gain_waves(world: &mut World) {
    if !is_enabled(world) {
        return;
    }
    let mut trial = take_trial(world);
    let reached = *world.resource::<Goal>();
    if trial.goal.waves < reached.waves {
        // These waves were given up for the sake of latency. With more room they may be worth having.
        trial = make_room(world, reached, trial, world.resource::<Tuning>().prices.waves_by_order);
    } else if !trial.goal.is_exceeded {
        trial = best_above(world, trial);
        for _ in 0..world.resource::<Tuning>().remat.max_room_rounds {
            let cost = trial.cost;
            if wants_room(world, &trial) {
                trial = make_room(world, trial.goal, trial, 0.0);
            }
            if trial.cost == cost {
                break;
            }
        }
    }
    world.insert_resource(trial.goal);
    world.insert_resource(trial);
}

/// Lowers pressure below a goal that is already met, and keeps that if the trial then beats `base`.
fn make_room(world: &mut World, mut goal: Goal, base: TrialSchedule, wave_value: f32) -> TrialSchedule {
    let Tuning { prices, remat, latency, .. } = *world.resource();
    let (used, mut limit) = (function_peak(world).min(goal.limit), goal.limit.max(function_peak(world)));
    let lacks_scalars = used[File::Sgpr] + remat.spare_sgprs > goal.limit[File::Sgpr];
    if lacks_scalars {
        limit[File::Sgpr] = goal.limit[File::Sgpr] - remat.spare_sgprs;
    }
    if !lacks_scalars
        || !(base.peak() + latency.unused_room).fits(Pressure::new(
            i32::MAX,
            goal.limit[File::Vgpr],
            i32::MAX,
        ))
    {
        let vgprs = used[File::Vgpr];
        limit[File::Vgpr] = vgprs - (vgprs / remat.vgprs_per_spare).max(remat.fewest_spare_vgprs);
    }
    let total = base.time() * remat.price_of_room;
    let mut budget = Budget { total, waves: goal.waves, ..Budget::unlimited() };

    let checkpoint = Checkpoint::begin(world);
    let mut attempt = Attempt::begin(world, Objective::Room(goal.waves));
    _ = play_round(world, limit, &mut budget, &mut attempt);
    let has_room = !attempt.recomputed.is_empty() && goal.is_met(world);
    (attempt.allowed, attempt.target) = (goal.allowed.into(), limit.min(goal.limit).into());
    // What is recomputed counts in full, even in a shadow. It is certain, while the waits are estimates.
    let charged = |mut trial: TrialSchedule| {
        trial.cost.busy = trial.cost.busy.max(base.cost.busy + total - budget.total);
        trial.cost.busy += remat.least_gain_of_room * base.time();
        trial
    };
    let trial = has_room
        .then(|| charged(TrialSchedule::new(world, goal)))
        .filter(|trial| trial.beats(&base, wave_value, &prices));
    if trial.is_some() {
        attempt.outcome = Outcome::Kept;
        checkpoint.commit(world);
    } else {
        attempt.outcome = if has_room { Outcome::Unprofitable } else { Outcome::Missed };
        checkpoint.roll_back(world);
    }
    attempt.record(world);
    trial.unwrap_or(base)
}

/// A higher goal that has been reached, and can still be undone.
struct Gain {
    checkpoint: Checkpoint,
    goal: Goal,
    attempt: Attempt,
}

/// Climbs one step in occupancy at a time, each under a checkpoint inside the last. Then they are undone
/// from the top until one pays.
fn best_above(world: &mut World, base: TrialSchedule) -> TrialSchedule {
    let (mut gains, first_attempt) = (Vec::<Gain>::new(), world.resource::<RematLog>().0.len());
    while let Some(gain) = try_next_goal(world, gains.last().map_or(base.goal, |gain| gain.goal), &base) {
        gains.push(gain);
    }
    let (mut best, prices) = (None, world.resource::<Tuning>().prices);
    for Gain { checkpoint, goal, mut attempt } in gains.into_iter().rev() {
        best = best.or_else(|| {
            Some(TrialSchedule::new(world, goal))
                .filter(|trial| trial.beats(&base, prices.waves_by_remat, &prices))
        });
        attempt.outcome = if best.is_some() { Outcome::Kept } else { Outcome::Unprofitable };
        attempt.record_at(world, first_attempt);
        if best.is_some() { checkpoint.commit(world) } else { checkpoint.roll_back(world) }
    }
    best.unwrap_or(base)
}

/// Tries for the goal above `from`. A miss leaves nothing behind.
fn try_next_goal(world: &mut World, from: Goal, base: &TrialSchedule) -> Option<Gain> {
    let mut goal = Goals::of(world).next_step(&from, function_peak(world))?;
    // Scalars are not forecast, and copies of wide loads leave more holes than the usual margin covers.
    if goal.allowed[File::Sgpr] < from.allowed[File::Sgpr]
        && function_peak(world)[File::Sgpr] > goal.limit[File::Sgpr]
    {
        goal.limit[File::Sgpr] -= i32::from(world.resource::<Tuning>().remat.max_load_dwords);
    }
    let prices = &world.resource::<Tuning>().prices;
    let gain = (goal.waves as f32 / from.waves as f32).ln().max(prices.no_agpr_overflow);
    let total = base.time() * prices.waves_by_remat * gain;
    let tolerance = Pressure::of(File::Vgpr, goal.allowed[File::Vgpr] - goal.limit[File::Vgpr]);
    let budget = Budget { total, tolerance: Some(tolerance), waves: goal.waves, ..Budget::unlimited() };

    let checkpoint = Checkpoint::begin(world);
    let mut attempt = Attempt::begin(world, Objective::Waves(goal.waves));
    lower_regions_to(world, goal.limit);
    let is_met = work_towards(world, &mut goal, budget, &mut attempt)
        && function_peak(world)[File::Sgpr] <= goal.limit[File::Sgpr];
    if is_met {
        return Some(Gain { checkpoint, goal, attempt });
    }
    attempt.record(world);
    checkpoint.roll_back(world);
    None
}

impl Attempt {
    fn record(self, world: &mut World) {
        self.record_at(world, world.resource::<RematLog>().0.len());
    }

    fn record_at(self, world: &mut World, place: usize) {
        let (before, after) = (Pressure::from(self.before), Pressure::from(self.after));
        log::debug!(
            "{:?}, with {} copies from {before} to {after}: {}",
            self.objective,
            self.recomputed.len(),
            self.outcome
        );
        world.resource_mut::<RematLog>().0.insert(place, self);
    }

    fn begin(world: &World, objective: Objective) -> Self {
        let before = function_peak(world).into();
        Self {
            objective,
            outcome: Outcome::Missed,
            before,
            after: before,
            allowed: before,
            target: before,
            recomputed: Vec::new(),
            refused: Vec::new(),
        }
    }
}

/// Works in rounds, and returns whether the goal is met.
fn work_towards(world: &mut World, goal: &mut Goal, budget: Budget, attempt: &mut Attempt) -> bool {
    let is_met = play_rounds(world, goal, budget, attempt);
    attempt.after = function_peak(world).into();
    (attempt.allowed, attempt.target) = (goal.allowed.into(), goal.limit.into());
    is_met
}

fn play_rounds(world: &mut World, goal: &mut Goal, mut budget: Budget, attempt: &mut Attempt) -> bool {
    for _ in 0..world.resource::<Tuning>().remat.max_rounds {
        if total_excess(world, goal.limit) == 0 {
            if goal.is_met(world) {
                return true;
            }
            lower_regions_to(world, goal.limit);
        }
        // Moves come second here: alone they did not get this far, and they spoil orders that remat can use.
        if total_excess(world, goal.limit) > 0
            && let Err(Stuck { lacking }) = play_round(world, goal.limit, &mut budget, attempt)
            && motion::play_round(world, goal.limit).is_none_or(|round| round.relief < lacking)
        {
            break;
        }
    }
    goal.is_met(world)
}

/// Another round of copies would gain nothing.
struct Stuck {
    /// The weight of the registers that must be freed in some other way before they can reach the limit.
    lacking: i32,
}

/// Plans, applies and reschedules. A plan's savings are optimistic, so its edits are kept only if the true
/// pressure has come closer to the limit.
fn play_round(
    world: &mut World,
    limit: Pressure,
    budget: &mut Budget,
    attempt: &mut Attempt,
) -> Result<(), Stuck> {
    let before = total_excess(world, limit);
    let mut plan = Rematerialiser::new(world, limit);
    let relief = plan.relieve(*budget);
    attempt.refused =
        relief.refusals.iter().map(|&(definition, refusal)| (world.position(definition), refusal)).collect();
    let lacking = budget.tolerance.map_or(Pressure::ZERO, |tolerance| relief.shortfall.above(tolerance));
    if relief.moves == 0 || lacking != Pressure::ZERO {
        return Err(Stuck { lacking: lacking.weighed(world.resource::<Tuning>().prices.excess) });
    }
    let edits = plan.into_edits();
    let recomputed: Vec<_> = edits.copies().map(|(source, _)| world.position(source)).collect();
    let checkpoint = Checkpoint::begin(world);
    edits.apply(world);
    lower_regions_to(world, limit);
    let after = total_excess(world, limit);
    log::trace!("a round of {} moves takes the excess over {limit} from {before} to {after}", relief.moves);
    if after >= before {
        checkpoint.roll_back(world);
        return Err(Stuck { lacking: 0 });
    }
    checkpoint.commit(world);
    budget.total -= relief.cost;
    attempt.recomputed.extend(recomputed);
    attempt.after = function_peak(world).into();
    let is_progress = after < before - before / world.resource::<Tuning>().remat.least_progress;
    if is_progress { Ok(()) } else { Err(Stuck { lacking: 0 }) }
}
