//! Sets of places in a register file.

/// A set of the first `64 * WORDS` places.
#[derive(Clone, Copy)]
pub(crate) struct Places<const WORDS: usize>(pub(super) [u64; WORDS]);

impl<const WORDS: usize> Default for Places<WORDS> {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl<const WORDS: usize> Places<WORDS> {
    /// The places below `end` that are `phase` past a multiple of `alignment`, a power of two below 64.
    #[inline]
    pub fn spaced(alignment: u32, phase: u32, end: u32) -> Self {
        let pattern = (u64::MAX / ((1 << alignment) - 1)) << phase;
        let below = |index: usize| match end.saturating_sub(64 * index as u32) {
            count @ ..64 => (1 << count) - 1,
            _ => u64::MAX,
        };
        Self(std::array::from_fn(|index| pattern & below(index)))
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|index| self.0[index] | other.0[index]);
    }

    pub fn insert(&mut self, place: u32) {
        self.0.get_mut(place as usize / 64).into_iter().for_each(|word| *word |= 1 << (place % 64));
    }

    #[inline]
    pub fn contains(&self, place: u32) -> bool {
        self.0.get(place as usize / 64).is_some_and(|word| word >> (place % 64) & 1 != 0)
    }

    #[inline]
    pub fn without(self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    #[inline]
    pub fn within(self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    #[inline]
    pub fn lowest(&self) -> Option<u32> {
        let index = self.0.iter().position(|&word| word != 0)?;
        Some(64 * index as u32 + self.0[index].trailing_zeros())
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        (0..WORDS)
            .flat_map(move |index| super::set_bits(self.0[index]).map(move |bit| 64 * index as u32 + bit))
    }

    /// Where a tuple cannot start, since one of these places of it would meet this set or lie beyond all.
    #[inline]
    pub fn blocking(self, mut places: u64) -> Self {
        if places == 1 {
            return self;
        }
        let mut blocked = Self::default();
        while places != 0 {
            // Each step doubles how much of a run of places is covered.
            let first = places.trailing_zeros();
            let (length, mut run, mut covered) =
                ((places >> first).trailing_ones(), self.shifted_down(first), 1);
            while covered < length {
                let step = covered.min(length - covered);
                run.add(&run.shifted_down(step));
                covered += step;
            }
            blocked.add(&run);
            places &= u64::MAX.checked_shl(first + length).unwrap_or(0);
        }
        blocked
    }

    /// Places beyond the last count as members.
    #[inline]
    fn shifted_down(self, distance: u32) -> Self {
        let above = |index: usize| self.0.get(index + 1).copied().unwrap_or(u64::MAX);
        Self(std::array::from_fn(|index| self.0[index] >> distance | above(index) << 1 << (63 - distance)))
    }
}
