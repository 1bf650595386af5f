//! Compiles the C++ bridge against LLVM 22's headers. `LLVM_CONFIG` names another `llvm-config`.
//!
//! The plugin is not linked with LLVM: it takes LLVM's symbols from the program that loads it.

use std::path::Path;
use std::process::Command;

fn main() {
    if let Err(cause) = build() {
        println!("cargo::error={cause}");
    }
}

fn build() -> Result<(), String> {
    println!("cargo::rerun-if-changed=bridge");
    println!("cargo::rerun-if-env-changed=LLVM_CONFIG");
    let config = std::env::var("LLVM_CONFIG").unwrap_or_else(|_| "llvm-config-22".to_owned());
    let ask = |question| {
        output_of(Command::new(&config).arg(question)).map_err(|cause| {
            format!("{cause}; the plugin needs LLVM 22's headers (llvm-22-dev), or LLVM_CONFIG to find them")
        })
    };
    let version = ask("--version")?;
    if !version.starts_with("22.") {
        return Err(format!("{config} is from LLVM {version}, and the plugin needs LLVM 22"));
    }

    let objects = cc::Build::new()
        .cpp(true)
        .file("bridge/plugin.cpp")
        // As system headers, LLVM's own raise no warnings.
        .flags(["-isystem", &ask("--includedir")?])
        .flags(ask("--cxxflags")?.split_whitespace())
        .try_compile_intermediates()
        .map_err(|error| error.to_string())?;
    let objcopy = Path::new(&ask("--bindir")?).join("llvm-objcopy");
    for object in objects {
        // With weak references, another LLVM release can load the plugin far enough to be told so.
        output_of(Command::new(&objcopy).args(["--wildcard", "--weaken-symbol=_Z*4llvm*"]).arg(&object))?;
        println!("cargo::rustc-link-arg-cdylib={}", object.display());
    }
    println!("cargo::rustc-link-arg-cdylib=-lstdc++");
    Ok(())
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
