//! What opcodes do, where LLVM's flags do not say. The generator assigns the bits.

use super::data::Names;

const fn bit(name: &str) -> u32 {
    1 << const { Names::named("role") }.id(name)
}

bitflags::bitflags! {
    /// What an [`Opcode`](super::Opcode) does, beyond its [`OpcodeFlags`](super::OpcodeFlags).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct OpcodeRoles: u32 {
        /// Nothing may be scheduled across it, whatever its operands.
        const BOUNDARY = bit("BOUNDARY");
        /// A lane's result depends on other lanes. `CONVERGENT`, `DPP`, `WMMA` and the like mark more such opcodes.
        const CROSS_LANE = bit("CROSS_LANE");
        /// Belongs to code that runs in whole-wave or whole-quad mode.
        const WHOLE_WAVE = bit("WHOLE_WAVE");
        /// What it gives or means depends on where it stands.
        const UNREPEATABLE = bit("UNREPEATABLE");
        /// Its third source, or `$vcc`, is a mask of which each lane reads its own bit.
        const READS_MASK = bit("READS_MASK");
        /// Turns on the indexing of the VGPRs that later instructions name.
        const STARTS_INDEXING = bit("STARTS_INDEXING");
        /// Turns that indexing off.
        const ENDS_INDEXING = bit("ENDS_INDEXING");
        /// Writes `$exec`, and can only turn lanes off: a `V_CMPX`, a kill or `SI_LOOP`.
        const DROPS_LANES = bit("DROPS_LANES");
        /// Copies `$exec` to its result, then combines `$exec` with its source.
        const SAVES_EXEC = bit("SAVES_EXEC");
        /// A `COPY` or a scalar move.
        const MOVE = bit("MOVE");
        /// A scalar AND.
        const AND = bit("AND");
        /// A scalar AND of the first source with the inverse of the second.
        const AND_NOT = bit("AND_NOT");
        /// A scalar OR.
        const OR = bit("OR");
        /// A scalar XOR.
        const XOR = bit("XOR");
        /// Picks one of two scalars by `$scc`.
        const SELECT = bit("SELECT");
        /// A DS pair whose offsets count rows of 64 elements.
        const STRIDE_64 = bit("STRIDE_64");
        /// Moves data between LDS and other memory, past the registers.
        const LDS_DMA = bit("LDS_DMA");
        /// A buffer access whose `vaddr` starts with an index.
        const BUFFER_INDEX = bit("BUFFER_INDEX");
        /// A buffer access whose `vaddr` ends with an offset.
        const BUFFER_OFFSET = bit("BUFFER_OFFSET");
        /// A scalar access whose `sbase` is a buffer descriptor.
        const SCALAR_BUFFER = bit("SCALAR_BUFFER");
    }
}
