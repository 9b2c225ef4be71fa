//! Decides which values are in registers where, before Cranelift picks the registers.
//!
//! Cranelift's allocator knows no frequencies, and after two splits of a value it reloads that at every use. So a call
//! that never runs can cost a hot loop all its registers. This pass knows the frequencies. It adds the stores and
//! reloads itself, where they run least, and leaves Cranelift a problem with few conflicts, which is also solved sooner.
//!
//! It only changes speed: every value stays valid SSA, and Cranelift still spills whatever does not fit.

mod callee_saved;
mod edges;
mod ranges;
mod rewrite;
mod schedule;
mod slots;
mod variables;

use crate::graph::{Cfg, Graph, Value};
use crate::request::CompileError;
use cranelift_entity::SecondaryMap;
use schedule::Schedule;
use variables::Variables;

/// The registers that may be given to variables. The others hold the context, and temporaries within a node.
#[derive(Clone, Copy, Debug)]
pub(super) struct RegisterCounts {
    pub integer: usize,
    pub vector: usize,
    /// The integer registers that a call preserves. It is taken to preserve no vector register.
    pub callee_saved: usize,
}

/// What lowering needs to know of the rewritten graph.
pub(super) struct Spills {
    /// The context pointer on entry.
    pub context: Value,
    /// Where each variable that is ever read back lies in the spill area. The others need not be stored.
    pub offsets: SecondaryMap<Value, Option<u32>>,
    pub bytes: u32,
}

pub(super) fn insert(graph: &mut Graph<'_>, cfg: &Cfg, registers: RegisterCounts) -> Result<Spills, CompileError> {
    let tests = super::comparisons::sink(graph, cfg);
    let schedule = Schedule::new(graph, cfg);
    let mut variables = Variables::new(graph, cfg, &schedule, &tests)?;
    callee_saved::choose(graph, &schedule, &mut variables, registers.callee_saved);
    let read_back = rewrite::run(graph, cfg, &schedule, &variables, registers);
    crate::passes::remove_trivial_params(graph, cfg);
    let (offsets, bytes) = slots::assign(graph, &variables, &read_back);
    Ok(Spills { context: variables.context, offsets, bytes })
}
