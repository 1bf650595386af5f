//! Printing instructions and block headers from their components.

use std::fmt::Write;

use bevy_ecs::prelude::*;
use wavelift_components::target::{LaneMask, Opcode, PhysReg, SubReg, Target};
use wavelift_components::{
    Annotations, Block, BlockId, Instruction, Operand, PhysicalLiveIns, ReadFunction, Reg, RegisterFlags,
    RegisterName, RegisterOperand, Text, VirtualReg,
};

use super::hand_off::relaxation;
use super::read::Document;
use super::spelling::{INSTRUCTION_FLAGS, REGISTER_FLAGS, REGISTER_ROLES};

/// An instruction as one line of MIR, without indentation or bundle braces.
pub fn print_instruction(world: &World, instruction: Entity) -> String {
    let mut out = String::new();
    let operands: Vec<_> = world.operands(instruction).collect();
    Printer::new(world).instruction(
        &mut out,
        *world.component(instruction),
        &operands,
        world.component(instruction),
    );
    out
}

/// A virtual register as MIR names it, such as `%12`.
pub fn print_register(world: &World, reg: VirtualReg) -> String {
    let mut out = String::new();
    Printer::new(world).register_name(&mut out, reg);
    out
}

pub(super) struct Printer<'w> {
    world: &'w World,
    text: &'w Text,
    document: Option<&'w Document>,
    target: Target,
    restated: &'w [bool],
}

fn push_number(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

impl<'w> Printer<'w> {
    pub fn new(world: &'w World) -> Self {
        Self {
            world,
            text: world.resource(),
            document: world.get_resource(),
            target: world.target(),
            restated: &[],
        }
    }

    /// Also states the class on reads of the registers marked.
    pub fn restating(self, restated: &'w [bool]) -> Self {
        Self { restated, ..self }
    }

    pub fn instruction(
        &self,
        out: &mut String,
        Instruction { opcode, flags }: Instruction,
        operands: &[Operand],
        annotations: &Annotations,
    ) {
        let is_result =
            |operand: &Operand| operand.register().is_some_and(|reg| reg.is_def() && !reg.is_implicit());
        let mut operands = operands.iter().copied().peekable();
        let mut separator = "";
        while let Some(Operand::Register(result)) = operands.next_if(is_result) {
            out.push_str(std::mem::replace(&mut separator, ", "));
            self.register(out, opcode, result, true);
        }
        if !separator.is_empty() {
            out.push_str(" = ");
        }
        for (name, _) in INSTRUCTION_FLAGS.iter().filter(|(_, flag)| flags.contains(*flag)) {
            out.extend([name, " "]);
        }
        match operands.next_if(|_| opcode.is_unknown()) {
            Some(name) => self.operand(out, opcode, name),
            None => out.push_str(opcode.name()),
        }
        separator = " ";
        for operand in operands {
            out.push_str(std::mem::replace(&mut separator, ", "));
            self.operand(out, opcode, operand);
        }
        let trailer = &self.text[annotations.trailer];
        let (before, after) = relaxation(self.target.release(), trailer).unwrap_or((trailer, ""));
        for part in [before, after].into_iter().filter(|part| !part.is_empty()) {
            out.extend([std::mem::replace(&mut separator, ", "), part]);
        }
        if !annotations.memory.is_empty() {
            out.extend([" :: ", &self.text[annotations.memory]]);
        }
    }

    fn operand(&self, out: &mut String, opcode: Opcode, operand: Operand) {
        match operand {
            Operand::Register(register) => self.register(out, opcode, register, false),
            Operand::Immediate(value) => push_number(out, value),
            Operand::Block(block) => self.block_reference(out, block),
            Operand::SubRegIndex(sub) => out.extend(["%subreg.", sub.name()]),
            Operand::FrameIndex(text)
            | Operand::Symbol(text)
            | Operand::RegisterMask(_, text)
            | Operand::Other(text) => {
                out.push_str(&self.text[text]);
            }
        }
    }

    fn register(&self, out: &mut String, opcode: Opcode, operand: RegisterOperand, is_result: bool) {
        let role = operand.flags & (RegisterFlags::IMPLICIT | RegisterFlags::DEF);
        let roles = REGISTER_ROLES.iter().filter(|(_, flags)| *flags == role && !is_result);
        for (name, _) in roles.chain(REGISTER_FLAGS.iter().filter(|(_, flag)| operand.flags.contains(*flag)))
        {
            out.extend([name, " "]);
        }
        match operand.reg {
            Reg::Physical(reg) => {
                // llc reads an implicit operand only as `$vcc`, and narrows it itself.
                let is_narrowed = reg == PhysReg::VCC_LO
                    && self.target.wave_size() == 32
                    && operand.is_implicit()
                    && !matches!(opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR);
                out.extend(["$", if is_narrowed { PhysReg::VCC } else { reg }.name()]);
            }
            Reg::Virtual(reg) => self.register_name(out, reg),
        }
        if operand.sub != SubReg::NONE {
            out.extend([".", operand.sub.name()]);
        }
        if let Reg::Virtual(reg) = operand.reg {
            let register = self.world.register(reg);
            let declaration = self.document.and_then(|document| document.declarations.get(reg.index()));
            if operand.is_def()
                || operand.is_undef()
                || self.restated.get(reg.index()) == Some(&true)
                || declaration.is_some_and(|declared| declared.is_fragile)
            {
                out.extend([":", register.class.name()]);
            }
            if operand.tied_to.is_none() {
                out.push_str(&self.text[register.low_level_type]);
            }
        }
        if let Some(def) = operand.tied_to {
            let _ = write!(out, "(tied-def {def})");
        }
    }

    fn register_name(&self, out: &mut String, reg: VirtualReg) {
        out.push('%');
        match self.world.register(reg).name {
            RegisterName::Number(number) => push_number(out, number),
            RegisterName::Named(name) => out.push_str(&self.text[name]),
        }
    }

    fn block_reference(&self, out: &mut String, block: BlockId) {
        out.push_str("%bb.");
        push_number(out, self.world.block_number(block));
    }

    /// The lines that stand before a block's instructions.
    pub fn header(&self, out: &mut String, block: BlockId, indent: &str) {
        let entity = self.world.block_entity(block);
        let Block { number, label, .. } = *self.world.component(entity);
        // The list is written even when empty, or llc would infer one.
        let _ = write!(out, "{indent}bb.{number}{}:\n{indent}  successors:", &self.text[label]);
        for (index, successor) in self.world.successors(block).iter().enumerate() {
            out.push_str(if index == 0 { " " } else { ", " });
            self.block_reference(out, successor.block);
            if let Some(weight) = successor.weight {
                let _ = write!(out, "({weight:#010x})");
            }
        }
        for (index, (reg, lanes)) in self.world.component::<PhysicalLiveIns>(entity).0.iter().enumerate() {
            let _ = if index == 0 { write!(out, "\n{indent}  liveins: ") } else { write!(out, ", ") };
            out.extend(["$", reg.name()]);
            if *lanes != LaneMask::ALL {
                let _ = write!(out, ":{:#018x}", lanes.0);
            }
        }
        out.push('\n');
    }
}
