//! The registers left free at each position of an order, under additions to whole ranges.
//!
//! Positions are grouped in chunks, each with a common offset and a minimum. That suits ranges of up to
//! a few thousand positions better than a tree does, since the loops are short and vectorise.

use std::ops::Range;

const CHUNK: usize = 32;

/// Free registers of one file. Counts beyond 16 bits are all alike: hopeless or plenty.
#[derive(Default)]
pub(crate) struct Headroom {
    free: Vec<[i16; CHUNK]>,
    /// By chunk, what is added to each of its positions.
    offsets: Vec<i16>,
    /// By chunk, the least of its positions, with the offset.
    least: Vec<i16>,
}

fn narrow(count: i32) -> i16 {
    count.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

#[inline]
fn least_of(free: &[i16]) -> i16 {
    free.iter().copied().fold(i16::MAX, i16::min)
}

/// The part of `range` that lies in a chunk, counted from the chunk's start.
fn part_in(chunk: usize, range: &Range<usize>) -> Range<usize> {
    range.start.saturating_sub(chunk * CHUNK)..(range.end - chunk * CHUNK).min(CHUNK)
}

fn chunks_of(range: &Range<usize>) -> Range<usize> {
    if range.is_empty() { 0..0 } else { range.start / CHUNK..range.end.div_ceil(CHUNK) }
}

impl Headroom {
    pub fn new(free: impl ExactSizeIterator<Item = i32>) -> Self {
        let mut chunks = vec![[i16::MAX / 2; CHUNK]; free.len().div_ceil(CHUNK)];
        chunks.as_flattened_mut().iter_mut().zip(free).for_each(|(slot, count)| *slot = narrow(count));
        Self {
            offsets: vec![0; chunks.len()],
            least: chunks.iter().map(|free| least_of(free)).collect(),
            free: chunks,
        }
    }

    pub fn at(&self, position: usize) -> i32 {
        self.free[position / CHUNK][position % CHUNK].saturating_add(self.offsets[position / CHUNK]).into()
    }

    #[inline]
    pub fn add(&mut self, range: Range<usize>, count: i32) {
        let count = narrow(count);
        for index in chunks_of(&range) {
            let (part, free) = (part_in(index, &range), &mut self.free[index]);
            let (offset, least) = (&mut self.offsets[index], &mut self.least[index]);
            if part.len() == CHUNK {
                (*offset, *least) = (offset.saturating_add(count), least.saturating_add(count));
            } else {
                let (start, end) = (part.start as i16, part.end as i16);
                for (slot, position) in free.iter_mut().zip(0..CHUNK as i16) {
                    *slot =
                        slot.saturating_add(if (start <= position) & (position < end) { count } else { 0 });
                }
                *least = least_of(free).saturating_add(*offset);
            }
        }
    }

    /// The last position in `range` with fewer than `needed` registers free.
    #[inline]
    pub fn last_short_of(&self, range: Range<usize>, needed: i32) -> Option<usize> {
        let short = chunks_of(&range).rev().filter(|&index| i32::from(self.least[index]) < needed);
        short
            .flat_map(|index| part_in(index, &range).rev().map(move |slot| index * CHUNK + slot))
            .find(|&position| self.at(position) < needed)
    }

    /// The fewest registers that are free anywhere in `range`.
    pub fn least_in(&self, range: Range<usize>) -> i32 {
        let least = |index: usize| match part_in(index, &range) {
            part if part.len() == CHUNK => self.least[index],
            part => least_of(&self.free[index][part]).saturating_add(self.offsets[index]),
        };
        chunks_of(&range).map(least).fold(i16::MAX, i16::min).into()
    }

    /// The first position with the fewest registers free.
    pub fn tightest(&self) -> Option<usize> {
        let least = least_of(&self.least);
        // A search by whole groups vectorises.
        let first = CHUNK * self.least.chunks(CHUNK).position(|group| least_of(group) == least)?;
        let index = first + self.least[first..].iter().position(|&other| other == least)?;
        (index * CHUNK..(index + 1) * CHUNK).find(|&position| self.at(position) <= least.into())
    }
}
