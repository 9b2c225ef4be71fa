//! Holds back a guest's effects until its module is known to be valid.
//!
//! Until then the guest may only look: at its arguments, the clocks, directories and regular files. Any other call waits
//! for the verdict. That includes reading a standard stream or opening a pipe, which another process would notice.

use super::Call;
use crate::Module;
use crate::wasi::abi::{FileType, OpenFlags, Rights};
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::open::OpenRequest;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use std::path::Path;

const STANDARD_STREAMS: u32 = 3;

fn wait(module: &Module) -> Outcome {
    module.finish_validation().map_err(Failure::Fatal)
}

impl Call<'_> {
    fn unvalidated(&self) -> Option<&Module> {
        self.wasi.held_for.get().filter(|module| !module.is_validated())
    }

    /// Comes before each function. `first` is its first argument, which most of them take as a descriptor.
    pub(super) fn hold(&self, function: &str, first: u32) -> Outcome {
        let Some(module) = self.unvalidated() else { return Ok(()) };
        let only_looks = match function {
            "args_get"
            | "args_sizes_get"
            | "environ_get"
            | "environ_sizes_get"
            | "clock_res_get"
            | "clock_time_get"
            | "random_get"
            | "sched_yield"
            | "fd_fdstat_get"
            | "fd_filestat_get"
            | "fd_prestat_get"
            | "fd_prestat_dir_name"
            | "fd_tell"
            | "path_filestat_get"
            | "path_readlink" => true,
            // It has a check of its own.
            "path_open" => true,
            "fd_read" | "fd_pread" | "fd_seek" | "fd_readdir" | "fd_close" | "fd_fdstat_set_flags" => {
                self.is_own(first)
            }
            _ => false,
        };
        if only_looks { Ok(()) } else { wait(module) }
    }

    /// Whether it is a directory or a regular file that no one else has. Renumbering waits, so the streams are in place.
    fn is_own(&self, fd: u32) -> bool {
        match self.wasi.descriptors.resource(fd, Rights::empty()) {
            Ok(Resource::File(file)) => fd >= STANDARD_STREAMS && file.file_type == FileType::RegularFile,
            resource => matches!(resource, Ok(Resource::Directory(_))),
        }
    }

    pub(super) fn hold_open(&self, request: &OpenRequest, parent: &Directory, path: &Path) -> Outcome {
        let Some(module) = self.unvalidated() else { return Ok(()) };
        let is_plain = || match parent.stat(path, request.last) {
            Ok(stat) => matches!(stat.file_type, FileType::RegularFile | FileType::Directory),
            Err(failure) => matches!(failure, Failure::Errno(Errno::NOENT | Errno::NOTDIR)),
        };
        let only_reads = request.access == Rights::FD_READ && OpenFlags::DIRECTORY.contains(request.how);
        if only_reads && is_plain() { Ok(()) } else { wait(module) }
    }
}
