//! The resource `directory-entry-stream`. It reads a few entries at a time, so its size is not that of the directory.

use super::descriptor::This;
use super::types::DescriptorType;
use crate::component::{ComponentType, Lower, Resource};
use crate::wasi::directory::{Directory, DirectoryEntry};
use crate::wasi::failure::Outcome;
use crate::wasi::lock;
use crate::wasi::p2::host::link::Call;
use rustix::io::Errno;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// The entries that one job on a worker thread reads.
const BATCH: usize = 256;

pub(super) struct Listing {
    directory: Arc<Directory>,
    reader: Arc<Mutex<rustix::fs::Dir>>,
    batch: VecDeque<Outcome<DirectoryEntry>>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Entry {
    r#type: DescriptorType,
    name: String,
}

pub(super) async fn open(call: &mut Call<'_>, this: This) -> Outcome<Resource<Listing>> {
    let directory = call.table.get(&this)?.directory()?;
    let listing = call.waiter.run(move |_| {
        let reader = Arc::new(Mutex::new(rustix::fs::Dir::new(directory.reopen()?)?));
        Ok(Listing { directory, reader, batch: VecDeque::new() })
    });
    Ok(call.table.push(listing.await?)?)
}

/// A name that is not UTF-8 is an error in place of its entry, and the listing goes on after it.
pub(super) async fn next(call: &mut Call<'_>, this: Resource<Listing>) -> Outcome<Option<Entry>> {
    let listing = call.table.get_mut(&this)?;
    if listing.batch.is_empty() {
        let (directory, reader) = (listing.directory.clone(), listing.reader.clone());
        listing.batch =
            call.waiter.run(move |_| Ok(directory.entries(&mut lock(&reader)).take(BATCH).collect())).await?;
    }
    let Some(entry) = listing.batch.pop_front().transpose()? else { return Ok(None) };
    Ok(Some(Entry { r#type: entry.file_type.into(), name: entry.name.into_string().map_err(|_| Errno::ILSEQ)? }))
}
