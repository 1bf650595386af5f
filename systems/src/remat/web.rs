//! Definitions and their readers, 32 bits at a time, for the real instructions and the planned ones.
//!
//! A register is looked at only when a question leads to it, so the work follows the candidates.

use std::ops::Range;

use smallvec::SmallVec;
use wavelift_components::target::LaneMask;
use wavelift_components::{ReadFunction, VirtualReg};

use super::line::{Line, Position};
use super::purity::{self, Needs};
use crate::ids::index_type;
use crate::lists::Lists;
use crate::pressure::File;
use crate::region::{LocalReg, Reference};

index_type! {
    /// An instruction. A real one has its position as its id, and planned copies follow.
    pub(super) StepId
}

index_type! {
    /// A virtual register operand.
    pub(super) SlotId
}

index_type! {
    /// What 32 bits of a register hold from one write to the next along the line.
    pub(super) LifeId
}

#[derive(Clone)]
pub(super) struct Slot {
    pub step: StepId,
    pub operand: u16,
    pub is_def: bool,
    /// The register that the operand is to name. Those from `register_count` on are planned.
    pub reg: VirtualReg,
    pub lanes: LaneMask,
    /// What it reads or writes, by rising dword.
    pub lives: SmallVec<[LifeId; 4]>,
}

#[derive(Clone)]
pub(super) struct Life {
    /// The instruction that writes it, if all its readers see that write and no other, and no one else does.
    pub def: Option<StepId>,
    /// Whether it is known to hold no value.
    pub is_undefined: bool,
    pub file: File,
    pub dword: u8,
    pub start: Position,
    /// How far its readers keep it alive.
    pub end: Position,
    /// The next write along the line.
    pub overwritten_at: Position,
    /// A long list may still hold some that have gone: up to `lost_readers` of them.
    pub readers: SmallVec<[SlotId; 4]>,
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
    pub slots: Range<u32>,
}

pub(super) struct Web<'w> {
    pub line: Line<'w>,
    pub slots: Vec<Slot>,
    pub lives: Vec<Life>,
    pub copies: Vec<Copy>,
    /// For each planned register, the real one that it stands for.
    pub planned_registers: Vec<VirtualReg>,
    /// Where each register is named: the position, and the index among that node's references.
    mentions: Lists<(Position, u16)>,
    /// Where each position's references start in `real_slots`.
    first_references: Vec<u32>,
    real_slots: Vec<Option<SlotId>>,
    needs: Vec<Option<Option<Needs>>>,
}

impl<'w> Web<'w> {
    pub fn new(line: Line<'w>) -> Self {
        let mut first_references = Vec::with_capacity(line.len() as usize);
        let mut mentions = Vec::with_capacity(3 * line.len() as usize);
        for position in 0..line.len() {
            let (region, node) = line.place(position);
            let digest = line.digests[region.index()];
            first_references.push(mentions.len() as u32);
            let references = digest.references[node.index()].iter().zip(0..);
            mentions.extend(references.map(|(reference, index)| {
                (digest.registers[reference.local.index()].reg.0, (position, index))
            }));
        }
        Self {
            slots: Vec::with_capacity(mentions.len() / 2),
            lives: Vec::with_capacity(line.len() as usize),
            copies: Vec::new(),
            planned_registers: Vec::new(),
            first_references,
            real_slots: vec![None; mentions.len()],
            mentions: Lists::grouped(
                line.world.register_count(),
                mentions.iter().map(|&(reg, mention)| (reg as usize, mention)),
            ),
            needs: vec![None; line.len() as usize],
            line,
        }
    }

    #[inline]
    pub fn slot(&self, slot: SlotId) -> &Slot {
        &self.slots[slot.index()]
    }

    #[inline]
    pub fn life(&self, life: LifeId) -> &Life {
        &self.lives[life.index()]
    }

    #[inline]
    pub fn copy(&self, step: StepId) -> Option<&Copy> {
        self.copies.get(step.0.checked_sub(self.line.len())? as usize)
    }

    /// Where a step stands, or is to stand.
    #[inline]
    pub fn position(&self, step: StepId) -> Position {
        self.copy(step).map_or(step.0, |copy| copy.site)
    }

    /// The real instruction that a step is or repeats.
    #[inline]
    pub fn source(&self, step: StepId) -> Position {
        self.copy(step).map_or(step.0, |copy| copy.source)
    }

    /// The real register that a register is or stands for.
    pub fn real_register(&self, reg: VirtualReg) -> VirtualReg {
        reg.index().checked_sub(self.mentions.len()).map_or(reg, |planned| self.planned_registers[planned])
    }

    pub fn plan_register(&mut self, like: VirtualReg) -> VirtualReg {
        self.planned_registers.push(self.real_register(like));
        VirtualReg((self.mentions.len() + self.planned_registers.len() - 1) as u32)
    }

    /// What a step needs in order to be recomputed; `None` if it cannot be.
    #[inline]
    pub fn needs(&mut self, step: StepId) -> Option<Needs> {
        let source = self.source(step);
        let line = &self.line;
        *self.needs[source as usize].get_or_insert_with(|| {
            let (region, node) = line.place(source);
            let is_allowed =
                |needs: &Needs| !(line.has_whole_wave_code && needs.intersects(Needs::LANES | Needs::EXEC));
            purity::needs(line.digests[region.index()], node).filter(is_allowed)
        })
    }

    fn references(&self, position: Position) -> &'w [Reference] {
        let (region, node) = self.line.place(position);
        &self.line.digests[region.index()].references[node.index()]
    }

    /// A step's operands, reads first.
    pub fn slots_of(&mut self, step: StepId) -> SmallVec<[SlotId; 6]> {
        match self.copy(step) {
            Some(copy) => copy.slots.clone().map(SlotId).collect(),
            None => (0..self.references(step.0).len()).map(|index| self.real_slot(step.0, index)).collect(),
        }
    }

    /// The lives that a step writes.
    pub fn results_of(&mut self, step: StepId) -> SmallVec<[LifeId; 4]> {
        let (mut results, copy) = (SmallVec::new(), self.copy(step).map(|copy| copy.slots.clone()));
        let references = self.references(self.source(step));
        for index in references.iter().take_while(|reference| !reference.is_def()).count()..references.len() {
            let def = copy
                .as_ref()
                .map_or_else(|| self.real_slot(step.0, index), |slots| SlotId(slots.start + index as u32));
            results.extend_from_slice(&self.slot(def).lives);
        }
        results
    }

    #[inline]
    fn real_slot(&mut self, position: Position, index: usize) -> SlotId {
        let entry = self.first_references[position as usize] as usize + index;
        if self.real_slots[entry].is_none() {
            let digest = self.line.digests[self.line.region(position).index()];
            let register = digest.registers[self.references(position)[index].local.index()];
            self.add_register(register.reg, register.file, register.lanes);
        }
        self.real_slots[entry].expect("its register was added")
    }

    /// Makes the slots and lives of one register.
    fn add_register(&mut self, reg: VirtualReg, file: File, all: LaneMask) {
        let (first_life, mentions) = (self.lives.len(), self.mentions.range(reg.index()));
        let mut current: [Option<LifeId>; 32] = [None; 32];
        let mut def_region = None;
        // Whether each write is known to be seen by the reads that follow it along the line, and no others.
        let mut is_plain = !self.line.world.register(reg).is_whole_wave;
        for mention in mentions.clone() {
            let (position, index) = self.mentions.items()[mention];
            let reference = self.references(position)[index as usize];
            let (id, step) = (SlotId::new(self.slots.len()), StepId(position));
            let mut lives = SmallVec::new();
            if reference.is_def() {
                let region = self.line.region(position);
                let has_halves = all.0 > 1 && reference.lanes.0.count_ones() != 2 * reference.lanes.dwords();
                is_plain &= *def_region.get_or_insert(region) == region && !has_halves;
                let cleared = if reference.lanes != all && self.clears_other_lanes(position, &reference) {
                    all
                } else {
                    reference.lanes
                };
                for dword in cleared.dword_indices() {
                    let is_undefined = reference.lanes.0 >> (2 * dword) & 3 == 0;
                    let life = self.add_life(
                        Some(step).filter(|_| !is_undefined),
                        is_undefined,
                        file,
                        dword as u8,
                        position,
                    );
                    if let Some(old) = current[dword].replace(life) {
                        let old = &mut self.lives[old.index()];
                        old.overwritten_at = old.overwritten_at.min(position);
                    }
                    lives.extend((!is_undefined).then_some(life));
                }
            } else {
                for dword in reference.lanes.dword_indices() {
                    is_plain &= current[dword].is_some();
                    let life = *current[dword]
                        .get_or_insert_with(|| self.add_life(None, false, file, dword as u8, 0));
                    self.lives[life.index()].readers.push(id);
                    lives.push(life);
                }
            }
            self.slots.push(Slot {
                step,
                operand: reference.operand,
                is_def: reference.is_def(),
                reg,
                lanes: reference.lanes,
                lives,
            });
            self.real_slots[self.first_references[position as usize] as usize + index as usize] = Some(id);
            let next = self.mentions.items()[mention + 1..mentions.end].first();
            if all.0 > 1 && next.is_none_or(|&(next, _)| self.line.region(next) != self.line.region(position))
            {
                self.leave_region(position, reference.local, &current);
            }
        }
        for life in (first_life..self.lives.len()).map(LifeId::new) {
            self.lives[life.index()].end = self.end_of(life);
            if !is_plain {
                (self.lives[life.index()].def, self.lives[life.index()].is_undefined) = (None, false);
            }
        }
    }

    /// The flag may have moved since the region was digested.
    fn clears_other_lanes(&self, position: Position, def: &Reference) -> bool {
        let operand = self.line.world.operand(self.line.node(position).entity, def.operand.into());
        operand.and_then(|operand| operand.register()).is_some_and(|operand| operand.is_undef())
    }

    /// Liveness goes by the digest, so what that says a region loses cannot be made to live past it.
    fn leave_region(&mut self, position: Position, local: LocalReg, current: &[Option<LifeId>; 32]) {
        let region = self.line.region(position);
        let usage = self.line.digests[region.index()].registers[local.index()].usage;
        for life in (usage.cleared & !usage.written).dword_indices().filter_map(|dword| current[dword]) {
            let life = &mut self.lives[life.index()];
            life.overwritten_at = life.overwritten_at.min(self.line.positions(region).end - 1);
        }
    }

    pub fn add_life(
        &mut self,
        def: Option<StepId>,
        is_undefined: bool,
        file: File,
        dword: u8,
        start: Position,
    ) -> LifeId {
        let readers = SmallVec::new();
        self.lives.push(Life {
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
        LifeId::new(self.lives.len() - 1)
    }

    /// How far one reader keeps a life alive. A register that is rewritten in a loop is free after its last read.
    #[inline]
    pub fn reach(&self, life: &Life, reader: SlotId) -> Position {
        let position = self.position(self.slot(reader).step);
        Some(self.line.horizon(life.start, position))
            .filter(|&horizon| horizon <= life.overwritten_at)
            .unwrap_or(position)
    }

    /// How far all its readers keep a life alive.
    pub fn end_of(&self, life: LifeId) -> Position {
        let life = self.life(life);
        life.readers.iter().map(|&reader| self.reach(life, reader)).fold(life.start, Position::max)
    }
}
