//! A module's code in every tier. It serves all the module's instances, on all threads.

use super::link::Linker;
use super::log::Log;
use super::{Settings, Tiering, Unit, cache};
use crate::interpreter::{Encoding, EntryPoint, ThreadedCode};
use crate::vm::ModuleSource;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use wager_compiler::abi::TypeId;
use wager_compiler::bytecode::{Bytecode, LoopId, Pc};
use wager_compiler::module::{FuncIndex, Signature, TypeIndex};
use wager_compiler::profile::FunctionProfile;

pub(crate) struct ModuleCode {
    pub(super) this: Weak<Self>,
    pub(super) tiering: Arc<Tiering>,
    source: Arc<ModuleSource>,
    /// One for each defined function.
    cells: Box<[FunctionCell]>,
    pub(super) linker: Mutex<Option<Linker>>,
    pub log: Log,
    pub(super) cache: Option<cache::Entry>,
    types_by_id: OnceLock<FxHashMap<TypeId, TypeIndex>>,
}

/// How to call a function. Kept small, because most functions never run.
pub(crate) struct FunctionCell {
    pub entry_point: EntryPoint,
    machine_code: AtomicUsize,
    pub func: FuncIndex,
    /// A copy, which spares each crossing between tiers a cache miss.
    ty: TypeIndex,
    state: OnceLock<Box<Function>>,
}

/// A function that has been called, or inlined.
pub(crate) struct Function {
    pub code: ThreadedCode,
    /// The work that the interpreter has done for it. The queue watches this.
    pub(super) ticks: Arc<AtomicU64>,
    pub(super) history: Mutex<History>,
}

#[derive(Default)]
pub(super) struct History {
    /// The state of the unit for the function's start, and for each loop that has been hot.
    units: Vec<(Option<LoopId>, UnitState)>,
    pub failed_bets: BTreeSet<Pc>,
}

#[derive(Default)]
pub(super) struct UnitState {
    pub unit: Option<Arc<Unit>>,
    pub progress: Progress,
    /// Whether the compile that was requested is to bet on the values that `unit` has watched.
    pub specializes: bool,
    /// Whether `unit` came of such a compile.
    pub is_specialized: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    Idle,
    Requested,
    /// Compiling has failed, and is not tried again.
    Abandoned,
    /// There was no space for the code. It may be asked for again once the function has this many ticks.
    Postponed(u64),
}

impl Progress {
    /// Each wait is as long as all the work before it, up to a bound, so few compiles are wasted.
    pub fn postponed(function: &Function) -> Self {
        let ticks = function.ticks.load(Ordering::Relaxed);
        Self::Postponed(ticks + ticks.min(super::thresholds::MAX_POSTPONED_TICKS))
    }

    pub fn allows_request(self, function: &Function) -> bool {
        self == Self::Idle || matches!(self, Self::Postponed(due) if function.ticks.load(Ordering::Relaxed) >= due)
    }
}

impl UnitState {
    /// The generation of the unit that is about to be compiled, and whether it is a specialized one.
    pub fn next_unit(&mut self) -> (u32, bool) {
        let specializes = std::mem::take(&mut self.specializes);
        // No bet has been lost if the code is only being specialized.
        (self.unit.as_ref().map_or(0, |unit| unit.generation + u32::from(!specializes)), specializes)
    }
}

impl History {
    pub fn get(&self, osr: Option<LoopId>) -> Option<&UnitState> {
        self.units.iter().find(|(key, _)| *key == osr).map(|(_, state)| state)
    }

    pub fn state(&mut self, osr: Option<LoopId>) -> &mut UnitState {
        let index = self.units.iter().position(|(key, _)| *key == osr).unwrap_or_else(|| {
            self.units.push((osr, UnitState::default()));
            self.units.len() - 1
        });
        &mut self.units[index].1
    }

    pub fn units(&self) -> impl Iterator<Item = &Arc<Unit>> {
        self.units.iter().filter_map(|(_, state)| state.unit.as_ref())
    }

    pub fn loops(&self) -> impl Iterator<Item = &UnitState> {
        self.units.iter().filter(|(osr, _)| osr.is_some()).map(|(_, state)| state)
    }
}

impl FunctionCell {
    #[inline]
    pub fn machine_code(&self) -> Option<usize> {
        Some(self.machine_code.load(Ordering::Acquire)).filter(|&code| code != 0)
    }

    pub(super) fn set_machine_code(&self, code: usize) {
        self.machine_code.store(code, Ordering::Release);
        self.entry_point.set_compiled();
    }

    /// Nothing, if it has never been called or inlined.
    pub(super) fn function(&self) -> Option<&Function> {
        self.state.get().map(Box::as_ref)
    }
}

impl ModuleCode {
    pub fn new(tiering: &Arc<Tiering>, source: Arc<ModuleSource>, cache: Option<cache::Entry>) -> Arc<Self> {
        let cell = |(func, declared): (FuncIndex, &wager_compiler::module::Function)| FunctionCell {
            entry_point: EntryPoint::default(),
            machine_code: 0.into(),
            func,
            ty: declared.ty,
            state: OnceLock::new(),
        };
        let mut cells = Vec::with_capacity(source.info.funcs.len() - source.info.imported.funcs as usize);
        cells.extend(source.info.funcs.iter().skip(source.info.imported.funcs as usize).map(cell));
        let cells = cells.into_boxed_slice();
        let (tiering, linker, types_by_id) = (tiering.clone(), Mutex::default(), OnceLock::new());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            tiering,
            source,
            cells,
            linker,
            cache,
            log: Log::new(),
            types_by_id,
        })
    }

    #[inline]
    pub fn source(&self) -> &Arc<ModuleSource> {
        &self.source
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        self.tiering.settings()
    }

    pub fn is_cached(&self) -> bool {
        self.cache.is_some()
    }

    pub fn cells(&self) -> &[FunctionCell] {
        &self.cells
    }

    /// `func` must be a defined function.
    #[inline]
    pub fn cell(&self, func: FuncIndex) -> &FunctionCell {
        &self.cells[(func.as_u32() - self.source.info.imported.funcs) as usize]
    }

    #[inline]
    pub fn signature(&self, cell: &FunctionCell) -> &Signature {
        self.source.info.signature(cell.ty)
    }

    pub fn cell_address(&self, func: FuncIndex) -> usize {
        std::ptr::from_ref(self.cell(func)) as usize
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
        self.source.fetch_body(func)?;
        Ok(self.function_from(func, || self.translate_for_cache(func)))
    }

    #[inline]
    fn function_from(&self, func: FuncIndex, code: impl FnOnce() -> ThreadedCode) -> &Function {
        self.cell(func).state.get_or_init(|| {
            let function = Function { code: code(), ticks: Arc::default(), history: Mutex::default() };
            self.restore_function(func, &function);
            Box::new(function)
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
        for function in self.cells.iter().filter_map(FunctionCell::function) {
            function.code.write_profile(self, &FunctionProfile::default());
            crate::vm::lock(&function.history).failed_bets.clear();
        }
        self.log.clear();
    }

    /// The functions that have been called or inlined, each with its ticks.
    pub fn work(&self) -> impl Iterator<Item = (FuncIndex, u64)> {
        self.cells.iter().filter_map(|cell| Some((cell.func, cell.function()?.ticks.load(Ordering::Relaxed))))
    }

    /// The function's machine code that is in service.
    pub fn units(&self, func: FuncIndex) -> Vec<Arc<Unit>> {
        let history = crate::vm::lock(&self.function(func).history);
        history.units.iter().filter_map(|(_, state)| state.unit.clone()).collect()
    }

    pub fn type_with_id(&self, id: TypeId) -> Option<TypeIndex> {
        let by_id =
            || self.source.type_ids.iter().map(|(ty, &id)| (id, self.source.info.types[ty].canonical)).collect();
        self.types_by_id.get_or_init(by_id).get(&id).copied()
    }
}

impl std::fmt::Debug for ModuleCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModuleCode").field("functions", &self.cells.len()).finish_non_exhaustive()
    }
}
