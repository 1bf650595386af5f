//! Reads machine functions as llc prints them between passes.
//!
//! This form, unlike a MIR file, comes from the very run that emits the assembly. Implicit operands are
//! dropped: the hardware knows only those that belong to the opcode.

use wavelift::components::target::{Opcode, OperandName};

use super::wave::Register;

pub struct Function<'a> {
    pub name: &'a str,
    /// Each block's number, and the index of its first instruction.
    pub blocks: Vec<(u32, usize)>,
    /// The members of a bundle stand in its place.
    pub instructions: Vec<Instruction<'a>>,
}

#[derive(Clone)]
pub struct Instruction<'a> {
    pub text: &'a str,
    pub name: &'a str,
    /// The explicit operands, results first.
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Register(Register),
    Immediate(i64),
    Block(u32),
    Symbol { relocation: &'a str, name: &'a str, addend: i64 },
    Other(&'a str),
}

/// The functions in llc's standard error.
pub fn read(listing: &str) -> Vec<Function<'_>> {
    listing.split("# Machine code for function ").skip(1).map(function).collect()
}

fn function(text: &str) -> Function<'_> {
    let (header, body) = text.split_once('\n').unwrap_or((text, ""));
    let name = header.rsplit_once(": ").map_or(header, |(name, _)| name);
    let mut function = Function { name, blocks: Vec::new(), instructions: Vec::new() };
    for line in body.lines().take_while(|line| !line.starts_with("# End machine code")) {
        let is_remark =
            ["successors:", "liveins:", ";", "}"].iter().any(|start| line.trim().starts_with(start));
        if let Some(number) = line.strip_prefix("bb.").and_then(leading_number) {
            function.blocks.push((number, function.instructions.len()));
        } else if !function.blocks.is_empty() && line.starts_with("  ") && !is_remark {
            function.instructions.push(Instruction::read(line.trim()));
        }
    }
    function
}

pub fn leading_number(text: &str) -> Option<u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

impl<'a> Instruction<'a> {
    fn read(text: &'a str) -> Self {
        // Results and flags are in lower case.
        let (results, rest) =
            text.split_at(text.find(|letter: char| letter.is_ascii_uppercase()).unwrap_or(0));
        let (name, mut rest) = rest.split_once(' ').unwrap_or((rest, ""));
        let results = results.split_once(" = ").map_or("", |(results, _)| results);
        let mut operands: Vec<_> = operands(results).collect();
        if let Some((string, after)) = rest.strip_prefix("&\"").and_then(|rest| rest.split_once('"')) {
            operands.push(Operand::Other(string));
            rest = after;
        } else if let Some((word, after)) = rest.strip_prefix('&').and_then(|rest| rest.split_once(' ')) {
            operands.push(Operand::Other(word));
            rest = after;
        }
        // A location that is printed in place has commas of its own.
        let end = [" :: ", ";", "debug-location "].iter().filter_map(|trailer| rest.find(trailer)).min();
        operands.extend(self::operands(&rest[..end.unwrap_or(rest.len())]));
        Self { text, name, operands }
    }

    /// The opcode, if the tables know it with these operands. Another LLVM release may lay them out otherwise.
    pub fn opcode(&self) -> Option<Opcode> {
        Opcode::named(self.name)?.layouts().find(|opcode| opcode.operand_count() == self.operands.len())
    }

    pub fn register(&self, index: usize) -> Option<Register> {
        match self.operands.get(index)? {
            Operand::Register(register) => Some(*register),
            _ => None,
        }
    }

    /// An operand that is a register or a number.
    pub fn source(&self, index: usize) -> Option<Register> {
        match self.operands.get(index)? {
            Operand::Immediate(value) => Some(Register::Constant(*value)),
            _ => self.register(index),
        }
    }

    pub fn named(&self, opcode: Opcode, name: OperandName) -> Option<Register> {
        self.source(opcode.operand_index(name)?)
    }

    pub fn immediate(&self, opcode: Opcode, name: OperandName) -> Option<i64> {
        match self.named(opcode, name)? {
            Register::Constant(value) => Some(value),
            _ => None,
        }
    }
}

fn operands(list: &str) -> impl Iterator<Item = Operand<'_>> {
    let is_explicit = |item: &&str| {
        !item.is_empty()
            && !["implicit", "debug-", "mmra", "pcsections"].iter().any(|word| item.starts_with(word))
    };
    list.split(", ")
        .map(str::trim)
        .filter(is_explicit)
        .map(|item| operand(item).unwrap_or(Operand::Other(item)))
}

fn operand(item: &str) -> Option<Operand<'_>> {
    if let Some(block) = item.strip_prefix("%bb.") {
        return leading_number(block).map(Operand::Block);
    }
    if let Some((relocation, symbol)) =
        item.strip_prefix("target-flags(").and_then(|rest| rest.split_once(") @"))
    {
        let (name, addend) = symbol.split_once(" + ").unwrap_or((symbol, "0"));
        return Some(Operand::Symbol {
            relocation,
            name: name.trim_matches('"'),
            addend: addend.parse().ok()?,
        });
    }
    match item.split_once('$') {
        Some((_, name)) => Register::named(name.split('(').next()?).map(Operand::Register),
        None => item.parse().ok().map(Operand::Immediate),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_no_operand() {
        let text = "$vgpr0 = V_MOV_B32_e32 0, implicit $exec, debug-location !DILocation(line: 10, scope: !4); k.cl:10";
        assert_eq!(Instruction::read(text).opcode(), Opcode::named("V_MOV_B32_e32"));
    }
}
