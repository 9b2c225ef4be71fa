//! Where the host keeps a stream's items on their way.

use bytes::{Buf, Bytes, BytesMut};

/// Items that wait to be written to a stream.
pub trait WriteBuffer<T>: Send + Sync + 'static {
    /// Those that are left.
    fn remaining(&self) -> &[T];

    /// Drops the first so many.
    fn skip(&mut self, count: usize);

    /// Moves the first so many out.
    fn take(&mut self, count: usize) -> Vec<T>;
}

/// Room for items that are read from a stream.
pub trait ReadBuffer<T>: Send + Sync + 'static {
    /// Adds items, for which it has room.
    fn extend<I: IntoIterator<Item = T>>(&mut self, iter: I);

    /// How many more it has room for.
    fn remaining_capacity(&self) -> usize;

    /// Adds the first so many of another buffer's.
    fn move_from(&mut self, input: &mut dyn WriteBuffer<T>, count: usize)
    where
        T: 'static,
    {
        self.extend(input.take(count));
    }
}

/// A [`WriteBuffer`] that is made from a `Vec`.
#[derive(Debug)]
pub struct VecBuffer<T>(std::vec::IntoIter<T>);

impl<T> Default for VecBuffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for VecBuffer<T> {
    fn from(items: Vec<T>) -> Self {
        Self(items.into_iter())
    }
}

impl<T: Send + Sync + 'static> WriteBuffer<T> for VecBuffer<T> {
    fn remaining(&self) -> &[T] {
        self.0.as_slice()
    }

    fn skip(&mut self, count: usize) {
        if let Some(last) = count.checked_sub(1) {
            self.0.nth(last);
        }
    }

    fn take(&mut self, count: usize) -> Vec<T> {
        self.0.by_ref().take(count).collect()
    }
}

impl<T: Send + Sync + 'static> WriteBuffer<T> for Option<T> {
    fn remaining(&self) -> &[T] {
        self.as_slice()
    }

    fn skip(&mut self, count: usize) {
        self.take_if(|_| count > 0);
    }

    fn take(&mut self, count: usize) -> Vec<T> {
        self.take_if(|_| count > 0).into_iter().collect()
    }
}

macro_rules! byte_buffers {
    ($($ty:ty),*) => {$(
        impl WriteBuffer<u8> for $ty {
            fn remaining(&self) -> &[u8] {
                self
            }

            fn skip(&mut self, count: usize) {
                self.advance(count);
            }

            fn take(&mut self, count: usize) -> Vec<u8> {
                self.split_to(count).into()
            }
        }
    )*};
}

byte_buffers!(Bytes, BytesMut);

impl<T: Send + Sync + 'static> ReadBuffer<T> for Option<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, iter: I) {
        if self.is_none() {
            *self = iter.into_iter().next();
        }
    }

    fn remaining_capacity(&self) -> usize {
        self.is_none().into()
    }
}

/// It has room for as many as its capacity allows.
impl<T: Send + Sync + 'static> ReadBuffer<T> for Vec<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, iter: I) {
        Extend::extend(self, iter);
    }

    fn remaining_capacity(&self) -> usize {
        self.capacity() - self.len()
    }
}

impl ReadBuffer<u8> for BytesMut {
    fn extend<I: IntoIterator<Item = u8>>(&mut self, iter: I) {
        Extend::extend(self, iter);
    }

    fn remaining_capacity(&self) -> usize {
        self.capacity() - self.len()
    }
}
