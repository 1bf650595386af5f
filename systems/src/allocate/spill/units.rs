//! What is spilled one at a time: a dword of a register, or a 16-bit register.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::opcode;
use wavelift_components::{ReadFunction, RegisterFlags, VirtualReg};

use super::MAX_HOME;
use crate::allocate::operands::{moved_constant, reaches_inactive_lanes};
use crate::allocate::ranges::{Ranges, dwords_of};
use crate::allocate::timeline::{Time, Timeline};
use crate::assignment::RangeId;
use crate::cost::SpillTuning;
use crate::flow::{FlowGraph, LoopId, Loops};
use crate::ids::index_type;
use crate::lists::Lists;
use crate::uses::DefUse;

index_type! {
    /// A unit's index. Those of one register follow each other.
    pub(super) UnitId
}

#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub range: RangeId,
    pub dword: u32,
    /// The places that it takes.
    pub size: i32,
    /// Whether it must stay in its register.
    pub is_pinned: bool,
    /// Whether its only definition moves a constant, and can be repeated.
    pub is_constant: bool,
    /// The fewest dwords that are read together with it, itself included. One access reloads several.
    pub company: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    /// A write before the inputs are read.
    EarlyWrite,
}

/// The units of a file, and when each is read and written.
pub(super) struct Units<'a> {
    pub ranges: &'a Ranges,
    pub timeline: &'a Timeline,
    pub graph: &'a FlowGraph,
    pub loops: &'a Loops,
    pub all: Vec<Unit>,
    /// By time.
    pub accesses: Lists<(UnitId, Access)>,
    /// By unit, in order.
    pub reads: Lists<Time>,
    pub writes: Lists<Time>,
    /// By loop.
    pub spans: Vec<Range<Time>>,
    /// By range.
    firsts: Vec<u32>,
}

impl<'a> Units<'a> {
    pub fn of(world: &'a World, timeline: &'a Timeline, ranges: &'a Ranges) -> Self {
        let (uses, loops) = (world.resource::<DefUse>(), world.resource::<Loops>());
        let spills_halves = opcode!("SI_SPILL_V16_SAVE").is_in(world.target().release());
        let (mut all, mut firsts) = (Vec::new(), Vec::new());
        for (&reg, range) in ranges.registers.iter().zip((0..).map(RangeId)) {
            let bits = uses.class(reg).bits();
            let (size, is_pinned) = (ranges.layout.width(bits.min(32)) as i32, bits < 32 && !spills_halves);
            firsts.push(all.len() as u32);
            all.extend((0..bits.div_ceil(32)).map(|dword| Unit {
                range,
                dword,
                size,
                is_pinned,
                is_constant: false,
                company: MAX_HOME,
            }));
        }
        let (accesses, reads, writes) = Default::default();
        let spans = loop_spans(timeline, loops);
        let mut units = Self {
            ranges,
            timeline,
            graph: world.resource(),
            loops,
            all,
            accesses,
            reads,
            writes,
            spans,
            firsts,
        };
        (0..timeline.duration()).for_each(|time| units.add_accesses(world, uses, time));

        let times = |is_read: bool| {
            let by_time = (0..).zip(units.accesses.iter());
            let timed = by_time.flat_map(|(time, all)| all.iter().map(move |it| (time, it)));
            let wanted = timed.filter(move |(_, (_, access))| (*access == Access::Read) == is_read);
            Lists::grouped(units.all.len(), wanted.map(|(time, (unit, _))| (unit.index(), time)))
        };
        (units.reads, units.writes) = (times(true), times(false));
        for (unit, writes) in units.all.iter_mut().zip(units.writes.iter()) {
            let moves_constant =
                |time| timeline.instruction(time).and_then(|id| moved_constant(world, uses, id));
            unit.is_constant = matches!(*writes, [time] if moves_constant(time).is_some());
        }
        units
    }

    fn add_accesses(&mut self, world: &World, uses: &DefUse, time: Time) {
        if let Some(id) = self.timeline.instruction(time) {
            let pins = reaches_inactive_lanes(world, uses, id);
            for operand in uses.operands(id).filter_map(|named| named.register()) {
                let Some((range, _)) = self.ranges.locate(operand) else { continue };
                let (first, count) = dwords_of(uses.class(self.ranges.registers[range.index()]), operand.sub);
                let is_early = operand.flags.contains(RegisterFlags::EARLY_CLOBBER);
                // Writing one half keeps the other.
                let keeps_half = operand.sub.bits() == 16 && !operand.is_undef();
                for unit in (first..first + count)
                    .map(|dword| UnitId::new((self.firsts[range.index()] + dword) as usize))
                {
                    self.all[unit.index()].is_pinned |= pins;
                    if (operand.reads_value() || keeps_half) && self.is_live(unit, time) {
                        self.all[unit.index()].company = self[unit].company.min(count);
                        self.accesses.push((unit, Access::Read));
                    }
                    if operand.is_def() {
                        self.accesses.push((unit, if is_early { Access::EarlyWrite } else { Access::Write }));
                    }
                }
            }
        }
        self.accesses.close();
    }

    pub fn register(&self, unit: UnitId) -> VirtualReg {
        self.ranges.registers[self[unit].range.index()]
    }

    /// The units of a range.
    pub fn of_range(&self, range: RangeId) -> impl Iterator<Item = UnitId> + use<> {
        let end = self.firsts.get(range.index() + 1).map_or(self.all.len() as u32, |&next| next);
        (self.firsts[range.index()]..end).map(UnitId)
    }

    #[inline]
    pub fn is_live(&self, unit: UnitId, time: Time) -> bool {
        let Unit { range, dword, .. } = self[unit];
        self.ranges.live_at(range, time) >> (dword * self.ranges.layout.places_per_dword) & 1 != 0
    }

    /// How far off a unit's next read is. Leaving a loop counts as very far, and so does a rare block.
    pub fn distance(&self, unit: UnitId, time: Time, tuning: &SpillTuning) -> f32 {
        let (reads, here) = (&self.reads[unit.index()], self.timeline.at(time));
        let next = first_from(reads, time);
        let weighed = |steps: Time, read: Time| {
            steps as f32 * (here.frequency / self.timeline.at(read).frequency).max(1.0).min(tuning.max_rarity)
        };
        let mut exits = 0.0;
        for span in self.loops.around(here.block).map(|id| &self.spans[id.index()]) {
            if next.is_some_and(|read| read < span.end) {
                break;
            }
            if let Some(read) = first_from(reads, span.start).filter(|&read| read < time) {
                return exits + weighed(span.end - time + read - span.start, read);
            }
            exits += tuning.loop_exit_distance;
        }
        exits + next.map_or(tuning.loop_exit_distance, |read| weighed(read - time, read))
    }

    /// The loop that a block is the header of.
    pub fn loop_headed_by(&self, rank: usize) -> Option<LoopId> {
        let block = self.timeline.stretches[rank].block;
        self.loops.innermost(block).filter(|&id| self.loops[id].header == block)
    }
}

impl std::ops::Index<UnitId> for Units<'_> {
    type Output = Unit;

    #[inline]
    fn index(&self, unit: UnitId) -> &Unit {
        &self.all[unit.index()]
    }
}

/// The first of these times, which are in order, that is not before `time`.
#[inline]
pub(super) fn first_from(times: &[Time], time: Time) -> Option<Time> {
    times.get(times.partition_point(|&other| other < time)).copied()
}

/// Whether any of these times, which are in order, lies in a span.
#[inline]
pub(super) fn any_within(times: &[Time], span: &Range<Time>) -> bool {
    first_from(times, span.start).is_some_and(|time| time < span.end)
}

fn loop_spans(timeline: &Timeline, loops: &Loops) -> Vec<Range<Time>> {
    let ids = (0..loops.count()).map(LoopId::new);
    let mut spans: Vec<_> = ids.clone().map(|id| timeline.of_block(loops[id].header).times.clone()).collect();
    for stretch in &timeline.stretches {
        loops.innermost(stretch.block).into_iter().for_each(|id| spans[id.index()].end = stretch.times.end);
    }
    for (id, parent) in ids.filter_map(|id| Some((id, loops[id].parent?))) {
        spans[parent.index()].end = spans[parent.index()].end.max(spans[id.index()].end);
    }
    spans
}
