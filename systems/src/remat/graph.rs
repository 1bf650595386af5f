//! Definitions and their readers, 32 bits at a time, for the real instructions and the planned ones.
//!
//! A register is looked at only when a question leads to it, so the work follows the candidates.

use std::ops::Range;

use smallvec::SmallVec;
use wavelift_components::target::LaneMask;
use wavelift_components::{File, ReadFunction, VirtualReg};

use super::linear::{LinearCode, Position};
use super::purity::{self, Needs};
use crate::ids::index_type;
use crate::lists::Lists;
use crate::region::{LocalReg, Reference};

index_type! {
    /// An instruction. A real one has its position as its id, and planned copies follow.
    pub(super) PlanInstruction
}

index_type! {
    /// A virtual register operand.
    pub(super) PlanOperandId
}

index_type! {
    /// What 32 bits of a register hold from one write to the next in linear order.
    pub(super) DwordValueId
}

#[derive(Clone)]
pub(super) struct PlanOperand {
    pub instruction: PlanInstruction,
    pub index: u16,
    pub is_def: bool,
    /// The register that the operand is to name. Those from `register_count` on are planned.
    pub reg: VirtualReg,
    pub lanes: LaneMask,
    /// What it reads or writes, by rising dword.
    pub values: SmallVec<[DwordValueId; 4]>,
}

#[derive(Clone)]
pub(super) struct DwordValue {
    /// The instruction that writes it, if all its readers see that write and no other, and no one else does.
    pub def: Option<PlanInstruction>,
    /// Whether it is known to hold no value.
    pub is_undefined: bool,
    pub file: File,
    pub dword: u8,
    pub start: Position,
    /// How far its readers keep it alive.
    pub end: Position,
    /// The next write in linear order.
    pub overwritten_at: Position,
    /// A long list may still hold some that have gone: up to `lost_readers` of them.
    pub readers: SmallVec<[PlanOperandId; 4]>,
    pub lost_readers: u32,
    /// How many values could be rebuilt from it, and across which position that was counted.
    pub sharers: Option<(Position, u32)>,
}

/// A planned instruction.
pub(super) struct Copy {
    /// It goes before the instruction here.
    pub site: Position,
    /// The real instruction that it repeats.
    pub source: Position,
    pub operands: Range<u32>,
}

pub(super) struct DefUseGraph<'w> {
    pub linear: LinearCode<'w>,
    pub operands: Vec<PlanOperand>,
    pub values: Vec<DwordValue>,
    pub copies: Vec<Copy>,
    /// For each planned register, the real one that it stands for.
    pub planned_registers: Vec<VirtualReg>,
    /// Where each register is named: the position, and the index among that node's references.
    mentions: Lists<(Position, u16)>,
    /// Where each position's references start in `real_operands`.
    first_references: Vec<u32>,
    real_operands: Vec<Option<PlanOperandId>>,
    needs: Vec<Option<Option<Needs>>>,
}

impl<'w> DefUseGraph<'w> {
    pub fn new(linear: LinearCode<'w>) -> Self {
        let mut first_references = Vec::with_capacity(linear.len() as usize);
        let mut mentions = Vec::with_capacity(3 * linear.len() as usize);
        for position in 0..linear.len() {
            let (region, node) = linear.place(position);
            let code = linear.codes[region.index()];
            first_references.push(mentions.len() as u32);
            let references = code.references[node.index()].iter().zip(0..);
            mentions.extend(references.map(|(reference, index)| {
                (code.registers[reference.local.index()].reg.0, (position, index))
            }));
        }
        Self {
            operands: Vec::with_capacity(mentions.len() / 2),
            values: Vec::with_capacity(linear.len() as usize),
            copies: Vec::new(),
            planned_registers: Vec::new(),
            first_references,
            real_operands: vec![None; mentions.len()],
            mentions: Lists::grouped(
                linear.world.register_count(),
                mentions.iter().map(|&(reg, mention)| (reg as usize, mention)),
            ),
            needs: vec![None; linear.len() as usize],
            linear,
        }
    }

    #[inline]
    pub fn operand(&self, operand: PlanOperandId) -> &PlanOperand {
        &self.operands[operand.index()]
    }

    #[inline]
    pub fn value(&self, value: DwordValueId) -> &DwordValue {
        &self.values[value.index()]
    }

    #[inline]
    pub fn copy(&self, instruction: PlanInstruction) -> Option<&Copy> {
        self.copies.get(instruction.0.checked_sub(self.linear.len())? as usize)
    }

    /// Where an instruction stands, or is to stand.
    #[inline]
    pub fn position(&self, instruction: PlanInstruction) -> Position {
        self.copy(instruction).map_or(instruction.0, |copy| copy.site)
    }

    /// Where an operand's instruction stands, or is to stand.
    #[inline]
    pub fn position_of_operand(&self, operand: PlanOperandId) -> Position {
        self.position(self.operand(operand).instruction)
    }

    /// The position of the real instruction that this one is or repeats.
    #[inline]
    pub fn source(&self, instruction: PlanInstruction) -> Position {
        self.copy(instruction).map_or(instruction.0, |copy| copy.source)
    }

    /// The real register that a register is or stands for.
    pub fn real_register(&self, reg: VirtualReg) -> VirtualReg {
        reg.index().checked_sub(self.mentions.len()).map_or(reg, |planned| self.planned_registers[planned])
    }

    pub fn plan_register(&mut self, like: VirtualReg) -> VirtualReg {
        self.planned_registers.push(self.real_register(like));
        VirtualReg((self.mentions.len() + self.planned_registers.len() - 1) as u32)
    }

    /// What an instruction needs in order to be recomputed; `None` if it cannot be.
    #[inline]
    pub fn needs(&mut self, instruction: PlanInstruction) -> Option<Needs> {
        let source = self.source(instruction);
        let linear = &self.linear;
        *self.needs[source as usize].get_or_insert_with(|| {
            let (region, node) = linear.place(source);
            let is_allowed =
                |needs: &Needs| !(linear.has_whole_wave_code && needs.intersects(Needs::LANES | Needs::EXEC));
            purity::needs(linear.codes[region.index()], node).filter(is_allowed)
        })
    }

    fn references(&self, position: Position) -> &'w [Reference] {
        let (region, node) = self.linear.place(position);
        &self.linear.codes[region.index()].references[node.index()]
    }

    /// An instruction's operands, reads first.
    pub fn operands_of(&mut self, instruction: PlanInstruction) -> SmallVec<[PlanOperandId; 6]> {
        match self.copy(instruction) {
            Some(copy) => copy.operands.clone().map(PlanOperandId).collect(),
            None => (0..self.references(instruction.0).len())
                .map(|index| self.real_operand(instruction.0, index))
                .collect(),
        }
    }

    /// The values that an instruction writes.
    pub fn results_of(&mut self, instruction: PlanInstruction) -> SmallVec<[DwordValueId; 4]> {
        let (mut results, copy) = (SmallVec::new(), self.copy(instruction).map(|copy| copy.operands.clone()));
        let references = self.references(self.source(instruction));
        for index in references.iter().take_while(|reference| !reference.is_def()).count()..references.len() {
            let def = copy.as_ref().map_or_else(
                || self.real_operand(instruction.0, index),
                |operands| PlanOperandId(operands.start + index as u32),
            );
            results.extend_from_slice(&self.operand(def).values);
        }
        results
    }

    #[inline]
    fn real_operand(&mut self, position: Position, index: usize) -> PlanOperandId {
        let entry = self.first_references[position as usize] as usize + index;
        if self.real_operands[entry].is_none() {
            let code = self.linear.codes[self.linear.region(position).index()];
            let register = code.registers[self.references(position)[index].local.index()];
            self.add_register(register.reg, register.file, register.lanes);
        }
        self.real_operands[entry].expect("its register was added")
    }

    /// Makes the operands and values of one register.
    fn add_register(&mut self, reg: VirtualReg, file: File, all: LaneMask) {
        let (first_value, mentions) = (self.values.len(), self.mentions.range(reg.index()));
        let mut current: [Option<DwordValueId>; 32] = [None; 32];
        let mut def_region = None;
        // Whether each write is known to be seen by the reads that follow it in linear order, and no others.
        let mut is_plain = !self.linear.world.register(reg).is_whole_wave;
        for mention in mentions.clone() {
            let (position, index) = self.mentions.items()[mention];
            let reference = self.references(position)[index as usize];
            let (id, instruction) = (PlanOperandId::new(self.operands.len()), PlanInstruction(position));
            let mut values = SmallVec::new();
            if reference.is_def() {
                let region = self.linear.region(position);
                let has_halves = all.0 > 1 && reference.lanes.0.count_ones() != 2 * reference.lanes.dwords();
                is_plain &= *def_region.get_or_insert(region) == region && !has_halves;
                let cleared = if reference.lanes != all && self.clears_other_lanes(position, &reference) {
                    all
                } else {
                    reference.lanes
                };
                for dword in cleared.dword_indices() {
                    let is_undefined = reference.lanes.0 >> (2 * dword) & 3 == 0;
                    let value = self.add_value(
                        Some(instruction).filter(|_| !is_undefined),
                        is_undefined,
                        file,
                        dword as u8,
                        position,
                    );
                    if let Some(old) = current[dword].replace(value) {
                        let old = &mut self.values[old.index()];
                        old.overwritten_at = old.overwritten_at.min(position);
                    }
                    values.extend((!is_undefined).then_some(value));
                }
            } else {
                for dword in reference.lanes.dword_indices() {
                    is_plain &= current[dword].is_some();
                    let value = *current[dword]
                        .get_or_insert_with(|| self.add_value(None, false, file, dword as u8, 0));
                    self.values[value.index()].readers.push(id);
                    values.push(value);
                }
            }
            self.operands.push(PlanOperand {
                instruction,
                index: reference.operand,
                is_def: reference.is_def(),
                reg,
                lanes: reference.lanes,
                values,
            });
            self.real_operands[self.first_references[position as usize] as usize + index as usize] = Some(id);
            let next = self.mentions.items()[mention + 1..mentions.end].first();
            if all.0 > 1
                && next.is_none_or(|&(next, _)| self.linear.region(next) != self.linear.region(position))
            {
                self.leave_region(position, reference.local, &current);
            }
        }
        for value in (first_value..self.values.len()).map(DwordValueId::new) {
            self.values[value.index()].end = self.end_of(value);
            if !is_plain {
                (self.values[value.index()].def, self.values[value.index()].is_undefined) = (None, false);
            }
        }
    }

    /// The flag may have moved since the region was gathered.
    fn clears_other_lanes(&self, position: Position, def: &Reference) -> bool {
        let operand = self.linear.world.operand(self.linear.node(position).entity, def.operand.into());
        operand.and_then(|operand| operand.register()).is_some_and(|operand| operand.is_undef())
    }

    /// Liveness goes by the code, so what that says a region loses cannot be made to live past it.
    fn leave_region(&mut self, position: Position, local: LocalReg, current: &[Option<DwordValueId>; 32]) {
        let region = self.linear.region(position);
        let usage = self.linear.codes[region.index()].registers[local.index()].usage;
        for value in (usage.cleared & !usage.written).dword_indices().filter_map(|dword| current[dword]) {
            let value = &mut self.values[value.index()];
            value.overwritten_at = value.overwritten_at.min(self.linear.positions(region).end - 1);
        }
    }

    pub fn add_value(
        &mut self,
        def: Option<PlanInstruction>,
        is_undefined: bool,
        file: File,
        dword: u8,
        start: Position,
    ) -> DwordValueId {
        let readers = SmallVec::new();
        self.values.push(DwordValue {
            def,
            is_undefined,
            file,
            dword,
            start,
            end: start,
            overwritten_at: Position::MAX,
            readers,
            lost_readers: 0,
            sharers: None,
        });
        DwordValueId::new(self.values.len() - 1)
    }

    /// How far one reader keeps a value alive. A register that is rewritten in a loop is free after its last read.
    #[inline]
    pub fn reach(&self, value: &DwordValue, reader: PlanOperandId) -> Position {
        let position = self.position_of_operand(reader);
        Some(self.linear.horizon(value.start, position))
            .filter(|&horizon| horizon <= value.overwritten_at)
            .unwrap_or(position)
    }

    /// How far all its readers keep a value alive.
    pub fn end_of(&self, value: DwordValueId) -> Position {
        let value = self.value(value);
        value.readers.iter().map(|&reader| self.reach(value, reader)).fold(value.start, Position::max)
    }
}
