//! Steers round a fault of LLVM 22 that loses a value of `$scc`.
//!
//! Just before emission, LLVM deletes `$vcc = S_AND $exec, $vcc` between a vector comparison and a branch,
//! without asking whether the `$scc` that it sets is read. It only does so if the comparison wrote `$vcc`,
//! so such a comparison gets a class without that register.

use ahash::{AHashMap, AHashSet};
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, PhysReg, RegClass, opcode, reg_class};
use wavelift_components::{
    Instruction, Operand, ReadFunction, Reg, RegisterFlags, RegisterOperand, VirtualReg,
};

use crate::edit::EditFunction;

const MASK_ANDS: [Opcode; 2] = [opcode!("S_AND_B32"), opcode!("S_AND_B64")];
const WITHOUT_VCC: [RegClass; 2] = [reg_class!("sgpr_32"), reg_class!("sgpr_64")];

/// The registers that [`keep_live_scc`] has given a new class. LLVM's own scheduler needs them no less.
#[derive(Resource, Clone, Debug, Default)]
pub struct KeptOutOfVcc(pub Vec<(VirtualReg, RegClass)>);

/// Keeps a branch's condition out of `$vcc` until its `S_AND` with `$exec`, if the `$scc` of that is read.
pub fn keep_live_scc(world: &mut World) {
    let mut instructions = world.query::<(Entity, &Instruction)>();
    let mut with_opcode = |wanted: &[Opcode]| {
        let found = instructions.iter(world).filter(|(_, instruction)| wanted.contains(&instruction.opcode));
        found.map(|(entity, _)| entity).collect::<Vec<_>>()
    };
    let ands = with_opcode(&MASK_ANDS);
    let masked: Vec<_> = ands.into_iter().filter_map(|and| masked_with_live_scc(world, and)).collect();
    let mut kept = Vec::new();
    if !masked.is_empty() {
        let copies = Copies::of(world, &with_opcode(&[Opcode::COPY]));
        let conditions = copies.sources_of([PhysReg::VCC.into(), PhysReg::VCC_LO.into()]);
        let compared = masked.iter().filter(|(result, _)| conditions.contains(result)).map(|&(_, mask)| mask);
        for reg in copies.sources_of(compared) {
            let Reg::Virtual(reg) = reg else { continue };
            let class = world.class_of(reg);
            let narrowed = WITHOUT_VCC.iter().find_map(|plain| plain.common_subclass(class));
            kept.extend(narrowed.filter(|&narrowed| narrowed != class).map(|narrowed| (reg, narrowed)));
        }
        kept.sort_unstable_by_key(|&(reg, _)| reg);
    }
    kept.iter().for_each(|&(reg, class)| world.set_class(reg, class));
    world.insert_resource(KeptOutOfVcc(kept));
}

/// The result and the other source of an `S_AND` with `$exec` whose `$scc` is not dead.
fn masked_with_live_scc(world: &World, and: Entity) -> Option<(Reg, Reg)> {
    let registers: SmallVec<[RegisterOperand; 4]> =
        world.operands(and).filter_map(|it| it.register()).collect();
    let [result, first, second, scc, ..] = registers[..] else { return None };
    let is_exec = |source: RegisterOperand| source.reg == world.target().exec().into();
    let mask = if is_exec(first) { second } else { is_exec(second).then_some(first)? };
    (!scc.flags.contains(RegisterFlags::DEAD)).then_some((result.reg, mask.reg))
}

/// For each register, those that are copied to it. LLVM may forward any such copy after allocation.
struct Copies(AHashMap<Reg, SmallVec<[Reg; 2]>>);

impl Copies {
    fn of(world: &World, copies: &[Entity]) -> Self {
        let mut sources: AHashMap<Reg, SmallVec<_>> = AHashMap::new();
        for &copy in copies {
            let register = |slot| world.operand(copy, slot).as_ref().and_then(Operand::register);
            if let (Some(result), Some(source)) = (register(0), register(1)) {
                sources.entry(result.reg).or_default().push(source.reg);
            }
        }
        Self(sources)
    }

    /// These registers, and all that reach them by copies.
    fn sources_of(&self, registers: impl IntoIterator<Item = Reg>) -> AHashSet<Reg> {
        let (mut open, mut found) = (Vec::from_iter(registers), AHashSet::new());
        while let Some(reg) = open.pop() {
            if found.insert(reg) {
                open.extend(self.0.get(&reg).into_iter().flatten());
            }
        }
        found
    }
}
