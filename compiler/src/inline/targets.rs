//! The functions that a call is likely to reach, by its profile or by what its import has been bound to.

use super::ProfiledFunction;
use crate::bytecode::{Callee, Pc};
use crate::limits::{CONSERVATIVE_GENERATION, DOMINANT_TARGET_SHARE, GENERIC_GENERATION, MIN_BRANCH_SAMPLES};
use crate::module::{FuncId, FuncIndex};
use crate::profile::CallShape;
use crate::request::Request;
use smallvec::SmallVec;

/// The targets that a call tests for, most likely first, each with its share of the site's calls.
#[derive(Debug, Default)]
pub struct Dispatch {
    /// Those of the caller's instance.
    pub targets: SmallVec<[(FuncIndex, f32); 4]>,
    pub foreign: SmallVec<[(FuncId, f32); 2]>,
    /// Whether any other target leaves the unit. If not, it gets a real call.
    pub is_closed: bool,
}

impl ProfiledFunction<'_> {
    /// A direct callee is an import.
    pub fn dispatch(&self, request: &Request<'_>, pc: Pc, callee: Callee) -> Dispatch {
        let (module, bets) = (self.module, request.bets);
        let bindings = callee.direct().map(|func| request.functions.bindings(FuncId { func, ..self.id }));
        let Some(profile) = bindings.as_ref().or(self.profile.call(pc)) else { return Dispatch::default() };
        let ty = match callee {
            Callee::Direct(func) => module.funcs[func].ty,
            Callee::Table { ty, .. } | Callee::Reference { ty, .. } => ty,
        };
        let least_share = match profile.shape() {
            CallShape::Monomorphic if bets.monomorphic_calls => 0.0,
            CallShape::Polymorphic if bets.polymorphic_calls => 0.0,
            CallShape::Megamorphic if bets.megamorphic_calls => DOMINANT_TARGET_SHARE,
            _ => return Dispatch::default(),
        };
        let share_of = |count: u32| Some(f64::from(count) / profile.total() as f64).filter(|&it| it >= least_share);
        let mut dispatch = Dispatch::default();
        // A guard on the function replaces the signature check, so nothing here is taken on trust.
        for &(func, count) in &profile.targets {
            let fits = module.funcs.get(func).is_some_and(|f| f.record.is_some() && module.is_subtype(f.ty, ty));
            if let Some(share) = share_of(count).filter(|_| fits && !module.is_imported(func)) {
                dispatch.targets.push((func, share as f32));
            }
        }
        for &(target, count) in profile.foreign.iter().filter(|_| request.generation < GENERIC_GENERATION) {
            if let Some(share) = share_of(count)
                && let Some(func) = request.functions.resolve(target, self.id.module, ty)
            {
                dispatch.foreign.push((func, share as f32));
            }
        }
        let is_conservative =
            !self.policy.is_cheap_to_recompile || request.generation >= CONSERVATIVE_GENERATION && self.has_failed(pc);
        let is_complete = profile.unrecorded == 0
            && dispatch.targets.len() == profile.targets.len()
            && dispatch.foreign.len() == profile.foreign.len();
        // An instance never changes its imports, so one sample tells all about it.
        let is_trusted = bindings.is_some() || request.trusts(profile.total(), MIN_BRANCH_SAMPLES);
        Dispatch { is_closed: is_complete && !is_conservative && is_trusted, ..dispatch }
    }
}
