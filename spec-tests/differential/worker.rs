//! Checks a case in a process of its own, so that a crash or a hang is a finding and not the end of the run.
//!
//! The worker names each stage on its standard output before it starts it, and ends with its verdict.

use crate::assertions::with_assertions;
use crate::compare::{Coverage, Reference, VARIANTS};
use crate::oracle;
use anyhow::Result;
use std::io::Write;
use std::path::Path;
use std::process::{self, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, iter, thread};

const REFERENCE: &str = "reference";
const ORACLE: &str = "wasmtime";
/// For each stage.
const PATIENCE: Duration = Duration::from_secs(60);
const HANG_STATUS: i32 = 124;

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub enum Verdict {
    Agreed(Coverage),
    Failed(Finding),
}

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    /// A variant's name, `reference` or `wasmtime`.
    pub stage: String,
    pub kind: Kind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Mismatch,
    /// A module was refused, a call did not fit its function, or the case does not end.
    Refusal,
    Crash,
    Hang,
}

/// Which stages follow the reference.
#[derive(Clone, Copy)]
pub enum Stages<'a> {
    All,
    Only(&'a str),
    /// This one, and the oracle if there is one.
    Sample(&'a str),
}

/// Checks `case` in this process. `announce` hears of each stage before it starts.
pub fn judge(case: &str, stages: Stages<'_>, wasmtime: Option<&Path>, announce: &dyn Fn(&str)) -> Result<Verdict> {
    let failed = |stage: &str, kind, detail| Ok(Verdict::Failed(Finding { stage: stage.to_owned(), kind, detail }));
    let is_wanted = |stage: &str| match stages {
        Stages::All => true,
        Stages::Only(only) => only == stage,
        Stages::Sample(sample) => sample == stage || stage == ORACLE,
    };
    announce(REFERENCE);
    let mut reference = match Reference::new(case) {
        Ok(reference) => reference,
        Err(error) => return failed(REFERENCE, Kind::Refusal, format!("{error:#}")),
    };
    if let Some(wasmtime) = wasmtime.filter(|_| is_wanted(ORACLE) && oracle::can_judge(case, &reference.transcript)) {
        announce(ORACLE);
        if let Some(objection) = oracle::objection(wasmtime, &with_assertions(case, &reference.transcript))? {
            return failed(ORACLE, Kind::Mismatch, objection);
        }
        reference.coverage.checked_by_oracle = 1;
    }
    for variant in VARIANTS.iter().filter(|variant| is_wanted(variant.name)) {
        announce(variant.name);
        match reference.difference(*variant) {
            Ok(None) => {}
            Ok(Some(difference)) => return failed(variant.name, Kind::Mismatch, difference),
            Err(error) => return failed(variant.name, Kind::Refusal, format!("{error:#}")),
        }
    }
    Ok(Verdict::Agreed(reference.coverage))
}

/// Ends the process unless the result is called again and again.
pub fn watchdog() -> impl Fn() {
    let (progress, watch) = mpsc::channel();
    thread::spawn(move || {
        let end = iter::repeat_with(|| watch.recv_timeout(PATIENCE)).find_map(Result::err);
        if end == Some(RecvTimeoutError::Timeout) {
            process::exit(HANG_STATUS);
        }
    });
    move || progress.send(()).expect("the watching thread ends only with the process")
}

/// The worker's side: judges the case on standard input.
pub fn serve(only: Option<&str>, wasmtime: Option<&Path>) -> Result<()> {
    let (case, is_alive) = (std::io::read_to_string(std::io::stdin())?, watchdog());
    let verdict = judge(&case, only.map_or(Stages::All, Stages::Only), wasmtime, &|stage| {
        println!("{stage}");
        is_alive();
    })?;
    println!("{}", serde_json::to_string(&verdict)?);
    Ok(())
}

/// The parent's side: as `judge`, in a new process.
pub fn judge_apart(case: &str, only: Option<&str>, wasmtime: Option<&Path>) -> Result<Verdict> {
    let mut command = crate::runner::command(env::current_exe()?);
    command.arg("worker").args(only.map(|stage| format!("--only={stage}")));
    if let Some(wasmtime) = wasmtime {
        command.arg("--wasmtime").arg(wasmtime);
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().expect("it is piped").write_all(case.as_bytes())?;
    let output = child.wait_with_output()?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let last_line = stdout.lines().last().unwrap_or_default();
    let kind = match output.status.code() {
        Some(0) => return Ok(serde_json::from_str(last_line)?),
        Some(crate::ERROR_STATUS) => anyhow::bail!("{}", stderr.trim()),
        Some(HANG_STATUS) => Kind::Hang,
        _ => Kind::Crash,
    };
    let message = stderr.lines().filter(|line| !line.is_empty()).take(2).collect::<Vec<_>>().join(" ");
    Ok(Verdict::Failed(Finding { stage: last_line.to_owned(), kind, detail: format!("{}: {message}", output.status) }))
}
