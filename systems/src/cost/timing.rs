//! How long instructions take, in issue slots.

use wavelift_components::target::{Opcode, OpcodeFlags, Target, opcode};

/// Other units must wait this much longer for an MFMA's result than the matrix unit itself.
const MFMA_RESULT_SLOTS: u16 = 3;
/// Between the shapes that kernels use most, which hold the matrix unit for four slots and for eight.
const TYPICAL_MFMA_SLOTS: u32 = 6;
/// The slowest that a vector instruction issues: at a quarter of the full rate.
const QUARTER_RATE: u32 = 4;
/// No load is back sooner than this on any GPU, and no other result that issues in one slot takes as long.
const LEAST_MEMORY_SLOTS: u16 = 16;

/// The kinds of instruction that take long. Assembly tells these apart where it does not tell the opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// An access to global memory or scratch, or to an image.
    VectorMemory,
    /// An access to LDS.
    Lds,
    /// A scalar load.
    ScalarMemory,
    /// A matrix instruction of RDNA.
    Wmma,
    /// A matrix instruction of CDNA.
    Mfma,
    /// A transcendental, or a full multiplication of integers.
    QuarterRate,
}

/// How long an instruction takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// The slots until its result can be read.
    pub latency: u16,
    /// The slots until the next instruction can issue.
    pub issue: u8,
    /// The slots until the matrix unit can take the next instruction; zero if it is not used.
    pub matrix: u8,
}

impl Timing {
    /// The timing of a kind of work on a GPU.
    pub fn typical(target: Target, work: Work) -> Self {
        match work {
            Work::VectorMemory => Self::pipelined(target.vector_memory_slots()),
            Work::Lds => Self::pipelined(target.lds_slots()),
            Work::ScalarMemory => Self::pipelined(target.scalar_memory_slots()),
            Work::Wmma => Self { matrix: target.wmma_slots() as u8, ..Self::pipelined(target.wmma_slots()) },
            Work::Mfma => Self::mfma(TYPICAL_MFMA_SLOTS, TYPICAL_MFMA_SLOTS),
            Work::QuarterRate => {
                Self { issue: QUARTER_RATE as u8, ..Self::pipelined(target.quarter_rate_latency()) }
            }
        }
    }

    fn pipelined(latency: u32) -> Self {
        Self { latency: latency as u16, issue: 1, matrix: 0 }
    }

    fn mfma(latency: u32, slots: u32) -> Self {
        Self { latency: latency as u16 + MFMA_RESULT_SLOTS, issue: 1, matrix: slots as u8 }
    }

    /// The timing of an opcode on a GPU.
    pub fn of(target: Target, opcode: Opcode) -> Self {
        let flags = opcode.flags();
        let latency = target.latency(opcode).max(1);
        if flags.intersects(OpcodeFlags::FLAT | OpcodeFlags::MUBUF | OpcodeFlags::MTBUF | OpcodeFlags::IMAGE)
        {
            Self::typical(target, Work::VectorMemory)
        } else if flags.contains(OpcodeFlags::DS) {
            Self::typical(target, Work::Lds)
        } else if flags.contains(OpcodeFlags::SMEM) {
            Self::typical(target, Work::ScalarMemory)
        } else if flags.contains(OpcodeFlags::META) {
            Self::default()
        } else if flags.contains(OpcodeFlags::WMMA) && target.matrix_cycles(opcode) <= 1 {
            Self::typical(target, Work::Wmma)
        } else if target.matrix_cycles(opcode) > 1 {
            Self::mfma(latency, target.matrix_cycles(opcode))
        } else if flags.contains(OpcodeFlags::VALU) {
            let at_full_rate = target.latency(opcode!("V_MOV_B32_e32"));
            let issue =
                if latency >= target.quarter_rate_latency() { QUARTER_RATE } else { latency / at_full_rate };
            Self { issue: issue.max(1) as u8, ..Self::pipelined(latency) }
        } else if flags.contains(OpcodeFlags::SALU) {
            Self::pipelined(latency.min(2))
        } else {
            Self::pipelined(1)
        }
    }

    /// Whether the instruction waits for memory.
    pub fn is_long(self) -> bool {
        self.matrix == 0 && self.issue == 1 && self.latency >= LEAST_MEMORY_SLOTS
    }
}
