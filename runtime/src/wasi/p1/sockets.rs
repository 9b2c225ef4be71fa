//! The functions on sockets. Preview 1 cannot open one, so they apply only to a standard stream that is a socket.

use super::Call;
use super::table::Descriptors;
use crate::wasi::abi::{self, Directions, ReceiveFlags, Rights};
use crate::wasi::failure::Outcome;
use crate::wasi::file::File;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use crate::wasi::transfer::{DirectReader, Reader};
use crate::wasi::waiter::PIECE_BYTES;
use rustix::net::{RecvFlags, Shutdown};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

impl Call<'_> {
    /// A stream grants one connection, not those that may come later.
    pub(super) fn sock_accept(&mut self, fd: u32, _flags: u32, _result: u32) -> Outcome {
        socket(&self.wasi.descriptors, fd, Rights::empty())?;
        Err(Errno::NOTSUP.into())
    }

    pub(super) async fn sock_recv(
        &mut self,
        fd: u32,
        vectors: u32,
        count: u32,
        flags: u32,
        result: u32,
        result_flags: u32,
    ) -> Outcome {
        let socket = socket(&self.wasi.descriptors, fd, Rights::FD_READ)?;
        socket.require(Rights::FD_READ)?;
        let flags: ReceiveFlags = abi::flags(flags)?;
        let mut buffers = self.memory.buffers(vectors, count, &self.waiter)?;
        let mut host = RecvFlags::empty();
        if flags.contains(ReceiveFlags::PEEK) {
            host |= RecvFlags::PEEK;
            // A second piece would see the same bytes again.
            buffers = buffers.window(0, PIECE_BYTES);
        }
        if flags.contains(ReceiveFlags::WAIT_ALL) && !socket.flags()?.contains(abi::FdFlags::NONBLOCK) {
            host |= RecvFlags::WAITALL;
        }
        let is_truncated = Arc::new(AtomicBool::new(false));
        let reader = Reader::Direct(DirectReader::Socket(socket, host, is_truncated.clone()));
        let received = self.memory.fill(buffers, &reader, &self.waiter).await?;
        self.memory.write_size(result, received)?;
        self.memory.write_aligned(result_flags, 2, &u16::from(is_truncated.load(Relaxed)).to_le_bytes())
    }

    pub(super) async fn sock_send(&mut self, fd: u32, vectors: u32, count: u32, flags: u32, result: u32) -> Outcome {
        socket(&self.wasi.descriptors, fd, Rights::FD_WRITE)?;
        if flags != 0 {
            return Err(Errno::INVAL.into());
        }
        self.fd_write(fd, vectors, count, result).await
    }

    pub(super) fn sock_shutdown(&mut self, fd: u32, how: u32) -> Outcome {
        let socket = socket(&self.wasi.descriptors, fd, Rights::SOCK_SHUTDOWN)?;
        let (how, access) = match abi::flags(how)? {
            Directions::READ => (Shutdown::Read, Rights::FD_READ),
            Directions::WRITE => (Shutdown::Write, Rights::FD_WRITE),
            both if both.is_all() => (Shutdown::Both, Rights::FD_READ | Rights::FD_WRITE),
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(socket.require(access)?.handle.shut_down(how)?)
    }
}

fn socket(descriptors: &Descriptors, fd: u32, needs: Rights) -> Outcome<Arc<File>> {
    match descriptors.resource(fd, needs)? {
        Resource::File(file) if file.file_type.is_socket() => Ok(file),
        _ => Err(Errno::NOTSOCK.into()),
    }
}
