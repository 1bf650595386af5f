//! The values that may be recomputed, found by the points that they live across.

use std::ops::{Index, IndexMut};

use super::Refusal;
use super::graph::{DefUseGraph, DwordValue, DwordValueId};
use crate::points::Position;

/// Candidates are listed by the stretch of this many positions in which they start.
const STRETCH: Position = 64;
/// So many stretches are passed over at once, by a loop that vectorises.
const GROUP: usize = 64;

pub(super) struct Entry {
    pub value: DwordValueId,
    /// Cost for each register freed, when last scored; the lowest of all before.
    pub score: f32,
    pub refusals: u8,
    pub refusal: Option<Refusal>,
}

/// The candidates of one file, numbered as they were added.
pub(super) struct Candidates {
    entries: Vec<Entry>,
    /// By stretch.
    starting: Vec<Vec<u32>>,
    /// By stretch, a position that none of those lives beyond.
    reach: Vec<Position>,
}

impl Candidates {
    pub fn new(length: Position) -> Self {
        let count = (length / STRETCH + 1) as usize;
        Self { entries: Vec::new(), starting: vec![Vec::new(); count], reach: vec![0; count] }
    }

    pub fn add(&mut self, id: DwordValueId, value: &DwordValue) {
        self.starting[(value.start / STRETCH) as usize].push(self.entries.len() as u32);
        self.entries.push(Entry { value: id, score: f32::MIN, refusals: 0, refusal: None });
        self.note_end(value);
    }

    /// Takes note that a value, which may be a candidate, has come to live longer.
    pub fn note_end(&mut self, value: &DwordValue) {
        let reach = &mut self.reach[(value.start / STRETCH) as usize];
        *reach = value.end.max(*reach);
    }

    /// Those that live across `point`, in order, and how many were looked at.
    pub fn across(&self, point: Position, graph: &DefUseGraph) -> (Vec<usize>, usize) {
        let groups = self.reach[..=(point / STRETCH) as usize].chunks(GROUP).zip(self.starting.chunks(GROUP));
        let groups = groups.filter(|(ends, _)| ends.iter().fold(false, |any, &end| any | (end > point)));
        let stretches = groups.flat_map(|(ends, lists)| ends.iter().zip(lists));
        let reaching = stretches.filter(|&(&end, _)| end > point).flat_map(|(_, list)| list);
        let mut found: Vec<_> = reaching.map(|&index| index as usize).collect();
        let looked_at = found.len();
        found.retain(|&index| graph.value(self[index].value).crosses(point));
        found.sort_unstable();
        (found, looked_at)
    }
}

impl Index<usize> for Candidates {
    type Output = Entry;

    fn index(&self, index: usize) -> &Entry {
        &self.entries[index]
    }
}

impl IndexMut<usize> for Candidates {
    fn index_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.entries[index]
    }
}
