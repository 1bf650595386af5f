//! Moves scalar instructions to the vector unit, first come, first served.
//!
//! A moved instruction's result keeps its register, which takes a vector class. Every user that
//! cannot read a VGPR then joins the queue. A register changes bank once, so cycles of PHIs end.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;
use bitvec::vec::BitVec;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, OpcodeFlags, OperandName, opcode};
use wavelift_components::{InstructionId, Operand, RegisterOperand, VirtualReg};

use super::classes::is_scalar;
use super::expand::{Scalar, arithmetic, bitwise, packs};
use super::fixup::{Fixup, OperandList, Place, edit, read, reread, write};
use super::legalise::lay_out;
use super::mapping::{self, Flag, Lowering, passes_through};
use crate::uses::Use;

/// Instructions that have a vector value where they need a scalar one.
#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<InstructionId>,
    is_waiting: BitVec,
}

impl Queue {
    pub fn push(&mut self, instruction: InstructionId) {
        if self.is_waiting.len() <= instruction.index() {
            self.is_waiting.resize(2 * instruction.index() + 1, false);
        }
        if !self.is_waiting.replace(instruction.index(), true) {
            self.waiting.push_back(instruction);
        }
    }

    pub fn contains(&self, instruction: InstructionId) -> bool {
        self.is_waiting.get(instruction.index()).is_some_and(|is_waiting| *is_waiting)
    }

    fn pop(&mut self) -> Option<InstructionId> {
        self.waiting.pop_front().inspect(|instruction| self.is_waiting.set(instruction.index(), false))
    }
}

/// Moves the chosen copies, and all that depends on them, to the vector unit.
pub fn move_to_vector_unit(world: &mut World) {
    edit(world, |fixup| fixup.drain_queue());
}

impl Fixup<'_> {
    /// Between steps only illegal copies wait in the queue, and another system may have dealt with some.
    pub fn forget_legal_copies(&mut self) {
        let waiting: Vec<_> = std::iter::from_fn(|| self.pending.queue.pop()).collect();
        for copy in waiting {
            if self.is_illegal_copy(copy) {
                self.pending.queue.push(copy);
            }
        }
    }

    pub fn drain_queue(&mut self) {
        while let Some(instruction) = self.pending.queue.pop() {
            if self.is_erased(instruction) {
                continue;
            }
            let opcode = self.opcode(instruction);
            log::trace!("a vector value reaches the {} {instruction:?}", opcode.name());
            if passes_through(opcode) {
                self.move_pass_through(instruction);
            } else if let Some((lowering, flag)) = mapping::look_up(self.target, opcode) {
                self.lower(instruction, lowering, flag)
                    .unwrap_or_else(|reason| self.refuse(instruction, reason));
            } else {
                self.fix_scalar_operands(instruction);
            }
        }
    }

    /// To be called when a register has just got a vector class.
    pub fn follow(&mut self, reg: VirtualReg) {
        self.index()
            .uses(reg)
            .collect::<SmallVec<[_; 4]>>()
            .into_iter()
            .for_each(|found| self.follow_use(found));
    }

    pub fn follow_use(&mut self, found @ Use { user, index }: Use) {
        let opcode = self.opcode(user);
        if opcode.flags().contains(OpcodeFlags::DEBUG) {
            return;
        }
        if passes_through(opcode) {
            self.fit_passed_width(found);
            if self.class_at(user, 0).is_some_and(is_scalar) {
                self.pending.queue.push(user);
            }
            return;
        }
        match self.target.operand_class(opcode, index) {
            Some(class) if !is_scalar(class) => self.fit_operand(found, class),
            Some(_) => self.pending.queue.push(user),
            None if matches!(opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR) => {
                self.fix_assembly_operand(found)
            }
            // It read an SGPR, and nothing says that it could read anything else.
            None if opcode.is_unknown() => self.pending.unproven.push(found),
            None => {}
        }
    }

    fn lower(
        &mut self,
        instruction: InstructionId,
        lowering: Lowering,
        flag: Flag,
    ) -> Result<(), &'static str> {
        match lowering {
            Lowering::Branch => return self.lower_branch(instruction),
            Lowering::Move => {
                let copy = self.rewrite(instruction, Opcode::COPY, &self.operands(instruction));
                self.move_pass_through(copy);
                return Ok(());
            }
            Lowering::Compare => {
                let sources: OperandList =
                    self.operands(instruction).into_iter().take(2).map(reread).collect();
                let opcode =
                    self.target.valu_form(self.opcode(instruction)).ok_or("it has no vector form")?;
                let mask = self.compare(
                    Place { flags: self.flags(instruction), ..self.before(instruction) },
                    opcode,
                    &sources,
                );
                self.replace_scc(instruction, mask);
                self.erase(instruction);
                return Ok(());
            }
            Lowering::Carry(_) if self.defers_to_carry_source(instruction) => return Ok(()),
            _ => {}
        }
        let scalar = self.take_apart(instruction)?;
        let own_flag = self.expand(&scalar, lowering)?;
        if self.is_scc_read(instruction) {
            let mask = own_flag.map_or_else(|| self.recompute_flag(&scalar, flag), Ok)?;
            self.replace_scc(instruction, mask);
        }
        self.erase(instruction);
        self.follow(scalar.result);
        Ok(())
    }

    /// An instruction's result and sources. A physical result goes through a new virtual register.
    fn take_apart(&mut self, instruction: InstructionId) -> Result<Scalar, &'static str> {
        let (opcode, operands) = (self.opcode(instruction), self.operands(instruction));
        let written = operands
            .first()
            .and_then(Operand::register)
            .filter(|result| result.is_def() && result.sub.is_none());
        let written = written.ok_or("it does not write a whole register")?;
        let result = written.virtual_reg().unwrap_or_else(|| {
            let result = self.create_register(self.class_in(Bank::Sgpr, self.bits(written)));
            self.emit(self.after(instruction), Opcode::COPY, [written.into(), read(result)]);
            result
        });
        let inputs = operands.get(opcode.def_count()..opcode.operand_count()).ok_or("it lacks operands")?;
        Ok(Scalar {
            instruction,
            opcode,
            at: self.before(instruction),
            result,
            sources: inputs.iter().copied().map(reread).collect(),
        })
    }

    /// Emits the vector code, and returns the mask that stands for `$scc` if that comes with it.
    fn expand(&mut self, scalar: &Scalar, lowering: Lowering) -> Result<Option<VirtualReg>, &'static str> {
        let Scalar { at, result, ref sources, .. } = *scalar;
        match lowering {
            Lowering::Same(constants) => self.lower_directly(scalar, constants)?,
            Lowering::Shift(opcode) => {
                self.vector_into(scalar.with_flags(self), result, opcode, &[sources[1], sources[0]]);
            }
            Lowering::ShiftAdd(amount) => {
                let opcode = opcode!("V_LSHL_ADD_U32_e64");
                self.vector_into(at, result, opcode, &[sources[0], Operand::Immediate(amount), sources[1]]);
            }
            Lowering::Carry(opcode) => return arithmetic::with_carry(self, scalar, opcode).map(Some),
            Lowering::Bitwise(kind) => bitwise::by_dwords(self, scalar, kind)?,
            Lowering::Pack(first, second) => packs::pack(self, scalar, first, second),
            Lowering::Expand(expand) => expand(self, scalar)?,
            Lowering::Select => self.lower_select(scalar)?,
            Lowering::Compare | Lowering::Branch | Lowering::Move => {
                unreachable!("these need no result in VGPRs")
            }
        }
        Ok(None)
    }

    pub fn lower_directly(&mut self, scalar: &Scalar, constants: &[i64]) -> Result<(), &'static str> {
        use OperandName::{Clamp, Omod, Src0, Src0Modifiers};
        let opcode = self.target.valu_form(scalar.opcode).ok_or("it has no vector form")?;
        let result = [write(scalar.result)];
        let operands = if scalar.opcode.flags().contains(OpcodeFlags::VOP3) {
            // A transcendental with a scalar result already has the modifiers of a vector instruction.
            let mut operands = lay_out(opcode, &result, &[]);
            for name in [Src0Modifiers, Src0, Clamp, Omod] {
                if let (Some(old), Some(new)) =
                    (scalar.opcode.operand_index(name), opcode.operand_index(name))
                {
                    operands[new] = scalar.sources[old - 1];
                }
            }
            operands
        } else {
            let constants = constants.iter().map(|&value| Operand::Immediate(value));
            lay_out(
                opcode,
                &result,
                &scalar.sources.iter().copied().chain(constants).collect::<OperandList>(),
            )
        };
        self.emit_legal(scalar.with_flags(self), opcode, operands);
        Ok(())
    }

    /// A register operand in a VGPR of its own width, unless it is in one.
    pub fn in_vgprs(&mut self, at: Place, register: RegisterOperand) -> RegisterOperand {
        let class = self.class_in(Bank::Vgpr, self.bits(register));
        let is_in_vgprs = self.class_of(register.reg).is_some_and(|class| class.bank() == Bank::Vgpr);
        if is_in_vgprs || self.holds_vector(register.into()) && self.make_fit(register, class) {
            return register;
        }
        RegisterOperand::read(self.emit_value(at, class, Opcode::COPY, [reread(register.into())]))
    }
}
