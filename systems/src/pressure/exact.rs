//! Pressure at each instruction, by walking lanes. It needs fresh codes and liveness only.

use bevy_ecs::prelude::*;
use wavelift_components::target::{LaneMask, RegisterCounts};
use wavelift_components::{LiveRange, Operand, Pressure, ReadFunction, RegisterFlags, VirtualReg};

use crate::liveness::{PassingThrough, RegionLiveness};
use crate::region::{NodeId, Order, Reference, RegionCode, RegionMap, Traits};

/// The pressure around one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionPressure {
    /// The instruction.
    pub instruction: Entity,
    /// What is live just before it.
    pub before: RegisterCounts,
    /// The most that is in use while it runs, with results that are never read.
    pub at: RegisterCounts,
}

/// The pressure at every instruction but debug ones, in layout order.
pub fn pressure_at_instructions(world: &World) -> Vec<InstructionPressure> {
    let mut all = Vec::new();
    for &region in world.blocks().iter().flat_map(|&block| world.regions_of(block)) {
        let first = all.len();
        walk_up(world, region, |instruction, before, at, _| {
            all.push(InstructionPressure { instruction, before: before.into(), at: at.into() });
        });
        all[first..].reverse();
    }
    all
}

/// The highest pressure in the function, file by file.
pub fn max_pressure(world: &World) -> RegisterCounts {
    let mut most = Pressure::ZERO;
    for &region in world.resource::<RegionMap>().entities() {
        most = most.max(world.component::<PassingThrough>(region).0);
        walk_up(world, region, |_, _, at, _| most = most.max(at));
    }
    most.into()
}

/// The registers that are live just before an instruction, in order, each with its live lanes.
pub fn live_before(world: &World, instruction: Entity) -> Vec<(VirtualReg, LaneMask)> {
    let region = world.region_of(instruction);
    let map = world.resource::<RegionMap>();
    let mut lanes = vec![LaneMask::NONE; world.register_count()];
    if let Some((id, mut ranges)) =
        map.ids().find(|&id| map.entity(id) == region).zip(world.try_query::<&LiveRange>())
    {
        ranges.iter(world).for_each(|range| lanes[range.reg.index()] = range.lanes_at(id).exit);
    }
    let locals = &world.component::<RegionCode>(region).registers;
    walk_up(world, region, |visited, _, _, live| {
        if visited == instruction {
            locals.iter().zip(live).for_each(|(local, &live)| lanes[local.reg.index()] = live);
        }
    });
    (0..).map(VirtualReg).zip(lanes).filter(|(_, lanes)| lanes.any()).collect()
}

/// Visits a region's instructions from the last, with the pressure and the live lanes before each, and the
/// pressure at it.
fn walk_up(world: &World, region: Entity, mut visit: impl FnMut(Entity, Pressure, Pressure, &[LaneMask])) {
    let (code, Order(order)): (&RegionCode, _) = (world.component(region), world.component(region));
    let RegionLiveness(ends) = world.component(region);
    let read_lanes = lanes_with_values(world, code, order, ends.iter().map(|lanes| lanes.entry).collect());
    let size = |reference: &Reference, lanes: LaneMask| {
        Pressure::of(code.registers[reference.local.index()].file, lanes.dwords() as i32)
    };

    let mut live: Vec<LaneMask> = ends.iter().map(|lanes| lanes.exit).collect();
    let at_exit = code
        .registers
        .iter()
        .zip(&live)
        .map(|(local, lanes)| Pressure::of(local.file, lanes.dwords() as i32));
    let mut pressure = at_exit.fold(world.component::<PassingThrough>(region).0, |sum, one| sum + one);
    for &node in order.iter().rev() {
        let references = &code.references[node.index()];
        let (mut results, mut early_results) = (Pressure::ZERO, Pressure::ZERO);
        let mut at = pressure;
        for def in references.iter().filter(|reference| reference.is_def()) {
            results += size(def, def.lanes);
            if def.flags.contains(RegisterFlags::EARLY_CLOBBER) {
                early_results += size(def, def.lanes);
            }
            let lanes = &mut live[def.local.index()];
            pressure += size(def, *lanes & !def.lanes) - size(def, *lanes);
            *lanes &= !def.lanes;
        }
        at = at.max(pressure + results);
        for (read, &defined) in references.iter().zip(&read_lanes[code.references.range(node.index())]) {
            let lanes = &mut live[read.local.index()];
            pressure += size(read, *lanes | defined) - size(read, *lanes);
            *lanes |= defined;
        }
        visit(code.node(node).entity, pressure, at.max(pressure + early_results), &live);
    }
}

/// For each reference, the lanes that it reads and that may hold a value.
fn lanes_with_values(
    world: &World,
    code: &RegionCode,
    order: &[NodeId],
    mut defined: Vec<LaneMask>,
) -> Vec<LaneMask> {
    let mut read_lanes = vec![LaneMask::NONE; code.references.items().len()];
    for &node in order {
        let references = &code.references[node.index()];
        for (read, lanes) in references.iter().zip(&mut read_lanes[code.references.range(node.index())]) {
            *lanes = if read.is_def() { LaneMask::NONE } else { read.lanes & defined[read.local.index()] };
        }
        let defs = || references.iter().filter(|reference| reference.is_def());
        if code.node(node).traits.contains(Traits::PARTIAL_DEF) {
            // The flag may have moved since the region was gathered.
            let operand = |def: &Reference| world.operand(code.node(node).entity, def.operand.into());
            for def in
                defs().filter(|def| matches!(operand(def), Some(Operand::Register(def)) if def.is_undef()))
            {
                defined[def.local.index()] = LaneMask::NONE;
            }
        }
        defs().for_each(|def| defined[def.local.index()] |= def.lanes);
    }
    read_lanes
}
