//! The fast path of bulk operators on arrays, tables, segments and memories.
//!
//! An operator that is short and within all its bounds is done in place. Anything else goes to the runtime before a
//! byte is written, so that the runtime alone decides which trap comes first, and polls during long work.

use super::lower::{Lowering, POINTER, TRUSTED, trapping};
use super::moves::{Move, Source};
use crate::abi::{
    ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, BINDING_RECORD, Builtin, MemoryRecord, SegmentView, StoreCells,
    TableRecord, TrapCode,
};
use crate::bytecode::Access;
use crate::graph::Value;
use crate::header_offset;
use crate::limits::{MAX_INLINE_BULK_BYTES, MAX_UNCALLED_COPY_BYTES};
use crate::module::{Kind, MemoryIndex, TableIndex, TypeIndex};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, BlockArg, InstBuilder};
use std::mem::offset_of;

/// Something whose items a bulk operator reads or writes.
#[derive(Clone, Copy)]
enum Container {
    Array(Value),
    Memory(MemoryIndex),
    Table(TableIndex),
    /// Each has the offset in the context of its [`SegmentView`].
    Data(i32),
    Elements(i32),
}

/// A container, and the index of the first item.
type Range = (Container, Value);

#[derive(Clone, Copy)]
enum Target {
    Range(Range),
    NewArray(TypeIndex),
}

#[derive(Clone, Copy)]
enum Contents {
    Range(Range),
    Repeated(Value),
}

#[derive(Clone, Copy)]
struct Operator {
    target: Target,
    contents: Contents,
    count: Value,
    element: Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SlowPath {
    Runtime,
    /// A plain call of the C library, which is common and soon the quicker. The graph has polled before it.
    Library,
}

impl Lowering<'_> {
    pub fn builtin_with_fast_path(
        &mut self,
        builtin: Builtin,
        args: &[Value],
        result: Option<Kind>,
    ) -> Option<ir::Value> {
        let slow_path = |this: &mut Self| {
            let args = this.get_all(args);
            this.builtin(builtin, &args, result)
        };
        // A cold one is not worth its code.
        let Some(operator) = self.bulk_operator(builtin, args).filter(|_| !self.is_cold) else {
            return slow_path(self);
        };
        self.short_or_else(operator, SlowPath::Runtime, slow_path)
    }

    /// For a copy or a fill of memory.
    pub fn short_or_call(&mut self, builtin: Builtin, args: &[Value], call: impl Fn(&mut Self)) {
        let Some(operator) = self.bulk_operator(builtin, args).filter(|_| !self.is_cold) else { return call(self) };
        self.short_or_else(operator, SlowPath::Library, |this| {
            call(this);
            None
        });
    }

    fn bulk_operator(&self, builtin: Builtin, args: &[Value]) -> Option<Operator> {
        use Container::*;
        let (module, layout) = (self.graph.module, self.request.layout);
        let (byte, word) = (Access::unsigned(Kind::I32, 1), Access::whole(Kind::I64));
        let of_array = |ty| Access::of(module.array_element(ty), false);
        // A segment has 64 bits for each item, and an array of GC references only 32.
        let of_func_array = |ty| Some(of_array(ty)).filter(|element| element.kind == Kind::Func);
        let to = |container, start| Target::Range((container, start));
        let from = |container, start| Contents::Range((container, start));
        let data = |data, start| Some(from(Data(layout.data_view(data)?), start));
        let elements = |elem, start| Some(from(Elements(layout.element_view(elem)?), start));
        let (&count, args) = args.split_last()?;
        let (target, contents, element) = match (builtin, args) {
            (Builtin::MemoryCopy { dst, src }, &[a, b]) => (to(Memory(dst), a), from(Memory(src), b), byte),
            (Builtin::MemoryFill(memory), &[a, value]) => (to(Memory(memory), a), Contents::Repeated(value), byte),
            (Builtin::MemoryInit(memory, segment), &[a, b]) => (to(Memory(memory), a), data(segment, b)?, byte),
            (Builtin::TableCopy { dst, src }, &[a, b]) => (to(Table(dst), a), from(Table(src), b), word),
            (Builtin::TableFill(table), &[a, value]) => (to(Table(table), a), Contents::Repeated(value), word),
            (Builtin::TableInit(table, segment), &[a, b]) => (to(Table(table), a), elements(segment, b)?, word),
            (Builtin::ArrayCopy(ty), &[array, a, other, b]) => {
                (to(Array(array), a), from(Array(other), b), of_array(ty))
            }
            (Builtin::ArrayFill(ty), &[array, a, value]) => {
                (to(Array(array), a), Contents::Repeated(value), of_array(ty))
            }
            (Builtin::ArrayInitData(ty, segment), &[array, a, b]) => {
                (to(Array(array), a), data(segment, b)?, of_array(ty))
            }
            (Builtin::ArrayInitElem(ty, segment), &[array, a, b]) => {
                (to(Array(array), a), elements(segment, b)?, of_func_array(ty)?)
            }
            (Builtin::ArrayNewData(ty, segment), &[b]) => (Target::NewArray(ty), data(segment, b)?, of_array(ty)),
            (Builtin::ArrayNewElem(ty, segment), &[b]) => {
                (Target::NewArray(ty), elements(segment, b)?, of_func_array(ty)?)
            }
            _ => return None,
        };
        Some(Operator { target, contents, count, element })
    }

    fn short_or_else(
        &mut self,
        operator: Operator,
        kind: SlowPath,
        slow_path: impl Fn(&mut Self) -> Option<ir::Value>,
    ) -> Option<ir::Value> {
        let is_runtime = kind == SlowPath::Runtime;
        let max_bytes = if is_runtime { MAX_INLINE_BULK_BYTES } else { MAX_UNCALLED_COPY_BYTES };
        let max_count = max_bytes / u64::from(operator.element.bytes);
        let known_count = self.graph.bits(operator.count);
        if known_count.is_some_and(|count| count > max_count) {
            return slow_path(self);
        }
        let [slow, done] = [is_runtime, false].map(|is_cold| self.new_block(is_cold));
        if known_count.is_none() {
            let count = self.widen(operator.count);
            let is_long = self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, count, max_count as i64);
            self.leave_if(is_long, slow);
        }
        if is_runtime && self.request.settings.interruption {
            // No builtin starts after the deadline.
            let cells = self.context_field(POINTER, header_offset!(cells));
            let is_interrupted = self.b.ins().load(POINTER, TRUSTED, cells, offset_of!(StoreCells, interrupted) as i32);
            self.leave_if(is_interrupted, slow);
        }
        let made = self.fast_path(operator, known_count.unwrap_or(max_count), slow);
        let result = made.map(|made| self.b.append_block_param(done, self.b.func.dfg.value_type(made)));
        self.b.ins().jump(done, &made.map(BlockArg::from));

        self.b.switch_to_block(slow);
        let made = slow_path(self);
        self.b.ins().jump(done, &made.map(BlockArg::from));
        self.b.switch_to_block(done);
        result
    }

    /// Gives the array that the operator makes, if it makes one.
    fn fast_path(&mut self, operator: Operator, max_count: u64, slow: ir::Block) -> Option<ir::Value> {
        let Operator { target, contents, element, .. } = operator;
        let shift = element.bytes.ilog2();
        let count = self.widen(operator.count);
        let bytes = self.shifted(count, shift);
        let checked = |this: &mut Self, (container, start): Range| match container {
            Container::Data(_) => this.checked_address(container, start, bytes, 0, slow),
            _ => this.checked_address(container, start, count, shift, slow),
        };
        // A null array traps here, as it would in the runtime, which looks for one before all else.
        let existing = if let Target::Range(range) = target { Some(checked(self, range)) } else { None };
        let source = match contents {
            Contents::Range(range) => Source::Address(checked(self, range)),
            Contents::Repeated(value) if element.bytes == 8 && self.graph.kind(value) == Kind::Gc => {
                Source::Pattern(self.widen(value))
            }
            Contents::Repeated(value) => {
                let value = self.get(value);
                self.pattern(value, element)
            }
        };
        let (to, made) = match (target, existing) {
            (Target::NewArray(ty), _) => {
                let (address, array) = self.allocate_array(ty, count, bytes);
                (self.b.ins().iadd_imm_u(address, i64::from(ARRAY_ELEMENTS_OFFSET)), Some(array))
            }
            (_, existing) => (existing?, None),
        };
        self.short_move(Move {
            to,
            source,
            bytes,
            element_bytes: element.bytes.into(),
            max_bytes: max_count << shift,
            is_exact: self.graph.bits(operator.count).is_some(),
        });
        made
    }

    /// The address of the item at `start`. Goes to `slow` unless the container has `count` items from there.
    fn checked_address(
        &mut self,
        container: Container,
        start: Value,
        count: ir::Value,
        shift: u32,
        slow: ir::Block,
    ) -> ir::Value {
        let (base, length) = self.extent(container);
        let index = self.widen(start);
        if self.graph.kind(start) == Kind::I64 {
            // The sum below could wrap.
            let starts_outside = self.b.ins().icmp(IntCC::UnsignedGreaterThan, index, length);
            self.leave_if(starts_outside, slow);
        }
        let end = self.b.ins().iadd(index, count);
        let ends_outside = self.b.ins().icmp(IntCC::UnsignedGreaterThan, end, length);
        self.leave_if(ends_outside, slow);
        let index = if self.is_confined(container, start) { index } else { self.confine(index, length) };
        let offset = self.shifted(index, shift);
        self.b.ins().iadd(base, offset)
    }

    /// Whether the index reaches no further than guard pages or a short operator do, even if a check is mispredicted.
    fn is_confined(&self, container: Container, start: Value) -> bool {
        let is_guarded = |memory| self.graph.module.memory_is_guarded(memory, self.request.settings);
        self.graph.bits(start) == Some(0) || matches!(container, Container::Memory(memory) if is_guarded(memory))
    }

    /// Zero for an index past the end, by a select that the processor does not speculate through.
    fn confine(&mut self, index: ir::Value, length: ir::Value) -> ir::Value {
        let zero = self.b.ins().iconst(POINTER, 0);
        let is_outside = self.b.ins().icmp(IntCC::UnsignedGreaterThan, index, length);
        self.b.ins().select_spectre_guard(is_outside, zero, index)
    }

    /// The address of the first item, and the number of items.
    fn extent(&mut self, container: Container) -> (ir::Value, ir::Value) {
        let layout = self.request.layout;
        let field = |this: &mut Self, record, offset: usize| this.b.ins().load(POINTER, TRUSTED, record, offset as i32);
        match container {
            Container::Array(array) => {
                let (object, flags) = (self.object_address(array), trapping(TrapCode::NullReference));
                let length = self.b.ins().uload32(flags, object, ARRAY_LENGTH_OFFSET as i32);
                (self.b.ins().iadd_imm_u(object, i64::from(ARRAY_ELEMENTS_OFFSET)), length)
            }
            Container::Memory(memory) => {
                let record = self.context_field(POINTER, layout.memory(memory) + BINDING_RECORD);
                (self.memory_base(memory), field(self, record, offset_of!(MemoryRecord, length)))
            }
            Container::Table(table) => {
                let record = self.context_field(POINTER, layout.table(table) + BINDING_RECORD);
                (
                    field(self, record, offset_of!(TableRecord, base)),
                    field(self, record, offset_of!(TableRecord, length)),
                )
            }
            Container::Data(view) | Container::Elements(view) => {
                let view = self.context_address(view);
                (field(self, view, offset_of!(SegmentView, base)), field(self, view, offset_of!(SegmentView, length)))
            }
        }
    }

    fn shifted(&mut self, value: ir::Value, shift: u32) -> ir::Value {
        if shift == 0 { value } else { self.b.ins().ishl_imm_u(value, i64::from(shift)) }
    }

    fn leave_if(&mut self, condition: ir::Value, target: ir::Block) {
        let next = self.new_block(false);
        self.b.ins().brif(condition, target, &[], next, &[]);
        self.b.switch_to_block(next);
    }
}
