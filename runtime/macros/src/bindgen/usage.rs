//! What each type contains and how the world uses it, from which follow its derives and its forms in Rust.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use wit_parser::{LiveTypes, Resolve, Type, TypeDefKind, TypeId};

use super::interfaces::{Bound, Direction, Interface};
use super::options::Ownership;

/// What a type holds, at any depth.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// A string, a list or a map, which is not `Copy`.
    pub has_heap: bool,
    /// A list or a map, which may be too long to trace.
    pub has_list: bool,
    /// A handle, a stream or a future, which is not `Clone`.
    pub has_handle: bool,
    /// An `error-context`, which is not `Copy`.
    pub has_error_context: bool,
}

/// The definitions that a named type has in Rust.
#[derive(Clone, Copy, PartialEq)]
pub enum Forms {
    Owned,
    /// One with a lifetime.
    Borrowed,
    /// `NameResult`, and `NameParam` with a lifetime.
    Both,
}

pub struct Usage<'a> {
    resolve: &'a Resolve,
    ownership: Ownership,
    /// The types that the host passes to exports, for the time of the call.
    lent: LiveTypes,
    /// The types that the host receives or gives away.
    owned: LiveTypes,
    errors: HashSet<TypeId>,
    /// Types share their parts, so that a walk without these could take exponential time.
    contents: RefCell<HashMap<TypeId, Contents>>,
    forms: RefCell<HashMap<TypeId, Forms>>,
}

impl<'a> Usage<'a> {
    pub fn new<'i>(
        resolve: &'a Resolve,
        ownership: Ownership,
        interfaces: impl Iterator<Item = &'i Interface<'i>>,
    ) -> Self {
        let mut lent = LiveTypes::default();
        let mut owned = LiveTypes::default();
        let mut errors = HashSet::new();
        for interface in interfaces {
            for Bound { wit: function, style } in &interface.functions {
                let is_lent = interface.direction == Direction::Export && !style.is_concurrent();
                let params = if is_lent { &mut lent } else { &mut owned };
                for param in &function.params {
                    params.add_type(resolve, &param.ty);
                }
                if let Some(result) = function.result {
                    owned.add_type(resolve, &result);
                    errors.extend(split_result(resolve, result).map(|(_, error)| error));
                }
            }
        }
        for id in lent.iter() {
            if let TypeDefKind::Future(Some(item)) | TypeDefKind::Stream(Some(item)) = &resolve.types[id].kind {
                owned.add_type(resolve, item);
            }
        }
        Self { resolve, ownership, lent, owned, errors, contents: RefCell::default(), forms: RefCell::default() }
    }

    /// Whether a function fails with this type.
    pub fn is_error(&self, id: TypeId) -> bool {
        self.errors.contains(&id)
    }

    pub fn contents(&self, ty: Type) -> Contents {
        let id = match ty {
            Type::Id(id) => id,
            Type::String => return Contents { has_heap: true, ..Contents::default() },
            Type::ErrorContext => return Contents { has_error_context: true, ..Contents::default() },
            _ => return Contents::default(),
        };
        if let Some(known) = self.contents.borrow().get(&id) {
            return *known;
        }
        let kind = &self.resolve.types[id].kind;
        let has_list = matches!(kind, TypeDefKind::List(_) | TypeDefKind::Map(..));
        let mut all = Contents {
            has_heap: has_list,
            has_list,
            has_handle: matches!(kind, TypeDefKind::Handle(_) | TypeDefKind::Future(_) | TypeDefKind::Stream(_)),
            has_error_context: false,
        };
        for part in parts(kind).into_iter().map(|part| self.contents(part)) {
            all.has_heap |= part.has_heap;
            all.has_list |= part.has_list;
            all.has_handle |= part.has_handle;
            all.has_error_context |= part.has_error_context;
        }
        self.contents.borrow_mut().insert(id, all);
        all
    }

    pub fn forms(&self, id: TypeId) -> Forms {
        if let Some(known) = self.forms.borrow().get(&id) {
            return *known;
        }
        let forms = if self.ownership == Ownership::Owning || !self.can_borrow(id) {
            Forms::Owned
        } else {
            match (self.lent.contains(id), self.owned.contains(id)) {
                (true, false) => Forms::Borrowed,
                (true, true) if self.ownership == Ownership::Duplicating => Forms::Both,
                // No function uses it, but a part of it may have no owned form.
                (false, false) if self.any_part(id, &|part| self.forms(part) == Forms::Borrowed) => Forms::Borrowed,
                _ => Forms::Owned,
            }
        };
        self.forms.borrow_mut().insert(id, forms);
        forms
    }

    /// Whether a borrowed form would have a use for its lifetime. One of a map of numbers would not.
    fn can_borrow(&self, id: TypeId) -> bool {
        let kind = &self.resolve.types[id].kind;
        let borrows = |part| match part {
            Type::Id(part) if self.resolve.types[part].name.is_none() => self.can_borrow(part),
            part => self.contents(part).has_heap,
        };
        match kind {
            TypeDefKind::List(_) => true,
            TypeDefKind::Future(_) | TypeDefKind::Stream(_) => false,
            _ => parts(kind).into_iter().any(borrows),
        }
    }

    /// Whether the test holds for any named type that this one's definition mentions.
    fn any_part(&self, id: TypeId, test: &dyn Fn(TypeId) -> bool) -> bool {
        parts(&self.resolve.types[id].kind).into_iter().any(|part| match part {
            Type::Id(part) if self.resolve.types[part].name.is_none() => self.any_part(part, test),
            Type::Id(part) => test(part),
            _ => false,
        })
    }
}

/// The type that a chain of aliases and `use`s leads to.
pub fn definition(resolve: &Resolve, mut id: TypeId) -> TypeId {
    while let TypeDefKind::Type(Type::Id(target)) = resolve.types[id].kind {
        id = target;
    }
    id
}

/// The type of success and the definition of the error, if this is a `result` whose error is no primitive.
pub fn split_result(resolve: &Resolve, ty: Type) -> Option<(Option<Type>, TypeId)> {
    let Type::Id(id) = ty else { return None };
    let TypeDefKind::Result(result) = &resolve.types[id].kind else { return None };
    let Type::Id(error) = result.err? else { return None };
    Some((result.ok, definition(resolve, error)))
}

fn parts(kind: &TypeDefKind) -> Vec<Type> {
    match kind {
        TypeDefKind::Record(record) => record.fields.iter().map(|field| field.ty).collect(),
        TypeDefKind::Variant(variant) => variant.cases.iter().filter_map(|case| case.ty).collect(),
        TypeDefKind::Tuple(tuple) => tuple.types.clone(),
        TypeDefKind::Result(result) => result.ok.into_iter().chain(result.err).collect(),
        TypeDefKind::Map(key, value) => vec![*key, *value],
        TypeDefKind::Option(part)
        | TypeDefKind::List(part)
        | TypeDefKind::FixedLengthList(part, _)
        | TypeDefKind::Type(part) => vec![*part],
        TypeDefKind::Future(part) | TypeDefKind::Stream(part) => part.iter().copied().collect(),
        TypeDefKind::Resource
        | TypeDefKind::Handle(_)
        | TypeDefKind::Flags(_)
        | TypeDefKind::Enum(_)
        | TypeDefKind::Unknown => Vec::new(),
    }
}
