//! Builds a function without any text, schedules it, and prints it as MIR.

use wavelift::Pipeline;
use wavelift::bevy_ecs::prelude::*;
use wavelift::components::target::{CallingConvention, KernelAttributes, Target, opcode, reg_class};
use wavelift::components::{Diagnostics, Operand, RegisterOperand, VirtualReg};
use wavelift::mir::write_function;
use wavelift::systems::edit::EditFunction;
use wavelift::systems::schedule::ScheduleOptions;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut world = World::new();
    let kernel = KernelAttributes {
        is_entry: true,
        calling_convention: CallingConvention::Kernel,
        ..Default::default()
    };
    world.begin_function("sum", Target::new("gfx942", "")?, kernel);
    let block = world.create_block(None);

    // `append` adds each opcode's implicit operands, such as `$exec`.
    let read = |reg: VirtualReg| Operand::from(RegisterOperand::read(reg));
    let write = |reg: VirtualReg| Operand::from(RegisterOperand::write(reg));
    let [one, two, sum] = [(); 3].map(|()| world.create_register(reg_class!("vgpr_32")));
    world.append(block, opcode!("V_MOV_B32_e32"), [write(one), Operand::Immediate(1)]);
    world.append(block, opcode!("V_MOV_B32_e32"), [write(two), Operand::Immediate(2)]);
    world.append(block, opcode!("V_ADD_U32_e32"), [write(sum), read(one), read(two)]);
    world.append(block, opcode!("S_ENDPGM"), [Operand::Immediate(0)]);

    Pipeline::schedule(ScheduleOptions::default()).run(&mut world);
    assert!(!world.resource::<Diagnostics>().has_failed());
    println!("---\n{}...", write_function(&world));
    Ok(())
}
