//! Checks the invariants that the builder and each pass must keep, and that those after them rely on.
//!
//! A pass that breaks one may still give code that Cranelift accepts: a frame state with a value that is not yet
//! defined, say, fails only in the deopt that restores it. This names the fault where it is made.

use super::{BlockId, Cfg, Graph, Node, Op, StateId, Terminator, Value};
use crate::module::Kind;
use crate::request::CompileError;
use cranelift_entity::SecondaryMap;

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// A place in a block: zero for its parameters, then one for each node, then its terminator.
#[derive(Clone, Copy)]
struct Point {
    block: BlockId,
    index: usize,
}

struct Verifier<'a> {
    graph: &'a Graph<'a>,
    cfg: Cfg,
    definitions: SecondaryMap<Value, Option<Point>>,
}

/// Fails if the reachable part of the graph is invalid, and blames the `stage` that has just run. `context` is the
/// parameter that the spiller adds, which no block lists.
pub fn verify(graph: &Graph<'_>, stage: &str, context: Option<Value>) -> Result<(), CompileError> {
    find_fault(graph, context)
        .map_err(|fault| CompileError::Internal(format!("the graph is invalid after {stage}: {fault}")))
}

fn find_fault(graph: &Graph<'_>, context: Option<Value>) -> Verdict {
    let mut verifier = Verifier { graph, cfg: Cfg::new(graph), definitions: SecondaryMap::new() };
    if let Some(context) = context {
        verifier.definitions[context] = Some(Point { block: Graph::ENTRY, index: 0 });
    }
    verifier.find_definitions()?;
    verifier.cfg.order.iter().try_for_each(|&block| verifier.block(block).map_err(|fault| format!("{block}: {fault}")))
}

/// References are compared and tested as the integers that they are.
fn as_number(kind: Kind) -> Kind {
    match kind {
        Kind::Gc => Kind::I32,
        Kind::Func => Kind::I64,
        number => number,
    }
}

impl Verifier<'_> {
    fn find_definitions(&mut self) -> Verdict {
        for &block in &self.cfg.order {
            let params = self.graph.blocks[block].params.iter().map(|&param| (param, 0));
            for (value, index) in params.chain(self.graph.blocks[block].nodes.iter().copied().zip(1..)) {
                let op = self.graph.nodes[value].op;
                require!((op == Op::Param) == (index == 0), "{block} has {value}, a {op:?}, in the wrong place");
                require!(!op.is_floating() && !matches!(op, Op::Alias(_)), "{block} holds {value}, a {op:?}");
                require!(self.definitions[value].replace(Point { block, index }).is_none(), "{value} is defined twice");
            }
        }
        Ok(())
    }

    fn block(&self, id: BlockId) -> Verdict {
        let block = &self.graph.blocks[id];
        require!((0.0..=f32::INFINITY).contains(&block.frequency), "its frequency is {}", block.frequency);
        for (&value, index) in block.nodes.iter().zip(1..) {
            self.node(&self.graph.nodes[value], Point { block: id, index })
                .map_err(|fault| format!("{value}: {fault}"))?;
        }
        self.terminator(&block.end, Point { block: id, index: block.nodes.len() + 1 })?;
        self.predecessors(id)
    }

    /// Loops are reducible, and are entered from one block, into which code can be hoisted.
    fn predecessors(&self, block: BlockId) -> Verdict {
        let all = self.cfg.predecessors(block);
        let forward = all.iter().take_while(|&&from| !self.cfg.is_back_edge(from, block)).count();
        require!(forward == all.len() || forward == 1, "a loop has {forward} entries");
        require!(all[forward..].iter().all(|&from| self.cfg.dominates(block, from)), "a loop is entered in its middle");
        Ok(())
    }

    /// Gives the kind of a value that is defined on every way to `user`.
    fn operand(&self, value: Value, user: Point) -> Result<Option<Kind>, String> {
        let value = self.graph.resolve(value);
        let Node { op, kind, .. } = self.graph.nodes[value];
        let is_defined = |definition: Point| {
            if definition.block == user.block {
                definition.index < user.index
            } else {
                self.cfg.dominates(definition.block, user.block)
            }
        };
        let needs_no_definition = op.is_floating() || matches!(op, Op::Spilled(_));
        require!(needs_no_definition || self.definitions[value].is_some_and(is_defined), "{value} may be undefined");
        Ok(kind)
    }

    /// As [`Self::operand`], for a value that machine code must really have.
    fn computed(&self, value: Value, user: Point) -> Result<Kind, String> {
        let is_virtual = matches!(self.graph.nodes[self.graph.resolve(value)].op, Op::Virtual(_));
        require!(!is_virtual, "{value} exists only in exits");
        self.operand(value, user)?.ok_or_else(|| format!("{value} has no result"))
    }

    fn numbers(&self, values: &[Value], expected: &[Kind], user: Point) -> Verdict {
        require!(values.len() == expected.len(), "{} operands stand for {}", values.len(), expected.len());
        for (&value, &expected) in values.iter().zip(expected) {
            let kind = self.computed(value, user)?;
            require!(as_number(kind) == as_number(expected), "{value} is {kind:?}, not {expected:?}");
        }
        Ok(())
    }

    /// As [`Self::numbers`], where the collector would lose a reference that passed for an integer, or follow an integer.
    fn passed(&self, values: &[Value], expected: &[Kind], user: Point) -> Verdict {
        self.numbers(values, expected, user)?;
        for (value, &expected) in values.iter().map(|&value| self.graph.resolve(value)).zip(expected) {
            let is_constant = self.graph.bits(value).is_some();
            let agrees = (self.graph.kind(value) == Kind::Gc) == (expected == Kind::Gc);
            require!(agrees || is_constant, "{value} is {:?}, not {expected:?}", self.graph.kind(value));
        }
        Ok(())
    }

    fn state(&self, state: StateId, user: Point) -> Verdict {
        for value in self.graph.saved_values(state) {
            require!(self.operand(value, user)?.is_some(), "a frame state holds {value}, which has no result");
        }
        Ok(())
    }

    fn node(&self, &Node { op, ref args, kind, .. }: &Node, at: Point) -> Verdict {
        match op {
            Op::Unary(op) => self.numbers(args, &[op.input()], at),
            Op::Binary(op) => self.numbers(args, &[op.input(); 2], at),
            Op::Vector(op, _) => self.numbers(args, op.inputs(), at),
            Op::Shuffle(_) => self.numbers(args, &[Kind::V128; 2], at),
            Op::Select => {
                let kind = kind.ok_or("a select has no result")?;
                self.passed(args, &[Kind::I32, kind, kind], at)
            }
            Op::Require(_) => self.numbers(args, &[Kind::I32], at),
            Op::Guard { state, .. } => self.numbers(args, &[Kind::I32], at).and_then(|()| self.state(state, at)),
            Op::Call(target) => self.call(target, args, at),
            Op::Result(index) => {
                let call = self.graph.resolve(*args.first().ok_or("a result has no call")?);
                let Op::Call(target) = self.graph.nodes[call].op else { return Err(format!("{call} is no call")) };
                let expected = target.signature(self.graph).results.get(index as usize).copied();
                require!(kind == expected, "it is {kind:?}, and its call gives {expected:?}");
                self.operand(call, at).map(drop)
            }
            Op::Virtual(_) => args.iter().try_for_each(|&field| self.operand(field, at).map(drop)),
            _ => args.iter().try_for_each(|&arg| self.computed(arg, at).map(drop)),
        }
    }

    fn call(&self, target: super::CallTarget, args: &[Value], at: Point) -> Verdict {
        if let super::CallTarget::Resume(_) = target {
            return self.numbers(args, &[Kind::I64], at);
        }
        let addresses = target.addresses();
        let (callee, args) = args.split_at_checked(addresses).ok_or("a call has no callee")?;
        self.numbers(callee, &[Kind::Func; 2][..addresses], at)?;
        self.passed(args, &target.signature(self.graph).params, at)
    }

    fn terminator(&self, end: &Terminator, at: Point) -> Verdict {
        let blocks = &self.graph.blocks;
        if !matches!(end, Terminator::Jump(..)) {
            for &next in end.successors() {
                require!(self.cfg.predecessors(next).len() == 1, "it shares {next} with another branch");
                require!(blocks[next].params.is_empty(), "it has no arguments for {next}");
            }
        }
        match end {
            Terminator::Jump(next, args) => {
                let params: Vec<_> = blocks[*next].params.iter().map(|&param| self.graph.kind(param)).collect();
                self.passed(args, &params, at)
            }
            Terminator::Branch(condition, _) => self.numbers(&[*condition], &[Kind::I32], at),
            Terminator::Switch { index, targets, cases } => {
                require!(!cases.is_empty(), "a switch has no default");
                require!(cases.iter().all(|&case| (case as usize) < targets.len()), "a case has no target");
                self.numbers(&[*index], &[Kind::I32], at)
            }
            Terminator::Invoke(_) => {
                let last = blocks[at.block].nodes.last().map(|&value| self.graph.nodes[value].op);
                require!(matches!(last, Some(Op::Call(_))), "an invoke follows {last:?}");
                Ok(())
            }
            Terminator::Return(values) => values.iter().try_for_each(|&value| self.computed(value, at).map(drop)),
            Terminator::TailCall(target, args) => self.call(*target, args, at),
            Terminator::Exit(_, state) => self.state(*state, at),
            Terminator::Trap(..) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytecode::ops::BinaryOp;
    use crate::bytecode::{Pc, Slot};
    use crate::deopt::{Bet, ExitReason};
    use crate::graph::FrameState;
    use crate::module::{FuncId, FuncIndex, ModuleId, ModuleInfo};

    /// The entry branches to two arms. Each passes a sum to the join, which returns it.
    struct Diamond<'a> {
        graph: Graph<'a>,
        arms: [BlockId; 2],
        sums: [Value; 2],
        join: BlockId,
    }

    fn fault_after(change: impl FnOnce(&mut Diamond<'_>)) -> String {
        let module = ModuleInfo::default();
        let mut graph = Graph::new(&module);
        let [entry, left, right, join] = [(); 4].map(|()| graph.new_block(1.0));
        let input = graph.new_param(entry, Kind::I32);
        graph.blocks[entry].end = Terminator::Branch(input, [left, right]);
        let sums = [left, right].map(|arm| {
            let sum = graph.binary_with(arm, BinaryOp::I32Add, input, 5);
            graph.blocks[arm].end = Terminator::Jump(join, [sum][..].into());
            sum
        });
        let output = graph.new_param(join, Kind::I32);
        graph.blocks[join].end = Terminator::Return([output][..].into());
        let mut diamond = Diamond { graph, arms: [left, right], sums, join };
        change(&mut diamond);
        find_fault(&diamond.graph, None).err().unwrap_or_default()
    }

    #[test]
    fn each_broken_invariant_is_named() {
        type Change = fn(&mut Diamond<'_>);
        let changes: [(&str, Change); 8] = [
            ("may be undefined", |it| it.graph.blocks[it.join].end.args_mut()[0] = it.sums[0]),
            ("may be undefined", |it| {
                let func = FuncIndex::from_u32(0);
                let pc = Pc::from_u32(0);
                let values = vec![(Slot::from_u32(0), it.sums[1])];
                let state = it.graph.states.push(FrameState {
                    func: FuncId::own(func),
                    pc,
                    segment: None,
                    values,
                    caller: None,
                });
                it.graph.blocks[it.join].end =
                    Terminator::Exit(Bet { reason: ExitReason::Stress, module: ModuleId::OWN, func, site: pc }, state);
            }),
            ("defined twice", |it| it.graph.blocks[it.join].nodes.push(it.sums[0])),
            ("is I32, not I64", |it| it.graph.nodes[it.sums[0]].op = Op::Binary(BinaryOp::I64Add)),
            ("is Gc, not I32", |it| it.graph.nodes[it.sums[0]].kind = Some(Kind::Gc)),
            ("1 operands stand for 2", |it| _ = it.graph.new_param(it.join, Kind::I32)),
            ("with another branch", |it| {
                it.graph.blocks[it.join].end = Terminator::Jump(it.arms[0], Default::default())
            }),
            ("an invoke follows", |it| {
                let targets = [(); 2].map(|()| it.graph.new_block(1.0));
                it.graph.blocks[it.join].end = Terminator::Invoke(targets);
            }),
        ];
        assert_eq!(fault_after(|_| {}), "");
        for (expected, change) in changes {
            let fault = fault_after(change);
            assert!(fault.contains(expected), "{expected}: {fault}");
        }
    }
}
