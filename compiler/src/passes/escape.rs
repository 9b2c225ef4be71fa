//! Removes GC objects that never escape.
//!
//! An object that is only read, and never stored or passed on, has the fields that it was made with. Once those reads
//! are gone, only frame states can refer to it, and an exit that needs it makes it. An object that is written is
//! removed too, if nothing is left that reads it.

use crate::graph::{Cfg, Graph, Node, Op, Terminator, Value};
use crate::limits::{MAX_VIRTUAL_FIELDS, MAX_VIRTUAL_NESTING};
use cranelift_entity::{EntitySet, SecondaryMap};

/// The strongest use of each object.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Uses {
    is_read: bool,
    is_written: bool,
    escapes: bool,
}

fn find_uses(graph: &Graph<'_>, cfg: &Cfg) -> Option<SecondaryMap<Value, Uses>> {
    if !graph.module.needs_heap {
        return None;
    }
    let mut uses = SecondaryMap::<Value, Uses>::with_capacity(graph.nodes.len());
    for &block in &cfg.order {
        graph.blocks[block].end.args().iter().for_each(|&arg| uses[arg].escapes = true);
        for Node { op, args, .. } in graph.blocks[block].nodes.iter().map(|&value| &graph.nodes[value]) {
            let escaping = match op {
                Op::Virtual(_) => &[],
                Op::FieldGet(_) => {
                    uses[args[0]].is_read = true;
                    &args[1..]
                }
                Op::FieldSet(_) => {
                    uses[args[0]].is_written = true;
                    &args[1..]
                }
                _ => &args[..],
            };
            escaping.iter().for_each(|&arg| uses[arg].escapes = true);
        }
    }
    Some(uses)
}

/// Replaces the reads of objects that cannot change. Returns whether there were any.
pub fn forward_fields(graph: &mut Graph<'_>, cfg: &Cfg) -> bool {
    let Some(uses) = find_uses(graph, cfg) else { return false };
    let mut has_forwarded = false;
    for &block in &cfg.order {
        for value in std::mem::take(&mut graph.blocks[block].nodes) {
            let Node { op, ref args, .. } = graph.nodes[value];
            let object = args.first().copied().filter(|&object| matches!(graph.nodes[object].op, Op::New(_)));
            let fixed = object.filter(|&object| !uses[object].escapes && !uses[object].is_written);
            match fixed.and_then(|object| graph.initial_field(block, op, object)) {
                Some(field) => {
                    graph.replace(value, field);
                    has_forwarded = true;
                }
                None => graph.blocks[block].nodes.push(value),
            }
        }
    }
    if has_forwarded {
        graph.resolve_all();
    }
    has_forwarded
}

/// Returns whether an allocation is gone.
pub fn remove_allocations(graph: &mut Graph<'_>, cfg: &Cfg) -> bool {
    let mut fields_left = MAX_VIRTUAL_FIELDS;
    // Each round frees the objects that only the last round's held.
    (0..MAX_VIRTUAL_NESTING).take_while(|_| remove_outermost(graph, cfg, &mut fields_left)).count() > 0
}

fn remove_outermost(graph: &mut Graph<'_>, cfg: &Cfg, fields_left: &mut usize) -> bool {
    let Some(uses) = find_uses(graph, cfg) else { return false };
    let mut in_states = EntitySet::<Value>::new();
    for &block in &cfg.order {
        let nodes = graph.blocks[block].nodes.iter().map(|&value| &graph.nodes[value]);
        let guarded =
            nodes.clone().filter_map(|node| if let Op::Guard { state, .. } = node.op { Some(state) } else { None });
        let left = if let Terminator::Exit(_, state) = graph.blocks[block].end { Some(state) } else { None };
        let saved = guarded.chain(left).flat_map(|state| graph.saved_values(state));
        let held = nodes.filter(|node| matches!(node.op, Op::Virtual(_))).flat_map(|node| node.args.iter().copied());
        saved.chain(held).for_each(|value| _ = in_states.insert(value));
    }
    let mut has_removed = false;
    for &block in &cfg.order {
        let mut nodes = std::mem::take(&mut graph.blocks[block].nodes);
        nodes.retain(|&value| {
            let fields = graph.nodes[value].args.len() + 1;
            let Uses { is_read, is_written, escapes } = uses[value];
            match graph.nodes[value].op {
                Op::New(ty)
                    if *fields_left >= fields && !(is_read || escapes || is_written && in_states.contains(value)) =>
                {
                    graph.nodes[value].op = Op::Virtual(ty);
                    *fields_left -= fields;
                    has_removed = true;
                    true
                }
                Op::FieldSet(_) => !matches!(graph.nodes[graph.nodes[value].args[0]].op, Op::Virtual(_)),
                _ => true,
            }
        });
        graph.blocks[block].nodes = nodes;
    }
    has_removed
}
