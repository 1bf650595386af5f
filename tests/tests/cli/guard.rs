//! `compile` keeps plain llc's build where its own is worse, is launched differently, or cannot be made.

use wavelift::stats::read_records;
use wavelift_tests::llvm;

use crate::sandbox::{Ran, Sandbox};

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
