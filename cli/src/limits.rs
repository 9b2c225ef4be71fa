//! The options that limit a guest, and how they are put on the engine and the store.

use crate::groups::Settings;
use std::time::Duration;
use wager::{Config, ResourceLimiter, Result, Store, StoreLimits, StoreLimitsBuilder};

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Trap after N units of fuel, about one for each operator and for each byte or element of bulk work
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,

    /// Trap after this time, such as 500ms or 2s, also while waiting in WASI
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,

    /// The most that all memories, tables and the GC heap may hold together, such as 64MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_memory: Option<usize>,

    /// The most elements that each table may hold
    #[arg(long, value_name = "N")]
    max_table_elements: Option<usize>,

    /// A limit for the GC heap apart from --max-memory; live objects can fill half of it
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_gc_heap: Option<usize>,

    /// The stack for Wasm calls [default: 8MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_stack: Option<usize>,
}

/// What the store asks before a memory, a table or the GC heap grows.
#[derive(Clone)]
pub struct Limiter(pub StoreLimits);

pub fn size(text: &str) -> Result<usize> {
    Ok(parse_size::Config::new().with_binary().parse_size(text)?.try_into()?)
}

/// The settings that the library's messages name, and the options that stand for them.
const OPTIONS: [(&str, &str); 4] = [
    ("`Module::deserialize`", "--allow-precompiled"),
    ("`StoreLimitsBuilder::total_size`", "--max-memory"),
    ("`Config::gc_heap_reservation`", "--max-gc-heap"),
    ("`Config::guard_pages(false)`", "--no-guard-pages"),
];

/// Rewords a message of the library's for a user of the command.
pub fn name_options(message: String) -> String {
    OPTIONS.iter().fold(message, |message, (setting, option)| message.replace(setting, option))
}

impl Limits {
    pub fn configure(&self, config: &mut Config) {
        if self.fuel.is_some() {
            config.consume_fuel(true);
        }
        if self.timeout.is_some() {
            config.epoch_interruption(true);
        }
        if let Some(size) = self.max_stack {
            config.max_wasm_stack(size);
        }
    }

    /// Gives the time and the memory a limit where the user has set none, and returns the timeout.
    pub fn fill_in(&mut self, keys: &Settings, timeout: Duration, max_memory: usize) -> Duration {
        if keys.memory_size.is_none() {
            self.max_memory.get_or_insert(max_memory);
        }
        *self.timeout.get_or_insert(keys.timeout.unwrap_or(timeout))
    }

    pub fn fuel(&self, keys: &Settings) -> Option<u64> {
        self.fuel.or(keys.fuel)
    }

    pub fn limiter(&self, keys: &Settings) -> Limiter {
        let limits: [(_, fn(_, _) -> _); _] = [
            (self.max_memory, StoreLimitsBuilder::total_size),
            (self.max_gc_heap, StoreLimitsBuilder::gc_heap_size),
            (self.max_table_elements.or(keys.table_elements), StoreLimitsBuilder::table_elements),
            (keys.memory_size, StoreLimitsBuilder::memory_size),
            (keys.instances, StoreLimitsBuilder::instances),
            (keys.tables, StoreLimitsBuilder::tables),
            (keys.memories, StoreLimitsBuilder::memories),
        ];
        let mut builder = StoreLimitsBuilder::new().trap_on_grow_failure(keys.traps_on_grow_failure);
        for (limit, set) in limits {
            if let Some(limit) = limit {
                builder = set(builder, limit);
            }
        }
        Limiter(builder.build())
    }

    /// Starts the clock. `limiter` finds the result of [`Self::limiter`] in the store's data.
    pub fn apply<T: 'static>(
        &self,
        keys: &Settings,
        store: &mut Store<T>,
        limiter: fn(&mut T) -> &mut Limiter,
    ) -> Result<()> {
        store.limiter(move |data| -> &mut dyn ResourceLimiter { &mut limiter(data).0 });
        if let Some(bytes) = keys.hostcall_fuel {
            store.set_hostcall_fuel(bytes);
        }
        if let Some(most) = keys.max_component_handles {
            store.set_max_component_handles(most);
        }
        if let Some(fuel) = self.fuel(keys) {
            store.set_fuel(fuel)?;
        }
        if let Some(timeout) = self.timeout.or(keys.deadline()) {
            store.set_timeout(timeout)?;
        }
        Ok(())
    }
}
