//! `opt` on sound input.

use crate::sandbox::{BLUR, Sandbox};

#[test]
fn the_example_gains_waves_and_says_so() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&format!("opt {BLUR} -o out.mir")).succeeds();
    assert_eq!(ran.says("blur (gfx942): VGPRs 102 -> ").says("occupancy 4 -> ").stdout, "");
    let after = sandbox.run("pressure out.mir --json").succeeds().json_lines();
    assert!(after[0]["occupancy"].as_u64() > Some(4));
}

#[test]
fn a_folder_is_mirrored_alike_at_any_thread_count() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir mir/deep && mv mir/hash* mir/deep && echo notes > mir/README.txt").succeeds();
    sandbox.run("opt mir -o one -j1 --stats one.jsonl").succeeds().says("4 files written");
    assert_eq!(sandbox.run("opt mir -o three -j3 --stats three.jsonl -q").succeeds().stderr, "");
    let names = ["blur.gfx942.mir", "deep/hash.gfx1201.mir", "escape.gfx1100.mir", "matmul.gfx90a.mir"];
    assert_eq!(sandbox.names("one"), names);
    assert!(sandbox.contents("one") == sandbox.contents("three"));
    assert_eq!(sandbox.read("one.jsonl"), sandbox.read("three.jsonl"));
}

#[test]
fn outputs_inside_the_input_folder_are_not_taken_as_inputs() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.run("opt mir -o mir/out --pass none").succeeds().says("4 files written");
    }
}

#[test]
fn standard_streams_give_what_files_do() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("opt {BLUR} -o out/")).succeeds();
    let piped = sandbox.shell(&format!("\"$WAVELIFT\" opt - -o - < {BLUR}")).succeeds();
    assert!(piped.stdout == sandbox.read("out/blur.gfx942.mir"));
    assert!(sandbox.run(&format!("opt {BLUR} -o - --pass none")).succeeds().stdout == sandbox.read(BLUR));
}

#[test]
fn steps_can_be_timed_and_printed() {
    let sandbox = Sandbox::new();
    let opt = |options: &str| sandbox.run(&format!("opt {BLUR} -o out.mir {options}"));
    opt("--time-passes").succeeds().says("%  read\n").says("%  dag\n").says("%  check\n").says("%  write\n");
    assert!(!opt("--time-passes --no-check").succeeds().stderr.contains("check"));
    opt("--print-after dag").succeeds().says("# blur after dag\n---\nname:");
    let dump = opt("--print-after schedule -q").succeeds().stderr;
    assert!(sandbox.read("out.mir").contains(dump.split_once('\n').unwrap().1));
    opt("--print-after nothing").exits(2).says("its steps are: read, ");
}

#[test]
fn launch_time_lds_caps_the_occupancy() {
    Sandbox::new()
        .run(&format!("opt {BLUR} -o out.mir --dynamic-lds 32768"))
        .succeeds()
        .says("occupancy 2 -> 2");
}

#[test]
fn wrong_usage_has_status_2() {
    let sandbox = Sandbox::new();
    let wrong = [
        "mir",
        "mir -o -",
        "- - -o out",
        "mir -o out -j0",
        "mir -o out --mcpu gfx1",
        "mir -o out --shard 0/2",
    ];
    for arguments in wrong {
        sandbox.run(&format!("opt {arguments}")).exits(2).says("error: ");
    }
    sandbox.run(&format!("opt mir -o out --stats {BLUR}")).exits(2).says("names an input");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let sandbox = Sandbox::new();
    let script = sandbox.run("completions bash").succeeds().stdout;
    for command in ["opt", "compile", "pressure", "check", "dag", "report", "diff", "completions"] {
        sandbox.run(&format!("{command} --help")).succeeds().prints("Example");
        assert!(script.contains(&format!("wavelift,{command})")));
    }
}
