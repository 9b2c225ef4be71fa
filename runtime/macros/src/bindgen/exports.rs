//! The structs through which a host calls exports: an interface's `Guest`, or the world's own.
//!
//! Each has a twin of indices, which finds the exports by name once for a component and not for each instance.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;
use wit_parser::Function;

use super::docs::doc;
use super::interfaces::{Bound, Interface};
use super::scope::{Mode, Scope};
use super::{names, tracing};

/// A `TypedFunc` is covariant, so one that is stored with these parameters takes those of any lifetime.
const STORED: Mode = Mode::Borrowed("'static");
const PASSED: Mode = Mode::Borrowed("'_");

/// A field of both structs.
struct Export {
    field: Ident,
    index_type: TokenStream,
    /// The index, from `instance_pre` and `parent`.
    find: TokenStream,
    ty: TokenStream,
    /// The export, from `self`, `store` and `instance`.
    load: TokenStream,
}

/// The struct `ident`, for the scope's functions and for these interfaces.
pub fn guest(scope: Scope, ident: &Ident, nested: &[Interface]) -> TokenStream {
    let wager = &scope.plan.wager;
    let interface = scope.interface;
    let name = &interface.name;
    let functions = interface.functions.iter().map(|function| exported_function(scope, function));
    let exports: Vec<_> = functions.chain(nested.iter().map(|nested| exported_interface(scope, nested))).collect();
    let fields: Vec<_> = exports.iter().map(|export| &export.field).collect();
    let index_types = exports.iter().map(|export| &export.index_type);
    let finds = exports.iter().map(|export| &export.find);
    let types = exports.iter().map(|export| &export.ty);
    let loads = exports.iter().map(|export| &export.load);
    let parent = match interface.id {
        Some(_) => quote!(instance(instance_pre, #name)?),
        None => quote!(root(instance_pre)),
    };
    let indices = format_ident!("{ident}Indices");
    let guest_doc = doc(interface.docs, &format!("The exports of `{name}`, in one instance."));
    let indices_doc = format!("Where a component has the exports of [`{ident}`].");
    let calls = interface.functions_of(None).map(|function| calls(scope, function, quote!(self)));
    let accessors = nested.iter().map(|nested| accessor(scope, nested));
    let resources = resources(scope, ident);
    quote! {
        #guest_doc
        #[derive(Clone)]
        pub struct #ident {
            #(#fields: #types),*
        }

        #[doc = #indices_doc]
        #[derive(Clone)]
        pub struct #indices {
            #(#fields: #index_types),*
        }

        impl #indices {
            /// Finds the exports. Fails if one is missing or has another type.
            pub fn new<_T: 'static>(instance_pre: &#wager::component::InstancePre<_T>) -> #wager::Result<Self> {
                let parent = #wager::component::__generated::Exports::#parent;
                ::core::result::Result::Ok(Self { #(#fields: #finds),* })
            }

            /// The exports of an instance of that component.
            pub fn load(
                &self,
                mut store: impl #wager::AsContextMut,
                instance: &#wager::component::Instance,
            ) -> #wager::Result<#ident> {
                ::core::result::Result::Ok(#ident { #(#fields: #loads),* })
            }
        }

        impl #ident {
            #(#calls)*
            #(#accessors)*
        }

        #resources
    }
}

fn exported_function(scope: Scope, function: &Bound) -> Export {
    let wager = &scope.plan.wager;
    let name = &function.wit.name;
    let field = field_of(scope, function.wit);
    let signature = signature(scope, function.wit, params_mode(function, STORED));
    Export {
        index_type: quote!(#wager::component::ComponentExportIndex),
        find: quote!(parent.func::<#signature>(#name)?),
        ty: quote!(#wager::component::TypedFunc<#signature>),
        load: quote!(instance.get_typed_func(&mut store, &self.#field)?),
        field,
    }
}

fn exported_interface(scope: Scope, interface: &Interface) -> Export {
    let field = accessor_name(interface);
    let indices = scope.path(interface, quote!(GuestIndices));
    Export {
        find: quote!(#indices::new(instance_pre)?),
        index_type: indices,
        ty: scope.path(interface, quote!(Guest)),
        load: quote!(self.#field.load(&mut store, instance)?),
        field,
    }
}

/// Numbered, since the functions of different resources may have one name.
fn field_of(scope: Scope, function: &Function) -> Ident {
    let index = scope.interface.functions.iter().take_while(|other| other.wit.name != function.name).count();
    format_ident!("_{index}")
}

/// A concurrent call may start long after it is made, so it owns its arguments.
fn params_mode(function: &Bound, otherwise: Mode) -> Mode {
    if function.style.is_concurrent() { Mode::Owned } else { otherwise }
}

/// The two type arguments of a `TypedFunc`.
fn signature(scope: Scope, function: &Function, mode: Mode) -> TokenStream {
    let params = scope.tuple(function.params.iter().map(|param| param.ty), mode);
    let results = scope.tuple(function.result, Mode::Owned);
    quote!(#params, #results)
}

/// An interface gives way to the functions that every world's struct has.
fn accessor_name(interface: &Interface) -> Ident {
    let name = names::snake(&interface.parts.join("-"));
    let taken = ["new", "instantiate", "instantiate_async", "add_to_linker", "add_to_linker_imports"];
    if taken.iter().any(|taken| name == taken) { format_ident!("{name}_") } else { name }
}

fn accessor(scope: Scope, interface: &Interface) -> TokenStream {
    let name = accessor_name(interface);
    let guest = scope.path(interface, quote!(Guest));
    let doc = format!("The exports of `{}`.", interface.name);
    quote!(#[doc = #doc] pub fn #name(&self) -> &#guest { &self.#name })
}

/// For each resource, a view of `guest` that has the resource's functions.
fn resources(scope: Scope, guest: &Ident) -> TokenStream {
    let mut code = TokenStream::new();
    for resource in &scope.interface.resources {
        let ident = names::compound("Guest", resource.name);
        let accessor = names::snake(resource.name);
        let doc = format!("The functions of the resource `{}`.", resource.name);
        let functions = scope.interface.functions_of(Some(resource.id));
        let calls = functions.map(|function| calls(scope, function, quote!(self.guest)));
        code.extend(quote! {
            #[doc = #doc]
            pub struct #ident<'a> {
                guest: &'a #guest,
            }

            impl #ident<'_> {
                #(#calls)*
            }

            impl #guest {
                #[doc = #doc]
                pub fn #accessor(&self) -> #ident<'_> {
                    #ident { guest: self }
                }
            }
        });
    }
    code
}

/// `call_name` and `func_name`, for a function that `guest` holds.
fn calls(scope: Scope, function: &Bound, guest: TokenStream) -> TokenStream {
    let wager = &scope.plan.wager;
    let Bound { wit, style } = function;
    let field = field_of(scope, wit);
    let call = names::prefixed("call", wit.item_name());
    let func = names::prefixed("func", wit.item_name());
    let call_doc = doc(&wit.docs, &format!("Calls `{}`.", wit.name));
    let func_doc = format!("The function that [`Self::{call}`] calls.");
    let mode = params_mode(function, PASSED);
    let signature = signature(scope, wit, mode);
    // A parameter may be called `store` too.
    let store = Ident::new("store", Span::mixed_site());
    let args: Vec<_> = wit.params.iter().map(|param| names::snake(&param.name)).collect();
    let types = wit.params.iter().map(|param| scope.ty(param.ty, mode));
    let result = scope.ty_or_unit(wit.result, Mode::Owned);
    let asyncness = style.is_async.then(|| quote!(async));
    let (generics, first, bounds, run) = if style.is_concurrent() {
        (
            quote!(_T: ::core::marker::Send, _D: #wager::component::HasData),
            quote!(#store: &#wager::component::Accessor<_T, _D>),
            None,
            quote!(call_concurrent(#store, (#(#args,)*)).await),
        )
    } else {
        let bounds = style.is_async.then(|| quote!(where <_S as #wager::AsContext>::Data: ::core::marker::Send));
        let run = match style.is_async {
            true => quote!(call_async(#store.as_context_mut(), (#(#args,)*)).await),
            false => quote!(call(#store.as_context_mut(), (#(#args,)*))),
        };
        (quote!(_S: #wager::AsContextMut), quote!(mut #store: _S), bounds, run)
    };
    let unwrap = wit.result.map(|_| quote!(.map(|results| results.0)));
    let body = tracing::in_span(scope, function, quote!(self.#func().#run #unwrap));
    quote! {
        #call_doc
        pub #asyncness fn #call<#generics>(&self, #first, #(#args: #types),*)
            -> #wager::Result<#result> #bounds
        {
            #body
        }

        #[doc = #func_doc]
        pub fn #func(&self) -> #wager::component::TypedFunc<#signature> {
            #guest.#field
        }
    }
}
