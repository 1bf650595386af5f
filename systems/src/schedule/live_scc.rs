//! Steers round a fault of LLVM 22 that loses a value of `$scc`.
//!
//! Just before emission, LLVM deletes `$vcc = S_AND $exec, $vcc` between a vector comparison and a branch,
//! without asking whether the `$scc` that it sets is read. It only does so if the comparison wrote `$vcc`,
//! so such a comparison gets a class without that register.

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Opcode, PhysReg, RegClass, opcode, reg_class};
use wavelift_components::{InstructionId, ReadFunction, Reg, RegisterFlags, RegisterOperand, VirtualReg};

use crate::edit::{Editor, notice_edits};
use crate::uses::{DefUse, Named};

const MASK_ANDS: [Opcode; 2] = [opcode!("S_AND_B32"), opcode!("S_AND_B64")];
const WITHOUT_VCC: [RegClass; 2] = [reg_class!("sgpr_32"), reg_class!("sgpr_64")];

/// The registers that [`keep_live_scc`] has given a new class. LLVM's own scheduler needs them no less.
#[derive(Resource, Clone, Debug, Default)]
pub struct KeptOutOfVcc(pub Vec<(VirtualReg, RegClass)>);

/// Keeps a branch's condition out of `$vcc` until its `S_AND` with `$exec`, if the `$scc` of that is read.
pub fn keep_live_scc(world: &mut World) {
    notice_edits(world);
    let exec = world.target().exec();
    let mut editor = Editor::new(world);
    let uses = editor.index();
    let live_writes =
        uses.definitions(PhysReg::SCC).filter(|def| !def.operand.flags.contains(RegisterFlags::DEAD));
    let masked: Vec<_> = live_writes.filter_map(|def| masking(uses, def.instruction, exec)).collect();
    let mut kept = Vec::new();
    if !masked.is_empty() {
        let conditions = copied_to(uses, [PhysReg::VCC.into(), PhysReg::VCC_LO.into()]);
        let compared = masked.iter().filter(|(result, _)| conditions.contains(result)).map(|&(_, mask)| mask);
        for reg in copied_to(uses, compared) {
            let Reg::Virtual(reg) = reg else { continue };
            let class = uses.class(reg);
            let narrowed = WITHOUT_VCC.iter().find_map(|plain| plain.common_subclass(class));
            kept.extend(narrowed.filter(|&narrowed| narrowed != class).map(|narrowed| (reg, narrowed)));
        }
        kept.sort_unstable_by_key(|&(reg, _)| reg);
    }
    kept.iter().for_each(|&(reg, class)| editor.set_class(reg, class));
    drop(editor);
    world.insert_resource(KeptOutOfVcc(kept));
}

/// The result and the other source of an instruction, if it is an `S_AND` with `$exec`.
fn masking(uses: &DefUse, and: InstructionId, exec: PhysReg) -> Option<(Reg, Reg)> {
    if !MASK_ANDS.contains(&uses.opcode(and)) {
        return None;
    }
    let registers: SmallVec<[RegisterOperand; 4]> = uses.operands(and).filter_map(Named::register).collect();
    let [result, first, second, _scc, ..] = registers[..] else { return None };
    let is_exec = |source: RegisterOperand| source.reg == exec.into();
    let mask = if is_exec(first) { second } else { is_exec(second).then_some(first)? };
    Some((result.reg, mask.reg))
}

/// These registers, and all that reach them by copies. LLVM may forward any such copy after allocation.
fn copied_to(uses: &DefUse, registers: impl IntoIterator<Item = Reg>) -> AHashSet<Reg> {
    let (mut open, mut found) = (Vec::from_iter(registers), AHashSet::new());
    while let Some(reg) = open.pop() {
        if found.insert(reg) {
            let copies = uses
                .definitions(reg)
                .filter(|def| def.index == 0 && uses.opcode(def.instruction) == Opcode::COPY);
            open.extend(copies.filter_map(|copy| Some(uses.operand(copy.instruction, 1)?.register()?.reg)));
        }
    }
    found
}
