//! The type of a memory, and its builder.

use super::external::limits32;
use crate::vm::{self, Limits};
use crate::{AsContextMut, Extern, Memory, Result, SharedMemory, ensure};

/// The type of a memory. Its sizes are in pages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemoryType(pub(crate) vm::MemoryType);

impl MemoryType {
    /// The type of a memory with 32-bit addresses.
    pub fn new(minimum: u32, maximum: Option<u32>) -> Self {
        Self::with_usual_pages(limits32(minimum, maximum), false)
    }

    /// The type of a memory with 64-bit addresses.
    pub fn new64(minimum: u64, maximum: Option<u64>) -> Self {
        Self::with_usual_pages(Limits { minimum, maximum, is_64: true }, false)
    }

    /// The type of a shared memory with 32-bit addresses.
    pub fn shared(minimum: u32, maximum: u32) -> Self {
        Self::with_usual_pages(limits32(minimum, Some(maximum)), true)
    }

    fn with_usual_pages(limits: Limits, shared: bool) -> Self {
        Self(vm::MemoryType { limits, shared, page_size_log2: vm::MemoryType::USUAL_PAGE_SIZE_LOG2 })
    }

    /// Starts to build any memory type.
    pub fn builder() -> MemoryTypeBuilder {
        MemoryTypeBuilder::new()
    }

    /// Whether addresses have 64 bits.
    pub fn is_64(&self) -> bool {
        self.0.limits.is_64
    }

    /// Whether threads can share the memory.
    pub fn is_shared(&self) -> bool {
        self.0.shared
    }

    /// The size at first.
    pub fn minimum(&self) -> u64 {
        self.0.limits.minimum
    }

    /// The greatest size.
    pub fn maximum(&self) -> Option<u64> {
        self.0.limits.maximum
    }

    /// The bytes in a page: 65,536 or one.
    pub fn page_size(&self) -> u64 {
        1 << self.0.page_size_log2
    }

    /// The logarithm of that: 16 or zero.
    pub fn page_size_log2(&self) -> u8 {
        self.0.page_size_log2
    }

    /// A new memory of this type, shared or not.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Extern> {
        if self.is_shared() {
            return SharedMemory::new(store.as_context().engine(), self.clone()).map(Extern::from);
        }
        Memory::new(store, self.clone()).map(Extern::from)
    }
}

/// Makes a [`MemoryType`].
#[derive(Clone, Debug)]
pub struct MemoryTypeBuilder(vm::MemoryType);

impl Default for MemoryTypeBuilder {
    fn default() -> Self {
        Self(MemoryType::new(0, None).0)
    }
}

impl MemoryTypeBuilder {
    /// An empty memory with 32-bit addresses and no maximum, not shared.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size at first.
    pub fn min(&mut self, minimum: u64) -> &mut Self {
        self.0.limits.minimum = minimum;
        self
    }

    /// The greatest size.
    pub fn max(&mut self, maximum: Option<u64>) -> &mut Self {
        self.0.limits.maximum = maximum;
        self
    }

    /// Whether addresses have 64 bits.
    pub fn memory64(&mut self, memory64: bool) -> &mut Self {
        self.0.limits.is_64 = memory64;
        self
    }

    /// Whether threads can share the memory.
    pub fn shared(&mut self, shared: bool) -> &mut Self {
        self.0.shared = shared;
        self
    }

    /// The logarithm of the bytes in a page: 16, which is the default, or zero.
    pub fn page_size_log2(&mut self, page_size_log2: u8) -> &mut Self {
        self.0.page_size_log2 = page_size_log2;
        self
    }

    /// The type.
    ///
    /// # Errors
    /// If the sizes are out of order or beyond what addresses can reach, a page has another size than 65,536 bytes or
    /// one, or a shared memory has no maximum.
    pub fn build(&self) -> Result<MemoryType> {
        let Limits { minimum, maximum, is_64 } = self.0.limits;
        let log2 = self.0.page_size_log2;
        ensure!(log2 == 0 || self.0.has_usual_pages(), "a memory's page size is 2**16 or 2**0 bytes, not 2**{log2}");
        let largest = maximum.unwrap_or(minimum);
        // The number of pages must itself be an address.
        let last_address = if is_64 { u64::MAX } else { u32::MAX.into() };
        let addressable = if log2 == 0 { last_address } else { (last_address >> log2) + 1 };
        ensure!(minimum <= largest, "a memory's minimum size exceeds its maximum");
        ensure!(largest <= addressable, "such a memory has at most {addressable} pages");
        ensure!(minimum <= u64::MAX >> log2, "a memory's minimum size in bytes must fit in 64 bits");
        ensure!(maximum.is_some() || !self.0.shared, "a shared memory needs a maximum size");
        Ok(MemoryType(self.0))
    }
}
