//! Decides, before the graph is built, which targets each call tests for and which of them it inlines.
//!
//! Candidates are taken best first, by frequency over size, until the unit's budget is spent. Inlining one adds its own
//! calls as candidates. Every refusal has a name.

mod foreign;
mod function;
mod policy;
mod targets;

pub use function::{ProfiledFunction, ProfiledFunctions, counts};
pub use targets::Dispatch;

use crate::artifact::{InlineDecision, Refusal};
use crate::bytecode::{Callee, Instr, Pc};
use crate::limits::{
    BASE_INLINED, CALLEE_PER_HEAT, MAX_BYTES_PER_INSTRUCTION, MAX_CALLEE, MAX_INLINE_DEPTH, MAX_INLINED,
    MAX_RECURSIVE_INLINES, TINY_CALLEE,
};
use crate::module::FuncId;
use crate::request::Request;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use std::collections::BinaryHeap;

/// A copy of a function's body in the unit: the index of the decision that made it, or none for the unit's own.
pub type BodyId = Option<u32>;

#[derive(Default)]
pub struct Plan {
    pub decisions: Vec<InlineDecision>,
    inlined: FxHashMap<(BodyId, Pc, FuncId), u32>,
    /// The calls into other instances that would be inlined, if the code were not to be stored.
    deferred: FxHashSet<(BodyId, Pc)>,
}

struct Candidate {
    decision: InlineDecision,
    pc: Pc,
}

struct Planner<'a, 'r> {
    request: &'a Request<'r>,
    functions: &'a mut ProfiledFunctions<'r>,
    candidates: Vec<Candidate>,
    /// By score. The bits of a positive float order as it does.
    queue: BinaryHeap<(u32, usize)>,
    plan: Plan,
}

impl Plan {
    pub fn new<'r>(request: &Request<'r>, functions: &mut ProfiledFunctions<'r>) -> Self {
        if !request.may_grow || !request.has_profiles {
            return Self::default();
        }
        let root = functions.root();
        let mut planner =
            Planner { request, functions, candidates: Vec::new(), queue: BinaryHeap::new(), plan: Self::default() };
        planner.add_calls_of(&root, None, 1.0 / root.average_count());
        let mut budget = (BASE_INLINED + root.size()).min(MAX_INLINED);
        while let Some((_, index)) = planner.queue.pop() {
            planner.decide(index, &mut budget);
        }
        planner.plan
    }

    /// The body that stands in for this call, if it is inlined.
    pub fn body_for(&self, caller: BodyId, pc: Pc, callee: FuncId) -> Option<u32> {
        self.inlined.get(&(caller, pc, callee)).copied()
    }

    pub fn defers(&self, caller: BodyId, pc: Pc) -> bool {
        self.deferred.contains(&(caller, pc))
    }

    pub fn defers_any(&self) -> bool {
        !self.deferred.is_empty()
    }
}

impl Planner<'_, '_> {
    /// `scale` turns the function's counts into heat: a site's runs for each run of the unit's average instruction.
    fn add_calls_of(&mut self, caller: &ProfiledFunction<'_>, parent: BodyId, scale: f32) {
        for (pc, instr) in caller.code.iter().filter(|&(pc, _)| caller.count(pc) > 0.0) {
            let Instr::Call { call, .. } = *instr else { continue };
            let beside_caller = |func| FuncId { func, ..caller.id };
            let targets: SmallVec<[_; 4]> = match caller.code.calls[call].callee {
                Callee::Direct(func) if !caller.module.is_imported(func) => smallvec![(beside_caller(func), 1.0)],
                callee => {
                    let Dispatch { targets, foreign, .. } = caller.dispatch(self.request, pc, callee);
                    targets.into_iter().map(|(func, share)| (beside_caller(func), share)).chain(foreign).collect()
                }
            };
            for (callee, share) in targets {
                let heat = caller.count(pc) * share * scale;
                let offset = caller.code.offsets[pc];
                // A body's bytes rank it well enough, and cost nothing to look up.
                let score = heat / (self.body_bytes(callee) as f32 + 20.0);
                self.queue.push((score.to_bits(), self.candidates.len()));
                let decision = InlineDecision { parent, caller: caller.id, offset, callee, heat, refusal: None };
                self.candidates.push(Candidate { decision, pc });
            }
        }
    }

    fn body_bytes(&self, func: FuncId) -> usize {
        self.request.functions.module(func.module).0.funcs[func.func].body.len()
    }

    fn decide(&mut self, index: usize, budget: &mut u32) {
        let Candidate { decision, pc } = self.candidates[index];
        let refusal = self.spend(&decision, budget).err();
        if decision.callee.is_foreign() && self.request.is_stored {
            // Each run would have to compile the unit again, which pays only for a small one.
            if refusal.is_none() && self.functions.root().policy.is_cheap_to_recompile {
                self.plan.deferred.insert((decision.parent, pc));
            }
            return;
        }
        let body = self.plan.decisions.len() as u32;
        self.plan.decisions.push(InlineDecision { refusal, ..decision });
        if refusal.is_none() {
            self.plan.inlined.insert((decision.parent, pc, decision.callee), body);
            let callee = self.functions.get(decision.callee);
            self.add_calls_of(&callee, Some(body), decision.heat / callee.calls());
        }
    }

    fn spend(
        &mut self,
        &InlineDecision { parent, callee, heat, .. }: &InlineDecision,
        budget: &mut u32,
    ) -> Result<(), Refusal> {
        let decisions = &self.plan.decisions;
        let bodies = std::iter::successors(parent, |&body| decisions[body as usize].parent);
        let callers = bodies.map(|body| decisions[body as usize].callee).chain([FuncId::own(self.request.key.func)]);
        let refuse_if = |condition: bool, refusal| if condition { Err(refusal) } else { Ok(()) };
        refuse_if(!self.request.functions.may_inline(callee), Refusal::Excluded)?;
        refuse_if(callers.clone().count() > MAX_INLINE_DEPTH, Refusal::TooDeep)?;
        refuse_if(callers.filter(|&caller| caller == callee).count() > MAX_RECURSIVE_INLINES, Refusal::Recursive)?;

        // Stress is to reach the deopts that span instances, which few small callees would lead to.
        let least = if callee.is_foreign() && self.request.trusts_any_profile { MAX_CALLEE } else { TINY_CALLEE };
        let earned = ((f64::from(heat) * CALLEE_PER_HEAT) as u32).clamp(least, MAX_CALLEE);
        let bytes = self.body_bytes(callee);
        let size = match bytes / MAX_BYTES_PER_INSTRUCTION {
            at_least if at_least > earned as usize => at_least as u32,
            _ => self.functions.get(callee).size(),
        };
        refuse_if(size > MAX_CALLEE, Refusal::TooLarge)?;
        refuse_if(size > earned, Refusal::TooCold)?;
        let needs_context = callee.is_foreign() && !self.functions.get(callee).can_run_as_foreign(self.request);
        refuse_if(needs_context, Refusal::NeedsOwnContext)?;
        *budget = budget.checked_sub(size).ok_or(Refusal::OverBudget)?;
        Ok(())
    }
}
