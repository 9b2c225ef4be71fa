//! WASI 0.2, called through a component that forwards whatever it is given, in blocking and in async calls.

mod adapter;
mod files;
pub mod forwarder;
pub mod guest;
mod json;
mod process;
mod streams;
mod tcp;
mod udp;
