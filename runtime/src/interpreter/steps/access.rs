//! Loads and stores. One pair of steps serves memories, globals, tables and objects: they differ in their [`Place`].

use super::operand::{InSlot, Sink, Source};
use super::*;
use crate::vm::Interruption;
use std::marker::PhantomData;
use std::sync::atomic::Ordering;
use wager_compiler::abi::{ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, MemoryRecord, TableRecord, TrapCode};
use wager_compiler::bytecode::ops::{Number, V128};

pub(in crate::interpreter) trait Place: 'static {
    /// Gives an address at which `bytes` may be accessed.
    ///
    /// # Safety
    /// The stream's next words are this place's, and `bytes` is the size that validation allows there.
    unsafe fn locate(machine: &mut Machine, bytes: u64) -> Result<*mut u8, TrapCode>;
}

macro_rules! place {
    ($(#[$doc:meta])* $name:ident $(<$($source:ident),*>)? |$machine:ident, $bytes:tt| $body:block) => {
        $(#[$doc])*
        pub(in crate::interpreter) struct $name<$($($source),*)?>(PhantomData<($($($source,)*)?)>);

        impl<$($($source: Source),*)?> Place for $name<$($($source),*)?> {
            #[inline(always)]
            unsafe fn locate($machine: &mut Machine, $bytes: u64) -> Result<*mut u8, TrapCode> {
                // SAFETY: the operands are the encoder's for this place, and the body checks what the guest controls.
                unsafe { $body }
            }
        }
    };
}

place! {
    /// Memory 0, when it is 32-bit and only this thread can grow it.
    FirstMemory<A> |m, bytes| {
        let end = u64::from(A::read::<u32>(m)) + u64::from(m.next::<u32>()) + bytes;
        if end <= m.memory_bytes { Ok(m.memory.add((end - bytes) as usize)) } else { Err(TrapCode::MemoryOutOfBounds) }
    }
}

place! {
    AnyMemory |m, bytes| {
        let (address, offset) = (InSlot::read(m), m.next());
        locate_in_memory(&**m.next_field::<*const MemoryRecord>(), address, offset, bytes)
    }
}

#[inline(always)]
pub(in crate::interpreter) fn locate_in_memory(
    memory: &MemoryRecord,
    address: u64,
    offset: u64,
    bytes: u64,
) -> Result<*mut u8, TrapCode> {
    match address.checked_add(offset).and_then(|start| start.checked_add(bytes)) {
        Some(end) if end <= memory.length.load(Ordering::Acquire) as u64 => {
            Ok((memory.base + (end - bytes) as usize) as *mut u8)
        }
        _ => Err(TrapCode::MemoryOutOfBounds),
    }
}

place! { InContext |m, _| { Ok(m.next_field()) } }

place! { ImportedGlobal |m, _| { Ok(m.next_field::<*mut u8>().read()) } }

place! {
    TableElement<A> |m, _| {
        let (index, table) = (A::read::<u64>(m), &**m.next_field::<*const TableRecord>());
        if index < table.length { Ok((table.base + 8 * index as usize) as *mut u8) } else { Err(TrapCode::TableOutOfBounds) }
    }
}

place! {
    ObjectField<A> |m, _| {
        let object = A::read(m);
        Ok(m.object(object)?.add(m.next::<u32>() as usize))
    }
}

place! {
    ArrayElement<A> |m, bytes| {
        let (array, index): (u32, u32) = (InSlot::read(m), A::read(m));
        let array = m.object(array)?;
        if index < array.add(ARRAY_LENGTH_OFFSET as usize).cast::<u32>().read() {
            Ok(array.add(ARRAY_ELEMENTS_OFFSET as usize + index as usize * bytes as usize))
        } else {
            Err(TrapCode::ArrayOutOfBounds)
        }
    }
}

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
    Load<P: Place, T: Stored, D: Sink> |m| {
        let value = P::locate(m, size_of::<T::Narrow>() as u64)?.cast::<T::Narrow>().read_unaligned();
        D::write(m, T::widen(value));
        Ok(())
    }
}

step! {
    Store<P: Place, T: Stored, A: Source> |m| {
        let address = P::locate(m, size_of::<T::Narrow>() as u64)?;
        address.cast::<T::Narrow>().write_unaligned(T::narrow(A::read(m)));
        Ok(())
    }
}

step! {
    VectorLoad<P: Place> |m| {
        let value = P::locate(m, 16)?.cast::<V128>().read();
        m.next_vector().write(value);
        Ok(())
    }
}

step! {
    VectorStore<P: Place> |m| {
        P::locate(m, 16)?.cast::<V128>().write(m.next_vector().read());
        Ok(())
    }
}

step! {
    /// `memory.fill` or `memory.copy`, within a memory that [`FirstMemory`] serves.
    Bulk[FILL: bool, INTERRUPTIBLE: bool] |m| {
        let [dst, src, length] = [(); 3].map(|()| u64::from(m.next_argument() as u32));
        if dst + length > m.memory_bytes || !FILL && src + length > m.memory_bytes {
            return Err(TrapCode::MemoryOutOfBounds.into());
        }
        let flag = &(*m.context.cells()).interrupted;
        let interruption = if INTERRUPTIBLE { Interruption::by(flag) } else { Interruption::NEVER };
        let dst = m.memory.add(dst as usize);
        if FILL {
            Ok(interruption.fill(dst, src as u8, length as usize)?)
        } else {
            Ok(interruption.copy(dst, m.memory.add(src as usize), length as usize)?)
        }
    }
}
