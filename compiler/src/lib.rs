//! Turns Wasm and profiles into things that can run, and runs nothing.
//!
//! This crate is internal to Wager and promises no stable API. Embedders use `wager-runtime`.
#![forbid(unsafe_code)]

pub mod abi;
pub mod artifact;
pub mod bytecode;
pub mod deopt;
pub mod inline;
pub mod module;
pub mod profile;
pub mod request;

pub fn can_compile() -> bool {
    false
}
pub fn compile(_: &request::Request<'_>) -> Result<artifact::Artifact, request::CompileError> {
    Err(request::CompileError::Unavailable)
}
