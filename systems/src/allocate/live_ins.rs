//! Listing the vector registers that are live into each block.
//!
//! llc wants a write on every path to each physical register that is read, even where the virtual one had lanes
//! that were never defined. So this is worked out anew, from the registers as they will be. A read of such a lane
//! reaches back to whatever was there before, or to an `IMPLICIT_DEF` at the entry.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{Bank, LaneMask, Opcode, PhysReg, sub_reg};
use wavelift_components::{Annotations, BlockId, PhysicalLiveIns, ReadFunction, Reg, RegisterOperand};

use super::rewrite::Renaming;
use crate::assignment::set_bits;
use crate::checkpoint::change;
use crate::edit::Editor;
use crate::flow::FlowGraph;
use crate::points::BlockOrder;
use crate::uses::DefUse;

/// A set of register halves: first the VGPRs', and then the AGPRs'.
type Halves = BitVec<u64>;

#[derive(Clone, Copy)]
struct Numbering {
    /// The registers in each file.
    dwords: usize,
}

impl Numbering {
    #[inline]
    fn halves(self, reg: PhysReg) -> Option<std::ops::Range<usize>> {
        let bank = Some(reg.bank()).filter(|bank| bank.is_vector())?;
        let index = reg.hardware_index()?;
        let is_high =
            reg.bits() == 16 && PhysReg::vector(bank, index, 1)?.sub_reg(sub_reg!("hi16")) == Some(reg);
        let first =
            2 * (index as usize + if bank == Bank::Agpr { self.dwords } else { 0 }) + usize::from(is_high);
        Some(first..first + reg.bits() as usize / 16)
            .filter(|_| index as usize + reg.bits() as usize / 32 <= self.dwords)
    }

    fn registers(self, set: &Halves) -> impl Iterator<Item = PhysReg> {
        let pairs = set.as_raw_slice().iter().enumerate().flat_map(|(index, &word)| {
            let low_halves = set_bits((word | word >> 1) & (u64::MAX / 3));
            low_halves.map(move |bit| (32 * index + bit as usize / 2, word >> bit & 0b11))
        });
        pairs.filter_map(move |(dword, halves)| {
            let (bank, index) =
                dword.checked_sub(self.dwords).map_or((Bank::Vgpr, dword), |index| (Bank::Agpr, index));
            let whole = PhysReg::vector(bank, index as u32, 1)?;
            match halves {
                0b11 => Some(whole),
                0b01 => whole.sub_reg(sub_reg!("lo16")),
                _ => whole.sub_reg(sub_reg!("hi16")),
            }
        })
    }
}

/// Sets each block's live-ins, while the operands are still virtual.
pub(super) fn list_live_ins(world: &mut World, renaming: &Renaming) {
    let numbering = Numbering { dwords: world.target().addressable_vgprs() as usize };
    let (live, blocks) = (solve(world, renaming, numbering), world.blocks().to_vec());
    for (&block, is_entry) in blocks.iter().zip([true].into_iter().chain(std::iter::repeat(false))) {
        let (entity, mut wanted) = (world.block_entity(block), live[block.index()].clone());
        if wanted.not_any() {
            continue;
        }
        for halves in
            world.component::<PhysicalLiveIns>(entity).0.iter().filter_map(|&(reg, _)| numbering.halves(reg))
        {
            wanted[halves].fill(false);
        }
        if wanted.not_any() {
            continue;
        }
        if is_entry {
            let mut editor = Editor::new(world);
            for reg in numbering.registers(&wanted) {
                let result = RegisterOperand::write(reg).into();
                let id = editor.create(Opcode::IMPLICIT_DEF.into(), &[result], Annotations::default());
                let first = editor.order().of_block(block).next();
                editor.place(id, block, first);
            }
        } else {
            let listed = numbering.registers(&wanted).map(|reg| (reg, LaneMask::ALL));
            change::<PhysicalLiveIns>(world, entity).0.extend(listed);
        }
    }
}

/// By block, what is live into it.
fn solve(world: &World, renaming: &Renaming, numbering: Numbering) -> Vec<Halves> {
    let (uses, graph) = (world.resource::<DefUse>(), world.resource::<FlowGraph>());
    let empty = bitvec![u64, Lsb0; 0; 4 * numbering.dwords];
    let (mut live, mut written) =
        (vec![empty.clone(); graph.block_count()], vec![empty; graph.block_count()]);
    let wholes: Vec<_> = renaming.written().map(|reg| numbering.halves(reg?)).collect();
    let halves_of = |operand: RegisterOperand| match operand.reg {
        Reg::Physical(reg) => numbering.halves(reg),
        Reg::Virtual(reg) if operand.sub.is_none() => wholes[reg.index()].clone(),
        Reg::Virtual(reg) => {
            let first = wholes[reg.index()].as_ref()?.start + operand.sub.bit_offset() as usize / 16;
            Some(first..first + operand.sub.bits() as usize / 16)
        }
    };
    let mut results = Vec::new();
    for block in (0..graph.block_count() as u32).map(BlockId) {
        let (live, written) =
            (live[block.index()].as_raw_mut_slice(), written[block.index()].as_raw_mut_slice());
        for id in world.order().of_block(block).filter(|&id| !uses.is_debug(id)) {
            for operand in uses.operands(id).filter_map(|named| named.register()) {
                let Some(halves) = halves_of(operand) else {
                    continue;
                };
                let (word, bits) =
                    (halves.start / 64, u128::from(u64::MAX >> (64 - halves.len())) << (halves.start % 64));
                for (word, bits) in [(word, bits as u64), (word + 1, (bits >> 64) as u64)] {
                    if bits != 0 && operand.is_def() {
                        results.push((word, bits));
                    } else if bits != 0 && operand.reads_value() {
                        live[word] |= bits & !written[word];
                    }
                }
            }
            results.drain(..).for_each(|(word, bits)| written[word] |= bits);
        }
    }
    let mut open = world.resource::<BlockOrder>().blocks().to_vec();
    let mut is_open = bitvec![1; graph.block_count()];
    while let Some(block) = open.pop() {
        is_open.set(block.index(), false);
        for &from in graph.predecessors(block) {
            let mut has_grown = false;
            for word in 0..written[from.index()].as_raw_slice().len() {
                let passing =
                    live[block.index()].as_raw_slice()[word] & !written[from.index()].as_raw_slice()[word];
                let own = &mut live[from.index()].as_raw_mut_slice()[word];
                has_grown |= passing & !*own != 0;
                *own |= passing;
            }
            if has_grown && !is_open.replace(from.index(), true) {
                open.push(from);
            }
        }
    }
    live
}
