//! Adds what this run has learned to the entry, as that is now: other processes may have added to it since it was read.

use super::archive::{Archive, Medium, Writer};
use super::index::{Index, Part, Summary};
use super::records::{Need, UnitRecord};
use super::{ModuleCache, directory, image, profiles};
use crate::exec::{Unit, encode};
use crate::interpreter::ThreadedCode;
use crate::settings::Tier;
use crate::sys::PrivateDir;
use crate::tiering::link::unlinked_code;
use crate::tiering::thresholds::MIN_EXPECTED_NEEDS;
use crate::tiering::{ModuleCode, cut_off};
use crate::vm::{FirstContents, LoadedModule, lock};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;
use wager_compiler::artifact::{Relocation, UnitKey};
use wager_compiler::module::FuncIndex;

/// Copies of one module that are all recognized without being read.
const MAX_IDENTITIES: usize = 8;
/// An entry is written anew once it is this much, and its useful contents again, larger than it need be.
const SLACK_BYTES: u64 = 64 << 10;
/// An entry that grows has the size limit checked each time that it has gained this share of it.
const TRIM_STEPS: u64 = 256;

type Records = BTreeMap<Part, Unsaved>;

/// A record that is to be written.
pub(super) enum Unsaved {
    Encoded(Vec<u8>),
    /// The unit has the code and the tables that follow this [`UnitRecord`]. A copy would double their memory.
    Unit(Vec<u8>, Arc<Unit>),
}

impl Unsaved {
    fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Encoded(bytes) => bytes.into(),
            Self::Unit(head, unit) => {
                let Ok(record) = postcard::from_bytes::<UnitRecord<'_>>(head) else {
                    unreachable!("this process encoded the record")
                };
                [head, &unlinked_code(unit, &record.relocations)[..], &unit.artifact.encoded].concat().into()
            }
        }
    }
}

impl ModuleCache {
    /// Keeps a unit for the next save.
    pub(in crate::tiering) fn add_unit(&self, unit: &Arc<Unit>, relocations: &[Relocation]) {
        let head = encode(&UnitRecord {
            generation: unit.generation,
            is_baseline: unit.is_baseline,
            ticks_at_install: unit.ticks_at_install.load(Relaxed),
            has_exits: unit.artifact.has_exits,
            watched_sites: unit.watch.sites(),
            relocations: relocations.into(),
            code_bytes: unit.bytes,
        });
        lock(&self.unsaved).insert(Part::Unit(unit.key.func, unit.key.osr), Unsaved::Unit(head, unit.clone()));
    }

    /// Has saves see to the module's image, if the module has come back.
    pub(in crate::tiering) fn add_image(&self, module: &LoadedModule) {
        let is_wanted = |contents: &Arc<FirstContents>| match &**contents {
            FirstContents::Image(image) => image::is_worth_storing(image, module),
            FirstContents::Stored(_) => true,
        };
        if module.source().is_read_lazily() && image::can_be_used(&module.engine) {
            *lock(&self.image) = module.first_contents.clone().filter(is_wanted);
        }
    }

    pub(in crate::tiering) fn note(&self, need: Need) {
        if self.is_saved() {
            lock(&self.needs).push(need);
        }
    }

    /// The newest record of a part that this run knows of.
    pub(super) fn latest(&self, part: Part) -> Option<Vec<u8>> {
        let unsaved = lock(&self.unsaved).get(&part).map(|record| record.bytes().into_owned());
        unsaved.or_else(|| Some(self.stored.as_ref()?.read(part)?.into_owned()))
    }

    /// Threaded code lies in the order of this run's calls, so that the next can read much of it at once.
    fn in_file_order<'a>(&self, records: &'a Records) -> Vec<(&'a Part, &'a Unsaved)> {
        let mut ordered = Vec::from_iter(records);
        let start = ordered.partition_point(|(part, _)| !matches!(part, Part::Threaded(_) | Part::Unit(..)));
        let end = ordered.partition_point(|(part, _)| !matches!(part, Part::Unit(..)));
        if start < end {
            let ranks: FxHashMap<_, _> =
                lock(&self.needs).iter().enumerate().rev().map(|(rank, need)| (need.func(), rank)).collect();
            let rank = |part: &Part| if let Part::Threaded(func) = part { ranks.get(func) } else { None };
            ordered[start..end].sort_by_cached_key(|(part, _)| rank(part));
        }
        ordered
    }

    fn write(&self, path: &Path, module: &ModuleCode, outline: &[u8], records: &Records) -> io::Result<()> {
        let (info, limit) = (&module.source().info, module.settings().cache_size_limit);
        let most_files =
            module.engine().config().cache.as_ref().map_or(u64::MAX, |cache| cache.file_count_soft_limit());
        let dir = PrivateDir::open_or_create(path)?;
        let contents = lock(&self.image).take();
        // The entry is of use without an image.
        if let Some((identity, contents)) = self.identity.zip(contents)
            && image::update(&dir, identity, &contents).unwrap_or(false)
        {
            directory::trim(&dir, limit, most_files)?;
        }
        let file = dir.open_file(&directory::file_name(self.key), true).ok();
        // The lock ends with the file. Nothing waits for it, because its holder may be stopped.
        let is_alone = file.as_ref().is_some_and(|file| file.try_lock().is_ok());
        let unchanged =
            self.stored.as_ref().filter(|stored| file.as_ref().is_some_and(|file| stored.is_still_in(file)));
        let reopen = |file: &File| Archive::open(Medium::File { file: file.try_clone().ok()?, start: 0 }, self.key);
        let reopened = file.as_ref().filter(|_| unchanged.is_none()).and_then(reopen);
        let has_outline = |current: &&Archive| current.read(Part::Outline).is_some_and(|theirs| *theirs == *outline);
        let current = unchanged.or(reopened.as_ref().filter(has_outline));

        let mut identities = current.map(|current| current.index.summary.identities.clone()).unwrap_or_default();
        let new_identity = self.identity.filter(|identity| !identities.contains(identity));
        identities.extend(new_identity);
        identities.drain(..identities.len().saturating_sub(MAX_IDENTITIES));

        let summary = Summary { identities, code_changes_tables: info.may_change_tables() };
        let is_sound = !self.stored.as_ref().is_some_and(Archive::has_shown_damage);
        if let Some((current, file)) = current.zip(file.as_ref()).filter(|_| is_sound) {
            let if_new = |(&part, record): (&Part, &Unsaved)| {
                let bytes = record.bytes();
                (!current.index.span(part).is_some_and(|old| old.holds(&bytes))).then_some((part, bytes.len() as u64))
            };
            let news: Vec<_> = self.in_file_order(records).into_iter().filter_map(if_new).collect();
            if news.is_empty() && new_identity.is_none() {
                return file.set_modified(SystemTime::now());
            }
            let useful: u64 = current.index.records().map(|(_, span)| span.len).sum();
            let added: u64 = news.iter().map(|(_, bytes)| bytes).sum();
            if is_alone && current.len <= 2 * useful + SLACK_BYTES && current.len + added <= limit {
                let mut writer = Writer::new(file, current.len);
                let added = news.into_iter().map(|(part, _)| Ok((part, writer.add(&records[&part].bytes())?)));
                let added = added.collect::<io::Result<Vec<_>>>()?;
                let len = writer
                    .commit(self.key, &Index::encode(&summary, added.into_iter().chain(current.index.records())))?;
                let step = (limit / TRIM_STEPS).max(1);
                return if len / step == current.len / step {
                    Ok(())
                } else {
                    directory::trim(&dir, limit, most_files)
                };
            }
        }

        directory::replace(&dir, self.key, |file| {
            let (mut writer, mut spans) = (Writer::new(file, 0), BTreeMap::new());
            spans.insert(Part::Outline, writer.add(outline)?);
            for (&part, record) in self.in_file_order(records) {
                spans.insert(part, writer.add(&record.bytes())?);
            }
            if let Some(current) = current {
                let mut kept = Vec::from_iter(current.index.records());
                kept.sort_by_key(|(_, span)| span.offset);
                for (part, _) in kept {
                    // Reading leaves out what is damaged.
                    if let Some(bytes) = (!spans.contains_key(&part)).then(|| current.read(part)).flatten() {
                        spans.insert(part, writer.add(&bytes)?);
                    }
                }
            }
            let len = writer.commit(self.key, &Index::encode(&summary, spans.into_iter()))?;
            if len > limit { Err(io::Error::other("the entry is larger than the size limit")) } else { Ok(()) }
        })?;
        directory::trim(&dir, limit, most_files)
    }

    /// Threaded code is several times the size of its module, so it is kept only once the module has come back.
    pub(in crate::tiering) fn translate(&self, module: &ModuleCode, func: FuncIndex) -> ThreadedCode {
        if self.stored.is_none() || !self.is_saved() || module.settings().tier == Tier::Compiler {
            return ThreadedCode::new(module, func);
        }
        let (code, image) = ThreadedCode::with_image(module, func);
        lock(&self.unsaved).insert(Part::Threaded(func), Unsaved::Encoded(image));
        code
    }

    /// Takes what has been compiled by now, and waits for nothing that is being compiled.
    pub(in crate::tiering) fn save(&self, module: &ModuleCode) -> Result<()> {
        let Some(path) = &self.directory else { return Ok(()) };
        module.source().finish_validation()?;
        let failed = || format!("cannot write to the cache in `{}`", path.display());
        if module.source().has_changed() {
            let removed = PrivateDir::open(path).and_then(|it| it.remove(&directory::file_name(self.key)));
            return removed.with_context(failed);
        }
        let mut records = std::mem::take(&mut *lock(&self.unsaved));
        let mut order = Vec::new();
        for (func, record) in profiles::worth_saving(module, self.stored.is_some()) {
            let cut_off = record.cut_off.filter(|it| cut_off::is_turn(it.runs.wrapping_add(1)));
            order.extend(cut_off.map(|it| Need::Compile(UnitKey { func, osr: it.osr })));
            records.insert(Part::Profile(func), Unsaved::Encoded(encode(&record)));
        }
        let has_compile = !order.is_empty();
        order.extend_from_slice(&lock(&self.needs));
        if has_compile || order.len() >= MIN_EXPECTED_NEEDS {
            records.insert(Part::Order, Unsaved::Encoded(encode(&order)));
        }
        let outline = self.outline(module.source());
        let outcome = self.write(path, module, outline, &records);
        if outcome.is_err() {
            // The code waits for another try, unless newer has come.
            records.retain(|part, _| !matches!(part, Part::Profile(_)));
            let mut unsaved = lock(&self.unsaved);
            records.append(&mut unsaved);
            *unsaved = records;
        }
        outcome.with_context(failed)
    }
}
