//! When code is hot enough to compile. No value here changes a program's result.
//!
//! Work is measured in ticks: roughly one interpreted instruction, or a nanosecond. Compiling an instruction costs a
//! few thousand ticks. The compiler's own limits are in [`wager_compiler::limits`].

/// The least code that is validated while the guest starts. Less takes about as long as starting a thread.
pub(super) const MIN_LATE_VALIDATION_BYTES: usize = 128 << 10;

/// If a run needs threaded or quick code this many times, the next has another thread get that ready.
pub(super) const MIN_EXPECTED_NEEDS: usize = 32;

/// A compile that exit cuts off is remembered if its function has this many instructions, and this many times those of
/// all that the run compiled before.
pub(super) const MIN_CUT_OFF_SIZE: u64 = 2000;
pub(super) const CUT_OFF_DOMINANCE: u64 = 4;

/// Ticks between two reports of a counter. A report costs about 50, and a loop can move to compiled code only at one.
pub(crate) const REPORT_TICKS: u32 = 4096;
/// The same for a function that is hot already, and so most likely waits for the compiler.
pub(super) const HOT_REPORT_TICKS: u32 = 16384;

/// What a call between tiers is charged to the side that is not compiled, so that the compiler removes frequent ones first.
pub(super) const CALL_TO_COMPILED_TICKS: u64 = 60;
pub(super) const CALL_FROM_COMPILED_TICKS: u64 = 100;

/// The ticks that earn a function quick code: these, and some for each instruction. That is about what making it costs,
/// since most of a large function has not run and is left out.
pub(super) const QUICK_TICKS: u64 = 2_000;
pub(super) const QUICK_TICKS_PER_INSTRUCTION: u64 = 5;

/// It is made again once the function has done this many times that work, and whenever its work has doubled after that.
/// The new version is kept if it is this much larger, and a function has at most so many.
pub(super) const QUICK_BACKOFF: u64 = 8;
pub(super) const QUICK_GROWTH_PERCENT: usize = 15;
pub(super) const MAX_QUICK_VERSIONS: usize = 4;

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
/// Estimates are not cached, so one with a stored profile is also measured when this job has added as many ticks.
pub(super) const WARM_WEIGHING_TICKS: u64 = 1 << 21;
/// A counter keeps its estimate unless the measured work is this many times as much.
pub(super) const REWEIGHING_FACTOR: u32 = 8;

/// The work, in ticks, that a unit watches its values for, before it is compiled again with bets on them: these, and
/// some for each byte of its code. Machine code runs about five in a nanosecond, so this is about what the compile costs.
pub(super) const WATCH_TICKS: u64 = 2_000_000;
pub(super) const WATCH_TICKS_PER_BYTE: u64 = 2_000;

/// How many times that work baseline code does before it asks for a profile. It is machine code already, so the compile
/// has less to gain.
pub(super) const BASELINE_FACTOR: u64 = 4;

/// Ticks that a call is charged for leaving baseline code at its entry.
pub(super) const BASELINE_EXIT_TICKS: u64 = 100;

/// A function of up to this many bytes may be inlined, so the interpreter profiles it although it has baseline code.
pub(super) const MAX_PROFILED_CALLEE_BYTES: usize = 1024;

/// Ticks below which a profile is not cached. Saving and restoring it would take several times as long as they did.
pub(super) const MIN_SAVED_TICKS: u64 = 600;
/// While the compiler is behind, a profile is cached again only if its ticks have grown by this factor.
pub(super) const RESAVING_FACTOR: u64 = 3;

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
/// So is one that comes round this often in the ticks that make its function hot. A unit for the inner loop would keep
/// leaving for it, and a large function would be compiled once for each.
pub(super) const OUTER_LOOP_ROUNDS: u64 = 100;

/// An outer loop that an inner one's code keeps leaving for needs only this fraction of the usual ticks.
pub(super) const OUTER_LOOP_DISCOUNT: u64 = 4;

/// Functions up to this size keep their bytecode once this many compiles have needed it, since more may inline them.
pub(super) const MAX_KEPT_BYTECODE: u32 = 100;
pub(super) const PASSING_TRANSLATIONS: u32 = 4;

/// Iterations after which the interpreter looks again for a loop's code, once it has found some. It is enough to
/// widen the profile after a deopt, and bounds the cost of a guard that keeps failing.
pub(super) const REENTRY_RUNS: u32 = 16;

/// Runs of a call or loop counter after which `--stress tier-up` compiles. One run has been profiled by then.
pub(super) const STRESS_RUNS: u32 = 2;

/// The same for a loop in a function that may be an interpreter, whose dispatch is found only by its profile.
pub(super) const STRESS_DISPATCH_RUNS: u32 = 24;

/// Seconds in which the heat of a queued function halves, so that the queue follows the program's phases.
pub(super) const HEAT_HALF_LIFE: f64 = 0.12;

/// Instructions that the fixed cost of a compile is worth, when heat is set against size.
pub(super) const COMPILE_OVERHEAD: u32 = 150;

/// The queue is ranked once for this many jobs that are waiting, so that a long one does not take the compiler's time.
pub(super) const JOBS_PER_CHOICE: usize = 200;

/// The most ticks that a function waits before it asks again for code space that it was refused.
pub(super) const MAX_POSTPONED_TICKS: u64 = 1 << 28;

/// The most compiler threads of the process. One core is always left to the guest.
pub(super) const MAX_COMPILER_THREADS: usize = 4;

// The rest are for regions. Their work is measured in steps: instructions of compiled code, several to a nanosecond.

/// Generic dispatches before a module's first sample, which spares a short job all recording, and between later ones,
/// plus up to the last.
pub(super) const FIRST_SAMPLE_DISPATCHES: i32 = 400_000;
pub(super) const SAMPLE_DISPATCHES: i32 = 30_000;
pub(super) const SAMPLE_JITTER: u32 = 61;

/// The dispatches that a lookahead needs to measure them.
pub(super) const MIN_MEASURED_DISPATCHES: u64 = 100;

/// A region is taken to save this for each dispatch, and one more for each step of the handler, in units of about 0.06 ns.
pub(super) const DISPATCH_GAIN: u64 = 40;

/// The missed gain that earns a step of lookahead, which costs most of that: a hot loop is to get its region soon.
pub(super) const GAIN_PER_LOOKAHEAD_STEP: u64 = 300;

/// That pace lasts for this many steps, or some 15 ms. Beyond them, a step takes this much gain that regions have made,
/// or this much that was missed. So a script on which regions never pay loses about a percent.
pub(super) const MAX_OVERDRAFT_STEPS: i64 = 1_500_000;
pub(super) const GAIN_PER_LASTING_STEP: u64 = 1_000;
pub(super) const MISSED_GAIN_PER_LASTING_STEP: u64 = 5_000;
pub(super) const MAX_SAVED_STEPS: i64 = 3_000_000;

/// A round fails if after this many steps it still meets a new segment in every so many: the script has no hot part.
pub(super) const MIN_FLAT_STEPS: u64 = 400_000;
pub(super) const FLAT_STEPS_PER_SEGMENT: u64 = 100;

/// The length of a lookahead from a sample: this many steps, or as many as this many dispatches take.
pub(super) const MIN_LOOKAHEAD_STEPS: u64 = 40_000;
pub(super) const LOOKAHEAD_DISPATCHES: u64 = 400;

/// What starting a lookahead costs, in its steps.
pub(super) const LOOKAHEAD_OVERHEAD_STEPS: u64 = 2_000;

/// A round ends once it has met nothing new for a quarter of its steps and at least this many, or at the latest here.
pub(super) const MIN_QUIET_STEPS: u64 = 70_000;
pub(super) const MAX_ROUND_STEPS: u64 = 1_000_000;

/// How many failed rounds each halve the share of time that recording gets.
pub(super) const MAX_ROUND_BACKOFF: u32 = 2;

/// After this many failed rounds, a loop that has had no region and never comes back to an address loses its gate.
pub(super) const MAX_FAILED_ROUNDS: u32 = 3;

/// The gain that earns the compile of one instruction of a region: all that it costs where that takes the guest's core,
/// and otherwise a third.
pub(super) const GAIN_PER_BLOCKING_INSTRUCTION: u64 = 45_000;
pub(super) const GAIN_PER_REGION_INSTRUCTION: u64 = 15_000;

/// A region's size as the queue takes it, against a tick for each generic dispatch.
pub(super) const REGION_COST: f64 = 1_000.0;

/// The regions of one loop. The oldest gives way.
pub(super) const MAX_REGIONS: usize = 32;

/// Each exit of a region starts a lookahead this many times, and then at each power of two. It ends after this many
/// dispatches with nothing new.
pub(super) const RECORDED_EXITS: u32 = 3;
pub(super) const EXIT_PATIENCE_DISPATCHES: u64 = 40;

/// The steps that all a region's exits may look ahead, for each of its instructions. That is a quarter of its compile.
pub(super) const EXIT_STEPS_PER_INSTRUCTION: u64 = 100;

/// A region that has served this long was worth its compile, whatever ends it.
pub(super) const LASTING_REGION_TIME: std::time::Duration = std::time::Duration::from_millis(100);

/// A region is judged after each so many exits, by their mean interval. Below the first it is slower than generic code,
/// and is closed. Above the second they cost under a percent.
pub(super) const EXIT_WINDOW: u64 = 128;
pub(super) const CLOSING_EXIT_INTERVAL: std::time::Duration = std::time::Duration::from_micros(10);
pub(super) const TOLERATED_EXIT_INTERVAL: std::time::Duration = std::time::Duration::from_micros(150);

/// Between the two, it is compiled again once it has had an exit for every so many of its instructions.
pub(super) const INSTRUCTIONS_PER_REGION_EXIT: u32 = 4;

/// What `--stress tier-up` has in place of the dispatches between samples, a lookahead's steps and the window of exits.
pub(super) const STRESS_SAMPLE_DISPATCHES: i32 = 24;
pub(super) const STRESS_LOOKAHEAD_STEPS: u64 = 3_000;
pub(super) const STRESS_EXIT_WINDOW: u64 = 8;

/// The rounds of one loop for which those hold.
pub(super) const STRESS_ROUNDS: u32 = 48;
