//! The rematerialiser: a plan of copies over a function that stays as it is until the plan is applied.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use smallvec::SmallVec;
use wavelift_components::{File, Pressure, ReadFunction, VirtualReg};

use super::Refusal;
use super::chain::Purpose;
use super::graph::{Copy, DefUseGraph, DwordValueId, PlanInstruction, PlanOperand, PlanOperandId};
use super::moves::Group;
use crate::placement::LinearCode;
use crate::placement::purity;
use crate::points::Position;
use crate::pressure::Headroom;

/// A list of readers is swept once it has lost one in this many.
const READERS_PER_SWEEP: usize = 64;

/// Plans the recomputation of values, and keeps track of the pressure that would result.
///
/// It reads a world whose analyses are fresh. [`Self::into_edits`] yields what to do to that world.
pub struct Rematerialiser<'w> {
    pub(super) graph: DefUseGraph<'w>,
    /// By file: the registers left under the limit at each position.
    pub(super) headroom: [Headroom; 3],
    /// By instruction.
    pub(super) is_deleted: BitVec,
    /// The values that copies have made and no one has looked at yet.
    pub(super) new_values: Vec<DwordValueId>,
    /// The same for those that have come to live longer.
    pub(super) lengthened: Vec<DwordValueId>,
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
        let linear = LinearCode::of(world);
        let pressures = linear.pressures();
        Self {
            headroom: File::ALL.map(|file| Headroom::new(pressures.iter().map(|at| limit[file] - at[file]))),
            is_deleted: bitvec![0; pressures.len()],
            graph: DefUseGraph::new(linear),
            new_values: Vec::new(),
            lengthened: Vec::new(),
        }
    }

    fn position_of(&self, instruction: Entity) -> Option<Position> {
        self.graph.linear.position_of(*self.graph.linear.world.component(instruction))
    }

    /// What is known of the value that `definition` makes, if it can be recomputed at all.
    pub fn candidate(&mut self, definition: Entity) -> Result<Candidate, Refusal> {
        let instruction = PlanInstruction(self.position_of(definition).ok_or(Refusal::NotPure)?);
        self.graph.needs(instruction).ok_or(Refusal::NotPure)?;
        let (results, operands) = (self.graph.results_of(instruction), self.graph.operands_of(instruction));
        let graph = &self.graph;
        if results.iter().any(|&value| graph.value(value).def.is_none() || graph.value(value).is_needed) {
            return Err(Refusal::SeveralDefinitions);
        }
        let readers_of = |&value: &DwordValueId| {
            graph
                .value(value)
                .readers
                .iter()
                .filter(|&&reader| self.still_reads(reader, value))
                .collect::<Vec<_>>()
        };
        let readers = results.iter().flat_map(readers_of).map(|&reader| graph.operand(reader).instruction);
        let mut positions: Vec<Position> = readers
            .filter(|&instruction| graph.copy(instruction).is_none())
            .map(|instruction| instruction.0)
            .collect();
        positions.sort_unstable();
        positions.dedup();
        let by_region = positions
            .chunk_by(|&one, &other| graph.linear.region(one) == graph.linear.region(other))
            .map(|users| {
                (
                    graph.linear.map.entity(graph.linear.region(users[0])),
                    users.iter().map(|&user| graph.linear.node(user).entity).collect(),
                )
            });
        let reads = operands.iter().map(|&operand| graph.operand(operand)).filter(|operand| !operand.is_def);
        Ok(Candidate {
            definition,
            dependencies: reads.map(|read| graph.real_register(read.reg)).collect(),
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
                .filter(|&user| self.graph.linear.dominates(site, user))
                .ok_or(Refusal::NoPlace)?;
            let operands = self.graph.operands_of(PlanInstruction(position)).into_iter();
            readers.extend(operands.filter(|&operand| {
                !self.graph.operand(operand).is_def && self.graph.operand(operand).reg == reg
            }));
        }
        readers.iter().try_for_each(|&reader| self.check_movable(reader))?;
        let site = site.min(self.graph.linear.end_of_movable(self.graph.linear.region(site)));
        let price = if dependencies == Dependencies::Reuse { 0.0 } else { 1e6 };
        let purpose =
            Purpose { peak: site.saturating_sub(1), register_prices: [price; 3], exposed_latency: 0.0 };
        let chain = self.graph.chain(&readers, site, &purpose)?;
        self.carry_out(&Group { readers, chain });
        Ok(())
    }

    /// Plans to recompute `reg` for all its users in `region`, just before the first of them.
    pub fn recompute_in(
        &mut self,
        reg: VirtualReg,
        region: Entity,
        dependencies: Dependencies,
    ) -> Result<(), Refusal> {
        let linear = &self.graph.linear;
        let reads = linear.uses.reads(reg).filter(|read| read.operand.reads_value());
        let positions = reads.filter_map(|read| linear.position_of(read.instruction));
        let mut positions: Vec<_> =
            positions.filter(|&position| linear.map.entity(linear.region(position)) == region).collect();
        positions.sort_unstable();
        positions.dedup();
        let users: Vec<Entity> = positions.into_iter().map(|position| linear.node(position).entity).collect();
        self.recompute_at(reg, *users.first().ok_or(Refusal::FreesNothing)?, &users, dependencies)
    }

    /// Whether a read can be pointed at another register.
    pub(super) fn check_movable(&self, reader: PlanOperandId) -> Result<(), Refusal> {
        let (operand, linear) = (self.graph.operand(reader), &self.graph.linear);
        let (region, node) = linear.place(self.graph.source(operand.instruction));
        let is_bound = purity::is_bound(linear.world, linear.codes[region.index()], node, operand.index);
        if is_bound { Err(Refusal::SeveralDefinitions) } else { Ok(()) }
    }

    /// Adds a group's copies to the plan, points its readers at them, and deletes what falls dead.
    pub(super) fn carry_out(&mut self, group: &Group) {
        let mut instructions = group.chain.instructions.clone();
        instructions.sort_unstable_by_key(|&instruction| self.graph.source(instruction));
        let mut renamed = Renaming::default();
        for instruction in instructions {
            let (id, first_operand) =
                (PlanInstruction::new(self.is_deleted.len()), self.graph.operands.len() as u32);
            let originals = self.graph.operands_of(instruction);
            let operands = first_operand..first_operand + originals.len() as u32;
            self.graph.copies.push(Copy {
                site: group.chain.site,
                source: self.graph.source(instruction),
                operands,
            });
            self.is_deleted.push(false);
            for original in originals {
                let copy = PlanOperandId::new(self.graph.operands.len());
                self.graph
                    .operands
                    .push(PlanOperand { instruction: id, ..self.graph.operand(original).clone() });
                if self.graph.operand(copy).is_def {
                    self.define(copy, group.chain.site, &mut renamed);
                    continue;
                }
                if group.chain.recomputed_reads.contains(&original) {
                    renamed.apply(&mut self.graph.operands[copy.index()]);
                }
                self.attach(copy);
            }
        }
        let mut left: SmallVec<[DwordValueId; 16]> = SmallVec::new();
        for &reader in &group.readers {
            left.extend(self.graph.operand(reader).values.iter().copied());
            renamed.apply(&mut self.graph.operands[reader.index()]);
            self.attach(reader);
        }
        self.shorten(left.into_vec());
    }

    /// Gives a copy's result a new register and new values.
    fn define(&mut self, def: PlanOperandId, site: Position, renamed: &mut Renaming) {
        let PlanOperand { instruction, reg, values, .. } = self.graph.operand(def).clone();
        if !renamed.registers.iter().any(|&(old, _)| old == reg) {
            renamed.registers.push((reg, self.graph.plan_register(reg)));
        }
        for old in values {
            let new = self.graph.add_value(
                Some(instruction),
                false,
                self.graph.value(old).file,
                self.graph.value(old).dword,
                site,
            );
            renamed.values.push((old, new));
            self.new_values.push(new);
        }
        renamed.apply(&mut self.graph.operands[def.index()]);
    }

    /// Adds a reader to what it reads, which may so live longer.
    pub(super) fn attach(&mut self, reader: PlanOperandId) {
        for id in self.graph.operand(reader).values.clone() {
            self.graph.values[id.index()].readers.push(reader);
            let value = self.graph.value(id);
            self.set_end(id, value.end.max(self.graph.reach(value, reader)));
        }
    }

    /// Drops the readers that values have lost, and deletes the instructions that no one reads any more.
    pub(super) fn shorten(&mut self, mut values: Vec<DwordValueId>) {
        while let Some(id) = values.pop() {
            // Sweeping a long list for each reader that it loses would take quadratic time.
            let value = &mut self.graph.values[id.index()];
            value.lost_readers += 1;
            if value.readers.len() > READERS_PER_SWEEP * value.lost_readers as usize {
                continue;
            }
            value.lost_readers = 0;
            let mut readers = std::mem::take(&mut value.readers);
            readers.retain(|reader| self.still_reads(*reader, id));
            self.graph.values[id.index()].readers = readers;
            self.set_end(id, self.graph.end_of(id));
            let value = self.graph.value(id);
            let Some(def) = value.def.filter(|def| value.readers.is_empty() && !self.is_deleted[def.index()])
            else {
                continue;
            };
            let results = self.graph.results_of(def);
            let is_unread = |&result: &DwordValueId| {
                let result = self.graph.value(result);
                result.def.is_some() && !result.is_needed && result.readers.is_empty()
            };
            if results.iter().all(is_unread) && self.graph.needs(def).is_some() {
                self.is_deleted.set(def.index(), true);
                let reads = self
                    .graph
                    .operands_of(def)
                    .into_iter()
                    .map(|operand| self.graph.operand(operand))
                    .filter(|operand| !operand.is_def);
                values.extend(reads.flat_map(|read| read.values.iter().copied()));
            }
        }
    }

    pub(super) fn still_reads(&self, reader: PlanOperandId, value: DwordValueId) -> bool {
        let operand = self.graph.operand(reader);
        !self.is_deleted[operand.instruction.index()] && operand.values.contains(&value)
    }

    fn set_end(&mut self, id: DwordValueId, end: Position) {
        let value = &mut self.graph.values[id.index()];
        let old = std::mem::replace(&mut value.end, end);
        self.lengthened.extend((end > old).then_some(id));
        if !value.is_undefined {
            self.headroom[value.file as usize]
                .add(old.min(end) as usize..old.max(end) as usize, if end < old { 1 } else { -1 });
        }
    }
}

/// The registers and values that one group's copies stand in for.
#[derive(Default)]
struct Renaming {
    registers: SmallVec<[(VirtualReg, VirtualReg); 4]>,
    values: SmallVec<[(DwordValueId, DwordValueId); 8]>,
}

impl Renaming {
    /// Lanes that were undefined are dropped.
    fn apply(&self, operand: &mut PlanOperand) {
        let new_value =
            |value: &DwordValueId| self.values.iter().find(|(old, _)| old == value).map(|&(_, new)| new);
        operand.values = operand.values.iter().filter_map(new_value).collect();
        operand.reg = self
            .registers
            .iter()
            .find(|&&(old, _)| old == operand.reg)
            .expect("the register was recomputed")
            .1;
    }
}
