//! Reads values that are proven [uniform](crate::uniformity) into SGPRs, where that spares a waterfall loop.
//!
//! Best is to read at the copy from the vector register: the scalar instructions between it and the
//! descriptor then stay scalar. What has been moved all the same is read for the operand that needs it. Either
//! read is made once, before the loops in which the value does not change.

use ahash::AHashMap;
use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{OpcodeFlags, RegClass};
use wavelift_components::{BlockId, InstructionId, Operand, ReadFunction, VirtualReg};

use super::classes::is_scalar;
use super::fixup::{Fixup, edit, reread};
use super::mapping::{can_move, passes_through};
use crate::analysis::Analyses;
use crate::flow::{Dominators, Loops};
use crate::uniformity::{Level, Uniformity};
use crate::uses::{DefUse, Use};

/// Keeps a chain scalar, though it has lost its score, if it leads from a uniform value to a descriptor, a
/// buffer offset or a call target. A function without such a chain is not analysed.
pub fn keep_descriptors_scalar(world: &mut World) {
    edit(world, |fixup| {
        let readers = std::mem::take(&mut fixup.pending.descriptor_readers);
        let mut copies = fixup.copies_behind(readers.into_iter().flat_map(|user| fixup.reads_of(user)));
        copies.retain(|&copy| fixup.pending.queue.contains(copy) && fixup.copies_whole_dwords(copy));
        if copies.is_empty() {
            return;
        }
        // Where a chain meets other lanes, each needs its own value, and so all that leads there must move.
        let divergent = fixup.ask(Analyses::Uniformity, divergent_scalar_reads);
        let moving = fixup.copies_behind(divergent.into_iter());
        copies.retain(|copy| moving.binary_search(copy).is_err());
        fixup.read_if_uniform(copies.into_iter().map(|user| Use { user, index: 1 }).collect());
        fixup.forget_legal_copies();
    });
}

/// The reads of scalar registers that stand for values which may differ between lanes.
fn divergent_scalar_reads(world: &World) -> Vec<Use> {
    let (uniformity, uses) = (world.resource::<Uniformity>(), world.resource::<DefUse>());
    let scalars = (0..uses.register_count() as u32).map(VirtualReg).filter(|&reg| is_scalar(uses.class(reg)));
    let reads = scalars.flat_map(|reg| uses.uses(reg)).filter(|read| !uses.is_debug(read.user));
    reads.filter(|&read| uniformity.level(uses, read) == Level::Divergent).collect()
}

/// Where to read the first lane for an operand.
#[derive(Clone, Copy)]
enum Site {
    AtUse,
    EndOf(BlockId),
}

/// `None` if the lanes may disagree.
fn site_for(world: &World, read @ Use { user, index }: Use) -> Option<Site> {
    let (uniformity, uses) = (world.resource::<Uniformity>(), world.resource::<DefUse>());
    let (loops, dominators, order) =
        (world.resource::<Loops>(), world.resource::<Dominators>(), world.order());
    let operand = uses.operand(user, index)?.register()?;
    if operand.is_undef() {
        return Some(Site::AtUse);
    }
    let reg = operand.virtual_reg()?;
    let definition = uses.definition(reg).filter(|_| uniformity.level(uses, read) != Level::Divergent)?;
    let mut site = Site::AtUse;
    for id in loops.around(order.block(user)) {
        let Some(before) = dominators.parent(loops[id].header) else { break };
        if !dominators.dominates(order.block(definition), before) {
            break;
        }
        if loops.depth(before) < loops[id].depth && uniformity.can_read_ahead(reg, before, user) {
            site = Site::EndOf(before);
        }
    }
    Some(site)
}

impl Fixup<'_> {
    fn reads_of(&self, user: InstructionId) -> impl Iterator<Item = Use> + use<> {
        (0..self.operand_count(user)).map(move |index| Use { user, index })
    }

    fn copies_whole_dwords(&self, copy: InstructionId) -> bool {
        let bits = |index| self.register(copy, index).map(|register| self.bits(register));
        bits(0) == bits(1) && bits(1).is_some_and(|bits| bits >= 32)
    }

    /// The instruction that gives an operand its value, if the operand is scalar.
    fn scalar_source(&self, Use { user, index }: Use) -> Option<InstructionId> {
        let operand = self.register(user, index).filter(|operand| !operand.is_def())?;
        self.index().definition(operand.virtual_reg().filter(|&reg| is_scalar(self.class(reg)))?)
    }

    /// The illegal copies that would take any of these operands along to the vector unit, sorted.
    fn copies_behind(&self, reads: impl Iterator<Item = Use>) -> Vec<InstructionId> {
        let mut open: Vec<_> = reads.filter_map(|read| self.scalar_source(read)).collect();
        let mut is_seen = bitvec![0; if open.is_empty() { 0 } else { self.order().count() }];
        let mut copies = Vec::new();
        while let Some(instruction) = open.pop() {
            let opcode = self.opcode(instruction);
            if is_seen.replace(instruction.index(), true) {
                continue;
            }
            if self.is_illegal_copy(instruction) {
                copies.push(instruction);
            } else if self.has(instruction, OpcodeFlags::SALU)
                || passes_through(opcode)
                || can_move(self.target, opcode)
            {
                open.extend(self.reads_of(instruction).filter_map(|read| self.scalar_source(read)));
                open.extend(self.pending.scc.writer(instruction));
            }
        }
        copies.sort_unstable();
        copies
    }

    /// Gives the first lane to those of `reads` that are uniform, and returns the others.
    pub fn read_if_uniform(&mut self, mut reads: Vec<Use>) -> Vec<Use> {
        if reads.is_empty() {
            return reads;
        }
        // Within a block, the first read of a value serves the later ones.
        reads.sort_unstable_by_key(|read| (self.block(read.user), self.order().label(read.user), read.index));
        reads.dedup();
        let plans: Vec<_> = self.ask(Analyses::Uniformity, |world| {
            reads.iter().map(|&read| (read, site_for(world, read))).collect()
        });
        let (mut done, mut others) = (AHashMap::new(), Vec::new());
        for (read, site) in plans {
            match site {
                Some(site) => self.read_at(read, site, &mut done),
                None => others.push(read),
            }
        }
        others
    }

    fn read_at(&mut self, read @ Use { user, index }: Use, site: Site, done: &mut FirstLanes) {
        let source = self.register(user, index).expect("a use is a register");
        let wanted = self.target.operand_class(self.opcode(user), index);
        log::trace!("operand {index} of the {} {user:?} is uniform", self.opcode(user).name());
        let (at, is_at_end) = match site {
            Site::AtUse => (self.before(user), false),
            Site::EndOf(block) => (self.before_terminators(block, user), true),
        };
        let key = (reread(source.into()), wanted, at.block, is_at_end);
        let scalar = *done.entry(key).or_insert_with(|| self.first_lane(at, source, wanted));
        self.redirect(read.user, index, scalar);
    }
}

/// The first lanes that have been read: of which value, into which class, in which block, and whether at its end.
type FirstLanes = AHashMap<(Operand, Option<RegClass>, BlockId, bool), VirtualReg>;
