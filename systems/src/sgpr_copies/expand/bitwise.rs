//! Bitwise operations and selects, a dword at a time, and with the inversions that the vector unit lacks.

use smallvec::SmallVec;
use wavelift_components::target::{Feature, Opcode, opcode, reg_class};
use wavelift_components::{Operand, VirtualReg};

use super::super::classes::VGPR_32;
use super::super::editor::{Editor, Place, read};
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

pub fn by_dwords(editor: &mut Editor, scalar: &Scalar, kind: Bitwise) -> Outcome {
    if editor.class(scalar.result).bits() == 32 {
        one_dword(editor, scalar.at, scalar.result, kind, &scalar.sources);
        return Ok(());
    }
    let mut split = |dword| -> Result<SmallVec<[_; 2]>, _> {
        scalar.sources.iter().map(|&source| editor.dword(scalar.at, source, dword, None)).collect()
    };
    let [low, high] = [split(0)?, split(1)?].map(|sources| {
        let result = editor.new_register(VGPR_32);
        one_dword(editor, scalar.at, result, kind, &sources);
        read(result)
    });
    editor.join(scalar, low, high);
    Ok(())
}

/// The first source in the lanes of `mask`, and the second in the others.
pub fn select(editor: &mut Editor, scalar: &Scalar, mask: Operand) -> Outcome {
    const SELECT: Opcode = opcode!("V_CNDMASK_B32_e64");
    let (at, [chosen, other]) = (scalar.at, [scalar.sources[0], scalar.sources[1]]);
    match (editor.class(scalar.result).bits(), editor.target.wave_size()) {
        (64, 64) => {
            editor.vector_into(at, scalar.result, opcode!("V_CNDMASK_B64_PSEUDO"), &[other, chosen, mask])
        }
        // The 64-bit pseudo-instruction takes no 32-bit mask.
        (64, _) => {
            let mut select_dword = |dword| {
                let sources =
                    [editor.dword(at, other, dword, None)?, editor.dword(at, chosen, dword, None)?, mask];
                Ok::<_, &str>(editor.vector(at, SELECT, &sources))
            };
            let (low, high) = (select_dword(0)?, select_dword(1)?);
            editor.join(scalar, low, high);
        }
        _ => editor.vector_into(at, scalar.result, SELECT, &[other, chosen, mask]),
    }
    Ok(())
}

fn one_dword(editor: &mut Editor, at: Place, result: VirtualReg, kind: Bitwise, sources: &[Operand]) {
    match kind {
        Bitwise::Plain(opcode) => editor.vector_into(at, result, opcode, sources),
        Bitwise::Inverted(opcode) => {
            let plain = editor.vector(at, opcode, sources);
            editor.vector_into(at, result, NOT, &[plain]);
        }
        Bitwise::SecondInverted(opcode) => {
            let inverse = invert(editor, at, sources[1]);
            editor.vector_into(at, result, opcode, &[sources[0], inverse]);
        }
        Bitwise::Equivalence if editor.target.has(Feature::DlInsts) => {
            editor.vector_into(at, result, opcode!("V_XNOR_B32_e64"), sources);
        }
        Bitwise::Equivalence => {
            // Either source can take the inversion, and a scalar one takes it for less.
            let [first, second] = if editor.holds_vector(sources[0]) { [1, 0] } else { [0, 1] };
            let inverse = invert(editor, at, sources[first]);
            editor.vector_into(at, result, XOR, &[inverse, sources[second]]);
        }
    }
}

/// The scalar form writes `$scc`, but so did the instruction that it helps to replace.
fn invert(editor: &mut Editor, at: Place, source: Operand) -> Operand {
    match source {
        Operand::Immediate(value) => constant((!(value as i32)).into()),
        _ if editor.holds_vector(source) => editor.vector(at, NOT, &[source]),
        _ => read(editor.emit_value(at, reg_class!("sreg_32"), opcode!("S_NOT_B32"), [source])),
    }
}
