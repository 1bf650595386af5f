//! Running one of LLVM's programs, with a time limit.
//!
//! Its standard streams are files without names, so no pipe can fill up and nothing is left behind.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::ToolError;
use crate::batch::interrupt;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How much of a complaint is shown. llc follows some with the whole function.
const MAX_COMPLAINT_LINES: usize = 12;
/// What marks the line that gives the cause of a failure, the lines that say nothing, and the start of a backtrace.
const CAUSES: [&str; 5] = ["error:", "ERROR:", "*** Bad", "Assertion `", "Stack dump:"];
const BOILERPLATE: [&str; 3] = ["PLEASE submit", "Stack dump:", "Program arguments:"];
const BACKTRACE: [&str; 2] = ["#0 0x", "Stack dump without symbol names"];

/// What a program that succeeded printed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Printed {
    pub output: Vec<u8>,
    pub warnings: String,
}

pub(crate) fn run(mut command: Command, input: &[u8], limit: Duration) -> Result<Printed, ToolError> {
    let tool = command.get_program().to_string_lossy().into_owned();
    match capture(&mut command, input, limit) {
        Err(cause) => Err(ToolError::Run { tool, cause }),
        Ok((None, _)) => Err(ToolError::TimedOut { tool, limit }),
        Ok((Some(status), printed)) if status.success() => Ok(printed),
        Ok((Some(status), printed)) => {
            Err(ToolError::Failed { tool, status, complaint: complaint(&printed.warnings) })
        }
    }
}

fn capture(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<(Option<ExitStatus>, Printed)> {
    let _unfinished = interrupt::Unfinished::begin()?;
    let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // The program may be a script around llc. In a group of its own, all of it can be stopped.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let status = wait(command.spawn()?, limit)?;
    let warnings = String::from_utf8_lossy(&content(stderr)?).into_owned();
    Ok((status, Printed { output: content(stdout)?, warnings }))
}

/// The exit status, or `None` if the child had to be stopped.
fn wait(mut child: Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit && !interrupt::is_requested() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    #[cfg(unix)]
    rustix::process::kill_process_group(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::KILL,
    )?;
    #[cfg(not(unix))]
    child.kill()?;
    child.wait().map(|_| None)
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The lines of standard error that name the cause, without the listings and the stack dump around them.
fn complaint(printed: &str) -> String {
    let lines: Vec<&str> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_cause = |line: &&str| CAUSES.iter().any(|mark| line.contains(mark));
    let from_cause = &lines[lines.iter().position(is_cause).unwrap_or(0)..];
    let before_dump = from_cause.iter().take_while(|line| !BACKTRACE.iter().any(|mark| line.contains(mark)));
    // Of a crash, only the pass that was running says anything.
    let telling = before_dump.filter(|line| !BOILERPLATE.iter().any(|mark| line.contains(mark)));
    telling
        .take(MAX_COMPLAINT_LINES)
        .flat_map(|line| ["\n  ", &line[..line.floor_char_boundary(400)]])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verifiers_reason_is_shown_and_the_stack_is_not() {
        let printed = "# Machine code for function f:\n  %0 = COPY %1\n\n*** Bad machine code: Reading %1 ***\n\
            - function: f\nLLVM ERROR: Found 1 machine code errors.\nPLEASE submit a bug report\nStack dump:\n\
            0.\tProgram arguments: llc\n1.\tRunning pass 'Verify'\n #0 0x7f llvm::sys::PrintStackTrace\n#10 0x7f\n";
        assert_eq!(
            complaint(printed),
            "\n  *** Bad machine code: Reading %1 ***\n  - function: f\n  LLVM ERROR: Found 1 machine code errors.\
             \n  1.\tRunning pass 'Verify'"
        );
    }
}
