//! Carries values through joins: a block parameter that can only ever be one value is that value.

use crate::graph::{Cfg, Graph, Op};
use crate::limits::MAX_JOIN_SWEEPS;

/// Returns whether some parameter turned out to be a constant.
pub fn remove_trivial_params(graph: &mut Graph<'_>, cfg: &Cfg) -> bool {
    let mut has_found_constants = false;
    for _ in 0..MAX_JOIN_SWEEPS {
        let mut has_changed = false;
        for &block in &cfg.order[1..] {
            for index in 0..graph.blocks[block].params.len() {
                let param = graph.blocks[block].params[index];
                let incoming =
                    cfg.predecessors(block).iter().map(|&from| graph.resolve(graph.blocks[from].end.args()[index]));
                let mut others = incoming.filter(|&value| value != param);
                if graph.nodes[param].op == Op::Param
                    && let Some(only) = others.next()
                    && others.all(|value| value == only)
                {
                    has_found_constants |= graph.nodes[only].op.is_floating();
                    graph.replace(param, only);
                    has_changed = true;
                }
            }
        }
        if !has_changed {
            break;
        }
    }
    graph.retain_params(cfg, |graph, param| graph.nodes[param].op == Op::Param);
    graph.resolve_all();
    has_found_constants
}
