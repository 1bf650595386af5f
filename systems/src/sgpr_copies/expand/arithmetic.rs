//! Carries, absolute values and 64-bit products.

use wavelift_components::target::{Bank, Opcode, OperandName, opcode};
use wavelift_components::{Operand, VirtualReg};

use super::super::classes::VGPR_32;
use super::super::editor::{Editor, read, write};
use super::super::legalise::lay_out;
use super::{Outcome, Scalar, constant};

const SUBTRACT: Opcode = opcode!("V_SUB_U32_e32");
const ADD: Opcode = opcode!("V_ADD_U32_e32");
const MULTIPLY_LOW: Opcode = opcode!("V_MUL_LO_U32_e64");
const MULTIPLY_HIGH: Opcode = opcode!("V_MUL_HI_U32_e64");

/// Returns the carry out. Carries go through virtual registers, as `$vcc` may be in use.
pub fn with_carry(editor: &mut Editor, scalar: &Scalar, opcode: Opcode) -> Result<VirtualReg, &'static str> {
    let mut sources = scalar.sources.clone();
    if let Some(carry) = sources.get_mut(2) {
        *carry = editor.carry_as_mask(scalar.at, *carry);
    } else if opcode.operand_index(OperandName::Src2).is_some() {
        sources.push(read(editor.scc_as_mask(scalar.node)));
    }
    // The pseudo-instructions name their carry out, where the real ones write `$scc`.
    let class = editor.target.wave_mask_class();
    let carry = match scalar.opcode.def_count() {
        1 => editor.new_register(class),
        _ => editor
            .index
            .reg(scalar.node, 1)
            .filter(|&reg| editor.constrain(reg, class))
            .ok_or("its carry is no lane mask")?,
    };
    editor.emit_legal(scalar.at, opcode, lay_out(opcode, &[write(scalar.result), write(carry)], &sources));
    Ok(carry)
}

/// A 64-bit sum or difference. Its vector pseudo-instruction overwrites `$vcc`.
pub fn add_wide(editor: &mut Editor, scalar: &Scalar) -> Outcome {
    if !editor.is_vcc_in_use(scalar.node) {
        return editor.lower_directly(scalar, &[]);
    }
    let opcodes = match scalar.opcode == opcode!("S_ADD_U64_PSEUDO") {
        true => [opcode!("V_ADD_CO_U32_e64"), opcode!("V_ADDC_U32_e64")],
        false => [opcode!("V_SUB_CO_U32_e64"), opcode!("V_SUBB_U32_e64")],
    };
    let (mut dwords, mut carry) = ([constant(0); 2], None);
    for (dword, opcode) in (0..).zip(opcodes) {
        let sources = scalar.sources.iter().map(|&source| editor.dword(scalar.at, source, dword, None));
        let sources = sources.chain(carry.map(Ok)).collect::<Result<Vec<_>, _>>()?;
        let [sum, carry_out] =
            [VGPR_32, editor.target.wave_mask_class()].map(|class| editor.new_register(class));
        editor.emit_legal(scalar.at, opcode, lay_out(opcode, &[write(sum), write(carry_out)], &sources));
        (dwords[dword as usize], carry) = (read(sum), Some(read(carry_out)));
    }
    editor.join(scalar, dwords[0], dwords[1]);
    Ok(())
}

pub fn absolute(editor: &mut Editor, scalar: &Scalar) -> Outcome {
    write_absolute(editor, scalar, scalar.sources[0]);
    Ok(())
}

pub fn absolute_difference(editor: &mut Editor, scalar: &Scalar) -> Outcome {
    let difference = editor.vector(scalar.at, SUBTRACT, &scalar.sources);
    write_absolute(editor, scalar, difference);
    Ok(())
}

fn write_absolute(editor: &mut Editor, scalar: &Scalar, value: Operand) {
    let negated = editor.vector(scalar.at, SUBTRACT, &[constant(0), value]);
    editor.vector_into(scalar.at, scalar.result, opcode!("V_MAX_I32_e64"), &[value, negated]);
}

/// The same dword of both factors, second factor first.
fn factors(editor: &mut Editor, scalar: &Scalar, dword: u32) -> Result<[Operand; 2], &'static str> {
    let first = editor.dword(scalar.at, scalar.sources[0], dword, Some(Bank::Vgpr))?;
    Ok([editor.dword(scalar.at, scalar.sources[1], dword, Some(Bank::Vgpr))?, first])
}

/// Long multiplication, without the product of the high dwords, which lies beyond 64 bits.
pub fn multiply_wide(editor: &mut Editor, scalar: &Scalar) -> Outcome {
    let (at, lows, highs) = (scalar.at, factors(editor, scalar, 0)?, factors(editor, scalar, 1)?);
    let crossed =
        [[lows[0], highs[1]], [highs[0], lows[1]]].map(|pair| editor.vector(at, MULTIPLY_LOW, &pair));
    let carry = editor.vector(at, MULTIPLY_HIGH, &lows);
    let low = editor.vector(at, MULTIPLY_LOW, &lows);
    let sum = editor.vector(at, ADD, &crossed);
    let high = editor.vector(at, ADD, &[sum, carry]);
    editor.join(scalar, low, high);
    Ok(())
}

/// A product of factors that are known to be extended from 32 bits.
pub fn multiply_extended(editor: &mut Editor, scalar: &Scalar) -> Outcome {
    let is_signed = scalar.opcode == opcode!("S_MUL_I64_I32_PSEUDO");
    let lows = factors(editor, scalar, 0)?;
    let high =
        editor.vector(scalar.at, if is_signed { opcode!("V_MUL_HI_I32_e64") } else { MULTIPLY_HIGH }, &lows);
    let low = editor.vector(scalar.at, MULTIPLY_LOW, &lows);
    editor.join(scalar, low, high);
    Ok(())
}
