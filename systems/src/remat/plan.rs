//! The rematerialiser: a plan of copies over a function that stays as it is until the plan is applied.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use smallvec::SmallVec;
use wavelift_components::{Operand, ReadFunction, VirtualReg};

use super::Refusal;
use super::line::{Line, Position};
use super::moves::Group;
use super::purity;
use super::recipe::Purpose;
use super::web::{Copy, LifeId, Slot, SlotId, StepId, Web};
use crate::liveness::PassingThrough;
use crate::pressure::{File, Pressure, Values};
use crate::region::Order;
use crate::schedule::headroom::Headroom;

/// A list of readers is swept once it has lost one in this many.
const READERS_PER_SWEEP: usize = 64;

/// Plans the recomputation of values, and keeps track of the pressure that would result.
///
/// It reads a world whose analyses are fresh. [`Self::into_edits`] yields what to do to that world.
pub struct Rematerialiser<'w> {
    pub(super) web: Web<'w>,
    /// By file: the registers left under the limit at each position.
    pub(super) headroom: [Headroom; 3],
    /// By step.
    pub(super) is_deleted: BitVec,
    /// The lives that copies have made and no one has looked at yet.
    pub(super) new_lives: Vec<LifeId>,
}

/// A value that can be recomputed.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// The instruction that defines it.
    pub definition: Entity,
    /// The registers that the definition reads.
    pub dependencies: Vec<VirtualReg>,
    /// The instructions that read it, by region, in order.
    pub users: Vec<(Entity, Vec<Entity>)>,
}

/// What to do with the operands of a recomputed instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependencies {
    /// Keep them alive, and recompute only those that have been overwritten.
    Reuse,
    /// Recompute those that would otherwise have to live longer, where that can be done.
    Recompute,
}

impl<'w> Rematerialiser<'w> {
    /// An empty plan for the function in `world`, whose pressure is to be measured against `limit`.
    pub fn new(world: &'w World, limit: Pressure) -> Self {
        let line = Line::of(world);
        let mut free = Vec::with_capacity(line.len() as usize);
        for &region in line.map.entities() {
            let left = limit - world.component::<PassingThrough>(region).0;
            world
                .component::<Values>(region)
                .walk(&world.component::<Order>(region).0, |pressure| free.push(left - pressure));
        }
        Self {
            headroom: File::ALL.map(|file| Headroom::new(free.iter().map(|free| free[file]))),
            is_deleted: bitvec![0; free.len()],
            web: Web::new(line),
            new_lives: Vec::new(),
        }
    }

    fn position_of(&self, instruction: Entity) -> Option<Position> {
        let (line, region) = (&self.web.line, self.web.line.world.region_of(instruction));
        let id = line.map.ids().find(|&id| line.map.entity(id) == region)?;
        line.positions(id).find(|&position| line.node(position).entity == instruction)
    }

    /// What is known of the value that `definition` makes, if it can be recomputed at all.
    pub fn candidate(&mut self, definition: Entity) -> Result<Candidate, Refusal> {
        let step = StepId(self.position_of(definition).ok_or(Refusal::NotPure)?);
        self.web.needs(step).ok_or(Refusal::NotPure)?;
        let (results, slots) = (self.web.results_of(step), self.web.slots_of(step));
        let web = &self.web;
        if results.iter().any(|&life| web.life(life).def.is_none()) {
            return Err(Refusal::SeveralDefinitions);
        }
        let readers_of = |&life: &LifeId| {
            web.life(life)
                .readers
                .iter()
                .filter(|&&reader| self.still_reads(reader, life))
                .collect::<Vec<_>>()
        };
        let readers = results.iter().flat_map(readers_of).map(|&reader| web.slot(reader).step);
        let mut positions: Vec<Position> =
            readers.filter(|&step| web.copy(step).is_none()).map(|step| step.0).collect();
        positions.sort_unstable();
        positions.dedup();
        let by_region =
            positions.chunk_by(|&one, &other| web.line.region(one) == web.line.region(other)).map(|users| {
                (
                    web.line.map.entity(web.line.region(users[0])),
                    users.iter().map(|&user| web.line.node(user).entity).collect(),
                )
            });
        let reads = slots.iter().map(|&slot| web.slot(slot)).filter(|slot| !slot.is_def);
        Ok(Candidate {
            definition,
            dependencies: reads.map(|read| web.real_register(read.reg)).collect(),
            users: by_region.collect(),
        })
    }

    /// Plans to recompute `reg` just before the instruction `site`, for the given users, which the site must dominate.
    pub fn recompute_at(
        &mut self,
        reg: VirtualReg,
        site: Entity,
        users: &[Entity],
        dependencies: Dependencies,
    ) -> Result<(), Refusal> {
        let site = self.position_of(site).ok_or(Refusal::NoPlace)?;
        let mut readers = SmallVec::new();
        for &user in users {
            let position = self
                .position_of(user)
                .filter(|&user| self.web.line.dominates(site, user))
                .ok_or(Refusal::NoPlace)?;
            let slots = self.web.slots_of(StepId(position)).into_iter();
            readers
                .extend(slots.filter(|&slot| !self.web.slot(slot).is_def && self.web.slot(slot).reg == reg));
        }
        readers.iter().try_for_each(|&reader| self.check_movable(reader))?;
        let site = site.min(self.web.line.end_of_movable(self.web.line.region(site)));
        let price = if dependencies == Dependencies::Reuse { 0.0 } else { 1e6 };
        let purpose =
            Purpose { peak: site.saturating_sub(1), register_prices: [price; 3], exposed_latency: 0.0 };
        let recipe = self.web.recipe(&readers, site, &purpose)?;
        self.carry_out(&Group { readers, recipe });
        Ok(())
    }

    /// Plans to recompute `reg` for all its users in `region`, just before the first of them.
    pub fn recompute_in(
        &mut self,
        reg: VirtualReg,
        region: Entity,
        dependencies: Dependencies,
    ) -> Result<(), Refusal> {
        let world = self.web.line.world;
        let reads_it = |operand: Operand| {
            operand.register().is_some_and(|read| read.reads_value() && read.reg == reg.into())
        };
        let is_user =
            |user: &Entity| self.position_of(*user).is_some() && world.operands(*user).any(reads_it);
        let users: Vec<Entity> = world.body(region).iter().copied().filter(is_user).collect();
        self.recompute_at(reg, *users.first().ok_or(Refusal::FreesNothing)?, &users, dependencies)
    }

    /// Whether a read can be pointed at another register.
    pub(super) fn check_movable(&self, reader: SlotId) -> Result<(), Refusal> {
        let (slot, line) = (self.web.slot(reader), &self.web.line);
        let (region, node) = line.place(self.web.source(slot.step));
        let is_bound = purity::is_bound(line.world, line.digests[region.index()], node, slot.operand);
        if is_bound { Err(Refusal::SeveralDefinitions) } else { Ok(()) }
    }

    /// Adds a group's copies to the plan, points its readers at them, and deletes what falls dead.
    pub(super) fn carry_out(&mut self, group: &Group) {
        let mut steps = group.recipe.steps.clone();
        steps.sort_unstable_by_key(|&step| self.web.source(step));
        let mut renamed = Renaming::default();
        for step in steps {
            let (id, first_slot) = (StepId::new(self.is_deleted.len()), self.web.slots.len() as u32);
            let originals = self.web.slots_of(step);
            let slots = first_slot..first_slot + originals.len() as u32;
            self.web.copies.push(Copy { site: group.recipe.site, source: self.web.source(step), slots });
            self.is_deleted.push(false);
            for original in originals {
                let copy = SlotId::new(self.web.slots.len());
                self.web.slots.push(Slot { step: id, ..self.web.slot(original).clone() });
                if self.web.slot(copy).is_def {
                    self.define(copy, group.recipe.site, &mut renamed);
                    continue;
                }
                if group.recipe.recomputed_reads.contains(&original) {
                    renamed.apply(&mut self.web.slots[copy.index()]);
                }
                self.attach(copy);
            }
        }
        let mut left: SmallVec<[LifeId; 16]> = SmallVec::new();
        for &reader in &group.readers {
            left.extend(self.web.slot(reader).lives.iter().copied());
            renamed.apply(&mut self.web.slots[reader.index()]);
            self.attach(reader);
        }
        self.shorten(left.into_vec());
    }

    /// Gives a copy's result a new register and new lives.
    fn define(&mut self, def: SlotId, site: Position, renamed: &mut Renaming) {
        let Slot { step, reg, lives, .. } = self.web.slot(def).clone();
        if !renamed.registers.iter().any(|&(old, _)| old == reg) {
            renamed.registers.push((reg, self.web.plan_register(reg)));
        }
        for old in lives {
            let new =
                self.web.add_life(Some(step), false, self.web.life(old).file, self.web.life(old).dword, site);
            renamed.lives.push((old, new));
            self.new_lives.push(new);
        }
        renamed.apply(&mut self.web.slots[def.index()]);
    }

    /// Adds a reader to what it reads, which may so live longer.
    fn attach(&mut self, reader: SlotId) {
        for id in self.web.slot(reader).lives.clone() {
            self.web.lives[id.index()].readers.push(reader);
            let life = self.web.life(id);
            self.set_end(id, life.end.max(self.web.reach(life, reader)));
        }
    }

    /// Drops the readers that lives have lost, and deletes the instructions that no one reads any more.
    fn shorten(&mut self, mut lives: Vec<LifeId>) {
        while let Some(id) = lives.pop() {
            // Sweeping a long list for each reader that it loses would take quadratic time.
            let life = &mut self.web.lives[id.index()];
            life.lost_readers += 1;
            if life.readers.len() > READERS_PER_SWEEP * life.lost_readers as usize {
                continue;
            }
            life.lost_readers = 0;
            let mut readers = std::mem::take(&mut life.readers);
            readers.retain(|reader| self.still_reads(*reader, id));
            self.web.lives[id.index()].readers = readers;
            self.set_end(id, self.web.end_of(id));
            let life = self.web.life(id);
            let Some(def) = life.def.filter(|def| life.readers.is_empty() && !self.is_deleted[def.index()])
            else {
                continue;
            };
            let results = self.web.results_of(def);
            let is_unread = |&result: &LifeId| {
                self.web.life(result).def.is_some() && self.web.life(result).readers.is_empty()
            };
            if results.iter().all(is_unread) && self.web.needs(def).is_some() {
                self.is_deleted.set(def.index(), true);
                let reads = self
                    .web
                    .slots_of(def)
                    .into_iter()
                    .map(|slot| self.web.slot(slot))
                    .filter(|slot| !slot.is_def);
                lives.extend(reads.flat_map(|read| read.lives.iter().copied()));
            }
        }
    }

    pub(super) fn still_reads(&self, reader: SlotId, life: LifeId) -> bool {
        let slot = self.web.slot(reader);
        !self.is_deleted[slot.step.index()] && slot.lives.contains(&life)
    }

    fn set_end(&mut self, id: LifeId, end: Position) {
        let life = &mut self.web.lives[id.index()];
        let old = std::mem::replace(&mut life.end, end);
        if !life.is_undefined {
            self.headroom[life.file as usize]
                .add(old.min(end) as usize..old.max(end) as usize, if end < old { 1 } else { -1 });
        }
    }
}

/// The registers and lives that one group's copies stand in for.
#[derive(Default)]
struct Renaming {
    registers: SmallVec<[(VirtualReg, VirtualReg); 4]>,
    lives: SmallVec<[(LifeId, LifeId); 8]>,
}

impl Renaming {
    /// Lanes that held no value have no new life.
    fn apply(&self, slot: &mut Slot) {
        let new_life = |life: &LifeId| self.lives.iter().find(|(old, _)| old == life).map(|&(_, new)| new);
        slot.lives = slot.lives.iter().filter_map(new_life).collect();
        slot.reg =
            self.registers.iter().find(|&&(old, _)| old == slot.reg).expect("the register was recomputed").1;
    }
}
