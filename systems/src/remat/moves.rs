//! Moves: making a value dead at one point by recomputing it for every reader beyond.

use smallvec::{SmallVec, smallvec};

use super::chain::{Chain, Purpose};
use super::graph::{DwordValueId, PlanOperandId};
use super::linear::Position;
use super::{Refusal, Rematerialiser};
use crate::region::Traits;

/// The most dwords that move together because their readers take them together.
const MAX_DWORDS: usize = 16;

/// A move must free at least this much of a register, after its share in the operands that it keeps alive.
const LEAST_GAIN: f32 = 0.3;

/// Readers that share one set of copies.
pub(super) struct Group {
    pub readers: SmallVec<[PlanOperandId; 4]>,
    pub chain: Chain,
}

pub(super) struct Move {
    pub groups: Vec<Group>,
    /// The registers freed at the peak, less this move's share in those that it ties up there.
    pub gain: f32,
    /// The issue slots added to a run of the function. Sinking a value into colder code saves some.
    pub cost: f32,
}

impl Rematerialiser<'_> {
    /// The move that makes `value` dead at the peak, if it costs no more than `most`.
    pub(super) fn find_move(
        &mut self,
        value: DwordValueId,
        purpose: &Purpose,
        most: f32,
    ) -> Result<Move, Refusal> {
        let (values, readers) = self.readers_beyond(value, purpose.peak)?;
        let mut found = Move {
            groups: Vec::new(),
            gain: values.len() as f32,
            cost: -self.saved_by_deleting(&values, &readers, purpose),
        };
        let (file, start) = (self.graph.value(value).file, self.graph.value(value).start);
        let mut extended: SmallVec<[DwordValueId; 4]> = SmallVec::new();
        let mut rest = &readers[..];
        while !rest.is_empty() {
            let group = self.next_group(rest, start, value, purpose)?;
            rest = &rest[group.readers.len()..];
            found.cost += group.chain.issue_slots * self.graph.linear.frequency(group.chain.site);
            if found.cost > most * values.len() as f32 {
                return Err(Refusal::TooCostly);
            }
            for &(kept, share) in &group.chain.extended {
                if !extended.contains(&kept) {
                    extended.push(kept);
                    let kept_file = self.graph.value(kept).file;
                    if kept_file == file {
                        found.gain -= share;
                    } else if self.headroom[kept_file as usize].at(purpose.peak as usize)
                        < extended.len() as i32
                    {
                        // A scalar that spills takes one lane of a vector register; the other way round is no gain.
                        found.gain -= if kept_file < file { share / 4.0 } else { 4.0 * share };
                    }
                }
            }
            found.groups.push(group);
        }
        if found.gain < LEAST_GAIN { Err(Refusal::FreesNothing) } else { Ok(found) }
    }

    /// The reads that keep `value` alive across the peak, in order, and all that they read.
    fn readers_beyond(
        &self,
        value: DwordValueId,
        peak: Position,
    ) -> Result<(SmallVec<[DwordValueId; 4]>, Vec<PlanOperandId>), Refusal> {
        let graph = &self.graph;
        let (mut values, mut readers): (SmallVec<[DwordValueId; 4]>, _) = (smallvec![value], Vec::new());
        let mut next = 0;
        while let Some((id, value)) = values.get(next).map(|&id| (id, graph.value(id))) {
            next += 1;
            if value.start >= peak || values.len() > MAX_DWORDS {
                return Err(Refusal::SeveralDefinitions);
            }
            for &reader in value
                .readers
                .iter()
                .filter(|&&reader| graph.reach(value, reader) >= peak && self.still_reads(reader, id))
            {
                let operand = graph.operand(reader);
                if graph.position(operand.instruction) == peak {
                    return Err(Refusal::FreesNothing);
                }
                self.check_movable(reader)?;
                readers.push(reader);
                for &other in operand.values.iter().filter(|&&other| !graph.value(other).is_undefined) {
                    if !values.contains(&other) {
                        values.push(other);
                    }
                }
            }
        }
        readers.sort_unstable_by_key(|&reader| (graph.position(graph.operand(reader).instruction), reader));
        readers.dedup();
        if readers.is_empty() { Err(Refusal::FreesNothing) } else { Ok((values, readers)) }
    }

    /// The issue slots saved where the originals stand, if the move leaves them without readers.
    fn saved_by_deleting(
        &mut self,
        values: &[DwordValueId],
        moved: &[PlanOperandId],
        purpose: &Purpose,
    ) -> f32 {
        let mut defs: SmallVec<[_; 4]> =
            values.iter().filter_map(|&value| self.graph.value(value).def).collect();
        defs.dedup();
        let mut saved = 0.0;
        for def in defs {
            let results = self.graph.results_of(def);
            let falls_dead = |&result: &DwordValueId| {
                let readers = &self.graph.value(result).readers;
                readers.len() <= moved.len()
                    && readers.iter().rev().take(8).all(|reader| moved.contains(reader))
                    && readers.first().is_none_or(|first| moved.contains(first))
            };
            if results.iter().all(falls_dead) {
                saved += self.graph.slots_to_run(def, purpose)
                    * self.graph.linear.frequency(self.graph.position(def));
            }
        }
        saved
    }

    /// The first of `readers` and as many of the following as can share its copies.
    fn next_group(
        &mut self,
        readers: &[PlanOperandId],
        def: Position,
        value: DwordValueId,
        purpose: &Purpose,
    ) -> Result<Group, Refusal> {
        let linear = &self.graph.linear;
        let position = |reader: &PlanOperandId| self.graph.position(self.graph.operand(*reader).instruction);
        let first = position(&readers[0]);
        let near = first.min(linear.end_of_movable(linear.region(first)));
        if linear.codes[linear.region(first).index()].traits.contains(Traits::IGLP_HINT) {
            return Err(Refusal::NoPlace);
        }
        let headroom = &self.headroom[self.graph.value(value).file as usize];
        let has_room = |site: Position, read: Position| {
            let range = site as usize..linear.horizon(site, read) as usize;
            !range.contains(&(purpose.peak as usize)) && headroom.last_short_of(range, 0).is_none()
        };
        let is_close = |site: Position, read: Position| {
            linear.region(site) == linear.region(read) && !(site..=read).contains(&purpose.peak)
        };
        let far = linear
            .before_loops(def, first)
            .filter(|&site| site > def && has_room(site, first))
            .unwrap_or(near);
        let can_share = |reader: &&PlanOperandId| {
            is_close(far, position(reader))
                || linear.dominates(far, position(reader)) && has_room(far, position(reader))
        };
        let wide = readers.iter().take_while(can_share).count();
        let narrow = readers.iter().take_while(|reader| is_close(near, position(reader))).count();
        if narrow == 0 {
            return Err(Refusal::NoPlace);
        }
        let mut attempt = |count: usize, site| {
            let chain = self.graph.chain(&readers[..count], site, purpose)?;
            if (chain.site..=first).contains(&purpose.peak) {
                return Err(Refusal::NoPlace);
            }
            Ok(Group { readers: SmallVec::from_slice(&readers[..count]), chain })
        };
        let shared = (wide > narrow || far != near && wide > 0).then(|| attempt(wide, far).ok()).flatten();
        shared.map_or_else(|| attempt(narrow, near), Ok)
    }
}
