//! Giving each connected component of a live range a register of its own.
//!
//! Spilling and splitting only add definitions, and keep the register's name. The pieces that these cut off are
//! found here, dword by dword. Each gets the narrowest class that its operands allow.

use bevy_ecs::prelude::*;
use wavelift_components::target::{PhysReg, RegClass, SubReg};
use wavelift_components::{
    File, InstructionId, ProgramPoint, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg,
};

use super::operands::is_bound;
use super::ranges::{bank_of, dwords_of};
use super::timeline::{Time, Timeline};
use crate::edit::Editor;
use crate::flow::FlowGraph;
use crate::lists::Lists;
use crate::liveness::LiveRanges;
use crate::sets::DisjointSets;
use crate::uses::{DefUse, Occurrence};

/// A time over which one dword is live and not written anew.
#[derive(Clone, Copy)]
struct Piece {
    start: Time,
    end: Time,
}

/// The pieces of a register, by dword and in order of time.
struct Pieces(Lists<Piece>);

impl Pieces {
    fn of(world: &World, uses: &DefUse, timeline: &Timeline, reg: VirtualReg) -> Self {
        let (class, segments) = (uses.class(reg), &LiveRanges::of(world, reg).segments);
        let is_written = |point: ProgramPoint, dword: u32| {
            // What is live until an early write is tied to it.
            let ProgramPoint::Late(id) = point else { return false };
            uses.operands(id).filter_map(|named| named.register()).any(|operand| {
                let (first, count) = dwords_of(class, operand.sub);
                operand.is_def()
                    && operand.virtual_reg() == Some(reg)
                    && !operand.flags.contains(RegisterFlags::EARLY_CLOBBER)
                    && operand.sub.bits().is_multiple_of(32)
                    && (first..first + count).contains(&dword)
            })
        };
        let mut pieces = Lists::default();
        for dword in 0..class.bits().div_ceil(32) {
            let holds = |lanes: u64| class.bits() <= 32 || lanes >> (2 * dword) & 3 != 0;
            for segment in segments.iter().filter(|segment| holds(segment.lanes.0)) {
                let (start, end) = (timeline.time_of(segment.start), timeline.time_of(segment.end));
                let jumps = timeline.jumps_within(start..end);
                let is_fresh = jumps.first() == Some(&start) || is_written(segment.start, dword);
                let mut ends = jumps.iter().copied().filter(|&jump| jump > start).chain([end]);
                let mut reached = ends.next().unwrap_or(end);
                match pieces.open().last_mut() {
                    Some(Piece { end: last, .. }) if *last > start || *last == start && !is_fresh => {
                        *last = reached.max(*last)
                    }
                    _ if start < end => pieces.push(Piece { start, end: reached }),
                    _ => {}
                }
                ends.for_each(|end| pieces.push(Piece { start: std::mem::replace(&mut reached, end), end }));
            }
            pieces.close();
        }
        Self(pieces)
    }

    /// The index, among all, of the piece of a dword at a time.
    fn at(&self, dword: u32, time: Time) -> Option<usize> {
        let own = &self.0[dword as usize];
        let index = own.partition_point(|piece| piece.end <= time);
        own.get(index).filter(|piece| piece.start <= time).map(|_| self.0.range(dword as usize).start + index)
    }

    /// The sets of pieces that flow into each other along edges.
    fn connected(&self, graph: &FlowGraph, timeline: &Timeline) -> DisjointSets {
        let mut sets = DisjointSets::new(self.0.items().len());
        for (dword, pieces) in (0..).zip(self.0.iter()) {
            for (piece, index) in pieces.iter().zip(self.0.range(dword as usize)) {
                let stretches =
                    &timeline.stretches[timeline.rank_at(piece.start)..=timeline.rank_at(piece.end - 1)];
                let entered = stretches.iter().filter(|stretch| stretch.times.start >= piece.start);
                for &from in entered.flat_map(|stretch| graph.predecessors(stretch.block)) {
                    let exit = timeline.of_block(from).exit();
                    if !(piece.start..piece.end).contains(&exit) {
                        self.at(dword, exit).into_iter().for_each(|other| sets.unite(index, other));
                    }
                }
            }
        }
        sets
    }
}

/// The operands of one component, and the dwords that they name.
struct Component {
    occurrences: Vec<Occurrence>,
    /// The instructions that write it when none of it is live, in the order of their ids.
    beginnings: Vec<InstructionId>,
    first: u32,
    end: u32,
}

/// The components of a register, and its debug operands that name nothing live.
fn components(world: &World, timeline: &Timeline, reg: VirtualReg) -> (Vec<Component>, Vec<Occurrence>) {
    let uses = world.resource::<DefUse>();
    let (class, pieces) = (uses.class(reg), Pieces::of(world, uses, timeline, reg));
    let mut sets = pieces.connected(world.resource(), timeline);
    let touched = |time: Time, operand: RegisterOperand| {
        let ((first, count), pieces) = (dwords_of(class, operand.sub), &pieces);
        let is_live = operand.is_def() || !operand.is_undef();
        (first..first + count)
            .filter(move |_| is_live)
            .filter_map(move |dword| pieces.at(dword, time + u32::from(operand.is_def())))
    };
    let (debug, real): (Vec<_>, Vec<_>) = uses.occurrences(reg).partition(|it| uses.is_debug(it.instruction));
    let mut owners = Vec::with_capacity(real.len());
    for &occurrence in &real {
        let (time, is_bound) = (timeline.time(occurrence.instruction), is_bound(uses, occurrence));
        let all = uses.operands(occurrence.instruction).filter_map(|named| named.register());
        let partners = all.filter(|other| is_bound && other.virtual_reg() == Some(reg));
        let mut together = partners.chain([occurrence.operand]).flat_map(|operand| touched(time, operand));
        let first = together.next();
        first.into_iter().for_each(|first| together.by_ref().for_each(|other| sets.unite(first, other)));
        owners.push(first);
    }
    let (mut components, mut indices) = (Vec::<Component>::new(), vec![None; pieces.0.items().len()]);
    for (occurrence, owner) in real.into_iter().zip(owners).filter_map(|(it, owner)| Some((it, owner?))) {
        let (first, count) = dwords_of(class, occurrence.operand.sub);
        let index = *indices[sets.find(owner)].get_or_insert(components.len());
        if index == components.len() {
            components.push(Component { occurrences: Vec::new(), beginnings: Vec::new(), first, end: 0 });
        }
        let component = &mut components[index];
        (component.first, component.end) = (component.first.min(first), component.end.max(first + count));
        component.occurrences.push(occurrence);
        if occurrence.operand.is_def() && !occurrence.operand.sub.is_none() {
            let time = timeline.time(occurrence.instruction);
            let mut live = (0..pieces.0.len() as u32).filter_map(|dword| pieces.at(dword, time));
            let is_first = live.all(|piece| sets.find(piece) != sets.find(owner));
            component.beginnings.extend(is_first.then_some(occurrence.instruction));
        }
    }
    components.iter_mut().for_each(|component| component.beginnings.sort_unstable());
    let mut lost = Vec::new();
    for occurrence in debug {
        let ((first, count), time) =
            (dwords_of(class, occurrence.operand.sub), timeline.time(occurrence.instruction));
        let mut owners = (first..first + count).map(|dword| indices[sets.find(pieces.at(dword, time)?)]);
        match owners.next().flatten().filter(|&index| owners.all(|other| other == Some(index))) {
            Some(index) => components[index].occurrences.push(occurrence),
            None => lost.push(occurrence),
        }
    }
    (components, lost)
}

/// The narrowest class for a component, and the dword of the old register at which it starts.
fn narrowed(world: &World, class: RegClass, component: &Component) -> (RegClass, u32) {
    let (target, bank) = (world.target(), bank_of(File::of(class)));
    let is_single = component.end == component.first + 1;
    let is_aligned = PhysReg::vector(bank, 1, class.bits() / 32).is_some_and(|odd| !class.contains(odd));
    let first = if is_aligned && !is_single { component.first & !1 } else { component.first };
    let dwords = class.bits() / 32;
    // A class that stops short of the file's end has its own reason, which must hold for its parts too.
    let last = PhysReg::vector(bank, target.addressable_vgprs().saturating_sub(dwords) & !1, dwords);
    let is_plain = last.is_some_and(|last| class.contains(last));
    let narrow = (component.end - first..dwords).find_map(|count| target.class_for(bank, 32 * count));
    narrow.filter(|_| is_plain).map_or((class, 0), |narrow| (narrow, first))
}

/// Renames the components of `registers`, whose live ranges are fresh. Returns the new registers.
pub(super) fn separate(world: &mut World, timeline: &Timeline, registers: &[VirtualReg]) -> Vec<VirtualReg> {
    let plan = |&reg: &VirtualReg| {
        let ((components, lost), class) = (components(world, timeline, reg), world.class_of(reg));
        let classes: Vec<_> = components.iter().map(|component| narrowed(world, class, component)).collect();
        (components, classes, lost)
    };
    let plans: Vec<_> = registers.iter().map(plan).collect();
    let (mut editor, mut created) = (Editor::new(world), Vec::new());
    for (components, classes, lost) in plans {
        for (component, (class, first)) in components.into_iter().zip(classes) {
            let reg = editor.create_register(class);
            created.push(reg);
            for Occurrence { instruction, index, operand } in component.occurrences {
                let sub = match operand.sub.is_none() || operand.sub.bits() == class.bits() {
                    true => SubReg::NONE,
                    false => SubReg::covering(operand.sub.bit_offset() - 32 * first, operand.sub.bits())
                        .expect("a part of a tuple has an index at every dword"),
                };
                let mut flags = operand.flags;
                if operand.is_def() {
                    let is_first =
                        operand.is_undef() || component.beginnings.binary_search(&instruction).is_ok();
                    flags.set(RegisterFlags::UNDEF, is_first && !sub.is_none());
                }
                editor.set_operand(
                    instruction,
                    index,
                    RegisterOperand { reg: reg.into(), sub, flags, ..operand },
                );
            }
        }
        for Occurrence { instruction, index, operand } in lost {
            editor.set_operand(instruction, index, nowhere(operand));
        }
    }
    created
}

/// A debug operand that has lost its location.
pub(super) fn nowhere(operand: RegisterOperand) -> RegisterOperand {
    RegisterOperand { reg: PhysReg::NONE.into(), sub: SubReg::NONE, ..operand }
}
