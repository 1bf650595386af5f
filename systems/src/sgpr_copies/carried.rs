//! Carries the values of physical registers across a waterfall loop.
//!
//! In SSA form no allocatable register may be live into a block but the first, so each value goes
//! through a virtual register. The loop's own mask arithmetic overwrites `$scc`.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Opcode, PhysReg, RegUnit, opcode, reg_class};
use wavelift_components::{
    BlockId, InstructionId, LiveRange, Operand, PhysicalLiveIns, ProgramPoint, ReadFunction, RegisterOperand,
    Segment, VirtualReg,
};

use super::fixup::{Fixup, read, write};
use super::waterfall::Places;
use crate::liveness::{PhysicalRange, UnitRanges};
use crate::points::Numbering;
use crate::uses::{DefUse, Named};

/// What is live around the body of a loop.
pub struct Crossing {
    /// Whether `$scc` is read after it.
    pub is_scc_live: bool,
    before: Vec<PhysReg>,
    /// Each with whether the body writes any of it.
    after: Vec<(PhysReg, bool)>,
}

/// Finds [`Crossing`]s in the live ranges of physical units.
pub struct Crossings<'w> {
    world: &'w World,
    /// The units that each block receives or writes by name, sorted. Any other is reserved, and may cross blocks.
    owned: Vec<(BlockId, RegUnit)>,
}

impl<'w> Crossings<'w> {
    pub fn of(world: &'w World) -> Self {
        let uses = world.resource::<DefUse>();
        // A call's results are implicit, as is the stack pointer that the instructions around it write.
        let results = uses.physical_registers().flat_map(|reg| {
            let defs =
                uses.definitions(reg).filter(move |def| !def.operand.is_implicit() || reg.bank().is_vector());
            defs.map(move |def| (world.order().block(def.instruction), reg))
        });
        let received = world
            .blocks()
            .iter()
            .flat_map(|&block| live_ins(world, block).chain([PhysReg::VCC]).map(move |reg| (block, reg)));
        let needs_carrying = |&(_, reg): &(BlockId, PhysReg)| {
            reg.bank() != Bank::Mixed
                && !reg.overlaps(PhysReg::EXEC)
                && ![PhysReg::SCC, PhysReg::M0].contains(&reg)
        };
        let carried = results.chain(received).filter(needs_carrying);
        let mut owned: Vec<_> =
            carried.flat_map(|(block, reg)| reg.units().map(move |unit| (block, unit))).collect();
        owned.sort_unstable();
        owned.dedup();
        Self { world, owned }
    }

    /// What is live around the instructions from `first` to `last`, of one block.
    pub fn around(&self, first: InstructionId, last: InstructionId) -> Crossing {
        let (world, numbering) = (self.world, Numbering::of(self.world));
        let (block, start, end) =
            (numbering.order.block(first), ProgramPoint::Early(first), ProgramPoint::After(last));
        let is_scc_live = PhysicalRange::of(world, PhysReg::SCC).is_live_at(end);
        let mut crossing = Crossing { is_scc_live, before: Vec::new(), after: Vec::new() };
        let owned = &self.owned[self.owned.partition_point(|&(owner, _)| owner < block)..];
        for &(_, unit) in owned.iter().take_while(|&&(owner, _)| owner == block) {
            let Some(entity) = world.resource::<UnitRanges>().entity(unit) else { continue };
            let range: &LiveRange = world.component(entity);
            let (before, after) = (numbering.segment_before(range, start), numbering.segment_at(range, end));
            let name = |segment| self.name(block, unit, segment);
            if let Some(reg) = before.and_then(name).filter(|reg| !crossing.before.contains(reg)) {
                crossing.before.push(reg);
            }
            if let Some(reg) = after.and_then(name) {
                match crossing.after.iter_mut().find(|(known, _)| *known == reg) {
                    Some((_, is_written)) => *is_written |= before != after,
                    None => crossing.after.push((reg, before != after)),
                }
            }
        }
        crossing
    }

    /// The register as which a unit is last read in a segment, or leaves the block. A copy needs a name.
    fn name(&self, block: BlockId, unit: RegUnit, segment: &Segment) -> Option<PhysReg> {
        let holds_unit = |reg: &PhysReg| reg.units().any(|own| own == unit);
        match segment.end {
            ProgramPoint::Early(reader) | ProgramPoint::Late(reader) | ProgramPoint::After(reader) => {
                let operands = self.world.resource::<DefUse>().operands(reader).filter_map(Named::register);
                operands
                    .filter(RegisterOperand::reads_value)
                    .filter_map(|it| it.physical_reg())
                    .find(holds_unit)
            }
            ProgramPoint::Entry(_) | ProgramPoint::Exit(_) => {
                let successors = self.world.successors(block).iter();
                successors.flat_map(|next| live_ins(self.world, next.block)).find(holds_unit)
            }
        }
    }
}

fn live_ins(world: &World, block: BlockId) -> impl Iterator<Item = PhysReg> {
    world.component::<PhysicalLiveIns>(world.block_entity(block)).0.iter().map(|&(reg, _)| reg)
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
        let place = |is_written| if is_written { places.body_end } else { places.before };
        crossing.after.iter().map(|&(reg, is_written)| (reg, save(self, place(is_written), reg))).collect()
    }
}
