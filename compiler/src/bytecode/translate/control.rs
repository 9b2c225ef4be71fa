//! Blocks, branches and calls.

use super::*;
use crate::abi::TrapCode;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use rustc_hash::FxHashMap;
use wasmparser::{BlockType, BrTable};

#[derive(Debug)]
pub(super) enum Construct {
    Function,
    Block,
    Loop(LoopId),
    /// Until its `else`.
    If {
        otherwise: Label,
    },
    TryTable(Vec<wasmparser::Catch>),
    /// A legacy `try`, until its first `catch`.
    Try,
    /// A legacy `catch`. The exception lies at the bottom of its stack, and other tags are tested at `next`.
    Catch {
        next: Option<Label>,
    },
}

#[derive(Debug)]
pub(super) struct Frame<'a> {
    pub construct: Construct,
    pub params: &'a [Kind],
    pub results: &'a [Kind],
    /// The stack's height below the parameters, and the first slot above that.
    pub height: usize,
    pub base: Slot,
    pub label: Label,
    /// What catches exceptions in the body.
    pub handler: Option<Handler>,
    innermost_loop: Option<LoopId>,
}

/// Stands in [`Bytecode::labels`] for a label that is not bound: nothing jumps there yet, or something does.
const UNUSED: u32 = 0;
const AWAITED: u32 = 1 << 31;

impl<'a> FunctionTranslator<'a> {
    pub(super) fn begin(&mut self) {
        self.emit(Instr::Enter);
        self.meter_entry();
        self.open(Construct::Function, &[], &self.module.func_signature(self.func).results);
    }

    /// In unreachable code, only the operators that end the current block matter.
    pub(super) fn skips(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        match operator {
            Block { .. } | Loop { .. } | If { .. } | Try { .. } | TryTable { .. } => self.dead_depth += 1,
            End | Else | Catch { .. } | CatchAll | Delegate { .. } if self.dead_depth == 0 => return false,
            End | Delegate { .. } => self.dead_depth -= 1,
            _ => {}
        }
        true
    }

    #[inline]
    pub(super) fn control(&mut self, operator: &Operator<'_>) -> Result<bool, BinaryReaderError> {
        use Operator::*;
        match *operator {
            Block { blockty } => self.open_block(Construct::Block, blockty),
            Loop { blockty } => self.open_loop(blockty),
            If { blockty } => self.open_if(blockty),
            Else => self.switch_to_else(),
            End => self.close(),
            Br { relative_depth } => self.jump_out(relative_depth),
            BrIf { relative_depth } => self.branch_if(relative_depth),
            BrTable { ref targets } => self.switch(targets)?,
            Return => self.jump_out(self.frames.len() as u32 - 1),
            Unreachable => self.end_flow(Instr::Trap(TrapCode::UnreachableCodeReached)),
            Call { function_index } | ReturnCall { function_index } => {
                self.call(Callee::Direct(FuncIndex::from_u32(function_index)), matches!(operator, ReturnCall { .. }));
            }
            CallIndirect { type_index, table_index } | ReturnCallIndirect { type_index, table_index } => {
                let (table, ty) = (TableIndex::from_u32(table_index), TypeIndex::from_u32(type_index));
                let index = Operand::Slot(self.pop_slot());
                self.call(Callee::Table { table, ty, index }, matches!(operator, ReturnCallIndirect { .. }));
            }
            CallRef { type_index } | ReturnCallRef { type_index } => {
                let (ty, reference) = (TypeIndex::from_u32(type_index), Operand::Slot(self.pop_slot()));
                self.call(Callee::Reference { ty, reference }, matches!(operator, ReturnCallRef { .. }));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.code.labels.push(Pc::from_u32(UNUSED))
    }

    /// Notes a forward jump to the label.
    pub(super) fn awaited(&mut self, label: Label) -> Label {
        self.meter_jump(label);
        if self.code.labels[label].as_u32() == UNUSED {
            self.code.labels[label] = Pc::from_u32(AWAITED);
        }
        label
    }

    pub(super) fn is_awaited(&self, label: Label) -> bool {
        self.code.labels[label].as_u32() == AWAITED
    }

    /// Places the label here, if anything jumps to it.
    pub(super) fn bind(&mut self, label: Label) {
        if self.is_awaited(label) {
            self.code.labels[label] = self.emit(Instr::Label(label));
            self.meter_label(label);
            self.reachable = true;
        }
    }

    pub(super) fn end_flow(&mut self, instr: Instr) {
        self.emit(instr);
        self.reachable = false;
    }

    pub(super) fn frame(&self, depth: u32) -> &Frame<'a> {
        &self.frames[self.frames.len() - 1 - depth as usize]
    }

    fn open(&mut self, construct: Construct, params: &'a [Kind], results: &'a [Kind]) {
        let height = self.stack.height() - params.len();
        let (base, label) = (self.stack.slot_at(height), self.new_label());
        let (handler, outer_loop) =
            self.frames.last().map_or((None, None), |outer| (outer.handler, outer.innermost_loop));
        let innermost_loop = if let Construct::Loop(id) = construct { Some(id) } else { outer_loop };
        self.stack.reserve(base, slot_count(results));
        self.frames.push(Frame { construct, params, results, height, base, label, handler, innermost_loop });
    }

    /// Paths through the block must agree on where the entries below it are, so none may stand for a local.
    pub(super) fn open_block(&mut self, construct: Construct, ty: BlockType) {
        let (params, results): (&'a [Kind], &'a [Kind]) = match ty {
            BlockType::Empty => (&[], &[]),
            BlockType::Type(ty) => (&[], just(self.module.kind(ty))),
            BlockType::FuncType(index) => {
                let signature = self.module.signature(TypeIndex::from_u32(index));
                (&signature.params, &signature.results)
            }
        };
        self.materialize_aliases(|_| true);
        self.materialize_top(params.len());
        self.open(construct, params, results);
    }

    pub(super) fn open_loop(&mut self, ty: BlockType) {
        let parent = self.frame(0).innermost_loop;
        self.open_block(Construct::Loop(self.code.loops.next_key()), ty);
        let (label, stack) = (self.awaited(self.frame(0).label), self.stack_shape());
        self.bind(label);
        let id = self.code.loops.push(Loop { label, end: self.code.labels[label], parent, stack, repeats: false });
        self.emit(Instr::Loop(id));
        self.poll(PollSite::Header);
    }

    pub(super) fn open_if(&mut self, ty: BlockType) {
        let (condition, otherwise) = (self.pop_condition(), self.new_label());
        self.open_block(Construct::If { otherwise }, ty);
        let likely = self.hint().map(|likely| !likely);
        self.branch(condition.inverted(), otherwise, likely);
    }

    fn switch_to_else(&mut self) {
        self.leave_arm();
        let frame = self.frames.len() - 1;
        if let Construct::If { otherwise } = std::mem::replace(&mut self.frames[frame].construct, Construct::Block) {
            self.bind(otherwise);
        }
        self.push_slots(self.frames[frame].params);
    }

    /// Jumps to the end of the current block, and empties its stack for what follows.
    pub(super) fn leave_arm(&mut self) {
        if self.reachable {
            self.jump_out(0);
        }
        self.stack.truncate(self.frame(0).height);
    }

    pub(super) fn close(&mut self) {
        match self.frame(0).construct {
            Construct::TryTable(_) | Construct::Try | Construct::Catch { .. } => self.close_handlers(),
            Construct::Function if self.reachable => self.jump_out(0),
            _ => {}
        }
        let Some(frame) = self.frames.pop() else { return };
        if self.reachable {
            self.copy_top_to(frame.base, frame.results);
        }
        match frame.construct {
            Construct::Loop(id) => self.code.loops[id].end = self.emit(Instr::LoopEnd(id)),
            Construct::If { otherwise } => self.bind(otherwise),
            _ => {}
        }
        self.bind(frame.label);
        self.stack.truncate(frame.height);
        self.push_slots(frame.results);
    }

    /// Fuses the test that made the condition, if that was the last instruction.
    pub(super) fn pop_condition(&mut self) -> Condition {
        let (value, zero) = (self.pop(), Operand::Const(0));
        let (op, a, b) = match self.producer_of(value).copied() {
            Some(Instr::Binary { op, a, b, .. }) if op.is_comparison() || op == BinaryOp::I32And => (op, a, b),
            Some(Instr::Unary { op: UnaryOp::I64Eqz, a, .. }) => (BinaryOp::I64Eq, a, zero),
            Some(Instr::Unary { op: UnaryOp::I32Eqz, a, .. }) => {
                self.retract();
                return self.fuse_negated(a).unwrap_or(Condition { op: BinaryOp::I32Eq, a, b: zero, negated: false });
            }
            _ => return Condition { op: BinaryOp::I32Ne, a: value, b: zero, negated: false },
        };
        self.retract();
        Condition { op, a, b, negated: false }
    }

    fn fuse_negated(&mut self, value: Operand) -> Option<Condition> {
        let &Instr::Binary { dst, op, a, b } = self.code.instrs.last()? else { return None };
        (value == Operand::Last(dst) && (op.is_comparison() || op == BinaryOp::I32And)).then(|| {
            self.retract();
            Condition { op, a, b, negated: false }.inverted()
        })
    }

    fn hint(&self) -> Option<bool> {
        self.module.branch_hints.get(&(self.func, self.offset)).copied()
    }

    pub(super) fn branch(&mut self, condition: Condition, target: Label, likely: Option<bool>) {
        let target = self.awaited(target);
        self.emit(Instr::Branch { condition, target, likely });
        self.fuel = None;
    }

    /// Where the values of a branch go, and their kinds. A branch out of the function returns instead.
    fn destination(&self, depth: u32) -> Option<(Slot, &'a [Kind])> {
        let frame = self.frame(depth);
        match frame.construct {
            Construct::Function => None,
            Construct::Loop(_) => Some((frame.base, frame.params)),
            _ => Some((frame.base, frame.results)),
        }
    }

    fn target(&mut self, depth: u32) -> Label {
        if let Construct::Loop(id) = self.frame(depth).construct {
            self.code.loops[id].repeats = true;
        }
        self.awaited(self.frame(depth).label)
    }

    /// The label to jump to, if the values of the branch are already in place.
    fn direct_target(&mut self, depth: u32) -> Option<Label> {
        let (base, kinds) = self.destination(depth)?;
        self.top_is_at(base, kinds).then(|| self.target(depth))
    }

    pub(super) fn jump_out(&mut self, depth: u32) {
        let instr = match self.destination(depth) {
            Some((base, kinds)) => {
                self.copy_top_to(base, kinds);
                Instr::Jump(self.target(depth))
            }
            None => {
                self.meter_return();
                Instr::Return(self.peek_span(self.frame(depth).results.len()))
            }
        };
        self.end_flow(instr);
    }

    pub(super) fn branch_if(&mut self, depth: u32) {
        let condition = self.pop_condition();
        self.branch_out(condition, depth);
    }

    pub(super) fn branch_out(&mut self, condition: Condition, depth: u32) {
        let likely = self.hint();
        if let Some(target) = self.direct_target(depth) {
            return self.branch(condition, target, likely);
        }
        let stay = self.new_label();
        self.branch(condition.inverted(), stay, likely.map(|likely| !likely));
        self.jump_out(depth);
        self.bind(stay);
    }

    fn switch(&mut self, table: &BrTable<'_>) -> Result<(), BinaryReaderError> {
        let index = self.pop();
        let start = self.code.switch_targets.len() as u32;
        let mut labels = FxHashMap::default();
        let mut detours = Vec::new();
        for depth in table.targets().chain([Ok(table.default())]) {
            let depth = depth?;
            let label = *labels.entry(depth).or_insert_with(|| {
                self.direct_target(depth).unwrap_or_else(|| {
                    let detour = self.new_label();
                    detours.push((detour, depth));
                    self.awaited(detour)
                })
            });
            self.code.switch_targets.push(label);
        }
        self.end_flow(Instr::Switch { index, targets: Span { start, end: self.code.switch_targets.len() as u32 } });
        for (detour, depth) in detours {
            self.bind(detour);
            self.jump_out(depth);
        }
        Ok(())
    }

    pub(super) fn call(&mut self, callee: Callee, is_tail: bool) {
        self.meter_call(callee);
        let signature = callee.signature(self.module);
        let args = self.pop_span(signature.params.len());
        let handler = self.frame(0).handler.filter(|_| !is_tail);
        handler.inspect(|handler| _ = self.awaited(handler.label));
        let call = self.code.calls.push(Call { callee, args, is_tail, handler });
        let (dst, stack) = (self.stack.slot_at(self.stack.height()), self.stack_shape());
        self.emit(Instr::Call { dst, call, stack });
        self.fuel = None;
        self.reachable = !is_tail;
        if !is_tail {
            self.producer = (signature.results.len() == 1).then_some(dst);
            self.push_slots(&signature.results);
        }
    }
}

fn just(kind: Kind) -> &'static [Kind] {
    match kind {
        Kind::I32 => &[Kind::I32],
        Kind::I64 => &[Kind::I64],
        Kind::F32 => &[Kind::F32],
        Kind::F64 => &[Kind::F64],
        Kind::V128 => &[Kind::V128],
        Kind::Func => &[Kind::Func],
        Kind::Gc => &[Kind::Gc],
    }
}
