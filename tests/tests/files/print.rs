//! What the commands of file tests print. An instruction goes by its place in the function, from zero.

use bevy_ecs::world::World;
use wavelift::components::target::{Opcode, PhysReg};
use wavelift::components::{Frame, ProgramPoint, ReadFunction, Segment, VirtualReg};
use wavelift::mir::{print_instruction, print_register};
use wavelift::systems::allocate::{Allocated, Allocation};
use wavelift::systems::dag::Dag;
use wavelift::systems::liveness::{LiveRanges, PhysicalRange};
use wavelift::systems::pressure::pressure_at_instructions;
use wavelift::systems::region::{RegionCode, RegionMap};
use wavelift::systems::uniformity::Uniformity;
use wavelift::systems::uses::{DefUse, Use};

pub fn code(world: &World) -> Vec<String> {
    let mut lines = Vec::new();
    for &block in world.blocks() {
        lines.push(format!("bb.{}:", world.block_number(block)));
        lines.extend(world.instructions_of(block).map(|it| format!("  {}", print_instruction(world, it))));
    }
    lines
}

/// The code, and what became of the vector registers.
pub fn allocation(world: &World) -> Vec<String> {
    let slots = &world.resource::<Frame>().spill_slots;
    match world.resource::<Allocation>() {
        Allocation::Done(Allocated { vgprs, agprs, .. }) => {
            let mut lines = code(world);
            lines.iter_mut().for_each(|line| *line = line.replace("renamable ", ""));
            lines.push(format!("{vgprs} VGPRs, {agprs} AGPRs, slots of {slots:?} bytes"));
            lines
        }
        Allocation::LeftToLlc(reason) => vec![format!("left to llc: {reason}")],
    }
}

/// The level of each register that a `KILL` reads.
pub fn levels(world: &World) -> Vec<String> {
    let (uniformity, uses) = (world.resource::<Uniformity>(), world.resource::<DefUse>());
    let mut lines = Vec::new();
    for user in world.order().ids().filter(|&id| uses.opcode(id) == Opcode::KILL) {
        let block = world.block_number(world.order().block(user));
        for (index, named) in uses.operands(user).enumerate() {
            let name = print_register(world, named.register().unwrap().virtual_reg().unwrap());
            lines.push(format!("bb.{block} {name}: {:?}", uniformity.level(uses, Use { user, index })));
        }
    }
    lines
}

/// The VGPRs that are live before each instruction.
pub fn pressure(world: &World) -> Vec<String> {
    let rows = pressure_at_instructions(world).into_iter();
    rows.map(|row| format!("{} before {}", row.before.vgpr, world.opcode(row.instruction).name())).collect()
}

/// Each segment of each virtual register with its lanes, and then of the physical registers' units.
pub fn live_ranges(world: &World) -> Vec<String> {
    let point = |point| match point {
        ProgramPoint::Entry(block) => format!("bb.{} entry", world.block_number(block)),
        ProgramPoint::Early(id) => format!("{} early", id.0),
        ProgramPoint::Late(id) => format!("{} late", id.0),
        ProgramPoint::After(id) => format!("{} after", id.0),
        ProgramPoint::Exit(block) => format!("bb.{} exit", world.block_number(block)),
    };
    let stretch = |segment: &Segment| format!("{} .. {}", point(segment.start), point(segment.end));
    let mut lines = Vec::new();
    for reg in (0..world.register_count() as u32).map(VirtualReg) {
        let (name, segments) = (print_register(world, reg), LiveRanges::of(world, reg).segments.iter());
        lines.extend(segments.map(|segment| format!("{name} {:#x}: {}", segment.lanes.0, stretch(segment))));
    }
    let mut physicals: Vec<PhysReg> = world.resource::<DefUse>().physical_registers().collect();
    physicals.sort_by_key(|reg| reg.name());
    for reg in physicals {
        for segment in PhysicalRange::of(world, reg).segments() {
            let line = format!("${}: {}", reg.name(), stretch(segment));
            lines.extend(Some(line).filter(|line| !lines.contains(line)));
        }
    }
    lines
}

/// Each region's edges, and those of its results to its exit.
pub fn dags(world: &World) -> Vec<String> {
    let mut lines = Vec::new();
    for &region in world.resource::<RegionMap>().entities() {
        let (code, dag): (&RegionCode, &Dag) = (world.component(region), world.component(region));
        lines.push(format!("region {:?}", code.nodes.iter().map(|node| node.id.0).collect::<Vec<_>>()));
        for node in dag.nodes() {
            let (from, edges) = (code.node(node).id.0, dag.successors(node).iter());
            lines.extend(
                edges.map(|edge| format!("  {from} -> {}: {:?}", code.node(edge.node).id.0, edge.kind)),
            );
            lines.extend((dag.exit_latency(node) > 0).then(|| format!("  {from} -> exit")));
        }
    }
    lines
}
