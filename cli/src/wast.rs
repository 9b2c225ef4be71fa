//! `wager wast`: runs scripts and counts their assertions.

use crate::{Arguments, engine, report};
use clap::CommandFactory;
use std::io::{self, Write};
use std::path::PathBuf;
use wager::Result;
use wager_spec_tests::Budget;

#[derive(clap::Args)]
pub struct Options {
    /// Scripts, or directories that stand for their own .wast files
    #[arg(value_name = "FILE|DIR", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    engine: engine::Options,
}

pub fn execute(options: &Options) -> Result<i32> {
    if let Err(error) = options.engine.groups.refuse_keys_of_run() {
        error.format(&mut Arguments::command()).exit();
    }
    let keys = options.engine.keys();
    let budget = Budget { fuel: keys.fuel, timeout: keys.deadline() };
    let mut config = options.engine.config();
    config.verify_compiler(true);
    options.engine.with_engine(&config, |engine| {
        let summary = wager_spec_tests::run_paths_within(engine, budget, &options.paths, &mut PrintableStdout);
        if let wager::Stats { failed_compilations: failed @ 1.., code_space_error: None, .. } = engine.stats() {
            writeln!(
                io::stderr(),
                "warning: {failed} compiles failed, so their code was interpreted; --trace says why"
            )?;
        }
        writeln!(io::stdout(), "{summary}")?;
        Ok(if summary.failed == 0 { 0 } else { report::UNUSABLE })
    })
}

/// Failures quote their script. Formatted writes never split a character, so each can be escaped alone.
struct PrintableStdout;

impl Write for PrintableStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write_all(report::printable(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
