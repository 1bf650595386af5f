//! From a plan to edits of the world.

use ahash::AHashSet;
use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{LaneMask, PhysReg, SubReg};
use wavelift_components::{
    Annotations, Instruction, Operand, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg,
};

use super::Rematerialiser;
use super::graph::{PlanInstruction, PlanOperandId};
use super::narrow::{Shape, is_wide_copy, narrow_copy, narrow_load};
use crate::analysis::refresh;
use crate::edit::EditFunction;
use crate::region::{Order, RegionCode, RegionMap, Traits};

/// An operand that is to name another register.
#[derive(Clone, Copy)]
struct Retarget {
    operand: u16,
    /// Those from `Edits::first_planned` on are yet to be created.
    reg: VirtualReg,
    /// The lanes that it reads or writes; for a result, the lanes that are read.
    lanes: LaneMask,
}

struct Insertion {
    before: Entity,
    source: Entity,
    operands: SmallVec<[Retarget; 4]>,
}

/// What a [`Rematerialiser`] has planned.
#[must_use = "a plan does nothing until it is applied"]
pub struct Edits {
    first_planned: usize,
    /// For each planned register, the real one that it stands for.
    models: Vec<VirtualReg>,
    /// In the order in which they are to stand.
    insertions: Vec<Insertion>,
    retargets: Vec<(Entity, Retarget)>,
    deletions: Vec<Entity>,
}

impl Rematerialiser<'_> {
    /// The edits that carry out the plan.
    pub fn into_edits(self) -> Edits {
        let graph = &self.graph;
        let entity = |position| graph.linear.node(position).entity;
        let first_planned = graph.linear.world.register_count();
        let retarget = |id: PlanOperandId| {
            let operand = graph.operand(id);
            let read = operand
                .values
                .iter()
                .map(|&value| graph.value(value))
                .filter(|value| !value.readers.is_empty());
            let lanes = if operand.is_def {
                LaneMask(read.fold(0, |lanes, value| lanes | 3 << (2 * value.dword)))
            } else {
                operand.lanes
            };
            Retarget { operand: operand.index, reg: operand.reg, lanes }
        };
        let is_kept = |instruction: &PlanInstruction| !self.is_deleted[instruction.index()];
        let instructions = (graph.linear.len()..).map(PlanInstruction).zip(&graph.copies);
        let mut copies: Vec<_> =
            instructions.filter(|(instruction, _)| is_kept(instruction)).map(|(_, copy)| copy).collect();
        // What an instruction reads stands before it in the source, so that order serves for copies too.
        copies.sort_by_key(|copy| (copy.site, copy.source));
        let insertions = copies.iter().map(|copy| Insertion {
            before: entity(copy.site),
            source: entity(copy.source),
            operands: copy.operands.clone().map(PlanOperandId).map(retarget).collect(),
        });
        let moved = graph.operands.iter().zip((0..).map(PlanOperandId)).filter(|(operand, _)| {
            graph.copy(operand.instruction).is_none()
                && is_kept(&operand.instruction)
                && operand.reg.index() >= first_planned
        });
        Edits {
            first_planned,
            insertions: insertions.collect(),
            retargets: moved.map(|(operand, id)| (entity(operand.instruction.0), retarget(id))).collect(),
            deletions: self.is_deleted[..graph.linear.len() as usize]
                .iter_ones()
                .map(|position| entity(position as u32))
                .collect(),
            models: graph.planned_registers.clone(),
        }
    }
}

/// An instruction that is ready to be created, but for the registers that it names.
struct NewInstruction {
    instruction: Instruction,
    operands: SmallVec<[Operand; 12]>,
}

impl Edits {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.insertions.is_empty() && self.deletions.is_empty()
    }

    /// The instructions that are repeated, each with the one that its copy is to stand before.
    pub fn copies(&self) -> impl Iterator<Item = (Entity, Entity)> {
        self.insertions.iter().map(|insertion| (insertion.source, insertion.before))
    }

    /// Makes the edits, in a way that a checkpoint can undo, and refreshes the analyses.
    pub fn apply(self, world: &mut World) {
        let created = self.prepare_insertions(world);
        let mut shapes = self.create_registers(world, &created);
        let mut inserted: EntityHashMap<Vec<Entity>> = EntityHashMap::new();
        for (insertion, mut new) in self.insertions.iter().zip(created) {
            for retarget in &insertion.operands {
                self.retarget(&mut new.operands[retarget.operand as usize], retarget, &mut shapes);
            }
            let annotations: Annotations = *world.component(insertion.source);
            let copy = world.create_instruction(new.instruction, new.operands, annotations);
            inserted.entry(insertion.before).or_default().push(copy);
        }
        for (user, retarget) in &self.retargets {
            let mut operand =
                world.operand(*user, retarget.operand.into()).expect("the plan names real operands");
            self.retarget(&mut operand, retarget, &mut shapes);
            world.set_operand(*user, retarget.operand.into(), operand);
        }
        let operands = self.deletions.iter().flat_map(|&deleted| world.operands(deleted));
        let defs = operands.filter_map(|operand| operand.register()).filter(RegisterOperand::is_def);
        let bereft: AHashSet<VirtualReg> = defs.filter_map(|def| def.virtual_reg()).collect();
        detach_debug_values(world, &bereft);
        let deleted: EntityHashSet = self.deletions.iter().copied().collect();
        let regions = self.rebuild_bodies(world, inserted, &deleted);
        regions.iter().for_each(|&region| begin_anew(world, region, &bereft, &deleted));
        refresh(world);
    }

    /// Prepares the readers before what they read, so that a narrowed copy narrows the copy that feeds it.
    fn prepare_insertions(&self, world: &World) -> Vec<NewInstruction> {
        let planned = |retarget: &Retarget| retarget.reg.index().checked_sub(self.first_planned);
        let mut read = vec![LaneMask::NONE; self.models.len()];
        for (_, retarget) in &self.retargets {
            planned(retarget).into_iter().for_each(|planned| read[planned] |= retarget.lanes);
        }
        let mut created = Vec::with_capacity(self.insertions.len());
        for insertion in self.insertions.iter().rev() {
            let mut instruction = *world.component(insertion.source);
            let mut operands: SmallVec<[Operand; 12]> = world.operands(insertion.source).collect();
            if let Some(result) = insertion.operands.iter().find(|retarget| retarget.operand == 0) {
                narrow_load(&mut instruction, &mut operands, result.lanes);
                if let Some(planned) = planned(result).filter(|_| is_wide_copy(world, instruction, &operands))
                {
                    narrow_copy(world, insertion.source, &mut operands, read[planned]);
                }
            }
            for retarget in &insertion.operands {
                let source = operands[retarget.operand as usize].register().filter(|source| !source.is_def());
                if let (Some(source), Some(planned)) = (source, planned(retarget)) {
                    read[planned] |= if source.sub.is_none() { retarget.lanes } else { source.sub.lanes() };
                }
            }
            created.push(NewInstruction { instruction, operands });
        }
        created.reverse();
        created
    }

    /// Creates each planned register that is written, as narrow as its lanes allow.
    fn create_registers(&self, world: &mut World, created: &[NewInstruction]) -> Vec<Option<Shape>> {
        let mut named = vec![LaneMask::NONE; self.models.len()];
        let mut name = |retarget: &Retarget, sub: SubReg| {
            if let Some(planned) = retarget.reg.index().checked_sub(self.first_planned) {
                named[planned] |=
                    if sub.is_none() { world.class_of(self.models[planned]).lanes() } else { sub.lanes() };
            }
        };
        let sub_of = |operand: Option<Operand>| {
            operand.and_then(|operand| operand.register()).map_or(SubReg::NONE, |register| register.sub)
        };
        for (insertion, new) in self.insertions.iter().zip(created) {
            insertion
                .operands
                .iter()
                .for_each(|retarget| name(retarget, sub_of(Some(new.operands[retarget.operand as usize]))));
        }
        self.retargets.iter().for_each(|(user, retarget)| {
            name(retarget, sub_of(world.operand(*user, retarget.operand.into())))
        });
        self.models
            .iter()
            .zip(named)
            .map(|(&model, lanes)| lanes.any().then(|| Shape::create(world, model, lanes)))
            .collect()
    }

    fn retarget(&self, operand: &mut Operand, retarget: &Retarget, shapes: &mut [Option<Shape>]) {
        let Operand::Register(register) = operand else { unreachable!("the plan names register operands") };
        let Some(planned) = retarget.reg.index().checked_sub(self.first_planned) else {
            register.reg = retarget.reg.into();
            return;
        };
        let shape = shapes[planned].as_mut().expect("a register that is named was created");
        (register.reg, register.sub) = (shape.reg.into(), shape.part(register.sub));
        if register.is_def() {
            let is_first = !std::mem::replace(&mut shape.is_written, true);
            register.flags.set(RegisterFlags::UNDEF, is_first && !register.sub.is_none());
            register.flags.set(RegisterFlags::DEAD, retarget.lanes.is_empty() && register.sub.is_none());
        }
    }

    /// Places the copies and takes the deleted instructions out. Returns the regions changed.
    fn rebuild_bodies(
        &self,
        world: &mut World,
        mut inserted: EntityHashMap<Vec<Entity>>,
        deleted: &EntityHashSet,
    ) -> Vec<Entity> {
        let edited =
            self.insertions.iter().map(|insertion| insertion.before).chain(self.deletions.iter().copied());
        let mut seen = EntityHashSet::new();
        let regions: Vec<Entity> = edited
            .map(|instruction| world.region_of(instruction))
            .filter(|&region| seen.insert(region))
            .collect();
        for &region in &regions {
            let mut body = Vec::with_capacity(world.body(region).len() + 8);
            for &instruction in world.body(region) {
                body.extend(inserted.remove(&instruction).into_iter().flatten());
                body.extend(Some(instruction).filter(|instruction| !deleted.contains(instruction)));
            }
            world.set_body(region, body);
        }
        self.deletions.iter().for_each(|&instruction| world.discard_instruction(instruction));
        regions
    }
}

/// A variable whose register has lost a write has no location.
fn detach_debug_values(world: &mut World, bereft: &AHashSet<VirtualReg>) {
    let codes =
        world.resource::<RegionMap>().entities().iter().map(|&region| world.component::<RegionCode>(region));
    let mut stale = Vec::new();
    for &(_, instruction) in codes.flat_map(|code| &code.debug) {
        let is_stale = |operand: &Operand| {
            operand.register().and_then(|read| read.virtual_reg()).is_some_and(|reg| bereft.contains(&reg))
        };
        stale.extend(
            world
                .operands(instruction)
                .enumerate()
                .filter(|(_, operand)| is_stale(operand))
                .map(|(index, _)| (instruction, index)),
        );
    }
    for (instruction, index) in stale {
        world.set_operand(instruction, index, RegisterOperand::read(PhysReg::NONE));
    }
}

/// Where a register may have lost its first write, the first that is left begins it. All are in one region.
fn begin_anew(world: &mut World, region: Entity, bereft: &AHashSet<VirtualReg>, deleted: &EntityHashSet) {
    let (code, Order(order)): (&RegionCode, _) = (world.component(region), world.component(region));
    if !code.traits.contains(Traits::PARTIAL_DEF) {
        return;
    }
    let mut is_open: Vec<bool> = code.registers.iter().map(|local| bereft.contains(&local.reg)).collect();
    let mut firsts = Vec::new();
    for &node in order.iter().filter(|&&node| !deleted.contains(&code.node(node).entity)) {
        let defs = code.references[node.index()].iter().filter(|reference| reference.is_def());
        let opening = defs.filter(|def| std::mem::take(&mut is_open[def.local.index()]));
        firsts.extend(opening.map(|def| (code.node(node).entity, usize::from(def.operand))));
    }
    for (instruction, index) in firsts {
        let def = world.operand(instruction, index).and_then(|operand| operand.register());
        if let Some(partial) = def.filter(|def| !def.sub.is_none()) {
            world.set_operand(instruction, index, partial.with(RegisterFlags::UNDEF));
        }
    }
}
