//! How long instructions take, in issue slots.

use wavelift_components::target::{Opcode, OpcodeFlags, Target, opcode};

/// Other units must wait this much longer for an MFMA's result than the matrix unit itself.
const MFMA_RESULT_SLOTS: u16 = 3;
/// The slowest that a vector instruction issues: at a quarter of the full rate.
const QUARTER_RATE: u32 = 4;
/// No load is back sooner than this on any GPU, and no other result that issues in one slot takes as long.
const LEAST_MEMORY_SLOTS: u16 = 16;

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
    /// The timing of an opcode on a GPU.
    pub fn of(target: Target, opcode: Opcode) -> Self {
        let flags = opcode.flags();
        let simple = |latency: u32| Self { latency: latency as u16, issue: 1, matrix: 0 };
        let latency = target.latency(opcode).max(1);
        if flags.intersects(OpcodeFlags::FLAT | OpcodeFlags::MUBUF | OpcodeFlags::MTBUF | OpcodeFlags::IMAGE)
        {
            simple(target.vector_memory_slots())
        } else if flags.contains(OpcodeFlags::DS) {
            simple(target.lds_slots())
        } else if flags.contains(OpcodeFlags::SMEM) {
            simple(target.scalar_memory_slots())
        } else if flags.contains(OpcodeFlags::META) {
            Self::default()
        } else if flags.contains(OpcodeFlags::WMMA) && target.matrix_cycles(opcode) <= 1 {
            Self { matrix: target.wmma_slots() as u8, ..simple(target.wmma_slots()) }
        } else if target.matrix_cycles(opcode) > 1 {
            Self {
                latency: latency as u16 + MFMA_RESULT_SLOTS,
                issue: 1,
                matrix: target.matrix_cycles(opcode) as u8,
            }
        } else if flags.contains(OpcodeFlags::VALU) {
            let at_full_rate = target.latency(opcode!("V_MOV_B32_e32"));
            let issue =
                if latency >= target.quarter_rate_latency() { QUARTER_RATE } else { latency / at_full_rate };
            Self { issue: issue.max(1) as u8, ..simple(latency) }
        } else if flags.contains(OpcodeFlags::SALU) {
            simple(latency.min(2))
        } else {
            simple(1)
        }
    }

    /// Whether the instruction waits for memory.
    pub fn is_long(self) -> bool {
        self.matrix == 0 && self.issue == 1 && self.latency >= LEAST_MEMORY_SLOTS
    }
}
