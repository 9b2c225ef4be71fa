//! The optimizations that cash in what the builder has bet on. Cranelift's own mid-end does not run.

mod dead_code;
mod escape;
mod hoist;
mod joins;
mod memory;
mod simplify;

pub(crate) use joins::remove_trivial_params;

use crate::graph::{Cfg, Graph};
use crate::limits::MAX_PASS_ROUNDS;

/// Gives the final shape of the control flow.
pub fn optimize(graph: &mut Graph<'_>) -> Cfg {
    let mut cfg = Cfg::new(graph);
    remove_trivial_params(graph, &cfg);
    for _ in 0..MAX_PASS_ROUNDS {
        let has_cut_edges = simplify::run(graph, &cfg);
        if has_cut_edges {
            cfg = Cfg::new(graph);
        }
        let has_found_constants = remove_trivial_params(graph, &cfg);
        let has_forwarded = escape::forward_fields(graph, &cfg);
        let has_hoisted_guards = hoist::run(graph, &cfg);
        if !(has_found_constants || has_forwarded || has_hoisted_guards) {
            break;
        }
    }
    dead_code::run(graph, &cfg);
    if escape::remove_allocations(graph, &cfg) {
        dead_code::run(graph, &cfg);
    }
    cfg
}
