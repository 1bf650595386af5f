//! Loads, stores and atomics, at the addresses that the hardware computes.

use wavelift::components::target::{OpcodeFlags, OperandName};

use super::Stop;
use super::listing::Instruction;
use super::memory::{Global, LOCAL_APERTURE, PRIVATE_APERTURE, span};
use super::start::SCRATCH_BUFFER;
use super::wave::{FLAT_SCRATCH, Register, Wave};
use crate::interpreter::semantics::signed;
use crate::interpreter::word::{lanes_of, low_bits};

/// The old value, the operand and their width give the new value.
type Update = fn(u64, u64, u32) -> u64;

const ATOMICS: [(&[&str], Update); 11] = [
    // The new dword, and then the one that must be there.
    (&["CMPSWAP"], |old, data, _| if old == data >> 32 { data } else { old }),
    (&["ADD"], |old, data, _| old.wrapping_add(data)),
    (&["SUB"], |old, data, _| old.wrapping_sub(data)),
    (&["AND"], |old, data, _| old & data),
    (&["OR"], |old, data, _| old | data),
    (&["XOR"], |old, data, _| old ^ data),
    (&["SWAP", "WRXCHG"], |_, data, _| data),
    (&["UMIN", "MIN_U32", "MIN_U64"], |old, data, _| old.min(data)),
    (&["UMAX", "MAX_U32", "MAX_U64"], |old, data, _| old.max(data)),
    (&["SMIN", "MIN_I32", "MIN_I64"], |old, data, bits| signed(old, bits).min(signed(data, bits)) as u64),
    (&["SMAX", "MAX_I32", "MAX_I64"], |old, data, bits| signed(old, bits).max(signed(data, bits)) as u64),
];

/// Words in the names of accesses narrower than a dword, with their bytes and whether they are signed.
const NARROW: [(&[&str], usize, bool); 4] = [
    (&["BYTE", "UBYTE", "B8", "U8"], 1, false),
    (&["SBYTE", "I8"], 1, true),
    (&["SHORT", "USHORT", "B16", "U16"], 2, false),
    (&["SSHORT", "I16"], 2, true),
];

/// The other words that a name may have. Any word beyond these may mean something that is not modelled.
const WORDS: &str = "S DS FLAT GLOBAL SCRATCH BUFFER VBUFFER LOAD STORE READ WRITE READ2 WRITE2 READ2ST64 WRITE2ST64 \
    ATOMIC RTN MIN MAX DWORD DWORDX2 DWORDX3 DWORDX4 DWORDX8 DWORDX16 B32 B64 B96 B128 U32 U64 I32 I64 X2 D16 HI \
    IMM SGPR SADDR SVS ST OFFSET OFFEN ec gfx9 agpr t16";

/// The bit of the cache policy with which gfx1250 counts an offset in elements.
const SCALED: i64 = 1 << 11;

pub struct Memories<'a> {
    pub global: &'a mut Global,
    pub lds: &'a mut [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    /// Global memory, read once for the wave.
    Scalar,
    Global,
    Flat,
    Local,
    Scratch,
    /// Scratch through the private segment buffer, in these registers, and a scalar offset.
    Buffer(Register, Register),
}

#[derive(Clone, Copy)]
enum Direction {
    Load(Register),
    Store,
    Atomic(Update, Option<Register>),
}

pub struct Access {
    space: Space,
    direction: Direction,
    /// What the address is the sum of, each with its factor.
    terms: Vec<(Register, u64)>,
    /// The constant offset of each dword.
    offsets: Vec<i64>,
    /// Each dword that is stored.
    data: Vec<(Register, usize)>,
    bytes: usize,
    is_signed: bool,
    /// For D16 accesses, where the half lies in its register.
    half: Option<u32>,
}

impl Access {
    pub fn decode(it: &Instruction) -> Option<Self> {
        use OperandName::*;
        let opcode = it.opcode()?;
        let (named, has) = (|name| it.named(opcode, name), |flags| opcode.flags().contains(flags));
        let says = |word: &&str| it.name.split('_').any(|part| part == *word);
        let is_known = |word| {
            let tables = ATOMICS.iter().map(|(words, _)| *words).chain(NARROW.map(|(words, ..)| words));
            WORDS.split_whitespace().chain(tables.flatten().copied()).any(|known| known == word)
        };
        if !it.name.split('_').all(is_known) || it.immediate(opcode, Gds).is_some_and(|gds| gds != 0) {
            return None;
        }
        let space = match it.name.split('_').next()? {
            "S" if has(OpcodeFlags::SMEM) && !says(&"BUFFER") => Space::Scalar,
            "GLOBAL" => Space::Global,
            "FLAT" => Space::Flat,
            "DS" => Space::Local,
            "SCRATCH" => Space::Scratch,
            "BUFFER" => Space::Buffer(named(Srsrc)?, named(Soffset)?),
            _ => return None,
        };
        let result = it.register(0).filter(|_| opcode.def_count() > 0);
        let direction = if ["LOAD", "READ", "READ2", "READ2ST64"].iter().any(says) {
            Direction::Load(result?)
        } else if ["STORE", "WRITE", "WRITE2", "WRITE2ST64"].iter().any(says) {
            Direction::Store
        } else {
            let name = format!("{}_", it.name.replace("_RTN", ""));
            let is_named = |words: &[&str]| words.iter().any(|word| name.contains(&format!("_{word}_")));
            Direction::Atomic(ATOMICS.iter().find(|(words, _)| is_named(words))?.1, result)
        };
        let stored = [Vdata, Data0, Data1].into_iter().filter_map(named);
        let data: Vec<_> =
            stored.flat_map(|register| (0..register.dwords()).map(move |at| (register, at))).collect();
        let dwords = result.map_or(data.len(), Register::dwords) as i64;
        if says(&"CMPSWAP") && (dwords, data.len()) != (1, 2) {
            return None;
        }
        let offsets = match (it.immediate(opcode, Offset0), it.immediate(opcode, Offset1)) {
            // Two elements, whose 8-bit offsets count in elements or in 64s of them.
            (Some(first), Some(second)) => {
                let unit = 2 * dwords * if it.name.contains("ST64") { 64 } else { 1 };
                let element = |offset: i64| (0..dwords / 2).map(move |at| (offset & 0xff) * unit + 4 * at);
                element(first).chain(element(second)).collect()
            }
            _ => {
                let offset = it.immediate(opcode, Offset).unwrap_or(0);
                // MIR holds the unsigned 16 bits of a DS offset sign-extended.
                let offset = if space == Space::Local { offset & 0xffff } else { offset };
                (0..dwords).map(|at| offset + 4 * at).collect()
            }
        };
        let narrow = NARROW.iter().find(|(words, ..)| words.iter().any(says));
        let is_scaled = it.immediate(opcode, Cpol).is_some_and(|policy| policy & SCALED != 0);
        let size = narrow.map_or(4 * dwords as u64, |&(_, bytes, _)| bytes as u64);
        let index = named(if space == Space::Scalar { Soffset } else { Vaddr });
        let bases = [Sbase, Saddr, Addr].into_iter().filter_map(named).map(|base| (base, 1));
        let terms = bases.chain(index.map(|index| (index, if is_scaled { size } else { 1 }))).collect();
        Some(Self {
            space,
            direction,
            terms,
            offsets,
            data,
            bytes: narrow.map_or(4, |&(_, bytes, _)| bytes),
            is_signed: narrow.is_some_and(|&(.., is_signed)| is_signed),
            half: says(&"D16").then(|| if says(&"HI") { 16 } else { 0 }),
        })
    }

    pub fn run(&self, wave: &mut Wave, memories: &mut Memories) -> Result<(), Stop> {
        for lane in lanes_of(if self.space == Space::Scalar { 1 } else { wave.exec() }) {
            let base = self
                .terms
                .iter()
                .fold(0u64, |sum, &(term, factor)| sum.wrapping_add(wave.read(term, lane) * factor));
            let addresses = self.offsets.iter().map(|&offset| base.wrapping_add_signed(offset)).enumerate();
            let mut values = [0; 16];
            if !matches!(self.direction, Direction::Store) {
                for (at, address) in addresses.clone() {
                    values[at] = self.transfer(wave, memories, lane, address, None)?;
                }
            }
            let mut data = [0; 4];
            for (value, &(register, at)) in data.iter_mut().zip(&self.data) {
                *value = wave.dword(register, at, lane) >> self.half.unwrap_or(0);
            }
            if let Direction::Atomic(update, _) = self.direction {
                let pair = |dwords: &[u32]| u64::from(dwords[1]) << 32 | u64::from(dwords[0]);
                let new = update(pair(&values), pair(&data), 32 * self.offsets.len() as u32);
                data = [new as u32, (new >> 32) as u32, 0, 0];
            }
            if !matches!(self.direction, Direction::Load(_)) {
                for (at, address) in addresses {
                    self.transfer(wave, memories, lane, address, Some(data[at]))?;
                }
            }
            if let Direction::Load(result) | Direction::Atomic(_, Some(result)) = self.direction {
                (0..self.offsets.len()).for_each(|at| self.deliver(wave, result, at, lane, values[at]));
            }
        }
        Ok(())
    }

    fn deliver(&self, wave: &mut Wave, result: Register, dword: usize, lane: u32, value: u32) {
        let value = if self.is_signed { signed(value.into(), 8 * self.bytes as u32) as u32 } else { value };
        let result = match (self.half, result) {
            (Some(shift), Register::Vector { first, .. }) => Register::Half { index: first, shift },
            _ => result,
        };
        wave.set_dword(result, dword, lane, value);
    }

    /// Loads up to a dword, or stores `data`.
    fn transfer(
        &self,
        wave: &mut Wave,
        memories: &mut Memories,
        lane: u32,
        address: u64,
        data: Option<u32>,
    ) -> Result<u32, Stop> {
        // A scalar load ignores the bits of its address that are below its size.
        let address = if self.space == Space::Scalar { address & !(self.bytes as u64 - 1) } else { address };
        let mut value = data.unwrap_or(0).to_le_bytes();
        // Private memory is not contiguous from one dword to the next.
        let (first, second) = value[..self.bytes].split_at_mut(self.bytes.min(4 - address as usize % 4));
        for (address, piece) in [(address, first), (address.wrapping_add(4) & !3, second)] {
            if !piece.is_empty() {
                let bytes = self.locate(wave, memories, lane, address, piece.len(), data.is_some())?;
                if data.is_some() { bytes.copy_from_slice(piece) } else { piece.copy_from_slice(bytes) }
            }
        }
        Ok(u32::from_le_bytes(value))
    }

    fn locate<'a>(
        &self,
        wave: &'a mut Wave,
        memories: &'a mut Memories,
        lane: u32,
        address: u64,
        count: usize,
        writes: bool,
    ) -> Result<&'a mut [u8], Stop> {
        let scratch_base = match (self.space, address & !low_bits(32)) {
            (Space::Local, _) | (Space::Flat, LOCAL_APERTURE) => {
                let (size, address) = (memories.lds.len(), address & low_bits(32));
                let outside =
                    || Stop::Fault(format!("the LDS address {address} is beyond the group's {size} bytes"));
                return span(memories.lds, address, count).ok_or_else(outside);
            }
            (Space::Scratch, _) | (Space::Flat, PRIVATE_APERTURE) => {
                wave.read(Register::Scalar { first: FLAT_SCRATCH, dwords: 2 }, 0)
            }
            (Space::Buffer(descriptor, offset), _) => {
                let bits =
                    (0..4).fold(0, |bits, at| bits | u128::from(wave.dword(descriptor, at, 0)) << (32 * at));
                if bits >> 48 != SCRATCH_BUFFER >> 48 {
                    return Err(Stop::Unsupported("a buffer other than the private segment's".into()));
                }
                (bits as u64 & low_bits(48)) + u64::from(wave.dword(offset, 0, 0))
            }
            _ => return memories.global.bytes(address, count, writes),
        };
        wave.scratch.bytes(scratch_base, address as i32, lane, wave.size, count)
    }
}
