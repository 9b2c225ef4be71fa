//! `-W`: what a module may use, and how far it may go.

use super::form::Form;
use super::key::Setter::{Duration, Number, Proposal, Switch};
use super::key::{Action, absent, for_run, hint, sets};
use super::{Group, Settings};
use wager::Config;

const REFUSED_AT_LOAD: &str = "a component that needs it is refused";

#[rustfmt::skip]
pub static GROUP: Group = Group { short: 'W', long: "wasm", about: "Limits and proposals; `-W help` lists the keys", keys: &[
    sets("fuel", Number(|it, units| it.fuel = Some(units)), "as --fuel"),
    sets("timeout", Duration(|it, time| it.timeout = Some(time)), "as --timeout; a bare number is seconds"),
    sets("epoch-interruption", Switch(|it, on| it.is_interruptible = on), "make code that can take a timeout, as `compile` must for such runs"),
    sets("max-wasm-stack", Number(|it, bytes| _ = it.config.max_wasm_stack(bytes as usize)), "as --max-stack"),
    sets("async-stack-size", Number(|it, bytes| _ = it.config.host_stack_size(bytes as usize)), "bytes of stack for the host, if above 8 MiB"),
    for_run("max-memory-size", Number(|it, bytes| it.memory_size = Some(bytes as usize)), "the most bytes in each memory, and in the GC heap"),
    for_run("max-table-elements", Number(|it, most| it.table_elements = Some(most as usize)), "as --max-table-elements"),
    for_run("max-instances", Number(|it, most| it.instances = Some(most as usize)), "the most instances"),
    for_run("max-tables", Number(|it, most| it.tables = Some(most as usize)), "the most tables"),
    for_run("max-memories", Number(|it, most| it.memories = Some(most as usize)), "the most memories"),
    for_run("trap-on-grow-failure", Switch(|it, on| it.traps_on_grow_failure = on), "end the guest where growing would give -1"),
    for_run("unknown-imports-trap", Switch(|it, on| it.unknown_imports_trap = on), "a missing function traps when it is called"),
    for_run("unknown-imports-default", Switch(|it, on| it.unknown_imports_default = on), "a missing import holds or returns zeros"),
    sets("nan-canonicalization", Switch(|it, on| _ = it.config.cranelift_nan_canonicalization(on)), "arithmetic gives only the canonical NaN"),
    sets("shared-memory", Switch(|it, on| _ = it.config.shared_memory(on)), "whether a shared memory can be made"),
    sets("gc-support", Switch(|it, on| _ = it.config.gc_support(on)), "any reference that the collector manages"),

    sets("all-proposals", Switch(switch_all), "each proposal below that has no key of its own; most are on by default"),
    sets("bulk-memory", Proposal(Config::wasm_bulk_memory), "bulk operators on memories and tables"),
    sets("component-model", Proposal(Config::wasm_component_model), "components"),
    sets("component-model-async", Proposal(Config::wasm_component_model_async), "async functions, streams and futures"),
    sets("component-model-async-stackful", Proposal(Config::wasm_component_model_async_stackful), "stackful async lifts; off by default"),
    sets("component-model-error-context", Proposal(Config::wasm_component_model_error_context), "the `error-context` type; off by default"),
    sets("component-model-fixed-length-lists", Proposal(Config::wasm_component_model_fixed_length_lists), "lists of a fixed length; off by default"),
    sets("component-model-implements", Proposal(Config::wasm_component_model_implements), "the `implements` annotation"),
    sets("component-model-map", Proposal(Config::wasm_component_model_map), "the `map` type"),
    sets("component-model-more-async-builtins", Proposal(Config::wasm_component_model_more_async_builtins), "further async built-ins; off by default"),
    sets("component-model-threading", Proposal(Config::wasm_component_model_threading), "cooperative threads; off by default"),
    sets("custom-page-sizes", Proposal(Config::wasm_custom_page_sizes), "pages of one byte"),
    sets("exceptions", Proposal(Config::wasm_exceptions), "exceptions, standard and legacy"),
    sets("extended-const", Proposal(Config::wasm_extended_const), "arithmetic in constant expressions"),
    sets("function-references", Proposal(Config::wasm_function_references), "typed function references"),
    sets("gc", Proposal(Config::wasm_gc), "structs, arrays, i31 and casts"),
    sets("memory64", Proposal(Config::wasm_memory64), "64-bit memories and tables"),
    sets("multi-memory", Proposal(Config::wasm_multi_memory), "several memories"),
    sets("multi-value", Proposal(Config::wasm_multi_value), "several results"),
    sets("reference-types", Proposal(Config::wasm_reference_types), "references as values, and several tables"),
    sets("relaxed-simd", Proposal(Config::wasm_relaxed_simd), "relaxed vector operators"),
    sets("simd", Proposal(Config::wasm_simd), "vectors"),
    sets("tail-call", Proposal(Config::wasm_tail_call), "tail calls"),
    sets("threads", Proposal(Config::wasm_threads), "shared memories and atomic operators"),
    sets("wide-arithmetic", Proposal(Config::wasm_wide_arithmetic), "128-bit arithmetic"),

    hint("branch-hinting", Form::Switch, "branch hints are always read"),
    hint("relaxed-simd-deterministic", Form::Switch, "a relaxed operator always has one result"),
    hint("unknown-exports-allow", Form::Switch, "a module may always export anything"),
    hint("component-model-gc", Form::Switch, REFUSED_AT_LOAD),
    hint("component-model-memory64", Form::Switch, REFUSED_AT_LOAD),
    hint("concurrency-support", Form::Switch, "the scheduler costs nothing until a component uses it"),

    absent("async-stack-zeroing", "stacks are used again without being wiped"),
    absent("shared-everything-threads", "Wager lacks that proposal"),
    absent("stack-switching", "Wager lacks that proposal"),
    absent("wmemcheck", "there is no checker for a guest's allocations"),
]};

fn switch_all(settings: &mut Settings, on: bool) {
    for key in GROUP.keys {
        if let Action::Sets(Proposal(set)) = key.action {
            set(&mut settings.config, on);
        }
    }
}
