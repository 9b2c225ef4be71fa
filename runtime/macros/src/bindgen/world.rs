//! The ways to instantiate a world: its struct's constructors, and its `Pre` twin.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::plan::Plan;

pub fn instantiation(plan: &Plan) -> TokenStream {
    let Plan { wager, world, .. } = plan;
    let pre = format_ident!("{world}Pre");
    let indices = format_ident!("{world}Indices");
    let doc = format!("A component that is linked and has the exports of [`{world}`], ready for any number of stores.");
    let sync = instantiate(plan, false);
    let not_blocking = instantiate(plan, true);
    quote! {
        #[doc = #doc]
        pub struct #pre<_T: 'static> {
            instance_pre: #wager::component::InstancePre<_T>,
            indices: #indices,
        }

        impl<_T: 'static> ::core::clone::Clone for #pre<_T> {
            fn clone(&self) -> Self {
                Self { instance_pre: self.instance_pre.clone(), indices: self.indices.clone() }
            }
        }

        impl<_T: 'static> #pre<_T> {
            /// Fails if an export is missing or has another type.
            pub fn new(instance_pre: #wager::component::InstancePre<_T>) -> #wager::Result<Self> {
                let indices = #indices::new(&instance_pre)?;
                ::core::result::Result::Ok(Self { instance_pre, indices })
            }

            /// The component's engine.
            pub fn engine(&self) -> &#wager::Engine {
                self.instance_pre.engine()
            }

            /// The linked component.
            pub fn instance_pre(&self) -> &#wager::component::InstancePre<_T> {
                &self.instance_pre
            }
        }

        impl #world {
            /// The exports of an instance that exists already.
            pub fn new(store: impl #wager::AsContextMut, instance: &#wager::component::Instance) -> #wager::Result<Self> {
                #indices::new(&instance.instance_pre(&store))?.load(store, instance)
            }
        }

        #sync
        #not_blocking
    }
}

fn instantiate(Plan { wager, world, .. }: &Plan, is_async: bool) -> TokenStream {
    let pre = format_ident!("{world}Pre");
    let name = if is_async { quote!(instantiate_async) } else { quote!(instantiate) };
    let asyncness = is_async.then(|| quote!(async));
    let wait = is_async.then(|| quote!(.await));
    let send = is_async.then(|| quote!(+ ::core::marker::Send));
    quote! {
        impl<_T: 'static #send> #pre<_T> {
            /// Makes an instance in a store.
            pub #asyncness fn #name(&self, mut store: impl #wager::AsContextMut<Data = _T>) -> #wager::Result<#world> {
                let mut store = store.as_context_mut();
                let instance = self.instance_pre.#name(&mut store) #wait?;
                self.indices.load(store, &instance)
            }
        }

        impl #world {
            /// Links a component, checks its exports, and makes an instance in a store.
            pub #asyncness fn #name<_T: 'static #send>(
                store: impl #wager::AsContextMut<Data = _T>,
                component: &#wager::component::Component,
                linker: &#wager::component::Linker<_T>,
            ) -> #wager::Result<Self> {
                #pre::new(linker.instantiate_pre(component)?)?.#name(store) #wait
            }
        }
    }
}
