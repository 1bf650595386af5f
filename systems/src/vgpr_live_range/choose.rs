//! Decides which registers to split at which forks.
//!
//! One backward sweep over the forward edges finds what lanes need, for 64 registers at a time, and
//! spans only the blocks between their definitions and their last reads. A split takes the register out
//! of what the then side needs before the sweep gets there, so nested forks need no second round. Back
//! edges can be ignored: a register defined outside a loop around the fork is live throughout that
//! loop, and is not split.

use std::ops::RangeInclusive;

use bevy_ecs::prelude::*;
use wavelift_components::{BlockId, InstructionOrder, VirtualReg, VirtualRegister};

use super::reads::{Need, Reads};
use super::{Fork, Forks, Shape, WholeWaveCode};
use crate::flow::{FlowGraph, Loops};
use crate::uses::DefUse;

/// A register that gets a PHI at a fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The register, as the pass found it.
    pub reg: VirtualReg,
    /// An index into [`Forks::all`].
    pub fork: usize,
}

/// The splits to make.
#[derive(Resource, Clone, Debug, Default)]
pub struct Splits(pub Vec<Split>);

/// A bit for each register of a batch.
type Set = u64;

#[derive(Clone, Copy)]
struct Candidate {
    reg: VirtualReg,
    home: BlockId,
    /// The ranks of the definition and of the last read.
    first: u32,
    last: u32,
}

/// What is known of one block, for one batch.
#[derive(Clone, Copy, Default)]
struct Facts {
    defined: Set,
    read: Set,
    /// What its PHIs take from lanes that only pass through.
    passed_on: Set,
    /// What is needed from its start on.
    needed: Set,
    /// The part of that whose inactive lanes are read.
    needed_whole: Set,
    /// The part of that which is split here.
    split: Set,
}

struct Sweep<'a> {
    graph: &'a FlowGraph,
    loops: &'a Loops,
    forks: &'a Forks,
    facts: Vec<Facts>,
    /// The registers defined outside all loops, and then those defined directly in each loop.
    by_level: Vec<Set>,
}

/// Makes the [`Splits`].
pub fn choose_splits(
    (graph, loops, forks): (Res<FlowGraph>, Res<Loops>, Res<Forks>),
    (order, uses, whole_wave): (Res<InstructionOrder>, Option<Res<DefUse>>, Res<WholeWaveCode>),
    registers: Query<&VirtualRegister>,
    mut commands: Commands,
) {
    let mut splits = Vec::new();
    if let Some(uses) = uses.filter(|_| !forks.all.is_empty()) {
        let reads =
            Reads { order: &order, uses: &uses, graph: &graph, forks: &forks, whole_wave: &whole_wave };
        let (facts, by_level) = (vec![Facts::default(); graph.block_count()], vec![0; loops.count() + 1]);
        let mut sweep = Sweep { graph: &graph, loops: &loops, forks: &forks, facts, by_level };
        for batch in candidates(&registers, reads).chunks(Set::BITS as usize) {
            sweep.run(batch, reads, &mut splits);
        }
    }
    commands.insert_resource(Splits(splits));
}

/// The registers that are read in a later block than they are written, in the order of their definitions.
fn candidates(registers: &Query<&VirtualRegister>, reads: Reads) -> Vec<Candidate> {
    let candidate = |register: &VirtualRegister| {
        let (reg, home) = (register.id, reads.home(register)?);
        let last = reads.of(reg).filter_map(|read| reads.graph.rank(read.block)).max()?;
        Some(Candidate { reg, home, first: reads.graph.rank(home).filter(|&first| first < last)?, last })
    };
    let mut candidates: Vec<_> = registers.iter().filter_map(candidate).collect();
    candidates.sort_unstable_by_key(|candidate| (candidate.first, candidate.reg));
    candidates
}

impl Sweep<'_> {
    fn run(&mut self, batch: &[Candidate], reads: Reads, splits: &mut Vec<Split>) {
        let ranks = batch[0].first..=batch.iter().fold(0, |last, candidate| last.max(candidate.last));
        for (index, candidate) in batch.iter().enumerate() {
            self.note(candidate, 1 << index, reads, &ranks);
        }
        let blocks = &self.graph.reverse_post_order()[*ranks.start() as usize..=*ranks.end() as usize];
        for &block in blocks.iter().rev() {
            self.find_needs(block);
            let Some((index, fork)) = self.forks.at(block) else { continue };
            let split = self.splittable(fork, batch);
            self.facts[block.index()].split = split;
            splits.extend(members(split).map(|member| Split { reg: batch[member].reg, fork: index }));
        }
        blocks.iter().for_each(|block| self.facts[block.index()] = Facts::default());
        for candidate in batch {
            let level = self.level(candidate.home);
            self.by_level[level] = 0;
        }
    }

    fn note(&mut self, candidate: &Candidate, bit: Set, reads: Reads, ranks: &RangeInclusive<u32>) {
        let level = self.level(candidate.home);
        self.by_level[level] |= bit;
        self.facts[candidate.home.index()].defined |= bit;
        // Only the swept blocks are cleared afterwards, so no others may be marked.
        let is_swept = |block| self.graph.rank(block).is_some_and(|rank| ranks.contains(&rank));
        for read in reads.of(candidate.reg).filter(|read| is_swept(read.block)) {
            match read.need {
                Need::Nothing => continue,
                Need::Passing(to) if is_swept(to) => self.facts[to.index()].passed_on |= bit,
                Need::AllLanes => self.facts[read.block.index()].needed_whole |= bit,
                Need::Passing(_) | Need::ActiveLanes => {}
            }
            self.facts[read.block.index()].read |= bit;
        }
    }

    fn level(&self, block: BlockId) -> usize {
        self.loops.innermost(block).map_or(0, |id| id.index() + 1)
    }

    fn find_needs(&mut self, block: BlockId) {
        let Facts { defined, read: mut needed, mut needed_whole, .. } = self.facts[block.index()];
        for &next in self.graph.successors(block) {
            needed |= self.needed_along(block, next);
            needed_whole |= self.facts[next.index()].needed_whole;
        }
        let facts = &mut self.facts[block.index()];
        (facts.needed, facts.needed_whole) = (needed & !defined, needed_whole & !defined);
    }

    /// What is needed on an edge. Along a back edge that is nothing, as the sweep has yet to get there.
    fn needed_along(&self, from: BlockId, to: BlockId) -> Set {
        let facts = &self.facts[to.index()];
        let is_passing = facts.split != 0 && self.forks.at(to).is_some_and(|(_, fork)| fork.source != from);
        if is_passing { facts.needed & !facts.split } else { facts.needed }
    }

    fn splittable(&self, fork: &Fork, batch: &[Candidate]) -> Set {
        let facts = &self.facts[fork.block.index()];
        let kept = self.needed_along(fork.last, fork.end) | facts.passed_on | facts.needed_whole;
        let dying = facts.needed & !kept;
        match fork.shape {
            Shape::IfElse { .. } => dying & !facts.read & self.by_level[self.level(fork.source)],
            Shape::Waterfall => {
                let Some(outer) = self.loops.around(fork.block).nth(1) else { return dying };
                let renewed = members(dying).filter(|&member| self.loops.contains(outer, batch[member].home));
                renewed.fold(0, |set, member| set | 1 << member)
            }
        }
    }
}

fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(member)
    })
}
