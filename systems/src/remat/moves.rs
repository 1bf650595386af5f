//! Moves: making a value dead at one point by recomputing it for every reader beyond.

use smallvec::{SmallVec, smallvec};

use super::line::Position;
use super::recipe::{Purpose, Recipe};
use super::web::{LifeId, SlotId};
use super::{Refusal, Rematerialiser};
use crate::region::Traits;

/// The most dwords that move together because their readers take them together.
const MAX_DWORDS: usize = 16;

/// A move must free at least this much of a register, after its share in the operands that it keeps alive.
const LEAST_GAIN: f32 = 0.3;

/// Readers that share one set of copies.
pub(super) struct Group {
    pub readers: SmallVec<[SlotId; 4]>,
    pub recipe: Recipe,
}

pub(super) struct Move {
    pub groups: Vec<Group>,
    /// The registers freed at the peak, less this move's share in those that it ties up there.
    pub gain: f32,
    /// The issue slots added to a run of the function. Sinking a value into colder code saves some.
    pub cost: f32,
}

impl Rematerialiser<'_> {
    /// The move that makes `life` dead at the peak, if it costs no more than `most`.
    pub(super) fn find_move(&mut self, life: LifeId, purpose: &Purpose, most: f32) -> Result<Move, Refusal> {
        let (lives, readers) = self.readers_beyond(life, purpose.peak)?;
        let mut found = Move {
            groups: Vec::new(),
            gain: lives.len() as f32,
            cost: -self.saved_by_deleting(&lives, &readers, purpose),
        };
        let (file, start) = (self.web.life(life).file, self.web.life(life).start);
        let mut extended: SmallVec<[LifeId; 4]> = SmallVec::new();
        let mut rest = &readers[..];
        while !rest.is_empty() {
            let group = self.next_group(rest, start, life, purpose)?;
            rest = &rest[group.readers.len()..];
            found.cost += group.recipe.slots * self.web.line.frequency(group.recipe.site);
            if found.cost > most * lives.len() as f32 {
                return Err(Refusal::TooCostly);
            }
            for &(kept, share) in &group.recipe.extended {
                if !extended.contains(&kept) {
                    extended.push(kept);
                    let kept_file = self.web.life(kept).file;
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

    /// The reads that keep `life` alive across the peak, in order, and all that they read.
    fn readers_beyond(
        &self,
        life: LifeId,
        peak: Position,
    ) -> Result<(SmallVec<[LifeId; 4]>, Vec<SlotId>), Refusal> {
        let web = &self.web;
        let (mut lives, mut readers): (SmallVec<[LifeId; 4]>, _) = (smallvec![life], Vec::new());
        let mut next = 0;
        while let Some((id, life)) = lives.get(next).map(|&id| (id, web.life(id))) {
            next += 1;
            if life.start >= peak || lives.len() > MAX_DWORDS {
                return Err(Refusal::SeveralDefinitions);
            }
            for &reader in life
                .readers
                .iter()
                .filter(|&&reader| web.reach(life, reader) >= peak && self.still_reads(reader, id))
            {
                let slot = web.slot(reader);
                if web.position(slot.step) == peak {
                    return Err(Refusal::FreesNothing);
                }
                self.check_movable(reader)?;
                readers.push(reader);
                for &other in slot.lives.iter().filter(|&&other| !web.life(other).is_undefined) {
                    if !lives.contains(&other) {
                        lives.push(other);
                    }
                }
            }
        }
        readers.sort_unstable_by_key(|&reader| (web.position(web.slot(reader).step), reader));
        readers.dedup();
        if readers.is_empty() { Err(Refusal::FreesNothing) } else { Ok((lives, readers)) }
    }

    /// The slots saved where the originals stand, if the move leaves them without readers.
    fn saved_by_deleting(&mut self, lives: &[LifeId], moved: &[SlotId], purpose: &Purpose) -> f32 {
        let mut defs: SmallVec<[_; 4]> = lives.iter().filter_map(|&life| self.web.life(life).def).collect();
        defs.dedup();
        let mut saved = 0.0;
        for def in defs {
            let results = self.web.results_of(def);
            let falls_dead = |&result: &LifeId| {
                let readers = &self.web.life(result).readers;
                readers.len() <= moved.len()
                    && readers.iter().rev().take(8).all(|reader| moved.contains(reader))
                    && readers.first().is_none_or(|first| moved.contains(first))
            };
            if results.iter().all(falls_dead) {
                saved +=
                    self.web.slots_to_run(def, purpose) * self.web.line.frequency(self.web.position(def));
            }
        }
        saved
    }

    /// The first of `readers` and as many of the following as can share its copies.
    fn next_group(
        &mut self,
        readers: &[SlotId],
        def: Position,
        life: LifeId,
        purpose: &Purpose,
    ) -> Result<Group, Refusal> {
        let line = &self.web.line;
        let position = |reader: &SlotId| self.web.position(self.web.slot(*reader).step);
        let first = position(&readers[0]);
        let near = first.min(line.end_of_movable(line.region(first)));
        if line.digests[line.region(first).index()].traits.contains(Traits::IGLP_HINT) {
            return Err(Refusal::NoPlace);
        }
        let headroom = &self.headroom[self.web.life(life).file as usize];
        let has_room = |site: Position, read: Position| {
            let range = site as usize..line.horizon(site, read) as usize;
            !range.contains(&(purpose.peak as usize)) && headroom.last_short_of(range, 0).is_none()
        };
        let is_close = |site: Position, read: Position| {
            line.region(site) == line.region(read) && !(site..=read).contains(&purpose.peak)
        };
        let far =
            line.before_loops(def, first).filter(|&site| site > def && has_room(site, first)).unwrap_or(near);
        let can_share = |reader: &&SlotId| {
            is_close(far, position(reader))
                || line.dominates(far, position(reader)) && has_room(far, position(reader))
        };
        let wide = readers.iter().take_while(can_share).count();
        let narrow = readers.iter().take_while(|reader| is_close(near, position(reader))).count();
        if narrow == 0 {
            return Err(Refusal::NoPlace);
        }
        let mut attempt = |count: usize, site| {
            let recipe = self.web.recipe(&readers[..count], site, purpose)?;
            if (recipe.site..=first).contains(&purpose.peak) {
                return Err(Refusal::NoPlace);
            }
            Ok(Group { readers: SmallVec::from_slice(&readers[..count]), recipe })
        };
        let shared = (wide > narrow || far != near && wide > 0).then(|| attempt(wide, far).ok()).flatten();
        shared.map_or_else(|| attempt(narrow, near), Ok)
    }
}
