//! Values within one block: through copies, constants, slots and calls.

use crate::Case;

#[test]
fn a_read_sees_the_last_write_of_its_register() {
    let case = Case::new(
        "%a:vgpr_32 = make 1 | $vgpr1 = make 1
         %b:vgpr_32 = make 2 | $vgpr2 = make 2
         keep %a | keep $vgpr1
         keep %v | keep $vgpr0",
    );
    case.is_accepted().but("$vgpr2", "$vgpr1").is_refused(
        "`S_NOP` in bb.0 reads $vgpr1, which should hold the result of `%a = V_BFREV_B32_e32` (line 19), but \
         holds the result of `%b = V_BFREV_B32_e32` (line 20)",
    );
    case.but("$vgpr2", "$vgpr0").is_refused("should hold what $vgpr0 held at the function's start");
    case.but("keep $vgpr1", "keep undef $vgpr1").is_refused("holds an undefined value");
}

#[test]
fn all_but_moves_stays_as_it_was() {
    let case = Case::new(
        "%a:vgpr_32 = make 1 | $vgpr1 = make 1
         %b:vgpr_32 = V_ADD_U32_e32 %s, %a, implicit $exec | $vgpr2 = V_ADD_U32_e32 %s, $vgpr1, implicit $exec
         %t:sreg_32 = S_MOV_B32 5",
    );
    case.is_accepted().but("make 1", "make 2").is_refused("has another operand 1");
    case.but("V_ADD", "V_SUB").is_refused("stands in the place of `%b = V_ADD_U32_e32`");
    case.but("e32 %s", "e32 %t").is_refused("has another operand 1");
    case.but("e32 %s", "e32 undef %s").is_refused("has another operand 1");
    case.but("S_ENDPGM 0", "").is_refused("`S_ENDPGM` in bb.0 is missing");
    case.but("S_ENDPGM 0", "S_ENDPGM 0\nS_ENDPGM 0").is_refused("is new");
    case.but("$vgpr2 =", "%b:vgpr_32 =").is_refused("still names the virtual register %b");
}

#[test]
fn copies_may_come_and_go_and_be_split() {
    let case = Case::new(
        "undef %a.sub0:vreg_64_align2 = make 1 | $vgpr2 = make 1
         %a.sub1:vreg_64_align2 = make 2       | $vgpr3 = make 2
         %b:areg_64_align2 = COPY %a           | $agpr1 = V_ACCVGPR_WRITE_B32_e64 $vgpr3, implicit $exec
                                               | $agpr0 = COPY $vgpr2
         %c:vreg_64_align2 = COPY %b           | $vgpr3_vgpr4 = COPY $agpr0_agpr1
                                               | $vgpr4_vgpr5 = COPY $vgpr3_vgpr4
         keep %c                               | keep $vgpr4_vgpr5
         keep %c.sub0                          | keep $vgpr2",
    );
    case.is_accepted().but("COPY $vgpr2", "COPY $vgpr3").is_refused("should hold the result of `%a.sub0 =");
    case.but("$agpr0 = COPY $vgpr2", "").is_refused("reads $vgpr4_vgpr5");
    case.but("$agpr0 = COPY $vgpr2", "$agpr0 = IMPLICIT_DEF").is_refused("holds an undefined value");
}

#[test]
fn the_parts_of_a_result_are_told_apart() {
    let case = Case::new(
        "%a:vreg_64_align2 = V_CVT_F64_U32_e32 %v, implicit $mode, implicit $exec | $vgpr2_vgpr3 = V_CVT_F64_U32_e32 $vgpr0, implicit $mode, implicit $exec
         keep %a.sub1 | keep $vgpr3",
    );
    case.is_accepted().but("keep $vgpr3", "keep $vgpr2").is_refused("another part of it");
}

#[test]
fn halves_are_followed_one_by_one() {
    let case = Case::new(
        "%a:vgpr_16 = V_NOT_B16_t16_e64 0, %v.hi16, 0, implicit $exec | $vgpr0_hi16 = V_NOT_B16_t16_e64 0, $vgpr0_hi16, 0, implicit $exec
         %b:vgpr_16 = V_MOV_B16_t16_e64 0, 7, 0, implicit $exec | $vgpr1 = mov 458752
         keep %v.lo16 | keep $vgpr0_lo16
         keep %a | keep $vgpr0_hi16
         keep %b | keep $vgpr1_hi16",
    )
    .on("gfx1100")
    .with_attributes(r#""target-features"="+real-true16,+wavefrontsize64""#);
    case.is_accepted().but("$vgpr0_hi16 =", "$vgpr0_lo16 =").is_refused("reads $vgpr0_lo16");
    case.but("$vgpr1_hi16", "$vgpr1_lo16").is_refused("should hold the constant 7, but holds the constant 0");
}

#[test]
fn what_was_undefined_may_be_anything() {
    let case = Case::new(
        "undef %a.sub0:vreg_64_align2 = make 1 | $vgpr2 = make 1
         %b:vgpr_32 = IMPLICIT_DEF |
         keep %a | keep $vgpr2_vgpr3
         keep %b | keep undef $vgpr7",
    );
    case.is_accepted().but("undef $vgpr7", "$vgpr0").is_accepted();
    case.but("undef $vgpr7", "$vgpr7").is_refused("reads $vgpr7, which is not live, and lacks `undef`");
}

#[test]
fn constants_may_be_repeated_in_any_form() {
    let case = Case::new(
        "%a:vreg_64_align2 = V_MOV_B64_PSEUDO 8589934593, implicit $exec | $vgpr2 = mov 1
         %b:vgpr_32 = mov %stack.0 |
         keep %a.sub0              | keep $vgpr2
                                   | $agpr0 = V_ACCVGPR_WRITE_B32_e64 2, implicit $exec
                                   | $vgpr3 = COPY $agpr0
         keep %a                   | keep $vgpr2_vgpr3
                                   | $vgpr2 = mov %stack.0
         keep %b                   | keep $vgpr2",
    );
    case.is_accepted()
        .but("e64 2", "e64 1")
        .is_refused("should hold the constant 2, but holds the constant 1");
    case.but("mov %stack.0", "mov %stack.1").is_refused("should hold an address");
    case.but("e64 2", "e64 1000").is_refused("has a constant that it cannot encode");
}

#[test]
fn a_copy_of_a_scalar_keeps_its_place() {
    let case = Case::new(
        "%a:vreg_64_align2 = COPY %m | $vgpr1 = mov %m.sub1
         %b:vgpr_32 = COPY %s | $vgpr2 = COPY %s
         %dead:vgpr_32 = COPY %s |
         %s:sreg_32 = S_MOV_B32 1
         keep %a.sub1 | keep $vgpr1
         keep %b | keep $vgpr2",
    );
    case.is_accepted().but("%m.sub1", "%m.sub0").is_refused("reads $vgpr1");
    case.but("keep $vgpr1", "$vgpr2 = COPY %s\nkeep $vgpr1").is_refused("reads $vgpr2");
}

#[test]
fn slots_hold_what_was_last_spilled() {
    let case = Case::new(
        "%a:vgpr_32 = make 1 | $vgpr1 = make 1
                             | spill $vgpr0_vgpr1 3
         %b:vgpr_32 = make 2 | $vgpr1 = make 2
                             | spill $vgpr1 1
         %c:vgpr_32 = make 3 | $vgpr1 = make 3
                             | spill $vgpr1 2
                             | $vgpr1 = reload 1
         keep %b             | keep $vgpr1
                             | $vgpr2_vgpr3 = reload 3
         keep %a             | keep $vgpr3",
    );
    case.is_accepted().but("spill $vgpr1 2", "spill $vgpr1 1").is_refused("holds the result of `%c =");
    case.but("spill $vgpr1 1", "").is_refused("holds an undefined value");
    case.but("spill $vgpr1 2", "spill $vgpr1 0")
        .is_refused("%stack.0, which the function uses for something else");
    let spill = "SI_SPILL_V32_SAVE $vgpr1, %stack.2, $sgpr32, 0, implicit $exec :: (store (s32) into %stack.2, addrspace 5)";
    let case = case.but("spill $vgpr1 2", spill);
    case.is_accepted().but("$sgpr32, 0", "$sgpr32, 4").is_refused("not at offset 0");
    case.but("$sgpr32, 0", "$sgpr33, 0").is_refused("from the stack pointer");
    case.but("into %stack.2", "into %stack.1").is_refused("its memory operand does not say so");
}

#[test]
fn flags_that_end_a_life_must_be_true() {
    let case = Case::new(
        "%a:vgpr_32 = make 1 | $vgpr1 = make 1
         %b:vgpr_32 = make 2 | dead $vgpr2 = make 2
                             | $vgpr3 = COPY $vgpr1
         keep %a | keep $vgpr1
         keep %a | keep killed $vgpr3",
    );
    case.is_accepted().but("$vgpr1 = make", "dead $vgpr1 = make").is_refused("marks it `dead`");
    case.but("$vgpr3 = COPY", "dead $vgpr3 = COPY").is_refused("marks it `dead`");
    case.but("COPY $vgpr1", "COPY killed $vgpr1").is_refused("marks it `killed`");
    case.but("keep $vgpr1", "keep killed $vgpr3").is_refused("marks it `killed`");
}

#[test]
fn a_call_clobbers_what_its_mask_does_not_preserve() {
    let case = Case::new(
        "%a:vgpr_32 = make 1 | $vgpr40 = make 1
         %b:vgpr_32 = make 2 | $vgpr1 = make 2
                             | spill $vgpr1 1
         $vgpr0 = COPY %v    |
         dead $sgpr30_sgpr31 = SI_CALL %m, 0, csr_amdgpu, implicit $vgpr0, implicit-def $vgpr0
         %r:vgpr_32 = COPY $vgpr0 | $vgpr1 = reload 1
         keep %a | keep $vgpr40
         keep %b | keep $vgpr1
         keep %r | keep $vgpr0",
    );
    case.is_accepted()
        .but("$vgpr40", "$vgpr48")
        .is_refused("reads $vgpr48, which `$sgpr30_sgpr31 = SI_CALL` (line 24) does not preserve");
    case.but("$vgpr1 = reload 1", "").is_refused("does not preserve");
    case.but("$vgpr1 = make 2\nspill $vgpr1", "$vgpr0 = make 2\nspill $vgpr0")
        .is_refused("SI_CALL` in bb.0 reads $vgpr0");
    case.but("implicit $vgpr0", "implicit $vgpr2").is_refused("has another operand");
}
