//! Starts a program that was built with the tests, as Cargo has started them: under an emulator, if there is one.

use std::env;
use std::ffi::OsString;
use std::process::Command;

/// The words of a command line that runs the program.
pub fn words(program: impl Into<OsString>) -> Vec<OsString> {
    let is_ours = |name: &str| {
        let triple = name.strip_prefix("CARGO_TARGET_").and_then(|name| name.strip_suffix("_RUNNER"));
        triple.is_some_and(|triple| triple.to_lowercase().starts_with(env::consts::ARCH))
    };
    let runner = env::vars_os().find(|(name, _)| name.to_str().is_some_and(is_ours)).unwrap_or_default().1;
    runner.to_string_lossy().split_whitespace().map(OsString::from).chain([program.into()]).collect()
}

pub fn command(program: impl Into<OsString>) -> Command {
    let words = words(program);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}
