//! The scalar condition code: its writers, its readers, and copies to and from it.
//!
//! When a writer of `$scc` moves, a lane mask takes the place of the bit. Selects, branches, carries
//! and copies read the mask instead. For any other reader, `$scc` is set again from the mask.

use ahash::{AHashMap, AHashSet};
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{
    Bank, Opcode, OpcodeFlags, OperandName, PhysReg, RegClass, opcode, reg_class,
};
use wavelift_components::{
    InstructionId, Operand, ProgramPoint, RegisterFlags, RegisterOperand, Segment, VirtualReg,
};

use super::classes::{LANE_BOOLEAN, is_scalar};
use super::expand::bitwise::select;
use super::expand::{Outcome, Scalar};
use super::fixup::{Fixup, Place, edit, read, reread, write};
use super::mapping::{self, Flag, Lowering};
use super::special::Effects;
use crate::liveness::PhysicalRange;
use crate::points::Numbering;
use crate::uses::{DefUse, Use};

const ALL_OR_NONE: [Operand; 2] = [Operand::Immediate(-1), Operand::Immediate(0)];
const ZERO: Operand = Operand::Immediate(0);

/// Which instruction reads which one's `$scc`. The maps are only looked into, never walked.
#[derive(Default)]
pub struct SccLinks {
    readers: AHashMap<InstructionId, SmallVec<[InstructionId; 2]>>,
    writers: AHashMap<InstructionId, InstructionId>,
    /// Writers whose result a later block reads.
    live_out: AHashSet<InstructionId>,
    /// For a reader whose writer has moved, what to read instead.
    masks: AHashMap<InstructionId, VirtualReg>,
}

impl SccLinks {
    /// The links that the live range of `$scc` shows. Each segment begins at a write or a block's entry.
    pub fn of(world: &World) -> Self {
        let (range, numbering, uses) =
            (PhysicalRange::of(world, PhysReg::SCC), Numbering::of(world), world.resource::<DefUse>());
        let reads = uses
            .reads(PhysReg::SCC)
            .filter(|read| read.operand.reads_value() && !uses.is_debug(read.instruction));
        let mut readers: Vec<_> = reads.map(|read| read.instruction).collect();
        readers.sort_by_key(|&reader| numbering.number(ProgramPoint::Early(reader)));
        readers.dedup();
        let mut links = Self::default();
        for reader in readers {
            if let Some(&Segment { start: ProgramPoint::Late(writer), .. }) = range.segment_before(reader) {
                links.link(writer, reader);
            }
        }
        for segment in range.segments() {
            if let (ProgramPoint::Late(writer), ProgramPoint::Exit(_)) = (segment.start, segment.end) {
                links.live_out.insert(writer);
            }
        }
        links
    }

    fn link(&mut self, writer: InstructionId, reader: InstructionId) {
        self.readers.entry(writer).or_default().push(reader);
        self.writers.insert(reader, writer);
    }

    pub fn writer(&self, reader: InstructionId) -> Option<InstructionId> {
        self.writers.get(&reader).copied()
    }

    /// Some may have been erased.
    pub fn readers(&self, writer: InstructionId) -> &[InstructionId] {
        self.readers.get(&writer).map_or(&[], |readers| readers)
    }
}

/// Turns copies from `$scc` into selects, and copies to it into tests of the active lanes.
pub fn lower_scc_copies(world: &mut World) {
    edit(world, |fixup| {
        for copy in fixup.order().ids() {
            if fixup.is(copy, Opcode::COPY) {
                fixup.lower_scc_copy(copy);
            }
        }
    });
}

impl Fixup<'_> {
    /// The first of two opcodes in a wave of 32, and the second in a wave of 64.
    pub fn by_wave(&self, narrow: Opcode, wide: Opcode) -> Opcode {
        if self.target.wave_size() == 32 { narrow } else { wide }
    }

    pub fn mask_and(&self) -> Opcode {
        self.by_wave(opcode!("S_AND_B32"), opcode!("S_AND_B64"))
    }

    fn is_mask(&self, register: RegisterOperand) -> bool {
        let is_whole_wave = |class| is_scalar(class) && self.bits(register) == self.target.wave_size();
        self.class_of(register.reg).is_some_and(|class| class == LANE_BOOLEAN || is_whole_wave(class))
    }

    fn lower_scc_copy(&mut self, copy: InstructionId) {
        if self.reg(copy, 0).is_some() && self.reg(copy, 1).is_some() {
            return;
        }
        let (Some(result), Some(source)) = (self.register(copy, 0), self.register(copy, 1)) else { return };
        let at = self.before(copy);
        match (result.physical_reg() == Some(PhysReg::SCC), source.physical_reg() == Some(PhysReg::SCC)) {
            (false, false) => return,
            (true, true) => {}
            (true, false) if self.is_mask(source) => self.set_scc(at, reread(source.into())),
            (true, false) => {
                let opcode =
                    if self.bits(source) == 64 { opcode!("S_CMP_LG_U64") } else { opcode!("S_CMP_LG_U32") };
                self.emit(at, opcode, [reread(source.into()), ZERO]);
            }
            (false, true) => {
                let bits = if self.is_mask(result) { self.target.wave_size() } else { self.bits(result) };
                let select = self.select_all_or_none(at, bits, source.is_undef());
                let value = self.reg(select, 0).expect("the select has a result");
                self.emit(at, Opcode::COPY, [result.into(), read(value)]);
            }
        }
        self.erase(copy);
    }

    /// Sets `$scc` to whether any active lane is in `mask`.
    fn set_scc(&mut self, at: Place, mask: Operand) {
        let class = if self.target.wave_size() == 32 { reg_class!("sreg_32") } else { reg_class!("sreg_64") };
        self.emit_value(at, class, self.mask_and(), [mask, read(self.target.exec())]);
    }

    /// Spreads `$scc` over all bits of a new register.
    fn select_all_or_none(&mut self, at: Place, bits: u32, is_undefined: bool) -> InstructionId {
        let (opcode, class): (Opcode, RegClass) = match bits {
            64 => (opcode!("S_CSELECT_B64"), reg_class!("sreg_64_xexec")),
            _ => (opcode!("S_CSELECT_B32"), reg_class!("sreg_32_xm0_xexec")),
        };
        let result = self.create_register(class);
        let select = self.emit(at, opcode, [write(result)].into_iter().chain(ALL_OR_NONE));
        if let Some(scc) = self.register(select, 3).filter(|_| is_undefined) {
            self.set_operand(select, 3, scc.with(RegisterFlags::UNDEF));
        }
        select
    }

    pub fn is_scc_read(&self, writer: InstructionId) -> bool {
        let links = &self.pending.scc;
        self.effects(writer).contains(Effects::WRITES_SCC)
            && (links.live_out.contains(&writer)
                || links.readers(writer).iter().any(|&reader| !self.is_erased(reader)))
    }

    /// Has the readers of an instruction's `$scc` take it from `mask`.
    pub fn replace_scc(&mut self, writer: InstructionId, mask: VirtualReg) {
        let mut is_still_needed = self.pending.scc.live_out.contains(&writer);
        for reader in self.pending.scc.readers.remove(&writer).unwrap_or_default() {
            match mapping::look_up(self.target, self.opcode(reader)) {
                _ if self.is_erased(reader) => {}
                Some((Lowering::Select | Lowering::Branch | Lowering::Carry(_), _)) => {
                    self.pending.scc.masks.insert(reader, mask);
                    self.pending.queue.push(reader);
                }
                _ => is_still_needed |= !self.bypass_scc_copy(reader, mask),
            }
        }
        if is_still_needed {
            self.set_scc(self.before(writer), read(mask));
        }
    }

    fn bypass_scc_copy(&mut self, copy: InstructionId, mask: VirtualReg) -> bool {
        let result =
            self.register(copy, 0).filter(|&result| self.is(copy, Opcode::COPY) && self.is_mask(result));
        let Some(result) = result else { return false };
        match result
            .virtual_reg()
            .filter(|&reg| self.class(reg) == LANE_BOOLEAN || self.constrain(mask, self.class(reg)))
        {
            Some(reg) => _ = self.replace_uses(reg, mask),
            None => _ = self.emit(self.before(copy), Opcode::COPY, [result.into(), read(mask)]),
        }
        self.erase(copy);
        true
    }

    /// The `$scc` that an instruction reads, as a mask.
    pub fn scc_as_mask(&mut self, reader: InstructionId) -> VirtualReg {
        if let Some(&mask) = self.pending.scc.masks.get(&reader) {
            return mask;
        }
        let (at, writer) = (self.before(reader), self.pending.scc.writers.get(&reader).copied());
        let copied =
            writer.filter(|&writer| self.is(writer, Opcode::COPY)).and_then(|copy| self.register(copy, 1));
        if let Some(source) = copied.filter(|&source| self.is_mask(source))
            && let Some(reg) = source.virtual_reg()
        {
            self.clear_kills(reg);
            return self.emit_value(at, self.target.wave_mask_class(), Opcode::COPY, [reread(source.into())]);
        }
        let is_undefined = !self.effects(reader).contains(Effects::READS_SCC);
        let select = self.select_all_or_none(at, self.target.wave_size(), is_undefined);
        // Should the writer move later, this select gives way to its mask.
        writer.into_iter().for_each(|writer| self.pending.scc.link(writer, select));
        self.reg(select, 0).expect("the select has a result")
    }

    /// Queues the scalar addition whose carry an instruction reads, which then queues the instruction again.
    pub fn defers_to_carry_source(&mut self, reader: InstructionId) -> bool {
        let writer = self.pending.scc.writers.get(&reader).copied().filter(|&writer| {
            !self.is_erased(writer)
                && matches!(mapping::look_up(self.target, self.opcode(writer)), Some((Lowering::Carry(_), _)))
        });
        writer.inspect(|&writer| self.pending.queue.push(writer)).is_some()
    }

    /// Works out in each lane what a scalar instruction would have left in `$scc`.
    pub fn recompute_flag(&mut self, scalar: &Scalar, flag: Flag) -> Result<VirtualReg, &'static str> {
        const XOR: Opcode = opcode!("V_XOR_B32_e64");
        let (at, result, sources) = (scalar.at, read(scalar.result), &scalar.sources);
        Ok(match flag {
            Flag::Unknown | Flag::Own => return Err("its `$scc` result is read, and has no vector form"),
            Flag::NonZero => self.is_non_zero(at, RegisterOperand::read(scalar.result)),
            Flag::Compared(opcode) => self.compare(at, opcode, sources),
            Flag::AddOverflow | Flag::SubOverflow => {
                let other = if matches!(flag, Flag::AddOverflow) { result } else { sources[0] };
                let signs =
                    [[sources[0], result], [sources[1], other]].map(|pair| self.vector(at, XOR, &pair));
                let both = self.vector(at, opcode!("V_AND_B32_e64"), &signs);
                self.compare(at, opcode!("V_CMP_LT_I32_e64"), &[both, ZERO])
            }
            Flag::ShiftAddCarry(amount) => {
                let shifted_out = self.compare(
                    at,
                    opcode!("V_CMP_GT_U32_e64"),
                    &[sources[0], Operand::Immediate(0xffff_ffff >> amount)],
                );
                let carried = self.compare(at, opcode!("V_CMP_LT_U32_e64"), &[result, sources[1]]);
                let or = self.by_wave(opcode!("S_OR_B32"), opcode!("S_OR_B64"));
                self.emit_value(at, self.target.wave_mask_class(), or, [read(shifted_out), read(carried)])
            }
        })
    }

    fn is_non_zero(&mut self, at: Place, value: RegisterOperand) -> VirtualReg {
        let opcode =
            if self.bits(value) == 64 { opcode!("V_CMP_NE_U64_e64") } else { opcode!("V_CMP_NE_U32_e64") };
        self.compare(at, opcode, &[value.into(), ZERO])
    }

    /// A carry that is an explicit operand, as a mask.
    pub fn carry_as_mask(&mut self, at: Place, carry: Operand) -> Operand {
        match carry {
            Operand::Register(register) if self.is_mask(register) => carry,
            Operand::Register(register) => read(self.is_non_zero(at, register)),
            _ => {
                let opcode = self.by_wave(opcode!("S_MOV_B32"), opcode!("S_MOV_B64"));
                read(self.emit_value(
                    at,
                    self.target.wave_mask_class(),
                    opcode,
                    [ALL_OR_NONE[usize::from(carry == ZERO)]],
                ))
            }
        }
    }

    pub fn lower_select(&mut self, scalar: &Scalar) -> Outcome {
        let Scalar { instruction, result, ref sources, .. } = *scalar;
        let (mask, bits) = (self.scc_as_mask(instruction), self.class(result).bits());
        if sources[..] == ALL_OR_NONE && bits == self.target.wave_size() {
            // As a mask, the select is its own condition. As a number it is not.
            let uses: SmallVec<[_; 4]> =
                self.index().uses(result).filter(|&found| self.reads_as_mask(found)).collect();
            uses.into_iter().for_each(|found| self.replace_use(found, mask));
            if self.real_uses(result).next().is_none() {
                self.replace_uses(result, mask);
                return Ok(());
            }
        }
        select(self, scalar, read(mask))
    }

    fn reads_as_mask(&self, Use { user, index }: Use) -> bool {
        let opcode = self.opcode(user);
        let wants_scalar =
            self.target.operand_class(opcode, index).is_some_and(|class| class.bank() == Bank::Sgpr);
        let is_condition = opcode.flags().contains(OpcodeFlags::VALU)
            && opcode.operand_index(OperandName::Src2) == Some(index);
        let sets_exec = opcode.implicit_defs().any(|reg| reg == PhysReg::EXEC);
        wants_scalar && (is_condition || sets_exec)
            || opcode == Opcode::COPY && self.class_at(user, 0) == Some(LANE_BOOLEAN)
    }

    pub fn lower_branch(&mut self, branch: InstructionId) -> Result<(), &'static str> {
        let opcode = self.target.valu_form(self.opcode(branch)).ok_or("it has no vector form")?;
        let (mask, block) = (self.scc_as_mask(branch), self.block(branch));
        let at = self.before_terminators(block, branch);
        if self.is_vcc_in_use(at.next.unwrap_or(branch)) {
            return Err("its vector form needs `$vcc`, which is in use");
        }
        let target = self.operand(branch, 0).ok_or("it lacks operands")?;
        self.emit(at, self.mask_and(), [write(self.target.vcc()), read(self.target.exec()), read(mask)]);
        self.emit(self.before(branch), opcode, [target]);
        self.erase(branch);
        Ok(())
    }
}
