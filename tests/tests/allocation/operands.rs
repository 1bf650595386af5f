//! What instructions demand of their registers.

use crate::Case;

#[test]
fn registers_are_of_their_operands_class() {
    let case = Case::new("%a:vgpr_32 = make 1 | $vgpr1 = make 1");
    case.is_accepted().but("$vgpr1", "$agpr1").is_refused("names $agpr1, which is not in the class vgpr_32");
    case.but("$vgpr1", "$vgpr2_vgpr3").is_refused("has another operand 0");
    case.but("S_ENDPGM", "$agpr0 = mov 1\nS_ENDPGM").is_refused("not in the class");
}

#[test]
fn inline_assembly_keeps_its_file_and_its_ties() {
    let case = Case::new(
        r#"%a:vgpr_32 = COPY %v | $vgpr1 = COPY $vgpr0
           INLINEASM &"", 1, 10, def %a, 2147483657, %a(tied-def 3) | INLINEASM &"", 1, 10, def $vgpr1, 2147483657, $vgpr1(tied-def 3)"#,
    );
    case.is_accepted().but("$vgpr1", "$agpr1").is_refused("names $agpr1 for a register of the class vgpr_32");
    case.but("$vgpr1(tied", "$vgpr0(tied").is_refused("has a tied operand that is not its result's register");
}

#[test]
fn tuples_are_aligned_where_the_gpu_wants_it() {
    let lines = |class: &str| {
        format!("undef %a.sub0:{class} = COPY %v | $vgpr4 = COPY $vgpr0\n keep %a | keep $vgpr4_vgpr5")
    };
    let odd = |case: Case| case.but("$vgpr4_vgpr5", "$vgpr3_vgpr4").but("$vgpr4 =", "$vgpr3 =");
    Case::new(&lines("vreg_64_align2")).is_accepted();
    odd(Case::new(&lines("vreg_64_align2"))).is_refused("must start at an even register");
    odd(Case::new(&lines("vreg_64")).on("gfx908")).is_accepted();
}

#[test]
fn tied_operands_share_a_register() {
    let case = Case::new(
        "%a:vgpr_32 = COPY %v | $vgpr1 = COPY $vgpr0
         %a:vgpr_32 = V_FMAC_F32_e32 %v, %v, %a, implicit $mode, implicit $exec | $vgpr1 = V_FMAC_F32_e32 $vgpr0, $vgpr0, $vgpr1, implicit $mode, implicit $exec",
    );
    case.is_accepted().but("$vgpr0, $vgpr1", "$vgpr0, $vgpr0").is_refused("has a tied operand");
}

#[test]
fn an_early_result_overlaps_no_input() {
    let case = Case::new(
        "early-clobber %a:vreg_64_align2 = V_MQSAD_PK_U16_U8_e64 0, %v, 0, 0, implicit $exec | early-clobber $vgpr2_vgpr3 = V_MQSAD_PK_U16_U8_e64 0, $vgpr0, 0, 0, implicit $exec",
    );
    case.is_accepted()
        .but("$vgpr2_vgpr3", "$vgpr0_vgpr1")
        .is_refused("writes $vgpr0_vgpr1 before it has read $vgpr0");
}

#[test]
fn results_do_not_overlap() {
    let case = Case::new(
        r#"INLINEASM &"", 1, 10, def dead %a:vgpr_32, 10, def %b:vgpr_32 | INLINEASM &"", 1, 10, def dead $vgpr1, 10, def $vgpr2
           keep %b | keep $vgpr2"#,
    );
    case.is_accepted().but("$vgpr1", "$vgpr2").is_refused("which overlap");
}

#[test]
fn no_register_lies_beyond_the_limits_unless_it_did() {
    let case = Case::new("$vgpr50 = COPY %v | \n %a:vgpr_32 = make 1 | $vgpr23 = make 1")
        .on("gfx1030")
        .with_attributes(r#""amdgpu-num-vgpr"="56" "target-features"="+wavefrontsize64""#);
    case.is_accepted().but("$vgpr23", "$vgpr55").is_accepted();
    case.but("$vgpr23", "$vgpr56").is_refused("names $vgpr56, but the function may use 56 VGPRs and 0 AGPRs");
    case.but("S_ENDPGM", "$agpr0 = COPY $vgpr0\nS_ENDPGM").is_refused("names $agpr0");
    let named = Case { texts: case.texts.clone().map(|text| text.replace("$vgpr50", "$vgpr60")), ..case };
    named.but("$vgpr23", "$vgpr60").is_accepted();
}

fn matrix_case() -> Case {
    Case::new(
        "%a:areg_128 = V_MFMA_F32_4X4X1F32_e64 %v, %v, 0, 0, 0, 0, implicit $mode, implicit $exec | $agpr0_agpr1_agpr2_agpr3 = V_MFMA_F32_4X4X1F32_e64 $vgpr0, $vgpr0, 0, 0, 0, 0, implicit $mode, implicit $exec
         %b:vgpr_32 = COPY %a.sub2 | $vgpr1 = COPY $agpr2
         keep %b | keep $vgpr1",
    )
}

#[test]
fn a_matrix_instruction_may_change_its_file() {
    let moved =
        matrix_case().but("$agpr0_agpr1_agpr2_agpr3", "$vgpr4_vgpr5_vgpr6_vgpr7").but("$agpr2", "$vgpr6");
    let rewritten = moved.but("F32_e64", "F32_vgprcd_e64");
    matrix_case().is_accepted().but("F32_e64", "F32_vgprcd_e64").is_refused("not in the class");
    moved.is_refused("not in the class");
    rewritten.is_accepted().but("4X4X1F32", "16X16X4F32").is_refused("stands in the place of");
    rewritten.on("gfx908").is_refused("has a form that this GPU lacks");
}

#[test]
fn moves_are_ones_that_the_gpu_has() {
    let case = matrix_case().but(
        "$vgpr1 = COPY $agpr2",
        "$agpr7 = V_ACCVGPR_MOV_B32 $agpr2, implicit $exec\n$vgpr1 = COPY $agpr7",
    );
    case.is_accepted().clone().on("gfx908").is_refused("has a form that this GPU lacks");
}

#[test]
fn the_data_of_an_access_lies_in_one_file() {
    let case = Case::new(
        "%a:av_32 = COPY %v | $agpr0 = COPY $vgpr0
         %b:av_32 = BUFFER_ATOMIC_SWAP_OFFSET_RTN undef %b, undef %r:sgpr_128, 0, 0, 1, implicit $exec | $agpr1 = BUFFER_ATOMIC_SWAP_OFFSET_RTN undef $agpr1, undef %r:sgpr_128, 0, 0, 1, implicit $exec
         %c:av_32 = IMAGE_LOAD_V1_V1 %v, undef %d:sgpr_256, 1, -1, 0, 0, 0, 0, 0, 0, implicit $exec | $vgpr2 = IMAGE_LOAD_V1_V1 $vgpr0, undef %d:sgpr_256, 1, -1, 0, 0, 0, 0, 0, 0, implicit $exec
         %e:av_32 = GLOBAL_ATOMIC_ADD_SADDR_RTN %v, %a, %m, 0, 1, implicit $exec | $vgpr3 = GLOBAL_ATOMIC_ADD_SADDR_RTN $vgpr0, $vgpr0, %m, 0, 1, implicit $exec",
    );
    case.is_accepted()
        .but("$vgpr0, $vgpr0", "$vgpr0, $agpr0")
        .is_refused("`$vgpr3 = GLOBAL_ATOMIC_ADD_SADDR_RTN`");
    case.on("gfx908").is_refused("`$agpr1 = BUFFER_ATOMIC_SWAP_OFFSET_RTN`");
}

#[test]
fn whole_wave_code_is_not_allocated() {
    let lines = "%a:vgpr_32 = STRICT_WWM %v, implicit $exec | $vgpr1 = STRICT_WWM $vgpr0, implicit $exec";
    Case::new(lines).is_refused("the function has whole-wave or whole-quad code");
}
