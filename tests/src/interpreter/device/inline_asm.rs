//! Assembles inline assembly, as far as it is plain arithmetic on dwords.

use super::Stop;
use super::arithmetic::Computation;
use super::code::Action;
use super::listing::{Instruction, Operand, leading_number};
use super::wave::Register;

pub fn decode(it: &Instruction) -> Option<Action> {
    let Operand::Other(text) = it.operands.first()? else { return None };
    let text = text.replace("\\0A", "\n").replace("\\09", " ");
    let mut computations = Vec::new();
    for line in text.lines().filter_map(|line| line.split(';').next()).map(str::trim) {
        let (mnemonic, operands) = line.split_once(' ').unwrap_or((line, ""));
        if ["", "s_nop", "s_waitcnt"].contains(&mnemonic) {
            continue;
        }
        let operands =
            operands.split(',').map(|word| operand(it, word.trim())).collect::<Option<Vec<_>>>()?;
        let (&result, sources) = operands.split_first()?;
        let is_scalar = mnemonic.starts_with("s_");
        if result.is_vector() == is_scalar || is_scalar && sources.iter().any(|source| source.is_vector()) {
            return Some(Action::Stop(Stop::Fault(format!("`{line}` gets a register of the wrong kind"))));
        }
        computations.push(Computation::simple(&mnemonic.to_uppercase(), result, sources)?);
    }
    Some(Action::Sequence(computations))
}

fn operand(it: &Instruction, word: &str) -> Option<Register> {
    let register = match word.split_at_checked(1)? {
        // The operand stands behind its flags, which are printed as `$1:[reguse:VGPR_32]`.
        ("$", number) => {
            let number = number.parse().ok()?;
            let is_flags = |operand: &Operand| matches!(operand, Operand::Other(text) if text.strip_prefix('$').and_then(leading_number) == Some(number));
            it.source(it.operands.iter().skip(1).position(is_flags)? + 2)?
        }
        (bank @ ("v" | "s" | "a"), number) => Register::named(&format!("{bank}gpr{number}"))?,
        _ => Register::Constant(
            word.strip_prefix("0x").map_or(word.parse(), |hex| i64::from_str_radix(hex, 16)).ok()?,
        ),
    };
    matches!(
        register,
        Register::Constant(_) | Register::Scalar { dwords: 1, .. } | Register::Vector { dwords: 1, .. }
    )
    .then_some(register)
}
