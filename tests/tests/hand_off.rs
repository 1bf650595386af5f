//! What MIR does not carry to a resumed llc is put back, or the module is refused.
//!
//! The judge is plain llc's assembly. Each case also shows that it fails without the repair.

use wavelift::Pipeline;
use wavelift::components::target::Release;
use wavelift::components::{Diagnostics, Severity};
use wavelift::mir::Module;
use wavelift::{Engine, bevy_ecs};
use wavelift_tests::llvm;
use wavelift_tests::mir::{compare, options, try_optimise};

const STOP: [&str; 2] = ["-O3", "-stop-before=machine-scheduler"];
const RESUME: [&str; 3] = ["-O3", "-x=mir", "-start-before=machine-scheduler"];

/// The assembly of plain llc, of one that resumes from its own MIR, and of one that resumes from ours.
struct Builds {
    plain: String,
    unrepaired: Result<String, String>,
    repaired: String,
}

#[track_caller]
fn builds(gpu: &str, triple: &str, ir: &str) -> Builds {
    let triple = format!("-mtriple={triple}");
    let llc = |arguments: &[&str], input: &str| llvm::llc(gpu, &[arguments, &[&triple]].concat(), input);
    let mir = llc(&STOP, ir).unwrap();
    let written = try_optimise(Pipeline::none(), options(gpu), &mir).unwrap();
    assert_eq!(try_optimise(Pipeline::none(), options(gpu), &written).unwrap(), written, "repaired twice");
    Builds {
        plain: llc(&["-O3"], ir).unwrap(),
        unrepaired: llc(&RESUME, &llvm::loadable(&mir)),
        repaired: llc(&RESUME, &written).unwrap(),
    }
}

/// Asserts that only with the repairs does a resumed llc give plain llc's assembly.
#[track_caller]
fn is_repaired(gpu: &str, ir: &str) {
    let Builds { plain, unrepaired, repaired } = builds(gpu, "amdgcn-amd-amdhsa", ir);
    assert!(unrepaired.as_ref() != Ok(&plain), "llc needs no repair");
    compare(&plain, &repaired).unwrap();
}

#[track_caller]
fn refusal(gpu: &str, ir: &str) -> String {
    let error =
        try_optimise(Pipeline::none(), options(gpu), &llvm::llc(gpu, &STOP, ir).unwrap()).unwrap_err();
    assert!(error.ends_with("with `wavelift compile` or the plugin"), "{error}");
    error
}

fn storing_group_id(attributes: &str) -> String {
    format!(
        "define amdgpu_kernel void @k(ptr addrspace(1) %out) {attributes} {{
          %id = call i32 @llvm.amdgcn.workgroup.id.x()
          store i32 %id, ptr addrspace(1) %out
          ret void
        }}"
    )
}

#[test]
#[ignore = "needs LLVM 22"]
fn padded_user_sgprs_are_counted() {
    for without in
        ["", r#""amdgpu-no-workgroup-id-z""#, r#""amdgpu-no-workgroup-id-y" "amdgpu-no-dispatch-id""#]
    {
        is_repaired("gfx1100", &storing_group_id(without));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn simplified_mir_and_a_rejected_function_are_repaired_too() {
    let ir = storing_group_id("");
    let mir = llvm::llc("gfx1100", &[&STOP[..], &["-simplify-mir"]].concat(), &ir).unwrap();
    let reject = |mut diagnostics: bevy_ecs::system::ResMut<Diagnostics>| {
        diagnostics.report(Severity::Rejected, Default::default(), "planted");
    };
    let module = Module::parse(mir).unwrap();
    let engine = Engine::new(Pipeline::none().then("reject", reject), options("gfx1100"));
    let written = engine.optimise(&module).unwrap().text(&module);
    assert!(llvm::llc("gfx1100", &RESUME, &written).unwrap().contains(".amdhsa_user_sgpr_count 13\n"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_for_shaders_has_no_user_sgprs() {
    for convention in ["amdgpu_gfx", "amdgpu_cs_chain"] {
        let end = if convention == "amdgpu_gfx" { "ret void" } else { "unreachable" };
        let ir = format!(
            "define {convention} void @f(i32 %x) {{\n store volatile i32 %x, ptr addrspace(3) null\n {end}\n }}"
        );
        let Builds { plain, unrepaired, repaired } = builds("gfx1030", "amdgcn--amdpal", &ir);
        assert!(unrepaired != Ok(plain.clone()));
        compare(&plain, &repaired).unwrap();
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn dynamic_lds_keeps_its_hidden_argument() {
    for variable in ["[0 x double], align 16", "[0 x i8], align 1", "[0 x i8]", "[0 x i32]"] {
        is_repaired(
            "gfx942",
            &format!(
                r#"@shared = external addrspace(3) global {variable}
                define amdgpu_kernel void @"with it"(i32 %at) {{
                  %place = getelementptr i8, ptr addrspace(3) @shared, i32 %at
                  store volatile i8 1, ptr addrspace(3) %place
                  ret void
                }}
                define amdgpu_kernel void @without() {{ ret void }}"#
            ),
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_internal_callee_saves_what_its_caller_keeps() {
    let ir = r#"define internal fastcc void @callee() noinline norecurse {
          call void asm sideeffect "", "~{v40}"()
          ret void
        }
        define amdgpu_kernel void @k(ptr addrspace(1) %p) {
          call fastcc void @callee()
          store i32 0, ptr addrspace(1) %p
          ret void
        }"#;
    let Builds { unrepaired, repaired, .. } = builds("gfx942", "amdgcn-amd-amdhsa", ir);
    let saves =
        |assembly: &str| assembly.contains("v_accvgpr_write_b32 a0, v40") || assembly.contains("off, v40,");
    assert!(!saves(&unrepaired.unwrap()) && saves(&repaired), "{repaired}");
    assert!(!repaired.contains("wavelift"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_that_nothing_reaches_stays_out() {
    is_repaired(
        "gfx942",
        &format!("define internal void @unused() {{ ret void }}\n{}", storing_group_id("")),
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_fence_keeps_its_scope_when_the_first_mention_of_one_is_gone() {
    is_repaired(
        "gfx942",
        r#"define amdgpu_kernel void @k(ptr addrspace(1) %p, i1 %more) {
          fence syncscope("singlethread") acquire
          br label %start
        dead:
          fence syncscope("agent") release
          br label %start
        start:
          fence syncscope("wavefront") release
          store volatile i32 1, ptr addrspace(1) %p
          br i1 %more, label %rest, label %end
        rest:
          fence syncscope("agent") release
          store volatile i32 2, ptr addrspace(1) %p
          fence seq_cst
          br label %end
        end:
          ret void
        }"#,
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_string_names_no_scope() {
    let ir = r#"define amdgpu_kernel void @k(ptr addrspace(1) %"p syncscope(") {
      call void asm sideeffect "; syncscope(", ""()
      store atomic i32 1, ptr addrspace(1) %"p syncscope(" syncscope("workgroup") seq_cst, align 4
      fence syncscope("agent") seq_cst
      store volatile i32 2, ptr addrspace(1) %"p syncscope("
      fence syncscope("wavefront") seq_cst
      ret void
    }"#;
    let Builds { plain, repaired, .. } = builds("gfx942", "amdgcn-amd-amdhsa", ir);
    assert!(plain.contains("buffer_wbl2 sc1"));
    compare(&plain, &repaired).unwrap();
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_string_defines_no_type() {
    is_repaired(
        "gfx942",
        r#"define amdgpu_kernel void @k(ptr addrspace(1) %p) {
          %a = call i32 asm "v_mov_b32 $0, 1 ; r = type cast", "=v"()
          br label %start
        dead:
          fence syncscope("wavefront") acquire
          br label %start
        start:
          store i32 %a, ptr addrspace(1) %p
          fence syncscope("agent") seq_cst
          store volatile i32 2, ptr addrspace(1) %p
          fence syncscope("wavefront") seq_cst
          ret void
        }"#,
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_string_is_no_dynamic_lds() {
    let ir = r#"@s = addrspace(1) constant [32 x i8] c" external  addrspace(3) [0 x i8]"
        define amdgpu_kernel void @k(ptr addrspace(1) %p) {
          store ptr addrspace(1) @s, ptr addrspace(1) %p
          ret void
        }"#;
    let Builds { plain, repaired, .. } = builds("gfx942", "amdgcn-amd-amdhsa", ir);
    compare(&plain, &repaired).unwrap();
}

#[test]
#[ignore = "needs LLVM 19"]
fn assembly_names_no_metadata() {
    const ASSEMBLY: &str = "s_mov_b32 s4, !0+4 ; debug-location !3";
    let ir = format!(
        "define amdgpu_kernel void @k() {{\n call void @f()\n ret void\n}}
         define void @f() noinline {{\n call void asm sideeffect \"{ASSEMBLY}\", \"~{{s4}}\"()\n ret void\n}}"
    );
    let mir = llvm::llc_of(Release::Llvm19, "gfx942", &STOP, &ir).unwrap();
    let written = try_optimise(Pipeline::none(), options("gfx942"), &mir).unwrap();
    assert_eq!(written.matches(ASSEMBLY).count(), 2, "{written}");
}

#[test]
fn a_fence_whose_scope_is_in_doubt_gets_the_widest() {
    let mir = "--- |\n  define void @f() {\n    fence syncscope(\"agent\") release\n    \
        fence syncscope(\"workgroup\") release\n    ret void\n  }\n...\n---\nname: f\nbody: |\n  \
        bb.0 (%ir-block.0):\n    ATOMIC_FENCE 5, 3\n    SI_RETURN\n...\n";
    assert!(try_optimise(Pipeline::none(), options("gfx942"), mir).unwrap().contains("ATOMIC_FENCE 5, 1\n"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_fence_for_one_address_space_becomes_one_for_all() {
    let ir = |annotation: &str| {
        format!(
            r#"define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
              store i32 1, ptr addrspace(1) %p
              fence syncscope("agent") release{annotation}
              store atomic i32 2, ptr addrspace(1) %p seq_cst, align 4{annotation}
              ret void
            }}
            !0 = !{{!"amdgpu-synchronize-as", !"local"}}"#
        )
    };
    let Builds { unrepaired, repaired, .. } = builds("gfx942", "amdgcn-amd-amdhsa", &ir(", !mmra !0"));
    assert!(unrepaired.is_err());
    compare(&llvm::llc("gfx942", &["-O3"], &ir("")).unwrap(), &repaired).unwrap();
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_stack_object_stays_where_its_neighbour_expects_it() {
    is_repaired(
        "gfx906",
        r#"define i32 @f(i32 %index) {
          %large = alloca [8196 x i8], align 4, addrspace(5)
          %near = alloca i32, align 4, addrspace(5)
          %aligned = alloca [4 x i32], align 16, addrspace(5)
          call void asm sideeffect "", "~{v40}"()
          store volatile i32 7, ptr addrspace(5) %large
          store volatile i32 1, ptr addrspace(5) %near
          store volatile i32 2, ptr addrspace(5) %aligned
          %place = getelementptr i32, ptr addrspace(5) %aligned, i32 %index
          %value = load volatile i32, ptr addrspace(5) %place
          ret i32 %value
        }"#,
    );
}

#[test]
fn stack_objects_in_another_order_are_refused() {
    let mir = "name: f\nstack:\n  - { id: 0, size: 4, alignment: 4, local-offset: 4 }\n  \
        - { id: 1, size: 4, alignment: 4, local-offset: 0 }\nbody: |\n  bb.0:\n    SI_RETURN\n";
    let error = try_optimise(Pipeline::none(), options("gfx942"), mir).unwrap_err();
    assert!(error.starts_with("3:11: an llc that resumes from MIR forgets how far apart"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_without_a_name_is_refused() {
    assert!(refusal("gfx942", "define amdgpu_kernel void @0() { ret void }").contains("name is empty"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn named_barriers_are_refused() {
    let ir = r#"@bar = internal addrspace(3) global target("amdgcn.named.barrier", 0) poison
        define amdgpu_kernel void @k() {
          call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @bar)
          ret void
        }"#;
    let wrapped = ir.replace(r#"target("amdgcn.named.barrier", 0)"#, "%Barrier");
    for ir in [ir, &format!("%Barrier = type {{ target(\"amdgcn.named.barrier\", 0) }}\n{wrapped}")] {
        assert!(refusal("gfx1250", ir).contains("how many named barriers"));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_kernel_gets_the_registers_of_callees_behind_a_cycle() {
    let function = |name: &str, scope: &str, calls: &[&str]| {
        let calls: String = calls.iter().map(|callee| format!("call void @{callee}()\n")).collect();
        format!("define {name}() noinline {{\n{calls}fence syncscope(\"{scope}\") seq_cst\nret void\n}}\n")
    };
    let ir = [
        function("amdgpu_kernel void @k", "wavefront", &["even"]),
        function("hidden void @odd", "agent", &["leaf", "even"]),
        function("hidden void @even", "workgroup", &["odd"]),
        "define hidden void @leaf() {\ncall void asm sideeffect \"\", \"~{v100}\"()\nret void\n}".to_owned(),
    ];
    let Builds { plain, unrepaired, repaired } = builds("gfx942", "amdgcn-amd-amdhsa", &ir.concat());
    let telling = |assembly: &str| {
        let marks = [".vgpr_count", "buffer_inv", "buffer_wbl2", "Begin function"];
        Vec::from_iter(
            assembly.lines().filter(|line| marks.iter().any(|mark| line.contains(mark))).map(str::to_owned),
        )
    };
    assert_eq!(telling(&repaired), telling(&plain));
    assert_ne!(telling(&unrepaired.unwrap()).last(), telling(&plain).last());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_that_nothing_reaches_leaves_its_comdat() {
    let unused = "$unused = comdat any\ndefine internal void @unused() comdat { ret void }\n";
    assert!(
        builds("gfx942", "amdgcn-amd-amdhsa", &(unused.to_owned() + &storing_group_id("")))
            .repaired
            .contains("s_endpgm")
    );
}
