//! Tells from a handler's address what its instruction does and which operands it has, so that threaded code can be read.
//!
//! The table is made by asking the encoder for the handler of each form. Two forms have one handler only where the
//! linker has found their code to be the same, and then either describes it.

use super::access::{load_handlers, store_handler};
use super::control::{BranchHandler, UNROLLED_ARGUMENTS, call_handler, return_handler};
use super::numeric::{BinaryHandlers, UnaryHandlers, move_handlers, select_handlers};
use super::{Input, Producer, with_source};
use crate::interpreter::machine::call::{self, ByRecord, Defined};
use crate::interpreter::machine::dispatch::{Handler, handler_of};
use crate::interpreter::machine::operand::{Immediate, InAccumulator, InSlot};
use crate::interpreter::machine::place::{AnyMemory, FirstMemory, ImportedGlobal, InContext, Place};
use crate::interpreter::steps::control::{Fuel, Jump, LoopHeader, Poll, Switch};
use crate::interpreter::steps::numeric::ObserveScalar;
use crate::interpreter::steps::object::Resolve;
use rustc_hash::FxHashMap;
use wager_compiler::bytecode::ops::{BinaryOp, UnaryOp};
use wager_compiler::bytecode::{Access, Slot};
use wager_compiler::module::Kind;

/// Where an operand is.
#[derive(Clone, Copy)]
pub(in crate::interpreter) enum Mode {
    Slot,
    Accumulator,
    Immediate,
}

#[derive(Clone, Copy)]
pub(in crate::interpreter) enum PlaceForm {
    FirstMemory(Mode),
    AnyMemory,
    InContext,
    ImportedGlobal,
}

/// The instructions that quick code can stand in for. Those with a profile are listed only as they are when profiled.
#[derive(Clone, Copy)]
pub(in crate::interpreter) enum Form {
    Move(Kind, Mode),
    Select([Mode; 3]),
    Unary(UnaryOp, Mode),
    Binary(BinaryOp, Mode, Mode),
    Load(PlaceForm, Access),
    Store(PlaceForm, Access, Mode),
    Observe(Kind),
    Enter,
    LoopHeader,
    Fuel,
    Poll {
        can_resume: bool,
    },
    Jump,
    Branch {
        op: BinaryOp,
        a: Mode,
        b: Mode,
        negated: bool,
    },
    Switch(Mode),
    Resolve(Mode),
    /// Without a count of arguments, one of its words has that.
    Call {
        is_defined: bool,
        is_tail: bool,
        arguments: Option<u8>,
    },
    Return(Option<(Kind, Mode)>),
}

/// For each handler, its form, and whether a result also goes to a slot.
pub(in crate::interpreter) struct Forms(FxHashMap<usize, (Form, bool)>);

const MODES: [Mode; 3] = [Mode::Slot, Mode::Accumulator, Mode::Immediate];
const SCALARS: [Kind; 4] = [Kind::I32, Kind::I64, Kind::F32, Kind::F64];

/// More than there are.
const CAPACITY: usize = 1792;

impl From<Mode> for Input {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Slot => Self::Slot(Slot::NONE),
            Mode::Accumulator => Self::Accumulator,
            Mode::Immediate => Self::Immediate(0, Kind::I64),
        }
    }
}

impl Forms {
    pub fn new() -> Self {
        let mut forms = Self(FxHashMap::with_capacity_and_hasher(CAPACITY, Default::default()));
        forms.add_numeric();
        forms.add_control();
        for mode in MODES {
            with_source!(Input::from(mode), A => forms.add_accesses::<FirstMemory<A>>(PlaceForm::FirstMemory(mode)));
        }
        forms.add_accesses::<AnyMemory>(PlaceForm::AnyMemory);
        forms.add_accesses::<InContext>(PlaceForm::InContext);
        forms.add_accesses::<ImportedGlobal>(PlaceForm::ImportedGlobal);
        forms
    }

    #[inline]
    pub fn of(&self, handler: u64) -> Option<(Form, bool)> {
        self.0.get(&(handler as usize)).copied()
    }

    fn add(&mut self, handler: Handler, form: Form) {
        self.0.insert(handler as usize, (form, false));
    }

    fn add_producer(&mut self, Producer { to_slot, to_accumulator }: Producer, form: Form) {
        self.0.insert(to_slot as usize, (form, true));
        self.add(to_accumulator, form);
    }

    fn add_numeric(&mut self) {
        use Mode::{Accumulator as A, Immediate as I, Slot as S};
        for (kind, mode) in SCALARS.into_iter().flat_map(|kind| MODES.map(|mode| (kind, mode))) {
            self.add_producer(move_handlers(kind, mode.into()), Form::Move(kind, mode));
            self.add(return_handler(kind, mode.into()), Form::Return(Some((kind, mode))));
        }
        for modes in (0..27).map(|index| [index / 9, index / 3 % 3, index % 3].map(|digit| MODES[digit])) {
            self.add_producer(select_handlers(modes.map(Input::from)), Form::Select(modes));
        }
        for (op, a) in UnaryOp::ALL.iter().flat_map(|&op| [(op, S), (op, A)]) {
            self.add_producer(op.visit(UnaryHandlers(a.into())), Form::Unary(op, a));
        }
        for &op in BinaryOp::ALL {
            let pairs = [(S, S), (S, I), (A, S), (A, I), (S, A), (I, S), (I, A)];
            for &(a, b) in &pairs[..if op.swapped().is_some() { 4 } else { 7 }] {
                self.add_producer(op.visit(BinaryHandlers(a.into(), b.into())), Form::Binary(op, a, b));
                if op.is_comparison() || op == BinaryOp::I32And {
                    for negated in [false, op.negated().is_none()] {
                        let handler = op.visit(BranchHandler { inputs: (a.into(), b.into()), negated, profiled: true });
                        self.add(handler, Form::Branch { op, a, b, negated });
                    }
                }
            }
        }
        self.add(handler_of::<ObserveScalar<1>>(), Form::Observe(Kind::I32));
        self.add(handler_of::<ObserveScalar<2>>(), Form::Observe(Kind::I64));
    }

    fn add_accesses<P: Place>(&mut self, place: PlaceForm) {
        let plain = [Access::unsigned(Kind::I32, 1), Access::unsigned(Kind::I32, 2)];
        for access in plain.into_iter().chain(SCALARS.map(Access::whole)) {
            self.add_producer(load_handlers::<P>(access), Form::Load(place, access));
            for mode in MODES {
                let handler = with_source!(Input::from(mode), V => store_handler::<P, V>(access));
                self.add(handler, Form::Store(place, access, mode));
            }
        }
        for (kind, bytes) in [(Kind::I32, 1), (Kind::I32, 2), (Kind::I64, 1), (Kind::I64, 2), (Kind::I64, 4)] {
            let access = Access::signed(kind, bytes);
            self.add_producer(load_handlers::<P>(access), Form::Load(place, access));
        }
    }

    fn add_control(&mut self) {
        self.add(handler_of::<call::Enter<true>>(), Form::Enter);
        self.add(handler_of::<LoopHeader<true>>(), Form::LoopHeader);
        self.add(handler_of::<Fuel>(), Form::Fuel);
        self.add(handler_of::<Poll<true>>(), Form::Poll { can_resume: true });
        self.add(handler_of::<Poll<false>>(), Form::Poll { can_resume: false });
        self.add(handler_of::<Jump>(), Form::Jump);
        self.add(handler_of::<call::Return<0>>(), Form::Return(None));
        for mode in MODES {
            self.add(with_source!(Input::from(mode), A => handler_of::<Switch<A, true>>()), Form::Switch(mode));
            self.add(with_source!(Input::from(mode), A => handler_of::<Resolve<A>>()), Form::Resolve(mode));
        }
        for (is_tail, count) in (0..=UNROLLED_ARGUMENTS + 1).map(|count| (false, count)).chain([(true, 0)]) {
            let arguments = (!is_tail && count <= UNROLLED_ARGUMENTS).then_some(count as u8);
            self.add(call_handler::<Defined>(is_tail, count), Form::Call { is_defined: true, is_tail, arguments });
            self.add(
                call_handler::<ByRecord<true>>(is_tail, count),
                Form::Call { is_defined: false, is_tail, arguments },
            );
        }
    }
}
