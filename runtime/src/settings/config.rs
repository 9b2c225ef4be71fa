//! The settings from which an engine is made.

use super::hints::Hints;
use super::{Cache, CallSiteKind, DumpStage, PoolingAllocationConfig, ProfilingStrategy, Reservations, Settings};
use super::{Speculation, StackSizes, Stress, Tier};
use anyhow::Result;
use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::RangeInclusive;

/// How an [`Engine`](crate::Engine) runs code.
///
/// ```
/// let mut config = wager::Config::new();
/// config.consume_fuel(true).tier(wager::Tier::Interpreter);
/// let engine = wager::Engine::new(&config)?;
/// # Ok::<(), wager::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) settings: Settings,
    /// They are no part of the settings, since no core module depends on them.
    pub(crate) component_features: wasmparser::WasmFeatures,
    pub(crate) reservations: Reservations,
    pub(crate) stack_sizes: StackSizes,
    pub(crate) allows_shared_memory: bool,
    /// Zero if backtraces are off.
    pub(crate) backtrace_frames: usize,
    pub(crate) shows_source_lines: bool,
    pub(crate) coredump_on_trap: bool,
    pub(crate) maps_data_segments: bool,
    pub(crate) has_compiler: bool,
    pub(crate) target: Option<target_lexicon::Triple>,
    pub(crate) gc_zeal: Option<NonZeroU32>,
    pub(crate) pool: Option<PoolingAllocationConfig>,
    pub(crate) cache: Option<Cache>,
    pub(crate) hints: Hints,
    /// By name, with a value unless the flag was only enabled.
    pub(crate) cranelift_flags: BTreeMap<String, Option<String>>,
    pub(super) profiler: ProfilingStrategy,
    /// The calls that an engine cannot honour, each with the reason.
    pub(super) refusals: BTreeMap<&'static str, &'static str>,
}

/// Whether backtraces show source lines from a module's DWARF sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WasmBacktraceDetails {
    /// They do. The sections are read when a backtrace is first displayed.
    Enable,
    /// They do not.
    Disable,
    /// They do if the variable `WASMTIME_BACKTRACE_DETAILS` is `1`.
    Environment,
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// Both tiers, every kind of speculation, guard pages, and neither fuel nor interruption.
    pub fn new() -> Self {
        Self {
            settings: Settings::default(),
            component_features: super::proposals::COMPONENT_FEATURES,
            reservations: Reservations::default(),
            stack_sizes: StackSizes::default(),
            allows_shared_memory: true,
            backtrace_frames: usize::MAX,
            shows_source_lines: true,
            coredump_on_trap: false,
            maps_data_segments: true,
            has_compiler: true,
            target: None,
            gc_zeal: None,
            pool: None,
            cache: None,
            hints: Hints::default(),
            cranelift_flags: BTreeMap::new(),
            profiler: ProfilingStrategy::None,
            refusals: BTreeMap::new(),
        }
    }

    /// Charges each operator to the store's [fuel](crate::Store::set_fuel), of which a new store has none. The default
    /// [costs](Self::operator_cost) are Wasmtime 48's: a bulk operator also pays for each byte or element, and
    /// instantiation for its initializers.
    pub fn consume_fuel(&mut self, enable: bool) -> &mut Self {
        self.settings.code.fuel = enable;
        self
    }

    /// Lets a store's [timeout](crate::Store::set_timeout) or [epoch deadline](crate::Store::set_epoch_deadline) end
    /// its guest. A store then traps at once until it is given one of the two.
    pub fn epoch_interruption(&mut self, enable: bool) -> &mut Self {
        self.settings.code.interruption = enable;
        self
    }

    /// The bytes of stack that Wasm code may use before it traps; 8 MiB by default. It is not the thread's stack.
    /// Calls that are interpreted or cross tiers may take up to eight times this, while there is under one per 256 bytes.
    ///
    /// A guest that is called from a host function shares the stack of the outermost guest, whatever its own engine says.
    pub fn max_wasm_stack(&mut self, size: usize) -> &mut Self {
        self.stack_sizes.guest = size;
        self
    }

    /// Raises the bytes of stack that a host function has, however deep the guest is, from 8 MiB. Pages that are never
    /// touched cost nothing, so a smaller size is taken as 8 MiB.
    pub fn host_stack_size(&mut self, size: usize) -> &mut Self {
        self.stack_sizes.host = size.max(StackSizes::USUAL);
        self
    }

    /// Wasmtime's name for [`host_stack_size`](Self::host_stack_size). Async calls and others have the same stacks.
    pub fn async_stack_size(&mut self, size: usize) -> &mut Self {
        self.host_stack_size(size)
    }

    /// Whether a shared memory can be made, by the host or by instantiation. It can by default.
    pub fn shared_memory(&mut self, enable: bool) -> &mut Self {
        self.allows_shared_memory = enable;
        self
    }

    /// Whether large data segments are mapped copy-on-write, as they are by default, or copied into each instance.
    pub fn memory_init_cow(&mut self, enable: bool) -> &mut Self {
        self.maps_data_segments = enable;
        self
    }

    /// Whether errors that pass through Wasm code carry a [`WasmBacktrace`](crate::WasmBacktrace). They do by default.
    pub fn wasm_backtrace(&mut self, enable: bool) -> &mut Self {
        self.wasm_backtrace_max_frames(enable.then_some(NonZeroUsize::MAX))
    }

    /// The most frames in a backtrace, up to the default of 100. `None` switches backtraces off.
    pub fn wasm_backtrace_max_frames(&mut self, limit: Option<NonZeroUsize>) -> &mut Self {
        self.backtrace_frames = limit.map_or(0, NonZeroUsize::get);
        self
    }

    /// Whether backtraces show source lines. They do by default.
    pub fn wasm_backtrace_details(&mut self, details: WasmBacktraceDetails) -> &mut Self {
        self.shows_source_lines = match details {
            WasmBacktraceDetails::Enable => true,
            WasmBacktraceDetails::Disable => false,
            WasmBacktraceDetails::Environment => {
                std::env::var_os("WASMTIME_BACKTRACE_DETAILS").is_some_and(|it| it == "1")
            }
        };
        self
    }

    /// Whether errors that pass through Wasm code carry a [`WasmCoreDump`](crate::WasmCoreDump).
    pub fn coredump_on_trap(&mut self, enable: bool) -> &mut Self {
        self.coredump_on_trap = enable;
        self
    }

    /// Which tiers run code.
    pub fn tier(&mut self, tier: Tier) -> &mut Self {
        self.settings.tier = tier;
        self
    }

    /// The kinds of bet that the compiler may make; all by default.
    pub fn speculate(&mut self, kinds: impl IntoIterator<Item = Speculation>) -> &mut Self {
        self.settings.speculate = kinds.into_iter().collect();
        self
    }

    /// The kinds of indirect call on which the compiler may bet; all by default.
    pub fn speculate_call_sites(&mut self, kinds: impl IntoIterator<Item = CallSiteKind>) -> &mut Self {
        self.settings.speculate_call_sites = kinds.into_iter().collect();
        self
    }

    /// Compiles on the guest's thread instead of in the background, so that every run tiers alike.
    pub fn blocking_compile(&mut self, enable: bool) -> &mut Self {
        self.settings.blocking_compile = enable;
        self
    }

    /// Makes rare transitions common, for testing. Any stress implies [blocking compiles](Self::blocking_compile).
    pub fn stress(&mut self, kinds: impl IntoIterator<Item = Stress>) -> &mut Self {
        self.settings.stress = kinds.into_iter().collect();
        self
    }

    /// Any count adds [`Stress::Gc`], which collects at nearly every allocation.
    ///
    /// # Errors
    /// Never.
    pub fn gc_zeal_alloc_counter(&mut self, counter: Option<NonZeroU32>) -> Result<&mut Self> {
        self.gc_zeal = counter;
        Ok(self)
    }

    /// Writes a line to stderr for each compile, piece of quick code, OSR entry and deopt.
    pub fn trace(&mut self, enable: bool) -> &mut Self {
        self.settings.trace = enable;
        self
    }

    /// Keeps each module's compiles and deopts, up to a bound, as the [events](crate::profile::Event) of its profile.
    pub fn record_events(&mut self, enable: bool) -> &mut Self {
        self.settings.record_events = enable;
        self
    }

    /// Writes these stages of each function to stderr.
    pub fn dump(&mut self, stages: impl IntoIterator<Item = DumpStage>) -> &mut Self {
        self.settings.dump = stages.into_iter().collect();
        self
    }

    /// Compiles and inlines only the functions whose index is in one of these ranges, to bisect a fault.
    pub fn compile_only(&mut self, functions: impl IntoIterator<Item = RangeInclusive<u32>>) -> &mut Self {
        self.settings.compile_only = Some(functions.into_iter().collect());
        self
    }

    /// Names compiled code for Linux's `perf`, in `/tmp/perf-PID.map`.
    pub fn perf_map(&mut self, enable: bool) -> &mut Self {
        self.settings.perf_map = enable;
        self
    }

    /// Verifies the compiler's graph after each pass, and then Cranelift's IR. A fault fails that compile, and the
    /// function goes on in its present tier. This slows compiling down. On by default in debug builds.
    pub fn verify_compiler(&mut self, enable: bool) -> &mut Self {
        self.settings.verify = enable;
        self
    }
}
