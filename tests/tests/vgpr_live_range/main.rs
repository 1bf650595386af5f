//! The VGPR live-range pass: its rules, generated nests, and comparisons with LLVM's pass.

mod against_llc;
mod nests;
mod properties;
mod rules;
mod stages;

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::world::World;
use wavelift::components::target::Opcode;
use wavelift::components::{ReadFunction, RegisterName, RegisterOperand, Registers};

/// A virtual register's number in MIR.
fn number(world: &World, operand: RegisterOperand) -> Option<u32> {
    match world.register(operand.virtual_reg()?).name {
        RegisterName::Number(number) => Some(number),
        RegisterName::Named(_) => None,
    }
}

/// Each PHI that a pass added, as its block's place in the layout and the number of the register
/// that it continues.
fn splits(before: &World, after: &World) -> BTreeSet<(usize, u32)> {
    let first_new = before.resource::<Registers>().next_number;
    let mut phis = BTreeMap::new();
    for (place, &block) in after.blocks().iter().enumerate() {
        for phi in after.instructions_of(block).filter(|&entity| after.opcode(entity) == Opcode::PHI) {
            let registers = after.operands(phi).filter_map(|operand| operand.register());
            let mut numbers = registers.filter(|reg| !reg.is_undef()).filter_map(|reg| number(after, reg));
            if let Some(result) = numbers.next().filter(|&result| result >= first_new) {
                phis.insert(result, (place, numbers.next().expect("a new PHI has an input")));
            }
        }
    }
    let original = |input| std::iter::successors(Some(input), |reg| Some(phis.get(reg)?.1)).last();
    phis.values().map(|&(place, input)| (place, original(input).unwrap_or(input))).collect()
}
