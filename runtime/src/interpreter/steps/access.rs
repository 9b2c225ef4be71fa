//! Loads and stores. One pair of steps serves memories, globals, tables and objects: they differ in their [`Place`].

use super::step;
use crate::interpreter::machine::frame::Argument;
use crate::interpreter::machine::operand::{In, Out, Sink, SlotOf, Source, Unaligned};
use crate::interpreter::machine::place::{At, Place};
use crate::vm::Interruption;
use wager_compiler::bytecode::ops::{Number, V128};

/// A type in memory, and the type that it has in a slot.
pub(in crate::interpreter) trait Stored: 'static {
    type Narrow: Copy;
    type Wide: Number;
    fn widen(value: Self::Narrow) -> Self::Wide;
    fn narrow(value: Self::Wide) -> Self::Narrow;
}

macro_rules! stored {
    ($($narrow:ty => $wide:ty),*) => {$(
        impl Stored for ($narrow, $wide) {
            type Narrow = $narrow;
            type Wide = $wide;
            #[inline(always)]
            fn widen(value: $narrow) -> $wide {
                value as $wide
            }
            #[inline(always)]
            fn narrow(value: $wide) -> $narrow {
                value as $narrow
            }
        }
    )*};
}

stored!(u8 => u32, u16 => u32, u32 => u32, u64 => u64, f32 => f32, f64 => f64);
stored!(i8 => i32, i16 => i32, i8 => i64, i16 => i64, i32 => i64);

step! {
    Load<P: Place, T: Stored, D: Sink> |m, place: At<P, T::Narrow>, dst: Out<D>| {
        dst.write(m, T::widen(place.get().0));
        Ok(())
    }
}

step! {
    Store<P: Place, T: Stored, A: Source> |_, place: At<P, T::Narrow>, value: In<A, T::Wide>| {
        place.set(Unaligned(T::narrow(value)));
        Ok(())
    }
}

step! {
    VectorLoad<P: Place> |_, place: At<P, V128>, dst: SlotOf<V128>| {
        dst.set(place.get().0);
        Ok(())
    }
}

step! {
    VectorStore<P: Place> |_, place: At<P, V128>, value: SlotOf<V128>| {
        place.set(Unaligned(value.get()));
        Ok(())
    }
}

step! {
    /// `memory.fill` or `memory.copy`, within a 32-bit memory 0 that is not shared.
    Bulk[FILL: bool, INTERRUPTIBLE: bool] |m, dst: Argument, src: Argument, length: Argument| {
        let interruption = if INTERRUPTIBLE { Interruption::by(m.interrupted()) } else { Interruption::NEVER };
        if FILL {
            Ok(m.fill_memory(dst as u32, src as u8, length as u32, interruption)?)
        } else {
            Ok(m.copy_memory(dst as u32, src as u32, length as u32, interruption)?)
        }
    }
}
