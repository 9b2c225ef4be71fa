//! Puts a loop of vector instructions in front of a counted loop that treats all elements of its arrays alike.
//!
//! ```text
//! preheader: count the rounds, check -+-> vector loop -+-> scalar loop
//!                                     +----------------+
//! ```
//!
//! The scalar loop does what is left, or everything if a check fails. It alone has exits, so the code after it does not
//! change, and a failed check costs no deopt.

mod blocks;
mod counted;
mod emit;
mod lanes;

use crate::graph::{BlockId, Cfg, Graph};
use crate::limits::{MAX_COUNTED_LOOP_BLOCKS, MIN_VECTOR_ROUNDS, MIN_VECTORIZED_RUNS};
use crate::request::Request;
use counted::CountedLoop;
use cranelift_entity::SecondaryMap;
use lanes::Plan;

/// Returns how many loops it has vectorized.
pub fn run(graph: &mut Graph<'_>, cfg: &Cfg, request: &Request<'_>) -> u32 {
    if !request.has_profiles || !request.may_grow || cfg.loops.is_empty() {
        return 0;
    }
    let mut members = SecondaryMap::<_, Vec<BlockId>>::new();
    for &block in &cfg.order {
        if let Some(index) = cfg.innermost_loop(block) {
            members[index].push(block);
        }
    }
    let mut count = 0;
    for (index, natural) in cfg.loops.iter() {
        let runs = graph.blocks[natural.header].frequency;
        let entries = graph.blocks[cfg.predecessors(natural.header)[0]].frequency;
        let is_long = |iterations_per_round: u32| {
            request.trusts_any_profile
                || runs >= MIN_VECTORIZED_RUNS && runs >= MIN_VECTOR_ROUNDS * iterations_per_round as f32 * entries
        };
        if is_long(1)
            && members[index].len() <= MAX_COUNTED_LOOP_BLOCKS
            && let Some(counted) = CountedLoop::new(graph, cfg, &members[index])
            && let Some(plan) = Plan::new(graph, &counted)
            && is_long(plan.iterations_per_round())
        {
            emit::run(graph, &counted, &plan, request.layout);
            count += 1;
        }
    }
    count
}
