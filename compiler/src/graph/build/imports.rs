//! Bets on the values of immutable imported globals.
//!
//! Position-independent code adds one to every static address and every function pointer. An instance never changes
//! it, so one guard at the unit's entry makes it a constant throughout, and with it the globals that are derived from it.

use super::{Builder, Built};
use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Instr, Pc};
use crate::deopt::ExitReason;
use crate::limits::{GENERIC_GENERATION, MAX_IMPORTED_CONSTANTS, MIN_IMPORTED_CONSTANT_USES};
use crate::module::{ConstOp, GlobalIndex, Kind, ModuleInfo};

/// The bits of an immutable integer global, given those of some imported ones, ascending.
pub(super) fn global_bits(module: &ModuleInfo, imports: &[(GlobalIndex, u64)], global: GlobalIndex) -> Option<u64> {
    let import = |global| Some(imports[imports.binary_search_by_key(&global, |&(it, _)| it).ok()?].1);
    match global.as_u32().checked_sub(module.imported.globals) {
        Some(defined) => module.global_initializers.get(defined as usize)?.evaluate(import),
        None => import(global),
    }
}

impl Builder<'_, '_> {
    /// `resume` is the first instruction of the unit that has an effect.
    pub(super) fn bet_on_imports(&mut self, resume: Pc) -> Built {
        let request = self.request;
        let may_bet = request.bets.values && request.generation < GENERIC_GENERATION;
        if request.imported_constants.is_empty() || !may_bet || self.body.function.has_failed(resume) {
            return Ok(());
        }
        // A region is entered seldom, and gains most from knowing addresses.
        let least =
            if request.region.is_some() { 0.0 } else { MIN_IMPORTED_CONSTANT_USES * self.body.function.calls() };
        let mut chosen: Vec<_> = request.imported_constants.iter().copied().zip(self.uses_of_imports()).collect();
        chosen.retain(|&(_, uses)| uses >= least);
        chosen.sort_by(|a, b| b.1.total_cmp(&a.1));
        chosen.truncate(MAX_IMPORTED_CONSTANTS);
        let Some(state) = (if chosen.is_empty() { None } else { self.frame_state(resume)? }) else { return Ok(()) };
        for ((global, bits), _) in chosen {
            let Some(offset) = request.layout.global_copy(self.module, global) else { continue };
            let kind = self.module.kind(self.module.globals[global].content_type);
            let value = self.instance_field(offset, kind);
            let is_same =
                self.binary_with(if kind == Kind::I32 { BinaryOp::I32Eq } else { BinaryOp::I64Eq }, value, bits);
            self.guard(is_same, self.bet(ExitReason::ValueChanged, resume), state);
            self.imported_constants.push((global, bits));
        }
        self.imported_constants.sort_unstable();
        Ok(())
    }

    /// How often the unit is expected to have read each of the request's constants, or a global derived from it.
    fn uses_of_imports(&mut self) -> Vec<f32> {
        let (module, constants) = (self.module, self.request.imported_constants);
        let root = self.body.function.clone();
        let average = root.average_count();
        let inlined = self.plan.decisions.iter().filter(|call| call.refusal.is_none() && !call.callee.is_foreign());
        let inlined = inlined.map(|call| (self.functions.get(call.callee), call.heat * average));
        let mut uses = vec![0.0; constants.len()];
        for (function, calls) in inlined.chain([(root.clone(), root.calls())]) {
            for (pc, instr) in function.code.iter() {
                let Instr::GlobalGet { global, .. } = *instr else { continue };
                let read = match global.as_u32().checked_sub(module.imported.globals) {
                    _ if module.globals[global].mutable => continue,
                    Some(defined) => &module.global_initializers[defined as usize].0[..],
                    None => &[ConstOp::GlobalGet(global)],
                };
                for &op in read {
                    if let ConstOp::GlobalGet(import) = op
                        && let Ok(index) = constants.binary_search_by_key(&import, |&(it, _)| it)
                    {
                        uses[index] += function.count(pc) * calls / function.calls();
                    }
                }
            }
        }
        uses
    }

    /// The bits of an immutable global, if the entry's guards have fixed them.
    pub(super) fn known_global(&self, global: GlobalIndex, kind: Kind) -> Option<u64> {
        let may_be_known = !self.imported_constants.is_empty() && !self.is_foreign();
        (may_be_known && matches!(kind, Kind::I32 | Kind::I64))
            .then(|| global_bits(self.module, &self.imported_constants, global))?
    }
}
