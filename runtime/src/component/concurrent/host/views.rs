//! What a producer writes to, and what a consumer reads from. Bytes can go straight to and from a guest's memory.

use super::buffers::{ReadBuffer, WriteBuffer};
use crate::api::vm_of_mut;
use crate::component::Lift;
use crate::component::abi::Context;
use crate::component::concurrent::channels::Buffer;
use crate::{AsContextMut, Result, StoreContextMut};
use std::io;
use std::marker::PhantomData;
use std::ops::Range;

/// The reader that a producer serves.
pub(super) enum Reader<'a> {
    Guest(&'a mut Buffer),
    /// With the bytes that have been written directly.
    Host(&'a mut Scratch),
}

#[derive(Default)]
pub(super) struct Scratch {
    pub bytes: Vec<u8>,
    pub written: usize,
}

impl Buffer {
    /// The addresses of what is left of a buffer of bytes.
    fn rest(&self) -> Range<usize> {
        let start = self.next(0).start;
        start..start + self.remaining()
    }

    fn advance(&mut self, count: usize) {
        self.progress += self.next(count).len;
    }
}

/// Where a [`StreamProducer`](super::traits::StreamProducer) puts items.
pub struct Destination<'a, T, B> {
    pub(super) buffer: &'a mut B,
    pub(super) reader: Reader<'a>,
    pub(super) items: PhantomData<fn() -> T>,
}

impl<'a, T, B> Destination<'a, T, B> {
    /// The same, for a while.
    pub fn reborrow(&mut self) -> Destination<'_, T, B> {
        let reader = match &mut self.reader {
            Reader::Guest(buffer) => Reader::Guest(buffer),
            Reader::Host(scratch) => Reader::Host(scratch),
        };
        Destination { buffer: self.buffer, reader, items: PhantomData }
    }

    /// The last buffer that was set, which is empty now, for its memory.
    pub fn take_buffer(&mut self) -> B
    where
        B: Default,
    {
        std::mem::take(self.buffer)
    }

    /// Gives the items to write.
    pub fn set_buffer(&mut self, buffer: B) {
        *self.buffer = buffer;
    }

    /// How many the reader has room for, if it is a guest.
    pub fn remaining(&self, _store: impl AsContextMut) -> Option<usize> {
        if let Reader::Guest(buffer) = &self.reader { Some(buffer.remaining()) } else { None }
    }
}

impl<'a, B> Destination<'a, u8, B> {
    /// The reader's own bytes. If that is the host, there are `capacity` of them.
    pub fn as_direct<D>(mut self, store: StoreContextMut<'a, D>, capacity: usize) -> DirectDestination<'a, D> {
        if let Reader::Host(scratch) = &mut self.reader {
            scratch.bytes.resize(scratch.written + capacity, 0);
        }
        DirectDestination { store, reader: self.reader }
    }
}

/// The bytes that a read is to fill.
pub struct DirectDestination<'a, D: 'static> {
    store: StoreContextMut<'a, D>,
    reader: Reader<'a>,
}

impl<D> DirectDestination<'_, D> {
    /// Those that have not been written.
    pub fn remaining(&mut self) -> &mut [u8] {
        match &mut self.reader {
            Reader::Guest(buffer) => {
                buffer.side.memory.map_or(&mut [], |memory| &mut memory.data_mut(&mut self.store)[buffer.rest()])
            }
            Reader::Host(scratch) => &mut scratch.bytes[scratch.written..],
        }
    }

    /// Says that the first so many of those have been. Panics if there are fewer.
    pub fn mark_written(&mut self, count: usize) {
        match &mut self.reader {
            Reader::Guest(buffer) => buffer.advance(count),
            Reader::Host(scratch) => scratch.written += scratch.bytes[scratch.written..][..count].len(),
        }
    }
}

impl<D> io::Write for DirectDestination<'_, D> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.remaining().write(bytes).inspect(|&count| self.mark_written(count))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The writer that a consumer serves.
pub(super) enum Writer<'a, T> {
    Guest(&'a mut Buffer),
    Host(&'a mut dyn WriteBuffer<T>),
}

/// Where a [`StreamConsumer`](super::traits::StreamConsumer) takes items from.
pub struct Source<'a, T>(pub(super) Writer<'a, T>);

impl<T: 'static> Source<'_, T> {
    /// The same, for a while.
    pub fn reborrow(&mut self) -> Source<'_, T> {
        Source(match &mut self.0 {
            Writer::Guest(buffer) => Writer::Guest(buffer),
            Writer::Host(items) => Writer::Host(*items),
        })
    }

    /// Takes as many items as `buffer` has room for.
    ///
    /// # Errors
    /// If a guest has given one that is not valid.
    pub fn read<B: ReadBuffer<T>, S: AsContextMut>(&mut self, mut store: S, buffer: &mut B) -> Result<()>
    where
        T: Lift,
    {
        let count = self.remaining(&mut store).min(buffer.remaining_capacity());
        match &mut self.0 {
            _ if count == 0 => {}
            Writer::Guest(source) => {
                let store = vm_of_mut(&mut store);
                source.side.memory.iter().for_each(|memory| store.assert_owns(memory.0.store()));
                let cx = &mut Context::lifting(store, &source.side, &[]);
                cx.charge(count.saturating_mul(size_of::<T>()))?;
                buffer.extend(T::lift_all(cx, source.next(count))?);
                source.progress += count;
            }
            Writer::Host(items) => buffer.move_from(*items, count),
        }
        Ok(())
    }

    /// How many items are on offer.
    pub fn remaining(&self, _store: impl AsContextMut) -> usize {
        match &self.0 {
            Writer::Guest(buffer) => buffer.remaining(),
            Writer::Host(items) => items.remaining().len(),
        }
    }
}

impl<'a> Source<'a, u8> {
    /// The writer's own bytes.
    pub fn as_direct<D>(self, store: StoreContextMut<'a, D>) -> DirectSource<'a, D> {
        DirectSource { store, writer: self.0 }
    }
}

/// The bytes that a write offers.
pub struct DirectSource<'a, D: 'static> {
    store: StoreContextMut<'a, D>,
    writer: Writer<'a, u8>,
}

impl<D> DirectSource<'_, D> {
    /// Those that have not been read.
    pub fn remaining(&mut self) -> &[u8] {
        match &self.writer {
            Writer::Guest(buffer) => buffer.side.memory.map_or(&[], |memory| &memory.data(&self.store)[buffer.rest()]),
            Writer::Host(items) => items.remaining(),
        }
    }

    /// Says that the first so many of those have been. Panics if there are fewer.
    pub fn mark_read(&mut self, count: usize) {
        match &mut self.writer {
            Writer::Guest(buffer) => buffer.advance(count),
            Writer::Host(items) => items.skip(items.remaining()[..count].len()),
        }
    }
}

impl<D> io::Read for DirectSource<'_, D> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.remaining().read(bytes).inspect(|&count| self.mark_read(count))
    }
}
