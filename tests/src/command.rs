//! Finds the `wavelift` command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde_json::Value;

/// Cargo hands a test only its own package's binaries, so this asks it for the engine's. `test` is the name of the
/// test target that is running.
pub fn wavelift(test: &str) -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--bin=wavelift", "--message-format=json-render-diagnostics"]);
        // With a test among the targets, dependencies get the features that `cargo test` built them with.
        cargo.arg(format!("--test={test}"));
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        // Build scripts watch some of the variables that cargo sets for a test, and would run again.
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
        let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
        let output =
            cargo.current_dir(workspace).stderr(Stdio::inherit()).output().expect("cargo can be run");
        assert!(output.status.success(), "cargo cannot build wavelift");
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
        messages
            .filter(|message| message["target"]["name"] == "wavelift")
            .find_map(|message| Some(message["executable"].as_str()?.into()))
            .expect("cargo names the executable")
    })
}
