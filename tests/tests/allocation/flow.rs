//! Values through branches and loops, and the lists of live registers.

use crate::Case;

/// `%p` is `%a` on one path and `%b` on the other.
fn diamond() -> Case {
    Case::new(
        "%a:vgpr_32 = make 1 | $vgpr1 = make 1
         %b:vgpr_32 = make 2 | $vgpr2 = make 2
         S_CMP_EQ_U32 %s, 0, implicit-def $scc
         S_CBRANCH_SCC1 %bb.2, implicit $scc
         bb.1:
                              | liveins: $vgpr0, $vgpr1
         %p:vgpr_32 = COPY %a | $vgpr2 = COPY $vgpr0
                              | $vgpr0 = COPY $vgpr1
                              | $vgpr1 = COPY $vgpr2
         S_BRANCH %bb.3
         bb.2:
                              | liveins: $vgpr2, $vgpr0
         %p:vgpr_32 = COPY %b | spill $vgpr0 1
                              | $vgpr0 = COPY $vgpr2
                              | $vgpr1 = reload 1
         bb.3:
                              | liveins: $vgpr1, $vgpr0
         keep %p              | keep $vgpr0
         keep %v              | keep $vgpr1",
    )
}

#[test]
fn every_path_brings_its_value() {
    diamond().is_accepted().but("$vgpr0 = COPY $vgpr2", "").is_refused("should hold the result of `%b =");
    diamond().but("$vgpr1 = COPY $vgpr2", "").is_refused("holds the result of `%a =");
    diamond().but("keep $vgpr1", "$vgpr1 = reload 1\nkeep $vgpr1").is_refused("holds an undefined value");
}

#[test]
fn each_block_lists_what_is_live() {
    diamond()
        .but("liveins: $vgpr1, $vgpr0", "liveins: $vgpr1")
        .is_refused("reads $vgpr0, which bb.3 does not list");
    diamond()
        .but("liveins: $vgpr2, $vgpr0", "liveins: $vgpr0")
        .is_refused("reads $vgpr0, which bb.2 does not list");
    diamond().but("$vgpr0, $sgpr0", "$sgpr0").is_refused("which bb.0 does not list");
    diamond().but("$vgpr0, $sgpr0", "$vgpr0").is_refused("bb.0 no longer lists $sgpr0");
    diamond().but("liveins: $vgpr1, $vgpr0", "liveins: $vgpr0_vgpr1").is_accepted();
}

#[test]
fn a_value_need_not_be_live_on_a_path_that_does_not_define_it() {
    let case = Case::new(
        "undef %a.sub0:vreg_64_align2 = make 1 | $vgpr2 = make 1
         S_CBRANCH_SCC1 %bb.2, implicit undef $scc
         bb.1:
         | liveins: $vgpr2
         S_BRANCH %bb.3
         bb.2:
         | liveins: $vgpr2, $vgpr0
         %a.sub1:vreg_64_align2 = COPY %v | $vgpr3 = COPY $vgpr0
         bb.3:
         | liveins: $vgpr2, $vgpr3
         keep %a | keep $vgpr2_vgpr3",
    );
    case.is_accepted().but("liveins: $vgpr2\n", "").is_refused("which bb.1 does not list");
}

#[test]
fn iterations_are_not_confused() {
    let case = Case::new(
        "%i:vgpr_32 = mov 0 | $vgpr1 = mov 0
         %j:vgpr_32 = mov 0 | spill $vgpr1 1
         bb.1:
                            | liveins: $vgpr0, $vgpr1
                            | $vgpr2 = reload 1
         keep %j            | keep $vgpr2
         %j:vgpr_32 = COPY %i | spill $vgpr1 1
         %i:vgpr_32 = V_NOT_B32_e32 %i, implicit $exec | $vgpr1 = V_NOT_B32_e32 $vgpr1, implicit $exec
         keep %v            | keep $vgpr0
         S_CBRANCH_SCC1 %bb.1, implicit undef $scc
         bb.2:",
    );
    case.is_accepted().but("keep $vgpr0", "keep $vgpr0\nspill $vgpr1 1").is_refused("reads $vgpr2");
    case.but("$vgpr2 = reload 1", "$vgpr2 = mov 0").is_refused("reads $vgpr2");
    case.but("keep $vgpr0", "keep $vgpr0\n$vgpr0 = mov 0").is_refused("reads $vgpr0");
    case.but("bb.2:", "$vgpr5 = mov 0\nbb.2:").is_refused("stands after a terminator");
}
