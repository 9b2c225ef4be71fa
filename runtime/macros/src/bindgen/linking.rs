//! The `add_to_linker` functions, which define each import as a call of the host's trait.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::host_traits::{conversion_name, converted_error, method_path, trait_name};
use super::interfaces::{Bound, Interface, Resource};
use super::link_options::{Features, gate};
use super::scope::{Mode, Scope};
use super::{names, tracing};

/// The functions of an interface's module.
pub fn link_interface(scope: Scope) -> TokenStream {
    let wager = &scope.plan.wager;
    let interface = scope.interface;
    let features = Features::of_interface(scope.plan, interface);
    let signature = |target| signature(scope, target, &features, &needed_traits(scope), interface.has_async());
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
        let signature = signature(scope, target.clone(), &features, &needed_traits(scope), root.has_async());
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
    let signature = signature(scope, target, &features, &traits, traits.iter().any(|interface| interface.has_async()));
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

/// All that follows the name of a function that defines imports in `target`.
fn signature(
    scope: Scope,
    target: TokenStream,
    features: &Features,
    traits: &[&Interface],
    is_async: bool,
) -> TokenStream {
    let wager = &scope.plan.wager;
    let options = features.any().then(|| quote!(options: &LinkOptions,));
    let send = (is_async || scope.plan.options.require_store_data_send).then(|| quote!(+ ::core::marker::Send));
    let is_first = |(index, interface): &(usize, &&Interface)| {
        traits[..*index].iter().all(|earlier| earlier.module != interface.module)
    };
    let traits = traits.iter().enumerate().filter(is_first);
    let traits = traits.map(|(_, interface)| scope.path(interface, trait_name(scope.plan, interface)));
    quote! {
        <_T, _D>(#target, #options host_getter: fn(&mut _T) -> _D::Data<'_>) -> #wager::Result<()>
        where
            _T: 'static #send,
            _D: #wager::component::HasData,
            for<'a> _D::Data<'a>: #(#traits)+*,
    }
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
    let host = names::compound("Host", name);
    let call = quote!(#host::drop(&mut host_getter(store.data_mut()), #wager::component::Resource::new_own(rep)));
    let (define, body) = match resource.drop_style.is_async {
        true => (quote!(resource_async), quote!(::std::boxed::Box::new(async move { #call.await }))),
        false => (quote!(resource), call),
    };
    quote!(instance.#define(#name, #wager::component::ResourceType::host::<#ty>(), move |mut store, rep| #body)?;)
}

fn define_function(scope: Scope, function: &Bound) -> TokenStream {
    let wager = &scope.plan.wager;
    let Bound { wit, style } = function;
    let name = &wit.name;
    let args: Vec<_> = (0..wit.params.len()).map(|index| format_ident!("arg{index}")).collect();
    let types = scope.tuple(wit.params.iter().map(|param| param.ty), Mode::Owned);
    let method = method_path(scope, wit);
    let wait = style.is_async.then(|| quote!(.await));
    let value = if let Some(error) = converted_error(scope, function) {
        let owner = scope.plan.owner(error);
        let host = scope.path(owner, trait_name(scope.plan, owner));
        let convert = conversion_name(scope, error);
        quote! {
            match result {
                ::core::result::Result::Ok(value) => ::core::result::Result::Ok(value),
                ::core::result::Result::Err(error) => ::core::result::Result::Err(#host::#convert(host, error)?),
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
    let body = quote! {
        #trace_call
        let host = &mut host_getter(store.data_mut());
        let result = #method(host, #(#args),*) #wait;
        #trace_return
        #results
    };
    let body = tracing::in_span(scope, function, body);
    let (define, body) = match style.is_async {
        true => (quote!(func_wrap_async), quote!(::std::boxed::Box::new(async move { #body }))),
        false => (quote!(func_wrap), body),
    };
    quote! {
        instance.#define(#name, move |mut store: #wager::StoreContextMut<'_, _T>, (#(#args,)*): #types| { #body })?;
    }
}
