//! What tiering tells the outside: statistics, the log, the trace, dumps and the perf map.

use super::log::{Log, LoggedEvent};
use crate::exec::Unit;
use crate::settings::Settings;
use crate::vm::{DisplayName, Engine, ModuleSource};
use std::fmt::{self, Display};
use std::io::Write;
use std::sync::{Arc, Once};
use std::time::Duration;
use wager_compiler::artifact::{Artifact, UnitKey};
use wager_compiler::deopt::{Exit, ExitReason};
use wager_compiler::module::FuncIndex;

#[derive(Clone, Copy)]
pub(super) enum Event<'a> {
    Compiled(&'a Unit, &'a Artifact, Duration),
    CompileFailed(UnitKey, &'a anyhow::Error),
    Restored {
        unit: &'a Unit,
        is_first_of_function: bool,
    },
    QuickCode {
        func: FuncIndex,
        start: usize,
        bytes: usize,
    },
    OsrEntry(UnitKey),
    /// The function gives the offset of the bet in the module, which may take a translation to find.
    Deopt(&'a Unit, &'a Exit, &'a dyn Fn() -> u32),
}

/// Diagnostics must not disturb the guest, so a closed or full stderr is ignored.
fn print(text: fmt::Arguments<'_>) {
    _ = crate::sys::without_file_size_signal(|| std::io::stderr().write_all(text.to_string().as_bytes()));
}

fn func_name(source: &ModuleSource, func: FuncIndex) -> String {
    match source.func_name(func) {
        Some(name) => format!("{func} <{}>", DisplayName(name)),
        None => func.to_string(),
    }
}

/// Reports the events of one module.
pub(crate) struct Reporter {
    engine: Engine,
    source: Arc<ModuleSource>,
    pub log: Log,
}

impl Reporter {
    pub(super) fn new(engine: &Engine, source: &Arc<ModuleSource>) -> Self {
        Self { engine: engine.clone(), source: source.clone(), log: Log::new() }
    }

    fn settings(&self) -> &Settings {
        self.engine.settings()
    }

    pub(super) fn report(&self, event: Event<'_>) {
        self.count(event);
        if self.settings().record_events {
            self.record(event);
        }
        if self.settings().trace {
            print(format_args!("[wager] {}\n", self.describe(event)));
        }
        if self.settings().perf_map {
            self.map_for_perf(event);
        }
    }

    fn map_for_perf(&self, event: Event<'_>) {
        let (start, bytes, name) = match event {
            Event::Compiled(unit, ..) | Event::Restored { unit, .. } => (unit.start, unit.bytes, self.code_name(unit)),
            Event::QuickCode { func, start, bytes } => (start, bytes, self.quick_name(func)),
            _ => return,
        };
        if let Err(error) = crate::sys::append_to_perf_map(&format!("{start:x} {bytes:x} {name}\n")) {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| print(format_args!("[wager] cannot write the perf map: {error}\n")));
        }
    }

    fn count(&self, event: Event<'_>) {
        let stats = &mut *self.engine.lock_stats();
        match event {
            Event::Compiled(unit, artifact, time) => {
                stats.compilations += 1;
                stats.code_space_error = None;
                stats.compile_microseconds += time.as_micros() as u64;
                stats.code_bytes += unit.bytes as u64;
                stats.inlined_calls += artifact.inlined_calls() as u64;
                stats.inlined_foreign_calls += artifact.inlined_foreign_calls() as u64;
                stats.regions.compilations += u64::from(unit.artifact.is_region);
                stats.regions.positions += u64::from(artifact.script_positions);
                stats.vectorized_loops += u64::from(artifact.vectorized_loops);
                for exit in artifact.exits.values() {
                    match exit.bet.reason {
                        ExitReason::ValueChanged | ExitReason::AddressMayWrap => stats.guards.values += 1,
                        ExitReason::CallTargetChanged => stats.guards.calls += 1,
                        ExitReason::UnseenBranch => stats.guards.branches += 1,
                        ExitReason::TypeChanged => stats.guards.types += 1,
                        ExitReason::OuterLoop(_) | ExitReason::Hot(_) | ExitReason::Superseded => {}
                        ExitReason::LowFuel | ExitReason::Stress => {}
                    }
                }
            }
            Event::CompileFailed(_, error) => {
                stats.failed_compilations += 1;
                if error.is::<std::io::Error>() {
                    stats.code_space_error = Some(error.to_string());
                }
            }
            Event::Restored { is_first_of_function, .. } => stats.cached_functions += u64::from(is_first_of_function),
            Event::QuickCode { bytes, .. } => {
                stats.quick_compilations += 1;
                stats.quick_code_bytes += bytes as u64;
            }
            Event::OsrEntry(_) => stats.osr_entries += 1,
            Event::Deopt(unit, ..) => {
                stats.deopts += 1;
                stats.regions.exits += u64::from(unit.artifact.is_region);
            }
        }
    }

    fn record(&self, event: Event<'_>) {
        let log = &self.log;
        match event {
            Event::Compiled(unit, artifact, duration) => {
                if unit.artifact.is_region {
                    log.add_region(unit, artifact);
                }
                log.add(unit.key, log.region_of(unit), LoggedEvent::Compile { generation: unit.generation, duration });
            }
            Event::CompileFailed(key, error) => log.add(key, None, LoggedEvent::FailedCompile(format!("{error:#}"))),
            Event::Deopt(unit, exit, _) => {
                log.add(unit.key, log.region_of(unit), LoggedEvent::Deopt(exit.own_bet(unit.key.func)))
            }
            _ => {}
        }
    }

    fn describe(&self, event: Event<'_>) -> String {
        match event {
            Event::Compiled(unit, artifact, time) => format!(
                "{} {}: {} bytes, {} guards, {} inlined calls, {}{time:.1?}",
                if unit.generation == 0 { "compile" } else { "recompile" },
                self.code_name(unit),
                unit.bytes,
                artifact.exits.len(),
                artifact.inlined_calls(),
                match (artifact.watched.len(), artifact.script_positions) {
                    (0, 0) => String::new(),
                    (0, positions) => format!("{positions} positions, "),
                    (sites, _) => format!("{sites} watched values, "),
                },
            ),
            Event::CompileFailed(key, error) => format!("compile failed for {}: {error:#}", self.unit_name(key)),
            Event::Restored { unit, .. } => format!("load {} from the cache", self.unit_name(unit.key)),
            Event::QuickCode { func, bytes, .. } => format!("{}: {bytes} bytes", self.quick_name(func)),
            Event::OsrEntry(key) => format!("osr entry into {}", self.unit_name(key)),
            Event::Deopt(unit, Exit { bet, .. }, offset) => format!(
                "deopt from {}: {} in {} at offset {:#x}",
                self.code_name(unit),
                bet.reason,
                unit.source_of(bet.module).map_or_else(|| bet.func.to_string(), |source| func_name(&source, bet.func)),
                offset(),
            ),
        }
    }

    fn unit_name(&self, UnitKey { func, osr }: UnitKey) -> String {
        let name = func_name(&self.source, func);
        osr.map_or_else(|| name.clone(), |id| format!("{name} at {id}"))
    }

    fn quick_name(&self, func: FuncIndex) -> String {
        format!("quick code of {}", func_name(&self.source, func))
    }

    fn code_name(&self, unit: &Unit) -> String {
        let name = self.unit_name(unit.key);
        if unit.artifact.is_region { format!("region of {name}") } else { name }
    }

    /// A decision that only the trace shows.
    pub(super) fn trace(&self, key: UnitKey, text: fmt::Arguments<'_>) {
        if self.settings().trace {
            print(format_args!("[wager] {} {text}\n", self.unit_name(key)));
        }
    }

    pub(super) fn dump(&self, key: UnitKey, title: &str, text: &dyn Display) {
        print(format_args!("== {title} of {}\n{text}\n", self.unit_name(key)));
    }
}
