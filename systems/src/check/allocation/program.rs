//! Both functions as one program that reads and writes cells.
//!
//! A cell is a 32-bit register, or half of one if either function names a half. The cells are the new function's
//! registers, the old one's physical registers, its virtual ones, and then spill slots as they turn up.

use std::ops::Range;

use ahash::AHashMap;
use wavelift_components::RegisterFlags;

use super::lanes::{Lanes, reads_inactive_lanes};
use super::live_ins::{LiveIns, vector_registers};
use super::moves::{Role, source_index};
use super::pairing::Pairing;
use super::places::{HALF_COUNT, Halves, Place};
use super::snapshot::AllocationSnapshot;
use crate::check::report::Side;
use crate::check::snapshot::{Kind, StepOperand};

/// The most halves in a register or a slot.
const WIDEST: u32 = 64;

/// What a cell holds. Each stands for its latest execution on a lane's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub source: Source,
    /// Counts the cells of a source that has several.
    pub part: u8,
    pub id: u32,
}

/// Where a value comes from, and so what its `id` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Undefined,
    /// The function's start left it in this half.
    Initial,
    /// The result in this slot of the old function, and that of its partner.
    Result,
    /// These bits.
    Constant,
    /// An address, by the number of its text.
    Symbol,
    /// An index into [`Program::broadcasts`].
    Broadcast,
    /// An index into the merges.
    Merged,
    /// An index into the moves that some lanes have missed.
    Moved,
    /// Nothing, since this block does not list the register.
    Unlisted,
    /// Nothing, since this step of the new function says so, or is a call.
    Dead,
    Killed,
    Clobbered,
}

impl Value {
    pub const UNDEFINED: Self = Self::new(Source::Undefined, 0);

    #[inline]
    pub const fn new(source: Source, id: u32) -> Self {
        Self { source, part: 0, id }
    }
}

/// A run of cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cells {
    pub first: u32,
    pub count: u32,
}

impl Cells {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.first as usize..(self.first + self.count) as usize
    }
}

/// A read by partners.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reader {
    /// In the new function.
    pub slot: u32,
    pub site: u32,
    pub sees_inactive_lanes: bool,
}

/// Where an instruction stands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mover {
    pub side: Side,
    pub step: u32,
    pub site: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    /// The old function reads `old`, and the new one as many cells from `new`, or none if it says `undef`.
    Read {
        old: Cells,
        new: Option<u32>,
        reader: Reader,
    },
    /// Each cell gets the value.
    Fill(Cells, Value),
    /// Each cell gets its part of the value.
    Define(Cells, Value),
    Copy {
        to: Cells,
        from: u32,
    },
    /// The move that has just written these cells may have missed lanes that matter, or it settles which do.
    Narrow(Cells, Mover),
}

pub(super) struct Program<'a> {
    pub before: &'a AllocationSnapshot,
    pub after: &'a AllocationSnapshot,
    pub operations: Vec<Operation>,
    /// The operations of each node.
    pub nodes: Vec<Range<usize>>,
    /// What cells hold when the function starts, if anything.
    pub initial: Vec<(u32, Value)>,
    pub broadcasts: Vec<Mover>,
    pub cell_count: u32,
    /// From halves to cells.
    shift: u32,
}

impl<'a> Program<'a> {
    pub fn of(
        before: &'a AllocationSnapshot,
        after: &'a AllocationSnapshot,
        pairing: &Pairing,
        live_ins: &LiveIns,
        lanes: &'a Lanes,
    ) -> Self {
        let shift = u32::from(!before.has_halves && !after.has_halves);
        let mut program = Self {
            before,
            after,
            operations: Vec::with_capacity(4 * after.code.steps.len()),
            nodes: vec![0..0; lanes.successors.len()],
            initial: Vec::new(),
            broadcasts: Vec::new(),
            cell_count: (2 * HALF_COUNT) >> shift,
            shift,
        };
        program.fill_arguments();
        let mut builder = Builder {
            first_cells: vec![None; before.code.registers.len()],
            follows_inactive_lanes: before
                .code
                .steps
                .iter()
                .any(|step| reads_inactive_lanes(&before.code, step)),
            program,
            lanes,
            slots: AHashMap::new(),
            symbols: AHashMap::new(),
            scalars: AHashMap::new(),
            site: 0,
            gap: 0,
        };
        for (block, pairs) in pairing.0.iter().enumerate() {
            builder.add_block(block, pairs, &live_ins.lost[block]);
        }
        builder.program
    }

    fn fill_arguments(&mut self) {
        let arguments = self.before.live_ins.iter().next().map_or(Halves::NONE, vector_registers);
        for place in arguments.runs() {
            let (old, new) = (self.cells_at(Side::Before, place), self.cells_at(Side::After, place));
            for offset in 0..new.count {
                let value = Value::new(Source::Initial, (new.first + offset) << self.shift);
                self.initial.extend([(old.first + offset, value), (new.first + offset, value)]);
            }
        }
    }

    /// The cells that hold any part of a place.
    #[inline]
    fn cells_at(&self, side: Side, place: Place) -> Cells {
        let start = place.first + if side == Side::Before { HALF_COUNT } else { 0 };
        let first = start >> self.shift;
        Cells { first, count: ((start + place.count + self.shift) >> self.shift) - first }
    }

    /// The place of a cell that is a register of the new function.
    #[inline]
    pub fn new_place(&self, cell: u32) -> Option<Place> {
        Some(Place { first: cell << self.shift, count: 1 << self.shift })
            .filter(|place| place.first < HALF_COUNT)
    }

    pub fn function(&self, side: Side) -> &'a AllocationSnapshot {
        if side == Side::Before { self.before } else { self.after }
    }

    fn add_cells(&mut self, halves: u32) -> u32 {
        let first = self.cell_count;
        self.cell_count += halves.div_ceil(1 << self.shift);
        first
    }
}

/// A scalar register's name, or else its id.
type Scalar<'a> = Result<Result<u32, &'a str>, u64>;

struct Builder<'a> {
    program: Program<'a>,
    lanes: &'a Lanes,
    follows_inactive_lanes: bool,
    /// By virtual register.
    first_cells: Vec<Option<u32>>,
    /// By whether it is the new function's, and its number.
    slots: AHashMap<(bool, u32), u32>,
    symbols: AHashMap<&'a str, u32>,
    /// The broadcasts of each half of a scalar register in each gap.
    scalars: AHashMap<(u32, Scalar<'a>, u32), u32>,
    site: u32,
    /// Counts the gaps between partners. No scalar register changes within one.
    gap: u32,
}

impl<'a> Builder<'a> {
    fn add_block(&mut self, block: usize, pairs: &[(u32, u32)], lost: &[Place]) {
        let (before, after) = (self.program.before, self.program.after);
        let (old_steps, new_steps) = (&before.code.blocks[block].steps, &after.code.blocks[block].steps);
        let (mut old_next, mut new_next) = (old_steps.start as u32, new_steps.start as u32);
        let (first_site, last_site) = self.lanes.ends[block];
        self.site = first_site;
        let mut start = self.program.operations.len();
        for &place in lost {
            let cells = self.program.cells_at(Side::After, place);
            self.push(Operation::Fill(cells, Value::new(Source::Unlisted, block as u32)));
        }
        for &(old, new) in pairs {
            self.add_gap(old_next..old, new_next..new);
            self.add_partners(old, new);
            (old_next, new_next) = (old + 1, new + 1);
            let next = if old_next < old_steps.end as u32 { self.lanes.site_of(old_next) } else { last_site };
            if self.lanes.site(next).node != self.lanes.site(self.site).node {
                start = self.close_node(start);
            }
            self.site = next;
        }
        self.add_gap(old_next..old_steps.end as u32, new_next..new_steps.end as u32);
        self.close_node(start);
    }

    fn close_node(&mut self, start: usize) -> usize {
        let end = self.program.operations.len();
        self.program.nodes[self.lanes.site(self.site).node as usize] = start..end;
        end
    }

    #[inline]
    fn push(&mut self, operation: Operation) {
        self.program.operations.push(operation);
    }

    /// The cells of an operand that is a vector register.
    #[inline]
    fn cells(&mut self, side: Side, slot: &StepOperand) -> Option<Cells> {
        if slot.kind != Kind::Vector {
            return Some(self.program.cells_at(side, Place::named_by(slot)?));
        }
        let (first, shift) = (self.whole_register(slot).first, self.program.shift);
        Some(Cells {
            first: first + (u32::from(slot.first_lane) >> shift),
            count: u32::from(slot.lanes) >> shift,
        })
    }

    #[inline]
    fn whole_register(&mut self, slot: &StepOperand) -> Cells {
        let register = slot.payload as usize;
        let halves = u32::from(self.program.before.code.registers[register].lanes);
        let first = *self.first_cells[register].get_or_insert_with(|| self.program.add_cells(halves));
        Cells { first, count: halves >> self.program.shift }
    }

    fn add_partners(&mut self, old: u32, new: u32) {
        let (before, after) = (&self.program.before.code, &self.program.after.code);
        let (old_step, new_step) = (before.step(old), after.step(new));
        let operands = || before.slots_of(old_step).iter().zip(after.slots_of(new_step)).zip(0..);
        let sees_inactive_lanes = self.follows_inactive_lanes && reads_inactive_lanes(before, old_step);
        let mut flags = RegisterFlags::empty();
        for ((was, slot), index) in operands() {
            flags |= was.flags() | slot.flags();
            if was.is_read()
                && !was.has(RegisterFlags::UNDEF)
                && let Some(old) = self.cells(Side::Before, was)
            {
                let new = self.cells(Side::After, slot).filter(|_| !slot.has(RegisterFlags::UNDEF));
                let reader =
                    Reader { slot: new_step.first_slot + index, site: self.site, sees_inactive_lanes };
                self.push(Operation::Read { old, new: new.map(|cells| cells.first), reader });
            }
        }
        if flags.intersects(RegisterFlags::UNDEF | RegisterFlags::KILL) {
            for ((was, slot), _) in operands() {
                self.obey_undef(was);
                self.obey_kill(slot, None);
            }
        }
        self.add_clobbers(Side::Before, old, Value::UNDEFINED);
        self.add_clobbers(Side::After, new, Value::new(Source::Clobbered, new));
        for ((was, slot), index) in operands().filter(|((was, _), _)| was.is_write()) {
            let value = Value::new(Source::Result, old_step.first_slot + index);
            if let Some((old, new)) = self.cells(Side::Before, was).zip(self.cells(Side::After, slot)) {
                self.push(Operation::Define(old, value));
                self.push(match slot.has(RegisterFlags::DEAD) {
                    true => Operation::Fill(new, Value::new(Source::Dead, slot.step)),
                    false => Operation::Define(new, value),
                });
            }
        }
    }

    /// The rest of a virtual register loses its value at a write with `undef`.
    #[inline]
    fn obey_undef(&mut self, slot: &StepOperand) {
        if slot.kind == Kind::Vector && slot.has(RegisterFlags::DEF | RegisterFlags::UNDEF) {
            let cells = self.whole_register(slot);
            self.push(Operation::Fill(cells, Value::UNDEFINED));
        }
    }

    /// A register of the new function loses its value at a read with `killed`, unless it is `rewritten`.
    #[inline]
    fn obey_kill(&mut self, slot: &StepOperand, rewritten: Option<Cells>) {
        if slot.is_read()
            && slot.has(RegisterFlags::KILL)
            && let Some(cells) = self.cells(Side::After, slot)
        {
            for cell in cells.range().filter(|cell| rewritten.is_none_or(|to| !to.range().contains(cell))) {
                let cell = Cells { first: cell as u32, count: 1 };
                self.push(Operation::Fill(cell, Value::new(Source::Killed, slot.step)));
            }
        }
    }

    #[inline]
    fn add_clobbers(&mut self, side: Side, step: u32, value: Value) {
        let function = self.program.function(side);
        let Some(preserved) = function.preserved_by(step) else { return };
        let mut clobbered = function.named.clone();
        clobbered.combine(preserved, |named, preserved| named & !preserved);
        for place in clobbered.runs() {
            self.push(Operation::Fill(self.program.cells_at(side, place), value));
        }
    }

    #[inline]
    fn add_gap(&mut self, old: Range<u32>, new: Range<u32>) {
        self.gap += 1;
        old.for_each(|step| self.add_move(Mover { side: Side::Before, step, site: self.site }));
        new.for_each(|step| self.add_move(Mover { side: Side::After, step, site: self.site }));
    }

    fn add_move(&mut self, mover: Mover) {
        let (function, side) = (self.program.function(mover.side), mover.side);
        let (step, role) = (function.code.step(mover.step), function.roles[mover.step as usize]);
        let slots = function.code.slots_of(step);
        let register = self.cells(side, &slots[0]).expect("a move's first operand is a vector register");
        let to = match role {
            Role::Spill(slot) => Cells { first: self.slot(side, slot), ..register },
            _ => register,
        };
        let source = if let Role::Spill(_) = role { slots.first() } else { slots.get(source_index(step)) };
        match (role, source) {
            (Role::Reload(slot), _) => {
                let from = self.slot(side, slot);
                self.push(Operation::Copy { to, from });
            }
            (Role::Marker, _) | (_, None) => return self.add_marker(side, slots),
            (_, Some(source)) if source.has(RegisterFlags::UNDEF) => {
                self.push(Operation::Fill(to, Value::UNDEFINED));
            }
            (Role::Copy | Role::Spill(_), Some(source)) => {
                let from = self.cells(side, source).expect("a copy reads a vector register").first;
                self.push(Operation::Copy { to, from });
            }
            (Role::Constant, Some(source)) => self.add_constant(function, to, source),
            (Role::Broadcast, Some(source)) => self.add_broadcast(mover, to, source),
            // One that has no partner.
            (Role::Kept | Role::Opaque, _) => {
                self.push(Operation::Define(to, Value::new(Source::Result, step.first_slot)));
            }
        }
        let is_old_copy = side == Side::Before && role == Role::Copy;
        if self.lanes.site(self.site).has_idle_lanes
            || self.follows_inactive_lanes && (is_old_copy || self.lanes.is_narrowed(self.site))
        {
            self.push(Operation::Narrow(to, mover));
        }
        match side {
            Side::Before => self.clear_rest(&slots[0], to),
            Side::After => {
                source.into_iter().for_each(|source| self.obey_kill(source, Some(to)));
                if slots[0].has(RegisterFlags::DEAD) {
                    self.push(Operation::Fill(to, Value::new(Source::Dead, mover.step)));
                }
            }
        }
    }

    /// As [`Self::obey_undef`], but after the write, which may have read the rest.
    fn clear_rest(&mut self, slot: &StepOperand, written: Cells) {
        if slot.kind == Kind::Vector && slot.has(RegisterFlags::DEF | RegisterFlags::UNDEF) {
            let (whole, end) = (self.whole_register(slot), written.first + written.count);
            let below = Cells { first: whole.first, count: written.first - whole.first };
            let above = Cells { first: end, count: (whole.first + whole.count).saturating_sub(end) };
            self.program
                .operations
                .extend([below, above].map(|cells| Operation::Fill(cells, Value::UNDEFINED)));
        }
    }

    fn add_marker(&mut self, side: Side, slots: &[StepOperand]) {
        for slot in slots {
            match side {
                Side::Before => self.obey_undef(slot),
                Side::After => self.obey_kill(slot, None),
            }
            if let Some(cells) = self.cells(side, slot).filter(|_| slot.is_write()) {
                self.push(Operation::Fill(cells, Value::UNDEFINED));
            }
        }
    }

    fn slot(&mut self, side: Side, number: u32) -> u32 {
        *self.slots.entry((side == Side::After, number)).or_insert_with(|| self.program.add_cells(WIDEST))
    }

    fn add_constant(&mut self, function: &'a AllocationSnapshot, to: Cells, source: &StepOperand) {
        if source.kind == Kind::Text {
            let next = self.symbols.len() as u32;
            let id = *self.symbols.entry(&function.code.text[source.span()]).or_insert(next);
            return self.push(Operation::Define(to, Value::new(Source::Symbol, id)));
        }
        let width = 16 << self.program.shift;
        for part in 0..to.count {
            let bits = source.payload >> (part * width) & ((1 << width) - 1);
            let cell = Cells { first: to.first + part, count: 1 };
            self.push(Operation::Fill(cell, Value::new(Source::Constant, bits as u32)));
        }
    }

    fn add_broadcast(&mut self, mover: Mover, to: Cells, source: &StepOperand) {
        let code = &self.program.function(mover.side).code;
        let scalar = if source.is_virtual() { Ok(code.name_of(source)) } else { Err(source.payload) };
        for part in 0..to.count {
            let half = u32::from(source.first_lane) + (part << self.program.shift);
            let broadcasts = &mut self.program.broadcasts;
            let id = *self.scalars.entry((self.gap, scalar, half)).or_insert_with(|| {
                broadcasts.push(mover);
                broadcasts.len() as u32 - 1
            });
            let cell = Cells { first: to.first + part, count: 1 };
            self.push(Operation::Fill(cell, Value::new(Source::Broadcast, id)));
        }
    }
}
