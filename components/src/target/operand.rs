//! The names and types of explicit operands.

use super::data::named_enum;

named_enum! {
    /// The name of an operand in LLVM's instruction definitions.
    OperandName in "operand_name":
    A16 = "a16", Abid = "abid", Addr = "addr", BankMask = "bank_mask", Bitop3 = "bitop3", Blgp = "blgp",
    BoundCtrl = "bound_ctrl", ByteSel = "byte_sel", Cbsz = "cbsz", Clamp = "clamp", Compr = "compr",
    Cpol = "cpol", D16 = "d16", Da = "da", Data = "data", Data0 = "data0", Data1 = "data1", Dim = "dim",
    Dmask = "dmask", DppCtrl = "dpp_ctrl", DstSel = "dst_sel", DstUnused = "dst_unused", En = "en",
    Format = "format", Gds = "gds", Idx = "idx", Imm = "imm", Lwe = "lwe", NegHi = "neg_hi",
    NegLo = "neg_lo", Offset = "offset", Offset0 = "offset0", Offset1 = "offset1", Old = "old",
    Omod = "omod", OpSel = "op_sel", OpSelHi = "op_sel_hi", R128 = "r128", RowMask = "row_mask",
    Rsrc = "rsrc", Saddr = "saddr", Samp = "samp", Sbase = "sbase", ScaleSrc0 = "scale_src0",
    ScaleSrc1 = "scale_src1", Sdata = "sdata", Sdst = "sdst", Simm16 = "simm16", Soffset = "soffset",
    Src = "src", Src0 = "src0", Src0Modifiers = "src0_modifiers", Src0Sel = "src0_sel", Src1 = "src1",
    Src1Modifiers = "src1_modifiers", Src1Sel = "src1_sel", Src2 = "src2", Src2Modifiers = "src2_modifiers",
    Src3 = "src3", Srsrc = "srsrc", Ssamp = "ssamp", Swz = "swz", Tfe = "tfe", Tgt = "tgt", Unorm = "unorm",
    Vaddr = "vaddr", Vaddr0 = "vaddr0", Vaddr1 = "vaddr1", Vaddr2 = "vaddr2", Vaddr3 = "vaddr3",
    Vaddr4 = "vaddr4", Vaddr5 = "vaddr5", Vaddr6 = "vaddr6", Vaddr7 = "vaddr7", Vaddr8 = "vaddr8",
    Vaddr9 = "vaddr9", Vaddr10 = "vaddr10", Vaddr11 = "vaddr11", Val = "val", Vdata = "vdata",
    Vdst = "vdst", VdstIn = "vdst_in", Vm = "vm",
}

/// What an explicit operand may hold: LLVM's `MCOperandInfo::OperandType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperandType(pub u8);

/// Which constants a source takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Constants {
    Any,
    Inline,
    Literal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Integer,
    Float,
    Bfloat,
}

/// How a source reads a constant: as `count` elements of `bits` each.
#[derive(Clone, Copy)]
struct Source {
    constants: Constants,
    format: Format,
    bits: u8,
    count: u8,
}

const fn int(constants: Constants, bits: u8, count: u8) -> Source {
    Source { constants, format: Format::Integer, bits, count }
}

const fn float(constants: Constants, bits: u8, count: u8) -> Source {
    Source { constants, format: Format::Float, bits, count }
}

const fn bfloat(constants: Constants, count: u8) -> Source {
    Source { constants, format: Format::Bfloat, bits: 16, count }
}

/// The inline constants beside small integers: 0.5, 1, 2 and 4 with either sign, and last 1/(2π).
const HALVES: [u64; 5] = [0x3800, 0x3c00, 0x4000, 0x4400, 0x3118];
const BFLOATS: [u64; 5] = [0x3f00, 0x3f80, 0x4000, 0x4080, 0x3e22];
const SINGLES: [u64; 5] = [0x3f00_0000, 0x3f80_0000, 0x4000_0000, 0x4080_0000, 0x3e22_f983];
const DOUBLES: [u64; 5] = [0x3fe0 << 48, 0x3ff0 << 48, 0x4000 << 48, 0x4010 << 48, 0x3fc4_5f30_6dc9_c882];

/// AMDGPU's own operand types are private to LLVM. They are numbered from here, in this order.
const FIRST_SOURCE: u8 = 13;
const SOURCES: [Source; 32] = {
    use Constants::{Any, Inline, Literal};
    [
        int(Any, 32, 1),
        int(Any, 64, 1),
        int(Any, 16, 1),
        float(Any, 32, 1),
        float(Any, 64, 1),
        bfloat(Any, 1),
        float(Any, 16, 1),
        bfloat(Any, 2),
        float(Any, 16, 2),
        float(Any, 16, 2), // one value for both halves
        int(Any, 16, 2),
        float(Literal, 16, 2),
        int(Any, 32, 2),
        float(Any, 32, 2),
        int(Inline, 16, 1),
        int(Inline, 32, 1),
        int(Inline, 64, 1),
        bfloat(Inline, 1),
        float(Inline, 16, 1),
        float(Inline, 32, 1),
        float(Inline, 64, 1),
        int(Inline, 16, 2),
        bfloat(Inline, 2),
        float(Inline, 16, 2),
        int(Inline, 32, 1),    // a barrier's number
        float(Literal, 32, 1), // this and the next two: the constant of FMAMK and the like
        float(Literal, 16, 1),
        float(Literal, 64, 1),
        int(Inline, 32, 1), // this and the next two: an MFMA's accumulator
        float(Inline, 32, 1),
        float(Inline, 64, 1),
        int(Inline, 32, 2), // AV_MOV_B64_IMM_PSEUDO
    ]
};

impl OperandType {
    /// Anything.
    pub const UNKNOWN: Self = Self(0);
    /// An immediate field of the encoding.
    pub const IMMEDIATE: Self = Self(1);
    /// A register, never a constant.
    pub const REGISTER: Self = Self(2);
    /// A branch target.
    pub const PC_RELATIVE: Self = Self(4);
    /// The `neg`, `abs` and `op_sel` bits of a source.
    pub const INPUT_MODIFIERS: Self = Self(FIRST_SOURCE + SOURCES.len() as u8);

    fn source(self) -> Option<Source> {
        SOURCES.get(usize::from(self.0.checked_sub(FIRST_SOURCE)?)).copied()
    }

    /// Whether this is a source that takes a constant of some kind.
    pub fn is_source(self) -> bool {
        self.source().is_some()
    }

    /// Whether the operand takes an inline constant.
    pub fn takes_inline_constant(self) -> bool {
        self.source().is_some_and(|source| source.constants != Constants::Literal)
    }

    /// Whether `value` is encoded here without a literal.
    pub fn is_inline_constant(self, value: i64) -> bool {
        let Some(source) = self.source().filter(|_| self.takes_inline_constant()) else { return false };
        let is_small = |value: i64| (-16..=64).contains(&value);
        let is_float = |pattern: u64, bits: u32, floats: [u64; 5]| {
            floats.contains(&pattern) || floats[..4].contains(&(pattern ^ 1 << (bits - 1)))
        };
        let (dword, halves) =
            (u64::from(value as u32), if source.format == Format::Bfloat { BFLOATS } else { HALVES });
        match (source.bits, source.count, source.format) {
            (64, ..) => is_small(value) || is_float(value as u64, 64, DOUBLES),
            (16, 1, Format::Integer) => is_small(value),
            (16, 1, _) => {
                (-0x8000..=0xffff).contains(&value)
                    && (is_small((value as i16).into()) || is_float(dword & 0xffff, 16, halves))
            }
            (16, _, Format::Float | Format::Bfloat) => {
                is_small((value as i32).into()) || is_float(dword, 16, halves)
            }
            _ => is_small((value as i32).into()) || is_float(dword, 32, SINGLES),
        }
    }

    /// Whether the operand takes a literal. In a VOP3 opcode it also needs `Feature::Vop3Literal`.
    pub fn takes_literal(self) -> bool {
        self.source().is_some_and(|source| source.constants != Constants::Inline)
    }

    /// Whether this is the constant that follows an opcode like `V_FMAMK_F32`, never a register.
    pub fn is_mandatory_literal(self) -> bool {
        self.source().is_some_and(|source| source.constants == Constants::Literal && source.count == 1)
    }

    /// Whether a constant here is read as floating point.
    pub fn is_float(self) -> bool {
        self.source().is_some_and(|source| source.format != Format::Integer)
    }

    /// The width of a source's value.
    pub fn bits(self) -> Option<u32> {
        self.source().map(|source| u32::from(source.bits * source.count))
    }
}
