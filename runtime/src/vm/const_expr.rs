//! Evaluation of constant expressions, which can allocate and so can collect.

use super::{Instance, Interruption, Store, Unwind, i31};
use smallvec::SmallVec;
use wager_compiler::bytecode::computed_array_fuel;
use wager_compiler::module::{ConstExpr, ConstOp, Kind};

/// A value on the stack of an expression.
#[derive(Clone, Copy)]
enum Operand {
    Bits(u128),
    /// A GC reference, by its position among the store's scoped roots.
    Rooted(usize),
}

/// The value of an expression of the instance's module. A reference is not rooted.
pub(super) fn evaluate(
    store: &mut Store,
    instance: &Instance,
    expr: &ConstExpr,
    interruption: Interruption<'_>,
) -> Result<u128, Unwind> {
    interruption.poll()?;
    if let Some(bits) = expr.literal() {
        return Ok(bits);
    }
    let scope = store.roots.scope();
    let result = Evaluator { store, instance, interruption, stack: SmallVec::new() }.run(expr);
    store.roots.close(scope);
    result
}

struct Evaluator<'a> {
    store: &'a mut Store,
    instance: &'a Instance,
    interruption: Interruption<'a>,
    stack: SmallVec<[Operand; 8]>,
}

impl Evaluator<'_> {
    fn run(&mut self, expr: &ConstExpr) -> Result<u128, Unwind> {
        for (position, &op) in expr.0.iter().enumerate() {
            self.interruption.poll()?;
            if let ConstOp::ArrayNew(_) | ConstOp::ArrayNewDefault(_) = op {
                let info = self.instance.module().info();
                let rates = &self.instance.module().engine.settings().operator_cost().variable;
                let length = self.peek(0) as u32;
                self.store.charge(computed_array_fuel(info, rates, &expr.0[..=position], length))?;
            }
            let (consumed, result) = self.step(op)?;
            self.stack.truncate(self.stack.len() - consumed);
            self.stack.push(result);
        }
        Ok(self.peek(0))
    }

    /// The operand that is `depth` below the top, as it is now: an allocation may move a reference.
    fn peek(&self, depth: usize) -> u128 {
        match self.stack[self.stack.len() - 1 - depth] {
            Operand::Bits(bits) => bits,
            Operand::Rooted(position) => self.store.roots.at(position).into(),
        }
    }

    fn arithmetic(&self, kind: Kind, apply: fn(u64, u64) -> u64) -> Operand {
        let result = apply(self.peek(1) as u64, self.peek(0) as u64);
        Operand::Bits(if kind == Kind::I32 { (result as u32).into() } else { result.into() })
    }

    /// Returns how many operands the operator takes from the stack, and what it leaves there.
    fn step(&mut self, op: ConstOp) -> Result<(usize, Operand), Unwind> {
        let instance = self.instance;
        let (consumed, reference) = match op {
            ConstOp::Bits(bits) => return Ok((0, Operand::Bits(bits.into()))),
            ConstOp::Vector(bytes) => return Ok((0, Operand::Bits(u128::from_le_bytes(bytes)))),
            ConstOp::RefFunc(func) => return Ok((0, Operand::Bits(instance.func(func).pointer() as u128))),
            ConstOp::RefI31 => return Ok((1, Operand::Bits(i31(self.peek(0) as u32).into()))),
            ConstOp::Convert => return Ok((1, self.stack[self.stack.len() - 1])),
            ConstOp::Add(kind) => return Ok((2, self.arithmetic(kind, u64::wrapping_add))),
            ConstOp::Sub(kind) => return Ok((2, self.arithmetic(kind, u64::wrapping_sub))),
            ConstOp::Mul(kind) => return Ok((2, self.arithmetic(kind, u64::wrapping_mul))),
            ConstOp::GlobalGet(global) => {
                let global = instance.global(global);
                let bits = *self.store.get(global.value());
                if global.ty().content.kind() != Kind::Gc {
                    return Ok((0, Operand::Bits(bits)));
                }
                (0, bits as u32)
            }
            ConstOp::StructNewDefault(ty) => (0, self.store.new_struct(instance.type_id(ty))?.reference()),
            ConstOp::StructNew(ty) => {
                let object = self.store.new_struct(instance.type_id(ty))?;
                let count = object.def().layout.fields.len();
                let object = object.reference();
                for field in 0..count {
                    let value = self.peek(count - 1 - field);
                    self.store.object_mut(object)?.set_field(field, value);
                }
                (count, object)
            }
            ConstOp::ArrayNew(ty) | ConstOp::ArrayNewDefault(ty) => {
                let length = self.peek(0) as u32;
                let array = self.store.new_uninitialized_array(instance.type_id(ty), length)?.reference();
                let value = matches!(op, ConstOp::ArrayNew(_)).then(|| self.peek(1));
                self.store.initialize_array(array, value.unwrap_or(0), self.interruption)?;
                (1 + usize::from(value.is_some()), array)
            }
            ConstOp::ArrayNewFixed(ty, length) => {
                let array = self.store.new_array(instance.type_id(ty), length)?;
                for index in 0..length {
                    let value = self.peek((length - 1 - index) as usize);
                    self.store.object_mut(array)?.fill(index.into(), 1, value)?;
                }
                (length as usize, array)
            }
        };
        Ok((consumed, Operand::Rooted(self.store.roots.push(reference))))
    }
}
