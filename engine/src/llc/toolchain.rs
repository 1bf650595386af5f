//! Finding llc and the linker, and calling them.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::process::{self, Printed};
use crate::batch::interrupt;

/// The LLVM release whose MIR the engine reads and writes.
pub const LLVM_VERSION: u32 = 22;

/// However short the limit for compiling, a program gets this long to give its version.
const MIN_PROBE_TIME: Duration = Duration::from_secs(10);

const HOW_TO_INSTALL: &str = "on Debian or Ubuntu, `apt-get install llvm-22 lld-22` installs it \
    (https://apt.llvm.org has packages for older releases)";

/// What went wrong with llc or the linker.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// There is no such program.
    #[error("cannot find {tool}: {HOW_TO_INSTALL}, or {option} says where it is")]
    Missing {
        /// The name that was tried first.
        tool: String,
        /// The command-line option that names it.
        option: &'static str,
    },
    /// llc is not from [`LLVM_VERSION`], or lacks the AMDGPU back end.
    #[error("{tool} {found}, and wavelift needs LLVM {LLVM_VERSION} with AMDGPU: {HOW_TO_INSTALL}")]
    Unsuitable {
        /// The program.
        tool: String,
        /// What it is instead.
        found: String,
    },
    /// It could not be started, or its files could not be written.
    #[error("cannot run {tool}: {cause}")]
    Run {
        /// The program.
        tool: String,
        /// What the system said.
        cause: io::Error,
    },
    /// It took too long, and was stopped.
    #[error("{tool} was stopped after {} s; --timeout gives it longer", limit.as_secs_f64())]
    TimedOut {
        /// The program.
        tool: String,
        /// The time that it had.
        limit: Duration,
    },
    /// Its output lacks a descriptor that had to be corrected.
    #[error("there is no HSA kernel descriptor for `{kernel}`, in which to correct the count of user SGPRs")]
    NoDescriptor {
        /// The kernel.
        kernel: String,
    },
    /// It refused its input, or crashed.
    #[error("{tool} failed ({status}){complaint}")]
    Failed {
        /// The program.
        tool: String,
        /// How it ended.
        status: ExitStatus,
        /// The gist of its standard error, each line after a line break.
        complaint: String,
    },
}

/// An llc of the right version, and perhaps a linker.
#[derive(Clone, Debug)]
pub struct Toolchain {
    llc: PathBuf,
    linker: PathBuf,
    limit: Duration,
    versions: String,
}

impl Toolchain {
    /// Takes the llc given, or else `llc-22` or `llc` on the path, and checks its version.
    /// No single run of it may take longer than `limit`.
    pub fn find(llc: Option<&Path>, limit: Duration) -> Result<Self, ToolError> {
        let names = llc.map_or_else(|| vec!["llc-22".into(), "llc".into()], |given| vec![given.to_owned()]);
        let (llc, banner) = first_that_runs(names, "--llc", limit)?;
        let version = banner.split_once("LLVM version ").and_then(|(_, rest)| rest.split_whitespace().next());
        let found = match version {
            None => "gives no LLVM version".to_owned(),
            Some(version) if !version.starts_with(&format!("{LLVM_VERSION}.")) => {
                format!("is LLVM {version}")
            }
            Some(_) if !banner.contains("amdgcn") => "has no AMDGPU back end".to_owned(),
            Some(_) => {
                return Ok(Self { llc, linker: "ld.lld-22".into(), limit, versions: version_lines(&banner) });
            }
        };
        Err(ToolError::Unsuitable { tool: llc.display().to_string(), found })
    }

    /// Takes the linker given, or else looks beside llc and on the path. Only code objects need one.
    pub fn with_linker(self, linker: Option<&Path>) -> Result<Self, ToolError> {
        let usual = || {
            let names = ["ld.lld-22", "ld.lld"];
            let beside = names.map(|name| self.llc.with_file_name(name));
            beside.into_iter().chain(names.map(PathBuf::from)).collect()
        };
        let names = linker.map_or_else(usual, |given| vec![given.to_owned()]);
        let (linker, banner) = first_that_runs(names, "--lld", self.limit)?;
        Ok(Self { linker, versions: self.versions + &version_lines(&banner), ..self })
    }

    /// What llc, and the linker if there is one, say of their versions.
    pub fn versions(&self) -> &str {
        &self.versions
    }

    /// The IR of `bitcode` as text, which llc prints if it is stopped at once.
    pub fn disassemble(&self, bitcode: &[u8]) -> Result<Vec<u8>, ToolError> {
        Ok(self.llc(["-stop-after=pre-isel-intrinsic-lowering"], bitcode)?.output)
    }

    /// Runs llc on `input`.
    pub(super) fn llc(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Printed, ToolError> {
        let mut command = Command::new(&self.llc);
        command.args(arguments).args(["-o", "-"]);
        process::run(command, input, self.limit)
    }

    /// Links a relocatable object into a code object.
    pub(super) fn link(&self, object: &[u8]) -> Result<Vec<u8>, ToolError> {
        let failed = |cause| ToolError::Run { tool: self.linker.display().to_string(), cause };
        let _unfinished = interrupt::Unfinished::begin().map_err(failed)?;
        let folder = tempfile::tempdir().map_err(failed)?;
        let (input, output) = (folder.path().join("module.o"), folder.path().join("module.hsaco"));
        std::fs::write(&input, object).map_err(failed)?;
        let mut command = Command::new(&self.linker);
        command.args(["-shared", "--threads=1"]).arg(input).arg("-o").arg(&output);
        process::run(command, &[], self.limit)?;
        std::fs::read(output).map_err(failed)
    }
}

/// An answer to `--version`, without the line that differs between the machines of a cluster.
fn version_lines(banner: &str) -> String {
    banner.split_inclusive('\n').filter(|line| !line.contains("Host CPU")).collect()
}

/// The first of `names` that exists, and its answer to `--version`.
fn first_that_runs(
    names: Vec<PathBuf>,
    option: &'static str,
    limit: Duration,
) -> Result<(PathBuf, String), ToolError> {
    for name in &names {
        let mut command = Command::new(name);
        command.arg("--version");
        match process::run(command, &[], limit.max(MIN_PROBE_TIME)) {
            Err(ToolError::Run { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {}
            printed => return Ok((name.clone(), String::from_utf8_lossy(&printed?.output).into_owned())),
        }
    }
    Err(ToolError::Missing { tool: names[0].display().to_string(), option })
}
