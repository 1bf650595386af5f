//! Which description an instruction has. One that matches none is pinned, and nothing is assumed of it.

use wavelift_components::target::{Opcode, OpcodeFlags, OperandType, PhysReg, Release};
use wavelift_components::{Operand, RegisterOperand};

/// Of the opcodes that go by the name of `named`, the one that takes these operands. The layout of `release` goes
/// first, but a fork may have that of the release before or after.
#[inline]
pub(super) fn described(named: Opcode, release: Release, operands: &[Operand]) -> Option<Opcode> {
    if named.is_in(release) && takes(named, operands) {
        return Some(named);
    }
    named.layouts().filter(|&layout| takes(layout, operands)).min_by_key(|layout| !layout.is_in(release))
}

/// Passes rely on an opcode's operands being there, as llc does.
#[inline]
fn takes(opcode: Opcode, operands: &[Operand]) -> bool {
    let is_implicit = |operand: &Operand| operand.register().is_some_and(|register| register.is_implicit());
    let (explicit, implicit) = operands.split_at(operands.iter().take_while(|it| !is_implicit(it)).count());
    let (flags, declared) = (opcode.flags(), opcode.operand_count());
    // A call's mask counts as explicit.
    if explicit.len() < declared
        || explicit.len() > declared && !flags.intersects(OpcodeFlags::VARIADIC | OpcodeFlags::CALL)
    {
        return false;
    }
    let is_as_declared = |(index, operand): (usize, &Operand)| match operand {
        Operand::Register(register) => {
            register.is_def() == (index < opcode.def_count())
                && opcode.operand_type(index) != OperandType::IMMEDIATE
        }
        Operand::Immediate(_) => {
            // Instruction selection leaves a constant carry in scalar pseudos.
            let needs_register =
                opcode.operand_type(index) == OperandType::REGISTER && !flags.contains(OpcodeFlags::SALU);
            index >= opcode.def_count() && !needs_register
        }
        _ => index >= opcode.def_count(),
    };
    let is_there = |reg: PhysReg, is_def: bool| {
        let is_it = |register: RegisterOperand| {
            let named = register.physical_reg();
            register.is_def() == is_def
                && (named == Some(reg) || reg == PhysReg::VCC && named == Some(PhysReg::VCC_LO))
        };
        implicit.iter().filter_map(Operand::register).any(is_it)
    };
    explicit[..declared].iter().enumerate().all(is_as_declared)
        && (flags.contains(OpcodeFlags::CALL)
            || opcode.implicit_defs().all(|reg| is_there(reg, true))
                && opcode.implicit_uses().all(|reg| is_there(reg, false)))
}

/// The opcode that stands in for `name`. Nothing may be put behind a terminator, so any sign of one counts.
pub(super) fn stand_in(name: &str, operands: &[Operand], previous: Option<Opcode>) -> Opcode {
    let is_terminator =
        |opcode: Option<Opcode>| opcode.is_some_and(|it| it.flags().contains(OpcodeFlags::TERMINATOR));
    let is_branch = operands.iter().any(|operand| operand.block().is_some());
    match is_terminator(Opcode::named(name))
        || is_terminator(previous)
        || is_branch
        || name.ends_with("_term")
    {
        true => Opcode::UNKNOWN_TERMINATOR,
        false => Opcode::UNKNOWN,
    }
}
