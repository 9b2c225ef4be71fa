//! Applies the options to the world, and finds every error, so that nothing that writes code can fail.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, Ident, Path, Result};
use wit_parser::{InterfaceId, Resolve, TypeId, TypeOwner};

use super::filters::Keys;
use super::interfaces::{Direction, Interface};
use super::names;
use super::options::Options;
use super::source::Source;
use super::usage::{Usage, definition};
use crate::attributes::runtime_path;

pub struct Plan<'a> {
    pub resolve: &'a Resolve,
    pub options: &'a Options,
    /// The path of the runtime's crate.
    pub wager: Path,
    /// The name of the world's struct.
    pub world: Ident,
    pub root_imports: Interface<'a>,
    pub root_exports: Interface<'a>,
    pub imports: Vec<Interface<'a>>,
    pub exports: Vec<Interface<'a>>,
    pub usage: Usage<'a>,
    pub replacements: Replacements,
}

/// What `with` and `trappable_error_type` name. Their paths hold only in the macro's module, so each has an alias there.
#[derive(Default)]
pub struct Replacements {
    pub aliases: Vec<TokenStream>,
    /// For each, a path that starts with an alias.
    pub interfaces: HashMap<InterfaceId, TokenStream>,
    pub resources: HashMap<TypeId, Ident>,
    pub errors: HashMap<TypeId, Ident>,
}

impl<'a> Plan<'a> {
    pub fn new(source: &'a Source, options: &'a Options) -> Result<Self> {
        let resolve = &source.resolve;
        let world = &resolve.worlds[source.world];
        let (root_imports, imports) = Interface::list(resolve, world, Direction::Import, &options.imports);
        let (root_exports, exports) = Interface::list(resolve, world, Direction::Export, &options.exports);
        let all = imports.iter().chain(&exports).chain([&root_imports, &root_exports]);
        let usage = Usage::new(resolve, options.ownership, all);
        let mut plan = Self {
            resolve,
            options,
            wager: options.wager.clone().unwrap_or_else(runtime_path),
            world: names::type_name(&world.name),
            root_imports,
            root_exports,
            imports,
            exports,
            usage,
            replacements: Replacements::default(),
        };
        plan.replacements = plan.find_replacements();
        plan.interfaces().try_for_each(|interface| plan.check_supported(interface))?;

        let unmatched = "names no function of the world, or only those that longer keys name";
        options.imports.rules.check_used(unmatched)?;
        options.exports.rules.check_used(unmatched)?;
        options
            .with
            .check_used("names no interface or resource that the world imports, or one that another key covers")?;
        options.trappable_errors.check_used("names no type: expected a key such as `wasi:io/streams.stream-error`")?;
        Ok(plan)
    }

    pub fn interfaces(&self) -> impl Iterator<Item = &Interface<'a>> {
        self.imports.iter().chain(&self.exports).chain([&self.root_imports, &self.root_exports])
    }

    /// The interface that defines or `use`s a named type.
    pub fn owner(&self, id: TypeId) -> &Interface<'a> {
        let TypeOwner::Interface(owner) = self.resolve.types[id].owner else { return &self.root_imports };
        let found = self.interfaces().find(|interface| interface.id == Some(owner));
        found.expect("a resolved world has every interface that its types come from")
    }

    /// The path of the bindings that `with` gives for an interface.
    pub fn replacement(&self, interface: &Interface) -> Option<&TokenStream> {
        self.replacements.interfaces.get(&interface.id?)
    }

    fn find_replacements(&self) -> Replacements {
        let mut found = Replacements::default();
        let with = &self.options.with;
        for interface in self.imports.iter().chain(&self.exports).chain([&self.root_imports]) {
            let replacement = interface.keys.all().find_map(|(key, rest)| Some((with.get(key)?, rest)));
            match (interface.direction, interface.id.zip(replacement)) {
                // A package's key may cover an export, whose bindings are generated all the same.
                (Direction::Export, _) => {}
                (Direction::Import, Some((id, (path, rest)))) => {
                    let alias = self.alias(&mut found, |alias| quote!(use #path as #alias;));
                    let rest = rest.iter().map(|name| names::snake(name));
                    found.interfaces.insert(id, quote!(#alias #(::#rest)*));
                }
                (Direction::Import, None) => {
                    for resource in &interface.resources {
                        let Some(path) = with.get_item(&interface.keys, resource.name) else { continue };
                        let is_generic = path.segments.iter().any(|segment| !segment.arguments.is_none());
                        let alias = self.alias(&mut found, |alias| match is_generic {
                            true => quote!(pub type #alias = #path;),
                            false => quote!(pub use #path as #alias;),
                        });
                        found.resources.insert(resource.id, alias);
                    }
                }
            }
        }
        self.find_errors(&mut found);
        found
    }

    /// A key may name a type of any interface in the WIT, so that one list can serve several worlds.
    fn find_errors(&self, found: &mut Replacements) {
        let in_packages = self.resolve.interfaces.iter().filter_map(|(id, interface)| {
            Some((Keys::of(self.resolve, id)?, interface.types.values().copied().collect::<Vec<_>>()))
        });
        let in_world = self.imports.iter().chain([&self.root_imports]).filter(|interface| interface.parts.len() < 2);
        for (keys, types) in in_packages.chain(in_world.map(|named| (named.keys.clone(), named.types.clone()))) {
            for id in types {
                let name = self.resolve.types[id].name.as_deref().unwrap_or_default();
                if let Some(ty) = self.options.trappable_errors.get_item(&keys, name) {
                    let alias = self.alias(found, |alias| quote!(type #alias = #ty;));
                    found.errors.insert(definition(self.resolve, id), alias);
                }
            }
        }
    }

    /// The world is part of the name, because one module may hold the bindings of several.
    fn alias(&self, found: &mut Replacements, define: impl FnOnce(&Ident) -> TokenStream) -> Ident {
        let alias = format_ident!("__{}{}", self.world, found.aliases.len());
        let item = define(&alias);
        found.aliases.push(quote!(#[doc(hidden)] #[allow(unused_imports, dead_code)] #item));
        alias
    }

    fn check_supported(&self, interface: &Interface) -> Result<()> {
        let mut functions = interface.functions.iter().map(|function| function.wit);
        let Some(function) = functions.find(|function| function.kind.accessor().is_some()) else { return Ok(()) };
        let place = self.resolve.render_location(function.span);
        let message = format!(
            "`{}` in `{}` is a getter or a setter, which is not supported ({place})",
            function.name, interface.name
        );
        Err(Error::new(self.options.source_span(), message))
    }
}
