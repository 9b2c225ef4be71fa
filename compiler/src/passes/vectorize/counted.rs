//! Recognizes a *counted loop*: one path, which is left only by tests of values that change by a constant step.
//!
//! On entry to such a loop, one can work out how many iterations will pass all its tests.

use crate::bytecode::ops::BinaryOp;
use crate::graph::{BlockId, Cfg, Graph, Node, Op, Terminator, Value};
use crate::limits::{MAX_AFFINE_TERMS, MAX_COUNTED_LOOP_NODES};
use crate::module::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A 32-bit integer as a sum, modulo 2^32, of a constant and of multiples of induction variables and invariants.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Affine {
    /// Ascending.
    terms: SmallVec<[(Value, u32); 3]>,
    pub constant: u32,
    /// What it gains in each iteration.
    pub step: i32,
}

impl Affine {
    fn term(value: Value, step: i32) -> Self {
        Self { terms: [(value, 1)][..].into(), constant: 0, step }
    }

    fn times(mut self, factor: u32) -> Self {
        self.terms.iter_mut().for_each(|term| term.1 = term.1.wrapping_mul(factor));
        Self { constant: self.constant.wrapping_mul(factor), step: self.step.wrapping_mul(factor as i32), ..self }
    }

    fn plus(mut self, other: &Self) -> Option<Self> {
        for &(value, factor) in &other.terms {
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
                Err(at) => self.terms.insert(at, (value, factor)),
            }
        }
        self.constant = self.constant.wrapping_add(other.constant);
        self.step = self.step.wrapping_add(other.step);
        (self.terms.len() <= MAX_AFFINE_TERMS).then_some(self)
    }
}

/// A parameter of the header.
pub struct Param {
    pub value: Value,
    pub first: Value,
    pub next: Value,
    /// If it is an induction variable.
    pub step: Option<u64>,
}

/// The loop goes on while `op` holds between `counter` and `limit`, towards which the counter moves.
pub struct Test {
    op: BinaryOp,
    counter: Affine,
    limit: Value,
}

pub struct CountedLoop {
    pub preheader: BlockId,
    /// The header first.
    pub blocks: Vec<BlockId>,
    pub params: Vec<Param>,
    /// In order, without the guards.
    pub nodes: Vec<Value>,
    tests: Vec<Test>,
    /// The loop's values that are not invariant.
    varying: FxHashSet<Value>,
    affine: FxHashMap<Value, Affine>,
}

/// The nodes that compute a loop's values in its preheader, as they are in its first iteration.
pub struct FirstValues<'a> {
    counted: &'a CountedLoop,
    copies: FxHashMap<Value, Value>,
}

fn is_arithmetic(op: Op) -> bool {
    matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Vector(..) | Op::Shuffle(_)) && !op.can_trap()
}

impl CountedLoop {
    /// `blocks` are those of a loop but not of its inner loops, in order.
    pub fn new(graph: &Graph<'_>, cfg: &Cfg, blocks: &[BlockId]) -> Option<Self> {
        let header = blocks[0];
        let &[preheader, latch] = cfg.predecessors(header) else { return None };
        let size: usize = blocks.iter().map(|&block| graph.blocks[block].nodes.len()).sum();
        let is_plain = |(index, &block): (usize, &BlockId)| {
            cfg.predecessors(block) == [blocks[index]] && graph.blocks[block].params.is_empty()
        };
        let is_one_path = blocks.last() == Some(&latch) && blocks[1..].iter().enumerate().all(is_plain);
        if !is_one_path || size + graph.blocks[header].params.len() > MAX_COUNTED_LOOP_NODES {
            return None;
        }
        let mut this = Self {
            preheader,
            blocks: blocks.to_vec(),
            params: Vec::new(),
            nodes: Vec::new(),
            tests: Vec::new(),
            varying: FxHashSet::default(),
            affine: FxHashMap::default(),
        };
        let arguments = graph.blocks[preheader].end.args().iter().zip(graph.blocks[latch].end.args());
        for (&value, (&first, &next)) in graph.blocks[header].params.iter().zip(arguments) {
            let (base, step) = graph.split_offset(next);
            let step = (base == value && step != 0).then_some(step);
            if let (Some(step), Kind::I32) = (step, graph.kind(value)) {
                this.affine.insert(value, Affine::term(value, step as i32));
            }
            this.varying.insert(value);
            this.params.push(Param { value, first, next, step });
        }
        for block in blocks.iter().map(|&block| &graph.blocks[block]) {
            block.nodes.iter().try_for_each(|&value| this.add_node(graph, value))?;
            match block.end {
                Terminator::Jump(..) => {}
                Terminator::Branch(condition, [if_true, _]) => {
                    this.add_test(graph, condition, blocks.contains(&if_true))?;
                }
                _ => return None,
            }
        }
        (!this.tests.is_empty()).then_some(this)
    }

    fn add_node(&mut self, graph: &Graph<'_>, value: Value) -> Option<()> {
        let Node { op, ref args, .. } = graph.nodes[value];
        match op {
            Op::Guard { .. } => return self.add_test(graph, args[0], true),
            Op::Load(_) | Op::Store(_) => _ = self.varying.insert(value),
            _ if !is_arithmetic(op) => return None,
            _ if args.iter().any(|&arg| !self.is_invariant(arg)) => _ = self.varying.insert(value),
            _ => {}
        }
        if let Some(affine) = self.derive(graph, value) {
            self.affine.insert(value, affine);
        }
        self.nodes.push(value);
        Some(())
    }

    fn derive(&self, graph: &Graph<'_>, value: Value) -> Option<Affine> {
        let Node { op: Op::Binary(op), ref args, .. } = graph.nodes[value] else { return None };
        let a = self.affine(graph, args[0])?;
        match op {
            BinaryOp::I32Add => a.plus(&self.affine(graph, args[1])?),
            BinaryOp::I32Sub => a.plus(&self.affine(graph, args[1])?.times(u32::MAX)),
            BinaryOp::I32Mul => Some(a.times(graph.bits(args[1])? as u32)),
            BinaryOp::I32Shl => Some(a.times(1 << (graph.bits(args[1])? % 32))),
            _ => None,
        }
    }

    fn add_test(&mut self, graph: &Graph<'_>, condition: Value, stays_if: bool) -> Option<()> {
        use BinaryOp::*;
        let (op, a, b) = graph.comparison(condition)?;
        let op = if stays_if { op } else { op.negated()? };
        let (op, counter, limit) = if self.is_invariant(b) { (op, a, b) } else { (op.swapped()?, b, a) };
        let counter = self.affine(graph, counter)?;
        let approaches = match op {
            I32Ne => counter.step != 0,
            I32LtS | I32LtU | I32LeS | I32LeU => counter.step > 0,
            I32GtS | I32GtU | I32GeS | I32GeU => counter.step < 0,
            _ => false,
        };
        (approaches && self.is_invariant(limit)).then(|| self.tests.push(Test { op, counter, limit }))
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        !self.varying.contains(&value)
    }

    pub fn affine(&self, graph: &Graph<'_>, value: Value) -> Option<Affine> {
        if graph.kind(value) != Kind::I32 {
            return None;
        }
        if let Some(bits) = graph.bits(value) {
            return Some(Affine { constant: bits as u32, ..Affine::default() });
        }
        self.affine.get(&value).cloned().or_else(|| self.is_invariant(value).then(|| Affine::term(value, 0)))
    }

    pub fn first_values(&self) -> FirstValues<'_> {
        FirstValues { counted: self, copies: self.params.iter().map(|param| (param.value, param.first)).collect() }
    }
}

impl FirstValues<'_> {
    /// The value must be an invariant or a parameter.
    pub fn get(&mut self, graph: &mut Graph<'_>, value: Value) -> Value {
        if let Some(&copy) = self.copies.get(&value) {
            return copy;
        } else if !self.counted.nodes.contains(&value) {
            return value;
        }
        let mut node = graph.nodes[value].clone();
        node.args.iter_mut().for_each(|arg| *arg = self.get(graph, *arg));
        let copy = graph.append(self.counted.preheader, node);
        self.copies.insert(value, copy);
        copy
    }

    pub fn evaluate(&mut self, graph: &mut Graph<'_>, affine: &Affine) -> Value {
        let block = self.counted.preheader;
        let mut sum = graph.constant(0, Kind::I32);
        for &(value, factor) in &affine.terms {
            let value = self.get(graph, value);
            let term = graph.binary_with(block, BinaryOp::I32Mul, value, factor.into());
            sum = graph.binary(block, BinaryOp::I32Add, sum, term);
        }
        graph.binary_with(block, BinaryOp::I32Add, sum, affine.constant.into())
    }

    /// A number of iterations that all pass every test. It is a multiple of `multiple`, a power of two.
    pub fn safe_iterations(&mut self, graph: &mut Graph<'_>, multiple: u32) -> Value {
        let block = self.counted.preheader;
        let select = |graph: &mut Graph<'_>, args: [Value; 3]| {
            graph.append(block, Node::new(Op::Select, &args, Some(Kind::I32)))
        };
        let none = graph.constant(0, Kind::I32);
        let mut least = None;
        for Test { op, counter, limit } in &self.counted.tests {
            let start = self.evaluate(graph, counter);
            let limit = self.get(graph, *limit);
            let [from, to] = if counter.step > 0 { [start, limit] } else { [limit, start] };
            let distance = graph.binary(block, BinaryOp::I32Sub, to, from);
            // Until it has made this many steps, the counter is short of the limit and has not wrapped.
            let mut steps = graph.binary_with(block, BinaryOp::I32DivU, distance, counter.step.unsigned_abs().into());
            if *op != BinaryOp::I32Ne {
                let starts_short = graph.binary(block, *op, start, limit);
                steps = select(graph, [starts_short, steps, none]);
            }
            least = Some(least.map_or(steps, |least| {
                let is_fewer = graph.binary(block, BinaryOp::I32LtU, steps, least);
                select(graph, [is_fewer, steps, least])
            }));
        }
        graph.binary_with(block, BinaryOp::I32And, least.unwrap_or(none), multiple.wrapping_neg().into())
    }
}
