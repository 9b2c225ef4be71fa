//! The context pointer that Wasm code runs with, and the memory below it.

use super::{Instance, Store};
use anyhow::{Context as _, Result};
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use wager_compiler::abi::{CONTEXT_GUARD_BYTES, ContextHeader, FIXED_CONTEXT_BYTES, HEADER_OFFSET, StoreCells};

/// The context of an instance, or of a store's host functions. It is laid out by [`wager_compiler::abi`].
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context(NonNull<u8>);

impl Context {
    /// # Safety
    /// `address` must be a context pointer, and the result must be used only while its store is alive.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: no context is at address zero.
        Self(unsafe { NonNull::new_unchecked(address as *mut u8) })
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    pub fn at<T>(self, offset: i32) -> *mut T {
        self.0.as_ptr().wrapping_offset(offset as isize).cast()
    }

    #[inline(always)]
    pub fn header(self) -> *mut ContextHeader {
        self.at(HEADER_OFFSET)
    }

    #[inline(always)]
    pub fn cells(self) -> *mut StoreCells {
        // SAFETY: every context has a header, and the store is alive.
        unsafe { (*self.header()).cells as *mut StoreCells }
    }

    #[inline]
    pub fn instance<'a>(self) -> Option<&'a Instance> {
        // SAFETY: the header holds null or an instance, which lives as long as the store and is only ever shared.
        unsafe { ((*self.header()).instance as *const Instance).as_ref() }
    }

    /// # Safety
    /// The store must have been lent to running code, and no other reference to it may be used during `'a`.
    #[inline]
    pub unsafe fn store<'a>(self) -> &'a mut Store {
        // SAFETY: the header holds the store's address, and the caller vouches for exclusive access.
        unsafe { &mut *((*self.header()).store as *mut Store) }
    }
}

/// Zeroed room for a context that has no memory at its pointer.
#[derive(Debug)]
pub(super) struct ContextAllocation {
    start: NonNull<u8>,
    layout: Layout,
}

impl ContextAllocation {
    pub fn new(bytes: usize) -> Result<Self> {
        let layout = Layout::from_size_align(bytes.max(FIXED_CONTEXT_BYTES), 16)?.pad_to_align();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).context("out of memory for an instance")?;
        Ok(Self { start, layout })
    }

    pub fn context(&self) -> Context {
        Context(self.start.map_addr(|start| start.saturating_add(self.layout.size() + CONTEXT_GUARD_BYTES)))
    }
}

impl Drop for ContextAllocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}
