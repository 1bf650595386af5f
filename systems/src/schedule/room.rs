//! Whether llc's allocator is sure to have room for a function, however much it spills.
//!
//! Spilling frees every register but three kinds: the operands of the instruction at hand, each with its
//! whole tuple; the fixed registers that hold arguments and results; and the VGPRs in whose lanes scalars
//! are spilled. Where these fill a file, llc builds the function only if its heuristics happen to find a
//! way, and any change of order may be the end of that.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use smallvec::SmallVec;
use wavelift_components::target::{KernelAttributes, Limits, Target};
use wavelift_components::{
    Diagnostics, File, InstructionId, InstructionOrder, Layout, LiveRange, Origin, Pressure, ProgramPoint,
    RegisterFlags, Severity,
};

use crate::liveness::UnitRanges;
use crate::points::Positions;
use crate::pressure::Peaks;
use crate::region::{NodeId, Order, RegionCode, RegionMap};
use crate::uses::DefUse;

/// An instruction at which llc's allocator may run out of registers.
#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "one instruction may need {needed} {} at once, and the function's limit leaves {available}",
    ["SGPRs", "VGPRs", "AGPRs"][*file as usize]
)]
pub struct NoRoom {
    /// The instruction.
    pub instruction: Entity,
    /// The file that is too small.
    pub file: File,
    /// The registers that no spill can free there.
    pub needed: i32,
    /// The registers that the allocator may use.
    pub available: i32,
}

/// Adds a [`NoRoom`] and a note if the function may leave the allocator no room. The analyses must be fresh.
pub fn check_room(
    (target, attributes, limits, peaks): (Res<Target>, Res<KernelAttributes>, Res<Limits>, Peaks),
    (layout, map, regions, origins): (Res<Layout>, Res<RegionMap>, Regions, Query<&Origin>),
    units: Units,
    mut diagnostics: ResMut<Diagnostics>,
    mut commands: Commands,
) {
    let (limit, peak) = (limits.spill_limit(), peaks.highest());
    let available = Pressure::new(limit.sgpr as i32, limit.vgpr as i32, limit.agpr as i32);
    let spill_lanes = Pressure::of(File::Vgpr, vgprs_for_scalars(*target, &attributes, peak, available));
    let blocks = layout.order.iter().map(|&block| map.of_block(block));
    let fixed = FixedRegisters::of(&units, available);
    let Some(no_room) = find_shortage(blocks, &regions, &fixed, peak, available, spill_lanes) else { return };
    let position = origins.get(no_room.instruction).expect("a node is an instruction").position;
    let message =
        format!("{no_room}; if llc runs out of registers, raise the limit or use `compile` or the plugin");
    diagnostics.report(Severity::Note, position, message);
    commands.insert_resource(no_room);
}

/// Takes back a [`NoRoom`] among the vector registers, with its note, once these have been allocated.
pub fn withdraw_vector_shortage(world: &mut World) {
    if let Some(no_room) = world.get_resource::<NoRoom>().filter(|it| it.file != File::Sgpr) {
        let reason = no_room.to_string();
        world.resource_mut::<Diagnostics>().0.retain(|note| !note.message.starts_with(&reason));
        world.remove_resource::<NoRoom>();
    }
}

type Regions<'w, 's> = Query<'w, 's, (&'static RegionCode, &'static Order)>;

fn find_shortage<'a>(
    blocks: impl Iterator<Item = &'a [Entity]>,
    regions: &Regions,
    fixed: &FixedRegisters,
    peak: Pressure,
    available: Pressure,
    spill_lanes: Pressure,
) -> Option<NoRoom> {
    let mut widths = Vec::new();
    for block in blocks {
        for &region in block.iter().rev() {
            let (code, Order(order)) = regions.get(region).expect("a region has been gathered");
            widths.clear();
            widths.extend(
                code.registers.iter().map(|local| Pressure::of(local.file, local.lanes.dwords() as i32)),
            );
            for &node in order.iter().rev() {
                // Nearly always there is room even if no two operands share a register.
                let named =
                    code.references[node.index()].iter().map(|reference| widths[reference.local.index()]);
                let all = named.fold(Pressure::ZERO, |sum, width| sum + width);
                if (all + all + fixed.most + spill_lanes).fits(available) {
                    continue;
                }
                let operands = Operands::of(code, node, &widths);
                let [before, after] = fixed.around(code.node(node).id);
                let least = (operands.read + before).max(operands.written + after) + spill_lanes;
                if (least + operands.widest).fits(available) {
                    continue;
                }
                for file in File::ALL.into_iter().filter(|&file| operands.widest[file] > 0) {
                    // In a full file, what else must stay may lie so that the widest tuple fits no gap.
                    let gaps = operands.widest[file] - 1;
                    let is_full = peak[file] + spill_lanes[file] + gaps > available[file];
                    let needed = least[file] + if is_full { gaps } else { 0 };
                    if needed > available[file] {
                        let instruction = code.node(node).entity;
                        return Some(NoRoom { instruction, file, needed, available: available[file] });
                    }
                }
            }
        }
    }
    None
}

/// At most how many VGPRs hold spilled scalars. Around a call, any scalar may be spilled.
fn vgprs_for_scalars(
    target: Target,
    attributes: &KernelAttributes,
    peak: Pressure,
    available: Pressure,
) -> i32 {
    let may_spill =
        attributes.has_calls || !attributes.is_entry || 4 * peak[File::Sgpr] > 3 * available[File::Sgpr];
    if may_spill { 1 + peak[File::Sgpr] / target.wave_size() as i32 } else { 0 }
}

/// The whole registers that an instruction names.
#[derive(Default)]
struct Operands {
    /// Those that must be in place as it begins.
    read: Pressure,
    written: Pressure,
    widest: Pressure,
}

impl Operands {
    fn of(code: &RegionCode, node: NodeId, widths: &[Pressure]) -> Self {
        let mut operands = Self::default();
        let (mut read, mut written) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 4]>::new());
        for reference in &code.references[node.index()] {
            let (local, width) = (reference.local, widths[reference.local.index()]);
            let is_needed_first = !reference.is_def()
                || reference.flags.contains(RegisterFlags::EARLY_CLOBBER)
                || reference.lanes != code.registers[local.index()].lanes;
            if is_needed_first && !read.contains(&local) {
                read.push(local);
                operands.read += width;
            }
            if reference.is_def() && !written.contains(&local) {
                written.push(local);
                operands.written += width;
            }
            operands.widest = operands.widest.max(width);
        }
        operands
    }
}

/// The live ranges of physical units, and what places them.
#[derive(SystemParam)]
pub struct Units<'w, 's> {
    uses: Res<'w, DefUse>,
    order: Res<'w, InstructionOrder>,
    positions: Res<'w, Positions>,
    entities: Res<'w, UnitRanges>,
    ranges: Query<'w, 's, &'static LiveRange>,
}

impl Units<'_, '_> {
    /// Each instruction has two times: just before it, and just after it.
    fn time(&self, point: ProgramPoint) -> u32 {
        match point {
            ProgramPoint::Entry(block) => 2 * self.positions.of_block(block).start,
            ProgramPoint::Exit(block) => 2 * self.positions.of_block(block).end,
            ProgramPoint::Early(id) | ProgramPoint::Late(id) | ProgramPoint::After(id) => {
                2 * self.positions.of(&self.order, id) + 1
            }
        }
    }

    /// The units of the numbered registers that are named, each with the file and number of its 32 bits.
    fn numbered(&self) -> Vec<(File, u32, Entity)> {
        let mut numbered = Vec::new();
        for reg in self.uses.physical_registers() {
            let (Some(first), Some(class)) = (reg.hardware_index(), reg.base_class()) else { continue };
            let per_dword = reg.units().len() as u32 / class.bits().div_ceil(32);
            let entities =
                reg.units().zip(0..).filter_map(|(unit, at)| Some((self.entities.entity(unit)?, at)));
            numbered.extend(entities.map(|(entity, at)| (File::of(class), first + at / per_dword, entity)));
        }
        numbered.sort_unstable();
        numbered.dedup();
        numbered
    }
}

/// How many numbered physical registers are live.
struct FixedRegisters<'a> {
    units: &'a Units<'a, 'a>,
    /// Each count holds from its time on.
    counts: Vec<(u32, Pressure)>,
    most: Pressure,
}

impl<'a> FixedRegisters<'a> {
    fn of(units: &'a Units, available: Pressure) -> Self {
        let (mut numbered, mut steps, mut spans) = (units.numbered(), Vec::new(), Vec::new());
        // A calling convention also names vector registers beyond the allocator's reach.
        numbered.retain(|&(file, index, _)| file == File::Sgpr || (index as i32) < available[file]);
        for halves in numbered.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
            let ranges = halves.iter().filter_map(|&(.., entity)| units.ranges.get(entity).ok());
            let segments = ranges.flat_map(|range| &range.segments);
            spans.extend(segments.map(|segment| (units.time(segment.start), units.time(segment.end))));
            spans.sort_unstable();
            let mut counted_until = 0;
            for (start, end) in spans.drain(..) {
                if start.max(counted_until) < end {
                    steps.extend([(start.max(counted_until), 1, halves[0].0), (end, -1, halves[0].0)]);
                    counted_until = end;
                }
            }
        }
        steps.sort_unstable();
        let mut fixed = Self { units, counts: vec![(0, Pressure::ZERO)], most: Pressure::ZERO };
        let mut count = Pressure::ZERO;
        for (time, step, file) in steps {
            count[file] += step;
            fixed.counts.push((time, count));
            fixed.most = fixed.most.max(count);
        }
        fixed
    }

    /// The counts just before an instruction, and just after it.
    fn around(&self, instruction: InstructionId) -> [Pressure; 2] {
        let after = self.units.time(ProgramPoint::Late(instruction));
        [after - 1, after].map(|time| self.counts[self.counts.partition_point(|count| count.0 <= time) - 1].1)
    }
}
