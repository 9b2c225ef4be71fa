//! Running Wasm code: entering it, crossing between its tiers, and unwinding it.
#![allow(dead_code)]

use crate::vm::{self, Unwind};
use wager_compiler::abi::FuncRecord;
use wager_compiler::module::FuncIndex;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub context: usize,
    pub func: FuncIndex,
    pub offset: u32,
}

pub(crate) fn entry_stub() -> usize {
    0
}

/// # Safety
/// `record` must be a function of a live store, and `slots` must hold its arguments.
pub(crate) unsafe fn call(record: *const FuncRecord, slots: &mut [u64]) -> Result<(), Unwind> {
    let _ = (vm::run_builtin, vm::host_signature, vm::Context::code, vm::Context::cells, vm::ModuleSource::body);
    // SAFETY: the caller's promise.
    unsafe {
        match (*record).cell {
            0 => vm::call_host(record, None, slots),
            _ => Err(Unwind::Host(anyhow::anyhow!("no tier can run this function"))),
        }
    }
}

/// # Safety
/// The store's frames must be at safepoints.
pub(crate) unsafe fn visit_stack_roots(_store: usize, _visit: &mut dyn FnMut(&mut u32)) {}

pub(crate) fn capture_backtrace(_store: usize) -> Vec<Frame> {
    Vec::new()
}

pub(crate) fn take_trap_backtrace() -> Vec<Frame> {
    Vec::new()
}
