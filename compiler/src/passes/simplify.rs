//! One walk over the graph that folds, shares and decides.
//!
//! Past a guard, a check or a branch, its condition is known, and so is a value that it compared with a constant. That
//! removes repeated guards and casts, and the branches that they decide. Equal computations are shared, and a read
//! whose result is at hand is dropped.

use super::memory::{KnownMemory, WriteSet};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::graph::{BlockId, Cfg, Graph, Node, Op, Terminator, Value, Values};
use crate::module::Kind;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

type Computation = (Op, [Option<Value>; 3]);

struct Simplifier<'a, 'g> {
    graph: &'a mut Graph<'g>,
    cfg: &'a Cfg,
    block: BlockId,
    /// Each entry holds in the blocks that its own dominates.
    computed: FxHashMap<Computation, (Value, BlockId)>,
    /// The constants that values are known to equal.
    known: SecondaryMap<Value, Option<(Value, BlockId)>>,
    memory: KnownMemory,
    has_cut_edges: bool,
}

/// Returns whether the control flow has changed.
pub fn run(graph: &mut Graph<'_>, cfg: &Cfg) -> bool {
    let loop_writes = WriteSet::of_loops(graph, cfg);
    // For each block that has been reached so far, what all the ways into it agree on.
    let mut entries = SecondaryMap::<BlockId, Option<KnownMemory>>::with_capacity(graph.blocks.len());
    entries[Graph::ENTRY] = Some(KnownMemory::default());
    let computed = FxHashMap::with_capacity_and_hasher(graph.nodes.len() / 2, Default::default());
    let (known, memory) = Default::default();
    let mut this = Simplifier { graph, cfg, block: Graph::ENTRY, computed, known, memory, has_cut_edges: false };
    for &block in &cfg.order {
        let Some(memory) = entries[block].take() else { continue };
        (this.block, this.memory) = (block, memory);
        cfg.loop_headed_by(block).inspect(|&index| this.memory.forget(&loop_writes[index]));
        this.learn_from_branch();
        this.visit_nodes();
        for &next in this.graph.blocks[block].end.successors().iter().filter(|&&next| !cfg.is_back_edge(block, next)) {
            match &mut entries[next] {
                Some(entry) => entry.intersect(&this.memory),
                entry => *entry = Some(this.memory.clone()),
            }
        }
    }
    this.has_cut_edges
}

/// Whether a computation costs less than keeping its result in a register from one block to another.
fn is_trivial(graph: &Graph<'_>, node: &Node) -> bool {
    match node.op {
        Op::Binary(BinaryOp::I32Add | BinaryOp::I64Add | BinaryOp::I32Shl) => graph.bits(node.args[1]).is_some(),
        op => matches!(op, Op::Unary(UnaryOp::I32WrapI64) | Op::Object(_)),
    }
}

fn computation(op: Op, args: &[Value]) -> Computation {
    (op, std::array::from_fn(|index| args.get(index).copied()))
}

impl Simplifier<'_, '_> {
    fn holds_here(&self, fact: Option<(Value, BlockId)>) -> Option<Value> {
        fact.filter(|&(_, block)| self.cfg.dominates(block, self.block)).map(|(value, _)| value)
    }

    fn current(&self, value: Value) -> Value {
        let value = self.graph.resolve(value);
        self.holds_here(self.known[value]).unwrap_or(value)
    }

    fn learn_from_branch(&mut self) {
        if let &[from] = self.cfg.predecessors(self.block)
            && let Terminator::Branch(condition, [if_true, _]) = self.graph.blocks[from].end
        {
            self.learn(condition, self.block == if_true);
        }
    }

    fn learn(&mut self, condition: Value, is_true: bool) {
        let Some((op, a, b)) = self.graph.comparison(condition) else { return };
        let [result, opposite] =
            [is_true, !is_true].map(|truth| (self.graph.constant(truth.into(), Kind::I32), self.block));
        self.known[condition] = Some(result);
        self.computed.insert(computation(Op::Binary(op), &[a, b]), result);
        op.negated().inspect(|&negated| _ = self.computed.insert(computation(Op::Binary(negated), &[a, b]), opposite));
        if matches!(if is_true { Some(op) } else { op.negated() }, Some(BinaryOp::I32Eq | BinaryOp::I64Eq)) {
            let constant = match self.graph.nodes[b].op {
                Op::Const([bits, _]) => self.graph.constant(bits, self.graph.kind(a)),
                Op::TypeId(_) | Op::FuncRef(_) => b,
                _ => return,
            };
            if !self.graph.nodes[a].op.is_floating() {
                self.known[a] = Some((constant, self.block));
            }
        }
    }

    fn visit_nodes(&mut self) {
        let nodes = std::mem::take(&mut self.graph.blocks[self.block].nodes);
        self.graph.blocks[self.block].nodes.reserve(nodes.len());
        for value in nodes {
            if let Some(end) = self.visit(value) {
                self.graph.blocks[self.block].end = end;
                self.has_cut_edges = true;
                return;
            }
        }
        self.visit_terminator();
    }

    /// Gives the block's new end, if the node never lets control past.
    fn visit(&mut self, value: Value) -> Option<Terminator> {
        let mut node = std::mem::replace(&mut self.graph.nodes[value], Node::new(Op::Param, &[], None));
        // A table's length that is only known *here* must not bound an address that may be hoisted.
        let takes_facts = !matches!(node.op, Op::TableElement { .. });
        node.args
            .iter_mut()
            .for_each(|arg| *arg = if takes_facts { self.current(*arg) } else { self.graph.resolve(*arg) });
        if let Op::Guard { .. } | Op::Require(_) = node.op {
            match (self.graph.bits(node.args[0]), node.op) {
                (Some(0), Op::Guard { bet, state, .. }) => return Some(Terminator::Exit(bet, state)),
                (Some(0), Op::Require(trap)) => return Some(Terminator::Trap(trap, node.position)),
                (Some(_), _) => return None,
                (None, _) => self.learn(node.args[0], true),
            }
        }
        let same = self.graph.fold(self.block, &mut node).or_else(|| self.share(value, &node));
        self.graph.nodes[value] = node;
        match same {
            Some(same) => self.graph.replace(value, same),
            None => self.graph.blocks[self.block].nodes.push(value),
        }
        None
    }

    fn share(&mut self, value: Value, node: &Node) -> Option<Value> {
        if !node.op.is_function_of_args() {
            return self.memory.visit(value, node);
        }
        let (cfg, block) = (self.cfg, self.block);
        let entry = self.computed.entry(computation(node.op, &node.args)).or_insert((value, block));
        if entry.1 != block && (!cfg.dominates(entry.1, block) || is_trivial(self.graph, node)) {
            *entry = (value, block);
        }
        Some(entry.0).filter(|&earlier| earlier != value)
    }

    fn visit_terminator(&mut self) {
        let mut end = std::mem::replace(&mut self.graph.blocks[self.block].end, Terminator::UNREACHABLE);
        // Passing a constant for a value that merely equals it here would make a parameter differ among its edges.
        let is_jump = matches!(end, Terminator::Jump(..));
        end.args_mut()
            .iter_mut()
            .for_each(|arg| *arg = if is_jump { self.graph.resolve(*arg) } else { self.current(*arg) });
        let decided = match &end {
            Terminator::Branch(condition, targets) => {
                self.graph.bits(*condition).map(|bits| targets[usize::from(bits == 0)])
            }
            Terminator::Switch { index, targets, cases } => {
                self.graph.bits(*index).map(|bits| targets[cases[(cases.len() - 1).min(bits as usize)] as usize])
            }
            _ => None,
        };
        self.has_cut_edges |= decided.is_some();
        self.graph.blocks[self.block].end = decided.map_or(end, |target| Terminator::Jump(target, Values::new()));
    }
}
