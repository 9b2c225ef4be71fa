//! A module's code in every tier. It serves all the module's instances, on all threads.

use super::cache::{self, ModuleCache, Need};
use super::events::{Event, Reporter};
use super::imports::ImportProfile;
use super::link::Linker;
use super::policy::{self, FunctionPolicy};
use super::regions::{self, Regions};
use super::{ahead, background, compile, quick};
use crate::exec::{Unit, Work};
use crate::interpreter::{self, Counter, Crossing, Encoding, Function, FunctionCell, Policy, Program, ThreadedCode};
use crate::settings::Tier;
use crate::vm::{
    self, Engine, Extern, LoadedModule, ModuleBytes, ModuleSource, OnInvalid, Paused, Retirements, Store, lock,
};
use anyhow::Result;
use std::any::Any;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use wager_compiler::abi::DispatchCells;
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::{Bytecode, LoopId};
use wager_compiler::deopt::{Bet, Exit, ExitId, ExitReason};
use wager_compiler::module::{Accessor, FuncIndex, ModuleId};
use wager_compiler::profile::FunctionProfile;

pub(crate) struct ModuleCode {
    pub(super) this: Weak<Self>,
    pub program: Program,
    pub linker: Linker,
    pub reporter: Reporter,
    pub(super) regions: Regions,
    pub(super) imports: ImportProfile,
    /// Its entry in the cache, or the code that it was serialized with.
    pub(super) cache: Option<ModuleCache>,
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

    fn retirements(&self) -> &Retirements {
        &self.linker.retirements
    }

    fn on_instance(&self, store: &Store, imports: &[Extern]) {
        self.imports.add_instance(&self.source().info, store, imports);
    }

    fn prime_dispatch(&self, cells: &mut DispatchCells) {
        self.regions.prime(self.settings(), cells);
    }

    fn on_sample(&self, unit: &dyn Any, paused: &mut Paused<'_>) -> bool {
        unit.downcast_ref().is_none_or(|unit| Work::Lookahead.of(|| regions::on_sample(self, unit, paused)))
    }

    fn unload(&self) {
        // The cache is disposable, and there is no one to tell.
        _ = self.save();
    }
}

impl Policy for ModuleCode {
    #[inline]
    fn program(&self) -> &Program {
        &self.program
    }

    fn function(&self, func: FuncIndex) -> &Function {
        Self::function(self, func)
    }

    fn called_function(&self, func: FuncIndex) -> Result<&Function> {
        Self::called_function(self, func)
    }

    fn prepare(&self, cell: &FunctionCell, is_caller_interpreted: bool) -> Result<()> {
        // A function that has been made ready has had its stored code linked.
        let has_code = cell.function().map_or_else(|| self.restore_code(cell.func), |_| cell.machine_code().is_some());
        if has_code && (!is_caller_interpreted || cell.entry_point.is_compiled()) {
            return Ok(());
        }
        let key = UnitKey { func: cell.func, osr: None };
        self.cache.iter().for_each(|cache| cache.note(Need::Interpreting(cell.func)));
        let function = self.called_function(cell.func)?;
        if self.settings().dumps_bytecode_of(cell.func) {
            self.reporter.dump(key, "bytecode", self.bytecode(cell.func));
        }
        if self.settings().tier == Tier::Compiler {
            compile::request(self, key, function, lock(&function.history));
        }
        cell.entry_point.set_interpreted(&function.code);
        Ok(())
    }

    fn on_calls(&self, cell: &FunctionCell, counter: &Counter) {
        FunctionPolicy::new(self, cell.func).on_calls(cell, counter);
    }

    fn on_iterations(
        &self,
        cell: &FunctionCell,
        id: LoopId,
        counter: &Counter,
        frame_ticks: &mut u64,
    ) -> Option<usize> {
        FunctionPolicy::new(self, cell.func).on_iterations(cell, id, counter, frame_ticks)
    }

    fn on_crossings(&self, cell: &FunctionCell, crossing: Crossing, count: u32) {
        policy::on_crossings(self.settings(), cell, crossing, count);
    }

    fn on_deopt(&self, unit: &Unit, id: ExitId, paused: &mut Paused<'_>) {
        let exit = &unit.artifact.exit(id).exit;
        if unit.artifact.is_region {
            self.report_deopt(unit, exit);
            Work::Lookahead.of(|| regions::on_exit(self, unit, (id, exit), paused));
        } else if exit.bet.reason != ExitReason::Superseded {
            Work::Deopt.of(|| policy::on_deopt(self, unit, exit, paused.instance));
        }
    }

    fn on_deep_recursion(&self, func: FuncIndex, is_interrupted: &dyn Fn() -> bool) {
        ahead::compile_to_save_stack(self, func, is_interrupted);
    }
}

impl ModuleCode {
    /// Validates a module, unless the cache vouches for it, and gives it code that has yet to be translated.
    /// With `on_invalid`, validation may go on in the background.
    pub fn load(
        engine: &Engine,
        mut bytes: ModuleBytes,
        accessors: &[Accessor],
        on_invalid: Option<OnInvalid>,
    ) -> Result<LoadedModule> {
        let cache::Loaded { mut info, readiness, image, entry } =
            cache::load(engine, &mut bytes, accessors, on_invalid)?;
        info.add_accessors(accessors);
        let is_hit = entry.as_ref().is_some_and(ModuleCache::is_hit);
        let module =
            LoadedModule::new(engine, info, bytes, readiness, image, |source| Self::new(engine, source, entry))?;
        let code = Self::of(&module);
        code.cache.iter().for_each(|entry| entry.add_image(&module));
        background::finish_loading(code);
        if let Some(cache) = &engine.config().cache {
            cache.count(is_hit);
            if !is_hit {
                // A host that comes from Wasmtime never saves, and may never drop the module. The cache is disposable.
                _ = code.save();
            }
        }
        Ok(module)
    }

    pub fn deserialize(
        engine: &Engine,
        mut bytes: ModuleBytes,
        stored: cache::StoredModule,
        accessors: &[Accessor],
    ) -> Result<LoadedModule> {
        let cache::Loaded { mut info, readiness, image, entry } = stored.load(engine, &mut bytes, accessors)?;
        info.add_accessors(accessors);
        LoadedModule::new(engine, info, bytes, readiness, image, |source| Self::new(engine, source, entry))
    }

    fn new(engine: &Engine, source: &Arc<ModuleSource>, cache: Option<ModuleCache>) -> Arc<Self> {
        let program = Program::new(engine, source.clone(), cache.is_some());
        // A perf map cannot say that an address has come to mean other code.
        let linker = Linker::new(engine.settings().perf_map);
        let reporter = Reporter::new(engine, source);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            program,
            linker,
            reporter,
            regions: Regions::default(),
            imports: ImportProfile::default(),
            cache,
        })
    }

    pub fn of(module: &LoadedModule) -> &Self {
        (&*module.code as &dyn Any).downcast_ref().unwrap_or_else(|| unreachable!("`load` makes every module"))
    }

    pub fn downcast(code: Arc<dyn vm::Code>) -> Arc<Self> {
        (code as Arc<dyn Any + Send + Sync>).downcast().unwrap_or_else(|_| unreachable!("`load` makes every module"))
    }

    /// One of the modules of a unit of this one, unless it is gone.
    pub fn in_unit(&self, unit: &Unit, module: ModuleId) -> Option<Arc<Self>> {
        unit.foreign_module(module).map_or_else(|| self.this.upgrade(), |it| it.code.upgrade().map(Self::downcast))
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
        Ok(self.function_from(func, || match &self.cache {
            Some(cache) => cache.translate(self, func),
            None => ThreadedCode::new(self, func),
        }))
    }

    #[inline]
    fn function_from(&self, func: FuncIndex, code: impl FnOnce() -> ThreadedCode) -> &Function {
        self.cell(func).function_or(|| {
            let code = code();
            let quick_due = quick::first_due(self.settings(), &code).into();
            let (ticks, retranslations, history) = Default::default();
            let mut function = Function { code, ticks, stored_ticks: 0, quick_due, retranslations, history };
            if let Some(cache) = &self.cache {
                cache.restore_function(self, func, &mut function);
            }
            function
        })
    }

    fn restore_threaded(&self, func: FuncIndex) -> Option<ThreadedCode> {
        self.cache.as_ref()?.restore_threaded(self, func)
    }

    /// Puts the cache's code for the function's start into service, if there is any.
    pub(super) fn restore_code(&self, func: FuncIndex) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.restore_unit(self, UnitKey { func, osr: None }).is_some())
    }

    pub(super) fn report_deopt(&self, unit: &Unit, exit: &Exit) {
        let Bet { module, func, site, .. } = exit.bet;
        let offset_in =
            |module: Arc<Self>| module.source().info.funcs[func].body.start + module.bytecode(func).offsets[site];
        let offset = || self.in_unit(unit, module).map_or(0, offset_in);
        self.reporter.report(Event::Deopt(unit, exit, &offset));
    }

    pub(super) fn report_failure(&self, key: UnitKey, error: &anyhow::Error) {
        self.reporter.report(Event::CompileFailed(key, error));
    }

    pub fn save(&self) -> Result<()> {
        self.cache.as_ref().map_or(Ok(()), |cache| cache.save(self))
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
        let history = lock(&function.history);
        profile.failed_bets = history.failed_bets.clone();
        profile.compiled_loops = history.units().filter_map(|unit| unit.key.osr).collect();
        profile
    }

    pub fn reset_profiles(&self) {
        for function in self.cells().iter().filter_map(FunctionCell::function) {
            // Quick code has left out the profiles that were generic.
            function.code.leave_quick_code();
            function.code.write_profile(self, &FunctionProfile::default());
            lock(&function.history).failed_bets.clear();
        }
        self.reporter.log.clear();
    }

    /// The functions that have been called or inlined, each with its ticks.
    pub fn work(&self) -> impl Iterator<Item = (FuncIndex, u64)> {
        self.cells().iter().filter_map(|cell| Some((cell.func, cell.function()?.ticks.load(Ordering::Relaxed))))
    }

    /// The function's machine code that is in service.
    pub fn units(&self, func: FuncIndex) -> Vec<Arc<Unit>> {
        let history = lock(&self.function(func).history);
        history.units().cloned().collect()
    }
}
