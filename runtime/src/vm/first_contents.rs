//! How memory 0 of a new instance gets a large module's data segments.

use super::memory_image::MemoryImage;
use super::{Memory, ModuleSource, StoredImage};
use anyhow::{Context, Result};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wager_compiler::module::RunInParallel;

#[derive(Debug)]
pub(crate) enum FirstContents {
    Image(MemoryImage),
    /// The module's data section has not been read.
    Stored(FromStorage),
}

/// Most processes make one instance, which reads the image straight into its memory. Later ones share a copy.
#[derive(Debug)]
pub(crate) struct FromStorage {
    pub image: StoredImage,
    has_been_read: AtomicBool,
    shared: OnceLock<MemoryImage>,
}

impl From<StoredImage> for FirstContents {
    fn from(image: StoredImage) -> Self {
        Self::Stored(FromStorage { image, has_been_read: false.into(), shared: OnceLock::new() })
    }
}

impl FirstContents {
    /// What instances map.
    pub(super) fn image(&self) -> Option<&MemoryImage> {
        match self {
            Self::Image(image) => Some(image),
            Self::Stored(stored) => stored.shared.get(),
        }
    }

    /// The memory is new.
    pub(super) fn give_to(&self, memory: &mut Memory, source: &ModuleSource, workers: RunInParallel) -> Result<()> {
        let (Self::Stored(stored), None) = (self, self.image()) else {
            return self.image().map_or(Ok(()), |image| memory.map_image(image));
        };
        let bytes = memory.bytes_to_fill(&stored.image.range);
        if !stored.image.read_into(bytes, workers) {
            bytes.fill(0);
            source.write_unread_data(bytes, stored.image.range.start).context("cannot read the module's data")?;
        }
        if stored.has_been_read.swap(true, Relaxed)
            && let Some(image) = MemoryImage::with_contents(bytes, &stored.image)
        {
            stored.shared.get_or_init(|| image);
        }
        Ok(())
    }
}
