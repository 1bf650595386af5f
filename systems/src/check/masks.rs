//! Proving that one value of `$exec` has no lane that another lacks, or that two are equal.
//!
//! Mask arithmetic works bit by bit, so a claim is a truth table over one lane of a few masks. It is carried
//! backwards as a weakest precondition: the latest mask is replaced by its definition, or by each input of its
//! merge, until the table is all true. A claim that is met again is assumed, by induction over the steps of an
//! execution. Each `$exec` that is proven equal to an earlier one is replaced by that from then on, so a proof
//! steps over whole branches and loops.

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;
use wavelift_components::target::{OpcodeFlags, OpcodeRoles, PhysReg};

use super::flow::Flow;
use super::snapshot::{Step, StepOperand};
use super::traits::Traits;
use super::values::{ReachingWrites, Source};

/// A truth table of this many masks fills 64 bits.
const MAX_MASKS: usize = 6;
/// The claims that one proof may make, for each block of the function and for this many more.
const CLAIMS_PER_BLOCK: usize = 32;
/// How many enclosing values of `$exec` a join is compared with. A join that closes more has them as a merge.
const MAX_CANDIDATES: usize = 8;

/// A value, and the lane of its register at which the mask starts.
type Mask = (Source, u8);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Term {
    Zero,
    Mask(Mask),
    /// Whatever a lane may hold.
    Any,
}

/// How a lane of a mask follows from the same lane of two others.
#[derive(Clone, Copy)]
struct Definition {
    terms: [Term; 2],
    /// The result for each pair of inputs, with the first as the low bit.
    table: u8,
}

const AND: u8 = 0b1000;
const OR: u8 = 0b1110;
const XOR: u8 = 0b0110;
const AND_NOT: u8 = 0b0010;
const FIRST: u8 = 0b1010;
const EQUAL: u8 = 0b1001;
const IMPLIES: u8 = 0b1101;

impl Definition {
    fn same_as(term: Term) -> Self {
        Self { terms: [term, Term::Zero], table: FIRST }
    }
}

/// What must hold in every lane. It names only masks that it depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Claim {
    /// From the earliest to the latest.
    masks: SmallVec<[Mask; MAX_MASKS]>,
    table: u64,
}

pub(super) struct Masks<'a> {
    values: &'a ReachingWrites<'a>,
    flow: &'a Flow,
    /// By block, its place in an order in which every forward edge leads onwards. Empty until the first question.
    ranks: Vec<u32>,
    /// Masks that equal an earlier one.
    equals: AHashMap<Mask, Term>,
    within: AHashMap<(Term, Term), bool>,
}

impl<'a> Masks<'a> {
    pub fn new(values: &'a ReachingWrites<'a>, flow: &'a Flow) -> Self {
        Self { values, flow, ranks: Vec::new(), equals: AHashMap::new(), within: AHashMap::new() }
    }

    /// Whether `exec` has no lane that `bound` lacks.
    pub fn is_within(&mut self, exec: Source, bound: Source) -> bool {
        if self.is_same(exec, bound) {
            return true;
        }
        let terms = (self.term((exec, 0)), self.term((bound, 0)));
        let is_within =
            self.within.get(&terms).copied().unwrap_or_else(|| self.proves(IMPLIES, terms.0, terms.1));
        self.within.insert(terms, is_within);
        is_within
    }

    /// Whether two values of `$exec` have the same lanes.
    pub fn is_same(&mut self, one: Source, other: Source) -> bool {
        if one != other && self.ranks.is_empty() {
            self.find_equals();
        }
        one == other || self.term((one, 0)) != Term::Any && self.term((one, 0)) == self.term((other, 0))
    }

    /// The earliest mask that is known to equal this one.
    fn term(&self, (value, lane): Mask) -> Term {
        let mut term = if value == Source::Undefined { Term::Any } else { Term::Mask((value, lane)) };
        while let Term::Mask(mask) = term
            && let Some(&earlier) = self.equals.get(&mask)
        {
            term = earlier;
        }
        term
    }

    /// Follows copies, and compares each join with the values of `$exec` that lead to it.
    fn find_equals(&mut self) {
        let (values, order) = (self.values, self.flow.forward_order());
        self.ranks = vec![0; values.code.blocks.len()];
        order.iter().zip(0..).for_each(|(&block, rank)| self.ranks[block as usize] = rank);
        // For each value of `$exec`, the one that held before it, where that is not equal to it.
        let mut before = AHashMap::new();
        for &block in &order {
            let stretches = &values.code.blocks[block as usize].stretches;
            let entry = values.exec_in(stretches.start);
            if let Some(parent) =
                self.flow.graph.parent(block).filter(|_| values.block_of(entry) == Some(block))
            {
                let above = values.exec_in(values.code.blocks[parent as usize].stretches.end - 1);
                self.settle_merge(entry);
                before.insert(Term::Mask((entry, 0)), self.term((above, 0)));
            }
            for step in &values.code.steps[values.code.blocks[block as usize].steps.clone()] {
                self.settle_results(step, &mut before);
            }
            for &(next, _) in &self.flow.exits[block as usize] {
                let entry = values.exec_in(values.code.blocks[next as usize].stretches.start);
                if self.ranks[next as usize] <= self.ranks[block as usize]
                    && values.block_of(entry) == Some(next)
                {
                    self.settle_merge(entry);
                }
            }
        }
    }

    /// A merge equals its inputs, if all that are not itself are one mask.
    fn settle_merge(&mut self, value: Source) {
        let Source::Merged(merge) = value else { return };
        let inputs =
            self.values.inputs(merge).iter().map(|&input| self.term((self.values.revived(input), 0)));
        let mut others = inputs.filter(|&input| input != Term::Mask((value, 0)));
        if let Some(first) =
            others.next().filter(|&first| first != Term::Any && others.all(|input| input == first))
        {
            self.equals.insert((value, 0), first);
        }
    }

    fn settle_results(&mut self, step: &Step, before: &mut AHashMap<Term, Term>) {
        let roles = step.opcode().roles();
        if !step.is(Traits::WRITES_EXEC) && !roles.contains(OpcodeRoles::MOVE) {
            return;
        }
        let exec = self.term((self.values.exec_at(step), 0));
        let slots = self.values.code.slots_of(step).iter().zip(step.first_slot..);
        for (slot, index) in slots.filter(|(slot, _)| slot.is_write()) {
            let mask = (Source::Written(index), slot.first_lane);
            let Some(definition) = self.definition(mask) else { continue };
            let writes_exec = slot.physical().is_some_and(PhysReg::is_exec);
            let equal = if definition.table == FIRST {
                Some(definition.terms[0]).filter(|&source| source != Term::Any)
            } else if writes_exec && roles.contains(OpcodeRoles::OR) {
                let enclosing = std::iter::successors(Some(exec), |term| self.enclosing(before, *term));
                enclosing
                    .take(MAX_CANDIDATES)
                    .find(|&candidate| self.proves(EQUAL, Term::Mask(mask), candidate))
            } else {
                None
            };
            self.equals.extend(equal.map(|equal| (mask, equal)));
            let own = self.term(mask);
            if writes_exec && self.is_later(own, exec) {
                before.entry(own).or_insert(exec);
            }
        }
    }

    fn enclosing(&self, before: &AHashMap<Term, Term>, term: Term) -> Option<Term> {
        before.get(&term).map(|&outer| if let Term::Mask(mask) = outer { self.term(mask) } else { outer })
    }

    fn is_later(&self, one: Term, other: Term) -> bool {
        matches!((one, other), (Term::Mask(one), Term::Mask(other)) if self.age(one) > self.age(other))
    }

    /// Sorts masks that dominate one point by when they were last made.
    fn age(&self, (value, lane): Mask) -> (Option<u32>, bool, u32, u8) {
        let block = self.values.block_of(value).map(|block| self.ranks[block as usize]);
        match value {
            Source::Written(slot) => (block, true, slot, lane),
            Source::Merged(merge) => (block, false, merge, lane),
            _ => (block, false, 0, lane),
        }
    }

    /// Whether a relation holds in every lane. Nothing is asked about `earlier`, or about what came before it.
    fn proves(&self, relation: u8, later: Term, earlier: Term) -> bool {
        let Term::Mask(bound) = earlier else { return false };
        let holds = Claim { masks: [bound].into_iter().collect(), table: 0b10 };
        let goal = Definition { terms: [later, earlier], table: relation };
        let (mut pending, mut assumed) = (vec![self.replace(&holds, &[goal])], AHashSet::new());
        while let Some(claim) = pending.pop() {
            let Some(claim) = claim else { return false };
            let Some(&latest) = claim.masks.last() else {
                if claim.table & 1 == 0 {
                    return false;
                }
                continue;
            };
            let is_too_long = assumed.len() > CLAIMS_PER_BLOCK * (self.ranks.len() + CLAIMS_PER_BLOCK);
            let (age, bound_age) = (self.age(latest), self.age(bound));
            if is_too_long || age <= bound_age || (age.0, age.1) == (bound_age.0, false) {
                return false;
            }
            if assumed.insert(claim.clone()) {
                self.carry_back(&claim, latest, &mut pending);
            }
        }
        true
    }

    /// Adds what must hold before the latest mask of a claim is made.
    fn carry_back(&self, claim: &Claim, latest: Mask, pending: &mut Vec<Option<Claim>>) {
        let values = self.values;
        let Source::Merged(merge) = latest.0 else {
            let unchanged = claim.masks[..claim.masks.len() - 1]
                .iter()
                .map(|&mask| Definition::same_as(Term::Mask(mask)));
            let definition = self.definition(latest).unwrap_or(Definition::same_as(Term::Any));
            return pending.push(
                self.replace(claim, &unchanged.chain([definition]).collect::<SmallVec<[_; MAX_MASKS]>>()),
            );
        };
        for edge in 0..values.inputs(merge).len() {
            let on_edge = |&(value, lane): &Mask| match value {
                Source::Merged(other) if values.block_of(value) == values.block_of(latest.0) => {
                    self.term((values.revived(values.inputs(other)[edge]), lane))
                }
                _ => Term::Mask((value, lane)),
            };
            let definitions: SmallVec<[_; MAX_MASKS]> =
                claim.masks.iter().map(on_edge).map(Definition::same_as).collect();
            pending.push(self.replace(claim, &definitions));
        }
    }

    /// The claim with a definition in the place of each mask; `None` if it names too many.
    fn replace(&self, claim: &Claim, definitions: &[Definition]) -> Option<Claim> {
        let terms = || definitions.iter().flat_map(|definition| definition.terms);
        let mut masks: SmallVec<[Mask; MAX_MASKS]> =
            terms().filter_map(|term| if let Term::Mask(mask) = term { Some(mask) } else { None }).collect();
        masks.sort_unstable_by_key(|&mask| self.age(mask));
        masks.dedup();
        let unknowns = terms().filter(|&term| term == Term::Any).count();
        // Each term's bit in a row. The unknown ones come after the masks, and `Zero` after those.
        let mut next_unknown = masks.len()..;
        let bit = |term| match term {
            Term::Mask(mask) => masks.iter().position(|&known| known == mask),
            Term::Any => next_unknown.next(),
            Term::Zero => Some(masks.len() + unknowns),
        };
        let bits: SmallVec<[usize; 2 * MAX_MASKS]> = terms().filter_map(bit).collect();
        let holds = |row: usize| {
            let results = definitions.iter().zip(bits.chunks(2)).map(|(definition, bits)| {
                u32::from(definition.table >> (row >> bits[0] & 1 | (row >> bits[1] & 1) << 1) & 1)
            });
            claim.table >> results.rev().fold(0, |index, result| index << 1 | result) & 1 == 1
        };
        let always = |row: usize| (0..1 << unknowns).all(|unknown| holds(row | unknown << masks.len()));
        let mut rows: SmallVec<[bool; 128]> = (0..1 << masks.len()).map(always).collect();
        for index in (0..masks.len()).rev() {
            if (0..rows.len()).all(|row| rows[row] == rows[row ^ 1 << index]) {
                rows = (0..rows.len()).filter(|row| row >> index & 1 == 0).map(|row| rows[row]).collect();
                masks.remove(index);
            }
        }
        (masks.len() <= MAX_MASKS).then(|| Claim {
            masks,
            table: rows.iter().rev().fold(0, |table, &row| table << 1 | u64::from(row)),
        })
    }

    fn is_whole_mask(&self, slot: &StepOperand, lane: u8) -> bool {
        let target = self.values.code.target;
        match slot.physical() {
            // A wave of 32 writes `$exec` implicitly under its long name.
            Some(reg) => reg.covers(target.exec()) || reg == target.vcc(),
            None => slot.first_lane == lane && u32::from(slot.lanes) * 16 == target.wave_size(),
        }
    }

    /// What is known of the result of an instruction.
    fn definition(&self, (value, lane): Mask) -> Option<Definition> {
        let Source::Written(slot) = value else { return None };
        let (step, result) = (self.values.writer(slot), &self.values.code.slots[slot as usize]);
        let (exec, is_first) = (self.term((self.values.exec_at(step), 0)), slot == step.first_slot);
        let is = |roles| step.opcode().roles().intersects(roles);
        let operations = [
            (OpcodeRoles::AND, AND),
            (OpcodeRoles::OR, OR),
            (OpcodeRoles::XOR, XOR),
            (OpcodeRoles::AND_NOT, AND_NOT),
        ];
        let table = operations.into_iter().find(|&(role, _)| is(role)).map(|(_, table)| table);
        let compares = step.opcode().flags().contains(OpcodeFlags::VALU)
            && !step.is(Traits::CROSS_LANE)
            && !result.is_vector();
        if !self.is_whole_mask(result, lane)
            || is(OpcodeRoles::SAVES_EXEC) && !self.is_whole_mask(&self.values.code.slots_of(step)[0], 0)
        {
            None
        } else if compares || is(OpcodeRoles::DROPS_LANES) {
            Some(Definition { terms: [exec, Term::Any], table: AND })
        } else if is(OpcodeRoles::SAVES_EXEC) && is_first {
            Some(Definition::same_as(exec))
        } else if is(OpcodeRoles::SAVES_EXEC) {
            let source = if table == Some(AND) { Term::Any } else { self.operand(step, 1) };
            Some(Definition { terms: [exec, source], table: table? })
        } else if !is_first {
            None
        } else if is(OpcodeRoles::MOVE) {
            Some(Definition::same_as(self.operand(step, 1)))
        } else {
            // What a branch's condition is does not matter, and a nest of them would name too many masks.
            let [first, second] = [1, 2].map(|index| self.is_saved_exec(step, index));
            let term = |index, is_condition| {
                if is_condition && table == Some(AND) { Term::Any } else { self.operand(step, index) }
            };
            Some(Definition { terms: [term(1, second && !first), term(2, first && !second)], table: table? })
        }
    }

    /// The mask that an operand reads, if it has a single source.
    fn source(&self, step: &Step, index: usize) -> Option<Mask> {
        let slot = self.values.code.slots_of(step).get(index)?;
        if !slot.is_read() || !self.is_whole_mask(slot, slot.first_lane) {
            return None;
        }
        let mut sources = self.values.sources(step.first_slot + index as u32);
        sources.next().filter(|_| sources.next().is_none())
    }

    fn operand(&self, step: &Step, index: usize) -> Term {
        match self.values.code.slots_of(step).get(index).and_then(StepOperand::number) {
            Some(0) => Term::Zero,
            _ => self.source(step, index).map_or(Term::Any, |mask| self.term(mask)),
        }
    }

    /// Whether an operand is `$exec`, or a register that it was saved in.
    fn is_saved_exec(&self, step: &Step, index: usize) -> bool {
        let names_exec = |step: &Step, index: usize| {
            self.values
                .code
                .slots_of(step)
                .get(index)
                .and_then(StepOperand::physical)
                .is_some_and(PhysReg::is_exec)
        };
        let saves = |writer: &Step| {
            let roles = writer.opcode().roles();
            roles.contains(OpcodeRoles::SAVES_EXEC)
                || roles.contains(OpcodeRoles::MOVE) && names_exec(writer, 1)
        };
        names_exec(step, index)
            || matches!(self.source(step, index), Some((Source::Written(slot), _)) if saves(self.values.writer(slot)))
    }
}
