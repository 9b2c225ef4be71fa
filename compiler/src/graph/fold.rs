//! Simplifies a node from its arguments alone. The builder and the passes add every node through here.

use super::{Area, BlockId, Graph, Node, Op, Value};
use crate::abi::{MEMORY_GUARD_BYTES, TypeClass};
use crate::bytecode::MemoryAccess;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::{Kind, Shape, TypeIndex};

/// Picks the form of an integer operator for a kind.
pub(super) fn sized(kind: Kind, narrow: BinaryOp, wide: BinaryOp) -> BinaryOp {
    if kind.bytes() == 4 { narrow } else { wide }
}

impl Graph<'_> {
    /// Appends the node, or whatever simpler gives its result.
    pub fn append(&mut self, block: BlockId, mut node: Node) -> Value {
        self.fold(block, &mut node).unwrap_or_else(|| {
            let value = self.nodes.push(node);
            self.blocks[block].nodes.push(value);
            value
        })
    }

    pub fn unary(&mut self, block: BlockId, op: UnaryOp, a: Value) -> Value {
        self.append(block, Node::new(Op::Unary(op), &[a], Some(op.output())))
    }

    pub fn binary(&mut self, block: BlockId, op: BinaryOp, a: Value, b: Value) -> Value {
        self.append(block, Node::new(Op::Binary(op), &[a, b], Some(op.output())))
    }

    pub fn binary_with(&mut self, block: BlockId, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.constant(bits, op.input());
        self.binary(block, op, a, b)
    }

    /// Gives a value that makes the node needless, or leaves the node, perhaps changed to a canonical form. Nodes
    /// that the value needs are appended to the block.
    pub fn fold(&mut self, block: BlockId, node: &mut Node) -> Option<Value> {
        match (node.op, &node.args[..]) {
            (Op::Unary(op), &[a]) => self.fold_unary(block, op, a),
            (Op::Binary(op), &[a, b]) => {
                let (op, a, b) = match op.swapped() {
                    Some(swapped) if self.nodes[a].op.is_floating() && !self.nodes[b].op.is_floating() => {
                        (swapped, b, a)
                    }
                    _ => (op, a, b),
                };
                (node.op, node.args[0], node.args[1]) = (Op::Binary(op), a, b);
                self.fold_binary(block, op, a, b)
            }
            (Op::Select, &[condition, a, b]) => {
                self.bits(condition).map(|bits| if bits != 0 { a } else { b }).or((a == b).then_some(a))
            }
            (Op::Load(place) | Op::Store(place), &[address, ..]) => {
                let (base, offset) = self.split_unwrapped(address, place.offset)?;
                let place = MemoryAccess { offset, ..place };
                (node.op, node.args[0]) = (if node.kind.is_some() { Op::Load(place) } else { Op::Store(place) }, base);
                None
            }
            (Op::TypeOf, &[reference]) => match self.nodes[reference].op {
                Op::New(ty) | Op::NewArray(ty) => Some(self.type_id(ty)),
                Op::Object(global) => self.module.constant_object(global).map(|(ty, _)| self.type_id(ty)),
                Op::Const(_) | Op::Unary(UnaryOp::RefI31) => Some(self.constant(0, Kind::I32)),
                _ => None,
            },
            (Op::Ancestor(_) | Op::ClassOf, &[id]) => self.fold_display(node.op, id),
            (Op::FieldGet(place), &[object]) if place.area == Area::Immutable => {
                self.initial_field(block, node.op, object)
            }
            _ => None,
        }
    }

    pub fn type_id(&mut self, ty: TypeIndex) -> Value {
        self.floating(Op::TypeId(self.module.types[ty].canonical), Kind::I32)
    }

    fn fold_display(&mut self, op: Op, id: Value) -> Option<Value> {
        let types = &self.module.types;
        let ty = match self.nodes[id].op {
            Op::TypeId(ty) => ty,
            Op::Const([0, 0]) => return Some(id),
            _ => return None,
        };
        if let Op::Ancestor(depth) = op {
            let ancestor =
                std::iter::successors(Some(ty), |&ty| types[ty].supertype).find(|&ty| types[ty].depth == depth);
            return Some(match ancestor {
                Some(ancestor) => self.type_id(ancestor),
                None => self.constant(0, Kind::I32),
            });
        }
        let class = match types[ty].shape {
            Shape::Func(_) => TypeClass::Func,
            Shape::Struct(_) => TypeClass::Struct,
            Shape::Array(_) => TypeClass::Array,
        };
        Some(self.constant(class as u64, Kind::I32))
    }

    fn fold_unary(&mut self, block: BlockId, op: UnaryOp, a: Value) -> Option<Value> {
        use UnaryOp::*;
        if let Some(Ok(result)) = self.bits(a).map(|bits| op.evaluate(bits)) {
            return Some(self.constant(result, op.output()));
        }
        let inner = self.nodes[a].args.first().copied();
        match (op, self.nodes[a].op) {
            (I32Eqz, _) => Some(self.binary_with(block, BinaryOp::I32Eq, a, 0)),
            (I64Eqz, _) => Some(self.binary_with(block, BinaryOp::I64Eq, a, 0)),
            (I32WrapI64, Op::Unary(I64ExtendI32S | I64ExtendI32U))
            | (I32ReinterpretF32, Op::Unary(F32ReinterpretI32))
            | (F32ReinterpretI32, Op::Unary(I32ReinterpretF32))
            | (I64ReinterpretF64, Op::Unary(F64ReinterpretI64))
            | (F64ReinterpretI64, Op::Unary(I64ReinterpretF64)) => inner,
            (I32WrapI64, Op::Binary(BinaryOp::I64Add)) => {
                let (wide, addend) = (inner?, self.bits(self.nodes[a].args[1])?);
                let narrow =
                    matches!(self.nodes[wide].op, Op::Unary(I64ExtendI32U)).then(|| self.nodes[wide].args[0])?;
                Some(self.binary_with(block, BinaryOp::I32Add, narrow, addend))
            }
            (I32WrapI64, Op::Binary(BinaryOp::I64Or)) if self.bits(self.nodes[a].args[1])? as u32 == 0 => {
                Some(self.unary(block, op, inner?))
            }
            (I31GetU, Op::Unary(RefI31)) => Some(self.binary_with(block, BinaryOp::I32And, inner?, i32::MAX as u64)),
            _ => None,
        }
    }

    /// An integer as another value plus a constant.
    pub fn split_offset(&self, value: Value) -> (Value, u64) {
        match (self.nodes[value].op, &self.nodes[value].args[..]) {
            (Op::Binary(BinaryOp::I32Add | BinaryOp::I64Add), &[base, offset]) => {
                self.bits(offset).map_or((value, 0), |offset| (base, offset))
            }
            _ => (value, 0),
        }
    }

    /// A 32-bit address as another plus a static offset, if the sum cannot wrap and guard pages still cover it.
    fn split_unwrapped(&self, address: Value, offset: u64) -> Option<(Value, u64)> {
        let (base, addend) = Some(self.split_offset(address)).filter(|&(base, _)| base != address)?;
        let fits = self.kind(address) == Kind::I32 && self.upper_bound(base, 3) + addend <= u64::from(u32::MAX);
        (fits && offset + addend < MEMORY_GUARD_BYTES / 2).then(|| (base, offset + addend))
    }

    /// No less than the unsigned value of a 32-bit integer, from looking this many nodes deep.
    pub fn upper_bound(&self, value: Value, depth: u32) -> u64 {
        use BinaryOp::*;
        let (Node { op, args, .. }, all) = (&self.nodes[value], u64::from(u32::MAX));
        let bound = |index: usize| if depth == 0 { all } else { self.upper_bound(args[index], depth - 1) };
        match (*op, args.get(1).and_then(|&count| self.bits(count))) {
            (Op::Const([bits, _]), _) => bits,
            (Op::Load(MemoryAccess { access, .. }), _) if !access.signed => (1 << (8 * access.bytes.min(4))) - 1,
            (Op::Binary(I32And), _) => bound(0).min(bound(1)),
            (Op::Binary(I32ShrU), Some(count)) => bound(0) >> (count % 32),
            (Op::Binary(I32Shl), Some(count)) => bound(0) << (count % 32),
            (Op::Binary(I32Mul), Some(factor)) => bound(0) * factor,
            (Op::Binary(I32Add), _) => bound(0) + bound(1),
            _ => all,
        }
        .min(all)
    }

    /// The upper half of a 64-bit integer, such as the tag of a boxed value.
    fn upper_half(&self, value: Value) -> Option<u64> {
        let Node { op, ref args, .. } = self.nodes[value];
        match op {
            Op::Unary(UnaryOp::I64ExtendI32U) => Some(0),
            Op::Load(MemoryAccess { access, .. }) if !access.signed && access.bytes <= 4 => Some(0),
            Op::Binary(BinaryOp::I64Or) if self.nodes[args[0]].op != op => {
                Some(self.bits(args[1])? >> 32 | self.upper_half(args[0])?)
            }
            _ => None,
        }
    }

    /// The result, if the lower half of the first operand makes no difference to it.
    fn fold_upper_half(&self, op: BinaryOp, a: Value, bits: u64) -> Option<u64> {
        use BinaryOp::*;
        let is_decided = match op {
            I64ShrU | I64ShrS => bits % 64 >= 32,
            I64And => bits as u32 == 0,
            I64Eq | I64Ne => self.upper_half(a)? != bits >> 32,
            // These are monotonic, so the two ends tell.
            I64LtU | I64LeU | I64GtU | I64GeU | I64LtS | I64LeS | I64GtS | I64GeS => true,
            _ => false,
        };
        let lowest = is_decided.then(|| self.upper_half(a))?? << 32;
        let [first, last] = [lowest, lowest | u64::from(u32::MAX)].map(|a| op.evaluate(a, bits).ok());
        first.filter(|_| first == last)
    }

    fn fold_binary(&mut self, block: BlockId, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        if let (Some(a), Some(b)) = (self.bits(a), self.bits(b)) {
            return op.evaluate(a, b).ok().map(|result| self.constant(result, op.output()));
        }
        if op.input().is_float_or_vector() {
            return None;
        }
        if matches!(op, I32Eq | I32Ne | I64Eq | I64Ne)
            && let Some(are_equal) = self.known_equality(a, b)
        {
            return Some(self.constant(u64::from(are_equal == matches!(op, I32Eq | I64Eq)), Kind::I32));
        }
        let (kind, bits) = (op.input(), self.bits(b)?);
        if let Some(result) = self.fold_upper_half(op, a, bits) {
            return Some(self.constant(result, op.output()));
        }
        let ones = u64::MAX >> (64 - 8 * kind.bytes());
        match (op, bits) {
            // A reference is no integer, so it may not become the result of one of these.
            _ if self.kind(a) == Kind::Gc => None,
            (I32Add | I64Add | I32Sub | I64Sub | I32Or | I64Or | I32Xor | I64Xor, 0) | (I32Mul | I64Mul, 1) => Some(a),
            (I32Mul | I64Mul | I32And | I64And, 0) => Some(b),
            (I32And | I64And, _) if bits == ones => Some(a),
            (I32And, _) if (bits + 1).is_power_of_two() && self.upper_bound(a, 2) <= bits => Some(a),
            (I32And, 1) if self.comparison(a).is_some() => Some(a),
            _ if op.is_shift() && bits % u64::from(8 * kind.bytes()) == 0 => Some(a),
            (I32Sub | I64Sub, _) => Some(self.binary_with(block, sized(kind, I32Add, I64Add), a, bits.wrapping_neg())),
            (I32Add | I64Add, _) => {
                let (base, offset) = self.split_offset(a);
                (base != a).then(|| self.binary_with(block, op, base, offset.wrapping_add(bits)))
            }
            (I32Mul | I64Mul, _) if bits.is_power_of_two() => {
                Some(self.binary_with(block, sized(kind, I32Shl, I64Shl), a, bits.ilog2().into()))
            }
            (I32Eq | I32Ne | I64Eq | I64Ne, 0) => self.fold_zero_test(block, op, a),
            (I32Xor, 1) if self.comparison(a).is_some() => self.fold_zero_test(block, I32Eq, a),
            _ if op.is_division() => self.divide_by_constant(block, op, a, bits),
            _ => None,
        }
    }

    pub fn comparison(&self, value: Value) -> Option<(BinaryOp, Value, Value)> {
        match (self.nodes[value].op, &self.nodes[value].args[..]) {
            (Op::Binary(op), &[a, b]) if op.is_comparison() => Some((op, a, b)),
            _ => None,
        }
    }

    /// The comparison that this value negates. Folding leaves that only to those of floats.
    pub fn negated_comparison(&self, value: Value) -> Option<Value> {
        let (op, a, b) = self.comparison(value)?;
        let is_of_floats = self.comparison(a)?.0.input().is_float_or_vector();
        (op == BinaryOp::I32Eq && self.bits(b) == Some(0) && is_of_floats).then_some(a)
    }

    fn fold_zero_test(&mut self, block: BlockId, op: BinaryOp, a: Value) -> Option<Value> {
        use BinaryOp::*;
        if let Op::Unary(UnaryOp::I64ExtendI32U | UnaryOp::I64ExtendI32S) = self.nodes[a].op {
            return Some(self.binary_with(block, if op == I64Eq { I32Eq } else { I32Ne }, self.nodes[a].args[0], 0));
        }
        let (inner, x, y) = self.comparison(a)?;
        if op == I32Ne { Some(a) } else { Some(self.binary(block, inner.negated()?, x, y)) }
    }

    fn known_equality(&self, a: Value, b: Value) -> Option<bool> {
        let ((base_a, offset_a), (base_b, offset_b)) = (self.split_offset(a), self.split_offset(b));
        if base_a == base_b {
            return Some(offset_a == offset_b);
        }
        let is_never_zero = |op| {
            matches!(op, Op::TypeId(_) | Op::FuncRef(_) | Op::New(_) | Op::NewArray(_) | Op::Object(_))
                || op == Op::Unary(UnaryOp::RefI31)
        };
        match (self.nodes[a].op, self.nodes[b].op) {
            // Floating values are shared, so these two differ.
            (Op::TypeId(_), Op::TypeId(_)) | (Op::FuncRef(_), Op::FuncRef(_)) | (Op::New(_), Op::New(_)) => Some(false),
            (Op::Object(a), Op::Object(b)) => Some(a == b),
            (op, Op::Const([0, 0])) | (Op::Const([0, 0]), op) if is_never_zero(op) => Some(false),
            _ => None,
        }
    }
}
