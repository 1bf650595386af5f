//! Drafts: what the function would cost at one occupancy, with its latency hidden as well as that allows.

use bevy_ecs::prelude::*;
use wavelift_components::target::KernelAttributes;
use wavelift_components::{ReadFunction, RegionId};

use super::latency::list_schedule;
use super::{Cost, Goal, RegionView};
use crate::flow::Frequencies;
use crate::liveness::PassingThrough;
use crate::pressure::{File, Pressure, function_peak, region_peak};
use crate::region::{NodeId, Order, RegionMap, set_order};
use crate::tune::knob;

/// An order for each region, not yet applied.
#[derive(Resource, Clone, Debug)]
pub struct Draft {
    /// What it was made for.
    pub goal: Goal,
    /// What a run would cost.
    pub cost: Cost,
    regions: Vec<RegionDraft>,
}

#[derive(Clone, Debug)]
struct RegionDraft {
    /// `None` for the order that the region has.
    order: Option<Vec<NodeId>>,
    cost: Cost,
    peak: Pressure,
}

impl Draft {
    /// The draft for a goal that the function meets as it stands, or that it exceeds.
    pub fn new(world: &World, mut goal: Goal) -> Self {
        let (map, frequencies) = (world.resource::<RegionMap>(), world.resource::<Frequencies>());
        let peak = function_peak(world);
        if goal.overflows_into_agprs && !goal.is_exceeded {
            let floor = peak[File::Vgpr].max(248);
            goal.limit[File::Vgpr] = goal.limit[File::Vgpr].min(floor + knob("over", 64.0) as i32);
        }
        let mut regions: Vec<_> =
            map.entities().iter().map(|&region| RegionDraft::new(world, region, &goal)).collect();
        for retry in 0.. {
            let peak = regions.iter().fold(Pressure::ZERO, |peak, region| peak.max(region.peak));
            let order_of = |id: RegionId| {
                regions[id.index()].order.as_deref().unwrap_or(&world.component::<Order>(map.entity(id)).0)
            };
            if goal.is_exceeded
                || regions.iter().all(|region| region.order.is_none())
                || goal.is_met_by(world, peak, order_of)
            {
                break;
            }
            // In the end no region is left that differs from the order which is known to fit.
            goal.limit[File::Vgpr] -=
                if retry < knob("retries", 4.0) as i32 { (1 << retry) - 1 } else { goal.vgprs };
            for (draft, &region) in
                regions.iter_mut().zip(map.entities()).filter(|(draft, _)| draft.order.is_some())
            {
                if retry >= knob("retries", 4.0) as i32 {
                    *draft = RegionDraft::unchanged(world, region);
                } else if draft.peak[File::Vgpr] > goal.limit[File::Vgpr] {
                    *draft = RegionDraft::new(world, region, &goal);
                }
            }
        }
        let costs =
            regions.iter().zip(map.ids()).map(|(region, id)| region.cost * frequencies[map.block(id)]);
        Self { goal, cost: costs.fold(Cost::default(), |sum, cost| sum + cost), regions }
    }

    /// What drafts are compared by; lower is better. More waves also hide latencies that the estimate does
    /// not see, such as cache misses, so they count for a little by themselves.
    pub fn score(&self) -> f32 {
        self.cost.with_waves(self.goal.waves) * (self.goal.waves as f32).powf(-knob("beta", 0.4))
    }

    /// Whether a draft for this many waves could score better, if it had no stalls at all.
    fn could_lose_to(&self, waves: u32) -> bool {
        Self {
            goal: Goal { waves, ..self.goal },
            cost: Cost { stalled: self.cost.stalled * knob("hope", 0.3), ..self.cost },
            regions: Vec::new(),
        }
        .score()
            < self.score()
    }
}

impl RegionDraft {
    fn unchanged(world: &World, region: Entity) -> Self {
        let view = RegionView::of(world, region);
        Self { order: None, cost: Cost::of(view.dag, view.order), peak: region_peak(world, region) }
    }

    fn new(world: &World, region: Entity, goal: &Goal) -> Self {
        let (view, mut best) = (RegionView::of(world, region), Self::unchanged(world, region));
        if view.dag.len() < 2 {
            return best;
        }
        let PassingThrough(through) = *world.component(region);
        let limit = goal.limit - through;
        // The order that the region came in is often the better guide, where there is room for it.
        let original = (!view.order.is_sorted() && knob("orig", 1.0) > 0.0)
            .then(|| (0..view.order.len()).map(NodeId::new).collect::<Vec<_>>());
        let original = original.filter(|order| view.values.peak(order).fits(limit));
        for guide in original.as_deref().into_iter().chain([view.order]) {
            let order = list_schedule(RegionView { order: guide, ..view }, limit);
            let cost = Cost::of(view.dag, &order);
            if cost.with_waves(goal.waves) < best.cost.with_waves(goal.waves) {
                best = Self { peak: view.values.peak(&order) + through, order: Some(order), cost };
            }
        }
        best
    }
}

/// Gives up waves for as long as the registers that they free hide more latency than the waves would.
pub fn choose_occupancy(world: &mut World) {
    let mut best = Draft::new(world, *world.resource::<Goal>());
    let peak = function_peak(world);
    // What a called function takes, it takes from callers that it cannot see.
    let is_entry = world.resource::<KernelAttributes>().is_entry;
    while is_entry
        && let Some(lower) = best.goal.previous(world, peak).filter(|lower| best.could_lose_to(lower.waves))
    {
        // Where the limit held nothing back, more room changes nothing.
        let drafted = best.regions.iter().fold(Pressure::ZERO, |peak, region| peak.max(region.peak));
        if (drafted + Pressure::new(16, 12, 0)).fits(best.goal.limit) {
            break;
        }
        let draft = Draft::new(world, lower);
        if draft.score() >= best.score() {
            break;
        }
        best = draft;
    }
    world.insert_resource(best);
}

/// Gives each region the order of the chosen [`Draft`], which is made now if there is none.
pub fn hide_latency(world: &mut World) {
    let draft =
        world.remove_resource::<Draft>().unwrap_or_else(|| Draft::new(world, *world.resource::<Goal>()));
    for (region, draft) in world.resource::<RegionMap>().entities().to_vec().into_iter().zip(draft.regions) {
        if let Some(order) = draft.order {
            set_order(world, region, order);
        }
    }
    world.insert_resource(draft.goal);
}
