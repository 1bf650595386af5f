//! Fitting the ranges that found no place into the gaps between the others, by hopping from one to the next.
//!
//! Each moment of a range starts as a piece of its own, with the places that are free for it. Pieces are joined
//! where no copy can part them, and then wherever they still have a place in common, the hottest first. What stays
//! apart needs a hop.

use std::ops::Range;

use smallvec::SmallVec;

use super::search::with_fixed;
use super::{Assignment, Interval, Places, Problem, RangeId, RegisterFile, places_at};
use crate::sets::DisjointSets;

/// Times that follow each other without a branch.
pub struct Span {
    /// All of them.
    pub times: Range<u32>,
    /// Those at which a copy can be made.
    pub cuts: Range<u32>,
    /// What one costs there.
    pub price: f32,
    /// The last time of each span that leads here.
    pub sources: SmallVec<[u32; 2]>,
}

/// The way that a range takes through the gaps.
pub struct Route {
    /// The range.
    pub range: RangeId,
    /// When it is copied, in order.
    pub hops: Vec<u32>,
    /// From when it has which place, in order. It has none where no gap is open.
    stays: Vec<(u32, Option<u32>)>,
}

impl Route {
    /// Its place at a time at which it is live, after any hop there.
    pub fn place_at(&self, time: u32) -> Option<u32> {
        self.stays[..self.stays.partition_point(|&(from, _)| from <= time)].last()?.1
    }
}

impl Problem {
    /// Routes for those of `ranges` that `assignment` left out. The spans cover all times, in order.
    pub fn routes(
        &self,
        assignment: &Assignment,
        ranges: &[RangeId],
        limit: u32,
        spans: &[Span],
    ) -> Vec<Route> {
        match limit {
            ..=256 => self.routes_in::<4>(assignment, ranges, limit, spans),
            _ => self.routes_in::<32>(assignment, ranges, limit, spans),
        }
    }

    fn routes_in<const WORDS: usize>(
        &self,
        assignment: &Assignment,
        ranges: &[RangeId],
        limit: u32,
        spans: &[Span],
    ) -> Vec<Route> {
        let mut file = with_fixed::<WORDS>(self);
        for (intervals, place) in self.intervals.iter().zip(&assignment.places) {
            place.iter().for_each(|&first| intervals.iter().for_each(|interval| file.take(interval, first)));
        }
        let mut ranges = ranges.to_vec();
        ranges.sort_by_key(|range| std::cmp::Reverse(self.shapes[range.index()].width));
        let route = |range: RangeId| {
            let (shape, intervals) = (self.shapes[range.index()], &self.intervals[range.index()]);
            let starts =
                Places::spaced(shape.alignment, 0, (limit.min(shape.bound) + 1).saturating_sub(shape.width));
            let mut pieces = Pieces::of(&file, intervals, starts);
            let hops = pieces.join(spans);
            let stays = pieces.settle(&mut file, intervals, &hops);
            log::trace!("{range:?} hops at {hops:?}, and stays from each time at {stays:?}");
            Route { range, stays, hops }
        };
        ranges.into_iter().map(route).collect()
    }
}

struct Pieces<const WORDS: usize> {
    /// When the range is live, in order.
    times: Vec<u32>,
    /// By the first of each set, where all of it could lie.
    free: Vec<Places<WORDS>>,
    sets: DisjointSets,
}

impl<const WORDS: usize> Pieces<WORDS> {
    fn of(file: &RegisterFile<WORDS>, intervals: &[Interval], starts: Places<WORDS>) -> Self {
        let free_at = |interval: &Interval, time: usize| {
            starts.without(&file.taken(time..time + 1).blocking(interval.places))
        };
        let moments =
            intervals.iter().flat_map(|it| it.times().map(move |time| (time as u32, free_at(it, time))));
        let (times, free): (Vec<_>, Vec<_>) = moments.unzip();
        Self { sets: DisjointSets::new(times.len()), times, free }
    }

    /// Joins two pieces if they must be one, have a place in common, or both have none. Returns whether they are one.
    fn unite(&mut self, one: usize, other: usize, must: bool) -> bool {
        let (one, other) = (self.sets.find(one), self.sets.find(other));
        let common = self.free[one].within(&self.free[other]);
        let is_one = must
            || common.lowest().is_some()
            || self.free[one].lowest().or(self.free[other].lowest()).is_none();
        if is_one {
            self.sets.unite(one, other);
            self.free[one.min(other)] = common;
        }
        is_one
    }

    /// Joins all that can be, and returns the times of the hops.
    fn join(&mut self, spans: &[Span]) -> Vec<u32> {
        let mut later = spans;
        let span_at = |&time: &u32| {
            if later[0].times.end <= time {
                later = &later[later.partition_point(|span| span.times.end <= time)..];
            }
            &later[0]
        };
        let spans: Vec<&Span> = self.times.iter().map(span_at).collect();
        let follows = |times: &[u32], index: usize| {
            index > 0 && times[index - 1] + 1 == times[index] && spans[index].times.start < times[index]
        };
        // A copy needs both of its places at once.
        for index in (1..self.times.len()).filter(|&index| follows(&self.times, index)) {
            self.free[index - 1] = self.free[index - 1].within(&self.free[index]);
        }
        let mut cuts = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            let time = self.times[index];
            if time == span.times.start {
                for source in &span.sources {
                    self.times
                        .binary_search(source)
                        .into_iter()
                        .for_each(|source| _ = self.unite(index, source, true));
                }
            } else if follows(&self.times, index) && span.cuts.contains(&time) {
                cuts.push((span.price, index));
            } else if follows(&self.times, index) {
                self.unite(index - 1, index, true);
            }
        }
        cuts.sort_by(|one, other| other.0.total_cmp(&one.0));
        cuts.retain(|&(_, index)| !self.unite(index - 1, index, false));
        cuts.retain(|&(_, index)| self.sets.find(index - 1) != self.sets.find(index));
        let mut hops: Vec<_> = cuts.into_iter().map(|(_, index)| self.times[index]).collect();
        hops.sort_unstable();
        hops
    }

    /// Takes a place for each piece, and lists them by time.
    fn settle(
        &mut self,
        file: &mut RegisterFile<WORDS>,
        intervals: &[Interval],
        hops: &[u32],
    ) -> Vec<(u32, Option<u32>)> {
        let mut stays: Vec<(u32, Option<u32>)> = Vec::new();
        for (index, &time) in self.times.iter().enumerate() {
            let (place, last) =
                (self.free[self.sets.find(index)].lowest(), stays.last().map(|&(_, place)| place));
            let moment = Interval { places: places_at(intervals, time), start: time, end: time + 1 };
            let left = last.flatten().filter(|_| hops.binary_search(&time).is_ok());
            place.into_iter().chain(left).for_each(|first| file.take(&moment, first));
            stays.extend((last != Some(place)).then_some((time, place)));
        }
        stays
    }
}
