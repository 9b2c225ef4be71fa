//! Turns Wasm and profiles into things that can run, and runs nothing.
//!
//! This crate is internal to Wager and promises no stable API. Embedders use `wager-runtime`.
#![forbid(unsafe_code)]

pub mod abi;
pub mod bytecode;
pub mod module;
pub mod profile;
