//! Liveness by lane, and the pressure that follows from it.

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::{Operand, RegisterFlags};
use wavelift::systems::pressure::{live_before, max_pressure};
use wavelift_tests::mir::kernel;

use crate::{analysed, find};

#[test]
fn results_count_at_their_instruction_even_if_dead_and_early_ones_overlap_inputs() {
    let at = |result: &str| {
        let body = format!(
            "bb.0:\n%0:vreg_64 = IMPLICIT_DEF\nS_NOP 0, implicit-def {result} %1:vreg_96, implicit %0"
        );
        max_pressure(&analysed("gfx1100", &kernel("", &body))).vgpr
    };
    assert_eq!((at("dead"), at("early-clobber")), (3, 5));
}

#[test]
fn an_edit_by_a_users_system_is_noticed() {
    let make_reads_undefined = |mut operands: Query<&mut Operand>| {
        for mut operand in &mut operands {
            if let Some(read) = operand.register().filter(|register| !register.is_def()) {
                *operand = read.with(RegisterFlags::UNDEF).into();
            }
        }
    };
    let mut world = analysed(
        "gfx908",
        &kernel("", "bb.0:\n%0:vgpr_32 = IMPLICIT_DEF\nbb.1:\nS_NOP 0\nbb.2:\nS_ENDPGM 0, implicit %0"),
    );
    assert_eq!(live_before(&world, find(&world, "S_NOP").1).len(), 1);
    Pipeline::none().then("edit", make_reads_undefined).followed_by(Pipeline::pressure()).run(&mut world);
    assert_eq!(live_before(&world, find(&world, "S_NOP").1), []);
}
