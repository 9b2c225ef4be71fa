//! The spans and events of a function with the `tracing` flag. They use the caller's own `tracing` crate.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Ident;
use wit_parser::Type;

use super::interfaces::{Bound, Direction};
use super::names;
use super::scope::Scope;

/// Runs statements, which may await if the function is async, within the function's span.
pub fn in_span(scope: Scope, function: &Bound, body: TokenStream) -> TokenStream {
    if !function.style.is_traced {
        return body;
    }
    let name = match scope.interface.direction {
        Direction::Import => "wit-bindgen import",
        Direction::Export => "wit-bindgen export",
    };
    let module = scope.interface.parts.last().unwrap_or(&scope.interface.name);
    let function_name = &function.wit.name;
    let span = quote!(::tracing::trace_span!(#name, module = #module, function = #function_name));
    match function.style.is_async {
        true => quote!(::tracing::Instrument::instrument(async move { #body }, #span).await),
        false => quote!(let _span = #span.entered(); #body),
    }
}

/// The statements that record an import's arguments, and its `result`.
pub fn events(scope: Scope, function: &Bound, args: &[Ident]) -> (TokenStream, TokenStream) {
    if !function.style.is_traced {
        return Default::default();
    }
    let shown = |ty: Option<Type>, value: &dyn ToTokens| {
        let is_hidden = !function.style.traces_lists && ty.is_some_and(|ty| scope.plan.usage.contents(ty).has_list);
        if is_hidden { quote!("...") } else { quote!(::tracing::field::debug(&#value)) }
    };
    let fields = function.wit.params.iter().zip(args).map(|(param, arg)| {
        let name = names::snake(&param.name);
        let value = shown(Some(param.ty), arg);
        quote!(#name = #value)
    });
    let result = shown(function.wit.result, &quote!(result));
    (
        quote!(::tracing::event!(::tracing::Level::TRACE, { #(#fields),* }, "call");),
        quote!(::tracing::event!(::tracing::Level::TRACE, { result = #result }, "return");),
    )
}
