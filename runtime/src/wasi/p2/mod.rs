//! Streams in the shape that WASI 0.2 gives them. A host implements these to be a guest's standard input or output,
//! whichever version of WASI the guest speaks.

#[cfg(feature = "wasi-async")]
mod immediate;
pub mod pipe;
#[cfg(feature = "wasi-async")]
mod read_stream;
#[cfg(feature = "wasi-async")]
mod shared_io;
#[cfg(feature = "wasi-async")]
mod streams;
#[cfg(feature = "wasi-async")]
mod write_stream;

#[cfg(feature = "wasi-async")]
pub use streams::{
    DynInputStream, DynOutputStream, InputStream, IoError, OutputStream, Pollable, StreamError, StreamResult,
};
