//! Loads and stores, and the checks that keep them in the sandbox.

use super::lower::{Lowering, POINTER, TRUSTED, trapping, type_of};
use super::side_tables::to_cranelift;
use crate::abi::{BINDING_BASE, BINDING_RECORD, BULK_PIECE_BYTES, Builtin, MEMORY_GUARD_BYTES, MemoryRecord, TrapCode};
use crate::artifact::{Stub, Symbol};
use crate::bytecode::{Access, AtomicOp, MemoryAccess};
use crate::graph::{Op, Place, Value};
use crate::header_offset;
use crate::module::{Kind, MemoryIndex};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlagsData, types};

pub(super) struct Address {
    pub base: ir::Value,
    pub offset: i32,
    pub flags: MemFlagsData,
}

impl Lowering<'_> {
    /// An unused load is dropped, so these cost nothing in a function that does not need them.
    pub fn load_invariants(&mut self) {
        let module = self.graph.module;
        let memory = module.memories.keys().next().filter(|&memory| !module.memory_is_at_context(memory));
        let heap = module.needs_heap.then_some(header_offset!(heap_base));
        for offset in memory.map(|memory| self.request.layout.memory(memory) + BINDING_BASE).into_iter().chain(heap) {
            let value = self.context_field(POINTER, offset);
            self.invariants.insert(offset, value);
        }
    }

    pub fn access(&mut self, op: Op, args: &[Value], is_wide: bool) -> Option<ir::Value> {
        let (address, access, is_store) = match op {
            Op::Read(place) | Op::Write(place) => {
                let base = self.get(args[0]);
                (
                    Address { base, offset: place.offset, flags: flags_of(place) },
                    place.access,
                    matches!(op, Op::Write(_)),
                )
            }
            Op::FieldGet(place) | Op::FieldSet(place) => {
                let base = self.object_address(args[0]);
                (
                    Address { base, offset: place.offset, flags: flags_of(place) },
                    place.access,
                    matches!(op, Op::FieldSet(_)),
                )
            }
            Op::Load(place) | Op::Store(place) => {
                (self.memory_address(place, args[0]), place.access, matches!(op, Op::Store(_)))
            }
            Op::IndexedLoad(place) | Op::IndexedStore(place) => {
                (self.indexed_address(place, args[0], args[1]), place.access, matches!(op, Op::IndexedStore(_)))
            }
            Op::HostAddress(memory) => return Some(self.host_address(memory, args[0])),
            Op::ElementGet(access) | Op::ElementSet(access) => {
                (self.element_address(args[0], args[1], access), access, matches!(op, Op::ElementSet(_)))
            }
            Op::Atomic(op, place) => return self.atomic(op, place, args),
            Op::TableElement { reads_as_null, shift } => return Some(self.table_element(args, reads_as_null, shift)),
            Op::Fence => {
                self.b.ins().fence();
                return None;
            }
            Op::MemoryCopy { dst, src } => {
                let builtin = Builtin::MemoryCopy { dst, src };
                self.short_or_call(builtin, args, |this| {
                    this.bulk(builtin, args, |this| this.whole_bulk(Stub::Copy, dst, Some(src), args))
                });
                return None;
            }
            Op::MemoryFill(memory) => {
                let builtin = Builtin::MemoryFill(memory);
                self.short_or_call(builtin, args, |this| {
                    this.bulk(builtin, args, |this| this.whole_bulk(Stub::Fill, memory, None, args))
                });
                return None;
            }
            _ => return Some(self.object(op, args)),
        };
        if is_store {
            let value = args[args.len() - 1];
            if matches!(op, Op::Store(_) | Op::IndexedStore(_)) && self.processor.tears_stores && access.bytes > 1 {
                // A load of the same bytes traps first, before any is written.
                self.load(&address, access);
            }
            if let Some(bits) = self.graph.bits(value).filter(|_| !access.is_whole()) {
                // Only a constant of the very width becomes an immediate.
                let narrow = ir::Type::int_with_byte_size(access.bytes.into()).unwrap_or(types::I64);
                let constant = self.b.ins().iconst(narrow, (bits & (u64::MAX >> (64 - narrow.bits()))) as i64);
                self.b.ins().store(address.flags, constant, address.base, address.offset);
                return None;
            }
            let value = self.get(value);
            self.store(&address, access, value);
            return None;
        }
        let value =
            self.load(&address, if is_wide && !access.signed { Access { kind: Kind::I64, ..access } } else { access });
        if let Some(sink) = self.load_sink.filter(|_| address.flags.trap_code().is_some()) {
            let sink = self.b.ins().stack_addr(POINTER, sink, 0);
            self.b.ins().store(TRUSTED, value, sink, 0);
        }
        Some(value)
    }

    fn load(&mut self, &Address { base, offset, flags }: &Address, access: Access) -> ir::Value {
        let (ins, ty) = (self.b.ins(), type_of(access.kind));
        match (access.bytes, access.signed) {
            _ if access.is_whole() => ins.load(ty, flags, base, offset),
            (1, false) => ins.uload8(ty, flags, base, offset),
            (1, true) => ins.sload8(ty, flags, base, offset),
            (2, false) => ins.uload16(ty, flags, base, offset),
            (2, true) => ins.sload16(ty, flags, base, offset),
            (_, false) => ins.uload32(flags, base, offset),
            (_, true) => ins.sload32(flags, base, offset),
        }
    }

    pub fn store(&mut self, &Address { base, offset, flags }: &Address, access: Access, value: ir::Value) {
        let ins = self.b.ins();
        match access.bytes {
            _ if access.is_whole() => ins.store(flags, value, base, offset),
            1 => ins.istore8(flags, value, base, offset),
            2 => ins.istore16(flags, value, base, offset),
            _ => ins.istore32(flags, value, base, offset),
        };
    }

    /// An index or a length as 64 bits.
    pub fn widen(&mut self, value: Value) -> ir::Value {
        if let Some(bits) = self.graph.bits(value) {
            return self.b.ins().iconst(POINTER, bits as i64);
        }
        let held = self.untyped(value);
        if self.b.func.dfg.value_type(held) == POINTER { held } else { self.b.ins().uextend(POINTER, held) }
    }

    pub fn memory_base(&mut self, memory: MemoryIndex) -> ir::Value {
        if self.graph.module.memory_is_at_context(memory) {
            return self.context;
        }
        self.context_field(POINTER, self.request.layout.memory(memory) + BINDING_BASE)
    }

    /// Whether `bytes` from `start` reach past the memory's end.
    fn is_outside(&mut self, memory: MemoryIndex, start: ir::Value, bytes: ir::Value) -> ir::Value {
        let end = if self.graph.module.memories[memory].memory64 {
            self.b.ins().uadd_overflow_trap(start, bytes, to_cranelift(TrapCode::MemoryOutOfBounds))
        } else {
            self.b.ins().iadd(start, bytes)
        };
        let record = self.context_field(POINTER, self.request.layout.memory(memory) + BINDING_RECORD);
        let length = self.b.ins().load(POINTER, TRUSTED, record, std::mem::offset_of!(MemoryRecord, length) as i32);
        self.b.ins().icmp(IntCC::UnsignedGreaterThan, end, length)
    }

    /// Guard pages catch an access past the end. Where there are none, such an access goes to address zero, by a select
    /// that the processor does not speculate through.
    fn memory_address(&mut self, MemoryAccess { access, memory, offset }: MemoryAccess, index: Value) -> Address {
        let (heap, flags) = (self.memory_base(memory), trapping(TrapCode::MemoryOutOfBounds));
        let reach = offset.saturating_add(access.bytes.into());
        if self.graph.module.memory_is_guarded(memory, self.request.settings) {
            if let Some(offset) = self.graph.bits(index).and_then(|index| i32::try_from(index + offset).ok()) {
                return Address { base: heap, offset, flags };
            }
            if reach <= MEMORY_GUARD_BYTES {
                let index = self.widen(index);
                return Address { base: self.b.ins().iadd(heap, index), offset: offset as i32, flags };
            }
        }
        let (index, reach) = (self.widen(index), self.b.ins().iconst(POINTER, reach as i64));
        let is_outside = self.is_outside(memory, index, reach);
        let start = self.b.ins().iadd(heap, index);
        let (inside, null) = (self.b.ins().iadd_imm_s(start, offset as i64), self.b.ins().iconst(POINTER, 0));
        Address { base: self.b.ins().select_spectre_guard(is_outside, null, inside), offset: 0, flags }
    }

    fn host_address(&mut self, memory: MemoryIndex, address: Value) -> ir::Value {
        let (heap, address) = (self.memory_base(memory), self.widen(address));
        let sum = self.b.ins().iadd(heap, address);
        // Otherwise Cranelift would add the two again in each access.
        self.b.ins().bitcast(POINTER, MemFlagsData::new(), sum)
    }

    fn indexed_address(&mut self, place: MemoryAccess, index: Value, pointer: Value) -> Address {
        let (pointer, index) = (self.get(pointer), self.widen(index));
        let base = self.b.ins().iadd(pointer, index);
        Address { base, offset: place.offset as i32, flags: trapping(TrapCode::MemoryOutOfBounds) }
    }

    fn table_element(&mut self, args: &[Value], reads_as_null: bool, shift: u8) -> ir::Value {
        let (base, length, index) = (self.get(args[0]), self.get(args[1]), self.widen(args[2]));
        let offset = self.b.ins().ishl_imm_u(index, i64::from(shift));
        let inside = self.b.ins().iadd(base, offset);
        let outside =
            if reads_as_null { self.context_address(header_offset!(zero)) } else { self.b.ins().iconst(POINTER, 0) };
        let is_outside = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, length);
        self.b.ins().select_spectre_guard(is_outside, outside, inside)
    }

    fn whole_bulk(&mut self, stub: Stub, dst: MemoryIndex, src: Option<MemoryIndex>, args: &[Value]) {
        let length = self.widen(args[2]);
        let checked = |this: &mut Self, memory: MemoryIndex, start: Value| {
            let start = this.widen(start);
            let is_outside = this.is_outside(memory, start, length);
            this.b.ins().trapnz(is_outside, to_cranelift(TrapCode::MemoryOutOfBounds));
            let heap = this.memory_base(memory);
            this.b.ins().iadd(heap, start)
        };
        let from = match src {
            Some(src) => checked(self, src, args[1]),
            None => self.get(args[1]),
        };
        // This one takes the context's register, so it comes last.
        let to = checked(self, dst, args[0]);
        let function = self.function(Symbol::Stub(stub));
        self.b.ins().call(function, &[to, from, length]);
    }

    /// If code can be interrupted, a long copy or fill is left to the runtime, which does it in pieces.
    fn bulk(&mut self, builtin: Builtin, args: &[Value], whole: impl FnOnce(&mut Self)) {
        let known_length = self.graph.bits(args[2]);
        if !self.request.settings.interruption || known_length.is_some_and(|length| length <= BULK_PIECE_BYTES) {
            return whole(self);
        }
        let in_pieces = |this: &mut Self| {
            let operands = this.get_all(args);
            this.builtin(builtin, &operands, None);
        };
        if known_length.is_some() {
            return in_pieces(self);
        }
        let [long, short, done] = [true, false, false].map(|is_cold| self.new_block(is_cold));
        let length = self.widen(args[2]);
        let is_long = self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, length, BULK_PIECE_BYTES as i64);
        self.b.ins().brif(is_long, long, &[], short, &[]);

        self.rarely(long, |this| {
            in_pieces(this);
            this.b.ins().jump(done, &[]);
        });

        self.b.switch_to_block(short);
        whole(self);
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    fn atomic(&mut self, op: AtomicOp, place: MemoryAccess, args: &[Value]) -> Option<ir::Value> {
        let (bytes, index) = (place.access.bytes, self.widen(args[0]));
        let effective = self.b.ins().iadd_imm_s(index, place.offset as i64);
        let misalignment = self.b.ins().band_imm_u(effective, i64::from(bytes) - 1);
        self.b.ins().trapnz(misalignment, to_cranelift(TrapCode::HeapMisaligned));
        let Address { base, offset, flags } = self.memory_address(place, args[0]);
        let address = self.b.ins().iadd_imm_s(base, i64::from(offset));

        let (wide, narrow) =
            (type_of(place.access.kind), ir::Type::int_with_byte_size(bytes.into()).unwrap_or(types::I64));
        let mut operands = self.get_all(&args[1..]);
        operands
            .iter_mut()
            .filter(|_| narrow != wide)
            .for_each(|operand| *operand = self.b.ins().ireduce(narrow, *operand));
        let ins = self.b.ins();
        let old = match op {
            AtomicOp::Store => {
                ins.atomic_store(flags, operands[0], address);
                return None;
            }
            AtomicOp::Load => ins.atomic_load(narrow, flags, address),
            AtomicOp::CompareExchange => ins.atomic_cas(flags, address, operands[0], operands[1]),
            AtomicOp::Add => ins.atomic_rmw(narrow, flags, AtomicRmwOp::Add, address, operands[0]),
            AtomicOp::Sub => ins.atomic_rmw(narrow, flags, AtomicRmwOp::Sub, address, operands[0]),
            AtomicOp::And => ins.atomic_rmw(narrow, flags, AtomicRmwOp::And, address, operands[0]),
            AtomicOp::Or => ins.atomic_rmw(narrow, flags, AtomicRmwOp::Or, address, operands[0]),
            AtomicOp::Xor => ins.atomic_rmw(narrow, flags, AtomicRmwOp::Xor, address, operands[0]),
            AtomicOp::Exchange => ins.atomic_rmw(narrow, flags, AtomicRmwOp::Xchg, address, operands[0]),
        };
        Some(if narrow == wide { old } else { self.b.ins().uextend(wide, old) })
    }
}

fn flags_of(place: Place) -> MemFlagsData {
    place.trap.map_or(TRUSTED, trapping)
}
