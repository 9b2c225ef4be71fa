//! Reading an engine's settings back, under Wasmtime's names. A hint reads as it was set.

use crate::exec::MAX_FRAMES;
use crate::settings::Processor;
use crate::{
    Collector, Engine, Inlining, OptLevel, PoolingAllocationConfig, RegallocAlgorithm, Strategy, WasmFeatures,
};
use std::num::NonZeroU32;

/// What a 32-bit memory reserves by default.
const USUAL_RESERVATION: u64 = 4 << 30;

macro_rules! getters {
    ($config:ident; $($getter:ident = $setter:ident: $ty:ty = $value:expr;)*) => {
        impl Engine {$(
            #[doc = concat!("The value of [`Config::", stringify!($setter), "`](crate::Config::", stringify!($setter), ").")]
            pub fn $getter(&self) -> $ty {
                #[allow(unused_variables, reason = "a setting that is refused can only have its default")]
                let $config = self.config();
                $value
            }
        )*}
    };
}

getters! {
    config;
    get_async_stack_size = async_stack_size: usize = config.stack_sizes.host;
    get_async_stack_zeroing = async_stack_zeroing: bool = false;
    get_collector = collector: Option<Collector> = Some(config.hints.collector);
    get_compiler_inlining = compiler_inlining: Inlining = config.hints.compiler_inlining;
    get_concurrency_support = concurrency_support: bool = config.hints.concurrency_support;
    get_consume_fuel = consume_fuel: bool = config.settings.code.fuel;
    get_cranelift_debug_verifier = cranelift_debug_verifier: Option<bool> = Some(config.settings.verify);
    get_cranelift_nan_canonicalization = cranelift_nan_canonicalization: Option<bool> =
        Some(config.settings.code.canonical_nans);
    get_cranelift_opt_level = cranelift_opt_level: Option<OptLevel> = Some(config.hints.cranelift_opt_level);
    get_cranelift_regalloc_algorithm = cranelift_regalloc_algorithm: Option<RegallocAlgorithm> =
        Some(config.hints.cranelift_regalloc_algorithm);
    get_debug_info = debug_info: bool = config.hints.debug_info;
    get_debug_symbols = debug_symbols: bool = config.hints.debug_symbols;
    get_epoch_interruption = epoch_interruption: bool = config.settings.code.interruption;
    get_gc_heap_guard_size = gc_heap_guard_size: u64 = config.hints.gc_heap_guard_size;
    get_gc_heap_initial_size = gc_heap_initial_size: u64 = config.hints.gc_heap_initial_size;
    get_gc_heap_may_move = gc_heap_may_move: bool = config.reservations.gc_heap_may_move();
    get_gc_heap_reservation = gc_heap_reservation: u64 =
        config.reservations.gc_heap.bytes.unwrap_or_else(|| config.reservations.for_gc_heap());
    get_gc_heap_reservation_for_growth = gc_heap_reservation_for_growth: u64 =
        config.reservations.gc_heap_growth.unwrap_or(0);
    get_gc_zeal_alloc_counter = gc_zeal_alloc_counter: Option<NonZeroU32> = config.gc_zeal;
    get_generate_address_map = generate_address_map: bool = config.hints.generate_address_map;
    get_guard_before_linear_memory = guard_before_linear_memory: bool = config.hints.guard_before_linear_memory;
    get_guest_debug = guest_debug: bool = false;
    get_max_wasm_stack = max_wasm_stack: usize = config.stack_sizes.guest;
    get_memory_guaranteed_dense_image_size = memory_guaranteed_dense_image_size: u64 =
        config.hints.memory_guaranteed_dense_image_size;
    get_memory_guard_size = memory_guard_size: u64 = config.hints.memory_guard_size;
    get_memory_init_cow = memory_init_cow: bool = config.maps_data_segments;
    get_memory_may_move = memory_may_move: bool = config.reservations.memory_may_move();
    get_memory_reservation = memory_reservation: u64 = config.reservations.memory.bytes.unwrap_or(USUAL_RESERVATION);
    get_memory_reservation_for_growth = memory_reservation_for_growth: u64 = config.hints.memory_reservation_for_growth;
    get_metadata_for_gc_heap_corruption = metadata_for_gc_heap_corruption: bool =
        config.hints.metadata_for_gc_heap_corruption;
    get_metadata_for_internal_asserts = metadata_for_internal_asserts: bool = config.hints.metadata_for_internal_asserts;
    get_native_unwind_info = native_unwind_info: Option<bool> = Some(config.hints.native_unwind_info);
    get_parallel_compilation = parallel_compilation: bool = config.settings.parallel_compilation;
    get_pooling_config = allocation_strategy: Option<&PoolingAllocationConfig> = config.pool.as_ref();
    get_relaxed_simd_deterministic = relaxed_simd_deterministic: bool = config.hints.relaxed_simd_deterministic;
    get_shared_memory = shared_memory: bool = config.allows_shared_memory;
    get_signals_based_traps = signals_based_traps: bool = true;
    get_strategy = strategy: Option<Strategy> =
        Some(if config.hints.strategy == Strategy::Auto { Strategy::Cranelift } else { config.hints.strategy });
    get_table_lazy_init = table_lazy_init: bool = config.hints.table_lazy_init;
    get_target = target: Option<String> = Some(config.target.as_ref().unwrap_or(&target_lexicon::HOST).to_string());
    get_wasm_backtrace_max_frames = wasm_backtrace_max_frames: usize = config.backtrace_frames.min(MAX_FRAMES);
    get_wasm_branch_hinting = wasm_branch_hinting: bool = config.hints.wasm_branch_hinting;
    get_wasm_features = wasm_features: WasmFeatures = config.settings.features;
}

impl Engine {
    /// The flags that were given to [`Config::cranelift_flag_enable`](crate::Config::cranelift_flag_enable).
    pub fn get_cranelift_flags_enabled(&self) -> impl Iterator<Item = &str> {
        self.config().cranelift_flags.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| &**name)
    }

    /// The flags that were given to [`Config::cranelift_flag_set`](crate::Config::cranelift_flag_set), with their values.
    pub fn get_cranelift_flags_set(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config().cranelift_flags.iter().filter_map(|(name, value)| Some((&**name, value.as_deref()?)))
    }

    /// Whether the [target](crate::Config::target) is Wasmtime's interpreter, for which Wager's stands.
    pub fn is_pulley(&self) -> bool {
        self.config().processor() == Processor::Pulley
    }

    /// Whether runs are recorded, which they never are.
    pub fn is_recording(&self) -> bool {
        false
    }

    /// Whether a run is replayed, which it never is.
    pub fn is_replaying(&self) -> bool {
        false
    }
}
