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
use wavelift_components::target::{Bank, Opcode, opcode, reg_class};
use wavelift_components::{BlockId, Operand, ReadFunction, RegisterOperand, Successor, VirtualReg};

use super::carried::LiveRegisters;
use super::classes::{FIRST_LANE, dwords, in_sequence};
use super::editor::{Editor, Place, edit, read, reread, write};
use super::first_lane::{READ_FIRST_LANE, dwords_of};
use super::index::Node;
use super::scalar_operands::Misfit;
use super::special::SCC;
use crate::edit::EditFunction;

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

impl Editor<'_> {
    fn split_block(&mut self, block: BlockId, wrapped: &[Node], is_scc_live: bool) {
        let mut live = LiveRegisters::at_end(self, block, is_scc_live);
        let nodes = self.index.backwards(block).filter(|node| wrapped.binary_search(node).is_ok());
        for node in nodes.collect::<Vec<_>>() {
            let Some((first, last)) = self.extent(node).filter(|_| self.index[node].block == block) else {
                return self.refuse(node, "it needs a waterfall loop, which cannot be put around it here");
            };
            let crossing = live.cross(self, first, last);
            let places = self.split_around(node, first, last);
            if crossing.is_scc_live {
                self.carry_scc(&places);
            }
            let carried = self.save_registers(&crossing, &places);
            self.build_loop(node, &places);
            for (reg, value) in carried {
                self.emit(places.after, Opcode::COPY, [write(reg), read(value)]);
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

    /// Puts `first` to `last` in a block of their own, with an empty one before it.
    fn split_around(&mut self, node: Node, first: Node, last: Node) -> Places {
        let origin = self.before(node);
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
        let at_end = |block| Place { block, next: None, ..origin };
        let at_start = |block| Place { next: self.index.forwards(block).next(), ..at_end(block) };
        Places {
            before: at_end(origin.block),
            head: at_end(head),
            body_start: at_start(body),
            body_end: at_end(body),
            after: at_start(rest),
        }
    }

    fn build_loop(&mut self, node: Node, places: &Places) {
        let (exec, class) = (self.target.exec(), self.target.wave_mask_class());
        let copy = self.by_wave(opcode!("S_MOV_B32"), opcode!("S_MOV_B64"));
        let all_lanes = self.emit_value(places.before, class, copy, [read(exec)]);
        let mut agreeing = None;
        for misfit in self.misfits(node) {
            self.take_first_value(places.head, node, misfit, &mut agreeing);
        }
        let narrow = self.by_wave(opcode!("S_AND_SAVEEXEC_B32"), opcode!("S_AND_SAVEEXEC_B64"));
        let open_lanes = self.emit_value(places.head, class, narrow, [agreeing.map_or(read(exec), read)]);
        let switch = self.by_wave(opcode!("S_XOR_B32_term"), opcode!("S_XOR_B64_term"));
        self.emit(places.body_end, switch, [write(exec), read(exec), read(open_lanes)]);
        self.emit(places.body_end, opcode!("SI_WATERFALL_LOOP"), [Operand::Block(places.head.block)]);
        self.emit(places.after, copy, [write(exec), read(all_lanes)]);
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
