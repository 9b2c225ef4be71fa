//! Finds a function's dispatch loop, and where the guest's pc is at that loop's header.
//!
//! The usual way through a hot handler and back to the dispatch is followed on symbols. The pc is whatever makes up the
//! address from which the next opcode is fetched, if the handler has advanced it.

use super::symbolic::{Linear, Walk};
use crate::abi::WASM_PAGE_BYTES;
use crate::bytecode::{Bytecode, Callee, Instr, LoopId, Operand, Pc, Slot};
use crate::limits::{MAX_PC_STEP, MIN_DISPATCH_HANDLERS, MIN_RUN_HANDLERS, PROBED_DISPATCHES, PROBED_HANDLERS};
use crate::module::{GlobalIndex, ModuleInfo};
use crate::profile::{CallShape, FunctionProfile};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Where a 32-bit value is at the loop's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Term {
    Slot(Slot),
    /// In the first memory, at an offset from a slot or from zero.
    Cell {
        base: Option<Slot>,
        offset: u32,
    },
    Global(GlobalIndex),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DispatchLoop {
    pub id: LoopId,
    /// Each with its factor. Their sum is the *key* of a position: its address in the script, but for a constant.
    pub terms: Vec<(Term, u32)>,
}

/// An instruction that may be a dispatch.
struct Candidate {
    pc: Pc,
    id: LoopId,
    index: Operand,
    runs: u64,
    /// Where its hottest cases go on.
    handlers: Vec<Pc>,
}

impl DispatchLoop {
    /// With `trusts_any_profile`, one handler that has run is enough.
    pub fn find(
        module: &ModuleInfo,
        code: &Bytecode,
        profile: &FunctionProfile,
        trusts_any_profile: bool,
    ) -> Option<Self> {
        // A memory that is never empty has an address from which a cell can be read in place of a bad one.
        let (index, _) = module.memories.iter().next().filter(|(_, memory)| !memory.memory64 && memory.initial > 0)?;
        // Regions read neighbouring words at once, and lookaheads copy whole pages.
        if module.page_bytes(index) != WASM_PAGE_BYTES {
            return None;
        }
        let least_run = if trusts_any_profile { 1 } else { MIN_RUN_HANDLERS };
        let mut candidates = candidates(code, profile, least_run);
        candidates.sort_by_key(|candidate| Reverse(candidate.runs));
        candidates.iter().take(PROBED_DISPATCHES).find_map(|candidate| {
            let mut votes = BTreeMap::<_, u32>::new();
            for terms in candidate.handlers.iter().filter_map(|&handler| pc_terms(code, profile, candidate, handler)) {
                *votes.entry(terms).or_default() += 1;
            }
            let (terms, _) = votes.into_iter().max_by_key(|&(_, votes)| votes)?;
            Some(Self { id: candidate.id, terms })
        })
    }

    /// The slot that points to the frame or record in which the interpreter keeps its pc, and so its other registers.
    pub fn register_base(&self) -> Option<Option<Slot>> {
        self.terms.iter().find_map(|&(term, _)| if let Term::Cell { base, .. } = term { Some(base) } else { None })
    }
}

fn candidates(code: &Bytecode, profile: &FunctionProfile, least_run: usize) -> Vec<Candidate> {
    let mut open = Vec::new();
    let mut found = Vec::new();
    if code.loops.is_empty() {
        return found;
    }
    for (pc, instr) in code.iter() {
        match (*instr, open.last().copied()) {
            (Instr::Loop(id), _) if code.loops[id].repeats => open.push(id),
            (Instr::LoopEnd(id), Some(innermost)) if id == innermost => _ = open.pop(),
            (Instr::Switch { index, targets }, Some(id)) => {
                let Some(counts) = profile.switch(pc) else { continue };
                let mut runs = BTreeMap::<Pc, u64>::new();
                for (&label, &count) in targets.of(&code.switch_targets).iter().zip(counts) {
                    *runs.entry(code.labels[label]).or_default() += u64::from(count);
                }
                let mut handlers: Vec<Pc> = runs.keys().copied().filter(|handler| runs[handler] > 0).collect();
                if runs.len() >= MIN_DISPATCH_HANDLERS && handlers.len() >= least_run {
                    handlers.sort_by_key(|handler| Reverse(runs[handler]));
                    handlers.truncate(PROBED_HANDLERS);
                    found.push(Candidate { pc, id, index, runs: runs.values().sum(), handlers });
                }
            }
            (Instr::Call { call, .. }, Some(id)) if !code.calls[call].is_tail => {
                let (Callee::Table { index, .. }, Some(calls)) = (code.calls[call].callee, profile.call(pc)) else {
                    continue;
                };
                if calls.shape() == CallShape::Megamorphic {
                    found.push(Candidate { pc, id, index, runs: calls.total(), handlers: vec![pc.next()] });
                }
            }
            _ => {}
        }
    }
    found
}

/// Follows one dispatch through `handler`, and the next as far as its opcode.
fn pc_terms(code: &Bytecode, profile: &FunctionProfile, dispatch: &Candidate, handler: Pc) -> Option<Vec<(Term, u32)>> {
    let header = code.header(dispatch.id);
    let mut walk = Walk::new(code, profile);
    walk.follow(header, dispatch.pc)?;
    walk.follow(handler, header)?;
    let at_next_header = walk.clone();
    walk.follow(header, dispatch.pc)?;
    let advances = |address: &Linear| {
        let step = address.terms.iter().try_fold(0u32, |sum, &(term, factor)| {
            let later = at_next_header.term(term).filter(|later| later.terms[..] == [(term, 1)])?;
            Some(sum.wrapping_add(later.offset.wrapping_mul(factor)))
        });
        step.is_some_and(|step| (1..=MAX_PC_STEP).contains(&step))
    };
    walk.operand(dispatch.index).sources.into_iter().find(advances).map(|address| address.terms.to_vec())
}
