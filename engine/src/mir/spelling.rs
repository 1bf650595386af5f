//! How MIR spells flags, shared by the reader and the printer. Each table is in LLVM's printing order.

use wavelift_components::{InstructionFlags, RegisterFlags};

pub(super) const INSTRUCTION_FLAGS: [(&str, InstructionFlags); 21] = [
    ("frame-setup", InstructionFlags::FRAME_SETUP),
    ("frame-destroy", InstructionFlags::FRAME_DESTROY),
    ("nnan", InstructionFlags::NO_NANS),
    ("ninf", InstructionFlags::NO_INFINITIES),
    ("nsz", InstructionFlags::NO_SIGNED_ZEROS),
    ("arcp", InstructionFlags::ALLOW_RECIPROCAL),
    ("contract", InstructionFlags::CONTRACT),
    ("afn", InstructionFlags::APPROXIMATE_FUNCTIONS),
    ("reassoc", InstructionFlags::REASSOCIATE),
    ("nuw", InstructionFlags::NO_UNSIGNED_WRAP),
    ("nsw", InstructionFlags::NO_SIGNED_WRAP),
    ("exact", InstructionFlags::EXACT),
    ("nofpexcept", InstructionFlags::NO_FP_EXCEPTION),
    ("nomerge", InstructionFlags::NO_MERGE),
    ("unpredictable", InstructionFlags::UNPREDICTABLE),
    ("noconvergent", InstructionFlags::NO_CONVERGENT),
    ("nneg", InstructionFlags::NON_NEGATIVE),
    ("disjoint", InstructionFlags::DISJOINT),
    ("nusw", InstructionFlags::NO_UNSIGNED_SIGNED_WRAP),
    ("samesign", InstructionFlags::SAME_SIGN),
    ("inbounds", InstructionFlags::IN_BOUNDS),
];

/// The words that say whether an operand is implicit and whether it is written.
pub(super) const REGISTER_ROLES: [(&str, RegisterFlags); 3] = [
    ("implicit", RegisterFlags::IMPLICIT),
    ("implicit-def", RegisterFlags::IMPLICIT.union(RegisterFlags::DEF)),
    ("def", RegisterFlags::DEF),
];

pub(super) const REGISTER_FLAGS: [(&str, RegisterFlags); 7] = [
    ("internal", RegisterFlags::INTERNAL),
    ("dead", RegisterFlags::DEAD),
    ("killed", RegisterFlags::KILL),
    ("undef", RegisterFlags::UNDEF),
    ("early-clobber", RegisterFlags::EARLY_CLOBBER),
    ("renamable", RegisterFlags::RENAMABLE),
    ("debug-use", RegisterFlags::DEBUG),
];

/// The bits of inline assembly's second operand.
pub(super) const ASSEMBLY_PROPERTIES: [(&str, i64); 8] = [
    ("sideeffect", 1),
    ("mayload", 8),
    ("maystore", 16),
    ("isconvergent", 32),
    ("alignstack", 2),
    ("unwind", 64),
    ("attdialect", 0),
    ("inteldialect", 4),
];

/// Words that end the operands and begin the trailer.
pub(super) const TRAILER_WORDS: [&str; 9] = [
    "debug-location",
    "debug-instr-number",
    "mmra",
    "pcsections",
    "pre-instr-symbol",
    "post-instr-symbol",
    "heap-alloc-marker",
    "cfi-type",
    "deactivation-symbol",
];

/// Words that begin an operand which is carried along as text.
pub(super) const OPAQUE_OPERAND_WORDS: [&str; 18] = [
    "half",
    "bfloat",
    "float",
    "double",
    "fp128",
    "i1",
    "i8",
    "i16",
    "i32",
    "i64",
    "i128",
    "blockaddress",
    "intrinsic",
    "target-index",
    "liveout",
    "dbg-instr-ref",
    "lanemask",
    "shufflemask",
];

/// The value that `table` gives for `word`.
pub(super) fn look_up<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == word).map(|&(_, value)| value)
}
