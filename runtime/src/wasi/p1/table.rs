//! The guest's table of descriptors, and what each of them allows.
//!
//! Toolchains disagree on which rights to ask for, so a new descriptor has all that suit its kind. Only those
//! that the guest gives up with `fd_fdstat_set_rights` are enforced as rights.
//!
//! A guest's threads share the table. A call takes a clone of its descriptor out, so none waits with the table locked.

use crate::wasi::abi::Rights;
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::lock;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use std::sync::{Arc, Mutex};

/// A set of rights for a descriptor, and one for the descriptors that are opened through it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RightsPair {
    pub base: Rights,
    pub inheriting: Rights,
}

#[derive(Clone, Debug)]
pub(super) struct Descriptor {
    pub resource: Resource,
    pub given_up: RightsPair,
}

impl Descriptor {
    pub fn rights(&self) -> RightsPair {
        let (base, inheriting) = match &self.resource {
            Resource::Input(_) => (Rights::FD_READ, Rights::FD_READ),
            Resource::Output(_) => (Rights::FD_WRITE, Rights::FD_WRITE),
            Resource::File(file) => {
                let mut rights = (Rights::FILE - Rights::FD_READ - Rights::FD_WRITE) | file.access;
                rights.set(Rights::FD_SEEK | Rights::FD_TELL, file.can_seek());
                rights.set(Rights::SOCK_SHUTDOWN, file.file_type.is_socket());
                (rights, rights)
            }
            // Read-only directories claim the same. Else wasi-libc would quietly open a file without write access.
            Resource::Directory(_) => (Rights::DIRECTORY, Rights::DIRECTORY | Rights::FILE),
            Resource::Unusable(_) => (Rights::empty(), Rights::empty()),
        };
        RightsPair { base: base - self.given_up.base, inheriting: inheriting - self.given_up.inheriting }
    }

    fn require(&self, needs: Rights) -> Outcome {
        match self.resource {
            Resource::Unusable(errno) => Err(errno.into()),
            _ if self.given_up.base.intersects(needs) => Err(Failure::NotCapable),
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Descriptors(Mutex<Vec<Option<Descriptor>>>);

impl Descriptors {
    pub fn new(resources: impl Iterator<Item = Resource>) -> Self {
        let slots = resources.map(|resource| Some(Descriptor { resource, given_up: RightsPair::default() }));
        Self(Mutex::new(slots.collect()))
    }

    /// Gives `descriptor` the lowest free number.
    pub fn insert(&self, descriptor: Descriptor) -> u32 {
        let mut slots = lock(&self.0);
        let fd = slots.iter().position(Option::is_none).unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        slots[fd] = Some(descriptor);
        fd as u32
    }

    pub fn remove(&self, fd: u32) -> Outcome<Descriptor> {
        Ok(lock(&self.0).get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BADF)?)
    }

    /// Moves `from` over `to`, and gives what that has pushed out. Both must be open.
    pub fn renumber(&self, from: u32, to: u32) -> Outcome<Option<Descriptor>> {
        let mut slots = lock(&self.0);
        slots.get(to as usize).and_then(Option::as_ref).ok_or(Errno::BADF)?;
        let moved = slots.get_mut(from as usize).and_then(Option::take).ok_or(Errno::BADF)?;
        Ok(slots[to as usize].replace(moved))
    }

    /// Runs `action`, which must not wait, with the table locked.
    pub fn with<T>(&self, fd: u32, needs: Rights, action: impl FnOnce(&mut Descriptor) -> Outcome<T>) -> Outcome<T> {
        let mut slots = lock(&self.0);
        let descriptor = slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BADF)?;
        descriptor.require(needs)?;
        action(descriptor)
    }

    pub fn get(&self, fd: u32, needs: Rights) -> Outcome<Descriptor> {
        self.with(fd, needs, |descriptor| Ok(descriptor.clone()))
    }

    pub fn resource(&self, fd: u32, needs: Rights) -> Outcome<Resource> {
        Ok(self.get(fd, needs)?.resource)
    }

    pub fn file(&self, fd: u32, needs: Rights) -> Outcome<Arc<File>> {
        match self.resource(fd, needs)? {
            Resource::File(file) => Ok(file),
            _ => Err(Errno::BADF.into()),
        }
    }

    pub fn directory(&self, fd: u32, needs: Rights) -> Outcome<Arc<Directory>> {
        match self.resource(fd, needs)? {
            Resource::Directory(directory) => Ok(directory),
            _ => Err(Errno::BADF.into()),
        }
    }

    /// A directory in which the guest may change things.
    pub fn writable_directory(&self, fd: u32, needs: Rights) -> Outcome<Arc<Directory>> {
        let directory = self.directory(fd, needs)?;
        directory.perms.allow_change()?;
        Ok(directory)
    }
}
