//! Operations on the halves of a dword: by sub-register where VGPRs have halves, else by shifts and masks.

use wavelift_components::target::{Opcode, opcode};
use wavelift_components::{Operand, RegisterOperand};

use super::super::classes::VGPR_32;
use super::super::fixup::{Fixup, Place, write};
use super::super::true16::{HIGH, LOW, half};
use super::{Outcome, Scalar, constant};

const MOVE: Opcode = opcode!("V_MOV_B32_e32");
const SHIFT_RIGHT: Opcode = opcode!("V_LSHRREV_B32_e64");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

/// Puts a half of the first source below a half of the second.
pub fn pack(fixup: &mut Fixup, scalar: &Scalar, first: Half, second: Half) {
    let (at, result, [below, above]) = (scalar.at, scalar.result, [scalar.sources[0], scalar.sources[1]]);
    if fixup.is_true16() {
        let [below, above] =
            [(below, first), (above, second)].map(|(source, which)| in_half_vgpr(fixup, at, source, which));
        fixup.set_class(result, VGPR_32);
        fixup.emit(
            at,
            Opcode::REG_SEQUENCE,
            [write(result), below, Operand::SubRegIndex(LOW), above, Operand::SubRegIndex(HIGH)],
        );
        return;
    }
    let low = match first {
        Half::High => fixup.vector(at, SHIFT_RIGHT, &[constant(16), below]),
        Half::Low => {
            let mask = fixup.vector(at, MOVE, &[constant(0xffff)]);
            if second == Half::High {
                return fixup.vector_into(at, result, opcode!("V_BFI_B32_e64"), &[mask, below, above]);
            }
            fixup.vector(at, opcode!("V_AND_B32_e64"), &[mask, below])
        }
    };
    match second {
        Half::Low => fixup.vector_into(at, result, opcode!("V_LSHL_OR_B32_e64"), &[above, constant(16), low]),
        Half::High => {
            let mask = fixup.vector(at, MOVE, &[constant(0xffff_0000)]);
            fixup.vector_into(at, result, opcode!("V_AND_OR_B32_e64"), &[above, mask, low]);
        }
    }
}

fn in_half_vgpr(fixup: &mut Fixup, at: Place, source: Operand, which: Half) -> Operand {
    let source = if fixup.holds_vector(source) { source } else { fixup.vector(at, MOVE, &[source]) };
    let register: RegisterOperand = source.register().expect("the source is in a VGPR");
    match which {
        Half::Low => fixup.with_width(at, register, 16).into(),
        Half::High => half(fixup.with_width(at, register, 32), HIGH).into(),
    }
}

pub fn convert_high_half(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let convert = fixup.target.valu_form(scalar.opcode).ok_or("it has no vector form")?;
    let high = match fixup.is_true16() {
        true => in_half_vgpr(fixup, scalar.at, scalar.sources[0], Half::High),
        false => fixup.vector(scalar.at, SHIFT_RIGHT, &[constant(16), scalar.sources[0]]),
    };
    fixup.vector_into(scalar.with_flags(fixup), scalar.result, convert, &[high]);
    Ok(())
}
