//! Builds the vector loop for a [`Plan`], and the checks under which it does just what the scalar loop would.
//!
//! It runs only if every element that it touches is in bounds, so it never traps with a vector half done, and only if
//! no load depends on a store of the same round. Its accesses are ordinary ones, so the sandbox rests on no check here.

use super::blocks::VectorLoop;
use super::counted::CountedLoop;
use super::lanes::{Lanes, Plan, Stream, VECTOR_BYTES};
use crate::abi::{BINDING_RECORD, ContextLayout, MemoryRecord};
use crate::bytecode::ops::BinaryOp::{self, *};
use crate::bytecode::ops::UnaryOp;
use crate::bytecode::ops::VectorOp::{self, *};
use crate::bytecode::{Access, MemoryAccess};
use crate::graph::{Area, BlockId, Graph, Node, Op, Place, Value, Values};
use crate::module::Kind;

/// A stream as the preheader finds it.
#[derive(Clone, Copy)]
struct Extent {
    /// The address of the first iteration's lowest element.
    start: Value,
    /// The bytes that the vector loop touches, as signed 64-bit integers.
    low: Value,
    high: Value,
}

struct Vectorizer<'a, 'g> {
    graph: &'a mut Graph<'g>,
    plan: &'a Plan,
    /// Where nodes go.
    block: BlockId,
}

pub fn run(graph: &mut Graph<'_>, counted: &CountedLoop, plan: &Plan, layout: &ContextLayout) {
    let mut first_values = counted.first_values();
    let iterations = first_values.safe_iterations(graph, plan.iterations_per_round());
    let streams = || plan.loads.iter().chain(plan.store.iter().map(|(stream, _)| stream));
    let starts: Vec<_> = streams().map(|stream| first_values.evaluate(graph, &stream.address)).collect();
    let invariant = |&lanes: &Lanes| if let Lanes::Invariant(value) = lanes { Some(value) } else { None };
    let invariants: Vec<_> =
        plan.vectors.iter().map(|it| invariant(it).map(|it| first_values.get(graph, it))).collect();

    let mut this = Vectorizer { graph, plan, block: counted.preheader };
    let extents: Vec<_> = streams().zip(starts).map(|(stream, start)| this.extent(stream, start, iterations)).collect();
    let is_safe = this.check(&extents, iterations, layout);
    let blocks = VectorLoop::new(this.graph, counted, is_safe, plan.iterations_per_round());

    this.block = blocks.entry;
    let fixed: Vec<_> =
        plan.vectors.iter().zip(invariants).map(|(&it, value)| this.fixed(it, value, &extents)).collect();
    let elements = this.with(I32Mul, iterations, plan.group.into());
    let zero = this.graph.constant(0, Kind::I32);
    let end = if plan.is_descending { this.binary(I32Sub, zero, elements) } else { elements };
    let mut first = Values::from_elem(zero, 1);
    for reduction in &plan.reductions {
        first.push(this.graph.vector_constant(if reduction.vector_op == V128And { u128::MAX } else { 0 }));
    }

    this.block = blocks.body;
    let mut next: Values = first.iter().map(|&it| this.graph.new_param(blocks.body, this.graph.kind(it))).collect();
    this.round(&extents, &fixed, &mut next);
    let repeats = this.binary(I32Ne, next[0], end);

    this.block = blocks.exit;
    let mut last: Values = counted.params.iter().map(|param| param.first).collect();
    for (value, param) in last.iter_mut().zip(&counted.params) {
        *value = param.step.map_or(*value, |step| advance(this.graph, blocks.exit, *value, step, iterations));
    }
    for (reduction, &sums) in plan.reductions.iter().zip(&next[1..]) {
        last[reduction.param] = this.reduce(reduction.op, last[reduction.param], sums);
    }
    blocks.finish(graph, repeats, first, next, last);
}

impl Vectorizer<'_, '_> {
    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.graph.binary(self.block, op, a, b)
    }

    fn with(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        self.graph.binary_with(self.block, op, a, constant as u64)
    }

    fn vector(&mut self, op: VectorOp, lane: u8, args: &[Value]) -> Value {
        self.graph.append(self.block, Node::new(Op::Vector(op, lane), args, Some(op.output())))
    }

    fn extent(&mut self, stream: &Stream, start: Value, iterations: Value) -> Extent {
        let step = i64::from(stream.address.step);
        let wide_start = widen(self.graph, self.block, start);
        if step == 0 {
            return Extent { start, low: wide_start, high: self.with(I64Add, wide_start, stream.access.bytes.into()) };
        }
        let iterations = widen(self.graph, self.block, iterations);
        let distance = self.with(I64Mul, iterations, step);
        // A descending stream begins at the end of its first group.
        let from = self.with(I64Add, wide_start, (-step).max(0));
        let to = self.binary(I64Add, from, distance);
        if step > 0 { Extent { start, low: from, high: to } } else { Extent { start, low: to, high: from } }
    }

    /// `extents` has one for each load, and then the store's.
    fn check(&mut self, extents: &[Extent], iterations: Value, layout: &ContextLayout) -> Value {
        let plan = self.plan;
        let record = self.graph.floating(Op::ContextField(layout.memory(plan.memory) + BINDING_RECORD), Kind::I64);
        let offset = std::mem::offset_of!(MemoryRecord, length) as i32;
        let place = Place { area: Area::Volatile, access: Access::whole(Kind::I64), offset, trap: None };
        let length = self.graph.append(self.block, Node::new(Op::Read(place), &[record], Some(Kind::I64)));

        let mut conditions = vec![self.with(I32Ne, iterations, 0)];
        for (stream, extent) in plan.loads.iter().chain(plan.store.iter().map(|(stream, _)| stream)).zip(extents) {
            if stream.max_offset > 0 || plan.is_descending {
                conditions.push(self.with(I64GeS, extent.low, stream.max_offset as i64));
            }
            conditions.push(self.binary(I64LeS, extent.high, length));
        }
        if let Some((store, _)) = &plan.store {
            for (load, &extent) in plan.loads.iter().zip(extents) {
                conditions.push(self.is_independent(load, extent, store, extents[plan.loads.len()]));
            }
        }
        conditions.into_iter().reduce(|all, next| self.binary(I32And, all, next)).unwrap_or(iterations)
    }

    /// Whether the load gets the same bytes if it is made for a whole vector, before that vector's store.
    fn is_independent(&mut self, load: &Stream, loaded: Extent, store: &Stream, stored: Extent) -> Value {
        if load.address.step != store.address.step {
            let is_below = self.binary(I64LeS, loaded.high, stored.low);
            let is_above = self.binary(I64LeS, stored.high, loaded.low);
            return self.binary(I32Or, is_below, is_above);
        } else if load.address == store.address {
            return self.graph.constant(1, Kind::I32);
        }
        let [behind, ahead] = if self.plan.is_descending { [stored, loaded] } else { [loaded, stored] };
        let lead = self.binary(I32Sub, ahead.start, behind.start);
        if self.plan.group == 1 {
            // Only a store that is less than a vector ahead would feed a load of its own round.
            let gap = self.with(I32Sub, lead, 1);
            return self.with(I32GeU, gap, i64::from(VECTOR_BYTES) - 1);
        }
        // Within a group the accesses may be in any order.
        let reach = i64::from(VECTOR_BYTES + store.address.step.unsigned_abs());
        let shifted = self.with(I32Add, lead, reach);
        let is_far = self.with(I32GeU, shifted, 2 * reach);
        let is_same = self.with(I32Eq, lead, 0);
        self.binary(I32Or, is_far, is_same)
    }

    /// The vector, if it is the same in every round.
    fn fixed(&mut self, lanes: Lanes, invariant: Option<Value>, extents: &[Extent]) -> Option<Value> {
        let scalar = match lanes {
            Lanes::Load(index) if self.plan.loads[index].address.step == 0 => {
                let stream = &self.plan.loads[index];
                self.access(stream, stream.access, &[extents[index].start])
            }
            _ => invariant?,
        };
        let splat = match (self.graph.kind(scalar), self.plan.lane_bytes) {
            (Kind::F32, _) => F32x4Splat,
            (Kind::F64, _) => F64x2Splat,
            (_, bytes) => [I8x16Splat, I16x8Splat, I32x4Splat, I64x2Splat][bytes.ilog2() as usize],
        };
        Some(self.vector(splat, 0, &[scalar]))
    }

    /// `carried` is the index of the round's first element, and then each reduction's sums. It is updated.
    fn round(&mut self, extents: &[Extent], fixed: &[Option<Value>], carried: &mut [Value]) {
        let plan = self.plan;
        let lanes = i64::from(plan.lanes());
        let step = if plan.is_descending { -lanes } else { lanes };
        for _ in 0..plan.elements_per_round() / plan.lanes() {
            let index = carried[0];
            let mut vectors = Vec::with_capacity(plan.vectors.len());
            for (&lanes, &fixed) in plan.vectors.iter().zip(fixed) {
                vectors.push(fixed.unwrap_or_else(|| self.compute(lanes, &vectors, extents, index)));
            }
            if let Some((stream, stored)) = &plan.store {
                let address = self.address(stream, extents[plan.loads.len()], index);
                self.store(stream, address, vectors[*stored]);
            }
            for (reduction, sums) in plan.reductions.iter().zip(&mut carried[1..]) {
                for &term in &reduction.terms {
                    *sums = self.vector(reduction.vector_op, 0, &[*sums, vectors[term]]);
                }
            }
            carried[0] = self.with(I32Add, index, step);
        }
    }

    fn compute(&mut self, lanes: Lanes, earlier: &[Value], extents: &[Extent], index: Value) -> Value {
        match lanes {
            Lanes::Invariant(_) => unreachable!("an invariant is fixed"),
            Lanes::Load(stream) => {
                let address = self.address(&self.plan.loads[stream], extents[stream], index);
                self.load(&self.plan.loads[stream], address)
            }
            Lanes::Unary(op, a) => self.vector(op, 0, &[earlier[a]]),
            Lanes::Binary(op, a, b) => self.vector(op, 0, &[earlier[a], earlier[b]]),
            Lanes::Shift(op, a, count) => {
                let count = self.graph.constant(count, Kind::I32);
                self.vector(op, 0, &[earlier[a], count])
            }
            Lanes::Select(operands) => self.vector(V128Bitselect, 0, &operands.map(|operand| earlier[operand])),
        }
    }

    /// Of the lowest of a vector's elements. `index` counts those before it, and is negative in a descending loop.
    fn address(&mut self, stream: &Stream, extent: Extent, index: Value) -> Value {
        let bytes = i64::from(stream.access.bytes);
        let distance = self.with(I32Mul, index, bytes);
        let address = self.binary(I32Add, extent.start, distance);
        let skew = if self.plan.is_descending { i64::from(self.plan.group) - i64::from(self.plan.lanes()) } else { 0 };
        self.with(I32Add, address, skew * bytes)
    }

    /// A load if `args` is just the address, and otherwise a store.
    fn access(&mut self, stream: &Stream, access: Access, args: &[Value]) -> Value {
        let place = MemoryAccess { access, memory: self.plan.memory, offset: 0 };
        let (op, kind) = if args.len() == 1 { (Op::Load(place), Some(access.kind)) } else { (Op::Store(place), None) };
        self.graph.append(self.block, Node { position: stream.position, ..Node::new(op, args, kind) })
    }

    /// How a vector's elements are accessed as one integer, if they are narrower than its lanes.
    fn packed(&self, stream: &Stream) -> Option<Access> {
        let bytes = self.plan.lanes() * u32::from(stream.access.bytes);
        (bytes < VECTOR_BYTES).then(|| Access::unsigned(Kind::I64, bytes as u8))
    }

    fn load(&mut self, stream: &Stream, address: Value) -> Value {
        let Some(packed) = self.packed(stream) else {
            return self.access(stream, Access::whole(Kind::V128), &[address]);
        };
        let packed = self.access(stream, packed, &[address]);
        let extensions = match stream.access.signed {
            true => [I16x8ExtendLowI8x16S, I32x4ExtendLowI16x8S, I64x2ExtendLowI32x4S],
            false => [I16x8ExtendLowI8x16U, I32x4ExtendLowI16x8U, I64x2ExtendLowI32x4U],
        };
        let needed = &extensions[stream.access.bytes.ilog2() as usize..self.plan.lane_bytes.ilog2() as usize];
        let narrow = self.vector(I64x2Splat, 0, &[packed]);
        needed.iter().fold(narrow, |vector, &extension| self.vector(extension, 0, &[vector]))
    }

    fn store(&mut self, stream: &Stream, address: Value, vector: Value) {
        let Some(packed) = self.packed(stream) else {
            self.access(stream, Access::whole(Kind::V128), &[address, vector]);
            return;
        };
        let (bytes, lane_bytes) = (usize::from(stream.access.bytes), self.plan.lane_bytes as usize);
        let low_bytes =
            std::array::from_fn(|at| ((at / bytes * lane_bytes + at % bytes) % VECTOR_BYTES as usize) as u8);
        let narrow = self.graph.append(self.block, Node::new(Op::Shuffle(low_bytes), &[vector; 2], Some(Kind::V128)));
        let narrow = self.vector(I64x2ExtractLane, 0, &[narrow]);
        self.access(stream, packed, &[address, narrow]);
    }

    fn reduce(&mut self, op: BinaryOp, first: Value, sums: Value) -> Value {
        let extract = if op.input() == Kind::I32 { I32x4ExtractLane } else { I64x2ExtractLane };
        (0..self.plan.lanes() as u8).fold(first, |sum, lane| {
            let term = self.vector(extract, lane, &[sums]);
            self.binary(op, sum, term)
        })
    }
}

/// The value of an induction variable that starts at `first`, after so many iterations.
fn advance(graph: &mut Graph<'_>, block: BlockId, first: Value, step: u64, iterations: Value) -> Value {
    let (add, multiply, iterations) = match graph.kind(first) {
        Kind::I32 => (I32Add, I32Mul, iterations),
        _ => (I64Add, I64Mul, widen(graph, block, iterations)),
    };
    let distance = graph.binary_with(block, multiply, iterations, step);
    graph.binary(block, add, first, distance)
}

fn widen(graph: &mut Graph<'_>, block: BlockId, value: Value) -> Value {
    graph.unary(block, UnaryOp::I64ExtendI32U, value)
}
