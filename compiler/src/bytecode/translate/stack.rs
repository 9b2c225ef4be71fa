//! The operand stack at translation time.
//!
//! Each entry owns a slot, but a constant or the value of a local is copied there only when it must be.

use super::*;

/// Only this many entries from the top may stand for a local, which bounds the search on each `local.set`.
const ALIAS_WINDOW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    InSlot,
    Local(Slot),
    Const(u64),
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    slot: Slot,
    kind: Kind,
    content: Content,
}

impl Entry {
    fn operand(self, own_slot: fn(Slot) -> Operand) -> Operand {
        match self.content {
            Content::InSlot => own_slot(self.slot),
            Content::Local(local) => Operand::Slot(local),
            Content::Const(bits) => Operand::Const(bits),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Stack {
    /// The slot and kind of each local, by its index.
    pub locals: Vec<(Slot, Kind)>,
    entries: Vec<Entry>,
    /// The shape of the stack up to each of its lowest entries, as far as that was asked for and still holds.
    shapes: Vec<StackShape>,
    next_slot: u32,
    high_water: u32,
}

impl Stack {
    pub fn reset(&mut self, first_slot: u32) {
        self.entries.clear();
        self.shapes.clear();
        (self.next_slot, self.high_water) = (first_slot, first_slot);
    }

    pub fn height(&self) -> usize {
        self.entries.len()
    }

    pub fn high_water(&self) -> u32 {
        self.high_water
    }

    /// The slot of the entry that is or would be at this height.
    pub fn slot_at(&self, height: usize) -> Slot {
        self.entries.get(height).map_or(Slot::from_u32(self.next_slot), |entry| entry.slot)
    }

    /// Makes sure that the frame has these slots.
    pub fn reserve(&mut self, first: Slot, count: u32) {
        self.high_water = self.high_water.max(first.as_u32() + count);
    }

    #[inline]
    pub fn truncate(&mut self, height: usize) {
        self.next_slot = self.slot_at(height).as_u32();
        self.entries.truncate(height);
        self.shapes.truncate(height);
    }

    /// The entry `depth` below the top, which stays on the stack.
    pub fn peek(&self, depth: usize) -> (Operand, Kind) {
        let entry = self.entries[self.entries.len() - 1 - depth];
        (entry.operand(Operand::Slot), entry.kind)
    }
}

impl FunctionTranslator<'_> {
    #[inline(always)]
    fn push(&mut self, kind: Kind, content: Content) -> Slot {
        if let Some(leaving) = self.stack.height().checked_sub(ALIAS_WINDOW)
            && matches!(self.stack.entries[leaving].content, Content::Local(_))
        {
            self.materialize(leaving);
        }
        let slot = Slot::from_u32(self.stack.next_slot);
        self.stack.entries.push(Entry { slot, kind, content });
        self.stack.next_slot += kind.slots();
        self.stack.reserve(slot, kind.slots());
        slot
    }

    #[inline]
    pub(super) fn push_slot(&mut self, kind: Kind) -> Slot {
        self.push(kind, Content::InSlot)
    }

    pub(super) fn push_slots(&mut self, kinds: &[Kind]) {
        kinds.iter().for_each(|&kind| _ = self.push_slot(kind));
    }

    #[inline(always)]
    pub(super) fn get_local(&mut self, index: u32) {
        let (local, kind) = self.stack.locals[index as usize];
        self.push_local(local, kind);
    }

    #[inline(always)]
    pub(super) fn push_local(&mut self, local: Slot, kind: Kind) {
        self.push(kind, Content::Local(local));
    }

    #[inline(always)]
    pub(super) fn push_const(&mut self, bits: u64, kind: Kind) {
        self.push(kind, Content::Const(bits));
    }

    #[inline]
    pub(super) fn pop_typed(&mut self) -> (Operand, Kind) {
        let Some(entry) = self.stack.entries.pop() else { unreachable!("validation has checked the stack") };
        self.stack.next_slot = entry.slot.as_u32();
        self.stack.shapes.truncate(self.stack.entries.len());
        (entry.operand(Operand::Last), entry.kind)
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Operand {
        self.pop_typed().0
    }

    /// Pops for an instruction that takes no constants.
    pub(super) fn pop_slot(&mut self) -> Slot {
        let top = self.stack.height() - 1;
        let slot = self.stack.entries[top].slot;
        if matches!(self.stack.entries[top].content, Content::Const(_)) {
            self.materialize(top);
        }
        self.pop().slot().unwrap_or(slot)
    }

    /// Lists the top entries, which stay on the stack.
    pub(super) fn peek_span(&mut self, count: usize) -> Span {
        let start = self.code.operands.len() as u32;
        self.code.operands.extend((0..count).rev().map(|depth| self.stack.peek(depth)));
        Span { start, end: start + count as u32 }
    }

    pub(super) fn pop_span(&mut self, count: usize) -> Span {
        let span = self.peek_span(count);
        self.stack.truncate(self.stack.height() - count);
        span
    }

    #[inline(never)]
    fn materialize(&mut self, index: usize) {
        let entry = self.stack.entries[index];
        if entry.content != Content::InSlot {
            self.emit(Instr::Copy { dst: entry.slot, src: entry.operand(Operand::Slot), kind: entry.kind });
            self.stack.entries[index].content = Content::InSlot;
            self.stack.shapes.truncate(index);
        }
    }

    pub(super) fn materialize_top(&mut self, count: usize) {
        (self.stack.height() - count..self.stack.height()).for_each(|index| self.materialize(index));
    }

    /// Gives their own copy to the entries that stand for a chosen local.
    #[inline]
    pub(super) fn materialize_aliases(&mut self, chosen: impl Fn(Slot) -> bool) {
        for index in self.stack.height().saturating_sub(ALIAS_WINDOW)..self.stack.height() {
            if matches!(self.stack.entries[index].content, Content::Local(local) if chosen(local)) {
                self.materialize(index);
            }
        }
    }

    #[inline(never)]
    pub(super) fn set_local(&mut self, index: u32) {
        let (local, kind) = self.stack.locals[index as usize];
        let src = self.pop();
        self.materialize_aliases(|alias| alias == local);
        if let Some(dst) = self.producer_of(src).and_then(Instr::dst_mut) {
            *dst = local;
            self.producer = None;
        } else if src != Operand::Slot(local) {
            self.emit(Instr::Copy { dst: local, src, kind });
        }
    }

    #[inline]
    pub(super) fn tee_local(&mut self, index: u32) {
        self.set_local(index);
        self.get_local(index);
    }

    /// Copies the top entries, which stay on the stack, to consecutive slots that start no higher than they do.
    pub(super) fn copy_top_to(&mut self, first: Slot, kinds: &[Kind]) {
        for (index, (dst, kind)) in first.sequence(kinds).enumerate() {
            let (src, _) = self.stack.peek(kinds.len() - 1 - index);
            if src != Operand::Slot(dst) {
                self.emit(Instr::Copy { dst, src, kind });
            }
        }
    }

    pub(super) fn top_is_at(&self, first: Slot, kinds: &[Kind]) -> bool {
        let is_at = |(index, (slot, _))| self.stack.peek(kinds.len() - 1 - index).0 == Operand::Slot(slot);
        first.sequence(kinds).enumerate().all(is_at)
    }

    pub(super) fn stack_shape(&mut self) -> StackShape {
        let Stack { entries, shapes, .. } = &mut *self.stack;
        let mut shape = shapes.last().copied().flatten();
        for &Entry { slot, kind, content } in &entries[shapes.len()..] {
            if content == Content::InSlot {
                shape = Some(self.code.stack_nodes.push(StackNode { slot, kind, below: shape }));
            }
            shapes.push(shape);
        }
        shape
    }
}
