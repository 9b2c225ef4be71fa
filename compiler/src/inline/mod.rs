//! Decides, before the graph is built, which targets each call tests for and which of them it inlines.
//!
//! Candidates are taken best first, by frequency over size, until the unit's budget is spent. Inlining one adds its own
//! calls as candidates. Every refusal has a name.

mod function;
mod policy;

pub use function::{ProfiledFunction, ProfiledFunctions, counts};

use crate::artifact::{InlineDecision, Refusal};
use crate::bytecode::{Callee, Instr, Pc};
use crate::limits::{
    BASE_INLINED, CALLEE_PER_HEAT, CONSERVATIVE_GENERATION, DOMINANT_TARGET_SHARE, MAX_BYTES_PER_INSTRUCTION,
    MAX_CALLEE, MAX_INLINE_DEPTH, MAX_INLINED, MAX_RECURSIVE_INLINES, MIN_BRANCH_SAMPLES, TINY_CALLEE,
};
use crate::module::FuncIndex;
use crate::profile::CallShape;
use crate::request::Request;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BinaryHeap;

/// A copy of a function's body in the unit: the index of the decision that made it, or none for the unit's own.
pub type BodyId = Option<u32>;

/// The targets that an indirect call tests for, most likely first.
#[derive(Debug, Default)]
pub struct Dispatch {
    /// Each with its share of the site's calls.
    pub targets: SmallVec<[(FuncIndex, f32); 4]>,
    /// Whether any other target leaves the unit. If not, it gets a real call.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Plan {
    pub decisions: Vec<InlineDecision>,
    inlined: FxHashMap<(BodyId, Pc, FuncIndex), u32>,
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
        let root = functions.get(request.key.func);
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
    pub fn body_for(&self, caller: BodyId, pc: Pc, callee: FuncIndex) -> Option<u32> {
        self.inlined.get(&(caller, pc, callee)).copied()
    }
}

impl Planner<'_, '_> {
    /// `scale` turns the function's counts into heat: a site's runs for each run of the unit's average instruction.
    fn add_calls_of(&mut self, caller: &ProfiledFunction<'_>, parent: BodyId, scale: f32) {
        let module = self.request.module;
        for (pc, instr) in caller.code.iter().filter(|&(pc, _)| caller.count(pc) > 0.0) {
            let Instr::Call { call, .. } = *instr else { continue };
            let targets = match caller.code.calls[call].callee {
                Callee::Direct(func) if module.is_imported(func) => continue,
                Callee::Direct(func) => smallvec::smallvec![(func, 1.0)],
                callee => caller.dispatch(self.request, pc, callee).targets,
            };
            for (callee, share) in targets {
                let heat = caller.count(pc) * share * scale;
                let offset = caller.code.offsets[pc];
                // A body's bytes rank it well enough, and cost nothing to look up.
                let score = heat / (module.funcs[callee].body.len() as f32 + 20.0);
                self.queue.push((score.to_bits(), self.candidates.len()));
                let decision = InlineDecision { parent, caller: caller.func, offset, callee, heat, refusal: None };
                self.candidates.push(Candidate { decision, pc });
            }
        }
    }

    fn decide(&mut self, index: usize, budget: &mut u32) {
        let Candidate { decision, pc } = self.candidates[index];
        let refusal = self.spend(&decision, budget).err();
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
        let callers = bodies.map(|body| decisions[body as usize].callee).chain([self.request.key.func]);
        let refuse_if = |condition: bool, refusal| if condition { Err(refusal) } else { Ok(()) };
        refuse_if(!self.request.functions.may_inline(callee), Refusal::Excluded)?;
        refuse_if(callers.clone().count() > MAX_INLINE_DEPTH, Refusal::TooDeep)?;
        refuse_if(callers.filter(|&caller| caller == callee).count() > MAX_RECURSIVE_INLINES, Refusal::Recursive)?;

        let earned = ((f64::from(heat) * CALLEE_PER_HEAT) as u32).clamp(TINY_CALLEE, MAX_CALLEE);
        let bytes = self.request.module.funcs[callee].body.len();
        let size = match bytes / MAX_BYTES_PER_INSTRUCTION {
            at_least if at_least > earned as usize => at_least as u32,
            _ => self.functions.get(callee).size(),
        };
        refuse_if(size > MAX_CALLEE, Refusal::TooLarge)?;
        refuse_if(size > earned, Refusal::TooCold)?;
        *budget = budget.checked_sub(size).ok_or(Refusal::OverBudget)?;
        Ok(())
    }
}

impl ProfiledFunction<'_> {
    pub fn dispatch(&self, request: &Request<'_>, pc: Pc, callee: Callee) -> Dispatch {
        let (Some(profile), Callee::Table { ty, .. } | Callee::Reference { ty, .. }) = (self.profile.call(pc), callee)
        else {
            return Dispatch::default();
        };
        let Request { module, bets, .. } = *request;
        let least_share = match profile.shape() {
            CallShape::Monomorphic if bets.monomorphic_calls => 0.0,
            CallShape::Polymorphic if bets.polymorphic_calls => 0.0,
            CallShape::Megamorphic if bets.megamorphic_calls => DOMINANT_TARGET_SHARE,
            _ => return Dispatch::default(),
        };
        let mut targets = SmallVec::new();
        for &(func, count) in &profile.targets {
            let share = f64::from(count) / profile.total() as f64;
            // A guard on the function replaces the signature check, so nothing here is taken on trust.
            let can_be_target =
                module.funcs.get(func).is_some_and(|f| f.record.is_some() && module.is_subtype(f.ty, ty));
            if share >= least_share && can_be_target && !module.is_imported(func) {
                targets.push((func, share as f32));
            }
        }
        let is_conservative =
            !self.policy.is_cheap_to_recompile || request.generation >= CONSERVATIVE_GENERATION && self.has_failed(pc);
        let is_complete = profile.unrecorded == 0 && targets.len() == profile.targets.len();
        Dispatch {
            is_closed: is_complete && !is_conservative && request.trusts(profile.total(), MIN_BRANCH_SAMPLES),
            targets,
        }
    }
}
