//! The `undef` writes over which LLVM loses a live value when it computes live intervals afresh.
//!
//! An `undef` write of a sub-register leaves the other lanes without a value. Let a block read such a lane and then
//! hold that write, and let a path lead on from there to another read. Searching back from that read, LLVM takes the
//! lane for undefined at the block's *entry* too, and its register goes to another value. Plain llc keeps the
//! intervals that its coalescer has made, and so meets this only in the few that a later pass computes again. A resumed
//! llc and the plugin compute them all.
//!
//! Without the flag, the lane merely lives on. An `IMPLICIT_DEF`, as an if/else leaves for a PHI, writes the whole
//! register instead, so that the register stays free between that read and it.

use ahash::{AHashMap, AHashSet};
use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{LaneMask, Opcode, OpcodeFlags, SubReg};
use wavelift_components::{
    BlockId, Layout, Operand, OperandTable, Operands, ReadFunction, RegisterFlags, RegisterOperand,
    VirtualReg,
};

use crate::edit::EditFunction;
use crate::lists::Lists;

/// What one block does with the lanes of one register.
#[derive(Clone, Copy, Default)]
struct Effect {
    /// Read with the value that they had on entry.
    read: LaneMask,
    written: LaneMask,
    undefined: LaneMask,
}

impl Effect {
    fn at_risk(self) -> LaneMask {
        self.read & self.undefined & !self.written
    }
}

/// The flags that must go before LLVM computes a function's live intervals. Nearly no function has any.
#[derive(Default)]
pub struct UndefRepairs {
    /// Their `killed` and `dead` flags may no longer hold.
    registers: AHashSet<VirtualReg>,
    /// Where they lose `undef`.
    writes: AHashSet<(VirtualReg, BlockId)>,
}

impl UndefRepairs {
    /// The repairs for the function in `world`.
    pub fn of(world: &World) -> Self {
        let (effects, mut repairs, mut predecessors) = (effects(world), Self::default(), None);
        for (effects, reg) in effects.iter().zip((0..).map(VirtualReg)) {
            let risks = effects.iter().filter(|(_, effect)| effect.at_risk().any());
            if risks.clone().next().is_some()
                && is_lost(effects, predecessors.get_or_insert_with(|| predecessors_of(world)))
            {
                // Lanes that live longer may come to matter in the register's other blocks.
                repairs.writes.extend(risks.map(|&(block, _)| (reg, block)));
                repairs.registers.insert(reg);
            }
        }
        repairs
    }

    /// The operands of an instruction in `block`, if they must change. They are asked for only if any may.
    pub fn apply<'a>(
        &self,
        block: BlockId,
        opcode: Opcode,
        operands: impl FnOnce() -> &'a [Operand],
    ) -> Option<Vec<Operand>> {
        let old = (!self.registers.is_empty()).then(operands)?;
        Some(old.iter().map(|&operand| self.repaired(block, opcode, operand)).collect())
            .filter(|new| new != old)
    }

    fn repaired(&self, block: BlockId, opcode: Opcode, operand: Operand) -> Operand {
        let Some((register, reg)) = operand.register().and_then(|it| Some((it, it.virtual_reg()?))) else {
            return operand;
        };
        let mut dropped = RegisterFlags::empty();
        dropped.set(RegisterFlags::KILL | RegisterFlags::DEAD, self.registers.contains(&reg));
        dropped.set(RegisterFlags::UNDEF, register.is_def() && self.writes.contains(&(reg, block)));
        let is_widened =
            opcode == Opcode::IMPLICIT_DEF && (register.flags & dropped).contains(RegisterFlags::UNDEF);
        let sub = if is_widened { SubReg::default() } else { register.sub };
        RegisterOperand { sub, ..register.without(dropped) }.into()
    }
}

/// Makes the [`UndefRepairs`]. Text needs no such step, for they are made as it is written.
pub fn repair_undef_writes(world: &mut World) {
    let repairs = UndefRepairs::of(world);
    if repairs.registers.is_empty() {
        return;
    }
    for instruction in world.instructions().collect::<Vec<_>>() {
        let (block, opcode) = (world.block_of(instruction), world.opcode(instruction));
        for (index, operand) in world.operands(instruction).enumerate().collect::<Vec<_>>() {
            let repaired = repairs.repaired(block, opcode, operand);
            if repaired != operand {
                world.set_operand(instruction, index, repaired);
            }
        }
    }
}

/// By register, if it has an `undef` write: the effect of each block that names it.
fn effects(world: &World) -> Lists<(BlockId, Effect)> {
    let (Some(mut operands), Some(mut lists)) =
        (world.try_query::<&Operand>(), world.try_query::<&Operands>())
    else {
        return Lists::default();
    };
    let mut has_undef_write = bitvec![0; world.register_count()];
    let writes = operands.iter(world).filter_map(Operand::register).filter(|it| it.is_def() && it.is_undef());
    writes.filter_map(|it| it.virtual_reg()).for_each(|reg| has_undef_write.set(reg.index(), true));
    if has_undef_write.not_any() {
        return Lists::default();
    }

    let (lists, mut table) = (lists.query(world), OperandTable::of(world));
    let mut found: Vec<(usize, (BlockId, Effect))> = Vec::new();
    let mut latest = vec![usize::MAX; world.register_count()];
    let is_followed = |it: &RegisterOperand| it.virtual_reg().is_some_and(|reg| has_undef_write[reg.index()]);
    for &block in world.blocks() {
        let first = found.len();
        for instruction in world.instructions_of(block) {
            let operands = table.get(lists.get(instruction).expect("a body holds instructions"));
            let named = operands.iter().filter_map(Operand::register).filter(is_followed);
            if named.clone().next().is_none()
                || world.opcode(instruction).flags().contains(OpcodeFlags::DEBUG)
            {
                continue;
            }
            for operand in named.clone().filter(|it| it.reads_value()).chain(named.filter(|it| it.is_def())) {
                let reg = operand.virtual_reg().expect("it is followed");
                if !(first..found.len()).contains(&latest[reg.index()]) {
                    latest[reg.index()] = found.len();
                    found.push((reg.index(), (block, Effect::default())));
                }
                let (all, (_, (_, effect))) = (world.class_of(reg).lanes(), &mut found[latest[reg.index()]]);
                let lanes = if operand.sub.is_none() { all } else { operand.sub.lanes() };
                if operand.is_def() {
                    effect.written |= lanes;
                    effect.undefined |= if operand.is_undef() { all & !lanes } else { LaneMask::default() };
                } else {
                    effect.read |= lanes & !(effect.written | effect.undefined);
                }
            }
        }
    }
    Lists::grouped(world.register_count(), found.iter().copied())
}

fn predecessors_of(world: &World) -> Lists<BlockId> {
    let edges = |&from: &BlockId| world.successors(from).iter().map(move |to| (to.block.index(), from));
    Lists::grouped(world.resource::<Layout>().count(), world.blocks().iter().flat_map(edges))
}

/// Whether a read of a register can be reached from the end of a block that puts the same lane at risk.
fn is_lost(effects: &[(BlockId, Effect)], predecessors: &Lists<BlockId>) -> bool {
    let at_risk = effects.iter().fold(LaneMask::default(), |all, (_, effect)| all | effect.at_risk());
    let mut pending: Vec<_> = effects.iter().map(|&(block, effect)| (block, effect.read & at_risk)).collect();
    let (effects, mut live_out) =
        (AHashMap::from_iter(effects.iter().copied()), AHashMap::<_, LaneMask>::new());
    while let Some((block, live_in)) = pending.pop() {
        for &from in predecessors[block.index()].iter().filter(|_| live_in.any()) {
            let (effect, known) =
                (effects.get(&from).copied().unwrap_or_default(), live_out.entry(from).or_default());
            let new = live_in & !std::mem::replace(known, *known | live_in);
            if new.overlaps(effect.at_risk()) {
                return true;
            }
            pending.push((from, new & !(effect.written | effect.undefined)));
        }
    }
    false
}
