//! The `wager` command: runs WebAssembly modules, components and spec scripts.

#![deny(unsafe_code)]

mod allocator;
mod cache;
mod compile;
mod console;
mod ending;
mod engine;
mod grants;
mod groups;
mod http;
mod invoke;
mod limits;
mod network;
mod output;
mod profile;
mod report;
mod run;
mod serve;
mod signals;
mod source;
mod suggest;
mod sys;
mod threads;
mod wast;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::path::Path;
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

// Describing the options of every command would be a quarter of the work of a short run.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a module or a component under WASI
    Run(Box<run::Options>),
    /// Answer HTTP requests with a component
    Serve(Box<serve::Options>),
    /// Run a module, and report where its time went and what the compiler did
    Profile(Box<profile::Options>),
    /// Run .wast scripts, as in the WebAssembly test suite
    Wast(Box<wast::Options>),
    /// Compile all of a module, into a serialized module and the cache
    Compile(Box<compile::Options>),
    /// Find or clear the cache of profiles and compiled code
    Cache(cache::Options),
    /// Print a script that completes this command in a shell
    #[command(alias = "completion")]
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
    sys::survive_file_size_limit();
    let Arguments { command, run } = Arguments::parse();
    let status = match command {
        None => {
            refuse_unknown_command(run.module());
            run::execute(&run)
        }
        Some(Command::Run(options)) => run::execute(&options),
        Some(Command::Serve(options)) => serve::execute(options),
        Some(Command::Profile(options)) => profile::execute(&options),
        Some(Command::Wast(options)) => wast::execute(&options),
        Some(Command::Compile(options)) => compile::execute(&options),
        Some(Command::Cache(options)) => cache::execute(&options),
        Some(Command::Completions { shell, .. }) => completions(shell),
    };
    ending::exit(status.unwrap_or_else(|error| report::failure(&error)));
}

/// Without a command, the first word is a module. One that looks like no path, and names no file, was meant as a command.
fn refuse_unknown_command(module: &Path) {
    let Some(word) = module.to_str().filter(|word| *word != "-" && !word.contains(['/', '.'])) else { return };
    if module.symlink_metadata().is_ok() {
        return;
    }
    let mut command = Arguments::command();
    command.build();
    let names: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
    let message = if names.contains(&word) {
        format!("the command `{word}` must come before its options")
    } else if std::env::args_os().nth(1).is_none_or(|first| first != word) {
        return;
    } else if let Some(near) = suggest::nearest(word, names.iter().copied()) {
        format!("unknown command `{word}`; did you mean `{near}`?")
    } else {
        format!("unknown command `{word}`; the commands are {}", names.join(", "))
    };
    command.error(ErrorKind::InvalidSubcommand, report::printable(&message)).exit()
}

fn completions(shell: clap_complete::Shell) -> Result<i32> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "wager", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
