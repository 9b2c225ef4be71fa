//! Runs `.wast` scripts, the format of the official tests of modules and components, on Wager's public API.
//!
//! Every directive is checked, and one that cannot be run is a failure. A module that must be refused may be
//! refused in any words, because the standard does not fix them.
//!
//! ```
//! let script = r#"
//!     (module (func (export "twice") (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1))))
//!     (assert_return (invoke "twice" (i32.const 21)) (i32.const 42))
//!     (assert_return (invoke "twice" (i32.const 21)) (i32.const 43))"#;
//! let mut report = Vec::new();
//! let summary = wager_spec_tests::run_text(&wager::Engine::default(), "twice.wast", script, &mut report);
//! assert_eq!(summary.to_string(), "1 passed, 1 failed");
//! assert_eq!(report, b"twice.wast:4:6: expected (i32.const 43), got (i32.const 42)\n");
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod assertion;
mod component_value;
mod mode;
mod names;
mod pattern;
mod script;
mod session;
mod spectest;
mod trap;
mod value;

pub use mode::Mode;
pub use session::{Budget, Session};
pub use trap::trap_wording;
pub use value::describe_value;

use std::io::{self, Write};
use std::ops::AddAssign;
use std::path::{Path, PathBuf};
use std::{fmt, fs};
use wager::Engine;

/// How a run went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Assertions that held.
    pub passed: u64,
    /// Assertions that did not hold, and directives and files that could not be run.
    pub failed: u64,
}

impl AddAssign for Summary {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed)
    }
}

/// Runs each script in a store of its own, and writes one line to `report` for each failure.
///
/// A directory stands for its own `.wast` files, in order of name, and not for those of its subdirectories.
pub fn run_paths(engine: &Engine, paths: &[PathBuf], report: &mut dyn Write) -> Summary {
    run_paths_within(engine, Budget::default(), paths, report)
}

/// The same, with limits for each store.
pub fn run_paths_within(engine: &Engine, budget: Budget, paths: &[PathBuf], report: &mut dyn Write) -> Summary {
    let mut summary = Summary::default();
    for path in paths {
        match scripts_at(path) {
            Ok(files) => files.iter().for_each(|file| summary += run_file(engine, budget, file, report)),
            Err(error) => summary += unreadable(path, &error, report),
        }
    }
    summary
}

/// Runs one script, and writes `name:line:column: what went wrong` to `report` for each failure.
pub fn run_text(engine: &Engine, name: &str, text: &str, report: &mut dyn Write) -> Summary {
    run_text_within(engine, Budget::default(), name, text, report)
}

fn run_text_within(engine: &Engine, budget: Budget, name: &str, text: &str, report: &mut dyn Write) -> Summary {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let outcome = script::run(engine, budget, text);
    for failure in &outcome.failures {
        let (line, column) = failure.span.linecol_in(text);
        write_line(report, format_args!("{name}:{}:{}: {}", line + 1, column + 1, failure.message));
    }
    Summary { passed: outcome.passed, failed: outcome.failures.len() as u64 }
}

fn scripts_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wast") && !file.is_dir());
    files.sort();
    if files.is_empty() {
        return Err(io::Error::other("the directory has no .wast files"));
    }
    Ok(files)
}

fn run_file(engine: &Engine, budget: Budget, path: &Path, report: &mut dyn Write) -> Summary {
    match fs::read_to_string(path) {
        Ok(text) => run_text_within(engine, budget, &path.display().to_string(), &text, report),
        Err(error) => unreadable(path, &error, report),
    }
}

fn unreadable(path: &Path, error: &io::Error, report: &mut dyn Write) -> Summary {
    write_line(report, format_args!("{}: {error}", path.display()));
    Summary { passed: 0, failed: 1 }
}

fn write_line(report: &mut dyn Write, line: fmt::Arguments<'_>) {
    // If nobody reads the report any more, the summary still tells of the failure.
    let _ = writeln!(report, "{line}");
}
