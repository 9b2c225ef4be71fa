//! The walk that lowers a graph, and the values that it has made so far.

use super::Processor;
use super::side_tables::{Frequency, Names, Origin, to_cranelift};
use super::spill::Spills;
use crate::abi::{TrapCode, UNIT_PREFIX_BYTES};
use crate::artifact::{Artifact, PositionId, Symbol};
use crate::bytecode::ops::UnaryOp;
use crate::graph::{BlockId, Cfg, Graph, Node, Op, Value};
use crate::module::{Kind, Signature};
use crate::request::Request;
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, types};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_entity::{EntitySet, SecondaryMap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

pub(super) const POINTER: ir::Type = types::I64;

/// For state of the runtime's own, which is always there.
pub(super) const TRUSTED: MemFlagsData = MemFlagsData::new().with_notrap();

/// Wasm numbers the lanes of a vector from its lowest byte.
const LANE_ORDER: MemFlagsData = MemFlagsData::new().with_endianness(Endianness::Little);

pub(super) fn trapping(trap: TrapCode) -> MemFlagsData {
    LANE_ORDER.with_trap_code(Some(to_cranelift(trap)))
}

pub(super) fn type_of(kind: Kind) -> ir::Type {
    match kind {
        Kind::I32 | Kind::Gc => types::I32,
        Kind::I64 | Kind::Func => types::I64,
        Kind::F32 => types::F32,
        Kind::F64 => types::F64,
        Kind::V128 => types::I8X16,
    }
}

pub(super) type IrValues = SmallVec<[ir::Value; 8]>;

pub(super) struct Lowering<'a> {
    pub request: &'a Request<'a>,
    pub processor: &'static Processor,
    pub graph: &'a Graph<'a>,
    pub cfg: &'a Cfg,
    pub b: FunctionBuilder<'a>,
    pub artifact: Artifact,
    pub context: ir::Value,
    pub spills: &'a Spills,
    spill_area: ir::StackSlot,
    /// Under Valgrind, where each load that can trap stores its result, so that it is used.
    pub load_sink: Option<ir::StackSlot>,
    /// The offsets and sizes of the spill slots that exits leave to their shared tail.
    pub exit_slots: BTreeSet<(u32, u32)>,
    /// A 32-bit integer may be held zero-extended.
    pub values: SecondaryMap<Value, Option<ir::Value>>,
    pub blocks: SecondaryMap<BlockId, Option<ir::Block>>,
    /// Comparisons that are needed as numbers. Others are emitted only where they are tested, and fuse with that.
    used_as_number: EntitySet<Value>,
    /// Fields of the context that are loaded once, at the entry.
    pub invariants: FxHashMap<i32, ir::Value>,
    /// The values that must be held zero-extended.
    pub wide: EntitySet<Value>,
    /// The results of the last call.
    pub results: IrValues,
    /// Where all exits end, if there is one.
    pub deopt_block: Option<ir::Block>,
    pub names: Names,
    /// Of the instructions being emitted.
    origin: Origin,
    pub functions: FxHashMap<Symbol, ir::FuncRef>,
    pub signatures: FxHashMap<*const Signature, ir::SigRef>,
    /// Whether the code being emitted is out of the way.
    pub is_cold: bool,
}

/// Gives the artifact without its code and the tables that depend on it, and what the numbers in the IR stand for.
pub(super) fn lower(
    (request, processor): (&Request<'_>, &'static Processor),
    graph: &Graph<'_>,
    cfg: &Cfg,
    spills: &Spills,
    function: &mut ir::Function,
    frontend: &mut FunctionBuilderContext,
    config: TargetFrontendConfig,
) -> (Artifact, Names) {
    let signature = request.module.func_signature(request.key.func);
    let params = if request.key.osr.is_some() { &[Kind::I64] } else { &*signature.params };
    function.signature = super::calls::wasm_signature(params, &signature.results);
    // Locations are kept relative to the first one that is set, and the one just before that would read as none.
    function.params.ensure_base_srcloc(ir::SourceLoc::new(0));
    let mut b = FunctionBuilder::new(function, frontend);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let mut this = Lowering {
        request,
        processor,
        graph,
        cfg,
        context: b.block_params(entry)[0],
        spills,
        spill_area: b.create_sized_stack_slot(ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, spills.bytes, 3)),
        load_sink: (request.target.for_valgrind)
            .then(|| b.create_sized_stack_slot(ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, 16, 3))),
        exit_slots: BTreeSet::new(),
        b,
        artifact: Artifact::default(),
        values: SecondaryMap::with_capacity(graph.nodes.len()),
        blocks: SecondaryMap::with_capacity(graph.blocks.len()),
        used_as_number: super::comparisons::numbers(graph, cfg),
        invariants: FxHashMap::default(),
        wide: super::widths::wide_values(graph, cfg),
        results: IrValues::new(),
        deopt_block: None,
        names: Names::default(),
        origin: Origin::default(),
        functions: FxHashMap::default(),
        signatures: FxHashMap::default(),
        is_cold: false,
    };
    this.values[spills.context] = Some(this.context);
    this.receive_arguments(entry, params);
    this.load_invariants();
    this.lower_blocks();
    this.b.seal_all_blocks();
    this.b.finalize(config);
    (this.artifact, this.names)
}

impl Lowering<'_> {
    pub fn define(&mut self, value: Value, mut lowered: ir::Value) {
        if self.wide.contains(value) && self.b.func.dfg.value_type(lowered) == types::I32 {
            lowered = self.b.ins().uextend(types::I64, lowered);
        }
        if self.graph.kind(value) == Kind::Gc {
            self.b.declare_value_needs_stack_map(lowered);
        }
        self.values[value] = Some(lowered);
    }

    /// A vector may have any lane type here, and a 32-bit integer may be zero-extended.
    pub fn untyped(&mut self, value: Value) -> ir::Value {
        let (layout, kind) = (self.request.layout, self.graph.kind(value));
        match self.graph.nodes[value].op {
            Op::Const([low, high]) => match kind {
                Kind::F32 | Kind::F64 if low == 0 || !self.processor.loads_float_constants => self.float_operand(value),
                Kind::F32 | Kind::F64 => self.float_constant(low, type_of(kind)),
                Kind::V128 => self.vector_constant([low, high], types::I8X16),
                _ => self.b.ins().iconst(type_of(kind), low as i64),
            },
            Op::ContextAddress(offset) => self.context_address(offset),
            Op::ContextField(offset) => self.context_field(type_of(kind), offset),
            Op::TypeId(ty) => self.context_field(types::I32, layout.type_id(ty)),
            Op::FuncRef(func) => {
                let Some(position) = self.graph.module.funcs[func].record else { unreachable!("{func} has no record") };
                self.context_address(layout.func_record(position))
            }
            Op::Spilled(variable) => self.reload(variable),
            _ => self.values[value].unwrap_or_else(|| unreachable!("{value} is used before it is defined")),
        }
    }

    /// Loads it, where Cranelift would move it through an integer register.
    pub fn float_constant(&mut self, bits: u64, ty: ir::Type) -> ir::Value {
        let vector = self.vector_constant([bits, 0], if ty == types::F32 { types::F32X4 } else { types::F64X2 });
        self.b.ins().extractlane(vector, 0)
    }

    fn vector_constant(&mut self, halves: [u64; 2], ty: ir::Type) -> ir::Value {
        let constant = self.b.func.dfg.constants.insert(halves.map(u64::to_le_bytes).concat().into());
        self.b.ins().vconst(ty, constant)
    }

    /// For an operand that an instruction can take from memory, as it then does a constant.
    pub fn float_operand(&mut self, value: Value) -> ir::Value {
        match (self.graph.bits(value), self.graph.kind(value)) {
            (Some(bits), Kind::F32) => self.b.ins().f32const(ir::immediates::Ieee32::with_bits(bits as u32)),
            (Some(bits), Kind::F64) => self.b.ins().f64const(ir::immediates::Ieee64::with_bits(bits)),
            _ => self.get(value),
        }
    }

    pub fn get(&mut self, value: Value) -> ir::Value {
        self.get_as(value, type_of(self.graph.kind(value)))
    }

    pub fn get_as(&mut self, value: Value, ty: ir::Type) -> ir::Value {
        let lowered = self.untyped(value);
        if ty == types::I32 && self.b.func.dfg.value_type(lowered) == types::I64 {
            return self.b.ins().ireduce(ty, lowered);
        }
        self.reinterpret(lowered, ty)
    }

    pub fn spill_slot(&mut self, offset: u32) -> ir::Value {
        self.b.ins().stack_addr(POINTER, self.spill_area, offset as i32)
    }

    fn reload(&mut self, variable: Value) -> ir::Value {
        let Some(offset) = self.spills.offsets[variable] else { unreachable!("a variable that is read has a slot") };
        let (slot, ty) = (self.spill_slot(offset), type_of(self.graph.kind(variable)));
        if ty == types::I32 { self.b.ins().uload32(TRUSTED, slot, 0) } else { self.b.ins().load(ty, TRUSTED, slot, 0) }
    }

    /// Cranelift has no move that it keeps, so these are the cheapest instructions that do nothing.
    fn copy(&mut self, value: Value) -> ir::Value {
        let original = self.get(value);
        if self.graph.nodes[value].op.is_floating() {
            return original;
        } else if self.graph.kind(value).bytes() == 8 {
            return self.b.ins().iadd_imm_s(original, 0);
        }
        let opaque = self.b.ins().bitcast(types::I32, LANE_ORDER, original);
        self.b.ins().uextend(types::I64, opaque)
    }

    pub fn get_all(&mut self, values: &[Value]) -> IrValues {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn reinterpret(&mut self, value: ir::Value, ty: ir::Type) -> ir::Value {
        if self.b.func.dfg.value_type(value) == ty { value } else { self.b.ins().bitcast(ty, LANE_ORDER, value) }
    }

    pub fn context_address(&mut self, offset: i32) -> ir::Value {
        if offset == 0 { self.context } else { self.b.ins().iadd_imm_s(self.context, i64::from(offset)) }
    }

    pub fn context_field(&mut self, ty: ir::Type, offset: i32) -> ir::Value {
        self.invariants.get(&offset).copied().unwrap_or_else(|| self.b.ins().load(ty, TRUSTED, self.context, offset))
    }

    pub fn set_position(&mut self, position: Option<PositionId>) {
        self.set_origin(Origin { position, ..self.origin });
    }

    pub fn set_frequency(&mut self, runs: f32, jumps: f32) {
        self.set_origin(Origin { frequency: Frequency { runs, jumps }, ..self.origin });
    }

    /// For an operator whose instructions usually jump, over those for its special cases.
    pub fn jumping(&mut self, emit: impl FnOnce(&mut Self) -> ir::Value) -> ir::Value {
        let origin = self.origin;
        self.set_frequency(origin.frequency.runs, origin.frequency.runs);
        let result = emit(self);
        self.set_origin(origin);
        result
    }

    fn set_origin(&mut self, origin: Origin) {
        self.b.set_srcloc(ir::SourceLoc::new(self.names.origins.len() as u32));
        self.names.origins.push(origin);
        self.origin = origin;
    }

    /// Emits code that is out of the way, in a cold block.
    pub fn rarely(&mut self, block: ir::Block, emit: impl FnOnce(&mut Self)) {
        self.b.switch_to_block(block);
        let was_cold = std::mem::replace(&mut self.is_cold, true);
        let origin = self.origin;
        self.set_frequency(0.0, 0.0);
        emit(self);
        self.is_cold = was_cold;
        self.set_origin(origin);
    }

    /// A block that is as cold as the current one, or colder.
    pub fn new_block(&mut self, is_cold: bool) -> ir::Block {
        let block = self.b.create_block();
        if is_cold || self.is_cold {
            self.b.set_cold_block(block);
        }
        block
    }

    pub fn node(&mut self, value: Value) {
        let Node { op, ref args, kind, position } = self.graph.nodes[value];
        let body = self.graph.bodies.of(value, self.origin.body);
        if position.is_some() || body != self.origin.body {
            self.set_origin(Origin { position: position.or(self.origin.position), body, ..self.origin });
        }
        let result = match op {
            Op::Binary(op) if op.is_comparison() && !self.used_as_number.contains(value) => return,
            Op::Virtual(_) => return,
            Op::UseContext => return self.context = self.get(args[0]),
            Op::Spill(variable) => {
                if let Some(offset) = self.spills.offsets[variable] {
                    let (value, slot) = (self.get(args[0]), self.spill_slot(offset));
                    self.b.ins().store(TRUSTED, value, slot, 0);
                }
                return;
            }
            Op::Reload(variable) => self.reload(variable),
            Op::WatchHeader => {
                let start = self.function(Symbol::Start);
                let start = self.b.ins().func_addr(POINTER, start);
                self.b.ins().load(POINTER, TRUSTED, start, -(UNIT_PREFIX_BYTES as i32))
            }
            Op::CalleeContext(cell) => self.callee_context(args[0], cell),
            Op::RecordIn(offset) => {
                let context = self.get(args[0]);
                self.b.ins().iadd_imm_s(context, i64::from(offset))
            }
            Op::Copy => self.copy(args[0]),
            Op::Unary(UnaryOp::I64ExtendI32U) => self.widen(args[0]),
            Op::Unary(op) => self.unary(op, args[0]),
            Op::Binary(op) => self.binary(op, args[0], args[1]),
            Op::Select => {
                let (condition, a, b) = (self.condition(args[0], false), self.get(args[1]), self.get(args[2]));
                self.b.ins().select(condition, a, b)
            }
            Op::Vector(op, lane) => self.vector(op, lane, args),
            Op::Shuffle(lanes) => {
                let (a, b, mask) =
                    (self.get(args[0]), self.get(args[1]), self.b.func.dfg.immediates.push(lanes[..].into()));
                self.b.ins().shuffle(a, b, mask)
            }
            Op::Call(target) => return self.call(target, args, None),
            Op::Result(index) => self.results[index as usize],
            Op::Builtin(builtin) => {
                let Some(result) = self.builtin_with_fast_path(builtin, args, kind) else { return };
                result
            }
            Op::Require(trap) => {
                let fails = self.condition(args[0], true);
                self.b.ins().trapnz(fails, to_cranelift(trap));
                return;
            }
            Op::Guard { bet, state, .. } => return self.guard(args[0], bet, state),
            _ => {
                let Some(result) = self.access(op, args, self.wide.contains(value)) else { return };
                result
            }
        };
        self.define(value, result);
    }
}
