//! A WebAssembly runtime that interprets at once and compiles hot code on what it saw.

mod exec;
mod tiering;
