//! What Windows has. It has no signals, no `fork` and no limit on address space.

mod files;
pub(super) mod pages;

pub(crate) use files::{FileReader, PrivateDir, read_exact_at, reader_at, write_at};
pub(super) use files::{identify, open_for_appending};

pub(crate) fn address_space_limit() -> Option<usize> {
    None
}

pub(super) fn around_forks(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub(crate) fn leave_signals_to_the_host() {}

pub(crate) fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    write()
}

pub(crate) use without_write_signals as without_file_size_signal;
