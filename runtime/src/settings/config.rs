//! The settings from which an engine is made.

use super::{CallSiteKind, DumpStage, Reservations, Settings, Speculation, StackSizes, Stress, Tier};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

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
    pub(crate) reservations: Reservations,
    pub(crate) stack_sizes: StackSizes,
    pub(crate) allows_shared_memory: bool,
    /// Zero if backtraces are off.
    pub(crate) backtrace_frames: usize,
    pub(crate) backtrace_details: WasmBacktraceDetails,
    pub(crate) coredump_on_trap: bool,
}

/// Whether backtraces show source lines from a module's DWARF sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WasmBacktraceDetails {
    /// They do. The sections are read when a backtrace is first displayed.
    Enable,
    /// They do not.
    Disable,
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
            reservations: Reservations::default(),
            stack_sizes: StackSizes::default(),
            allows_shared_memory: true,
            backtrace_frames: usize::MAX,
            backtrace_details: WasmBacktraceDetails::Enable,
            coredump_on_trap: false,
        }
    }

    /// Charges each operator to the store's [fuel](crate::Store::set_fuel), of which a new store has none. The costs are
    /// Wasmtime 48's: a bulk operator also pays for each byte or element, and instantiation for its initializers.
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
    #[cfg(feature = "async")]
    pub fn async_stack_size(&mut self, size: usize) -> &mut Self {
        self.host_stack_size(size)
    }

    /// Does nothing, as in Wasmtime: every engine takes async calls.
    #[cfg(feature = "async")]
    pub fn async_support(&mut self, _enable: bool) -> &mut Self {
        self
    }

    /// Whether each 32-bit memory reserves 4 GiB of address space and guard pages, so that code need not check its
    /// accesses. That is the default; without it, memories take only their [reservation](Self::memory_reservation).
    ///
    /// In a process that may map less than 1 TiB, as under `ulimit -v`, an engine does without guard pages in any case.
    pub fn guard_pages(&mut self, enable: bool) -> &mut Self {
        self.settings.code.bounds_checks = !enable;
        self
    }

    /// The address space for a memory that has no guard pages, which is as far as it can grow. By default it is the
    /// store's [total size](crate::StoreLimitsBuilder::total_size), up to 1 TiB, or 64 GiB without such a limit.
    /// A memory takes no more than its maximum size or that limit, and no less than its minimum.
    pub fn memory_reservation(&mut self, bytes: u64) -> &mut Self {
        self.reservations.memory = Some(bytes);
        self
    }

    /// Whether a shared memory can be made, by the host or by instantiation. It can by default.
    pub fn shared_memory(&mut self, enable: bool) -> &mut Self {
        self.allows_shared_memory = enable;
        self
    }

    /// The address space for a store's GC heap, of which live objects can fill half. 4 GiB is the default and the most.
    /// A heap takes no more than its store's [limit](crate::StoreLimitsBuilder::gc_heap_size).
    pub fn gc_heap_reservation(&mut self, bytes: u64) -> &mut Self {
        self.reservations.gc_heap = bytes;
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
        self.backtrace_details = details;
        self
    }

    /// Whether errors that pass through Wasm code carry a [`WasmCoreDump`](crate::WasmCoreDump).
    pub fn coredump_on_trap(&mut self, enable: bool) -> &mut Self {
        self.coredump_on_trap = enable;
        self
    }

    /// Keeps each module's validation result, profiles and machine code in this directory, from one process to the next.
    /// There is no cache by default. An entry is written by [`Module::save_cache`](crate::Module::save_cache), and when
    /// a module's last clone and instance are dropped.
    ///
    /// The directory is made when first needed, and is not used if other users can write to it. It holds values that
    /// guests have seen, and machine code that will be run: **never give a guest write access to it**.
    pub fn cache_dir(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.settings.cache_dir = Some(path.into());
        self
    }

    /// The size beyond which the cache loses its least recently used entries; 2 GiB by default.
    pub fn cache_size_limit(&mut self, bytes: u64) -> &mut Self {
        self.settings.cache_size_limit = bytes;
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

    /// Writes a line to stderr for each compile, OSR entry and deopt.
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
