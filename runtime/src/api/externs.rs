//! What instances import and export, and the two kinds of it that are small: globals and tags.

use super::store::{vm_of, vm_of_mut};
use crate::vm::{self, StoreId};
use crate::{AsContext, AsContextMut, ExternType, Func, FuncType, GlobalType, Memory, Result, SharedMemory, Table};
use crate::{TagType, Val, ensure};

macro_rules! externs {
    ($($(#[$doc:meta])* $kind:ident $into:ident,)*) => {
        /// Something that can be imported or exported.
        #[derive(Clone, Debug)]
        pub enum Extern { $($(#[$doc])* $kind($kind),)* }

        $(impl From<$kind> for Extern {
            fn from(item: $kind) -> Self {
                Self::$kind(item)
            }
        })*

        impl Extern {$(
            #[doc = concat!("The [`", stringify!($kind), "`], if this is one.")]
            #[inline]
            pub fn $into(self) -> Option<$kind> {
                if let Self::$kind(item) = self { Some(item) } else { None }
            }
        )*}

        impl Export<'_> {$(
            #[doc = concat!("The [`", stringify!($kind), "`], if this is one.")]
            pub fn $into(self) -> Option<$kind> {
                self.item.$into()
            }
        )*}
    };
}

externs! {
    /// A function.
    Func into_func,
    /// A global.
    Global into_global,
    /// A table.
    Table into_table,
    /// A memory of one store.
    Memory into_memory,
    /// A memory that stores can share.
    SharedMemory into_shared_memory,
    /// A tag.
    Tag into_tag,
}

impl Extern {
    /// The type that it was declared with.
    pub fn ty(&self, store: impl AsContext) -> ExternType {
        match self {
            Self::Func(func) => func.ty(store).into(),
            Self::Global(global) => global.ty(store).into(),
            Self::Table(table) => table.ty(store).into(),
            Self::Memory(memory) => memory.ty(store).into(),
            Self::SharedMemory(memory) => memory.ty().into(),
            Self::Tag(tag) => tag.ty(store).into(),
        }
    }

    #[inline]
    pub(super) fn from_vm(store: &vm::Store, item: vm::Extern) -> Self {
        match item {
            vm::Extern::Func(func) => Func(func).into(),
            vm::Extern::Table(table) => Table(table).into(),
            vm::Extern::Memory(memory) => match store.entities.shared_memory(memory) {
                Some(shared) => SharedMemory { memory: shared.clone(), engine: store.engine.clone() }.into(),
                None => Memory(memory).into(),
            },
            vm::Extern::Global(global) => Global(global).into(),
            vm::Extern::Tag(store, id) => Tag { store, id }.into(),
        }
    }

    /// Fails unless it is the store's, or is a shared memory of the store's engine.
    pub(super) fn check_store(&self, store: &vm::Store) -> Result<()> {
        let owner = match self {
            Self::Func(func) => func.0.store(),
            Self::Global(global) => global.0.value().store(),
            Self::Table(table) => table.0.store(),
            Self::Memory(memory) => memory.0.store(),
            Self::SharedMemory(memory) => return store.engine.ensure_same(&memory.engine, "shared memory"),
            Self::Tag(tag) => tag.store,
        };
        ensure!(owner == store.id, "it belongs to another store");
        Ok(())
    }

    pub(super) fn to_vm(&self, store: &mut vm::Store) -> Result<vm::Extern> {
        self.check_store(store)?;
        Ok(match self {
            Self::Func(func) => vm::Extern::Func(func.0),
            Self::Global(global) => vm::Extern::Global(global.0),
            Self::Table(table) => vm::Extern::Table(table.0),
            Self::Memory(memory) => vm::Extern::Memory(memory.0),
            Self::SharedMemory(shared) => vm::Extern::Memory(store.entities.add_shared_memory(&shared.memory)),
            Self::Tag(tag) => vm::Extern::Tag(tag.store, tag.id),
        })
    }
}

/// An export of an [`Instance`](crate::Instance), with its name.
#[derive(Clone, Debug)]
pub struct Export<'instance> {
    pub(super) name: &'instance str,
    pub(super) item: Extern,
}

impl<'instance> Export<'instance> {
    /// Its name.
    pub fn name(&self) -> &'instance str {
        self.name
    }

    /// Its type.
    pub fn ty(&self, store: impl AsContext) -> ExternType {
        self.item.ty(store)
    }

    /// What is exported.
    pub fn into_extern(self) -> Extern {
        self.item
    }
}

/// A global in a store.
#[derive(Clone, Copy, Debug)]
pub struct Global(pub(crate) vm::Global);

impl Global {
    /// Makes a global.
    ///
    /// # Errors
    /// If the value does not have the type, or is of another store.
    pub fn new(mut store: impl AsContextMut, ty: GlobalType, val: Val) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        let ty = vm::GlobalType { content: ty.content().to_vm_in(&store.engine)?, mutable: ty.mutability().is_var() };
        let value = val.to_typed_bits(store, ty.content)?;
        Ok(Self(store.new_global(ty, value)))
    }

    /// The global's type.
    pub fn ty(&self, store: impl AsContext) -> GlobalType {
        let store = vm_of(&store);
        store.assert_owns(self.0.value().store());
        GlobalType::from_vm(&store.engine, self.0.ty())
    }

    /// The global's value.
    pub fn get(&self, mut store: impl AsContextMut) -> Val {
        let store = vm_of_mut(&mut store);
        let value = store.entities.global_value(self.0);
        Val::from_typed_bits(store, value)
    }

    /// Changes the global's value.
    ///
    /// # Errors
    /// If the global is immutable, or the value does not have its type or is of another store.
    pub fn set(&self, mut store: impl AsContextMut, val: Val) -> Result<()> {
        let store = vm_of_mut(&mut store);
        store.assert_owns(self.0.value().store());
        ensure!(self.0.ty().mutable, "an immutable global cannot be set");
        store.set_global(self.0, val.to_typed_bits(store, self.0.ty().content)?);
        Ok(())
    }
}

#[cfg(feature = "component-model")]
impl Global {
    /// A mutable `i32` that is zero.
    pub(crate) fn new_word(store: &mut vm::Store) -> Self {
        Self(store.new_global(vm::GlobalType { content: vm::ValType::I32, mutable: true }, Self::bits(store, 0)))
    }

    pub(crate) fn word(self, store: &vm::Store) -> u32 {
        *store.get(self.0.value()) as u32
    }

    pub(crate) fn set_word(self, store: &mut vm::Store, word: u32) {
        store.set_global(self.0, Self::bits(store, word));
    }

    fn bits(store: &vm::Store, word: u32) -> vm::TypedBits {
        Val::I32(word.cast_signed()).general_bits(store).unwrap_or_else(|_| unreachable!("a number is of every store"))
    }
}

/// A tag in a store: the identity by which exceptions are caught.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub(super) store: StoreId,
    pub(super) id: u32,
}

impl Tag {
    /// Makes a tag that differs from every other.
    ///
    /// # Errors
    /// If the type is of another engine.
    pub fn new(mut store: impl AsContextMut, ty: &TagType) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        store.engine.ensure_same(ty.ty().engine(), "tag type")?;
        Ok(Self { store: store.id, id: store.new_tag(ty.ty().registered().id) })
    }

    /// The tag's type.
    pub fn ty(&self, store: impl AsContext) -> TagType {
        let store = vm_of(&store);
        store.assert_owns(self.store);
        TagType::new(FuncType::from_id(&store.engine, store.tag_type(self.id)))
    }

    /// Whether the two are the same tag.
    pub fn eq(a: &Self, b: &Self, store: impl AsContext) -> bool {
        [a, b].iter().for_each(|tag| vm_of(&store).assert_owns(tag.store));
        a.id == b.id
    }
}
