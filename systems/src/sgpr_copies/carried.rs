//! Carries the values of physical registers across a waterfall loop.
//!
//! In SSA form no allocatable register may be live into a block but the first, so each value goes
//! through a virtual register. The loop's own mask arithmetic overwrites `$scc`.

use wavelift_components::target::{Bank, Opcode, PhysReg, opcode, reg_class};
use wavelift_components::{BlockId, Operand, PhysicalLiveIns, ReadFunction, RegisterOperand, VirtualReg};

use super::editor::{Editor, read, write};
use super::index::Node;
use super::special::SCC;
use super::waterfall::Places;

/// The physical registers that are live at a point of a backward walk through a block.
pub struct LiveRegisters {
    /// What the block receives or writes by name. Any other register is reserved, and may cross blocks.
    tracked: Vec<PhysReg>,
    live: Vec<PhysReg>,
    is_scc_live: bool,
    /// The next instruction to walk over.
    cursor: Option<Node>,
}

/// What is live around the body of a loop.
pub struct Crossing {
    before: Vec<PhysReg>,
    after: Vec<PhysReg>,
    pub is_scc_live: bool,
}

impl LiveRegisters {
    pub fn at_end(editor: &Editor, block: BlockId, is_scc_live: bool) -> Self {
        let live_ins = |block| {
            let listed: &PhysicalLiveIns = editor.world.component(editor.world.block_entity(block));
            listed.0.iter().map(|live| live.0)
        };
        let operands = editor.index.forwards(block).flat_map(|node| editor.physical_operands(node));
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
            Self { tracked, live: Vec::new(), is_scc_live, cursor: editor.index.backwards(block).next() };
        for successor in editor.world.successors(block) {
            live_ins(successor.block).for_each(|reg| registers.add(reg));
        }
        registers
    }

    /// Walks back over a loop's body, which lies before all that has been walked.
    pub fn cross(&mut self, editor: &Editor, first: Node, last: Node) -> Crossing {
        self.walk_to(editor, Some(last));
        let (after, is_scc_live) = (self.live.clone(), self.is_scc_live);
        self.walk_to(editor, editor.index.previous(first));
        Crossing { before: self.live.clone(), after, is_scc_live }
    }

    fn add(&mut self, reg: PhysReg) {
        if !self.live.contains(&reg) && self.tracked.iter().any(|tracked| tracked.overlaps(reg)) {
            self.live.push(reg);
        }
    }

    fn walk_to(&mut self, editor: &Editor, stop: Option<Node>) {
        while let Some(node) = self.cursor.filter(|_| self.cursor != stop) {
            self.is_scc_live = SCC.is_live_before(editor.index[node].effects, self.is_scc_live);
            for (_, written) in editor.physical_operands(node).filter(|(operand, _)| operand.is_def()) {
                self.live.retain(|&reg| !written.covers(reg));
            }
            editor
                .physical_operands(node)
                .filter(|(operand, _)| operand.reads_value())
                .for_each(|(_, reg)| self.add(reg));
            self.cursor = editor.index.previous(node);
        }
    }
}

impl Editor<'_> {
    pub fn physical_operands(&self, node: Node) -> impl Iterator<Item = (RegisterOperand, PhysReg)> {
        let registers = self.world.operands(self.index[node].entity).filter_map(|operand| operand.register());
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
        let save = |editor: &mut Self, at, reg: PhysReg| {
            editor.emit_value(at, editor.class_in(reg.bank(), reg.bits()), Opcode::COPY, [read(reg)])
        };
        let body = self.index.forwards(places.body_start.block);
        let touched: Vec<_> =
            body.flat_map(|node| self.physical_operands(node)).map(|(_, reg)| reg).collect();
        let is_touched = |reg: PhysReg| touched.iter().any(|other| other.overlaps(reg));
        for &reg in crossing.before.iter().filter(|&&reg| is_touched(reg)) {
            let value = save(self, places.before, reg);
            self.emit(places.body_start, Opcode::COPY, [write(reg), read(value)]);
        }
        let place = |reg| if crossing.before.contains(&reg) { places.before } else { places.body_end };
        crossing.after.iter().map(|&reg| (reg, save(self, place(reg), reg))).collect()
    }
}
