//! How long instructions take, in issue slots: four cycles on gfx9, one on later GPUs.

use wavelift_components::target::{Opcode, OpcodeFlags, Target};

/// LLVM's model gives memory its best case, and LDS less than that. These are typical figures under load.
struct MemoryLatencies {
    vector: u16,
    local: u16,
    scalar: u16,
}

const GFX9: MemoryLatencies = MemoryLatencies { vector: 110, local: 20, scalar: 16 };
const RDNA: MemoryLatencies = MemoryLatencies { vector: 340, local: 48, scalar: 36 };

/// The slots that a WMMA holds its unit for. LLVM's model has no figure.
const WMMA_SLOTS: u8 = 16;
/// Other units must wait this much longer for an MFMA's result than the matrix unit itself.
const MFMA_RESULT_SLOTS: u16 = 3;
/// The slowest that a vector instruction issues: at a quarter of the full rate.
const QUARTER_RATE: u32 = 4;
/// On RDNA, LLVM's model gives quarter-rate instructions at least this latency.
const RDNA_SLOW_LATENCY: u32 = 8;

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
        let is_gfx9 = target.generation() == 9;
        let memory = if is_gfx9 { GFX9 } else { RDNA };
        let simple = |latency| Self { latency, issue: 1, matrix: 0 };
        let latency = target.latency(opcode).max(1);
        if flags.intersects(OpcodeFlags::FLAT | OpcodeFlags::MUBUF | OpcodeFlags::MTBUF | OpcodeFlags::IMAGE)
        {
            simple(memory.vector)
        } else if flags.contains(OpcodeFlags::DS) {
            simple(memory.local)
        } else if flags.contains(OpcodeFlags::SMEM) {
            simple(memory.scalar)
        } else if flags.contains(OpcodeFlags::META) {
            Self::default()
        } else if flags.contains(OpcodeFlags::WMMA) {
            Self { latency: WMMA_SLOTS.into(), issue: 1, matrix: WMMA_SLOTS }
        } else if target.matrix_cycles(opcode) > 1 {
            Self {
                latency: latency as u16 + MFMA_RESULT_SLOTS,
                issue: 1,
                matrix: target.matrix_cycles(opcode) as u8,
            }
        } else if flags.contains(OpcodeFlags::VALU) {
            let slow = if latency >= RDNA_SLOW_LATENCY { QUARTER_RATE } else { 1 };
            Self {
                latency: latency as u16,
                issue: if is_gfx9 { latency.min(QUARTER_RATE) } else { slow } as u8,
                matrix: 0,
            }
        } else if flags.contains(OpcodeFlags::SALU) {
            simple(latency.min(2) as u16)
        } else {
            simple(1)
        }
    }

    /// Whether the instruction waits for memory.
    pub fn is_long(self) -> bool {
        self.matrix == 0 && self.issue == 1 && self.latency >= GFX9.scalar
    }
}
