//! A scratch folder with the example kernels, in which the binary runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use walkdir::WalkDir;

pub const BLUR: &str = "mir/blur.gfx942.mir";
pub const MATMUL: &str = "mir/matmul.gfx90a.mir";

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn binary() -> &'static Path {
    wavelift_tests::command::wavelift(env!("CARGO_CRATE_NAME"))
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// A folder that holds `ir/` and `mir/` of the examples.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        for folder in ["ir", "mir"] {
            for file in fs::read_dir(workspace().join("examples/kernels").join(folder)).unwrap().flatten() {
                sandbox.write(
                    &format!("{folder}/{}", file.file_name().display()),
                    fs::read(file.path()).unwrap(),
                );
            }
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Makes a shell script. Another process writes it: one that this process had open could be
    /// inherited by another test's child, and could then not be run.
    pub fn script(&self, name: &str, body: &str) {
        self.write("draft", format!("#!/bin/sh\n{body}\n"));
        self.shell(&format!("cp draft {name}")).succeeds();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// All files under a folder, hidden ones too, with their content.
    pub fn contents(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let entries = WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        let name = |path: &Path| path.strip_prefix(self.path(folder)).unwrap().display().to_string();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| (name(file.path()), fs::read(file.path()).unwrap())).collect()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.contents(folder).into_iter().map(|(name, _)| name).collect()
    }

    /// The binary with these arguments, which spaces separate.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    /// As [`Self::command`], started by another program.
    pub fn command_under(&self, launcher: &[&str], arguments: &str) -> Command {
        let mut command = Command::new(launcher[0]);
        command.args(&launcher[1..]).arg(binary()).args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a shell's command line, in which `$WAVELIFT` is the binary.
    pub fn shell(&self, line: &str) -> Ran {
        Ran::of(Command::new("sh").args(["-c", line]).env("WAVELIFT", binary()).current_dir(self.0.path()))
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A name that is markup, an escape and a command, and a kernel of that name for gfx942.
pub fn kernel_with_awkward_name() -> (&'static str, String) {
    let name = r#"</script><img src=x>"\N &lt; $(ü)"#;
    let body = "  bb.0:\n    %0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec\n    S_ENDPGM 0, implicit %0\n";
    (name, format!("---\nname: '{name}'\nbody: |\n{body}...\n"))
}
