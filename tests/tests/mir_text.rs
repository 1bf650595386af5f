//! Reading and writing the rarer forms of MIR, and the errors for what cannot be read.

use bevy_ecs::prelude::*;
use wavelift::Pipeline;
use wavelift::components::target::reg_class;
use wavelift::components::{BlockId, Instruction, ReadFunction, VirtualReg};
use wavelift::mir::write_function;
use wavelift::systems::edit::EditFunction;
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, kernel, load, optimise, options, try_optimise};

/// Flow and block style, named and sparse registers, comments, a bundle and inline assembly.
const TYPED: &str = r#"# Typed by hand.
name: typed
registers: [ { id: 7, class: vgpr_32 } ]
liveins:
- { reg: '$vgpr0' }
body: |
   ; A comment before the first block.
   bb.3:
       liveins: $vgpr0
     %7 = COPY $vgpr0 ; the argument
     %far = V_MOV_B32_e32 -1, implicit $exec
     %900000:sreg_64 = S_MOV_B64 18446744073709551615
     S_CBRANCH_SCC1 %bb.1, implicit undef $scc

   bb.9:
     BUNDLE implicit-def $vgpr1, implicit %7, implicit $exec {
       $vgpr1 = V_NOT_B32_e32 %7, implicit $exec
       S_NOP 0, implicit internal $vgpr1
     }
   bb.1:
     INLINEASM &"; not a comment, {nor a bundle}", 1 /* sideeffect attdialect */
     S_ENDPGM 0, implicit %far:vgpr_32, implicit %900000
"#;

fn touch_all(mut instructions: Query<&mut Instruction>) {
    instructions.iter_mut().for_each(|mut instruction| instruction.set_changed());
}

#[test]
fn untouched_text_is_copied_with_its_comments() {
    assert_eq!(optimise(Pipeline::none(), "gfx900", TYPED), TYPED);
}

#[test]
#[ignore = "needs LLVM 22"]
fn printed_text_means_the_same_to_llc() {
    let normal_form =
        |mir: &str| llvm::run_pass("gfx900", "", "none", mir).unwrap_or_else(|error| panic!("{error}"));
    let printed = optimise(Pipeline::none().then("touch", touch_all), "gfx900", TYPED);
    compare(&normal_form(TYPED), &normal_form(&printed)).unwrap_or_else(|difference| panic!("{difference}"));
}

#[test]
fn successors_are_inferred_from_branches_and_falling_through() {
    let world = load("gfx900", TYPED);
    let successors =
        |block| world.successors(BlockId(block)).iter().map(|edge| edge.block.0).collect::<Vec<_>>();
    assert_eq!([0, 1, 2].map(successors), [vec![2, 1], vec![2], vec![]]);
}

#[test]
fn a_class_survives_the_loss_of_the_line_that_gave_it_and_follows_a_change() {
    let body = "bb.0:\n%0:vgpr_32 = IMPLICIT_DEF\nS_ENDPGM 0, implicit undef %0";
    let mut world = load("gfx900", &kernel("", body));
    let definition = world.instructions().next().expect("the kernel has instructions");
    world.remove(definition);
    assert!(write_function(&world).contains("implicit undef %0:vgpr_32"));

    let mut world = load("gfx900", TYPED);
    world.set_class(VirtualReg(0), reg_class!("av_32"));
    assert!(write_function(&world).contains("{ id: 7, class: av_32 }"));
}

#[test]
fn a_wave_of_32_is_read_with_either_name_of_vcc_and_written_as_llc_reads_it() {
    let select = |vcc| {
        kernel(
            "",
            &format!(
                "bb.0:\n%0:vgpr_32 = V_CNDMASK_B32_e32 0, undef %0, implicit undef {vcc}, implicit $exec"
            ),
        )
    };
    for vcc in ["$vcc", "$vcc_lo"] {
        assert!(
            optimise(Pipeline::none(), "gfx1100", &select(vcc))
                .contains("implicit undef $vcc, implicit $exec")
        );
    }
}

#[test]
fn errors_name_their_line_column_and_cause() {
    let other_version = "LLVM version other than 19 to 24";
    let cases = [
        ("%0:vgpr_33 = IMPLICIT_DEF", "11:6: unknown register class `vgpr_33`", other_version),
        ("S_NOP 0, implicit $vgpr9999", "11:22: unknown register `vgpr9999`", other_version),
        ("%0 = IMPLICIT_DEF", "11:3: the register has no class", ""),
        ("BUNDLE {", "11:10: the bundle is not closed", ""),
    ];
    for (line, start, part) in cases {
        let mir = kernel("", &format!("bb.0:\n{line}"));
        let error = try_optimise(Pipeline::none(), options("gfx900"), &mir).expect_err(line);
        assert!(error.starts_with(start) && error.contains(part), "{error}");
    }
    let error =
        try_optimise(Pipeline::none(), options("gfx900"), &kernel(r#""target-cpu"="gfx9999""#, "bb.0:"));
    assert!(
        error.as_ref().is_err_and(|error| error.starts_with("2:") && error.contains("unknown GPU")),
        "{error:?}"
    );
}
