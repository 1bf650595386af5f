//! Chooses, for each vector-to-scalar copy, between reading the first lane and moving its chain.
//!
//! A copy's *chain* is the scalar instructions that its value reaches. Keeping them scalar costs a
//! `V_READFIRSTLANE_B32` per dword, the copies back to VGPRs, and a read for each *sibling*: another
//! copy that feeds the chain's most shared instruction. The chain stays if it is longer than that
//! cost by a margin. A chain that moves is taken out of its siblings' chains, which are scored again.
//!
//! Many copies into one long chain make this quadratic, so it runs on a budget of steps. Once that is
//! spent, the copies not yet scored move, which is what so many siblings would lead to.

use ahash::{AHashMap, AHashSet};
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, OpcodeFlags, PhysReg, SubReg};
use wavelift_components::{InstructionId, Reg};

use super::classes::is_scalar;
use super::fixup::{Fixup, edit};
use super::scalar_operands::takes_descriptor;
use super::special::Effects;

struct Candidate {
    copy: InstructionId,
    source: (Reg, SubReg),
    chain: Vec<InstructionId>,
    /// First-lane reads and copies back.
    own_cost: usize,
    /// The instruction of the chain that the most copies reach.
    hub: Option<InstructionId>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Scalar,
    Losing,
    Moved,
}

#[derive(Default)]
pub struct Candidates {
    all: Vec<Candidate>,
    /// The candidates whose chains hold each instruction.
    feeders: AHashMap<InstructionId, SmallVec<[u32; 4]>>,
    /// By instruction, the last walk that reached it.
    marks: Vec<u32>,
    walk: u32,
    steps: usize,
    margin: usize,
}

/// Sorts the copies into those that read the first lane and those whose chains move.
pub fn choose_lowerings(world: &mut World) {
    edit(world, |fixup| {
        fixup.grant_steps();
        let mut candidates = std::mem::take(&mut fixup.pending.candidates);
        candidates.margin = fixup.tuning.margin;
        for candidate in &mut candidates.all {
            if !fixup.is_illegal_copy(candidate.copy) {
                candidate.state = State::Moved;
            }
        }
        candidates.choose(|copy| fixup.pending.queue.push(copy));
        let kept = candidates.all.iter().filter(|candidate| candidate.state == State::Scalar);
        fixup.pending.first_lanes.extend(kept.map(|candidate| candidate.copy));
    });
}

impl Candidates {
    pub fn has_steps(&self) -> bool {
        self.steps > 0
    }

    /// Whether the budget allows so many steps.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }

    /// Whether this is the first time that the current walk reaches an instruction.
    fn mark(&mut self, instruction: InstructionId) -> bool {
        if self.marks.len() <= instruction.index() {
            self.marks.resize(instruction.index() + 1, 0);
        }
        std::mem::replace(&mut self.marks[instruction.index()], self.walk) != self.walk
    }

    fn choose(&mut self, mut move_copy: impl FnMut(InstructionId)) {
        let mut losing: Vec<_> =
            (0..self.all.len()).filter(|&id| self.all[id].state == State::Scalar && self.loses(id)).collect();
        while let Some(id) = losing.pop() {
            let siblings = self.all[id].hub.map_or(0, |hub| self.feeders[&hub].len());
            if let Some(hub) = self.all[id].hub.filter(|_| self.spend(siblings)) {
                self.walk += 1;
                std::mem::take(&mut self.all[id].chain)
                    .into_iter()
                    .for_each(|instruction| _ = self.mark(instruction));
                for sibling in self.feeders[&hub].clone().into_iter().map(|sibling| sibling as usize) {
                    if self.all[sibling].state == State::Scalar {
                        self.all[sibling]
                            .chain
                            .retain(|instruction| self.marks[instruction.index()] != self.walk);
                        losing.extend(self.loses(sibling).then_some(sibling));
                    }
                }
            }
            self.all[id].state = State::Moved;
            move_copy(self.all[id].copy);
        }
    }

    /// Scores a candidate, and marks it if its chain is not worth keeping.
    fn loses(&mut self, id: usize) -> bool {
        let is_kept = self.spend(self.all[id].chain.len()) && self.is_worth_keeping(id);
        let Candidate { copy, chain, own_cost, .. } = &self.all[id];
        log::trace!(
            "the copy {copy:?} feeds {} scalar instructions for a cost of {own_cost}: {}",
            chain.len(),
            if is_kept { "they stay" } else { "they move" }
        );
        if !is_kept {
            self.all[id].state = State::Losing;
        }
        !is_kept
    }

    fn is_worth_keeping(&mut self, id: usize) -> bool {
        let Candidate { chain, own_cost, .. } = &self.all[id];
        let Some(&hub) = chain.iter().rev().max_by_key(|instruction| self.feeders[instruction].len()) else {
            return false;
        };
        let room = chain.len().checked_sub(own_cost + self.margin);
        self.all[id].hub = Some(hub);
        let Some(room) = room else { return false };
        // Copies of one value end up as one.
        let siblings = self.feeders[&hub]
            .iter()
            .filter(|&&other| other as usize != id)
            .map(|&other| &self.all[other as usize]);
        let sources: AHashSet<_> =
            siblings.filter(|other| other.state != State::Moved).map(|other| other.source).collect();
        self.spend(self.feeders[&hub].len());
        sources.len() <= room
    }
}

impl Fixup<'_> {
    /// Renews the budget for searches of uses.
    pub fn grant_steps(&mut self) {
        self.pending.candidates.steps =
            self.tuning.free_steps + self.tuning.steps_per_instruction * self.input_count();
    }

    /// Walks from a copy's result through everything that holds its value in SGPRs.
    pub fn add_candidate(&mut self, copy: InstructionId) {
        let source = self.register(copy, 1).expect("the copy is from a register");
        let id = self.pending.candidates.all.len() as u32;
        let mut own_cost = self.class_at(copy, 0).map_or(0, |class| class.bits() as usize / 32);
        let (mut chain, mut open, mut users) = (Vec::new(), vec![copy], Vec::new());
        self.pending.candidates.walk += 1;
        while let Some(instruction) = open.pop() {
            if !self.pending.candidates.mark(instruction) {
                continue;
            }
            if self.copies_back(instruction) {
                own_cost += 1;
                continue;
            }
            self.scalar_users(instruction, &mut users);
            if !self.pending.candidates.spend(1 + users.len()) {
                chain.clear();
                break;
            }
            for user in users.drain(..) {
                if self.has(user, OpcodeFlags::SALU) {
                    let feeders = self.pending.candidates.feeders.entry(user).or_default();
                    if feeders.last() != Some(&id) {
                        feeders.push(id);
                        chain.push(user);
                    }
                } else if takes_descriptor(self.opcode(user)) {
                    self.pending.descriptor_readers.push(user);
                }
                open.push(user);
            }
        }
        // `V_READFIRSTLANE_B32` cannot read an AGPR.
        if self.class_of(source.reg).is_some_and(|class| class.bank() == Bank::Agpr) {
            chain.clear();
        }
        let source = (source.reg, source.sub);
        self.pending.candidates.all.push(Candidate {
            copy,
            source,
            chain,
            own_cost,
            hub: None,
            state: State::Scalar,
        });
    }

    /// Whether an instruction would have to copy the chain's value to a VGPR.
    fn copies_back(&mut self, instruction: InstructionId) -> bool {
        match self.opcode(instruction) {
            Opcode::REG_SEQUENCE => {
                self.class_at(instruction, 0).is_some_and(|class| class.bank() == Bank::Vgpr)
            }
            _ => self.is_copy_to_vector(instruction) && !self.try_keeping_scalar(instruction),
        }
    }

    fn scalar_users(&self, instruction: InstructionId, users: &mut Vec<InstructionId>) {
        let opcode = self.opcode(instruction);
        let is_copy_to_scc = opcode == Opcode::COPY
            && self.effects(instruction).contains(Effects::WRITES_SCC)
            && self.register(instruction, 0).is_some_and(|result| result.reg == PhysReg::SCC.into());
        if is_copy_to_scc || opcode.flags().contains(OpcodeFlags::SALU | OpcodeFlags::COMPARE) {
            let is_counted = |&reader: &InstructionId| {
                !self.is_erased(reader) && !self.effects(reader).contains(Effects::WRITES_SCC)
            };
            users.extend(self.pending.scc.readers(instruction).iter().copied().filter(is_counted));
        } else if opcode.def_count() > 0
            && !opcode.flags().contains(OpcodeFlags::VALU)
            && let Some(result) = self.reg(instruction, 0).filter(|&reg| is_scalar(self.class(reg)))
        {
            users.extend(self.index().uses(result).map(|found| found.user));
        }
    }
}
