//! Serialized modules: a module with its profiles and its machine code, in bytes that the host keeps.

use crate::error::Context as _;
use crate::tiering::ModuleCode;
use crate::tiering::cache::{self, Serialized, StoredModule, container};
use crate::vm::ModuleBytes;
use crate::{Config, Engine, Module, Result, ensure};
use std::fs::File;
use std::hash::Hash;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use wager_compiler::module::{Accessor, Printable};

pub use container::Precompiled;

impl Module {
    /// The module itself, with its profiles and machine code for each function, for [`Module::deserialize`]. Any later
    /// Wager opens the result, on any processor and with any [`Config`], and at worst starts cold.
    ///
    /// This compiles the whole module, on all cores. Functions that have been hot are compiled on their profiles, so
    /// serialize after a typical job for the best start. No value that a guest read or computed is stored.
    ///
    /// ```
    /// use wager::{Engine, Module};
    ///
    /// let bytes = Module::new(&Engine::default(), r#"(module (func (export "run")))"#)?.serialize()?;
    /// // SAFETY: the bytes were just made by `serialize`.
    /// let module = unsafe { Module::deserialize(&Engine::default(), &bytes)? };
    /// assert!(module.get_export("run").is_some());
    /// # Ok::<(), wager::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the module came from a large [file](Self::from_file) that has been overwritten since.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        cache::serialize(self.code())
    }

    pub(crate) fn open(engine: &Engine, serialized: Serialized<'_>) -> Result<Self> {
        let (binary, stored) = StoredModule::of_module(engine.settings(), serialized)?;
        Self::restore(engine, ModuleBytes::Whole(binary), stored, &[])
    }

    pub(crate) fn restore(
        engine: &Engine,
        bytes: ModuleBytes,
        stored: StoredModule,
        accessors: &[Accessor],
    ) -> Result<Self> {
        Ok(Self(Arc::new(ModuleCode::deserialize(engine, bytes, stored, accessors)?)))
    }
}

impl Engine {
    /// Loads a module from the binary or the text format, and [serializes](Module::serialize) it. Each function of the
    /// result starts in machine code, and is profiled and compiled again if it gets hot.
    pub fn precompile_module(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Module::new(self, bytes)?.serialize()
    }

    /// Equal for two engines if each can use the code that the other serializes. The modules open in any case.
    pub fn precompile_compatibility_hash(&self) -> impl Hash + '_ {
        (cache::compatibility(self.settings()), &self.settings().module_version)
    }

    /// What the bytes hold, if they start as a serialized artifact does. That says nothing of whether to trust them.
    pub fn detect_precompiled(bytes: &[u8]) -> Option<Precompiled> {
        container::detect(bytes)
    }

    /// Like [`Engine::detect_precompiled`], for a file.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn detect_precompiled_file(path: impl AsRef<Path>) -> Result<Option<Precompiled>> {
        let path = path.as_ref();
        let mut start = Vec::new();
        let mut read =
            || -> io::Result<_> { File::open(path)?.take(container::HEADER_BYTES as u64).read_to_end(&mut start) };
        read().with_context(|| format!("cannot read `{}`", Printable(&path.to_string_lossy())))?;
        Ok(container::detect(&start))
    }
}

/// Which serialized modules an engine [accepts](Config::module_version).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ModuleVersionStrategy {
    /// Those of every version of Wager. The name is Wasmtime's, whose modules open only in the version that made them.
    #[default]
    WasmtimeVersion,
    /// Only those that were serialized under this version of the host's.
    Custom(String),
    /// All.
    None,
}

impl Config {
    /// Marks the modules that the engine serializes with a version of the host's, and refuses those with another.
    ///
    /// # Errors
    /// If the version has more than 255 bytes.
    pub fn module_version(&mut self, strategy: ModuleVersionStrategy) -> Result<&mut Self> {
        self.settings.module_version = match strategy {
            ModuleVersionStrategy::Custom(version) => {
                let most = container::MAX_LABEL_BYTES;
                ensure!(version.len() <= most, "a module's version has at most {most} bytes, not {}", version.len());
                Some(version)
            }
            ModuleVersionStrategy::WasmtimeVersion | ModuleVersionStrategy::None => None,
        };
        Ok(self)
    }
}
