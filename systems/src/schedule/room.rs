//! Whether llc's allocator is sure to have room for a function, however much it spills.
//!
//! Spilling frees every register but three kinds: the operands of the instruction at hand, each with its
//! whole tuple; the fixed registers that hold arguments and results; and the VGPRs in whose lanes scalars
//! are spilled. Where these fill a file, llc builds the function only if its heuristics happen to find a
//! way, and any change of order may be the end of that.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{KernelAttributes, Limits, Target};
use wavelift_components::{Diagnostics, File, Layout, Origin, Pressure, RegisterFlags, Severity};

use crate::pressure::Peaks;
use crate::region::{NodeId, Order, PhysicalReference, RegionCode, RegionMap};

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
    mut diagnostics: ResMut<Diagnostics>,
    mut commands: Commands,
) {
    let (limit, peak) = (limits.spill_limit(), peaks.highest());
    let available = Pressure::new(limit.sgpr as i32, limit.vgpr as i32, limit.agpr as i32);
    let spill_lanes = Pressure::of(File::Vgpr, vgprs_for_scalars(*target, &attributes, peak, available));
    let blocks = layout.order.iter().map(|&block| map.of_block(block));
    let Some(no_room) = find_shortage(blocks, &regions, peak, available, spill_lanes) else { return };
    let position = origins.get(no_room.instruction).expect("a node is an instruction").position;
    let message =
        format!("{no_room}; if llc runs out of registers, raise the limit or use `compile` or the plugin");
    diagnostics.report(Severity::Note, position, message);
    commands.insert_resource(no_room);
}

type Regions<'w, 's> = Query<'w, 's, (&'static RegionCode, &'static Order)>;

fn find_shortage<'a>(
    blocks: impl Iterator<Item = &'a [Entity]>,
    regions: &Regions,
    peak: Pressure,
    available: Pressure,
    spill_lanes: Pressure,
) -> Option<NoRoom> {
    let mut widths = Vec::new();
    for block in blocks {
        let mut fixed = FixedRegisters { available, live: Vec::new(), count: Pressure::ZERO };
        for &region in block.iter().rev() {
            let (code, Order(order)) = regions.get(region).expect("a region has been gathered");
            widths.clear();
            widths.extend(
                code.registers.iter().map(|local| Pressure::of(local.file, local.lanes.dwords() as i32)),
            );
            for &node in order.iter().rev() {
                let after = fixed.count;
                fixed.step_back(&code.physical[node.index()]);
                // Nearly always there is room even if no two operands share a register.
                let named =
                    code.references[node.index()].iter().map(|reference| widths[reference.local.index()]);
                let all = named.fold(Pressure::ZERO, |sum, width| sum + width);
                if (all + all + fixed.count.max(after) + spill_lanes).fits(available) {
                    continue;
                }
                let operands = Operands::of(code, node, &widths);
                let least = (operands.read + fixed.count).max(operands.written + after) + spill_lanes;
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

/// The numbered physical registers that are live at a point of a backward walk through a block.
struct FixedRegisters {
    available: Pressure,
    live: Vec<(File, u32)>,
    count: Pressure,
}

impl FixedRegisters {
    fn step_back(&mut self, references: &[PhysicalReference]) {
        for reference in references.iter().rev() {
            let (Some(first), Some(class)) = (reference.reg.hardware_index(), reference.reg.base_class())
            else {
                continue;
            };
            let file = File::of(class);
            // A calling convention also names vector registers beyond the allocator's reach.
            let is_allocatable = |&index: &u32| file == File::Sgpr || (index as i32) < self.available[file];
            for index in (first..first + class.bits().div_ceil(32)).filter(is_allocatable) {
                match (self.live.iter().position(|&live| live == (file, index)), reference.is_def()) {
                    (Some(place), true) => {
                        self.live.swap_remove(place);
                        self.count[file] -= 1;
                    }
                    (None, false) => {
                        self.live.push((file, index));
                        self.count[file] += 1;
                    }
                    _ => {}
                }
            }
        }
    }
}
