//! Walks each block with the set of variables that are in registers, and adds the stores and reloads that it needs.
//!
//! A live variable that is not held is in its slot.

use super::RegisterCounts;
use super::edges::Expectation;
use super::ranges::Point;
use super::schedule::{Schedule, frequency, is_call};
use super::variables::Variables;
use crate::abi::results_overflow;
use crate::graph::{
    BlockId, CallTarget, Cfg, FrameState, Graph, LoopIndex, Node, Op, StateId, Terminator, Value, Values,
};
use crate::limits::RARE_CALL_FREQUENCY;
use crate::module::Kind;
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Integer,
    Vector,
}

impl Class {
    pub fn of(kind: Kind) -> Self {
        if kind.is_float_or_vector() { Self::Vector } else { Self::Integer }
    }

    pub fn registers(self, counts: RegisterCounts) -> usize {
        match self {
            Self::Integer => counts.integer,
            Self::Vector => counts.vector,
        }
    }
}

/// A variable in a register.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub variable: Value,
    pub value: Value,
    pub class: Class,
    /// Whether its slot has the value too.
    pub is_saved: bool,
    /// The point of its last use, if that is in the current block; else a later one.
    pub until: Point,
}

pub(super) type Holding = SmallVec<[Held; 16]>;

pub(super) struct Rewriter<'a, 'g> {
    pub graph: &'a mut Graph<'g>,
    pub cfg: &'a Cfg,
    pub schedule: &'a Schedule,
    pub variables: &'a Variables,
    pub registers: RegisterCounts,
    pub block: BlockId,
    pub point: Point,
    pub held: Holding,
    /// What is held at the end of each block whose successors have yet to be entered.
    pub held_at_end: SecondaryMap<BlockId, Vec<Held>>,
    pub loop_entries: SecondaryMap<LoopIndex, Expectation>,
    /// The most variables of each class that are live at once in each loop.
    pub loop_pressure: SecondaryMap<LoopIndex, [usize; 2]>,
    /// The context that lowering has last been told of in this block.
    pub announced: Option<Value>,
    read_back: EntitySet<Value>,
}

/// Returns the variables whose slots are read.
pub(super) fn run(
    graph: &mut Graph<'_>,
    cfg: &Cfg,
    schedule: &Schedule,
    variables: &Variables,
    registers: RegisterCounts,
) -> EntitySet<Value> {
    let mut this = Rewriter {
        loop_pressure: super::edges::loop_pressure(graph, cfg, schedule, variables),
        held_at_end: SecondaryMap::with_capacity(graph.blocks.len()),
        graph,
        cfg,
        schedule,
        registers,
        variables,
        block: Graph::ENTRY,
        point: 0,
        held: Holding::new(),
        loop_entries: SecondaryMap::new(),
        announced: None,
        read_back: EntitySet::new(),
    };
    for &block in &schedule.order {
        let nodes = std::mem::take(&mut this.graph.blocks[block].nodes);
        this.graph.blocks[block].nodes.reserve(nodes.len() + 4);
        if block == Graph::ENTRY {
            this.hold(variables.context, variables.context, false);
            this.graph.blocks[block].params.clone().into_iter().for_each(|param| this.define(param, true));
        } else {
            this.enter(block);
        }
        nodes.into_iter().for_each(|value| this.node(value));
        this.terminator();
    }
    this.read_back
}

impl Rewriter<'_, '_> {
    fn emit(&mut self, op: Op, args: &[Value], kind: Option<Kind>) -> Value {
        let value = self.graph.nodes.push(Node::new(op, args, kind));
        self.graph.blocks[self.block].nodes.push(value);
        value
    }

    pub fn store(&mut self, variable: Value, value: Value) {
        self.emit(Op::Spill(variable), &[value], None);
    }

    pub fn load(&mut self, variable: Value) -> Value {
        self.read_back.insert(variable);
        self.emit(Op::Reload(variable), &[], Some(self.graph.kind(variable)))
    }

    pub fn find(&self, variable: Value) -> Option<Held> {
        self.held.iter().find(|held| held.variable == variable).copied()
    }

    pub fn save(&mut self, index: usize) {
        let Held { variable, value, is_saved, .. } = self.held[index];
        if !is_saved {
            self.store(variable, value);
            self.held[index].is_saved = true;
        }
    }

    fn hold(&mut self, variable: Value, value: Value, is_saved: bool) {
        let (class, until) = (Class::of(self.graph.kind(value)), self.variables.ranges[variable].end_from(self.point));
        self.held.push(Held { variable, value, class, is_saved, until });
    }

    /// Frees a register for the variable, other than those of `operands`.
    fn make_room(&mut self, variable: Value, operands: &[Value]) {
        let (class, variables) = (Class::of(self.graph.kind(variable)), self.variables);
        let is_rival = |held: &Held| held.class == class && held.variable != variables.context;
        if self.held.len() < class.registers(self.registers)
            || self.held.iter().filter(|held| is_rival(held)).count() < class.registers(self.registers)
        {
            return;
        }
        let is_free =
            |held: &Held| is_rival(held) && operands.iter().all(|&it| variables.of(it) != Some(held.variable));
        let candidates = self.held.iter().enumerate().filter(|(_, held)| is_free(held));
        let worths = candidates.map(|(index, held)| (self.worth(held), index));
        if let Some((_, index)) = worths.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))) {
            self.save(index);
            self.held.swap_remove(index);
        }
    }

    /// How soon this block reads it, and failing that, what its register saves in the rest of the innermost loop.
    fn worth(&self, held: &Held) -> (Point, f64) {
        let (reads, block_end) = (self.variables.reads(held.variable), self.schedule.span(self.block).end);
        if let Some(next) = reads.first_from(self.point + 1).filter(|&next| next < block_end && next <= held.until) {
            return (block_end - next, 0.0);
        }
        let region = self.cfg.innermost_loop(self.block).map(|index| self.schedule.loop_span(index));
        let ahead = match region {
            Some(all) if self.variables.ranges[held.variable].contains(all.start) => all,
            region => self.point + 1..region.map_or(self.schedule.end, |region| region.end),
        };
        (0, reads.within(ahead) + if held.is_saved { 0.0 } else { frequency(&self.graph.blocks[self.block]) })
    }

    /// Brings one of `operands` into a register.
    fn read(&mut self, operand: Value, operands: &[Value]) -> Value {
        let Some(variable) = self.variables.of(operand) else { return operand };
        self.find(variable).map(|held| held.value).unwrap_or_else(|| {
            self.make_room(variable, operands);
            let value = self.load(variable);
            self.hold(variable, value, true);
            value
        })
    }

    /// The operand for one use, which leaves the held variables as they are.
    fn fetch(&mut self, operand: Value) -> Value {
        let Some(variable) = self.variables.of(operand) else { return operand };
        self.find(variable).map_or_else(|| self.load(variable), |held| held.value)
    }

    /// Whether an instruction that demands one particular register is to get a copy. The demand would otherwise bind
    /// the whole of a long life.
    fn stands_apart(&self, operand: Value) -> bool {
        let is_long =
            |variable| self.variables.callee_saved.contains(variable) || self.variables.in_loops.contains(variable);
        self.variables.of(operand).is_some_and(is_long) && !self.graph.kind(operand).is_float_or_vector()
    }

    fn copy(&mut self, value: Value) -> Value {
        self.emit(Op::Copy, &[value], Some(self.graph.kind(value)))
    }

    fn fetch_for_fixed_register(&mut self, operand: Value) -> Value {
        let is_held = self.variables.of(operand).and_then(|variable| self.find(variable)).is_some();
        let value = self.fetch(operand);
        if is_held && self.stands_apart(operand) { self.copy(value) } else { value }
    }

    /// A parameter may turn out to be just this argument, and be used where the context is not at hand.
    pub fn fetch_for_parameter(&mut self, operand: Value) -> Value {
        if !self.depend_on_context(&[operand]) {
            return self.fetch(operand);
        }
        self.provide_context();
        self.copy(operand)
    }

    fn define(&mut self, value: Value, is_in_fixed_register: bool) {
        let Some(variable) = self.variables.of(value) else { return };
        self.held.retain(|held| held.variable != variable);
        self.make_room(variable, &[]);
        if self.graph.nodes[value].op != Op::Param {
            self.graph.blocks[self.block].nodes.push(value);
        }
        let value = if is_in_fixed_register && self.stands_apart(value) { self.copy(value) } else { value };
        self.hold(variable, value, false);
    }

    fn provide_context(&mut self) {
        let variable = self.variables.context;
        let context = self.find(variable).map(|held| held.value).unwrap_or_else(|| {
            let value = self.load(variable);
            self.hold(variable, value, true);
            value
        });
        if self.announced.replace(context) != Some(context) {
            self.emit(Op::UseContext, &[context], None);
        }
    }

    fn depend_on_context(&self, operands: &[Value]) -> bool {
        operands.iter().map(|&it| self.graph.nodes[it].op).any(|op| op.is_floating() && !matches!(op, Op::Const(_)))
    }

    fn node(&mut self, value: Value) {
        use Op::*;
        self.point += 1;
        let (op, operands) = (self.graph.nodes[value].op, std::mem::take(&mut self.graph.nodes[value].args));
        let is_arithmetic = matches!(op, Unary(_) | Binary(_) | Select | Vector(..) | Shuffle(_) | Result(_));
        if !is_arithmetic || self.depend_on_context(&operands) {
            self.provide_context();
        }
        let is_division = matches!(op, Binary(op) if op.is_division());
        let mut args: Values = match op {
            _ if is_call(op) => self.call(op, &operands),
            // These go to memory one by one, however many they are.
            New(_) | Builtin(_) => operands.iter().map(|&operand| self.fetch(operand)).collect(),
            _ => operands.iter().map(|&operand| self.read(operand, &operands)).collect(),
        };
        if is_division && self.stands_apart(operands[0]) {
            args[0] = self.copy(args[0]);
        }
        if let Guard { bet, state, may_hoist } = op {
            self.graph.nodes[value].op = Guard { bet, state: self.state_here(state), may_hoist };
        }
        self.graph.nodes[value].args = args;
        let point = self.point;
        self.held.retain(|held| held.until > point);
        match self.variables.of(value) {
            Some(_) => self.define(value, is_division || matches!(op, Result(_))),
            None => self.graph.blocks[self.block].nodes.push(value),
        }
    }

    /// Gives the call's arguments, and keeps only what survives it.
    fn call(&mut self, op: Op, operands: &[Value]) -> Values {
        let (variables, block) = (self.variables, &self.graph.blocks[self.block]);
        let is_invoke =
            matches!(block.end, Terminator::Invoke(_)) && self.point + 2 == self.schedule.span(self.block).end;
        let survives = |held: &Held| !is_invoke && variables.callee_saved.contains(held.variable);
        let header = self.cfg.innermost_loop(self.block).map(|index| &self.graph.blocks[self.cfg.loops[index].header]);
        let is_cold = header.is_some_and(|header| block.frequency <= RARE_CALL_FREQUENCY * header.frequency);
        let addresses = match op {
            Op::MemoryCopy { .. } => 2,
            Op::MemoryFill(_) | Op::Call(CallTarget::Record(_) | CallTarget::OwnRecord(_) | CallTarget::Code(_)) => 1,
            _ => 0,
        };
        let is_argument = |held: &Held| operands.iter().any(|&it| variables.of(it) == Some(held.variable));
        // Arguments that pass through memory leave the argument registers to the loop's variables until the very call.
        for index in (0..self.held.len()).rev() {
            let held = self.held[index];
            let passes_through_memory = (is_cold || held.is_saved) && variables.in_loops.contains(held.variable);
            if survives(&held) || held.until <= self.point && !(passes_through_memory && is_argument(&held)) {
                continue;
            }
            self.save(index);
            if passes_through_memory {
                self.held.swap_remove(index);
            }
        }
        let mut args = Values::from(operands);
        for wanted_held in [true, false] {
            for (index, &operand) in operands.iter().enumerate() {
                if variables.of(operand).and_then(|variable| self.find(variable)).is_some() == wanted_held {
                    args[index] =
                        if index < addresses { self.fetch(operand) } else { self.fetch_for_fixed_register(operand) };
                }
            }
        }
        self.held.retain(|held| survives(held));
        args
    }

    /// A copy of the state that names each value where it is now.
    fn state_here(&mut self, state: StateId) -> StateId {
        let FrameState { func, pc, segment, mut values, caller } = self.graph.states[state].clone();
        for (_, value) in &mut values {
            let Some(variable) = self.variables.of(*value) else { continue };
            let is_needed = |held: &Held| !held.is_saved || !self.read_back.contains(variable);
            *value = self.find(variable).filter(is_needed).map(|held| held.value).unwrap_or_else(|| {
                self.read_back.insert(variable);
                self.graph.floating(Op::Spilled(variable), self.graph.kind(variable))
            });
        }
        let caller = caller.map(|caller| self.state_here(caller));
        self.graph.states.push(FrameState { func, pc, segment, values, caller })
    }

    fn terminator(&mut self) {
        self.point += 1;
        let mut end = std::mem::replace(&mut self.graph.blocks[self.block].end, Terminator::UNREACHABLE);
        let needs_context = match &end {
            Terminator::Jump(..) | Terminator::Invoke(_) | Terminator::Trap(..) => false,
            Terminator::Exit(..) | Terminator::TailCall(..) => true,
            Terminator::Return(values) if results_overflow(&self.kinds(values)) => true,
            other => self.depend_on_context(other.args()),
        };
        if needs_context {
            self.provide_context();
        }
        match &mut end {
            Terminator::Branch(value, _) | Terminator::Switch { index: value, .. } => *value = self.read(*value, &[]),
            Terminator::Return(values) | Terminator::TailCall(_, values) => {
                values.iter_mut().for_each(|value| *value = self.fetch_for_fixed_register(*value));
            }
            Terminator::Exit(_, state) => *state = self.state_here(*state),
            _ => {}
        }
        self.graph.blocks[self.block].end = end;
        self.leave();
    }

    fn kinds(&self, values: &[Value]) -> SmallVec<[Kind; 4]> {
        values.iter().map(|&value| self.graph.kind(value)).collect()
    }
}
