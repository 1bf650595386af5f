//! Loads, stores and atomics, decoded from the named operands that all encodings share.

use wavelift::components::target::{OpcodeFlags, OperandName, PhysReg};
use wavelift::components::{AccessFlags, AddressSpace, MemoryFacts, ReadFunction};

use super::Event;
use super::address::Address;
use super::memory::Location;
use super::program::Decoding;
use super::registers::{Place, Source};
use super::wave::{Poisoned, Wave};
use super::word::{Word, hash_text, lanes_of, low_bits, mix};

/// Words in the names of accesses narrower than a dword, with their bytes and whether they are signed.
const NARROW: [(&[&str], u32, bool); 4] = [
    (&["BYTE", "UBYTE", "B8", "U8"], 1, false),
    (&["SBYTE", "I8"], 1, true),
    (&["SHORT", "USHORT", "B16", "U16"], 2, false),
    (&["SSHORT", "I16"], 2, true),
];
/// Words in the names of accesses that convert, transpose or bypass registers. These are hashed.
const UNMODELLED: [&str; 13] = [
    "FORMAT", "LDS", "TR", "TR4", "TR6", "TR8", "TR16", "TFE", "BLOCK", "ADDTID", "PERMUTE", "BPERMUTE",
    "SWIZZLE",
];

pub struct Access {
    name: &'static str,
    space: AddressSpace,
    address: Address,
    /// Added to the address while exploring.
    detour: u64,
    bytes: u32,
    is_signed: bool,
    /// For D16 accesses, where the half lies in its register.
    half: Option<u32>,
    kept: Option<Source>,
    result: Option<Place>,
    data: Vec<Source>,
    is_atomic: bool,
    is_invariant: bool,
    is_ordered: bool,
    is_per_lane: bool,
}

impl Access {
    pub fn decode(it: &Decoding) -> Option<Self> {
        use OperandName::*;
        let says = |word: &&str| it.name.split('_').any(|part| part == *word);
        let is_access = it.has(OpcodeFlags::SMEM | OpcodeFlags::FLAT | OpcodeFlags::MUBUF | OpcodeFlags::DS);
        let named =
            |names: &[OperandName]| names.iter().filter_map(|&name| it.named(name)).collect::<Vec<_>>();
        let (result, mut data) = (it.results.first().cloned(), named(&[Vdata, Sdata, Data0, Data1]));
        // In a buffer atomic that returns, `vdata` is the result, and the data is tied to it.
        if data.is_empty() && it.has(OpcodeFlags::ATOMIC_RETURN) {
            data.extend(it.source(0));
        }
        let has_address = !named(&[Sbase, Srsrc, Vaddr, Saddr, Addr, Offset]).is_empty();
        if !is_access || !has_address || UNMODELLED.iter().any(says) || (result.is_none() && data.is_empty())
        {
            return None;
        }
        let is_atomic = it.opcode.flags().contains(OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE);
        let narrow = NARROW.iter().find(|(words, ..)| !is_atomic && words.iter().any(says));
        let data_dwords = data.iter().map(Source::dwords).sum::<usize>();
        // A compare-and-swap takes two values for one place.
        let takes_two = ["CMPSWAP", "FCMPSWAP", "CMPST", "CMPSTORE", "MSKOR"].iter().any(says);
        let dwords = match &result {
            _ if takes_two => data_dwords / 2,
            Some(place) => place.cells.len(),
            None => data_dwords,
        };
        let bytes = narrow.map_or(4, |&(_, bytes, _)| bytes);
        let facts = it.world.memory_accesses(it.entity);
        let is_invariant = |flags: AccessFlags, space| {
            flags.contains(AccessFlags::INVARIANT)
                || [AddressSpace::CONSTANT, AddressSpace::CONSTANT_32_BIT].contains(&space)
        };
        Some(Self {
            name: it.name,
            space: space_of(it),
            address: Address::decode(it, dwords as i64, bytes),
            detour: detour_of(it),
            bytes,
            is_signed: narrow.is_some_and(|&(.., is_signed)| is_signed),
            half: says(&"D16").then(|| if says(&"HI") { 16 } else { 0 }),
            kept: it
                .sources
                .iter()
                .find(|(at, _)| it.opcode.tied_to(*at).is_some())
                .map(|(_, kept)| kept.clone()),
            result,
            data,
            is_atomic,
            is_invariant: !facts.is_empty()
                && facts.iter().all(|fact| is_invariant(fact.flags, fact.address_space)),
            is_ordered: facts
                .iter()
                .any(|fact| fact.flags.intersects(AccessFlags::VOLATILE | AccessFlags::ORDERED)),
            is_per_lane: it.is_per_lane(),
        })
    }

    pub fn run(&self, wave: &mut Wave) -> Result<(), Poisoned> {
        for lane in lanes_of(wave.lanes(self.is_per_lane)) {
            let (address, seal) = self.address.of(wave, lane);
            let seal = seal & low_bits(8 * self.bytes);
            if self.is_ordered {
                wave.trace.lanes[lane as usize].push(Event::Effect {
                    name: self.name,
                    inputs: vec![address, Word::of(self.address.offsets[0] as u64)],
                });
            }
            let dwords = self.data.iter().flat_map(|source| (0..source.dwords()).map(move |at| (source, at)));
            let data: Vec<_> = dwords.map(|(source, dword)| wave.read(source, dword, lane)).collect();
            let detour = if wave.inputs.explores { self.detour } else { 0 };
            let base = Location { space: self.space, address: address.value, lane }.plus(detour);
            for (dword, &offset) in self.address.offsets.iter().enumerate() {
                let location = base.plus(offset as u64);
                let loads = self.is_atomic || self.data.is_empty();
                let old = loads.then(|| wave.memory.load(location, self.bytes, self.is_invariant));
                // A pair whose offsets are equal writes only its first element.
                if !self.data.is_empty() && !self.address.offsets[..dword].contains(&offset) {
                    let new = match old {
                        Some(old) => self.combine(wave, old, &data)?,
                        None => data[dword].field(self.half.unwrap_or(0), 8 * self.bytes),
                    };
                    wave.observe(address)?;
                    wave.observe(new)?;
                    wave.memory.store(location, self.bytes, Word::new(new.value ^ seal, new.poison));
                }
                if let (Some(place), Some(old)) = (&self.result, old) {
                    let old = if address.poison == 0 {
                        Word::new(old.value ^ seal, old.poison)
                    } else {
                        Word::POISON
                    };
                    let word = self.widen(wave, old, lane);
                    for receiver in lanes_of(wave.receivers(place, self.is_per_lane, lane)) {
                        wave.write(place, dword, receiver, word);
                    }
                }
            }
        }
        Ok(())
    }

    /// What an atomic leaves in memory: a hash, so that their order shows.
    fn combine(&self, wave: &Wave, old: Word, data: &[Word]) -> Result<Word, Poisoned> {
        let start = old.mixed_into(hash_text(&self.name.replace("_SADDR", "")));
        let hash =
            data.iter().try_fold(start, |hash, &word| wave.observe(word).map(|_| word.mixed_into(hash)))?;
        Ok(Word::of(hash & low_bits(32)))
    }

    fn widen(&self, wave: &Wave, loaded: Word, lane: u32) -> Word {
        let bits = 8 * self.bytes;
        let above = if self.is_signed { loaded.field(bits - 1, 1).spread() } else { Word::of(0) };
        let word = above.with_field(0, bits, loaded);
        match (self.half, &self.kept) {
            (Some(offset), Some(kept)) => wave.read(kept, 0, lane).with_field(offset, 16, word),
            _ => word,
        }
    }
}

fn space_of(it: &Decoding) -> AddressSpace {
    let descriptor =
        it.world.named_operand(it.entity, OperandName::Srsrc).and_then(|operand| operand.register());
    let is_stack = descriptor.and_then(|operand| operand.physical_reg())
        == PhysReg::named("private_rsrc_reg")
        || it.world.memory_accesses(it.entity).iter().any(|fact| fact.address_space == AddressSpace::PRIVATE);
    if it.has(OpcodeFlags::DS) {
        if it.immediate(OperandName::Gds) == 0 { AddressSpace::LOCAL } else { AddressSpace::REGION }
    } else if it.has(OpcodeFlags::FLAT_SCRATCH) || (descriptor.is_some() && is_stack) {
        AddressSpace::PRIVATE
    } else {
        AddressSpace::GLOBAL
    }
}

/// Exploring ignores bounds checks, so an index may run from one LDS array into the next, though their
/// alias scopes promise that they never meet. Each scope therefore gets addresses of its own.
fn detour_of(it: &Decoding) -> u64 {
    let lists = &it.world.resource::<MemoryFacts>().scope_lists;
    let local =
        it.world.memory_accesses(it.entity).iter().filter(|fact| fact.address_space == AddressSpace::LOCAL);
    let scopes = local.filter_map(|fact| fact.scopes).flat_map(|list| &lists[list.0 as usize]);
    scopes.fold(0, |hash, scope| mix(hash, scope.scope.into())) & 0xfff0_0000
}
