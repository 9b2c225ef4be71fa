//! A function as one compile sees it: its bytecode, its profile at one moment, and what follows from the two.
//!
//! The interpreter goes on updating a profile during a compile. The planner and the builder must agree on the counts,
//! so both work from the copy that is made here.

use super::policy::{SpeculationPolicy, large_unseen_regions};
use crate::abi::ContextLayout;
use crate::bytecode::{Bytecode, Instr, Label, Liveness, Pc};
use crate::limits::MAX_LIVENESS_BYTES;
use crate::module::{FuncId, FuncIndex, ModuleInfo};
use crate::profile::FunctionProfile;
use crate::request::{CompileError, Functions, Request};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;

pub struct ProfiledFunction<'a> {
    pub id: FuncId,
    pub module: &'a ModuleInfo,
    pub layout: &'a ContextLayout,
    pub code: &'a Bytecode,
    pub profile: FunctionProfile,
    /// How often each instruction has run. Without profiles, once.
    counts: Vec<f32>,
    /// That of the unit, whichever function this is.
    pub policy: SpeculationPolicy,
    /// For each instruction, whether it lies in a cold region that exits replace. Empty if there is none.
    pruned: Vec<bool>,
    liveness: OnceCell<Liveness>,
}

/// The functions that one compile has looked at. Each is read once, when it is first asked for.
pub struct ProfiledFunctions<'a> {
    source: &'a dyn Functions,
    root: FuncIndex,
    has_profiles: bool,
    policy: SpeculationPolicy,
    known: FxHashMap<FuncId, Rc<ProfiledFunction<'a>>>,
}

impl<'a> ProfiledFunctions<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        let mut this = Self {
            source: request.functions,
            root: request.key.func,
            has_profiles: request.has_profiles,
            policy: SpeculationPolicy::default(),
            known: FxHashMap::default(),
        };
        let root = this
            .read(FuncId::own(request.key.func), |profile, counts| SpeculationPolicy::new(request, profile, counts));
        this.policy = root.policy;
        this
    }

    /// The unit's own function.
    pub fn root(&mut self) -> Rc<ProfiledFunction<'a>> {
        self.get(FuncId::own(self.root))
    }

    pub fn get(&mut self, func: FuncId) -> Rc<ProfiledFunction<'a>> {
        let policy = self.policy;
        self.known.get(&func).cloned().unwrap_or_else(|| self.read(func, |_, _| policy))
    }

    fn read(
        &mut self,
        func: FuncId,
        policy: impl FnOnce(&FunctionProfile, &[f32]) -> SpeculationPolicy,
    ) -> Rc<ProfiledFunction<'a>> {
        let (module, layout) = self.source.module(func.module);
        let code = self.source.bytecode(func);
        let profile = self.source.profile(func);
        let counts = if self.has_profiles { counts(code, &profile) } else { vec![1.0; code.instrs.len()] };
        let policy = policy(&profile, &counts);
        let pruned =
            if policy.prunes_regions && counts[0] > 0.0 { large_unseen_regions(code, &counts) } else { Vec::new() };
        let function = Rc::new(ProfiledFunction {
            id: func,
            module,
            layout,
            code,
            profile,
            counts,
            policy,
            pruned,
            liveness: OnceCell::new(),
        });
        self.known.insert(func, function.clone());
        function
    }
}

pub(super) fn is_code(instr: &Instr) -> bool {
    !matches!(instr, Instr::Label(_) | Instr::LoopEnd(_) | Instr::Observe { .. } | Instr::Copy { .. })
}

/// Branches and loops are counted; everything else runs as often as what leads to it.
pub fn counts(code: &Bytecode, profile: &FunctionProfile) -> Vec<f32> {
    let mut incoming = SecondaryMap::<Label, f32>::new();
    let mut current = 0.0;
    let count = |(pc, instr): (Pc, &Instr)| {
        match *instr {
            Instr::Label(label) => current += incoming[label],
            Instr::Enter | Instr::Landing => current = profile.count(pc) as f32,
            Instr::Loop(id) if code.loops[id].repeats => current = profile.count(pc) as f32,
            _ => {}
        }
        let runs = current;
        match *instr {
            Instr::Jump(target) => incoming[target] += current,
            Instr::Branch { target, .. } => {
                let (taken, not_taken) = profile.branch(pc);
                incoming[target] += taken as f32;
                current = not_taken as f32;
            }
            Instr::Switch { targets, .. } => {
                let cases = targets.of(&code.switch_targets).iter().zip(profile.switch(pc).unwrap_or_default());
                cases.for_each(|(&target, &count)| incoming[target] += count as f32);
            }
            _ => {}
        }
        if code.ends_flow(instr) {
            current = 0.0;
        }
        runs
    };
    code.iter().map(count).collect()
}

impl ProfiledFunction<'_> {
    pub fn count(&self, pc: Pc) -> f32 {
        self.counts[pc]
    }

    pub fn calls(&self) -> f32 {
        self.counts[0].max(1.0)
    }

    /// Over the instructions that have run.
    pub fn average_count(&self) -> f32 {
        (self.counts.iter().sum::<f32>() / self.counts.iter().filter(|&&count| count > 0.0).count().max(1) as f32)
            .max(1.0)
    }

    /// How many instructions have run in this range, in all.
    pub fn work(&self, range: std::ops::Range<Pc>) -> f32 {
        self.counts[range.start.as_u32() as usize..range.end.as_u32() as usize].iter().sum()
    }

    /// The instructions that would be compiled.
    pub fn size(&self) -> u32 {
        self.size_of(Pc::from_u32(0)..Pc::from_u32(self.counts.len() as u32))
    }

    pub fn size_of(&self, range: std::ops::Range<Pc>) -> u32 {
        let prunes_all_unseen = self.policy.samples_to_prune.is_some_and(|least| self.counts[0] >= least as f32);
        let is_kept = |&pc: &Pc| self.count(pc) > 0.0 || !prunes_all_unseen && !self.is_pruned(pc);
        let all = (range.start.as_u32()..range.end.as_u32()).map(Pc::from_u32);
        all.filter(|&pc| is_code(&self.code.instrs[pc])).filter(is_kept).count() as u32
    }

    /// Whether the instruction lies in a large region that never ran, and that the unit does without.
    pub fn is_pruned(&self, pc: Pc) -> bool {
        self.pruned.get(pc.as_u32() as usize) == Some(&true)
    }

    pub fn has_failed(&self, pc: Pc) -> bool {
        self.profile.failed_bets.contains(&pc)
    }

    pub fn liveness(&self) -> Result<&Liveness, CompileError> {
        if Liveness::cost(self.code) > MAX_LIVENESS_BYTES {
            return Err(CompileError::OverBudget("too many locals for so many branches"));
        }
        Ok(self.liveness.get_or_init(|| Liveness::new(self.module, self.code)))
    }
}
