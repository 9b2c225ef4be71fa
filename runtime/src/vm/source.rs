//! What never changes about a module: its declarations, its bytes and the ids of its types.

use super::bytes::widen;
use super::registry::Registration;
use super::{LateValidation, ModuleBytes, Outline, TypeRegistry, UnreadBodies};
use anyhow::{Context, Result, ensure};
use cranelift_entity::PrimaryMap;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use wager_compiler::abi::{ContextLayout, TypeId};
use wager_compiler::module::{Bodies, DataIndex, FEATURES, FuncIndex, ModuleInfo, TypeIndex};
use wasmparser::{BinaryReader, Name, NameSectionReader};

/// No locals, `unreachable` and `end`: valid for every signature.
const TRAPPING_BODY: &[u8] = &[0x00, 0x00, 0x0b];

const FILE_CHANGED: &str = "the module's file changed while it was in use";

/// What stands between a module's bodies and their use.
#[derive(Debug)]
pub(crate) enum Readiness {
    Ready,
    /// The module's bytes lack the code section.
    Unread(UnreadBodies),
    Unvalidated(Box<LateValidation>),
}

#[derive(Debug)]
pub(crate) struct ModuleSource {
    pub info: ModuleInfo,
    pub layout: ContextLayout,
    pub type_ids: PrimaryMap<TypeIndex, TypeId>,
    bytes: ModuleBytes,
    readiness: Readiness,
    /// For each custom section, its contents if they had to be fetched from the file.
    fetched: Box<[OnceLock<Option<Vec<u8>>>]>,
    names: OnceLock<Names>,
    /// Each record that is not its function's first: the function and the position, ascending.
    repeated_records: OnceLock<Vec<(FuncIndex, u32)>>,
    _types: Registration,
}

/// Ranges in the name section.
#[derive(Debug, Default)]
struct Names {
    module: Option<Range<usize>>,
    /// Ascending by index.
    funcs: Vec<(u32, Range<usize>)>,
}

impl ModuleSource {
    pub fn new(
        registry: &Arc<TypeRegistry>,
        info: ModuleInfo,
        bytes: ModuleBytes,
        readiness: Readiness,
    ) -> Result<Self> {
        let (type_ids, types) = registry.register_module(&info)?;
        Ok(Self {
            layout: ContextLayout::new(&info),
            fetched: info.custom_sections.iter().map(|_| OnceLock::new()).collect(),
            names: OnceLock::new(),
            repeated_records: OnceLock::new(),
            info,
            type_ids,
            bytes,
            readiness,
            _types: types,
        })
    }

    /// A function's local declarations and operators. Where [`Self::fetch_body`] fails, they only trap.
    pub fn body(&self, func: FuncIndex) -> &[u8] {
        self.checked_body(func).unwrap_or(TRAPPING_BODY)
    }

    /// Makes sure of a body before it is first translated.
    pub fn fetch_body(&self, func: FuncIndex) -> Result<()> {
        self.checked_body(func).map(drop)
    }

    fn checked_body(&self, func: FuncIndex) -> Result<&[u8]> {
        let body = &self.info.funcs[func].body;
        match &self.readiness {
            Readiness::Ready => {}
            Readiness::Unread(unread) => return unread.get(body, &self.bytes).context(FILE_CHANGED),
            Readiness::Unvalidated(late) => late.check(self.bytes.all(), &self.info, func)?,
        }
        Ok(&self.bytes.all()[widen(body)])
    }

    /// Whether all the bodies are known to be valid.
    pub fn is_validated(&self) -> bool {
        !matches!(&self.readiness, Readiness::Unvalidated(late) if !late.has_passed())
    }

    /// Any number of threads can share the work.
    pub fn finish_validation(&self) -> Result<()> {
        let Readiness::Unvalidated(late) = &self.readiness else { return Ok(()) };
        Ok(late.finish(self.bytes.all(), &self.info)?)
    }

    /// Bytes that start with all the sections before the code. What follows them may have holes.
    #[cfg(feature = "component-model")]
    pub fn declarations(&self) -> &[u8] {
        self.bytes.all()
    }

    /// The module as it was loaded. After this, every body has been fetched.
    pub fn binary(&self) -> Result<Cow<'_, [u8]>> {
        self.finish_validation()?;
        let binary = self.bytes.whole()?;
        for (func, declared) in self.info.funcs.iter().skip(self.info.imported.funcs as usize) {
            ensure!(binary[widen(&declared.body)] == *self.checked_body(func)?, FILE_CHANGED);
        }
        Ok(binary)
    }

    /// Whether bodies are fetched from the file when they are needed.
    pub fn is_read_lazily(&self) -> bool {
        matches!(self.readiness, Readiness::Unread(_))
    }

    /// Whether fetching a body has failed.
    pub fn has_changed(&self) -> bool {
        matches!(&self.readiness, Readiness::Unread(unread) if unread.have_changed())
    }

    /// The encoded [`Outline`]. Only for a module whose code has been read.
    pub fn outline(&self) -> Vec<u8> {
        Outline::encode(&self.info, self.bytes.all())
    }

    /// The offsets from a context pointer of all the function's records.
    pub fn records_of(&self, func: FuncIndex) -> impl Iterator<Item = i32> {
        let info = &self.info;
        let list = || {
            let records = info.escaping_funcs.iter().copied().zip(0..);
            let mut repeats: Vec<_> = records.filter(|&(func, at)| info.funcs[func].record != Some(at)).collect();
            repeats.sort_unstable();
            repeats
        };
        let repeats =
            if info.repeated_funcs.contains(func) { &self.repeated_records.get_or_init(list)[..] } else { &[] };
        let own = repeats[repeats.partition_point(|it| it.0 < func)..].iter().take_while(move |it| it.0 == func);
        info.funcs[func].record.into_iter().chain(own.map(|it| it.1)).map(|at| self.layout.func_record(at))
    }

    /// The contents of a segment that is not part of a memory image.
    pub fn data(&self, data: DataIndex) -> &[u8] {
        &self.bytes.all()[widen(&self.info.data[data].contents)]
    }

    /// Applies a data section that was skipped, as a stored image would have, to the bytes from this address on.
    #[cold]
    pub(super) fn write_unread_data(&self, memory: &mut [u8], start: usize) -> Result<()> {
        let binary = self.bytes.whole()?;
        for segment in ModuleInfo::decode(&binary, FEATURES, Bodies::Skip)?.data.values() {
            let address = segment.destination.as_ref().and_then(|(_, offset)| usize::try_from(offset.literal()?).ok());
            let place =
                address.and_then(|at| memory.get_mut(at.checked_sub(start)?..)?.get_mut(..segment.contents.len()));
            place.context(FILE_CHANGED)?.copy_from_slice(&binary[widen(&segment.contents)]);
        }
        Ok(())
    }

    /// The first custom section of this name, unless it had to be fetched from a file that has changed since.
    pub fn custom_section(&self, name: &str) -> Option<&[u8]> {
        let index = self.info.custom_sections.iter().position(|section| &*section.name == name)?;
        let range = &self.info.custom_sections[index].contents;
        let fetch = || {
            let mut contents = Vec::new();
            contents.try_reserve_exact(range.len()).ok()?;
            self.bytes.copy_to(range, &mut contents).ok().map(|()| contents)
        };
        self.bytes.present(range).or_else(|| self.fetched[index].get_or_init(fetch).as_deref())
    }

    pub fn name(&self) -> Option<&str> {
        self.name_at(self.names().module.clone()?)
    }

    /// The name section's name for the function: mangled, and not fit to print without escaping.
    pub fn func_name(&self, func: FuncIndex) -> Option<&str> {
        let funcs = &self.names().funcs;
        let found = funcs.binary_search_by_key(&func.as_u32(), |(index, _)| *index).ok()?;
        self.name_at(funcs[found].1.clone())
    }

    fn name_at(&self, range: Range<usize>) -> Option<&str> {
        str::from_utf8(&self.custom_section("name")?[range]).ok()
    }

    fn names(&self) -> &Names {
        self.names.get_or_init(|| self.custom_section("name").map(Names::read).unwrap_or_default())
    }
}

impl Names {
    /// Keeps whatever comes before a malformed part.
    fn read(section: &[u8]) -> Self {
        let range_of = |name: &str| {
            let start = name.as_ptr().addr() - section.as_ptr().addr();
            start..start + name.len()
        };
        let mut names = Self::default();
        for subsection in NameSectionReader::new(BinaryReader::new(section, 0)).map_while(Result::ok) {
            match subsection {
                Name::Module { name, .. } => names.module = Some(range_of(name)),
                Name::Function(map) => {
                    names.funcs.extend(map.into_iter().map_while(Result::ok).map(|it| (it.index, range_of(it.name))));
                }
                _ => {}
            }
        }
        names.funcs.sort_by_key(|(index, _)| *index);
        names
    }
}
