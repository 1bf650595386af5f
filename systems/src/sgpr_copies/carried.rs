//! Carries the values of physical registers across a waterfall loop.
//!
//! In SSA form no allocatable register may be live into a block but the first, so each value goes
//! through a virtual register. The loop's own mask arithmetic overwrites `$scc`.

use wavelift_components::target::{Bank, Opcode, PhysReg, opcode, reg_class};
use wavelift_components::{
    BlockId, InstructionId, Operand, PhysicalLiveIns, ReadFunction, RegisterOperand, VirtualReg,
};

use super::fixup::{Fixup, read, write};

use super::waterfall::Places;
use crate::uses::Named;

/// The physical registers that are live at a point of a backward walk through a block. Each goes by the name
/// that it is read under, which a copy of it needs and its units' live ranges do not tell.
pub struct LiveRegisters {
    /// What the block receives or writes by name. Any other register is reserved, and may cross blocks.
    tracked: Vec<PhysReg>,
    live: Vec<PhysReg>,
    /// The next instruction to walk over.
    cursor: Option<InstructionId>,
}

/// What is live around the body of a loop.
pub struct Crossing {
    before: Vec<PhysReg>,
    after: Vec<PhysReg>,
}

impl LiveRegisters {
    pub fn at_end(fixup: &Fixup, block: BlockId) -> Self {
        let live_ins = |block| {
            let listed: &PhysicalLiveIns = fixup.world().component(fixup.world().block_entity(block));
            listed.0.iter().map(|live| live.0)
        };
        let operands =
            fixup.order().of_block(block).flat_map(|instruction| fixup.physical_operands(instruction));
        // A call's results are implicit, as is the stack pointer that the instructions around it write.
        let is_result = |&(operand, reg): &(RegisterOperand, PhysReg)| {
            operand.is_def() && (!operand.is_implicit() || reg.bank().is_vector())
        };
        let results = operands.filter(is_result).map(|(_, reg)| reg);
        let needs_carrying = |reg: &PhysReg| {
            reg.bank() != Bank::Mixed
                && !reg.overlaps(PhysReg::EXEC)
                && ![PhysReg::SCC, PhysReg::M0].contains(reg)
        };
        let mut tracked: Vec<_> =
            live_ins(block).chain(results).chain([PhysReg::VCC]).filter(needs_carrying).collect();
        tracked.sort_unstable();
        tracked.dedup();
        let mut registers =
            Self { tracked, live: Vec::new(), cursor: fixup.order().of_block(block).next_back() };
        for successor in fixup.world().successors(block) {
            live_ins(successor.block).for_each(|reg| registers.add(reg));
        }
        registers
    }

    /// Walks back over a loop's body, which lies before all that has been walked.
    pub fn cross(&mut self, fixup: &Fixup, first: InstructionId, last: InstructionId) -> Crossing {
        self.walk_to(fixup, Some(last));
        let after = self.live.clone();
        self.walk_to(fixup, fixup.order().previous(first));
        Crossing { before: self.live.clone(), after }
    }

    fn add(&mut self, reg: PhysReg) {
        if !self.live.contains(&reg) && self.tracked.iter().any(|tracked| tracked.overlaps(reg)) {
            self.live.push(reg);
        }
    }

    fn walk_to(&mut self, fixup: &Fixup, stop: Option<InstructionId>) {
        while let Some(instruction) = self.cursor.filter(|_| self.cursor != stop) {
            for (_, written) in fixup.physical_operands(instruction).filter(|(operand, _)| operand.is_def()) {
                self.live.retain(|&reg| !written.covers(reg));
            }
            fixup
                .physical_operands(instruction)
                .filter(|(operand, _)| operand.reads_value())
                .for_each(|(_, reg)| self.add(reg));
            self.cursor = fixup.order().previous(instruction);
        }
    }
}

impl Fixup<'_> {
    pub fn physical_operands(
        &self,
        instruction: InstructionId,
    ) -> impl Iterator<Item = (RegisterOperand, PhysReg)> {
        let registers = self.index().operands(instruction).filter_map(Named::register);
        registers.filter_map(|register| Some((register, register.physical_reg()?)))
    }

    pub fn carry_scc(&mut self, places: &Places) {
        let [one, zero] = [1, 0].map(Operand::Immediate);
        let bit =
            self.emit_value(places.before, reg_class!("sreg_32"), opcode!("S_CSELECT_B32"), [one, zero]);
        self.emit(places.after, opcode!("S_CMP_LG_U32"), [read(bit), zero]);
    }

    /// Saves what the body or the code after it reads, and restores it for the body. Returns what to restore after it.
    pub fn save_registers(&mut self, crossing: &Crossing, places: &Places) -> Vec<(PhysReg, VirtualReg)> {
        let save = |fixup: &mut Self, at, reg: PhysReg| {
            fixup.emit_value(at, fixup.class_in(reg.bank(), reg.bits()), Opcode::COPY, [read(reg)])
        };
        let body = self.order().of_block(places.body_start.block);
        let touched: Vec<_> =
            body.flat_map(|instruction| self.physical_operands(instruction)).map(|(_, reg)| reg).collect();
        let is_touched = |reg: PhysReg| touched.iter().any(|other| other.overlaps(reg));
        for &reg in crossing.before.iter().filter(|&&reg| is_touched(reg)) {
            let value = save(self, places.before, reg);
            self.emit(places.body_start, Opcode::COPY, [write(reg), read(value)]);
        }
        let place = |reg| if crossing.before.contains(&reg) { places.before } else { places.body_end };
        crossing.after.iter().map(|&reg| (reg, save(self, place(reg), reg))).collect()
    }
}
