//! Branches, by their profile: an edge that never ran becomes an exit, and a dominant case is tested first.

use super::*;
use crate::deopt::ExitReason;

impl Builder<'_, '_> {
    /// Whether to leave out an edge from this instruction that has not run, although the others have, this many times.
    fn prunes(&self, destination: Pc, samples: u64) -> bool {
        let Body { function, pc, .. } = &self.body;
        let has_enough_samples =
            function.policy.samples_to_prune.is_some_and(|least| self.request.trusts(samples, least));
        (has_enough_samples || samples > 0 && function.is_pruned(destination)) && !function.has_failed(*pc)
    }

    /// The bet and the state of an exit in place of such an edge.
    fn pruning(&mut self) -> Built<Option<(Bet, StateId)>> {
        let bet = self.bet(ExitReason::UnseenBranch, self.body.pc);
        Ok(self.frame_state(bet.site)?.map(|state| (bet, state)))
    }

    /// Whether the code at `pc` is smaller than an exit.
    fn ends_at_once(&self, pc: Pc) -> bool {
        let mut rest = self.code().instrs[pc.as_u32() as usize..].iter().take(MAX_SKIPPED_LABELS);
        matches!(
            rest.find(|instr| !matches!(instr, Instr::Label(_) | Instr::LoopEnd(_))),
            Some(Instr::Trap(_) | Instr::Return(_))
        )
    }

    pub(super) fn landing(&mut self) -> Built {
        let function = &self.body.function;
        if function.count(self.body.pc) == 0.0
            && self.prunes(self.body.pc, function.profile.calls().into())
            && let Some((bet, state)) = self.pruning()?
        {
            self.end(Terminator::Exit(bet, state));
        }
        Ok(())
    }

    pub(super) fn branch(
        &mut self,
        Condition { op, a, b, negated }: Condition,
        target: Label,
        hint: Option<bool>,
    ) -> Built {
        let pc = self.body.pc;
        self.stress_guard(pc)?;
        let (a, b) = (self.get(a, op.input()), self.get(b, op.input()));
        let result = self.binary(op, a, b);
        let is_taken = self.binary_with(if negated { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, result, 0);
        if let Some(bits) = self.graph.bits(is_taken) {
            return if bits != 0 { self.jump(target) } else { Ok(()) };
        }
        let (taken, not_taken) = self.body.function.profile.branch(pc);
        let unseen = if taken == 0 { self.code().labels[target] } else { pc.next() };
        let samples = u64::from(taken) + u64::from(not_taken);
        if (taken == 0 || not_taken == 0)
            && !self.ends_at_once(unseen)
            && !self.is_first_exit(unseen)
            && self.prunes(unseen, samples)
            && let Some((bet, state)) = self.pruning()?
        {
            let as_seen = self.binary_with(if taken == 0 { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, is_taken, 0);
            self.guard(as_seen, bet, state);
            return if taken == 0 { Ok(()) } else { self.jump(target) };
        }
        let share = match hint {
            _ if samples > 0 => (taken as f32 + UNSEEN_EDGE_RUNS) / (samples as f32 + 2.0 * UNSEEN_EDGE_RUNS),
            Some(likely) => [1.0 - MAX_EDGE_SHARE, MAX_EDGE_SHARE][usize::from(likely)],
            None if self.code().labels[target] <= pc => ASSUMED_BACKWARD_SHARE,
            None => ASSUMED_FORWARD_SHARE,
        };
        let block = self.fork(is_taken, share);
        self.aside(block, |this| this.jump(target))
    }

    /// Whether `destination` lies outside a loop that the function's first call is still in. That it has not been
    /// reached says nothing of later calls. A unit for the running loop itself does leave it out.
    fn is_first_exit(&self, destination: Pc) -> bool {
        let function = &self.body.function;
        let code = self.code();
        let is_left = |id: LoopId| code.loops[id].end <= destination && function.count(code.header(id)) < 2.0;
        let is_running_here = self.request.key.osr.is_some() && self.outer_bodies.is_empty();
        !is_running_here && self.innermost_loop().is_some_and(is_left)
    }

    pub(super) fn switch(&mut self, index: Operand, labels: &[Label]) -> Built {
        self.stress_guard(self.body.pc)?;
        let (index, default) = (self.get(index, Kind::I32), labels.len() - 1);
        if let Some(bits) = self.graph.bits(index) {
            return self.jump(labels[default.min(bits as usize)]);
        }
        self.steps += labels.len();
        let mut counts: Vec<u64> = match self.body.function.profile.switch(self.body.pc) {
            Some(counts) => counts.iter().map(|&count| count.into()).collect(),
            None => vec![0; labels.len()],
        };
        let samples: u64 = counts.iter().sum();
        let mut remaining = samples;
        for _ in 0..MAX_TESTED_CASES {
            let Some(case) = (0..default).max_by_key(|&case| counts[case]) else { break };
            let share = counts[case] as f64 / remaining as f64;
            if !self.request.bets.branches
                || !self.request.trusts(remaining, MIN_BRANCH_SAMPLES)
                || share < DOMINANT_CASE_SHARE
            {
                break;
            }
            let is_case = self.binary_with(BinaryOp::I32Eq, index, case as u64);
            let block = self.fork(is_case, (share as f32).min(MAX_EDGE_SHARE));
            self.aside(block, |this| this.jump(labels[case]))?;
            remaining -= std::mem::take(&mut counts[case]);
        }

        let mut runs: FxHashMap<Label, u64> = FxHashMap::default();
        labels.iter().zip(&counts).for_each(|(&label, count)| *runs.entry(label).or_default() += count);
        let is_pruned =
            |this: &Self, label: Label| runs[&label] == 0 && this.prunes(this.code().labels[label], samples);
        let pruning = if labels.iter().any(|&label| is_pruned(self, label)) { self.pruning()? } else { None };
        let (frequency, mut targets, mut positions) = (self.frequency(), Vec::new(), FxHashMap::default());
        let mut cases = Vec::with_capacity(labels.len());
        for &label in labels {
            let destination = Some(label).filter(|&label| pruning.is_none() || !is_pruned(self, label));
            cases.push(*positions.entry(destination).or_insert_with(|| {
                let share =
                    if remaining == 0 { 1.0 / runs.len() as f32 } else { runs[&label] as f32 / remaining as f32 };
                targets.push((self.graph.new_block(frequency * share), destination));
                targets.len() as u32 - 1
            }));
        }
        self.end(match targets[..] {
            [(only, _)] => Terminator::Jump(only, Values::new()),
            _ => Terminator::Switch { index, targets: targets.iter().map(|&(block, _)| block).collect(), cases },
        });
        for (block, destination) in targets {
            self.block = Some(block);
            match (destination, pruning) {
                (Some(label), _) => self.jump(label)?,
                (None, Some((bet, state))) => self.end(Terminator::Exit(bet, state)),
                (None, None) => unreachable!("only pruning leaves a case without its label"),
            }
        }
        Ok(())
    }
}
