//! Bundles: ranges that are placed together, at the distances that their hints ask for.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::{Hint, Interval, Problem, RangeId, Shape, push_flattened};
use crate::cost::AssignmentTuning;

/// Ranges that do not interfere at fixed distances from each other.
#[derive(Clone)]
pub(super) struct Bundle<'p> {
    /// Each range, and how far from the bundle's first place it starts. Empty once it is merged or broken up.
    pub members: SmallVec<[(RangeId, u32); 2]>,
    pub intervals: Cow<'p, [Interval]>,
    pub shape: Shape,
    /// It starts this far past a multiple of its alignment.
    pub phase: u32,
}

impl<'p> Bundle<'p> {
    pub fn of(problem: &'p Problem, range: RangeId) -> Self {
        let intervals = Cow::Borrowed(&problem.intervals[range.index()]);
        Self { members: smallvec![(range, 0)], intervals, shape: problem.shapes[range.index()], phase: 0 }
    }

    /// Whether `other` can start `offset` places after this one.
    fn admits(&self, other: &Self, offset: u32, tuning: &AssignmentTuning) -> bool {
        let (width, widest) = (offset + other.shape.width, self.shape.width.max(other.shape.width));
        let common = self.shape.alignment.min(other.shape.alignment);
        width <= (widest + tuning.max_widening).min(u64::BITS)
            && (self.phase + offset) % common == other.phase % common
            && self.intervals.len() + other.intervals.len() <= tuning.max_bundle_intervals
            && !interfere(&self.intervals, &other.intervals, offset)
    }

    /// Adds intervals whose places are counted from `offset`.
    pub fn extend(&mut self, added: &[Interval], offset: u32) {
        let shifted = added.iter().map(|it| Interval { places: it.places << offset, ..*it });
        let mut both: Vec<_> = self.intervals.iter().copied().chain(shifted).collect();
        both.sort_by_key(|interval| interval.start);
        let mut intervals = Vec::with_capacity(both.len());
        push_flattened(&both, &mut intervals);
        self.intervals = intervals.into();
    }

    fn absorb(&mut self, other: Self, offset: u32) {
        self.extend(&other.intervals, offset);
        self.members.extend(other.members.iter().map(|&(range, own)| (range, own + offset)));
        if other.shape.alignment > self.shape.alignment {
            self.shape.alignment = other.shape.alignment;
            self.phase = other.phase.wrapping_sub(offset) % other.shape.alignment;
        }
        self.shape.width = self.shape.width.max(offset + other.shape.width);
        self.shape.bound = self.shape.bound.min(other.shape.bound);
    }
}

/// Whether two ranges meet if the second starts `offset` places after the first.
pub(super) fn interfere(mut first: &[Interval], mut second: &[Interval], offset: u32) -> bool {
    while let ([one, first_rest @ ..], [other, second_rest @ ..]) = (first, second) {
        if one.start < other.end && other.start < one.end && one.places & other.places << offset != 0 {
            return true;
        }
        if one.end <= other.end { first = first_rest } else { second = second_rest }
    }
    false
}

/// The bundles of a problem. Each stands at the index of one of its ranges, and the rest are empty.
pub(super) fn bundle<'p>(problem: &'p Problem, limit: u32, tuning: &AssignmentTuning) -> Vec<Bundle<'p>> {
    let ranges = (0..problem.shapes.len()).map(RangeId::new);
    let mut bundles: Vec<_> = ranges.clone().map(|range| Bundle::of(problem, range)).collect();
    // By range: its bundle, and where in that it starts.
    let mut owners: Vec<(usize, i32)> = ranges.map(|range| (range.index(), 0)).collect();
    let mut hints: Vec<&Hint> = problem.hints.iter().collect();
    hints.sort_by(|one, other| other.weight.total_cmp(&one.weight));
    let former = |range: RangeId| problem.former_places.get(range.index()).copied().flatten();
    for &Hint { range, partner, offset, may_bundle, .. } in hints {
        let agrees = |&partner: &RangeId| {
            former(range) == former(partner).and_then(|base| base.checked_add_signed(offset))
                && former(range).is_some() == former(partner).is_some()
        };
        let Some(partner) = partner.filter(|partner| may_bundle && agrees(partner)) else { continue };
        let ((own, own_start), (other, other_start)) = (owners[range.index()], owners[partner.index()]);
        let distance = other_start + offset - own_start;
        let is_own_higher =
            distance > 0 || distance == 0 && bundles[own].members.len() < bundles[other].members.len();
        let (lower, higher) = if is_own_higher { (other, own) } else { (own, other) };
        let offset = distance.unsigned_abs();
        if lower == higher
            || offset + bundles[higher].shape.width > limit
            || !bundles[lower].admits(&bundles[higher], offset, tuning)
        {
            continue;
        }
        let emptied = Bundle { members: SmallVec::new(), intervals: Cow::Borrowed(&[]), ..bundles[higher] };
        let absorbed = std::mem::replace(&mut bundles[higher], emptied);
        for &(member, start) in &absorbed.members {
            owners[member.index()] = (lower, (start + offset) as i32);
        }
        bundles[lower].absorb(absorbed, offset);
    }
    bundles
}
