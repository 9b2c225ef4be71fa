//! Tables: growable arrays of references, whose record tells Wasm code where the elements are now.

use super::limits::Limiter;
use super::{TableType, ValType, checked_range};
use anyhow::{Context as _, Result, ensure};
use wager_compiler::abi::{TableRecord, TrapCode};
use wager_compiler::module::Kind;

/// The most elements in a table, as in web engines.
const MAX_ELEMENTS: u64 = 10_000_000;

/// Starts with its record: a `Binding` leads back to it.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct Table {
    pub record: TableRecord,
    ty: TableType,
    /// Ends with one more null, so that even an empty table has a readable element.
    elements: Vec<u64>,
}

fn saturate(count: u64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

impl Table {
    pub(super) fn new(ty: TableType, initial: u64, limiter: Limiter<'_>) -> Result<Self> {
        let minimum = ty.limits.minimum;
        if let Some(limiter) = limiter {
            let allowed = limiter.table_growing(0, saturate(minimum), ty.limits.maximum.map(saturate))?;
            ensure!(allowed, "a table of {minimum} elements exceeds the store's table limit");
        }
        let mut table = Self { record: TableRecord { base: 0, length: 0 }, ty, elements: Vec::new() };
        table.resize(minimum, initial)?;
        Ok(table)
    }

    fn resize(&mut self, length: u64, value: u64) -> Result<()> {
        let maximum = self.ty.limits.maximum.unwrap_or(u64::MAX).min(MAX_ELEMENTS);
        ensure!(length <= maximum, "a table of {length} elements exceeds the maximum of {maximum}");
        let more = length as usize + 1 - self.elements.len();
        self.elements.try_reserve(more).context("out of memory for a table")?;
        self.elements.pop();
        self.elements.resize(length as usize, value);
        self.elements.push(0);
        self.record = TableRecord { base: self.elements.as_mut_ptr() as usize, length };
        Ok(())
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

    /// Returns the old length, or `None` if the table cannot or may not grow.
    pub fn grow(&mut self, delta: u64, value: u64, mut limiter: Limiter<'_>) -> Result<Option<u64>> {
        let old = self.len();
        let new = old.saturating_add(delta);
        if new > old {
            if let Some(limiter) = &mut limiter
                && !limiter.table_growing(saturate(old), saturate(new), self.ty.limits.maximum.map(saturate))?
            {
                return Ok(None);
            }
            if let Err(error) = self.resize(new, value) {
                return limiter.map_or(Ok(()), |limiter| limiter.table_grow_failed(error)).map(|()| None);
            }
        }
        Ok(Some(old))
    }

    pub fn elements(&mut self) -> &mut [u64] {
        &mut self.elements[..self.record.length as usize]
    }

    pub fn range(&mut self, start: u64, count: u64) -> Result<&mut [u64], TrapCode> {
        let range = checked_range(start, count, self.len() as usize).ok_or(TrapCode::TableOutOfBounds)?;
        Ok(&mut self.elements[range])
    }

    /// `table.copy`, where the two tables may be one.
    ///
    /// # Safety
    /// Both must be alive and not borrowed.
    pub(super) unsafe fn copy(
        target: *mut Self,
        to: u64,
        source: *mut Self,
        from: u64,
        count: u64,
    ) -> Result<(), TrapCode> {
        // SAFETY: each borrow ends before the next begins, and `range` checks the bounds.
        unsafe {
            (*target).range(to, count)?;
            (*source).range(from, count)?;
            let (target, source) = ((*target).record.base as *mut u64, (*source).record.base as *const u64);
            target.add(to as usize).copy_from(source.add(from as usize), count as usize);
        }
        Ok(())
    }
}
