//! Wasmtime's settings that only tune how it does its work. Wager does that work in its own way, so they change nothing.
//!
//! Those that an [`Engine`](crate::Engine) can be asked about are kept, so that a host reads back what it has set.

use super::Config;
use anyhow::Result;
use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

/// Which of Wasmtime's compilers to use. With each, Wager interprets at once and compiles hot code with Cranelift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Whichever is best.
    Auto,
    /// The one that makes fast code.
    Cranelift,
    /// The one that starts soon.
    Winch,
}

/// How hard to optimize. With each, Wager optimizes hot code fully and compiles nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptLevel {
    /// Not at all.
    None,
    /// For speed.
    Speed,
    /// For speed and for size.
    SpeedAndSize,
}

/// How to allocate registers. With each, Wager places spills by the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegallocAlgorithm {
    /// Thoroughly.
    Backtracking,
    /// Quickly.
    SinglePass,
}

/// Which calls to inline. With each, Wager inlines by the profile, and a backtrace shows every frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inlining {
    /// Any.
    Yes,
    /// Those between modules, and those within a module that uses GC.
    InterModuleAndIntraGc,
    /// Those between modules.
    InterModule,
    /// Only those of intrinsics.
    Intrinsics,
    /// None.
    No,
}

/// Which garbage collector to use. With each, Wager uses its copying one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Collector {
    /// Whichever is best.
    #[default]
    Auto,
    /// One that counts references.
    DeferredReferenceCounting,
    /// One that spends no time on garbage.
    Null,
    /// One that moves the live objects.
    Copying,
}

/// Whether to record or replay a run. Wager does neither.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RRConfig {
    /// Neither.
    None,
}

/// Where Wasmtime keeps the code of single functions. Wager never calls one, since its [cache](Config::cache) does that.
pub trait CacheStore: Send + Sync + Debug {
    /// The value that was inserted for this key.
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>>;

    /// Keeps a value, and returns whether that worked.
    fn insert(&self, key: &[u8], value: Vec<u8>) -> bool;
}

macro_rules! hints {
    (
        kept { $($name:ident: $ty:ty = $default:expr, $why:literal;)* }
        dropped { $($other:ident: $other_ty:ty, $other_why:literal;)* }
    ) => {
        #[derive(Clone, Debug)]
        pub(crate) struct Hints { $(pub $name: $ty,)* }

        impl Default for Hints {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        /// Hints, which change nothing.
        impl Config {
            $(
                #[doc = concat!("Has no effect: ", $why, ".")]
                pub fn $name(&mut self, value: $ty) -> &mut Self {
                    self.hints.$name = value;
                    self
                }
            )*
            $(
                #[doc = concat!("Has no effect: ", $other_why, ".")]
                pub fn $other(&mut self, _value: $other_ty) -> &mut Self {
                    self
                }
            )*
        }
    };
}

hints! {
    kept {
        strategy: Strategy = Strategy::Auto, "[`tier`](Self::tier) says how Wager runs code";
        cranelift_opt_level: OptLevel = OptLevel::Speed, "only hot code is compiled, and always for speed";
        cranelift_regalloc_algorithm: RegallocAlgorithm = RegallocAlgorithm::Backtracking, "there is one allocator";
        compiler_inlining: Inlining = Inlining::Yes, "the profile decides what is inlined";
        collector: Collector = Collector::Auto, "there is one collector, which copies";
        gc_heap_initial_size: u64 = 0, "the heap's size follows what is live in it";
        gc_heap_guard_size: u64 = 0, "the heap needs no guard after it";
        memory_guard_size: u64 = 32 << 20, "[`guard_pages`](Self::guard_pages) chooses between 32 MiB and checks";
        guard_before_linear_memory: bool = true, "32 MiB before each memory are always inaccessible";
        memory_reservation_for_growth: u64 = 0, "a memory that may move reserves all that it can need at once";
        memory_guaranteed_dense_image_size: u64 = 16 << 20, "an image of data segments may always be sparse";
        table_lazy_init: bool = false, "tables are filled at instantiation";
        relaxed_simd_deterministic: bool = true, "a relaxed operator always has one result, on any processor";
        wasm_branch_hinting: bool = true, "a module's branch hints are always read";
        debug_info: bool = false, "backtraces use a module's DWARF anyway, and native debuggers get none";
        debug_symbols: bool = true, "backtraces always have names, and [`perf_map`](Self::perf_map) gives `perf` them";
        generate_address_map: bool = true, "frames always know their offsets in the module";
        native_unwind_info: bool = false, "compiled code always keeps frame pointers, and has no unwind tables";
        metadata_for_internal_asserts: bool = false, "there is no such metadata";
        metadata_for_gc_heap_corruption: bool = false, "there is no such metadata";
        concurrency_support: bool = true, "the scheduler costs nothing until a component uses it";
    }
    dropped {
        async_support: bool, "every engine takes async calls";
        cranelift_wasmtime_debug_checks: bool, "[`verify_compiler`](Self::verify_compiler) has Wager's own checks";
        debug_adapter_modules: bool, "it concerns components";
        force_memory_init_memfd: bool, "an image of data segments is always a file in memory";
        macos_use_mach_ports: bool, "faults always arrive as signals";
        x86_float_abi_ok: bool, "Wager is built only for targets that pass floats in registers";
        detect_host_feature: fn(&str) -> Option<bool>, "Wager asks the processor itself";
        rr: RRConfig, "its only value is the default";
    }
}

impl Config {
    /// Has no effect: the [cache](Self::cache) keeps code function by function.
    ///
    /// # Errors
    /// Never.
    pub fn enable_incremental_compilation(&mut self, _store: Arc<dyn CacheStore>) -> Result<&mut Self> {
        Ok(self)
    }
}
