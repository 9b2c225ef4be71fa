//! Wasmtime's builder for loading a module in steps.

use super::module::{cannot_load, text_to_binary};
use crate::error::Context as _;
use crate::{Engine, Module, Result, ensure};
use std::borrow::Cow;
use std::path::Path;

/// Takes the bytes or the file of a module or a component, and then loads or serializes it.
///
/// ```
/// let engine = wager::Engine::default();
/// let mut builder = wager::CodeBuilder::new(&engine);
/// builder.wasm_binary_or_text(b"(module $empty)", None)?;
/// assert!(matches!(builder.hint(), Some(wager::CodeHint::Module)));
/// assert_eq!(builder.compile_module()?.name(), Some("empty"));
/// # Ok::<(), wager::Error>(())
/// ```
#[derive(Debug)]
pub struct CodeBuilder<'a> {
    engine: &'a Engine,
    binary: Option<Cow<'a, [u8]>>,
    /// For messages.
    path: Option<&'a Path>,
}

/// What the bytes in a [`CodeBuilder`] start as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeHint {
    /// A core module.
    Module,
    /// A component.
    Component,
}

impl<'a> CodeBuilder<'a> {
    /// A builder without bytes.
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, binary: None, path: None }
    }

    /// Takes the binary format. The path is only for messages.
    ///
    /// # Errors
    /// If the builder has bytes already.
    pub fn wasm_binary(
        &mut self,
        wasm_bytes: impl Into<Cow<'a, [u8]>>,
        wasm_path: Option<&'a Path>,
    ) -> Result<&mut Self> {
        ensure!(self.binary.is_none(), "the builder has a module already");
        self.binary = Some(wasm_bytes.into());
        self.path = wasm_path;
        Ok(self)
    }

    /// Like [`wasm_binary`](Self::wasm_binary), for the text format too.
    pub fn wasm_binary_or_text(&mut self, wasm_bytes: &'a [u8], wasm_path: Option<&'a Path>) -> Result<&mut Self> {
        self.binary_or_text(wasm_bytes.into(), wasm_path)
    }

    /// Like [`wasm_binary`](Self::wasm_binary), from a file.
    pub fn wasm_binary_file(&mut self, file: &'a Path) -> Result<&mut Self> {
        self.wasm_binary(read(file)?, Some(file))
    }

    /// Like [`wasm_binary_or_text`](Self::wasm_binary_or_text), from a file.
    pub fn wasm_binary_or_text_file(&mut self, file: &'a Path) -> Result<&mut Self> {
        self.binary_or_text(read(file)?.into(), Some(file))
    }

    fn binary_or_text(&mut self, bytes: Cow<'a, [u8]>, path: Option<&'a Path>) -> Result<&mut Self> {
        self.wasm_binary(text_to_binary(&bytes, path)?.map_or(bytes, Cow::Owned), path)
    }

    /// What the bytes' header says that they are.
    pub fn hint(&self) -> Option<CodeHint> {
        let binary = self.binary.as_deref()?;
        let is_module = wasmparser::Parser::is_core_wasm(binary).then_some(CodeHint::Module);
        is_module.or(wasmparser::Parser::is_component(binary).then_some(CodeHint::Component))
    }

    /// As [`Module::from_binary`].
    pub fn compile_module(&self) -> Result<Module> {
        self.load(Module::from_binary)
    }

    pub(crate) fn load<T>(&self, from_binary: fn(&Engine, &[u8]) -> Result<T>) -> Result<T> {
        let loaded = from_binary(self.engine, self.binary.as_deref().context("the builder has no module yet")?);
        match self.path {
            Some(path) => loaded.with_context(|| cannot_load(path)),
            None => loaded,
        }
    }

    /// As [`Engine::precompile_module`].
    pub fn compile_module_serialized(&self) -> Result<Vec<u8>> {
        self.compile_module()?.serialize()
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| cannot_load(path))
}
