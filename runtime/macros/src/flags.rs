//! `flags!`, which defines a set of named bits that is a component type.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Ident, Result, Token, braced};

use crate::attributes::{TypeAttributes, component_name, is_ours};

/// The component model's limit.
const MAX_FLAGS: usize = 32;

pub struct Flags {
    attributes: Vec<Attribute>,
    ident: Ident,
    flags: Vec<Flag>,
}

struct Flag {
    attributes: Vec<Attribute>,
    ident: Ident,
}

impl Parse for Flags {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = Attribute::parse_outer(input)?;
        let ident = input.parse()?;
        let body;
        braced!(body in input);
        let flags = body.parse_terminated(Flag::parse, Token![;])?.into_iter().collect();
        Ok(Self { attributes, ident, flags })
    }
}

impl Parse for Flag {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<Token![const]>()?;
        Ok(Self { attributes, ident: input.parse()? })
    }
}

pub fn expand(Flags { attributes, ident, flags }: &Flags) -> Result<TokenStream> {
    let TypeAttributes { kind, wager } = TypeAttributes::parse(attributes)?;
    if kind.is_some() {
        return Err(Error::new(ident.span(), "flags are not a record, a variant or an enum"));
    }
    if !(1..=MAX_FLAGS).contains(&flags.len()) {
        let message = format!("there must be 1 to {MAX_FLAGS} flags, and `{ident}` has {}", flags.len());
        return Err(Error::new(ident.span(), message));
    }
    let names = flags.iter().map(|flag| component_name(&flag.attributes, &flag.ident)).collect::<Result<Vec<_>>>()?;
    let rust_names = flags.iter().map(|flag| flag.ident.to_string());
    let constants = flags.iter().enumerate().map(|(index, Flag { attributes, ident })| {
        let attributes = attributes.iter().filter(|attribute| !is_ours(attribute));
        let bits = 1u32 << index;
        quote!(#(#attributes)* pub const #ident: Self = Self { bits: #bits };)
    });
    let all = u32::MAX >> (MAX_FLAGS - flags.len());
    let attributes = attributes.iter().filter(|attribute| !is_ours(attribute));
    let operators = operators(ident);
    let internal = quote!(#wager::component::__internal);
    Ok(quote! {
        #(#attributes)*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct #ident {
            bits: u32,
        }

        impl #ident {
            #(#constants)*

            /// No flag.
            pub const fn empty() -> Self {
                Self { bits: 0 }
            }

            /// Every flag.
            pub const fn all() -> Self {
                Self { bits: #all }
            }

            /// Whether every flag of `other` is set.
            pub const fn contains(&self, other: Self) -> bool {
                self.bits & other.bits == other.bits
            }

            /// Whether any flag of `other` is set.
            pub const fn intersects(&self, other: Self) -> bool {
                self.bits & other.bits != 0
            }

            /// The bits, of which the first flag is the lowest.
            pub const fn as_array(&self) -> [u32; 1] {
                [self.bits]
            }
        }

        #operators

        impl ::core::fmt::Debug for #ident {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                #wager::component::__generated::format_flags(self.bits, &[#(#rust_names),*], __f)
            }
        }

        impl #wager::component::ComponentType for #ident {
            fn typecheck(__ty: #internal::Expected<'_>) -> #wager::Result<()> {
                __ty.flags(&[#(#names),*])
            }
        }

        impl #wager::component::Lower for #ident {
            #[inline]
            fn lower(&self, __cx: &mut #internal::Context<'_>, __place: #internal::Place<'_>) -> #wager::Result<()> {
                __cx.lower_flags(__place, self.bits)
            }
        }

        impl #wager::component::Lift for #ident {
            #[inline]
            fn lift(__cx: &mut #internal::Context<'_>, __place: #internal::Place<'_>) -> #wager::Result<Self> {
                ::core::result::Result::Ok(Self { bits: __cx.lift_flags(__place)? & #all })
            }
        }
    })
}

fn operators(ident: &Ident) -> TokenStream {
    let binary = [
        [quote!(BitOr), quote!(bitor), quote!(BitOrAssign), quote!(bitor_assign), quote!(|)],
        [quote!(BitAnd), quote!(bitand), quote!(BitAndAssign), quote!(bitand_assign), quote!(&)],
        [quote!(BitXor), quote!(bitxor), quote!(BitXorAssign), quote!(bitxor_assign), quote!(^)],
    ];
    let binary = binary.map(|[name, method, assign_name, assign_method, operator]| {
        quote! {
            impl ::core::ops::#name for #ident {
                type Output = Self;

                fn #method(self, other: Self) -> Self {
                    Self { bits: self.bits #operator other.bits }
                }
            }

            impl ::core::ops::#assign_name for #ident {
                fn #assign_method(&mut self, other: Self) {
                    *self = *self #operator other;
                }
            }
        }
    });
    quote! {
        #(#binary)*

        impl ::core::ops::Not for #ident {
            type Output = Self;

            fn not(self) -> Self {
                self ^ Self::all()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_number_of_flags_is_bounded() {
        for count in [0, 33] {
            let flags: String = (0..count).map(|index| format!("const F{index};")).collect();
            let message = crate::refusal(&format!("Many {{ {flags} }}"), super::expand);
            assert_eq!(message, format!("there must be 1 to 32 flags, and `Many` has {count}"));
        }
    }
}
