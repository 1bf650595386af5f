//! Working out how to recompute values at one site, and whether that is safe.
//!
//! Each operand of a recomputed instruction is either *kept*, if it still holds the same value at the site,
//! or recomputed in its turn. Keeping an operand that would be dead at the point to be relieved costs a
//! register there, which all values that can be rebuilt from it share.

use smallvec::SmallVec;
use wavelift_components::File;
use wavelift_components::target::Opcode;

use super::Refusal;
use super::graph::{DefUseGraph, DwordValue, DwordValueId, PlanInstruction, PlanOperandId};
use crate::cost::Timing;
use crate::placement::purity::{self, Needs};
use crate::points::Position;

/// What a chain is for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Purpose {
    /// The position whose pressure is to fall.
    pub peak: Position,
    /// How many instructions a register of each file is worth there.
    pub register_prices: [f32; 3],
    /// The share of a load's latency that other waves cannot hide.
    pub exposed_latency: f32,
}

/// What to insert at one site.
#[derive(Clone, Debug, Default)]
pub(super) struct Chain {
    pub site: Position,
    /// The instructions to repeat.
    pub instructions: SmallVec<[PlanInstruction; 4]>,
    /// The reads, among their operands, that are to see repeated instructions.
    pub recomputed_reads: SmallVec<[PlanOperandId; 4]>,
    /// Operands that must now live across the peak, each with this chain's share in it.
    pub extended: SmallVec<[(DwordValueId, f32); 4]>,
    /// The issue slots of one run.
    pub issue_slots: f32,
    pub writes_scc: bool,
}

impl Chain {
    fn price(&self, graph: &DefUseGraph, purpose: &Purpose) -> f32 {
        let kept = self
            .extended
            .iter()
            .map(|&(value, share)| share * purpose.register_prices[graph.value(value).file as usize]);
        self.issue_slots + kept.sum::<f32>()
    }
}

impl DefUseGraph<'_> {
    /// Plans to recompute, at `site`, what `readers` read. The site may move up to where `$scc` is free.
    pub fn chain(
        &mut self,
        readers: &[PlanOperandId],
        site: Position,
        purpose: &Purpose,
    ) -> Result<Chain, Refusal> {
        if self.linear.is_prologue(self.linear.region(site)) {
            return Err(Refusal::NoPlace);
        }
        let mut chain = Chain { site, ..Chain::default() };
        readers.iter().try_for_each(|&reader| self.recompute_read(reader, true, &mut chain, purpose, 0))?;
        if readers.iter().any(|&reader| self.is_overwritten_by(reader, &chain)) {
            return Err(Refusal::SeveralDefinitions);
        }
        if self.linear.is_in_waterfall_head(site)
            && chain
                .instructions
                .iter()
                .any(|&instruction| self.needs(instruction).is_some_and(|needs| needs.contains(Needs::LANES)))
        {
            return Err(Refusal::NoPlace);
        }
        if !chain.writes_scc {
            return Ok(chain);
        }
        match self.linear.where_scc_is_dead(site) {
            Some(free) if free == site => Ok(chain),
            Some(free) => self.chain(readers, free, purpose),
            None => Err(Refusal::NoPlace),
        }
    }

    /// Adds all that a read sees. A user stays in place; any other read is a repeated instruction's.
    fn recompute_read(
        &mut self,
        read: PlanOperandId,
        is_user: bool,
        chain: &mut Chain,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        let values = self.operand(read).values.clone();
        if self.operand(read).is_merged {
            return Err(Refusal::SeveralDefinitions);
        } else if values.iter().all(|&value| self.value(value).is_undefined) {
            return Err(Refusal::NotPure);
        }
        for value in values {
            if self.value(value).is_undefined {
                continue;
            }
            let def = self.value(value).def.ok_or(Refusal::SeveralDefinitions)?;
            let needs = self.needs(def).ok_or(Refusal::NotPure)?;
            let read_at = if is_user { self.position_of_operand(read) } else { chain.site };
            self.check_lanes(def, needs, value, read, (chain.site, read_at))?;
            if !chain.instructions.contains(&def) {
                self.recompute_instruction(def, needs, chain, purpose, depth)?;
            }
        }
        Ok(())
    }

    /// A vector result has only the lanes that were active when it was made.
    fn check_lanes(
        &self,
        def: PlanInstruction,
        needs: Needs,
        value: DwordValueId,
        read: PlanOperandId,
        (site, read_at): (Position, Position),
    ) -> Result<(), Refusal> {
        let (linear, from) = (&self.linear, self.position(def));
        let is_earlier = if self.copy(def).is_some() { from <= site } else { from < site };
        if !is_earlier || !linear.dominates(from, site) {
            return Err(Refusal::NoPlace);
        }
        let has_same_exec = || match needs.contains(Needs::EXEC) {
            true => linear.keeps_exec(from, site),
            false => linear.has_same_lanes(from, site),
        };
        if !needs.intersects(Needs::LANES | Needs::EXEC)
            || has_same_exec() && linear.divergent_loop_left(from, site).is_none()
        {
            return Ok(());
        }
        let (region, node) = linear.place(self.source(self.operand(read).instruction));
        let file = self.value(value).file;
        if needs.contains(Needs::EXEC)
            || !purity::reads_by_lane(linear.codes[region.index()], node, self.operand(read).index, file)
        {
            Err(Refusal::CrossLane)
        } else if file == File::Sgpr
            && [site, read_at].iter().any(|&to| linear.divergent_loop_left(from, to).is_some())
        {
            Err(Refusal::DivergentLoop)
        } else if !linear.covers_lanes(site, read_at)
            || needs.contains(Needs::VALID_ADDRESS) && !linear.covers_lanes(from, site)
        {
            Err(Refusal::NoPlace)
        } else {
            Ok(())
        }
    }

    fn recompute_instruction(
        &mut self,
        instruction: PlanInstruction,
        needs: Needs,
        chain: &mut Chain,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        if depth > self.linear.tuning.max_depth || chain.instructions.len() == self.linear.tuning.max_chain {
            return Err(Refusal::TooCostly);
        }
        if needs.contains(Needs::MODE) && !self.linear.keeps_mode(self.position(instruction), chain.site) {
            return Err(Refusal::ModeChanges);
        }
        let operands = self.operands_of(instruction);
        if chain.instructions.iter().any(|&other| self.would_split_register(instruction, other)) {
            return Err(Refusal::SeveralDefinitions);
        }
        chain.instructions.push(instruction);
        chain.issue_slots += self.slots_to_run(instruction, purpose);
        chain.writes_scc |= needs.contains(Needs::FREE_SCC);
        for (index, &read) in operands.iter().enumerate() {
            if self.operand(read).is_def {
                break;
            }
            // Equal operands must stay equal: a scalar that is read twice takes the constant bus only once.
            match operands[..index]
                .iter()
                .find(|&&other| self.operand(other).values == self.operand(read).values)
            {
                Some(twin) if chain.recomputed_reads.contains(twin) => chain.recomputed_reads.push(read),
                Some(_) => {}
                None => self.supply(read, chain, purpose, depth + 1)?,
            }
        }
        Ok(())
    }

    /// All repeated writes of one register go to one new register, whose live range llc wants in one piece. So
    /// a write that overlaps an earlier one must read that, or leave a part of it that cannot be narrowed away.
    fn would_split_register(&mut self, one: PlanInstruction, other: PlanInstruction) -> bool {
        let (earlier, later) =
            if self.source(one) < self.source(other) { (one, other) } else { (other, one) };
        let can_narrow = self.needs(earlier).is_some_and(|needs| needs.contains(Needs::MEMORY))
            || self.linear.node(self.source(earlier)).opcode == Opcode::COPY;
        let (firsts, seconds) = (self.operands_of(earlier), self.operands_of(later));
        let (firsts, seconds) =
            (firsts.iter().map(|&it| self.operand(it)), seconds.iter().map(|&it| self.operand(it)));
        firsts.filter(|first| first.is_def).any(|first| {
            let mut overlapping = seconds.clone().filter(|second| {
                second.is_def && second.reg == first.reg && second.lanes.overlaps(first.lanes)
            });
            let is_read = || {
                seconds
                    .clone()
                    .any(|read| !read.is_def && read.values.iter().any(|value| first.values.contains(value)))
            };
            overlapping.any(|second| second.lanes.contains(first.lanes) || can_narrow && !is_read())
        })
    }

    /// Whether a later write of the chain replaces what a user is to read.
    fn is_overwritten_by(&mut self, reader: PlanOperandId, chain: &Chain) -> bool {
        let defs: SmallVec<[_; 8]> = chain.instructions.iter().flat_map(|&it| self.operands_of(it)).collect();
        let (read, defs) = (self.operand(reader), defs.iter().map(|&def| self.operand(def)));
        defs.filter(|def| def.is_def && def.reg == read.reg).any(|def| {
            let is_replaced = |value: &DwordValue| {
                value.def.is_some_and(|own| self.source(own) < self.source(def.instruction))
                    && def.lanes.dword_indices().any(|dword| dword == value.dword.into())
            };
            read.values.iter().any(|&value| is_replaced(self.value(value)))
        })
    }

    pub fn slots_to_run(&self, instruction: PlanInstruction, purpose: &Purpose) -> f32 {
        let timing = Timing::of(self.linear.target, self.linear.node(self.source(instruction)).opcode);
        let wait = if timing.is_long() { f32::from(timing.latency) * purpose.exposed_latency } else { 0.0 };
        f32::from(timing.issue) + wait
    }

    /// Keeps or recomputes an operand of a repeated instruction, whichever is cheaper.
    fn supply(
        &mut self,
        read: PlanOperandId,
        chain: &mut Chain,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        let is_repeated = |value: &DwordValueId| {
            self.value(*value).def.is_some_and(|def| chain.instructions.contains(&def))
        };
        let kept =
            self.check_unchanged(read, chain.site).map(|()| self.missing_at_peak(read, chain, purpose.peak));
        if kept.as_ref().is_ok_and(SmallVec::is_empty) && !self.operand(read).values.iter().all(is_repeated) {
            return Ok(());
        }
        let mut recomputed = chain.clone();
        recomputed.recomputed_reads.push(read);
        let can_recompute = self.recompute_read(read, false, &mut recomputed, purpose, depth).is_ok();
        match kept {
            Ok(missing) => {
                // Each dword of the operand counts the same sharers, which need all of them.
                for &value in &missing {
                    let share = missing.len() as f32 / self.sharers(value, purpose.peak) as f32;
                    chain.extended.push((value, share.min(1.0)));
                }
                if can_recompute && recomputed.price(self, purpose) <= chain.price(self, purpose) {
                    *chain = recomputed;
                }
            }
            Err(_) if can_recompute => *chain = recomputed,
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    /// Whether what `read` sees where it stands is still there at `site`.
    fn check_unchanged(&self, read: PlanOperandId, site: Position) -> Result<(), Refusal> {
        let from = self.position_of_operand(read);
        let (horizon, loop_left) =
            (self.linear.horizon(from, site), self.linear.divergent_loop_left(from, site));
        for value in self.operand(read).values.iter().map(|&value| self.value(value)) {
            if value.overwritten_at < horizon {
                return Err(Refusal::OperandChanges);
            }
            // A lane that left the loop early saw an earlier value of whatever the loop writes.
            if loop_left
                .as_ref()
                .is_some_and(|span| span.contains(&value.start) || span.contains(&value.overwritten_at))
            {
                return Err(Refusal::DivergentLoop);
            }
        }
        Ok(())
    }

    fn missing_at_peak(
        &self,
        read: PlanOperandId,
        chain: &Chain,
        peak: Position,
    ) -> SmallVec<[DwordValueId; 4]> {
        let is_missing = |id: &DwordValueId| {
            let value = self.value(*id);
            !value.is_undefined
                && value.end <= peak
                && chain.extended.iter().all(|(extended, _)| extended != id)
        };
        self.operand(read).values.iter().copied().filter(is_missing).collect()
    }

    /// How many values that live across `peak` could be rebuilt from this one.
    fn sharers(&mut self, value: DwordValueId, peak: Position) -> u32 {
        let known = self.value(value).sharers.filter(|&(counted_at, _)| counted_at == peak);
        let count = known.map_or_else(|| self.descendants(value, peak, 2).max(1) as u32, |(_, count)| count);
        self.values[value.index()].sharers = Some((peak, count));
        count
    }

    fn descendants(&mut self, value: DwordValueId, peak: Position, depth: u32) -> usize {
        let mut count = 0;
        for index in 0..self.value(value).readers.len().min(self.linear.tuning.max_sharers) {
            let instruction = self.operand(self.value(value).readers[index]).instruction;
            if self.position(instruction) >= peak || self.needs(instruction).is_none() {
                continue;
            }
            for result in self.results_of(instruction) {
                count += match self.value(result) {
                    result if result.def.is_none() || result.file != self.value(value).file => 0,
                    result if result.end > peak => 1,
                    _ if depth > 1 && count < self.linear.tuning.max_sharers => {
                        self.descendants(result, peak, depth - 1)
                    }
                    _ => 0,
                };
            }
        }
        count
    }
}
