//! `-W help` and its kin: a group's table, sorted by what Wager does with each key.

use super::Group;
use super::key::{Action, Key};
use crate::console;

const SECTIONS: [&str; 3] = ["Keys", "Keys that have no effect", "Keys that are refused"];

/// A longer synopsis has its text on the next line.
const SYNOPSIS_WIDTH: usize = 42;

/// The key's section, and how it is written there.
fn entry(key: &Key) -> (usize, String) {
    let (section, value) = match key.action {
        Action::Sets(_) | Action::ForRun(_) => (0, key.form().synopsis()),
        Action::Hint(form) => (1, form.synopsis()),
        Action::RefusedAs(position, _) => (2, if position { "=y" } else { "=n" }.into()),
        Action::Refused(form) => (2, form.synopsis()),
    };
    (section, format!("{}{value}", key.name))
}

/// It comes in the middle of parsing, since the module that the command needs is not named.
pub fn print_and_exit(group: &Group) -> ! {
    let mut text = format!("Usage: -{} KEY[=VALUE],... or --{} KEY[=VALUE],...\n", group.short, group.long);
    for (section, title) in SECTIONS.iter().enumerate() {
        let line = |key: &Key| {
            let (_, synopsis) = Some(entry(key)).filter(|entry| entry.0 == section)?;
            let gap =
                if synopsis.len() > SYNOPSIS_WIDTH { format!("\n  {:SYNOPSIS_WIDTH$}", "") } else { String::new() };
            Some(format!("  {synopsis:SYNOPSIS_WIDTH$}{gap}  {}\n", key.text))
        };
        let lines: String = group.keys.iter().filter_map(line).collect();
        if !lines.is_empty() {
            text += &format!("\n{title}:\n{lines}");
        }
    }
    // As for `--help`, a reader that has gone is no fault.
    _ = console::print(text);
    std::process::exit(0)
}
