//! Listing a directory a few entries at a time, so that the memory it takes is not that of the whole.

use crate::component::{ComponentType, Lower};
use crate::wasi::abi::FileType;
use crate::wasi::directory::{Directory, DirectoryEntry};
use crate::wasi::failure::Outcome;
use crate::wasi::lock;
use crate::wasi::sys::Errno;
use crate::wasi::sys::directories::Entries;
use crate::wasi::waiter::Waiter;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// The entries that one job on a worker thread reads.
const BATCH: usize = 256;

pub struct Listing {
    directory: Arc<Directory>,
    reader: Arc<Mutex<Entries>>,
    batch: VecDeque<Outcome<DirectoryEntry>>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Entry<Type> {
    r#type: Type,
    name: String,
}

impl Listing {
    pub async fn open(directory: Arc<Directory>, waiter: &Waiter) -> Outcome<Self> {
        let open = move |_: &Waiter| {
            let reader = Arc::new(Mutex::new(Entries::open(&directory.handle)?));
            Ok(Self { directory, reader, batch: VecDeque::new() })
        };
        waiter.run(open).await
    }

    /// Reads more entries if none is at hand. If there is still none, the listing has ended.
    pub async fn refill(&mut self, waiter: &Waiter) -> Outcome {
        if self.is_empty() {
            let (directory, reader) = (self.directory.clone(), self.reader.clone());
            self.batch = waiter.run(move |_| Ok(lock(&reader).rest(&directory.handle).take(BATCH).collect())).await?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    /// The next of those at hand. A name that is not UTF-8 is an error in place of its entry.
    pub fn take<Type: From<FileType>>(&mut self) -> Outcome<Option<Entry<Type>>> {
        let Some(entry) = self.batch.pop_front().transpose()? else { return Ok(None) };
        Ok(Some(Entry { r#type: entry.file_type.into(), name: entry.name.into_string().map_err(|_| Errno::ILSEQ)? }))
    }
}
