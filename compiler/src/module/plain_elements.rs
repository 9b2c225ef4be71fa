//! A quick way through the usual element section. GHC lists half a million functions there, and the validator puts each
//! in a tree, only to know which of them `ref.func` may name.

use super::FuncIndex;
use super::window::Window;
use std::ops::Range;

/// One segment, which is active in table 0 and lists functions, and then `i32.const`.
const SECTION_START: [u8; 3] = [0x01, 0x00, 0x41];
const END: u8 = 0x0b;

/// For fewer, the validator is quick enough.
const ITEMS: Range<u32> = 1000..10_000_000;

pub(super) struct PlainElements {
    /// The contents of a section that is the same but for its items, of which it has none.
    pub emptied: Vec<u8>,
    pub items: Vec<FuncIndex>,
}

/// If the emptied section is valid, then so is this one.
pub(super) fn read(section: &[u8], funcs: usize) -> Option<PlainElements> {
    let (_, offset_len) = Window::at(section.strip_prefix(&SECTION_START)?, 0).signed()?;
    let head = section.get(..SECTION_START.len() + offset_len + 1).filter(|head| head.ends_with(&[END]))?;
    let (count, count_len) = Window::at(section, head.len()).unsigned()?;
    (ITEMS.contains(&count) && (count as usize) < section.len()).then_some(())?;
    let (mut items, mut at) = (Vec::with_capacity(count as usize), head.len() + count_len);
    for _ in 0..count {
        let (func, len) = Window::at(section, at).unsigned().filter(|&(func, _)| (func as usize) < funcs)?;
        items.push(FuncIndex::from_u32(func));
        at += len;
    }
    (at == section.len()).then(|| PlainElements { emptied: [head, &[0]].concat(), items })
}
