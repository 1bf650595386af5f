//! The registers left free at each position of an order, under additions to whole ranges.
//!
//! Positions are grouped in chunks, each with a common offset and a minimum. That suits ranges of up to
//! a few thousand positions better than a tree does, since the loops are short and vectorise.

use std::ops::Range;

const CHUNK: usize = 32;

#[derive(Clone, Copy, Default)]
struct Chunk {
    /// Added to each of its positions.
    offset: i16,
    /// The least of its positions, with the offset.
    least: i16,
}

/// Free registers of one file. Counts beyond 16 bits are all alike: hopeless or plenty.
#[derive(Default)]
pub(crate) struct Headroom {
    free: Vec<[i16; CHUNK]>,
    chunks: Vec<Chunk>,
}

fn narrow(count: i32) -> i16 {
    count.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

fn least_of(free: &[i16; CHUNK]) -> i16 {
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
            chunks: chunks.iter().map(|free| Chunk { offset: 0, least: least_of(free) }).collect(),
            free: chunks,
        }
    }

    pub fn at(&self, position: usize) -> i32 {
        self.free[position / CHUNK][position % CHUNK]
            .saturating_add(self.chunks[position / CHUNK].offset)
            .into()
    }

    #[inline]
    pub fn add(&mut self, range: Range<usize>, count: i32) {
        let count = narrow(count);
        for index in chunks_of(&range) {
            let (part, chunk, free) =
                (part_in(index, &range), &mut self.chunks[index], &mut self.free[index]);
            if part.len() == CHUNK {
                *chunk = Chunk {
                    offset: chunk.offset.saturating_add(count),
                    least: chunk.least.saturating_add(count),
                };
            } else {
                let (start, end) = (part.start as i16, part.end as i16);
                for (slot, position) in free.iter_mut().zip(0..CHUNK as i16) {
                    *slot =
                        slot.saturating_add(if (start <= position) & (position < end) { count } else { 0 });
                }
                chunk.least = least_of(free).saturating_add(chunk.offset);
            }
        }
    }

    /// The last position in `range` with fewer than `needed` registers free.
    #[inline]
    pub fn last_short_of(&self, range: Range<usize>, needed: i32) -> Option<usize> {
        let short = chunks_of(&range).rev().filter(|&index| i32::from(self.chunks[index].least) < needed);
        short
            .flat_map(|index| part_in(index, &range).rev().map(move |slot| index * CHUNK + slot))
            .find(|&position| self.at(position) < needed)
    }

    /// The fewest registers that are free anywhere in `range`.
    pub fn least_in(&self, range: Range<usize>) -> i32 {
        let least = |index: usize| match part_in(index, &range) {
            part if part.len() == CHUNK => self.chunks[index].least,
            part => self.free[index][part]
                .iter()
                .copied()
                .fold(i16::MAX, i16::min)
                .saturating_add(self.chunks[index].offset),
        };
        chunks_of(&range).map(least).fold(i16::MAX, i16::min).into()
    }

    /// The first position with the fewest registers free.
    pub fn tightest(&self) -> Option<usize> {
        let (index, chunk) = self.chunks.iter().enumerate().min_by_key(|(_, chunk)| chunk.least)?;
        (index * CHUNK..(index + 1) * CHUNK).find(|&position| self.at(position) <= chunk.least.into())
    }
}
