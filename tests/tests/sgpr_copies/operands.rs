//! Operands that must stay scalar: first-lane reads, vector addresses, lane writes and waterfall loops.

use wavelift_tests::interpreter::Inputs;

use crate::support::{Fixed, GFX900, GFX942, GFX1030, Gpu};

const FIRST_LANE: &str = "V_READFIRSTLANE_B32";
const COPIES: &str = "%v:vgpr_32 = COPY $vgpr0\n%w:V64 = COPY $vgpr2_vgpr3\n%s:sreg_32 = COPY %v\n%p:sreg_64_xexec_xnull = COPY %w\n";
const DESCRIPTOR: &str = "%x:V128 = COPY $vgpr0_vgpr1_vgpr2_vgpr3\n%v:vgpr_32 = COPY $vgpr4\n%d:sgpr_128 = COPY %x\n%o:sgpr_32 = COPY %v\n";

#[test]
#[ignore = "needs LLVM 22"]
fn uniform_operands_read_the_first_lane() {
    for (instruction, reads) in [
        ("%r:sreg_32_xm0_xexec = S_LOAD_DWORD_SGPR %p, %s, 0", 3),
        ("%r:sreg_32_xm0 = V_READLANE_B32 $vgpr1, %s", 1),
        ("%r:vgpr_32 = V_PERMLANE16_B32_e64 0, %v, 0, %s, 0, %s, %v, 0, implicit $exec", 1),
        ("%r:sreg_64 = S_BITREPLICATE_B64_B32 %s", 1),
        ("%r:sreg_64 = S_WQM_B64 %p, SCC", 2),
        ("%r:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %v, 0, 0, implicit $exec", 2),
        ("SI_INIT_M0 %s, implicit-def $m0\n%r:sreg_32 = COPY $m0", 1),
    ] {
        GFX1030.check(&format!("{COPIES}{instruction}\nS_ENDPGM 0, implicit %r")).has(reads, FIRST_LANE);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_base_without_a_vector_offset_moves_into_vgprs() {
    let start = format!("{COPIES}%zero:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n");
    for (access, vector_form) in [
        ("%r:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %p, %zero, 8, 0, implicit $exec", "GLOBAL_LOAD_DWORD %w, 8"),
        (
            "%r:vgpr_32 = GLOBAL_ATOMIC_ADD_SADDR_RTN %zero, %v, %p, 8, 1, implicit $exec",
            "GLOBAL_ATOMIC_ADD_RTN %w, %v, 8",
        ),
        (
            "%r:vgpr_32 = GLOBAL_LOAD_SHORT_D16_SADDR %p, %zero, 8, 0, %v, implicit $exec",
            "GLOBAL_LOAD_SHORT_D16 %w, 8, 0, %v",
        ),
    ] {
        GFX942
            .check(&format!("{start}{access}\nS_ENDPGM 0, implicit %r"))
            .has(1, vector_form)
            .has(0, "V_MOV");
    }
    let scratch = "%a:sreg_32_xexec_hi = COPY %v\n%r:vgpr_32 = SCRATCH_LOAD_DWORD_SADDR %a, 4, 0, implicit $exec, implicit $flat_scr";
    GFX942.check(&format!("{COPIES}{scratch}\nS_ENDPGM 0, implicit %r")).has(1, "SCRATCH_LOAD_DWORD %v, 4");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_lane_write_keeps_to_the_constant_bus() {
    let body = |lane: &str, rest: &str| {
        format!(
            "{COPIES}%t:sreg_32 = COPY $sgpr1\n%l:sreg_32 = {lane}\n$m0 = S_MOV_B32 %t\n%r:vgpr_32 = V_WRITELANE_B32 %s, %l, %v\nS_ENDPGM 0, implicit %r{rest}"
        )
    };
    GFX900.check(&body("S_MOV_B32 3", "")).has(1, ", 3, %v").has(0, "$m0 = COPY");
    GFX900.check(&body("S_AND_B32 %t, 3, SCC", "")).has(1, ", $m0, %v").has(1, "$m0 = COPY");
    GFX900.check(&body("S_AND_B32 %s, 3, SCC", ", implicit $m0")).has(2, FIRST_LANE).has(2, "$m0 = COPY");
    GFX1030.check(&body("S_AND_B32 %t, 3, SCC", "")).has(1, ", %l, %v");
}

/// Runs `body` with values that differ between lanes, against the same with its scalar copies left in VGPRs.
#[track_caller]
fn check_divergent(gpu: Gpu, body: &str) -> Fixed {
    let meaning = [
        ("%d:sgpr_128", "%d:V128"),
        ("%o:sgpr_32", "%o:vgpr_32"),
        ("%target:sreg_64", "%target:V64"),
        ("%image:sgpr_256", "%image:vreg_256"),
    ]
    .iter()
    .fold(body.to_owned(), |body, (scalar, vector)| body.replace(scalar, vector));
    gpu.check_against(body, &meaning, |seed| {
        // Lanes agree in some dwords and not in others.
        let values = |at: u64| (0..=(at + seed) % 3).map(|value| 4096 * value as u32).collect::<Vec<_>>();
        let inputs = Inputs::seeded(seed).with_exec(0xf0f0_0000_3c7e >> seed);
        (0..6).fold(inputs, |inputs, at| inputs.with_register(&format!("vgpr{at}"), &values(at)))
    })
}

#[test]
#[ignore = "needs LLVM 22"]
fn divergent_descriptors_and_offsets_get_a_loop() {
    for gpu in [GFX900, GFX942, GFX1030] {
        for (operands, reads) in [("%d, 0", 4), ("%fixed, %o", 1), ("%d, %o", 5)] {
            let load = format!(
                "%fixed:sgpr_128 = COPY $sgpr0_sgpr1_sgpr2_sgpr3\n%r:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN killed %a, {operands}, 0, 0, 0, implicit $exec"
            );
            let body = format!("{DESCRIPTOR}%a:vgpr_32 = COPY $vgpr5\n{load}\nS_ENDPGM 0, implicit %r");
            check_divergent(gpu, &body)
                .has(1, "SI_WATERFALL_LOOP")
                .has(reads, FIRST_LANE)
                .has(0, "S_CSELECT");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn loops_keep_the_condition_physical_registers_and_phis() {
    let body = format!(
        "{DESCRIPTOR}%s:sreg_32 = COPY $sgpr0
        S_CMP_LT_I32 %s, 0, implicit-def $scc
        %a:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %d, 0, 0, 0, 0, implicit $exec
        %b:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %d, $sgpr1, 4, 0, 0, implicit $exec
        %late:vgpr_32 = COPY $vgpr5
        S_CBRANCH_SCC1 %bb.2, implicit $scc
        bb.1:
        bb.2:
        %r:vgpr_32 = PHI %a, %bb.0, %b, %bb.1
        S_ENDPGM 0, implicit %r, implicit %late"
    );
    check_divergent(GFX900, &body).has(2, "SI_WATERFALL_LOOP").has(2, "S_CSELECT_B32 1, 0");
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_image_and_its_sampler_share_one_loop() {
    let body = format!(
        "{DESCRIPTOR}%image:sgpr_256 = REG_SEQUENCE %x, %subreg.sub0_sub1_sub2_sub3, %x, %subreg.sub4_sub5_sub6_sub7
        %r:vgpr_32 = IMAGE_SAMPLE_V1_V1 %v, %image, %d, 1, 0, 0, 0, 0, 0, 0, 0, implicit $exec :: (dereferenceable load (s32), addrspace 8)
        S_ENDPGM 0, implicit %r"
    );
    check_divergent(GFX900, &body).has(1, "SI_WATERFALL_LOOP").has(12, FIRST_LANE);
}

const CALL: &str = "%w:V64 = COPY $vgpr2_vgpr3
    %v:vgpr_32 = COPY $vgpr4
    %target:sreg_64 = COPY %w
    ADJCALLSTACKUP 0, 0, SCC
    $vgpr0 = COPY %v
    SI_CALL_ISEL %target, 0, csr_amdgpu, implicit $vgpr0, implicit-def $vgpr0
    ADJCALLSTACKDOWN 0, 0, SCC
    %r:vgpr_32 = COPY $vgpr0
    S_ENDPGM 0, implicit %r";

#[test]
#[ignore = "needs LLVM 22"]
fn a_divergent_call_takes_its_arguments_and_results_into_the_loop() {
    let run = [
        "S_AND_SAVEEXEC_B64",
        "ADJCALLSTACKUP",
        "COPY",
        "SI_CALL_ISEL",
        "ADJCALLSTACKDOWN",
        "COPY",
        "S_XOR_B64_term",
    ];
    check_divergent(GFX900, CALL).has_run(&run);
}

#[test]
fn a_divergent_call_without_its_frame_is_refused() {
    let error = GFX900.refusal(&CALL.replace("ADJCALLSTACKUP 0, 0, SCC", ""));
    assert!(error.contains("SI_CALL_ISEL: it needs a waterfall loop"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn packed_floats_take_a_pair_of_sgprs_only_before_gfx12() {
    let body = "%s:sreg_64 = COPY $sgpr0_sgpr1
        %v:V64 = COPY %s
        %w:V64 = COPY $vgpr0_vgpr1
        %r:V64 = nofpexcept V_PK_MUL_F32 8, %w, 8, %v, 0, 0, 0, 0, 0, implicit $mode, implicit $exec
        S_ENDPGM 0, implicit %r";
    for (gpu, stays_scalar) in [(GFX942, true), (crate::support::Gpu("gfx1250", ""), false)] {
        let fixed = gpu.fix(&gpu.function("f", body)).unwrap();
        gpu.verify(&fixed);
        assert_eq!(fixed.contains("%v:sreg_64"), stays_scalar, "{fixed}");
    }
}
