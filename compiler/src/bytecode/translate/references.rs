//! References, casts, structs and arrays.

use super::*;
use crate::abi::TrapCode;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use wasmparser::{AbstractHeapType, HeapType, RefType};

/// What a cast to a heap type asks of a reference that is not null.
enum Demand {
    Nothing,
    Impossible,
    Be(CastTarget),
}

impl<'a> FunctionTranslator<'a> {
    pub(super) fn reference(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        match *operator {
            RefNull { hty } => self.push_const(0, self.module.reference_kind(hty)),
            RefFunc { function_index } => {
                self.produce(Kind::Func, |dst| Instr::RefFunc { dst, func: FuncIndex::from_u32(function_index) });
            }
            RefIsNull => self.unary(if self.stack.peek(0).1 == Kind::Func { UnaryOp::I64Eqz } else { UnaryOp::I32Eqz }),
            RefEq => self.binary(BinaryOp::I32Eq),
            RefAsNonNull => self.require_top(TrapCode::NullReference),
            BrOnNull { relative_depth } => {
                let is_null = self.top_is_null();
                let (reference, kind) = self.pop_typed();
                self.branch_out(is_null, relative_depth);
                // A branch's values move only on its own path, so the reference is still where it was.
                match reference {
                    Operand::Slot(local) => self.push_local(local, kind),
                    Operand::Last(_) => _ = self.push_slot(kind),
                    Operand::Const(bits) => self.push_const(bits, kind),
                }
            }
            BrOnNonNull { relative_depth } => {
                self.branch_out(self.top_is_null().inverted(), relative_depth);
                self.pop();
            }
            RefTestNonNull { hty } | RefTestNullable { hty } => {
                self.test_top(hty, matches!(operator, RefTestNullable { .. }));
                self.drop_below(&[Kind::I32], 1);
            }
            RefCastNonNull { hty } => self.cast_top(hty, false),
            RefCastNullable { hty } => self.cast_top(hty, true),
            BrOnCast { relative_depth, to_ref_type, .. } => {
                let passes = self.top_passes(to_ref_type);
                self.branch_out(passes, relative_depth);
            }
            BrOnCastFail { relative_depth, to_ref_type, .. } => {
                let passes = self.top_passes(to_ref_type);
                self.branch_out(passes.inverted(), relative_depth);
            }
            _ => return self.structure(operator) || self.array(operator),
        }
        true
    }

    fn require_top(&mut self, trap: TrapCode) {
        let (value, kind) = self.stack.peek(0);
        self.emit(Instr::Require { value, kind, trap });
    }

    fn top_is_null(&self) -> Condition {
        let (a, kind) = self.stack.peek(0);
        let op = if kind == Kind::Func { BinaryOp::I64Eq } else { BinaryOp::I32Eq };
        Condition { op, a, b: Operand::Const(0), negated: false }
    }

    fn demand(&self, ty: HeapType) -> Demand {
        use AbstractHeapType::*;
        match ty {
            HeapType::Abstract { ty: I31, .. } => Demand::Be(CastTarget::I31),
            HeapType::Abstract { ty: Eq, .. } => Demand::Be(CastTarget::Eq),
            HeapType::Abstract { ty: Struct, .. } => Demand::Be(CastTarget::Struct),
            HeapType::Abstract { ty: Array, .. } => Demand::Be(CastTarget::Array),
            HeapType::Abstract { ty: Any | Func | Extern | Exn, .. } => Demand::Nothing,
            HeapType::Abstract { .. } => Demand::Impossible,
            HeapType::Concrete(index) | HeapType::Exact(index) => {
                match index.as_module_index().map(TypeIndex::from_u32) {
                    Some(index) if self.module.reference_kind(ty) == Kind::Func => Demand::Be(CastTarget::Func(index)),
                    Some(index) => Demand::Be(CastTarget::Object(self.module.types[index].canonical)),
                    Option::None => unreachable!("operators name types by their index in the module"),
                }
            }
        }
    }

    /// Pushes whether the reference on top passes the cast.
    fn test_top(&mut self, ty: HeapType, nullable: bool) {
        let is_null = self.top_is_null();
        let Condition { op, a, b, .. } = match (self.demand(ty), nullable) {
            (Demand::Nothing, true) => return self.push_const(1, Kind::I32),
            (Demand::Impossible, false) => return self.push_const(0, Kind::I32),
            (Demand::Nothing, false) => is_null.inverted(),
            (Demand::Impossible, true) => is_null,
            (Demand::Be(target), _) => {
                let cast = Cast { target, nullable };
                return self.produce(Kind::I32, |dst| Instr::Test { dst, reference: is_null.a, cast });
            }
        };
        self.produce(Kind::I32, |dst| Instr::Binary { dst, op, a, b });
    }

    fn top_passes(&mut self, ty: RefType) -> Condition {
        self.test_top(ty.heap_type(), ty.is_nullable());
        self.pop_condition()
    }

    fn cast_top(&mut self, ty: HeapType, nullable: bool) {
        if let Demand::Be(target) = self.demand(ty) {
            self.emit(Instr::Cast { reference: self.stack.peek(0).0, cast: Cast { target, nullable } });
        } else {
            self.test_top(ty, nullable);
            self.require_top(TrapCode::CastFailure);
            self.pop();
        }
    }

    fn fields(&self, ty: u32) -> &'a [Field] {
        &self.module.struct_layout(TypeIndex::from_u32(ty)).fields
    }

    /// With `length`, makes an array of the values on the stack.
    fn new_object(&mut self, ty: u32, values: usize, length: Option<u32>) {
        if values == 0 {
            // Pushing the result could otherwise move a reference into a slot that the shape leaves out.
            self.materialize_aliases(|_| true);
        }
        length.inspect(|&length| self.push_const(length.into(), Kind::I32));
        let (ty, stack) = (TypeIndex::from_u32(ty), self.stack_shape());
        let fields = self.pop_span(values + usize::from(length.is_some()));
        self.code.operands[fields.start as usize..].rotate_right(usize::from(length.is_some()));
        self.produce(Kind::Gc, |dst| Instr::New { dst, ty, fields, stack });
    }

    fn field_get(&mut self, field: Field, signed: bool) {
        let object = self.pop();
        self.produce(field.storage.kind(), |dst| Instr::FieldGet { dst, object, field, signed });
    }

    fn structure(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        match *operator {
            StructNew { struct_type_index: ty } => self.new_object(ty, self.fields(ty).len(), None),
            StructNewDefault { struct_type_index: ty } => {
                self.fields(ty).iter().for_each(|field| self.push_const(0, field.storage.kind()));
                self.new_object(ty, self.fields(ty).len(), None);
            }
            StructGet { struct_type_index: ty, field_index }
            | StructGetS { struct_type_index: ty, field_index }
            | StructGetU { struct_type_index: ty, field_index } => {
                self.field_get(self.fields(ty)[field_index as usize], matches!(operator, StructGetS { .. }));
            }
            StructSet { struct_type_index: ty, field_index } => {
                let (value, object) = (self.pop(), self.pop());
                self.emit(Instr::FieldSet { object, field: self.fields(ty)[field_index as usize], value });
            }
            _ => return false,
        }
        true
    }

    fn array(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        let (index, data, elem) = (TypeIndex::from_u32, DataIndex::from_u32, ElemIndex::from_u32);
        match *operator {
            ArrayNew { array_type_index: ty } => self.builtin(Builtin::ArrayNew(index(ty)), 2, Some(Kind::Gc)),
            ArrayNewDefault { array_type_index: ty } => {
                let length = self.pop_span(1);
                let zero = (Operand::Const(0), self.module.array_element(index(ty)).kind());
                self.code.operands.insert(length.start as usize, zero);
                let (args, stack) = (Span { end: length.end + 1, ..length }, self.stack_shape());
                let builtin = Builtin::ArrayNew(index(ty));
                self.produce(Kind::Gc, |dst| Instr::Builtin { dst, result: Some(Kind::Gc), builtin, args, stack });
            }
            ArrayNewFixed { array_type_index: ty, array_size } => {
                self.new_object(ty, array_size as usize, Some(array_size))
            }
            ArrayNewData { array_type_index: ty, array_data_index: segment } => {
                self.builtin(Builtin::ArrayNewData(index(ty), data(segment)), 2, Some(Kind::Gc));
            }
            ArrayNewElem { array_type_index: ty, array_elem_index: segment } => {
                self.builtin(Builtin::ArrayNewElem(index(ty), elem(segment)), 2, Some(Kind::Gc));
            }
            ArrayGet { array_type_index: ty }
            | ArrayGetS { array_type_index: ty }
            | ArrayGetU { array_type_index: ty } => {
                let access = Access::of(self.module.array_element(index(ty)), matches!(operator, ArrayGetS { .. }));
                let (index, array) = (self.pop(), self.pop());
                self.produce(access.kind, |dst| Instr::ElementGet { dst, array, index, access });
            }
            ArraySet { array_type_index: ty } => {
                let access = Access::of(self.module.array_element(index(ty)), false);
                let (value, index, array) = (self.pop(), self.pop(), self.pop());
                self.emit(Instr::ElementSet { array, index, value, access });
            }
            ArrayLen => self.field_get(ARRAY_LENGTH, false),
            ArrayFill { array_type_index: ty } => self.builtin(Builtin::ArrayFill(index(ty)), 4, None),
            ArrayCopy { array_type_index_dst: ty, .. } => self.builtin(Builtin::ArrayCopy(index(ty)), 5, None),
            ArrayInitData { array_type_index: ty, array_data_index: segment } => {
                self.builtin(Builtin::ArrayInitData(index(ty), data(segment)), 4, None);
            }
            ArrayInitElem { array_type_index: ty, array_elem_index: segment } => {
                self.builtin(Builtin::ArrayInitElem(index(ty), elem(segment)), 4, None);
            }
            _ => return false,
        }
        true
    }
}
