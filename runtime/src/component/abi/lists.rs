//! Lists and maps as the types of components.

use super::{ComponentType, Context, Endpoint, Expected, Kind, Lift, Lower, Place, Ty};
use crate::api::vm_of_mut;
use crate::{AsContextMut, Result, StoreContext, StoreContextMut};
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::sync::Arc;

impl<T: ComponentType> ComponentType for [T] {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::List, "list")?;
        T::typecheck(ty.member(0))
    }
}

impl<T: Lower> Lower for [T] {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let elements = cx.lower_list(place, self.len())?;
        T::lower_all(self, cx, elements)
    }
}

impl<T: ComponentType> ComponentType for Vec<T> {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        <[T]>::typecheck(ty)
    }
}

impl<T: Lower> Lower for Vec<T> {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        self[..].lower(cx, place)
    }
}

impl<T: Lift> Lift for Vec<T> {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let elements = cx.lift_list(place)?;
        cx.charge(elements.len.saturating_mul(size_of::<T>().max(1)))?;
        T::lift_all(cx, elements)
    }
}

impl<T: Lift> Lift for Box<[T]> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Vec::lift(cx, place).map(Self::from)
    }
}

impl<T: Lift> Lift for Arc<[T]> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Vec::lift(cx, place).map(Self::from)
    }
}

impl<T: ComponentType, const N: usize> ComponentType for [T; N] {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::FixedLengthList(N.try_into()?), &format!("list<_, {N}>"))?;
        T::typecheck(ty.member(0))
    }
}

impl<T: Lower, const N: usize> Lower for [T; N] {
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        self.iter().zip(place.items(N as u32)).try_for_each(|(item, place)| item.lower(cx, place))
    }
}

impl<T: Lift, const N: usize> Lift for [T; N] {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let items = place.items(N as u32).map(|place| T::lift(cx, place)).collect::<Result<Vec<_>>>()?;
        Ok(items.try_into().unwrap_or_else(|_| unreachable!("there is an item for each place")))
    }
}

macro_rules! maps {
    ($($map:ident<K: $($bound:ident)&* $(, $S:ident)?>;)*) => {$(
        impl<K: ComponentType, V: ComponentType $(, $S: Send + Sync)?> ComponentType for $map<K, V $(, $S)?> {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.kind(Kind::Map, "map")?;
                <(K, V)>::typecheck(ty.member(0))
            }
        }

        impl<K: Lower, V: Lower $(, $S: Send + Sync)?> Lower for $map<K, V $(, $S)?> {
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                let elements = cx.lower_list(place, self.len())?;
                self.iter().zip(elements.places()).try_for_each(|(entry, place)| entry.lower(cx, place))
            }
        }

        /// Of entries with the same key, the last counts.
        impl<K: Lift $(+ $bound)*, V: Lift $(, $S: BuildHasher + Default + Send + Sync + 'static)?> Lift for $map<K, V $(, $S)?> {
            fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
                Ok(Vec::<(K, V)>::lift(cx, place)?.into_iter().collect())
            }
        }
    )*};
}

maps! {
    HashMap<K: Eq & Hash, S>;
    BTreeMap<K: Ord>;
}

/// A list that stays in the guest's memory, and is read only when asked. It is meant for the arguments of a host
/// function: once the guest runs again, it may have put anything there.
pub struct WasmList<T> {
    side: Endpoint,
    element: Arc<Ty>,
    start: usize,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Lift> WasmList<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// An element; `None` if there is none at that index.
    pub fn get(&self, mut store: impl AsContextMut, index: usize) -> Option<Result<T>> {
        (index < self.len).then(|| self.read(&mut store, index))
    }

    /// All elements.
    pub fn iter<'a, U: 'static>(
        &'a self,
        store: impl Into<StoreContextMut<'a, U>>,
    ) -> Result<impl ExactSizeIterator<Item = Result<T>> + 'a> {
        let mut store = store.into();
        Ok((0..self.len).map(move |index| self.read(&mut store, index)))
    }

    fn read(&self, store: &mut impl AsContextMut, index: usize) -> Result<T> {
        let store = vm_of_mut(store);
        self.side.memory.iter().for_each(|memory| store.assert_owns(memory.0.store()));
        let place = Place::in_memory(&self.element, self.start + index * self.element.size);
        T::lift(&mut Context::lifting(store, &self.side, &[]), place)
    }
}

impl WasmList<u8> {
    /// The bytes, without a copy.
    pub fn as_le_slice<'a, T: 'static>(&self, store: impl Into<StoreContext<'a, T>>) -> &'a [u8] {
        &self.side.memory.map_or(&[][..], |memory| memory.data(store))[self.start..][..self.len]
    }
}

impl<T: ComponentType> ComponentType for WasmList<T> {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        <[T]>::typecheck(ty)
    }
}

impl<T: Lift> Lift for WasmList<T> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let elements = cx.lift_list(place)?;
        let element = place.ty.element().clone();
        Ok(Self { side: *cx.from, element, start: elements.start, len: elements.len, items: PhantomData })
    }
}
