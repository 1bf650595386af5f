//! How each encoding forms an address, after AMD's ISA guides. It takes nothing from the engine's own
//! description of offset fields, so that the two can be held against each other.

use wavelift::components::ReadFunction;
use wavelift::components::target::{OpcodeFlags, OperandName, PhysReg};

use super::program::Decoding;
use super::registers::Source;
use super::wave::Wave;
use super::word::{Word, low_bits, mix};

/// The bit of `cpol` with which gfx1250 counts a register's offset in units of the access's size.
const SCALE_OFFSET: i64 = 1 << 11;

/// A part of an address that comes from an operand.
struct Term {
    source: Source,
    factor: u64,
}

pub struct Address {
    descriptor: Option<Source>,
    /// The vector address of a buffer access: an index if `is_indexed`, then an offset.
    in_buffer: Option<Source>,
    is_indexed: bool,
    terms: Vec<Term>,
    /// `$m0`, whose high half is where a GDS access starts.
    gds_base: Option<Source>,
    /// The low bits that a scalar access ignores in each part of its address.
    ignored: u64,
    /// The constant offset of each dword.
    pub offsets: Vec<i64>,
}

impl Address {
    /// The address of an access of so many dwords, of each of which `bytes` lie in memory.
    pub fn decode(it: &Decoding, dwords: i64, bytes: u32) -> Self {
        use OperandName::*;
        let is_scalar_buffer = it.name.starts_with("S_BUFFER");
        let is_buffer = it.has(OpcodeFlags::MUBUF);
        let size = dwords as u64 * u64::from(bytes);
        let scale = if it.immediate(Cpol) & SCALE_OFFSET == 0 { 1 } else { size };
        let terms = [
            (it.named(Saddr), 1),
            (it.named(Addr), 1),
            (it.named(Sbase).filter(|_| !is_scalar_buffer), 1),
            (it.named(Vaddr).filter(|_| !is_buffer), scale),
            (it.named(Soffset), if it.name.starts_with("S_SCRATCH") { 64 } else { scale }),
        ];
        let is_m0 = |index: usize| {
            it.operands[index].register().and_then(|operand| operand.physical_reg()) == PhysReg::named("m0")
        };
        let m0 = it.sources.iter().find(|(index, _)| is_m0(*index)).map(|(_, source)| source.clone());
        let ignored = if it.has(OpcodeFlags::SMEM) { u64::from(bytes) - 1 } else { 0 };
        Self {
            descriptor: it.named(if is_scalar_buffer { Sbase } else { Srsrc }),
            in_buffer: it.named(Vaddr).filter(|_| is_buffer),
            is_indexed: it.name.split('_').any(|word| ["IDXEN", "BOTHEN"].contains(&word)),
            terms: terms
                .into_iter()
                .filter_map(|(source, factor)| Some(Term { source: source?, factor }))
                .collect(),
            gds_base: m0.filter(|_| it.immediate(Gds) != 0),
            ignored,
            offsets: if it.named(Offset1).is_some() {
                pair_offsets(it, dwords / 2)
            } else {
                (0..dwords).map(|dword| (single_offset(it) & !(ignored as i64)) + 4 * dword).collect()
            },
        }
    }

    /// What [`Self::offsets`] count from, and a seal: a hash of a descriptor's range and format. Data is
    /// stored and loaded xor the seal, so that those fields matter, though no access is out of range.
    pub fn of(&self, wave: &Wave, lane: u32) -> (Word, u64) {
        let (mut sum, mut poison, mut seal) = (0u64, 0, 0);
        let mut add = |word: Word, factor: u64| {
            sum = sum.wrapping_add(word.value.wrapping_mul(factor) & !self.ignored);
            poison |= word.poison;
        };
        for Term { source, factor } in &self.terms {
            add(wave.read_bits(source, source.bits(), lane), *factor);
        }
        if let Some(m0) = &self.gds_base {
            add(wave.read(m0, 0, lane).field(16, 16), 1);
        }
        if let Some(descriptor) = &self.descriptor {
            let base = wave.read_bits(descriptor, 64, lane);
            add(base.field(0, 48), 1);
            let rest = [base.field(48, 16), wave.read(descriptor, 2, lane), wave.read(descriptor, 3, lane)];
            seal = rest.iter().fold(mix(0, 0), |hash, word| word.mixed_into(hash));
            if let Some(vector) = &self.in_buffer {
                if self.is_indexed {
                    add(wave.read(vector, 0, lane), base.field(48, 14).value);
                }
                for dword in usize::from(self.is_indexed)..vector.dwords() {
                    // The sum of a lane's offset and the constant wraps at 32 bits.
                    let (offset, constant) = (wave.read(vector, dword, lane), self.offsets[0] as u64);
                    let wrapped = (offset.value.wrapping_add(constant) & low_bits(32)).wrapping_sub(constant);
                    add(Word { value: wrapped, ..offset }, 1);
                }
            }
        }
        (if poison == 0 { Word::of(sum) } else { Word::POISON }, seal)
    }
}

/// What the hardware reads from the `offset` field. MIR may hold other bits above it.
fn single_offset(it: &Decoding) -> i64 {
    let (value, generation) = (it.immediate(OperandName::Offset), it.world.target().generation());
    let unsigned = |bits: u32| value & low_bits(bits) as i64;
    let signed = |bits: u32| value << (64 - bits) >> (64 - bits);
    let flat_bits = if generation == 10 { 12 } else { 13 };
    if it.has(OpcodeFlags::DS) {
        unsigned(16)
    } else if generation >= 12 {
        signed(24)
    } else if it.has(OpcodeFlags::MUBUF) {
        unsigned(12)
    } else if it.has(OpcodeFlags::SMEM) {
        signed(21)
    } else if it.has(OpcodeFlags::FLAT_GLOBAL | OpcodeFlags::FLAT_SCRATCH) {
        signed(flat_bits)
    } else {
        unsigned(flat_bits - 1)
    }
}

/// Two elements of `each` dwords, whose unsigned 8-bit offsets count in elements or in 64s of them.
fn pair_offsets(it: &Decoding, each: i64) -> Vec<i64> {
    let unit = 4 * each * if it.name.contains("ST64") { 64 } else { 1 };
    let starts = [OperandName::Offset0, OperandName::Offset1].map(|name| (it.immediate(name) & 0xff) * unit);
    starts.iter().flat_map(|start| (0..each).map(move |dword| start + 4 * dword)).collect()
}
