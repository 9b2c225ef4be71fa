//! What a module's imports have been bound to, in all its instances so far.
//!
//! An instance never changes its imports, so this profile is taken at instantiation, and costs a call nothing. Once it
//! has seen the usual bindings, an instantiation only reads it.

use crate::vm::{Extern, Instance, Store, lock};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use wager_compiler::module::{Entity, FuncIndex, GlobalIndex, Kind, ModuleInfo};
use wager_compiler::profile::{CallProfile, ForeignTarget};

/// Where the dynamic linking convention puts a module's data and its functions. Being no secrets, they may go to the cache.
const PLACEMENTS: [&str; 2] = ["__memory_base", "__table_base"];

#[derive(Default)]
pub(super) struct ImportProfile {
    funcs: OnceLock<Box<[Bindings]>>,
    /// The immutable integers that every instance has had the same bits for, ascending.
    constants: OnceLock<Mutex<Vec<Constant>>>,
}

#[derive(Default)]
struct Bindings {
    /// Each is a [`ForeignTarget`], or zero.
    targets: [AtomicU32; 3],
    has_others: AtomicBool,
}

struct Constant {
    /// Among all the imports.
    position: usize,
    global: GlobalIndex,
    bits: u64,
    may_be_stored: bool,
}

impl Bindings {
    fn add(&self, target: Option<ForeignTarget>) {
        let is_kept = target.is_some_and(|ForeignTarget(target)| {
            let take = |slot: &AtomicU32| slot.compare_exchange(0, target, Relaxed, Relaxed).err().unwrap_or(target);
            self.targets.iter().any(|slot| match slot.load(Relaxed) {
                0 => take(slot) == target,
                known => known == target,
            })
        });
        if !is_kept && !self.has_others.load(Relaxed) {
            self.has_others.store(true, Relaxed);
        }
    }
}

impl ImportProfile {
    pub fn add_instance(&self, info: &ModuleInfo, store: &Store, items: &[Extern]) {
        let funcs = self.funcs.get_or_init(|| (0..info.imported.funcs).map(|_| Bindings::default()).collect());
        let bound = items.iter().filter_map(|item| if let &Extern::Func(func) = item { Some(func) } else { None });
        for (bindings, func) in funcs.iter().zip(bound) {
            bindings.add(Instance::defining(store, func).and_then(|(instance, func)| instance.target(func)));
        }
        if info.imported.globals == 0 {
            return;
        }
        let bits_at = |position: usize| match items[position] {
            Extern::Global(global) => Some(*store.get(global.value()) as u64),
            _ => None,
        };
        let constants = self.constants.get_or_init(|| {
            let constants = info.imports.iter().enumerate().filter_map(|(position, import)| {
                let Entity::Global(global) = import.entity else { return None };
                let ty = &info.globals[global];
                let is_integer = matches!(info.kind(ty.content_type), Kind::I32 | Kind::I64);
                let bits = bits_at(position).filter(|_| is_integer && !ty.mutable)?;
                Some(Constant { position, global, bits, may_be_stored: PLACEMENTS.contains(&&*import.name) })
            });
            Mutex::new(constants.collect())
        });
        lock(constants).retain(|constant| bits_at(constant.position) == Some(constant.bits));
    }

    /// Each target counts once.
    pub fn bindings(&self, func: FuncIndex) -> CallProfile {
        let Some(funcs) = self.funcs.get() else { return CallProfile::default() };
        let Bindings { targets, has_others } = &funcs[func.as_u32() as usize];
        let targets = targets.iter().map(|slot| slot.load(Relaxed)).filter(|&target| target != 0);
        CallProfile {
            targets: Vec::new(),
            foreign: targets.map(|target| (ForeignTarget(target), 1)).collect(),
            unrecorded: has_others.load(Relaxed).into(),
        }
    }

    /// With `conceals`, only those that may go to the cache.
    pub fn constants(&self, conceals: bool) -> Vec<(GlobalIndex, u64)> {
        let Some(constants) = self.constants.get() else { return Vec::new() };
        lock(constants).iter().filter(|it| it.may_be_stored || !conceals).map(|it| (it.global, it.bits)).collect()
    }
}
