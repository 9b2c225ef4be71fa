//! The traits that a host implements for an imported interface: one for each resource, and one for the rest.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Ident;
use wit_parser::{Function, FunctionKind, TypeId};

use super::docs::doc;
use super::interfaces::{Bound, Interface, Resource};
use super::names;
use super::plan::Plan;
use super::scope::{Mode, Scope};
use super::usage::split_result;

struct Method {
    doc: TokenStream,
    ident: Ident,
    params: Vec<(Ident, TokenStream)>,
    result: TokenStream,
    is_async: bool,
}

pub fn host_traits(scope: Scope) -> TokenStream {
    let interface = scope.interface;
    let mut code = TokenStream::new();
    let mut parents = Vec::new();
    for resource in &interface.resources {
        let ident = names::compound("Host", resource.name);
        let mut methods: Vec<_> = interface.functions_of(Some(resource.id)).map(|bound| method(scope, bound)).collect();
        methods.push(destructor(scope, resource));
        let doc = format!("What a host implements for the resource `{}`.", resource.name);
        let is_send = methods.iter().any(|method| method.is_async);
        code.extend(define(scope, &ident, &doc, &[], &methods, is_send));
        parents.push(ident);
    }
    let functions = interface.functions_of(None).map(|bound| method(scope, bound));
    let methods: Vec<_> = functions.chain(interface.types.iter().filter_map(|&id| conversion(scope, id))).collect();
    let doc = format!("What a host implements to provide the imports of `{}`.", interface.name);
    code.extend(define(scope, &trait_name(scope.plan, interface), &doc, &parents, &methods, interface.has_async()));
    code
}

/// The trait of an interface as a whole.
pub fn trait_name(plan: &Plan, interface: &Interface) -> Ident {
    match interface.id {
        Some(_) => format_ident!("Host"),
        None => format_ident!("{}Imports", plan.world),
    }
}

/// The trait and the method that implement a function.
pub fn method_path(scope: Scope, function: &Function) -> TokenStream {
    let resource = scope.interface.resources.iter().find(|resource| Some(resource.id) == function.kind.resource());
    let owner = match resource {
        Some(resource) => names::compound("Host", resource.name),
        None => trait_name(scope.plan, scope.interface),
    };
    let method = method_name(scope, function);
    quote!(#owner::#method)
}

/// The error type in WIT, if the host returns its own in place of it.
pub fn converted_error(scope: Scope, function: &Bound) -> Option<TypeId> {
    let (_, error) = split_result(scope.plan.resolve, function.wit.result?)?;
    (function.style.is_trappable && scope.plan.replacements.errors.contains_key(&error)).then_some(error)
}

pub fn conversion_name(scope: Scope, error: TypeId) -> Ident {
    names::prefixed("convert", scope.plan.resolve.types[error].name.as_deref().unwrap_or_default())
}

/// A resource's own function gives way to its constructor and destructor.
fn method_name(scope: Scope, function: &Function) -> Ident {
    let is_constructor = |function: &Function| matches!(function.kind, FunctionKind::Constructor(_));
    let resource = function.kind.resource();
    match function.item_name() {
        _ if is_constructor(function) => format_ident!("new"),
        "new" if scope.interface.functions_of(resource).any(|other| is_constructor(other.wit)) => format_ident!("new_"),
        "drop" if resource.is_some() => format_ident!("drop_"),
        name => names::snake(name),
    }
}

fn method(scope: Scope, function: &Bound) -> Method {
    let Plan { wager, resolve, replacements, .. } = scope.plan;
    let wit = function.wit;
    let plain = scope.ty_or_unit(wit.result, Mode::Owned);
    let result = if let Some(error) = converted_error(scope, function) {
        let ok = scope.ty_or_unit(wit.result.and_then(|result| split_result(resolve, result)?.0), Mode::Owned);
        let error = scope.root_path(&replacements.errors[&error]);
        quote!(::core::result::Result<#ok, #error>)
    } else if function.style.is_trappable {
        quote!(#wager::Result<#plain>)
    } else {
        plain
    };
    Method {
        doc: doc(&wit.docs, &format!("The function `{}`.", wit.name)),
        ident: method_name(scope, wit),
        params: wit.params.iter().map(|param| (names::snake(&param.name), scope.ty(param.ty, Mode::Owned))).collect(),
        result,
        is_async: function.style.is_async,
    }
}

fn destructor(scope: Scope, resource: &Resource) -> Method {
    let wager = &scope.plan.wager;
    Method {
        doc: quote!(#[doc = "Called when a guest drops the resource that it owns. An error traps."]),
        ident: format_ident!("drop"),
        params: vec![(format_ident!("rep"), scope.handle(resource.id))],
        result: quote!(#wager::Result<()>),
        is_async: resource.drop_style.is_async,
    }
}

fn conversion(scope: Scope, id: TypeId) -> Option<Method> {
    let wager = &scope.plan.wager;
    let ours = scope.root_path(scope.plan.replacements.errors.get(&id)?);
    let theirs = scope.named(id, Mode::Owned);
    Some(Method {
        doc: quote!(#[doc = "Turns the host's error into the one that the guest sees, or fails with a trap."]),
        ident: conversion_name(scope, id),
        params: vec![(format_ident!("err"), ours)],
        result: quote!(#wager::Result<#theirs>),
        is_async: false,
    })
}

/// The trait, its implementation for `&mut`, which is what a host's getter mostly returns, and its `WithStore` twin.
fn define(scope: Scope, ident: &Ident, doc: &str, parents: &[Ident], methods: &[Method], is_send: bool) -> TokenStream {
    let wager = &scope.plan.wager;
    let send = is_send.then(|| quote!(::core::marker::Send));
    let docs = methods.iter().map(|method| &method.doc);
    let signatures: Vec<_> = methods.iter().map(Method::signature).collect();
    let calls = methods.iter().map(|Method { ident: method, params, .. }| {
        let params = params.iter().map(|(name, _)| name);
        quote!(<_T as #ident>::#method(*self, #(#params),*))
    });
    let forwarding = (!scope.plan.options.skip_mut_forwarding_impls)
        .then(|| quote!(impl<_T: #ident + ?::core::marker::Sized> #ident for &mut _T { #(#signatures { #calls })* }));
    let with_store = format_ident!("{ident}WithStore");
    quote! {
        #[doc = #doc]
        pub trait #ident: #(#parents +)* #send {
            #(#docs #signatures;)*
        }

        #forwarding

        /// The functions that are given the whole store. There are none, so every `HasData` implements it.
        pub trait #with_store<_T>: #wager::component::HasData {}

        impl<_T, _D: #wager::component::HasData + ?::core::marker::Sized> #with_store<_T> for _D {}
    }
}

impl Method {
    fn signature(&self) -> TokenStream {
        let Self { ident, result, .. } = self;
        let params = self.params.iter().map(|(name, ty)| quote!(#name: #ty));
        let result = match self.is_async {
            true => quote!(impl ::core::future::Future<Output = #result> + ::core::marker::Send),
            false => result.clone(),
        };
        quote!(fn #ident(&mut self, #(#params),*) -> #result)
    }
}
