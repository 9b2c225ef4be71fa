//! The `add_to_linker` functions, which define each import as a call of the host's trait.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::host_traits::{Receiver, conversion_name, converted_error, method_path, trait_name, with_store};
use super::interfaces::{Bound, Interface, Resource};
use super::link_options::{Features, gate};
use super::scope::{Mode, Scope};
use super::{names, tracing};

/// The functions of an interface's module.
pub fn link_interface(scope: Scope) -> TokenStream {
    let wager = &scope.plan.wager;
    let interface = scope.interface;
    let features = Features::of_interface(scope.plan, interface);
    let signature = |target| signature(scope, target, &features, &needed_traits(scope), &[interface]);
    let into_instance = signature(quote!(instance: &mut #wager::component::LinkerInstance<'_, _T>));
    let into_linker = signature(quote!(linker: &mut #wager::component::Linker<_T>));
    let name = interface.id.and_then(|id| scope.plan.resolve.id_of(id)).unwrap_or_else(|| interface.name.clone());
    let options = features.any().then(|| quote!(options,));
    let definitions = definitions(scope);
    quote! {
        /// Defines this interface's imports in an instance of any name.
        pub fn add_to_linker_instance #into_instance {
            #definitions
            ::core::result::Result::Ok(())
        }

        /// Defines this interface in a linker. `host_getter` finds its `Host` in a store's data.
        pub fn add_to_linker #into_linker {
            add_to_linker_instance::<_T, _D>(&mut linker.instance(#name)?, #options host_getter)
        }
    }
}

/// The functions of the world's struct. Its scope is that of the world's own imports.
pub fn link_world(scope: Scope) -> TokenStream {
    let plan = scope.plan;
    let wager = &plan.wager;
    let root = scope.interface;
    let features = Features::of_world(plan);
    let target = quote!(linker: &mut #wager::component::Linker<_T>);
    let mut code = TokenStream::new();
    let mut calls = TokenStream::new();
    let mut traits: Vec<_> = plan.imports.iter().collect();
    if root.has_definitions() {
        let signature = signature(scope, target.clone(), &features, &needed_traits(scope), &[root]);
        let definitions = definitions(scope);
        code.extend(quote! {
            /// Defines the functions and resources that the world imports directly, and not its interfaces.
            pub fn add_to_linker_imports #signature {
                let mut instance = linker.root();
                #definitions
                ::core::result::Result::Ok(())
            }
        });
        let options = features.any().then(|| quote!(options,));
        calls.extend(quote!(Self::add_to_linker_imports::<_T, _D>(linker, #options host_getter)?;));
        traits.push(root);
    }
    if traits.is_empty() {
        return code;
    }
    calls.extend(plan.imports.iter().map(|interface| gate(interface.item_stability, link_import(scope, interface))));
    let calls = gate(root.stability, calls);
    let signature = signature(scope, target, &features, &traits, &traits);
    quote! {
        #code

        /// Defines every import of the world in a linker. `host_getter` finds their host in a store's data.
        pub fn add_to_linker #signature {
            #calls
            ::core::result::Result::Ok(())
        }
    }
}

fn link_import(scope: Scope, interface: &Interface) -> TokenStream {
    let options = Features::of_interface(scope.plan, interface).any().then(|| quote!(&options.into(),));
    let name = &interface.name;
    let is_renamed = interface.id.and_then(|id| scope.plan.resolve.id_of(id)).is_some_and(|own| own != *name);
    let (function, target) = match is_renamed {
        true => (quote!(add_to_linker_instance), quote!(&mut linker.instance(#name)?)),
        false => (quote!(add_to_linker), quote!(linker)),
    };
    let function = scope.path(interface, function);
    quote!(#function::<_T, _D>(#target, #options host_getter)?;)
}

/// The interface itself, and those that convert its errors.
fn needed_traits(scope: Scope<'_>) -> Vec<&Interface<'_>> {
    let errors = scope.interface.functions.iter().filter_map(|function| converted_error(scope, function));
    errors.map(|error| scope.plan.owner(error)).chain([scope.interface]).collect()
}

/// All that follows the name of a function that defines the imports `linked` in `target`.
fn signature(
    scope: Scope,
    target: TokenStream,
    features: &Features,
    traits: &[&Interface],
    linked: &[&Interface],
) -> TokenStream {
    let wager = &scope.plan.wager;
    let options = features.any().then(|| quote!(options: &LinkOptions,));
    let is_async = linked.iter().any(|interface| interface.has_async());
    let send = (is_async || scope.plan.options.require_store_data_send).then(|| quote!(+ ::core::marker::Send));
    let traits = distinct(traits).map(|interface| scope.path(interface, trait_name(scope.plan, interface)));
    let twins = distinct(linked).map(|interface| scope.path(interface, with_store(&trait_name(scope.plan, interface))));
    quote! {
        <_T, _D>(#target, #options host_getter: fn(&mut _T) -> _D::Data<'_>) -> #wager::Result<()>
        where
            _T: 'static #send,
            _D: #(#twins<_T>)+*,
            for<'a> _D::Data<'a>: #(#traits)+*,
    }
}

fn distinct<'a>(interfaces: &'a [&'a Interface<'a>]) -> impl Iterator<Item = &'a Interface<'a>> {
    let is_first = |(index, interface): &(usize, &&Interface)| {
        interfaces[..*index].iter().all(|earlier| earlier.module != interface.module)
    };
    interfaces.iter().enumerate().filter(is_first).map(|(_, interface)| *interface)
}

/// Statements that define the interface's resources and functions in `instance`.
fn definitions(scope: Scope) -> TokenStream {
    let interface = scope.interface;
    let resources = interface
        .resources
        .iter()
        .map(|resource| gate(&scope.plan.resolve.types[resource.id].stability, define_resource(scope, resource)));
    let functions = interface.functions.iter().map(|bound| gate(&bound.wit.stability, define_function(scope, bound)));
    gate(interface.stability, resources.chain(functions).collect())
}

fn define_resource(scope: Scope, resource: &Resource) -> TokenStream {
    let wager = &scope.plan.wager;
    let name = resource.name;
    let ty = scope.named(resource.id, Mode::Owned);
    let receiver = Receiver::of_style(resource.drop_style);
    let is_async = resource.drop_style.is_async;
    let method = receiver.path(&names::compound("Host", name), &format_ident!("drop"));
    let host = first_argument(scope, receiver);
    let wait = is_async.then(|| quote!(.await));
    let body = quote!(#method(#host, #wager::component::Resource::new_own(rep)) #wait);
    let (suffix, closure) = closure(scope, receiver, is_async, quote!(rep), body);
    let define = format_ident!("resource{suffix}");
    quote!(instance.#define(#name, #wager::component::ResourceType::host::<#ty>(), #closure)?;)
}

/// What the host's method is given, in the body of a `closure`.
fn first_argument(scope: Scope, receiver: Receiver) -> TokenStream {
    let wager = &scope.plan.wager;
    match receiver {
        Receiver::View => quote!(&mut host_getter(store.data_mut())),
        Receiver::Access => {
            quote!(#wager::component::Access::<_T, _D>::new(#wager::AsContextMut::as_context_mut(&mut store), host_getter))
        }
        Receiver::Accessor => quote!(&store.with_getter::<_D>(host_getter)),
    }
}

/// The end of the name of the linker's method, and the closure that it takes.
fn closure(
    scope: Scope,
    receiver: Receiver,
    is_async: bool,
    params: TokenStream,
    body: TokenStream,
) -> (&'static str, TokenStream) {
    let wager = &scope.plan.wager;
    let context = quote!(mut store: #wager::StoreContextMut<'_, _T>);
    let (suffix, store, body) = match (receiver, is_async) {
        (Receiver::Accessor, _) => (
            "_concurrent",
            quote!(store: &#wager::component::Accessor<_T>),
            quote!(::std::boxed::Box::pin(async move { #body })),
        ),
        (_, true) => ("_async", context, quote!(::std::boxed::Box::new(async move { #body }))),
        (_, false) => ("", context, body),
    };
    (suffix, quote!(move |#store, #params| { #body }))
}

fn define_function(scope: Scope, function: &Bound) -> TokenStream {
    let wager = &scope.plan.wager;
    let Bound { wit, style } = function;
    let name = &wit.name;
    let args: Vec<_> = (0..wit.params.len()).map(|index| format_ident!("arg{index}")).collect();
    let types = scope.tuple(wit.params.iter().map(|param| param.ty), Mode::Owned);
    let receiver = Receiver::of_function(function);
    let method = method_path(scope, function);
    let wait = style.is_async.then(|| quote!(.await));
    let value = if let Some(error) = converted_error(scope, function) {
        let owner = scope.plan.owner(error);
        let host = scope.path(owner, trait_name(scope.plan, owner));
        let convert = conversion_name(scope, error);
        let converted = match receiver {
            Receiver::View => quote!(#host::#convert(host, error)),
            Receiver::Access => quote!(#host::#convert(&mut host_getter(store.data_mut()), error)),
            Receiver::Accessor => quote!(host.with(|mut access| #host::#convert(&mut access.get(), error))),
        };
        quote! {
            match result {
                ::core::result::Result::Ok(value) => ::core::result::Result::Ok(value),
                ::core::result::Result::Err(error) => ::core::result::Result::Err(#converted?),
            }
        }
    } else if style.is_trappable {
        quote!(result?)
    } else {
        quote!(result)
    };
    let results = match wit.result {
        Some(_) => quote!(#wager::Result::Ok((#value,))),
        None if style.is_trappable => quote!(result),
        None => quote!(#wager::Result::Ok(result)),
    };
    let (trace_call, trace_return) = tracing::events(scope, function, &args);
    let host = first_argument(scope, receiver);
    let body = quote! {
        #trace_call
        let host = #host;
        let result = #method(host, #(#args),*) #wait;
        #trace_return
        #results
    };
    let body = tracing::in_span(scope, function, body);
    let (suffix, closure) = closure(scope, receiver, style.is_async, quote!((#(#args,)*): #types), body);
    let define = format_ident!("func_wrap{suffix}");
    quote!(instance.#define(#name, #closure)?;)
}
