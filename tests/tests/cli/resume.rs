//! `--resume` skips what is the same, and nothing else.

use wavelift::batch::{Digest, Stamp};
use wavelift_tests::llvm;

use crate::sandbox::{BLUR, MATMUL, Sandbox};

const NO_GPU: &str = "name: f\nbody: |\n  bb.0:\n    S_ENDPGM 0\n";

#[track_caller]
fn writes(sandbox: &Sandbox, arguments: &str, count: usize) {
    let ran = sandbox.run(&format!("{arguments} --resume")).succeeds();
    let summary = ran.stderr.lines().find(|line| line.contains(" written")).unwrap();
    assert!(summary.starts_with(&format!("{count} file")), "{arguments}: {summary}");
}

#[test]
fn content_counts_and_dates_do_not() {
    let sandbox = Sandbox::new();
    sandbox.run("opt mir -o out").succeeds();
    assert_eq!(sandbox.names("out"), sandbox.names("mir"));
    sandbox.shell("touch -t 200001010000 out/* && cp -r mir moved").succeeds();
    writes(&sandbox, "opt moved -o out", 0);

    sandbox.shell(&format!("cp {MATMUL} {BLUR} && touch -t 199001010000 {BLUR}")).succeeds();
    writes(&sandbox, "opt mir -o out", 1);
    assert!(sandbox.read("out/blur.gfx942.mir") == sandbox.read("out/matmul.gfx90a.mir"));

    let whole = sandbox.contents("out");
    sandbox.shell("rm out/blur* && echo edited >> out/hash.gfx1201.mir").succeeds();
    writes(&sandbox, "opt mir -o out", 2);
    assert!(sandbox.contents("out") == whole);

    sandbox.write("mir/blur.gfx942.json", r#"{"shared": 1024}"#);
    writes(&sandbox, "opt mir -o out", 1);
    sandbox.write("mir/blur.gfx942.json", r#"{"shared": 1024, "name": "blur"}"#);
    writes(&sandbox, "opt mir -o out", 0);
}

#[test]
fn each_option_counts_that_can_change_an_output() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.mir", NO_GPU);
    sandbox.write("in/b.mir", NO_GPU);
    let first = "opt in -o out --mcpu gfx942";
    writes(&sandbox, first, 2);
    writes(&sandbox, &format!("{first} -j1 -v --shard 1/1 --time-passes --effort normal"), 0);
    writes(&sandbox, "opt in -o out --mcpu gfx1100", 2);
    assert!(sandbox.read("out/a.mir").contains("occupancy: 16"));
    for option in [
        "--mattr -xnack",
        "--dynamic-lds 1",
        "--pass none",
        "--pass allocate",
        "--effort high",
        "--no-remat",
        "--no-motion",
        "--max-waves 2",
        "--margin 1",
        "--no-check",
    ] {
        writes(&sandbox, first, 2);
        writes(&sandbox, &format!("{first} {option}"), 2);
        writes(&sandbox, &format!("{first} {option}"), 0);
    }
}

#[test]
fn records_must_be_those_of_the_same_build() {
    let sandbox = Sandbox::new();
    let resume = "opt mir -o out --stats run.jsonl";
    writes(&sandbox, resume, 4);
    let whole = sandbox.read("run.jsonl");

    // Killed between the two records of one module, and within one.
    for length in [whole.rfind("hash.gfx1201").unwrap(), whole.len() - 5] {
        sandbox.write("run.jsonl", &whole[..length]);
        writes(&sandbox, resume, if length == whole.len() - 5 { 1 } else { 2 });
        assert_eq!(sandbox.read("run.jsonl"), whole);
    }

    // The outputs are right, and a record is from other options.
    sandbox.run(&format!("opt {BLUR} -o other.mir --max-waves 4 --stats run.jsonl")).succeeds();
    let other = sandbox.read("run.jsonl");
    assert_ne!(other, whole);
    writes(&sandbox, resume, 1);
    assert_eq!(sandbox.read("run.jsonl"), whole);

    // Killed before the new records took the place of the old.
    sandbox.write("run.jsonl", other + &whole);
    writes(&sandbox, resume, 0);
    assert_eq!(sandbox.read("run.jsonl"), whole);
}

#[test]
fn a_stamp_beside_an_output_serves_as_one_on_it() {
    let sandbox = Sandbox::new();
    let (output, fingerprint) = (sandbox.path("out/k.s"), Digest::of(&["input"]));
    sandbox.write("out/k.s", "code");
    Stamp { fingerprint, content: Digest::of(&["co", "de"]), details: 7 }.put_beside(&output).unwrap();
    assert_eq!(sandbox.names("out"), [".k.s.wavelift", "k.s"]);
    assert_eq!(Stamp::find(&output, fingerprint), Some(7));
    assert_eq!(Stamp::<u32>::find(&output, fingerprint.and("")), None);
    sandbox.write("out/k.s", "other code");
    assert_eq!(Stamp::<u32>::find(&output, fingerprint), None);
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn the_tools_count_and_the_machine_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.ll", "define amdgpu_kernel void @a() {\n  ret void\n}\n");
    sandbox.write("in/b.ll", "define amdgpu_kernel void @b() {\n  ret void\n}\n");
    sandbox.script("llc", "[ \"$1\" = --version ] && exec cat banner\nexec llc-22 \"$@\"");
    let banner =
        |version, host| sandbox.write("banner", format!("LLVM version {version}\nHost CPU: {host}\namdgcn"));
    let compile = "compile in -o out --mcpu gfx942 --llc ./llc";
    banner("22.1.0", "znver3");
    writes(&sandbox, compile, 2);
    banner("22.1.0", "znver5");
    writes(&sandbox, &format!("{compile} --timeout 900"), 0);
    banner("22.1.1", "znver5");
    writes(&sandbox, compile, 2);

    sandbox.shell(&format!("cp '{}' one.so && cp one.so two.so", llvm::plugin())).succeeds();
    writes(&sandbox, &format!("{compile} --plugin one.so"), 2);
    writes(&sandbox, &format!("{compile} --plugin two.so"), 0);
    sandbox.shell("echo >> two.so").succeeds();
    writes(&sandbox, &format!("{compile} --plugin two.so"), 2);
}
