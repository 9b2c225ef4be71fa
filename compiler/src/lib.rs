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
#[cfg(has_back_end)]
mod codegen;
pub mod deopt;
pub mod graph;
pub mod inline;
pub mod limits;
pub mod module;
pub mod passes;
pub mod profile;
pub mod quick;
pub mod region;
mod repr;
pub mod request;
pub mod target;

/// Stands in for the back end in a build without one.
#[cfg(not(has_back_end))]
mod codegen {
    use crate::graph::{Cfg, Graph};
    use crate::target::Target;
    use crate::{Artifact, CompileError, Request, quick};

    pub fn emit(_: &Request<'_>, _: Graph<'_>, _: &Cfg) -> Result<Artifact, CompileError> {
        Err(CompileError::Unavailable)
    }

    pub fn quick_backend(_: &Target, _: quick::Layout) -> Option<Box<dyn quick::Backend>> {
        None
    }
}

pub use codegen::quick_backend;

use artifact::Artifact;
use region::DispatchLoop;
use request::{CompileError, Request, Stage};

/// The loop at which generic code is to look for regions.
fn dispatch_loop(request: &Request<'_>, root: &inline::ProfiledFunction<'_>) -> Option<DispatchLoop> {
    let fits = root.code.frame_slots as usize <= abi::TRANSFER_SLOTS;
    if !request.bets.interpreters || request.region.is_some() || !fits {
        return None;
    }
    let find = || DispatchLoop::find(request.module, root.code, &root.profile, request.trusts_any_profile);
    request.known_dispatch.cloned().or_else(find)
}

/// Compiles one unit.
pub fn compile(request: &Request<'_>) -> Result<Artifact, CompileError> {
    if !cfg!(has_back_end) {
        return Err(CompileError::Unavailable);
    }
    let mut functions = inline::ProfiledFunctions::new(request);
    let plan =
        if request.region.is_some() { inline::Plan::default() } else { inline::Plan::new(request, &mut functions) };
    let dispatch = dispatch_loop(request, &functions.root());
    let (mut graph, watched) = graph::build::build(request, &mut functions, &plan, dispatch.as_ref())?;
    request.show(Stage::BuiltGraph, &graph);
    let (cfg, vectorized_loops) = passes::optimize(&mut graph, request, &mut functions)?;
    request.show(Stage::OptimizedGraph, &graph);
    let script_positions = request.region.map_or(0, |region| region.positions as u32);
    Ok(Artifact {
        script_positions,
        defers_inlining: plan.defers_any(),
        inlining: plan.decisions,
        vectorized_loops,
        watched,
        dispatch,
        ..codegen::emit(request, graph, &cfg)?
    })
}
