//! Loads the module or the component that a word of the command line names.

use crate::{ending, report, sys};
use anyhow::Context;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use wager::component::Component;
use wager::{CodeBuilder, CodeHint, Engine, Module, Precompiled, Result};

/// More than any module has, so that an endless stream is refused as too large.
const MOST_BYTES: u64 = 1 << 32;

/// Enough to tell what a file or a stream holds.
const START_BYTES: usize = 16;

#[derive(clap::Args)]
pub struct Trust {
    /// Accept a serialized module from `wager compile`, whose machine code is trusted like a native program's
    #[arg(long)]
    allow_precompiled: bool,
}

/// What the command can run.
pub enum Program {
    Module(Module),
    Component(Component),
}

impl Program {
    pub fn serialize(&self) -> Result<Vec<u8>> {
        match self {
            Self::Module(module) => module.serialize(),
            Self::Component(component) => component.serialize(),
        }
    }

    pub fn compile_all(&self, progress: impl FnMut(usize, usize) + Send) -> Result<()> {
        match self {
            Self::Module(module) => module.compile_all(progress),
            Self::Component(component) => component.compile_all(progress),
        }
    }

    pub fn save_cache(&self) -> Result<()> {
        match self {
            Self::Module(module) => module.save_cache(),
            Self::Component(component) => component.save_cache(),
        }
    }
}

impl Trust {
    /// From the file at `path`, or from standard input for `-`.
    pub fn load(&self, engine: &Engine, path: &Path) -> Result<Program> {
        self.load_with(engine, path, |engine, path| Module::from_file(engine, path))
    }

    /// The same, but a core module may still be in validation. If that fails, the process ends at once.
    pub fn load_early(&self, engine: &Engine, path: &Path) -> Result<Program> {
        let refuse = |error| ending::exit(report::failure(&error));
        self.load_with(engine, path, |engine, path| Module::from_file_early(engine, path, refuse))
    }

    fn load_with(
        &self,
        engine: &Engine,
        path: &Path,
        from_file: impl FnOnce(&Engine, &Path) -> Result<Module>,
    ) -> Result<Program> {
        if path.as_os_str() == "-" {
            return self.load_stream(engine, io::stdin(), None);
        }
        let file = File::open(path).with_context(|| cannot_load(Some(path)))?;
        let mut start = [0; START_BYTES];
        let len = file.metadata().ok().filter(Metadata::is_file).map(|metadata| metadata.len());
        let is_regular = len.is_some() && sys::peek(&file, &mut start).is_ok();
        // A pipe cannot be looked at first, and then read again. What text holds is known only once it is parsed.
        if !is_regular || start[0] != 0 && len < Some(MOST_BYTES) {
            return self.load_stream(engine, file, Some(path));
        }
        #[expect(unsafe_code)]
        match self.accepted(&start) {
            // SAFETY: with the flag, the user vouches for the file.
            Some(Precompiled::Module) => unsafe { Module::deserialize_file(engine, path) }.map(Program::Module),
            Some(Precompiled::Component) => {
                // SAFETY: the same.
                unsafe { Component::deserialize_file(engine, path) }.map(Program::Component)
            }
            None if CodeBuilder::new(engine).wasm_binary(&start, None)?.hint() == Some(CodeHint::Component) => {
                Component::from_file(engine, path).map(Program::Component)
            }
            None => from_file(engine, path).map(Program::Module),
        }
    }

    fn accepted(&self, start: &[u8]) -> Option<Precompiled> {
        Engine::detect_precompiled(start).filter(|_| self.allow_precompiled)
    }

    fn load_stream(&self, engine: &Engine, stream: impl Read, path: Option<&Path>) -> Result<Program> {
        let bytes = self.read(stream).with_context(|| cannot_load(path))?;
        #[expect(unsafe_code)]
        let program = match self.accepted(&bytes) {
            // SAFETY: with the flag, the user vouches for the stream.
            Some(Precompiled::Module) => unsafe { Module::deserialize(engine, bytes) }.map(Program::Module),
            // SAFETY: the same.
            Some(Precompiled::Component) => unsafe { Component::deserialize(engine, bytes) }.map(Program::Component),
            None => return load_plain(engine, &bytes, path),
        };
        program.with_context(|| cannot_load(path))
    }

    fn read(&self, mut stream: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        stream.by_ref().take(START_BYTES as u64).read_to_end(&mut bytes)?;
        // What is neither text nor a module may be an endless device, and its start is enough to refuse it.
        if bytes.first() != Some(&0) || bytes.starts_with(b"\0asm") || self.accepted(&bytes).is_some() {
            stream.take(MOST_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }
}

fn load_plain(engine: &Engine, bytes: &[u8], path: Option<&Path>) -> Result<Program> {
    let mut builder = CodeBuilder::new(engine);
    let program = match builder.wasm_binary_or_text(bytes, path).with_context(|| cannot_load(path))?.hint() {
        Some(CodeHint::Component) => builder.compile_component().map(Program::Component),
        _ => builder.compile_module().map(Program::Module),
    };
    // The builder names a file itself.
    if path.is_some() { program } else { program.with_context(|| cannot_load(path)) }
}

fn cannot_load(path: Option<&Path>) -> String {
    path.map_or("cannot load the module on standard input".into(), |path| format!("cannot load `{}`", path.display()))
}
