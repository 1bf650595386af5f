//! Gathering instruction and operand entities into codes.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use wavelift_components::target::{LaneMask, Opcode, OpcodeFlags, PhysReg, RegClass, Target};
use wavelift_components::{
    Annotations, File, Instruction, LaneUse, MemoryFacts, Operand, Operands, Reg, RegisterFlags,
    RegisterOperand, Registers, VirtualReg, VirtualRegister,
};

use super::{
    Address, LocalReg, LocalRegister, Node, NodeId, PhysicalReference, Reference, RegionCode, Traits,
};
use crate::lists::Lists;

#[derive(SystemParam)]
pub(super) struct Code<'w, 's> {
    instructions: Query<'w, 's, (&'static Instruction, &'static Operands, &'static Annotations)>,
    operands: Query<'w, 's, &'static Operand>,
    registers: Query<'w, 's, &'static VirtualRegister>,
    register_list: Res<'w, Registers>,
    memory: Res<'w, MemoryFacts>,
    target: Res<'w, Target>,
}

pub(super) struct Gatherer<'a, 'w, 's> {
    code: &'a Code<'w, 's>,
    classes: Vec<RegClass>,
    /// Each register's index in the last code that named it.
    locals: Vec<LocalReg>,
    /// The operands of the instruction in hand.
    operands: Vec<Operand>,
}

impl<'a, 'w, 's> Gatherer<'a, 'w, 's> {
    pub fn new(code: &'a Code<'w, 's>) -> Self {
        let mut classes = vec![RegClass(0); code.register_list.count()];
        for register in &code.registers {
            classes[register.id.index()] = register.class;
        }
        Self { code, locals: vec![LocalReg::default(); classes.len()], classes, operands: Vec::new() }
    }

    /// The regions that `body` falls into, each with its length. There is at least one.
    pub fn gather_all(&mut self, mut body: &[Entity]) -> Vec<(RegionCode, usize)> {
        let mut parts = Vec::with_capacity(1);
        while parts.is_empty() || !body.is_empty() {
            // Only a first part reserves room, or a block of many regions would take quadratic memory.
            let (code, length) = self.gather(body, if parts.is_empty() { body.len() } else { 0 });
            parts.push((code, length));
            body = &body[length..];
        }
        parts
    }

    /// Gathers the region that `body` starts with, and says how long it is.
    fn gather(&mut self, body: &[Entity], capacity: usize) -> (RegionCode, usize) {
        let mut code = RegionCode {
            nodes: Vec::with_capacity(capacity),
            references: Lists::with_capacity(capacity, 3 * capacity),
            physical: Lists::with_capacity(capacity, 0),
            registers: Vec::with_capacity(capacity),
            ..RegionCode::default()
        };
        let mut length = 0;
        for &entity in body {
            let (&instruction, operands, annotations) =
                self.code.instructions.get(entity).expect("a body holds instructions");
            if instruction.opcode.flags().contains(OpcodeFlags::DEBUG) {
                code.debug.push((code.nodes.len() as u32, entity));
            } else {
                self.operands.clear();
                let operand =
                    |&entity| *self.code.operands.get(entity).expect("an instruction holds operands");
                self.operands.extend(operands.0.iter().map(operand));
                let accesses = &self.code.memory[annotations.accesses];
                let traits = Traits::of(instruction, &self.operands, accesses) | exec_traits(&self.operands);
                if code.traits.contains(Traits::PINNED) && !traits.contains(Traits::PINNED) {
                    break;
                }
                self.add(
                    &mut code,
                    Node { entity, opcode: instruction.opcode, traits, accesses: annotations.accesses },
                );
            }
            length += 1;
        }
        if code.traits.contains(Traits::IGLP_HINT) {
            code.movable = 0;
        }
        (code, length)
    }

    fn add(&mut self, code: &mut RegionCode, mut node: Node) {
        let operands = std::mem::take(&mut self.operands);
        for is_def in [false, true] {
            for (operand, index) in operands.iter().zip(0..=u16::MAX) {
                match *operand {
                    Operand::Register(register) if register.is_def() != is_def => {}
                    Operand::Register(register) if !is_def && node.opcode == Opcode::PHI => {
                        let block = operands.get(index as usize + 1).and_then(Operand::block);
                        let input = block.zip(register.virtual_reg()).filter(|_| register.reads_value());
                        code.phi_inputs
                            .extend(input.map(|(block, reg)| (block, reg, self.lanes(reg, register))));
                    }
                    Operand::Register(register) if is_def || register.reads_value() => {
                        node.traits |= self.add_reference(code, register, index);
                    }
                    Operand::RegisterMask(..) => node.traits |= Traits::CLOBBERS,
                    _ => {}
                }
            }
        }
        if node.traits.intersects(Traits::LOAD | Traits::STORE | Traits::INVARIANT_LOAD) {
            let id = NodeId::new(code.nodes.len());
            code.addresses.extend(Address::of(*self.code.target, id, node.opcode, &operands));
        }
        self.operands = operands;
        code.references.close();
        code.physical.close();
        code.movable += usize::from(!node.traits.contains(Traits::PINNED));
        code.traits |= node.traits;
        code.nodes.push(node);
    }

    #[inline]
    fn lanes(&self, reg: VirtualReg, operand: RegisterOperand) -> LaneMask {
        let all = self.classes[reg.index()].lanes();
        // A sub-register that the class lacks is taken for the whole, which keeps every order it could need.
        if operand.sub.is_none() || !all.overlaps(operand.sub.lanes()) {
            all
        } else {
            operand.sub.lanes() & all
        }
    }

    #[inline]
    fn add_reference(&mut self, code: &mut RegionCode, register: RegisterOperand, operand: u16) -> Traits {
        let flags = register.flags;
        let reg = match register.reg {
            Reg::Virtual(reg) => reg,
            Reg::Physical(reg) if reg == PhysReg::NONE || is_exec(reg) || reg.is_constant() => {
                return Traits::empty();
            }
            Reg::Physical(reg) => {
                code.physical.push(PhysicalReference { reg, operand, flags });
                return if flags.contains(RegisterFlags::KILL) {
                    Traits::KILLS_PHYSICAL
                } else {
                    Traits::empty()
                };
            }
        };
        let (local, lanes) = (self.local(code, reg), self.lanes(reg, register));
        let LocalRegister { usage, lanes: all, .. } = &mut code.registers[local.index()];
        if !register.is_def() {
            usage.exposed |= lanes & !usage.cleared;
        } else if register.is_undef()
            && !code.references.open().iter().any(|other| other.is_def() && other.local == local)
        {
            (usage.cleared, usage.written) = (*all, lanes);
        } else {
            usage.cleared |= lanes;
            usage.written |= lanes;
        }
        code.references.push(Reference { lanes, local, operand, flags });
        if register.is_def() && !register.sub.is_none() { Traits::PARTIAL_DEF } else { Traits::empty() }
    }

    #[inline]
    fn local(&mut self, code: &mut RegionCode, reg: VirtualReg) -> LocalReg {
        let local = &mut self.locals[reg.index()];
        if code.registers.get(local.index()).is_none_or(|known| known.reg != reg) {
            let class = self.classes[reg.index()];
            *local = LocalReg::new(code.registers.len());
            code.registers.push(LocalRegister {
                reg,
                file: File::of(class),
                lanes: class.lanes(),
                usage: LaneUse::default(),
            });
        }
        *local
    }
}

fn is_exec(reg: PhysReg) -> bool {
    matches!(reg, PhysReg::EXEC | PhysReg::EXEC_LO | PhysReg::EXEC_HI)
}

fn exec_traits(operands: &[Operand]) -> Traits {
    let uses = operands
        .iter()
        .filter_map(Operand::register)
        .filter(|register| register.physical_reg().is_some_and(is_exec));
    let traits = |exec: RegisterOperand| match (exec.is_def(), exec.is_implicit()) {
        (true, _) => Traits::WRITES_EXEC | Traits::PINNED,
        (false, true) => Traits::READS_EXEC,
        (false, false) => Traits::READS_EXEC | Traits::READS_EXEC_AS_DATA,
    };
    uses.map(traits).collect()
}
