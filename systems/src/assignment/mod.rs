//! Assignment: finding each live range a place in one register file.
//!
//! A place is a register, or half of one where 16-bit registers are in use. A range holds some places of its
//! tuple over each of its intervals, so tuples whose lanes live for different times can interlock.
//!
//! 1. Ranges that a hint relates are bundled where they do not interfere, hottest hint first.
//! 2. The bundles take their turns, widest first, and each gets the lowest place that is free.
//! 3. One that finds none evicts others, which then look again. Each eviction makes its victim dearer, so
//!    the search does not go round in circles.
//! 4. Bundles that share a bank with a rival move to another, where one is free.
//!
//! This knows nothing of instructions. The allocator states the [`Problem`], and so does the scheduler for the
//! orders that it tries.

mod banks;
mod bundles;
mod file;
mod hops;
mod pins;
mod places;
mod search;

use std::ops::Range;

use bevy_ecs::prelude::*;

pub(crate) use file::RegisterFile;
pub use hops::{Route, Span};
pub(crate) use places::Places;

use crate::cost::AssignmentTuning;
use crate::ids::index_type;
use crate::lists::Lists;

/// Present if the engine will allocate the function's vector registers, so that they are assigned as here.
#[derive(Resource, Clone, Copy, Debug)]
pub struct OwnAllocator;

index_type! {
    /// A range's index in its [`Problem`].
    pub RangeId
}

/// Some places of a tuple, and a time over which they are live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// A bit for each, counted from the tuple's first.
    pub places: u64,
    /// The first time.
    pub start: u32,
    /// The time just past the last.
    pub end: u32,
}

impl Interval {
    /// Its times, for indexing.
    #[inline]
    pub fn times(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The index of each bit that is set.
#[inline]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// Where a range may lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The places that its tuple spans, at most 64.
    pub width: u32,
    /// It starts at a multiple of this power of two.
    pub alignment: u32,
    /// It ends at this place or before, whatever the limit.
    pub bound: u32,
}

/// The wish that `range` start `offset` places after its partner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hint {
    /// The range.
    pub range: RangeId,
    /// Its partner; `None` for the start of the file.
    pub partner: Option<RangeId>,
    /// The distance.
    pub offset: i32,
    /// What that would save.
    pub weight: f32,
    /// Whether the two may be placed as one. Not so the pieces of a range that was cut to fit.
    pub may_bundle: bool,
}

/// The wish that `range` not start `offset` registers after its rival, counted round the banks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rivalry {
    /// The range.
    pub range: RangeId,
    /// Its rival.
    pub rival: RangeId,
    /// The distance.
    pub offset: u32,
    /// Two or four.
    pub banks: u32,
    /// What that would cost.
    pub weight: f32,
}

/// Places that no range may have at some times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    /// The place that the interval's are counted from.
    pub first: u32,
    /// The places and the times.
    pub interval: Interval,
}

/// More time for which a range would best keep some of its places, as far as that takes nothing from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wish {
    /// The range.
    pub range: RangeId,
    /// The places, and the time that they are not live for.
    pub interval: Interval,
    /// Whether the later part of that time is worth having by itself.
    pub is_divisible: bool,
}

/// The ranges of one file, and what restricts them.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// The time just past the last.
    pub duration: u32,
    /// By range.
    pub shapes: Vec<Shape>,
    /// By range, in order and without overlaps in time. A range with none gets no place, and needs none.
    pub intervals: Lists<Interval>,
    /// What is taken beforehand.
    pub fixed: Vec<Fixed>,
    /// Where ranges would best lie.
    pub hints: Vec<Hint>,
    /// Which ranges would best lie in different banks.
    pub rivalries: Vec<Rivalry>,
    /// Whether a register, and so a bank, is two places wide.
    pub has_halves: bool,
    /// Places to take only if no other is free.
    pub dear_places: Vec<u32>,
    /// The weightiest first.
    pub wishes: Vec<Wish>,
    /// By range, where an earlier assignment had it. Empty if there was none.
    pub former_places: Vec<Option<u32>>,
}

/// A place for each range, or for as many as could be found.
#[derive(Clone, Debug, Default)]
pub struct Assignment {
    /// By range, its first place.
    pub places: Vec<Option<u32>>,
    /// The ranges that need a place and have none.
    pub unplaced: Vec<RangeId>,
    /// One more than the highest place that a tuple spans.
    pub extent: u32,
    /// By wish, the time from which it is granted; its end if it is not.
    pub granted: Vec<u32>,
}

impl Problem {
    /// The most places that a file can have.
    pub const MAX_PLACES: u32 = 2048;

    /// Whether more is live at some time than the first `limit` places can hold.
    pub fn exceeds(&self, limit: u32) -> bool {
        let within = |&Fixed { first, interval }: &Fixed| {
            let beyond = u64::MAX.checked_shl(limit.saturating_sub(first)).unwrap_or(0);
            Interval { places: interval.places & !beyond, ..interval }
        };
        let all = self.intervals.items().iter().copied().chain(self.fixed.iter().map(within));
        pressure(self.duration, all).into_iter().any(|taken| taken > limit as i32)
    }

    /// The most places that the ranges which an assignment left out need at once.
    pub fn shortfall(&self, assignment: &Assignment) -> u32 {
        let left_out = assignment.unplaced.iter().flat_map(|range| &self.intervals[range.index()]);
        pressure(self.duration, left_out.copied()).into_iter().max().unwrap_or(0).unsigned_abs()
    }

    /// Assigns the ranges to the first `limit` places.
    pub fn assign(&self, limit: u32, tuning: &AssignmentTuning) -> Assignment {
        match limit {
            ..=128 => search::assign::<2>(self, limit, tuning),
            129..=256 => search::assign::<4>(self, limit, tuning),
            257..=512 => search::assign::<8>(self, limit, tuning),
            _ => search::assign::<32>(self, limit.min(Self::MAX_PLACES), tuning),
        }
    }
}

/// By time, how many places these intervals hold.
pub fn pressure(duration: u32, intervals: impl Iterator<Item = Interval>) -> Vec<i32> {
    let mut sums = vec![0; duration as usize + 1];
    for interval in intervals {
        sums[interval.start as usize] += interval.places.count_ones() as i32;
        sums[interval.end as usize] -= interval.places.count_ones() as i32;
    }
    sums.pop();
    (1..sums.len()).for_each(|time| sums[time] += sums[time - 1]);
    sums
}

/// What intervals that are in order hold at a time.
#[inline]
pub fn places_at(intervals: &[Interval], time: u32) -> u64 {
    let next = intervals.get(intervals.partition_point(|interval| interval.end <= time));
    next.filter(|interval| interval.start <= time).map_or(0, |interval| interval.places)
}

/// Appends intervals that hold what any of `overlapping` holds, in order and without overlaps in time.
pub fn push_flattened(overlapping: &[Interval], out: &mut Vec<Interval>) {
    let first = out.len();
    let mut push = |new: Interval| match out[first..].last_mut() {
        Some(last) if last.end == new.start && last.places == new.places => last.end = new.end,
        _ => out.push(new),
    };
    if overlapping.is_sorted_by(|one, next| one.end <= next.start) {
        return overlapping.iter().copied().for_each(push);
    }
    let ends = |it: &Interval| [(it.start, true, it.places), (it.end, false, it.places)];
    let mut events: Vec<_> = overlapping.iter().filter(|it| it.start < it.end).flat_map(ends).collect();
    events.sort_unstable_by_key(|&(time, ..)| time);
    let (mut holders, mut places, mut start) = ([0i32; u64::BITS as usize], 0, 0);
    for (time, is_start, changed) in events {
        if places != 0 && start < time {
            push(Interval { places, start, end: time });
        }
        start = time;
        for place in set_bits(changed) {
            holders[place as usize] += if is_start { 1 } else { -1 };
            places = places & !(1 << place) | u64::from(holders[place as usize] > 0) << place;
        }
    }
}
