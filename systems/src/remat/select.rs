//! Choosing moves: always at the tightest point, the cheapest for each register freed.
//!
//! A candidate's score is kept from the last point at which it was looked at. The best-looking one is
//! scored again before it is taken, and goes back into the queue if its score has gone stale.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bevy_ecs::entity::Entity;
use wavelift_components::{File, Pressure, ReadFunction};

use super::candidates::Candidates;
use super::chain::Purpose;
use super::graph::{DwordValueId, PlanInstruction};
use super::moves::Move;
use super::{Refusal, Rematerialiser};
use crate::cost::Tuning;
use crate::points::Position;
use crate::pressure::{ValueId, Values};

/// How much the moves may cost, in issue slots for each run of the function.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For all moves together.
    pub total: f32,
    /// For each register freed, in multiples of how often the relieved point runs, by file.
    pub per_register: [f32; 3],
    /// Or else, the same in multiples of how often the copies run, where pressure is within the limit.
    pub per_reload: [f32; 3],
    /// If given, planning stops at the first point that stays above the limit by more than this.
    pub tolerance: Option<Pressure>,
    /// The waves that will hide the latency of recomputed loads.
    pub waves: u32,
}

impl Budget {
    /// Any move that frees a register.
    pub fn unlimited() -> Self {
        Self {
            total: f32::INFINITY,
            per_register: [f32::INFINITY; 3],
            per_reload: [0.0; 3],
            tolerance: None,
            waves: 1,
        }
    }
}

/// What a plan achieves, by its own optimistic count.
#[derive(Clone, Debug, Default)]
pub struct Relief {
    /// How many moves were planned.
    pub moves: usize,
    /// The issue slots that they add to a run.
    pub cost: f32,
    /// The most by which any point stays above the limit.
    pub shortfall: Pressure,
    /// Why values that live across such a point were left alone, each by its definition.
    pub refusals: Vec<(Entity, Refusal)>,
}

/// A candidate's place in the queue: the lowest score first, and of equals one that is up to date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Queued {
    /// The score's bits, arranged to sort as the number does.
    score: i32,
    is_stale: bool,
    index: usize,
}

impl Queued {
    fn new(score: f32, is_stale: bool, index: usize) -> Reverse<Self> {
        let bits = score.to_bits() as i32;
        Reverse(Self { score: if bits < 0 { bits ^ i32::MAX } else { bits }, is_stale, index })
    }
}

impl Rematerialiser<'_> {
    /// Plans moves until pressure is within the limit everywhere, or no more can be had for the budget.
    pub fn relieve(&mut self, budget: Budget) -> Relief {
        // After a large plan another round follows, which makes the room that merged loads take.
        let (width, mut overdraft) = (i32::from(self.graph.linear.tuning.max_load_dwords), Pressure::ZERO);
        for file in File::ALL
            .into_iter()
            .filter(|&file| self.worst_point(file).is_some_and(|(_, excess)| excess > 2 * width))
        {
            overdraft[file] = width;
        }
        let relief = self.relieve_files(budget);
        self.merge_loads(overdraft);
        relief
    }

    fn relieve_files(&mut self, budget: Budget) -> Relief {
        let mut relief = Relief::default();
        let tuning = self.graph.linear.tuning;
        let mut work = tuning.free_work + tuning.work_per_instruction * self.graph.linear.len() as usize;
        // Vector moves may keep scalars alive, but seldom the other way round.
        for file in [File::Agpr, File::Vgpr, File::Sgpr] {
            let mut entries = None;
            while let Some((peak, excess)) = self.worst_point(file) {
                let entries = entries.get_or_insert_with(|| self.candidates(file));
                let left = if work == 0 {
                    excess
                } else {
                    self.relieve_point(peak, file, entries, &budget, &mut relief, &mut work)
                };
                if left == 0 {
                    continue;
                }
                relief.shortfall[file] = relief.shortfall[file].max(left);
                self.note_refusals(peak, entries, &mut relief);
                if budget.tolerance.is_some_and(|tolerance| left > tolerance[file]) || work == 0 {
                    return relief;
                }
                // What is less tight nearby no longer matters.
                let region = self.graph.linear.positions(self.graph.linear.region(peak));
                self.headroom[file as usize].add(region.start as usize..region.end as usize, left);
            }
        }
        relief
    }

    fn worst_point(&self, file: File) -> Option<(Position, i32)> {
        let headroom = &self.headroom[file as usize];
        headroom
            .tightest()
            .map(|peak| (peak as Position, -headroom.at(peak)))
            .filter(|&(_, excess)| excess > 0)
    }

    /// The results of pure instructions that live across some point above the limit.
    fn candidates(&mut self, file: File) -> Candidates {
        let mut values = Vec::new();
        let mut last_reads = Vec::new();
        for region in self.graph.linear.map.ids() {
            let region_values: &Values =
                self.graph.linear.world.component(self.graph.linear.map.entity(region));
            let positions = self.graph.linear.positions(region);
            last_reads.clear();
            last_reads.resize(region_values.all().len(), 0);
            let mut next_tight = Position::MAX;
            for position in positions.rev() {
                let node = self.graph.linear.place(position).1;
                let crosses = |value: ValueId| {
                    region_values[value].file == file
                        && (region_values[value].is_live_out || last_reads[value.index()] > next_tight)
                };
                if region_values.written_by(node).any(crosses)
                    && self.graph.needs(PlanInstruction(position)).is_some()
                {
                    values.extend(self.graph.results_of(PlanInstruction(position)));
                }
                region_values
                    .read_by(node)
                    .iter()
                    .for_each(|value| last_reads[value.index()] = last_reads[value.index()].max(position));
                if self.headroom[file as usize].at(position as usize) < 0 {
                    next_tight = position;
                }
            }
        }
        values.retain(|&value| self.graph.value(value).file == file && self.graph.value(value).def.is_some());
        let mut candidates = Candidates::new(self.graph.linear.len());
        values.into_iter().for_each(|value| candidates.add(value, self.graph.value(value)));
        candidates
    }

    /// Plans moves across `peak` until it is within the limit, and returns the excess that is left.
    fn relieve_point(
        &mut self,
        peak: Position,
        file: File,
        entries: &mut Candidates,
        budget: &Budget,
        relief: &mut Relief,
        work: &mut usize,
    ) -> i32 {
        for value in self.new_values.drain(..).filter(|&value| self.graph.value(value).file == file) {
            entries.add(value, self.graph.value(value));
        }
        self.lengthened.drain(..).for_each(|value| entries.note_end(self.graph.value(value)));
        let ((crossing, looked_at), tuning) = (entries.across(peak, &self.graph), self.graph.linear.tuning);
        // Finding the tightest point and its candidates compares a few numbers for each stretch of positions.
        *work = work.saturating_sub(looked_at + self.graph.linear.len() as usize / 256);
        let open = crossing.into_iter().filter(|&index| entries[index].refusals < tuning.max_refusals);
        let mut queue: BinaryHeap<_> =
            open.map(|index| Queued::new(entries[index].score, true, index)).collect();

        let purpose = self.purpose(peak, file, budget.waves);
        while self.excess_at(peak, file) > 0
            && let Some(Reverse(Queued { is_stale, index, .. })) = queue.pop()
        {
            let entry = &mut entries[index];
            if !self.graph.value(entry.value).crosses(peak) {
                continue;
            }
            *work = work.saturating_sub(tuning.scoring_work);
            let found = match self.find_move(
                entry.value,
                &purpose,
                &Budget { total: budget.total - relief.cost, ..*budget },
            ) {
                Ok(found) => found,
                Err(refusal) => {
                    log::trace!("{} stays: {refusal}", self.describe(entry.value, peak));
                    entry.refusals += 1;
                    entry.refusal = Some(refusal);
                    continue;
                }
            };
            entry.score = self.score(entry.value, &found);
            let rescored = Queued::new(entry.score, false, index);
            if is_stale && queue.peek().is_some_and(|next| next.0.score < rescored.0.score) {
                queue.push(rescored);
                continue;
            }
            log::trace!(
                "{} moves: it frees {:.1} for {:.1} slots",
                self.describe(entry.value, peak),
                found.gain,
                found.cost
            );
            found.groups.iter().for_each(|group| self.carry_out(group));
            relief.moves += 1;
            relief.cost += found.cost;
        }
        self.excess_at(peak, file).max(0)
    }

    fn describe(&self, value: DwordValueId, peak: Position) -> String {
        let value = self.graph.value(value);
        let opcode =
            value.def.map_or("value", |def| self.graph.linear.node(self.graph.source(def)).opcode.name());
        format!("at {peak}, the {opcode} of {}..{}", value.start, value.end)
    }

    fn excess_at(&self, position: Position, file: File) -> i32 {
        -self.headroom[file as usize].at(position as usize)
    }

    fn purpose(&self, peak: Position, file: File, waves: u32) -> Purpose {
        let Tuning { prices, remat, .. } = self.graph.linear.world.resource();
        let mut register_prices = [remat.other_register_price; 3];
        register_prices[file as usize] = remat.register_price;
        Purpose { peak, register_prices, exposed_latency: prices.wait_for_recomputed_load / waves as f32 }
    }

    /// A move's cost for each register that it frees. Of two that cost the same, the one that frees a longer
    /// stretch is better.
    fn score(&self, value: DwordValueId, found: &Move) -> f32 {
        let (value, tuning) = (self.graph.value(value), self.graph.linear.tuning);
        let cost_per_register = (found.cost + tuning.least_cost) / found.gain;
        let shortness = tuning.short_range as f32 / (tuning.short_range + value.end - value.start) as f32;
        cost_per_register * (1.0 + shortness)
    }

    fn note_refusals(&self, peak: Position, entries: &mut Candidates, relief: &mut Relief) {
        for index in entries.across(peak, &self.graph).0 {
            let entry = &mut entries[index];
            let def = self.graph.value(entry.value).def;
            let def = def.map(|def| self.graph.linear.node(self.graph.source(def)).entity);
            relief.refusals.extend(def.zip(entry.refusal.take()));
        }
    }
}
