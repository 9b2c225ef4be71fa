//! Where the cache is, and `wager cache`, which manages it.

use crate::limits;
use anyhow::Context;
use std::io::{self, Write};
use std::path::PathBuf;
use wager::{Config, Engine, Result};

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
