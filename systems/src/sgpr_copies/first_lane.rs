//! Reads a value that all lanes share into SGPRs, a dword at a time.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, RegClass, opcode, reg_class};
use wavelift_components::{InstructionId, Operand, RegisterOperand, Severity, VirtualReg};

use super::classes::{FIRST_LANE, VGPR_32, dwords, in_sequence};
use super::fixup::{Fixup, Place, edit, read, reread, write};
use super::scalar_operands::takes_descriptor;
use super::true16::LOW;
use crate::uses::Use;

pub const READ_FIRST_LANE: Opcode = opcode!("V_READFIRSTLANE_B32");

/// Turns the copies whose chains stay scalar into `V_READFIRSTLANE_B32`s, and gives the first lane to
/// the other operands that need an SGPR and whose value is uniform.
pub fn read_first_lanes(world: &mut World) {
    edit(world, |fixup| {
        for copy in std::mem::take(&mut fixup.pending.first_lanes) {
            if fixup.is_illegal_copy(copy) {
                fixup.lower_to_first_lane(copy);
            }
        }
        let mut reads = std::mem::take(&mut fixup.pending.unproven);
        for &user in &fixup.pending.waterfalls {
            reads.extend(fixup.misfits(user).iter().map(|misfit| Use { user, index: misfit.index }));
        }
        reads.retain(|&Use { user, index }| {
            !fixup.is_erased(user) && fixup.operand(user, index).is_some_and(|it| fixup.holds_vector(it))
        });
        for Use { user, .. } in fixup.read_if_uniform(reads) {
            if !takes_descriptor(fixup.opcode(user)) {
                fixup.give_up_on(user);
            }
        }
    });
}

impl Fixup<'_> {
    /// llc has an error of its own for an illegal copy, if that is still there after allocation. Any
    /// other instruction it may well encode, with the wrong register.
    fn give_up_on(&mut self, instruction: InstructionId) {
        const CAUSE: &str = "it needs an SGPR, for a value that may differ between lanes";
        match self.opcode(instruction) {
            Opcode::COPY | Opcode::INLINEASM | Opcode::INLINEASM_BR => {
                self.report(
                    Severity::Note,
                    instruction,
                    &format!("{CAUSE}; llc will report an illegal copy"),
                );
            }
            _ => self.refuse(instruction, CAUSE),
        }
    }

    /// Has an operand read the first lane of its value.
    pub fn read_first_lane(&mut self, found @ Use { user, index }: Use) {
        let source = self.register(user, index).expect("a use is a register");
        let at = self.before_use(found);
        let scalar = self.first_lane(at, source, self.target.operand_class(self.opcode(user), index));
        self.redirect(user, index, scalar);
    }

    fn lower_to_first_lane(&mut self, copy: InstructionId) {
        let (Some(result), Some(source)) = (self.reg(copy, 0), self.register(copy, 1)) else { return };
        let at = self.before(copy);
        if self.bits(source) > 32 {
            let parts: SmallVec<[_; 8]> = dwords_of(source, self.bits(source))
                .map(|part| {
                    let part = self.emit_value(at, VGPR_32, Opcode::COPY, [part]);
                    read(self.emit_value(at, FIRST_LANE, READ_FIRST_LANE, [read(part)]))
                })
                .collect();
            self.emit(at, Opcode::REG_SEQUENCE, [write(result)].into_iter().chain(in_sequence(parts)));
        } else if self.constrain(result, FIRST_LANE) {
            let source = self.readable(at, source);
            self.emit(at, READ_FIRST_LANE, [write(result), reread(source.into())]);
        } else {
            let scalar = self.first_lane(at, source, None);
            let is_half = self.class(result).bits() == 16;
            let scalar = RegisterOperand::read(scalar);
            return self.set_operand(copy, 1, if is_half { scalar.part(LOW) } else { scalar });
        }
        self.erase(copy);
    }

    /// A new scalar register with the first lane of `source`, within `wanted` if that is possible.
    pub fn first_lane(&mut self, at: Place, source: RegisterOperand, wanted: Option<RegClass>) -> VirtualReg {
        let source = self.readable(at, source);
        let bits = self.bits(source);
        let class = if bits == 32 { FIRST_LANE } else { self.class_in(Bank::Sgpr, bits) };
        let class = wanted.and_then(|wanted| wanted.common_subclass(class)).unwrap_or(class);
        if bits == 32 {
            return self.emit_value(at, class, READ_FIRST_LANE, [reread(source.into())]);
        }
        let read_part = |part| read(self.emit_value(at, reg_class!("sgpr_32"), READ_FIRST_LANE, [part]));
        let parts: SmallVec<[_; 8]> = dwords_of(source, bits).map(read_part).collect();
        self.emit_value(at, class, Opcode::REG_SEQUENCE, in_sequence(parts))
    }

    /// `source` as whole VGPRs.
    pub fn readable(&mut self, at: Place, source: RegisterOperand) -> RegisterOperand {
        let source = self.in_vgprs(at, source);
        self.with_width(at, source, self.bits(source).max(32))
    }
}

/// Each dword of a register operand that is wider than one.
pub fn dwords_of(source: RegisterOperand, bits: u32) -> impl Iterator<Item = Operand> {
    (0..bits / 32)
        .map(move |dword| reread(dwords(source, dword, 1).expect("a tuple has each of its dwords").into()))
}
