//! `--mcpu` and `--mattr` on inputs that name their own target.

use crate::sandbox::{BLUR, Sandbox};

const IGNORED_GPU: &str = "--mcpu gfx1100 is ignored where the input says \"target-cpu\"=\"gfx942\"";

#[test]
fn every_command_warns_of_a_gpu_that_the_input_overrides() {
    let sandbox = Sandbox::new();
    for command in ["opt -o out.mir", "pressure", "dag", "report -o page.html", &format!("check {BLUR}")] {
        let run = |gpu| sandbox.run(&format!("{command} {BLUR} --mcpu {gpu}")).succeeds();
        run("gfx1100").says(&format!("warning: {BLUR}: {IGNORED_GPU}"));
        assert!(!run("gfx942").stderr.contains("warning"), "{command}");
    }
    assert_eq!(sandbox.run(&format!("opt {BLUR} -o out.mir --mcpu gfx1100 -q")).succeeds().stderr, "");
}

#[test]
fn a_feature_gets_a_warning_if_the_input_has_it_otherwise() {
    let sandbox = Sandbox::new();
    for (own, asked, warnings) in [
        (Some("+wavefrontsize32"), "+wavefrontsize64", 1),
        (Some("+dpp"), "+wavefrontsize64,+cumode", 2),
        (Some("+dpp"), "-dpp", 1),
        (Some("+dpp"), "+dpp,+wavefrontsize32", 0),
        (Some("-cumode,+cumode"), "+cumode", 0),
        (None, "+wavefrontsize64", 0),
    ] {
        let attribute = own.map(|own| format!("\"target-features\"=\"{own}\"")).unwrap_or_default();
        let kernel = wavelift_tests::mir::kernel(&attribute, "bb.0:\nS_ENDPGM 0");
        sandbox.write("k.mir", format!("# \"target-cpu\"=\"gfx900\"\n{kernel}"));
        let ran = sandbox.run(&format!("pressure k.mir --mcpu gfx1100 --mattr {asked}")).succeeds();
        assert_eq!(ran.stderr.matches("warning: ").count(), warnings, "{own:?} and {asked}: {}", ran.stderr);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_warns_for_text_and_for_bitcode() {
    let sandbox = Sandbox::new();
    sandbox.write("k.ll", "target triple = \"amdgcn-amd-amdhsa\"\ndefine amdgpu_kernel void @k() \"target-cpu\"=\"gfx942\" {\n  ret void\n}\n");
    sandbox.shell("llvm-as-22 k.ll").succeeds();
    for input in ["k.ll", "k.bc"] {
        let ran = sandbox.run(&format!("compile {input} -o k.s --mcpu gfx1100")).succeeds();
        assert_eq!(ran.stderr.matches(IGNORED_GPU).count(), 1, "{}", ran.stderr);
    }
}
