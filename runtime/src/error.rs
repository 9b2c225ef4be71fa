//! Errors, which are those of the `anyhow` crate, and the traits that work on them.

pub use anyhow::{Chain, Context, Error, Ok, Result, bail, ensure, format_err};

/// The error of an allocation that the host could not make.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("out of memory for an allocation of {0} bytes")]
pub struct OutOfMemory(usize);

impl OutOfMemory {
    /// For an allocation of this many bytes.
    pub const fn new(requested_allocation_size: usize) -> Self {
        Self(requested_allocation_size)
    }

    /// The bytes that were asked for.
    pub fn requested_allocation_size(&self) -> usize {
        self.0
    }
}

/// Wasmtime's conversion from a result of `anyhow`. Here the two are the same type.
pub trait ToWasmtimeResult<T> {
    /// The result, unchanged.
    fn to_wasmtime_result(self) -> Result<T>;
}

impl<T> ToWasmtimeResult<T> for Result<T> {
    fn to_wasmtime_result(self) -> Self {
        self
    }
}

/// Gives [`Error`] Wasmtime's constructor from an error of `anyhow`.
pub trait FromAnyhow {
    /// The error, unchanged.
    fn from_anyhow(error: anyhow::Error) -> Self;
}

impl FromAnyhow for Error {
    fn from_anyhow(error: anyhow::Error) -> Self {
        error
    }
}
