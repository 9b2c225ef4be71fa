//! What is particular to macOS. All else comes from `unix` and `plain`, which the tests run on Linux.

mod code_pages;
mod thread;

pub(crate) use code_pages::show_code_to_perf;
pub(super) use code_pages::{CodePages, CodeReservation, synchronize_cores};
pub(super) use thread::{ThreadClock, ThreadId, Ticker, saved_registers, shortest_tick, spare_signals, was_sent};
