//! The method `open-at`, as a job for any thread.

use super::descriptor::{Descriptor, SYNCHRONIZATION, This};
use super::paths::{last_link, locate};
use super::types::{DescriptorFlags, OpenFlags, PathFlags};
use crate::wasi::abi::{self, FdFlags, FileType, Rights};
use crate::wasi::directory::Directory;
use crate::wasi::failure::Outcome;
use crate::wasi::host::link::Reach;
use crate::wasi::open::OpenRequest;
use crate::wasi::resource::Resource as Opened;
use crate::wasi::waiter::Waiter;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Opening {
    directory: Arc<Directory>,
    path: PathBuf,
    request: OpenRequest,
    mutates: bool,
}

impl Opening {
    pub fn new(
        call: &mut impl Reach,
        this: This,
        path_flags: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> Outcome<Self> {
        let (directory, path) = locate(call, &this, path)?;
        let mutates = flags.contains(DescriptorFlags::MUTATE_DIRECTORY);
        if mutates {
            directory.perms.allow_change()?;
        }
        let writes = flags.contains(DescriptorFlags::WRITE);
        let mut access = Rights::empty();
        access.set(Rights::FD_READ, flags.contains(DescriptorFlags::READ) || !writes);
        access.set(Rights::FD_WRITE, writes);
        let synchronization = SYNCHRONIZATION.into_iter().filter(|(flag, _)| flags.contains(*flag));
        let request = OpenRequest {
            last: last_link(path_flags),
            // Both versions have the same flags in the same order.
            how: abi::flags(how.as_array()[0])?,
            access,
            flags: synchronization.map(|(_, core)| core).collect::<FdFlags>(),
        };
        Ok(Self { directory, path, request, mutates })
    }

    /// Whether the path leads to a named pipe or a device, which may keep [`open`](Self::open) waiting for another process.
    pub fn may_wait(&self) -> bool {
        let stat = self.directory.stat(&self.path, self.request.last);
        stat.is_ok_and(|stat| matches!(stat.file_type, FileType::Unknown | FileType::CharacterDevice))
    }

    pub fn open(&self, waiter: &Waiter) -> Outcome<Descriptor> {
        Ok(match self.request.open(&self.directory, &self.path, waiter)? {
            Opened::File(file) => Descriptor::File(file),
            Opened::Directory(directory) => Descriptor::Directory(directory, self.mutates),
            _ => unreachable!("a path leads to a file or a directory"),
        })
    }
}
