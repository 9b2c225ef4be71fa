//! Functions on descriptors themselves: their numbers, flags and rights, and what they stand for.

use super::Call;
use crate::wasi::abi::{self, FdFlags, FileType, Rights};
use crate::wasi::descriptor::Resource;
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

impl Call<'_> {
    pub(super) fn fd_close(&mut self, fd: u32) -> Outcome {
        self.wasi.descriptors.remove(fd).map(drop)
    }

    pub(super) fn fd_renumber(&mut self, from: u32, to: u32) -> Outcome {
        self.wasi.descriptors.renumber(from, to)
    }

    pub(super) fn fd_fdstat_get(&mut self, fd: u32, result: u32) -> Outcome {
        let descriptor = self.wasi.descriptors.get(fd, Rights::empty())?;
        let (file_type, flags) = match &descriptor.resource {
            Resource::File(file) => (file.file_type, file.flags()?),
            Resource::Directory(_) => (FileType::Directory, FdFlags::empty()),
            _ => (FileType::Unknown, FdFlags::empty()),
        };
        let rights = descriptor.rights();
        let type_and_flags = file_type as u64 | u64::from(flags.bits()) << 16;
        self.memory.write_words(result, [type_and_flags, rights.base.bits(), rights.inheriting.bits()])
    }

    pub(super) fn fd_fdstat_set_flags(&mut self, fd: u32, flags: u32) -> Outcome {
        let flags: FdFlags = abi::flags(flags)?;
        let Resource::File(file) = &mut self.wasi.descriptors.get_mut(fd, Rights::FD_FDSTAT_SET_FLAGS)?.resource else {
            return Err(Errno::BADF.into());
        };
        file.set_flags(flags)
    }

    pub(super) fn fd_fdstat_set_rights(&mut self, fd: u32, base: u64, inheriting: u64) -> Outcome {
        let (base, inheriting): (Rights, Rights) = (abi::flags(base)?, abi::flags(inheriting)?);
        let descriptor = self.wasi.descriptors.get_mut(fd, Rights::empty())?;
        let held = descriptor.rights();
        if !held.base.contains(base) || !held.inheriting.contains(inheriting) {
            return Err(Failure::NotCapable);
        }
        descriptor.given_up.base |= held.base - base;
        descriptor.given_up.inheriting |= held.inheriting - inheriting;
        Ok(())
    }

    pub(super) fn fd_prestat_get(&mut self, fd: u32, result: u32) -> Outcome {
        const DIRECTORY: u32 = 0;
        let name = preopened_name(self.wasi.descriptors.resource(fd, Rights::empty())?).ok_or(Errno::BADF)?;
        self.memory.write_u32s(result, [DIRECTORY, name.len().try_into().map_err(|_| Errno::OVERFLOW)?])
    }

    pub(super) fn fd_prestat_dir_name(&mut self, fd: u32, buffer: u32, capacity: u32) -> Outcome {
        let name = preopened_name(self.wasi.descriptors.resource(fd, Rights::empty())?).ok_or(Errno::NOTDIR)?;
        if name.len() > capacity as usize {
            return Err(Errno::NAMETOOLONG.into());
        }
        self.memory.write_bytes(buffer, name.as_bytes())
    }
}

fn preopened_name(resource: &Resource) -> Option<&OsStr> {
    match resource {
        Resource::Directory(Directory { preopened_as, .. }) => preopened_as.as_deref(),
        _ => None,
    }
}
