//! All that depends on the operating system or the processor. It knows nothing of Wasm.
//!
//! A build takes one folder from each row, and the other modules are written once, on top of those:
//!
//! | Name | Folders | Provides |
//! | --- | --- | --- |
//! | `family` | `unix`, `windows` | Pages, files and resource limits |
//! | `extras` | `linux`, or else the file `plain.rs` | Ways to save time or memory that nothing relies on |
//! | `system` | `linux`, `macos` | Executable pages, a signal's registers, and threads' clocks |
//! | `processor` | `x86_64`, `aarch64` | Stubs, branches and single instructions |
//!
//! The last two rows, with `code` and `signals`, make the native back end. In any other build, `portable` stands in for
//! all four. It gets no extras, even on Linux, so that testing it there tests what other systems run.

#[cfg(not(all(any(unix, windows), target_pointer_width = "64", target_endian = "little")))]
compile_error!("Wager needs Unix or Windows, on a little-endian processor of 64 bits");

cfg_select! {
    unix => {
        mod unix;
        use unix as family;
    }
    _ => {
        mod windows;
        use windows as family;
    }
}

cfg_select! {
    all(native, target_os = "linux") => {
        mod linux;
        use linux::{self as system, extras};
    }
    native => {
        mod macos;
        mod plain;
        use {macos as system, plain as extras};
    }
    _ => {
        mod plain;
        mod portable;
        use {plain as extras, portable as system};
    }
}

cfg_select! {
    all(native, target_arch = "x86_64") => {
        mod x86_64;
        use x86_64 as processor;
    }
    native => {
        mod aarch64;
        use aarch64 as processor;
    }
    _ => {
        use portable as processor;
    }
}

#[cfg(native)]
mod code;
mod crossing;
mod files;
mod floats;
#[cfg_attr(not(native), allow(dead_code))]
pub(crate) mod fork;
pub(crate) mod memory;
#[cfg_attr(not(native), allow(dead_code))]
mod sampling;
#[cfg(native)]
mod signals;
#[cfg_attr(all(native, not(feature = "async")), allow(dead_code))]
mod stack;
pub(crate) mod threads;

#[cfg(not(native))]
use portable::{self as code, self as signals};

pub(crate) use code::{CodeBlock, CodeSpace, c_library, is_generated_code, show_code_to_perf};
pub(crate) use crossing::*;
pub(crate) use extras::build_fingerprint;
pub(crate) use family::{
    FileReader, PrivateDir, leave_signals_to_the_host, read_exact_at, reader_at, without_file_size_signal, write_at,
};
pub use files::is_cache_entry;
pub(crate) use files::{FileIdentity, append_to_perf_map, read_at};
pub use floats::with_standard_floats;
pub(crate) use memory::unused_address_space;
pub(crate) use processor::{
    FloatCheck, FloatMode, can_patch_while_running, direct_stub, enter, forwarding_stub, is_under_valgrind,
    keep_branch, landing_of, preserving_stub, stack_pointer, unwind, unwind_to,
};
pub(crate) use sampling::{FOLDED, RawSample, Recording, StackNotes, ThreadRecord, sampled_as};
pub(crate) use signals::{Interrupted, SampleTimer, SignalStack, catch_faults, with_wakeup};
#[cfg_attr(all(native, not(feature = "async")), allow(unused_imports))]
pub(crate) use stack::NativeStack;

/// Whether this build runs machine code and handles signals.
pub(crate) const IS_NATIVE: bool = cfg!(native);

/// What a thread in a blocking call is to be woken for.
pub(crate) trait Flag: Send + Sync {
    #[cfg_attr(not(native), expect(dead_code))]
    fn is_raised(&self) -> bool;
}

/// Runs `write`, whose system calls fail with `EFBIG` or `EPIPE` where they would have ended the process.
///
/// [`wasi`](crate::wasi) writes within it. So should a host function of yours that writes as much as a guest asks.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    signals::without_write_signals(write)
}
