//! Writes a serialized module: the module, its profiles, and code for each function.
//!
//! Code that is in service may hold a guest's values, so it is never copied. Only what was compiled to be stored is, and
//! the rest is compiled here, from profiles that conceal the values. None of that goes into service.

use super::archive;
use super::container::{Header, Precompiled};
use super::index::{Part, Summary};
use super::key::Key;
use super::profiles::profile_record;
use super::records::{ProfileRecord, UnitRecord};
use crate::exec::{History, Progress, Unit, encode};
use crate::settings::{Settings, Tier};
use crate::sys::with_standard_floats;
use crate::tiering::ahead::for_each_function;
use crate::tiering::{ModuleCode, compile};
use crate::vm::lock;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::LoopId;
use wager_compiler::module::FuncIndex;

type Record = (Part, Vec<u8>);

pub(crate) fn serialize(module: &ModuleCode) -> Result<Vec<u8>> {
    let binary = module.source().binary().context("cannot serialize the module")?;
    let (header, mut container) = start_container(module.settings(), Precompiled::Module, &binary);
    append_code(&mut container, Key::of_serialized(module.settings(), &header), module);
    Ok(container)
}

/// The modules are in the order in which loading makes them.
#[cfg(feature = "component-model")]
pub(crate) fn serialize_component<'a>(
    settings: &Settings,
    binary: &[u8],
    modules: impl Iterator<Item = &'a ModuleCode>,
) -> Vec<u8> {
    let (header, mut container) = start_container(settings, Precompiled::Component, binary);
    for (index, module) in (0..).zip(modules) {
        let mut code = Vec::new();
        append_code(&mut code, Key::of_serialized_part(settings, &header, index), module);
        container.extend((code.len() as u64).to_le_bytes());
        container.extend(code);
    }
    container
}

/// The header, and all that comes before the code.
fn start_container(settings: &Settings, kind: Precompiled, binary: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let label = settings.module_version.as_deref().unwrap_or_default().as_bytes();
    let header = Header::of(kind, label, binary).encode();
    let container = [&header, label, binary].concat();
    (header, container)
}

fn append_code(container: &mut Vec<u8>, key: Key, module: &ModuleCode) {
    let records = Mutex::new(BTreeMap::new());
    if module.settings().tier != Tier::Interpreter {
        for_each_function(module, |func| {
            let own = with_standard_floats(|| records_of(module, func));
            lock(&records).extend(own);
        });
    }
    let summary = Summary { code_changes_tables: module.source().info.may_change_tables(), ..Summary::default() };
    archive::append(container, key, &summary, &lock(&records));
}

fn records_of(module: &ModuleCode, func: FuncIndex) -> Vec<Record> {
    // Nothing has been learned of a function that has not been translated.
    if let Some(stored) = module.cache.as_ref().and_then(|cache| cache.stored.as_ref())
        && module.cell(func).function().is_none()
    {
        let parts = stored.index.units_of(func).map(|osr| Part::Unit(func, osr)).chain([Part::Profile(func)]);
        let records: Vec<_> = parts.filter_map(|part| Some((part, stored.read(part)?.into_owned()))).collect();
        if records.iter().any(|(part, bytes)| matches!(part, Part::Unit(..)) && reusable(module, bytes).is_some()) {
            return records;
        }
    }
    let function = module.function(func);
    let units = wanted_units(&lock(&function.history));
    let mut records: Vec<_> = units.into_iter().filter_map(|wanted| unit_record(module, func, wanted)).collect();
    if module.settings().tier == Tier::Tiered {
        // Each unit that had deoptimized has just been compiled again.
        let profile =
            profile_record(module, function).map(|it| ProfileRecord { deoptimized: Vec::new(), cut_off: None, ..it });
        let profile = profile.filter(|profile| *profile != ProfileRecord::default());
        records.extend(profile.map(|profile| (Part::Profile(func), encode(&profile))));
    }
    records
}

/// Code that `compile_all` made without a profile is never replaced, so it is taken only from a host that has just asked
/// for such code.
fn reusable<'a>(module: &ModuleCode, bytes: &'a [u8]) -> Option<UnitRecord<'a>> {
    let record: UnitRecord<'_> = postcard::from_bytes(bytes).ok()?;
    let is_unprofiled = module.settings().tier == Tier::Tiered && !record.is_baseline && record.ticks_at_install == 0;
    (!is_unprofiled || module.cache.as_ref()?.is_filled.load(Relaxed)).then_some(record)
}

struct WantedUnit {
    osr: Option<LoopId>,
    in_service: Option<Arc<Unit>>,
    /// Whether it is to be compiled on its profile.
    is_hot: bool,
}

/// What has been hot, or else the function's start. A function with only hot loops gets to them through the interpreter.
fn wanted_units(history: &History) -> Vec<WantedUnit> {
    let mut units: Vec<_> = (history.states())
        .map(|(osr, state)| {
            let is_hot = state.progress == Progress::Requested || state.unit.as_ref().is_some_and(|it| !it.is_baseline);
            WantedUnit { osr, in_service: state.unit.clone(), is_hot }
        })
        .filter(|unit| unit.is_hot)
        .collect();
    let start = history.get(None);
    if units.is_empty() && start.is_none_or(|state| state.progress != Progress::Abandoned) {
        units.push(WantedUnit { osr: None, in_service: start.and_then(|state| state.unit.clone()), is_hot: false });
    }
    units
}

fn unit_record(module: &ModuleCode, func: FuncIndex, wanted: WantedUnit) -> Option<Record> {
    let WantedUnit { osr, in_service, is_hot } = wanted;
    let part = Part::Unit(func, osr);
    // `compile_all` leaves code that has no profile behind it.
    let has_profile = is_hot && module.function(func).ticks.load(Relaxed) > 0;
    let is_baseline = !has_profile && module.settings().tier == Tier::Tiered;
    let generation = in_service.as_ref().map_or(0, |unit| unit.generation);
    let is_current = |bytes: &Vec<u8>| {
        reusable(module, bytes).is_some_and(|record| record.generation == generation && !(is_hot && record.is_baseline))
    };
    let stands = in_service.is_some_and(|unit| !unit.has_deoptimized.load(Relaxed));
    let kept = module.cache.as_ref().filter(|_| stands).and_then(|cache| cache.latest(part)).filter(is_current);
    let bytes = kept.or_else(|| compile::compile_to_record(module, UnitKey { func, osr }, generation, is_baseline))?;
    Some((part, bytes))
}
