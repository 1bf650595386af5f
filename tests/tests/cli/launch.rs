//! Launch-time LDS from `NAME.json`.

use wavelift::stats::read_records;
use wavelift_tests::llvm;

use crate::sandbox::{BLUR, Sandbox};

const BESIDE_BLUR: &str = "mir/blur.gfx942.json";
/// Leaves room for two groups of blur, and so for two waves.
const TRITON: &str = r#"{"hash": "5e", "target": {"arch": "gfx942"}, "shared": 32768, "name": "blur"}"#;

fn most_waves(sandbox: &Sandbox, arguments: &str) -> Vec<u64> {
    let functions = sandbox.run(&format!("pressure --json {arguments}")).succeeds().json_lines();
    functions.iter().map(|function| function["max_occupancy"].as_u64().unwrap()).collect()
}

#[test]
fn it_counts_for_its_own_input_alone_unless_the_option_is_given() {
    let sandbox = Sandbox::new();
    sandbox.write("mir/a.b.mir.zst", zstd::encode_all(sandbox.read(BLUR).as_bytes(), 1).unwrap());
    let without = most_waves(&sandbox, "mir -j1");
    sandbox.write("mir/a.b.json", "\u{feff}{\r\n \"shared\": 16384.0\r\n}\r\n");
    sandbox.write(BESIDE_BLUR, TRITON);
    assert_eq!(without[..2], [8, 8]);
    assert_eq!(most_waves(&sandbox, "mir -j1"), [&[4, 2], &without[2..]].concat());
    assert_eq!(most_waves(&sandbox, "mir --dynamic-lds 0"), without);
    assert_eq!(most_waves(&sandbox, &format!("{BLUR} --dynamic-lds 16384")), [4]);
}

#[test]
fn each_command_gives_what_the_option_gives() {
    let sandbox = Sandbox::new();
    for command in ["opt -o -", "opt -o out.mir --pass none --stats -", "report -o -", "pressure"] {
        let run = |option: &str| sandbox.run(&format!("{command} {BLUR}{option}")).succeeds().stdout;
        sandbox.write(BESIDE_BLUR, "{}");
        let (without, expected) = (run(""), run(" --dynamic-lds 32768"));
        sandbox.write(BESIDE_BLUR, TRITON);
        assert!(run("") == expected && expected != without, "{command}");
    }
}

#[test]
fn a_broken_file_is_an_error_and_another_tools_is_not() {
    let sandbox = Sandbox::new();
    let broken = [
        (r#"{"shared": "32K"}"#, "is \"32K\", and must be a whole number"),
        (r#"{"shared": 0.5}"#, "is 0.5"),
        (r#"{"shared": -1}"#, "is -1"),
        (r#"{"shared": 4294967296}"#, "is 4294967296"),
        ("{\n'shared': 1}", "line 2"),
        (&TRITON[..20], "EOF"),
        (&TRITON.repeat(2), "several objects"),
    ];
    for (text, cause) in broken {
        sandbox.write(BESIDE_BLUR, text);
        sandbox.run("opt mir -o out").exits(1).says(BESIDE_BLUR).says(cause).says("3 files written");
    }
    sandbox.run(&format!("dag {BLUR}")).exits(1).says(BESIDE_BLUR);
    assert_eq!(most_waves(&sandbox, &format!("{BLUR} --dynamic-lds 32768")), [2]);
    for other in
        ["", "[1]", r#"{"traceEvents": []}"#, "{\"function\": \"shared\"}\n{}\n", r#"{"file": "a"},"#]
    {
        sandbox.write(BESIDE_BLUR, other);
        assert_eq!(most_waves(&sandbox, BLUR), [8], "{other}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn compile_counts_it_on_both_routes() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(llvm::plugin(), sandbox.path("plugin.so")).unwrap();
    sandbox.write("ir/blur.gfx942.json", TRITON);
    for route in ["", " --plugin plugin.so"] {
        let ran = sandbox.run(&format!("compile ir/blur.gfx942.ll -o out.s --stats -{route}")).succeeds();
        assert_eq!(read_records(&ran.stdout).unwrap()[0].allocation.unwrap().occupancy, Some(2), "{route}");
    }
}
