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

impl Store {
    /// The result is not rooted.
    pub(super) fn evaluate(
        &mut self,
        instance: &Instance,
        expr: &ConstExpr,
        interruption: Interruption<'_>,
    ) -> Result<u128, Unwind> {
        interruption.poll()?;
        if let Some(bits) = expr.literal() {
            return Ok(bits);
        }
        let scope = self.roots.scope();
        let mut stack = SmallVec::<[Operand; 8]>::new();
        let outcome = expr.0.iter().enumerate().try_for_each(|(position, &op)| {
            interruption.poll()?;
            if let (ConstOp::ArrayNew(_) | ConstOp::ArrayNewDefault(_), Some(&Operand::Bits(length))) =
                (op, stack.last())
            {
                self.charge(computed_array_fuel(instance.module().info(), &expr.0[..=position], length as u32))?;
            }
            let (consumed, result) = self.step(instance, op, &stack, interruption)?;
            stack.truncate(stack.len() - consumed);
            stack.push(result);
            Ok(())
        });
        let result = outcome.map(|()| self.bits(stack[0]));
        self.roots.close(scope);
        result
    }

    fn bits(&self, operand: Operand) -> u128 {
        match operand {
            Operand::Bits(bits) => bits,
            Operand::Rooted(position) => self.roots.at(position).into(),
        }
    }

    /// Returns how many operands the operator takes from the stack, and what it leaves there.
    fn step(
        &mut self,
        instance: &Instance,
        op: ConstOp,
        stack: &[Operand],
        interruption: Interruption<'_>,
    ) -> Result<(usize, Operand), Unwind> {
        let top = |store: &Self, depth: usize| store.bits(stack[stack.len() - 1 - depth]);
        let arithmetic = |store: &Self, kind: Kind, apply: fn(u64, u64) -> u64| {
            let result = apply(top(store, 1) as u64, top(store, 0) as u64);
            Ok((2, Operand::Bits(if kind == Kind::I32 { (result as u32).into() } else { result.into() })))
        };
        let (consumed, reference) = match op {
            ConstOp::Bits(bits) => return Ok((0, Operand::Bits(bits.into()))),
            ConstOp::Vector(bytes) => return Ok((0, Operand::Bits(u128::from_le_bytes(bytes)))),
            ConstOp::RefFunc(func) => return Ok((0, Operand::Bits(instance.func(func).pointer() as u128))),
            ConstOp::RefI31 => return Ok((1, Operand::Bits(i31(top(self, 0) as u32).into()))),
            ConstOp::Convert => return Ok((1, stack[stack.len() - 1])),
            ConstOp::Add(kind) => return arithmetic(self, kind, u64::wrapping_add),
            ConstOp::Sub(kind) => return arithmetic(self, kind, u64::wrapping_sub),
            ConstOp::Mul(kind) => return arithmetic(self, kind, u64::wrapping_mul),
            ConstOp::GlobalGet(global) => {
                let global = instance.global(global);
                let bits = *self.get(global.value);
                if global.ty.content.kind() != Kind::Gc {
                    return Ok((0, Operand::Bits(bits)));
                }
                (0, bits as u32)
            }
            ConstOp::StructNewDefault(ty) => (0, self.new_struct(instance.type_id(ty))?.reference()),
            ConstOp::StructNew(ty) => {
                let object = self.new_struct(instance.type_id(ty))?;
                let count = object.def().layout.fields.len();
                (0..count).for_each(|field| object.set_field(field, top(self, count - 1 - field)));
                (count, object.reference())
            }
            ConstOp::ArrayNew(ty) | ConstOp::ArrayNewDefault(ty) => {
                let length = top(self, 0) as u32;
                let array = self.new_uninitialized_array(instance.type_id(ty), length)?;
                let value = matches!(op, ConstOp::ArrayNew(_)).then(|| top(self, 1));
                self.initialize_array(array, value.unwrap_or(0), interruption)?;
                (1 + usize::from(value.is_some()), array.reference())
            }
            ConstOp::ArrayNewFixed(ty, length) => {
                let array = self.new_array(instance.type_id(ty), length)?;
                (0..length)
                    .try_for_each(|index| array.fill(index.into(), 1, top(self, (length - 1 - index) as usize)))?;
                (length as usize, array.reference())
            }
        };
        Ok((consumed, Operand::Rooted(self.roots.push(reference))))
    }
}
