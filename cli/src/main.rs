//! The `wager` command: runs WebAssembly modules and spec scripts.

#![forbid(unsafe_code)]

mod allocator;
mod cache;
mod console;
mod ending;
mod engine;
mod invoke;
mod limits;
mod output;
mod profile;
mod report;
mod run;
mod signals;
mod source;
mod wast;

use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use wager::Result;

/// A WebAssembly runtime that interprets at once and compiles hot code on what it saw.
///
/// Without a command, `run` is meant.
#[derive(Parser)]
#[command(name = "wager", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run a module under WASI preview 1
    Run(Box<run::Options>),
    /// Run a module, and report what was hot and what the compiler made of it
    Profile(Box<profile::Options>),
    /// Run .wast scripts, as in the WebAssembly test suite
    Wast(wast::Options),
    /// Compile all of a module into the cache
    Compile(cache::CompileOptions),
    /// Find or clear the cache of profiles and compiled code
    Cache(cache::Options),
    /// Print a script that completes this command in a shell
    Completions {
        shell: clap_complete::Shell,
        #[arg(long, hide = true)]
        no_cache: bool,
    },
}

fn main() {
    allocator::configure();
    // A preloaded library may have changed how floats in scripts and arguments would be parsed.
    wager::with_standard_floats(run_command);
}

fn run_command() {
    signals::survive_file_size_limit();
    let Arguments { command, run } = Arguments::parse();
    let status = match command {
        None => run::execute(&run),
        Some(Command::Run(options)) => run::execute(&options),
        Some(Command::Profile(options)) => profile::execute(&options),
        Some(Command::Wast(options)) => wast::execute(&options),
        Some(Command::Compile(options)) => cache::compile(&options),
        Some(Command::Cache(options)) => cache::execute(&options),
        Some(Command::Completions { shell, .. }) => completions(shell),
    };
    ending::exit(status.unwrap_or_else(|error| report::failure(&error)));
}

fn completions(shell: clap_complete::Shell) -> Result<i32> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "wager", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
