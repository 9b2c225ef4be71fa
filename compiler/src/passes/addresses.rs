//! Leaves address arithmetic to the processor's addressing, by a bet that it does not wrap.
//!
//! Wasm adds modulo 2^32, and an address operand does not. But if a base is far below 2^32, adding something small
//! gives the same either way. One guard, at a loop's entry or the unit's, serves all accesses from that base.
//!
//! What is added must be small whatever the guest does. So even past a mispredicted guard, no access gets beyond the
//! memory's guard region.

use crate::abi::MEMORY_GUARD_BYTES;
use crate::bytecode::MemoryAccess;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::deopt::{Bet, ExitReason};
use crate::graph::{BlockId, Cfg, Graph, Node, Op, StateId, Value, Writes};
use crate::inline::ProfiledFunctions;
use crate::limits::{GENERIC_GENERATION, MIN_ACCESSES_PER_ADDRESS_GUARD};
use crate::module::{Kind, MemoryIndex};
use crate::request::Request;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

/// Bounds what is added to a base, and the access's static offset. The guard region has room for both.
const MAX_ADDED: u64 = MEMORY_GUARD_BYTES / 4;

/// An address as `base + index + offset`.
#[derive(Clone, Copy)]
struct Parts {
    base: Value,
    index: Option<Value>,
    offset: u64,
}

/// A base, and where its guard would go.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Anchor {
    base: Value,
    memory: MemoryIndex,
    block: BlockId,
    state: StateId,
}

/// An access that a guard would serve.
struct Candidate {
    access: Value,
    place: MemoryAccess,
    parts: Parts,
    anchor: Anchor,
}

pub fn run(graph: &mut Graph<'_>, cfg: &Cfg, request: &Request<'_>, functions: &mut ProfiledFunctions<'_>) {
    if !request.bets.values || request.generation >= GENERIC_GENERATION || request.region.is_some() {
        return;
    }
    let (candidates, uses) = find_candidates(graph, cfg, request);
    // For each anchor that has been decided, the base's host address if the bet is made.
    let mut pointers = FxHashMap::<Anchor, Option<Value>>::default();
    for Candidate { access, place, parts, anchor } in candidates {
        let pointer = pointers.entry(anchor).or_insert_with(|| {
            let frame = &graph.states[anchor.state];
            let func = frame.func;
            let bet = Bet { reason: ExitReason::AddressMayWrap, module: func.module, func: func.func, site: frame.pc };
            let pays = uses[&anchor] > MIN_ACCESSES_PER_ADDRESS_GUARD * graph.blocks[anchor.block].frequency;
            (pays && !functions.get(func).has_failed(bet.site)).then(|| add_guard(graph, anchor, bet))
        });
        let Some(pointer) = *pointer else { continue };
        let place = MemoryAccess { offset: place.offset + parts.offset, ..place };
        let node = &mut graph.nodes[access];
        let is_load = node.kind.is_some();
        node.args[0] = parts.index.unwrap_or(parts.base);
        if parts.index.is_some() {
            node.args.insert(1, pointer);
            node.op = if is_load { Op::IndexedLoad(place) } else { Op::IndexedStore(place) };
        } else {
            node.op = if is_load { Op::Load(place) } else { Op::Store(place) };
        }
    }
}

/// Also gives how often each anchor's accesses run.
fn find_candidates(graph: &Graph<'_>, cfg: &Cfg, request: &Request<'_>) -> (Vec<Candidate>, FxHashMap<Anchor, f32>) {
    let finder = AnchorFinder::new(graph, cfg);
    let mut candidates = Vec::new();
    let mut uses = FxHashMap::<Anchor, f32>::default();
    for &block in &cfg.order {
        for &access in &graph.blocks[block].nodes {
            if let Op::Load(place) | Op::Store(place) = graph.nodes[access].op
                && graph.module.memory_is_guarded(place.memory, request.settings)
                && place.offset < MAX_ADDED
                && let Some((parts, anchor)) = split(graph, graph.nodes[access].args[0])
                    .find_map(|parts| Some((parts, finder.anchor(block, parts.base, place.memory)?)))
            {
                *uses.entry(anchor).or_default() += graph.blocks[block].frequency;
                candidates.push(Candidate { access, place, parts, anchor });
            }
        }
    }
    (candidates, uses)
}

/// The ways to see an address, those that leave least to compute first.
fn split(graph: &Graph<'_>, address: Value) -> impl Iterator<Item = Parts> + use<> {
    let (sum, offset) = graph.split_offset(address);
    let mut ways = [None; 3];
    if let Node { op: Op::Binary(BinaryOp::I32Add), ref args, .. } = graph.nodes[sum] {
        for (way, [base, index]) in ways.iter_mut().zip([[args[0], args[1]], [args[1], args[0]]]) {
            let (base, inner_offset) = graph.split_offset(base);
            let parts = Parts { base, index: Some(index), offset: offset + inner_offset };
            *way = (graph.upper_bound(index, 3) + parts.offset < MAX_ADDED).then_some(parts);
        }
    }
    ways[2] = (1..MAX_ADDED).contains(&offset).then_some(Parts { base: sum, index: None, offset });
    ways.into_iter().flatten()
}

struct AnchorFinder<'a, 'g> {
    graph: &'a Graph<'g>,
    cfg: &'a Cfg,
    homes: SecondaryMap<Value, Option<BlockId>>,
    /// The values of the entry block that come before its first write. Until then the unit can be started again.
    is_early: SecondaryMap<Value, bool>,
}

impl<'a, 'g> AnchorFinder<'a, 'g> {
    fn new(graph: &'a Graph<'g>, cfg: &'a Cfg) -> Self {
        let entry = &graph.blocks[Graph::ENTRY];
        let early = entry.nodes.iter().take_while(|&&value| graph.nodes[value].op.writes() == Writes::Nothing);
        let mut is_early = SecondaryMap::new();
        entry.params.iter().chain(early).for_each(|&value| is_early[value] = true);
        Self { graph, cfg, homes: cfg.homes(graph), is_early }
    }

    /// The unit's entry, or else that of the outermost loop around `block` which does not change the base.
    fn anchor(&self, block: BlockId, base: Value, memory: MemoryIndex) -> Option<Anchor> {
        let Self { graph, cfg, .. } = *self;
        let home = self.homes[base]?;
        if let Some(state) = graph.blocks[Graph::ENTRY].entry_state.filter(|_| self.is_early[base]) {
            return Some(Anchor { base, memory, block: home, state });
        }
        let enclosing = std::iter::successors(cfg.innermost_loop(block), |&inner| cfg.loops[inner].parent);
        let headers = enclosing.take_while(|&index| !cfg.is_in_loop(home, index)).map(|index| cfg.loops[index].header);
        let at_entry = |header: BlockId| {
            Some(Anchor { base, memory, block: cfg.predecessors(header)[0], state: graph.blocks[header].entry_state? })
        };
        headers.filter_map(at_entry).last()
    }
}

/// Gives the base's host address.
fn add_guard(graph: &mut Graph<'_>, Anchor { base, memory, block, state }: Anchor, bet: Bet) -> Value {
    let nodes = &graph.blocks[block].nodes;
    let at = if Some(state) == graph.blocks[Graph::ENTRY].entry_state {
        let needed: Vec<Value> = graph.saved_values(state).chain([base]).collect();
        nodes.iter().rposition(|value| needed.contains(value)).map_or(0, |last| last + 1)
    } else {
        nodes.len()
    };
    let rest = graph.blocks[block].nodes.split_off(at);
    let is_low = graph.binary_with(block, BinaryOp::I32LtU, base, (1 << 32) - MAX_ADDED);
    graph.append(block, Node::new(Op::Guard { bet, state, may_hoist: false }, &[is_low], None));
    let pointer = graph.append(block, Node::new(Op::HostAddress(memory), &[base], Some(Kind::I64)));
    graph.blocks[block].nodes.extend(rest);
    pointer
}

/// Makes each index that is a small shift in 64 bits, where an address operand can do it, if the shift loses no bit.
pub fn scale_indices(graph: &mut Graph<'_>, cfg: &Cfg) {
    let mut nodes = Vec::new();
    for &block in &cfg.order {
        std::mem::swap(&mut nodes, &mut graph.blocks[block].nodes);
        for value in nodes.drain(..) {
            if let Op::Load(_) | Op::Store(_) | Op::IndexedLoad(_) | Op::IndexedStore(_) = graph.nodes[value].op
                && let Node { op: Op::Binary(BinaryOp::I32Shl), ref args, .. } = graph.nodes[graph.nodes[value].args[0]]
                && let Some(count @ 1..=3) = graph.bits(args[1])
                && graph.upper_bound(args[0], 2) << count <= u64::from(u32::MAX)
            {
                let wide = graph.unary(block, UnaryOp::I64ExtendI32U, args[0]);
                graph.nodes[value].args[0] = graph.binary_with(block, BinaryOp::I64Shl, wide, count);
            }
            graph.blocks[block].nodes.push(value);
        }
    }
}
