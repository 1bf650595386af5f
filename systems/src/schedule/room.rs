//! Whether llc's allocator is sure to have room for a function, however much it spills.
//!
//! Spilling frees every register but three kinds: the operands of the instruction at hand, each with its
//! whole tuple; the fixed registers that hold arguments and results; and the VGPRs in whose lanes scalars
//! are spilled. Where these fill a file, llc builds the function only if its heuristics happen to find a
//! way, and any change of order may be the end of that.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{KernelAttributes, Limits};
use wavelift_components::{Diagnostics, File, Pressure, ReadFunction, RegisterFlags, Severity};

use crate::pressure::function_peak;
use crate::region::{NodeId, Order, PhysicalReference, RegionCode};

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

/// Adds a [`NoRoom`] and a note if the function as it stands may leave the allocator no room.
pub fn check_room(world: &mut World) {
    crate::analysis::catch_up(world);
    let Some(no_room) = find_shortage(world) else { return };
    let position = world.position(no_room.instruction);
    let message =
        format!("{no_room}; if llc runs out of registers, raise the limit or use `compile` or the plugin");
    world.resource_mut::<Diagnostics>().report(Severity::Note, position, message);
    world.insert_resource(no_room);
}

fn find_shortage(world: &World) -> Option<NoRoom> {
    let (limit, peak) = (world.resource::<Limits>().spill_limit(), function_peak(world));
    let available = Pressure::new(limit.sgpr as i32, limit.vgpr as i32, limit.agpr as i32);
    let spill_lanes = Pressure::of(File::Vgpr, vgprs_for_scalars(world, peak, available));
    let mut widths = Vec::new();
    for &block in world.blocks() {
        let mut fixed = FixedRegisters { available, live: Vec::new(), count: Pressure::ZERO };
        for &region in world.regions_of(block).iter().rev() {
            let (code, Order(order)): (&RegionCode, _) = (world.component(region), world.component(region));
            widths.clear();
            widths.extend(
                code.registers.iter().map(|local| Pressure::of(local.file, local.lanes.dwords() as i32)),
            );
            for &node in order.iter().rev() {
                let (operands, after) = (Operands::of(code, node, &widths), fixed.count);
                fixed.step_back(&code.physical[node.index()]);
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
fn vgprs_for_scalars(world: &World, peak: Pressure, available: Pressure) -> i32 {
    let attributes = world.resource::<KernelAttributes>();
    let may_spill =
        attributes.has_calls || !attributes.is_entry || 4 * peak[File::Sgpr] > 3 * available[File::Sgpr];
    if may_spill { 1 + peak[File::Sgpr] / world.target().wave_size() as i32 } else { 0 }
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
