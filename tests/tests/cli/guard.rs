//! `compile` keeps plain llc's build where its own is worse, is launched differently, or cannot be made.

use wavelift::components::target::Target;
use wavelift::llc::read_allocations;
use wavelift::stats::read_records;
use wavelift_tests::llvm;

use crate::sandbox::{Ran, Sandbox, workspace};

const BLUR: &str = "ir/blur.gfx942.ll";

/// Compiles with an llc whose resumed runs go through the `sed` script `fault`. Gives who built the kernel too.
fn compile_with_fault(fault: &str, options: &str) -> (Ran, String) {
    let sandbox = Sandbox::new();
    let resumed = format!("llc-22 \"$@\" | sed '{fault}'");
    sandbox.script(
        "llc",
        &format!("case \"$*\" in *-enable-misched=false*) {resumed};; *) exec llc-22 \"$@\";; esac"),
    );
    let ran = sandbox.run(&format!("compile {BLUR} -o - --llc ./llc --stats run.jsonl{options}")).succeeds();
    let built_by = read_records(&sandbox.read("run.jsonl")).unwrap().remove(0).built_by.unwrap();
    let plain = llvm::llc("gfx942", &["-O3"], &sandbox.read(BLUR)).unwrap();
    assert_eq!(ran.stdout == plain, built_by == "llc");
    (ran, built_by)
}

#[test]
#[ignore = "needs LLVM 22"]
fn another_launch_interface_is_caught_even_in_a_quiet_run() {
    for fault in ["s/user_sgpr_count .*/user_sgpr_count 9/", "s/global_buffer/by_value/"] {
        let (ran, built_by) = compile_with_fault(fault, " -q");
        ran.says(
            "warning: ir/blur.gfx942.ll: wavelift's build is not launched as the plain one is: blur has",
        );
        assert_eq!(built_by, "llc");
        assert_eq!(compile_with_fault(fault, " --no-guard").1, "default");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn more_spills_and_fewer_waves_are_caught() {
    assert_eq!(compile_with_fault("", "").1, "default");
    for (fault, cause) in [
        ("s/.vgpr_spill_count: 0/.vgpr_spill_count: 3/", "spills 3 VGPRs, not 0"),
        ("s/.sgpr_spill_count: 0/.sgpr_spill_count: 2/", "spills 2 SGPRs, not 0"),
        ("s/; Occupancy: .*/; Occupancy: 1/", "runs 1 waves, not"),
    ] {
        let (ran, built_by) = compile_with_fault(fault, "");
        ran.says("left to plain llc: wavelift's build of `blur`").says(cause);
        assert_eq!(built_by, "llc");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_without_a_name_is_built_by_plain_llc() {
    let (sandbox, ir) = (Sandbox::new(), "define amdgpu_kernel void @0() { ret void }");
    sandbox.write("in.ll", ir);
    let ran = sandbox.run("compile in.ll -o - --mcpu gfx942 --stats run.jsonl").succeeds();
    assert!(
        ran.says("left to plain llc: the function's name is empty").stdout
            == llvm::llc("gfx942", &["-O3"], ir).unwrap()
    );
    assert_eq!(read_records(&sandbox.read("run.jsonl")).unwrap()[0].built_by.as_deref(), Some("llc"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn plain_llc_gets_the_repairs_too_when_the_input_is_mir() {
    let sandbox = Sandbox::new();
    let plain = llvm::llc("gfx1100", &["-O3"], &sandbox.read("ir/escape.gfx1100.ll")).unwrap();
    let count = plain.lines().find(|line| line.contains(".amdhsa_user_sgpr_count")).unwrap();
    let refusal = "case \"$*\" in *-enable-misched=false*) exit 1; esac";
    sandbox.script("fussy", &format!("{refusal}\nexec llc-22 \"$@\""));
    sandbox
        .run("compile mir/escape.gfx1100.mir -o - --llc ./fussy")
        .succeeds()
        .says("left to plain llc")
        .prints(count);
    let ran = sandbox.run("compile mir/escape.gfx1100.mir -o -").succeeds().prints(count);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

/// Two kernels. Our builds with either allocator are made to look as if `second` spilled.
#[test]
#[ignore = "needs LLVM 22"]
fn one_worse_kernel_gets_llvms_schedule_and_the_others_keep_ours() {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(workspace().join("examples/kernels/source/blur.gfx942.cl")).unwrap();
    let kernel = &source[source.find("kernel ").map(|at| source[..at].rfind("\n\n").unwrap()).unwrap()..];
    sandbox.write("two.cl", format!("{source}{}", kernel.replace("blur(", "second(")));
    sandbox
        .shell("clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O3 -g -S -emit-llvm two.cl")
        .succeeds();
    let spoil = "sed '/.name: *second/,$s/.vgpr_spill_count: 0/.vgpr_spill_count: 3/'";
    let is_early = "{ mkdir once || mkdir twice; } 2>/dev/null";
    let at_first = format!("*-enable-misched=false*) {is_early} && {{ llc-22 \"$@\" | {spoil}; exit; }};;");
    sandbox.script("llc", &format!("case \"$*\" in {at_first} esac\nexec llc-22 \"$@\""));
    let ran = sandbox.run("compile two.ll -o two.s --llc ./llc --stats run.jsonl").succeeds();
    ran.says("`second` went to LLVM's scheduler: wavelift's build of `second` spills 3 VGPRs");

    sandbox.shell("llc-22 -O3 -mcpu=gfx942 two.ll -o plain.s").succeeds();
    let vgprs = |assembly: &str, name: &str| {
        let allocations = read_allocations(&sandbox.read(assembly), Target::new("gfx942", "").unwrap());
        allocations.into_iter().find(|(function, _)| function == name).unwrap().1.vgpr.unwrap()
    };
    sandbox.run("compile two.ll -o ours.s").succeeds();
    assert_eq!(vgprs("two.s", "blur"), vgprs("ours.s", "blur"));
    assert_ne!(vgprs("two.s", "blur"), vgprs("plain.s", "blur"));
    assert_eq!(vgprs("two.s", "second"), vgprs("plain.s", "second"));
    for record in read_records(&sandbox.read("run.jsonl")).unwrap() {
        assert_eq!(record.is_allocated_by_engine(), record.function != "second");
        assert_eq!(record.built_by.unwrap() == "llc", record.function == "second");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_guard_command_judges_two_assemblies() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("llc-22 -O3 -mcpu=gfx942 {BLUR} -o plain.s")).succeeds();
    sandbox.run(&format!("compile --no-guard {BLUR} -o ours.s")).succeeds();
    sandbox.run("guard plain.s ours.s").succeeds().prints("keep ours.s");
    sandbox.write("spilling.s", sandbox.read("ours.s").replace("vgpr_spill_count: 0", "vgpr_spill_count: 3"));
    sandbox
        .run("guard plain.s spilling.s")
        .exits(1)
        .prints("keep plain.s: wavelift's build of `blur` spills 3");
    sandbox.write("other.s", sandbox.read("ours.s").replace("global_buffer", "by_value"));
    assert_eq!(
        sandbox.run("guard --json plain.s other.s").exits(1).json_lines()[0]["interface_differs"],
        true
    );
    let capped = sandbox.run("guard --json --dynamic-lds 65536 plain.s ours.s").json_lines().remove(0);
    assert_eq!(capped["ours"][0]["occupancy"], capped["plain"][0]["occupancy"]);
    sandbox.run(&format!("guard {BLUR}")).exits(1).says("no `.amdgcn_target`");
}
