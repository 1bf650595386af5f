//! One instruction and its operands.

use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, RegMask, SubReg};
use wavelift_components::{
    Annotations, Instruction, InstructionFlags, Operand, Origin, Reg, RegisterFlags, RegisterOperand, Span,
};

use super::body::BodyReader;
use super::cursor::WORD;
use super::staging::StagedInstruction;
use crate::mir::error::Fault;
use crate::mir::hand_off::relaxation;
use crate::mir::spelling::{
    INSTRUCTION_FLAGS, OPAQUE_OPERAND_WORDS, REGISTER_FLAGS, REGISTER_ROLES, TRAILER_WORDS, look_up,
};

/// What ends an operand, outside quotes and brackets.
const OPERAND_END: &[u8] = b",:{}";
const TRAILER_END: &[u8] = b":{}";

/// References that begin with `%` but name no register.
const STACK_PREFIXES: [&str; 2] = ["%stack.", "%fixed-stack."];
const OPAQUE_PREFIXES: [&str; 4] = ["%const.", "%jump-table.", "%ir-block.", "%ir."];

fn register_flag(word: &str) -> Option<RegisterFlags> {
    look_up(&REGISTER_ROLES, word).or_else(|| look_up(&REGISTER_FLAGS, word))
}

impl BodyReader<'_, '_> {
    /// Reads an instruction, and returns whether llc can load its text.
    pub fn read_instruction(&mut self) -> Result<bool, Fault> {
        let (start, first_operand) = (self.cursor.at, self.staging.operands.len());
        self.read_results()?;
        let instruction = self.read_opcode()?;
        let mut annotations =
            Annotations { trailer: self.read_inputs(instruction.opcode)?, ..Annotations::default() };
        if self.cursor.eat("::") {
            (annotations.memory, annotations.accesses) = self.read_memory_operands()?;
        }
        let position = self.cursor.span_from(start);
        let operands = &mut self.staging.operands[first_operand..];
        check_operands(instruction.opcode, operands).map_err(|message| Fault::new(position, message))?;
        let is_loadable = (self.target.wave_size() == 64 || narrow_vcc(instruction.opcode, operands))
            && relaxation(self.cursor.text(annotations.trailer)).is_none();
        self.staging.instructions.push(StagedInstruction {
            instruction,
            operands: first_operand..self.staging.operands.len(),
            annotations,
            origin: Origin { position, lines: Span::EMPTY },
            block: self.staging.blocks.len() - 1,
        });
        Ok(is_loadable)
    }

    fn read_results(&mut self) -> Result<(), Fault> {
        let is_register = match self.cursor.peek() {
            b'%' | b'$' => true,
            b'a'..=b'z' => register_flag(self.cursor.peek_word()).is_some(),
            _ => false,
        };
        if !is_register {
            return Ok(());
        }
        loop {
            let result = self.read_register(RegisterFlags::DEF)?;
            self.staging.operands.push(result);
            self.cursor.skip_spaces();
            if !self.cursor.eat(",") {
                return self.cursor.expect("=");
            }
            self.cursor.skip_spaces();
        }
    }

    fn read_opcode(&mut self) -> Result<Instruction, Fault> {
        let mut flags = InstructionFlags::empty();
        while self.cursor.peek().is_ascii_lowercase() {
            flags |= self.cursor.known("instruction flag", |word| look_up(&INSTRUCTION_FLAGS, word))?;
            self.cursor.skip_spaces();
        }
        let start = self.cursor.at;
        let opcode = self.cursor.known("opcode", Opcode::named)?;
        if opcode.flags().contains(OpcodeFlags::GENERIC) {
            return Err(Fault::new(
                self.cursor.span_from(start),
                "this is generic MIR; run instruction selection first",
            ));
        }
        self.cursor.skip_spaces();
        Ok(Instruction { opcode, flags })
    }

    /// Reads the operands after the opcode, and returns the trailer.
    fn read_inputs(&mut self, opcode: Opcode) -> Result<Span, Fault> {
        if matches!(self.cursor.peek(), b'\n' | b';' | b':' | b'{' | b'}') {
            return Ok(Span::EMPTY);
        }
        if opcode.flags().contains(OpcodeFlags::LABEL) {
            // A frame directive is one operand, commas and all.
            let directive = self.cursor.balanced(TRAILER_END)?;
            self.staging.operands.push(Operand::Other(directive));
            return Ok(Span::EMPTY);
        }
        while let Some(operand) = self.read_operand()? {
            self.staging.operands.push(operand);
            self.cursor.skip_spaces();
            if !self.cursor.eat(",") {
                return Ok(Span::EMPTY);
            }
            self.cursor.skip_spaces();
            if self.cursor.is_at_line_end() || self.cursor.peek() == b':' {
                return Ok(Span::EMPTY);
            }
        }
        self.cursor.balanced(TRAILER_END)
    }

    /// Reads an operand, unless the trailer comes next.
    fn read_operand(&mut self) -> Result<Option<Operand>, Fault> {
        Ok(Some(match self.cursor.peek() {
            b'%' if self.cursor.peek_ahead(1).is_ascii_digit() => {
                self.read_register(RegisterFlags::empty())?
            }
            b'%' => self.read_reference()?,
            b'$' => self.read_register(RegisterFlags::empty())?,
            b'0'..=b'9' | b'-' => self.read_immediate()?,
            b'@' | b'&' => Operand::Symbol(self.cursor.balanced(OPERAND_END)?),
            b'!' | b'<' => Operand::Other(self.cursor.balanced(OPERAND_END)?),
            // The commonest operands of all.
            b'i' if self.cursor.starts_with("implicit $exec\n") => {
                self.cursor.at += "implicit $exec".len();
                RegisterOperand::read(PhysReg::EXEC).with(RegisterFlags::IMPLICIT).into()
            }
            b'i' if self.cursor.eat("implicit ") => self.read_register(RegisterFlags::IMPLICIT)?,
            _ => match self.cursor.peek_word() {
                word if word == "_" || register_flag(word).is_some() => {
                    self.read_register(RegisterFlags::empty())?
                }
                word if TRAILER_WORDS.contains(&word) => return Ok(None),
                word if OPAQUE_OPERAND_WORDS.contains(&word) => {
                    Operand::Other(self.cursor.balanced(OPERAND_END)?)
                }
                "target-flags" => Operand::Symbol(self.cursor.balanced(OPERAND_END)?),
                "CustomRegMask" => Operand::RegisterMask(None, self.cursor.balanced(OPERAND_END)?),
                _ => {
                    let start = self.cursor.at;
                    let mask = self.cursor.known("operand", RegMask::named)?;
                    Operand::RegisterMask(Some(mask), self.cursor.span_from(start))
                }
            },
        }))
    }

    fn read_immediate(&mut self) -> Result<Operand, Fault> {
        let is_negative = self.cursor.eat("-");
        // Values up to 2^64 are written without a sign, and stand for their 64 bits.
        let magnitude = self.cursor.number()? as i64;
        Ok(Operand::Immediate(if is_negative { magnitude.wrapping_neg() } else { magnitude }))
    }

    /// Reads what begins with `%` and a letter.
    fn read_reference(&mut self) -> Result<Operand, Fault> {
        let cursor = self.cursor;
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| cursor.starts_with(prefix));
        if cursor.starts_with("%bb.") {
            self.read_block_reference().map(Operand::Block)
        } else if self.cursor.eat("%subreg.") {
            self.cursor.known("sub-register index", SubReg::named).map(Operand::SubRegIndex)
        } else if has_prefix(&STACK_PREFIXES) {
            self.cursor.balanced(OPERAND_END).map(Operand::FrameIndex)
        } else if has_prefix(&OPAQUE_PREFIXES) {
            self.cursor.balanced(OPERAND_END).map(Operand::Other)
        } else {
            self.read_register(RegisterFlags::empty())
        }
    }

    /// Reads `flags %reg.sub:class(type)`, where all but the register may be left out.
    fn read_register(&mut self, mut flags: RegisterFlags) -> Result<Operand, Fault> {
        self.cursor.skip_spaces();
        while self.cursor.peek().is_ascii_lowercase() {
            flags |= self.cursor.known("register flag", register_flag)?;
            self.cursor.skip_spaces();
        }
        let mut operand =
            RegisterOperand { reg: self.read_register_name()?, sub: SubReg::NONE, flags, tied_to: None };
        if self.cursor.eat(".") {
            operand.sub = self.cursor.known("sub-register index", SubReg::named)?;
        }
        if let Reg::Virtual(reg) = operand.reg
            && self.cursor.peek() == b':'
            && self.cursor.peek_ahead(1) != b':'
        {
            self.cursor.expect(":")?;
            let start = self.cursor.at;
            self.cursor.take(&WORD);
            self.registers.set_class(reg, self.cursor.span_from(start), operand.is_def())?;
        }
        self.cursor.skip_spaces();
        if self.cursor.peek() == b'(' {
            self.read_tie_or_type(&mut operand)?;
        }
        Ok(operand.into())
    }

    fn read_register_name(&mut self) -> Result<Reg, Fault> {
        let start = self.cursor.at;
        if self.cursor.eat("$") {
            self.cursor.known("register", PhysReg::named).map(Reg::Physical)
        } else if self.cursor.eat("_") {
            Ok(Reg::Physical(PhysReg::NONE))
        } else if !self.cursor.eat("%") {
            Err(self.cursor.fault("expected a register"))
        } else if self.cursor.peek().is_ascii_digit() {
            let number = self.cursor.number()?.try_into().unwrap_or(u32::MAX);
            self.registers.numbered(number, self.cursor.span_from(start)).map(Reg::Virtual)
        } else if self.cursor.take(&WORD).is_empty() {
            Err(self.cursor.fault("expected a register's number or name"))
        } else {
            Ok(Reg::Virtual(self.registers.named(self.cursor.span_from(start + 1))))
        }
    }

    fn read_tie_or_type(&mut self, operand: &mut RegisterOperand) -> Result<(), Fault> {
        let start = self.cursor.at;
        self.cursor.expect("(")?;
        if self.cursor.eat("tied-def") {
            self.cursor.skip_spaces();
            operand.tied_to = Some(self.cursor.small_number()?);
        } else if let Reg::Virtual(reg) = operand.reg {
            self.cursor.balanced(b")")?;
            self.registers.set_low_level_type(reg, Span::new(start, self.cursor.at + 1));
        }
        self.cursor.expect(")")
    }
}

/// Passes rely on an opcode's operands being there, as llc does.
fn check_operands(opcode: Opcode, operands: &[Operand]) -> Result<(), String> {
    let is_implicit = |operand: &Operand| operand.register().is_some_and(|register| register.is_implicit());
    let explicit = operands.iter().take_while(|operand| !is_implicit(operand)).count();
    let wanted = opcode.operand_count();
    if explicit < wanted {
        return Err(format!(
            "{opcode} takes {wanted} operands, not {explicit}; the MIR may be cut off, or from an LLVM version other than 22"
        ));
    }
    if opcode.flags().contains(OpcodeFlags::CALL) {
        return Ok(());
    }
    let required =
        opcode.implicit_defs().map(|reg| (reg, true)).chain(opcode.implicit_uses().map(|reg| (reg, false)));
    for (reg, is_def) in required {
        let is_it = |register: RegisterOperand| {
            let named = register.physical_reg();
            register.is_def() == is_def
                && (named == Some(reg) || reg == PhysReg::VCC && named == Some(PhysReg::VCC_LO))
        };
        if !operands[explicit..].iter().filter_map(Operand::register).any(is_it) {
            let role = if is_def { "implicit-def" } else { "implicit" };
            return Err(format!("{opcode} lacks its operand `{role} ${}`", reg.name()));
        }
    }
    Ok(())
}

/// In a wave of 32, an implicit `$vcc` means `$vcc_lo`. llc prints the latter but reads only the former,
/// so this returns whether the text has no such `$vcc_lo`.
pub fn narrow_vcc(opcode: Opcode, operands: &mut [Operand]) -> bool {
    let mut is_loadable = true;
    for operand in operands {
        if let Operand::Register(register) = operand
            && register.is_implicit()
            && !matches!(opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR)
        {
            is_loadable &= register.reg != Reg::Physical(PhysReg::VCC_LO);
            if register.reg == Reg::Physical(PhysReg::VCC) {
                register.reg = Reg::Physical(PhysReg::VCC_LO);
            }
        }
    }
    is_loadable
}
