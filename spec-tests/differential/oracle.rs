//! Asks Wasmtime's command line whether it agrees with Wager's interpreter.

use crate::observe::{Outcome, Transcript};
use anyhow::{Context, Result};
use std::io::Write;
use std::path::Path;
use std::process::Command;

const FEATURES: &str = "gc,function-references,exceptions,tail-call,memory64,threads,shared-memory,wide-arithmetic";

/// The standard lets runtimes differ on relaxed SIMD. Wasmtime refuses legacy exceptions, and its script runner can
/// neither pass an `exnref`, nor read all folded branch hints, nor expect a start function to throw.
pub fn can_judge(case: &str, transcript: &Transcript) -> bool {
    if transcript.steps.iter().any(|step| step.called.is_none() && matches!(step.outcome, Outcome::Threw)) {
        return false;
    }
    let passes_exnref = case.split_once("(invoke").is_some_and(|(_, calls)| calls.contains("(ref.null exn)"));
    let has_legacy_try = case.split_whitespace().any(|word| word == "try");
    !(case.contains(".relaxed_") || has_legacy_try || passes_exnref || case.contains("@metadata.code.branch_hint"))
}

/// What Wasmtime has against a script with assertions, if anything.
pub fn objection(wasmtime: &Path, script: &str) -> Result<Option<String>> {
    let mut file = tempfile::Builder::new().suffix(".wast").tempfile()?;
    file.write_all(script.as_bytes())?;
    let mut command = Command::new(wasmtime);
    command
        .args(["wast", "-W", FEATURES, "-C", "cache=n,parallel-compilation=n", "-O", "opt-level=0"])
        .arg(file.path());
    let output = command.output().with_context(|| format!("cannot run {}", wasmtime.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| complaint.split_whitespace().collect::<Vec<_>>().join(" ")))
}
