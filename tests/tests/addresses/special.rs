//! Addresses that are more than a sum of operands, and memory operands that claim too little.

use wavelift::Pipeline;
use wavelift::systems::schedule::ScheduleOptions;
use wavelift_tests::interpreter::{Inputs, agree_on};
use wavelift_tests::llvm::{llc, run_llc};
use wavelift_tests::mir::{kernel, load, optimise};

use crate::{Verdict, verdict};

fn function(first: &str, second: &str) -> String {
    let body = format!(
        "bb.0:
        %v:vgpr_32 = COPY $vgpr0
        %w:vgpr_32 = COPY $vgpr1
        %ww:vreg_64_align2 = COPY $vgpr2_vgpr3
        %p:sgpr_64 = COPY $sgpr0_sgpr1
        %r:sgpr_128 = COPY $sgpr4_sgpr5_sgpr6_sgpr7
        {first}
        {second}
        S_ENDPGM 0"
    );
    kernel("", &body).replace("  define", "  @s = addrspace(3) global [8 x i32] undef\n  define")
}

#[track_caller]
fn expect(expected: Verdict, gpu: &str, first: &str, second: &str) {
    assert_eq!(
        verdict(gpu, &function(first, second), &function(second, first)),
        expected,
        "{first}\n{second}"
    );
}

#[test]
fn ds_offsets_are_unsigned() {
    let pair =
        "DS_WRITE2ST64_B32_gfx9 %v, %w, %w, -128, -96, 0, implicit $exec :: (store (s32), addrspace 3)";
    for (offset, expected) in [(-32768, Verdict::ORDERED), (40960, Verdict::ORDERED), (-32764, Verdict::FREE)]
    {
        let single =
            format!("DS_WRITE_B32_gfx9 %v, %v, {offset}, 0, implicit $exec :: (store (s32), addrspace 3)");
        expect(expected, "gfx942", pair, &single);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_read_high_in_lds_stays_after_the_pair_that_writes_it() {
    let ir = r#"@s = internal addrspace(3) global [12288 x float] poison, align 16
        define amdgpu_kernel void @k(ptr addrspace(1) %p) #0 {
          %t = call i32 @llvm.amdgcn.workitem.id.x()
          %g = getelementptr inbounds <2 x float>, ptr addrspace(1) %p, i32 %t
          %a = load float, ptr addrspace(1) %g
          %base = getelementptr inbounds <2 x float>, ptr addrspace(3) @s, i32 %t
          %x = getelementptr inbounds i8, ptr addrspace(3) %base, i32 32768
          %y = getelementptr inbounds i8, ptr addrspace(3) %base, i32 40960
          store float %a, ptr addrspace(3) %x, align 8
          store float %a, ptr addrspace(3) %y, align 8
          %r = load <2 x float>, ptr addrspace(3) %x, align 8
          store <2 x float> %r, ptr addrspace(1) %g
          ret void
        }
        attributes #0 = { "target-cpu"="gfx942" }"#;
    let mir = llc("gfx942", &["-stop-before=machine-scheduler"], ir).unwrap();
    let scheduled = optimise(Pipeline::schedule(ScheduleOptions::default()), "gfx942", &mir);
    let assembly = wavelift_tests::llvm::finish("gfx942", &scheduled).unwrap();
    let place = |mnemonic| assembly.find(mnemonic).unwrap_or_else(|| panic!("no {mnemonic} in {assembly}"));
    assert!(place("ds_write2st64_b32") < place("ds_read_b64"), "{assembly}");
}

#[test]
fn a_scaled_offset_counts_in_units_of_the_access() {
    let store = |width: &str, data: &str, offset: i32, policy: i32| {
        format!(
            "GLOBAL_STORE_{width}_SADDR %v, {data}, %p, {offset}, {policy}, implicit $exec \
             :: (store unknown-size, addrspace 1)"
        )
    };
    let inputs = Inputs::seeded(1).with_register("vgpr0", &[4]);
    // With 4 in `%v`, the first store writes bytes 32 to 35.
    let first = store("DWORD", "%w", 16, 2048);
    for (second, expected) in [
        (store("DWORD", "%v", 28, 0), Verdict::ORDERED),
        (store("DWORDX2", "%ww", 0, 2048), Verdict::ORDERED),
        (store("DWORD", "%v", 20, 2048), Verdict::FREE),
    ] {
        expect(expected, "gfx1201", &first, &second);
        let [before, after] =
            [function(&first, &second), function(&second, &first)].map(|mir| load("gfx1201", &mir));
        assert_eq!(agree_on(&before, &after, &inputs).is_ok(), expected == Verdict::FREE, "{second}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_bit_that_scales_an_offset_is_llvms() {
    let policy = wavelift::components::target::SCALE_OFFSET;
    let mir = format!(
        "---\nname: f\nbody: |\n  bb.0:\n    \
         $vgpr0 = GLOBAL_LOAD_DWORD_SADDR $sgpr0_sgpr1, $vgpr0, 0, {policy}, implicit $exec\n...\n"
    );
    let assembly = run_llc("gfx1250", &["-x=mir", "-start-after=branch-relaxation"], &mir).stdout;
    assert!(String::from_utf8_lossy(&assembly).contains("s[0:1] scale_offset"));
}

#[test]
fn offsets_say_nothing_where_the_hardware_adds_more() {
    let gds = |offset| {
        format!(
            "DS_WRITE_B32 %v, %w, {offset}, 1, implicit $m0, implicit $exec :: (store (s32), addrspace 2)"
        )
    };
    expect(Verdict::ORDERED, "gfx900", &gds(0), &gds(4));
    for (gpu, store) in [
        ("gfx900", "DS_WRITE_ADDTID_B32 %w, #, 0, implicit $m0, implicit $exec"),
        ("gfx1030", "GLOBAL_STORE_DWORD_ADDTID_SADDR %w, %p, #, 0, implicit $exec"),
        ("gfx1201", "GLOBAL_STORE_BLOCK_SADDR %v, undef $vgpr9, %p, #, 0, implicit $exec, implicit $m0"),
        ("gfx900", "BUFFER_STORE_DWORD_OFFEN %w, %v, %r, 0, #, 0, 1, implicit $exec"),
        ("gfx900", "BUFFER_STORE_FORMAT_X_OFFEN %w, %v, %r, 0, #, 0, 0, implicit $exec"),
        ("gfx900", "S_SCRATCH_STORE_DWORD_IMM %r.sub0, %p, #, 0, implicit $flat_scr"),
        ("gfx942", "GLOBAL_LOAD_LDS_DWORD %ww, #, 0, implicit $m0, implicit $exec"),
    ] {
        let at = |offset: &str| store.replace('#', offset) + " :: (store (s32))";
        expect(Verdict::ORDERED, gpu, &at("0"), &at("8"));
    }
}

#[test]
fn offsets_from_a_32_bit_pointer_wrap() {
    let store = |address: &str, offset: &str| {
        format!(
            "DS_WRITE_B32_gfx9 {address}, %w, 0, 0, implicit $exec :: (store (s32) into @s {offset}, addrspace 3)"
        )
    };
    expect(Verdict::FREE, "gfx942", &store("%v", "- 4"), &store("%w", "+ 4"));
    expect(Verdict::ORDERED, "gfx942", &store("%v", "- 4"), &store("%w", "+ 4294967292"));
}

#[test]
fn a_memory_operand_may_name_too_few_bytes_or_memories() {
    let local = "DS_WRITE_B32_gfx9 %v, %w, 0, 0, implicit $exec :: (store (s32) into @s + 4, addrspace 3)";
    let wide = "DS_WRITE_B64_gfx9 %w, %ww, 0, 0, implicit $exec :: (store (s32) into @s, addrspace 3)";
    expect(Verdict::ORDERED, "gfx942", local, wide);
    let global = "GLOBAL_STORE_DWORD %ww, %w, 0, 0, implicit $exec :: (store (s32), addrspace 1)";
    let transfer = "GLOBAL_LOAD_ASYNC_TO_LDS_B32 %v, %ww, 0, 0, implicit-def dead $asynccnt, implicit $exec, \
                    implicit $asynccnt :: (load store (s32) on @s, addrspace 3)";
    expect(Verdict::ORDERED, "gfx1201", global, transfer);
    expect(Verdict::FREE, "gfx1201", global, local);
}

#[test]
fn an_argument_on_the_stack_is_read_before_a_tail_call_overwrites_it() {
    let load = "%0:vgpr_32 = SCRATCH_LOAD_DWORD_SADDR $sgpr32, 0, 0, implicit $exec, implicit $flat_scr \
        :: (invariant load (s32), addrspace 5)";
    let store = "SCRATCH_STORE_DWORD_SADDR $vgpr0, $sgpr32, 0, 0, implicit $exec, implicit $flat_scr \
        :: (store (s32), addrspace 5)";
    let [before, after] = [[load, store], [store, load]]
        .map(|[first, second]| kernel("", &format!("bb.0:\n{first}\n{second}\nS_ENDPGM 0, implicit %0")));
    assert_eq!(verdict("gfx942", &before, &after), Verdict::ORDERED);
}
