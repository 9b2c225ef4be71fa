//! Runs the compiler on one unit, and installs what it makes.

use super::ModuleCode;
use super::events::Event;
use super::link::{Linker, UnlinkedCode};
use super::thresholds::{MAX_KEPT_BYTECODE, MAX_POSTPONED_TICKS};
use crate::exec::{Position, Progress, SideTables, Unit, Watch};
use crate::interpreter::Encoding;
use crate::settings::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
use crate::vm::lock;
use anyhow::{Result, anyhow};
use elsa::FrozenMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use wager_compiler::artifact::{Artifact, UnitKey};
use wager_compiler::bytecode::Bytecode;
use wager_compiler::deopt::Exit;
use wager_compiler::module::FuncIndex;
use wager_compiler::profile::FunctionProfile;
use wager_compiler::request::{Bets, CompileError, Functions, Request, Stage};

/// The module as one compile sees it.
struct Sources<'a> {
    module: &'a ModuleCode,
    /// A large function's bytecode is many times the size of its machine code, and seldom needed again.
    passing: FrozenMap<FuncIndex, Box<Encoding>>,
    /// Whether the code goes to the cache. The compiler is then shown no value of the guest's, so it can store none.
    is_stored: bool,
}

impl Sources<'_> {
    fn encoding(&self, func: FuncIndex) -> &Encoding {
        let code = &self.module.function(func).code;
        if code.instructions <= MAX_KEPT_BYTECODE {
            return code.encoding(self.module);
        }
        let known = code.kept_encoding().or_else(|| self.passing.get(&func));
        known.unwrap_or_else(|| self.passing.insert(func, Box::new(code.encode_again(self.module))))
    }

    /// The innermost frame goes on at its instruction, and the others after their calls.
    fn place(&self, Exit { frames, .. }: &Exit) -> Vec<Position> {
        let pc = |depth: usize| if depth + 1 == frames.len() { frames[depth].pc } else { frames[depth].pc.next() };
        frames.iter().enumerate().map(|(depth, frame)| self.encoding(frame.func).positions[pc(depth)]).collect()
    }
}

impl Functions for Sources<'_> {
    fn bytecode(&self, func: FuncIndex) -> &Bytecode {
        &self.encoding(func).bytecode
    }

    fn profile(&self, func: FuncIndex) -> FunctionProfile {
        self.module.profile_by(func, self.encoding(func), self.is_stored)
    }

    fn may_inline(&self, func: FuncIndex) -> bool {
        self.module.settings().may_compile(func) && self.module.source().fetch_body(func).is_ok()
    }
}

impl ModuleCode {
    /// A compile that fails is counted, and leaves in service whatever was there.
    pub(super) fn compile(&self, key: UnitKey) {
        let started = Instant::now();
        let function = self.function(key.func);
        let (generation, specializes) = lock(&function.history).state(key.osr).next_unit();
        let is_stored = self.is_cached() && !specializes;
        let compiled = catch_unwind(AssertUnwindSafe(|| {
            let sources = Sources { module: self, passing: FrozenMap::new(), is_stored };
            let mut artifact = match self.run_compiler(&sources, key, generation, true) {
                Err(CompileError::OverBudget(_)) => self.run_compiler(&sources, key, generation, false),
                outcome => outcome,
            }?;
            let (code, relocations) = (std::mem::take(&mut artifact.code), std::mem::take(&mut artifact.relocations));
            let tables = SideTables::of(&mut artifact, |exit| sources.place(exit));
            Ok::<_, CompileError>((code, relocations, tables, artifact))
        }));
        let installed = match compiled {
            Ok(Ok((code, relocations, tables, artifact))) => {
                let watch = Watch::new(artifact.watched.len(), self.watch_limit(code.len()));
                let unlinked = UnlinkedCode { code: &code, relocations: &relocations, tables, watch };
                self.install(key, generation, unlinked, is_stored).map(|unit| (unit, artifact))
            }
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(anyhow!("the compiler panicked")),
        };
        match installed {
            Ok((unit, artifact)) => self.report(Event::Compiled(&unit, &artifact, started.elapsed())),
            Err(error) => {
                // Only a want of code space is an I/O error. Each wait for more is as long as all the work before it,
                // up to a bound, so few compiles are wasted.
                let ticks = function.ticks.load(Relaxed);
                let later =
                    error.is::<std::io::Error>().then(|| Progress::Postponed(ticks + ticks.min(MAX_POSTPONED_TICKS)));
                lock(&function.history).state(key.osr).progress = later.unwrap_or(Progress::Abandoned);
                self.report(Event::CompileFailed(key, &error));
            }
        }
    }

    /// An ambitious compile inlines, unrolls and bets. The other kind only translates.
    fn run_compiler(
        &self,
        sources: &Sources<'_>,
        key: UnitKey,
        generation: u32,
        is_ambitious: bool,
    ) -> Result<Artifact, CompileError> {
        let (source, settings) = (self.source(), self.settings());
        let on = |kind| is_ambitious && settings.speculates(kind);
        let on_calls = |kind| on(Speculation::Calls) && settings.speculate_call_sites.contains(&kind);
        let dump = |stage: Stage, text: &dyn std::fmt::Display| self.dump(key, stage.title(), text);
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
            generation,
            bets: Bets {
                values: on(Speculation::Values),
                branches: on(Speculation::Branches),
                types: on(Speculation::Types),
                monomorphic_calls: on_calls(CallSiteKind::Monomorphic),
                polymorphic_calls: on_calls(CallSiteKind::Polymorphic),
                megamorphic_calls: on_calls(CallSiteKind::Megamorphic),
            },
            watches: self.is_cached(),
            may_grow: is_ambitious,
            // A function that is compiled ahead of its use may never have run.
            has_profiles: settings.tier == Tier::Tiered && self.function(key.func).ticks.load(Relaxed) > 0,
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

    pub(super) fn link(&self, key: UnitKey, generation: u32, code: UnlinkedCode<'_>) -> std::io::Result<Arc<Unit>> {
        match &mut *lock(&self.linker) {
            Some(linker) => linker,
            vacant => vacant.insert(Linker::new()?),
        }
        .link(self.source(), key, generation, code)
    }

    fn install(&self, key: UnitKey, generation: u32, code: UnlinkedCode<'_>, is_stored: bool) -> Result<Arc<Unit>> {
        let relocations = code.relocations;
        let unit = self.link(key, generation, code)?;
        let function = self.function(key.func);
        unit.ticks_at_install.store(function.ticks.load(Relaxed), Relaxed);
        if let Some(entry) = self.cache.as_ref().filter(|_| is_stored) {
            entry.add_unit(&unit, relocations);
        }
        let mut history = lock(&function.history);
        let state = history.state(key.osr);
        state.progress = Progress::Idle;
        state.is_specialized = self.is_cached() && !is_stored;
        let replaced = state.unit.replace(unit.clone());
        match key.osr {
            None => self.cell(key.func).set_machine_code(unit.start),
            Some(id) => _ = function.code.loop_counter(self, id).inspect(|counter| counter.make_due_within(1)),
        }
        if let Some(replaced) = replaced {
            replaced.watch.retire();
        }
        Ok(unit)
    }
}
