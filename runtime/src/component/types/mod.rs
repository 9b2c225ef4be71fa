//! The types of components, for a host that looks at them at run time.

mod items;
mod values;

pub use items::{Component, ComponentExtern, ComponentFunc, ComponentInstance, ComponentItem, Module};
pub use values::{Case, Enum, Field, Flags, List, Map, OptionType, Record, ResultType, Tuple, Type, Variant};
pub use values::{FixedLengthList, FutureType, StreamType};

use super::abi::ResourceIndex;
use crate::vm::StoreId;
use std::any::TypeId;
use std::sync::Arc;

/// What each [`ResourceIndex`] of a component stands for.
pub(super) type Resources = Arc<[ResourceType]>;

/// The type of a resource. Each instance of a component has types of its own for the resources that it defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceType(Identity);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Identity {
    Host(TypeId),
    Dynamic(u32),
    Guest(StoreId, u32, ResourceIndex),
    /// That of a component which has not been instantiated.
    Abstract(u64, ResourceIndex),
}

impl ResourceType {
    /// That of a [`Resource<T>`](super::Resource).
    pub fn host<T: 'static>() -> Self {
        Self(Identity::Host(TypeId::of::<T>()))
    }

    /// That of a [`ResourceDynamic`](super::ResourceDynamic) with this number for its type.
    pub fn host_dynamic(payload: u32) -> Self {
        Self(Identity::Dynamic(payload))
    }

    pub(super) fn of_guest(store: StoreId, root: u32, index: ResourceIndex) -> Self {
        Self(Identity::Guest(store, root, index))
    }

    pub(super) fn of_component(component: u64, index: ResourceIndex) -> Self {
        Self(Identity::Abstract(component, index))
    }

    pub(super) fn as_dynamic(self) -> Option<u32> {
        if let Identity::Dynamic(payload) = self.0 { Some(payload) } else { None }
    }
}
