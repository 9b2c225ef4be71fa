//! Functions on descriptors themselves: their numbers, flags and rights, and what they stand for.

use super::Call;
use super::table::Descriptor;
use crate::wasi::abi::{self, FdFlags, Rights};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use crate::wasi::waiter::Waiter;
use std::ffi::OsString;

impl Call<'_> {
    pub(super) async fn fd_close(&mut self, fd: u32) -> Outcome {
        let closed = self.wasi.descriptors.remove(fd)?;
        self.close(closed).await
    }

    pub(super) async fn fd_renumber(&mut self, from: u32, to: u32) -> Outcome {
        let Some(closed) = self.wasi.descriptors.renumber(from, to)? else { return Ok(()) };
        self.close(closed).await
    }

    /// Closing a file may have to flush it.
    async fn close(&self, descriptor: Descriptor) -> Outcome {
        let Resource::File(file) = descriptor.resource else { return Ok(()) };
        let job = move |_: &Waiter| {
            drop(file);
            Ok(())
        };
        self.waiter.run(job).await
    }

    pub(super) fn fd_fdstat_get(&mut self, fd: u32, result: u32) -> Outcome {
        let descriptor = self.wasi.descriptors.get(fd, Rights::empty())?;
        let flags = if let Resource::File(file) = &descriptor.resource { file.flags()? } else { FdFlags::empty() };
        let rights = descriptor.rights();
        let type_and_flags = descriptor.resource.file_type() as u64 | u64::from(flags.bits()) << 16;
        self.memory.write_words(result, [type_and_flags, rights.base.bits(), rights.inheriting.bits()])
    }

    pub(super) fn fd_fdstat_set_flags(&mut self, fd: u32, flags: u32) -> Outcome {
        let flags: FdFlags = abi::flags(flags)?;
        self.wasi.descriptors.file(fd, Rights::FD_FDSTAT_SET_FLAGS)?.set_flags(flags)
    }

    pub(super) fn fd_fdstat_set_rights(&mut self, fd: u32, base: u64, inheriting: u64) -> Outcome {
        let (base, inheriting): (Rights, Rights) = (abi::flags(base)?, abi::flags(inheriting)?);
        self.wasi.descriptors.with(fd, Rights::empty(), |descriptor| {
            let held = descriptor.rights();
            if !held.base.contains(base) || !held.inheriting.contains(inheriting) {
                return Err(Failure::NotCapable);
            }
            descriptor.given_up.base |= held.base - base;
            descriptor.given_up.inheriting |= held.inheriting - inheriting;
            Ok(())
        })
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
        self.memory.write_bytes(buffer, name.as_encoded_bytes())
    }
}

fn preopened_name(resource: Resource) -> Option<OsString> {
    match resource {
        Resource::Directory(directory) => directory.preopened_as.clone(),
        _ => None,
    }
}
