//! The function as a plan would leave it: which operands read which writes, 32 bits at a time.
//!
//! A register enters the graph, from the index of uses and from its live range, only when a question leads to
//! it. So the work follows the candidates. The plan then adds copies, and points readers at them.

use std::num::NonZeroU32;
use std::ops::Range;

use smallvec::SmallVec;
use wavelift_components::target::LaneMask;
use wavelift_components::{File, ReadFunction, Registers, VirtualReg, VirtualRegister};

use crate::ids::index_type;
use crate::placement::LinearCode;
use crate::placement::purity::{self, Needs};
use crate::points::Position;
use crate::region::{LocalReg, Reference};
use crate::uses::Occurrence;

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
    /// Whether a read may also see other writes than those, as after a merge.
    pub is_merged: bool,
}

#[derive(Clone)]
pub(super) struct DwordValue {
    /// The instruction that writes it, if that makes all of it.
    pub def: Option<PlanInstruction>,
    /// Whether its write must stay even without readers, since the register has merges.
    pub is_needed: bool,
    /// Whether it is known to hold no value.
    pub is_undefined: bool,
    pub file: File,
    pub dword: u8,
    pub start: Position,
    /// How far its readers keep it alive.
    pub end: Position,
    /// How far it lives in any case, for reads that come earlier in linear order or follow another write.
    pub least_end: Position,
    /// The next write in linear order.
    pub overwritten_at: Position,
    /// A long list may still hold some that have gone: up to `lost_readers` of them.
    pub readers: SmallVec<[PlanOperandId; 4]>,
    pub lost_readers: u32,
    /// How many values could be rebuilt from it, and across which position that was counted.
    pub sharers: Option<(Position, u32)>,
}

impl DwordValue {
    #[inline]
    pub fn crosses(&self, point: Position) -> bool {
        self.start < point && point < self.end
    }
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
    /// The `undef` writes that are taken to leave other lanes alone. They lose the flag if those are kept.
    pub sparing_writes: Vec<PlanOperandId>,
    /// By operand number in the index of uses, one more than the id of each real operand that has one.
    real_operands: Vec<Option<NonZeroU32>>,
    needs: Vec<Option<Option<Needs>>>,
    registers: &'w Registers,
}

/// A real operand that reads a value or writes one.
#[derive(Clone, Copy)]
struct Mention {
    position: Position,
    reference: Reference,
    /// Whether the operand is `undef` now. The flag may have moved since the region was gathered.
    is_undef: bool,
    number: usize,
}

/// The value that each dword of a register holds, at the point reached.
type Contents = [Option<DwordValueId>; 32];

impl<'w> DefUseGraph<'w> {
    pub fn new(linear: LinearCode<'w>) -> Self {
        Self {
            operands: Vec::with_capacity(2 * linear.len() as usize),
            values: Vec::with_capacity(linear.len() as usize),
            copies: Vec::new(),
            planned_registers: Vec::new(),
            sparing_writes: Vec::new(),
            real_operands: vec![None; linear.uses.operand_bound()],
            needs: vec![None; linear.len() as usize],
            registers: linear.world.resource(),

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
        reg.index()
            .checked_sub(self.linear.uses.register_count())
            .map_or(reg, |planned| self.planned_registers[planned])
    }

    pub fn plan_register(&mut self, like: VirtualReg) -> VirtualReg {
        self.planned_registers.push(self.real_register(like));
        VirtualReg((self.linear.uses.register_count() + self.planned_registers.len() - 1) as u32)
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

    #[inline(always)]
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
        let ((region, node), reference) = (self.linear.place(position), self.references(position)[index]);
        let code = self.linear.codes[region.index()];
        let number = self.linear.uses.operand_number(code.node(node).id, reference.operand.into());
        if self.real_operands[number].is_none() {
            let register = code.registers[reference.local.index()];
            self.add_register(register.reg, register.file, register.lanes);
        }
        PlanOperandId(self.real_operands[number].expect("its register was added").get() - 1)
    }

    /// Where a register is read and written, in order. An instruction reads before it writes.
    fn mentions(&self, reg: VirtualReg) -> SmallVec<[Mention; 8]> {
        let uses = self.linear.uses;
        let mention = |Occurrence { instruction, index, operand }| {
            let position = self.linear.position_of(instruction)?;
            let reference = *self
                .references(position)
                .iter()
                .find(|reference| usize::from(reference.operand) == index)?;
            Some(Mention {
                position,
                reference,
                is_undef: operand.is_undef(),
                number: uses.operand_number(instruction, index),
            })
        };
        let mut mentions = SmallVec::<[Mention; 8]>::new();
        uses.occurrences(reg).filter_map(mention).for_each(|mention| mentions.push(mention));
        mentions
            .sort_unstable_by_key(|mention| (mention.position, mention.reference.is_def(), mention.number));
        mentions
    }

    /// Makes the operands and values of one register.
    fn add_register(&mut self, reg: VirtualReg, file: File, all: LaneMask) {
        let (first_value, first_operand) = (self.values.len(), self.operands.len());
        let (mentions, mut contents): (_, Contents) = (self.mentions(reg), [None; 32]);
        let register: &VirtualRegister = self.linear.world.component(self.registers.entities[reg.index()]);
        // Whether each write makes whole values, and whether each comes after the one before on every path.
        let (mut is_plain, mut is_chain, mut last_write) = (!register.is_whole_wave, true, None);
        // What the `undef` writes of the region in hand do to the other lanes.
        let (mut spares, mut drops) = (false, false);
        for (place, &(mut mention @ Mention { position, reference, .. })) in mentions.iter().enumerate() {
            let (id, region) = (PlanOperandId::new(self.operands.len()), self.linear.region(position));
            let mut values = SmallVec::new();
            if reference.is_def() {
                is_plain &= all.0 <= 1 || reference.lanes.0.count_ones() == 2 * reference.lanes.dwords();
                let earlier = last_write.replace(position);
                let follows = earlier.is_some_and(|earlier| self.linear.dominates(earlier, position));
                is_chain &= follows || earlier.is_none();
                let is_first = earlier.is_none_or(|earlier| self.linear.region(earlier) != region);
                // A read that other paths reach too sees a merge with undefined lanes, which no copy can stand for.
                let leads = |later: &Mention| self.linear.dominates(position, later.position);
                if mention.is_undef
                    && follows
                    && is_first
                    && mentions[place + 1..].iter().take_while(|later| !later.is_undef).all(leads)
                {
                    (mention.is_undef, spares, is_chain) = (false, true, false);
                    self.sparing_writes.push(id);
                }
                drops |= mention.is_undef;
                values = self.add_write(mention, file, all, &mut contents);
            } else {
                for dword in reference.lanes.dword_indices() {
                    let value = *contents[dword]
                        .get_or_insert_with(|| self.add_value(None, false, file, dword as u8, 0));
                    self.values[value.index()].readers.push(id);
                    values.push(value);
                }
            }
            let (index, is_def, lanes) = (reference.operand, reference.is_def(), reference.lanes);
            let instruction = PlanInstruction(position);
            self.operands.push(PlanOperand {
                instruction,
                index,
                is_def,
                reg,
                lanes,
                values,
                is_merged: false,
            });
            self.real_operands[mention.number] = NonZeroU32::new(id.0 + 1);
            if all.0 > 1
                && mentions.get(place + 1).is_none_or(|next| self.linear.region(next.position) != region)
            {
                if drops || !spares {
                    self.leave_region(position, reference.local, &contents);
                }
                (spares, drops) = (false, false);
            }
        }
        let has_one_write = mentions.iter().filter(|mention| mention.reference.is_def()).count() == 1;
        for index in first_operand..self.operands.len() {
            let read = &self.operands[index];
            let is_merged = !read.is_def
                && !read.values.iter().all(|&value| self.is_seen_alone(value, read, has_one_write));
            (self.operands[index].is_merged, is_chain) = (is_merged, is_chain && !is_merged);
        }
        for id in (first_value..self.values.len()).map(DwordValueId::new) {
            let read_until = self.end_of(id);
            let value = &mut self.values[id.index()];
            let live_until = self.linear.live_until(reg, value.dword, value.start..value.overwritten_at);
            (value.end, value.is_needed) = (read_until.max(live_until), !is_chain);
            if !is_plain {
                (value.def, value.is_undefined) = (None, false);
            }
            if (!is_plain || !is_chain) && live_until > read_until {
                value.least_end = live_until;
            }
        }
    }

    /// Whether a read sees this value on every path, in every lane that has one.
    fn is_seen_alone(&self, value: DwordValueId, read: &PlanOperand, has_one_write: bool) -> bool {
        let (linear, value, position) = (&self.linear, self.value(value), read.instruction.0);
        (value.def.is_some() || value.is_undefined)
            && (linear.region(value.start) == linear.region(position)
                || linear.dominates(value.start, position)
                    && (has_one_write
                        || linear.horizon(value.start, position) <= value.overwritten_at.max(position)
                            && linear.covers_lanes(value.start, position)))
    }

    /// Makes the values of a write, and returns those that are defined.
    fn add_write(
        &mut self,
        write: Mention,
        file: File,
        all: LaneMask,
        contents: &mut Contents,
    ) -> SmallVec<[DwordValueId; 4]> {
        let (position, lanes, mut defined) = (write.position, write.reference.lanes, SmallVec::new());
        for dword in if write.is_undef { all } else { lanes }.dword_indices() {
            let is_undefined = lanes.0 >> (2 * dword) & 3 == 0;
            let def = (!is_undefined).then_some(PlanInstruction(position));
            let value = self.add_value(def, is_undefined, file, dword as u8, position);
            if let Some(old) = contents[dword].replace(value) {
                let old = &mut self.values[old.index()];
                old.overwritten_at = old.overwritten_at.min(position);
            }
            defined.extend((!is_undefined).then_some(value));
        }
        defined
    }

    /// Lanes that a region lost as it was gathered may be lost again in its next order, so none may be kept.
    fn leave_region(&mut self, position: Position, local: LocalReg, contents: &Contents) {
        let region = self.linear.region(position);
        let lost = self.linear.codes[region.index()].registers[local.index()].lost;
        for value in lost.dword_indices().filter_map(|dword| contents[dword]) {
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
            is_needed: false,
            is_undefined,
            file,
            dword,
            start,
            end: start,
            least_end: start,
            overwritten_at: Position::MAX,
            readers,
            lost_readers: 0,
            sharers: None,
        });
        DwordValueId::new(self.values.len() - 1)
    }

    /// How far one reader keeps a value alive. A register rewritten in a loop is free after its last read.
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
        value.readers.iter().map(|&reader| self.reach(value, reader)).fold(value.least_end, Position::max)
    }
}
