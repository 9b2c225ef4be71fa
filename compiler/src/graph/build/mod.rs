//! Builds the graph from bytecode and profiles. Bets, inlining, unrolling and the entry into a loop all happen here,
//! where the interpreter's state is at hand.
//!
//! Bytecode is visited in order, with the graph's value for each slot. A forward jump waits at its label until the
//! visit gets there.

mod baseline;
mod bets;
mod branches;
mod bulk;
mod calls;
mod dispatch;
mod foreign;
mod gate;
mod imports;
mod joins;
mod loops;
mod metering;
mod objects;
mod region;
mod state;
mod trips;
mod watch;

use super::*;
use crate::abi::{Builtin, TrapCode};
use crate::artifact::WatchedSite;
use crate::bytecode::ops::BinaryOp;
use crate::bytecode::*;
use crate::deopt::ExitReason;
use crate::inline::{BodyId, Plan, ProfiledFunction, ProfiledFunctions};
use crate::limits::*;
use crate::module::GlobalIndex;
use crate::region::{DispatchLoop, Recording};
use crate::request::{CompileError, Request};
use cranelift_entity::SecondaryMap;
use joins::Edge;
use loops::OpenLoop;
use metering::{Fuel, Reserve};
use region::{Contents, Header, ScopeVisit};
use std::rc::Rc;
use watch::WatchedScope;

type Built<T = ()> = Result<T, CompileError>;

/// The visit of one function's body: the unit's own, or one that is inlined.
struct Body<'r> {
    function: Rc<ProfiledFunction<'r>>,
    id: BodyId,
    /// That of the function's instance, if it is a foreign one.
    context: Option<Value>,
    pc: Pc,
    /// Dead slots hold anything.
    slots: Vec<Value>,
    waiting: FxHashMap<Label, Vec<Edge>>,
    loops: Vec<OpenLoop>,
    returns: Vec<Edge>,
    /// Turns the function's counts into frequencies.
    scale: f32,
    caller: Caller,
    watched_scope: Option<WatchedScope>,
    /// The dispatch loop at which the unit was entered, once its header has been built.
    anchor: Option<(Label, Header)>,
    /// Only in a region.
    scope: Option<ScopeVisit<'r>>,
}

/// What an inlined body owes to the calls that it is nested in. A tail call passes its own on.
#[derive(Clone, Copy, Default)]
struct Caller {
    state: Option<StateId>,
    position: Option<PositionId>,
    /// The nearest handler, and the depth of its body.
    handler: Option<(usize, Handler)>,
}

struct Builder<'a, 'r> {
    request: &'a Request<'r>,
    /// That of the current body.
    module: &'r ModuleInfo,
    functions: &'a mut ProfiledFunctions<'r>,
    plan: &'a Plan,
    /// The loop that gets a gate.
    dispatch_loop: Option<&'a DispatchLoop>,
    /// In a region: what is known at the end of each block, so far.
    contents: SecondaryMap<BlockId, Contents>,
    heap_start: u32,
    /// The imported globals whose values a guard at the entry has checked.
    imported_constants: Vec<(GlobalIndex, u64)>,
    has_foreign_bodies: bool,
    graph: Graph<'r>,
    body: Body<'r>,
    outer_bodies: Vec<Body<'r>>,
    /// None while the code cannot be reached.
    block: Option<BlockId>,
    /// The store's fuel, if it is metered.
    fuel: Option<Fuel>,
    reserve: Reserve,
    /// The address of the store's cells.
    cells: Value,
    /// Whether a real call may lie between the last poll that dominates this point and here.
    may_have_called: bool,
    /// The position of each watched site's cell.
    watched: FxHashMap<WatchedSite, usize>,
    /// The block that has a poll after its last real call.
    polled_block: Option<BlockId>,
    steps: usize,
}

/// Gives the graph and the sites that it watches.
pub fn build<'r>(
    request: &Request<'r>,
    functions: &mut ProfiledFunctions<'r>,
    plan: &Plan,
    dispatch_loop: Option<&DispatchLoop>,
) -> Built<(Graph<'r>, Vec<WatchedSite>)> {
    let module = request.module;
    let function = functions.root();
    let mut graph = Graph::new(module);
    let block = Some(graph.new_block(request.region.map_or(function.calls(), |region| region.entry_runs())));
    let body = Body::new(&mut graph, function, None, 1.0, Caller::default());
    let reserve = Reserve::new(&mut graph);
    let cells = graph.constant(0, Kind::I64);
    let mut builder = Builder {
        request,
        module,
        functions,
        plan,
        dispatch_loop,
        contents: SecondaryMap::new(),
        heap_start: request.region.map_or(0, |_| region::heap_start(request)),
        imported_constants: Vec::new(),
        has_foreign_bodies: plan.decisions.iter().any(|it| it.refusal.is_none() && it.callee.is_foreign()),
        graph,
        body,
        outer_bodies: Vec::new(),
        block,
        fuel: None,
        reserve,
        cells,
        may_have_called: false,
        watched: FxHashMap::default(),
        polled_block: None,
        steps: 0,
    };
    builder.find_cells();
    builder.reload_fuel();
    match request.key.osr {
        Some(id) if request.region.is_some() => {
            builder.read_frame(id)?;
            builder.bet_on_imports(builder.after_header(id))?;
        }
        Some(id) => builder.enter_at_loop(id)?,
        None => {
            for (slot, kind) in Slot::from_u32(0).sequence(&module.func_signature(request.key.func).params) {
                let param = builder.graph.new_param(Graph::ENTRY, kind);
                builder.set(slot, param);
            }
        }
    }
    match request.region {
        Some(region) => builder.visit_scope(region, Recording::ROOT)?,
        None => builder.visit_body()?,
    }
    for Edge { block, values, fuel } in std::mem::take(&mut builder.body.returns) {
        (builder.block, builder.fuel) = (Some(block), fuel);
        builder.store_fuel();
        builder.end(Terminator::Return(values));
    }
    builder.reserve.settle(&mut builder.graph);
    builder.graph.bodies.close(builder.graph.nodes.next_key());
    let mut watched: Vec<_> = builder.watched.into_iter().collect();
    watched.sort_unstable_by_key(|&(_, position)| position);
    Ok((builder.graph, watched.into_iter().map(|(site, _)| site).collect()))
}

impl<'r> Body<'r> {
    fn new(graph: &mut Graph<'_>, function: Rc<ProfiledFunction<'r>>, id: BodyId, scale: f32, caller: Caller) -> Self {
        let slots = vec![graph.constant(0, Kind::I32); function.code.frame_slots as usize];
        let (waiting, loops, returns) = Default::default();
        Self {
            function,
            id,
            context: None,
            pc: Pc::from_u32(0),
            slots,
            waiting,
            loops,
            returns,
            scale,
            caller,
            watched_scope: None,
            anchor: None,
            scope: None,
        }
    }
}

impl<'r> Builder<'_, 'r> {
    fn visit_body(&mut self) -> Built {
        let code = self.code();
        while let Some(instr) = code.instrs.get(self.body.pc.as_u32() as usize) {
            self.steps += 1;
            if self.steps > MAX_BUILD_STEPS || self.graph.blocks.len() > MAX_BLOCKS {
                return Err(CompileError::OverBudget("the function is too large"));
            }
            match *instr {
                Instr::Label(label) => self.arrive_at(label)?,
                Instr::LoopEnd(id) if self.leave_loop(id)? => continue,
                _ if self.block.is_none() => {}
                _ if self.is_foreign() && self.body.function.needs_own_context(instr, self.request.settings) => {
                    self.exit_here(ExitReason::UnseenBranch)?;
                }
                _ => self.instr(instr)?,
            }
            self.body.pc = self.body.pc.next();
        }
        Ok(())
    }

    fn instr(&mut self, instr: &Instr) -> Built {
        match *instr {
            Instr::Label(_) | Instr::LoopEnd(_) => {}
            Instr::Enter => {
                let code = self.code();
                for &(slot, kind) in code.locals.iter().filter(|(slot, _)| slot.as_u32() >= code.param_slots) {
                    let zero = self.graph.constant(0, kind);
                    self.set(slot, zero);
                }
                self.count_call()?;
                self.stress_guard(self.body.pc.next())?;
                if self.outer_bodies.is_empty() && self.request.bets.values {
                    self.graph.blocks[Graph::ENTRY].entry_state = self.frame_state(self.body.pc.next())?;
                    self.bet_on_imports(self.body.pc.next())?;
                }
            }
            Instr::Loop(id) => {
                self.count_iteration(id)?;
                self.meter_loop(id)?;
                if let Some(dispatch) = self.dispatch_loop.filter(|_| self.is_gated(id) && self.block.is_some()) {
                    self.pass_gate(dispatch)?;
                }
                self.stress_guard(self.body.pc.next())?;
            }
            Instr::Landing => self.landing()?,
            Instr::Observe { .. } => self.bet_on_value(self.body.pc, self.body.pc)?,
            Instr::Fuel(cost) => self.charge(cost)?,
            Instr::FuelPerUnit { count, kind, per_unit } => self.charge_per_unit(count, kind, per_unit)?,
            Instr::Poll { site, .. } => self.poll(site)?,

            Instr::Jump(target) => self.jump(target)?,
            Instr::Branch { condition, target, likely } => self.branch(condition, target, likely)?,
            Instr::Switch { index, targets } => self.switch(index, targets.of(&self.code().switch_targets))?,
            Instr::Return(values) => {
                let values = self.operands(values);
                let edge = self.take_edge(values);
                self.body.returns.extend(edge);
            }
            Instr::Call { dst, call, .. } => self.call(dst, &self.code().calls[call])?,
            Instr::Throw(exception) => self.throw(exception)?,
            Instr::Trap(trap) => self.trap(trap),
            Instr::Require { value, kind, trap } => {
                let value = self.get(value, kind);
                let is_set = self.is_not_zero(value);
                self.require(is_set, trap);
            }

            Instr::Copy { dst, src, kind } => {
                let value = self.get(src, kind);
                self.set(dst, value);
            }
            Instr::Select { dst, kind, condition, a, b } => {
                let args = [self.get(condition, Kind::I32), self.get(a, kind), self.get(b, kind)];
                self.define(dst, Op::Select, &args, kind);
            }
            Instr::Unary { dst, op, a } => {
                let a = self.get(a, op.input());
                self.define(dst, Op::Unary(op), &[a], op.output());
            }
            Instr::Binary { dst, op, a, b } => {
                let args = [self.get(a, op.input()), self.get(b, op.input())];
                self.define(dst, Op::Binary(op), &args, op.output());
            }
            Instr::VectorConst { dst, bytes } => {
                let value = self.graph.vector_constant(u128::from_le_bytes(bytes));
                self.set(dst, value);
            }
            Instr::Vector { dst, op, lane, args } => {
                let args = args.map(|slot| self.slot(slot));
                self.define(dst, Op::Vector(op, lane), &args[..op.inputs().len()], op.output());
            }
            Instr::Shuffle { dst, a, b, lanes } => {
                self.define(dst, Op::Shuffle(lanes), &[self.slot(a), self.slot(b)], Kind::V128)
            }

            Instr::Builtin { dst, result, builtin, args, .. } => self.builtin(dst, result, builtin, args)?,
            _ => self.state_access(instr)?,
        }
        Ok(())
    }

    fn code(&self) -> &'r Bytecode {
        self.body.function.code
    }

    fn slot(&self, slot: Slot) -> Value {
        self.body.slots[slot.as_u32() as usize]
    }

    fn set(&mut self, slot: Slot, value: Value) {
        self.body.slots[slot.as_u32() as usize] = value;
    }

    fn get(&mut self, operand: Operand, kind: Kind) -> Value {
        match operand {
            Operand::Slot(slot) | Operand::Last(slot) => self.slot(slot),
            Operand::Const(bits) => self.graph.constant(bits, kind),
        }
    }

    fn operands(&mut self, span: Span) -> Values {
        self.code().operands(span).iter().map(|&(operand, kind)| self.get(operand, kind)).collect()
    }

    /// Where nodes go. Once a check has been found to always fail, the rest of its instruction goes nowhere.
    fn current(&mut self) -> BlockId {
        self.block.unwrap_or_else(|| self.graph.new_block(0.0))
    }

    fn position(&mut self) -> Option<PositionId> {
        let Body { function, pc, caller, .. } = &self.body;
        Some(self.graph.positions.push(Position {
            module: function.id.module,
            func: function.id.func,
            offset: function.code.offsets[*pc],
            caller: caller.position,
        }))
    }

    fn node(&mut self, op: Op, args: &[Value], kind: Option<Kind>) -> Value {
        let (block, position) = (self.current(), if op.can_trap() { self.position() } else { None });
        self.doubt_contents(block, op.writes());
        self.graph.append(block, Node { position, ..Node::new(op, args, kind) })
    }

    fn value(&mut self, op: Op, args: &[Value], kind: Kind) -> Value {
        self.node(op, args, Some(kind))
    }

    fn effect(&mut self, op: Op, args: &[Value]) {
        self.node(op, args, None);
    }

    fn define(&mut self, dst: Slot, op: Op, args: &[Value], kind: Kind) {
        let value = self.value(op, args, kind);
        self.set(dst, value);
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), &[a, b], op.output())
    }

    fn binary_with(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.graph.constant(bits, op.input());
        self.binary(op, a, b)
    }

    fn is_not_zero(&mut self, value: Value) -> Value {
        self.binary_with(if self.graph.kind(value).bytes() == 4 { BinaryOp::I32Ne } else { BinaryOp::I64Ne }, value, 0)
    }

    fn end(&mut self, terminator: Terminator) {
        if let Some(block) = self.block.take() {
            self.graph.blocks[block].end = terminator;
        }
    }

    fn trap(&mut self, trap: TrapCode) {
        let position = self.position();
        self.store_fuel();
        self.end(Terminator::Trap(trap, position));
    }

    fn require(&mut self, condition: Value, trap: TrapCode) {
        match self.graph.bits(condition) {
            Some(0) => self.trap(trap),
            Some(_) => {}
            None => self.effect(Op::Require(trap), &[condition]),
        }
    }

    fn frequency(&self) -> f32 {
        self.block.map_or(0.0, |block| self.graph.blocks[block].frequency)
    }

    fn may_grow(&self) -> bool {
        self.request.may_grow && self.graph.nodes.len() < MAX_GROWN_NODES + 2 * self.root_size()
    }

    fn root_size(&self) -> usize {
        self.outer_bodies.first().unwrap_or(&self.body).function.code.instrs.len()
    }
}
