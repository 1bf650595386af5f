//! Bit fields, bit counts and reversal.

use wavelift_components::Operand;
use wavelift_components::target::{Opcode, opcode};

use super::super::classes::dwords;
use super::super::fixup::Fixup;
use super::{Outcome, Scalar, constant};

/// The offset and width that the scalar unit takes from one operand, which must be a constant.
fn field(fixup: &Fixup, scalar: &Scalar, bits: i64) -> Result<(i64, i64), &'static str> {
    let packed = scalar.sources[1];
    let packed = packed.register().map_or(Some(packed), |register| fixup.constant_in(register));
    let packed =
        packed.and_then(|packed| packed.immediate()).ok_or("its offset and width are not constants")?;
    Ok((packed & (bits - 1), packed >> 16 & 0x7f))
}

pub fn extract(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let (offset, width) = field(fixup, scalar, 32)?;
    let (extract, shift) = match scalar.opcode == opcode!("S_BFE_I32") {
        true => (opcode!("V_BFE_I32_e64"), opcode!("V_ASHRREV_I32_e64")),
        false => (opcode!("V_BFE_U32_e64"), opcode!("V_LSHRREV_B32_e64")),
    };
    let (at, value) = (scalar.with_flags(fixup), scalar.sources[0]);
    // The vector form has only five bits for the width.
    match width {
        ..32 => fixup.vector_into(at, scalar.result, extract, &[value, constant(offset), constant(width)]),
        _ => fixup.vector_into(at, scalar.result, shift, &[constant(offset), value]),
    }
    Ok(())
}

pub fn extract_wide(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let (offset, width) = field(fixup, scalar, 64)?;
    let (at, value, is_signed) = (scalar.at, scalar.sources[0], scalar.opcode == opcode!("S_BFE_I64"));
    let low = value.register().and_then(|register| dwords(register, 0, 1)).map(Operand::from);
    match (low, offset, width) {
        (_, _, 0) => fixup.vector_into(at, scalar.result, opcode!("V_MOV_B64_PSEUDO"), &[constant(0)]),
        (Some(low), 0, 32) if is_signed => extend_sign(fixup, scalar, opcode!("V_ASHRREV_I32_e64"), low),
        (Some(low), 0, ..32) if is_signed => {
            let low = fixup.vector(at, opcode!("V_BFE_I32_e64"), &[low, constant(0), constant(width)]);
            extend_sign(fixup, scalar, opcode!("V_ASHRREV_I32_e32"), low);
        }
        _ => {
            let above = (64 - offset - width).max(0);
            let topmost = fixup.vector(at, opcode!("V_LSHLREV_B64_e64"), &[constant(above), value]);
            let shift = if is_signed { opcode!("V_ASHRREV_I64_e64") } else { opcode!("V_LSHRREV_B64_e64") };
            fixup.vector_into(at, scalar.result, shift, &[constant(above + offset), topmost]);
        }
    }
    Ok(())
}

fn extend_sign(fixup: &mut Fixup, scalar: &Scalar, shift: Opcode, low: Operand) {
    let high = fixup.vector(scalar.at, shift, &[constant(31), low]);
    fixup.join(scalar, low, high);
}

pub fn count_ones(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    const COUNT_AND_ADD: Opcode = opcode!("V_BCNT_U32_B32_e64");
    let [low, high] = fixup.dwords_of_source(scalar)?;
    let in_low = fixup.vector(scalar.at, COUNT_AND_ADD, &[low, constant(0)]);
    fixup.vector_into(scalar.at, scalar.result, COUNT_AND_ADD, &[high, in_low]);
    Ok(())
}

/// Leading or trailing zeros. A dword without ones counts as -1, which a saturating addition keeps.
pub fn count_zeros(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let is_leading = scalar.opcode == opcode!("S_FLBIT_I32_B64");
    let count = if is_leading { opcode!("V_FFBH_U32_e32") } else { opcode!("V_FFBL_B32_e32") };
    let [low, high] = fixup.dwords_of_source(scalar)?.map(|dword| fixup.vector(scalar.at, count, &[dword]));
    let (near, far) = if is_leading { (high, low) } else { (low, high) };
    let saturate = constant(1);
    let far = fixup.vector(scalar.at, opcode!("V_ADD_U32_e64"), &[far, constant(32), saturate]);
    fixup.vector_into(scalar.at, scalar.result, opcode!("V_MIN_U32_e64"), &[far, near]);
    Ok(())
}

pub fn reverse(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let reverse = opcode!("V_BFREV_B32_e32");
    let [low, high] = fixup.dwords_of_source(scalar)?.map(|dword| fixup.vector(scalar.at, reverse, &[dword]));
    fixup.join(scalar, high, low);
    Ok(())
}
