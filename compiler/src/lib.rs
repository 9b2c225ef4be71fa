//! Turns Wasm and profiles into things that can run, and runs nothing.
//!
//! ```text
//! .wasm -> module -> bytecode -> inline -> graph -> passes -> codegen -> artifact
//!                                  ^         ^
//!                                  +-profile-+
//! ```
//!
//! The runtime decodes a [`module`], translates each function to [`bytecode`] and interprets that, which fills its
//! [`profile`]. Once code is hot it calls [`compile`] for a *unit*: a function from its start, or from one of its loops.
//! The compiler speculates that what the profile saw will go on. Each such *bet* is checked by a *guard*, and a guard
//! that fails takes an *exit* back to the interpreter, which is a [`deopt`].
//!
//! The crate starts no thread and makes no system call. All that it knows of a processor is in a [`target::Target`].
//!
//! This crate is internal to Wager and promises no stable API. Embedders use `wager-runtime`.
#![forbid(unsafe_code)]

pub mod abi;
pub mod artifact;
pub mod bytecode;
#[cfg(feature = "cranelift")]
mod codegen;
pub mod deopt;
pub mod graph;
pub mod inline;
pub mod limits;
pub mod module;
pub mod passes;
pub mod profile;
mod repr;
pub mod request;
pub mod target;

/// Stands in for the back end in a build without one.
#[cfg(not(feature = "cranelift"))]
mod codegen {
    use crate::graph::{Cfg, Graph};
    use crate::{Artifact, CompileError, Request};

    pub fn emit(_: &Request<'_>, _: Graph<'_>, _: &Cfg) -> Result<Artifact, CompileError> {
        Err(CompileError::Unavailable)
    }
}

use artifact::Artifact;
use request::{CompileError, Request, Stage};

pub const fn can_compile() -> bool {
    cfg!(feature = "cranelift")
}

/// Compiles one unit.
pub fn compile(request: &Request<'_>) -> Result<Artifact, CompileError> {
    if !can_compile() {
        return Err(CompileError::Unavailable);
    }
    let mut functions = inline::ProfiledFunctions::new(request);
    let plan = inline::Plan::new(request, &mut functions);
    let (mut graph, watched) = graph::build::build(request, &mut functions, &plan)?;
    request.show(Stage::BuiltGraph, &graph);
    let cfg = passes::optimize(&mut graph, request.verify)?;
    request.show(Stage::OptimizedGraph, &graph);
    Ok(Artifact { inlining: plan.decisions, watched, ..codegen::emit(request, graph, &cfg)? })
}
