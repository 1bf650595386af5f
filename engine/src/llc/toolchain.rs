//! Finding llc and the linker, and calling them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use wavelift_components::target::Release;

use super::process::{self, Printed};
use crate::batch::interrupt;
use crate::mir::is_amdgpu;

/// llc spends a tenth of its time on page faults. With these, glibc grows its heap in huge pages.
const TUNABLES: (&str, &str) = (
    "GLIBC_TUNABLES",
    "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608:glibc.malloc.mmap_threshold=33554432",
);

/// The LLVM release that is looked for first, and that the plugin is built for.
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
    /// llc is from no known [`Release`], or lacks the AMDGPU back end.
    #[error("{tool} {found}, and wavelift needs LLVM 19 to 24 with AMDGPU: {HOW_TO_INSTALL}")]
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

/// An llc of a known release, and perhaps a linker.
#[derive(Clone, Debug)]
pub struct Toolchain {
    llc: PathBuf,
    /// The words before llc's own, if it is a script and [`Self::llc`] its interpreter.
    script: Vec<OsString>,
    linker: PathBuf,
    release: Release,
    flags: Vec<OsString>,
    limit: Duration,
    versions: String,
}

impl Toolchain {
    /// Takes the llc given, or else the first that suits of `llc-22`, `llc`, ROCm's and the other releases' on the
    /// path. No single run of it may take longer than `limit`.
    pub fn find(llc: Option<&Path>, limit: Duration) -> Result<Self, ToolError> {
        let names = llc.map_or_else(|| usual_names("llc"), |given| vec![given.to_owned()]);
        let mut failure = None;
        for found in those_that_run(&names, limit) {
            let suitable = found.and_then(|(llc, banner)| {
                let release = release_in(&banner)
                    .map_err(|found| ToolError::Unsuitable { tool: llc.display().to_string(), found })?;
                Ok(Self { versions: version_lines(&banner), ..Self::of_release(llc, release, limit) })
            });
            match suitable {
                Ok(tools) => return Ok(tools),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure
            .unwrap_or_else(|| ToolError::Missing { tool: names[0].display().to_string(), option: "--llc" }))
    }

    /// An llc whose release is known, which saves starting it to ask.
    pub(crate) fn of_release(llc: PathBuf, release: Release, limit: Duration) -> Self {
        let linker = format!("ld.lld-{}", release.number()).into();
        Self { llc, script: Vec::new(), linker, release, flags: Vec::new(), limit, versions: String::new() }
    }

    /// A script that takes llc's arguments.
    pub(crate) fn of_script(interpreter: PathBuf, script: Vec<OsString>, limit: Duration) -> Self {
        Self { script, ..Self::of_release(interpreter, Release::default(), limit) }
    }

    /// Takes the linker given, or else looks beside llc and on the path. Only code objects need one.
    pub fn with_linker(self, linker: Option<&Path>) -> Result<Self, ToolError> {
        let usual = || {
            let names = [format!("ld.lld-{}", self.release.number()), "ld.lld".to_owned()];
            let beside = names.iter().map(|name| self.llc.with_file_name(name));
            beside.chain(names.iter().map(PathBuf::from)).collect()
        };
        let names: Vec<_> = linker.map_or_else(usual, |given| vec![given.to_owned()]);
        let missing = || Err(ToolError::Missing { tool: names[0].display().to_string(), option: "--lld" });
        let (linker, banner) = those_that_run(&names, self.limit).next().unwrap_or_else(missing)?;
        Ok(Self { linker, versions: self.versions + &version_lines(&banner), ..self })
    }

    /// Has each run of llc that generates code take these flags too, after wavelift's own.
    pub fn with_flags(self, flags: Vec<OsString>) -> Self {
        Self { flags, ..self }
    }

    /// Whether those flags ask for one of LLVM's own schedulers.
    pub(super) fn names_strategy(&self) -> bool {
        self.flags
            .iter()
            .any(|flag| flag.to_string_lossy().trim_start_matches('-').starts_with("amdgpu-sched-strategy"))
    }

    /// The release that llc is from.
    pub fn release(&self) -> Release {
        self.release
    }

    /// What llc, and the linker if there is one, say of their versions.
    pub fn versions(&self) -> &str {
        &self.versions
    }

    /// The IR of `bitcode` as text, which llc prints if it is stopped at once.
    pub fn disassemble(&self, bitcode: &[u8]) -> Result<Vec<u8>, ToolError> {
        let mut command = Command::new(&self.llc);
        command.args(["-stop-after=pre-isel-intrinsic-lowering", "-o", "-"]);
        Ok(process::run(command, bitcode, self.limit)?.output)
    }

    /// Runs llc on `input`.
    pub(super) fn llc(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Printed, ToolError> {
        let mut command = Command::new(&self.llc);
        command.args(&self.script).args(arguments).args(&self.flags).args(["-o", "-"]);
        if std::env::var_os(TUNABLES.0).is_none() {
            command.env(TUNABLES.0, TUNABLES.1);
        }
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

/// The names under which one of LLVM's programs is looked for, in order.
pub(crate) fn usual_names(tool: &str) -> Vec<PathBuf> {
    let numbered = |release: &Release| PathBuf::from(format!("{tool}-{}", release.number()));
    let rocm = std::env::var_os("ROCM_PATH").map_or_else(|| "/opt/rocm".into(), PathBuf::from);
    let first = [
        numbered(&Release::default()),
        tool.into(),
        rocm.join("llvm/bin").join(tool),
        rocm.join("lib/llvm/bin").join(tool),
    ];
    let others = Release::ALL.iter().rev().filter(|&&release| release != Release::default());
    first.into_iter().chain(others.map(numbered)).collect()
}

/// The release of the llc that gives this answer to `--version`, or what is wrong with it.
fn release_in(banner: &str) -> Result<Release, String> {
    let version = banner.split_once("LLVM version ").and_then(|(_, rest)| rest.split_whitespace().next());
    let version = version.ok_or("gives no LLVM version")?;
    let release = version.split('.').next().and_then(|major| Release::numbered(major.parse().ok()?));
    let release = release.ok_or_else(|| format!("is LLVM {version}"))?;
    banner.split_whitespace().any(is_amdgpu).then_some(release).ok_or("has no AMDGPU back end".to_owned())
}

/// Each of `names` that exists, with its answer to `--version`.
fn those_that_run(
    names: &[PathBuf],
    limit: Duration,
) -> impl Iterator<Item = Result<(PathBuf, String), ToolError>> {
    names.iter().filter_map(move |name| {
        let mut command = Command::new(name);
        command.arg("--version");
        match process::run(command, &[], limit.max(MIN_PROBE_TIME)) {
            Err(ToolError::Run { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => None,
            printed => {
                Some(printed.map(|it| (name.clone(), String::from_utf8_lossy(&it.output).into_owned())))
            }
        }
    })
}
