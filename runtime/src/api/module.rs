//! Loading modules, and what they import and export.

use crate::error::Context as _;
use crate::tiering::{self, ModuleCode};
use crate::vm::{DebugInfo, ModuleBytes, OnInvalid};
use crate::{Engine, Error, ExternType, Module, Result, format_err};
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use wager_compiler::module::{
    Accessor, Bodies, DecodeError, Entity, Export, Import, MAX_MODULE_BYTES, ModuleInfo, Printable,
};

impl Module {
    /// Loads a module from the binary or the text format.
    ///
    /// # Errors
    /// If it is malformed or invalid, is a component, or needs a proposal that Wager lacks.
    pub fn new(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bytes.as_ref();
        match text_to_binary(bytes, None)? {
            Some(binary) => Self::load(engine, ModuleBytes::Whole(binary), &[]),
            None => Self::from_binary(engine, bytes),
        }
    }

    /// Like [`Module::new`], for the binary format alone.
    pub fn from_binary(engine: &Engine, binary: &[u8]) -> Result<Self> {
        if binary.len() as u64 > MAX_MODULE_BYTES {
            return Err(DecodeError::TooLarge(binary.len() as u64).into());
        }
        Self::load(engine, ModuleBytes::Whole(binary.to_vec()), &[])
    }

    /// Like [`Module::new`], from a file. A large file stays open, and its names and debug information are read only
    /// when they are needed; if it has been overwritten by then, backtraces go without them.
    ///
    /// If the [cache](crate::Config::cache_dir) knows the file, that goes for its code too, and a call that needs
    /// overwritten code fails. Replacing the file by a rename is harmless.
    pub fn from_file(engine: &Engine, file: impl AsRef<Path>) -> Result<Self> {
        Self::load_file(engine, file.as_ref(), None)
    }

    /// Like [`Module::from_file`], but a large module is returned while other cores still validate its functions. It can
    /// run at once, since each function is checked before its first call.
    ///
    /// Call [`Module::finish_validation`] before anything that the module does can be seen: in your host functions, and
    /// when a call ends. [WASI does so](crate::wasi::p1::WasiP1Ctx::hold_effects_of) if it is told of the module.
    ///
    /// If the module turns out to be invalid, `on_invalid` is called once, on any thread, so that you can stop a guest
    /// that is busy. It must not use the module or fork, since both would wait for it.
    ///
    /// ```
    /// # let file = tempfile::NamedTempFile::new()?;
    /// # std::fs::write(&file, r#"(module (func (export "run") (result i32) (i32.const 7)))"#)?;
    /// let engine = wager::Engine::default();
    /// let module = wager::Module::from_file_early(&engine, &file, |error| eprintln!("{error:#}"))?;
    /// let mut store = wager::Store::new(&engine, ());
    /// let run = wager::Instance::new(&mut store, &module, &[])?.get_typed_func::<(), i32>(&mut store, "run")?;
    /// let outcome = run.call(&mut store, ());
    /// module.finish_validation()?;
    /// assert_eq!(outcome?, 7);
    /// # Ok::<(), wager::Error>(())
    /// ```
    pub fn from_file_early(
        engine: &Engine,
        file: impl AsRef<Path>,
        on_invalid: impl FnOnce(Error) + Send + 'static,
    ) -> Result<Self> {
        let context = cannot_load(file.as_ref());
        let on_invalid = |error| on_invalid(Error::from(error).context(context));
        Self::load_file(engine, file.as_ref(), Some(Box::new(on_invalid)))
    }

    /// Helps with the validation that [`Module::from_file_early`] has left, and gives the verdict.
    pub fn finish_validation(&self) -> Result<()> {
        self.vm().source().finish_validation()
    }

    /// Whether the module is known to be valid. That is so from the start, unless it came [early](Self::from_file_early).
    pub fn is_validated(&self) -> bool {
        self.vm().source().is_validated()
    }

    fn load_file(engine: &Engine, path: &Path, on_invalid: Option<OnInvalid>) -> Result<Self> {
        let load = || {
            let bytes = ModuleBytes::read(File::open(path)?)?;
            let bytes = text_to_binary(bytes.all(), Some(path))?.map_or(bytes, ModuleBytes::Whole);
            ModuleCode::load(engine, bytes, &[], on_invalid)
        };
        Ok(Self(Arc::new(load().with_context(|| cannot_load(path))?)))
    }

    pub(crate) fn load(engine: &Engine, bytes: ModuleBytes, accessors: &[Accessor]) -> Result<Self> {
        Ok(Self(Arc::new(ModuleCode::load(engine, bytes, accessors, None)?)))
    }

    /// Checks a binary module without loading it.
    pub fn validate(engine: &Engine, binary: &[u8]) -> Result<()> {
        ModuleInfo::decode(binary, engine.settings().features, Bodies::Validate(engine.settings().workers()))?;
        Ok(())
    }

    /// Compiles each function that has no machine code yet, on all cores. After each one, `progress` is told how many
    /// are done and how many there are. Under [`Tier::Interpreter`](crate::Tier::Interpreter) this does nothing.
    ///
    /// A function that has never run has no profile, so its code makes no bets, and stays as it is.
    ///
    /// # Errors
    /// If code has to be read from a [file](Self::from_file) that has been overwritten.
    pub fn compile_all(&self, progress: impl FnMut(usize, usize) + Send) -> Result<()> {
        tiering::compile_all(self.code(), progress)
    }

    /// Adds the profiles and the code that the module has by now to the [cache](crate::Config::cache_dir), if there is
    /// one. It waits for no compile. Dropping the module does the same, and ignores errors.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let directory = directory.path().join("cache");
    /// let engine = wager::Engine::new(wager::Config::new().cache_dir(directory))?;
    /// let module = wager::Module::new(&engine, r#"(module (func (export "run")))"#)?;
    /// module.compile_all(|done, total| println!("{done} of {total}"))?;
    /// module.save_cache()?;
    /// # Ok::<(), wager::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the entry cannot be written. The module and the cache are none the worse for it.
    pub fn save_cache(&self) -> Result<()> {
        self.code().save()
    }

    /// The module's name in its name section.
    pub fn name(&self) -> Option<&str> {
        self.vm().source().name()
    }

    /// The engine that loaded the module.
    pub fn engine(&self) -> &Engine {
        &self.vm().engine
    }

    /// The imports, in the order in which [`Instance::new`](crate::Instance::new) takes them.
    pub fn imports(&self) -> impl ExactSizeIterator<Item = ImportType<'_>> {
        self.vm().info().imports.iter().map(|import| ImportType { module: self, import })
    }

    /// The exports, in the module's order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = ExportType<'_>> {
        self.vm().info().exports.iter().map(|export| ExportType { module: self, export })
    }

    /// The type of the export with this name.
    pub fn get_export(&self, name: &str) -> Option<ExternType> {
        Some(self.entity_type(self.vm().export(name)?))
    }

    /// Looks an export up once, for [`Instance::get_module_export`](crate::Instance::get_module_export).
    pub fn get_export_index(&self, name: &str) -> Option<ModuleExport> {
        Some(ModuleExport { module: self.vm().id, entity: self.vm().export(name)? })
    }

    /// What an instance of the module defines, and so needs at its start.
    pub fn resources_required(&self) -> ResourcesRequired {
        let info = self.vm().info();
        let memories = info.memories.values().skip(info.imported.memories as usize).map(|memory| memory.initial);
        let tables = info.tables.values().skip(info.imported.tables as usize).map(|table| table.initial);
        ResourcesRequired {
            num_memories: memories.len() as u32,
            max_initial_memory_size: memories.max(),
            num_tables: tables.len() as u32,
            max_initial_table_size: tables.max(),
        }
    }

    /// Does nothing: a module that gains from an image of its memory gets one as it is loaded.
    pub fn initialize_copy_on_write_image(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the two are clones of one module.
    pub fn same(a: &Self, b: &Self) -> bool {
        Arc::ptr_eq(&a.0, &b.0)
    }

    pub(crate) fn code(&self) -> &ModuleCode {
        ModuleCode::of(self.vm())
    }

    pub(super) fn debug_info(&self) -> &DebugInfo {
        &self.0.debug_info
    }

    fn entity_type(&self, entity: Entity) -> ExternType {
        ExternType::from_vm(self.engine(), self.vm().entity_type(entity))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("name", &self.name()).finish_non_exhaustive()
    }
}

pub(crate) fn cannot_load(path: &Path) -> String {
    format!("cannot load `{}`", Printable(&path.to_string_lossy()))
}

/// The binary form of a module or a component in the text format; `None` if the bytes are not text.
pub(crate) fn text_to_binary(bytes: &[u8], path: Option<&Path>) -> Result<Option<Vec<u8>>> {
    if bytes.first().is_none_or(|&byte| byte == 0) {
        return Ok(None);
    }
    let Ok(text) = str::from_utf8(bytes) else { return Ok(None) };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if !cfg!(feature = "component-model") && text.trim_start().starts_with("(component") {
        return Err(DecodeError::Component.into());
    }
    crate::with_standard_floats(|| wat::Parser::new().parse_str(path, text)).map(Some).map_err(|error| {
        // The message quotes the source.
        let lines: Vec<_> = error.to_string().lines().map(|line| Printable(line).to_string()).collect();
        format_err!("invalid module text: {}", lines.join("\n"))
    })
}

/// The memories and tables that a [`Module`] defines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResourcesRequired {
    /// How many memories.
    pub num_memories: u32,
    /// The pages that the largest of them starts with.
    pub max_initial_memory_size: Option<u64>,
    /// How many tables.
    pub num_tables: u32,
    /// The elements that the largest of them starts with.
    pub max_initial_table_size: Option<u64>,
}

impl ResourcesRequired {
    #[cfg(feature = "component-model")]
    pub(crate) fn add(&mut self, other: Self) {
        self.num_memories += other.num_memories;
        self.max_initial_memory_size = self.max_initial_memory_size.max(other.max_initial_memory_size);
        self.num_tables += other.num_tables;
        self.max_initial_table_size = self.max_initial_table_size.max(other.max_initial_table_size);
    }
}

/// One import of a [`Module`].
#[derive(Clone, Debug)]
pub struct ImportType<'module> {
    module: &'module Module,
    import: &'module Import,
}

impl<'module> ImportType<'module> {
    /// The name of the module that it comes from.
    pub fn module(&self) -> &'module str {
        &self.import.module
    }

    /// Its name in that module.
    pub fn name(&self) -> &'module str {
        &self.import.name
    }

    /// The type that it must match.
    pub fn ty(&self) -> ExternType {
        self.module.entity_type(self.import.entity)
    }
}

/// One export of a [`Module`].
#[derive(Clone, Debug)]
pub struct ExportType<'module> {
    module: &'module Module,
    export: &'module Export,
}

impl<'module> ExportType<'module> {
    /// Its name.
    pub fn name(&self) -> &'module str {
        &self.export.name
    }

    /// Its type.
    pub fn ty(&self) -> ExternType {
        self.module.entity_type(self.export.entity)
    }
}

/// An export that has been looked up in its [`Module`], and can be fetched from any instance of that module.
#[derive(Clone, Copy, Debug)]
pub struct ModuleExport {
    pub(super) module: u64,
    pub(super) entity: Entity,
}
