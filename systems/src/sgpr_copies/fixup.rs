//! What the steps of the pass share: an editor, and the work that one step leaves to a later one.

use std::ops::{Deref, DerefMut, Range};

use bevy_ecs::prelude::*;
use bitvec::vec::BitVec;
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, RegClass, SubReg, Target};
use wavelift_components::{
    Annotations, BlockId, Instruction, InstructionFlags, InstructionId, Operand, ProgramPoint, ReadFunction,
    Reg, RegisterFlags, RegisterOperand, Severity, Span, VirtualReg,
};

use super::choose::Candidates;
use super::moving::Queue;
use super::scc::SccLinks;
use crate::analysis::Analyses;
use crate::changes::ChangeLog;
use crate::cost::{SgprCopyTuning, Tuning};
use crate::edit::{Editor, implicit_operands, notice_edits};
use crate::liveness::PhysicalRange;
use crate::points::Numbering;
use crate::uses::Use;

pub type OperandList = SmallVec<[Operand; 12]>;

/// Work that one step finds and a later one does. An entry may have been overtaken by an edit since.
#[derive(Resource, Default)]
pub struct Pending {
    pub candidates: Candidates,
    pub queue: Queue,
    pub scc: SccLinks,
    /// Copies that become `V_READFIRSTLANE_B32`.
    pub first_lanes: Vec<InstructionId>,
    /// Operands that must be scalar, and may read the first lane only if all lanes agree.
    pub unproven: Vec<Use>,
    /// Instructions with a descriptor, a buffer offset or a call target that some copy's chain reaches.
    pub descriptor_readers: Vec<InstructionId>,
    /// Instructions that need a loop over the values of an operand.
    pub waterfalls: Vec<InstructionId>,
    /// By instruction, whether `$vcc` was live before it when that was first asked.
    needs_vcc: Option<BitVec>,
    /// The ids of the instructions that the pass did not make itself.
    input: SmallVec<[Range<u32>; 1]>,
    /// How many ids there were when the last step ended.
    known_ids: u32,
}

/// Runs the body of a step, after taking in what others have done since the last.
pub fn edit(world: &mut World, body: impl FnOnce(&mut Fixup)) {
    notice_edits(world);
    let mut pending = std::mem::take(world.get_resource_or_init::<Pending>().into_inner());
    let is_edited =
        world.resource_mut::<ChangeLog>().read::<Pending>().is_none_or(|changes| !changes.is_empty());
    if is_edited {
        Analyses::PhysicalLiveness.refresh(world);
        pending.input.push(pending.known_ids..world.order().count() as u32);
        (pending.scc, pending.needs_vcc) = (SccLinks::of(world), None);
    }
    let pending = {
        let (target, tuning) = (world.target(), world.resource::<Tuning>().sgpr_copies);
        let mut fixup = Fixup { editor: Editor::new(world), pending, target, tuning };
        if is_edited {
            fixup.forget_legal_copies();
        }
        body(&mut fixup);
        fixup.pending
    };
    world.resource_mut::<ChangeLog>().read::<Pending>();
    *world.resource_mut() = Pending { known_ids: world.order().count() as u32, ..pending };
}

/// Brings the index of uses and the live ranges of physical registers up to date, and links each write of
/// `$scc` to its readers. Any later step does so again if another system has edited the function.
pub fn index_uses(world: &mut World) {
    edit(world, |_| ());
}

/// Frees what the pass has kept, and the index of uses.
pub fn drop_index(world: &mut World) {
    world.remove_resource::<Pending>();
    crate::analysis::drop_index(world);
}

/// An [`Editor`], with what this pass knows.
pub struct Fixup<'w> {
    editor: Editor<'w>,
    pub pending: Pending,
    pub target: Target,
    pub tuning: SgprCopyTuning,
}

impl<'w> Deref for Fixup<'w> {
    type Target = Editor<'w>;

    fn deref(&self) -> &Editor<'w> {
        &self.editor
    }
}

impl<'w> DerefMut for Fixup<'w> {
    fn deref_mut(&mut self) -> &mut Editor<'w> {
        &mut self.editor
    }
}

/// Where new instructions go, and what they inherit.
#[derive(Clone, Copy)]
pub struct Place {
    pub block: BlockId,
    /// `None` at the end of the block.
    pub next: Option<InstructionId>,
    /// The debug location.
    pub trailer: Span,
    pub flags: InstructionFlags,
}

pub fn read(reg: impl Into<Reg>) -> Operand {
    RegisterOperand::read(reg).into()
}

pub fn write(reg: impl Into<Reg>) -> Operand {
    RegisterOperand::write(reg).into()
}

/// An operand as a new instruction may read it, wherever that stands among the other readers.
pub fn reread(operand: Operand) -> Operand {
    match operand {
        Operand::Register(register) => {
            let flags = register.flags & RegisterFlags::UNDEF;
            RegisterOperand { flags, tied_to: None, ..register }.into()
        }
        other => other,
    }
}

impl Fixup<'_> {
    /// The instructions that the pass did not make itself. Some may have been erased.
    pub fn input(&self) -> impl Iterator<Item = InstructionId> + use<> {
        self.pending.input.clone().into_iter().flatten().map(InstructionId)
    }

    pub fn input_count(&self) -> usize {
        self.pending.input.iter().map(|ids| ids.len()).sum()
    }

    #[inline]
    pub fn opcode(&self, instruction: InstructionId) -> Opcode {
        self.index().opcode(instruction)
    }

    #[inline]
    pub fn is_erased(&self, instruction: InstructionId) -> bool {
        !self.order().is_placed(instruction)
    }

    /// Whether an instruction is still there, and has this opcode.
    #[inline]
    pub fn is(&self, instruction: InstructionId, opcode: Opcode) -> bool {
        self.opcode(instruction) == opcode && !self.is_erased(instruction)
    }

    /// Whether an instruction's opcode has any of `flags`.
    #[inline]
    pub fn has(&self, instruction: InstructionId, flags: OpcodeFlags) -> bool {
        self.opcode(instruction).flags().intersects(flags)
    }

    #[inline]
    pub fn block(&self, instruction: InstructionId) -> BlockId {
        self.order().block(instruction)
    }

    #[inline]
    pub fn operand_count(&self, instruction: InstructionId) -> usize {
        self.index().operands(instruction).len()
    }

    /// The virtual register in an operand, if there is such an operand and it holds one.
    #[inline]
    pub fn reg(&self, instruction: InstructionId, index: usize) -> Option<VirtualReg> {
        self.register(instruction, index)?.virtual_reg()
    }

    #[inline]
    pub fn class(&self, reg: VirtualReg) -> RegClass {
        self.index().class(reg)
    }

    /// The uses of a register outside debug information.
    pub fn real_uses(&self, reg: VirtualReg) -> impl Iterator<Item = Use> {
        self.index().uses(reg).filter(|found| !self.index().is_debug(found.user))
    }

    /// Asks about the function as it now stands, with fresh analyses. Those take time after each edit, so a
    /// step asks all that it needs to know at once.
    pub fn ask<T>(&mut self, analyses: Analyses, question: impl FnOnce(&World) -> T) -> T {
        self.lend(|world| {
            analyses.refresh(world);
            question(world)
        })
    }

    /// Whether `$vcc` holds a value just before an instruction. The pass itself only sets it for a branch.
    pub fn is_vcc_in_use(&mut self, instruction: InstructionId) -> bool {
        if self.pending.needs_vcc.is_none() {
            self.pending.needs_vcc = Some(self.ask(Analyses::PhysicalLiveness, instructions_under_vcc));
        }
        self.pending
            .needs_vcc
            .as_ref()
            .and_then(|needs| needs.get(instruction.index()))
            .is_none_or(|is_live| *is_live)
    }

    // Through `DerefMut`, an argument of these two could not borrow `self`.
    pub fn create_register(&mut self, class: RegClass) -> VirtualReg {
        self.editor.create_register(class)
    }

    pub fn set_class(&mut self, reg: VirtualReg, class: RegClass) {
        self.editor.set_class(reg, class);
    }

    /// Has a register operand read all of `reg` instead, in the same role.
    pub fn redirect(&mut self, instruction: InstructionId, index: usize, reg: impl Into<Reg>) {
        let old = self.register(instruction, index).expect("the operand is a register");
        let new = RegisterOperand { reg: reg.into(), sub: SubReg::NONE, ..old };
        self.set_operand(instruction, index, new.without(RegisterFlags::KILL | RegisterFlags::UNDEF));
    }

    /// Has one use read the same part of another register.
    pub fn replace_use(&mut self, Use { user, index }: Use, new: VirtualReg) {
        let old = self.register(user, index).expect("a use is a register");
        self.set_operand(
            user,
            index,
            RegisterOperand { reg: new.into(), ..old }.without(RegisterFlags::KILL),
        );
    }

    /// Has all uses of `old` read `new`, and returns them.
    pub fn replace_uses(&mut self, old: VirtualReg, new: VirtualReg) -> SmallVec<[Use; 4]> {
        let uses: SmallVec<_> = self.index().uses(old).collect();
        self.clear_kills(new);
        uses.iter().for_each(|&found| self.replace_use(found, new));
        uses
    }

    pub fn before(&self, instruction: InstructionId) -> Place {
        let trailer = self.component::<Annotations>(instruction).trailer;
        Place {
            block: self.block(instruction),
            next: Some(instruction),
            trailer,
            flags: InstructionFlags::empty(),
        }
    }

    pub fn after(&self, instruction: InstructionId) -> Place {
        Place { next: self.order().next(instruction), ..self.before(instruction) }
    }

    /// Before the terminators of `block`, with the debug location of `origin`.
    pub fn before_terminators(&self, block: BlockId, origin: InstructionId) -> Place {
        let tail = self.order().of_block(block).rev();
        let tail = tail
            .take_while(|&instruction| self.has(instruction, OpcodeFlags::TERMINATOR | OpcodeFlags::DEBUG));
        let next = tail.filter(|&instruction| self.has(instruction, OpcodeFlags::TERMINATOR)).last();
        Place { block, next, ..self.before(origin) }
    }

    /// Where the value of an operand can be prepared: for a PHI, at the end of the block that it comes from.
    pub fn before_use(&mut self, Use { user, index }: Use) -> Place {
        let from = self.is(user, Opcode::PHI).then(|| self.operand(user, index + 1)?.block()).flatten();
        let Some(from) = from else { return self.before(user) };
        let definition = self.reg(user, index).and_then(|reg| self.index().definition(reg));
        if definition.is_some_and(|instruction| {
            self.block(instruction) == from && self.has(instruction, OpcodeFlags::TERMINATOR)
        }) {
            self.refuse(user, "an input that needs a copy is written by a terminator");
        }
        self.before_terminators(from, user)
    }

    /// Adds an instruction with these operands and its opcode's implicit ones.
    pub fn emit(
        &mut self,
        at: Place,
        opcode: Opcode,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstructionId {
        let operands: OperandList =
            operands.into_iter().chain(implicit_operands(self.target, opcode)).collect();
        let annotations = Annotations { trailer: at.trailer, ..Annotations::default() };
        self.insert(at, Instruction { opcode, flags: at.flags }, &operands, annotations)
    }

    /// Adds an instruction that writes a new register of `class`.
    pub fn emit_value(
        &mut self,
        at: Place,
        class: RegClass,
        opcode: Opcode,
        inputs: impl IntoIterator<Item = Operand>,
    ) -> VirtualReg {
        let result = self.create_register(class);
        self.emit(at, opcode, [write(result)].into_iter().chain(inputs));
        result
    }

    /// Replaces an instruction by one with exactly these operands, and the same flags and annotations.
    pub fn rewrite(
        &mut self,
        instruction: InstructionId,
        opcode: Opcode,
        operands: &[Operand],
    ) -> InstructionId {
        let replacement = Instruction { opcode, ..*self.component(instruction) };
        let new = self.insert(self.before(instruction), replacement, operands, *self.component(instruction));
        self.erase(instruction);
        new
    }

    fn insert(
        &mut self,
        at: Place,
        head: Instruction,
        operands: &[Operand],
        annotations: Annotations,
    ) -> InstructionId {
        if let Some(next) = at.next {
            self.refuse_if_bundled(next, InstructionFlags::BUNDLED_WITH_PREVIOUS);
        }
        let instruction = self.create(head, operands, annotations);
        self.place(instruction, at.block, at.next);
        instruction
    }

    pub fn erase(&mut self, instruction: InstructionId) {
        self.refuse_if_bundled(
            instruction,
            InstructionFlags::BUNDLED_WITH_PREVIOUS | InstructionFlags::BUNDLED_WITH_NEXT,
        );
        self.editor.erase(instruction);
    }

    pub fn flags(&self, instruction: InstructionId) -> InstructionFlags {
        self.component::<Instruction>(instruction).flags
    }

    fn refuse_if_bundled(&mut self, instruction: InstructionId, links: InstructionFlags) {
        if self.flags(instruction).intersects(links) {
            self.refuse(instruction, "it is part of a bundle");
        }
    }

    /// Reports that an instruction cannot be lowered. The function then has no result.
    pub fn refuse(&mut self, instruction: InstructionId, reason: &str) {
        self.report(Severity::Error, instruction, reason);
    }

    pub fn report(&mut self, severity: Severity, instruction: InstructionId, reason: &str) {
        let position = self.world().position(self.order().entity(instruction));
        let message =
            format!("cannot fix the SGPR copies at this {}: {reason}", self.opcode(instruction).name());
        self.diagnostics().report(severity, position, message);
    }
}

/// By instruction, whether `$vcc` is live just before it.
fn instructions_under_vcc(world: &World) -> BitVec {
    let numbering @ Numbering { order, blocks } = Numbering::of(world);
    let mut is_live = BitVec::repeat(false, order.count());
    for segment in PhysicalRange::of(world, PhysReg::VCC).segments() {
        let (block, first) = match segment.start {
            ProgramPoint::Entry(block) => (block, order.of_block(block).next()),
            ProgramPoint::Early(id) | ProgramPoint::Late(id) | ProgramPoint::After(id) => {
                (order.block(id), order.next(id))
            }
            ProgramPoint::Exit(_) => continue,
        };
        let last = if let ProgramPoint::Exit(last) = segment.end { last } else { block };
        let later_blocks = &blocks.blocks()[blocks.rank(block) as usize + 1..=blocks.rank(last) as usize];
        let onwards = std::iter::successors(first, |&id| order.next(id))
            .chain(later_blocks.iter().flat_map(|&block| order.of_block(block)));
        let end = numbering.number(segment.end);
        onwards
            .take_while(|&id| numbering.number(ProgramPoint::Early(id)) <= end)
            .for_each(|id| is_live.set(id.index(), true));
    }
    is_live
}
