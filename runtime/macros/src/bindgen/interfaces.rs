//! Lists a world's interfaces, each with its module in Rust and the style of each of its functions.
//!
//! What a world imports or exports directly counts as an interface too, whose module is the macro's own. So one
//! generator serves both.

use syn::Ident;
use wit_parser::{Docs, Function, InterfaceId, Resolve, Stability, TypeDefKind, TypeId, World, WorldItem, WorldKey};

use super::filters::{Filter, Keys, Style};
use super::names;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Import,
    Export,
}

pub struct Interface<'a> {
    /// Absent for the world's own items.
    pub id: Option<InterfaceId>,
    pub direction: Direction,
    /// What a component calls it, or the name of the world.
    pub name: String,
    /// The names that its module, and an export's accessor, are made of.
    pub parts: Vec<String>,
    /// The path of its module, from the macro's.
    pub module: Vec<Ident>,
    pub keys: Keys,
    pub docs: &'a Docs,
    pub stability: &'a Stability,
    /// That of the world's `import` or `export`.
    pub item_stability: &'a Stability,
    pub types: Vec<TypeId>,
    pub functions: Vec<Bound<'a>>,
    pub resources: Vec<Resource<'a>>,
}

/// A function, and how it is bound.
pub struct Bound<'a> {
    pub wit: &'a Function,
    pub style: Style,
}

/// A resource that an interface defines.
pub struct Resource<'a> {
    pub id: TypeId,
    pub name: &'a str,
    /// That of its destructor, if it is imported.
    pub drop_style: Style,
}

impl<'a> Interface<'a> {
    /// The world's own items, and then its interfaces.
    pub fn list(resolve: &'a Resolve, world: &'a World, direction: Direction, filter: &Filter) -> (Self, Vec<Self>) {
        let items = if direction == Direction::Import { &world.imports } else { &world.exports };
        let mut types = Vec::new();
        let mut functions = Vec::new();
        let mut interfaces = Vec::new();
        for (key, item) in items {
            match item {
                WorldItem::Type { id, .. } => types.push(*id),
                WorldItem::Function(function) => functions.push(function),
                WorldItem::Interface { id, stability, docs, .. } => {
                    let wit = &resolve.interfaces[*id];
                    let (parts, keys) = names_of(resolve, key, *id, direction);
                    let prefix = (direction == Direction::Export).then_some("exports");
                    let module = prefix.into_iter().chain(parts.iter().map(String::as_str)).map(names::snake).collect();
                    let interface = Self {
                        id: Some(*id),
                        name: resolve.name_world_key(key),
                        parts,
                        module,
                        keys,
                        docs: if wit.docs.is_empty() { docs } else { &wit.docs },
                        stability: &wit.stability,
                        item_stability: stability,
                        types: wit.types.values().copied().collect(),
                        ..Self::empty(world, direction)
                    };
                    interfaces.push(interface.bind(resolve, wit.functions.values(), filter));
                }
            }
        }
        (Self { types, ..Self::empty(world, direction) }.bind(resolve, functions, filter), interfaces)
    }

    fn empty(world: &'a World, direction: Direction) -> Self {
        Self {
            id: None,
            direction,
            name: world.name.clone(),
            parts: Vec::new(),
            module: Vec::new(),
            keys: Keys::default(),
            docs: &world.docs,
            stability: &world.stability,
            item_stability: &Stability::Unknown,
            types: Vec::new(),
            functions: Vec::new(),
            resources: Vec::new(),
        }
    }

    fn bind(
        mut self,
        resolve: &'a Resolve,
        functions: impl IntoIterator<Item = &'a Function>,
        filter: &Filter,
    ) -> Self {
        for wit in functions {
            self.functions.push(Bound { wit, style: filter.style(&self.keys, &wit.name).of(wit) });
        }
        for &id in &self.types {
            if let (TypeDefKind::Resource, Some(name)) = (&resolve.types[id].kind, &resolve.types[id].name) {
                let drop_style = match self.direction {
                    Direction::Import => filter.style(&self.keys, &format!("[drop]{name}")),
                    Direction::Export => Style::default(),
                };
                self.resources.push(Resource { id, name, drop_style });
            }
        }
        self
    }

    /// The functions of this resource, or those of none.
    pub fn functions_of(&self, resource: Option<TypeId>) -> impl Iterator<Item = &Bound<'a>> {
        self.functions.iter().filter(move |function| function.wit.kind.resource() == resource)
    }

    /// Whether there is anything to link.
    pub fn has_definitions(&self) -> bool {
        !self.functions.is_empty() || !self.resources.is_empty()
    }

    pub fn has_async(&self) -> bool {
        self.functions.iter().any(|function| function.style.is_async)
            || self.resources.iter().any(|resource| resource.drop_style.is_async)
    }
}

/// In `import cache: store`, the module is that of `store`, so that one trait serves every name.
fn names_of(resolve: &Resolve, key: &WorldKey, id: InterfaceId, direction: Direction) -> (Vec<String>, Keys) {
    let has_own_name = direction == Direction::Export && matches!(key, WorldKey::Name(_));
    match names::qualified(resolve, id).zip(Keys::of(resolve, id)) {
        Some((parts, keys)) if !has_own_name => (parts.into(), keys),
        _ => {
            let name = resolve.name_world_key(key);
            let keys = Keys::named(&name);
            (vec![name], keys)
        }
    }
}
