//! How the module of one interface spells a type, or the path of another module's item.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Lifetime};
use wit_parser::{Handle, Type, TypeDefKind, TypeId};

use super::interfaces::{Direction, Interface};
use super::names;
use super::options::Ownership;
use super::plan::Plan;
use super::usage::{Forms, definition};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub plan: &'a Plan<'a>,
    pub interface: &'a Interface<'a>,
}

/// Whether a type owns its lists and strings, or borrows them for a lifetime.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Owned,
    Borrowed(&'static str),
}

impl Scope<'_> {
    /// The path of an item of any interface's module.
    pub fn path(&self, interface: &Interface, item: impl ToTokens) -> TokenStream {
        let here = &self.interface.module;
        let shared = here.iter().zip(&interface.module).take_while(|(ours, theirs)| ours == theirs).count();
        let up = here[shared..].iter().map(|_| quote!(super));
        let down = &interface.module[shared..];
        quote!(#(#up::)* #(#down::)* #item)
    }

    /// The path of an item of the macro's module.
    pub fn root_path(&self, item: impl ToTokens) -> TokenStream {
        self.path(&self.plan.root_imports, item)
    }

    pub fn ty(&self, ty: Type, mode: Mode) -> TokenStream {
        match ty {
            Type::Bool => quote!(bool),
            Type::U8 => quote!(u8),
            Type::U16 => quote!(u16),
            Type::U32 => quote!(u32),
            Type::U64 => quote!(u64),
            Type::S8 => quote!(i8),
            Type::S16 => quote!(i16),
            Type::S32 => quote!(i32),
            Type::S64 => quote!(i64),
            Type::F32 => quote!(f32),
            Type::F64 => quote!(f64),
            Type::Char => quote!(char),
            Type::String => match mode.lifetime() {
                Some(lifetime) => quote!(&#lifetime str),
                None => quote!(::std::string::String),
            },
            Type::Id(id) if self.plan.resolve.types[id].name.is_some() => self.named(id, mode),
            Type::Id(id) => self.structure(id, mode),
            Type::ErrorContext => {
                let wager = &self.plan.wager;
                quote!(#wager::component::ErrorContext)
            }
        }
    }

    pub fn ty_or_unit(&self, ty: Option<Type>, mode: Mode) -> TokenStream {
        ty.map_or_else(|| quote!(()), |ty| self.ty(ty, mode))
    }

    /// A named type. One that has only an owned form is borrowed whole.
    pub fn named(&self, id: TypeId, mode: Mode) -> TokenStream {
        let path = self.path(self.plan.owner(id), self.type_name(id, mode));
        match (mode.lifetime(), self.plan.usage.forms(id)) {
            (Some(lifetime), Forms::Borrowed | Forms::Both) => quote!(#path<#lifetime>),
            (Some(lifetime), Forms::Owned) if self.plan.usage.contents(Type::Id(id)).has_heap => {
                quote!(&#lifetime #path)
            }
            _ => path,
        }
    }

    pub fn type_name(&self, id: TypeId, mode: Mode) -> Ident {
        let name = self.plan.resolve.types[id].name.as_deref().unwrap_or_default();
        let ident = names::type_name(name);
        match (self.plan.usage.forms(id), mode) {
            (Forms::Both, Mode::Owned) => format_ident!("{ident}Result"),
            (Forms::Both, Mode::Borrowed(_)) => format_ident!("{ident}Param"),
            _ if name == "guest" && self.plan.owner(id).direction == Direction::Export => format_ident!("Guest_"),
            _ => ident,
        }
    }

    /// A type that needs no definition in Rust, whether or not it has a name.
    pub fn structure(&self, id: TypeId, mode: Mode) -> TokenStream {
        let wager = &self.plan.wager;
        match &self.plan.resolve.types[id].kind {
            TypeDefKind::Type(target) => self.ty(*target, mode),
            TypeDefKind::Handle(Handle::Own(resource) | Handle::Borrow(resource)) => self.handle(*resource),
            TypeDefKind::List(element) => {
                let is_owning = self.plan.options.ownership == Ownership::Owning;
                let element = self.ty(*element, if is_owning { Mode::Owned } else { mode });
                match mode.lifetime() {
                    Some(lifetime) => quote!(&#lifetime [#element]),
                    None => quote!(::std::vec::Vec<#element>),
                }
            }
            TypeDefKind::FixedLengthList(element, length) => {
                let element = self.ty(*element, mode);
                let length = Literal::u32_unsuffixed(*length);
                quote!([#element; #length])
            }
            TypeDefKind::Stream(item) => {
                let item = self.ty_or_unit(*item, Mode::Owned);
                quote!(#wager::component::StreamReader<#item>)
            }
            TypeDefKind::Future(value) => {
                let value = self.ty_or_unit(*value, Mode::Owned);
                quote!(#wager::component::FutureReader<#value>)
            }
            TypeDefKind::Map(key, value) => {
                let key = self.ty(*key, mode);
                let value = self.ty(*value, mode);
                quote!(::std::collections::HashMap<#key, #value>)
            }
            TypeDefKind::Option(some) => {
                let some = self.ty(*some, mode);
                quote!(::core::option::Option<#some>)
            }
            TypeDefKind::Result(result) => {
                let ok = self.ty_or_unit(result.ok, mode);
                let error = self.ty_or_unit(result.err, mode);
                quote!(::core::result::Result<#ok, #error>)
            }
            TypeDefKind::Tuple(tuple) => self.tuple(tuple.types.iter().copied(), mode),
            other => unreachable!("a {} has a definition", other.as_str()),
        }
    }

    pub fn tuple(&self, types: impl IntoIterator<Item = Type>, mode: Mode) -> TokenStream {
        let types = types.into_iter().map(|ty| self.ty(ty, mode));
        quote!((#(#types,)*))
    }

    /// A guest's resources have no type of their own in the host.
    pub fn handle(&self, resource: TypeId) -> TokenStream {
        let wager = &self.plan.wager;
        if self.plan.owner(definition(self.plan.resolve, resource)).direction == Direction::Export {
            return quote!(#wager::component::ResourceAny);
        }
        let resource = self.named(resource, Mode::Owned);
        quote!(#wager::component::Resource<#resource>)
    }
}

impl Mode {
    pub fn lifetime(self) -> Option<Lifetime> {
        match self {
            Self::Owned => None,
            Self::Borrowed(name) => Some(Lifetime::new(name, Span::call_site())),
        }
    }
}
