//! The optimizations that follow from the builder's bets. Cranelift's own mid-end does not run.
//!
//! A guard makes a value constant, a constant decides a branch, and a branch that is cut makes a join trivial, which
//! can give another constant. So the passes that find such facts run in rounds, until one finds nothing or the rounds
//! are spent. Then addresses are fitted to the processor's operands, dead code goes, and loops are vectorized. The [`Cfg`]
//! is built again only after a pass has changed an edge.

mod addresses;
mod branches;
mod dead_code;
mod escape;
mod hoist;
mod joins;
mod memory;
mod simplify;
mod vectorize;

pub(crate) use joins::remove_trivial_params;

use crate::graph::{Cfg, Graph, verify};
use crate::inline::ProfiledFunctions;
use crate::limits::MAX_PASS_ROUNDS;
use crate::request::{CompileError, Request};

/// A graph on its way through the passes.
struct Pipeline<'a, 'g> {
    graph: &'a mut Graph<'g>,
    cfg: Cfg,
    verifies: bool,
}

impl Pipeline<'_, '_> {
    fn check(&self, stage: &str) -> Result<(), CompileError> {
        if self.verifies { verify(self.graph, stage, None) } else { Ok(()) }
    }

    fn run<T>(&mut self, name: &str, pass: impl FnOnce(&mut Graph<'_>, &Cfg) -> T) -> Result<T, CompileError> {
        let outcome = pass(self.graph, &self.cfg);
        self.check(name).map(|()| outcome)
    }
}

/// Gives the final shape of the control flow, and how many loops were vectorized. If the request asks for it, the graph
/// is checked after each pass.
pub fn optimize(
    graph: &mut Graph<'_>,
    request: &Request<'_>,
    functions: &mut ProfiledFunctions<'_>,
) -> Result<(Cfg, u32), CompileError> {
    branches::run(graph);
    let mut pipeline = Pipeline { cfg: Cfg::new(graph), graph, verifies: request.verify };
    pipeline.check("building")?;
    pipeline.run("joins", remove_trivial_params)?;
    for _ in 0..MAX_PASS_ROUNDS {
        let has_cut_edges = pipeline.run("simplify", simplify::run)?;
        if has_cut_edges {
            pipeline.cfg = Cfg::new(pipeline.graph);
        }
        let has_found_constants = pipeline.run("joins", remove_trivial_params)?;
        let has_forwarded = pipeline.run("forwarding fields", escape::forward_fields)?;
        let has_hoisted_guards = pipeline.run("hoist", hoist::run)?;
        if !(has_found_constants || has_forwarded || has_hoisted_guards) {
            break;
        }
    }
    pipeline.run("addresses", |graph, cfg| addresses::run(graph, cfg, request, functions))?;
    pipeline.run("scaling indices", addresses::scale_indices)?;
    pipeline.run("dead code", dead_code::run)?;
    if pipeline.run("removing allocations", escape::remove_allocations)? {
        pipeline.run("dead code", dead_code::run)?;
    }
    let vectorized_loops = pipeline.run("vectorizing", |graph, cfg| vectorize::run(graph, cfg, request))?;
    if vectorized_loops > 0 {
        pipeline.cfg = Cfg::new(pipeline.graph);
        pipeline.run("dead code", dead_code::run)?;
    }
    Ok((pipeline.cfg, vectorized_loops))
}
