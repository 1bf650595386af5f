//! Running a program, and taking what it used from the operating system.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// What a process used, together with the children that it waited for.
pub struct Usage {
    /// User and system time, in seconds.
    pub cpu: f64,
    /// Elapsed time, in seconds.
    pub wall: f64,
    /// The largest resident set, in bytes.
    pub peak_memory: f64,
    pub is_success: bool,
    pub stderr: String,
}

/// Runs `command`, which may fail.
pub fn attempt(command: &mut Command) -> Result<Usage> {
    let start = Instant::now();
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let mut stderr = Vec::new();
    child.stderr.take().context("the child has no standard error")?.read_to_end(&mut stderr)?;
    let used = child.wait4()?;
    Ok(Usage {
        cpu: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        wall: start.elapsed().as_secs_f64(),
        peak_memory: used.rusage.maxrss as f64,
        is_success: used.status.success(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}

/// Runs `command`, which must succeed.
pub fn run(command: &mut Command) -> Result<Usage> {
    let usage = attempt(command)?;
    ensure!(usage.is_success, "{command:?} failed:\n{}", usage.stderr);
    Ok(usage)
}
