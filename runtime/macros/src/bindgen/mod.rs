//! `bindgen!`, which writes a host's side of a WIT world.
//!
//! `options` parses the input and `source` reads the WIT. `plan` matches the two, and reports every error. The other
//! modules then write code, each for one kind of item, in the `scope` of one interface:
//!
//! ```text
//! struct World, WorldPre, WorldIndices     exports, world
//! trait WorldImports                       host_traits
//! mod namespace::package::interface        definitions, host_traits, linking, link_options
//! mod exports::namespace::package::...     definitions, exports
//! ```
//!
//! WIT may name a type `result` or `t`, so generated code names the standard library's items by their full paths, and
//! begins its type parameters with an underscore.

mod definitions;
mod docs;
mod exports;
mod filters;
mod host_traits;
mod interfaces;
mod link_options;
mod linking;
mod modules;
mod names;
mod options;
mod plan;
mod scope;
mod source;
#[cfg(test)]
mod tests;
mod tracing;
mod usage;
mod world;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use interfaces::Direction;
use link_options::Features;
use modules::Module;
use options::Options;
use plan::Plan;
use scope::Scope;
use source::Source;

pub fn expand(options: &Options) -> syn::Result<TokenStream> {
    let source = Source::load(options)?;
    let plan = &Plan::new(&source, options)?;
    let world = Scope { plan, interface: &plan.root_imports };
    let mut root = Module::default();
    root.code.extend([source.dependencies(), world_items(world)]);
    for interface in plan.imports.iter().chain(&plan.exports) {
        let module = root.descendant(&interface.module);
        // A world may import one interface under several names.
        if module.doc.is_some() {
            continue;
        }
        module.doc = Some(docs::doc(interface.docs, &format!("The interface `{}`.", interface.name)));
        module.code = interface_items(Scope { plan, interface });
        if interface.direction == Direction::Import {
            root.code.extend(link_options::conversion(world, interface));
        }
    }
    Ok(quote!(#root))
}

fn world_items(scope: Scope) -> TokenStream {
    let plan = scope.plan;
    let mut code: TokenStream = plan.replacements.aliases.iter().cloned().collect();
    code.extend(definitions::definitions(scope));
    code.extend(Features::of_world(plan).define());
    if scope.interface.has_definitions() {
        code.extend(host_traits::host_traits(scope));
    }
    if plan.options.interfaces.is_none() {
        let world = &plan.world;
        let linking = linking::link_world(scope);
        code.extend(exports::guest(Scope { plan, interface: &plan.root_exports }, world, &plan.exports));
        code.extend([world::instantiation(plan), quote!(impl #world { #linking })]);
    }
    code
}

fn interface_items(scope: Scope) -> TokenStream {
    if let Some(replacement) = scope.plan.replacement(scope.interface) {
        let path = scope.root_path(replacement);
        return quote!(#[allow(unused_imports)] pub use #path::*;);
    }
    let mut code = definitions::definitions(scope);
    match scope.interface.direction {
        Direction::Import => {
            code.extend(Features::of_interface(scope.plan, scope.interface).define());
            code.extend([host_traits::host_traits(scope), linking::link_interface(scope)]);
        }
        Direction::Export => code.extend(exports::guest(scope, &format_ident!("Guest"), &[])),
    }
    code
}
