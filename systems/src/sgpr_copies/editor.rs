//! Edits that keep the world and the [`Index`] in step.
//!
//! Operands and classes change in the world at once. The order of the blocks that a system has
//! changed is written back when it ends.

use bevy_ecs::prelude::*;
use bitvec::vec::BitVec;
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, OpcodeFlags, RegClass, SubReg, Target};
use wavelift_components::{
    Annotations, BlockId, Diagnostics, Instruction, InstructionFlags, Operand, ReadFunction, Reg,
    RegisterFlags, RegisterOperand, Severity, Span, VirtualReg,
};

use super::choose::Candidates;
use super::index::{Index, Node, Use};
use super::moving::Queue;
use super::scc::SccLinks;
use super::special::VCC;
use crate::cost::{SgprCopyTuning, Tuning};
use crate::edit::{EditFunction, implicit_operands};

pub type OperandList = SmallVec<[Operand; 12]>;

/// What the systems hand on to each other.
#[derive(Resource, Default)]
struct Workspace {
    index: Index,
    pending: Pending,
}

/// Work that one system finds and a later one does.
#[derive(Default)]
pub struct Pending {
    pub candidates: Candidates,
    pub queue: Queue,
    pub scc: SccLinks,
    /// Where `$vcc` is live, once that has been asked.
    vcc_points: Option<BitVec>,
    /// Copies that become `V_READFIRSTLANE_B32`.
    pub first_lanes: Vec<Node>,
    /// Operands that must be scalar, and may read the first lane only if all lanes agree.
    pub unproven: Vec<Use>,
    /// Instructions that need a loop over the values of an operand.
    pub waterfalls: Vec<Node>,
}

/// Indexes the function's definitions and uses for the systems that follow.
pub fn index_uses(world: &mut World) {
    let index = Index::of(world);
    let scc = SccLinks::of(world, &index);
    world.insert_resource(Workspace { index, pending: Pending { scc, ..Pending::default() } });
}

/// Frees what [`index_uses`] made.
pub fn drop_index(world: &mut World) {
    world.remove_resource::<Workspace>();
}

/// Runs the body of a system.
pub fn edit(world: &mut World, body: impl FnOnce(&mut Editor)) {
    let Workspace { index, pending } = std::mem::take(&mut *world.resource_mut());
    let mut editor = Editor {
        target: world.target(),
        tuning: world.resource::<Tuning>().sgpr_copies,
        world,
        index,
        pending,
        erased: Vec::new(),
    };
    body(&mut editor);
    let Editor { mut index, pending, erased, .. } = editor;
    for block in index.take_reordered() {
        world.set_instructions(block, index.forwards(block).map(|node| index[node].entity).collect());
    }
    erased.into_iter().for_each(|entity| world.discard_instruction(entity));
    *world.resource_mut() = Workspace { index, pending };
}

pub struct Editor<'w> {
    pub world: &'w mut World,
    pub index: Index,
    pub pending: Pending,
    pub target: Target,
    pub tuning: SgprCopyTuning,
    erased: Vec<Entity>,
}

/// Where new instructions go, and what they inherit.
#[derive(Clone, Copy)]
pub struct Place {
    pub block: BlockId,
    /// `None` at the end of the block.
    pub next: Option<Node>,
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

impl Editor<'_> {
    #[inline]
    pub fn opcode(&self, node: Node) -> Opcode {
        self.index[node].opcode
    }

    /// Whether an instruction is still there, and has this opcode.
    #[inline]
    pub fn is(&self, node: Node, opcode: Opcode) -> bool {
        self.opcode(node) == opcode && !self.index[node].is_erased
    }

    /// Whether an instruction's opcode has any of `flags`.
    #[inline]
    pub fn has(&self, node: Node, flags: OpcodeFlags) -> bool {
        self.opcode(node).flags().intersects(flags)
    }

    pub fn operand(&self, node: Node, slot: usize) -> Option<Operand> {
        self.world.operand(self.index[node].entity, slot)
    }

    pub fn register(&self, node: Node, slot: usize) -> Option<RegisterOperand> {
        self.operand(node, slot)?.register()
    }

    pub fn operands(&self, node: Node) -> OperandList {
        self.world.operands(self.index[node].entity).collect()
    }

    #[inline]
    pub fn class(&self, reg: VirtualReg) -> RegClass {
        self.index.value(reg).class
    }

    /// The uses of a register outside debug information.
    pub fn real_uses(&self, reg: VirtualReg) -> impl Iterator<Item = Use> {
        self.index.uses(reg).filter(|found| !self.has(found.user, OpcodeFlags::DEBUG))
    }

    /// Whether `$vcc` holds a value just before an instruction. The pass itself only sets it for a branch.
    pub fn is_vcc_in_use(&mut self, node: Node) -> bool {
        let points = self.pending.vcc_points.get_or_insert_with(|| VCC.live_points(self.world, &self.index));
        points.get(node.index()).is_none_or(|is_live| *is_live)
    }

    pub fn new_register(&mut self, class: RegClass) -> VirtualReg {
        self.index.add_register(class);
        self.world.create_register(class)
    }

    pub fn new_block(&mut self, previous: BlockId) -> BlockId {
        self.index.add_block();
        self.world.create_block(Some(previous))
    }

    pub fn set_class(&mut self, reg: VirtualReg, class: RegClass) {
        self.index.value_mut(reg).class = class;
        self.world.set_class(reg, class);
    }

    pub fn set_operand(&mut self, node: Node, slot: usize, operand: impl Into<Operand>) {
        let operand = operand.into();
        self.index.update(node, slot, operand);
        self.world.set_operand(self.index[node].entity, slot, operand);
    }

    /// Has a register operand read all of `reg` instead, in the same role.
    pub fn redirect(&mut self, node: Node, slot: usize, reg: impl Into<Reg>) {
        let old = self.register(node, slot).expect("the operand is a register");
        let new = RegisterOperand { reg: reg.into(), sub: SubReg::NONE, ..old };
        self.set_operand(node, slot, new.without(RegisterFlags::KILL | RegisterFlags::UNDEF));
    }

    /// Has one use read the same part of another register.
    pub fn replace_use(&mut self, Use { user, slot }: Use, new: VirtualReg) {
        let old = self.register(user, slot).expect("a use is a register");
        self.set_operand(user, slot, RegisterOperand { reg: new.into(), ..old }.without(RegisterFlags::KILL));
    }

    /// Has all uses of `old` read `new`, and returns them.
    pub fn replace_uses(&mut self, old: VirtualReg, new: VirtualReg) -> SmallVec<[Use; 4]> {
        let uses: SmallVec<_> = self.index.uses(old).collect();
        self.clear_kills(new);
        uses.iter().for_each(|&found| self.replace_use(found, new));
        uses
    }

    /// To be called when a register comes to be read later than it was.
    pub fn clear_kills(&mut self, reg: VirtualReg) {
        if std::mem::take(&mut self.index.value_mut(reg).may_be_killed) {
            for Use { user, slot } in self.index.uses(reg).collect::<SmallVec<[_; 4]>>() {
                let register = self.register(user, slot).expect("a use is a register");
                self.set_operand(user, slot, register.without(RegisterFlags::KILL));
            }
        }
    }

    pub fn before(&self, node: Node) -> Place {
        let entry = &self.index[node];
        let trailer = self.world.component::<Annotations>(entry.entity).trailer;
        Place { block: entry.block, next: Some(node), trailer, flags: InstructionFlags::empty() }
    }

    pub fn after(&self, node: Node) -> Place {
        Place { next: self.index.next(node), ..self.before(node) }
    }

    /// Before the terminators of `block`, with the debug location of `origin`.
    pub fn before_terminators(&self, block: BlockId, origin: Node) -> Place {
        let tail = self.index.backwards(block);
        let tail = tail.take_while(|&node| self.has(node, OpcodeFlags::TERMINATOR | OpcodeFlags::DEBUG));
        let next = tail.filter(|&node| self.has(node, OpcodeFlags::TERMINATOR)).last();
        Place { block, next, ..self.before(origin) }
    }

    /// Where the value of an operand can be prepared: for a PHI, at the end of the block that it comes from.
    pub fn before_use(&mut self, Use { user, slot }: Use) -> Place {
        let from = self.is(user, Opcode::PHI).then(|| self.operand(user, slot + 1)?.block()).flatten();
        let Some(from) = from else { return self.before(user) };
        let definition = self.index.reg(user, slot).and_then(|reg| self.index.definition(reg));
        if definition
            .is_some_and(|node| self.index[node].block == from && self.has(node, OpcodeFlags::TERMINATOR))
        {
            self.refuse(user, "an input that needs a copy is written by a terminator");
        }
        self.before_terminators(from, user)
    }

    /// Adds an instruction with these operands and its opcode's implicit ones.
    pub fn emit(&mut self, at: Place, opcode: Opcode, operands: impl IntoIterator<Item = Operand>) -> Node {
        let operands: OperandList =
            operands.into_iter().chain(implicit_operands(self.target, opcode)).collect();
        let annotations = Annotations { trailer: at.trailer, ..Annotations::default() };
        self.create(at, Instruction { opcode, flags: at.flags }, &operands, annotations)
    }

    /// Adds an instruction that writes a new register of `class`.
    pub fn emit_value(
        &mut self,
        at: Place,
        class: RegClass,
        opcode: Opcode,
        inputs: impl IntoIterator<Item = Operand>,
    ) -> VirtualReg {
        let result = self.new_register(class);
        self.emit(at, opcode, [write(result)].into_iter().chain(inputs));
        result
    }

    /// Replaces an instruction by one with exactly these operands, and the same flags and annotations.
    pub fn rewrite(&mut self, node: Node, opcode: Opcode, operands: &[Operand]) -> Node {
        let entity = self.index[node].entity;
        let instruction = Instruction { opcode, ..*self.world.component(entity) };
        let new = self.create(self.before(node), instruction, operands, *self.world.component(entity));
        self.erase(node);
        new
    }

    fn create(
        &mut self,
        at: Place,
        instruction: Instruction,
        operands: &[Operand],
        annotations: Annotations,
    ) -> Node {
        if let Some(next) = at.next {
            self.refuse_if_bundled(next, InstructionFlags::BUNDLED_WITH_PREVIOUS);
        }
        let entity = self.world.create_instruction(instruction, operands.iter().copied(), annotations);
        let node = self.index.add(entity, instruction.opcode, operands.iter().copied());
        self.index.place(node, at.block, at.next);
        node
    }

    pub fn erase(&mut self, node: Node) {
        self.refuse_if_bundled(
            node,
            InstructionFlags::BUNDLED_WITH_PREVIOUS | InstructionFlags::BUNDLED_WITH_NEXT,
        );
        self.index.erase(node);
        self.erased.push(self.index[node].entity);
    }

    pub fn flags(&self, node: Node) -> InstructionFlags {
        self.world.component::<Instruction>(self.index[node].entity).flags
    }

    fn refuse_if_bundled(&mut self, node: Node, links: InstructionFlags) {
        if self.flags(node).intersects(links) {
            self.refuse(node, "it is part of a bundle");
        }
    }

    /// Reports that an instruction cannot be lowered. The function then has no result.
    pub fn refuse(&mut self, node: Node, reason: &str) {
        self.report(Severity::Error, node, reason);
    }

    pub fn report(&mut self, severity: Severity, node: Node, reason: &str) {
        let position = self.world.position(self.index[node].entity);
        let message = format!("cannot fix the SGPR copies at this {}: {reason}", self.opcode(node).name());
        self.world.resource_mut::<Diagnostics>().report(severity, position, message);
    }
}
