//! `#[derive(ComponentType, Lift, Lower)]`, for records, variants and enums.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use syn::{Data, DataEnum, DataStruct, DeriveInput, Error, Fields, Ident, Path, Result, Type, parse_quote};

use crate::attributes::{Kind, TypeAttributes, component_name};

/// A type that has been checked to have the shape of its kind.
struct Derived<'a> {
    input: &'a DeriveInput,
    kind: Kind,
    members: Vec<Member<'a>>,
    wager: Path,
}

/// A field or a case.
struct Member<'a> {
    ident: &'a Ident,
    name: String,
    /// Absent for a case without a payload.
    ty: Option<&'a Type>,
}

pub fn component_type(input: &DeriveInput) -> Result<TokenStream> {
    let derived = Derived::new(input)?;
    let wager = &derived.wager;
    let internal = quote!(#wager::component::__internal);
    let members = derived.members.iter().map(|Member { name, ty, .. }| {
        let check = ty.map(|ty| quote!(<#ty as #wager::component::ComponentType>::typecheck as #internal::Check));
        match (derived.kind, check) {
            (Kind::Record, check) => quote!((#name, #check)),
            (Kind::Variant, Some(check)) => quote!((#name, ::core::option::Option::Some(#check))),
            (Kind::Variant, None) => quote!((#name, ::core::option::Option::None)),
            (Kind::Enum, _) => quote!(#name),
        }
    });
    let expect = match derived.kind {
        Kind::Record => quote!(record),
        Kind::Variant => quote!(variant),
        Kind::Enum => quote!(enumeration),
    };
    let method = quote! {
        fn typecheck(__ty: #internal::Expected<'_>) -> #wager::Result<()> {
            __ty.#expect(&[#(#members),*])
        }
    };
    Ok(derived.implement(quote!(ComponentType), method))
}

pub fn lower(input: &DeriveInput) -> Result<TokenStream> {
    let derived = Derived::new(input)?;
    let wager = &derived.wager;
    let internal = quote!(#wager::component::__internal);
    let members = derived.members.iter().enumerate().map(|(index, Member { ident, ty, .. })| {
        let index = Literal::usize_unsuffixed(index);
        let lower = ty.map(|ty| quote!(<#ty as #wager::component::Lower>::lower));
        match (derived.kind, lower) {
            (Kind::Record, lower) => quote!(#lower(&self.#ident, __cx, __place.field(#index))?;),
            (_, Some(lower)) => quote! {
                Self::#ident(__payload) => {
                    let __place = __cx.lower_case(__place, #index)?;
                    #lower(__payload, __cx, __place)?;
                }
            },
            (Kind::Variant, None) => quote!(Self::#ident => { __cx.lower_case(__place, #index)?; }),
            (Kind::Enum, None) => quote!(Self::#ident => #index,),
        }
    });
    let body = match derived.kind {
        Kind::Record => quote!(#(#members)*),
        Kind::Variant => quote!(match self { #(#members)* }),
        Kind::Enum => quote!(__cx.lower_case(__place, match self { #(#members)* })?;),
    };
    let method = quote! {
        #[inline]
        fn lower(&self, __cx: &mut #internal::Context<'_>, __place: #internal::Place<'_>) -> #wager::Result<()> {
            #body
            ::core::result::Result::Ok(())
        }
    };
    Ok(derived.implement(quote!(Lower), method))
}

pub fn lift(input: &DeriveInput) -> Result<TokenStream> {
    let derived = Derived::new(input)?;
    let wager = &derived.wager;
    let internal = quote!(#wager::component::__internal);
    let members = derived.members.iter().enumerate().map(|(index, Member { ident, ty, .. })| {
        let is_last = index + 1 == derived.members.len();
        let index = Literal::usize_unsuffixed(index);
        let lift = ty.map(|ty| quote!(<#ty as #wager::component::Lift>::lift));
        if derived.kind == Kind::Record {
            return quote!(#ident: #lift(__cx, __place.field(#index))?);
        }
        // The runtime has checked that the case is in range.
        let case = if is_last { quote!(_) } else { quote!(#index) };
        let payload = lift.map(|lift| quote!((#lift(__cx, __place)?)));
        quote!(#case => Self::#ident #payload)
    });
    let body = match derived.kind {
        Kind::Record => quote!(::core::result::Result::Ok(Self { #(#members),* })),
        Kind::Variant | Kind::Enum => quote! {
            let (__case, __place) = __cx.lift_case(__place)?;
            ::core::result::Result::Ok(match __case { #(#members),* })
        },
    };
    let method = quote! {
        #[inline]
        fn lift(__cx: &mut #internal::Context<'_>, __place: #internal::Place<'_>) -> #wager::Result<Self> {
            #body
        }
    };
    Ok(derived.implement(quote!(Lift), method))
}

impl<'a> Derived<'a> {
    fn new(input: &'a DeriveInput) -> Result<Self> {
        let TypeAttributes { kind, wager } = TypeAttributes::parse(&input.attrs)?;
        let refuse = |message| Error::new(input.ident.span(), message);
        let kind = kind.ok_or_else(|| {
            refuse("say which component type this is, with `#[component(record)]`, `(variant)` or `(enum)`")
        })?;
        let members = match (kind, &input.data) {
            (Kind::Record, Data::Struct(data)) => fields(data)?,
            (Kind::Record, _) => return Err(refuse("a record must be a struct")),
            (_, Data::Enum(data)) if data.variants.is_empty() => return Err(refuse("there must be at least one case")),
            (_, Data::Enum(data)) => cases(data, kind)?,
            _ => return Err(refuse("a variant or an enum must be a Rust enum")),
        };
        Ok(Self { input, kind, members, wager })
    }

    /// Implements a trait wherever the type's parameters do.
    fn implement(&self, name: TokenStream, method: TokenStream) -> TokenStream {
        let wager = &self.wager;
        let ident = &self.input.ident;
        let mut generics = self.input.generics.clone();
        for parameter in generics.type_params_mut() {
            parameter.bounds.push(parse_quote!(#wager::component::#name));
        }
        let (parameters, arguments, bounds) = generics.split_for_impl();
        quote! {
            #[automatically_derived]
            impl #parameters #wager::component::#name for #ident #arguments #bounds {
                #method
            }
        }
    }
}

fn fields(data: &DataStruct) -> Result<Vec<Member<'_>>> {
    let mut members = Vec::new();
    for field in &data.fields {
        let ident = field.ident.as_ref().ok_or_else(|| Error::new_spanned(field, "a record's fields need names"))?;
        members.push(Member { ident, name: component_name(&field.attrs, ident)?, ty: Some(&field.ty) });
    }
    Ok(members)
}

fn cases(data: &DataEnum, kind: Kind) -> Result<Vec<Member<'_>>> {
    let mut members = Vec::new();
    for case in &data.variants {
        let ty = match &case.fields {
            Fields::Unit => None,
            fields if kind == Kind::Enum => {
                return Err(Error::new_spanned(fields, "an enum's cases have no payload: use `#[component(variant)]`"));
            }
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => Some(&fields.unnamed[0].ty),
            fields => return Err(Error::new_spanned(fields, "a case has at most one payload, without a name")),
        };
        members.push(Member { ident: &case.ident, name: component_name(&case.attrs, &case.ident)?, ty });
    }
    Ok(members)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_type_of_the_wrong_shape_is_refused() {
        for (input, expected) in [
            ("struct A { a: u8 }", "say which component type"),
            ("#[component(record)] enum A { B }", "must be a struct"),
            ("#[component(record)] struct A(u8);", "need names"),
            ("#[component(variant)] struct A { a: u8 }", "must be a Rust enum"),
            ("#[component(variant)] enum A {}", "at least one case"),
            ("#[component(variant)] enum A { B(u8, u8) }", "at most one payload"),
            ("#[component(variant)] enum A { B { c: u8 } }", "at most one payload"),
            ("#[component(enum)] enum A { B(u8) }", "no payload"),
            ("#[component(enum, variant)] enum A { B }", "only one of"),
            ("#[component(flags)] struct A { a: bool }", "flags!"),
            ("#[component(tuple)] struct A { a: u8 }", "expected `record`"),
            ("#[component(enum)] enum A { #[component(rename = \"b\")] B }", "expected `name"),
            ("#[component(enum)] enum A { #[component(name = \"b\", name = \"c\")] B }", "twice"),
        ] {
            let message = crate::refusal(input, super::component_type);
            assert!(message.contains(expected), "{input}: {message}");
        }
    }
}
