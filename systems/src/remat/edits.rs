//! From a plan to edits of the world.

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{LaneMask, PhysReg, SubReg};
use wavelift_components::{
    Annotations, Instruction, InstructionId, Operand, ProgramPoint, ReadFunction, RegisterFlags,
    RegisterOperand, VirtualReg,
};

use super::Rematerialiser;
use super::graph::{PlanInstruction, PlanOperandId};
use super::narrow::{Shape, is_wide_copy, narrow_copy, narrow_load};
use crate::analysis::refresh;
use crate::edit::Editor;
use crate::points::Numbering;
use crate::uses::Named;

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
    /// The `undef` writes that must now leave the other lanes of their register alone.
    sparing_writes: Vec<(Entity, u16)>,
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
        let copied = copies.iter().flat_map(|copy| copy.operands.clone());
        let kept: AHashSet<_> = copied.map(|operand| graph.operand(PlanOperandId(operand)).reg).collect();
        let sparing = graph
            .sparing_writes
            .iter()
            .map(|&write| graph.operand(write))
            .filter(|write| kept.contains(&write.reg));
        Edits {
            sparing_writes: sparing.map(|write| (entity(write.instruction.0), write.index)).collect(),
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
        let copies = self.prepare_insertions(world);
        let mut editor = Editor::new(world);
        let id =
            |editor: &Editor, instruction: Entity| *editor.world().component::<InstructionId>(instruction);
        let mut shapes = self.create_registers(&mut editor, &copies);
        for (insertion, mut copy) in self.insertions.iter().zip(copies) {
            for retarget in &insertion.operands {
                self.retarget(&mut copy.operands[retarget.operand as usize], retarget, &mut shapes);
            }
            let annotations: Annotations = *editor.world().component(insertion.source);
            let (copy, next) =
                (editor.create(copy.instruction, &copy.operands, annotations), id(&editor, insertion.before));
            editor.place(copy, editor.order().block(next), Some(next));
        }
        for &(user, ref retarget) in &self.retargets {
            let (user, index) = (id(&editor, user), retarget.operand.into());
            let mut operand = editor.operand(user, index).expect("the plan names real operands");
            self.retarget(&mut operand, retarget, &mut shapes);
            editor.set_operand(user, index, operand);
        }
        for &(writer, index) in &self.sparing_writes {
            let writer = id(&editor, writer);
            let write = editor.register(writer, index.into()).expect("the plan names register operands");
            editor.set_operand(
                writer,
                index.into(),
                RegisterOperand { flags: write.flags - RegisterFlags::UNDEF, ..write },
            );
        }
        let mut written = Vec::new();
        for &deleted in &self.deletions {
            let deleted = id(&editor, deleted);
            let defs =
                editor.index().operands(deleted).filter_map(Named::register).filter(RegisterOperand::is_def);
            written.extend(defs.filter_map(|def| def.virtual_reg()));
            editor.erase(deleted);
        }
        written.sort_unstable();
        written.dedup();
        written.into_iter().for_each(|reg| repair_after_lost_write(&mut editor, reg));
        drop(editor);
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
    fn create_registers(&self, editor: &mut Editor, created: &[NewInstruction]) -> Vec<Option<Shape>> {
        let world = editor.world();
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
            .map(|(&model, lanes)| lanes.any().then(|| Shape::create(editor, model, lanes)))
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
}

/// A variable in a register that has lost a write has no location. If that write was the first, the first
/// that is left begins the live range. Each comes after the one before on every path.
fn repair_after_lost_write(editor: &mut Editor, reg: VirtualReg) {
    let uses = editor.index();
    let numbering = Numbering { order: editor.order(), blocks: editor.world().resource() };
    let first = uses
        .definitions(reg)
        .min_by_key(|def| (numbering.number(ProgramPoint::Late(def.instruction)), def.index));
    for debug in uses.reads(reg).filter(|read| uses.is_debug(read.instruction)).collect::<Vec<_>>() {
        editor.set_operand(debug.instruction, debug.index, RegisterOperand::read(PhysReg::NONE));
    }
    if let Some(partial) = first.filter(|def| !def.operand.sub.is_none()) {
        editor.set_operand(partial.instruction, partial.index, partial.operand.with(RegisterFlags::UNDEF));
    }
}
