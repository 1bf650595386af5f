//! Working out how to recompute values at one site, and whether that is safe.
//!
//! Each operand of a recomputed instruction is either *kept*, if it still holds the same value at the site,
//! or recomputed in its turn. Keeping an operand that would be dead at the point to be relieved costs a
//! register there, which all values that can be rebuilt from it share.

use smallvec::SmallVec;

use super::Refusal;
use super::line::Position;
use super::purity::{self, Needs};
use super::web::{LifeId, SlotId, StepId, Web};
use crate::dag::Timing;
use crate::pressure::File;
use crate::region::is_waterfall_head;

/// The longest chain of dependencies that is recomputed, and the most instructions at one site.
const MAX_DEPTH: u32 = 4;
const MAX_STEPS: usize = 12;
/// How many readers of an operand are looked at to see how many values would share it.
const MAX_SHARERS: usize = 24;

/// What a recipe is for.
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
pub(super) struct Recipe {
    pub site: Position,
    /// The instructions to repeat.
    pub steps: SmallVec<[StepId; 4]>,
    /// The reads, among their operands, that are to see repeated instructions.
    pub recomputed_reads: SmallVec<[SlotId; 4]>,
    /// Operands that must now live across the peak, each with this recipe's share in it.
    pub extended: SmallVec<[(LifeId, f32); 4]>,
    /// The issue slots of one run.
    pub slots: f32,
    pub writes_scc: bool,
}

impl Recipe {
    fn price(&self, web: &Web, purpose: &Purpose) -> f32 {
        let kept = self
            .extended
            .iter()
            .map(|&(life, share)| share * purpose.register_prices[web.life(life).file as usize]);
        self.slots + kept.sum::<f32>()
    }
}

impl Web<'_> {
    /// Plans to recompute, at `site`, what `readers` read. The site may move up a little, to where `$scc` is free.
    pub fn recipe(
        &mut self,
        readers: &[SlotId],
        site: Position,
        purpose: &Purpose,
    ) -> Result<Recipe, Refusal> {
        if self.line.is_prologue(self.line.region(site)) {
            return Err(Refusal::NoPlace);
        }
        let mut recipe = Recipe { site, ..Recipe::default() };
        readers.iter().try_for_each(|&reader| self.recompute_read(reader, true, &mut recipe, purpose, 0))?;
        if is_waterfall_head(self.line.world, self.line.map.entity(self.line.region(site)))
            && recipe
                .steps
                .iter()
                .any(|&step| self.needs(step).is_some_and(|needs| needs.contains(Needs::LANES)))
        {
            return Err(Refusal::NoPlace);
        }
        if !recipe.writes_scc {
            return Ok(recipe);
        }
        match self.line.where_scc_is_dead(site) {
            Some(free) if free == site => Ok(recipe),
            Some(free) => self.recipe(readers, free, purpose),
            None => Err(Refusal::NoPlace),
        }
    }

    /// Adds all that a read sees. It is `is_user` if it stays where it is, and else part of a repeated instruction.
    fn recompute_read(
        &mut self,
        read: SlotId,
        is_user: bool,
        recipe: &mut Recipe,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        let lives = self.slot(read).lives.clone();
        if lives.iter().all(|&life| self.life(life).is_undefined) {
            return Err(Refusal::NotPure);
        }
        for life in lives {
            if self.life(life).is_undefined {
                continue;
            }
            let def = self.life(life).def.ok_or(Refusal::SeveralDefinitions)?;
            let needs = self.needs(def).ok_or(Refusal::NotPure)?;
            let read_at = if is_user { self.position(self.slot(read).step) } else { recipe.site };
            self.check_lanes(def, needs, life, read, (recipe.site, read_at))?;
            if !recipe.steps.contains(&def) {
                self.recompute_step(def, needs, recipe, purpose, depth)?;
            }
        }
        Ok(())
    }

    /// A vector result has only the lanes that were active when it was made.
    fn check_lanes(
        &self,
        def: StepId,
        needs: Needs,
        life: LifeId,
        read: SlotId,
        (site, read_at): (Position, Position),
    ) -> Result<(), Refusal> {
        let (line, from) = (&self.line, self.position(def));
        let is_earlier = if self.copy(def).is_some() { from <= site } else { from < site };
        if !is_earlier || !line.dominates(from, site) {
            return Err(Refusal::NoPlace);
        }
        if !needs.intersects(Needs::LANES | Needs::EXEC)
            || line.keeps_exec(from, read_at) && line.divergent_loop_left(from, site).is_none()
        {
            return Ok(());
        }
        let (region, node) = line.place(self.source(self.slot(read).step));
        let file = self.life(life).file;
        if needs.contains(Needs::EXEC)
            || !purity::reads_by_lane(line.digests[region.index()], node, self.slot(read).operand, file)
        {
            Err(Refusal::CrossLane)
        } else if file == File::Sgpr && line.divergent_loop_left(from, site).is_some() {
            Err(Refusal::DivergentLoop)
        } else if !line.keeps_exec(site, read_at) {
            Err(Refusal::NoPlace)
        } else {
            Ok(())
        }
    }

    fn recompute_step(
        &mut self,
        step: StepId,
        needs: Needs,
        recipe: &mut Recipe,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        if depth > MAX_DEPTH || recipe.steps.len() == MAX_STEPS {
            return Err(Refusal::TooCostly);
        }
        if needs.contains(Needs::MODE) && !self.line.keeps_mode(self.position(step), recipe.site) {
            return Err(Refusal::ModeChanges);
        }
        let slots = self.slots_of(step);
        if self.overwrites_recomputed(&slots, recipe) {
            return Err(Refusal::SeveralDefinitions);
        }
        recipe.steps.push(step);
        recipe.slots += self.slots_to_run(step, purpose);
        recipe.writes_scc |= needs.contains(Needs::FREE_SCC);
        for (index, &read) in slots.iter().enumerate() {
            if self.slot(read).is_def {
                break;
            }
            // Equal operands must stay equal: a scalar that is read twice takes the constant bus only once.
            match slots[..index].iter().find(|&&other| self.slot(other).lives == self.slot(read).lives) {
                Some(twin) if recipe.recomputed_reads.contains(twin) => recipe.recomputed_reads.push(read),
                Some(_) => {}
                None => self.supply(read, recipe, purpose, depth + 1)?,
            }
        }
        Ok(())
    }

    /// All repeated writes of one register go to one new register, so they must not overlap.
    fn overwrites_recomputed(&mut self, slots: &[SlotId], recipe: &Recipe) -> bool {
        recipe.steps.iter().any(|&other| {
            let others = self.slots_of(other);
            let defs = |slots: &'_ [SlotId]| {
                slots
                    .iter()
                    .map(|&slot| self.slot(slot))
                    .filter(|slot| slot.is_def)
                    .collect::<SmallVec<[_; 2]>>()
            };
            defs(slots).iter().any(|def| {
                defs(&others).iter().any(|other| other.reg == def.reg && other.lanes.overlaps(def.lanes))
            })
        })
    }

    pub fn slots_to_run(&self, step: StepId, purpose: &Purpose) -> f32 {
        let timing = Timing::of(self.line.target, self.line.node(self.source(step)).opcode);
        let wait = if timing.is_long() { f32::from(timing.latency) * purpose.exposed_latency } else { 0.0 };
        f32::from(timing.issue) + wait
    }

    /// Keeps or recomputes an operand of a repeated instruction, whichever is cheaper.
    fn supply(
        &mut self,
        read: SlotId,
        recipe: &mut Recipe,
        purpose: &Purpose,
        depth: u32,
    ) -> Result<(), Refusal> {
        let is_repeated = |life: &LifeId| self.life(*life).def.is_some_and(|def| recipe.steps.contains(&def));
        let kept = self
            .check_unchanged(read, recipe.site)
            .map(|()| self.missing_at_peak(read, recipe, purpose.peak));
        if kept.as_ref().is_ok_and(SmallVec::is_empty) && !self.slot(read).lives.iter().all(is_repeated) {
            return Ok(());
        }
        let mut recomputed = recipe.clone();
        recomputed.recomputed_reads.push(read);
        let can_recompute = self.recompute_read(read, false, &mut recomputed, purpose, depth).is_ok();
        match kept {
            Ok(missing) => {
                for life in missing {
                    recipe.extended.push((life, 1.0 / self.sharers(life, purpose.peak) as f32));
                }
                if can_recompute && recomputed.price(self, purpose) <= recipe.price(self, purpose) {
                    *recipe = recomputed;
                }
            }
            Err(_) if can_recompute => *recipe = recomputed,
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    /// Whether what `read` sees where it stands is still there at `site`.
    fn check_unchanged(&self, read: SlotId, site: Position) -> Result<(), Refusal> {
        let from = self.position(self.slot(read).step);
        let (horizon, loop_left) = (self.line.horizon(from, site), self.line.divergent_loop_left(from, site));
        for life in self.slot(read).lives.iter().map(|&life| self.life(life)) {
            if life.overwritten_at < horizon {
                return Err(Refusal::OperandChanges);
            }
            // A lane that left the loop early saw an earlier value of whatever the loop writes.
            if loop_left
                .as_ref()
                .is_some_and(|span| span.contains(&life.start) || span.contains(&life.overwritten_at))
            {
                return Err(Refusal::DivergentLoop);
            }
        }
        Ok(())
    }

    fn missing_at_peak(&self, read: SlotId, recipe: &Recipe, peak: Position) -> SmallVec<[LifeId; 4]> {
        let is_missing = |id: &LifeId| {
            let life = self.life(*id);
            !life.is_undefined
                && life.end <= peak
                && recipe.extended.iter().all(|(extended, _)| extended != id)
        };
        self.slot(read).lives.iter().copied().filter(is_missing).collect()
    }

    /// How many values that live across `peak` could be rebuilt from this one.
    fn sharers(&mut self, life: LifeId, peak: Position) -> u32 {
        let known = self.life(life).sharers.filter(|&(counted_at, _)| counted_at == peak);
        let count = known.map_or_else(|| self.descendants(life, peak, 2).max(1) as u32, |(_, count)| count);
        self.lives[life.index()].sharers = Some((peak, count));
        count
    }

    fn descendants(&mut self, life: LifeId, peak: Position, depth: u32) -> usize {
        let mut count = 0;
        for index in 0..self.life(life).readers.len().min(MAX_SHARERS) {
            let step = self.slot(self.life(life).readers[index]).step;
            if self.position(step) >= peak || self.needs(step).is_none() {
                continue;
            }
            for result in self.results_of(step) {
                count += match self.life(result) {
                    result if result.def.is_none() || result.file != self.life(life).file => 0,
                    result if result.end > peak => 1,
                    _ if depth > 1 && count < MAX_SHARERS => self.descendants(result, peak, depth - 1),
                    _ => 0,
                };
            }
        }
        count
    }
}
