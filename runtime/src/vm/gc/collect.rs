//! Allocation, and what surrounds a collection: finding the roots, dropping host values, and stress.
//!
//! Running code allocates by itself, so the cursor and the limit are among the store's cells, and not in the heap.

use super::copy::{Copied, copy_live, survivor};
use super::heap::{Heap, HostValue, SLACK};
use crate::settings::Stress;
use crate::vm::group::Claimant;
use crate::vm::{Resource, Store, Unwind, context};
use anyhow::Result;
use wager_compiler::abi::{OBJECT_ALIGNMENT, OBJECT_HEADER_BYTES, TrapCode};
use wager_compiler::module::Kind;

/// Under stress, one allocation is spared for this many bytes that a collection visits, so large heaps still finish.
const STRESS_BYTES_PER_ALLOCATION: usize = 1024;
/// A page of nulls in a table takes about as long to pass over as this many roots.
const ROOTS_PER_NULL_PAGE: usize = 4;
/// Read as a header or a reference, it lies outside all that is accessible.
const POISON: u8 = 0xf8;

impl Store {
    pub(in crate::vm) fn ensure_heap(&mut self) -> Result<()> {
        if self.heap.is_some() {
            return Ok(());
        }
        let lease = self.engine.lease(Resource::GcHeaps, 1)?;
        let pooled = self.engine.pool().map_or(usize::MAX, |pool| pool.limits.max_memory_size);
        let reservation =
            self.engine.reservations().for_gc_heap().min(self.footprint.heap_ceiling().min(pooled) as u64);
        let heap = self.heap.insert(Heap::new(reservation)?);
        self.footprint.heap_lease = lease;
        let first = heap.first;
        self.set_cursor(first);
        context::publish_heap(self);
        Ok(())
    }

    /// The bytes that the heap has made accessible.
    pub(crate) fn heap_capacity(&self) -> usize {
        self.heap.as_ref().map_or(0, Heap::committed_bytes)
    }

    fn is_stressed(&self) -> bool {
        self.engine.settings().stress.contains(&Stress::Gc)
    }

    fn cursor(&self) -> usize {
        self.cells.heap_cursor()
    }

    fn set_cursor(&mut self, cursor: usize) {
        let limit = self.heap.as_ref().filter(|_| !self.is_stressed()).map_or(cursor, |heap| heap.limit);
        self.cells.set_heap_room(cursor..limit);
    }

    /// Room for an object, which the caller must make well-formed before anything else can collect.
    #[inline]
    pub(in crate::vm) fn allocate(&mut self, bytes: u64) -> Result<u32, Unwind> {
        match self.cells.take_heap_room(bytes) {
            Some(object) => Ok(object),
            None => self.allocate_slowly(usize::try_from(bytes).unwrap_or(usize::MAX)),
        }
    }

    #[cold]
    fn allocate_slowly(&mut self, bytes: usize) -> Result<u32, Unwind> {
        self.ensure_heap()?;
        let cursor = self.cursor();
        if let Some(heap) =
            self.heap.as_mut().filter(|heap| heap.spared_allocations > 0 && bytes <= heap.limit - cursor)
        {
            heap.spared_allocations -= 1;
        } else if !self.collect(bytes)? {
            return Err(TrapCode::AllocationTooLarge.into());
        }
        let object = self.cursor();
        self.set_cursor(object + bytes);
        Ok(object as u32)
    }

    /// Collects garbage, and returns whether `request` bytes can then be allocated.
    pub(crate) fn collect(&mut self, request: usize) -> Result<bool> {
        let allowance = self.footprint.heap_allowance(&self.entities);
        self.collect_within(request, allowance)
    }

    /// The same, and leaves the heap no larger than `allowance` if the live objects and the request fit in that.
    pub(in crate::vm) fn collect_within(&mut self, request: usize, allowance: usize) -> Result<bool> {
        let old_end = self.cursor();
        let stressed = self.is_stressed();
        let Some(heap) = &mut self.heap else { return Ok(false) };
        let old_first = heap.first;
        heap.collections += 1;
        // Under stress no object returns to an offset that it had lately, which would hide a stale reference.
        let shift = if stressed { heap.collections * 17 * OBJECT_ALIGNMENT as usize % SLACK } else { 0 };
        let Some(Copied { end, roots, null_pages }) = copy_live(self, shift) else { return Ok(false) };

        let Some(heap) = &mut self.heap else { return Ok(false) };
        let dead = sweep_host_values(heap);
        let work = end - heap.first + 4 * (roots + ROOTS_PER_NULL_PAGE * null_pages);
        if stressed {
            heap.spared_allocations = work / STRESS_BYTES_PER_ALLOCATION;
            if old_end > old_first {
                heap.halves.tail_mut(old_first)[..old_end - old_first].fill(POISON);
            }
        }
        // The embedder's limiter and destructors run from here on. If they panic, the heap is full but consistent.
        heap.limit = end;
        self.set_cursor(end);
        let Some(heap) = &mut self.heap else { return Ok(false) };
        let claimant = self.membership.is_some().then(|| Claimant::of(&mut self.footprint));
        let claim = &mut |bytes| claimant.is_none_or(|it| it.claim(&mut self.membership, &self.entities, 0, bytes));
        let fits = heap.plan(end, request, work, allowance, self.footprint.limiter(), claim);
        self.settle_claims();
        self.set_cursor(end);
        drop(dead);
        fits
    }

    /// Returns how many pages of tables it passed over.
    pub(super) fn visit_roots(&mut self, visit: &mut dyn FnMut(&mut u32)) -> usize {
        (self.visit_frames)(self, visit);
        visit(self.cells.exception_mut());
        visit(&mut self.pending_exception);
        self.roots.visit(visit);

        let mut visit_wide = |value: &mut u64| {
            let mut reference = *value as u32;
            visit(&mut reference);
            *value = reference.into();
        };
        let mut null_pages = 0;
        for table in self.entities.tables_mut().filter(|table| table.holds_gc_references()) {
            for page in table.pages() {
                match page {
                    Some(elements) => elements.iter_mut().for_each(&mut visit_wide),
                    None => null_pages += 1,
                }
            }
        }
        for instance in self.entities.instances() {
            for (&elem, values) in &mut instance.segments.borrow_mut().values {
                if instance.module().info().elements[elem].kind == Kind::Gc {
                    values.iter_mut().for_each(&mut visit_wide);
                }
            }
        }
        self.entities.visit_gc_globals(visit);
        null_pages
    }
}

/// Keeps the host values whose objects survived the collection that has just ended, and returns the others.
fn sweep_host_values(heap: &mut Heap) -> Vec<(u32, HostValue)> {
    let mut values = std::mem::take(&mut heap.host_values);
    let mut position = 0u32;
    let is_dead = |(object, _): &mut (u32, HostValue)| {
        let Some(moved) = survivor(heap, *object) else { return true };
        *object = moved;
        // The object's one field is the value's position.
        heap.halves.tail_mut((moved + OBJECT_HEADER_BYTES) as usize)[..4].copy_from_slice(&position.to_le_bytes());
        position += 1;
        false
    };
    let dead = values.extract_if(.., is_dead).collect();
    heap.host_values = values;
    dead
}
