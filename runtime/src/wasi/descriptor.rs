//! The guest's table of descriptors, and what each of them allows.
//!
//! Toolchains disagree on which rights to ask for, so a new descriptor has all that suit its kind. Only those
//! that the guest gives up with `fd_fdstat_set_rights` are enforced as rights.

use super::abi::Rights;
use super::builder::FsPerms;
use super::directory::Directory;
use super::failure::{Failure, Outcome};
use super::file::File;
use super::stdio::{Input, Output};
use rustix::io::Errno;

impl FsPerms {
    pub(super) fn allow_change(self) -> Outcome {
        match self {
            Self::ReadWrite => Ok(()),
            Self::ReadOnly => Err(Errno::PERM.into()),
        }
    }
}

#[derive(Debug)]
pub(super) enum Resource {
    Input(Input),
    Output(Output),
    File(File),
    Directory(Directory),
    /// A standard stream that cannot be given to the guest. It keeps its number, and every use fails with this error.
    Unusable(Errno),
}

/// A set of rights for a descriptor, and one for the descriptors that are opened through it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RightsPair {
    pub base: Rights,
    pub inheriting: Rights,
}

#[derive(Debug)]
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
pub(super) struct Descriptors {
    slots: Vec<Option<Descriptor>>,
}

impl Descriptors {
    pub fn new(resources: impl Iterator<Item = Resource>) -> Self {
        Self {
            slots: resources.map(|resource| Some(Descriptor { resource, given_up: RightsPair::default() })).collect(),
        }
    }

    /// Gives `descriptor` the lowest free number.
    pub fn insert(&mut self, descriptor: Descriptor) -> u32 {
        let fd = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[fd] = Some(descriptor);
        fd as u32
    }

    pub fn remove(&mut self, fd: u32) -> Outcome<Descriptor> {
        Ok(self.slots.get_mut(fd as usize).and_then(Option::take).ok_or(Errno::BADF)?)
    }

    /// Moves `from` over `to`. Both must be open.
    pub fn renumber(&mut self, from: u32, to: u32) -> Outcome {
        self.slots.get(to as usize).and_then(Option::as_ref).ok_or(Errno::BADF)?;
        self.slots[to as usize] = Some(self.remove(from)?);
        Ok(())
    }

    pub fn get(&self, fd: u32, needs: Rights) -> Outcome<&Descriptor> {
        let descriptor = self.slots.get(fd as usize).and_then(Option::as_ref).ok_or(Errno::BADF)?;
        descriptor.require(needs)?;
        Ok(descriptor)
    }

    pub fn get_mut(&mut self, fd: u32, needs: Rights) -> Outcome<&mut Descriptor> {
        let descriptor = self.slots.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::BADF)?;
        descriptor.require(needs)?;
        Ok(descriptor)
    }

    pub fn resource(&self, fd: u32, needs: Rights) -> Outcome<&Resource> {
        Ok(&self.get(fd, needs)?.resource)
    }

    pub fn file(&self, fd: u32, needs: Rights) -> Outcome<&File> {
        match self.resource(fd, needs)? {
            Resource::File(file) => Ok(file),
            _ => Err(Errno::BADF.into()),
        }
    }

    pub fn directory(&self, fd: u32, needs: Rights) -> Outcome<&Directory> {
        match self.resource(fd, needs)? {
            Resource::Directory(directory) => Ok(directory),
            _ => Err(Errno::BADF.into()),
        }
    }

    /// A directory in which the guest may change things.
    pub fn writable_directory(&self, fd: u32, needs: Rights) -> Outcome<&Directory> {
        let directory = self.directory(fd, needs)?;
        directory.perms.allow_change()?;
        Ok(directory)
    }
}
