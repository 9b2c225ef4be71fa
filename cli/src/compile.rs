//! `wager compile`: compiles a whole module or component ahead of its runs, into a serialized module and into the cache.

use crate::source::{Program, Trust};
use crate::{console, engine, output, report};
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::Duration;
use wager::Result;

/// The cells of the progress bar.
const BAR_WIDTH: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    /// A .wasm or .wat file, or - for stdin
    module: PathBuf,

    /// Write the serialized module to FILE, and leave the cache as it is [default: MODULE's name with .cwasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Compile for runs that have --fuel, of any amount
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,

    /// Compile for runs that have --timeout, of any length
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,

    #[command(flatten)]
    trust: Trust,

    #[command(flatten)]
    engine: engine::Options,
}

pub fn execute(options: &Options) -> Result<i32> {
    let mut config = options.engine.with_cache(options.engine.config())?;
    if options.fuel.is_some() {
        config.consume_fuel(true);
    }
    if options.timeout.is_some() {
        config.epoch_interruption(true);
    }
    options.engine.with_engine(&config, |engine| {
        let program = ManuallyDrop::new(options.trust.load(engine, &options.module)?);
        let path = options.output.clone().or_else(|| default_name(&options.module));
        match path {
            Some(path) if options.output.is_some() || !options.engine.uses_cache() => write(&program, &path)?,
            path => fill_cache(&program, path.as_deref())?,
        }
        Ok(0)
    })
}

fn write(program: &Program, path: &Path) -> Result<()> {
    output::write(path, "the serialized module", program.serialize()?)
}

/// In the current directory, wherever the module is.
fn default_name(module: &Path) -> Option<PathBuf> {
    module.file_name().filter(|_| module.as_os_str() != "-").map(|name| Path::new(name).with_extension("cwasm"))
}

/// Also writes the same code to `path`.
fn fill_cache(program: &Program, path: Option<&Path>) -> Result<()> {
    // A cache that cannot be written is better found out before the work than after it.
    program.save_cache()?;
    let (has_bar, mut shown) = (io::stderr().is_terminal(), None);
    program.compile_all(|done, total| {
        let step = Some(1000 * done / total);
        if has_bar && std::mem::replace(&mut shown, step) != step {
            let (bar, end) = ("=".repeat(BAR_WIDTH * done / total), if done == total { "\n" } else { "" });
            _ = io::stderr().write_all(format!("\r[{bar:BAR_WIDTH$}] {done}/{total} functions{end}").as_bytes());
        }
    })?;
    // Serializing takes the code that is waiting to be saved, and would compile it again afterwards.
    let written = path.map(|path| write(program, path));
    program.save_cache()?;
    // The cache may be all that was wanted, from a directory that cannot be written.
    if let Some(Err(error)) = written {
        console::print_to_stderr(report::printable(&format!("warning: {error:#}\n")));
    }
    Ok(())
}
