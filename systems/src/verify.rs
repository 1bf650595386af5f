//! A verifier of the world's invariants, for tests and for those who write a pass.
//!
//! It holds the order and the index of uses against the entities. If the function has been edited since it
//! last ran, it also brings the analyses up to date, makes them again from nothing, and compares the two. It
//! does that under a checkpoint, and leaves the world as it was.

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use wavelift_components::target::RegUnit;
use wavelift_components::{
    Diagnostics, Instruction, InstructionId, LiveRange, OperandOf, Pressure, ReadFunction, Reg, VirtualReg,
};

use crate::analysis::Analyses;
use crate::changes::ChangeLog;
use crate::checkpoint::{self, Checkpoint};
use crate::dag::Dag;
use crate::liveness::{LiveRanges, UnitRanges};
use crate::points::{Numbering, Positions};
use crate::pressure::{Peak, Values};
use crate::region::{LiveLanes, Order, PassingThrough, RegionCode, RegionLiveness, RegionMap};
use crate::uses::{DefUse, Named};

/// An invariant that does not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BrokenInvariant(String);

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(BrokenInvariant(format!($($message)*)));
        }
    };
}

/// Verifies the function in `world`, unless a step has failed on it. Changes made without an editor must have
/// been [noticed](crate::edit::notice_edits).
pub fn verify(world: &mut World) -> Result<(), BrokenInvariant> {
    if world.resource::<Diagnostics>().has_failed() {
        return Ok(());
    }
    verify_order(world)?;
    if let Some(uses) = world.get_resource::<DefUse>() {
        verify_uses(world, uses)?;
    }
    let analyses = match (world.contains_resource::<RegionMap>(), world.contains_resource::<UnitRanges>()) {
        (true, _) => Analyses::All,
        (false, true) => Analyses::PhysicalLiveness,
        (false, false) => return Ok(()),
    };
    if world.resource_mut::<ChangeLog>().read::<BrokenInvariant>().is_some_and(<[_]>::is_empty) {
        return Ok(());
    }
    let checkpoint = Checkpoint::begin(world);
    let verdict = verify_analyses(world, analyses);
    checkpoint.roll_back(world);
    verdict
}

fn verify_order(world: &mut World) -> Result<(), BrokenInvariant> {
    let entities = world.query::<&Instruction>().iter(world).len();
    let (order, mut placed) = (world.order(), 0);
    for &block in world.blocks() {
        let mut previous = None;
        for id in order.of_block(block) {
            let entity = order.entity(id);
            require!(world.get(entity) == Some(&id), "{id:?} is not the id of its entity");
            require!(
                order.is_placed(id) && order.block(id) == block,
                "{id:?} does not know that it is in {block:?}"
            );
            require!(order.previous(id) == previous, "{id:?} is not linked to the instruction before it");
            let floor = previous.map_or(0, |previous| order.label(previous));
            require!(order.label(id) > floor, "the labels do not rise at {id:?}");
            let is_own = |&operand: &Entity| world.get(operand) == Some(&OperandOf(entity));
            require!(
                world.operand_entities(entity).iter().all(is_own),
                "{id:?} holds an operand that is not its own"
            );
            (previous, placed) = (Some(id), placed + 1);
        }
        require!(
            order.of_block(block).next_back() == previous,
            "{block:?} does not know its last instruction"
        );
    }
    require!(
        entities == placed || checkpoint::is_open(world),
        "{entities} instructions exist, but {placed} are placed"
    );
    Ok(())
}

fn verify_uses(world: &World, uses: &DefUse) -> Result<(), BrokenInvariant> {
    let order = world.order();
    let mut counts: AHashMap<Reg, usize> = AHashMap::new();
    for id in world.blocks().iter().flat_map(|&block| order.of_block(block)) {
        let entity = order.entity(id);
        require!(uses.opcode(id) == world.opcode(entity), "the index has another opcode for {id:?}");
        require!(
            uses.operands(id).eq(world.operands(entity).map(Named::from)),
            "the index has other operands for {id:?}"
        );
        for register in uses.operands(id).filter(|named| named.is_listed()).filter_map(Named::register) {
            *counts.entry(register.reg).or_default() += 1;
        }
    }
    require!(uses.register_count() == world.register_count(), "the index has another number of registers");
    let virtuals = (0..world.register_count() as u32).map(VirtualReg);
    for reg in virtuals.clone() {
        require!(uses.class(reg) == world.class_of(reg), "the index has another class for {reg:?}");
    }
    for reg in virtuals.map(Reg::from).chain(uses.physical_registers().map(Reg::from)) {
        let listed =
            uses.definitions(reg).map(|def| (def, true)).chain(uses.reads(reg).map(|read| (read, false)));
        let mut count = 0;
        for (found, is_def) in listed {
            let belongs = (found.operand.reg, found.operand.is_def()) == (reg, is_def);
            require!(
                belongs && order.is_placed(found.instruction),
                "{found:?} is wrongly listed for {reg:?}"
            );
            count += 1;
        }
        require!(counts.remove(&reg).unwrap_or(0) == count, "some operands of {reg:?} are not listed");
    }
    require!(counts.is_empty(), "some physical registers have no lists");
    Ok(())
}

fn verify_analyses(world: &mut World, analyses: Analyses) -> Result<(), BrokenInvariant> {
    analyses.refresh(world);
    if analyses == Analyses::All {
        verify_regions(world)?;
    }
    let kept = Facts::of(world, analyses);
    let numbering = Numbering::of(world);
    for range in kept.units.iter().map(|(_, range)| range).chain(&kept.registers) {
        let ends = range.segments.iter().flat_map(|segment| [segment.start, segment.end]);
        require!(ends.map(|point| numbering.number(point)).is_sorted(), "{range:?} is out of order");
    }
    world.resource_mut::<ChangeLog>().invalidate();
    analyses.refresh(world);
    let fresh = Facts::of(world, analyses);
    compare("unit's live range", &kept.units, &fresh.units)?;
    compare("live range", &kept.registers, &fresh.registers)?;
    compare("numbering", kept.positions.as_slice(), fresh.positions.as_slice())?;
    compare("region", &kept.regions, &fresh.regions)
}

fn verify_regions(world: &World) -> Result<(), BrokenInvariant> {
    for (index, &region) in world.resource::<RegionMap>().entities().iter().enumerate() {
        let (Order(order), dag): (_, &Dag) = (world.component(region), world.component(region));
        let values: &Values = world.component(region);
        require!(
            *values == Values::of(world.component(region), world.component(region)),
            "the values of region {index} are stale"
        );
        require!(
            Peak(values.peak(order)) == *world.component(region),
            "the peak of region {index} is not that of its order"
        );
        let mut is_issued = vec![false; dag.len()];
        for &node in &order[..dag.len()] {
            let is_ready = dag.predecessors(node).iter().all(|edge| is_issued[edge.node.index()]);
            require!(is_ready, "{node:?} of region {index} stands before what it depends on");
            is_issued[node.index()] = true;
        }
    }
    Ok(())
}

fn compare<T: PartialEq + std::fmt::Debug>(
    what: &str,
    kept: &[T],
    fresh: &[T],
) -> Result<(), BrokenInvariant> {
    for index in 0..kept.len().max(fresh.len()) {
        let (kept, fresh) = (kept.get(index), fresh.get(index));
        require!(kept == fresh, "{what} {index} was kept as {kept:?}, but is {fresh:?}");
    }
    Ok(())
}

/// What the analyses say, in a form that does not depend on when a region was gathered.
#[derive(Default)]
struct Facts {
    units: Vec<(RegUnit, LiveRange)>,
    registers: Vec<LiveRange>,
    positions: Option<Positions>,
    regions: Vec<RegionFacts>,
}

#[derive(Debug, PartialEq)]
struct RegionFacts {
    passing_through: Pressure,
    instructions: Vec<InstructionId>,
    lanes: Vec<(VirtualReg, LiveLanes)>,
}

impl Facts {
    fn of(world: &World, analyses: Analyses) -> Self {
        let units = world.resource::<UnitRanges>().iter();
        let units =
            units.map(|(unit, entity)| (unit, world.component::<LiveRange>(entity).clone())).collect();
        if analyses < Analyses::All {
            return Self { units, ..Self::default() };
        }
        let registers =
            (0..world.register_count() as u32).map(|reg| LiveRanges::of(world, VirtualReg(reg)).clone());
        let regions =
            world.resource::<RegionMap>().entities().iter().map(|&region| RegionFacts::of(world, region));
        let positions = Some(world.resource::<Positions>().clone());
        Self { units, registers: registers.collect(), positions, regions: regions.collect() }
    }
}

impl RegionFacts {
    fn of(world: &World, region: Entity) -> Self {
        let (code, Order(order)): (&RegionCode, _) = (world.component(region), world.component(region));
        let live = world.component::<RegionLiveness>(region).lanes.iter().copied();
        let mut lanes: Vec<_> = code.registers.iter().map(|register| register.reg).zip(live).collect();
        lanes.sort_unstable_by_key(|&(reg, _)| reg);
        Self {
            passing_through: world.component::<PassingThrough>(region).0,
            instructions: order.iter().map(|&node| code.node(node).id).collect(),
            lanes,
        }
    }
}
