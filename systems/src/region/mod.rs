//! Scheduling regions.
//!
//! A region is a run of instructions that may be reordered, followed by a run of *pinned* ones that
//! nothing may cross: terminators, calls, writes of `$exec`, and the like. Each region is gathered
//! once into a dense [`RegionCode`], which all later analyses read in the place of the operand entities.

mod address;
mod code;
mod gather;
mod map;
mod reorder;
mod traits;
mod waterfall;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemState;
use wavelift_components::{
    Body, InRegion, Instruction, Operand, OperandOf, Operands, ReadFunction, Region, Regions, RegisterFlags,
    RegisterOperand, VirtualRegister,
};

pub use address::{Address, AddressKind, BasePart};
pub use code::{LocalReg, LocalRegister, Node, NodeId, PhysicalReference, Reference, RegionCode};
pub use map::RegionMap;
pub use reorder::{Order, set_order};
pub use traits::Traits;
pub use waterfall::is_waterfall_head;

use crate::checkpoint::{self, change, replace};
use crate::dag::Dag;
use crate::edit::EditFunction;
use crate::liveness::{PassingThrough, RegionLiveness};
use crate::pressure::{Peak, Values};
use crate::schedule::HeuristicsTried;
use gather::{Code, Gatherer};

/// Everything that is derived from a region. It is inserted at once, so that the entity moves only once.
type Analyses = (RegionCode, Order, RegionLiveness, PassingThrough, Values, Peak, Dag, HeuristicsTried);

type EditedInstruction = Or<(Changed<Instruction>, Changed<Operands>)>;

/// Marks the regions stale in which a system has changed instructions, operands or classes directly.
///
/// Edits of instructions through [`EditFunction`] need no such step.
pub fn notice_edits(world: &mut World) {
    let now = world.change_tick();
    let mut orders = world.query::<Ref<Order>>();
    let older = |one: Tick, other: Tick| if one.is_newer_than(other, now) { other } else { one };
    let Some(oldest) = orders.iter(world).map(|order| order.last_changed()).reduce(older) else { return };

    let mut operands = world.query_filtered::<(Ref<Operand>, &OperandOf), Changed<Operand>>();
    let mut instructions =
        world.query_filtered::<(Entity, Ref<Instruction>, Ref<Operands>), EditedInstruction>();
    let mut registers = world.query_filtered::<Ref<VirtualRegister>, Changed<VirtualRegister>>();
    let (edits, reclassed) = world.last_change_tick_scope(oldest, |world| {
        let operands = operands.iter(world).map(|(operand, owner)| (owner.0, operand.last_changed()));
        let instructions = instructions
            .iter(world)
            .flat_map(|(entity, own, list)| [(entity, own.last_changed()), (entity, list.last_changed())]);
        let reclassed = registers.iter(world).filter(|register| register.is_changed_after(register.added()));
        (
            operands.chain(instructions).collect::<Vec<_>>(),
            reclassed.map(|register| register.last_changed()).max_by_key(|tick| tick.get()),
        )
    });
    let is_stale = |region: Entity, tick: Tick| {
        orders.get_manual(world, region).is_ok_and(|order| tick.is_newer_than(order.last_changed(), now))
    };
    let edited = edits.into_iter().map(|(instruction, tick)| (world.region_of(instruction), tick));
    let mut stale: Vec<_> =
        edited.filter(|&(region, tick)| is_stale(region, tick)).map(|(region, _)| region).collect();
    // Registers do not know where they are named, so a new class makes every region stale.
    if let Some(newest) = reclassed {
        stale.extend(
            world.resource::<RegionMap>().entities().iter().filter(|&&region| is_stale(region, newest)),
        );
    }
    for region in stale {
        change::<Body>(world, region);
    }
}

/// Drops the `killed` flags of virtual registers, which reordering and recomputing would make wrong.
/// llc works them out again after register allocation.
pub fn drop_kill_flags(world: &mut World) {
    let is_kill =
        |read: &RegisterOperand| read.flags.contains(RegisterFlags::KILL) && read.virtual_reg().is_some();
    let mut operands = world.query::<(Entity, &Operand)>();
    let reads = operands
        .iter(world)
        .filter_map(|(entity, operand)| Some((entity, operand.register().filter(is_kill)?)));
    for (entity, read) in reads.collect::<Vec<_>>() {
        *change::<Operand>(world, entity) = read.without(RegisterFlags::KILL).into();
    }
}

/// Splits blocks into regions, and codes each region that is new or has changed.
///
/// # Panics
/// If a region must be split while a checkpoint is open: regions are numbered only outside checkpoints.
pub fn gather_regions(world: &mut World) {
    let mut regions = world.query::<(Entity, &Region, Ref<Body>, Option<Ref<Order>>)>();
    let mut stale: Vec<_> = (regions.iter(world))
        .filter(|(_, _, body, order)| {
            order.as_ref().is_none_or(|order| body.is_changed_after(order.last_changed()))
        })
        .map(|(entity, region, ..)| (region.block, entity))
        .collect();
    stale.sort_unstable();

    let mut state = SystemState::<Code>::new(world);
    let code = state.get(world).expect("the world holds a function");
    let mut gatherer = Gatherer::new(&code);
    let codes: Vec<_> = stale.iter().map(|&(_, region)| gatherer.gather_all(world.body(region))).collect();

    let mut has_new_regions = false;
    for ((_, region), parts) in stale.into_iter().zip(codes) {
        has_new_regions |= parts.len() > 1 || world.get::<RegionCode>(region).is_none();
        let regions = split(world, region, &parts);
        for (region, (code, _)) in regions.into_iter().zip(parts) {
            store(world, region, code);
        }
    }
    if has_new_regions || !world.get_resource::<RegionMap>().is_some_and(|map| map.is_current(world)) {
        assert!(!checkpoint::is_open(world), "regions cannot be formed while a checkpoint is open");
        world.insert_resource(RegionMap::of(world));
        crate::liveness::forget(world);
    }
    world.increment_change_tick();
}

/// Cuts a region into parts of the given lengths. The first part stays where it is.
fn split(world: &mut World, region: Entity, parts: &[(RegionCode, usize)]) -> Vec<Entity> {
    let mut regions = vec![region];
    if parts.len() == 1 {
        return regions;
    }
    let block = world.component::<Region>(region).block;
    let whole = world.body(region).to_vec();
    let (first, mut rest) = whole.split_at(parts[0].1);
    world.set_body(region, first.to_vec());
    for (_, length) in &parts[1..] {
        let body = rest.split_off(..*length).expect("the parts add up to the body");
        let part = world.spawn((Region { block }, Body(body.to_vec()))).id();
        for &instruction in body {
            world.get_mut::<InRegion>(instruction).expect("a body holds instructions").0 = part;
        }
        regions.push(part);
    }
    let list = &mut change::<Regions>(world, world.block_entity(block)).0;
    let index = list.iter().position(|&other| other == region).expect("a region is in its block");
    list.insert_from_slice(index + 1, &regions[1..]);
    regions
}

fn store(world: &mut World, region: Entity, code: RegionCode) {
    if world.get::<RegionCode>(region).is_none() {
        world.entity_mut(region).insert(Analyses::default());
    }
    replace(world, region, Order((0..code.nodes.len()).map(NodeId::new).collect()));
    replace(world, region, code);
}
