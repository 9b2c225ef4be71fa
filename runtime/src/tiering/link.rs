//! Places a module's machine code, and keeps its calls pointing at the best code for each function.
//!
//! A call to a function that has no code yet goes to the function's thunk, which leads to the interpreter. When code
//! arrives, the thunk and the calls are redirected to it, so a hot call is a direct one.

use super::side_tables::SideTables;
use super::unit::Unit;
use super::watch::Watch;
use crate::exec::callee_by_index;
use crate::sys::{self, CodeSpace};
use crate::vm::ModuleSource;
use rustc_hash::FxHashMap;
use std::io;
use std::sync::Arc;
use wager_compiler::abi::UNIT_PREFIX_BYTES;
use wager_compiler::artifact::{Relocation, Stub, Symbol, UnitKey};
use wager_compiler::module::FuncIndex;

#[derive(Default)]
struct Callee {
    code: Option<usize>,
    /// Whether the code has no exits, and so will never be replaced.
    is_final: bool,
    thunk: Option<usize>,
    /// The displacements to redirect.
    calls: Vec<usize>,
}

/// A unit as the compiler or the cache gives it.
pub(super) struct UnlinkedCode<'a> {
    pub code: &'a [u8],
    pub relocations: &'a [Relocation],
    pub tables: SideTables,
    pub watch: Watch,
}

pub(super) struct Linker {
    space: CodeSpace,
    callees: FxHashMap<FuncIndex, Callee>,
    units: Vec<Arc<Unit>>,
}

impl Linker {
    pub fn new() -> io::Result<Self> {
        Ok(Self { space: CodeSpace::new()?, callees: FxHashMap::default(), units: Vec::new() })
    }

    /// Where a call whose displacement is `offset` into a unit is to lead, and whether to redirect it later.
    fn call_target(&mut self, func: FuncIndex, offset: u32) -> io::Result<(usize, bool)> {
        let callee = self.callees.entry(func).or_default();
        // Units are aligned, so the offset decides.
        let can_redirect = sys::can_patch_while_running(offset as usize);
        if let Some(code) = callee.code.filter(|_| can_redirect || callee.is_final) {
            return Ok((code, !callee.is_final));
        }
        if let Some(thunk) = callee.thunk {
            return Ok((thunk, can_redirect));
        }
        let stub = self.space.stub(Stub::Entry);
        let thunk = self.space.add(sys::THUNK_BYTES, 0, |address| sys::thunk(address, callee_by_index(func), stub))?;
        callee.thunk = Some(thunk);
        callee.calls.push(thunk + sys::THUNK_JUMP_FIELD);
        callee.code.inspect(|&code| self.space.redirect(thunk + sys::THUNK_JUMP_FIELD, code));
        Ok((thunk, can_redirect))
    }

    pub fn link(
        &mut self,
        source: &Arc<ModuleSource>,
        key: UnitKey,
        generation: u32,
        UnlinkedCode { code, relocations, tables: artifact, watch }: UnlinkedCode<'_>,
    ) -> io::Result<Arc<Unit>> {
        let mut targets = Vec::with_capacity(relocations.len());
        let mut to_redirect = Vec::new();
        for relocation in relocations {
            targets.push(match relocation.symbol {
                Symbol::Start => None,
                Symbol::Stub(stub) => Some(self.space.stub(stub)),
                Symbol::Func(func) => {
                    let (target, redirect) = self.call_target(func, relocation.offset)?;
                    to_redirect.extend(redirect.then_some((func, relocation.offset as usize)));
                    Some(target)
                }
            });
        }
        let (bytes, source) = (code.len(), source.clone());
        let mut unit = None;
        let start = UNIT_PREFIX_BYTES
            + self.space.add(UNIT_PREFIX_BYTES + bytes, UNIT_PREFIX_BYTES, |address| {
                let (start, ticks_at_install, has_deoptimized) = (address + UNIT_PREFIX_BYTES, 0.into(), false.into());
                let unit = unit.insert(Arc::new(Unit {
                    watch,
                    key,
                    source,
                    artifact,
                    start,
                    bytes,
                    generation,
                    ticks_at_install,
                    has_deoptimized,
                }));
                let mut image = [&(Arc::as_ptr(unit) as usize).to_ne_bytes(), code].concat();
                for (relocation, target) in relocations.iter().zip(targets) {
                    let field = UNIT_PREFIX_BYTES + relocation.offset as usize;
                    let value = sys::displacement(address + field, target.unwrap_or(start), relocation.addend);
                    image[field..field + 4].copy_from_slice(&value.to_le_bytes());
                }
                image
            })?;
        let unit = unit.ok_or(io::ErrorKind::OutOfMemory)?;
        unit.register();
        self.units.push(unit.clone());
        for (func, offset) in to_redirect {
            self.callees.entry(func).or_default().calls.push(start + offset);
        }
        if key.osr.is_none() {
            let callee = self.callees.entry(key.func).or_default();
            (callee.code, callee.is_final) = (Some(start), !unit.artifact.has_exits);
            callee.calls.iter().for_each(|&field| self.space.redirect(field, start));
        }
        Ok(unit)
    }

    /// The code that was linked for this unit, with nothing in it that depends on its place.
    pub fn unlinked_code(&self, unit: &Unit, relocations: &[Relocation]) -> Vec<u8> {
        let mut code = self.space.read(unit.start..unit.start + unit.bytes).to_vec();
        relocations.iter().for_each(|relocation| code[relocation.offset as usize..][..4].fill(0));
        code
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        self.units.iter().for_each(|unit| unit.unregister());
    }
}
