//! The procedural macros of Wager. Use them through `wager::component`, where they are documented.
//!
//! They know nothing of the canonical ABI. A derive only names a type's fields or cases, and the runtime knows where
//! each one lies. `bindgen!` writes the types, traits and calls that a host would otherwise write by hand.
#![forbid(unsafe_code)]

mod attributes;
mod bindgen;
mod derive;
mod flags;

use proc_macro::TokenStream;
use syn::parse::Parse;

#[proc_macro_derive(ComponentType, attributes(component))]
pub fn component_type(input: TokenStream) -> TokenStream {
    expand(input, derive::component_type)
}

#[proc_macro_derive(Lift, attributes(component))]
pub fn lift(input: TokenStream) -> TokenStream {
    expand(input, derive::lift)
}

#[proc_macro_derive(Lower, attributes(component))]
pub fn lower(input: TokenStream) -> TokenStream {
    expand(input, derive::lower)
}

#[proc_macro]
pub fn flags(input: TokenStream) -> TokenStream {
    expand(input, flags::expand)
}

#[proc_macro]
pub fn bindgen(input: TokenStream) -> TokenStream {
    expand(input, bindgen::expand)
}

fn expand<T: Parse>(input: TokenStream, generate: fn(&T) -> syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    syn::parse(input).and_then(|input| generate(&input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The message with which a macro refuses this input.
#[cfg(test)]
fn refusal<T: Parse>(input: &str, generate: fn(&T) -> syn::Result<proc_macro2::TokenStream>) -> String {
    match syn::parse_str(input).and_then(|input| generate(&input)) {
        Ok(_) => panic!("accepted: {input}"),
        Err(error) => error.to_string(),
    }
}
