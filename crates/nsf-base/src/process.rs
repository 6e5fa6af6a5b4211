//! The error message and the exit status of a program.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;

/// Turns a broken pipe into success: a reader that has stopped reading, as `head` does, is no failure.
pub fn ignore_broken_pipe(result: Result<()>) -> Result<()> {
    let is_broken_pipe = |error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe;
    result.or_else(|error| if error.downcast_ref().is_some_and(is_broken_pipe) { Ok(()) } else { Err(error) })
}

/// Prints an error with its causes on one line of standard error, and returns the exit status.
pub fn report_result(result: Result<()>) -> ExitCode {
    let Err(error) = ignore_broken_pipe(result) else { return ExitCode::SUCCESS };
    _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
