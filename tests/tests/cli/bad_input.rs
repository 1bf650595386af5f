//! Input as it really comes: what must make no difference, and what must get a clear error.

use crate::sandbox::{BLUR, MATMUL, Sandbox};

fn trimmed_lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

#[test]
fn untidy_files_give_the_clean_result() {
    let sandbox = Sandbox::new();
    let clean = sandbox.read(MATMUL);
    let expected = sandbox.run(&format!("opt {MATMUL} -o -")).succeeds().stdout;
    let variants = [
        ("crlf.mir", clean.replace('\n', "\r\n")),
        ("cr.mir", clean.replace('\n', "\r")),
        ("bom.mir", format!("\u{feff}{clean}")),
        ("tabs.mir", clean.replace(" = ", "\t=\t").replace("\n    %", "\n\t%")),
        ("trailing.mir", clean.replace('\n', "  \n")),
        ("unended.mir", clean.trim_end().to_owned()),
        ("größe 行列.mir", clean.clone()),
        ("triton.txt", format!("{clean}\n---\n========== SCHEDULING DAG ==========\nSU(0): %0 = COPY\n")),
    ];
    variants.iter().for_each(|(name, text)| sandbox.write(&format!("in/{name}"), text));
    sandbox.write("in/packed.mir.zst", zstd::encode_all(clean.as_bytes(), 1).unwrap());
    sandbox.run("opt in -o out").succeeds().says("9 files written");
    for (name, bytes) in sandbox.contents("out") {
        let found = String::from_utf8(bytes).unwrap().replace('\t', " ");
        assert!(trimmed_lines(&found) == trimmed_lines(&expected), "{name}");
    }
}

#[test]
fn a_bad_file_names_its_cause_and_costs_only_itself() {
    let sandbox = Sandbox::new();
    let good = sandbox.read(MATMUL);
    let line_before = |text: &str| good[..good.find(text).unwrap()].rfind('\n').unwrap() + 1;
    let typed = |line: &str| {
        format!("---\nname: f\nbody: |\n  bb.0:\n    {line}\n    S_ENDPGM 0\n...\n").into_bytes()
    };
    let cases: Vec<(&str, Vec<u8>, &str)> = vec![
        ("empty", Vec::new(), "empty or cut off"),
        ("binary", b"\x7fELF\x02\x01\xff\xfe".to_vec(), "not MIR text"),
        ("cut-in-ir", good[..2000].into(), "cut off"),
        ("cut-in-keys", good[..line_before("frameInfo:")].into(), "cut off"),
        ("cut-in-entry", good[..line_before("S_LOAD_DWORD")].into(), "cut off"),
        ("cut-in-last-block", good[..line_before("S_ENDPGM")].into(), "cut off"),
        ("ir", sandbox.read("ir/matmul.gfx90a.ll").into(), "LLVM IR"),
        ("no-block", typed("S_BRANCH %bb.7"), "bb.7"),
        ("x86", good.replace("amdgcn-amd-amdhsa", "x86_64-linux").into(), "not for amdgcn"),
        ("class", typed("%0:vgpr_33 = IMPLICIT_DEF"), "LLVM version"),
        ("generic", typed("%0:_(s32) = G_IMPLICIT_DEF"), "generic"),
        ("allocated", good.replace("noVRegs:         false", "noVRegs: true").into(), "already allocated"),
        ("huge-number", typed("%4000000000:vgpr_32 = IMPLICIT_DEF"), "1073741824"),
    ];
    sandbox.write("in/good.mir", &good);
    let mut unexplained = Vec::new();
    for (name, bytes, cause) in &cases {
        sandbox.write(&format!("in/{name}.mir"), bytes);
        let ran = sandbox.run(&format!("opt in/{name}.mir -o alone.mir --mcpu gfx90a"));
        if ran.status != Some(1)
            || !ran.stderr.contains(cause)
            || !ran.stderr.contains(&format!("in/{name}.mir"))
        {
            unexplained.push(format!("{name}: {}", ran.stderr));
        }
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
    let ran = sandbox.run("opt in missing.mir -o out --mcpu gfx90a").exits(1);
    ran.says("in/class.mir:5:8").says("missing.mir: cannot read it").says("1 file written, 14 failed");
    assert_eq!(sandbox.names("out"), ["good.mir"]);
}

#[test]
fn a_high_register_number_needs_little_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("in.mir", "name: f\nbody: |\n  bb.1000000000:\n    %1000000000:vgpr_32 = IMPLICIT_DEF\n");
    let limited = "ulimit -d 1000000 && \"$WAVELIFT\" opt in.mir -o - --mcpu gfx90a -j1";
    sandbox.shell(limited).succeeds().prints("%1000000000");
}

#[test]
fn a_pass_refuses_mir_from_another_stage() {
    let ran = Sandbox::new().run(&format!("opt {MATMUL} -o out.mir --pass vgpr-liverange"));
    ran.exits(1).says("needs SSA form").says("matmul.gfx90a.mir:");
}

#[test]
fn two_inputs_never_share_an_output() {
    let sandbox = Sandbox::new();
    sandbox.write("other/blur.gfx942.mir", sandbox.read(MATMUL));
    sandbox.run("opt mir other -o out").exits(1).says("is also the output of other/blur.gfx942.mir");
    assert_eq!(sandbox.names("out"), ["escape.gfx1100.mir", "hash.gfx1201.mir", "matmul.gfx90a.mir"]);
}

#[test]
fn an_input_is_overwritten_only_on_request() {
    let sandbox = Sandbox::new();
    let original = sandbox.contents("mir");
    sandbox.shell("ln -s mir alias").succeeds();
    for output in ["mir", "alias", "ir/../mir"] {
        sandbox.run(&format!("opt mir -o {output}")).exits(1).says("--in-place");
    }
    sandbox.run(&format!("report mir -o {BLUR}")).exits(2).says("would overwrite");
    assert!(sandbox.contents("mir") == original);
    sandbox.run("opt mir -o mir --in-place").succeeds();
    assert!(sandbox.contents("mir") != original);
}

#[test]
fn a_write_that_fails_keeps_the_old_output_and_the_rest_of_the_batch() {
    let sandbox = Sandbox::new();
    sandbox.write("in/small.mir", "name: f\nbody: |\n  bb.0:\n    S_ENDPGM 0\n");
    sandbox.write("in/large.mir", sandbox.read(BLUR));
    sandbox.write("out/large.mir", "old");
    // A limit on file size fails a write part of the way, as a full disk does.
    let limited = "trap '' XFSZ; ulimit -f 16; \"$WAVELIFT\" opt in -o out --mcpu gfx90a";
    sandbox.shell(limited).exits(1).says("cannot write out/large.mir");
    assert_eq!(sandbox.names("out"), ["large.mir", "small.mir"]);
    assert_eq!(sandbox.read("out/large.mir"), "old");
    if cfg!(target_os = "linux") {
        sandbox.shell(&format!("\"$WAVELIFT\" opt {BLUR} -o - > /dev/full")).exits(1).says("No space left");
    }
}
