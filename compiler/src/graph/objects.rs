//! What is known of an object's fields from how it was made: by the unit itself, or by a global's initializer.

use super::{BlockId, Graph, Node, Op, Place, Value};
use crate::bytecode::object_layout;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::{ConstOp, GlobalIndex, Kind};

impl Graph<'_> {
    /// What a `FieldGet` would read from an object that has just been made.
    pub fn initial_field(&mut self, block: BlockId, get: Op, object: Value) -> Option<Value> {
        let (Op::FieldGet(place), Node { op, args, .. }) = (get, &self.nodes[object]) else { return None };
        let value = match *op {
            Op::NewArray(_) => args[1],
            Op::New(ty) => {
                // Code that a failed cast keeps from running may read any field of any object.
                let layout = object_layout(self.module, ty, args.len());
                let index = layout.fields.binary_search_by_key(&(place.offset as u32), |field| field.offset).ok()?;
                args[index]
            }
            Op::Object(global) => self.constant_field(block, place, global)?,
            _ => return None,
        };
        (self.kind(value) == place.access.kind).then(|| match (place.access.bytes, place.access.signed) {
            (1, true) => self.unary(block, UnaryOp::I32Extend8S, value),
            (2, true) => self.unary(block, UnaryOp::I32Extend16S, value),
            (bytes @ (1 | 2), false) => self.binary_with(block, BinaryOp::I32And, value, (1 << (8 * bytes)) - 1),
            _ => value,
        })
    }

    fn constant_field(&mut self, block: BlockId, place: Place, global: GlobalIndex) -> Option<Value> {
        let module = self.module;
        let (ty, initializer) =
            module.constant_object(global).filter(|(_, it)| it.0.len() <= crate::limits::MAX_FOLDED_INITIALIZER)?;
        let (operators, fields) = (initializer.fields(module)?, &module.struct_layout(ty).fields);
        let index = fields.binary_search_by_key(&(place.offset as u32), |field| field.offset).ok()?;
        match operators[index].filter(|_| !fields[index].mutable)? {
            ConstOp::Bits(bits) => Some(self.constant(bits, fields[index].storage.kind())),
            ConstOp::Vector(bytes) => Some(self.vector_constant(u128::from_le_bytes(bytes))),
            ConstOp::RefFunc(func) if !module.is_imported(func) => Some(self.floating(Op::FuncRef(func), Kind::Func)),
            ConstOp::GlobalGet(other) if module.constant_object(other).is_some() => {
                Some(self.append(block, Node::new(Op::Object(other), &[], Some(Kind::Gc))))
            }
            _ => None,
        }
    }
}
