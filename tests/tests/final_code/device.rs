//! The interpreter starts and runs waves as the hardware does. These listings need no LLVM.

use wavelift_tests::interpreter::device::{Argument, Build, Launch, Stop};

const DESCRIPTOR: &str = "user_sgpr_count 2; user_sgpr_kernarg_segment_ptr 1; kernarg_size 8; next_free_vgpr 8; \
    next_free_sgpr 16; system_sgpr_workgroup_id_x 1; float_denorm_mode_32 3; float_denorm_mode_16_64 3";

const METADATA: &str = "
amdhsa.kernels:
  - .args:
      - .offset:         0
        .size:           8
        .value_kind:     global_buffer
    .max_flat_workgroup_size: 128
    .sgpr_spill_count: 0
    .symbol:         k.kd
    .vgpr_spill_count: 0
amdhsa.target:
";

/// Runs two groups of 128, and returns each work-item's `$vgpr1` in the second. `fields` override the descriptor's.
fn run(gpu: &str, fields: &str, body: &str) -> Result<Vec<u32>, Stop> {
    let body = format!(
        "$sgpr0_sgpr1 = S_LOAD_DWORDX2_IMM $sgpr0_sgpr1, 0, 0
        $vgpr7 = V_LSHLREV_B32_e32 2, $vgpr0
        {body}
        GLOBAL_STORE_DWORD_SADDR $vgpr7, $vgpr1, $sgpr0_sgpr1, 0, 0
        S_ENDPGM 0"
    );
    let lines: String = body.lines().map(|line| format!("  {}\n", line.trim())).collect();
    let fields: String =
        DESCRIPTOR.split("; ").chain(fields.split("; ")).map(|it| format!(".amdhsa_{it}\n")).collect();
    let build = Build {
        listing: format!("# Machine code for function k: NoVRegs\nbb.0:\n{lines}"),
        assembly: format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{gpu}\"\n.amdhsa_kernel k\n{fields}.end_amdhsa_kernel\n\
             .set f.size, 8\n{METADATA}"
        ),
    };
    let arguments = vec![Argument::Buffer(vec![0; 512])];
    let launch = Launch {
        kernel: "k".into(),
        groups: [2, 1, 1],
        group_size: [128, 1, 1],
        arguments,
        dynamic_lds: 0,
        seed: 1,
    };
    Ok(build.run(&launch)?.buffers[0].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
}

#[track_caller]
fn faults(result: Result<Vec<u32>, Stop>, words: &str) {
    assert!(matches!(&result, Err(Stop::Fault(fault)) if fault.contains(words)), "{result:?}");
}

#[test]
fn the_group_id_follows_as_many_user_sgprs_as_the_descriptor_counts() {
    let id_in = |gpu, fields, register| {
        run(gpu, fields, &format!("$vgpr1 = V_MOV_B32_e32 ${register}")).unwrap()[0] == 1
    };
    assert!(id_in("gfx1100", "", "sgpr2") && !id_in("gfx1100", "", "sgpr15"));
    assert!(
        id_in("gfx1100", "user_sgpr_count 15", "sgpr15") && !id_in("gfx1100", "user_sgpr_count 15", "sgpr2")
    );
    assert!(!id_in("gfx1100", "system_sgpr_workgroup_id_x 0", "sgpr2"));
    assert!(id_in("gfx1201", "", "ttmp9") && !id_in("gfx1201", "", "sgpr2"));
}

#[test]
fn a_barrier_holds_each_wave_until_all_have_come() {
    let exchange = |gpu, barrier| {
        let body = format!(
            "DS_WRITE_B32_gfx9 $vgpr7, $vgpr0, -32768, 0
            {barrier}
            $vgpr1 = V_XOR_B32_e32 256, $vgpr7
            $vgpr1 = DS_READ_B32_gfx9 $vgpr1, -32768, 0"
        );
        run(gpu, "group_segment_fixed_size 33280", &body)
            .unwrap()
            .into_iter()
            .eq((0..128).map(|item| item ^ 64))
    };
    assert!(exchange("gfx900", "S_BARRIER") && !exchange("gfx900", "S_NOP 0"));
    assert!(exchange("gfx1201", "S_BARRIER_SIGNAL_IMM -1\nS_BARRIER_WAIT -1"));
    assert!(!exchange("gfx1201", "S_BARRIER_SIGNAL_IMM -1"));
}

#[test]
fn what_the_descriptor_does_not_allocate_is_a_fault() {
    faults(run("gfx900", "", "$vgpr8 = V_MOV_B32_e32 0"), "beyond those of the descriptor");
    faults(run("gfx900", "", "$sgpr16 = S_MOV_B32 0"), "beyond those of the descriptor");
    faults(run("gfx90a", "accum_offset 8", "$agpr0 = V_ACCVGPR_WRITE_B32_e64 0"), "beyond those");
    faults(
        run("gfx900", "group_segment_fixed_size 508", "$vgpr1 = DS_READ_B32_gfx9 $vgpr7, 0, 0"),
        "LDS address 508",
    );
    faults(run("gfx900", "", "$vgpr7 = V_ADD_U32_e32 4, $vgpr7"), "in no buffer");

    let spill = "SCRATCH_STORE_DWORD_ST $vgpr0, 12, 0\n$vgpr1 = SCRATCH_LOAD_DWORD_ST 12, 0";
    let with =
        |size| run("gfx1100", &format!("enable_private_segment 1; private_segment_fixed_size {size}"), spill);
    assert!(with("8+max(4, f.size)").unwrap().into_iter().eq(0..128));
    faults(with("4+max(4, f.size)"), "private address 12");
    faults(run("gfx1100", "private_segment_fixed_size 16", spill), "private address");
}

#[test]
fn encodings_select_and_keep_the_right_bits() {
    let cases = [
        ("gfx1100", "$vgpr1, $vgpr2 = V_DUAL_MOV_B32_e32_X_MOV_B32_e32_gfx11 $vgpr2, $vgpr1", 0x0102_8384),
        ("gfx1100", "$vgpr2, $vgpr1 = V_DUAL_MOV_B32_e32_X_MOV_B32_e32_gfx11 $vgpr1, $vgpr2", 0x0102_8384),
        ("gfx900", "$vgpr1 = V_ADD_U16_e32 1, $vgpr2", 0x8385),
        ("gfx1030", "$vgpr1 = V_LSHRREV_B16_e64 8, $vgpr2", 0x1111_0083),
        ("gfx1100", "$vgpr1_hi16 = V_MOV_B16_t16_e32 $vgpr2_lo16", 0x8384_2222),
        ("gfx900", "$vgpr1 = V_MOV_B32_sdwa 16, $vgpr2, 0, 5, 2, 1, implicit $exec", 0xff83_2222),
        ("gfx900", "$vgpr1 = V_PK_ADD_U16 12, $vgpr1, 0, $vgpr2, 0, 0, 0, 0, 0", 0x9495_9495),
    ];
    for (gpu, instruction, expected) in cases {
        let body = format!(
            "$vgpr1 = V_MOV_B32_e32 {}\n$vgpr2 = V_MOV_B32_e32 {}\n{instruction}",
            0x1111_2222, 0x0102_8384
        );
        assert_eq!(run(gpu, "", &body).map(|words| words[0]), Ok(expected), "{instruction}");
    }
}

#[test]
fn what_is_not_modelled_stops_the_launch() {
    let unknown = [
        "$vgpr1 = V_SIN_F32_e32 $vgpr0",
        "$vgpr1 = V_NO_SUCH_OPCODE $vgpr0",
        "$vgpr1 = V_MOV_B32_e32 $vgpr0, 0",
        "$vgpr1 = V_MOV_B32_e32 $src_pops_exiting_wave_id",
        "$vgpr1 = V_ADD_F32_e64 0, $vgpr0, 0, $vgpr0, 0, 1",
        "$vgpr1 = DS_ADD_RTN_F32_gfx9 $vgpr7, $vgpr0, 0, 0",
        "INLINEASM &\"v_sin_f32 v1, v0\" [attdialect]",
        "S_SETREG_B32 $sgpr2, 1",
    ];
    for instruction in unknown {
        assert!(matches!(run("gfx900", "", instruction), Err(Stop::Unsupported(_))), "{instruction}");
    }
    assert!(matches!(run("gfx900", "float_denorm_mode_32 0", "S_NOP 0"), Err(Stop::Unsupported(_))));
}
