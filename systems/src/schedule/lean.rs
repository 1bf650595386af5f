//! The first stage: lean orders for the regions that hold occupancy down.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use wavelift_components::ReadFunction;

use super::greedy::{Choice, Descent, Greedy, Scarcity, depth_first};
use super::{Goal, RegionView};
use crate::checkpoint::Checkpoint;
use crate::liveness::PassingThrough;
use crate::pressure::{File, Peak, Pressure, function_peak, region_peak};
use crate::region::{NodeId, RegionMap, set_order};
use crate::tune::knob;

/// One pass over a region, which the order of the pass before guides.
#[derive(Clone, Copy, Debug)]
enum Pass {
    Down(Choice),
    Up(Choice),
    DepthFirst(Descent),
}

use Choice::{Cheapest, CheapestRecent, Guided};
use Pass::{DepthFirst, Down, Up};

/// Each recipe starts from the region's present order. Those that disturb it least come first.
const RECIPES: [&[Pass]; 7] = [
    &[Up(Guided), Down(Guided), Up(Guided)],
    &[DepthFirst(Descent::Guided), Down(Guided), Up(Guided)],
    &[DepthFirst(Descent::Neediest), Down(Guided), Up(Guided)],
    &[Up(Cheapest), Down(Guided), Up(Guided)],
    &[Up(CheapestRecent), Down(Guided), Up(Guided)],
    &[Down(Cheapest), Up(Guided), Down(Guided)],
    &[Down(CheapestRecent), Up(Guided), Down(Guided)],
];

/// What an excess register costs in each file. A scalar spills to a lane of a vector register, which is cheap.
const EXCESS_WEIGHTS: Pressure = Pressure::new(1, 4, 4);

/// Finds the occupancy that order alone can reach, and sets the [`Goal`].
pub fn lower_pressure(world: &mut World) {
    let input_peak = function_peak(world);
    let mut goal = Goal::highest(world, input_peak);
    let mut reached = Pressure::of(File::Agpr, input_peak[File::Agpr]);
    // The worst regions go first: once one falls short, the others need not get as low.
    for region in regions_above(world, goal.limit) {
        lower_region(world, region, goal.limit);
        reached = reached.max(region_peak(world, region));
        goal = Goal::reached_by(world, reached);
    }
    let goal = confirm(world, Goal::reached_by(world, function_peak(world)));
    world.insert_resource(goal);
}

/// The highest goal, from this one down, that llc's allocator will really meet.
fn confirm(world: &mut World, mut goal: Goal) -> Goal {
    loop {
        // Holes in the register file can be made up for by lower pressure. If that fails, it was for nothing.
        let checkpoint = Checkpoint::begin(world);
        let mut tightened = goal;
        for _ in 0..knob("tighten", 3.0) as usize {
            if tightened.is_met(world) {
                checkpoint.commit(world);
                return tightened;
            }
            lower_regions_to(world, tightened.limit);
            if function_peak(world)[File::Vgpr] > tightened.limit[File::Vgpr] + 2 {
                break;
            }
        }
        match goal.previous(world, function_peak(world)) {
            Some(lower) => {
                checkpoint.roll_back(world);
                goal = lower;
            }
            None => {
                checkpoint.commit(world);
                return tightened.with_spills();
            }
        }
    }
}

/// Gives a leaner order to each region whose pressure is above `limit`.
pub fn lower_regions_to(world: &mut World, limit: Pressure) {
    for region in regions_above(world, limit) {
        lower_region(world, region, limit);
    }
}

/// By how much the regions' peaks exceed `limit`, all together.
pub(crate) fn total_excess(world: &World, limit: Pressure) -> i64 {
    let regions = world.resource::<RegionMap>().entities().iter();
    regions.map(|&region| i64::from(region_peak(world, region).above(limit).weighed(EXCESS_WEIGHTS))).sum()
}

/// The regions whose pressure is above `limit`, the worst first.
fn regions_above(world: &World, limit: Pressure) -> Vec<Entity> {
    let excess = |region| region_peak(world, region).above(limit).weighed(EXCESS_WEIGHTS);
    let regions = world.resource::<RegionMap>().entities().iter().map(|&region| (excess(region), region));
    let mut regions: Vec<_> = regions.filter(|&(excess, _)| excess > 0).collect();
    regions.sort_by_key(|&(excess, _)| Reverse(excess));
    regions.into_iter().map(|(_, region)| region).collect()
}

fn lower_region(world: &mut World, region: Entity, limit: Pressure) {
    let view = RegionView::of(world, region);
    let (Peak(peak), PassingThrough(through)) = (*world.component(region), *world.component(region));
    if view.dag.len() > 1
        && !(peak + through).fits(limit)
        && let Some(order) = leaner_order(view, peak, limit - through)
    {
        set_order(world, region, order);
    }
}

/// How far an order is from a limit: by its peak, then by how long it stays above.
fn shortfall(view: RegionView, order: &[NodeId], limit: Pressure) -> (i32, i64) {
    let (mut peak, mut area) = (Pressure::ZERO, 0);
    view.values.walk(order, |pressure| {
        peak = peak.max(pressure);
        area += i64::from(pressure.above(limit).weighed(EXCESS_WEIGHTS));
    });
    (peak.above(limit).weighed(EXCESS_WEIGHTS), area)
}

fn leaner_order(view: RegionView, peak: Pressure, limit: Pressure) -> Option<Vec<NodeId>> {
    let scarcity = scarcity(peak, limit);
    let mut best = (shortfall(view, view.order, limit), None);
    let mask = knob("recipes", 127.0) as u32;
    let mut log =
        format!("LEAN {} {:?} {:?} {}", view.dag.len(), peak[File::Vgpr], limit[File::Vgpr], best.0.0);
    for (index, recipe) in RECIPES.iter().enumerate() {
        if mask >> index & 1 == 0 {
            continue;
        }
        let mut order = view.order.to_vec();
        log += " |";
        for &pass in *recipe {
            order = run(pass, RegionView { order: &order, ..view }, scarcity);
            let shortfall = shortfall(view, &order, limit);
            log += &format!(" {}", shortfall.0);
            if shortfall < best.0 {
                best = (shortfall, Some(order.clone()));
            }
            if shortfall.0 == 0 && knob("log", 0.0) == 0.0 {
                return best.1;
            }
        }
    }
    if knob("log", 0.0) > 0.0 {
        eprintln!("{log}");
    }
    best.1
}

fn run(pass: Pass, view: RegionView, scarcity: Scarcity) -> Vec<NodeId> {
    match pass {
        Down(choice) => Greedy::<true>::order(view, scarcity, choice),
        Up(choice) => Greedy::<false>::order(view, scarcity, choice),
        DepthFirst(descent) => depth_first(view, descent),
    }
}

fn scarcity(peak: Pressure, limit: Pressure) -> Scarcity {
    let mut scarcity = Scarcity { weights: Pressure::ZERO, comfortable: limit };
    for file in File::ALL {
        scarcity.weights[file] = EXCESS_WEIGHTS[file] * if peak[file] > limit[file] { 8 } else { 1 };
        scarcity.comfortable[file] -= limit[file].abs() / 4;
    }
    scarcity
}
