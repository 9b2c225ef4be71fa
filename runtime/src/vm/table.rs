//! Tables: growable arrays of references, whose record tells Wasm code where the elements are now.

use super::footprint::Room;
use super::limits::Limiter;
use super::{Interruption, TableType, Unwind, ValType, checked_range};
use crate::sys::memory::{PAGE_BYTES, SparseWords};
use anyhow::{Context as _, Result, ensure};
use std::ops::Range;
use wager_compiler::abi::{Binding, TableRecord, TrapCode};
use wager_compiler::module::Kind;

/// The most elements in a table, as in web engines.
const MAX_ELEMENTS: u64 = 10_000_000;
pub(super) const ELEMENT_BYTES: usize = size_of::<u64>();
const PAGE_ELEMENTS: usize = PAGE_BYTES / ELEMENT_BYTES;

/// Starts with its record: a `Binding` leads back to it.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct Table {
    record: TableRecord,
    ty: TableType,
    /// Null beyond the length, and at least one longer, so that even an empty table has a readable element.
    elements: Elements,
    /// The length up to which the elements are allocated.
    max_allocated: usize,
    /// The least of all bounds on the length.
    max_length: u64,
}

#[derive(Debug)]
enum Elements {
    /// Quick to make, but all resident.
    Allocated(Vec<u64>),
    Mapped(SparseWords),
}

impl Elements {
    #[inline]
    fn all(&mut self) -> &mut [u64] {
        match self {
            Self::Allocated(elements) => elements,
            Self::Mapped(elements) => elements,
        }
    }
}

fn saturate(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

impl Table {
    pub(super) fn bytes_of(count: u64) -> usize {
        saturate(count).saturating_mul(ELEMENT_BYTES)
    }

    /// Asks the limiter for a table's first elements.
    pub(super) fn admit(ty: TableType, limiter: Limiter<'_>) -> Result<()> {
        let minimum = ty.limits.minimum;
        if let Some(limiter) = limiter {
            let allowed = limiter.table_growing(0, saturate(minimum), ty.limits.maximum.map(saturate))?;
            ensure!(allowed, "a table of {minimum} elements exceeds the store's table limit");
        }
        Ok(())
    }

    /// Beyond a length of `max_allocated`, only the elements that are written take memory.
    pub(super) fn new(ty: TableType, initial: u64, max_allocated: usize, pooled: Option<usize>) -> Result<Self> {
        let max_length =
            [ty.limits.maximum, pooled.map(|it| it as u64)].into_iter().flatten().fold(MAX_ELEMENTS, u64::min);
        let record = TableRecord { base: 0, length: 0 };
        let mut table = Self { record, ty, elements: Elements::Allocated(Vec::new()), max_allocated, max_length };
        table.reserve(ty.limits.minimum)?;
        table.record.length = ty.limits.minimum;
        if initial != 0 {
            table.elements().fill(initial);
        }
        Ok(table)
    }

    /// Makes room for this length.
    fn reserve(&mut self, length: u64) -> Result<()> {
        let maximum = self.max_length;
        ensure!(length <= maximum, "a table of {length} elements exceeds the maximum of {maximum}");
        let needed = length as usize + 1;
        let failure = "out of memory for a table";
        match &mut self.elements {
            Elements::Allocated(elements) if needed <= elements.len() => {}
            Elements::Allocated(elements) if length as usize <= self.max_allocated => {
                elements.try_reserve(needed - elements.len()).context(failure)?;
                elements.resize(needed, 0);
            }
            Elements::Allocated(elements) => {
                let mut mapped = SparseWords::new(needed).context(failure)?;
                for (new, &old) in mapped.iter_mut().zip(&*elements).filter(|(_, old)| **old != 0) {
                    *new = old;
                }
                self.elements = Elements::Mapped(mapped);
            }
            Elements::Mapped(elements) => elements.grow(needed).context(failure)?,
        }
        self.record.base = self.elements.all().as_mut_ptr() as usize;
        Ok(())
    }

    /// How a context refers to it, for as long as it does not move.
    pub(super) fn binding(&self) -> Binding {
        Binding { record: std::ptr::from_ref(self) as usize, base: self.record.base }
    }

    /// The type as it was declared.
    pub fn ty(&self) -> TableType {
        self.ty
    }

    pub fn holds_gc_references(&self) -> bool {
        ValType::Ref(self.ty.element).kind() == Kind::Gc
    }

    pub fn len(&self) -> u64 {
        self.record.length
    }

    /// Returns the old length, or `None` if the table cannot or may not grow. If interrupted, it stays as it was.
    pub(super) fn grow(
        &mut self,
        delta: u64,
        value: u64,
        mut limiter: Limiter<'_>,
        room: Room,
        interruption: Interruption<'_>,
    ) -> Result<Option<u64>, Unwind> {
        let old = self.len();
        let new = old.saturating_add(delta);
        if new > old {
            if let Some(limiter) = &mut limiter
                && !limiter.table_growing(saturate(old), saturate(new), self.ty.limits.maximum.map(saturate))?
            {
                return Ok(None);
            }
            if let Err(error) = room.and_then(|()| self.reserve(new)) {
                limiter.map_or(Ok(()), |limiter| limiter.table_grow_failed(error))?;
                return Ok(None);
            }
            let added = old as usize..new as usize;
            if value != 0 {
                self.fill_range(added.clone(), value, interruption).inspect_err(|_| self.clear(added))?;
            }
            self.record.length = new;
        }
        Ok(Some(old))
    }

    fn clear(&mut self, range: Range<usize>) {
        match &mut self.elements {
            Elements::Allocated(elements) => elements[range].fill(0),
            Elements::Mapped(elements) => elements.clear(range),
        }
    }

    fn elements(&mut self) -> &mut [u64] {
        &mut self.elements.all()[..self.record.length as usize]
    }

    fn checked(&self, start: u64, count: u64) -> Result<Range<usize>, TrapCode> {
        checked_range(start, count, self.len() as usize).ok_or(TrapCode::TableOutOfBounds)
    }

    pub(super) fn get(&self, index: u64) -> Option<u64> {
        let elements: &[u64] = match &self.elements {
            Elements::Allocated(elements) => elements,
            Elements::Mapped(elements) => elements,
        };
        (index < self.len()).then(|| elements[index as usize])
    }

    pub(super) fn range(&mut self, start: u64, count: u64) -> Result<&mut [u64], TrapCode> {
        let range = self.checked(start, count)?;
        Ok(&mut self.elements.all()[range])
    }

    pub(super) fn fill(
        &mut self,
        start: u64,
        value: u64,
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        self.fill_range(self.checked(start, count)?, value, interruption)
    }

    fn fill_range(&mut self, range: Range<usize>, value: u64, interruption: Interruption<'_>) -> Result<(), TrapCode> {
        let elements = &mut self.elements.all()[range];
        interruption.in_pieces(elements.len(), ELEMENT_BYTES, |start, len| {
            elements[start..start + len].fill(value);
            Ok(())
        })
    }

    /// The elements in runs of a page, with `None` for a run of nulls, which must not be written lest it take memory.
    pub(super) fn pages(&mut self) -> impl Iterator<Item = Option<&mut [u64]>> {
        static NULLS: [u64; PAGE_ELEMENTS] = [0; PAGE_ELEMENTS];
        self.elements().chunks_mut(PAGE_ELEMENTS).map(|page| (*page != NULLS[..page.len()]).then_some(page))
    }

    /// `table.copy` within this table.
    pub(super) fn copy_within(
        &mut self,
        to: u64,
        from: u64,
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let to = self.checked(to, count)?.start;
        let from = self.checked(from, count)?.start;
        let elements = self.elements.all();
        interruption.in_overlapping_pieces(to, from, count as usize, ELEMENT_BYTES, |start, len| {
            elements.copy_within(from + start..from + start + len, to + start);
        })
    }

    /// `table.copy` from another table.
    pub(super) fn copy_from(
        &mut self,
        to: u64,
        source: &mut Self,
        from: u64,
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let target = self.range(to, count)?;
        let source = source.range(from, count)?;
        interruption.in_pieces(target.len(), ELEMENT_BYTES, |start, len| {
            target[start..start + len].copy_from_slice(&source[start..start + len]);
            Ok(())
        })
    }
}
