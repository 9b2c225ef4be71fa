//! Values whose type is known only at run time.

use super::store::vm_of;
use super::types::variant_tests;
use crate::vm;
use crate::{AnyRef, ArrayRef, AsContext, ExnRef, ExternRef, Func, HeapType, RefType, Result, Rooted, StructRef};
use crate::{ValType, bail};

/// A 128-bit vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct V128(u128);

impl V128 {
    /// The bits, with lane 0 in the lowest.
    pub fn as_u128(&self) -> u128 {
        self.0
    }
}

impl From<u128> for V128 {
    fn from(bits: u128) -> Self {
        Self(bits)
    }
}

impl From<V128> for u128 {
    fn from(vector: V128) -> Self {
        vector.0
    }
}

/// Any Wasm value. In a reference, `None` is null.
#[derive(Clone, Copy, Debug)]
pub enum Val {
    /// An `i32`.
    I32(i32),
    /// An `i64`.
    I64(i64),
    /// The bits of an `f32`.
    F32(u32),
    /// The bits of an `f64`.
    F64(u64),
    /// A `v128`.
    V128(V128),
    /// A reference of the `func` hierarchy.
    FuncRef(Option<Func>),
    /// A reference of the `extern` hierarchy.
    ExternRef(Option<Rooted<ExternRef>>),
    /// A reference of the `any` hierarchy.
    AnyRef(Option<Rooted<AnyRef>>),
    /// A reference of the `exn` hierarchy.
    ExnRef(Option<Rooted<ExnRef>>),
    /// A continuation. Wager has none: it never gives this, and refuses to take it.
    ContRef(Option<ContRef>),
}

/// Stands for a continuation in [`Val::ContRef`].
#[derive(Clone, Copy, Debug)]
pub struct ContRef;

macro_rules! accessors {
    ($($variant:ident($value:ident) => $get:ident $unwrap:ident: $ty:ty = $result:expr;)*) => {$(
        #[doc = concat!("The value, if this is a [`", stringify!($variant), "`](Self::", stringify!($variant), ").")]
        #[inline]
        pub fn $get(&self) -> Option<$ty> {
            if let Self::$variant($value) = self { Some($result) } else { None }
        }

        #[doc = concat!("Like [`", stringify!($get), "`](Self::", stringify!($get), "), but panics for another variant.")]
        #[inline]
        #[track_caller]
        pub fn $unwrap(&self) -> $ty {
            self.$get().expect(concat!("expected ", stringify!($variant)))
        }
    )*};
}

impl Val {
    accessors! {
        I32(value) => i32 unwrap_i32: i32 = *value;
        I64(value) => i64 unwrap_i64: i64 = *value;
        F32(bits) => f32 unwrap_f32: f32 = f32::from_bits(*bits);
        F64(bits) => f64 unwrap_f64: f64 = f64::from_bits(*bits);
        V128(value) => v128 unwrap_v128: V128 = *value;
        FuncRef(value) => funcref unwrap_funcref: Option<&Func> = value.as_ref();
        ExternRef(value) => externref unwrap_externref: Option<&Rooted<ExternRef>> = value.as_ref();
        AnyRef(value) => anyref unwrap_anyref: Option<&Rooted<AnyRef>> = value.as_ref();
        FuncRef(value) => func_ref unwrap_func_ref: Option<&Func> = value.as_ref();
        ExternRef(value) => extern_ref unwrap_extern_ref: Option<&Rooted<ExternRef>> = value.as_ref();
        AnyRef(value) => any_ref unwrap_any_ref: Option<&Rooted<AnyRef>> = value.as_ref();
        ExnRef(value) => exnref unwrap_exnref: Option<&Rooted<ExnRef>> = value.as_ref();
    }

    /// The null of a heap type's hierarchy.
    pub fn null_ref(heap_type: &HeapType) -> Self {
        Self::zero(vm::ValType::Ref(vm::RefType { nullable: true, heap: heap_type.to_vm() }))
    }

    /// The null `funcref`.
    pub const fn null_func_ref() -> Self {
        Self::FuncRef(None)
    }

    /// The null `externref`.
    pub const fn null_extern_ref() -> Self {
        Self::ExternRef(None)
    }

    /// The null `anyref`.
    pub const fn null_any_ref() -> Self {
        Self::AnyRef(None)
    }

    /// Zero or null; `None` for a reference type without null.
    pub fn default_for_ty(ty: &ValType) -> Option<Self> {
        ty.as_ref().is_none_or(RefType::is_nullable).then(|| Self::zero(ty.to_vm()))
    }

    /// The reference, if this is one.
    pub fn ref_(self) -> Option<Ref> {
        match self {
            Self::FuncRef(func) => Some(Ref::Func(func)),
            Self::ExternRef(value) => Some(Ref::Extern(value)),
            Self::AnyRef(value) => Some(Ref::Any(value)),
            Self::ExnRef(value) => Some(Ref::Exn(value)),
            _ => None,
        }
    }

    /// The value's most precise type.
    ///
    /// # Errors
    /// If it is a reference of another store, or one that is no longer rooted.
    pub fn ty(&self, store: impl AsContext) -> Result<ValType> {
        let store = vm_of(&store);
        Ok(ValType::from_vm(&store.engine, self.exact_type(store)?))
    }

    /// Whether the value has this type.
    ///
    /// # Errors
    /// As for [`ty`](Self::ty), and if the type is of another engine.
    pub fn matches_ty(&self, context: impl AsContext, ty: &ValType) -> Result<bool> {
        let store = vm_of(&context);
        if let (Self::ExnRef(Some(exception)), Some(ty)) = (self, ty.as_ref()) {
            return exception.matches_ty(&context, ty.heap_type());
        }
        Ok(self.exact_type(store)?.matches(ty.to_vm_in(&store.engine)?, store.engine.types()))
    }

    fn exact_type(&self, store: &vm::Store) -> Result<vm::ValType> {
        Ok(self.general_bits(store)?.exact_type(store))
    }

    /// The bits of a value that must be of this store and have type `ty`. They are good until the next collection.
    #[inline]
    pub(super) fn to_typed_bits(self, store: &vm::Store, ty: vm::ValType) -> Result<vm::TypedBits> {
        let Some(value) = self.general_bits(store)?.cast(store, ty) else {
            let [expected, found] = [ty, self.exact_type(store)?].map(|ty| ValType::from_vm(&store.engine, ty));
            bail!("type mismatch: expected {expected}, found {found}");
        };
        Ok(value)
    }

    /// The same, without their type.
    #[inline]
    pub(super) fn to_bits(self, store: &vm::Store, ty: vm::ValType) -> Result<u128> {
        Ok(self.to_typed_bits(store, ty)?.bits(store, ty))
    }

    /// Zero or null, whether or not the type has null.
    #[inline]
    pub(super) fn zero(ty: vm::ValType) -> Self {
        match ty {
            vm::ValType::I32 => Self::I32(0),
            vm::ValType::I64 => Self::I64(0),
            vm::ValType::F32 => Self::F32(0),
            vm::ValType::F64 => Self::F64(0),
            vm::ValType::V128 => Self::V128(V128(0)),
            vm::ValType::Ref(ty) if ty.heap.top() == vm::HeapType::Cont => Self::ContRef(None),
            vm::ValType::Ref(ty) => Ref::null_of(ty.heap).into(),
        }
    }
}

/// Any Wasm reference. `None` is null.
#[derive(Clone, Copy, Debug)]
pub enum Ref {
    /// Of the `func` hierarchy.
    Func(Option<Func>),
    /// Of the `extern` hierarchy.
    Extern(Option<Rooted<ExternRef>>),
    /// Of the `any` hierarchy.
    Any(Option<Rooted<AnyRef>>),
    /// Of the `exn` hierarchy.
    Exn(Option<Rooted<ExnRef>>),
}

impl Ref {
    accessors! {
        Func(value) => as_func unwrap_func: Option<&Func> = value.as_ref();
        Extern(value) => as_extern unwrap_extern: Option<&Rooted<ExternRef>> = value.as_ref();
        Any(value) => as_any unwrap_any: Option<&Rooted<AnyRef>> = value.as_ref();
        Exn(value) => as_exn unwrap_exn: Option<&Rooted<ExnRef>> = value.as_ref();
    }

    /// The null of a heap type's hierarchy.
    pub fn null(heap_type: &HeapType) -> Self {
        Self::null_of(heap_type.to_vm())
    }

    fn null_of(heap: vm::HeapType) -> Self {
        match heap.top() {
            vm::HeapType::Func => Self::Func(None),
            vm::HeapType::Extern => Self::Extern(None),
            vm::HeapType::Exn => Self::Exn(None),
            _ => Self::Any(None),
        }
    }

    variant_tests! {
        is_func: Func,
        is_extern: Extern,
        is_any: Any,
        is_exn: Exn,
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Func(None) | Self::Extern(None) | Self::Any(None) | Self::Exn(None))
    }

    /// Whether this is not null.
    pub fn is_non_null(&self) -> bool {
        !self.is_null()
    }

    /// As [`Val::ty`].
    pub fn ty(&self, store: impl AsContext) -> Result<RefType> {
        Ok(Val::from(*self).ty(store)?.unwrap_ref().clone())
    }

    /// As [`Val::matches_ty`].
    pub fn matches_ty(&self, store: impl AsContext, ty: &RefType) -> Result<bool> {
        Val::from(*self).matches_ty(store, &ty.clone().into())
    }
}

impl From<Ref> for Val {
    fn from(reference: Ref) -> Self {
        match reference {
            Ref::Func(func) => Self::FuncRef(func),
            Ref::Extern(value) => Self::ExternRef(value),
            Ref::Any(value) => Self::AnyRef(value),
            Ref::Exn(value) => Self::ExnRef(value),
        }
    }
}

macro_rules! from_numbers {
    ($($ty:ty => $variant:ident($convert:expr),)*) => {$(
        impl From<$ty> for Val {
            #[inline]
            fn from(value: $ty) -> Self {
                Self::$variant($convert(value))
            }
        }
    )*};
}

from_numbers! {
    i32 => I32(i32::from),
    i64 => I64(i64::from),
    f32 => F32(f32::to_bits),
    f64 => F64(f64::to_bits),
    u128 => V128(V128::from),
    V128 => V128(V128::from),
}

macro_rules! from_references {
    ($($ty:ty => $variant:ident,)*) => {$(
        impl From<Option<$ty>> for Ref {
            fn from(value: Option<$ty>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }

        impl From<$ty> for Ref {
            fn from(value: $ty) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$ty>> for Val {
            fn from(value: Option<$ty>) -> Self {
                Ref::from(value).into()
            }
        }

        impl From<$ty> for Val {
            fn from(value: $ty) -> Self {
                Some(value).into()
            }
        }
    )*};
}

from_references! {
    Func => Func,
    Rooted<ExternRef> => Extern,
    Rooted<AnyRef> => Any,
    Rooted<StructRef> => Any,
    Rooted<ArrayRef> => Any,
    Rooted<ExnRef> => Exn,
}
