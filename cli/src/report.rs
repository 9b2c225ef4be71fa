//! How a failure reaches the user: one message on stderr, and an exit status.

use crate::console;
use wager::{Error, WasmBacktrace, WasmCoreDump};

/// The status for a module, a file or a script that cannot be used. Usage errors are clap's, with status 2.
pub const UNUSABLE: i32 = 1;
/// The status for a trap: what a shell shows for a native program that aborts.
pub const TRAPPED: i32 = 134;

/// Reports what kept the guest from running.
pub fn failure(error: &Error) -> i32 {
    print(error);
    UNUSABLE
}

/// Reports what ended a running guest against its will.
pub fn trap(error: &Error) -> i32 {
    print(error);
    TRAPPED
}

fn print(error: &Error) {
    console::print_to_stderr(printable(&format!("error: {}", describe(error))));
}

/// The causes on one line, and then the backtrace.
pub fn describe(error: &Error) -> String {
    let backtrace = error.downcast_ref::<WasmBacktrace>().map(ToString::to_string);
    let dump = error.downcast_ref::<WasmCoreDump>().map(ToString::to_string);
    let is_cause = |text: &String| ![&backtrace, &dump].into_iter().flatten().any(|attachment| attachment == text);
    let causes: Vec<_> = error.chain().map(ToString::to_string).filter(is_cause).collect();
    let mut message = crate::limits::name_options(causes.join(": ")) + "\n";
    if let Some(backtrace) = backtrace {
        message += backtrace.trim_end();
        message += "\n";
    }
    message
}

/// Escapes what a terminal would act on: messages quote names and source text from modules.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (character.is_control() && !matches!(character, '\n' | '\t')) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
