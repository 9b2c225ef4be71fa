//! Encodes jumps, counters, calls and returns.

use super::numeric::with_number;
use super::{Encoder, Input, with_source};
use crate::interpreter::Counter;
use crate::interpreter::code::CellKind;
use crate::interpreter::machine::call::{self, ANY_COUNT, ByRecord, Defined};
use crate::interpreter::machine::dispatch::{Handler, handler_of};
use crate::interpreter::machine::operand::{Immediate, InAccumulator, InSlot};
use crate::interpreter::steps::control::{
    Branch, CountRun, Fuel, FuelPerUnit, Jump, LoopHeader, Poll, Require, Switch,
};
use crate::interpreter::steps::object::Resolve;
use wager_compiler::abi::{BINDING_RECORD, TrapCode};
use wager_compiler::bytecode::ops::{Binary, BinaryOp, BinaryVisitor};
use wager_compiler::bytecode::{Call, Callee, Condition, Instr, Label, LoopId, Operand, Slot};
use wager_compiler::module::Kind;
use wager_compiler::profile::{CallCell, Count};

/// Calls with up to this many argument slots have a handler for their count.
pub(super) const UNROLLED_ARGUMENTS: usize = 6;

/// Operands as [`Encoder::input_pair`] leaves them for an operator that can swap.
pub(super) struct BranchHandler {
    pub inputs: (Input, Input),
    pub negated: bool,
    pub profiled: bool,
}

impl BranchHandler {
    fn pick<Row: Binary, const NEGATED: bool, const PROFILED: bool>(self) -> Handler {
        match self.inputs {
            (Input::Slot(_), Input::Slot(_)) => handler_of::<Branch<Row, InSlot, InSlot, NEGATED, PROFILED>>(),
            (Input::Slot(_), _) => handler_of::<Branch<Row, InSlot, Immediate, NEGATED, PROFILED>>(),
            (_, Input::Slot(_)) => handler_of::<Branch<Row, InAccumulator, InSlot, NEGATED, PROFILED>>(),
            _ => handler_of::<Branch<Row, InAccumulator, Immediate, NEGATED, PROFILED>>(),
        }
    }
}

impl BinaryVisitor for BranchHandler {
    type Output = Handler;
    fn visit<Row: Binary>(self) -> Handler {
        // Testing constants here keeps the handlers that are never used from being generated.
        if const { !Row::OP.is_comparison() && !matches!(Row::OP, BinaryOp::I32And) } {
            unreachable!("a condition is a comparison or a test of bits")
        } else if const { Row::OP.negated().is_none() } && self.negated {
            if self.profiled { self.pick::<Row, true, true>() } else { self.pick::<Row, true, false>() }
        } else if self.profiled {
            self.pick::<Row, false, true>()
        } else {
            self.pick::<Row, false, false>()
        }
    }
}

pub(super) fn return_handler(kind: Kind, value: Input) -> Handler {
    with_number!(kind, N => with_source!(value, A => handler_of::<call::ReturnOne<N, A>>()))
}

pub(super) fn call_handler<T: call::Callee>(is_tail: bool, arguments: usize) -> Handler {
    match arguments {
        _ if is_tail => handler_of::<call::TailCall<T>>(),
        0 => handler_of::<call::Call<T, 0>>(),
        1 => handler_of::<call::Call<T, 1>>(),
        2 => handler_of::<call::Call<T, 2>>(),
        3 => handler_of::<call::Call<T, 3>>(),
        4 => handler_of::<call::Call<T, 4>>(),
        5 => handler_of::<call::Call<T, 5>>(),
        UNROLLED_ARGUMENTS => handler_of::<call::Call<T, UNROLLED_ARGUMENTS>>(),
        _ => handler_of::<call::Call<T, ANY_COUNT>>(),
    }
}

/// Ticks that a call costs besides its body. Its caller is often compiled, so this includes crossing between tiers.
const CALL_TICKS: u32 = 40;

impl Encoder<'_> {
    #[inline]
    pub(super) fn control(&mut self, instr: &Instr) -> bool {
        match *instr {
            Instr::Enter => self.enter(),
            Instr::Label(_) => self.forget_accumulators(),
            Instr::Loop(id) if self.code.loops[id].repeats => self.loop_header(id),
            Instr::Landing if self.profiling.branches => {
                self.begin::<CountRun>();
                self.cell::<Count>(CellKind::Count);
            }
            Instr::Loop(_) | Instr::LoopEnd(_) | Instr::Landing => {}
            Instr::Fuel(cost) => {
                self.begin::<Fuel>();
                self.word(cost);
            }
            Instr::FuelPerUnit { count, per_unit, .. } => {
                let count = self.in_slot(count, 0);
                self.begin::<FuelPerUnit>();
                self.slot(count);
                self.word(per_unit);
            }
            Instr::Poll { site, .. } if site.can_resume() => {
                self.begin::<Poll<true>>();
                // A collection would not update a reference in one.
                self.accumulators = [None; 3];
            }
            Instr::Poll { .. } => self.begin::<Poll<false>>(),
            Instr::Jump(target) => {
                self.begin::<Jump>();
                self.target(target);
            }
            Instr::Branch { condition, target, .. } => self.branch(condition, target),
            Instr::Switch { index, targets } => self.switch(index, targets.of(&self.code.switch_targets)),
            Instr::Return(values) => self.return_values(self.code.operands(values)),
            Instr::Call { dst, call, .. } => self.call(dst, &self.code.calls[call]),
            Instr::Trap(trap) => self.require(Operand::Const(0), trap),
            Instr::Require { value, trap, .. } => self.require(value, trap),
            _ => return false,
        }
        true
    }

    fn target(&mut self, label: Label) {
        self.out.jumps.push((self.out.words.len() as u32, label));
        self.word(0);
    }

    /// A run is taken to execute half of the instructions that it could.
    fn counter(&mut self, instructions: u32, overhead: u32) {
        self.cell::<Counter>(CellKind::Counter);
        let first = self.out.words.len() - size_of::<Counter>() / 4;
        self.out.words[first + std::mem::offset_of!(Counter, weight) / 4] =
            (instructions / 2).min(Counter::MAX_ESTIMATE) + overhead;
    }

    fn enter(&mut self) {
        let profiled = self.profiling.counters;
        self.begin_with(if profiled { handler_of::<call::Enter<true>>() } else { handler_of::<call::Enter<false>>() });
        for boundary in [self.code.param_slots, self.code.local_slots, self.code.frame_slots] {
            self.slot(Slot::from_u32(boundary));
        }
        if profiled {
            self.counter(self.code.instrs.len() as u32, CALL_TICKS);
        }
    }

    fn loop_header(&mut self, id: LoopId) {
        if !self.profiling.counters {
            return self.begin::<LoopHeader<false>>();
        }
        self.begin::<LoopHeader<true>>();
        self.word(id.as_u32());
        self.counter(self.code.loops[id].end.as_u32() - self.pc.as_u32(), 2);
    }

    fn branch(&mut self, Condition { op, a, b, negated }: Condition, target: Label) {
        let (op, a, b) = self.input_pair(op, a, b);
        self.begin_with(op.visit(BranchHandler { inputs: (a, b), negated, profiled: self.profiling.branches }));
        self.operand(a);
        self.operand(b);
        self.target(target);
        if self.profiling.branches {
            self.cell::<[Count; 2]>(CellKind::Branch);
        }
    }

    fn switch(&mut self, index: Operand, targets: &[Label]) {
        let index = self.input(index, Kind::I32);
        let profiled = self.profiling.branches;
        self.begin_with(with_source!(index, A => {
            if profiled { handler_of::<Switch<A, true>>() } else { handler_of::<Switch<A, false>>() }
        }));
        self.operand(index);
        self.word(targets.len() as u32 - 1);
        if profiled {
            self.cell::<()>(CellKind::Switch { entries: targets.len() as u32 });
        }
        for &target in targets {
            self.target(target);
            self.out.words.extend(profiled.then_some(0));
        }
    }

    pub(super) fn require(&mut self, value: Operand, trap: TrapCode) {
        let value = self.input(value, Kind::I64);
        self.begin_with(with_source!(value, A => handler_of::<Require<A>>()));
        self.operand(value);
        self.word(trap as u32);
    }

    fn return_values(&mut self, values: &[(Operand, Kind)]) {
        match *values {
            [] => self.begin::<call::Return<0>>(),
            [(value, kind)] if kind != Kind::V128 => {
                let value = self.input(value, kind);
                self.begin_with(return_handler(kind, value));
                self.operand(value);
            }
            _ => {
                let values = self.arguments(values);
                self.begin::<call::Return<ANY_COUNT>>();
                self.word(values.len() as u32);
                self.argument_words(&values);
            }
        }
    }

    /// Puts the record of a callee that the module does not name and define in the accumulator.
    fn resolve(&mut self, callee: Callee) {
        // The first slots of the callee's frame may hold arguments by now, but its header is still free.
        let unused = Slot::from_u32(self.code.frame_slots);
        match callee {
            Callee::Direct(func) => self.func_record(unused, func),
            Callee::Reference { reference, .. } => self.copy(unused, reference, Kind::Func),
            Callee::Table { table, ty, index } => {
                let index = self.input(index, Kind::I64);
                self.begin_with(with_source!(index, A => handler_of::<Resolve<A>>()));
                self.operand(index);
                self.field(self.source.layout.table(table) + BINDING_RECORD);
                self.field(self.source.layout.type_id(ty));
                self.word(self.source.info.types[ty].depth);
            }
        }
    }

    fn call(&mut self, dst: Slot, &Call { callee, args, is_tail, .. }: &Call) {
        let module = &self.source.info;
        let args = self.arguments(self.code.operands(args));
        if let Some(defined) = callee.direct().and_then(|func| func.as_u32().checked_sub(module.imported.funcs)) {
            self.begin_with(call_handler::<Defined>(is_tail, args.len()));
            self.out.callees.push(self.out.words.len() as u32);
            self.double_word(std::ptr::from_ref(&self.functions[defined as usize]) as u64);
        } else if self.profiling.calls && callee.direct().is_none() {
            self.resolve(callee);
            self.begin_with(call_handler::<ByRecord<true>>(is_tail, args.len()));
            self.cell::<CallCell>(CellKind::Call);
        } else {
            self.resolve(callee);
            self.begin_with(call_handler::<ByRecord<false>>(is_tail, args.len()));
        }
        let distance = self.out.words.len();
        self.word(self.frame_distance());
        if is_tail || args.len() > UNROLLED_ARGUMENTS {
            self.word(args.len() as u32);
        }
        self.argument_words(&args);
        self.forget_accumulators();
        if !is_tail {
            if self.out.words.len() % 2 == 1 {
                self.out.words[distance] |= call::PADDING_BYTES;
                self.word(0);
            }
            self.slot(dst);
            self.word(self.frame_distance());
            if matches!(*callee.signature(module).results, [kind] if !kind.is_float_or_vector()) {
                self.accumulators[0] = Some(dst);
            }
        }
    }
}
