//! Places a module's machine code, and keeps its calls pointing at the best code for each function.
//!
//! A call to a function that has no code yet goes to the function's thunk, which leads to the interpreter. When code
//! arrives, the thunk and the calls are redirected to it, so a hot call is a direct one. Code that has been replaced
//! is handed to the module's [`Retirements`], which free it once no instance can reach it.

use super::ModuleCode;
use crate::exec::{self, ForeignModule, SideTables, Unit, Watch};
use crate::interpreter;
use crate::sys::{self, CodeBlock, CodeSpace, Link};
use crate::vm::{Engine, ModuleSource, RetiredCode, Retirements, lock};
use rustc_hash::FxHashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use wager_compiler::abi::{CODE_ALIGNMENT, callee_by_index};
use wager_compiler::artifact::{Relocation, Stub, Symbol, UnitKey};
use wager_compiler::header_offset;
use wager_compiler::module::FuncIndex;

#[derive(Default)]
struct Callee {
    code: Option<usize>,
    /// Whether the code has no exits, and so will never be replaced.
    is_final: bool,
    thunk: Option<CodeBlock>,
    /// The calls to redirect, each as its unit and its offset there.
    calls: Vec<(Weak<Unit>, u32)>,
    /// Whether a call has failed to be redirected. It may lead to any older code, so none of that can be freed.
    has_stale_call: bool,
}

impl Callee {
    /// A call that cannot be redirected goes on to the older code or the thunk, which is slower but still right.
    fn redirect_calls(&mut self, space: &CodeSpace, code: usize) {
        if let Some(thunk) = &self.thunk {
            self.has_stale_call |= thunk.redirect_thunk(code).is_err();
        }
        self.calls.retain(|(caller, offset)| {
            let Some(caller) = caller.upgrade() else { return false };
            self.has_stale_call |= caller.block.redirect(*offset, code).is_err();
            true
        });
        // Until then, a thread may still go the old way. If that led to the interpreter, no harm comes of it.
        if self.code.replace(code).is_some() {
            self.has_stale_call |= space.finish_redirects().is_err();
        }
    }
}

/// A unit as the compiler or the cache gives it.
pub(super) struct UnlinkedCode<'a> {
    pub code: &'a [u8],
    pub relocations: &'a [Relocation],
    pub tables: SideTables,
    pub watch: Watch,
    pub is_baseline: bool,
    pub foreign: Box<[ForeignModule]>,
}

fn stub_address(stub: Stub) -> usize {
    let [copy, fill] = sys::c_library();
    match stub {
        Stub::Entry => interpreter::entry_stub::<ModuleCode>(),
        Stub::Deopt => interpreter::deopt_stub::<ModuleCode>(),
        Stub::Builtin => exec::builtin_stub(),
        Stub::Copy => copy,
        Stub::Fill => fill,
    }
}

fn new_space() -> io::Result<CodeSpace> {
    CodeSpace::new(&Stub::ALL.map(stub_address), CODE_ALIGNMENT as usize)
}

/// Owns a module's machine code. It takes no code space until there is some.
pub(crate) struct Linker {
    placement: Mutex<Option<Placement>>,
    /// Apart from the units, which are hotter and so should lie close together.
    quick_space: OnceLock<CodeSpace>,
    pub(super) retirements: Retirements,
    keeps_replaced_code: AtomicBool,
}

impl Linker {
    pub(super) fn new(keeps_replaced_code: bool) -> Self {
        Self {
            placement: Mutex::default(),
            quick_space: OnceLock::new(),
            retirements: Retirements::default(),
            keeps_replaced_code: keeps_replaced_code.into(),
        }
    }

    /// Places a unit. If it is for a function's start, the module's calls to that function lead to it from now on.
    pub(super) fn link(
        &self,
        source: &Arc<ModuleSource>,
        key: UnitKey,
        generation: u32,
        code: UnlinkedCode<'_>,
    ) -> io::Result<Arc<Unit>> {
        match &mut *lock(&self.placement) {
            Some(placement) => placement,
            vacant => vacant.insert(Placement::new()?),
        }
        .link(source, key, generation, code)
    }

    pub(super) fn quick_space(&self) -> io::Result<CodeSpace> {
        let space = self.quick_space.get().cloned().map_or_else(new_space, Ok)?;
        Ok(self.quick_space.get_or_init(|| space).clone())
    }

    /// Gives up a unit whose successor has been linked and put into service.
    pub(super) fn retire(&self, unit: Arc<Unit>, engine: &Engine) {
        unit.retired_by.get_or_init(|| engine.clone());
        unit.watch.retire();
        if let Some(placement) = &mut *lock(&self.placement) {
            // Calls to final code are not listed. It is replaced only if two threads have compiled it at once.
            let has_stale_call = !unit.artifact.has_exits
                || placement.callees.get(&unit.key.func).is_some_and(|callee| callee.has_stale_call);
            if !has_stale_call && !self.keeps_replaced_code.load(Relaxed) {
                placement.units.remove(&unit.start);
            }
        }
        self.retirements.add(RetiredCode { func: unit.key.func, start: unit.start, _owner: unit });
    }

    /// For a profiler, to which an address must always mean the same code.
    pub fn keep_replaced_code(&self) {
        self.keeps_replaced_code.store(true, Relaxed);
    }

    /// The units that are in service or kept, by their address.
    pub fn units(&self) -> Vec<Arc<Unit>> {
        let placement = lock(&self.placement);
        let mut units: Vec<_> = placement.iter().flat_map(|placement| placement.units.values().cloned()).collect();
        units.sort_unstable_by_key(|unit| unit.start);
        units
    }
}

struct Placement {
    space: CodeSpace,
    callees: FxHashMap<FuncIndex, Callee>,
    /// By their start.
    units: FxHashMap<usize, Arc<Unit>>,
}

impl Placement {
    fn new() -> io::Result<Self> {
        Ok(Self { space: new_space()?, callees: FxHashMap::default(), units: FxHashMap::default() })
    }

    /// Where a call whose field is `offset` into a unit is to lead, and whether to redirect it later.
    fn call_target(&mut self, func: FuncIndex, offset: u32) -> io::Result<(usize, bool)> {
        let callee = self.callees.entry(func).or_default();
        // Units are aligned, so the offset decides.
        let can_redirect = sys::can_patch_while_running(offset as usize);
        if let Some(code) = callee.code.filter(|_| can_redirect || callee.is_final) {
            return Ok((code, !callee.is_final));
        }
        if let Some(thunk) = &callee.thunk {
            return Ok((thunk.start(), can_redirect));
        }
        let stub = self.space.stub(Stub::Entry as usize);
        let thunk = self.space.add_thunk(header_offset!(callee), callee_by_index(func), stub)?;
        if let Some(code) = callee.code {
            _ = thunk.redirect_thunk(code);
        }
        Ok((callee.thunk.insert(thunk).start(), can_redirect))
    }

    fn link(
        &mut self,
        source: &Arc<ModuleSource>,
        key: UnitKey,
        generation: u32,
        UnlinkedCode { code, relocations, tables: artifact, watch, is_baseline, foreign }: UnlinkedCode<'_>,
    ) -> io::Result<Arc<Unit>> {
        let mut links = Vec::with_capacity(relocations.len());
        let mut to_redirect = Vec::new();
        for relocation in relocations {
            let target = match relocation.symbol {
                Symbol::Start => None,
                Symbol::Stub(stub) => Some(self.space.stub(stub as usize)),
                Symbol::Func(func) => {
                    let (target, redirect) = self.call_target(func, relocation.offset)?;
                    to_redirect.extend(redirect.then_some((func, relocation.offset)));
                    Some(target)
                }
            };
            links.push(Link { field: relocation.offset, target });
        }
        let block = self.space.add(code.len(), &links)?;
        let start = block.start();
        let unit = Arc::new(Unit {
            watch,
            key,
            source: source.clone(),
            foreign,
            artifact,
            block,
            start,
            bytes: code.len(),
            generation,
            is_baseline,
            ticks_at_install: 0.into(),
            has_deoptimized: false.into(),
            retired_by: OnceLock::new(),
        });
        unit.block.write(Arc::as_ptr(&unit) as usize, code, &links)?;
        self.units.insert(start, unit.clone());
        for (func, offset) in to_redirect {
            self.callees.entry(func).or_default().calls.push((Arc::downgrade(&unit), offset));
        }
        if key.osr.is_none() {
            let callee = self.callees.entry(key.func).or_default();
            callee.is_final = !unit.artifact.has_exits;
            callee.redirect_calls(&self.space, start);
        }
        Ok(unit)
    }
}

/// The code that was linked for this unit, with nothing in it that depends on its place.
pub(super) fn unlinked_code(unit: &Unit, relocations: &[Relocation]) -> Vec<u8> {
    unit.block.read(relocations.iter().map(|relocation| relocation.offset))
}
