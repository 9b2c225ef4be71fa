//! Guests that make a few WASI calls and return what came of them, for tests that need a process of their own.

use crate::support::{Run, Scratch};
use crate::wasi::guest::FUNCTIONS;
use std::process::Command;

/// A module whose export `run` takes the steps of `script`, which semicolons separate:
///
/// - `fd_tell 0 8` makes a call, and returns its errno.
/// - `@8` returns the 32 bits at an address, and `@8&255` some of them.
/// - `8=5` stores 32 bits, and `8:text` has the text there from the start.
///
/// Address 0 holds an iovec for 4 bytes at 256.
pub fn module(pages: u32, script: &str) -> String {
    let signatures = FUNCTIONS.split_whitespace().filter_map(|function| function.split_once(':'));
    let value_type = |letter| if letter == 'i' { "i32" } else { "i64" };
    let mut imports = String::new();
    for (name, letters) in signatures.clone() {
        let types = letters.chars().map(value_type).collect::<Vec<_>>().join(" ");
        imports +=
            &format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {types}) (result i32)))"#);
    }
    let mut data = String::new();
    let mut results = String::new();
    let mut body = String::new();
    for step in "0=256; 4=4".split(';').chain(script.split(';')).map(str::trim) {
        if let Some((address, text)) = step.split_once(':') {
            data += &format!(r#"(data (i32.const {address}) "{text}")"#);
        } else if let Some((address, value)) = step.split_once('=') {
            body += &format!("(i32.store (i32.const {address}) (i32.const {value}))");
        } else if let Some(load) = step.strip_prefix('@') {
            let (address, mask) = load.split_once('&').unwrap_or((load, "-1"));
            body += &format!("(i32.and (i32.load (i32.const {address})) (i32.const {mask}))");
            results += " i32";
        } else {
            let (name, arguments) = step.split_once(' ').unwrap();
            let letters = signatures.clone().find(|&(known, _)| known == name).unwrap().1;
            for (letter, argument) in letters.chars().zip(arguments.split(' ')) {
                body += &format!("({}.const {argument})", value_type(letter));
            }
            body += &format!("(call ${name})");
            results += " i32";
        }
    }
    format!(
        r#"(module {imports} (memory (export "memory") {pages}) {data} (func (export "run") (result{results}) {body}))"#
    )
}

impl Scratch {
    /// `wager` with `options`, on the [`module`] of `script`.
    pub fn script(&self, options: &str, script: &str) -> Command {
        std::fs::write(self.path("script.wat"), module(256, script)).unwrap();
        self.command(&format!("{options} --invoke run script.wat"))
    }
}

/// Runs a script to its end, and gives the numbers that it returned.
#[track_caller]
pub fn results(command: &mut Command) -> Vec<i32> {
    let run = Run::from(command.output().unwrap());
    assert_eq!(run.status, Some(0), "{run:?}");
    run.stdout.lines().map(|line| line.parse().unwrap()).collect()
}
