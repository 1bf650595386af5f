//! `wavelift cc`

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::{Args, Parser};
use wavelift::cc::{Launched, Launcher, Unchanged, may_generate_gpu_code};
use wavelift::stats::{Log, Record};

use super::console::tell;
use super::options::CodeOptions;
use super::summary::function_line;
use super::{Failure, Outcome};

/// A shell's statuses for a command that is not there, and for one that cannot be run.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

#[derive(Args)]
#[command(after_help = "Examples:
  wavelift cc hipcc --offload-arch=gfx942 -O3 -c kernels.hip
  make HIPCC='wavelift cc hipcc'
  cmake -B build -DCMAKE_HIP_COMPILER_LAUNCHER='wavelift;cc'

Environment:
  WAVELIFT_DISABLE=1    run every command unchanged
  WAVELIFT_LOG=1        as --verbose
  WAVELIFT_STATS=FILE   as --stats
  WAVELIFT_OPTIONS=...  the scheduler's options, in the place of those given here")]
pub struct Cc {
    /// Keep a line of JSON for each function in this file, for `wavelift diff`; runs may share it
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Print each function's figures, or why the command runs unchanged
    #[arg(short, long)]
    verbose: bool,
    /// The llc of the compiler's own release [default: the one beside clang]
    #[arg(long, value_name = "FILE")]
    llc: Option<PathBuf>,
    /// Stop any one run of llc after this long, and keep the compiler's own build
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// clang or hipcc, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<OsString>,
    #[command(flatten)]
    code: CodeOptions,
}

#[derive(Parser)]
#[command(name = "WAVELIFT_OPTIONS", no_binary_name = true, disable_help_flag = true)]
struct Environment {
    #[command(flatten)]
    code: CodeOptions,
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name)
        .is_some_and(|value| !["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no)))
}

impl Cc {
    /// Whether the command can be run unchanged at once.
    pub fn is_idle(&self) -> bool {
        is_on("WAVELIFT_DISABLE") || !may_generate_gpu_code(&self.command)
    }

    pub fn run(mut self) -> Outcome {
        if let Some(options) = variable("WAVELIFT_OPTIONS") {
            let parsed = Environment::try_parse_from(options.to_string_lossy().split_whitespace());
            self.code = parsed.unwrap_or_else(|error| error.exit()).code;
        }
        self.verbose |= is_on("WAVELIFT_LOG");
        let launcher = Launcher {
            pipeline: self.code.pipeline(),
            fallback: self.code.fallback(),
            llc: self.llc.clone(),
            limit: Duration::from_secs(self.timeout),
            has_colours: io::stderr().is_terminal() && variable("TERM").is_some_and(|term| term != "dumb"),
        };
        match launcher.run(&self.command) {
            Ok(launched) => self.show(&launched),
            Err(_) if wavelift::batch::interrupt::is_requested() => Ok(false),
            Err(Unchanged(message)) => {
                if self.verbose || message.is_urgent() {
                    tell(format!("wavelift: {}", message.render(&self.command[0].to_string_lossy())));
                }
                self.run_unchanged()
            }
        }
    }

    /// Becomes the compiler, so that its output, status and signals are its own.
    pub fn run_unchanged(&self) -> Outcome {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        #[cfg(unix)]
        let error = std::os::unix::process::CommandExt::exec(&mut command);
        #[cfg(not(unix))]
        let error = match command.status() {
            Ok(status) => std::process::exit(status.code().unwrap_or(1)),
            Err(error) => error,
        };
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE };
        Err(Failure { status, message: format!("cannot run {}: {error}", self.command[0].display()) })
    }

    fn show(&self, launched: &Launched) -> Outcome {
        let _ = io::stderr().write_all(launched.diagnostics.as_bytes());
        let mut records = Vec::new();
        for (file, module) in &launched.modules {
            for message in module.messages.iter().filter(|message| self.verbose || message.is_urgent()) {
                tell(format!("wavelift: {}", message.render(file)));
            }
            records.extend(module.records(file));
        }
        if self.verbose {
            records
                .iter()
                .for_each(|record| tell(format!("wavelift: {}: {}", record.file, function_line(record))));
        }
        // The build has succeeded, whatever becomes of its statistics.
        if let Some(path) = self.stats.clone().or_else(|| variable("WAVELIFT_STATS").map(PathBuf::from))
            && let Err(error) = record(&path, records)
        {
            tell(format!("wavelift: warning: {}: {error}", path.display()));
        }
        let written = io::stdout().write_all(&launched.output).and_then(|()| io::stdout().flush());
        written
            .map(|()| true)
            .map_err(|error| Failure::run(format!("cannot write to standard output: {error}")))
    }
}

fn record(path: &Path, mut records: Vec<Record>) -> io::Result<()> {
    records.sort_by(|one, other| one.file.cmp(&other.file));
    let log = Log::open(path)?;
    records.chunk_by(|one, other| one.file == other.file).try_for_each(|own| log.add(&own[0].file, own))?;
    log.finish().map(drop)
}
