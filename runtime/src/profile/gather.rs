//! Gathers a module's functions, their machine code and its events into a [`Profile`].

use super::*;
use crate::Module;
use crate::exec::Unit;
use crate::tiering::{LogRecord, LoggedEvent, ModuleCode};
use crate::vm::{DisplayName, ModuleSource};
use rustc_hash::FxHashSet;
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::Pc;
use wager_compiler::module::{FuncId, FuncIndex, Printable};

/// A name is repeated wherever its function is mentioned.
const MAX_NAME_CHARS: usize = 1000;

impl Module {
    /// What the module's code has been seen to do, in all its instances, and what has been compiled. It may be running.
    pub fn profile(&self) -> Profile {
        crate::with_standard_floats(|| self.gather_profile(|_| false))
    }

    pub(super) fn gather_profile(&self, was_sampled: impl Fn(FuncIndex) -> bool) -> Profile {
        let module = self.code();
        let mut known: Vec<_> = module.work().collect();
        known.sort_by_key(|&(_, ticks)| std::cmp::Reverse(ticks));
        let units: Vec<_> = known.iter().map(|&(func, _)| module.units(func)).collect();
        let decisions = units.iter().flatten().flat_map(|unit| &unit.artifact.inlining);
        let inlined: FxHashSet<_> = decisions.filter(|call| call.refusal.is_none()).map(|call| call.callee).collect();
        let function = |(&(func, _), units): (&(FuncIndex, u64), &Vec<_>)| {
            let profile = module.profile(func);
            let tier = match units[..] {
                [_, ..] => FunctionTier::Compiled,
                [] if inlined.contains(&FuncId::own(func)) => FunctionTier::Inlined,
                [] if profile.sites.is_empty() && !was_sampled(func) => return None,
                [] => FunctionTier::Interpreted,
            };
            Some(Function {
                symbol: symbol(module, func),
                tier,
                share: None,
                self_share: None,
                total_share: None,
                calls: profile.calls().into(),
                sites: sites::sites(module, func, &profile),
                code: units.iter().map(|unit: &std::sync::Arc<Unit>| code(module, unit)).collect(),
            })
        };
        let (records, dropped_events, log) = module.reporter.log.read();
        Profile {
            time: None,
            stacks: None,
            functions: known.iter().zip(&units).filter_map(function).collect(),
            events: records.into_iter().map(|record| event(module, record)).collect(),
            regions: regions::regions(module),
            dropped_events,
            totals: history::totals(&log),
            deopts: history::deopts(module, &log),
            timeline: history::timeline(&log),
        }
    }

    /// Forgets what the interpreter has seen, which bets have failed, and the events. Compiled code stays in service.
    pub fn reset_profile(&self) {
        self.code().reset_profiles();
    }
}

fn name(source: &ModuleSource, func: FuncIndex) -> String {
    match source.func_name(func) {
        Some(name) => DisplayName(name).to_string().chars().take(MAX_NAME_CHARS).collect(),
        None => format!("func{}", func.as_u32()),
    }
}

pub(super) fn symbol(module: &ModuleCode, func: FuncIndex) -> Symbol {
    Symbol { index: func.as_u32(), name: name(module.source(), func), module: None }
}

/// For a function that runs in another instance.
pub(super) fn foreign_name(source: &ModuleSource, func: FuncIndex) -> String {
    let module = printable_name(source.name().unwrap_or("<other>"));
    format!("{module}!{}", name(source, func))
}

/// For a name that is never mangled.
pub(super) fn printable_name(name: &str) -> String {
    Printable(name).to_string().chars().take(MAX_NAME_CHARS).collect()
}

pub(super) fn offset(module: &ModuleCode, func: FuncIndex, pc: Pc) -> u32 {
    module.source().info.funcs[func].body.start + module.bytecode(func).offsets[pc]
}

pub(super) fn loop_offset(module: &ModuleCode, UnitKey { func, osr }: UnitKey) -> Option<u32> {
    osr.map(|id| offset(module, func, module.bytecode(func).header(id)))
}

fn code(module: &ModuleCode, unit: &Unit) -> Code {
    let decisions = &unit.artifact.inlining;
    let in_order = |mut calls: Vec<Inlining>| {
        calls.sort_by_key(|call| (call.offset, call.callee.index));
        calls
    };
    // A decision follows its parent, so going backwards finds each one's children complete.
    let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); decisions.len()]);
    for (index, decision) in decisions.iter().enumerate().rev() {
        // Once a module is gone, what was inlined from it never runs again.
        let sources = [decision.caller, decision.callee].map(|func| unit.source_of(func.module));
        let [Some(caller), Some(callee)] = sources else { continue };
        let func = decision.callee.func;
        let name = if decision.callee.is_foreign() { foreign_name(&callee, func) } else { name(&callee, func) };
        let call = Inlining {
            offset: caller.info.funcs[decision.caller.func].body.start + decision.offset,
            callee: Symbol { index: func.as_u32(), name, module: None },
            refusal: decision.refusal.map(|refusal| refusal.to_string()),
            inlining: in_order(std::mem::take(&mut children[index])),
        };
        decision.parent.map_or(&mut roots, |parent| &mut children[parent as usize]).push(call);
    }
    Code {
        loop_offset: loop_offset(module, unit.key),
        generation: unit.generation,
        bytes: unit.bytes as u64,
        guards: unit.artifact.exit_count() as u64,
        inlining: in_order(roots),
    }
}

fn event(module: &ModuleCode, LogRecord { time, key, region, event }: LogRecord) -> Event {
    Event {
        microseconds: time.as_micros() as u64,
        function: symbol(module, key.func),
        loop_offset: loop_offset(module, key),
        region,
        kind: match event {
            LoggedEvent::Compile { generation, duration } => {
                EventKind::Compile { generation, duration_microseconds: duration.as_micros() as u64 }
            }
            LoggedEvent::FailedCompile(reason) => EventKind::FailedCompile { reason },
            LoggedEvent::Deopt(bet) => EventKind::Deopt {
                reason: bet.reason.to_string(),
                site_function: symbol(module, bet.func),
                site_offset: offset(module, bet.func, bet.site),
            },
        },
    }
}
