//! What is particular to Linux.

mod build_id;
mod code_pages;
mod cores;
mod pages;
mod process;
mod thread;

pub(super) use code_pages::{CodePages, CodeReservation, synchronize_cores};
pub(crate) use code_pages::show_code_to_perf;
pub(super) use thread::{ThreadClock, ThreadId, Ticker, saved_registers, shortest_tick, spare_signals, was_sent};

/// `plain.rs` has the same names, for every other system.
pub(super) mod extras {
    pub(crate) use super::build_id::build_fingerprint;
    pub(crate) use super::cores::Core;
    pub(crate) use super::pages::anonymous_file;
    pub(in crate::sys) use super::pages::{advise, discard, has_huge_pages, map_file, remap};
    pub(crate) use super::process::private_pages;
    pub(in crate::sys) use super::process::{mapped_bytes, page_faults, written_bytes};
}
