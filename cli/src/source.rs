//! Loads the module that a word of the command line names.

use anyhow::Context;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use wager::{Engine, Module, Result};

/// More than any module has, so that an endless stream is refused as too large.
const MOST_BYTES: u64 = 1 << 32;

/// Enough to tell what a stream holds.
const START_BYTES: u64 = 16;

#[derive(clap::Args)]
pub struct Trust {
    /// Accept a serialized module from `wager compile`, whose machine code is trusted like a native program's
    #[arg(long)]
    allow_precompiled: bool,
}

impl Trust {
    /// From the file at `path`, or from standard input for `-`.
    pub fn load(&self, engine: &Engine, path: &Path) -> Result<Module> {
        if path.as_os_str() == "-" {
            return self.load_stream(engine, io::stdin()).context("cannot load the module on standard input");
        }
        // A pipe cannot be looked at first, and then read again.
        if self.allow_precompiled && !path.is_file() {
            let load = || self.load_stream(engine, File::open(path)?);
            return load().with_context(|| format!("cannot load `{}`", path.display()));
        }
        if self.allow_precompiled && Engine::detect_precompiled_file(path)?.is_some() {
            // SAFETY: with the flag, the user vouches for the file.
            #[expect(unsafe_code)]
            return unsafe { Module::deserialize_file(engine, path) };
        }
        Module::from_file(engine, path)
    }

    fn load_stream(&self, engine: &Engine, mut stream: impl Read) -> Result<Module> {
        let mut bytes = Vec::new();
        stream.by_ref().take(START_BYTES).read_to_end(&mut bytes)?;
        let is_accepted_artifact = self.allow_precompiled && Engine::detect_precompiled(&bytes).is_some();
        // What is neither text nor a module may be an endless device, and its start is enough to refuse it.
        if bytes.first() != Some(&0) || bytes.starts_with(b"\0asm") || is_accepted_artifact {
            stream.take(MOST_BYTES).read_to_end(&mut bytes)?;
        }
        if is_accepted_artifact {
            // SAFETY: with the flag, the user vouches for the stream.
            #[expect(unsafe_code)]
            return unsafe { Module::deserialize(engine, bytes) };
        }
        Module::new(engine, bytes)
    }
}
