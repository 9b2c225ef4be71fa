//! The engine's canonical types: equivalent recursion groups of all modules share their ids.
//!
//! Groups are counted, and their ids are used again once no module, store or type handle needs them. Casts and the
//! collector read one flat array that never moves, so they take no lock.

mod table;

pub(super) use table::Tracing;

use super::types::Canonicalizer;
use super::{Composite, Declaration, FieldType, ValType, lock};
use anyhow::{Result, ensure};
use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use table::{ENTRY_BYTES, MAX_TYPES, TypeTable};
use wager_compiler::abi::{DISPLAY_DEPTH, StructLayout, TypeClass, TypeDisplay, TypeId};
use wager_compiler::module::{Kind, ModuleInfo, Signature, Storage, TypeIndex};

/// Everything about a registered type.
#[derive(Debug)]
pub(crate) struct TypeDef {
    pub id: TypeId,
    pub class: TypeClass,
    pub declaration: Declaration,
    pub depth: u32,
    /// Empty unless this is a function type.
    pub signature: Signature,
    /// Of a struct or a host value, or of the exceptions of a function type.
    pub layout: StructLayout,
    /// The offsets of the references that lie beyond the reach of [`Tracing::references`].
    pub far_references: Box<[u32]>,
    group: TypeId,
}

#[derive(Debug)]
pub(crate) struct TypeRegistry {
    table: TypeTable,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// In a key, a member of the same group is named by [`member_id`].
    by_key: HashMap<Arc<[Declaration]>, TypeId>,
    /// By the id of their first member.
    groups: FxHashMap<TypeId, Group>,
    defs: FxHashMap<TypeId, Arc<TypeDef>>,
    free: Vec<TypeId>,
    /// Entries of the array that have been used. Entry 0 is no type.
    used: usize,
}

#[derive(Debug)]
struct Group {
    key: Arc<[Declaration]>,
    members: Box<[TypeId]>,
    /// Registrations, and mentions by other groups.
    users: usize,
}

/// Keeps recursion groups registered.
#[derive(Debug)]
pub(super) struct Registration {
    registry: Arc<TypeRegistry>,
    types: Vec<TypeId>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.registry.state).release(std::mem::take(&mut self.types));
    }
}

/// A type that stays registered while this exists.
#[derive(Clone, Debug)]
pub(crate) struct RegisteredType(Arc<(Arc<TypeDef>, Registration)>);

impl RegisteredType {
    pub(super) fn is_of(&self, registry: &Arc<TypeRegistry>) -> bool {
        Arc::ptr_eq(&self.0.1.registry, registry)
    }
}

impl std::ops::Deref for RegisteredType {
    type Target = TypeDef;

    #[inline]
    fn deref(&self) -> &TypeDef {
        &self.0.0
    }
}

/// Real ids are even, so an odd one can name a position in the group that is being registered.
fn member_id(position: u32) -> TypeId {
    TypeId(position << 1 | 1)
}

fn member_position(id: TypeId) -> Option<usize> {
    (id.0 & 1 == 1).then_some(id.0 as usize >> 1)
}

impl TypeRegistry {
    /// The type of the objects that stand for host values. It is the first, and is never released.
    pub const HOST: TypeId = TypeId(ENTRY_BYTES as u32);

    pub fn new() -> Result<Arc<Self>> {
        let state = Mutex::new(State { used: 1, ..State::default() });
        let registry = Self { table: TypeTable::new()?, state };
        let host = Declaration { is_final: true, supertype: None, composite: Composite::Host };
        registry.intern(&mut lock(&registry.state), [host].into())?;
        Ok(Arc::new(registry))
    }

    /// A small number by which messages can tell types apart.
    pub fn number(id: TypeId) -> usize {
        id.0 as usize / ENTRY_BYTES
    }

    /// For `ContextHeader::type_displays`.
    pub fn displays_address(&self) -> usize {
        self.table.address()
    }

    pub(super) fn register_module(
        self: &Arc<Self>,
        info: &ModuleInfo,
    ) -> Result<(PrimaryMap<TypeIndex, TypeId>, Registration)> {
        let mut ids = PrimaryMap::with_capacity(info.types.len());
        let mut registration = Registration { registry: self.clone(), types: Vec::new() };
        for group in &info.rec_groups {
            let id = |ty: TypeIndex| ids.get(ty).copied().unwrap_or_else(|| member_id(ty.as_u32() - group.start));
            let types = Canonicalizer { info, id };
            let key = group.clone().map(|ty| types.declaration(TypeIndex::from_u32(ty))).collect();
            let mut state = lock(&self.state);
            let first = self.intern(&mut state, key)?;
            registration.types.push(first);
            for &member in &state.groups[&first].members {
                ids.push(member);
            }
        }
        Ok((ids, registration))
    }

    /// Registers a type that is alone in its group, and names only types that are registered.
    pub fn register(self: &Arc<Self>, declaration: Declaration) -> Result<RegisteredType> {
        let mut state = lock(&self.state);
        let id = self.intern(&mut state, [declaration].into())?;
        Ok(self.handle(&state, id))
    }

    /// Another claim on a type that is registered.
    pub fn retain(self: &Arc<Self>, id: TypeId) -> RegisteredType {
        let mut state = lock(&self.state);
        state.group_of(id).users += 1;
        self.handle(&state, id)
    }

    fn handle(self: &Arc<Self>, state: &State, id: TypeId) -> RegisteredType {
        RegisteredType(Arc::new((state.defs[&id].clone(), Registration { registry: self.clone(), types: vec![id] })))
    }

    pub fn is_subtype(&self, sub: TypeId, sup: TypeId) -> bool {
        sub == sup || {
            let state = lock(&self.state);
            std::iter::successors(Some(sub), |id| state.defs[id].declaration.supertype).any(|id| id == sup)
        }
    }

    /// Adds a user to the group with this key, and returns its first member.
    fn intern(&self, state: &mut State, key: Arc<[Declaration]>) -> Result<TypeId> {
        if let Some(&first) = state.by_key.get(&key) {
            state.group_of(first).users += 1;
            return Ok(first);
        }
        let members = self.allocate_ids(state, key.len())?;
        for (declaration, &id) in key.iter().zip(&members) {
            let declaration = declaration.map_ids(|named| match member_position(named) {
                Some(position) => members[position],
                None => {
                    state.group_of(named).users += 1;
                    named
                }
            });
            self.define(state, id, members[0], declaration);
        }
        let first = members[0];
        state.by_key.insert(key.clone(), first);
        state.groups.insert(first, Group { key, members, users: 1 });
        Ok(first)
    }

    fn allocate_ids(&self, state: &mut State, count: usize) -> Result<Box<[TypeId]>> {
        let fresh = state.used..state.used + count.saturating_sub(state.free.len());
        // Two entries are not for modules: that of no type, and that of host values.
        ensure!(fresh.end <= MAX_TYPES, "an engine can hold at most {} distinct types at a time", MAX_TYPES - 2);
        self.table.make_room(fresh.end)?;
        state.used = fresh.end;
        let reused = state.free.drain(state.free.len() - (count - fresh.len())..);
        Ok(reused.chain(fresh.map(|entry| TypeId((entry * ENTRY_BYTES) as u32))).collect())
    }

    fn define(&self, state: &mut State, id: TypeId, group: TypeId, declaration: Declaration) {
        let depth = declaration.supertype.map_or(0, |supertype| state.defs[&supertype].depth + 1);
        let def = Arc::new(TypeDef::new(id, group, depth, declaration));
        let mut display = TypeDisplay { class: def.class, ancestors: [TypeId(0); DISPLAY_DEPTH] };
        for ancestor in std::iter::successors(Some(&def), |def| state.defs.get(&def.declaration.supertype?)) {
            display.ancestors[ancestor.depth as usize] = ancestor.id;
        }
        self.table.write(display, &def);
        state.defs.insert(id, def);
    }
}

impl State {
    fn group_of(&mut self, id: TypeId) -> &mut Group {
        self.groups.get_mut(&self.defs[&id].group).expect("a registered type has a group")
    }

    /// Takes one user from the group of each type. A work list, because chains of groups can be a million long.
    fn release(&mut self, mut pending: Vec<TypeId>) {
        while let Some(id) = pending.pop() {
            let group = self.group_of(id);
            group.users -= 1;
            if group.users > 0 {
                continue;
            }
            let first = group.members[0];
            let Some(group) = self.groups.remove(&first) else { continue };
            self.by_key.remove(&group.key);
            for (declaration, member) in group.key.iter().zip(group.members) {
                declaration.map_ids(|named| {
                    pending.extend(member_position(named).is_none().then_some(named));
                    named
                });
                self.defs.remove(&member);
                self.free.push(member);
            }
        }
    }
}

/// The bytes of an object that [`Tracing::references`] covers.
const NEAR_BYTES: u32 = 4 * u64::BITS;

fn reference_offsets(layout: &StructLayout) -> impl Iterator<Item = u32> {
    layout.fields.iter().filter(|field| field.storage == Storage::Value(Kind::Gc)).map(|field| field.offset)
}

impl TypeDef {
    fn new(id: TypeId, group: TypeId, depth: u32, declaration: Declaration) -> Self {
        let kinds = |types: &[ValType]| types.iter().map(|ty| ty.kind()).collect();
        let mut signature = Signature::new([].into(), [].into());
        let (class, layout) = match &declaration.composite {
            Composite::Func { params, results } => {
                signature = Signature::new(kinds(params), kinds(results));
                (TypeClass::Func, StructLayout::exception(&signature.params))
            }
            Composite::Struct(fields) => {
                (TypeClass::Struct, StructLayout::new(fields.iter().map(|field| (field.storage(), field.mutable))))
            }
            Composite::Array(_) => (TypeClass::Array, StructLayout::new([])),
            Composite::Host => (TypeClass::Host, StructLayout::new([(Storage::Value(Kind::I32), true)])),
        };
        let far_references = reference_offsets(&layout).filter(|&offset| offset >= NEAR_BYTES).collect();
        Self { id, class, declaration, depth, signature, layout, far_references, group }
    }

    /// Empty unless this is a function type.
    #[inline]
    pub fn params(&self) -> &[ValType] {
        if let Composite::Func { params, .. } = &self.declaration.composite { params } else { &[] }
    }

    /// Empty unless this is a function type.
    #[inline]
    pub fn results(&self) -> &[ValType] {
        if let Composite::Func { results, .. } = &self.declaration.composite { results } else { &[] }
    }

    /// A struct's fields, or an array's element alone.
    pub fn fields(&self) -> &[FieldType] {
        match &self.declaration.composite {
            Composite::Struct(fields) => fields,
            Composite::Array(element) => std::slice::from_ref(element),
            _ => &[],
        }
    }
}
