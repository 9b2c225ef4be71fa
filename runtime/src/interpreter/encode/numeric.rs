//! Encodes arithmetic, moves and value profiles.

use super::{Encoder, Input, Producer, producer, with_source};
use crate::interpreter::code::CellKind;
use crate::interpreter::machine::dispatch::{Handler, handler_of};
use crate::interpreter::machine::operand::{Immediate, InAccumulator, InSlot};
use crate::interpreter::steps::numeric as steps;
use wager_compiler::bytecode::ops::{
    Binary, BinaryOp, BinaryVisitor, Unary, UnaryOp, UnaryVisitor, Vector, VectorOp, VectorVisitor,
};
use wager_compiler::bytecode::{Operand, Slot};
use wager_compiler::module::{GlobalIndex, Kind};
use wager_compiler::profile::ValueCell;

/// Evaluates `$body` with `$name` as the number type that holds a scalar kind.
macro_rules! with_number {
    ($kind:expr, $name:ident => $body:expr) => {
        match $kind {
            Kind::I32 | Kind::Gc => with_source!(@as u32, $name => $body),
            Kind::F32 => with_source!(@as f32, $name => $body),
            Kind::F64 => with_source!(@as f64, $name => $body),
            Kind::I64 | Kind::Func | Kind::V128 => with_source!(@as u64, $name => $body),
        }
    };
}
pub(super) use with_number;

pub(super) fn move_handlers(kind: Kind, src: Input) -> Producer {
    with_number!(kind, N => with_source!(src, A => producer!(D => steps::Move<N, A, D>)))
}

pub(super) fn select_handlers([condition, a, b]: [Input; 3]) -> Producer {
    with_source!(condition, C => with_source!(a, A => with_source!(b, B => producer!(D => steps::Select<C, A, B, D>))))
}

pub(super) struct UnaryHandlers(pub Input);

impl UnaryVisitor for UnaryHandlers {
    type Output = Producer;
    fn visit<Row: Unary>(self) -> Producer {
        match self.0 {
            Input::Slot(_) => producer!(D => steps::Unary<Row, InSlot, D>),
            _ => producer!(D => steps::Unary<Row, InAccumulator, D>),
        }
    }
}

/// Operands as [`Encoder::input_pair`] leaves them.
pub(super) struct BinaryHandlers(pub Input, pub Input);

impl BinaryVisitor for BinaryHandlers {
    type Output = Producer;
    fn visit<Row: Binary>(self) -> Producer {
        use Input::{Accumulator as A, Immediate as I, Slot as S};
        match (self.0, self.1) {
            (S(_), S(_)) => producer!(D => steps::Binary<Row, InSlot, InSlot, D>),
            (S(_), I(..)) => producer!(D => steps::Binary<Row, InSlot, Immediate, D>),
            (A, S(_)) => producer!(D => steps::Binary<Row, InAccumulator, InSlot, D>),
            (A, I(..)) => producer!(D => steps::Binary<Row, InAccumulator, Immediate, D>),
            // Testing a constant here keeps the handlers that are never used from being generated.
            others if const { Row::OP.swapped().is_none() } => match others {
                (S(_), _) => producer!(D => steps::Binary<Row, InSlot, InAccumulator, D>),
                (_, S(_)) => producer!(D => steps::Binary<Row, Immediate, InSlot, D>),
                _ => producer!(D => steps::Binary<Row, Immediate, InAccumulator, D>),
            },
            _ => unreachable!("the operands were swapped"),
        }
    }
}

struct VectorHandler;

impl VectorVisitor for VectorHandler {
    type Output = Handler;
    fn visit<Row: Vector>(self) -> Handler {
        if const { matches!(Row::OP.output(), Kind::V128) } {
            handler_of::<steps::Vector<Row>>()
        } else {
            handler_of::<steps::VectorToScalar<Row>>()
        }
    }
}

impl Encoder<'_> {
    /// The two operands are never both constants or both the accumulator. If the operator can swap them, the first is
    /// no constant and the second not the accumulator.
    #[inline]
    pub(super) fn input_pair(&mut self, op: BinaryOp, a: Operand, b: Operand) -> (BinaryOp, Input, Input) {
        let kind = op.input();
        let (a, b) = match (a, b) {
            (Operand::Const(a), Operand::Const(b)) => (self.accumulate(a, kind), Input::Immediate(b, kind)),
            (Operand::Slot(a), Operand::Slot(b)) if a == b => (self.input(Operand::Slot(a), kind), Input::Slot(b)),
            _ => (self.input(a, kind), self.input(b, kind)),
        };
        match (a, b, op.swapped()) {
            (Input::Immediate(..), _, Some(swapped)) | (_, Input::Accumulator, Some(swapped)) => (swapped, b, a),
            _ => (op, a, b),
        }
    }

    #[inline]
    pub(super) fn binary(&mut self, dst: Slot, op: BinaryOp, a: Operand, b: Operand) {
        let (op, a, b) = self.input_pair(op, a, b);
        self.produce(op.visit(BinaryHandlers(a, b)), dst, op.output(), |this| {
            this.operand(a);
            this.operand(b);
        });
    }

    /// For an instruction that reads a slot or the accumulator.
    pub(super) fn variable_input(&mut self, operand: Operand, kind: Kind) -> Input {
        if let Operand::Const(bits) = operand { self.accumulate(bits, kind) } else { self.input(operand, kind) }
    }

    pub(super) fn unary(&mut self, dst: Slot, op: UnaryOp, a: Operand) {
        // Slots are zero-extended, so this one is no work at all.
        if op == UnaryOp::I64ExtendI32U && a == Operand::Last(dst) {
            return;
        }
        let a = self.variable_input(a, op.input());
        self.produce(op.visit(UnaryHandlers(a)), dst, op.output(), |this| this.operand(a));
    }

    pub(super) fn copy(&mut self, dst: Slot, src: Operand, kind: Kind) {
        match (kind, src) {
            (Kind::V128, Operand::Const(bits)) => self.vector_const(dst, bits.into()),
            (Kind::V128, Operand::Slot(src) | Operand::Last(src)) => {
                self.begin::<steps::VectorMove>();
                self.slot(src);
                self.result_slot(dst, kind);
            }
            _ => {
                let src = self.input(src, kind);
                self.produce(move_handlers(kind, src), dst, kind, |this| this.operand(src));
            }
        }
    }

    pub(super) fn select(&mut self, dst: Slot, kind: Kind, condition: Operand, [a, b]: [Operand; 2]) {
        if kind == Kind::V128 {
            let a = self.in_slot(a, 0);
            let b = self.in_slot(b, 2);
            let condition = self.input(condition, Kind::I32);
            self.begin_with(with_source!(condition, C => handler_of::<steps::VectorSelect<C>>()));
            self.operand(condition);
            self.slot(a);
            self.slot(b);
            return self.result_slot(dst, kind);
        }
        // Every scalar is selected as the 64 bits of its slot.
        let inputs = [self.input(condition, Kind::I32), self.input(a, Kind::I64), self.input(b, Kind::I64)];
        self.produce(select_handlers(inputs), dst, Kind::I64, |this| {
            inputs.into_iter().for_each(|input| this.operand(input))
        });
        if kind.is_float_or_vector() {
            self.forget_accumulators();
        }
    }

    pub(super) fn forget_accumulators(&mut self) {
        self.accumulators = [None; 3];
        self.elidable = None;
    }

    pub(super) fn vector(&mut self, dst: Slot, op: VectorOp, lane: u8, args: [Slot; 3]) {
        self.begin_with(op.visit(VectorHandler));
        self.word(lane.into());
        args[..op.inputs().len()].iter().for_each(|&arg| self.slot(arg));
        self.result_slot(dst, op.output());
    }

    pub(super) fn shuffle(&mut self, dst: Slot, a: Slot, b: Slot, lanes: [u8; 16]) {
        self.begin::<steps::Shuffle>();
        self.slot(a);
        self.slot(b);
        self.quad_word(u128::from_le_bytes(lanes));
        self.result_slot(dst, Kind::V128);
    }

    pub(super) fn observe(&mut self, slot: Slot, kind: Kind) {
        self.begin_with(match kind {
            Kind::I32 | Kind::F32 => handler_of::<steps::ObserveScalar<1>>(),
            Kind::I64 | Kind::F64 => handler_of::<steps::ObserveScalar<2>>(),
            Kind::V128 => handler_of::<steps::ObserveVector>(),
            Kind::Func => handler_of::<steps::ObserveFunc>(),
            Kind::Gc => handler_of::<steps::ObserveGc>(),
        });
        self.slot(slot);
        if kind == Kind::Gc {
            self.field(self.source.layout.global(GlobalIndex::from_u32(0)));
            self.word(self.source.info.object_globals.start);
            self.word(self.source.info.object_globals.end);
        }
        match kind {
            Kind::I64 | Kind::F64 => self.cell::<ValueCell<2>>(CellKind::Value64),
            Kind::V128 => self.cell::<ValueCell<4>>(CellKind::Value128),
            Kind::Func => self.cell::<ValueCell<1>>(CellKind::Function),
            _ => self.cell::<ValueCell<1>>(CellKind::Value32),
        }
    }
}
