//! Source-level names: demangling, and the functions and lines that a module's DWARF sections give an address.

use super::{ModuleSource, lock};
use gimli::{EndianArcSlice, LittleEndian};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use wager_compiler::module::Printable;

/// Displays a function's name, demangled if it is Rust's or C++'s, with control characters escaped.
pub(crate) struct DisplayName<'a>(pub &'a str);

impl fmt::Display for DisplayName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(demangle(self.0).as_deref().unwrap_or(self.0)).fmt(f)
    }
}

fn demangle(name: &str) -> Option<String> {
    use fmt::Write;
    let mut out = Bounded(String::new());
    if let Ok(name) = rustc_demangle::try_demangle(name) {
        write!(out, "{name:#}").ok()?;
    } else {
        // Without the prefix, a plain name such as `f` would be read as a type.
        let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
        symbol.structured_demangle(&mut out, &cpp_demangle::DemangleOptions::default()).ok()?;
    }
    Some(out.0)
}

/// Back-references let a short mangled name stand for an exponentially long one.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MAX_BYTES: usize = 4096;
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// A place in the source of a module.
#[derive(Clone, Debug)]
pub struct FrameSymbol {
    name: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
}

impl FrameSymbol {
    /// The function's name, which may be mangled.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The source file.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// The column, from 1.
    pub fn column(&self) -> Option<u32> {
        self.column
    }
}

type Section = EndianArcSlice<LittleEndian>;
type Dwarf = addr2line::Context<Section>;

/// A module's DWARF, read at the first look-up. Whatever is malformed in it counts as missing.
#[derive(Default)]
pub(crate) struct DebugInfo(OnceLock<Option<Mutex<Dwarf>>>);

impl DebugInfo {
    /// For the operator at `offset` in the module's bytes, innermost first.
    pub fn symbols(&self, source: &ModuleSource, offset: u32) -> Box<[FrameSymbol]> {
        let Some(dwarf) = self.0.get_or_init(|| load(source).map(Mutex::new)) else { return Box::default() };
        let address = offset.saturating_sub(source.info.code_section.start);
        let dwarf = lock(dwarf);
        let Ok(mut frames) = dwarf.find_frames(address.into()).skip_all_loads() else { return Box::default() };
        let symbol = |frame: addr2line::Frame<'_, _>| {
            let location = frame.location.as_ref();
            FrameSymbol {
                name: frame.function.as_ref().and_then(|function| Some(function.raw_name().ok()?.into_owned())),
                file: location.and_then(|location| location.file).map(str::to_owned),
                line: location.and_then(|location| location.line),
                column: location.and_then(|location| location.column).filter(|&column| column > 0),
            }
        };
        std::iter::from_fn(|| frames.next().ok()?).map(symbol).collect()
    }
}

fn load(source: &ModuleSource) -> Option<Dwarf> {
    use gimli::SectionId::*;
    source.custom_section(DebugInfo.name())?;
    let section = |id: gimli::SectionId| {
        let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
        let bytes = is_needed.then(|| source.custom_section(id.name())).flatten().unwrap_or_default();
        Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(bytes), LittleEndian))
    };
    let sections = gimli::Dwarf::load(section).ok()?;
    is_shallow(&sections).ok()?.then(|| Dwarf::from_dwarf(sections).ok())?
}

/// Looking up an address recurses into inlined functions, so a module could otherwise overflow the host's stack.
fn is_shallow(sections: &gimli::Dwarf<Section>) -> gimli::Result<bool> {
    const MAX_INLINING_DEPTH: usize = 100;

    let mut units = sections.units();
    while let Some(unit) = units.next()? {
        let abbreviations = sections.abbreviations(&unit)?;
        let mut entries = unit.entries_raw(&abbreviations, None)?;
        let mut enclosing = Vec::new();
        while !entries.is_empty() {
            let depth = entries.next_depth();
            let Some(entry) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(entry.attributes())?;
            enclosing.truncate(enclosing.partition_point(|&outer| outer < depth));
            enclosing.extend((entry.tag() == gimli::DW_TAG_inlined_subroutine).then_some(depth));
            if enclosing.len() > MAX_INLINING_DEPTH {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
