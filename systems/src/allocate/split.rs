//! Splitting live ranges by copies, where tuples fragment a file whose pressure fits.
//!
//! There are two cures. A tuple of which few dwords are live for long leaves gaps that no other tuple can use, so
//! those dwords move out into registers of their own. And a range for which no one place is free throughout hops
//! from gap to gap. Both go where the copies run least often.

use bevy_ecs::prelude::*;
use wavelift_components::target::SubReg;
use wavelift_components::{InstructionId, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg};

use super::components::{nowhere, separate};
use super::operands::{is_bound, new_copy, reaches_inactive_lanes};
use super::ranges::{Ranges, bank_of, dwords_of, sub_reg_of};
use super::state::State;
use super::timeline::Time;
use crate::assignment::{Assignment, Interval, RangeId, pressure};
use crate::checkpoint::Checkpoint;
use crate::cost::Tuning;
use crate::edit::Editor;
use crate::uses::{DefUse, Occurrence};

/// Splits ranges so that those which `assignment` left out of `limit` places may fit. Returns how often the new
/// copies run, or `None` if nothing could be done. The state is fresh afterwards, and knows the former places.
pub(super) fn split(
    world: &mut World,
    state: &mut State,
    ranges: &Ranges,
    assignment: &Assignment,
    limit: u32,
    round: usize,
) -> Option<f32> {
    // Moving dwords out starts the assignment afresh, which hops could never finish.
    let may_extract = round < world.resource::<Tuning>().assignment.max_extractions;
    let sparse = if may_extract { sparse_tuples(world, state, ranges, assignment) } else { Vec::new() };
    if !sparse.is_empty() {
        log::debug!("{} sparse tuples give up dwords", sparse.len());
        let checkpoint = Checkpoint::begin(world);
        extract(world, state, ranges, &sparse);
        // Around an instruction that needs it in its tuple, a dword takes two places.
        if !state.ranges(world, ranges.layout.file).problem.exceeds(limit) {
            checkpoint.commit(world);
            return Some(sparse.iter().map(|tuple| tuple.price).sum());
        }
        state.roll_back(world, checkpoint);
    }
    hop(world, state, ranges, assignment, limit)
}

/// Dwords that can move out of a tuple.
struct Sparse {
    reg: VirtualReg,
    dwords: Vec<u32>,
    /// How often the copies run.
    price: f32,
}

/// Whether an operand can only name a dword as part of its tuple.
fn needs_tuple(uses: &DefUse, reg: VirtualReg, occurrence: Occurrence) -> bool {
    dwords_of(uses.class(reg), occurrence.operand.sub).1 > 1 || is_bound(uses, occurrence)
}

fn is_movable(world: &World, uses: &DefUse, reg: VirtualReg) -> bool {
    !uses.occurrences(reg).any(|it| reaches_inactive_lanes(world, uses, it.instruction))
}

/// The sparse tuples whose gaps are in the way, as far as closing them is cheaper than hopping.
fn sparse_tuples(world: &World, state: &State, ranges: &Ranges, assignment: &Assignment) -> Vec<Sparse> {
    let (uses, tuning) = (world.resource::<DefUse>(), &world.resource::<Tuning>().assignment);
    let (problem, dword) = (&ranges.problem, ranges.layout.places_per_dword);
    let width = |range: RangeId| problem.shapes[range.index()].width;
    let whole = |range: RangeId| {
        let places = u64::MAX >> (u64::BITS - width(range));
        ranges.intervals(range).iter().map(move |interval| Interval { places, ..*interval })
    };
    let all = (0..ranges.registers.len()).map(RangeId::new);
    let footprint = pressure(problem.duration, all.clone().flat_map(whole));
    // Each range that was left out is short of room where the tuples around it span the most.
    let tightest = |range: RangeId| {
        whole(range).flat_map(|it| it.start..it.end).max_by_key(|&time| footprint[time as usize])
    };
    let mut shortages: Vec<(Time, RangeId)> =
        assignment.unplaced.iter().filter_map(|&range| Some((tightest(range)?, range))).collect();
    shortages.sort_unstable();
    let mut candidates = Vec::new();
    for range in all.filter(|&range| width(range) > dword) {
        let reg = ranges.registers[range.index()];
        let is_sparse = |it: &&Interval| 2 * it.places.count_ones() <= width(range);
        let sparse = || ranges.intervals(range).iter().filter(is_sparse);
        let within = |it: &Interval| {
            shortages.partition_point(|&(time, _)| time < it.start)
                ..shortages.partition_point(|&(time, _)| time < it.end)
        };
        let Some(interval) = sparse().filter(|it| !within(it).is_empty()).max_by_key(|it| within(it).len())
        else {
            continue;
        };
        let lasts: u32 =
            sparse().filter(|it| it.places & interval.places != 0).map(|it| it.end - it.start).sum();
        // A class that stops short of the file's end has its own reason, which holds for its dwords too.
        let is_bounded = problem.shapes[range.index()].bound + dword < ranges.layout.places();
        if lasts < tuning.least_sparse_time || is_bounded || !is_movable(world, uses, reg) {
            continue;
        }
        let dwords: Vec<u32> =
            (0..width(range) / dword).filter(|index| interval.places >> (index * dword) & 1 != 0).collect();
        let copies = |it: Occurrence| {
            let (first, count) = dwords_of(uses.class(reg), it.operand.sub);
            let named = dwords.iter().filter(|dword| (first..first + count).contains(dword)).count();
            named as f32 * state.timeline.frequency_of(it.instruction)
        };
        let wide =
            uses.occurrences(reg).filter(|&it| !uses.is_debug(it.instruction) && needs_tuple(uses, reg, it));
        let (price, gap) = (wide.map(copies).sum::<f32>(), width(range) - interval.places.count_ones());
        candidates.push((
            price * dword as f32 / gap as f32,
            gap,
            within(interval),
            Sparse { reg, dwords, price },
        ));
    }
    candidates.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut needs: Vec<u32> = shortages.iter().map(|&(_, range)| width(range)).collect();
    candidates.retain(|(price, gap, helped, _)| {
        let mut left = *gap;
        for index in helped.clone() {
            let (time, range) = shortages[index];
            // A single register can hop into any gap, for about one copy. A tuple cannot.
            let worth = state.timeline.at(time).frequency * tuning.price_of_gap;
            let given = if *price <= worth || width(range) > dword { left.min(needs[index]) } else { 0 };
            (left, needs[index]) = (left - given, needs[index] - given);
        }
        left < *gap
    });
    candidates.into_iter().map(|(.., sparse)| sparse).collect()
}

/// Gives dwords registers of their own, with copies around the instructions that need them in their tuples.
fn extract(world: &mut World, state: &mut State, ranges: &Ranges, tuples: &[Sparse]) {
    let single =
        world.target().class_for(bank_of(ranges.layout.file), 32).expect("a file has single registers");
    let (mut editor, mut touched, dword_places) =
        (Editor::new(world), Vec::new(), ranges.layout.places_per_dword);
    for &Sparse { reg, ref dwords, .. } in tuples {
        let (class, range) = (editor.index().class(reg), ranges.id(reg).expect("the tuple has a range"));
        let uses = editor.index();
        let mut all: Vec<_> = uses.occurrences(reg).map(|it| (it, needs_tuple(uses, reg, it))).collect();
        all.sort_by_key(|(it, _)| (it.instruction, it.index));
        touched.push(reg);
        for &dword in dwords {
            let (own, sub) = (editor.create_register(single), sub_reg_of(class, dword, 1));
            let names = |(it, _): &&(Occurrence, bool)| {
                let (first, count) = dwords_of(class, it.operand.sub);
                (first..first + count).contains(&dword)
            };
            let named: Vec<_> = all.iter().filter(names).copied().collect();
            touched.push(own);
            for operands in named.chunk_by(|one, other| one.0.instruction == other.0.instruction) {
                let (id, time) = (operands[0].0.instruction, state.timeline.time(operands[0].0.instruction));
                if editor.index().is_debug(id) && operands.iter().any(|&(_, is_wide)| is_wide) {
                    operands.iter().for_each(|(it, _)| editor.set_operand(id, it.index, nowhere(it.operand)));
                } else if operands.iter().all(|&(_, is_wide)| !is_wide) {
                    operands
                        .iter()
                        .for_each(|(it, _)| editor.set_operand(id, it.index, alone(it.operand, own)));
                } else {
                    let is_live = ranges.live_at(range, time) >> (dword * dword_places) & 1 != 0;
                    let needs_value = |(it, _): &(Occurrence, bool)| {
                        it.operand.reads_value() || it.operand.sub.bits() == 16
                    };
                    let block = editor.order().block(id);
                    if is_live && operands.iter().any(needs_value) {
                        let copy = new_copy(
                            &mut editor,
                            RegisterOperand::write(reg).part(sub),
                            RegisterOperand::read(own),
                        );
                        editor.place(copy, block, Some(id));
                        state.keep_apart(copy);
                    }
                    if operands.iter().any(|(it, _)| it.operand.is_def()) {
                        let copy = new_copy(
                            &mut editor,
                            RegisterOperand::write(own),
                            RegisterOperand::read(reg).part(sub),
                        );
                        editor.place(copy, block, editor.order().next(id));
                        state.keep_apart(copy);
                    }
                }
            }
        }
    }
    drop(editor);
    state.former_places.clear();
    state.refresh(world);
    super::spill::erase_dead_moves(world, touched.iter().copied());
    state.refresh(world);
    separate(world, &state.timeline, &touched);
    state.refresh(world);
}

/// An operand within one dword of a tuple, as one of the register that holds that dword alone.
fn alone(operand: RegisterOperand, reg: VirtualReg) -> RegisterOperand {
    let half = SubReg::covering(operand.sub.bit_offset() % 32, 16).filter(|_| operand.sub.bits() == 16);
    let flags =
        if operand.is_def() && half.is_none() { operand.flags - RegisterFlags::UNDEF } else { operand.flags };
    RegisterOperand { reg: reg.into(), sub: half.unwrap_or(SubReg::NONE), flags, ..operand }
}

/// Cuts the ranges that were left out where they must hop.
fn hop(
    world: &mut World,
    state: &mut State,
    ranges: &Ranges,
    assignment: &Assignment,
    limit: u32,
) -> Option<f32> {
    let (uses, timeline, dword) =
        (world.resource::<DefUse>(), &state.timeline, ranges.layout.places_per_dword);
    let mut movable = assignment.unplaced.clone();
    movable.retain(|range| is_movable(world, uses, ranges.registers[range.index()]));
    if movable.is_empty() {
        return None;
    }
    let routes = ranges.problem.routes(assignment, &movable, limit, &timeline.spans(world.resource()));
    let (mut editor, mut total, mut copies) = (Editor::new(world), 0.0, Vec::new());
    // Where each operand is to lie, which tells the places of the registers that the pieces become.
    let mut operands: Vec<(InstructionId, usize, Option<u32>)> = Vec::new();
    let offset = |sub: SubReg| sub.bit_offset() * dword / 32;
    for route in &routes {
        let reg = ranges.registers[route.range.index()];
        let (class, place) =
            (editor.index().class(reg), |time, sub| Some(route.place_at(time)? + offset(sub)));
        let real = editor.index().occurrences(reg).filter(|it| !editor.index().is_debug(it.instruction));
        operands.extend(
            real.filter(|it| it.operand.is_def()).map(|it| {
                (it.instruction, it.index, place(timeline.time(it.instruction) + 1, it.operand.sub))
            }),
        );
        for &time in &route.hops {
            let (live, dwords) = (ranges.live_at(route.range, time), class.bits().div_ceil(32));
            let is_live = |index: &u32| live >> (index * dword) & 1 != 0;
            let count = if (0..dwords).all(|index| is_live(&index)) { dwords } else { 1 };
            for first in (0..dwords).step_by(count as usize).filter(is_live) {
                let sub = sub_reg_of(class, first, count);
                let copy = new_copy(
                    &mut editor,
                    RegisterOperand::write(reg).part(sub),
                    RegisterOperand::read(reg).part(sub),
                );
                timeline.place(&mut editor, copy, time);
                copies.push(copy);
                operands.push((copy, 0, place(time, sub)));
                total += count as f32 * timeline.at(time).frequency;
            }
        }
    }
    drop(editor);
    log::debug!("{} ranges hop by {} copies, which run {total} times", routes.len(), copies.len());
    let cut: Vec<_> = routes.iter().map(|route| ranges.registers[route.range.index()]).collect();
    copies.into_iter().for_each(|copy| state.keep_apart(copy));
    state.refresh(world);
    separate(world, &state.timeline, &cut);
    state.refresh(world);
    let uses = world.resource::<DefUse>();
    state.former_places = vec![None; uses.register_count()];
    ranges
        .registers
        .iter()
        .zip(&assignment.places)
        .for_each(|(reg, &place)| state.former_places[reg.index()] = place);
    for (id, index, place) in operands {
        let operand =
            uses.operand(id, index).and_then(|named| named.register()).expect("a register stays one");
        let first = place.and_then(|place| place.checked_sub(offset(operand.sub)));
        operand.virtual_reg().into_iter().for_each(|reg| state.former_places[reg.index()] = first);
    }
    Some(total)
}
