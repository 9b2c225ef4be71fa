//! Keeps the [image of a large module's memory](StoredImage) from its second run on.
//!
//! That stands for the data section of one file, so it is named by the file's identity, and is no part of the entry.

use super::{Key, directory};
use crate::sys::{FileIdentity, PrivateDir};
use crate::vm::{Engine, FirstContents, LoadedModule, MemoryImage, StoredImage};
use std::io;
use std::time::SystemTime;

/// An image may be this many times as large as its data, and take one part in this many of the cache.
const MAX_SPREAD: usize = 2;
const CACHE_SHARE: u64 = 4;

/// Fuel is charged for each segment, which only the data section lists.
pub(super) fn can_be_used(engine: &Engine) -> bool {
    engine.config().maps_data_segments && !engine.settings().code.fuel
}

/// Whether the image can stand for all of the data section, and is not too large to keep.
pub(super) fn is_worth_storing(image: &MemoryImage, module: &LoadedModule) -> bool {
    let data_bytes = module.info().data.values().try_fold(0, |sum, segment| {
        segment.destination.as_ref().filter(|(memory, _)| memory.as_u32() == 0).map(|_| sum + segment.contents.len())
    });
    let (bytes, limit) = (image.range().len(), module.engine.settings().cache_size_limit);
    data_bytes.is_some_and(|data| bytes <= MAX_SPREAD * data) && bytes as u64 <= limit / CACHE_SHARE
}

pub(super) fn open(dir: &PrivateDir, identity: FileIdentity) -> Option<StoredImage> {
    let key = Key::of_image(identity)?;
    let file = dir.open_file(&directory::file_name(key), false).ok()?;
    // The time tells which files were used last.
    _ = file.set_modified(SystemTime::now());
    StoredImage::open(file, key.0.as_bytes())
}

/// Stores an image that the cache lacks, or removes one that is damaged. Says whether the cache has grown.
pub(super) fn update(dir: &PrivateDir, identity: FileIdentity, contents: &FirstContents) -> io::Result<bool> {
    let Some(key) = Key::of_image(identity) else { return Ok(false) };
    match contents {
        FirstContents::Image(image) => {
            let write =
                |file: &_| StoredImage::write(file, key.0.as_bytes(), image.file(), image.range(), image.data_end());
            directory::replace(dir, key, write).map(|()| true)
        }
        FirstContents::Stored(stored) if stored.image.has_shown_damage() => {
            dir.remove(&directory::file_name(key)).map(|()| false)
        }
        FirstContents::Stored(_) => Ok(false),
    }
}
