//! Runs the compiler on one unit, and installs what it makes.

use super::cache::{ModuleCache, UnitRecord};
use super::events::Event;
use super::link::UnlinkedCode;
use super::sources::Sources;
use super::thresholds::MAX_POSTPONED_TICKS;
use super::watch::watch_limit;
use super::{ModuleCode, queue};
use crate::exec::{ForeignModule, History, Progress, SideTables, Unit, Watch, Work, encode};
use crate::interpreter::Function;
use crate::settings::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
use crate::vm::lock;
use anyhow::{Result, anyhow};

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::time::Instant;
use wager_compiler::artifact::{Artifact, Relocation, UnitKey};

use wager_compiler::limits::GENERIC_GENERATION;

use wager_compiler::region::Region;
use wager_compiler::request::{Bets, CompileError, Request, Stage};

/// Has the unit compiled, here or in the background, unless that is under way or not allowed.
pub(super) fn request(module: &ModuleCode, key: UnitKey, function: &Function, mut history: MutexGuard<'_, History>) {
    let state = history.state(key.osr);
    if !state.progress.allows_request(function.ticks.load(Relaxed)) || !module.settings().may_compile(key.func) {
        return;
    }
    state.progress = Progress::Requested;
    drop(history);
    if module.settings().compiles_in_place() || !queue::push(module, key, function) {
        compile(module, key);
    }
}

/// A compile that fails is counted, and leaves in service whatever was there.
pub(super) fn compile(module: &ModuleCode, key: UnitKey) {
    let function = module.function(key.func);
    // What is known of the tables must not change during a compile.
    if module.source().finish_validation().is_err() {
        lock(&function.history).state(key.osr).progress = Progress::Abandoned;
        return;
    }
    let started = Instant::now();
    let (generation, specializes) = lock(&function.history).state(key.osr).next_unit();
    let is_stored = module.cache.as_ref().is_some_and(ModuleCache::is_saved) && !specializes;
    let compilation = Compilation { module, function, key, generation, is_stored, is_baseline: false, region: None };
    let outcome = compilation.run();
    lock(&function.history).cut_off = None;
    match outcome {
        Ok((unit, artifact)) => module.reporter.report(Event::Compiled(&unit, &artifact, started.elapsed())),
        Err(error) => {
            // Only a want of code space is an I/O error. Each wait for more is as long as all the work before it,
            // up to a bound, so few compiles are wasted.
            let ticks = function.ticks.load(Relaxed);
            let later =
                error.is::<std::io::Error>().then(|| Progress::Postponed(ticks + ticks.min(MAX_POSTPONED_TICKS)));
            lock(&function.history).state(key.osr).progress = later.unwrap_or(Progress::Abandoned);
            module.report_failure(key, &error);
        }
    }
}

/// Compiles and links a region of the key's loop. Nothing leads to it yet.
pub(super) fn compile_region(module: &ModuleCode, key: UnitKey, region: &Region) -> Option<Arc<Unit>> {
    let (started, function, generation) = (Instant::now(), module.function(key.func), region.generation);
    let compilation =
        Compilation { module, function, key, generation, is_stored: false, is_baseline: false, region: Some(region) };
    let (unit, artifact) = compilation.run().inspect_err(|error| module.report_failure(key, error)).ok()?;
    module.reporter.report(Event::Compiled(&unit, &artifact, started.elapsed()));
    Some(unit)
}

/// Compiles a unit for a serialized module, and leaves in service whatever is there.
pub(super) fn compile_to_record(
    module: &ModuleCode,
    key: UnitKey,
    generation: u32,
    is_baseline: bool,
) -> Option<Vec<u8>> {
    if !module.settings().may_compile(key.func) {
        return None;
    }
    let (started, function) = (Instant::now(), module.function(key.func));
    let compilation = Compilation { module, function, key, generation, is_stored: true, is_baseline, region: None };
    let Built { code, relocations, tables, artifact, .. } =
        compilation.build().inspect_err(|error| module.report_failure(key, error)).ok()?;
    let record = UnitRecord {
        generation,
        is_baseline,
        ticks_at_install: function.ticks.load(Relaxed),
        has_exits: tables.has_exits,
        watched_sites: artifact.watched.len(),
        code_bytes: code.len(),
        relocations: relocations.into(),
    };
    module.reporter.trace(key, format_args!("is serialized: {} bytes", code.len()));
    let stats = &mut *module.engine().lock_stats();
    stats.compilations += 1;
    stats.compile_microseconds += started.elapsed().as_micros() as u64;
    stats.code_bytes += code.len() as u64;
    Some([&encode(&record), &code, &*tables.encoded].concat())
}

/// What the compiler has made. The artifact has given up its code and its relocations.
struct Built {
    code: Vec<u8>,
    relocations: Vec<Relocation>,
    tables: SideTables,
    artifact: Artifact,
    foreign: Box<[ForeignModule]>,
}

/// The making of one unit.
struct Compilation<'a> {
    module: &'a ModuleCode,
    function: &'a Function,
    key: UnitKey,
    generation: u32,
    is_stored: bool,
    is_baseline: bool,
    region: Option<&'a Region>,
}

impl Compilation<'_> {
    fn run(&self) -> Result<(Arc<Unit>, Artifact)> {
        let Built { code, relocations, tables, artifact, foreign } = Work::Compile.of(|| self.build())?;
        let is_baseline = self.is_baseline;
        let watch = Watch::new(artifact.watched.len(), watch_limit(self.module.settings(), code.len(), is_baseline));
        let unit =
            self.install(UnlinkedCode { code: &code, relocations: &relocations, tables, watch, is_baseline, foreign })?;
        Ok((unit, artifact))
    }

    fn build(&self) -> Result<Built> {
        let compiled = catch_unwind(AssertUnwindSafe(|| {
            let sources = Sources::new(self.module, self.is_stored);
            let mut artifact = match self.run_compiler(&sources, true) {
                Err(CompileError::OverBudget(_)) if self.region.is_none() => self.run_compiler(&sources, false),
                outcome => outcome,
            }?;
            let code = std::mem::take(&mut artifact.code);
            let relocations = std::mem::take(&mut artifact.relocations);
            let tables = SideTables::of(&mut artifact, |exit| sources.place(exit));
            Ok::<_, CompileError>(Built {
                code,
                relocations,
                tables,
                artifact,
                foreign: sources.into_foreign_modules(),
            })
        }));
        Ok(compiled.map_err(|_| anyhow!("the compiler panicked"))??)
    }

    /// An ambitious compile inlines, unrolls and bets. The other kind only translates.
    fn run_compiler(&self, sources: &Sources<'_>, is_ambitious: bool) -> Result<Artifact, CompileError> {
        let Self { module, function, key, generation, is_stored, is_baseline, region } = *self;
        let gated = module.regions.of(key.func);
        // A hot interpreter meets new handlers for as long as it runs, and each would cost a large compile. Its bets
        // are left to its regions, once it has lost any.
        let is_for_any_script =
            region.is_none() && generation > 0 && gated.as_ref().is_some_and(|it| !it.is_abandoned());
        let generation = if is_for_any_script { generation.max(GENERIC_GENERATION) } else { generation };
        let source = module.source();
        let settings = module.settings();
        let on = |kind| is_ambitious && !is_baseline && settings.speculates(kind);
        let on_calls = |kind| on(Speculation::Calls) && settings.speculate_call_sites.contains(&kind);
        let dump = |stage: Stage, text: &dyn std::fmt::Display| module.reporter.dump(key, stage.title(), text);
        let stages = [
            (DumpStage::Graph, Stage::BuiltGraph),
            (DumpStage::Graph, Stage::OptimizedGraph),
            (DumpStage::Clif, Stage::Clif),
            (DumpStage::Assembly, Stage::Assembly),
        ];
        wager_compiler::compile(&Request {
            module: &source.info,
            layout: &source.layout,
            settings: settings.code,
            target: &settings.target,
            functions: sources,
            key,
            region,
            known_dispatch: gated.as_ref().map(|gated| &gated.dispatch),
            generation,
            bets: Bets {
                values: on(Speculation::Values),
                branches: on(Speculation::Branches),
                types: on(Speculation::Types),
                interpreters: on(Speculation::Interpreters) && !gated.as_ref().is_some_and(|it| it.is_abandoned()),
                monomorphic_calls: on_calls(CallSiteKind::Monomorphic),
                polymorphic_calls: on_calls(CallSiteKind::Polymorphic),
                megamorphic_calls: on_calls(CallSiteKind::Megamorphic),
            },
            imported_constants: &module.imports.constants(is_stored),
            is_stored,
            watches: is_stored || module.is_cached(),
            is_baseline,
            may_grow: is_ambitious,
            // A function that is compiled ahead of its use may never have run.
            has_profiles: settings.tier == Tier::Tiered && !is_baseline && function.ticks.load(Relaxed) > 0,
            trusts_any_profile: settings.stress.contains(&Stress::TierUp),
            stress_deopt: is_ambitious && settings.stress.contains(&Stress::Deopt),
            verify: settings.verify,
            dump_stages: stages
                .into_iter()
                .filter(|(asked, _)| settings.dump.contains(asked))
                .map(|(_, stage)| stage)
                .collect(),
            dump: &dump,
        })
    }

    fn install(&self, code: UnlinkedCode<'_>) -> Result<Arc<Unit>> {
        let Self { module, function, key, generation, is_stored, region, .. } = *self;
        if region.is_some() {
            return Ok(module.linker.link(module.source(), key, generation, code)?);
        }
        let relocations = code.relocations;
        // Two threads may compile one unit. Under this lock, the linker and the history agree on which came last.
        let mut history = lock(&function.history);
        let unit = module.linker.link(module.source(), key, generation, code)?;
        unit.ticks_at_install.store(function.ticks.load(Relaxed), Relaxed);
        if let Some(cache) = module.cache.as_ref().filter(|_| is_stored) {
            cache.add_unit(&unit, relocations);
        }
        let state = history.state(key.osr);
        state.progress = Progress::Idle;
        state.is_specialized = module.is_cached() && !is_stored;
        let replaced = state.unit.replace(unit.clone());
        if key.osr.is_none() {
            module.set_machine_code(key.func, unit.start);
        } else if let Some(counter) = key.osr.and_then(|id| function.code.loop_counter(module, id)) {
            counter.make_due_within(1);
        }
        if let Some(gated) = module.regions.of(key.func) {
            gated.on_generic_unit(&unit);
        }
        if let Some(replaced) = replaced {
            module.linker.retire(replaced, module.engine());
        }
        Ok(unit)
    }
}
