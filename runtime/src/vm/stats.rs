//! Counts of what tiering has done.

use serde::Serialize;

/// What an engine's tiers have done so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Functions and loop entries compiled, recompilations included.
    pub compilations: u64,
    /// Compiles that failed or were over budget.
    pub failed_compilations: u64,
    /// Times that a running loop moved to compiled code.
    pub osr_entries: u64,
    /// Times that compiled code fell back to the interpreter.
    pub deopts: u64,
    /// Calls that were replaced by the callee's body.
    pub inlined_calls: u64,
    /// Those of them whose callee is of another instance.
    pub inlined_foreign_calls: u64,
    /// Loops that were given a version in vector instructions.
    pub vectorized_loops: u64,
    /// Functions whose code was loaded from the cache.
    pub cached_functions: u64,
    /// Functions that another thread got ready for the interpreter, because the last run called them.
    pub prefetched_functions: u64,
    /// Guards emitted.
    pub guards: GuardStats,
    /// What became of the interpreters that guests run.
    pub regions: RegionStats,
    /// Time spent compiling, on all threads.
    pub compile_microseconds: u64,
    /// Machine code emitted.
    pub code_bytes: u64,
    /// Machine code that was replaced, and has been freed.
    pub freed_code_bytes: u64,
    /// Times that a function was given quick code, which runs until it is compiled. No other count includes it.
    pub quick_compilations: u64,
    /// Quick code emitted.
    pub quick_code_bytes: u64,
    /// Why the system gave no memory for machine code, unless a compile has succeeded since. The code is interpreted
    /// meanwhile, and is compiled again if it stays hot.
    #[serde(skip)]
    pub code_space_error: Option<String>,
}

/// Guards emitted, by the kind of bet that they protect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GuardStats {
    /// On a value or the identity of a reference.
    pub values: u64,
    /// On the target of an indirect call.
    pub calls: u64,
    /// On a branch never being taken.
    pub branches: u64,
    /// On the exact type of a reference.
    pub types: u64,
}

/// Code that is specialized on the script that a guest's interpreter runs. Its compiles and exits are also among the
/// engine's compilations and deopts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RegionStats {
    /// Regions compiled, recompilations included.
    pub compilations: u64,
    /// The instructions of scripts that they have code for.
    pub positions: u64,
    /// Times that a region fell back to the interpreter.
    pub exits: u64,
    /// Instructions that were simulated, to learn where scripts go.
    pub lookahead_steps: u64,
}
