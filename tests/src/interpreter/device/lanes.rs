//! Moves between lanes, to and from `$exec`, and through an index in `$m0`.

use wavelift::components::target::{Opcode, OperandName};

use super::listing::Instruction;
use super::wave::{AGPR, EXEC, M0, Register, SCC, SGPRS, Wave};
use super::{Kernel, Stop};
use crate::interpreter::semantics::base_name;
use crate::interpreter::word::{lanes_of, low_bits};

type Combine = fn(u64, u64) -> u64;

/// For `S_*_SAVEEXEC`, the new mask as a function of the source and the old one.
const SAVING: [(&str, Combine); 7] = [
    ("S_AND", |source, exec| source & exec),
    ("S_OR", |source, exec| source | exec),
    ("S_XOR", |source, exec| source ^ exec),
    ("S_ANDN1", |source, exec| !source & exec),
    ("S_ANDN2", |source, exec| source & !exec),
    ("S_ORN1", |source, exec| !source | exec),
    ("S_ORN2", |source, exec| source | !exec),
];

pub enum Transfer {
    /// Without a lane, the first active one.
    ReadLane {
        result: Register,
        source: Register,
        lane: Option<Register>,
    },
    WriteLane {
        result: Register,
        source: Register,
        lane: Register,
    },
    /// `V_MBCNT_*`: counts the bits of one half of a mask that lie below the lane.
    CountBelow {
        result: Register,
        mask: Register,
        addend: Register,
        first_lane: u32,
    },
    /// `DS_BPERMUTE_B32`. On GFX10 and GFX11 each half of a wave of 64 keeps to itself.
    Gather {
        result: Register,
        address: Register,
        source: Register,
        offset: u32,
        is_split: bool,
    },
    Swap(Register, Register),
    SaveExec {
        result: Register,
        source: Register,
        combine: Combine,
    },
    /// `S_SET_GPR_IDX_ON` with its index, or `S_SET_GPR_IDX_OFF`.
    SetIndex(Option<Register>),
    /// A move whose result or source lies `$m0` registers further on.
    Indexed {
        result: Register,
        source: Register,
        moves_result: bool,
        needs_mode: bool,
    },
}

impl Transfer {
    pub fn decode(it: &Instruction, kernel: &Kernel) -> Option<Self> {
        let opcode = it.opcode()?;
        let name = base_name(opcode);
        if name == "S_SET_GPR_IDX_OFF" {
            return Some(Self::SetIndex(None));
        }
        let (result, source) = (it.source(0)?, it.source(1)?);
        let indexed = |moves_result, needs_mode| Self::Indexed { result, source, moves_result, needs_mode };
        Some(match name {
            "V_READFIRSTLANE_B32" => Self::ReadLane { result, source, lane: None },
            "V_READLANE_B32" => Self::ReadLane { result, source, lane: Some(it.source(2)?) },
            "V_WRITELANE_B32" => Self::WriteLane { result, source, lane: it.source(2)? },
            "V_MBCNT_LO_U32_B32" => {
                Self::CountBelow { result, mask: source, addend: it.source(2)?, first_lane: 0 }
            }
            "V_MBCNT_HI_U32_B32" => {
                Self::CountBelow { result, mask: source, addend: it.source(2)?, first_lane: 32 }
            }
            "DS_BPERMUTE_B32" => {
                let offset = (it.immediate(opcode, OperandName::Offset)? as u16).into();
                Self::Gather {
                    result,
                    address: source,
                    source: it.source(2)?,
                    offset,
                    is_split: matches!(kernel.generation(), 10 | 11),
                }
            }
            "V_SWAP_B32" | "V_SWAP_B16" => Self::Swap(result, source),
            "S_SET_GPR_IDX_ON" => Self::SetIndex(Some(result)),
            "V_MOV_B32_indirect_read" => indexed(false, true),
            "V_MOV_B32_indirect_write" => indexed(true, true),
            "V_MOVRELS_B32" | "S_MOVRELS_B32" | "S_MOVRELS_B64" => indexed(false, false),
            "V_MOVRELD_B32" | "S_MOVRELD_B32" | "S_MOVRELD_B64" => indexed(true, false),
            _ => {
                let operation = name.split_once("_SAVEEXEC_")?.0;
                Self::SaveExec {
                    result,
                    source,
                    combine: SAVING.iter().find(|(name, _)| *name == operation)?.1,
                }
            }
        })
    }

    pub fn run(&self, wave: &mut Wave) -> Result<(), Stop> {
        let (exec, size) = (wave.exec(), wave.size);
        match *self {
            Self::ReadLane { result, source, lane } => {
                let lane = lane.map_or(exec.trailing_zeros(), |lane| wave.dword(lane, 0, 0));
                wave.set_dword(result, 0, 0, wave.dword(source, 0, lane % size));
            }
            Self::WriteLane { result, source, lane } => {
                wave.set_dword(result, 0, wave.dword(lane, 0, 0) % size, wave.dword(source, 0, 0));
            }
            Self::CountBelow { result, mask, addend, first_lane } => {
                for lane in lanes_of(exec) {
                    let below = wave.dword(mask, 0, lane) & low_bits(lane.saturating_sub(first_lane)) as u32;
                    wave.set_dword(
                        result,
                        0,
                        lane,
                        wave.dword(addend, 0, lane).wrapping_add(below.count_ones()),
                    );
                }
            }
            Self::Gather { result, address, source, offset, is_split } => {
                let gather = |lane| {
                    let from = wave.dword(address, 0, lane).wrapping_add(offset) / 4 % size;
                    let from = if is_split { lane & 32 | from & 31 } else { from };
                    (lane, if exec >> from & 1 != 0 { wave.dword(source, 0, from) } else { 0 })
                };
                let values: Vec<_> = lanes_of(exec).map(gather).collect();
                values.into_iter().for_each(|(lane, value)| wave.set_dword(result, 0, lane, value));
            }
            Self::Swap(one, other) => {
                for lane in lanes_of(exec) {
                    let (first, second) = (wave.read(one, lane), wave.read(other, lane));
                    wave.write(one, lane, second);
                    wave.write(other, lane, first);
                }
            }
            Self::SaveExec { result, source, combine } => {
                wave.set_mask(EXEC, combine(wave.read(source, 0), exec));
                wave.write(result, 0, exec);
                wave.scalars[SCC] = (wave.exec() != 0).into();
            }
            Self::SetIndex(index) => {
                wave.is_indexing = index.is_some();
                index.iter().for_each(|&index| wave.scalars[M0] = wave.dword(index, 0, 0) & 0xff);
            }
            Self::Indexed { mut result, mut source, moves_result, needs_mode } => {
                let lanes = if result.is_vector() { exec } else { 1 };
                if lanes != 0 && wave.is_indexing >= needs_mode {
                    let moved = if moves_result { &mut result } else { &mut source };
                    *moved = further(*moved, wave.scalars[M0] as usize)?;
                }
                lanes_of(lanes).for_each(|lane| wave.write(result, lane, wave.read(source, lane)));
            }
        }
        Ok(())
    }
}

fn further(register: Register, by: usize) -> Result<Register, Stop> {
    match register {
        Register::Vector { first, dwords } if first + by + dwords <= AGPR => {
            Ok(Register::Vector { first: first + by, dwords })
        }
        Register::Scalar { first, dwords } if first + by + dwords <= SGPRS => {
            Ok(Register::Scalar { first: first + by, dwords })
        }
        _ => Err(Stop::Fault(format!("the register index {by} is out of range"))),
    }
}

/// A DPP control that stays within rows of 16 lanes.
pub struct Permutation {
    /// For each lane of a row, the one that it reads.
    sources: [Option<u32>; 16],
    row_mask: i64,
    bank_mask: i64,
    /// Whether a lane without a source reads zero. Otherwise it keeps its result register.
    reads_zero: bool,
}

impl Permutation {
    pub fn decode(it: &Instruction, opcode: Opcode) -> Option<Self> {
        let immediate = |name| it.immediate(opcode, name);
        let control = immediate(OperandName::DppCtrl)? as u32;
        let source: fn(u32, u32) -> u32 = match control {
            0..=0xff => |lane, control| lane & 12 | control >> (lane % 4 * 2) & 3,
            0x101..=0x10f => |lane, control| lane + control % 16,
            0x111..=0x11f => |lane, control| lane.wrapping_sub(control % 16),
            0x121..=0x12f => |lane, control| lane.wrapping_sub(control) % 16,
            0x140 => |lane, _| lane ^ 15,
            0x141 => |lane, _| lane ^ 7,
            0x150..=0x15f => |_, control| control % 16,
            0x160..=0x16f => |lane, control| lane ^ (control % 16),
            _ => return None,
        };
        Some(Self {
            sources: std::array::from_fn(|lane| {
                Some(source(lane as u32, control)).filter(|&source| source < 16)
            }),
            row_mask: immediate(OperandName::RowMask)?,
            bank_mask: immediate(OperandName::BankMask)?,
            reads_zero: immediate(OperandName::BoundCtrl)? != 0,
        })
    }

    /// `None` if the lane does not run, and `Some(None)` if it reads zero.
    pub fn source(&self, lane: u32, active: u64) -> Option<Option<u32>> {
        let source = self.sources[lane as usize % 16].map(|source| lane & !15 | source);
        let source = source.filter(|source| active >> source & 1 != 0);
        let is_enabled = self.row_mask >> (lane / 16) & self.bank_mask >> (lane / 4 % 4) & 1 != 0;
        (is_enabled && (source.is_some() || self.reads_zero)).then_some(source)
    }
}
