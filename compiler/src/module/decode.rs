//! One pass over a module's sections. Each has been validated before it is read, now or in the run that cached it, so
//! indices can be trusted here.

use super::plain_elements::{self, PlainElements};
use super::window::Window;
use super::{
    ConstExpr, ConstOp, CustomSection, DataSegment, DecodeError, DefinedType, ElementItems, ElementMode,
    ElementSegment, Entity, Export, FuncIndex, Function, GlobalIndex, Import, Kind, MemoryIndex, ModuleInfo,
    RunInParallel, Shape, Signature, Storage, TableIndex, TagIndex, TypeIndex, Validation, plain_data,
};
use crate::repr::StructLayout;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wasmparser::{
    BinaryReader, BranchHintSectionReader, Chunk, CompositeInnerType, DataKind, ElementKind, ElementSectionReader,
    ExternalKind, Parser, Payload, StorageType, SubType, TableInit, TypeRef, ValidPayload, Validator, WasmFeatures,
};

/// The proposals that Wager implements.
pub const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::THREADS)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES)
    .union(WasmFeatures::LEGACY_EXCEPTIONS);

/// Offsets into a module are 32 bits wide.
pub const MAX_MODULE_BYTES: u64 = u32::MAX as u64;

/// The validator's limit.
const MAX_BODY_BYTES: u32 = 7_654_321;

/// The one custom section whose contents the decoder reads.
pub const BRANCH_HINT_SECTION: &str = "metadata.code.branch_hint";

/// Whether decoding validates function bodies, element segments and exports. Data segments always are.
#[derive(Clone, Copy, Debug)]
pub enum Bodies {
    Validate(RunInParallel),
    /// Only for bytes that are known to have passed validation before.
    Trust,
    /// Likewise, and of the code section only the header is looked at. Every function's `body` is left empty.
    Skip,
    /// The same for the data section too, whose segments must all be active. [`ModuleInfo::data`] is left empty.
    SkipWithData,
}

type Result<T = ()> = std::result::Result<T, DecodeError>;

impl ModuleInfo {
    /// Decodes and validates a binary module. It reads neither the contents of data segments nor those of custom
    /// sections other than [`BRANCH_HINT_SECTION`]. `features` are some of [`FEATURES`].
    pub fn decode(bytes: &[u8], features: WasmFeatures, bodies: Bodies) -> Result<Self> {
        let (info, validation) = Self::decode_declarations(bytes, features, bodies)?;
        if let (Bodies::Validate(run_in_parallel), Some(validation)) = (bodies, validation) {
            validation.run(bytes, &info, run_in_parallel)?;
        }
        Ok(info)
    }

    /// Also gives the validation of the bodies, which has yet to be done, unless there are none or they are trusted.
    pub fn decode_declarations(
        bytes: &[u8],
        features: WasmFeatures,
        bodies: Bodies,
    ) -> Result<(Self, Option<Validation>)> {
        if bytes.len() as u64 > MAX_MODULE_BYTES {
            return Err(DecodeError::TooLarge(bytes.len() as u64));
        } else if Parser::is_component(bytes) {
            return Err(DecodeError::Component);
        } else if bytes.len() >= 4 && !bytes.starts_with(b"\0asm") {
            return Err(DecodeError::NotWasm);
        }

        // The quick way hides things from the validator, which may then complain wrongly, or at the wrong offset.
        let mut has_hidden_items = false;
        Self::decode_sections(bytes, features, bodies, Some(&mut has_hidden_items)).or_else(|error| {
            if has_hidden_items { Self::decode_sections(bytes, features, bodies, None) } else { Err(error) }
        })
    }

    fn decode_sections(
        bytes: &[u8],
        features: WasmFeatures,
        bodies: Bodies,
        mut has_hidden_items: Option<&mut bool>,
    ) -> Result<(Self, Option<Validation>)> {
        let is_trusted = !matches!(bodies, Bodies::Validate(_));
        let mut info = Self::default();
        let mut validator = Validator::new_with_features(features);
        let mut resources = None;
        let mut parser = Parser::new(0);
        parser.set_features(features);
        let (mut position, mut is_at_end) = (0, false);
        while !is_at_end {
            let rest = bytes.get(position..).unwrap_or_default();
            let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? else {
                return Err(DecodeError::unexpected("end", position as u64));
            };
            position += consumed;
            is_at_end = matches!(payload, Payload::End(_));
            match (&payload, &mut has_hidden_items) {
                (Payload::DataSection(_), _) if matches!(bodies, Bodies::SkipWithData) => {}
                (Payload::DataSection(section), _) if let Some(data) = plain_data::read(bytes, section, &info) => {
                    info.data = data;
                }
                (Payload::ElementSection(section), Some(has_hidden_items))
                    if let contents = &bytes[section.range().start as usize..section.range().end as usize]
                        && let Some(plain) = plain_elements::read(contents, info.funcs.len()) =>
                {
                    **has_hidden_items = true;
                    info.plain_elements(plain, features, (!is_trusted).then_some(&mut validator))?;
                }
                (Payload::CodeSectionStart { .. }, _) if is_trusted => {
                    info.section(bytes, payload, &validator)?;
                    if matches!(bodies, Bodies::Trust) {
                        info.place_bodies(bytes, position, 0)
                            .ok_or(DecodeError::unexpected("body", position as u64))?;
                    }
                    parser.skip_section();
                    position = info.code_section.end as usize;
                }
                // Data segments, which are all that is left to validate, seldom refer to any of these.
                (
                    Payload::FunctionSection(_)
                    | Payload::TableSection(_)
                    | Payload::GlobalSection(_)
                    | Payload::ExportSection(_)
                    | Payload::StartSection { .. }
                    | Payload::ElementSection(_),
                    Some(has_hidden_items),
                ) if is_trusted => {
                    **has_hidden_items = true;
                    info.section(bytes, payload, &validator)?;
                }
                _ => match validator.payload(&payload)? {
                    ValidPayload::Func(func, body) => {
                        info.funcs[FuncIndex::from_u32(func.index)].body = narrow(body.range());
                        // The parser takes longer over a small body than its validation does.
                        if resources.replace(func.resources).is_none()
                            && info.place_bodies(bytes, position, 1).is_some()
                        {
                            parser.skip_section();
                            position = info.code_section.end as usize;
                        }
                    }
                    _ => info.section(bytes, payload, &validator)?,
                },
            }
        }
        info.needs_heap |= !info.tags.is_empty();
        let has_hidden_items = has_hidden_items.is_some_and(|it| *it);
        let validation = resources.map(|resources| Validation::new(&info, resources, has_hidden_items, features));
        Ok((info, validation))
    }

    /// Finds all the bodies but the first `placed`, unless the parser or the validator might object to their sizes.
    fn place_bodies(&mut self, bytes: &[u8], mut at: usize, placed: usize) -> Option<()> {
        let section = bytes.get(..self.code_section.end as usize)?;
        for func in self.funcs.values_mut().skip(self.imported.funcs as usize + placed) {
            let (size, len) = Window::at(section, at).unsigned().filter(|&(size, _)| size <= MAX_BODY_BYTES)?;
            let start = at + len;
            at = Some(start + size as usize).filter(|&end| end <= section.len())?;
            func.body = start as u32..at as u32;
        }
        (at == section.len()).then_some(())
    }

    fn section(&mut self, bytes: &[u8], payload: Payload<'_>, validator: &Validator) -> Result {
        match payload {
            Payload::TypeSection(section) => self.type_section(section, validator)?,
            Payload::ImportSection(section) => {
                for import in section.into_imports_with_offsets() {
                    let (offset, import) = import?;
                    self.import(import, offset)?;
                }
            }
            Payload::FunctionSection(section) => {
                let mut at = section.original_position() as usize;
                self.funcs.reserve(section.count() as usize);
                for _ in 0..section.count() {
                    let (ty, len) =
                        Window::at(bytes, at).small().ok_or_else(|| DecodeError::unexpected("type", at as u64))?;
                    self.declare_func(ty);
                    at += len;
                }
            }
            Payload::TableSection(section) => {
                for table in section {
                    let table = table?;
                    let initializer = match table.init {
                        TableInit::RefNull => None,
                        TableInit::Expr(expr) => Some(self.const_expr(&expr)?),
                    };
                    self.tables.push(table.ty);
                    self.table_initializers.push(initializer);
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    self.memories.push(memory?);
                }
            }
            Payload::TagSection(section) => {
                for tag in section {
                    self.tags.push(TypeIndex::from_u32(tag?.func_type_idx));
                }
            }
            Payload::GlobalSection(section) => section.into_iter().try_for_each(|global| self.global(global?))?,
            Payload::ExportSection(section) => section.into_iter().try_for_each(|export| self.export(export?))?,
            Payload::StartSection { func, .. } => self.start = Some(self.escape(func)),
            Payload::ElementSection(section) => {
                section.into_iter().try_for_each(|element| self.element(element?, Vec::new()))?
            }
            Payload::DataSection(section) => {
                self.data.reserve(section.count() as usize);
                section.into_iter().try_for_each(|data| self.data_segment(data?))?;
            }
            Payload::CodeSectionStart { unchecked_range, .. } => self.code_section = narrow(unchecked_range),
            Payload::CustomSection(section) => {
                if section.name() == BRANCH_HINT_SECTION {
                    self.branch_hints = branch_hints(section.data()).unwrap_or_default();
                }
                let contents = narrow(section.data_offset()..section.range().end);
                self.custom_sections.push(CustomSection { name: section.name().into(), contents });
            }
            _ => {}
        }
        Ok(())
    }

    fn type_section(&mut self, section: wasmparser::TypeSectionReader<'_>, validator: &Validator) -> Result {
        let offset = section.range().start;
        let validated = validator.types(0).ok_or_else(|| DecodeError::unexpected("type section", offset))?;
        let mut first_equivalent = FxHashMap::default();
        for group in section {
            let first = self.types.len() as u32;
            for declared in group?.into_types() {
                let index = self.types.next_key();
                let supertype =
                    declared.supertype_idxs.first().and_then(|ty| ty.as_module_index()).map(TypeIndex::from_u32);
                let depth = supertype.and_then(|ty| self.types.get(ty)).map_or(0, |ty| ty.depth + 1);
                let canonical =
                    *first_equivalent.entry(validated.core_type_at_in_module(index.as_u32())).or_insert(index);
                // A shape depends on which types of its group are functions, so only that much is settled at first.
                let shape = match declared.composite_type.inner {
                    CompositeInnerType::Func(_) => Shape::Func(Signature::new([].into(), [].into())),
                    _ => Shape::Array(Storage::I8),
                };
                self.types.push(DefinedType { declared, shape, supertype, depth, canonical });
            }
            let group = first..self.types.len() as u32;
            for ty in group.clone().map(TypeIndex::from_u32) {
                let shape = self.shape(&self.types[ty].declared, offset)?;
                self.needs_heap |= !matches!(shape, Shape::Func(_));
                self.types[ty].shape = shape;
            }
            if !group.is_empty() {
                self.rec_groups.push(group);
            }
        }
        Ok(())
    }

    fn shape(&self, ty: &SubType, offset: u64) -> Result<Shape> {
        let kinds = |types: &[wasmparser::ValType]| types.iter().map(|&ty| self.kind(ty)).collect();
        let storage = |ty| match ty {
            StorageType::I8 => Storage::I8,
            StorageType::I16 => Storage::I16,
            StorageType::Val(ty) => Storage::Value(self.kind(ty)),
        };
        Ok(match &ty.composite_type.inner {
            CompositeInnerType::Func(ty) => Shape::Func(Signature::new(kinds(ty.params()), kinds(ty.results()))),
            CompositeInnerType::Struct(ty) => {
                Shape::Struct(StructLayout::new(ty.fields.iter().map(|f| (storage(f.element_type), f.mutable))))
            }
            CompositeInnerType::Array(ty) => Shape::Array(storage(ty.0.element_type)),
            CompositeInnerType::Cont(_) => return Err(DecodeError::unexpected("continuation type", offset)),
        })
    }

    #[inline]
    fn declare_func(&mut self, ty: u32) -> FuncIndex {
        self.funcs.push(Function { ty: TypeIndex::from_u32(ty), body: 0..0, record: None })
    }

    fn import(&mut self, import: wasmparser::Import<'_>, offset: u64) -> Result {
        let (entity, count) = match import.ty {
            TypeRef::Func(ty) => (Entity::Func(self.declare_func(ty)), &mut self.imported.funcs),
            TypeRef::Table(ty) => (Entity::Table(self.tables.push(ty)), &mut self.imported.tables),
            TypeRef::Memory(ty) => (Entity::Memory(self.memories.push(ty)), &mut self.imported.memories),
            TypeRef::Global(ty) => (Entity::Global(self.globals.push(ty)), &mut self.imported.globals),
            TypeRef::Tag(ty) => {
                (Entity::Tag(self.tags.push(TypeIndex::from_u32(ty.func_type_idx))), &mut self.imported.tags)
            }
            TypeRef::FuncExact(_) => return Err(DecodeError::unexpected("exact function import", offset)),
        };
        *count += 1;
        self.imports.push(Import { module: import.module.into(), name: import.name.into(), entity });
        Ok(())
    }

    fn export(&mut self, export: wasmparser::Export<'_>) -> Result {
        let entity = match export.kind {
            ExternalKind::Func | ExternalKind::FuncExact => Entity::Func(self.escape(export.index)),
            ExternalKind::Table => {
                self.exports_tables = true;
                Entity::Table(TableIndex::from_u32(export.index))
            }
            ExternalKind::Memory => Entity::Memory(MemoryIndex::from_u32(export.index)),
            ExternalKind::Global => Entity::Global(GlobalIndex::from_u32(export.index)),
            ExternalKind::Tag => Entity::Tag(TagIndex::from_u32(export.index)),
        };
        self.exports.push(Export { name: export.name.into(), entity });
        Ok(())
    }

    fn global(&mut self, global: wasmparser::Global<'_>) -> Result {
        let initializer = self.const_expr(&global.init_expr)?;
        let index = self.globals.push(global.ty);
        if !global.ty.mutable && !global.ty.content_type.is_reference_type() {
            self.constant_globals.extend(initializer.literal().map(|bits| (index, bits)));
        }
        self.global_initializers.push(initializer);
        if self.constant_object(index).is_some() {
            let first = if self.object_globals.is_empty() { index.as_u32() } else { self.object_globals.start };
            self.object_globals = first..index.as_u32() + 1;
        }
        Ok(())
    }

    fn plain_elements(
        &mut self,
        plain: PlainElements,
        features: WasmFeatures,
        validator: Option<&mut Validator>,
    ) -> Result {
        let section = ElementSectionReader::new(BinaryReader::new_features(&plain.emptied, 0, features))?;
        validator.map_or(Ok(()), |validator| validator.element_section(&section))?;
        let mut items = plain.items;
        section.into_iter().try_for_each(|element| self.element(element?, std::mem::take(&mut items)))
    }

    /// `indices` are functions that come before those that it lists.
    fn element(&mut self, element: wasmparser::Element<'_>, mut indices: Vec<FuncIndex>) -> Result {
        let mode = match element.kind {
            ElementKind::Active { table_index, offset_expr } => ElementMode::Active {
                table: TableIndex::from_u32(table_index.unwrap_or(0)),
                offset: self.const_expr(&offset_expr)?,
            },
            ElementKind::Passive => ElementMode::Passive,
            ElementKind::Declared => ElementMode::Declared,
        };
        let (kind, items) = match element.items {
            wasmparser::ElementItems::Functions(funcs) => {
                indices.reserve_exact(funcs.count() as usize);
                for func in funcs {
                    indices.push(FuncIndex::from_u32(func?));
                }
                self.escape_segment(&indices);
                (Kind::Func, ElementItems::Functions(indices.into()))
            }
            wasmparser::ElementItems::Expressions(ty, exprs) => {
                let exprs = exprs.into_iter().map(|expr| self.const_expr(&expr?)).collect::<Result<_>>()?;
                (self.reference_kind(ty.heap_type()), ElementItems::Expressions(exprs))
            }
        };
        self.elements.push(ElementSegment { mode, kind, items });
        Ok(())
    }

    fn data_segment(&mut self, data: wasmparser::Data<'_>) -> Result {
        let destination = match data.kind {
            DataKind::Active { memory_index, offset_expr } => {
                Some((MemoryIndex::from_u32(memory_index), self.const_expr(&offset_expr)?))
            }
            DataKind::Passive => None,
        };
        let contents = narrow(data.range.end - data.data.len() as u64..data.range.end);
        self.data.push(DataSegment { destination, contents });
        Ok(())
    }

    fn const_expr(&mut self, expr: &wasmparser::ConstExpr<'_>) -> Result<ConstExpr> {
        let expr = ConstExpr::decode(expr)?;
        for op in &expr.0 {
            if let ConstOp::RefFunc(func) = op {
                self.escape(func.as_u32());
            }
        }
        Ok(expr)
    }
}

/// `None` if the section is malformed, which is no error in a custom section.
fn branch_hints(section: &[u8]) -> Option<FxHashMap<(FuncIndex, u32), bool>> {
    let mut hints = FxHashMap::default();
    for function in BranchHintSectionReader::new(BinaryReader::new(section, 0)).ok()? {
        let function = function.ok().filter(|function| function.func != u32::MAX)?;
        for hint in function.hints {
            let hint = hint.ok()?;
            hints.insert((FuncIndex::from_u32(function.func), hint.func_offset), hint.taken);
        }
    }
    Some(hints)
}

fn narrow(range: Range<u64>) -> Range<u32> {
    range.start as u32..range.end as u32
}
