//! Turning the homes that lie in memory into slots, and their copies into llc's spill instructions.
//!
//! A slot is always accessed whole. llc's later passes take no notice of an offset within one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, PhysReg, opcode};
use wavelift_components::{
    AccessFlags, AccessRange, AddressSpace, Annotations, File, Frame, MemoryAccess, MemoryFacts,
    MemoryObject, Operand, RegisterFlags, RegisterOperand, Text, VirtualReg,
};

use super::operands::as_copy;
use super::ranges::{FILES, Ranges};
use super::state::State;
use super::timeline::Time;
use crate::assignment::RangeId;
use crate::edit::Editor;
use crate::uses::DefUse;

macro_rules! spill_opcodes {
    ($($file:ident $bits:literal $name:literal,)*) => {
        [$((
            File::$file,
            $bits,
            [opcode!(concat!("SI_SPILL_", $name, "_SAVE")), opcode!(concat!("SI_SPILL_", $name, "_RESTORE"))],
        )),*]
    };
}

/// The store and the reload for each file and width.
const SPILL_OPCODES: [(File, u32, [Opcode; 2]); 9] = spill_opcodes! {
    Vgpr 16 "V16", Vgpr 32 "V32", Vgpr 64 "V64", Vgpr 96 "V96", Vgpr 128 "V128",
    Agpr 32 "A32", Agpr 64 "A64", Agpr 96 "A96", Agpr 128 "A128",
};

/// Gives each home in memory a slot, and returns how many registers are stored.
pub(super) fn lower_spills(world: &mut World, state: &State) -> u32 {
    if !state.has_memory() {
        return 0;
    }
    let slots = choose_slots(world, state);
    let accesses: BTreeMap<u32, _> = slots.iter().map(|&(_, slot)| (slot, describe(world, slot))).collect();
    let stack_pointer = RegisterOperand::read(world.resource::<Frame>().stack_pointer);
    let exec = RegisterOperand::read(PhysReg::EXEC).with(RegisterFlags::IMPLICIT);
    let mut slot_of = vec![None; world.resource::<DefUse>().register_count()];
    slots.iter().for_each(|&(home, slot)| slot_of[home.index()] = Some(slot));
    let (mut editor, mut stored) = (Editor::new(world), 0);
    for home in (0..slot_of.len() as u32).map(VirtualReg).filter(|&reg| state.is_in_memory(reg)) {
        let class = editor.index().class(home);
        for occurrence in editor.index().occurrences(home).collect::<Vec<_>>() {
            let (old, is_reload) = (occurrence.instruction, !occurrence.operand.is_def());
            let new = as_copy(editor.index(), old).map(|(result, source)| match slot_of[home.index()] {
                Some(slot) => {
                    let (object, annotations) = accesses[&slot];
                    let data = if is_reload { result } else { source };
                    // A piece may have moved to the other file since its home was made.
                    let own = File::of(data.virtual_reg().map_or(class, |reg| editor.index().class(reg)));
                    let found =
                        SPILL_OPCODES.iter().find(|&&(file, bits, _)| (file, bits) == (own, class.bits()));
                    let &(.., opcodes) = found.expect("a home is at most four dwords wide");
                    let operands =
                        [data.into(), object, stack_pointer.into(), Operand::Immediate(0), exec.into()];
                    stored += if is_reload { 0 } else { class.bits().div_ceil(32) };
                    let kind = usize::from(is_reload);
                    editor.create(opcodes[kind].into(), &operands, annotations[kind])
                }
                None => editor.create(Opcode::IMPLICIT_DEF.into(), &[result.into()], Annotations::default()),
            });
            new.into_iter().for_each(|new| editor.place(new, editor.order().block(old), Some(old)));
            editor.erase(old);
        }
    }
    stored
}

/// The slot of each home that is ever stored to. Homes of one size share a slot if their lives do not meet.
fn choose_slots(world: &mut World, state: &State) -> Vec<(VirtualReg, u32)> {
    let uses = world.resource::<DefUse>();
    let is_stored = |reg| uses.definitions(reg).any(|it| uses.opcode(it.instruction) == Opcode::COPY);
    let mut lives: Vec<(Time, Time, u32, VirtualReg)> = Vec::new();
    for file in FILES {
        let ranges = Ranges::of(world, &state.timeline, state.layout(file), |reg| {
            state.is_in_memory(reg) && is_stored(reg)
        });
        for (&home, range) in ranges.registers.iter().zip((0..).map(RangeId)) {
            let intervals = ranges.intervals(range);
            lives.push((
                intervals[0].start,
                intervals[intervals.len() - 1].end,
                uses.class(home).bits() / 8,
                home,
            ));
        }
    }
    lives.sort_unstable();
    let mut frame = world.resource_mut::<Frame>();
    let mut taken_until: BTreeMap<u32, BinaryHeap<Reverse<(Time, u32)>>> = BTreeMap::new();
    let choose = |(start, end, bytes, home)| {
        let alike = taken_until.entry(bytes).or_default();
        let is_free = alike.peek().is_some_and(|&Reverse((until, _))| until <= start);
        let slot = is_free.then(|| alike.pop()).flatten().map_or_else(
            || {
                frame.spill_slots.push(bytes);
                frame.first_spill_slot + frame.spill_slots.len() as u32 - 1
            },
            |Reverse((_, slot))| slot,
        );
        alike.push(Reverse((end, slot)));
        (home, slot)
    };
    lives.into_iter().map(choose).collect()
}

/// A slot as an operand, and the annotations of a store and of a reload.
fn describe(world: &mut World, slot: u32) -> (Operand, [Annotations; 2]) {
    let frame = world.resource::<Frame>();
    let bytes = frame.spill_slots[(slot - frame.first_spill_slot) as usize];
    let object = Operand::FrameIndex(world.resource_mut::<Text>().add(&format!("%stack.{slot}")));
    let annotate = |(flags, verb, preposition)| {
        let text = format!("({verb} (s{}) {preposition} %stack.{slot}, align 4, addrspace 5)", 8 * bytes);
        let memory = world.resource_mut::<Text>().add(&text);
        let accesses = &mut world.resource_mut::<MemoryFacts>().into_inner().accesses;
        accesses.push(MemoryAccess {
            flags,
            address_space: AddressSpace::PRIVATE,
            size: Some(bytes),
            object: MemoryObject::StackSlot(slot),
            ..MemoryAccess::default()
        });
        let end = accesses.len() as u32;
        Annotations { memory, accesses: AccessRange { start: end - 1, end }, ..Annotations::default() }
    };
    (object, [(AccessFlags::STORE, "store", "into"), (AccessFlags::LOAD, "load", "from")].map(annotate))
}
