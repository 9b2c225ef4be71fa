//! All that depends on the operating system or the processor. It knows nothing of Wasm.
//!
//! A few modules wrap the raw calls in types whose methods check their conditions, and the rest is safe code on those:
//!
//! | Module | Wraps |
//! | --- | --- |
//! | `memory::mapping` | Mappings of data |
//! | `code::segment` | Executable mappings, and writing to them |
//! | `signals::action` | What a signal does, and the entry of each handler |
//! | `signals::thread` | A thread's signal mask, signal stack and sampling timer |
//! | `process` | Page statistics, clocks, the loader's view of this code, and `fork` |
//! | `x86_64::instructions` | Single instructions |
//! | `x86_64::stubs` | The transitions between Rust and generated code |

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Wager runs on x86-64 Linux; another target needs its own stubs and fault handling here");

mod build_id;
mod code;
mod files;
pub(crate) mod fork;
mod limits;
pub(crate) mod memory;
mod process;
mod sampling;
mod signals;
pub(crate) mod threads;
mod x86_64;

pub(crate) use build_id::build_fingerprint;
pub(crate) use code::{BLOCK_PREFIX_BYTES, CodeBlock, CodeSpace, is_generated_code, show_code_to_perf};
pub use files::is_cache_entry;
pub(crate) use files::{FileIdentity, PrivateDir, read_at, write_at};
pub(crate) use limits::{unused_address_space, without_file_size_signal};
pub(crate) use sampling::{FOLDED, RawSample, Recording, SampleTimer, StackNotes, ThreadRecord, sampled_as};
pub use signals::without_write_signals;
pub(crate) use signals::{
    Flag, Interrupted, SignalStack, Walker, catch_faults, leave_signals_to_the_host, with_wakeup,
};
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
