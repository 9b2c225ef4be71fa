//! Backtraces of Wasm frames. Names and source lines are looked up only when they are asked for.

use super::store::vm_of;
use crate::vm;
use crate::vm::{DisplayName, FrameSymbol};
use crate::{AsContext, Module, exec};
use std::fmt;
use std::sync::{Arc, OnceLock};
use wager_compiler::module::{FuncIndex, Printable};

/// A displayed backtrace shows this many of its innermost frames and of its outermost, and counts the rest.
const INNERMOST_SHOWN: usize = 48;
const OUTERMOST_SHOWN: usize = 16;

/// The Wasm frames of a store at some moment, which are the same whatever was compiled or inlined.
///
/// An error that passed through Wasm code has one as its context, and downcasts to it.
#[derive(Clone, Debug)]
pub struct WasmBacktrace(Vec<FrameInfo>);

impl WasmBacktrace {
    /// The frames that are running now; none if the engine has [backtraces](crate::Config::wasm_backtrace) off.
    pub fn capture(store: impl AsContext) -> Self {
        match vm_of(&store).engine.config().backtrace_frames {
            0 => Self(Vec::new()),
            limit => Self::force_capture(store).innermost(limit),
        }
    }

    /// The frames that are running now, whatever the engine's settings.
    pub fn force_capture(store: impl AsContext) -> Self {
        let store = vm_of(&store);
        Self::new(store, &exec::capture_backtrace(store))
    }

    pub(super) fn innermost(mut self, frames: usize) -> Self {
        self.0.truncate(frames);
        self
    }

    pub(super) fn new(store: &vm::Store, frames: &[exec::Frame]) -> Self {
        let frames = frames.iter().filter_map(|frame| {
            let module = instance_of(store, frame)?.module.clone();
            Some(FrameInfo { module, func: frame.func, offset: frame.offset, symbols: OnceLock::new() })
        });
        Self(frames.collect())
    }

    /// The frames, innermost first; at most 100.
    pub fn frames(&self) -> &[FrameInfo] {
        &self.0
    }
}

/// The store's first instance of the frame's module. Compiled frames do not say which of several they run for.
pub(super) fn instance_of<'a>(store: &'a vm::Store, frame: &exec::Frame) -> Option<&'a vm::Instance> {
    let runs_frame = |instance: &&vm::Instance| Arc::ptr_eq(instance.module().source(), &frame.module);
    store.entities.instances().find(runs_frame)
}

impl fmt::Display for WasmBacktrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error while executing at wasm backtrace:")?;
        let hidden = INNERMOST_SHOWN..self.0.len().saturating_sub(OUTERMOST_SHOWN);
        for (depth, frame) in self.0.iter().enumerate() {
            if !hidden.contains(&depth) {
                frame.display(depth, f)?;
            } else if depth == hidden.start {
                write!(f, "\n       ... {} more frames ...", hidden.len())?;
            }
        }
        Ok(())
    }
}

/// One frame of a [`WasmBacktrace`].
#[derive(Clone, Debug)]
pub struct FrameInfo {
    module: Module,
    func: FuncIndex,
    offset: u32,
    symbols: OnceLock<Box<[FrameSymbol]>>,
}

impl FrameInfo {
    /// The function's index in its module, counting imports.
    pub fn func_index(&self) -> u32 {
        self.func.as_u32()
    }

    /// The function's module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The function's name, as the module's name section has it.
    pub fn func_name(&self) -> Option<&str> {
        self.module.vm().source().func_name(self.func)
    }

    /// The offset of the running operator in the module's bytes.
    pub fn module_offset(&self) -> Option<usize> {
        Some(self.offset as usize)
    }

    /// The offset of the running operator in the function's body.
    pub fn func_offset(&self) -> Option<usize> {
        Some(self.offset.checked_sub(self.module.vm().info().funcs[self.func].body.start)? as usize)
    }

    /// Where the operator came from, by the module's DWARF sections: first the innermost function that the module's
    /// own compiler inlined here, then its callers.
    pub fn symbols(&self) -> &[FrameSymbol] {
        self.symbols.get_or_init(|| {
            if self.module.engine().config().shows_source_lines {
                self.module.debug_info().symbols(self.module.vm().source(), self.offset)
            } else {
                Box::default()
            }
        })
    }

    fn display(&self, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = Printable(self.module.name().unwrap_or("<unknown>"));
        let func = |f: &mut fmt::Formatter<'_>, name: Option<&str>| match name.or(self.func_name()) {
            Some(name) => write!(f, "{module}!{}", DisplayName(name)),
            None => write!(f, "{module}!<wasm function {}>", self.func_index()),
        };
        write!(f, "\n  {depth:>3}: {:#8x} - ", self.offset)?;
        if self.symbols().is_empty() {
            return func(f, None);
        }
        for (position, symbol) in self.symbols().iter().enumerate() {
            if position > 0 {
                write!(f, "\n{:16}- ", "")?;
            }
            func(f, symbol.name())?;
            if let Some(file) = symbol.file() {
                write!(f, "\n{:20}at {}", "", Printable(file))?;
                [symbol.line(), symbol.column()].into_iter().map_while(|n| n).try_for_each(|n| write!(f, ":{n}"))?;
            }
        }
        Ok(())
    }
}
