//! Loads the module that a word of the command line names.

use anyhow::Context;
use std::io::{self, Read};
use std::path::Path;
use wager::{Engine, Module, Result};

/// More than any module has, so that an endless stream is refused as too large.
const MOST_BYTES: u64 = 1 << 32;

/// From the file at `path`, or from standard input for `-`.
pub fn load(engine: &Engine, path: &Path) -> Result<Module> {
    if path.as_os_str() != "-" {
        return Module::from_file(engine, path);
    }
    let load = || Module::new(engine, read_stdin()?);
    load().context("cannot load the module on standard input")
}

fn read_stdin() -> io::Result<Vec<u8>> {
    const MAGIC: &[u8] = b"\0asm";
    let mut bytes = Vec::new();
    io::stdin().take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    // What is neither text nor a module may be an endless device, and its start is enough to refuse it.
    if bytes.first() != Some(&0) || bytes == MAGIC {
        io::stdin().take(MOST_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
