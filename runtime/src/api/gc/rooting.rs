//! The two lifetimes of a root: a scope, or an owner.

use crate::api::store::{vm_of, vm_of_mut};
use crate::vm::{self, Root};
use crate::{AsContext, AsContextMut, Result, StoreContext, StoreContextMut};
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// A kind of GC reference, such as [`ExternRef`](crate::ExternRef) or [`StructRef`](crate::StructRef).
///
/// The bound gives no way to turn one kind into another:
///
/// ```compile_fail,E0624
/// fn cast<A: wager::GcRef, B: wager::GcRef>(reference: A) -> B {
///     B::from_root(reference.root())
/// }
/// ```
#[expect(private_bounds, reason = "it seals the trait")]
pub trait GcRef: GcKind {}

impl<T: GcKind> GcRef for T {}

/// The sealed part of [`GcRef`]. A public trait in a private module would not do: a bound makes its methods callable.
pub(crate) trait GcKind: Copy + Send + Sync + 'static {
    const HEAP: vm::HeapType;

    /// The root must hold a reference of this kind.
    fn from_root(root: Root) -> Self;

    fn root(self) -> Root;
}

/// A [`Rooted`] or an [`OwnedRooted`].
#[expect(private_bounds, reason = "it seals the trait")]
pub trait RootedGcRef<T: GcRef>: Deref<Target = T> + RootKind {}

impl<T: GcRef, R: Deref<Target = T> + RootKind> RootedGcRef<T> for R {}

/// The sealed part of [`RootedGcRef`].
pub(crate) trait RootKind {}

impl<T: GcRef> RootKind for Rooted<T> {}
impl<T: GcRef> RootKind for OwnedRooted<T> {}

/// A reference that keeps its object alive until the scope that it was made in ends: the innermost [`RootScope`] or
/// host function, or else the store's life. Using it after that is an error.
#[derive(Clone, Copy, Debug)]
pub struct Rooted<T: GcRef>(T);

impl<T: GcRef> Rooted<T> {
    /// `reference` must be a current one of this store and of this kind.
    #[inline]
    pub(crate) fn new(store: &mut vm::Store, reference: u32) -> Self {
        Self(T::from_root(store.root(reference)))
    }

    pub(crate) fn nullable(store: &mut vm::Store, reference: u32) -> Option<Self> {
        (reference != 0).then(|| Self::new(store, reference))
    }

    /// The root must hold a reference of this kind.
    pub(super) fn from_root(root: Root) -> Self {
        Self(T::from_root(root))
    }

    #[inline]
    pub(crate) fn resolve(self, store: &vm::Store) -> Result<u32> {
        store.resolve(self.0.root())
    }

    /// Another root for the same object, which lasts until it is dropped.
    pub fn to_owned_rooted(&self, mut store: impl AsContextMut) -> Result<OwnedRooted<T>> {
        let store = vm_of_mut(&mut store);
        Ok(OwnedRooted::new(store, self.resolve(store)?))
    }

    /// Whether the two are the same root, which is more than referring to the same object.
    pub fn rooted_eq(a: Self, b: Self) -> bool {
        a.0.root() == b.0.root()
    }

    /// Whether the two refer to the same object.
    pub fn ref_eq(store: impl AsContext, a: &impl RootedGcRef<T>, b: &impl RootedGcRef<T>) -> Result<bool> {
        let store = vm_of(&store);
        Ok(store.resolve(a.root())? == store.resolve(b.root())?)
    }

    /// A hash that agrees with [`rooted_eq`](Self::rooted_eq).
    pub fn rooted_hash<H: Hasher>(&self, state: &mut H) {
        self.0.root().hash(state);
    }

    /// A hash that agrees with [`ref_eq`](Self::ref_eq), also after a collection. Objects move, so all structs or arrays
    /// of one type have the same.
    pub fn ref_hash<H: Hasher>(&self, store: impl AsContext, state: &mut H) -> Result<()> {
        let store = vm_of(&store);
        let reference = self.resolve(store)?;
        match (store.host_value(reference), store.any_type(reference)) {
            (Some(value), _) => std::ptr::from_ref(value).addr().hash(state),
            (None, vm::HeapType::I31) => reference.hash(state),
            (None, ty) => ty.hash(state),
        }
        Ok(())
    }
}

impl<T: GcRef> Deref for Rooted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A reference that keeps its object alive until it and its clones are dropped.
#[derive(Clone, Debug)]
pub struct OwnedRooted<T: GcRef> {
    reference: T,
    token: Arc<()>,
}

impl<T: GcRef> OwnedRooted<T> {
    /// `reference` must be a current one of this store and of this kind.
    pub(crate) fn new(store: &mut vm::Store, reference: u32) -> Self {
        let (root, token) = store.root_owned(reference);
        Self { reference: T::from_root(root), token }
    }

    /// Kind `U` must include kind `T`.
    pub(super) fn upcast<U: GcRef>(self) -> OwnedRooted<U> {
        OwnedRooted { reference: U::from_root(self.reference.root()), token: self.token }
    }

    /// As [`Rooted::ref_eq`].
    pub fn ref_eq(store: impl AsContext, a: &impl RootedGcRef<T>, b: &impl RootedGcRef<T>) -> Result<bool> {
        Rooted::ref_eq(store, a, b)
    }

    /// As [`Rooted::rooted_hash`].
    pub fn rooted_hash<H: Hasher>(&self, state: &mut H) {
        Rooted(self.reference).rooted_hash(state);
    }

    /// As [`Rooted::ref_hash`].
    ///
    /// # Panics
    /// If this is of another store.
    pub fn ref_hash<H: Hasher>(&self, store: impl AsContext, state: &mut H) {
        Rooted(self.reference).ref_hash(store, state).expect("object used with the wrong store");
    }

    /// A root for the same object in the current scope.
    ///
    /// # Panics
    /// If this is of another store.
    pub fn to_rooted(&self, mut context: impl AsContextMut) -> Rooted<T> {
        let store = vm_of_mut(&mut context);
        Rooted::new(store, store.resolve(self.reference.root()).expect("object used with the wrong store"))
    }
}

impl<T: GcRef> Deref for OwnedRooted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.reference
    }
}

/// Lends a store, and ends the [`Rooted`] references that are made through it when it is dropped.
///
/// ```
/// # use wager::*;
/// # let mut store = Store::<()>::default();
/// let text = ExternRef::new(RootScope::new(&mut store), "short-lived")?;
/// assert!(text.data(&store).is_err());
/// # Ok::<(), Error>(())
/// ```
pub struct RootScope<C: AsContextMut> {
    store: C,
    scope: usize,
}

impl<C: AsContextMut> RootScope<C> {
    /// Opens a scope.
    pub fn new(store: C) -> Self {
        Self { scope: vm_of(&store).roots.scope(), store }
    }

    /// Makes room for this many more roots.
    pub fn reserve(&mut self, additional: usize) {
        vm_of_mut(&mut self.store).roots.reserve(additional);
    }
}

impl<C: AsContextMut> Drop for RootScope<C> {
    fn drop(&mut self) {
        vm_of_mut(&mut self.store).roots.close(self.scope);
    }
}

impl<C: AsContextMut> AsContext for RootScope<C> {
    type Data = C::Data;

    fn as_context(&self) -> StoreContext<'_, C::Data> {
        self.store.as_context()
    }
}

impl<C: AsContextMut> AsContextMut for RootScope<C> {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, C::Data> {
        self.store.as_context_mut()
    }
}
