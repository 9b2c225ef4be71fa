//! Structs, arrays and casts, and the bets on exact types.

use super::*;
use crate::abi::{Field, FuncRecord, TypeClass};
use crate::deopt::ExitReason;
use crate::module::TypeIndex;
use crate::profile::Observed;

fn field_place(field: Field, signed: bool) -> Place {
    let area = if field.mutable { Area::Fields(field.offset) } else { Area::Immutable };
    Place {
        area,
        access: Access::of(field.storage, signed),
        offset: field.offset as i32,
        trap: Some(TrapCode::NullReference),
    }
}

impl Builder<'_, '_> {
    pub(super) fn object_access(&mut self, instr: &Instr) -> Built {
        match *instr {
            Instr::New { dst, ty, fields, .. } => {
                let fields = self.operands(fields);
                self.define(dst, Op::New(ty), &fields, Kind::Gc);
            }
            Instr::FieldGet { dst, object, field, signed } => {
                let object = self.get(object, Kind::Gc);
                self.define(dst, Op::FieldGet(field_place(field, signed)), &[object], field.storage.kind());
            }
            Instr::FieldSet { object, field, value } => {
                let args = [self.get(object, Kind::Gc), self.get(value, field.storage.kind())];
                self.effect(Op::FieldSet(field_place(field, false)), &args);
            }
            Instr::ElementGet { dst, array, index, access } => {
                let args = self.checked_element(array, index);
                self.define(dst, Op::ElementGet(access), &args, access.kind);
            }
            Instr::ElementSet { array, index, value, access } => {
                let ([array, index], value) = (self.checked_element(array, index), self.get(value, access.kind));
                self.effect(Op::ElementSet(access), &[array, index, value]);
            }
            Instr::Test { dst, reference, cast } => {
                let passes = self.passes(reference, cast)?;
                self.set(dst, passes);
            }
            Instr::Cast { reference, cast } => {
                let passes = self.passes(reference, cast)?;
                self.require(passes, TrapCode::CastFailure);
            }
            _ => unreachable!("{instr:?} belongs to another family"),
        }
        Ok(())
    }

    fn checked_element(&mut self, array: Operand, index: Operand) -> [Value; 2] {
        let (array, index) = (self.get(array, Kind::Gc), self.get(index, Kind::I32));
        let length = self.value(Op::FieldGet(field_place(ARRAY_LENGTH, false)), &[array], Kind::I32);
        let is_inside = self.binary(BinaryOp::I32LtU, index, length);
        self.require(is_inside, TrapCode::ArrayOutOfBounds);
        [array, index]
    }

    pub(super) fn is_subtype(&mut self, type_id: Value, ty: TypeIndex) -> Value {
        let (defined, expected) = (&self.module.types[ty], self.type_id(ty));
        let found = if defined.declared.is_final {
            type_id
        } else {
            self.value(Op::Ancestor(defined.depth), &[type_id], Kind::I32)
        };
        self.binary(BinaryOp::I32Eq, found, expected)
    }

    /// The type that every object here has had, behind a guard. Failing that, the reference's type as it is read.
    fn type_of(&mut self, reference: Value) -> Built<(Value, bool)> {
        let (request, pc) = (self.request, self.body.pc);
        let actual = self.value(Op::TypeOf, &[reference], Kind::I32);
        let may_bet =
            request.bets.types && request.generation < GENERIC_GENERATION && !self.body.function.has_failed(pc);
        if let Observed::One { value: ty, samples } = self.body.function.profile.exact_type(pc)
            && may_bet
            && request.trusts(samples.into(), MIN_BRANCH_SAMPLES)
            && !self.graph.nodes[actual].op.is_floating()
            && let Some(state) = self.frame_state(pc)?
        {
            let expected = self.type_id(ty);
            let is_expected = self.binary(BinaryOp::I32Eq, actual, expected);
            self.guard(is_expected, self.bet(ExitReason::TypeChanged, pc), state);
            return Ok((expected, true));
        }
        Ok((actual, false))
    }

    fn passes(&mut self, reference: Operand, Cast { target, nullable }: Cast) -> Built<Value> {
        let reference = self.get(reference, if matches!(target, CastTarget::Func(_)) { Kind::Func } else { Kind::Gc });
        let (type_id, is_object) = match target {
            CastTarget::Func(_) => (self.func_type_of(reference), false),
            _ => self.type_of(reference)?,
        };
        let mut in_classes = |mask: u64| {
            let class = self.value(Op::ClassOf, &[type_id], Kind::I32);
            let shared = self.binary_with(BinaryOp::I32And, class, mask);
            self.is_not_zero(shared)
        };
        let mut passes = match target {
            CastTarget::I31 => self.graph.constant(0, Kind::I32),
            CastTarget::Eq => in_classes(TypeClass::Struct as u64 | TypeClass::Array as u64),
            CastTarget::Struct => in_classes(TypeClass::Struct as u64),
            CastTarget::Array => in_classes(TypeClass::Array as u64),
            CastTarget::Object(ty) | CastTarget::Func(ty) => self.is_subtype(type_id, ty),
        };
        if !is_object && matches!(target, CastTarget::I31 | CastTarget::Eq) {
            let is_i31 = self.binary_with(BinaryOp::I32And, reference, 1);
            passes = self.binary(BinaryOp::I32Or, passes, is_i31);
        }
        if !is_object && nullable {
            let is_set = self.is_not_zero(reference);
            let is_null = self.binary_with(BinaryOp::I32Eq, is_set, 0);
            passes = self.binary(BinaryOp::I32Or, passes, is_null);
        }
        Ok(passes)
    }

    /// Zero for null.
    fn func_type_of(&mut self, reference: Value) -> Value {
        let field = self.binary_with(BinaryOp::I64Add, reference, std::mem::offset_of!(FuncRecord, type_id) as u64);
        let args = [self.is_not_zero(reference), field, self.zero_word()];
        let address = self.value(Op::Select, &args, Kind::I64);
        // Volatile, so that it stays below a null check that makes the select fold.
        let place = Place { area: Area::Volatile, access: Access::whole(Kind::I32), offset: 0, trap: None };
        self.value(Op::Read(place), &[address], Kind::I32)
    }
}
