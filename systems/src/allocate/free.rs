//! Counting the free places of a file, while ranges move into it or out of it.

use super::ranges::Ranges;
use crate::assignment::Interval;
use crate::pressure::Headroom;

/// By time, how many places are free.
pub(super) struct FreePlaces(Headroom);

impl FreePlaces {
    /// What these ranges leave of their file, less a margin.
    pub fn beside(ranges: &Ranges, margin: i32) -> Self {
        let size = ranges.layout.places() as i32 - margin;
        Self(Headroom::new(ranges.pressure().into_iter().map(|taken| size - taken)))
    }

    fn add(&mut self, intervals: &[Interval], sign: i32) {
        intervals.iter().for_each(|it| self.0.add(it.times(), sign * it.places.count_ones() as i32));
    }

    /// Takes the places of intervals, if there are enough. They may overlap.
    pub fn take(&mut self, intervals: &[Interval]) -> bool {
        self.add(intervals, -1);
        let fits = intervals.iter().all(|it| self.0.last_short_of(it.times(), 0).is_none());
        if !fits {
            self.release(intervals);
        }
        fits
    }

    pub fn release(&mut self, intervals: &[Interval]) {
        self.add(intervals, 1);
    }
}
