//! Guards, their frame states, and the bets on values.

use super::*;
use crate::bytecode::ops::{UnaryOp, VectorOp};
use crate::deopt::{ExitReason, FRAME_CONTEXT, FUEL_TERM};
use crate::header_offset;
use crate::module::FuncIndex;
use crate::profile::{Observed, global_of_object};

impl Builder<'_, '_> {
    fn state_with(&mut self, pc: Pc, live: &SlotSet) -> StateId {
        let Body { function, caller, scope, .. } = &self.body;
        let segment = scope.as_ref().and_then(|visit| Some(visit.region.recording.name_in_exits(visit.current?)));
        let context = self.body.context.map(|context| (FRAME_CONTEXT, context));
        let values: Vec<_> = context.into_iter().chain(live.iter().zip(self.body.values_of(live))).collect();
        self.steps += values.len();
        self.graph.states.push(FrameState { func: function.id, pc, segment, values, caller: caller.state })
    }

    /// The state in which the interpreter would be before `pc`, unless it is too large to save.
    pub(super) fn frame_state(&mut self, pc: Pc) -> Built<Option<StateId>> {
        let live = self.body.function.liveness()?.before(self.module, self.code(), pc);
        let in_callers: usize =
            self.body.caller.state.map_or(0, |state| self.graph.frames(state).map(|frame| frame.values.len()).sum());
        if live.count() + in_callers >= MAX_EXIT_VALUES {
            return Ok(None);
        }
        let state = self.state_with(pc, &live);
        if let Some((base, addend)) = self.fuel.map(|fuel| self.graph.split_offset(fuel.left)) {
            // As two terms, so that the sum need not be worked out for an exit's sake.
            let terms = [base, self.graph.constant(addend, Kind::I64)];
            self.graph.states[state].values.extend(terms.map(|term| (FUEL_TERM, term)));
        }
        Ok(Some(state))
    }

    /// The state of this frame while the current call is under way.
    pub(super) fn calling_state(&mut self) -> Built<StateId> {
        let live = self.body.function.liveness()?.across_call(self.module, self.code(), self.body.pc);
        Ok(self.state_with(self.body.pc, &live))
    }

    pub(super) fn bet(&self, reason: ExitReason, site: Pc) -> Bet {
        let FuncId { module, func } = self.body.function.id;
        Bet { reason, module, func, site }
    }

    pub(super) fn guard(&mut self, condition: Value, bet: Bet, state: StateId) {
        let may_hoist = self.request.region.is_none() && !self.body.function.has_failed(bet.site);
        match self.graph.bits(condition) {
            Some(0) => self.end(Terminator::Exit(bet, state)),
            Some(_) => {}
            None => self.effect(Op::Guard { bet, state, may_hoist }, &[condition]),
        }
    }

    /// Under `--stress deopt`, leaves for `pc` now and then. The context holds a generator, so every run leaves alike.
    pub(super) fn stress_guard(&mut self, pc: Pc) -> Built {
        let Some(state) = (if self.request.stress_deopt { self.frame_state(pc)? } else { None }) else { return Ok(()) };
        let (context, place) = self.context_place(Area::Volatile, Kind::I64, header_offset!(stress_state));
        let old = self.value(Op::Read(place), &[context], Kind::I64);
        let scaled = self.binary_with(BinaryOp::I64Mul, old, 6_364_136_223_846_793_005);
        let new = self.binary_with(BinaryOp::I64Add, scaled, 1_442_695_040_888_963_407);
        self.effect(Op::Write(place), &[context, new]);
        let stays = self.binary_with(BinaryOp::I64GtU, new, u64::MAX / STRESS_DEOPT_PERIOD);
        self.guard(stays, self.bet(ExitReason::Stress, pc), state);
        Ok(())
    }

    /// Replaces the value that the profile at `site` watches by the only one that it has seen.
    pub(super) fn bet_on_value(&mut self, site: Pc, resume: Pc) -> Built {
        let Instr::Observe { slot, kind, origin, gain } = self.code().instrs[site] else { return Ok(()) };
        let (bits, samples) = match self.body.function.profile.value(site) {
            Observed::One { value, samples } => (Some(value), samples),
            Observed::Concealed { samples } if self.request.watches && !self.is_foreign() => (None, samples),
            _ => return Ok(()),
        };
        let (request, value) = (self.request, self.slot(slot));
        let least_samples = match origin {
            // The loop of a unit's own entry is long, or there would be no such unit.
            _ if site != resume => 1,
            Origin::Parameter | Origin::LoopEntry => MIN_ENTRY_SAMPLES,
            _ => MIN_DATA_SAMPLES,
        };
        let pays = match gain {
            Gain::Large => request.generation < GENERIC_GENERATION,
            // The call's own guard does as much, and allows for several targets.
            Gain::Target if origin == Origin::Load && request.bets.monomorphic_calls => false,
            Gain::Branch if matches!(kind, Kind::I32 | Kind::I64) && !self.may_pay_as_flag(bits) => false,
            _ => request.generation < CONSERVATIVE_GENERATION && self.body.function.policy.is_cheap_to_recompile,
        };
        let is_allowed = request.bets.values
            && !self.body.function.has_failed(site)
            && request.trusts(samples.into(), least_samples);
        let is_known = self.graph.nodes[value].op.is_floating() || matches!(self.graph.nodes[value].op, Op::Object(_));
        if !pays || !is_allowed || is_known {
            return Ok(());
        }
        let Some(bits) = bits else { return self.watch(site, value, origin, gain) };
        let (Some(expected), Some(state)) = (self.profiled_constant(bits, kind), self.frame_state(resume)?) else {
            return Ok(());
        };
        let is_same = self.same_bits(value, expected);
        self.guard(is_same, self.bet(ExitReason::ValueChanged, site), state);
        self.set(slot, expected);
        Ok(())
    }

    /// A concealed flag costs a second compile. Pruned branches gain as much without one, but do not unroll a loop.
    fn may_pay_as_flag(&self, bits: Option<u128>) -> bool {
        bits.map_or_else(|| self.has_short_loop(), |bits| bits <= MAX_FLAG_VALUE)
    }

    /// A profile that threads have raced on may hold anything, and only some bits make a reference.
    fn profiled_constant(&mut self, bits: u128, kind: Kind) -> Option<Value> {
        match kind {
            Kind::V128 => Some(self.graph.vector_constant(bits)),
            // Such a profile names a function or a global of the running instance, which only the unit's own can fold.
            Kind::Func | Kind::Gc if bits != 0 && self.is_foreign() => None,
            Kind::Func if bits != 0 => {
                let func = FuncIndex::from_u32(u32::try_from(bits - 1).ok().filter(|&index| index < u32::MAX)?);
                let is_referable = self.module.funcs.get(func)?.record.is_some() && !self.module.is_imported(func);
                is_referable.then(|| self.func_ref(func))
            }
            Kind::Gc if bits != 0 && bits.is_multiple_of(2) => {
                let global = global_of_object(bits).filter(|&global| self.module.constant_object(global).is_some())?;
                Some(self.value(Op::Object(global), &[], Kind::Gc))
            }
            _ => Some(self.graph.constant(bits as u64, kind)),
        }
    }

    /// Floats are compared as integers: 0.0 is not -0.0, and a NaN is itself.
    fn same_bits(&mut self, a: Value, b: Value) -> Value {
        let (as_integer, equals) = match self.graph.kind(a) {
            Kind::I32 | Kind::Gc => (None, BinaryOp::I32Eq),
            Kind::I64 | Kind::Func => (None, BinaryOp::I64Eq),
            Kind::F32 => (Some(UnaryOp::I32ReinterpretF32), BinaryOp::I32Eq),
            Kind::F64 => (Some(UnaryOp::I64ReinterpretF64), BinaryOp::I64Eq),
            Kind::V128 => {
                let difference = self.value(Op::Vector(VectorOp::V128Xor, 0), &[a, b], Kind::V128);
                let differs = self.value(Op::Vector(VectorOp::V128AnyTrue, 0), &[difference], Kind::I32);
                return self.binary_with(BinaryOp::I32Eq, differs, 0);
            }
        };
        let [a, b] =
            [a, b].map(|value| as_integer.map_or(value, |op| self.value(Op::Unary(op), &[value], op.output())));
        self.binary(equals, a, b)
    }
}
