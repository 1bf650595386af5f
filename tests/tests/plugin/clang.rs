//! From source to a code object in one command, as docs/plugin.md shows it.

use std::path::Path;
use std::process::Command;

use wavelift_tests::llvm;

use crate::{builders, records_in};

/// The machine that an ELF header names for AMD's GPUs, and the type of a linked code object.
const EM_AMDGPU: u8 = 224;
const ET_DYN: u8 = 3;

#[track_caller]
fn builds(source: &str, options: &str, kernel: &str) {
    let plugin = llvm::plugin();
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/kernels/plugin").join(source);
    let ran = Command::new("clang-22")
        .current_dir(&folder)
        .args(options.split(' '))
        .args(["-nogpulib", "-O3", "-Werror", &format!("-fplugin={plugin}"), "-o", "kernel.hsaco"])
        .args(["-Xclang", "-mllvm", "-Xclang", "-wavelift-stats=stats.jsonl"])
        .args(["-Xclang", "-mllvm", "-Xclang", "-verify-machineinstrs"])
        .arg(source)
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));

    let object = std::fs::read(folder.path().join("kernel.hsaco")).unwrap();
    assert_eq!((&object[..4], object[16], object[18]), (&b"\x7fELF"[..], ET_DYN, EM_AMDGPU));
    assert!(String::from_utf8_lossy(&object).contains(&format!("{kernel}.kd")));
    assert!(builders(&records_in(&folder.path().join("stats.jsonl"))).contains(&(kernel, "plugin")));
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn opencl() {
    builds("stencil.cl", "--target=amdgcn-amd-amdhsa -mcpu=gfx1100", "stencil");
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn opencl_with_debug_information() {
    builds("stencil.cl", "--target=amdgcn-amd-amdhsa -mcpu=gfx942 -g", "stencil");
}

#[test]
#[ignore = "needs LLVM 22 and the plugin"]
fn hip() {
    let options = "--offload-arch=gfx942 --offload-device-only --no-gpu-bundle-output -nogpuinc";
    builds("gravity.hip", options, "gravity");
}
