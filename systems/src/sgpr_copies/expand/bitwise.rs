//! Bitwise operations and selects, a dword at a time, and with the inversions that the vector unit lacks.

use smallvec::SmallVec;
use wavelift_components::target::{Feature, Opcode, opcode, reg_class};
use wavelift_components::{Operand, VirtualReg};

use super::super::classes::VGPR_32;
use super::super::fixup::{Fixup, Place, read};
use super::{Outcome, Scalar, constant};

const NOT: Opcode = opcode!("V_NOT_B32_e32");
const XOR: Opcode = opcode!("V_XOR_B32_e64");

#[derive(Clone, Copy)]
pub enum Bitwise {
    Plain(Opcode),
    /// `!(a op b)`
    Inverted(Opcode),
    /// `a op !b`
    SecondInverted(Opcode),
    /// `!(a ^ b)`
    Equivalence,
}

pub fn by_dwords(fixup: &mut Fixup, scalar: &Scalar, kind: Bitwise) -> Outcome {
    if fixup.class(scalar.result).bits() == 32 {
        one_dword(fixup, scalar.at, scalar.result, kind, &scalar.sources);
        return Ok(());
    }
    let mut split = |dword| -> Result<SmallVec<[_; 2]>, _> {
        scalar.sources.iter().map(|&source| fixup.dword(scalar.at, source, dword, None)).collect()
    };
    let [low, high] = [split(0)?, split(1)?].map(|sources| {
        let result = fixup.create_register(VGPR_32);
        one_dword(fixup, scalar.at, result, kind, &sources);
        read(result)
    });
    fixup.join(scalar, low, high);
    Ok(())
}

/// The first source in the lanes of `mask`, and the second in the others.
pub fn select(fixup: &mut Fixup, scalar: &Scalar, mask: Operand) -> Outcome {
    const SELECT: Opcode = opcode!("V_CNDMASK_B32_e64");
    let (at, [chosen, other]) = (scalar.at, [scalar.sources[0], scalar.sources[1]]);
    match (fixup.class(scalar.result).bits(), fixup.target.wave_size()) {
        (64, 64) => {
            fixup.vector_into(at, scalar.result, opcode!("V_CNDMASK_B64_PSEUDO"), &[other, chosen, mask])
        }
        // The 64-bit pseudo-instruction takes no 32-bit mask.
        (64, _) => {
            let mut select_dword = |dword| {
                let sources =
                    [fixup.dword(at, other, dword, None)?, fixup.dword(at, chosen, dword, None)?, mask];
                Ok::<_, &str>(fixup.vector(at, SELECT, &sources))
            };
            let (low, high) = (select_dword(0)?, select_dword(1)?);
            fixup.join(scalar, low, high);
        }
        _ => fixup.vector_into(at, scalar.result, SELECT, &[other, chosen, mask]),
    }
    Ok(())
}

fn one_dword(fixup: &mut Fixup, at: Place, result: VirtualReg, kind: Bitwise, sources: &[Operand]) {
    match kind {
        Bitwise::Plain(opcode) => fixup.vector_into(at, result, opcode, sources),
        Bitwise::Inverted(opcode) => {
            let plain = fixup.vector(at, opcode, sources);
            fixup.vector_into(at, result, NOT, &[plain]);
        }
        Bitwise::SecondInverted(opcode) => {
            let inverse = invert(fixup, at, sources[1]);
            fixup.vector_into(at, result, opcode, &[sources[0], inverse]);
        }
        Bitwise::Equivalence if fixup.target.has(Feature::DlInsts) => {
            fixup.vector_into(at, result, opcode!("V_XNOR_B32_e64"), sources);
        }
        Bitwise::Equivalence => {
            // Either source can take the inversion, and a scalar one takes it for less.
            let [first, second] = if fixup.holds_vector(sources[0]) { [1, 0] } else { [0, 1] };
            let inverse = invert(fixup, at, sources[first]);
            fixup.vector_into(at, result, XOR, &[inverse, sources[second]]);
        }
    }
}

/// The scalar form writes `$scc`, but so did the instruction that it helps to replace.
fn invert(fixup: &mut Fixup, at: Place, source: Operand) -> Operand {
    match source {
        Operand::Immediate(value) => constant((!(value as i32)).into()),
        _ if fixup.holds_vector(source) => fixup.vector(at, NOT, &[source]),
        _ => read(fixup.emit_value(at, reg_class!("sreg_32"), opcode!("S_NOT_B32"), [source])),
    }
}
