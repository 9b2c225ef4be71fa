//! The traits that a host implements for an imported interface: one for each resource, and one for the rest.
//!
//! Each has a `WithStore` twin for the functions that are given the store. A `HasData` implements that one.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;
use wit_parser::{Function, FunctionKind, TypeId};

use super::docs::doc;
use super::filters::Style;
use super::interfaces::{Bound, Interface, Resource};
use super::names;
use super::plan::Plan;
use super::scope::{Mode, Scope};
use super::usage::split_result;

/// What a host's function is given before its arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    /// `&mut self`, a view of the store's data.
    View,
    /// The store, which it holds even while it waits.
    Access,
    /// The way to the store from its event loop.
    Accessor,
}

impl Receiver {
    /// Only an `async func` lets the guest's other tasks run during the call.
    pub fn of_function(function: &Bound) -> Self {
        match Self::of_style(function.style) {
            Self::Accessor if !function.wit.kind.is_async() => Self::Access,
            receiver => receiver,
        }
    }

    pub fn of_style(style: Style) -> Self {
        match (style.has_store, style.is_async) {
            (false, _) => Self::View,
            (true, false) => Self::Access,
            (true, true) => Self::Accessor,
        }
    }

    /// The path of a method of the trait `owner` or of its twin.
    pub fn path(self, owner: &Ident, method: &Ident) -> TokenStream {
        let twin = with_store(owner);
        if self == Self::View { quote!(#owner::#method) } else { quote!(<_D as #twin<_T>>::#method) }
    }
}

struct Method {
    doc: TokenStream,
    ident: Ident,
    receiver: Receiver,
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

pub fn with_store(owner: &Ident) -> Ident {
    format_ident!("{owner}WithStore")
}

/// The trait and the method that implement a function.
pub fn method_path(scope: Scope, function: &Bound) -> TokenStream {
    let resource = scope.interface.resources.iter().find(|resource| Some(resource.id) == function.wit.kind.resource());
    let owner = match resource {
        Some(resource) => names::compound("Host", resource.name),
        None => trait_name(scope.plan, scope.interface),
    };
    Receiver::of_function(function).path(&owner, &method_name(scope, function.wit))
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
        receiver: Receiver::of_function(function),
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
        receiver: Receiver::of_style(resource.drop_style),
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
        receiver: Receiver::View,
        params: vec![(format_ident!("err"), ours)],
        result: quote!(#wager::Result<#theirs>),
        is_async: false,
    })
}

/// The trait, its implementation for `&mut`, which is what a host's getter mostly returns, and its `WithStore` twin.
fn define(scope: Scope, ident: &Ident, doc: &str, parents: &[Ident], methods: &[Method], is_send: bool) -> TokenStream {
    let send = is_send.then(|| quote!(::core::marker::Send));
    let (methods, twins): (Vec<_>, Vec<_>) = methods.iter().partition(|method| method.receiver == Receiver::View);
    let docs = methods.iter().map(|method| &method.doc);
    let signatures: Vec<_> = methods.iter().map(|method| method.signature(scope)).collect();
    let calls = methods.iter().map(|Method { ident: method, params, .. }| {
        let params = params.iter().map(|(name, _)| name);
        quote!(<_T as #ident>::#method(*self, #(#params),*))
    });
    let forwarding = (!scope.plan.options.skip_mut_forwarding_impls)
        .then(|| quote!(impl<_T: #ident + ?::core::marker::Sized> #ident for &mut _T { #(#signatures { #calls })* }));
    let twin = define_twin(scope, ident, parents, &twins, send.as_ref());
    quote! {
        #[doc = #doc]
        pub trait #ident: #(#parents +)* #send {
            #(#docs #signatures;)*
        }

        #forwarding

        #twin
    }
}

/// Without methods of its own, it is implemented for whatever has its parents.
fn define_twin(
    scope: Scope,
    owner: &Ident,
    parents: &[Ident],
    methods: &[&Method],
    send: Option<&TokenStream>,
) -> TokenStream {
    let wager = &scope.plan.wager;
    let ident = with_store(owner);
    let doc = format!("The functions that go with [`{owner}`] and are given the store, whose data is a `_T`.");
    let parents = parents.iter().map(with_store);
    let bounds = quote!(#wager::component::HasData + #(#parents<_T> +)* #send);
    let docs = methods.iter().map(|method| &method.doc);
    let signatures = methods.iter().map(|method| method.signature(scope));
    let blanket =
        methods.is_empty().then(|| quote!(impl<_T, _D: ?::core::marker::Sized + #bounds> #ident<_T> for _D {}));
    quote! {
        #[doc = #doc]
        pub trait #ident<_T>: #bounds {
            #(#docs #signatures;)*
        }

        #blanket
    }
}

impl Method {
    fn signature(&self, scope: Scope) -> TokenStream {
        let wager = &scope.plan.wager;
        let Self { ident, result, .. } = self;
        // A parameter may be called `store` too.
        let store = Ident::new("store", Span::mixed_site());
        let receiver = match self.receiver {
            Receiver::View => quote!(&mut self),
            Receiver::Access => quote!(#store: #wager::component::Access<'_, _T, Self>),
            Receiver::Accessor => quote!(#store: &#wager::component::Accessor<_T, Self>),
        };
        let params = self.params.iter().map(|(name, ty)| quote!(#name: #ty));
        let result = match self.is_async {
            true => quote!(impl ::core::future::Future<Output = #result> + ::core::marker::Send),
            false => result.clone(),
        };
        quote!(fn #ident(#receiver, #(#params),*) -> #result)
    }
}
