//! Finds the 32-bit values that are better kept zero-extended to 64 bits, because they serve as addresses.
//!
//! Most instructions clear the upper half anyway. Cranelift forgets that at a load and at a block's parameter, and
//! would extend the value again before each access.

use crate::bytecode::ops::UnaryOp;
use crate::graph::{BlockId, Cfg, Graph, Op, Value};
use crate::module::Kind;
use cranelift_entity::{EntitySet, SecondaryMap};

pub(super) fn wide_values(graph: &Graph<'_>, cfg: &Cfg) -> EntitySet<Value> {
    let mut owners = SecondaryMap::<Value, Option<(BlockId, u32)>>::new();
    let mut work = Vec::new();
    for &id in &cfg.order {
        let block = &graph.blocks[id];
        block.params.iter().zip(0..).for_each(|(&param, index)| owners[param] = Some((id, index)));
        for node in block.nodes.iter().map(|&value| &graph.nodes[value]) {
            match node.op {
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::Unary(UnaryOp::I64ExtendI32U) => {
                    work.push(node.args[0])
                }
                Op::IndexedLoad(_) | Op::IndexedStore(_) | Op::HostAddress(_) => work.push(node.args[0]),
                Op::Ancestor(_) | Op::ClassOf => work.push(node.args[0]),
                Op::MemoryCopy { .. } => work.extend(&node.args),
                Op::MemoryFill(_) => work.extend([node.args[0], node.args[2]]),
                Op::TableElement { .. } => work.push(node.args[2]),
                _ => {}
            }
        }
    }
    let mut wide = EntitySet::with_capacity(graph.nodes.len());
    while let Some(value) = work.pop() {
        if graph.kind(value) == Kind::I32
            && wide.insert(value)
            && let Some((block, index)) = owners[value]
        {
            work.extend(cfg.predecessors(block).iter().map(|&from| graph.blocks[from].end.args()[index as usize]));
        }
    }
    wide
}
