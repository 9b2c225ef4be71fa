//! The functions of `wasi_snapshot_preview1`, and the state that they work on.

mod clock;
mod descriptors;
mod directory;
mod metadata;
mod open;
mod poll;
mod process;
mod sockets;
mod transfer;

use super::abi::{self, LookupFlags};
use super::blocking::Waiter;
use super::descriptor::Descriptors;
use super::directory::LastLink;
use super::failure::{I32Exit, Outcome};
use super::memory::GuestMemory;
use crate::{Caller, Extern, Linker, Result};
use std::ffi::OsString;
use std::time::Instant;

const MODULE: &str = "wasi_snapshot_preview1";

/// One guest's arguments, environment and open files, made by [`build_p1`](super::WasiCtxBuilder::build_p1).
///
/// It belongs in a store's data. Dropping it closes the files.
#[derive(Debug)]
pub struct WasiP1Ctx {
    arguments: Vec<OsString>,
    /// As `NAME=VALUE`.
    environment: Vec<OsString>,
    descriptors: Descriptors,
    /// The zero of the guest's monotonic clock, which thus does not tell the host's uptime.
    started: Instant,
}

impl WasiP1Ctx {
    pub(super) fn new(arguments: Vec<OsString>, environment: Vec<OsString>, descriptors: Descriptors) -> Self {
        Self { arguments, environment, descriptors, started: Instant::now() }
    }
}

/// All that a WASI function can reach. Each function is a method of the same name.
struct Call<'a> {
    wasi: &'a mut WasiP1Ctx,
    memory: GuestMemory<'a>,
    waiter: Waiter,
    snapshot: Snapshot,
}

/// Which version's encodings a call uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Snapshot {
    Unstable,
    Preview1,
}

fn last_link(lookup: u32) -> Outcome<LastLink> {
    let follows = abi::flags::<LookupFlags>(lookup)?.contains(LookupFlags::SYMLINK_FOLLOW);
    Ok(if follows { LastLink::Target } else { LastLink::Itself })
}

/// Defines every function of `wasi_snapshot_preview1` in `linker`.
///
/// `get` finds the [`WasiP1Ctx`] in a store's data. The functions work on the memory that the calling
/// instance exports as `memory`.
///
/// # Errors
///
/// If `linker` already defines one of the functions and does not allow shadowing.
pub fn add_to_linker_sync<T: 'static>(
    linker: &mut Linker<T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    define(linker, MODULE, Snapshot::Preview1, get)
}

pub(super) fn define<T: 'static>(
    linker: &mut Linker<T>,
    module: &str,
    snapshot: Snapshot,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    macro_rules! define {
        ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
            linker.func_wrap(module, stringify!($name), move |mut caller: Caller<'_, T>, $($parameter: $type),*| {
                perform(&mut caller, get, snapshot, stringify!($name), &|call| call.$name($($parameter),*))
            })?;
        )*};
    }
    define! {
        args_get(pointers: u32, text: u32);
        args_sizes_get(count: u32, size: u32);
        environ_get(pointers: u32, text: u32);
        environ_sizes_get(count: u32, size: u32);
        clock_res_get(clock: u32, result: u32);
        clock_time_get(clock: u32, precision: u64, result: u32);
        fd_advise(fd: u32, offset: u64, length: u64, advice: u32);
        fd_allocate(fd: u32, offset: u64, length: u64);
        fd_close(fd: u32);
        fd_datasync(fd: u32);
        fd_fdstat_get(fd: u32, result: u32);
        fd_fdstat_set_flags(fd: u32, flags: u32);
        fd_fdstat_set_rights(fd: u32, base: u64, inheriting: u64);
        fd_filestat_get(fd: u32, result: u32);
        fd_filestat_set_size(fd: u32, size: u64);
        fd_filestat_set_times(fd: u32, accessed: u64, modified: u64, flags: u32);
        fd_pread(fd: u32, vectors: u32, count: u32, offset: u64, result: u32);
        fd_prestat_dir_name(fd: u32, buffer: u32, capacity: u32);
        fd_prestat_get(fd: u32, result: u32);
        fd_pwrite(fd: u32, vectors: u32, count: u32, offset: u64, result: u32);
        fd_read(fd: u32, vectors: u32, count: u32, result: u32);
        fd_readdir(fd: u32, buffer: u32, capacity: u32, cookie: u64, result: u32);
        fd_renumber(from: u32, to: u32);
        fd_seek(fd: u32, offset: i64, whence: u32, result: u32);
        fd_sync(fd: u32);
        fd_tell(fd: u32, result: u32);
        fd_write(fd: u32, vectors: u32, count: u32, result: u32);
        path_create_directory(fd: u32, path: u32, length: u32);
        path_filestat_get(fd: u32, lookup: u32, path: u32, length: u32, result: u32);
        path_filestat_set_times(fd: u32, lookup: u32, path: u32, length: u32, accessed: u64, modified: u64, flags: u32);
        path_link(fd: u32, lookup: u32, path: u32, length: u32, new_fd: u32, new_path: u32, new_length: u32);
        path_open(fd: u32, lookup: u32, path: u32, length: u32, how: u32, base: u64, inheriting: u64,
            flags: u32, result: u32);
        path_readlink(fd: u32, path: u32, length: u32, buffer: u32, capacity: u32, result: u32);
        path_remove_directory(fd: u32, path: u32, length: u32);
        path_rename(fd: u32, path: u32, length: u32, new_fd: u32, new_path: u32, new_length: u32);
        path_symlink(target: u32, target_length: u32, fd: u32, path: u32, length: u32);
        path_unlink_file(fd: u32, path: u32, length: u32);
        poll_oneoff(subscriptions: u32, events: u32, count: u32, result: u32);
        proc_raise(signal: u32);
        random_get(buffer: u32, length: u32);
        sched_yield();
        sock_accept(fd: u32, flags: u32, result: u32);
        sock_recv(fd: u32, vectors: u32, count: u32, flags: u32, result: u32, result_flags: u32);
        sock_send(fd: u32, vectors: u32, count: u32, flags: u32, result: u32);
        sock_shutdown(fd: u32, how: u32);
    }
    linker.func_wrap(module, "proc_exit", |code: i32| -> Result<()> { Err(I32Exit(code).into()) })?;
    Ok(())
}

/// Makes a call. `function` is dynamic so that this is compiled once, not for each function.
fn perform<T: 'static>(
    caller: &mut Caller<'_, T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx,
    snapshot: Snapshot,
    name: &str,
    function: &dyn Fn(&mut Call<'_>) -> Outcome,
) -> Result<u32> {
    let waiter = Waiter::new(caller.interruption());
    let (memory, data) = match caller.get_export("memory") {
        Some(Extern::Memory(memory)) => {
            let (bytes, data) = memory.data_and_store_mut(&mut *caller);
            (GuestMemory::Private(bytes), data)
        }
        Some(Extern::SharedMemory(memory)) => (GuestMemory::Shared(memory), caller.data_mut()),
        _ => (GuestMemory::Missing, caller.data_mut()),
    };
    // Code looks at the deadline only in loops and on entering a function, not between thousands of calls in a row.
    let outcome = waiter.check().and_then(|()| function(&mut Call { wasi: get(data), memory, waiter, snapshot }));
    outcome.map_or_else(|failure| failure.into_code(name), |()| Ok(0))
}
