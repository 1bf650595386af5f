//! Settles the bank of each vector PHI, and brings its inputs into that bank.
//!
//! A PHI whose value only ever goes to AGPRs is kept there, and so in turn may be the PHIs that feed
//! it. That spares an accumulator two moves on each turn of its loop.

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Opcode};
use wavelift_components::{InstructionId, VirtualReg};

use super::fixup::{Fixup, edit};

/// Moves PHIs that only feed AGPRs into AGPRs, and gives the inputs of each vector PHI one class.
pub fn settle_phis(world: &mut World) {
    edit(world, |fixup| {
        fixup.grant_steps();
        let mut open = Vec::new();
        for phi in fixup.input() {
            open.extend(fixup.is(phi, Opcode::PHI).then_some(phi));
            while let Some(phi) = open.pop() {
                fixup.settle_phi(phi, &mut open);
            }
        }
    });
}

impl Fixup<'_> {
    fn settle_phi(&mut self, phi: InstructionId, open: &mut Vec<InstructionId>) {
        let Some(result) = self.reg(phi, 0) else { return };
        if self.target.has_agprs() && !self.is_in_agprs(result) && self.only_feeds_agprs(result) {
            self.set_class(result, self.class_in(Bank::Agpr, self.class(result).bits()));
            let inputs = (1..self.operand_count(phi))
                .filter_map(|index| self.index().definition(self.reg(phi, index)?));
            open.extend(inputs.filter(|&definition| self.is(definition, Opcode::PHI)));
        }
        if self.class(result).bank().is_vector() {
            self.unify_phi_inputs(phi);
        }
    }

    fn is_in_agprs(&self, reg: VirtualReg) -> bool {
        self.class(reg).bank() == Bank::Agpr
    }

    /// Whether a register has uses, and all of them copy it to AGPRs.
    fn only_feeds_agprs(&mut self, reg: VirtualReg) -> bool {
        let (mut open, mut seen) = (vec![reg], AHashSet::new());
        while let Some(reg) = open.pop() {
            let mut steps = 0;
            for user in self.real_uses(reg).map(|found| found.user) {
                let is_copy = self.is(user, Opcode::COPY);
                let goes_to_agprs =
                    is_copy && self.class_at(user, 0).is_some_and(|class| class.bank() == Bank::Agpr);
                if !goes_to_agprs && !self.is_in_agprs(reg) {
                    return false;
                }
                if is_copy || self.is(user, Opcode::REG_SEQUENCE) {
                    open.extend(self.reg(user, 0).filter(|&result| seen.insert(result)));
                }
                steps += 1;
            }
            if !self.pending.candidates.spend(steps) {
                return false;
            }
        }
        self.real_uses(reg).next().is_some()
    }
}
