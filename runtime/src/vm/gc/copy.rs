//! Cheney's algorithm: copy what the roots refer to, then scan the copies for more.
//!
//! The copies are their own work list, so no depth of structure takes any stack. An old object's header is replaced
//! by its new offset, which later references to it pick up.
//!
//! ```text
//! | scanned: refer only to copies | to be scanned | free ...
//! ^ first                         ^ scan          ^ free
//! ```

use super::heap::{Heap, SLACK};
use super::large::LARGE_BYTES;
use crate::vm::registry::Tracing;
use crate::vm::{Store, TypeRegistry};
use wager_compiler::abi::{ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, OBJECT_ALIGNMENT, TypeId};

/// Set in the header of an object that has moved, along with its new offset. Type ids have this bit clear.
const FORWARDED: u32 = 1;

/// Objects up to this size are copied by one move of this size, which may overrun them.
const WIDE_MOVE: usize = 32;

pub(super) struct Copied {
    /// Where the copies end.
    pub end: usize,
    pub roots: usize,
    /// The pages of tables that were passed over.
    pub null_pages: usize,
}

/// Moves the live objects to the other half of the store's heap, if it has one. They start `shift` bytes into it.
pub(super) fn copy_live(store: &mut Store, shift: usize) -> Option<Copied> {
    assert!(shift < SLACK);
    let engine = store.engine.clone();
    let heap = store.heap.as_mut()?;
    heap.flip();
    let first = heap.start_of(heap.active) + shift;
    heap.first = first;
    // SAFETY: both halves are accessible to the same extent, with slack. Objects are initialized whenever a collection
    // can happen, and the store keeps their types. Visiting the roots does not touch `store.heap`.
    let mut copier = unsafe { Copier::new(&mut *std::ptr::from_mut(heap), engine.types(), first) };
    let mut roots = 0;
    let null_pages = store.visit_roots(&mut |root| {
        roots += 1;
        // SAFETY: a root holds a reference of this store, which every collection has kept current.
        unsafe { copier.visit_root(root) };
    });
    Some(Copied { end: copier.finish(), roots, null_pages })
}

struct Copier<'a> {
    heap: &'a mut Heap,
    base: *mut u8,
    types: &'a TypeRegistry,
    /// The copies start here, and end at `free`.
    first: usize,
    free: usize,
}

impl<'a> Copier<'a> {
    /// # Safety
    /// - The half that is not active holds objects of registered types. Those that a root leads to are initialized.
    /// - From `first` on, the active half is unused and accessible for the size of all those objects.
    /// - [`WIDE_MOVE`] more bytes are accessible after either.
    unsafe fn new(heap: &'a mut Heap, types: &'a TypeRegistry, first: usize) -> Self {
        Self { base: heap.base(), heap, types, first, free: first }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> *mut u32 {
        self.base.wrapping_add(offset).cast()
    }

    /// # Safety
    /// An object of this type must be at the offset.
    #[inline(always)]
    unsafe fn size(&self, object: usize, tracing: &Tracing) -> usize {
        if tracing.element_bytes == 0 {
            return tracing.bytes as usize;
        }
        // SAFETY: the object is an array, so it has a length.
        let length = unsafe { *self.word(object + ARRAY_LENGTH_OFFSET as usize) } as usize;
        let mask = OBJECT_ALIGNMENT as usize - 1;
        (tracing.bytes as usize + length * tracing.element_bytes as usize + mask) & !mask
    }

    /// Updates a root. One that is visited twice is left as it is.
    ///
    /// # Safety
    /// It is null, an i31, one of the old objects or one of the copies.
    #[inline]
    unsafe fn visit_root(&mut self, root: &mut u32) {
        if !(self.first..self.free).contains(&(*root as usize)) {
            // SAFETY: it is none of the copies.
            *root = unsafe { self.forward(*root) };
        }
    }

    /// Where the object is from now on; it is copied if this is the first reference to it.
    ///
    /// # Safety
    /// The reference is null, an i31 or one of the old objects.
    #[inline(always)]
    unsafe fn forward(&mut self, reference: u32) -> u32 {
        if reference == 0 || reference & 1 == 1 {
            return reference;
        }
        let old = reference as usize;
        let new = self.free;
        // SAFETY: there is an object at `old`. Each is copied only once, so by the conditions of `new` it has room.
        unsafe {
            let header = *self.word(old);
            if header & FORWARDED != 0 {
                return header & !FORWARDED;
            }
            let size = self.size(old, self.types.tracing(TypeId(header)));
            if size <= WIDE_MOVE {
                self.base.add(new).copy_from_nonoverlapping(self.base.add(old), WIDE_MOVE);
            } else if size < LARGE_BYTES {
                self.base.add(new).copy_from_nonoverlapping(self.base.add(old), size);
            } else {
                self.heap.move_large(old, new, size);
            }
            *self.word(old) = new as u32 | FORWARDED;
            self.free = new + size;
        }
        new as u32
    }

    /// # Safety
    /// A reference field of a copy is at the offset, and has not been updated.
    #[inline(always)]
    unsafe fn update(&mut self, field: usize) {
        // SAFETY: the field is still as it was in the old object, so it is null, an i31 or another old object.
        unsafe { *self.word(field) = self.forward(*self.word(field)) };
    }

    /// Copies everything that the roots lead to, and returns where the copies end.
    fn finish(mut self) -> usize {
        let mut scan = self.first;
        while scan < self.free {
            // SAFETY: the copies lie back to back, so one starts at `scan`, and its type says where its references are.
            unsafe {
                let ty = TypeId(*self.word(scan));
                let tracing = self.types.tracing(ty);
                let end = scan + self.size(scan, tracing);
                if tracing.element_bytes == 0 {
                    let mut words = tracing.references;
                    while words != 0 {
                        self.update(scan + 4 * words.trailing_zeros() as usize);
                        words &= words - 1;
                    }
                    if tracing.has_far_references {
                        for &offset in &self.types.def(ty).far_references {
                            self.update(scan + offset as usize);
                        }
                    }
                } else if tracing.references != 0 {
                    for element in (scan + ARRAY_ELEMENTS_OFFSET as usize..end).step_by(4) {
                        // Writing nulls back would make the untouched pages of a large array take memory.
                        if *self.word(element) != 0 {
                            self.update(element);
                        }
                    }
                }
                scan = end;
            }
        }
        self.free
    }
}

/// The new offset of the object that was at `old`, if the collection that has just ended found it alive.
pub(super) fn survivor(heap: &Heap, old: u32) -> Option<u32> {
    let header = u32::from_le_bytes(*heap.halves.tail(old as usize).first_chunk()?);
    (header & FORWARDED != 0).then_some(header & !FORWARDED)
}
