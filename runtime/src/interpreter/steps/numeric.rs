//! Arithmetic, moves and value profiles.

use super::step;
use crate::interpreter::machine::call::FuncInSlot;
use crate::interpreter::machine::operand::{
    In, InSlot, Out, Profile, Sink, SlotOf, Source, Unaligned, VectorIn, VectorLiteral,
};
use crate::interpreter::machine::place::ObjectGlobals;
use wager_compiler::abi::is_object;
use wager_compiler::bytecode::ops::{self, Number, V128};
use wager_compiler::module::GlobalIndex;
use wager_compiler::profile::{Observed, ValueCell, global_of_object, object_in_global};

step! {
    Move<N: Number, A: Source, D: Sink> |m, value: In<A, N>, dst: Out<D>| {
        dst.write(m, value);
        Ok(())
    }
}

step! {
    Select<C: Source, A: Source, B: Source, D: Sink>
    |m, condition: In<C, bool>, a: In<A, u64>, b: In<B, u64>, dst: Out<D>| {
        dst.write(m, std::hint::select_unpredictable(condition, a, b));
        Ok(())
    }
}

step! {
    Unary<Op: ops::Unary, A: Source, D: Sink> |m, a: In<A, Op::Input>, dst: Out<D>| {
        dst.write(m, Op::apply(a)?);
        Ok(())
    }
}

step! {
    Binary<Op: ops::Binary, A: Source, B: Source, D: Sink> |m, a: In<A, Op::Input>, b: In<B, Op::Input>, dst: Out<D>| {
        dst.write(m, Op::apply(a, b)?);
        Ok(())
    }
}

step! {
    VectorConst |_, value: VectorLiteral, dst: SlotOf<V128>| {
        dst.set(*value);
        Ok(())
    }
}

step! {
    VectorMove |_, src: SlotOf<V128>, dst: SlotOf<V128>| {
        dst.set(src.get());
        Ok(())
    }
}

step! {
    VectorSelect<C: Source> |_, condition: In<C, bool>, a: SlotOf<V128>, b: SlotOf<V128>, dst: SlotOf<V128>| {
        dst.set(if condition { a } else { b }.get());
        Ok(())
    }
}

step! {
    /// A SIMD operator whose result is a vector.
    Vector<Op: ops::Vector> |_, inputs: VectorIn<Op>, dst: SlotOf<V128>| {
        dst.set(Op::apply(inputs.read()));
        Ok(())
    }
}

step! {
    /// A SIMD operator whose result is a scalar.
    VectorToScalar<Op: ops::Vector> |_, inputs: VectorIn<Op>, dst: SlotOf<u64>| {
        dst.set(Op::apply(inputs.read()).scalar());
        Ok(())
    }
}

step! {
    Shuffle |_, a: SlotOf<V128>, b: SlotOf<V128>, lanes: VectorLiteral, dst: SlotOf<V128>| {
        dst.set(ops::shuffle(a.get(), b.get(), *lanes));
        Ok(())
    }
}

step! {
    ObserveScalar[WORDS: usize] |_, slot: SlotOf<u64>, cell: Profile<ValueCell<WORDS>>| {
        if !cell.is_generic() {
            cell.record(slot.get().into());
        }
        Ok(())
    }
}

step! {
    ObserveVector |_, slot: SlotOf<Unaligned<u128>>, cell: Profile<ValueCell<4>>| {
        if !cell.is_generic() {
            cell.record(slot.get().0);
        }
        Ok(())
    }
}

step! {
    /// A function is known by its index, which means the same in every instance that runs this code.
    ObserveFunc |m, func: FuncInSlot, cell: Profile<ValueCell<1>>| {
        match func.map(|func| func.own_index(m)) {
            None => cell.record(0),
            Some(Some(index)) => cell.record(u128::from(index) + 1),
            Some(None) => cell.make_generic(),
        }
        Ok(())
    }
}

step! {
    /// Null and i31 are values. An object is known by the global that holds it, among those in a range.
    ObserveGc |_, reference: In<InSlot, u64>, (indices, globals): ObjectGlobals, cell: Profile<ValueCell<1>>| {
        let holds_it = |global: &u32| indices.contains(global) && globals[*global as usize].get()[0] == reference;
        let global = match cell.read() {
            Observed::Generic => return Ok(()),
            _ if !is_object(reference as u32) => {
                cell.record(reference.into());
                return Ok(());
            }
            Observed::Uninitialized | Observed::Concealed { .. } => indices.clone().find(holds_it),
            Observed::One { value, .. } => global_of_object(value).map(GlobalIndex::as_u32).filter(holds_it),
        };
        match global {
            Some(global) => cell.record(object_in_global(GlobalIndex::from_u32(global))),
            None => cell.make_generic(),
        }
        Ok(())
    }
}
