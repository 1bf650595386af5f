//! The physical registers of a wave.

use super::memory::{LOCAL_APERTURE, PRIVATE_APERTURE, Scratch, garbage};
use crate::interpreter::word::{low_bits, mix};

/// Scalar registers share one array, in which the named ones follow the SGPRs.
pub const SGPRS: usize = 106;
pub const VCC: usize = 106;
pub const TTMP: usize = 108;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
pub const FLAT_SCRATCH: usize = 128;
pub const SCC: usize = 130;
/// The AGPRs follow the VGPRs.
pub const AGPR: usize = 256;

/// A register or tuple, or a constant in the place of one. Writes to a constant are lost, as those to `null` are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Scalar { first: usize, dwords: usize },
    Vector { first: usize, dwords: usize },
    Half { index: usize, shift: u32 },
    Constant(i64),
}

const fn scalar(first: usize, dwords: usize) -> Register {
    Register::Scalar { first, dwords }
}

const NAMED: [(&str, Register); 15] = [
    ("vcc", scalar(VCC, 2)),
    ("vcc_lo", scalar(VCC, 1)),
    ("vcc_hi", scalar(VCC + 1, 1)),
    ("exec", scalar(EXEC, 2)),
    ("exec_lo", scalar(EXEC, 1)),
    ("exec_hi", scalar(EXEC + 1, 1)),
    ("flat_scr", scalar(FLAT_SCRATCH, 2)),
    ("flat_scr_lo", scalar(FLAT_SCRATCH, 1)),
    ("flat_scr_hi", scalar(FLAT_SCRATCH + 1, 1)),
    ("m0", scalar(M0, 1)),
    ("scc", scalar(SCC, 1)),
    ("sgpr_null", Register::Constant(0)),
    ("sgpr_null64", Register::Constant(0)),
    ("src_shared_base", Register::Constant(LOCAL_APERTURE as i64)),
    ("src_private_base", Register::Constant(PRIVATE_APERTURE as i64)),
];

impl Register {
    /// The register that MIR calls `$name`.
    pub fn named(name: &str) -> Option<Self> {
        let (head, tail) = name.split_once('_').unwrap_or((name, ""));
        let number = head.get(4..).and_then(|number| number.parse::<usize>().ok());
        let Some(number) = number else {
            return NAMED.iter().find(|(known, _)| *known == name).map(|&(_, register)| register);
        };
        let dwords = name.split('_').count();
        Some(match (&head[..4], tail) {
            ("vgpr", "lo16") => Self::Half { index: number, shift: 0 },
            ("vgpr", "hi16") => Self::Half { index: number, shift: 16 },
            (_, "lo16" | "hi16") => return None,
            ("vgpr", _) if number + dwords <= AGPR => Self::Vector { first: number, dwords },
            ("agpr", _) => Self::Vector { first: AGPR + number, dwords },
            ("sgpr", _) => scalar(number, dwords),
            ("ttmp", _) => scalar(TTMP + number, dwords),
            _ => return None,
        })
    }

    pub fn dwords(self) -> usize {
        match self {
            Self::Scalar { dwords, .. } | Self::Vector { dwords, .. } => dwords,
            Self::Half { .. } => 1,
            Self::Constant(_) => 2,
        }
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vector { .. } | Self::Half { .. })
    }
}

pub struct Wave {
    pub size: u32,
    pub scalars: [u32; SCC + 1],
    vectors: Vec<[u32; 64]>,
    pub scratch: Scratch,
    /// Whether `S_SET_GPR_IDX_ON` is in force.
    pub is_indexing: bool,
}

impl Wave {
    /// A wave whose registers hold garbage.
    pub fn new(size: u32, scratch: Scratch, seed: u64) -> Self {
        let mut scalars = std::array::from_fn(|index| mix(seed, index as u64) as u32);
        scalars[SCC] &= 1;
        let vectors = (0..2 * AGPR as u64).map(|index| {
            let start = mix(!seed, index);
            std::array::from_fn(|lane| garbage(start, lane))
        });
        Self { size, scalars, vectors: vectors.collect(), scratch, is_indexing: false }
    }

    /// The lane mask that starts at a scalar register.
    pub fn mask(&self, first: usize) -> u64 {
        self.read(scalar(first, 2), 0) & low_bits(self.size)
    }

    pub fn set_mask(&mut self, first: usize, mask: u64) {
        self.write(scalar(first, self.size as usize / 32), 0, mask);
    }

    pub fn exec(&self) -> u64 {
        self.mask(EXEC)
    }

    #[inline(always)]
    pub fn dword(&self, register: Register, dword: usize, lane: u32) -> u32 {
        match register {
            Register::Scalar { first, .. } => self.scalars[first + dword],
            Register::Vector { first, .. } => self.vectors[first + dword][lane as usize],
            Register::Half { index, shift } => self.vectors[index][lane as usize] >> shift & 0xffff,
            Register::Constant(value) => (value >> (32 * dword)) as u32,
        }
    }

    #[inline(always)]
    pub fn set_dword(&mut self, register: Register, dword: usize, lane: u32, value: u32) {
        match register {
            Register::Scalar { first, .. } => self.scalars[first + dword] = value,
            Register::Vector { first, .. } => self.vectors[first + dword][lane as usize] = value,
            Register::Half { index, shift } => {
                let whole = &mut self.vectors[index][lane as usize];
                *whole = *whole & !(0xffff << shift) | (value & 0xffff) << shift;
            }
            Register::Constant(_) => {}
        }
    }

    /// Up to 64 bits, as a lane sees them.
    #[inline(always)]
    pub fn read(&self, register: Register, lane: u32) -> u64 {
        let high = if register.dwords() > 1 { self.dword(register, 1, lane) } else { 0 };
        u64::from(high) << 32 | u64::from(self.dword(register, 0, lane))
    }

    #[inline(always)]
    pub fn write(&mut self, register: Register, lane: u32, value: u64) {
        self.set_dword(register, 0, lane, value as u32);
        if register.dwords() > 1 {
            self.set_dword(register, 1, lane, (value >> 32) as u32);
        }
    }
}
