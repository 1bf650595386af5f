//! LLVM as an oracle. A test that uses it carries `#[ignore = "needs LLVM 22"]`, and `tests/run` runs it.

use std::io::Write;
use std::process::{Command, Output};

use wavelift::components::target::Release;

/// The releases to compare with: those that `WAVELIFT_LLVM` lists, as in `19,20`, or else the two that Debian has.
/// Their programs are called `llc-19`, `clang-19` and so on.
pub fn releases() -> Vec<Release> {
    let numbers = std::env::var("WAVELIFT_LLVM").unwrap_or_else(|_| "19,22".to_owned());
    let release = |number: &str| Release::numbered(number.parse().ok()?);
    numbers.split(',').map(release).collect::<Option<_>>().expect("WAVELIFT_LLVM lists known releases")
}

/// Whether a release's llc can generate code for a GPU.
pub fn has_gpu(release: Release, gpu: &str) -> bool {
    let first = match gpu {
        "gfx950" | "gfx9-4-generic" | "gfx1153" => Release::Llvm20,
        // LLVM 21 knows the first of these by name, but has few of its instructions.
        "gfx1250" | "gfx1251" => Release::Llvm22,
        _ => Release::Llvm19,
    };
    release >= first
}

/// The plugin that `WAVELIFT_PLUGIN` names.
pub fn plugin() -> String {
    std::env::var("WAVELIFT_PLUGIN").expect("WAVELIFT_PLUGIN names the plugin, as under tests/run")
}

/// The IR that a release's clang makes of `tests/kernels/crowded.cl`, with debug information.
pub fn crowded_kernels(release: Release, gpu: &str) -> String {
    let output = Command::new(format!("clang-{}", release.number()))
        .args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), "-nogpulib", "-O3", "-g"])
        .args(["-S", "-emit-llvm", "-o", "-", concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/crowded.cl")])
        .output()
        .expect("clang can be run");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("IR is text")
}

/// Runs `llc-22` for `gpu` on `input`, which is IR unless `arguments` hold `-x=mir`.
pub fn run_llc(gpu: &str, arguments: &[&str], input: &str) -> Output {
    run_llc_of(Release::default(), gpu, arguments, input)
}

fn run_llc_of(release: Release, gpu: &str, arguments: &[&str], input: &str) -> Output {
    // The file's name shows in the output, so the input goes through standard input.
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    file.write_all(input.as_bytes()).expect("a temporary file can be written");
    Command::new(format!("llc-{}", release.number()))
        .args(["-mtriple=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), "-o", "-"])
        .args(arguments)
        .stdin(file.reopen().expect("a temporary file can be read"))
        .output()
        .expect("llc can be run")
}

/// What llc prints for `input`, or else its complaint.
pub fn llc(gpu: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    llc_of(Release::default(), gpu, arguments, input)
}

/// As [`llc`], with any release's.
pub fn llc_of(release: Release, gpu: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    let output = run_llc_of(release, gpu, arguments, input);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Has llc load and verify `mir`, run one pass (or `none`), and print the result.
pub fn run_pass(gpu: &str, features: &str, pass: &str, mir: &str) -> Result<String, String> {
    llc(
        gpu,
        &["-x=mir", &format!("-mattr={features}"), &format!("-run-pass={pass}"), "-verify-machineinstrs"],
        mir,
    )
}

/// Has llc finish scheduled `mir` into assembly, with its own scheduler off.
pub fn finish(gpu: &str, mir: &str) -> Result<String, String> {
    llc(gpu, &["-x=mir", "-O3", "-start-before=machine-scheduler", "-enable-misched=false"], mir)
}

/// Makes MIR that llc printed for a wave of 32 loadable: it reads implicit operands only as `$vcc`.
pub fn loadable(mir: &str) -> String {
    let mut pieces = mir.split("$vcc_lo");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let operand = out.rsplit([',', '\n']).next().unwrap_or_default();
        let is_implicit = operand.split(' ').any(|word| word.starts_with("implicit"));
        out.extend([if is_implicit { "$vcc" } else { "$vcc_lo" }, piece]);
    }
    out
}
