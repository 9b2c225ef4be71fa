//! A module's code in every tier. It serves all the module's instances, on all threads.

use super::cache;
use super::link::Linker;
use super::log::Log;
use crate::exec::Unit;
use crate::interpreter::{self, Encoding, Function, FunctionCell, Program, ThreadedCode};
use crate::vm::{self, Engine, LoadedModule, ModuleBytes, ModuleSource};
use anyhow::Result;
use std::any::Any;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use wager_compiler::bytecode::Bytecode;
use wager_compiler::module::FuncIndex;
use wager_compiler::profile::FunctionProfile;

pub(crate) struct ModuleCode {
    pub(super) this: Weak<Self>,
    pub program: Program,
    pub(super) linker: Mutex<Option<Linker>>,
    pub log: Log,
    pub(super) cache: Option<cache::Entry>,
}

impl std::ops::Deref for ModuleCode {
    type Target = Program;

    #[inline]
    fn deref(&self) -> &Program {
        &self.program
    }
}

impl vm::Code for ModuleCode {
    fn entry_stub(&self) -> usize {
        interpreter::entry_stub::<Self>()
    }

    fn cell_address(&self, func: FuncIndex) -> usize {
        std::ptr::from_ref(self.cell(func)) as usize
    }

    fn unload(&self) {
        // The cache is disposable, and there is no one to tell.
        _ = self.save();
    }
}

impl ModuleCode {
    /// Validates a module, unless the cache vouches for it, and gives it code that has yet to be translated.
    pub fn load(engine: &Engine, mut bytes: ModuleBytes) -> Result<LoadedModule> {
        let cache::Loaded { info, unread, entry } = cache::load(engine.settings(), &mut bytes)?;
        LoadedModule::new(engine, info, bytes, unread, |source| Self::new(engine, source, entry))
    }

    fn new(engine: &Engine, source: &Arc<ModuleSource>, cache: Option<cache::Entry>) -> Arc<Self> {
        if let Some(entry) = &cache {
            entry.outline_in_background(source);
        }
        let program = Program::new(engine, source.clone(), cache.is_some());
        Arc::new_cyclic(|this| Self { this: this.clone(), program, linker: Mutex::default(), log: Log::new(), cache })
    }

    pub fn of(module: &LoadedModule) -> &Self {
        (&*module.code as &dyn Any).downcast_ref().unwrap_or_else(|| unreachable!("`load` makes every module"))
    }

    /// Translates the function if that has not been done.
    #[inline]
    pub fn function(&self, func: FuncIndex) -> &Function {
        self.function_from(func, || self.restore_threaded(func).unwrap_or_else(|| ThreadedCode::new(self, func)))
    }

    /// As [`Self::function`], for one that is about to be interpreted.
    pub fn called_function(&self, func: FuncIndex) -> anyhow::Result<&Function> {
        if let Some(function) = self.cell(func).function() {
            return Ok(function);
        } else if let Some(code) = self.restore_threaded(func) {
            return Ok(self.function_from(func, || code));
        }
        self.source().fetch_body(func)?;
        Ok(self.function_from(func, || self.translate_for_cache(func)))
    }

    #[inline]
    fn function_from(&self, func: FuncIndex, code: impl FnOnce() -> ThreadedCode) -> &Function {
        self.cell(func).function_or(|| {
            let function = Function { code: code(), ticks: Arc::default(), history: Mutex::default() };
            self.restore_function(func, &function);
            function
        })
    }

    pub fn bytecode(&self, func: FuncIndex) -> &Bytecode {
        &self.function(func).code.encoding(self).bytecode
    }

    pub fn profile(&self, func: FuncIndex) -> FunctionProfile {
        self.profile_by(func, self.function(func).code.encoding(self), false)
    }

    pub(super) fn profile_by(&self, func: FuncIndex, encoding: &Encoding, conceals: bool) -> FunctionProfile {
        let function = self.function(func);
        let mut profile = function.code.read_profile(self, encoding, conceals);
        let history = crate::vm::lock(&function.history);
        profile.failed_bets = history.failed_bets.clone();
        profile.compiled_loops = history.units().filter_map(|unit| unit.key.osr).collect();
        profile
    }

    pub fn reset_profiles(&self) {
        for function in self.cells().iter().filter_map(FunctionCell::function) {
            function.code.write_profile(self, &FunctionProfile::default());
            crate::vm::lock(&function.history).failed_bets.clear();
        }
        self.log.clear();
    }

    /// The functions that have been called or inlined, each with its ticks.
    pub fn work(&self) -> impl Iterator<Item = (FuncIndex, u64)> {
        self.cells().iter().filter_map(|cell| Some((cell.func, cell.function()?.ticks.load(Ordering::Relaxed))))
    }

    /// The function's machine code that is in service.
    pub fn units(&self, func: FuncIndex) -> Vec<Arc<Unit>> {
        let history = crate::vm::lock(&self.function(func).history);
        history.units().cloned().collect()
    }
}
