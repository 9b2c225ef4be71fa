//! A validated module's declarations. Code and data stay in the module's bytes, and are referred to by range.

use super::{
    ConstExpr, ConstOp, DataIndex, DataSegment, DefinedType, ElemIndex, ElementSegment, FuncIndex, GlobalIndex, Kind,
    MemoryIndex, Shape, Signature, Storage, TableIndex, TagIndex, TypeIndex,
};
use crate::repr::StructLayout;
use cranelift_entity::{EntitySet, PrimaryMap};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::OnceLock;
use wasmparser::{AbstractHeapType, GlobalType, HeapType, MemoryType, TableType, ValType};

#[derive(Debug, Default)]
pub struct ModuleInfo {
    pub types: PrimaryMap<TypeIndex, DefinedType>,
    pub funcs: PrimaryMap<FuncIndex, Function>,
    pub tables: PrimaryMap<TableIndex, TableType>,
    pub memories: PrimaryMap<MemoryIndex, MemoryType>,
    pub globals: PrimaryMap<GlobalIndex, GlobalType>,
    pub tags: PrimaryMap<TagIndex, TypeIndex>,
    pub imported: ImportCounts,
    /// The defined functions that can be referred to: those exported, started, or named in a constant expression or an
    /// element segment. An instance has a record for each item.
    pub escaping_funcs: Vec<FuncIndex>,
    /// The functions that are there more than once.
    pub repeated_funcs: EntitySet<FuncIndex>,
    /// The values of immutable defined globals of a number or vector type whose initializer is a literal.
    pub constant_globals: FxHashMap<GlobalIndex, u128>,
    /// The indices from the first global that is a [`Self::constant_object`] to the last.
    pub object_globals: Range<u32>,
    /// Whether a function has an operator that changes a table. It is found out only by validating them all.
    pub code_changes_tables: OnceLock<bool>,
    pub(super) exports_tables: bool,
    /// Whether the first element segment lists the first of [`Self::escaping_funcs`], in their order.
    pub(super) first_segment_is_records: bool,
    /// Whether the module defines a struct or array type, or has a tag.
    pub needs_heap: bool,
    /// From the branch hint section: whether the branch at an offset in a function's body is likely taken.
    pub branch_hints: FxHashMap<(FuncIndex, u32), bool>,
    /// The type section's recursion groups, as ranges of type indices. None is empty.
    pub rec_groups: Vec<Range<u32>>,
    pub imports: Vec<Import>,
    pub(super) accessors: FxHashMap<FuncIndex, (GlobalIndex, bool)>,
    pub exports: Vec<Export>,
    pub start: Option<FuncIndex>,
    /// One for each defined global.
    pub global_initializers: Vec<ConstExpr>,
    /// One for each defined table; `None` fills it with null.
    pub table_initializers: Vec<Option<ConstExpr>>,
    pub elements: PrimaryMap<ElemIndex, ElementSegment>,
    /// Empty if the segments are all active and were [skipped](super::Bodies::SkipWithData).
    pub data: PrimaryMap<DataIndex, DataSegment>,
    /// The address at which the last of those skipped segments ends.
    pub skipped_data_end: u64,
    pub custom_sections: Vec<CustomSection>,
    /// The contents of the code section, from whose start DWARF counts addresses.
    pub code_section: Range<u32>,
}

/// Something that a module can import or export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Func(FuncIndex),
    Table(TableIndex),
    Memory(MemoryIndex),
    Global(GlobalIndex),
    Tag(TagIndex),
}

#[derive(Clone, Debug)]
pub struct Import {
    pub module: Box<str>,
    pub name: Box<str>,
    pub entity: Entity,
}

#[derive(Clone, Debug)]
pub struct Export {
    pub name: Box<str>,
    pub entity: Entity,
}

#[derive(Clone, Debug)]
pub struct CustomSection {
    pub name: Box<str>,
    /// What follows the name, in the module's bytes.
    pub contents: Range<u32>,
}

/// How many entries at the start of each index space are imports.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImportCounts {
    pub funcs: u32,
    pub tables: u32,
    pub memories: u32,
    pub globals: u32,
    pub tags: u32,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub ty: TypeIndex,
    /// The locals and operators in the module's bytes; empty for an import.
    pub body: Range<u32>,
    /// Its first position in [`ModuleInfo::escaping_funcs`]. Every reference to it is the address of that record.
    pub record: Option<u32>,
}

impl ModuleInfo {
    pub fn is_imported(&self, func: FuncIndex) -> bool {
        func.as_u32() < self.imported.funcs
    }

    /// # Panics
    /// If `ty` is not a function type, which validation rules out wherever one is required.
    #[inline]
    pub fn signature(&self, ty: TypeIndex) -> &Signature {
        match &self.types[ty].shape {
            Shape::Func(signature) => signature,
            _ => unreachable!("validation requires a function type"),
        }
    }

    pub fn struct_layout(&self, ty: TypeIndex) -> &StructLayout {
        match &self.types[ty].shape {
            Shape::Struct(layout) => layout,
            _ => unreachable!("validation requires a struct type"),
        }
    }

    pub fn array_element(&self, ty: TypeIndex) -> Storage {
        match self.types[ty].shape {
            Shape::Array(element) => element,
            _ => unreachable!("validation requires an array type"),
        }
    }

    #[inline]
    pub fn func_signature(&self, func: FuncIndex) -> &Signature {
        self.signature(self.funcs[func].ty)
    }

    pub fn kind(&self, ty: ValType) -> Kind {
        match ty {
            ValType::I32 => Kind::I32,
            ValType::I64 => Kind::I64,
            ValType::F32 => Kind::F32,
            ValType::F64 => Kind::F64,
            ValType::V128 => Kind::V128,
            ValType::Ref(ty) => self.reference_kind(ty.heap_type()),
        }
    }

    pub fn reference_kind(&self, ty: HeapType) -> Kind {
        let is_func = match ty {
            HeapType::Abstract { ty, .. } => matches!(ty, AbstractHeapType::Func | AbstractHeapType::NoFunc),
            HeapType::Concrete(index) | HeapType::Exact(index) => index
                .as_module_index()
                .is_some_and(|index| matches!(self.types[TypeIndex::from_u32(index)].shape, Shape::Func(_))),
        };
        if is_func { Kind::Func } else { Kind::Gc }
    }

    pub fn is_subtype(&self, sub: TypeIndex, sup: TypeIndex) -> bool {
        let wanted = self.types[sup].canonical;
        std::iter::successors(Some(sub), |&ty| self.types[ty].supertype).any(|ty| self.types[ty].canonical == wanted)
    }

    /// The type and the initializer of the object that a global always holds, if it made that object itself.
    pub fn constant_object(&self, global: GlobalIndex) -> Option<(TypeIndex, &ConstExpr)> {
        use ConstOp::*;
        let initializer = self.global_initializers.get(global.as_u32().checked_sub(self.imported.globals)? as usize)?;
        let (StructNew(ty) | StructNewDefault(ty) | ArrayNew(ty) | ArrayNewDefault(ty) | ArrayNewFixed(ty, _)) =
            *initializer.0.last()?
        else {
            return None;
        };
        (!self.globals[global].mutable).then_some((ty, initializer))
    }
}
