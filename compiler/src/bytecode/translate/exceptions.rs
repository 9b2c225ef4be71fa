//! Both forms of exception handling, lowered to one mechanism.
//!
//! A call names the handler that takes *any* exception from it. That handler is ordinary bytecode: it compares tags,
//! reads the payload and branches, or throws again. A throw under a handler of the same function is a jump.

use super::control::Construct;
use super::*;
use crate::abi::TrapCode;
use crate::bytecode::ops::BinaryOp;
use wasmparser::{BlockType, Catch};

impl FunctionTranslator<'_> {
    pub(super) fn exception(&mut self, operator: &Operator<'_>) -> bool {
        match *operator {
            Operator::TryTable { ref try_table } => {
                self.open_try(Construct::TryTable(try_table.catches.clone()), try_table.ty);
            }
            Operator::Try { blockty } => self.open_try(Construct::Try, blockty),
            Operator::Catch { tag_index } => self.open_catch(Some(TagIndex::from_u32(tag_index))),
            Operator::CatchAll => self.open_catch(None),
            Operator::Delegate { relative_depth } => {
                if let Some(exception) = self.land() {
                    self.throw(exception, self.frame(relative_depth + 1).handler);
                }
                self.set_construct(Construct::Block);
                self.close();
            }
            Operator::Rethrow { relative_depth } => {
                self.throw(Operand::Slot(self.frame(relative_depth).base), self.frame(0).handler);
            }
            Operator::Throw { tag_index } => {
                let exception = self.new_exception(TagIndex::from_u32(tag_index));
                self.throw(exception, self.frame(0).handler);
            }
            Operator::ThrowRef => {
                let (value, kind) = self.stack.peek(0);
                self.emit(Instr::Require { value, kind, trap: TrapCode::NullReference });
                self.throw(value, self.frame(0).handler);
            }
            _ => return false,
        }
        true
    }

    fn set_construct(&mut self, construct: Construct) -> Construct {
        let top = self.frames.len() - 1;
        std::mem::replace(&mut self.frames[top].construct, construct)
    }

    fn open_try(&mut self, construct: Construct, ty: BlockType) {
        self.open_block(construct, ty);
        let (label, top) = (self.new_label(), self.frames.len() - 1);
        self.frames[top].handler = Some(Handler { label, exception: self.frames[top].base });
        self.stack.reserve(self.frames[top].base, 1);
    }

    fn new_exception(&mut self, tag: TagIndex) -> Operand {
        let ty = self.module.tags[tag];
        let payload = self.module.signature(ty).params.len();
        self.produce(Kind::I32, |dst| Instr::TagId { dst, tag });
        let stack = self.stack_shape();
        let fields = self.pop_span(payload + 1);
        self.code.operands[fields.start as usize..].rotate_right(1);
        self.produce(Kind::Gc, |dst| Instr::New { dst, ty, fields, stack });
        self.pop()
    }

    fn throw(&mut self, exception: Operand, handler: Option<Handler>) {
        let Some(handler) = handler else { return self.end_flow(Instr::Throw(exception)) };
        self.emit(Instr::Copy { dst: handler.exception, src: exception, kind: Kind::Gc });
        let label = self.awaited(handler.label);
        self.end_flow(Instr::Jump(label));
    }

    /// Ends the body of a `try` and starts its handler, with the exception alone on the block's stack.
    /// Gives nothing if the body cannot throw.
    fn land(&mut self) -> Option<Operand> {
        let (top, outer) = (self.frames.len() - 1, self.frame(1).handler);
        let handler = std::mem::replace(&mut self.frames[top].handler, outer)?;
        if !self.is_awaited(handler.label) {
            return None;
        }
        self.leave_arm();
        self.bind(handler.label);
        self.emit(Instr::Landing);
        Some(Operand::Slot(self.push_slot(Kind::Gc)))
    }

    /// Pushes the payload of the block's exception if it has this tag, and otherwise goes to the returned label.
    fn unpack(&mut self, tag: TagIndex) -> Label {
        let object = Operand::Slot(self.frame(0).base);
        let layout = object_layout(self.module, self.module.tags[tag], 0);
        let read = |this: &mut Self, field: Field| {
            this.produce(field.storage.kind(), |dst| Instr::FieldGet { dst, object, field, signed: false });
        };
        read(self, layout.fields[0]);
        self.produce(Kind::I32, |dst| Instr::TagId { dst, tag });
        let (b, a, other_tag) = (self.pop(), self.pop(), self.new_label());
        self.branch(Condition { op: BinaryOp::I32Ne, a, b, negated: false }, other_tag, None);
        layout.fields[1..].iter().for_each(|&field| read(self, field));
        other_tag
    }

    /// Goes on at `label`, with only the exception on the block's stack.
    fn resume_matching(&mut self, label: Option<Label>) {
        self.stack.truncate(self.frame(0).height);
        self.push_slot(Kind::Gc);
        label.inspect(|&label| self.bind(label));
    }

    fn open_catch(&mut self, tag: Option<TagIndex>) {
        if let Construct::Catch { next } = self.frame(0).construct {
            self.leave_arm();
            self.resume_matching(next);
        } else if self.land().is_none() {
            self.leave_arm();
        }
        let next = tag.filter(|_| self.reachable).map(|tag| self.unpack(tag));
        self.set_construct(Construct::Catch { next });
    }

    /// Emits what is left of a handler at the `end` of its block. What no clause took goes to the enclosing handler.
    pub(super) fn close_handlers(&mut self) {
        match self.set_construct(Construct::Block) {
            Construct::Catch { next: None } => return,
            Construct::Catch { next } => {
                self.leave_arm();
                self.resume_matching(next);
            }
            _ if self.land().is_none() => return,
            Construct::TryTable(clauses) => clauses.iter().for_each(|clause| self.catch_clause(clause)),
            _ => {}
        }
        if self.reachable {
            self.throw(Operand::Slot(self.frame(0).base), self.frame(0).handler);
        }
    }

    fn catch_clause(&mut self, clause: &Catch) {
        if !self.reachable {
            return;
        }
        let (tag, depth, keeps_reference) = match *clause {
            Catch::One { tag, label } => (Some(tag), label, false),
            Catch::OneRef { tag, label } => (Some(tag), label, true),
            Catch::All { label } => (None, label, false),
            Catch::AllRef { label } => (None, label, true),
        };
        let next = tag.map(|tag| self.unpack(TagIndex::from_u32(tag)));
        if keeps_reference {
            let src = Operand::Slot(self.frame(0).base);
            self.produce(Kind::Gc, |dst| Instr::Copy { dst, src, kind: Kind::Gc });
        }
        self.jump_out(depth + 1);
        self.resume_matching(next);
    }
}
