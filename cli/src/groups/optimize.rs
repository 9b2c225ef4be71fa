//! `-O`: address space, and the limits of a pool.

use super::Group;
use super::form::Form;
use super::key::Setter::{Count, Number, Switch};
use super::key::{Action, Key, hint, sets};

const GUARDS: &str = "it is --no-guard-pages that chooses between guard pages and checks";
const NO_GROWTH: &str = "a memory reserves all that it can need at once";
const NOT_RESIDENT: &str = "Wager decides what stays resident";
const NO_KEYS: &str = "Wager uses no protection keys";
const OR_AUTO: Form = Form::SwitchOr(&["auto"]);

#[rustfmt::skip]
pub static GROUP: Group = Group { short: 'O', long: "optimize", about: "Address space and pooling; `-O help` lists the keys", keys: &[
    sets("static-memory-maximum-size", Number(|it, bytes| _ = it.config.memory_reservation(bytes)), "the old name of `memory-reservation`"),
    sets("static-memory-forced", Switch(|it, on| _ = it.config.memory_may_move(!on)), "the opposite of `memory-may-move`"),
    sets("memory-reservation", Number(|it, bytes| _ = it.config.memory_reservation(bytes)), "bytes of address space for a memory"),
    sets("memory-may-move", Switch(|it, on| _ = it.config.memory_may_move(on)), "whether a memory can outgrow that"),
    sets("memory-init-cow", Switch(|it, on| _ = it.config.memory_init_cow(on)), "whether large data segments are mapped, not copied"),
    sets("gc-heap-reservation", Number(|it, bytes| _ = it.config.gc_heap_reservation(bytes)), "bytes of address space for the GC heap"),
    sets("gc-heap-may-move", Switch(|it, on| _ = it.config.gc_heap_may_move(on)), "whether the heap can outgrow that"),
    sets("gc-heap-reservation-for-growth", Number(|it, bytes| _ = it.config.gc_heap_reservation_for_growth(bytes)), "any amount says that it can"),
    sets("gc-zeal-alloc-counter", Count(|it, count| _ = it.config.gc_zeal_alloc_counter(count.try_into().ok())), "any count is --stress gc"),

    sets("pooling-allocator", Switch(|it, on| it.is_pooled = on), "keep to the limits below, which have Wasmtime's defaults"),
    sets("pooling-total-core-instances", Count(|it, most| _ = it.pool.total_core_instances(most)), "the most instances"),
    sets("pooling-total-memories", Count(|it, most| _ = it.pool.total_memories(most)), "the most memories"),
    sets("pooling-total-tables", Count(|it, most| _ = it.pool.total_tables(most)), "the most tables"),
    sets("pooling-total-stacks", Count(|it, most| _ = it.pool.total_stacks(most)), "the most async calls"),
    sets("pooling-total-gc-heaps", Count(|it, most| _ = it.pool.total_gc_heaps(most)), "the most GC heaps"),
    sets("pooling-max-memories-per-module", Count(|it, most| _ = it.pool.max_memories_per_module(most)), "the most memories in a module"),
    sets("pooling-max-tables-per-module", Count(|it, most| _ = it.pool.max_tables_per_module(most)), "the most tables in a module"),
    sets("pooling-max-memory-size", Number(|it, bytes| it.pool_memory_size = Some(bytes as usize)), "the most bytes in a memory"),
    sets("pooling-table-elements", Number(|it, most| it.pool_table_elements = Some(most as usize)), "the most elements in a table"),
    sets("pooling-max-core-instance-size", Number(|it, bytes| _ = it.pool.max_core_instance_size(bytes as usize)), "the most bytes for an instance's own state"),
    sets("pooling-total-component-instances", Count(|it, most| _ = it.pool.total_component_instances(most)), "the most instances of components"),
    sets("pooling-max-component-instance-size", Number(|it, bytes| _ = it.pool.max_component_instance_size(bytes as usize)), "the most bytes for the state of a component's core instances"),
    sets("pooling-max-core-instances-per-component", Count(|it, most| _ = it.pool.max_core_instances_per_component(most)), "the most core instances in a component"),
    sets("pooling-max-memories-per-component", Count(|it, most| _ = it.pool.max_memories_per_component(most)), "the most memories in a component"),
    sets("pooling-max-tables-per-component", Count(|it, most| _ = it.pool.max_tables_per_component(most)), "the most tables in a component"),
    sets("pooling-max-unused-warm-slots", Count(|it, most| _ = it.pool.max_unused_warm_slots(most)), "the most memories that are kept for reuse"),

    hint("opt-level", Form::OneOf(&["0", "1", "2", "s"]), "only hot code is compiled, and always for speed"),
    hint("regalloc-algorithm", Form::OneOf(&["backtracking", "single-pass"]), "there is one allocator"),
    hint("table-lazy-init", Form::Switch, "tables are filled at instantiation"),
    hint("memory-guaranteed-dense-image-size", Form::Number, "an image of data segments may always be sparse"),
    hint("memory-guard-size", Form::Number, GUARDS),
    hint("static-memory-guard-size", Form::Number, GUARDS),
    hint("dynamic-memory-guard-size", Form::Number, GUARDS),
    hint("guard-before-linear-memory", Form::Switch, "there always is one"),
    hint("memory-reservation-for-growth", Form::Number, NO_GROWTH),
    hint("dynamic-memory-reserved-for-growth", Form::Number, NO_GROWTH),
    hint("gc-heap-guard-size", Form::Number, "the heap needs no guard"),
    hint("gc-heap-initial-size", Form::Number, "the heap's size follows what is live in it"),
    hint("pooling-decommit-batch-size", Form::Number, NOT_RESIDENT),
    hint("pooling-memory-keep-resident", Form::Number, NOT_RESIDENT),
    hint("pooling-table-keep-resident", Form::Number, NOT_RESIDENT),
    hint("pooling-async-stack-keep-resident", Form::Number, NOT_RESIDENT),
    hint("pooling-max-memory-protection-keys", Form::Number, NO_KEYS),

    Key { name: "signals-based-traps", action: Action::RefusedAs(false, Form::Switch), text: "both tiers need a signal handler" },
    Key { name: "pooling-memory-protection-keys", action: Action::RefusedAs(true, OR_AUTO), text: NO_KEYS },
    Key { name: "pooling-pagemap-scan", action: Action::RefusedAs(true, OR_AUTO), text: "Wager does not scan for dirty pages" },
]};
