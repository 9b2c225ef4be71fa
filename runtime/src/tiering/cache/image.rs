//! The first contents of a large module's memory, in a file of the cache that instances map in place.
//!
//! ```text
//! | the image, in whole granules | key | its address | where its data ends | checksum |
//! ```
//!
//! It stands for the data section of one file, so it is named by that file's identity and is no part of the module's
//! entry. It is read-only, and is checked as a whole before it is mapped.

use super::{Key, directory};
use crate::settings::Settings;
use crate::sys::{self, FileIdentity, PrivateDir};
use crate::vm::{Engine, MemoryImage};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;
use twox_hash::XxHash3_64;
use wager_compiler::module::ModuleInfo;

const TRAILER_BYTES: usize = blake3::OUT_LEN + 3 * size_of::<u64>();

/// What is checked at a time. It stays in the processor's cache between being read and being hashed.
const PIECE_BYTES: usize = 128 << 10;
const BYTES_PER_THREAD: usize = 2 << 20;

/// An image may be this many times as large as its data, and take one part in this many of the cache.
const MAX_SPREAD: usize = 4;
const CACHE_SHARE: u64 = 4;

/// Fuel is charged for each segment, which only the data section lists.
pub(super) fn can_be_used(engine: &Engine) -> bool {
    engine.config().maps_data_segments && !engine.settings().code.fuel
}

/// Whether the image can stand for all of the data section, and is not too large to keep.
pub(super) fn is_worth_storing(image: &MemoryImage, info: &ModuleInfo, settings: &Settings) -> bool {
    let mut segments = info.data.values();
    let data_bytes = segments.try_fold(0, |sum, segment| {
        segment.destination.as_ref().filter(|(memory, _)| memory.as_u32() == 0).map(|_| sum + segment.contents.len())
    });
    let bytes = image.range().len();
    data_bytes.is_some_and(|it| bytes <= MAX_SPREAD * it) && bytes as u64 <= settings.cache_size_limit / CACHE_SHARE
}

/// The pieces' checksums are added up, so any thread can take any piece.
fn checksum_of(piece: &[u8], offset: usize) -> u64 {
    XxHash3_64::oneshot_with_seed(offset as u64, piece)
}

fn trailer(key: Key, image: &MemoryImage, pieces: u64) -> Vec<u8> {
    let fields = [image.range().start, image.data_end()].map(|field| (field as u64).to_le_bytes());
    let head = [key.0.as_bytes(), fields.as_flattened()].concat();
    [&head[..], &pieces.wrapping_add(checksum_of(&head, image.range().len())).to_le_bytes()].concat()
}

/// Gives `take` each piece that `next` has not yet handed out, and gives the sum of their checksums.
fn read_pieces(
    image: &MemoryImage,
    next: &AtomicUsize,
    take: impl Fn(&[u8], u64) -> io::Result<()>,
) -> io::Result<u64> {
    let (len, mut buffer, mut sum) = (image.range().len(), vec![0; PIECE_BYTES], 0u64);
    while let Some(offset) = Some(next.fetch_add(PIECE_BYTES, Relaxed)).filter(|&offset| offset < len) {
        let piece = &mut buffer[..PIECE_BYTES.min(len - offset)];
        sys::read_exact_at(image.file(), piece, offset as u64)?;
        take(piece, offset as u64)?;
        sum = sum.wrapping_add(checksum_of(piece, offset));
    }
    Ok(sum)
}

pub(super) fn open(dir: &PrivateDir, identity: FileIdentity, settings: &Settings) -> Option<MemoryImage> {
    let key = Key::of_image(identity)?;
    let file = dir.open_file(&directory::file_name(key), false).ok()?;
    let len = usize::try_from(file.metadata().ok()?.len()).ok()?.checked_sub(TRAILER_BYTES)?;
    let found = sys::read_at(&file, len as u64, TRAILER_BYTES).ok()?;
    let fields = found.strip_prefix(key.0.as_bytes())?.as_chunks().0;
    let [start, data_end] = fields.first_chunk()?.map(|field| u64::from_le_bytes(field) as usize);
    let image = MemoryImage::stored(file, start..start.checked_add(len)?, data_end);

    let (next, sum, is_readable) = (AtomicUsize::new(0), AtomicU64::new(0), AtomicBool::new(true));
    settings.workers()("wager-reader", len / BYTES_PER_THREAD, &|| match read_pieces(&image, &next, |_, _| Ok(())) {
        Ok(part) => _ = sum.fetch_add(part, Relaxed),
        Err(_) => is_readable.store(false, Relaxed),
    });
    // The time tells which files were used last.
    _ = image.file().set_modified(SystemTime::now());
    (is_readable.into_inner() && found == trailer(key, &image, sum.into_inner())).then_some(image)
}

pub(super) fn store(dir: &PrivateDir, identity: FileIdentity, image: &MemoryImage) -> io::Result<()> {
    let Some(key) = Key::of_image(identity) else { return Ok(()) };
    directory::replace(dir, key, |file: &File| {
        let sum = read_pieces(image, &AtomicUsize::new(0), |piece, offset| sys::write_at(file, piece, offset))?;
        sys::write_at(file, &trailer(key, image, sum), image.range().len() as u64)?;
        let mut permissions = file.metadata()?.permissions();
        permissions.set_readonly(true);
        file.set_permissions(permissions)
    })
}
