//! A system of the user's own may edit the function between any two steps.

use bevy_ecs::prelude::*;
use wavelift::components::target::{Opcode, opcode, reg_class};
use wavelift::components::{Annotations, Operand, ReadFunction, RegisterOperand, VirtualReg};
use wavelift::systems::edit::{EditFunction, implicit_operands, notice_edits};
use wavelift::{Pipeline, StepSystem};
use wavelift_tests::interpreter::agree_on;
use wavelift_tests::mir::try_optimise;

use crate::support::{GFX900, no_illegal_copy, opcodes, uniform};

const BODY: &str = "%v:vgpr_32 = COPY $vgpr0
    %s:sreg_32 = COPY $sgpr1
    %c:sreg_32 = COPY %v
    S_CMP_LT_U32 %c, 9, implicit-def $scc
    %r:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc
    %out:vgpr_32 = COPY %r
    $vgpr0 = COPY %out
    S_ENDPGM 0, implicit $vgpr0";

/// The function after the pass with `edit` behind `step`. It must do what `meaning` does.
#[track_caller]
fn edited<M>(step: &str, edit: impl StepSystem<M>, meaning: &str) -> Vec<&'static str> {
    let pipeline = Pipeline::fix_sgpr_copies().insert_after(step, "edit", edit).unwrap();
    let text = try_optimise(pipeline, GFX900.options(), &GFX900.function("f", BODY)).unwrap();
    let (before, after) = (&GFX900.load(&GFX900.function("f", meaning))[0], &GFX900.load(&text)[0]);
    let agrees = [3, 20].into_iter().try_for_each(|value| agree_on(before, after, &uniform([value; 6])));
    agrees.and(no_illegal_copy(after)).unwrap_or_else(|error| panic!("after {step}: {error}\n{text}"));
    opcodes(after)
}

fn first(world: &World, opcode: Opcode) -> Entity {
    world.instructions().find(|&instruction| world.opcode(instruction) == opcode).unwrap()
}

#[test]
fn an_instruction_that_is_added_after_any_step_stays() {
    let add = |world: &mut World| {
        let nop = world.create_instruction(opcode!("S_NOP"), [Operand::Immediate(0)], Annotations::default());
        world.insert_before(first(world, opcode!("S_ENDPGM")), nop);
    };
    for step in Pipeline::fix_sgpr_copies().step_names() {
        assert!(
            edited(step, add, &BODY.replace("S_ENDPGM", "S_NOP 0\nS_ENDPGM"))
                .ends_with(&["S_NOP", "S_ENDPGM"]),
            "after {step}"
        );
    }
}

#[test]
fn a_new_reader_of_scc_gets_the_mask_of_its_moved_writer() {
    let select_again = |world: &mut World| {
        let (select, result) = (opcode!("S_CSELECT_B32"), world.create_register(reg_class!("sreg_32")));
        let explicit = [RegisterOperand::write(result).into(), Operand::Immediate(5), Operand::Immediate(6)];
        let operands = explicit.into_iter().chain(implicit_operands(world.target(), select));
        let new = world.create_instruction(select, operands, Annotations::default());
        let reader = world.instructions().nth(5).unwrap();
        world.insert_before(reader, new);
        world.set_operand(reader, 1, RegisterOperand::read(result));
    };
    for step in ["index-uses", "find-illegal-copies", "choose-lowerings"] {
        assert!(
            !edited(step, select_again, &BODY.replace("1, 2,", "5, 6,")).contains(&"S_CSELECT_B32"),
            "after {step}"
        );
    }
}

#[test]
fn a_copy_that_a_query_has_made_legal_is_left_alone() {
    fn read_the_scalar(mut operands: Query<&mut Operand>) {
        for mut operand in
            operands.iter_mut().filter(|operand| **operand == RegisterOperand::read(VirtualReg(0)).into())
        {
            *operand = RegisterOperand::read(VirtualReg(1)).into();
        }
    }
    for step in ["index-uses", "find-illegal-copies", "choose-lowerings"] {
        // The verifier runs after the step, and so must be told of the edit sooner than the pass.
        let opcodes = edited(step, (read_the_scalar, notice_edits), &BODY.replace("COPY %v", "COPY %s"));
        assert!(opcodes.contains(&"S_CMP_LT_U32"), "after {step}");

        let mut world = GFX900.load(&GFX900.function("f", BODY)).remove(0);
        Pipeline::fix_sgpr_copies().insert_after(step, "edit", read_the_scalar).unwrap().run(&mut world);
        assert_eq!(crate::support::opcodes(&world), opcodes, "after {step}");
    }
}
