//! Reading and writing the bytes of a memory from Rust.
//!
//! A memory that is not shared belongs to one store, and is borrowed with it: slices and writes both go through that
//! store's [`Entities`]. Other threads may change a shared memory at any time, as Wasm allows, so its bytes are only
//! ever seen as cells, as atomics or through raw pointers.

use super::{Memory, committed};
use crate::sys::memory::Usage;
use crate::vm::entities::Entities;
use crate::vm::memory_image::MemoryImage;
use crate::vm::{Handle, Interruption};
use anyhow::{Context as _, Result};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use wager_compiler::abi::TrapCode;

impl Memory {
    /// Replaces the bytes that the image covers.
    pub(in crate::vm) fn map_image(&mut self, image: &MemoryImage) -> Result<()> {
        let range = image.range();
        assert!(range.end <= committed(self.len()), "an image lies within its memory");
        let range = self.start + range.start..self.start + range.end;
        // SAFETY: the range is committed, and `&mut self` rules out any reference to it. An image's
        // file is as long as its range, and is never written after it is made.
        unsafe { self.mapping.map_private(range, image.file()) }.context("cannot map a module's data segments")
    }

    /// Bytes of a new memory that are about to be overwritten as a whole.
    pub(in crate::vm) fn bytes_to_fill(&mut self, range: &Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= committed(self.len()), "an image lies within its memory");
        self.can_be_reset = false;
        self.mapping.expect(self.start + range.start..self.start + range.end, Usage::Dense);
        // SAFETY: the range is committed, and `&mut self` rules out any other reference to it.
        unsafe { slice::from_raw_parts_mut(self.base().add(range.start), range.len()) }
    }

    /// Cuts the memory back to `length` bytes, gives those their first contents, and says whether that worked.
    pub(super) fn restore(&mut self, length: usize, image: Option<&MemoryImage>) -> bool {
        let old_length = self.len();
        assert!(length <= old_length);
        *self.record.length.get_mut() = length;
        let kept = self.start..self.start + committed(length);
        let grown = kept.end..self.start + committed(old_length);
        let base = self.base() as usize;
        let restored = match self.wipes.choose(base..base + kept.len()) {
            Some(runs) => {
                // SAFETY: the bytes are committed, and `&mut self` rules out any other reference to them.
                let bytes = unsafe { slice::from_raw_parts_mut(self.base(), kept.len()) };
                runs.iter().try_for_each(|run| MemoryImage::write_over(image, bytes, run.start - base..run.end - base))
            }
            // SAFETY: the same.
            None => unsafe { self.mapping.discard(kept) },
        };
        // SAFETY: the range was committed for the old length, and nothing refers to it either.
        restored.and(unsafe { self.mapping.decommit(grown) }).is_ok()
    }

    /// # Panics
    /// If the memory is not shared.
    pub fn cells(&self) -> &[UnsafeCell<u8>] {
        assert!(self.ty.shared);
        // SAFETY: a memory neither moves nor shrinks while it is borrowed, and no plain slice of a shared one is made.
        unsafe { slice::from_raw_parts(self.base().cast(), self.len()) }
    }

    /// # Panics
    /// If the memory is not shared.
    pub fn atomic_bytes(&self) -> &[AtomicU8] {
        let cells = self.cells();
        // SAFETY: an `AtomicU8` is laid out as a cell of a byte is, and safe code has no other way to the contents.
        unsafe { slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }

    /// The value of four or eight `bytes` that a wait compares.
    pub(in crate::vm) fn load_for_wait(&self, address: u64, bytes: u64) -> Result<u64, TrapCode> {
        let pointer = self.atomic_address(address, bytes)?;
        if !self.ty.shared {
            return Err(TrapCode::AtomicWaitNonSharedMemory);
        }
        Ok(match bytes {
            // SAFETY: the four bytes are aligned and in bounds, and no plain slice of a shared memory is made.
            4 => unsafe { AtomicU32::from_ptr(pointer.cast()) }.load(SeqCst).into(),
            // SAFETY: the same holds for the eight bytes.
            8 => unsafe { AtomicU64::from_ptr(pointer.cast()) }.load(SeqCst),
            _ => unreachable!("there is no wait on {bytes} bytes"),
        })
    }
}

impl Entities {
    /// # Panics
    /// If the memory is shared.
    #[inline]
    pub fn memory_data(&self, memory: Handle<Memory>) -> &[u8] {
        let memory = self.get(memory);
        assert!(!memory.ty.shared);
        // SAFETY: the bytes below the length are accessible. Only this store changes them, and that takes `&mut self`.
        unsafe { slice::from_raw_parts(memory.base(), memory.len()) }
    }

    /// # Panics
    /// If the memory is shared.
    #[inline]
    pub fn memory_data_mut(&mut self, memory: Handle<Memory>) -> &mut [u8] {
        let memory = self.get(memory);
        assert!(!memory.ty.shared);
        // SAFETY: the bytes below the length are accessible. Only this store reaches them, and it is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(memory.base(), memory.len()) }
    }

    #[inline]
    pub(in crate::vm) fn fill_memory(
        &mut self,
        memory: Handle<Memory>,
        to: u64,
        byte: u8,
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let to = self.get(memory).checked(to, count)?;
        // SAFETY: the range is in bounds, and `&mut self` rules out any slice of it.
        unsafe { interruption.fill(to, byte, count as usize) }
    }

    #[inline]
    pub(crate) fn copy_memory(
        &mut self,
        (target, to): (Handle<Memory>, u64),
        (source, from): (Handle<Memory>, u64),
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let to = self.get(target).checked(to, count)?;
        let from = self.get(source).checked(from, count)?;
        // SAFETY: both ranges are in bounds, and `&mut self` rules out any slice of them.
        unsafe { interruption.copy(to, from, count as usize) }
    }

    pub(in crate::vm) fn write_memory(
        &mut self,
        memory: Handle<Memory>,
        to: u64,
        bytes: &[u8],
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let to = self.get(memory).checked(to, bytes.len() as u64)?;
        // SAFETY: the range is in bounds and as long as the bytes, and `&mut self` rules out any slice of it.
        unsafe { interruption.copy(to, bytes.as_ptr(), bytes.len()) }
    }
}

/// Fills and copies that a deadline can cut short. They serve GC arrays too.
impl Interruption<'_> {
    /// # Safety
    /// As for [`std::ptr::write_bytes`].
    #[inline(always)]
    pub(crate) unsafe fn fill(self, to: *mut u8, byte: u8, count: usize) -> Result<(), TrapCode> {
        // SAFETY: both ways write just the caller's bytes.
        unsafe {
            if self.splits(count) {
                return self.fill_in_pieces(to, byte, count);
            }
            self.poll()?;
            to.write_bytes(byte, count);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`std::ptr::copy`]: the two may overlap.
    #[inline(always)]
    pub(crate) unsafe fn copy(self, to: *mut u8, from: *const u8, count: usize) -> Result<(), TrapCode> {
        // SAFETY: both ways read and write just the caller's bytes.
        unsafe {
            if self.splits(count) {
                return self.copy_in_pieces(to, from, count);
            }
            self.poll()?;
            to.copy_from(from, count);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::fill`].
    #[inline(never)]
    unsafe fn fill_in_pieces(self, to: *mut u8, byte: u8, count: usize) -> Result<(), TrapCode> {
        self.in_pieces(count, 1, |start, len| {
            // SAFETY: the piece lies within the `count` bytes.
            unsafe { to.add(start).write_bytes(byte, len) };
            Ok(())
        })
    }

    /// # Safety
    /// As for [`Self::copy`].
    #[inline(never)]
    unsafe fn copy_in_pieces(self, to: *mut u8, from: *const u8, count: usize) -> Result<(), TrapCode> {
        self.in_overlapping_pieces(to.addr(), from.addr(), count, 1, |start, len| {
            // SAFETY: the piece lies within the `count` bytes of each.
            unsafe { to.add(start).copy_from(from.add(start), len) };
        })
    }
}
