//! Carries, absolute values and 64-bit products.

use wavelift_components::target::{Bank, Opcode, OperandName, opcode};
use wavelift_components::{Operand, VirtualReg};

use super::super::classes::VGPR_32;
use super::super::fixup::{Fixup, read, write};
use super::super::legalise::lay_out;
use super::{Outcome, Scalar, constant};

const SUBTRACT: Opcode = opcode!("V_SUB_U32_e32");
const ADD: Opcode = opcode!("V_ADD_U32_e32");
const MULTIPLY_LOW: Opcode = opcode!("V_MUL_LO_U32_e64");
const MULTIPLY_HIGH: Opcode = opcode!("V_MUL_HI_U32_e64");

/// Returns the carry out. Carries go through virtual registers, as `$vcc` may be in use.
pub fn with_carry(fixup: &mut Fixup, scalar: &Scalar, opcode: Opcode) -> Result<VirtualReg, &'static str> {
    let mut sources = scalar.sources.clone();
    if let Some(carry) = sources.get_mut(2) {
        *carry = fixup.carry_as_mask(scalar.at, *carry);
    } else if opcode.operand_index(OperandName::Src2).is_some() {
        sources.push(read(fixup.scc_as_mask(scalar.instruction)));
    }
    // The pseudo-instructions name their carry out, where the real ones write `$scc`.
    let class = fixup.target.wave_mask_class();
    let carry = match scalar.opcode.def_count() {
        1 => fixup.create_register(class),
        _ => fixup
            .reg(scalar.instruction, 1)
            .filter(|&reg| fixup.constrain(reg, class))
            .ok_or("its carry is no lane mask")?,
    };
    fixup.emit_legal(scalar.at, opcode, lay_out(opcode, &[write(scalar.result), write(carry)], &sources));
    Ok(carry)
}

/// A 64-bit sum or difference. Its vector pseudo-instruction overwrites `$vcc`.
pub fn add_wide(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    if !fixup.is_vcc_in_use(scalar.instruction) {
        return fixup.lower_directly(scalar, &[]);
    }
    let opcodes = match scalar.opcode == opcode!("S_ADD_U64_PSEUDO") {
        true => [opcode!("V_ADD_CO_U32_e64"), opcode!("V_ADDC_U32_e64")],
        false => [opcode!("V_SUB_CO_U32_e64"), opcode!("V_SUBB_U32_e64")],
    };
    let (mut dwords, mut carry) = ([constant(0); 2], None);
    for (dword, opcode) in (0..).zip(opcodes) {
        let sources = scalar.sources.iter().map(|&source| fixup.dword(scalar.at, source, dword, None));
        let sources = sources.chain(carry.map(Ok)).collect::<Result<Vec<_>, _>>()?;
        let [sum, carry_out] =
            [VGPR_32, fixup.target.wave_mask_class()].map(|class| fixup.create_register(class));
        fixup.emit_legal(scalar.at, opcode, lay_out(opcode, &[write(sum), write(carry_out)], &sources));
        (dwords[dword as usize], carry) = (read(sum), Some(read(carry_out)));
    }
    fixup.join(scalar, dwords[0], dwords[1]);
    Ok(())
}

pub fn absolute(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    write_absolute(fixup, scalar, scalar.sources[0]);
    Ok(())
}

pub fn absolute_difference(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let difference = fixup.vector(scalar.at, SUBTRACT, &scalar.sources);
    write_absolute(fixup, scalar, difference);
    Ok(())
}

fn write_absolute(fixup: &mut Fixup, scalar: &Scalar, value: Operand) {
    let negated = fixup.vector(scalar.at, SUBTRACT, &[constant(0), value]);
    fixup.vector_into(scalar.at, scalar.result, opcode!("V_MAX_I32_e64"), &[value, negated]);
}

/// The same dword of both factors, second factor first.
fn factors(fixup: &mut Fixup, scalar: &Scalar, dword: u32) -> Result<[Operand; 2], &'static str> {
    let first = fixup.dword(scalar.at, scalar.sources[0], dword, Some(Bank::Vgpr))?;
    Ok([fixup.dword(scalar.at, scalar.sources[1], dword, Some(Bank::Vgpr))?, first])
}

/// Long multiplication, without the product of the high dwords, which lies beyond 64 bits.
pub fn multiply_wide(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let (at, lows, highs) = (scalar.at, factors(fixup, scalar, 0)?, factors(fixup, scalar, 1)?);
    let crossed =
        [[lows[0], highs[1]], [highs[0], lows[1]]].map(|pair| fixup.vector(at, MULTIPLY_LOW, &pair));
    let carry = fixup.vector(at, MULTIPLY_HIGH, &lows);
    let low = fixup.vector(at, MULTIPLY_LOW, &lows);
    let sum = fixup.vector(at, ADD, &crossed);
    let high = fixup.vector(at, ADD, &[sum, carry]);
    fixup.join(scalar, low, high);
    Ok(())
}

/// A product of factors that are known to be extended from 32 bits.
pub fn multiply_extended(fixup: &mut Fixup, scalar: &Scalar) -> Outcome {
    let is_signed = scalar.opcode == opcode!("S_MUL_I64_I32_PSEUDO");
    let lows = factors(fixup, scalar, 0)?;
    let high =
        fixup.vector(scalar.at, if is_signed { opcode!("V_MUL_HI_I32_e64") } else { MULTIPLY_HIGH }, &lows);
    let low = fixup.vector(scalar.at, MULTIPLY_LOW, &lows);
    fixup.join(scalar, low, high);
    Ok(())
}
