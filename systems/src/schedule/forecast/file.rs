//! Which places in the register file are taken, and when.

use std::ops::Range;

const WORDS: usize = 4;
/// The most VGPRs that a wave can name.
pub(in crate::schedule) const PLACES: u32 = WORDS as u32 * u64::BITS;
const CHUNK: usize = 16;

/// A set of places.
#[derive(Clone, Copy, Default)]
pub(super) struct Places([u64; WORDS]);

impl Places {
    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|index| self.0[index] | other.0[index]);
    }

    /// Where a register cannot start, since one of these dwords would meet this set or leave the file.
    #[inline]
    pub fn blocking(self, mut dwords: u32) -> Self {
        if dwords == 1 {
            return self;
        }
        let mut blocked = Self::default();
        while dwords != 0 {
            // Each step doubles how much of a run of dwords is covered.
            let first = dwords.trailing_zeros();
            let (length, mut run, mut covered) =
                ((dwords >> first).trailing_ones(), self.shifted_down(first), 1);
            while covered < length {
                let step = covered.min(length - covered);
                run.add(&run.shifted_down(step));
                covered += step;
            }
            blocked.add(&run);
            dwords &= u32::MAX.checked_shl(first + length).unwrap_or(0);
        }
        blocked
    }

    /// Places beyond the file count as taken.
    #[inline]
    fn shifted_down(self, distance: u32) -> Self {
        let above = |index: usize| self.0.get(index + 1).copied().unwrap_or(u64::MAX);
        Self(std::array::from_fn(|index| self.0[index] >> distance | above(index) << 1 << (63 - distance)))
    }

    /// The lowest place that is not in this set, of those that `allowed` has in each word.
    #[inline]
    pub fn first_free(&self, allowed: u64) -> Option<u32> {
        let mut free = self.0.iter().map(|word| !word & allowed).zip((0..).step_by(64));
        free.find(|&(word, _)| word != 0).map(|(word, base)| base + word.trailing_zeros())
    }
}

#[derive(Clone, Copy, Default)]
struct Chunk {
    /// Taken at one time.
    rows: [Places; CHUNK],
    /// Taken at all of them, and not in `rows`.
    throughout: Places,
}

/// The places that are taken at each time.
pub(super) struct RegisterFile {
    chunks: Vec<Chunk>,
    /// For each chunk, what is taken anywhere in it.
    anywhere: Vec<Places>,
}

/// Each chunk that a range touches, with the range's part of it.
#[inline]
fn parts(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    let chunks = range.start / CHUNK..range.end.div_ceil(CHUNK);
    chunks.map(move |index| {
        (index, range.start.saturating_sub(index * CHUNK)..(range.end - index * CHUNK).min(CHUNK))
    })
}

impl RegisterFile {
    pub fn new(length: usize) -> Self {
        let count = length.div_ceil(CHUNK);
        Self { chunks: vec![Chunk::default(); count], anywhere: vec![Places::default(); count] }
    }

    #[inline]
    pub fn taken(&self, range: Range<usize>) -> Places {
        let mut taken = Places::default();
        for (index, part) in parts(range) {
            if part.len() == CHUNK {
                taken.add(&self.anywhere[index]);
            } else {
                taken.add(&self.chunks[index].throughout);
                self.chunks[index].rows[part].iter().for_each(|row| taken.add(row));
            }
        }
        taken
    }

    /// Takes the given dwords of a register that starts at place `first`.
    #[inline]
    pub fn take(&mut self, range: Range<usize>, dwords: u32, first: u32) {
        let (word, bits) = (first as usize / 64, u128::from(dwords) << (first % 64));
        self.take_in_word(range.clone(), word, bits as u64);
        if bits >> 64 != 0 {
            self.take_in_word(range, word + 1, (bits >> 64) as u64);
        }
    }

    #[inline]
    fn take_in_word(&mut self, range: Range<usize>, word: usize, bits: u64) {
        for (index, part) in parts(range) {
            self.anywhere[index].0[word] |= bits;
            if part.len() == CHUNK {
                self.chunks[index].throughout.0[word] |= bits;
            } else {
                self.chunks[index].rows[part].iter_mut().for_each(|row| row.0[word] |= bits);
            }
        }
    }
}
