//! The settings that say which proposals a module may use.

use super::Config;
use wasmparser::WasmFeatures;

macro_rules! switches {
    ($($method:ident: $($feature:ident)|+, $what:literal;)*) => {
        /// Each proposal is on by default. A module that needs one that is off is refused as it is loaded.
        impl Config {$(
            #[doc = concat!("Whether a module may use ", $what, ".")]
            pub fn $method(&mut self, enable: bool) -> &mut Self {
                self.settings.features.set($(WasmFeatures::$feature)|+, enable);
                self
            }
        )*}
    };
}

switches! {
    wasm_bulk_memory: BULK_MEMORY, "the bulk operators on memories and tables";
    wasm_exceptions: EXCEPTIONS | LEGACY_EXCEPTIONS, "exceptions, in their standard or their legacy form";
    wasm_extended_const: EXTENDED_CONST, "arithmetic in constant expressions";
    wasm_function_references: FUNCTION_REFERENCES, "typed function references";
    wasm_gc: GC, "structs, arrays, `i31` and casts";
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
