//! The settings that say which proposals a module may use.

use super::Config;
use anyhow::{Result, bail};
use wager_compiler::module::FEATURES;
use wasmparser::WasmFeatures;

macro_rules! switches {
    ($(#[$doc:meta])+ $($method:ident: $($feature:ident)|+, $what:literal;)*) => {
        $(#[$doc])+
        impl Config {$(
            #[doc = concat!("Whether a module may use ", $what, ".")]
            pub fn $method(&mut self, enable: bool) -> &mut Self {
                self.wasm_features($(WasmFeatures::$feature)|+, enable)
            }
        )*}
    };
}

switches! {
    /// Each of these proposals is on by default. A module that needs one that is off is refused as it is loaded.
    gc_support: GC_TYPES, "any type of reference that the collector manages, `externref` included";
    wasm_bulk_memory: BULK_MEMORY, "the bulk operators on memories and tables";
    wasm_custom_page_sizes: CUSTOM_PAGE_SIZES, "memories whose pages have one byte";
    wasm_exceptions: EXCEPTIONS | LEGACY_EXCEPTIONS, "exceptions, in their standard or their legacy form";
    wasm_extended_const: EXTENDED_CONST, "arithmetic in constant expressions";
    wasm_function_references: FUNCTION_REFERENCES, "typed function references";
    wasm_gc: GC, "structs, arrays, `i31` and casts";
    wasm_legacy_exceptions: LEGACY_EXCEPTIONS, "exceptions in their legacy form";
    wasm_memory64: MEMORY64, "64-bit memories and tables";
    wasm_multi_memory: MULTI_MEMORY, "several memories";
    wasm_multi_value: MULTI_VALUE, "several results, and blocks with parameters";
    wasm_reference_types: REFERENCE_TYPES, "references as values, and several tables";
    wasm_relaxed_simd: RELAXED_SIMD, "the relaxed vector operators";
    wasm_simd: SIMD, "vectors";
    wasm_tail_call: TAIL_CALL, "tail calls";
    wasm_threads: THREADS, "shared memories and atomic operators";
    wasm_wide_arithmetic: WIDE_ARITHMETIC, "128-bit arithmetic";
}

switches! {
    /// Wager lacks these proposals, so to switch one on makes [`Engine::new`](crate::Engine::new) fail.
    wasm_shared_everything_threads: SHARED_EVERYTHING_THREADS, "shared functions, tables, globals and objects";
    wasm_stack_switching: STACK_SWITCHING, "continuations";
}

/// Those that are on by default.
pub(super) const COMPONENT_FEATURES: WasmFeatures = WasmFeatures::COMPONENT_MODEL
    .union(WasmFeatures::CM_MAP)
    .union(WasmFeatures::CM_IMPLEMENTS)
    .union(WasmFeatures::CM_ASYNC);

const GATED_COMPONENT_FEATURES: WasmFeatures = WasmFeatures::CM_ASYNC_STACKFUL
    .union(WasmFeatures::CM_ERROR_CONTEXT)
    .union(WasmFeatures::CM_FIXED_LENGTH_LISTS)
    .union(WasmFeatures::CM_MORE_ASYNC_BUILTINS)
    .union(WasmFeatures::CM_THREADING);

macro_rules! component_switches {
    ($(#[$doc:meta])* $($method:ident: $feature:ident, $what:literal;)*) => {
        $(#[$doc])*
        impl Config {$(
            #[doc = concat!("Whether ", $what, " may be used.")]
            pub fn $method(&mut self, enable: bool) -> &mut Self {
                self.wasm_features(WasmFeatures::$feature, enable)
            }
        )*}
    };
}

component_switches! {
    /// These are on by default.
    wasm_component_model: COMPONENT_MODEL, "components";
    wasm_component_model_async: CM_ASYNC, "async functions, streams and futures";
    wasm_component_model_implements: CM_IMPLEMENTS, "the `implements` annotation";
    wasm_component_model_map: CM_MAP, "the `map` type";
}

component_switches! {
    /// These are still gated in the specification, and off by default.
    wasm_component_model_async_stackful: CM_ASYNC_STACKFUL, "stackful async lifts";
    wasm_component_model_error_context: CM_ERROR_CONTEXT, "the `error-context` type";
    wasm_component_model_fixed_length_lists: CM_FIXED_LENGTH_LISTS, "lists of a fixed length";
    wasm_component_model_more_async_builtins: CM_MORE_ASYNC_BUILTINS, "the further async built-ins";
    wasm_component_model_threading: CM_THREADING, "cooperative threads";
}

component_switches! {
    /// Wager lacks these features, so a component that needs one is refused as it is loaded, however they are set.
    wasm_component_model_gc: CM_GC, "GC objects in the canonical ABI";
    wasm_component_model_memory64: CM64, "64-bit memories in the canonical ABI";
}

impl Config {
    /// Switches several proposals at once. One for core modules that Wager lacks makes
    /// [`Engine::new`](crate::Engine::new) fail.
    pub fn wasm_features(&mut self, flags: WasmFeatures, enable: bool) -> &mut Self {
        let is_for_components = |name: &str| name == "COMPONENT_MODEL" || name.starts_with("CM");
        let for_components =
            flags.iter_names().filter(|(name, _)| is_for_components(name)).map(|(_, flag)| flag).collect();
        self.settings.features.set(flags - for_components, enable);
        self.component_features.set(for_components & (COMPONENT_FEATURES | GATED_COMPONENT_FEATURES), enable);
        self
    }

    pub(super) fn ensure_supported_proposals(&self) -> Result<()> {
        if let Some((name, _)) = (self.settings.features - FEATURES).iter_names().next() {
            bail!("`wasm_{}` is not supported: Wager lacks that proposal", name.to_lowercase());
        }
        Ok(())
    }
}
