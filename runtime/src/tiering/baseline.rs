//! Brings baseline code, which a serialized module has for functions that were never hot, back into tiering.
//!
//! ```text
//! baseline code --(hot)--> interpreted, for a profile --(compile requested)--> baseline code --> code with bets
//! ```
//!
//! The code stays in service throughout. From when it reaches its limit until the limit is lifted, each call leaves it
//! at its entry, and each frame at its next loop. The rest is the usual policy.
//!
//! Inlining needs the profiles of the callees too. So when the interpreter calls a small function it interprets that as
//! well, and only machine code and the host get its baseline code.

use super::ModuleCode;
use super::thresholds::MAX_PROFILED_CALLEE_BYTES;
use crate::exec::Unit;
use crate::interpreter::{Function, FunctionCell};
use crate::vm::lock;

/// Makes a stored unit the code for its function's start.
pub(super) fn put_into_service(module: &ModuleCode, unit: &Unit) {
    let func = unit.key.func;
    if unit.is_baseline && module.source().info.funcs[func].body.len() <= MAX_PROFILED_CALLEE_BYTES {
        module.cell(func).offer_machine_code(unit.start);
    } else {
        module.set_machine_code(func, unit.start);
    }
}

/// The profile is good enough, so all calls run baseline code while they wait for better. Says whether there is any.
pub(super) fn end_profiling(cell: &FunctionCell, function: &Function) -> bool {
    let history = lock(&function.history);
    let baseline = history.get(None).and_then(|state| state.unit.as_ref()).filter(|unit| unit.is_baseline);
    if let Some(unit) = baseline {
        unit.watch.lift_limit();
        cell.entry_point.set_compiled();
    }
    baseline.is_some()
}
