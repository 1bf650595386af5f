//! Trial schedules: what the function would cost at one occupancy, with its latency hidden as well as that allows.

use bevy_ecs::prelude::*;
use wavelift_components::target::KernelAttributes;
use wavelift_components::{Body, ReadFunction, RegionId};

use super::forecast::{Forecast, PLACES};
use super::latency::list_schedule;
use super::{Cost, Goal, Goals, RegionView};
use crate::analysis::catch_up;
use crate::flow::Frequencies;
use crate::liveness::PassingThrough;
use crate::pressure::{File, Pressure, function_peak, region_peak};
use crate::region::{NodeId, Order, RegionMap, set_order};

/// What waves that order alone can reach are worth; see [`TrialSchedule::beats`].
pub(crate) const VALUE_OF_WAVES_IN_HAND: f32 = 0.6;
/// What the copies to and from AGPRs are taken to add, where values overflow into them.
const OVERFLOW_PENALTY: f32 = 1.05;
/// The AGPRs that hiding latency may fill beyond what the function needs anyway.
const AGPRS_FOR_LATENCY: i32 = 56;
/// The share of its stalls that a function is hoped to keep when it gets the registers of a lower occupancy.
const STALLS_THAT_REMAIN: f32 = 0.3;
/// With this many registers to spare, a trial was not held back by its limit.
const UNUSED_ROOM: Pressure = Pressure::new(16, 12, 0);
/// From this retry on, all of the fullest regions are blamed for an overshoot, and from the last, all new orders are dropped.
const BROAD_RETRY: u32 = 3;
const LAST_RETRY: u32 = 5;
/// How many registers beyond the budget are traced to their regions.
const MAX_OVERFLOWS: usize = 64;

/// An order for each region, not yet applied.
#[derive(Resource, Clone, Debug)]
pub struct TrialSchedule {
    /// What it was made for.
    pub goal: Goal,
    /// What a run would cost.
    pub cost: Cost,
    regions: Vec<RegionTrial>,
    /// Whether it had to give up registers that its goal allows.
    has_retreated: bool,
}

#[derive(Clone, Debug)]
struct RegionTrial {
    /// `None` for the order that the region has.
    order: Option<Vec<NodeId>>,
    cost: Cost,
    peak: Pressure,
    /// The VGPRs that it was allowed.
    limit: i32,
}

/// The cost of a run, discounted by the waves to the power of `wave_value`. Waves also hide what the
/// estimate does not see, such as cache misses and barriers, so they are worth something by themselves.
fn score(cost: Cost, goal: &Goal, wave_value: f32) -> f32 {
    let copies = if goal.overflows_into_agprs { OVERFLOW_PENALTY } else { 1.0 };
    copies * cost.with_waves(goal.waves) * (goal.waves as f32).powf(-wave_value)
}

impl TrialSchedule {
    /// The trial for a goal that the function meets as it stands, or that it exceeds.
    pub fn new(world: &World, goal: Goal) -> Self {
        let (map, frequencies) = (world.resource::<RegionMap>(), world.resource::<Frequencies>());
        let mut limit = goal.limit;
        if goal.overflows_into_agprs {
            limit[File::Vgpr] = limit[File::Vgpr]
                .min(function_peak(world)[File::Vgpr].max(PLACES as i32) + AGPRS_FOR_LATENCY);
        }
        let regions = map.entities().iter().map(|&region| RegionTrial::new(world, region, limit, goal.waves));
        let mut trial =
            Self { goal, cost: Cost::default(), regions: regions.collect(), has_retreated: false };
        for retry in 0..=LAST_RETRY {
            let Some(forecast) = trial.overshoot(world) else { break };
            trial.retreat(world, &forecast, retry);
        }
        let costs =
            trial.regions.iter().zip(map.ids()).map(|(region, id)| region.cost * frequencies[map.block(id)]);
        Self { cost: costs.fold(Cost::default(), |sum, cost| sum + cost), ..trial }
    }

    /// Whether this trial is better than `other`, if a hundredth more waves is worth `wave_value` hundredths of cost.
    pub fn beats(&self, other: &Self, wave_value: f32) -> bool {
        score(self.cost, &self.goal, wave_value) < score(other.cost, &other.goal, wave_value)
    }

    fn peak(&self) -> Pressure {
        self.regions.iter().fold(Pressure::ZERO, |peak, region| peak.max(region.peak))
    }

    /// The forecast, if these orders would cost the goal.
    fn overshoot(&self, world: &World) -> Option<Forecast> {
        if self.goal.is_exceeded || self.regions.iter().all(|region| region.order.is_none()) {
            return None;
        }
        let present = |id| &world.component::<Order>(world.resource::<RegionMap>().entity(id)).0[..];
        let order_of =
            |id: RegionId| self.regions[id.index()].order.as_deref().unwrap_or_else(|| present(id));
        let forecast = self.goal.forecast(world, self.peak()[File::Vgpr], order_of);
        (forecast.vgprs > self.goal.allowed[File::Vgpr]).then_some(forecast)
    }

    /// Schedules the fullest regions around each overflow again, with less room. Each retry takes more.
    fn retreat(&mut self, world: &World, forecast: &Forecast, retry: u32) {
        self.has_retreated = true;
        let cut = forecast.vgprs - self.goal.allowed[File::Vgpr] + (1 << retry);
        let mut is_blamed = vec![retry == LAST_RETRY; self.regions.len()];
        let spans = forecast
            .overflows
            .iter()
            .take(MAX_OVERFLOWS)
            .map(|span| span.start().index()..span.end().index() + 1);
        let everywhere =
            (forecast.overflows.is_empty() || retry >= BROAD_RETRY).then_some(0..self.regions.len());
        for span in spans.chain(everywhere) {
            let vgprs = |index: usize| self.regions[index].peak[File::Vgpr];
            let full = span.clone().map(vgprs).max().unwrap_or(0) - 2 * cut;
            span.for_each(|index| is_blamed[index] |= vgprs(index) > full);
        }
        let regions = self.regions.iter_mut().zip(world.resource::<RegionMap>().entities()).zip(is_blamed);
        for ((trial, &region), _) in
            regions.filter(|((trial, _), is_blamed)| *is_blamed && trial.order.is_some())
        {
            let mut limit = self.goal.limit;
            limit[File::Vgpr] = trial.limit.min(trial.peak[File::Vgpr]) - cut;
            *trial = match retry {
                LAST_RETRY => RegionTrial::unchanged(world, region),
                _ => RegionTrial::new(world, region, limit, self.goal.waves),
            };
        }
    }

    /// Whether more registers could have made this trial better.
    pub fn is_cramped(&self) -> bool {
        self.has_retreated || !(self.peak() + UNUSED_ROOM).fits(self.goal.limit)
    }

    /// Whether the registers of a lower goal could make up for its waves.
    fn could_lose_to(&self, lower: &Goal) -> bool {
        let hoped = Cost { stalled: self.cost.stalled * STALLS_THAT_REMAIN, ..self.cost };
        score(hoped, lower, VALUE_OF_WAVES_IN_HAND) < score(self.cost, &self.goal, VALUE_OF_WAVES_IN_HAND)
            && self.is_cramped()
    }
}

impl RegionTrial {
    fn unchanged(world: &World, region: Entity) -> Self {
        let view = RegionView::of(world, region);
        Self { order: None, cost: Cost::of(view.dag, view.order), peak: region_peak(world, region), limit: 0 }
    }

    fn new(world: &World, region: Entity, limit: Pressure, waves: u32) -> Self {
        let (view, unchanged) = (RegionView::of(world, region), Self::unchanged(world, region));
        let uses_matrix = || view.dag.nodes().any(|node| view.dag.timing(node).matrix > 0);
        if unchanged.cost.stalled == 0.0 && !uses_matrix() || !view.dag.has_choices() {
            return unchanged;
        }
        let PassingThrough(through) = *world.component(region);
        let order = list_schedule(view, limit - through);
        let cost = Cost::of(view.dag, &order);
        if cost.with_waves(waves) >= unchanged.cost.with_waves(waves) {
            return unchanged;
        }
        Self { peak: view.values.peak(&order) + through, order: Some(order), cost, limit: limit[File::Vgpr] }
    }
}

/// Makes the [`TrialSchedule`], giving up waves for as long as the registers that they free hide more latency.
pub fn choose_occupancy(world: &mut World) {
    catch_up(world);
    let (goals, mut best) = (Goals::of(world), TrialSchedule::new(world, *world.resource::<Goal>()));
    // What a called function takes, it takes from callers that it cannot see.
    while world.resource::<KernelAttributes>().is_entry
        && let Some(lower) = goals.below(&best.goal).filter(|lower| best.could_lose_to(lower))
        && let Some(trial) =
            Some(TrialSchedule::new(world, lower)).filter(|trial| trial.beats(&best, VALUE_OF_WAVES_IN_HAND))
    {
        best = trial;
    }
    world.insert_resource(best);
}

/// Gives each region the order of the chosen [`TrialSchedule`].
pub fn hide_latency(world: &mut World) {
    let trial = take_trial(world);
    for (region, trial) in world.resource::<RegionMap>().entities().to_vec().into_iter().zip(trial.regions) {
        if let Some(order) = trial.order {
            set_order(world, region, order);
        }
    }
    world.insert_resource(trial.goal);
}

/// The chosen trial; or a new one, if none was chosen or the code has changed since.
pub(crate) fn take_trial(world: &mut World) -> TrialSchedule {
    catch_up(world);
    let chosen = world.get_resource_ref::<TrialSchedule>().map(|trial| trial.last_changed());
    let mut bodies = world.query::<Ref<Body>>();
    let is_fresh = chosen.is_some_and(|chosen| !bodies.iter(world).any(|body| body.is_changed_after(chosen)));
    let trial = world.remove_resource::<TrialSchedule>().filter(|_| is_fresh);
    trial.unwrap_or_else(|| TrialSchedule::new(world, *world.resource::<Goal>()))
}
