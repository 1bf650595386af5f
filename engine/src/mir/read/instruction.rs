//! One instruction and its operands.

use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, RegMask, SubReg};
use wavelift_components::{
    Annotations, Instruction, InstructionFlags, Operand, Origin, Reg, RegisterFlags, RegisterOperand, Span,
};

use super::body::BodyReader;
use super::cursor::WORD;
use super::opcode::{described, stand_in};
use super::staging::{StagedInstruction, Staging};
use crate::mir::error::Fault;
use crate::mir::hand_off::relaxation;
use crate::mir::spelling::{
    ASSEMBLY_PROPERTIES, INSTRUCTION_FLAGS, OPAQUE_OPERAND_WORDS, REGISTER_FLAGS, REGISTER_ROLES,
    TRAILER_WORDS, look_up,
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
        let result_count = self.staging.operands.len() - first_operand;
        let (flags, name, named) = self.read_opcode()?;
        self.has_unknown_operand = false;
        let mut annotations = Annotations { trailer: self.read_inputs(named)?, ..Annotations::default() };
        if self.cursor.eat("::") {
            (annotations.memory, annotations.accesses) = self.read_memory_operands()?;
        }
        let position = self.cursor.span_from(start);
        let operands = &self.staging.operands[first_operand..];
        let opcode = match named
            .filter(|_| !self.has_unknown_operand)
            .and_then(|named| described(named, self.target.release(), operands))
        {
            Some(opcode) => opcode,
            None => self.pin(name, first_operand, result_count),
        };
        let (instruction, operands) =
            (Instruction { opcode, flags }, &mut self.staging.operands[first_operand..]);
        let is_loadable = (self.target.wave_size() == 64 || narrow_vcc(instruction.opcode, operands))
            && relaxation(self.target.release(), self.cursor.slice(annotations.trailer)).is_none();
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

    /// Reads the flags and the opcode's name. A flag that is not known counts as part of the name.
    fn read_opcode(&mut self) -> Result<(InstructionFlags, Span, Option<Opcode>), Fault> {
        let mut flags = InstructionFlags::empty();
        while self.cursor.peek().is_ascii_lowercase()
            && let Some(flag) = look_up(&INSTRUCTION_FLAGS, self.cursor.peek_word())
        {
            flags |= flag;
            self.cursor.take(&WORD);
            self.cursor.skip_spaces();
        }
        let start = self.cursor.at;
        while self.cursor.peek().is_ascii_lowercase() {
            self.cursor.take(&WORD);
            self.cursor.skip_spaces();
        }
        if !self.cursor.peek().is_ascii_uppercase() {
            self.cursor.at = start;
            return Err(self.cursor.fault("expected an opcode"));
        }
        if self.cursor.take(&WORD).starts_with("G_") {
            let advice = "this is generic MIR; run instruction selection first";
            return Err(Fault::new(self.cursor.span_from(start), advice));
        }
        let name = self.cursor.span_from(start);
        self.cursor.skip_spaces();
        Ok((flags, name, Opcode::named(self.cursor.slice(name))))
    }

    /// Makes the instruction whose operands were just read an unknown one, which carries its name along.
    #[cold]
    fn pin(&mut self, name: Span, first_operand: usize, result_count: usize) -> Opcode {
        let Staging { blocks, instructions, operands, .. } = &mut self.staging;
        let previous = instructions.last().filter(|staged| staged.block + 1 == blocks.len());
        let previous = previous.map(|staged| staged.instruction.opcode);
        let opcode = stand_in(self.cursor.slice(name), &operands[first_operand..], previous);
        operands.insert(first_operand + result_count, Operand::Other(name));
        self.unknown_names.push(name);
        opcode
    }

    /// Reads the operands after the opcode, and returns the trailer.
    fn read_inputs(&mut self, opcode: Option<Opcode>) -> Result<Span, Fault> {
        if matches!(self.cursor.peek(), b'\n' | b';' | b':' | b'{' | b'}') {
            return Ok(Span::EMPTY);
        }
        if opcode.is_some_and(|opcode| opcode.flags().contains(OpcodeFlags::LABEL)) {
            // A frame directive is one operand, commas and all.
            let directive = self.cursor.balanced(TRAILER_END)?;
            self.staging.operands.push(Operand::Other(directive));
            return Ok(Span::EMPTY);
        }
        let is_assembly = matches!(opcode, Some(Opcode::INLINEASM | Opcode::INLINEASM_BR));
        while let Some(operand) = self.read_operand(is_assembly)? {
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
    fn read_operand(&mut self, is_assembly: bool) -> Result<Option<Operand>, Fault> {
        Ok(Some(match self.cursor.peek() {
            b'%' if self.cursor.peek_ahead(1).is_ascii_digit() => {
                self.read_register(RegisterFlags::empty())?
            }
            b'%' => self.read_reference()?,
            b'$' => self.read_register(RegisterFlags::empty())?,
            b'0'..=b'9' | b'-' => self.read_immediate()?,
            b'@' | b'&' => Operand::Symbol(self.cursor.balanced(OPERAND_END)?),
            b'!' | b'<' | b'.' => Operand::Other(self.cursor.balanced(OPERAND_END)?),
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
                "" => return Err(self.cursor.fault("the operand is missing")),
                _ if is_assembly => self.read_assembly_words()?,
                word => {
                    let (mask, text) = (RegMask::named(word), self.cursor.balanced(OPERAND_END)?);
                    self.has_unknown_operand |= mask.is_none();
                    if word.starts_with("csr_") || mask.is_some() {
                        Operand::RegisterMask(mask, text)
                    } else {
                        Operand::Other(text)
                    }
                }
            },
        }))
    }

    /// From LLVM 23 inline assembly has words where it had numbers. It still reads the numbers, so the words that
    /// say what it touches become theirs. Those that describe an operand, such as `regdef:VGPR_32`, stay as text.
    fn read_assembly_words(&mut self) -> Result<Operand, Fault> {
        let text = self.cursor.balanced(b",{}")?;
        let bits = self.cursor.slice(text).split(' ').map(|word| look_up(&ASSEMBLY_PROPERTIES, word));
        Ok(bits.sum::<Option<i64>>().map_or(Operand::Other(text), Operand::Immediate))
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
