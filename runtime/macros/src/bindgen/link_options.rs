//! `LinkOptions`, with which a host chooses the `@unstable` imports that guests may use.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::quote;
use wit_parser::Stability;

use super::interfaces::Interface;
use super::names;
use super::plan::Plan;
use super::scope::Scope;

/// The features that gate some part of an interface or a world. Without any, there are no `LinkOptions`.
pub struct Features<'a>(BTreeSet<&'a str>);

impl<'a> Features<'a> {
    pub fn of_interface(plan: &Plan<'a>, interface: &Interface<'a>) -> Self {
        let types = interface.types.iter().map(|&id| &plan.resolve.types[id].stability);
        let functions = interface.functions.iter().map(|function| &function.wit.stability);
        Self(types.chain(functions).chain([interface.stability]).filter_map(feature).collect())
    }

    pub fn of_world(plan: &Plan<'a>) -> Self {
        let mut all = Self::of_interface(plan, &plan.root_imports);
        for interface in &plan.imports {
            all.0.extend(feature(interface.item_stability));
            all.0.extend(Self::of_interface(plan, interface).0);
        }
        all
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }

    /// The struct, with a setter for each feature.
    pub fn define(&self) -> Option<TokenStream> {
        let fields: Vec<_> = self.0.iter().map(|feature| names::snake(feature)).collect();
        let docs = self.0.iter().map(|feature| format!("Whether to link what is `@unstable(feature = {feature})`."));
        self.any().then(|| {
            quote! {
                /// The unstable features to link. By default there are none.
                #[derive(Clone, Debug, Default)]
                pub struct LinkOptions {
                    #(#fields: bool),*
                }

                impl LinkOptions {#(
                    #[doc = #docs]
                    pub fn #fields(&mut self, enabled: bool) -> &mut Self {
                        self.#fields = enabled;
                        self
                    }
                )*}
            }
        })
    }
}

/// Converts the world's options to those of one of its interfaces.
pub fn conversion(world: Scope, interface: &Interface) -> Option<TokenStream> {
    let features = Features::of_interface(world.plan, interface);
    let fields = features.0.iter().map(|feature| names::snake(feature));
    let theirs = world.path(interface, quote!(LinkOptions));
    features.any().then(|| {
        quote! {
            impl ::core::convert::From<&LinkOptions> for #theirs {
                fn from(world: &LinkOptions) -> Self {
                    let mut options = <Self as ::core::default::Default>::default();
                    #(options.#fields(world.#fields);)*
                    options
                }
            }

            impl ::core::convert::From<LinkOptions> for #theirs {
                fn from(world: LinkOptions) -> Self {
                    ::core::convert::From::from(&world)
                }
            }
        }
    })
}

/// Runs statements only if `options` has the feature that they need.
pub fn gate(stability: &Stability, statements: TokenStream) -> TokenStream {
    match feature(stability).map(names::snake) {
        Some(field) => quote!(if options.#field { #statements }),
        None => statements,
    }
}

fn feature(stability: &Stability) -> Option<&str> {
    match stability {
        Stability::Unstable { feature, .. } => Some(feature),
        _ => None,
    }
}
