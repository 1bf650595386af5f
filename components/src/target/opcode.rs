//! Opcodes, and what is true of them on every GPU.

use super::data::{Column, Lists, Maps, named_id};
use super::{Bank, OpcodeFlags, OpcodeRoles, OperandName, OperandType, PhysReg, Release};
use crate::opcode;

const SHAPE: Column<2> = Column::named("opcode.shape");
const RELEASES: Column<1> = Column::named("opcode.releases");
const FLAGS: Column<8> = Column::named("shape.flags");
const ROLES: Column<4> = Column::named("shape.roles");
const ACCESS_BYTES: Column<1> = Column::named("shape.access_bytes");
const DEF_COUNT: Column<1> = Column::named("shape.def_count");
const LAYOUT: Column<2> = Column::named("shape.layout");
const OPERANDS: Lists<8> = Lists::named("shape.operands");
const IMPLICIT_DEFS: Lists<2> = Lists::named("shape.implicit_defs");
const IMPLICIT_USES: Lists<2> = Lists::named("shape.implicit_uses");
const NAMED_INDEX: Column<1> = Column::named("layout.index");
const NO_INDEX: u8 = u8::MAX;

/// An opcode: target-independent, generic, pseudo or a real encoding.
///
/// Where releases give one name different operands, each [layout](Self::layouts) is an opcode of its own. The
/// name finds LLVM 22's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(pub u16);

named_id!(Opcode, "opcode");

macro_rules! opcode_constants {
    ($($name:ident)*) => {$(
        #[doc = concat!("The target-independent `", stringify!($name), "`.")]
        pub const $name: Self = opcode!(stringify!($name));
    )*};
}

/// What the descriptor says of one explicit operand.
pub(super) struct OperandFacts {
    kind: OperandType,
    tied_to: u8,
    early_clobber: bool,
    pub class_row: usize,
}

impl Opcode {
    opcode_constants! {
        PHI INLINEASM INLINEASM_BR KILL EXTRACT_SUBREG INSERT_SUBREG IMPLICIT_DEF SUBREG_TO_REG
        DBG_VALUE DBG_VALUE_LIST DBG_INSTR_REF DBG_PHI DBG_LABEL REG_SEQUENCE COPY BUNDLE
        LIFETIME_START LIFETIME_END
    }

    /// Stands in for an instruction that matches no description. The first operand after its results is its name.
    pub const UNKNOWN: Self = opcode!("(unknown)");
    /// The same, for one that may end its block.
    pub const UNKNOWN_TERMINATOR: Self = opcode!("(unknown-terminator)");

    /// Whether this stands in for an instruction that matches no description.
    #[inline]
    pub const fn is_unknown(self) -> bool {
        matches!(self, Self::UNKNOWN | Self::UNKNOWN_TERMINATOR)
    }

    /// Whether `release` has the opcode in this layout.
    #[inline]
    pub const fn is_in(self, release: Release) -> bool {
        release.is_in(RELEASES.get(self.index()))
    }

    /// This opcode, and those after it that have its name.
    pub fn layouts(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |opcode| opcode.form(const { Maps::named("form.next_layout") }))
    }

    /// The opcode's properties. An instruction may add to them, as inline assembly does.
    #[inline]
    pub const fn flags(self) -> OpcodeFlags {
        OpcodeFlags::from_bits_retain(FLAGS.get(self.shape()))
    }

    /// What it does, where the flags do not say.
    #[inline]
    pub const fn roles(self) -> OpcodeRoles {
        OpcodeRoles::from_bits_retain(ROLES.get(self.shape()))
    }

    /// The most bytes that a lane touches at its address, or at each of a DS pair's two. `None` unless the
    /// address follows from the explicit operands alone, as it does not with `addtid`, blocks or LDS DMA.
    #[inline]
    pub const fn access_bytes(self) -> Option<u32> {
        match ACCESS_BYTES.get(self.shape()) {
            0 => None,
            bytes => Some(bytes as u32),
        }
    }

    /// How many explicit operands are definitions. They come first.
    #[inline]
    pub const fn def_count(self) -> usize {
        DEF_COUNT.get(self.shape()) as usize
    }

    /// How many explicit operands there are, or the least if the opcode is `VARIADIC`.
    #[inline]
    pub const fn operand_count(self) -> usize {
        OPERANDS.row(self.shape()).len()
    }

    /// The registers always written. `VCC` stands here for `VCC_LO` in wave32.
    #[inline]
    pub fn implicit_defs(self) -> impl ExactSizeIterator<Item = PhysReg> + Clone {
        IMPLICIT_DEFS.row(self.shape()).iter().map(PhysReg)
    }

    /// The registers always read. `VCC` stands here for `VCC_LO` in wave32.
    #[inline]
    pub fn implicit_uses(self) -> impl ExactSizeIterator<Item = PhysReg> + Clone {
        IMPLICIT_USES.row(self.shape()).iter().map(PhysReg)
    }

    /// The operand that must share this one's register: a use's definition, or a definition's use.
    #[inline]
    pub fn tied_to(self, operand: usize) -> Option<usize> {
        Some(self.operand(operand)?.tied_to).filter(|&other| other != NO_INDEX).map(usize::from)
    }

    /// Whether this definition is written before the uses are read.
    #[inline]
    pub fn is_early_clobber(self, operand: usize) -> bool {
        self.operand(operand).is_some_and(|facts| facts.early_clobber)
    }

    /// What an operand may hold; [`OperandType::UNKNOWN`] past the declared operands.
    #[inline]
    pub fn operand_type(self, operand: usize) -> OperandType {
        self.operand(operand).map_or(OperandType::UNKNOWN, |facts| facts.kind)
    }

    /// Where a named operand stands among the explicit ones, definitions included.
    #[inline]
    pub const fn operand_index(self, name: OperandName) -> Option<usize> {
        match NAMED_INDEX.get(LAYOUT.get(self.shape()) as usize * OperandName::COUNT + name as usize) {
            NO_INDEX => None,
            index => Some(index as usize),
        }
    }

    /// The `_e64` form of an `_e32` opcode.
    pub fn vop3_form(self) -> Option<Self> {
        self.form(const { Maps::named("form.vop3") })
    }

    /// The `_e32` form of an `_e64` opcode. A GPU may lack it: ask `Target::supports`.
    pub fn vop32_form(self) -> Option<Self> {
        self.form(const { Maps::named("form.vop32") })
    }

    /// The twin that takes the first two sources the other way round, as `V_SUBREV` is to `V_SUB`.
    /// A `COMMUTABLE` opcode without a twin is its own. A GPU may lack the twin.
    pub fn commuted(self) -> Option<Self> {
        self.form(const { Maps::named("form.reversed") })
            .or_else(|| self.form(const { Maps::named("form.original") }))
    }

    /// The form of a global or scratch access that has its `saddr` in VGPRs instead.
    pub fn vaddr_form(self) -> Option<Self> {
        self.form(const { Maps::named("form.global_vaddr") })
            .or_else(|| self.form(const { Maps::named("form.scratch_vaddr") }))
    }

    /// The form of an MFMA whose accumulator and result lie in `bank`, with the operands that it has in
    /// `release`. `None` if it has only one form. A GPU may lack the other.
    pub fn with_accumulator_in(self, bank: Bank, release: Release) -> Option<Self> {
        let own = Self::named(self.name())?;
        let in_agprs = own.form(const { Maps::named("form.agpr_accumulator") }).filter(|&form| form != own);
        let in_vgprs = own.form(const { Maps::named("form.vgpr_accumulator") });
        let form = match bank {
            Bank::Agpr => in_agprs.or(in_vgprs.map(|_| own)),
            _ => in_vgprs.or(in_agprs.map(|_| own)),
        };
        form?.layouts().find(|layout| layout.is_in(release))
    }

    fn form(self, relation: Maps) -> Option<Self> {
        relation.get(0, self.0).map(Self)
    }

    #[inline]
    const fn shape(self) -> usize {
        SHAPE.get(self.index()) as usize
    }

    #[inline]
    pub(super) fn operand(self, index: usize) -> Option<OperandFacts> {
        let operands = OPERANDS.row(self.shape());
        let packed = (index < operands.len()).then(|| operands.get(index))?;
        let [kind, tied_to, early_clobber, ..] = packed.to_le_bytes();
        Some(OperandFacts {
            kind: OperandType(kind),
            tied_to,
            early_clobber: early_clobber != 0,
            class_row: (packed >> 32) as usize,
        })
    }
}

/// The [`Opcode`](crate::target::Opcode) of this name, found at compile time. A misspelling fails the build.
#[macro_export]
macro_rules! opcode {
    ($name:expr) => {
        const { $crate::target::Opcode::named($name).expect(concat!("unknown opcode ", $name)) }
    };
}
