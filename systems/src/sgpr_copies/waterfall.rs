//! Waterfall loops: an instruction runs once for each value that its scalar operands take among the lanes.
//!
//! ```text
//! block:  save $scc and $exec
//! head:   read the first active lane; leave active only the lanes that agree with it
//! body:   the instruction; switch to the lanes still to do; back to head if there are any
//! rest:   restore $scc and $exec
//! ```
//!
//! Each block is split from its end backwards, so that no instruction changes block twice.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, opcode, reg_class};
use wavelift_components::{
    BlockId, InstructionId, Operand, ReadFunction, RegisterOperand, Successor, VirtualReg,
};

use super::carried::{Crossing, Crossings};
use super::classes::{FIRST_LANE, dwords, in_sequence};
use super::first_lane::{READ_FIRST_LANE, dwords_of};
use super::fixup::{Fixup, Place, edit, read, reread, write};
use super::scalar_operands::Misfit;
use crate::analysis::Analyses;

const CERTAIN: u32 = 0x8000_0000;

/// Where code goes in and around a loop.
pub struct Places {
    pub before: Place,
    pub head: Place,
    pub body_start: Place,
    pub body_end: Place,
    pub after: Place,
}

/// Wraps a loop around each instruction whose descriptor, offset or call target is in VGPRs.
pub fn build_waterfall_loops(world: &mut World) {
    edit(world, |fixup| {
        let mut wrapped = std::mem::take(&mut fixup.pending.waterfalls);
        wrapped
            .retain(|&instruction| !fixup.is_erased(instruction) && !fixup.misfits(instruction).is_empty());
        if wrapped.is_empty() {
            return;
        }
        wrapped.sort_unstable_by_key(|&id| (fixup.block(id), Reverse(fixup.order().label(id))));
        wrapped.dedup();
        let extents: Vec<_> = wrapped.iter().map(|&instruction| fixup.extent(instruction)).collect();
        let loops: Vec<_> = fixup.ask(Analyses::PhysicalLiveness, |world| {
            let crossings = Crossings::of(world);
            let plan = |(first, last)| Loop { first, last, crossing: crossings.around(first, last) };
            extents.into_iter().map(|extent| extent.map(plan)).collect()
        });
        let blocks: Vec<_> = wrapped.iter().map(|&instruction| fixup.block(instruction)).collect();
        for ((instruction, block), plan) in wrapped.into_iter().zip(blocks).zip(loops) {
            // An earlier loop may have taken a part of this one's body away.
            match plan.filter(|plan| fixup.block(plan.last) == block) {
                Some(plan) => fixup.wrap(instruction, &plan),
                None => {
                    fixup.refuse(instruction, "it needs a waterfall loop, which cannot be put around it here")
                }
            }
        }
    });
}

/// The body of a loop that is yet to be built.
struct Loop {
    first: InstructionId,
    last: InstructionId,
    crossing: Crossing,
}

impl Fixup<'_> {
    fn wrap(&mut self, instruction: InstructionId, Loop { first, last, crossing }: &Loop) {
        log::trace!("the {} {instruction:?} gets a waterfall loop", self.opcode(instruction).name());
        let places = self.split_around(instruction, *first, *last);
        if crossing.is_scc_live {
            self.carry_scc(&places);
        }
        let carried = self.save_registers(crossing, &places);
        self.build_loop(instruction, &places);
        for (reg, value) in carried {
            self.emit(places.after, Opcode::COPY, [write(reg), read(value)]);
        }
    }

    /// The first and last instruction of the loop's body. A call takes its arguments and results along.
    fn extent(&self, instruction: InstructionId) -> Option<(InstructionId, InstructionId)> {
        if self.opcode(instruction) != opcode!("SI_CALL_ISEL") {
            return Some((instruction, instruction));
        }
        let first =
            std::iter::successors(Some(instruction), |&instruction| self.order().previous(instruction))
                .find(|&instruction| self.is(instruction, opcode!("ADJCALLSTACKUP")))?;
        let mut onwards =
            std::iter::successors(Some(instruction), |&instruction| self.order().next(instruction));
        let end = onwards.find(|&instruction| self.is(instruction, opcode!("ADJCALLSTACKDOWN")))?;
        let operands = self.operands(instruction);
        let is_result = |reg| {
            operands.iter().filter_map(Operand::register).any(|result| result.is_def() && result.reg == reg)
        };
        let takes_result = |&copy: &InstructionId| {
            self.is(copy, Opcode::COPY) && self.register(copy, 1).is_some_and(|source| is_result(source.reg))
        };
        Some((first, onwards.take_while(takes_result).last().unwrap_or(end)))
    }

    /// Puts `first` to `last` in a block of their own, with an empty one before it.
    fn split_around(
        &mut self,
        instruction: InstructionId,
        first: InstructionId,
        last: InstructionId,
    ) -> Places {
        let origin = self.before(instruction);
        let head = self.create_block(Some(origin.block));
        let body = self.create_block(Some(head));
        let rest = self.create_block(Some(body));
        self.link_loop(origin.block, [head, body, rest]);
        self.move_tail(self.order().next(last), rest);
        self.move_tail(Some(first), body);
        for inside in self.order().of_block(body).collect::<Vec<_>>() {
            for index in 0..self.operand_count(inside) {
                self.reg(inside, index).into_iter().for_each(|reg| self.clear_kills(reg));
            }
        }
        let at_end = |block| Place { block, next: None, ..origin };
        let at_start = |block| Place { next: self.order().of_block(block).next(), ..at_end(block) };
        Places {
            before: at_end(origin.block),
            head: at_end(head),
            body_start: at_start(body),
            body_end: at_end(body),
            after: at_start(rest),
        }
    }

    fn build_loop(&mut self, instruction: InstructionId, places: &Places) {
        let (exec, class) = (self.target.exec(), self.target.wave_mask_class());
        let copy = self.by_wave(opcode!("S_MOV_B32"), opcode!("S_MOV_B64"));
        let all_lanes = self.emit_value(places.before, class, copy, [read(exec)]);
        let mut agreeing = None;
        for misfit in self.misfits(instruction) {
            self.take_first_value(places.head, instruction, misfit, &mut agreeing);
        }
        let narrow = self.by_wave(opcode!("S_AND_SAVEEXEC_B32"), opcode!("S_AND_SAVEEXEC_B64"));
        let open_lanes = self.emit_value(places.head, class, narrow, [agreeing.map_or(read(exec), read)]);
        let switch = self.by_wave(opcode!("S_XOR_B32_term"), opcode!("S_XOR_B64_term"));
        self.emit(places.body_end, switch, [write(exec), read(exec), read(open_lanes)]);
        self.emit(places.body_end, opcode!("SI_WATERFALL_LOOP"), [Operand::Block(places.head.block)]);
        self.emit(places.after, copy, [write(exec), read(all_lanes)]);
    }

    fn move_tail(&mut self, mut next: Option<InstructionId>, block: BlockId) {
        while let Some(instruction) = next {
            next = self.order().next(instruction);
            self.place(instruction, block, None);
        }
    }

    fn link_loop(&mut self, block: BlockId, [head, body, rest]: [BlockId; 3]) {
        let successors = self.world().successors(block).to_vec();
        for successor in &successors {
            let phis: Vec<_> = self
                .order()
                .of_block(successor.block)
                .take_while(|&instruction| self.is(instruction, Opcode::PHI))
                .collect();
            for phi in phis {
                for (index, _) in
                    self.operands(phi).into_iter().enumerate().filter(|(_, from)| from.block() == Some(block))
                {
                    self.set_operand(phi, index, Operand::Block(rest));
                }
            }
        }
        let edge = |block, weight| Successor { block, weight: Some(weight) };
        self.set_successors(rest, successors);
        self.set_successors(block, [edge(head, CERTAIN)]);
        self.set_successors(head, [edge(body, CERTAIN)]);
        self.set_successors(body, [edge(head, CERTAIN / 2), edge(rest, CERTAIN / 2)]);
    }

    /// Gives an operand the first active lane's value, and narrows `agreeing` to the lanes that have the same.
    fn take_first_value(
        &mut self,
        at: Place,
        instruction: InstructionId,
        misfit: Misfit,
        agreeing: &mut Option<VirtualReg>,
    ) {
        let source = self.readable(at, misfit.register);
        let bits = self.bits(source);
        let parts: SmallVec<[_; 8]> = if bits == 32 {
            [reread(source.into())].into_iter().collect()
        } else {
            dwords_of(source, bits).collect()
        };
        let mut scalars: SmallVec<[VirtualReg; 8]> = SmallVec::new();
        for (pair, first) in parts.chunks(2).zip((0..).step_by(2)) {
            scalars.extend(pair.iter().map(|&part| self.emit_value(at, FIRST_LANE, READ_FIRST_LANE, [part])));
            let agree = match scalars[first as usize..] {
                [low, high] => {
                    let both = self.emit_value(
                        at,
                        reg_class!("sgpr_64"),
                        Opcode::REG_SEQUENCE,
                        in_sequence([read(low), read(high)]),
                    );
                    let theirs: RegisterOperand =
                        dwords(source, first, 2).filter(|_| bits > 64).unwrap_or(source);
                    self.compare(at, opcode!("V_CMP_EQ_U64_e64"), &[read(both), reread(theirs.into())])
                }
                _ => self.compare(at, opcode!("V_CMP_EQ_U32_e64"), &[read(scalars[first as usize]), pair[0]]),
            };
            let and = |others| {
                self.emit_value(
                    at,
                    self.target.wave_mask_class(),
                    self.mask_and(),
                    [read(others), read(agree)],
                )
            };
            *agreeing = Some(agreeing.map_or(agree, and));
        }
        let scalar = match scalars[..] {
            [only] => only,
            _ => self.emit_value(
                at,
                self.class_in(Bank::Sgpr, bits),
                Opcode::REG_SEQUENCE,
                in_sequence(scalars.into_iter().map(read)),
            ),
        };
        self.constrain(scalar, misfit.class);
        self.redirect(instruction, misfit.index, scalar);
    }
}
