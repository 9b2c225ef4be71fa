//! Resources as the host holds them: its own by their representation, and any other through a handle.

use super::ResourceType;
use super::abi::{ComponentType, Context, Expected, Kind, Lift, Lower, Place, ResourceIndex};
use super::state::State;
use crate::api::vm_of_mut;
use crate::error::Context as _;
use crate::vm::{self, StoreId};
use crate::{AsContextMut, Result, ensure};
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What [`Resource`] and [`ResourceDynamic`] have in common.
struct HostResource {
    rep: u32,
    is_own: bool,
    /// Lowering takes a shared reference, so this notes that it has been given away.
    is_taken: AtomicBool,
}

impl HostResource {
    fn new(rep: u32, is_own: bool) -> Self {
        Self { rep, is_own, is_taken: AtomicBool::new(false) }
    }

    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let (_, wants_own) = place.resource();
        ensure!(self.is_own || !wants_own, "cannot give away a resource that is borrowed");
        ensure!(!self.is_taken.load(Relaxed), "the resource has been given away");
        self.is_taken.store(wants_own, Relaxed);
        cx.lower_handle(place, self.rep)
    }

    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(Self::new(cx.lift_handle(place)?, place.resource().1))
    }

    fn into_any(self, store: &mut vm::Store, ty: ResourceType) -> Result<ResourceAny> {
        ensure!(!self.is_taken.into_inner(), "the resource has been given away");
        ResourceAny::new(store, ty, self.rep, self.is_own, None)
    }
}

/// The type of the resource that a handle names.
fn handle_type(ty: Expected<'_>) -> Result<ResourceType> {
    match ty.ty.kind {
        Kind::Own(resource) | Kind::Borrow(resource) => Ok(ty.resources[resource.0 as usize]),
        _ => Err(ty.mismatch("resource")),
    }
}

/// A resource of the host's whose type is [`ResourceType::host::<T>()`](ResourceType::host). It is a number, such as
/// an index into a [`ResourceTable`](super::ResourceTable), and is either owned or borrowed.
pub struct Resource<T: 'static>(HostResource, PhantomData<fn() -> T>);

impl<T: 'static> Resource<T> {
    /// One that can be given to a guest, or lent.
    pub fn new_own(rep: u32) -> Self {
        Self(HostResource::new(rep, true), PhantomData)
    }

    /// One that can only be lent.
    pub fn new_borrow(rep: u32) -> Self {
        Self(HostResource::new(rep, false), PhantomData)
    }

    /// The number.
    pub fn rep(&self) -> u32 {
        self.0.rep
    }

    /// Whether it is owned.
    pub fn owned(&self) -> bool {
        self.0.is_own
    }

    /// As [`ResourceAny::try_into_resource`].
    pub fn try_from_resource_any(resource: ResourceAny, store: impl AsContextMut) -> Result<Self> {
        resource.try_into_resource(store)
    }

    /// The same resource behind a handle, as a [`Val`](super::Val) needs it.
    pub fn try_into_resource_any(self, mut store: impl AsContextMut) -> Result<ResourceAny> {
        self.0.into_any(vm_of_mut(&mut store), ResourceType::host::<T>())
    }
}

impl<T: 'static> ComponentType for Resource<T> {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        let name = std::any::type_name::<T>();
        ensure!(
            handle_type(ty)? == ResourceType::host::<T>(),
            "type mismatch: the resource is not the host's `{name}`"
        );
        Ok(())
    }
}

impl<T: 'static> Lower for Resource<T> {
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        self.0.lower(cx, place)
    }
}

impl<T: 'static> Lift for Resource<T> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(Self(HostResource::lift(cx, place)?, PhantomData))
    }
}

impl<T: 'static> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource").field("rep", &self.rep()).field("owned", &self.owned()).finish()
    }
}

/// Like [`Resource`], for a type that is [a number](ResourceType::host_dynamic) and not one of Rust's.
pub struct ResourceDynamic(HostResource, u32);

impl ResourceDynamic {
    /// One that can be given to a guest, or lent.
    pub fn new_own(rep: u32, ty: u32) -> Self {
        Self(HostResource::new(rep, true), ty)
    }

    /// One that can only be lent.
    pub fn new_borrow(rep: u32, ty: u32) -> Self {
        Self(HostResource::new(rep, false), ty)
    }

    /// The resource's number.
    pub fn rep(&self) -> u32 {
        self.0.rep
    }

    /// The type's number.
    pub fn ty(&self) -> u32 {
        self.1
    }

    /// Whether it is owned.
    pub fn owned(&self) -> bool {
        self.0.is_own
    }

    /// As [`ResourceAny::try_into_resource_dynamic`].
    pub fn try_from_resource_any(resource: ResourceAny, store: impl AsContextMut) -> Result<Self> {
        resource.try_into_resource_dynamic(store)
    }

    /// The same resource behind a handle, as a [`Val`](super::Val) needs it.
    pub fn try_into_resource_any(self, mut store: impl AsContextMut) -> Result<ResourceAny> {
        self.0.into_any(vm_of_mut(&mut store), ResourceType::host_dynamic(self.1))
    }
}

fn dynamic_type(ty: ResourceType) -> Result<u32> {
    ty.as_dynamic().context("type mismatch: the resource's type is not a dynamic one of the host's")
}

impl ComponentType for ResourceDynamic {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        dynamic_type(handle_type(ty)?).map(drop)
    }
}

impl Lower for ResourceDynamic {
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        ensure!(cx.resource_type(place).as_dynamic() == Some(self.1), "type mismatch: the resource has another type");
        self.0.lower(cx, place)
    }
}

impl Lift for ResourceDynamic {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(Self(HostResource::lift(cx, place)?, dynamic_type(cx.resource_type(place))?))
    }
}

impl fmt::Debug for ResourceDynamic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceDynamic").field("rep", &self.rep()).field("ty", &self.1).finish_non_exhaustive()
    }
}

/// What a [`ResourceAny`] names in its store.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostHandle {
    /// Tells it from others that have had its index.
    pub serial: u64,
    pub lends: u32,
    rep: u32,
    /// The root instance that it came from, which knows its destructor.
    origin: Option<(u32, ResourceIndex)>,
}

/// A handle to a resource of any type, also a guest's. One that is owned must be given away or
/// [dropped](Self::resource_drop); one that is borrowed ends with the host function that was given it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceAny {
    store: StoreId,
    index: u32,
    serial: u64,
    ty: ResourceType,
    is_own: bool,
}

impl ResourceAny {
    fn new(
        store: &mut vm::Store,
        ty: ResourceType,
        rep: u32,
        is_own: bool,
        origin: Option<(u32, ResourceIndex)>,
    ) -> Result<Self> {
        let state = State::of(store);
        let serial = state.next_serial();
        let index = state.add_host_handle(HostHandle { serial, lends: 0, rep, origin }, !is_own && origin.is_some())?;
        Ok(Self { store: store.id, index, serial, ty, is_own })
    }

    /// As [`Resource::try_into_resource_any`].
    pub fn try_from_resource<T: 'static>(resource: Resource<T>, store: impl AsContextMut) -> Result<Self> {
        resource.try_into_resource_any(store)
    }

    /// Gives up the handle for the host's resource that it names.
    ///
    /// # Errors
    /// If that has another type, or the handle is lent out or has ended.
    pub fn try_into_resource<T: 'static>(self, mut store: impl AsContextMut) -> Result<Resource<T>> {
        ensure!(self.ty == ResourceType::host::<T>(), "type mismatch: the resource has another type");
        Ok(Resource(HostResource::new(self.take(vm_of_mut(&mut store))?.rep, self.is_own), PhantomData))
    }

    /// Like [`try_into_resource`](Self::try_into_resource), for a dynamic type.
    pub fn try_into_resource_dynamic(self, mut store: impl AsContextMut) -> Result<ResourceDynamic> {
        let ty = dynamic_type(self.ty)?;
        Ok(ResourceDynamic(HostResource::new(self.take(vm_of_mut(&mut store))?.rep, self.is_own), ty))
    }

    /// The resource's type.
    pub fn ty(&self) -> ResourceType {
        self.ty
    }

    /// Whether it is owned.
    pub fn owned(&self) -> bool {
        self.is_own
    }

    /// Ends the handle. If it is owned and came from a guest, this runs the resource's destructor.
    ///
    /// # Errors
    /// If the handle is lent out or has ended, or the destructor fails.
    pub fn resource_drop(self, mut store: impl AsContextMut) -> Result<()> {
        let store = vm_of_mut(&mut store);
        crate::api::ensure_can_finish(store)?;
        let handle = self.take(store)?;
        let Some((root, resource)) = handle.origin.filter(|_| self.is_own) else { return Ok(()) };
        let instance = State::of(store).instance(root);
        let is_guests = instance.component.plan().definers[resource.0 as usize].is_some();
        let enters = is_guests && instance.destructors[resource.0 as usize].is_some();
        let destroy = |store: &mut vm::Store| State::destroy(store, root, resource, handle.rep);
        if enters { State::enter(store, root, destroy) } else { destroy(store) }
    }

    fn handle(self, store: &mut vm::Store) -> Result<HostHandle> {
        ensure!(self.store == store.id, "a resource was used with the wrong store");
        let handle = State::of(store).host_handles.get(self.index).filter(|handle| handle.serial == self.serial);
        handle.copied().context("the resource has been given away or dropped")
    }

    fn take(self, store: &mut vm::Store) -> Result<HostHandle> {
        let handle = self.handle(store)?;
        ensure!(handle.lends == 0, "cannot remove owned resource while borrowed");
        State::of(store).host_handles.remove(self.index);
        Ok(handle)
    }

    /// Fails unless it can be lowered as a handle of this type.
    pub(super) fn check(self, store: &mut vm::Store, ty: ResourceType, wants_own: bool) -> Result<()> {
        ensure!(self.ty == ty, "type mismatch: the resource has another type");
        ensure!(self.is_own || !wants_own, "cannot give away a resource that is borrowed");
        self.handle(store).map(drop)
    }
}

impl ComponentType for ResourceAny {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        handle_type(ty).map(drop)
    }
}

impl Lower for ResourceAny {
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let (ty, wants_own) = (cx.resource_type(place), place.resource().1);
        self.check(cx.store, ty, wants_own)?;
        let handle = if wants_own {
            self.take(cx.store)?
        } else {
            State::of(cx.store).lend_hosts(self.index)?;
            self.handle(cx.store)?
        };
        cx.lower_handle(place, handle.rep)
    }
}

impl Lift for ResourceAny {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let (resource, is_own) = place.resource();
        let (ty, rep) = (cx.resource_type(place), cx.lift_handle(place)?);
        Self::new(cx.store, ty, rep, is_own, Some((cx.from.member.root, resource)))
    }
}
