//! A module's functions as the interpreter knows them, and what it asks of the layer that decides about tiers.

use super::Counter;
use super::code::{EntryPoint, ThreadedCode};
use crate::exec::{History, Unit};
use crate::settings::Settings;
use crate::vm::{self, Engine, ModuleSource, Paused};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use wager_compiler::abi::TypeId;
use wager_compiler::bytecode::LoopId;
use wager_compiler::deopt::ExitId;
use wager_compiler::module::{FuncIndex, Signature, TypeIndex};

/// Serves all the module's instances, on all threads.
pub(crate) struct Program {
    engine: Engine,
    source: Arc<ModuleSource>,
    /// One for each defined function.
    cells: Arc<[FunctionCell]>,
    /// Whether the profiles are restored from an earlier run, or are going to be saved.
    is_cached: bool,
    types_by_id: OnceLock<FxHashMap<TypeId, TypeIndex>>,
}

/// How to call a function. Kept small, because most functions never run.
pub(crate) struct FunctionCell {
    pub entry_point: EntryPoint,
    pub func: FuncIndex,
    /// A copy, which spares each crossing between tiers a cache miss.
    ty: TypeIndex,
    state: OnceLock<Box<Function>>,
}

/// A function that has been called, or inlined.
pub(crate) struct Function {
    pub code: ThreadedCode,
    /// The work that the interpreter has done for it. The queue watches this.
    pub ticks: Arc<AtomicU64>,
    /// The part of that work which earlier runs did.
    pub stored_ticks: u64,
    /// The ticks at which to see about its quick code. A thread that does sets this to the most meanwhile.
    pub quick_due: AtomicU64,
    /// How often a compile has had to make its bytecode again.
    pub retranslations: AtomicU32,
    pub history: Mutex<History>,
}

/// The way that a call goes between the interpreter and machine code.
#[derive(Clone, Copy)]
pub(crate) enum Crossing {
    ToCompiled,
    FromCompiled,
}

/// Owns a [`Program`], and moves its functions between the tiers.
pub(crate) trait Policy: vm::Code {
    fn program(&self) -> &Program;

    /// Translates the function if that has not been done. Its body has been read.
    fn function(&self, func: FuncIndex) -> &Function;

    /// The same for one that is about to be interpreted, whose body may not have been.
    fn called_function(&self, func: FuncIndex) -> Result<&Function>;

    /// Gives a function that is called for the first time something to run: an entry point, or for a caller that is
    /// not interpreted perhaps only machine code.
    fn prepare(&self, cell: &FunctionCell, is_caller_interpreted: bool) -> Result<()>;

    /// The counter at the function's entry is due.
    fn on_calls(&self, cell: &FunctionCell, counter: &Counter);

    /// The counter at a loop's header is due. Gives the machine code that takes over the frame there, if there is any.
    /// `frame_ticks` is the work that the frame's loops have done.
    fn on_iterations(&self, cell: &FunctionCell, id: LoopId, counter: &Counter, frame_ticks: &mut u64)
    -> Option<usize>;

    /// The function has made about this many calls to machine code, or has had them from it.
    fn on_crossings(&self, cell: &FunctionCell, crossing: Crossing, count: u32);

    /// Compiled code has left through this exit.
    fn on_deopt(&self, unit: &Unit, exit: ExitId, paused: &mut Paused<'_>);

    /// The function's interpreted frames are filling the stack.
    fn on_deep_recursion(&self, func: FuncIndex, is_interrupted: &dyn Fn() -> bool);
}

impl FunctionCell {
    /// The one of these cells that has this address, which may be any number.
    #[inline]
    pub fn at_address(cells: &[Self], address: usize) -> Option<&Self> {
        let offset = address.wrapping_sub(cells.as_ptr() as usize);
        cells.get(offset / size_of::<Self>()).filter(|_| offset.is_multiple_of(size_of::<Self>()))
    }

    #[inline]
    pub fn machine_code(&self) -> Option<usize> {
        self.entry_point.0.machine_code()
    }

    /// Where code of another module finds it, or else zero.
    pub fn machine_code_address(&self) -> usize {
        self.entry_point.0.machine_code.as_ptr() as usize
    }

    /// Sets the code for all callers but the interpreter.
    pub fn offer_machine_code(&self, code: usize) {
        self.entry_point.0.offer_machine_code(code);
    }

    /// Nothing, if it has never been called or inlined.
    #[inline]
    pub fn function(&self) -> Option<&Function> {
        self.state.get().map(Box::as_ref)
    }

    #[inline]
    pub fn function_or(&self, make: impl FnOnce() -> Function) -> &Function {
        self.state.get_or_init(|| Box::new(make()))
    }

    /// For a function that has an interpreted frame.
    #[inline]
    pub(super) fn code(&self) -> &ThreadedCode {
        &self.function().unwrap_or_else(|| unreachable!("a function is translated before it has a frame")).code
    }
}

impl Program {
    pub fn new(engine: &Engine, source: Arc<ModuleSource>, is_cached: bool) -> Self {
        let cell = |func: FuncIndex| FunctionCell {
            entry_point: EntryPoint::default(),
            func,
            ty: source.info.funcs[func].ty,
            state: OnceLock::new(),
        };
        let cells =
            (source.info.imported.funcs..source.info.funcs.len() as u32).map(FuncIndex::from_u32).map(cell).collect();
        Self { engine: engine.clone(), source, cells, is_cached, types_by_id: OnceLock::new() }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        self.engine.settings()
    }

    #[inline]
    pub fn source(&self) -> &Arc<ModuleSource> {
        &self.source
    }

    pub fn is_cached(&self) -> bool {
        self.is_cached
    }

    pub fn cells(&self) -> &[FunctionCell] {
        &self.cells
    }

    /// While the result is kept, the cells' addresses are not used again.
    pub fn reserve_cells(&self) -> Weak<[FunctionCell]> {
        Arc::downgrade(&self.cells)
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

    pub fn set_machine_code(&self, func: FuncIndex, code: usize) {
        self.cell(func).entry_point.set_machine_code(code, self.signature(self.cell(func)));
    }

    pub fn type_with_id(&self, id: TypeId) -> Option<TypeIndex> {
        let by_id =
            || self.source.type_ids.iter().map(|(ty, &id)| (id, self.source.info.types[ty].canonical)).collect();
        self.types_by_id.get_or_init(by_id).get(&id).copied()
    }
}
