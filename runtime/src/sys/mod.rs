//! All that depends on the operating system or the processor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Wager runs on x86-64 Linux; another target needs its own stubs and fault handling here");

mod build_id;
mod code;
mod files;
pub(crate) mod fork;
mod limits;
pub(crate) mod memory;
mod sampling;
mod signal_mask;
mod signal_stack;
mod signals;
pub(crate) mod threads;
mod wakeup;
mod write_signals;
mod x86_64;

pub(crate) use build_id::build_fingerprint;
pub(crate) use code::{CodeSpace, is_wasm_code, show_code_to_perf};
pub use files::is_cache_entry;
pub(crate) use files::{FileIdentity, PrivateDir, read_at, write_at};
pub(crate) use limits::{unused_address_space, without_file_size_signal};
pub(crate) use sampling::reader::{SampleReader, SharedSamples};
pub(crate) use sampling::{SampleTimer, sampled_as};
pub(crate) use signal_mask::leave_signals_to_the_host;
pub(crate) use signal_stack::SignalStack;
pub(crate) use signals::prepare_for_faults;
pub(crate) use wakeup::{Flag, with_wakeup};
pub(crate) use write_signals::without_write_signals;
pub use x86_64::with_standard_floats;
pub(crate) use x86_64::*;

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

/// Adds a line to the file in which `perf` looks for the names of generated code.
pub(crate) fn append_to_perf_map(line: &str) -> std::io::Result<()> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let mut file = std::fs::File::options().create(true).append(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    without_file_size_signal(|| file.write_all(line.as_bytes()))
}
