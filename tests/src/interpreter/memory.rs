//! Global, local and private memory.
//!
//! As in LLVM's memory model, a lane sees its own stores at once and other lanes' only after a
//! barrier or a fence. Memory that was never written holds a hash of its address.

use ahash::AHashMap;
use wavelift::components::AddressSpace;

use super::word::{Word, lanes_of, low_bits, mix};
use super::{Event, Inputs, Trace};

/// In a launch, SGPRs start small, so the pointers in them lie below this.
const ARGUMENTS_END: u64 = 4 << 32;

/// The written bits of each dword, and their values.
type Dwords = AHashMap<(AddressSpace, u64), (u32, Word)>;

/// Where a lane reads or writes.
#[derive(Clone, Copy)]
pub struct Location {
    pub space: AddressSpace,
    pub address: u64,
    pub lane: u32,
}

impl Location {
    pub fn plus(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }

    fn key(self) -> (AddressSpace, u64) {
        let dword = self.address & !3;
        match self.space {
            AddressSpace::GLOBAL => (self.space, dword),
            AddressSpace::PRIVATE => (self.space, dword & low_bits(32) | u64::from(self.lane) << 32),
            _ => (self.space, dword & low_bits(32)),
        }
    }

    /// Cuts an access of up to four bytes at the dword boundary. Each piece is its location, its bit
    /// offsets in the dword and in the value, and its width.
    fn pieces(self, bytes: u32) -> impl Iterator<Item = (Self, u32, u32, u32)> {
        let skip = self.address as u32 % 4;
        let first = bytes.min(4 - skip);
        [(self, 8 * skip, 0, 8 * first), (self.plus(first.into()), 0, 8 * first, 8 * (bytes - first))]
            .into_iter()
            .filter(|&(.., bits)| bits > 0)
    }
}

pub struct Memory {
    seed: u64,
    is_launch: bool,
    shared: Dwords,
    /// Each lane's stores since the last barrier.
    own: Vec<Dwords>,
}

impl Memory {
    pub fn new(inputs: &Inputs, wave_size: u32) -> Self {
        let own = vec![Dwords::new(); wave_size as usize];
        Self { seed: inputs.seed, is_launch: inputs.is_launch, shared: Dwords::new(), own }
    }

    fn initial(&self, (space, address): (AddressSpace, u64)) -> u64 {
        if self.is_launch && space == AddressSpace::GLOBAL && address < ARGUMENTS_END {
            // Small, so that loops are short, and all different, so that pointers do not meet.
            return 4 + (address / 4 * 37 + mix(self.seed, 0) % 251) % 251;
        }
        mix(mix(self.seed, space.0.into()), address) & low_bits(32)
    }

    /// Reads up to four bytes. An invariant load sees no store.
    pub fn load(&self, location: Location, bytes: u32, is_invariant: bool) -> Word {
        location.pieces(bytes).fold(Word::of(0), |word, (piece, in_dword, in_value, bits)| {
            let key = piece.key();
            let layers = [&self.shared, &self.own[piece.lane as usize]].into_iter().filter(|_| !is_invariant);
            let dword = layers.filter_map(|layer| layer.get(&key)).fold(Word::of(self.initial(key)), overlay);
            word.with_field(in_value, bits, dword.field(in_dword, bits))
        })
    }

    /// Writes up to four bytes.
    pub fn store(&mut self, location: Location, bytes: u32, word: Word) {
        for (piece, in_dword, in_value, bits) in location.pieces(bytes) {
            let (mask, dword) = self.own[piece.lane as usize].entry(piece.key()).or_default();
            *mask |= (low_bits(bits) << in_dword) as u32;
            *dword = dword.with_field(in_dword, bits, word.field(in_value, bits));
        }
    }

    /// Shows these lanes' stores to all lanes, and records them.
    pub fn publish(&mut self, lanes: u64, trace: &mut Trace) {
        for lane in lanes_of(lanes & low_bits(self.own.len() as u32)) {
            let mut stores: Vec<_> = self.own[lane as usize].drain().collect();
            stores.sort_unstable_by_key(|&(key, _)| key);
            for ((space, address), (mask, value)) in stores {
                let shared = self.shared.entry((space, address)).or_default();
                *shared = (shared.0 | mask, overlay(shared.1, &(mask, value)));
                trace.lanes[lane as usize].push(Event::Store { space, address, mask, value });
            }
        }
    }
}

fn overlay(below: Word, &(mask, above): &(u32, Word)) -> Word {
    below.and(!u64::from(mask)).or(above)
}
