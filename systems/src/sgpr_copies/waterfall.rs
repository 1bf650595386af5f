//! Waterfall loops: an instruction runs once for each value that its scalar operands take among the lanes.
//!
//! ```text
//! block:  save $scc and $exec
//! head:   read the first active lane; leave active only the lanes that agree with it
//! body:   the instruction; switch to the lanes still to do; back to head if there are any
//! rest:   restore $scc and $exec
//! ```
//!
//! Each block is split from its end backwards, so that no instruction changes block twice, and so
//! that the liveness of physical registers comes with the same walk.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, LaneMask, Opcode, PhysReg, opcode, reg_class};
use wavelift_components::{
    BlockId, Operand, PhysicalLiveIns, ReadFunction, RegisterOperand, Successor, VirtualReg,
};

use super::classes::{FIRST_LANE, dwords, in_sequence};
use super::editor::{Editor, Place, edit, read, reread, write};
use super::first_lane::{READ_FIRST_LANE, dwords_of};
use super::index::Node;
use super::scalar_operands::Misfit;
use super::special::SCC;
use crate::checkpoint::change;
use crate::edit::EditFunction;

const CERTAIN: u32 = 0x8000_0000;

/// Wraps a loop around each instruction whose descriptor, offset or call target is in VGPRs.
pub fn build_waterfall_loops(world: &mut World) {
    edit(world, |editor| {
        let mut wrapped = std::mem::take(&mut editor.pending.waterfalls);
        if wrapped.is_empty() {
            return;
        }
        wrapped.sort_unstable();
        let mut blocks: Vec<_> = wrapped.iter().map(|&node| editor.index[node].block).collect();
        blocks.sort_unstable();
        blocks.dedup();
        let scc = SCC.liveness(editor.world, &editor.index);
        for block in blocks {
            editor.split_block(block, &wrapped, scc.live_out[block.index()]);
        }
    });
}

/// The physical registers that are live at a point of a backward walk, of those that need listing.
struct LiveRegisters {
    /// What the block receives or writes by name. Reserved registers such as `$exec` are never listed.
    tracked: Vec<PhysReg>,
    live: Vec<PhysReg>,
    is_scc_live: bool,
}

impl LiveRegisters {
    fn at_end(editor: &Editor, block: BlockId, is_scc_live: bool) -> Self {
        let live_ins = |block| {
            editor
                .world
                .component::<PhysicalLiveIns>(editor.world.block_entity(block))
                .0
                .iter()
                .map(|live| live.0)
        };
        let results = editor
            .index
            .forwards(block)
            .filter_map(|node| editor.register(node, 0).filter(|result| result.is_def())?.physical_reg());
        let is_listed = |reg: &PhysReg| {
            !reg.overlaps(PhysReg::EXEC) && ![PhysReg::SCC, PhysReg::M0, PhysReg::MODE].contains(reg)
        };
        let mut tracked: Vec<_> =
            live_ins(block).chain(results).chain([PhysReg::VCC]).filter(is_listed).collect();
        tracked.sort_unstable();
        tracked.dedup();
        let mut registers = Self { tracked, live: Vec::new(), is_scc_live };
        editor
            .world
            .successors(block)
            .iter()
            .flat_map(|next| live_ins(next.block))
            .for_each(|reg| registers.add(reg));
        registers
    }

    fn add(&mut self, reg: PhysReg) {
        if !self.live.contains(&reg) && self.tracked.iter().any(|tracked| tracked.overlaps(reg)) {
            self.live.push(reg);
        }
    }

    fn step_back(&mut self, editor: &Editor, node: Node) {
        self.is_scc_live = SCC.is_live_before(editor.index[node].effects, self.is_scc_live);
        let operands = editor.operands(node);
        let physical = || {
            operands.iter().filter_map(|operand| {
                operand.register().and_then(|register| Some((register, register.physical_reg()?)))
            })
        };
        for (_, written) in physical().filter(|(register, _)| register.is_def()) {
            self.live.retain(|&reg| !written.covers(reg));
        }
        physical().filter(|(register, _)| register.reads_value()).for_each(|(_, reg)| self.add(reg));
    }
}

impl Editor<'_> {
    fn split_block(&mut self, block: BlockId, wrapped: &[Node], is_scc_live: bool) {
        let mut live = LiveRegisters::at_end(self, block, is_scc_live);
        // What lies after `walked` in the block is accounted for in `live`.
        let mut walked = self.index.backwards(block).next();
        for node in
            self.index.backwards(block).filter(|node| wrapped.binary_search(node).is_ok()).collect::<Vec<_>>()
        {
            let Some((first, last)) = self.extent(node).filter(|_| self.index[node].block == block) else {
                return self.refuse(node, "it needs a waterfall loop, which cannot be put around it here");
            };
            let mut walk_to = |editor: &Self, live: &mut LiveRegisters, stop| {
                while let Some(node) = walked.filter(|_| walked != stop) {
                    live.step_back(editor, node);
                    walked = editor.index.previous(node);
                }
            };
            walk_to(self, &mut live, Some(last));
            let (after, saves_scc) = (live.live.clone(), live.is_scc_live);
            walk_to(self, &mut live, self.index.previous(first));
            let [head, body, rest] = self.wrap(node, first, last, saves_scc);
            for (block, registers) in [(head, &live.live), (body, &live.live), (rest, &after)] {
                let entity = self.world.block_entity(block);
                change::<PhysicalLiveIns>(self.world, entity).0 =
                    registers.iter().map(|&reg| (reg, LaneMask::ALL)).collect();
            }
        }
    }

    /// The first and last instruction of the loop's body. A call takes its arguments and results along.
    fn extent(&self, node: Node) -> Option<(Node, Node)> {
        if self.opcode(node) != opcode!("SI_CALL_ISEL") {
            return Some((node, node));
        }
        let first = std::iter::successors(Some(node), |&node| self.index.previous(node))
            .find(|&node| self.is(node, opcode!("ADJCALLSTACKUP")))?;
        let mut onwards = std::iter::successors(Some(node), |&node| self.index.next(node));
        let end = onwards.find(|&node| self.is(node, opcode!("ADJCALLSTACKDOWN")))?;
        let operands = self.operands(node);
        let is_result = |reg| {
            operands.iter().filter_map(Operand::register).any(|result| result.is_def() && result.reg == reg)
        };
        let takes_result = |&copy: &Node| {
            self.is(copy, Opcode::COPY) && self.register(copy, 1).is_some_and(|source| is_result(source.reg))
        };
        Some((first, onwards.take_while(takes_result).last().unwrap_or(end)))
    }

    /// Returns the new blocks.
    fn wrap(&mut self, node: Node, first: Node, last: Node, saves_scc: bool) -> [BlockId; 3] {
        let (origin, exec, mask_class) =
            (self.before(node), self.target.exec(), self.target.wave_mask_class());
        let at_end = |block| Place { block, next: None, ..origin };
        let head = self.new_block(origin.block);
        let body = self.new_block(head);
        let rest = self.new_block(body);
        self.link_loop(origin.block, [head, body, rest]);
        self.move_tail(self.index.next(last), rest);
        self.move_tail(Some(first), body);
        for inside in self.index.forwards(body).collect::<Vec<_>>() {
            for slot in 0..self.index.slot_count(inside) {
                self.index.reg(inside, slot).into_iter().for_each(|reg| self.clear_kills(reg));
            }
        }

        let (copy_mask, restore) = (
            self.by_wave(opcode!("S_MOV_B32"), opcode!("S_MOV_B64")),
            Place { next: self.index.forwards(rest).next(), ..at_end(rest) },
        );
        if saves_scc {
            let bit = self.emit_value(
                at_end(origin.block),
                reg_class!("sreg_32"),
                opcode!("S_CSELECT_B32"),
                [1, 0].map(Operand::Immediate),
            );
            self.emit(restore, opcode!("S_CMP_LG_U32"), [read(bit), Operand::Immediate(0)]);
        }
        let all_lanes = self.emit_value(at_end(origin.block), mask_class, copy_mask, [read(exec)]);
        self.emit(restore, copy_mask, [write(exec), read(all_lanes)]);

        let mut agreeing = None;
        for misfit in self.misfits(node) {
            self.take_first_value(at_end(head), node, misfit, &mut agreeing);
        }
        let narrow = self.by_wave(opcode!("S_AND_SAVEEXEC_B32"), opcode!("S_AND_SAVEEXEC_B64"));
        let open_lanes =
            self.emit_value(at_end(head), mask_class, narrow, [agreeing.map_or(read(exec), read)]);
        let switch = self.by_wave(opcode!("S_XOR_B32_term"), opcode!("S_XOR_B64_term"));
        self.emit(at_end(body), switch, [write(exec), read(exec), read(open_lanes)]);
        self.emit(at_end(body), opcode!("SI_WATERFALL_LOOP"), [Operand::Block(head)]);
        [head, body, rest]
    }

    fn move_tail(&mut self, mut next: Option<Node>, block: BlockId) {
        while let Some(node) = next {
            next = self.index.next(node);
            self.index.lift(node);
            self.index.place(node, block, None);
        }
    }

    fn link_loop(&mut self, block: BlockId, [head, body, rest]: [BlockId; 3]) {
        let successors = self.world.successors(block).to_vec();
        for successor in &successors {
            let phis: Vec<_> =
                self.index.forwards(successor.block).take_while(|&node| self.is(node, Opcode::PHI)).collect();
            for phi in phis {
                for (slot, _) in
                    self.operands(phi).into_iter().enumerate().filter(|(_, from)| from.block() == Some(block))
                {
                    self.set_operand(phi, slot, Operand::Block(rest));
                }
            }
        }
        let edge = |block, weight| Successor { block, weight: Some(weight) };
        self.world.set_successors(rest, successors);
        self.world.set_successors(block, [edge(head, CERTAIN)]);
        self.world.set_successors(head, [edge(body, CERTAIN)]);
        self.world.set_successors(body, [edge(head, CERTAIN / 2), edge(rest, CERTAIN / 2)]);
    }

    /// Gives an operand the first active lane's value, and narrows `agreeing` to the lanes that have the same.
    fn take_first_value(&mut self, at: Place, node: Node, misfit: Misfit, agreeing: &mut Option<VirtualReg>) {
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
        self.redirect(node, misfit.slot, scalar);
    }
}
