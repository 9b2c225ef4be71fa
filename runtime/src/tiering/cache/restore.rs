//! Brings stored code and profiles into service, a function at a time.

use super::ModuleCache;
use super::index::Part;
use super::records::{Need, ProfileRecord, UnitRecord};
use crate::exec::{CutOff, SideTables, Unit, Watch};
use crate::interpreter::{Function, ThreadedCode};
use crate::tiering::events::Event;
use crate::tiering::link::UnlinkedCode;
use crate::tiering::watch::watch_limit;
use crate::tiering::{ModuleCode, baseline};
use crate::vm::lock;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::artifact::UnitKey;
use wager_compiler::module::FuncIndex;

impl ModuleCache {
    /// Links the stored unit, the first time that it is asked for. The function need not have been translated.
    pub(in crate::tiering) fn restore_unit(&self, module: &ModuleCode, key: UnitKey) -> Option<Arc<Unit>> {
        let bytes = self.stored.as_ref()?.read(Part::Unit(key.func, key.osr))?;
        let mut linked = lock(&self.linked);
        let units = linked.entry(key.func).or_default();
        if let Some((_, unit)) = units.iter().find(|(osr, _)| *osr == key.osr) {
            return unit.upgrade();
        }
        let (record, rest) = postcard::take_from_bytes::<UnitRecord<'_>>(&bytes).ok()?;
        let (code, tables) = rest.split_at_checked(record.code_bytes)?;
        let tables = SideTables::encoded(tables, record.has_exits);
        let watch = Watch::new(record.watched_sites, watch_limit(module.settings(), code.len(), record.is_baseline));
        let unlinked = UnlinkedCode {
            code,
            relocations: &record.relocations,
            tables,
            watch,
            is_baseline: record.is_baseline,
            foreign: Box::default(),
        };
        let unit = module.linker.link(module.source(), key, record.generation, unlinked).ok()?;
        unit.block.expect_hot();
        unit.ticks_at_install.store(record.ticks_at_install, Relaxed);
        if key.osr.is_none() {
            baseline::put_into_service(module, &unit);
        }
        module.reporter.report(Event::Restored { unit: &unit, is_first_of_function: units.is_empty() });
        units.push((key.osr, Arc::downgrade(&unit)));
        Some(unit)
    }

    /// Those of the last run, in order, but for those that machine code has made needless since.
    pub(in crate::tiering) fn expected_needs(&self) -> Vec<Need> {
        let Some(stored) = &self.stored else { return Vec::new() };
        let order = stored.read(Part::Order).and_then(|bytes| postcard::from_bytes::<Vec<Need>>(&bytes).ok());
        let is_open = |need: &Need| {
            matches!(need, Need::Compile(_)) || stored.index.span(Part::Unit(need.func(), None)).is_none()
        };
        order.into_iter().flatten().filter(is_open).collect()
    }

    pub(in crate::tiering) fn has_expected_needs(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.index.span(Part::Order).is_some())
    }

    pub(in crate::tiering) fn restore_threaded(&self, module: &ModuleCode, func: FuncIndex) -> Option<ThreadedCode> {
        self.stored.as_ref()?.read_in_order(Part::Threaded(func), |image| ThreadedCode::from_image(module, func, image))
    }

    /// Gives a function that has just been translated the state that earlier runs left it in. All its stored units are
    /// linked before anything can compile it, so none of them ever replaces a newer one.
    pub(in crate::tiering) fn restore_function(&self, module: &ModuleCode, func: FuncIndex, function: &mut Function) {
        let Some(stored) = &self.stored else { return };
        let record = stored.read(Part::Profile(func)).and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let ProfileRecord { ticks, cells, failed_bets, deoptimized, cut_off } = record.unwrap_or_default();
        if !cells.is_empty() {
            function.code.restore(module, &cells);
            function.ticks.store(ticks, Relaxed);
            function.stored_ticks = ticks;
            function.quick_due.fetch_add(ticks, Relaxed);
        }
        let mut history = lock(&function.history);
        history.failed_bets = failed_bets;
        let cut_off = cut_off.filter(|_| !module.settings().compiles_in_place());
        history.cut_off = cut_off.map(|it| CutOff { runs: it.runs.wrapping_add(1), ..it });
        for unit in stored.index.units_of(func).filter_map(|osr| self.restore_unit(module, UnitKey { func, osr })) {
            unit.has_deoptimized.store(deoptimized.contains(&unit.key.osr), Relaxed);
            // The unit may have been installed after the profile was taken, or by another process.
            unit.ticks_at_install.fetch_min(function.ticks.load(Relaxed), Relaxed);
            let state = history.state(unit.key.osr);
            state.unit = Some(unit);
        }
    }
}
