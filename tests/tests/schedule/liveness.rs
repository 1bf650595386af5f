//! Liveness by lane, and the pressure that follows from it.

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::{Operand, RegisterFlags};
use wavelift::systems::pressure::{live_before, max_pressure, pressure_at_instructions};
use wavelift_tests::mir::kernel;

use crate::{analysed, find};

/// The VGPRs that are live before each instruction.
fn vgprs(body: &str) -> Vec<u32> {
    pressure_at_instructions(&analysed("gfx1100", &kernel("", body)))
        .iter()
        .map(|row| row.before.vgpr)
        .collect()
}

#[test]
fn lanes_live_and_die_on_their_own() {
    let body = "bb.0:\n%0:vreg_96 = IMPLICIT_DEF\nS_NOP 0, implicit %0.sub0\nbb.1:\nS_NOP 0, implicit %0.sub1\nS_ENDPGM 0, implicit %0.sub2";
    assert_eq!(vgprs(body), [0, 3, 2, 1]);
}

#[test]
fn lanes_that_were_never_written_are_not_live() {
    let body = "bb.0:\nundef %0.sub1:vreg_128 = IMPLICIT_DEF\nbb.1:\nS_NOP 0\nbb.2:\nS_ENDPGM 0, implicit %0";
    assert_eq!(vgprs(body), [0, 1, 1]);
}

#[test]
fn two_halves_take_one_register() {
    let body = "bb.0:\nundef %0.lo16:vgpr_32 = IMPLICIT_DEF\n%0.hi16 = IMPLICIT_DEF\nS_NOP 0, implicit %0.lo16\nS_ENDPGM 0, implicit %0.hi16";
    assert_eq!(vgprs(body), [0, 1, 1, 1]);
}

#[test]
fn a_value_read_in_a_loop_lives_all_around_it() {
    let body = "bb.0:\n%0:vgpr_32 = IMPLICIT_DEF\nbb.1:\nS_NOP 0, implicit %0\nS_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.2:\nS_ENDPGM 0";
    assert_eq!(vgprs(body), [0, 1, 1, 0]);
}

#[test]
fn a_phi_reads_at_the_end_of_the_block_that_its_input_comes_from() {
    let body = "bb.0:\n%0:vgpr_32 = IMPLICIT_DEF\nS_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.1:\n%1:vgpr_32 = IMPLICIT_DEF\nS_NOP 0
        bb.2:\n%2:vgpr_32 = PHI %0, %bb.0, %1, %bb.1\nS_ENDPGM 0, implicit %2";
    assert_eq!(vgprs(body), [0, 1, 0, 1, 0, 1]);
}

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
