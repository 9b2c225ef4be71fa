//! The data and element segments of an instance, as Wasm code sees them.
//!
//! Their contents stay in the module. An instance holds only which of them it has dropped, and the values of those
//! whose items are expressions, since these differ from one instance to the next. Once a passive segment has been read,
//! compiled code can copy from it through a view in the context.

use super::table::ELEMENT_BYTES;
use super::{Instance, Interruption, checked_range};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use wager_compiler::abi::TrapCode;
use wager_compiler::module::{DataIndex, ElemIndex, ElementItems, ElementMode};

/// A list of up to this many functions gets values too once it is read, for the sake of its view.
const MAX_VIEWED_FUNCTIONS: usize = 4096;

/// The state of passive segments. The others count as dropped from the start.
#[derive(Default)]
pub(super) struct Segments {
    dropped_data: FxHashSet<DataIndex>,
    dropped_elements: FxHashSet<ElemIndex>,
    /// The values of element segments whose items are expressions. GC references among them are roots.
    pub values: FxHashMap<ElemIndex, Vec<u64>>,
}

impl Instance {
    /// `count` bytes of a data segment, as Wasm code sees it.
    pub(super) fn data(&self, data: DataIndex, start: u64, count: u64) -> Result<&[u8], TrapCode> {
        let source = self.module().source();
        let is_active = source.info.data.get(data).is_none_or(|segment| segment.destination.is_some());
        let dropped = is_active || self.segments.borrow().dropped_data.contains(&data);
        self.set_data_view(data, !dropped);
        let contents = if dropped { &[] } else { source.data(data) };
        Ok(&contents[checked_range(start, count, contents.len()).ok_or(TrapCode::MemoryOutOfBounds)?])
    }

    /// Checks that an element segment, as Wasm code sees it, has `count` items from `start`.
    pub(super) fn element_range(&self, elem: ElemIndex, start: u64, count: u64) -> Result<Range<usize>, TrapCode> {
        let segment = &self.module().info().elements[elem];
        self.open_element_view(elem);
        let segments = self.segments.borrow();
        let len = match (&segment.mode, &segment.items) {
            (ElementMode::Passive, ElementItems::Functions(funcs)) if !segments.dropped_elements.contains(&elem) => {
                funcs.len()
            }
            _ => segments.values.get(&elem).map_or(0, Vec::len),
        };
        checked_range(start, count, len).ok_or(TrapCode::TableOutOfBounds)
    }

    fn open_element_view(&self, elem: ElemIndex) {
        let segment = &self.module().info().elements[elem];
        let is_missing =
            |segments: &Segments| !segments.values.contains_key(&elem) && !segments.dropped_elements.contains(&elem);
        if let (ElementMode::Passive, ElementItems::Functions(funcs)) = (&segment.mode, &segment.items)
            && funcs.len() <= MAX_VIEWED_FUNCTIONS
            && is_missing(&self.segments.borrow())
        {
            let mut values = vec![0; funcs.len()];
            self.copy_piece(elem, 0, &mut values);
            self.segments.borrow_mut().values.insert(elem, values);
        }
        self.update_element_view(elem, &self.segments.borrow());
    }

    /// Fills `out` with the items of an element segment from `start` on, which must exist.
    pub(super) fn copy_elements(
        &self,
        elem: ElemIndex,
        start: usize,
        out: &mut [u64],
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        interruption.in_pieces(out.len(), ELEMENT_BYTES, |done, len| {
            self.copy_piece(elem, start + done, &mut out[done..done + len]);
            Ok(())
        })
    }

    fn copy_piece(&self, elem: ElemIndex, start: usize, out: &mut [u64]) {
        let range = start..start + out.len();
        if let Some(values) = self.segments.borrow().values.get(&elem) {
            return out.copy_from_slice(&values[range]);
        }
        let list = &self.module().func_lists[elem];
        let context = self.context().address() as u64;
        for (out, &offset) in out.iter_mut().zip(&list.offsets[range.clone()]) {
            *out = context.wrapping_add_signed(offset.into());
        }
        let first = list.imported.partition_point(|&(position, _)| position < start);
        for &(position, func) in list.imported[first..].iter().take_while(|(position, _)| *position < range.end) {
            out[position - start] = self.func(func).pointer() as u64;
        }
    }

    pub(super) fn drop_data(&self, data: DataIndex) {
        self.segments.borrow_mut().dropped_data.insert(data);
        self.set_data_view(data, false);
    }

    pub(super) fn drop_elements(&self, elem: ElemIndex) {
        let mut segments = self.segments.borrow_mut();
        segments.values.remove(&elem);
        segments.dropped_elements.insert(elem);
        self.update_element_view(elem, &segments);
    }
}
