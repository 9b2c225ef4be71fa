//! Where the cache is, and the commands that fill and manage it: `wager compile` and `wager cache`.

use crate::{engine, limits};
use anyhow::Context;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::time::Duration;
use wager::{Config, Engine, Result};

/// The cells of the progress bar.
const BAR_WIDTH: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    #[arg(long, hide = true, global = true)]
    no_cache: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the cache's directory, which WAGER_CACHE_DIR moves
    Dir,
    /// Remove every entry
    Clear,
}

#[derive(clap::Args)]
pub struct CompileOptions {
    /// A .wasm or .wat file, or - for stdin
    module: PathBuf,

    /// Compile for runs that have --fuel, of any amount
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,

    /// Compile for runs that have --timeout, of any length
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,

    #[command(flatten)]
    engine: engine::Options,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn directory() -> Result<PathBuf> {
    let usual = || {
        let base = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
        Some(base.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("wager"))
    };
    variable("WAGER_CACHE_DIR").or_else(usual).context("there is no home directory for the cache: set WAGER_CACHE_DIR")
}

/// Turns the user's cache on, if there is a place for it.
pub fn enable(config: &mut Config) -> Result<()> {
    if let Ok(directory) = directory() {
        config.cache_dir(directory);
    }
    if let Some(limit) = variable("WAGER_CACHE_SIZE") {
        let limit = limits::size(&limit.to_string_lossy()).context("WAGER_CACHE_SIZE is not a size such as 500MiB")?;
        config.cache_size_limit(limit as u64);
    }
    Ok(())
}

pub fn execute(options: &Options) -> Result<i32> {
    let directory = directory()?;
    match options.action {
        Action::Dir => io::stdout().write_all(&[directory.as_os_str().as_encoded_bytes(), b"\n"].concat())?,
        Action::Clear => Engine::new(Config::new().cache_dir(directory))?.clear_cache()?,
    }
    Ok(0)
}

pub fn compile(options: &CompileOptions) -> Result<i32> {
    let mut config = options.engine.with_cache(options.engine.config())?;
    config.consume_fuel(options.fuel.is_some()).epoch_interruption(options.timeout.is_some());
    options.engine.with_engine(&config, |engine| {
        let module = ManuallyDrop::new(crate::source::load(engine, &options.module)?);
        // A cache that cannot be written is better found out before the work than after it.
        module.save_cache()?;
        let (has_bar, mut shown) = (io::stderr().is_terminal(), None);
        module.compile_all(|done, total| {
            let step = Some(1000 * done / total);
            if has_bar && std::mem::replace(&mut shown, step) != step {
                let (bar, end) = ("=".repeat(BAR_WIDTH * done / total), if done == total { "\n" } else { "" });
                _ = io::stderr().write_all(format!("\r[{bar:BAR_WIDTH$}] {done}/{total} functions{end}").as_bytes());
            }
        })?;
        module.save_cache()?;
        Ok(0)
    })
}
