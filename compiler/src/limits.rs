//! How much the compiler bets, inlines, unrolls and spills. No value here changes a program's result.
//!
//! Sizes are in bytecode instructions unless they say otherwise.

/// The generation of a unit from which it makes no bet at all, so that recompiling ends in generic code.
pub const GENERIC_GENERATION: u32 = 6;

/// The generation from which a call site whose guard has failed falls back to a real call instead of an exit, and
/// only the most profitable values are bet on.
pub const CONSERVATIVE_GENERATION: u32 = 2;

/// Times that a value must have been seen before it is bet on: at a parameter or a loop's entry, and elsewhere.
pub const MIN_ENTRY_SAMPLES: u32 = 4;
pub const MIN_DATA_SAMPLES: u32 = 64;

/// Locals that take more slots than this share them, which costs translation a second pass over the body. It is half of
/// what the interpreter's stack can give each frame of a deep recursion.
pub const MAX_UNSHARED_LOCAL_SLOTS: u32 = 128;

/// The most locals that are profiled at one function's or one loop's entry.
pub const MAX_ENTRY_SITES: usize = 8;

/// A parameter that only decides branches is bet on up to this value. Larger ones are mostly addresses, which change.
pub const MAX_FLAG_VALUE: u128 = 255;

/// What a unit that watches a value counts towards betting on it, in instructions: at least this for each pass of the
/// site, and for a parameter or a loop's input, the code that it serves.
pub const MIN_WATCHED_WORK: f32 = 16.0;
/// The most that is counted at once. A loop that runs for longer counts each iteration.
pub const MAX_WATCHED_WORK: f32 = 1024.0;
/// The most that baseline code counts for a call or an iteration. A large body is mostly paths that one run does not take.
pub const MAX_BASELINE_WORK: u32 = 64;
/// Work counts this many times over for a divisor or a length, since code that does not know one is far slower.
pub const LARGE_GAIN_WEIGHT: f32 = 8.0;

/// Times that a branch must have gone the other way before an edge is left out, and times that a call or a cast must
/// have run before an unseen target or type becomes an exit.
pub const MIN_BRANCH_SAMPLES: u32 = 16;

/// Regions that never ran are left out of a unit that is expensive to recompile, while all its generations together
/// cost at most this share of one compile of the whole.
pub const MAX_PRUNED_COST: f64 = 0.7;

/// What an exit costs to compile.
pub const EXIT_SIZE: u32 = 12;

/// A unit is cheap to recompile while the size of what has run, times four to its generation, is at most this. Any
/// other leaves out no call target and only large regions, and bets only on the most profitable values.
pub const MAX_CHEAP_SIZE: u64 = 6000;

/// A loop's unit peels the enclosing loops up to this size. It leaves at the header of a larger one, which gets a
/// unit of its own if that happens often.
pub const MAX_PEELED_SIZE: u32 = 1500;

/// Once this many loops of a function's first calls have each needed a unit, the next unit leaves out nothing, so that
/// the loops to come need none.
pub const MAX_SEPARATE_LOOPS: usize = 3;

/// The share of a megamorphic site's calls that earns a target its own test.
pub const DOMINANT_TARGET_SHARE: f64 = 1.0 / 3.0;

/// The share above which a target that is not inlined still earns one, since it turns the call into a direct one.
pub const DIRECT_TARGET_SHARE: f32 = 0.9;

/// The share of a `br_table`'s remaining runs that earns a case a test before the table, and the most such tests.
pub const DOMINANT_CASE_SHARE: f64 = 0.6;
pub const MAX_TESTED_CASES: usize = 2;

/// Where there is no profile: the share of its runs in which a branch is taken, and a loop's iterations for each entry.
pub const ASSUMED_BACKWARD_SHARE: f32 = 0.9;
pub const ASSUMED_FORWARD_SHARE: f32 = 0.4;
pub const ASSUMED_TRIPS: f32 = 8.0;

/// So that no block has a frequency of zero: the runs added to each edge's count, and the share of a hinted edge.
pub const UNSEEN_EDGE_RUNS: f32 = 0.01;
pub const MAX_EDGE_SHARE: f32 = 0.999;

/// A block that runs less often than this for each run of its loop or function is moved out of the way.
pub const COLD_FREQUENCY: f32 = 0.02;

/// How many labels in a row are looked past, so that deep nesting stays linear.
pub const MAX_SKIPPED_LABELS: usize = 64;

/// A callee of this size is no larger than its call.
pub const TINY_CALLEE: u32 = 12;

/// The size of callee that is worth inlining at a site as hot as the unit's average instruction. Hotter sites earn
/// proportionally more, up to [`MAX_CALLEE`].
pub const CALLEE_PER_HEAT: f64 = 40.0;
pub const MAX_CALLEE: u32 = 250;

/// No body of more bytes than this for each allowed instruction is worth translating to find out its size.
pub const MAX_BYTES_PER_INSTRUCTION: usize = 24;

/// What a unit may inline in all: this, plus its own size up to [`MAX_INLINED`]. More costs compile
/// time and gains nothing.
pub const BASE_INLINED: u32 = 400;
pub const MAX_INLINED: u32 = 2000;
pub const MAX_INLINE_DEPTH: usize = 8;

/// The imported globals whose values one unit bets on, and how often a call must read one to pay for the guard.
pub const MAX_IMPORTED_CONSTANTS: usize = 4;
pub const MIN_IMPORTED_CONSTANT_USES: f32 = 2.0;

/// How many times a function may occur among the callers of its own inlined body.
pub const MAX_RECURSIVE_INLINES: usize = 1;

/// A loop is unrolled if it is known to end within this many iterations, and makes at most this many instructions.
pub const MAX_UNROLLED_TRIPS: u32 = 16;
pub const MAX_UNROLLED_SIZE: u32 = 800;

/// What a call counts for in that size, since it may be inlined in each copy.
pub const UNROLLED_CALL_SIZE: u32 = 40;

/// Graph nodes that unrolling and inlining may add up to in one unit.
pub const MAX_GROWN_NODES: usize = 30_000;

/// A round of passes can find constants and dead branches that the next profits from. Later ones rarely find anything.
pub const MAX_PASS_ROUNDS: usize = 3;

/// Each sweep for trivial block parameters gets through one more level of nested loops.
pub const MAX_JOIN_SWEEPS: usize = 6;

/// Code that runs less often than this for each iteration stays in its loop.
pub const MIN_HOISTED_SHARE: f32 = 0.3;

/// These bound the work for each node: the known contents of memory, of which the oldest are forgotten; the areas that
/// a loop may write before it is taken to write anything; and the operators of a constant object whose fields fold.
pub const MAX_MEMORY_FACTS: usize = 12;
pub const MAX_WRITTEN_AREAS: usize = 48;
pub const MAX_FOLDED_INITIALIZER: usize = 1000;

/// A switch becomes tests if its cases, the default aside, form at most this many ranges.
pub const MAX_TESTED_RANGES: usize = 4;

/// A test of two comparisons at once becomes two branches if both have to be made in this share of its runs.
pub const MIN_SPLIT_TEST_SHARE: f32 = 0.9;

/// These bound the search for counted loops. Larger ones hardly ever have one path and plain addresses.
pub const MAX_COUNTED_LOOP_BLOCKS: usize = 8;
pub const MAX_COUNTED_LOOP_NODES: usize = 100;
pub const MAX_AFFINE_TERMS: usize = 4;

/// A loop is vectorized if it has run this many iterations, which pays for the code, and enough
/// on each entry for this many rounds, which pays for the checks and for a second exit to mispredict.
pub const MIN_VECTORIZED_RUNS: f32 = 256.0;
pub const MIN_VECTOR_ROUNDS: f32 = 4.0;

/// A guard that a base is far from wrapping must serve more than this many accesses each time that it runs.
pub const MIN_ACCESSES_PER_ADDRESS_GUARD: f32 = 4.0;

/// When blocks are ordered, an edge that already falls through counts this many times over, since the profile knows
/// only the start of a run. The jump that usually repeats a loop counts for more still, so that the loop is rotated.
pub const FALLTHROUGH_WEIGHT: f32 = 2.0;
pub const BACK_JUMP_WEIGHT: f32 = 2.5;

/// The share of a join's arrivals that must hold a variable for it to stay in a register. One that calls preserve has
/// a register to itself anyway. In cold code a reload ahead of its use only adds to the size.
pub const MIN_HELD_SHARE: f64 = 0.5;
pub const MIN_CALLEE_SAVED_SHARE: f64 = 0.2;
pub const MIN_COLD_HELD_SHARE: f64 = 0.999;

/// A switch or a join of more edges than this holds nothing in registers, which would take Cranelift quadratic time.
pub const MAX_HOLDING_EDGES: usize = 2000;

/// A loop keeps a variable in a register unless calls evict it more often than this for each read.
pub const MAX_LOSSES_PER_READ: f64 = 0.6;

/// Each preserved register that a function uses costs a store and a load per call. A tie is not worth the larger code.
pub const CALLEE_SAVED_REGISTER_COST: f64 = 2.2;

/// The spiller takes a call for rare if it is made at most this often for each iteration of its loop.
pub const RARE_CALL_FREQUENCY: f32 = 5.0 * COLD_FREQUENCY;

/// `memory.copy` and `memory.fill` of up to this many bytes become loads and stores.
pub const MAX_INLINE_COPY_BYTES: u64 = 128;

/// The same where only the running code knows the length. The C library has wider vectors for longer ones.
pub const MAX_UNCALLED_COPY_BYTES: u64 = 32;

/// Other bulk operators of up to this many bytes do without the runtime, a call of which takes about as long.
pub const MAX_INLINE_BULK_BYTES: u64 = 512;

/// A new array of up to this many elements is filled without calling the runtime.
pub const MAX_INLINE_ARRAY_LENGTH: i64 = 32;

/// The fields of all the objects that a unit leaves to its exits to make. Each exit may have to make them all.
pub const MAX_VIRTUAL_FIELDS: usize = 128;
/// How deeply such objects may hold each other.
pub const MAX_VIRTUAL_NESTING: usize = 4;

/// The most live values that a guard may have to save.
pub const MAX_EXIT_VALUES: usize = 200;

/// A compile that would need more than these is refused: bytes for liveness, and steps (instructions visited and
/// values carried over edges). The back end's time grows faster than its input, so its input is bounded too.
pub const MAX_LIVENESS_BYTES: usize = 128 << 20;
pub const MAX_BUILD_STEPS: usize = 20_000_000;
pub const MAX_BLOCKS: usize = 350_000;
pub const MAX_LOOP_DEPTH: usize = 200;

/// One guard of `--stress deopt` in this many fails. A power of two.
pub const STRESS_DEOPT_PERIOD: u64 = 16;

/// A `br_table` may be a dispatch if it has this many distinct targets, of which this many have run.
pub const MIN_DISPATCH_HANDLERS: usize = 8;
pub const MIN_RUN_HANDLERS: usize = 3;

/// The search for a guest's pc looks at a function's hottest such instructions, and follows the hottest cases of each
/// for this many instructions.
pub const PROBED_DISPATCHES: usize = 3;
pub const PROBED_HANDLERS: usize = 6;
pub const MAX_PROBE_STEPS: usize = 1000;

/// A guest's pc is a pointer, or a base and an index.
pub const MAX_PC_TERMS: usize = 2;

/// The bytes of the longest instruction of a script, with its caches.
pub const MAX_PC_STEP: u32 = 64;

/// The share of generic dispatches that is assumed to pass the gate's filter.
pub const GATE_SHARE: f32 = 0.01;

/// Leaving a region counts as this many generic dispatches, so that a frequent way out gets sampled.
pub const LEAVE_DISPATCHES: u32 = 16;

/// What one lookahead may use: bytes of copied memory, slots of frames, and bytes in one bulk operator.
pub const MAX_LOOKAHEAD_BYTES: usize = 4 << 20;
pub const MAX_LOOKAHEAD_SLOTS: usize = 1 << 17;
pub const MAX_LOOKAHEAD_BULK_BYTES: u64 = 1 << 16;

/// The segments of one recording, each of some hundred bytes.
pub const MAX_RECORDED_SEGMENTS: usize = 40_000;

/// The positions that one segment is seen to go to, and the targets of one call. Any others get generic code.
pub const MAX_RECORDED_SUCCESSORS: usize = 12;
pub const MAX_RECORDED_TARGETS: usize = 3;

/// How often one handler may go round the loops that enclose its dispatch, and still have its ways kept apart.
pub const MAX_LAPS: u8 = 4;

/// How deeply recorded calls nest, and how many of them may be the interpreter's to itself. Unoptimized code is deep.
pub const MAX_SCOPE_DEPTH: usize = 16;
pub const MAX_NESTED_DISPATCHES: usize = 3;

/// A helper that is larger than this is only ever called. What one context has seen of it is seldom all.
pub const MAX_RECORDED_FUNCTION: usize = 500;

/// The size at which a call is recorded no further, with all that it calls: a helper, and a script's function.
pub const MAX_RECORDED_CALLEE: u32 = 400;
pub const MAX_NESTED_SCRIPT_SIZE: u32 = 6000;

/// The size of callee, without its own callees, that a region inlines: at any site, for each run of its hottest
/// position, and at most.
pub const TINY_REGION_CALLEE: u32 = 30;
pub const REGION_CALLEE_PER_SHARE: f64 = 10_000.0;
pub const MAX_REGION_CALLEE: u32 = 100;

/// The branches of an inlined helper that may have gone both ways.
pub const MAX_REGION_CALLEE_FORKS: u32 = 3;

/// A helper of this size is inlined nowhere once more exits than this have found new ways through it, as in `malloc`.
pub const LARGE_REGION_CALLEE: usize = 150;
pub const MAX_CALLEE_SURPRISES: u32 = 2;

/// A region gets a way that it has not seen if the function's own profile has it in at most this share of the runs, and
/// it is no larger than this.
pub const MAX_RARE_EDGE_SHARE: f64 = 0.02;
pub const MAX_GRAFT_SIZE: u32 = 40;

/// The rounds of recording after which a position that has not run again is left to generic code.
pub const MAX_POSITION_AGE: u32 = 3;

/// The size of a region, whose compile takes about 2 KB of memory for each instruction, and its entries.
pub const MAX_REGION_SIZE: u32 = 10_000;
pub const MAX_REGION_ENTRIES: usize = 64;

/// The size of a region that follows one which was cut short. Only a script that still needs it pays for that memory.
pub const MAX_GROWN_REGION_SIZE: u32 = 14_000;

/// Runs that a position needs to be in a region, and a value to be bet on there.
pub const MIN_REGION_SAMPLES: u32 = 3;

/// A script's loop that goes round this often for each entry gets an entry of the region, whose cost it will not notice.
pub const LONG_LOOP_TRIPS: u32 = 64;

/// A region pays if it has this many dispatches for each entry, and one more for every so many live slots.
pub const MIN_REGION_STAY: u64 = 4;
pub const SLOTS_PER_DISPATCH: u64 = 3;

/// Its average instruction must also have run this often, and it must do this share of the work.
pub const MIN_REGION_REPEATS: u64 = 6;
pub const MIN_REGION_SHARE: f64 = 0.2;

/// The regions that a position has been in, from which on it bets on fewer values, and at which it gets no other.
pub const WARY_REGION_GENERATION: u32 = 4;
pub const MAX_REGION_GENERATIONS: u32 = 10;

/// The values of a slot that lie further apart than this are no places on one stack.
pub const MAX_STACK_SPREAD: u64 = 1 << 24;

/// Keys that are tested one by one. More are halved first.
pub const MAX_TESTED_KEYS: usize = 4;

/// A pointer that a guard has placed in the heap stays there when this much is taken from it, or added to it.
pub const MAX_HEAP_SUBTRAHEND: u32 = 64;
pub const MAX_HEAP_ADDEND: u32 = 1 << 20;

/// The known contents of memory in a region, of which the oldest are forgotten.
pub const MAX_REGION_FACTS: usize = 96;
