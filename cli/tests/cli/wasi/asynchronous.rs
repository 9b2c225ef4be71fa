//! The tests of the blocking functions once more, on those of `add_to_linker_async`.

#![expect(clippy::duplicate_mod, reason = "each test is to run on both kinds of guest")]

use super::{errno, file_type, flag};

mod guest {
    pub use crate::wasi::guest::*;

    pub type Guest = GuestOf<true>;
}

#[path = "descriptors.rs"]
mod descriptors;
#[path = "directories.rs"]
mod directories;
#[path = "files.rs"]
mod files;
#[path = "grants.rs"]
mod grants;
#[path = "host_streams.rs"]
mod host_streams;
#[path = "pointers.rs"]
mod pointers;
#[path = "poll.rs"]
pub mod poll;
#[path = "process.rs"]
mod process;
#[path = "sandbox.rs"]
mod sandbox;
#[path = "shaping.rs"]
mod shaping;
