//! `-D` and `-R`: backtraces, core dumps, and the tools that Wager lacks.

use super::Group;
use super::form::Form;
use super::key::Setter::{Number, Path};
use super::key::{absent, for_run, hint, refused, sets};
use std::num::NonZeroUsize;

const NO_DEBUGGER: &str = "there is no debugger for guests";
const NO_LOG: &str = "there is no log, and it is --trace that shows what the tiers do";
const NO_RECORDING: &str = "Wager does not record runs";

#[rustfmt::skip]
pub static DEBUG: Group = Group { short: 'D', long: "debug", about: "Backtraces and core dumps; `-D help` lists the keys", keys: &[
    for_run("coredump", Path(|it, path| it.coredump = Some(path.into())), "as --coredump"),
    sets("max-backtrace", Number(|it, frames| _ = it.config.wasm_backtrace_max_frames(NonZeroUsize::new(frames as usize))), "the most frames in a backtrace, up to 100"),

    hint("debug-info", Form::Switch, "backtraces always use a module's DWARF, and native debuggers get none"),
    hint("address-map", Form::Switch, "frames always know their offsets"),
    hint("symbols", Form::Switch, "backtraces always have names"),
    hint("logging", Form::Switch, NO_LOG),
    hint("log-to-files", Form::Switch, NO_LOG),
    hint("inherit-stdin", Form::Switch, NO_DEBUGGER),
    hint("inherit-stdout", Form::Switch, NO_DEBUGGER),
    hint("inherit-stderr", Form::Switch, NO_DEBUGGER),

    absent("guest-debug", NO_DEBUGGER),
    refused("debugger", Form::Text("FILE"), NO_DEBUGGER),
    refused("arg", Form::Text("ARG"), NO_DEBUGGER),
]};

#[rustfmt::skip]
pub static RECORD: Group = Group { short: 'R', long: "record", about: "Recording, which Wager refuses", keys: &[
    refused("path", Form::Text("FILE"), NO_RECORDING),
    refused("event-window-size", Form::Number, NO_RECORDING),
    absent("validation-metadata", NO_RECORDING),
]};
