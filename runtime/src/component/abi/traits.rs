//! The traits of the Rust types that stand for the types of components, and the check that the two agree.

use super::context::Elements;
use super::{Context, Kind, Place, Ty};
use crate::component::ResourceType;
use crate::error::Context as _;
use crate::{Error, Result, ensure, format_err};

/// A Rust type that stands for a type of the component model.
///
/// | Rust | WIT |
/// | --- | --- |
/// | `bool`, `char`, `i8` to `u64`, `f32`, `f64` | `bool`, `char`, `s8` to `u64`, `f32`, `f64` |
/// | `String`, `&str`, [`WasmStr`](super::WasmStr) | `string` |
/// | `Vec<T>`, `&[T]`, [`WasmList<T>`](super::WasmList) | `list<T>` |
/// | `HashMap<K, V>`, `BTreeMap<K, V>` | `map<K, V>` |
/// | A tuple, `Option<T>`, `Result<T, E>` with `()` for no payload | `tuple`, `option<T>`, `result<T, E>` |
/// | A struct or an enum that derives it; `flags!` | `record`, `variant`, `enum`; `flags` |
/// | [`Resource<T>`](crate::component::Resource), [`ResourceAny`](crate::component::ResourceAny) | `own<T>`, `borrow<T>` |
/// | `[T; N]` | `list<T, N>` |
/// | [`StreamReader<T>`](crate::component::StreamReader), [`FutureReader<T>`](crate::component::FutureReader) | `stream<T>`, `future<T>` |
pub trait ComponentType: Send + Sync {
    #[doc(hidden)]
    fn typecheck(ty: Expected<'_>) -> Result<()>;
}

/// A [`ComponentType`] that the host can give to a guest.
pub trait Lower: ComponentType {
    #[doc(hidden)]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()>;

    #[doc(hidden)]
    #[inline]
    fn lower_all(items: &[Self], cx: &mut Context<'_>, elements: Elements<'_>) -> Result<()>
    where
        Self: Sized,
    {
        items.iter().zip(elements.places()).try_for_each(|(item, place)| item.lower(cx, place))
    }
}

/// A [`ComponentType`] that the host can take from a guest.
pub trait Lift: ComponentType + Sized + 'static {
    #[doc(hidden)]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self>;

    #[doc(hidden)]
    #[inline]
    fn lift_all(cx: &mut Context<'_>, elements: Elements<'_>) -> Result<Vec<Self>> {
        let mut items = Vec::with_capacity(elements.len);
        for place in elements.places() {
            items.push(Self::lift(cx, place)?);
        }
        Ok(items)
    }
}

/// A tuple, as the parameters or the results of a function.
pub trait ComponentNamedList: ComponentType {}

/// [`ComponentType::typecheck`] of some type.
pub type Check = fn(Expected<'_>) -> Result<()>;

/// The type that a component has where the host has a [`ComponentType`].
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub(in crate::component) ty: &'a Ty,
    pub(in crate::component) resources: &'a [ResourceType],
}

impl Expected<'_> {
    pub(in crate::component) fn member(self, index: usize) -> Self {
        Self { ty: &self.ty.members[index].ty, ..self }
    }

    pub(in crate::component) fn mismatch(self, hosts: &str) -> Error {
        format_err!("type mismatch: the component has `{}`, and the host has `{hosts}`", self.ty)
    }

    pub(in crate::component) fn kind(self, kind: Kind, hosts: &str) -> Result<()> {
        if self.ty.kind == kind { Ok(()) } else { Err(self.mismatch(hosts)) }
    }

    pub(super) fn tuple(self, fields: &[Check]) -> Result<()> {
        self.kind(Kind::Tuple, "tuple")?;
        let (count, hosts) = (self.ty.members.len(), fields.len());
        ensure!(count == hosts, "type mismatch: the component has {count} values, and the host has {hosts}");
        fields.iter().enumerate().try_for_each(|(index, check)| check(self.member(index)))
    }

    fn named<'n>(
        self,
        kind: Kind,
        what: &str,
        members: impl Iterator<Item = (&'n str, Option<Check>)> + Clone,
    ) -> Result<()> {
        let names = members.clone().map(|(name, _)| name);
        if self.ty.kind != kind || !names.clone().eq(self.ty.members.iter().map(|member| &*member.name)) {
            return Err(self.mismatch(&format!("{what} {{ {} }}", names.collect::<Vec<_>>().join(", "))));
        }
        members.enumerate().try_for_each(|(index, (name, check))| {
            check.unwrap_or(<()>::typecheck)(self.member(index)).with_context(|| format!("in `{name}`"))
        })
    }

    /// Fails unless this is a record of these fields.
    pub fn record(self, fields: &[(&str, Check)]) -> Result<()> {
        self.named(Kind::Record, "record", fields.iter().map(|&(name, check)| (name, Some(check))))
    }

    /// Fails unless this is a variant of these cases.
    pub fn variant(self, cases: &[(&str, Option<Check>)]) -> Result<()> {
        self.named(Kind::Variant, "variant", cases.iter().copied())
    }

    /// Fails unless this is an enum of these cases.
    pub fn enumeration(self, names: &[&str]) -> Result<()> {
        self.named(Kind::Enum, "enum", names.iter().map(|&name| (name, None)))
    }

    /// Fails unless this is a set of these flags.
    pub fn flags(self, names: &[&str]) -> Result<()> {
        self.named(Kind::Flags, "flags", names.iter().map(|&name| (name, None)))
    }
}
