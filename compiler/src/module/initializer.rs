//! What instantiation runs: constant expressions, element segments and data segments.

use super::{DecodeError, FuncIndex, GlobalIndex, Kind, MemoryIndex, ModuleInfo, TableIndex, TypeIndex};
use smallvec::SmallVec;
use std::ops::Range;
use wasmparser::Operator;

/// An operator of a constant expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstOp {
    /// A number or a null reference, zero-extended.
    Bits(u64),
    Vector([u8; 16]),
    GlobalGet(GlobalIndex),
    RefFunc(FuncIndex),
    RefI31,
    /// Between `any` and `extern`. It changes nothing, but costs fuel.
    Convert,
    Add(Kind),
    Sub(Kind),
    Mul(Kind),
    StructNew(TypeIndex),
    StructNewDefault(TypeIndex),
    ArrayNew(TypeIndex),
    ArrayNewDefault(TypeIndex),
    ArrayNewFixed(TypeIndex, u32),
}

/// A validated constant expression, in postfix order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConstExpr(pub SmallVec<[ConstOp; 1]>);

impl ConstExpr {
    pub(super) fn decode(expr: &wasmparser::ConstExpr<'_>) -> Result<Self, DecodeError> {
        let ty = TypeIndex::from_u32;
        let mut ops = SmallVec::new();
        let mut reader = expr.get_operators_reader();
        while !reader.eof() {
            let offset = reader.original_position();
            ops.push(match reader.read()? {
                Operator::I32Const { value } => ConstOp::Bits(u64::from(value as u32)),
                Operator::I64Const { value } => ConstOp::Bits(value as u64),
                Operator::F32Const { value } => ConstOp::Bits(value.bits().into()),
                Operator::F64Const { value } => ConstOp::Bits(value.bits()),
                Operator::V128Const { value } => ConstOp::Vector(*value.bytes()),
                Operator::RefNull { .. } => ConstOp::Bits(0),
                Operator::GlobalGet { global_index } => ConstOp::GlobalGet(GlobalIndex::from_u32(global_index)),
                Operator::RefFunc { function_index } => ConstOp::RefFunc(FuncIndex::from_u32(function_index)),
                Operator::RefI31 => ConstOp::RefI31,
                Operator::I32Add => ConstOp::Add(Kind::I32),
                Operator::I64Add => ConstOp::Add(Kind::I64),
                Operator::I32Sub => ConstOp::Sub(Kind::I32),
                Operator::I64Sub => ConstOp::Sub(Kind::I64),
                Operator::I32Mul => ConstOp::Mul(Kind::I32),
                Operator::I64Mul => ConstOp::Mul(Kind::I64),
                Operator::StructNew { struct_type_index } => ConstOp::StructNew(ty(struct_type_index)),
                Operator::StructNewDefault { struct_type_index } => ConstOp::StructNewDefault(ty(struct_type_index)),
                Operator::ArrayNew { array_type_index } => ConstOp::ArrayNew(ty(array_type_index)),
                Operator::ArrayNewDefault { array_type_index } => ConstOp::ArrayNewDefault(ty(array_type_index)),
                Operator::ArrayNewFixed { array_type_index, array_size } => {
                    ConstOp::ArrayNewFixed(ty(array_type_index), array_size)
                }
                Operator::AnyConvertExtern | Operator::ExternConvertAny => ConstOp::Convert,
                Operator::End => continue,
                _ => return Err(DecodeError::unexpected("operator in a constant expression", offset)),
            });
        }
        Ok(Self(ops))
    }

    /// For an expression that ends in `struct.new`: each field's operator, if a single one gives it.
    pub fn fields(&self, module: &ModuleInfo) -> Option<Vec<Option<ConstOp>>> {
        use ConstOp::*;
        let (StructNew(_), operands) = self.0.split_last()? else { return None };
        let mut stack = Vec::new();
        for &op in operands {
            let taken = match op {
                Bits(_) | Vector(_) | GlobalGet(_) | RefFunc(_) | StructNewDefault(_) => 0,
                Convert => continue,
                RefI31 | ArrayNewDefault(_) => 1,
                Add(_) | Sub(_) | Mul(_) | ArrayNew(_) => 2,
                StructNew(ty) => module.struct_layout(ty).fields.len(),
                ArrayNewFixed(_, length) => length as usize,
            };
            stack.truncate(stack.len() - taken);
            stack.push((taken == 0).then_some(op));
        }
        Some(stack)
    }

    /// The bits of an integer expression, if `global` knows all that it reads.
    pub fn evaluate(&self, global: impl Fn(GlobalIndex) -> Option<u64>) -> Option<u64> {
        let mut stack = SmallVec::<[u64; 4]>::new();
        for &op in &self.0 {
            let (bits, kind) = match op {
                ConstOp::Bits(bits) => (bits, Kind::I64),
                ConstOp::GlobalGet(index) => (global(index)?, Kind::I64),
                ConstOp::Add(kind) => (stack.pop()?.wrapping_add(stack.pop()?), kind),
                ConstOp::Sub(kind) => (stack.pop()?.wrapping_neg().wrapping_add(stack.pop()?), kind),
                ConstOp::Mul(kind) => (stack.pop()?.wrapping_mul(stack.pop()?), kind),
                _ => return None,
            };
            stack.push(if kind == Kind::I32 { u64::from(bits as u32) } else { bits });
        }
        stack.pop()
    }

    /// The expression's bits, if it is a single literal.
    pub fn literal(&self) -> Option<u128> {
        match self.0[..] {
            [ConstOp::Bits(bits)] => Some(bits.into()),
            [ConstOp::Vector(bytes)] => Some(u128::from_le_bytes(bytes)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ElementSegment {
    pub mode: ElementMode,
    /// How the items are held: [`Kind::Func`] or [`Kind::Gc`].
    pub kind: Kind,
    pub items: ElementItems,
}

impl ElementSegment {
    #[expect(clippy::len_without_is_empty, reason = "nothing asks that")]
    pub fn len(&self) -> usize {
        match &self.items {
            ElementItems::Functions(funcs) => funcs.len(),
            ElementItems::Expressions(exprs) => exprs.len(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum ElementMode {
    Active { table: TableIndex, offset: ConstExpr },
    Passive,
    Declared,
}

#[derive(Clone, Debug)]
pub enum ElementItems {
    Functions(Box<[FuncIndex]>),
    Expressions(Box<[ConstExpr]>),
}

#[derive(Clone, Debug)]
pub struct DataSegment {
    /// Where instantiation copies it to; `None` if it is passive.
    pub destination: Option<(MemoryIndex, ConstExpr)>,
    /// In the module's bytes.
    pub contents: Range<u32>,
}
