//! wasi-threads, on a module in which a thread's argument chooses what it does.

mod command;
mod library;
mod limits;

/// `(call $start (global.get $JOB))` does a job on a new thread, and `$do` does it on this one.
const PROGRAM: &str = include_str!("program.wat");

/// The program with `main` as the body of `_start`.
fn program(main: &str) -> String {
    PROGRAM.replace("(; main ;)", main)
}
