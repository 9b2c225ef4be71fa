//! Opening a named pipe where no signal could end the wait for its other end.

use super::kernel;
use crate::wasi::abi::{FdFlags, OpenFlags, Rights};
use crate::wasi::directory::Place;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::open::OpenRequest;
use crate::wasi::waiter::{BETWEEN_CHECKS, Waiter};
use cap_fs_ext::OpenOptionsSyncExt;
use cap_std::fs::{FileTypeExt, OpenOptions};
use rustix::event::PollFlags;
use rustix::fd::AsFd;
use rustix::fs::OFlags;
use rustix::io::Errno;
use std::fs::File;

pub fn would_wait(place: &Place<'_>, request: &OpenRequest) -> bool {
    !request.flags.contains(FdFlags::NONBLOCK)
        && !request.how.contains(OpenFlags::DIRECTORY)
        && place.directory.metadata(place.path).is_ok_and(|metadata| metadata.file_type().is_fifo())
}

pub fn open(place: &Place<'_>, request: &OpenRequest, mut options: OpenOptions, waiter: &Waiter) -> Outcome<File> {
    options.nonblock(true);
    let pipe = loop {
        match place.directory.open_with(place.path, &options).map_err(Failure::from) {
            // It has no reader yet.
            Err(Failure::Errno(Errno::NXIO)) => waiter.poll(&mut [], BETWEEN_CHECKS)?,
            opened => break opened?.into_std(),
        };
    };
    if !request.access.contains(Rights::FD_WRITE) {
        // The poll tells of a writer that has come and gone.
        while kernel::lacks_writer(&pipe) && !waiter.wait_for(pipe.as_fd(), PollFlags::IN, BETWEEN_CHECKS)? {}
    }
    rustix::fs::fcntl_setfl(&pipe, rustix::fs::fcntl_getfl(&pipe)? - OFlags::NONBLOCK)?;
    Ok(pipe)
}
