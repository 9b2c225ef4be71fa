//! The list of functions, and how each becomes a host function that blocks or one that suspends.

use super::memory::GuestMemory;
use super::{Call, Snapshot, WasiP1Ctx};
use crate::wasi::failure::{I32Exit, Outcome};
use crate::wasi::waiter::{Mode, Waiter};
use crate::{Caller, Extern, Linker, Result};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// Gives `$define` the functions that never wait, and those that may.
macro_rules! for_functions {
    ($define:ident) => {
        $define! {
            immediate {
                args_get(pointers: u32, text: u32);
                args_sizes_get(count: u32, size: u32);
                environ_get(pointers: u32, text: u32);
                environ_sizes_get(count: u32, size: u32);
                clock_res_get(clock: u32, result: u32);
                clock_time_get(clock: u32, precision: u64, result: u32);
                fd_advise(fd: u32, offset: u64, length: u64, advice: u32);
                fd_fdstat_get(fd: u32, result: u32);
                fd_fdstat_set_flags(fd: u32, flags: u32);
                fd_fdstat_set_rights(fd: u32, base: u64, inheriting: u64);
                fd_prestat_dir_name(fd: u32, buffer: u32, capacity: u32);
                fd_prestat_get(fd: u32, result: u32);
                proc_raise(signal: u32);
                random_get(buffer: u32, length: u32);
                sock_accept(fd: u32, flags: u32, result: u32);
                sock_shutdown(fd: u32, how: u32);
            }
            waiting {
                fd_allocate(fd: u32, offset: u64, length: u64);
                fd_close(fd: u32);
                fd_datasync(fd: u32);
                fd_filestat_get(fd: u32, result: u32);
                fd_filestat_set_size(fd: u32, size: u64);
                fd_filestat_set_times(fd: u32, accessed: u64, modified: u64, flags: u32);
                fd_pread(fd: u32, vectors: u32, count: u32, offset: u64, result: u32);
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
                sched_yield();
                sock_recv(fd: u32, vectors: u32, count: u32, flags: u32, result: u32, result_flags: u32);
                sock_send(fd: u32, vectors: u32, count: u32, flags: u32, result: u32);
            }
        }
    };
}

/// A function's first argument, or zero.
macro_rules! first {
    () => {
        0
    };
    ($first:ident $(, $_:ident)*) => {
        $first
    };
}

pub(in crate::wasi) fn blocking<T: 'static>(
    linker: &mut Linker<T>,
    module: &str,
    snapshot: Snapshot,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    macro_rules! define {
        (immediate $_:tt waiting { $($name:ident($($parameter:ident: $type:ty),*);)* }) => {$(
            linker.func_wrap(module, stringify!($name), move |mut caller: Caller<'_, T>, $($parameter: $type),*| {
                let call = begin(&mut caller, get, snapshot, |_| Mode::Blocking);
                perform(call, stringify!($name), first!($($parameter),*), &|call| finish(call.$name($($parameter),*)))
            })?;
        )*};
    }
    for_functions!(define);
    immediate(linker, module, snapshot, get, |_| Mode::Blocking)
}

#[cfg(feature = "wasi-async")]
pub(in crate::wasi) fn suspending<T: Send + 'static>(
    linker: &mut Linker<T>,
    module: &str,
    snapshot: Snapshot,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    let mode = |wasi: &WasiP1Ctx| Mode::Async {
        turn: wasi.turn.clone(),
        may_block_on_files: wasi.process.granted.may_block_on_files,
    };
    macro_rules! define {
        (immediate $_:tt waiting { $($name:ident($($parameter:ident: $type:ty),*);)* }) => {$(
            linker.func_wrap_async(module, stringify!($name), move |mut caller, ($($parameter,)*): ($($type,)*)| {
                Box::new(async move {
                    let mut call = begin(&mut caller, get, snapshot, mode);
                    let outcome = async {
                        call.hold(stringify!($name), first!($($parameter),*))?;
                        call.waiter.check()?;
                        call.waiter.settle().await?;
                        call.$name($($parameter),*).await
                    };
                    code(outcome.await, stringify!($name))
                })
            })?;
        )*};
    }
    for_functions!(define);
    immediate(linker, module, snapshot, get, mode)
}

fn immediate<T: 'static>(
    linker: &mut Linker<T>,
    module: &str,
    snapshot: Snapshot,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
    mode: fn(&WasiP1Ctx) -> Mode,
) -> Result<()> {
    macro_rules! define {
        (immediate { $($name:ident($($parameter:ident: $type:ty),*);)* } waiting $_:tt) => {$(
            linker.func_wrap(module, stringify!($name), move |mut caller: Caller<'_, T>, $($parameter: $type),*| {
                let call = begin(&mut caller, get, snapshot, mode);
                perform(call, stringify!($name), first!($($parameter),*), &|call| call.$name($($parameter),*))
            })?;
        )*};
    }
    for_functions!(define);
    linker.func_wrap(module, "proc_exit", |code: i32| -> Result<()> { Err(I32Exit(code).into()) })?;
    Ok(())
}

/// Never inlined, so that this is compiled once and not for each function.
#[inline(never)]
fn begin<'a, T: 'static>(
    caller: &'a mut Caller<'_, T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx,
    snapshot: Snapshot,
    mode: fn(&WasiP1Ctx) -> Mode,
) -> Call<'a> {
    let interruption = caller.interruption();
    let (memory, data) = match caller.get_export("memory") {
        Some(Extern::Memory(memory)) => {
            let (bytes, data) = memory.data_and_store_mut(caller);
            (GuestMemory::Private(bytes), data)
        }
        Some(Extern::SharedMemory(memory)) => (GuestMemory::Shared(memory), caller.data_mut()),
        _ => (GuestMemory::Missing, caller.data_mut()),
    };
    let wasi = &*get(data);
    Call { wasi: &wasi.process, memory, waiter: Waiter { interruption, mode: mode(wasi) }, snapshot }
}

fn perform(mut call: Call<'_>, name: &str, first: u32, function: &dyn Fn(&mut Call<'_>) -> Outcome) -> Result<u32> {
    // Code looks at the deadline only in loops and on entering a function, not between thousands of calls in a row.
    code(call.hold(name, first).and_then(|()| call.waiter.check()).and_then(|()| function(&mut call)), name)
}

fn finish(function: impl Future<Output = Outcome>) -> Outcome {
    match pin!(function).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a blocking call waits in place"),
    }
}

fn code(outcome: Outcome, name: &str) -> Result<u32> {
    outcome.map_or_else(|failure| failure.into_code(name), |()| Ok(0))
}
