//! Arithmetic, moves and value profiles.

use super::operand::{Sink, Source};
use super::*;
use wager_compiler::abi::{FuncRecord, is_object};
use wager_compiler::bytecode::ops::{self, Number, V128, VectorInputs};
use wager_compiler::module::{GlobalIndex, Kind};
use wager_compiler::profile::{Observed, ValueCell, global_of_object, object_in_global};

step! {
    Move<N: Number, A: Source, D: Sink> |m| {
        let value: N = A::read(m);
        D::write(m, value);
        Ok(())
    }
}

step! {
    Select<C: Source, A: Source, B: Source, D: Sink> |m| {
        let (condition, a, b): (bool, u64, u64) = (C::read(m), A::read(m), B::read(m));
        D::write(m, std::hint::select_unpredictable(condition, a, b));
        Ok(())
    }
}

step! {
    Unary<Op: ops::Unary, A: Source, D: Sink> |m| {
        let result = Op::apply(A::read(m))?;
        D::write(m, result);
        Ok(())
    }
}

step! {
    Binary<Op: ops::Binary, A: Source, B: Source, D: Sink> |m| {
        let result = Op::apply(A::read(m), B::read(m))?;
        D::write(m, result);
        Ok(())
    }
}

impl Machine {
    /// # Safety
    /// The stream's next word names a vector's slots.
    #[inline(always)]
    pub(in crate::interpreter) unsafe fn next_vector(&mut self) -> *mut V128 {
        // SAFETY: the caller vouches for the word.
        unsafe { self.next_slot().cast() }
    }
}

step! {
    VectorConst |m| {
        let value: V128 = m.next();
        m.next_vector().write(value);
        Ok(())
    }
}

step! {
    VectorMove |m| {
        let value = m.next_vector().read();
        m.next_vector().write(value);
        Ok(())
    }
}

step! {
    VectorSelect<C: Source> |m| {
        let (condition, a, b): (bool, _, _) = (C::read(m), m.next_vector(), m.next_vector());
        let value = if condition { a } else { b }.read();
        m.next_vector().write(value);
        Ok(())
    }
}

step! {
    Vector<Op: ops::Vector> |m| {
        let mut inputs = VectorInputs { lane: m.next::<u32>() as u8, ..VectorInputs::default() };
        for (arg, &kind) in inputs.args.iter_mut().zip(const { Op::OP.inputs() }) {
            *arg = if kind == Kind::V128 { m.next_vector().read() } else { V128::from_scalar(m.next_slot().read()) };
        }
        let result = Op::apply(inputs);
        if const { matches!(Op::OP.output(), Kind::V128) } {
            m.next_vector().write(result);
        } else {
            m.next_slot().write(result.scalar());
        }
        Ok(())
    }
}

step! {
    Shuffle |m| {
        let result = ops::shuffle(m.next_vector().read(), m.next_vector().read(), m.next());
        m.next_vector().write(result);
        Ok(())
    }
}

step! {
    ObserveBits[WORDS: usize] |m| {
        let (slot, cell) = (m.next_slot(), m.next_cell::<ValueCell<WORDS>>());
        if !cell.is_generic() {
            cell.record(if WORDS > 2 { slot.cast::<u128>().read_unaligned() } else { slot.read().into() });
        }
        Ok(())
    }
}

step! {
    /// A function is known by its index, which means the same in every instance that runs this code.
    ObserveFunc |m| {
        let (record, cell) = (m.next_slot().cast::<*const FuncRecord>().read(), m.next_cell::<ValueCell<1>>());
        match record.as_ref() {
            None => cell.record(0),
            Some(record) if record.context == m.context.address() => cell.record(u128::from(record.index) + 1),
            Some(_) => cell.make_generic(),
        }
        Ok(())
    }
}

step! {
    /// Null and i31 are values. An object is known by the global that holds it, among those in a range.
    ObserveGc |m| {
        let reference = m.next_slot().read();
        let (globals, first, end) = (m.next_field::<[u64; 2]>(), m.next::<u32>(), m.next::<u32>());
        let cell = m.next_cell::<ValueCell<1>>();
        let holds_it = |&global: &u32| (first..end).contains(&global) && (*globals.add(global as usize))[0] == reference;
        let global = match cell.read() {
            Observed::Generic => return Ok(()),
            _ if !is_object(reference as u32) => {
                cell.record(reference.into());
                return Ok(());
            }
            Observed::Uninitialized | Observed::Concealed { .. } => (first..end).find(holds_it),
            Observed::One { value, .. } => global_of_object(value).map(GlobalIndex::as_u32).filter(holds_it),
        };
        global.map_or_else(|| cell.make_generic(), |global| cell.record(object_in_global(GlobalIndex::from_u32(global))));
        Ok(())
    }
}
