//! Decides whether a counted loop does the same to each element of some arrays, and says what that is in vectors.
//!
//! The loop either stores to one array or sums up integers. If the guest's compiler has unrolled it, each iteration
//! handles a *group* of neighbouring elements, and all of them must be treated alike.

use super::counted::{Affine, CountedLoop};
use crate::artifact::PositionId;
use crate::bytecode::Access;
use crate::bytecode::ops::{BinaryOp, UnaryOp, VectorOp};
use crate::graph::{Graph, Node, Op, Value};
use crate::module::{Kind, MemoryIndex};
use rustc_hash::{FxHashMap, FxHashSet};

pub const VECTOR_BYTES: u32 = 16;

/// The elements of an array that a loop goes through, or one that it reads again and again.
pub struct Stream {
    /// Of the lowest element of an iteration, static offset included.
    pub address: Affine,
    pub access: Access,
    /// The largest static offset in an access. Below it, an address has wrapped.
    pub max_offset: u64,
    pub position: Option<PositionId>,
}

/// A vector with one lane for each element. Operands are indices of earlier ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    Invariant(Value),
    /// By the index of its stream.
    Load(usize),
    Unary(VectorOp, usize),
    Binary(VectorOp, usize, usize),
    Shift(VectorOp, usize, u64),
    /// The mask comes last.
    Select([usize; 3]),
}

/// A parameter that only has terms added to it, by an operator for which their order does not matter.
pub struct Reduction {
    pub param: usize,
    pub op: BinaryOp,
    pub vector_op: VectorOp,
    pub terms: Vec<usize>,
}

pub struct Plan {
    pub memory: MemoryIndex,
    /// The elements in each iteration.
    pub group: u32,
    pub is_descending: bool,
    /// A lane may be narrower than the loop's integers, if only their low bits matter.
    pub lane_bytes: u32,
    pub loads: Vec<Stream>,
    pub vectors: Vec<Lanes>,
    pub store: Option<(Stream, usize)>,
    pub reductions: Vec<Reduction>,
}

struct Planner<'a, 'g> {
    graph: &'a Graph<'g>,
    counted: &'a CountedLoop,
    plan: Plan,
    /// By value, and by the position in the group for which it was looked at.
    known: FxHashMap<(Value, u32), usize>,
    covered_loads: FxHashSet<Value>,
}

impl Plan {
    pub fn new(graph: &Graph<'_>, counted: &CountedLoop) -> Option<Self> {
        let accesses = counted.nodes.iter().filter_map(|&value| match graph.nodes[value].op {
            Op::Load(place) | Op::Store(place) => Some((place, counted.affine(graph, graph.nodes[value].args[0]))),
            _ => None,
        });
        let (place, step) =
            accesses.clone().find_map(|(place, it)| Some((place, it.filter(|it| it.step != 0)?.step)))?;
        let group = step.unsigned_abs() / u32::from(place.access.bytes);
        let memory = &graph.module.memories[place.memory];
        let has_one_memory = accesses.clone().all(|(other, _)| other.memory == place.memory);
        if !group.is_power_of_two() || group > VECTOR_BYTES || memory.shared || !has_one_memory {
            return None;
        }
        [1, 2, 4, 8].into_iter().find_map(|lane_bytes| {
            let plan = Self {
                memory: place.memory,
                group,
                is_descending: step < 0,
                lane_bytes,
                loads: Vec::new(),
                vectors: Vec::new(),
                store: None,
                reductions: Vec::new(),
            };
            Planner { graph, counted, plan, known: FxHashMap::default(), covered_loads: FxHashSet::default() }.finish()
        })
    }

    pub fn lanes(&self) -> u32 {
        VECTOR_BYTES / self.lane_bytes
    }

    pub fn elements_per_round(&self) -> u32 {
        self.lanes().max(self.group)
    }

    pub fn iterations_per_round(&self) -> u32 {
        self.elements_per_round() / self.group
    }
}

impl Planner<'_, '_> {
    fn finish(mut self) -> Option<Plan> {
        let (graph, counted) = (self.graph, self.counted);
        let stores = counted.nodes.iter().filter(|&&value| matches!(graph.nodes[value].op, Op::Store(_)));
        let stores: Vec<Value> = stores.copied().collect();
        let mut carried = (0..counted.params.len()).filter(|&index| counted.params[index].step.is_none());
        if stores.is_empty() {
            self.plan.reductions = carried.map(|index| self.reduction(index)).collect::<Option<_>>()?;
        } else if carried.next().is_none() {
            self.plan.store = Some(self.store(&stores)?);
        } else {
            return None;
        }
        // Any other load could trap.
        let loads = counted.nodes.iter().filter(|&&value| matches!(graph.nodes[value].op, Op::Load(_)));
        (loads.count() == self.covered_loads.len()).then_some(self.plan)
    }

    /// The stream in which an access is the group's element at `position`.
    fn stream(&self, access: Value, position: u32) -> Option<Stream> {
        let node = &self.graph.nodes[access];
        let (Op::Load(place) | Op::Store(place)) = node.op else { return None };
        let bytes = u32::from(place.access.bytes);
        let mut address = self.counted.affine(self.graph, node.args[0])?;
        address.constant = address.constant.wrapping_add(u32::try_from(place.offset).ok()?);
        if address.step != 0 {
            let span = (self.plan.group * bytes) as i32;
            (address.step == if self.plan.is_descending { -span } else { span }).then_some(())?;
            address.constant = address.constant.wrapping_sub(position * bytes);
        }
        let stream = Stream { address, access: place.access, max_offset: place.offset, position: node.position };
        (bytes <= self.plan.lane_bytes).then_some(stream)
    }

    fn store(&mut self, stores: &[Value]) -> Option<(Stream, usize)> {
        let located = stores.iter().map(|&store| Some((self.stream(store, 0)?.address.constant, store)));
        let mut located: Vec<_> = located.collect::<Option<_>>()?;
        let first = located[0].0;
        located.sort_by_key(|&(constant, _)| constant.wrapping_sub(first) as i32);
        let mut stream = self.stream(located[0].1, 0)?;
        let stored = self.lanes(self.graph.nodes[located[0].1].args[1], 0)?;
        for (&(_, store), position) in located.iter().zip(0..).skip(1) {
            let other = self.stream(store, position)?;
            let is_alike = other.address == stream.address && other.access == stream.access;
            (is_alike && self.lanes(self.graph.nodes[store].args[1], position)? == stored).then_some(())?;
            stream.max_offset = stream.max_offset.max(other.max_offset);
        }
        (stores.len() == self.plan.group as usize && stream.address.step != 0).then_some((stream, stored))
    }

    fn reduction(&mut self, param: usize) -> Option<Reduction> {
        use BinaryOp::*;
        let carried = &self.counted.params[param];
        let Op::Binary(op) = self.graph.nodes[carried.next].op else { return None };
        let is_associative = matches!(op, I32Add | I64Add | I32And | I64And | I32Or | I64Or | I32Xor | I64Xor);
        (is_associative && op.input().bytes() == self.plan.lane_bytes).then_some(())?;
        let mut terms = Vec::new();
        let mut sum = carried.next;
        while sum != carried.value {
            let node = &self.graph.nodes[sum];
            (node.op == Op::Binary(op) && !self.counted.is_invariant(sum)).then_some(())?;
            let earlier = usize::from(!self.leads_to(node.args[0], carried.value, op));
            terms.push(node.args[1 - earlier]);
            sum = node.args[earlier];
        }
        // The terms were found last first.
        let group = self.plan.group;
        terms.len().is_multiple_of(group as usize).then_some(())?;
        let mut common = None;
        for (chunk, index) in terms.chunks(terms.len() / group as usize).zip(0..) {
            let position = if self.plan.is_descending { index } else { group - 1 - index };
            let vectors: Vec<_> = chunk.iter().map(|&term| self.lanes(term, position)).collect::<Option<_>>()?;
            (*common.get_or_insert_with(|| vectors.clone()) == vectors).then_some(())?;
        }
        Some(Reduction { param, op, vector_op: vector_binary(op, self.plan.lane_bytes)?, terms: common? })
    }

    /// Whether `value` is `param`, or a sum that has it as a term.
    fn leads_to(&self, value: Value, param: Value, op: BinaryOp) -> bool {
        let mut sums = FxHashSet::from_iter([param]);
        for &sum in &self.counted.nodes {
            let node = &self.graph.nodes[sum];
            if node.op == Op::Binary(op) && node.args.iter().any(|arg| sums.contains(arg)) {
                sums.insert(sum);
            }
        }
        sums.contains(&value)
    }

    /// The vector that holds `value` in the lane of the group's element at `position`.
    fn lanes(&mut self, value: Value, position: u32) -> Option<usize> {
        if let Some(&known) = self.known.get(&(value, position)) {
            return Some(known);
        }
        let lane_bytes = self.plan.lane_bytes;
        let Node { op, ref args, kind, .. } = self.graph.nodes[value];
        let fits = match kind? {
            Kind::I32 => lane_bytes <= 4,
            kind @ (Kind::I64 | Kind::F32 | Kind::F64) => lane_bytes == kind.bytes(),
            _ => false,
        };
        let vector = match op {
            _ if !fits => return None,
            _ if self.counted.is_invariant(value) => Lanes::Invariant(value),
            Op::Load(_) => self.load(value, position)?,
            Op::Unary(UnaryOp::I32ReinterpretF32 | UnaryOp::F32ReinterpretI32)
            | Op::Unary(UnaryOp::I64ReinterpretF64 | UnaryOp::F64ReinterpretI64) => {
                return self.lanes(args[0], position);
            }
            Op::Unary(op) => Lanes::Unary(vector_unary(op)?, self.lanes(args[0], position)?),
            Op::Binary(op) if op.is_shift() => {
                let count = self.graph.bits(args[1]).filter(|&count| count < u64::from(8 * lane_bytes))?;
                Lanes::Shift(vector_shift(op, lane_bytes)?, self.lanes(args[0], position)?, count)
            }
            Op::Binary(op) => self.binary(vector_binary(op, lane_bytes)?, [args[0], args[1]], position)?,
            Op::Select => {
                let (op, a, b) = self.graph.comparison(args[0]).filter(|it| it.0.input().bytes() == lane_bytes)?;
                let mask = self.binary(vector_comparison(op)?, [a, b], position)?;
                Lanes::Select([self.lanes(args[1], position)?, self.lanes(args[2], position)?, self.intern(mask)])
            }
            _ => return None,
        };
        let index = self.intern(vector);
        self.known.insert((value, position), index);
        Some(index)
    }

    fn binary(&mut self, op: VectorOp, [a, b]: [Value; 2], position: u32) -> Option<Lanes> {
        Some(Lanes::Binary(op, self.lanes(a, position)?, self.lanes(b, position)?))
    }

    fn load(&mut self, load: Value, position: u32) -> Option<Lanes> {
        let stream = self.stream(load, position)?;
        self.covered_loads.insert(load);
        let loads = &mut self.plan.loads;
        let Some(index) = loads.iter().position(|it| it.address == stream.address && it.access == stream.access) else {
            loads.push(stream);
            return Some(Lanes::Load(loads.len() - 1));
        };
        loads[index].max_offset = loads[index].max_offset.max(stream.max_offset);
        Some(Lanes::Load(index))
    }

    fn intern(&mut self, vector: Lanes) -> usize {
        let vectors = &mut self.plan.vectors;
        vectors.iter().position(|&known| known == vector).unwrap_or_else(|| {
            vectors.push(vector);
            vectors.len() - 1
        })
    }
}

fn vector_unary(op: UnaryOp) -> Option<VectorOp> {
    use {UnaryOp::*, VectorOp::*};
    Some(match op {
        F32Abs => F32x4Abs,
        F64Abs => F64x2Abs,
        F32Neg => F32x4Neg,
        F64Neg => F64x2Neg,
        F32Sqrt => F32x4Sqrt,
        F64Sqrt => F64x2Sqrt,
        F32ConvertI32S => F32x4ConvertI32x4S,
        _ => return None,
    })
}

/// In narrow lanes, only those operators whose low bits depend on nothing but the operands' low bits.
fn vector_binary(op: BinaryOp, lane_bytes: u32) -> Option<VectorOp> {
    use {BinaryOp::*, VectorOp::*};
    let by_width = |ops: [VectorOp; 4]| ops[lane_bytes.ilog2() as usize];
    Some(match (op, lane_bytes) {
        (I32And | I64And, _) => V128And,
        (I32Or | I64Or, _) => V128Or,
        (I32Xor | I64Xor, _) => V128Xor,
        (I32Add | I64Add, _) => by_width([I8x16Add, I16x8Add, I32x4Add, I64x2Add]),
        (I32Sub | I64Sub, _) => by_width([I8x16Sub, I16x8Sub, I32x4Sub, I64x2Sub]),
        (I32Mul, 2) => I16x8Mul,
        (I32Mul, 4) => I32x4Mul,
        (F32Add, _) => F32x4Add,
        (F64Add, _) => F64x2Add,
        (F32Sub, _) => F32x4Sub,
        (F64Sub, _) => F64x2Sub,
        (F32Mul, _) => F32x4Mul,
        (F64Mul, _) => F64x2Mul,
        (F32Div, _) => F32x4Div,
        (F64Div, _) => F64x2Div,
        _ => return None,
    })
}

fn vector_shift(op: BinaryOp, lane_bytes: u32) -> Option<VectorOp> {
    use {BinaryOp::*, VectorOp::*};
    Some(match (op, lane_bytes) {
        (I32Shl, 1) => I8x16Shl,
        (I32Shl, 2) => I16x8Shl,
        (I32Shl, 4) => I32x4Shl,
        (I32ShrS, 4) => I32x4ShrS,
        (I32ShrU, 4) => I32x4ShrU,
        (I64Shl, _) => I64x2Shl,
        (I64ShrU, _) => I64x2ShrU,
        _ => return None,
    })
}

fn vector_comparison(op: BinaryOp) -> Option<VectorOp> {
    use {BinaryOp::*, VectorOp::*};
    Some(match op {
        I32Eq => I32x4Eq,
        I32Ne => I32x4Ne,
        I32LtS => I32x4LtS,
        I32LtU => I32x4LtU,
        I32GtS => I32x4GtS,
        I32GtU => I32x4GtU,
        I32LeS => I32x4LeS,
        I32LeU => I32x4LeU,
        I32GeS => I32x4GeS,
        I32GeU => I32x4GeU,
        F32Eq => F32x4Eq,
        F64Eq => F64x2Eq,
        F32Ne => F32x4Ne,
        F64Ne => F64x2Ne,
        F32Lt => F32x4Lt,
        F64Lt => F64x2Lt,
        F32Gt => F32x4Gt,
        F64Gt => F64x2Gt,
        F32Le => F32x4Le,
        F64Le => F64x2Le,
        F32Ge => F32x4Ge,
        F64Ge => F64x2Ge,
        _ => return None,
    })
}
