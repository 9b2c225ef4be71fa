//! When code is hot enough to compile. No value here changes a program's result.
//!
//! Work is measured in ticks: roughly one interpreted instruction, or a nanosecond. Compiling an instruction costs a
//! few thousand ticks. The compiler's own limits are in [`wager_compiler::limits`].

/// Ticks between two reports of a counter. A report costs about 50, and a loop can move to compiled code only at one.
pub(crate) const REPORT_TICKS: u32 = 4096;

/// Ticks that any function must have run, which keeps a short job from starting the compiler for nothing.
pub(super) const HOT_TICKS: u64 = 10_000;

/// Calls that it must have had, so that its parameters can be bet on. Until then its loops get code of their own.
pub(super) const HOT_CALLS: u32 = wager_compiler::limits::MIN_ENTRY_SAMPLES + 1;

/// Further ticks for each instruction. Far below the cost of compiling, because an idle core pays for that and the
/// queue serves the hottest first; but high enough for the profile to have seen the usual paths.
pub(super) const HOT_TICKS_PER_INSTRUCTION: u64 = 30;

/// A large function keeps the compiler from all others for long, so each instruction needs one more tick for every so
/// many that the function has, up to what compiling it really costs.
pub(super) const INSTRUCTIONS_PER_EXTRA_TICK: u64 = 20;
pub(super) const COMPILE_TICKS: u64 = 3000;

/// A function of at least this size has the work of its runs measured, when one of its counters reaches each of these
/// counts. For a smaller one, or sooner, a low estimate costs less than the compile that it delays.
pub(super) const MIN_WEIGHED_SIZE: u32 = 2000;
pub(super) const WEIGHED_RUNS: [u32; 3] = [1 << 11, 1 << 15, 1 << 19];
/// A counter keeps its estimate unless the measured work is this many times as much.
pub(super) const REWEIGHING_FACTOR: u32 = 8;

/// The work, in ticks, that a unit watches its values for, before it is compiled again with bets on them: these, and
/// some for each byte of its code. Machine code runs about five in a nanosecond, so this is about what the compile costs.
pub(super) const WATCH_TICKS: u64 = 2_000_000;
pub(super) const WATCH_TICKS_PER_BYTE: u64 = 2_000;

/// Ticks below which a profile is not cached. Saving and restoring it would take several times as long as they did.
pub(super) const MIN_SAVED_TICKS: u64 = 600;

/// How many times hotter code must be when compiling takes the guest's only core, up to what compiling costs.
pub(super) const SINGLE_CORE_FACTOR: u64 = 64;

/// Ticks that one deopt is charged: rebuilding frames, interpreting what follows, and the cache misses of both.
pub(super) const DEOPT_TICKS: u64 = 2_000;

/// A value, target or type that has changed seldom changes back, so this many such exits pay for a recompile.
pub(super) const EXITS_PER_CHANGE: u64 = 3;
/// A large function needs more of them, since none is charged more than this.
pub(super) const MAX_CHANGE_TICKS: u64 = 100_000;

/// An enclosing loop is entered in place of a hot inner one if it comes round at least once in this many ticks. Code
/// for the outer loop needs no peeled copy.
pub(super) const OUTER_LOOP_TICKS: u64 = 20_000;

/// An outer loop that an inner one's code keeps leaving for needs only this fraction of the usual ticks.
pub(super) const OUTER_LOOP_DISCOUNT: u64 = 4;

/// Functions up to this size keep their bytecode once they have been compiled, since others may inline them.
pub(super) const MAX_KEPT_BYTECODE: u32 = 100;

/// Iterations after which the interpreter looks again for a loop's code, once it has found some. It is enough to
/// widen the profile after a deopt, and bounds the cost of a guard that keeps failing.
pub(super) const REENTRY_RUNS: u32 = 16;

/// Runs of a call or loop counter after which `--stress tier-up` compiles. One run has been profiled by then.
pub(super) const STRESS_RUNS: u32 = 2;

/// Seconds in which the heat of a queued function halves, so that the queue follows the program's phases.
pub(super) const HEAT_HALF_LIFE: f64 = 0.03;

/// Instructions that the fixed cost of a compile is worth, when heat is set against size.
pub(super) const COMPILE_OVERHEAD: u32 = 60;

/// The queue is ranked once for this many jobs that are waiting, so that a long one does not take the compiler's time.
pub(super) const JOBS_PER_CHOICE: usize = 200;

/// The most ticks that a function waits before it asks again for code space that it was refused.
pub(super) const MAX_POSTPONED_TICKS: u64 = 1 << 28;

/// The most compiler threads of the process. One core is always left to the guest.
pub(super) const MAX_COMPILER_THREADS: usize = 4;
