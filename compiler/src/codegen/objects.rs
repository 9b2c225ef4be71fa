//! Allocation, and the addresses and types of GC objects.
//!
//! An object's address is worked out at each use and never kept, so only references are live when objects move.

use super::lower::{Lowering, POINTER, TRUSTED};
use super::memory::Address;
use crate::abi::{ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, Builtin, OBJECT_ALIGNMENT, StoreCells, TypeDisplay};
use crate::bytecode::{Access, object_layout};
use crate::graph::{Op, Value};
use crate::header_offset;
use crate::module::{Kind, TypeIndex};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use std::mem::offset_of;

impl Lowering<'_> {
    pub fn object(&mut self, op: Op, args: &[Value]) -> ir::Value {
        match op {
            Op::New(ty) => self.new_object(ty, args),
            Op::NewArray(ty) => self.new_array(ty, args[0], args[1]),
            Op::Object(global) => self.context_field(types::I32, self.request.layout.global(global)),
            Op::TypeOf => {
                // Rotated, null is zero and an i31 negative.
                let reference = self.get(args[0]);
                let rotated = self.b.ins().rotr_imm_u(reference, 1);
                let (header, zero) = (self.object_address(args[0]), self.context_address(header_offset!(zero)));
                let is_object = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThan, rotated, 0);
                let address = self.b.ins().select(is_object, header, zero);
                self.b.ins().load(types::I32, TRUSTED, address, 0)
            }
            Op::Ancestor(depth) => self.display_field(args[0], offset_of!(TypeDisplay, ancestors) + 4 * depth as usize),
            Op::ClassOf => self.display_field(args[0], offset_of!(TypeDisplay, class)),
            _ => unreachable!("{op:?} is in no block"),
        }
    }

    fn display_field(&mut self, type_id: Value, offset: usize) -> ir::Value {
        let (displays, id) = (self.context_field(POINTER, header_offset!(type_displays)), self.widen(type_id));
        let display = self.b.ins().iadd(displays, id);
        self.b.ins().load(types::I32, TRUSTED, display, offset as i32)
    }

    fn in_heap(&mut self, offset: ir::Value) -> ir::Value {
        let heap = self.context_field(POINTER, header_offset!(heap_base));
        self.b.ins().iadd(heap, offset)
    }

    pub fn object_address(&mut self, reference: Value) -> ir::Value {
        let offset = self.widen(reference);
        self.in_heap(offset)
    }

    pub fn element_address(&mut self, array: Value, index: Value, access: Access) -> Address {
        let (array, index) = (self.get(array), self.get(index));
        // The sum wraps at 32 bits, so even a mispredicted bounds check reaches no further than a reference can.
        let scaled = self.b.ins().ishl_imm_u(index, i64::from(access.bytes.ilog2()));
        let element = self.b.ins().iadd(array, scaled);
        let offset = self.b.ins().uextend(POINTER, element);
        Address { base: self.in_heap(offset), offset: ARRAY_ELEMENTS_OFFSET as i32, flags: TRUSTED }
    }

    /// Gives the offset in the heap of an object with its header set.
    fn allocate(&mut self, ty: TypeIndex, bytes: ir::Value) -> ir::Value {
        let cells = self.context_field(POINTER, header_offset!(cells));
        let cursor = self.b.ins().load(POINTER, TRUSTED, cells, offset_of!(StoreCells, heap_cursor) as i32);
        let end = self.b.ins().iadd(cursor, bytes);
        let limit = self.b.ins().load(POINTER, TRUSTED, cells, offset_of!(StoreCells, heap_limit) as i32);
        let is_full = self.b.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        let (slow, fast, done) = (self.new_block(true), self.new_block(false), self.new_block(false));
        let object = self.b.append_block_param(done, POINTER);
        self.b.ins().brif(is_full, slow, &[], fast, &[]);

        self.b.switch_to_block(slow);
        let allocated = self.builtin(Builtin::Allocate, &[bytes], Some(Kind::I64)).map(ir::BlockArg::from);
        self.b.ins().jump(done, &allocated);

        self.b.switch_to_block(fast);
        self.b.ins().store(TRUSTED, end, cells, offset_of!(StoreCells, heap_cursor) as i32);
        self.b.ins().jump(done, &[cursor.into()]);

        self.b.switch_to_block(done);
        let (id, header) = (self.context_field(types::I32, self.request.layout.type_id(ty)), self.in_heap(object));
        self.b.ins().store(TRUSTED, id, header, 0);
        object
    }

    pub fn new_object(&mut self, ty: TypeIndex, values: &[Value]) -> ir::Value {
        let layout = object_layout(self.graph.module, ty, values.len());
        let bytes = self.b.ins().iconst(POINTER, i64::from(layout.bytes));
        let object = self.allocate(ty, bytes);
        let base = self.in_heap(object);
        for (field, &value) in layout.fields.iter().zip(values) {
            let value = self.get(value);
            self.store(
                &Address { base, offset: field.offset as i32, flags: TRUSTED },
                Access::of(field.storage, false),
                value,
            );
        }
        self.b.ins().ireduce(types::I32, object)
    }

    /// Gives the address of an array whose elements, of `payload` bytes in all, have yet to be written, and a reference.
    pub fn allocate_array(&mut self, ty: TypeIndex, count: ir::Value, payload: ir::Value) -> (ir::Value, ir::Value) {
        let padded = self.b.ins().iadd_imm_u(payload, i64::from(ARRAY_ELEMENTS_OFFSET + OBJECT_ALIGNMENT - 1));
        let bytes = self.b.ins().band_imm_s(padded, -i64::from(OBJECT_ALIGNMENT));
        let object = self.allocate(ty, bytes);
        let address = self.in_heap(object);
        self.b.ins().istore32(TRUSTED, count, address, ARRAY_LENGTH_OFFSET as i32);
        (address, self.b.ins().ireduce(types::I32, object))
    }

    /// Long arrays are filled by the runtime, which is quicker at it once the call is paid for.
    fn new_array(&mut self, ty: TypeIndex, value: Value, length: Value) -> ir::Value {
        let (long, short, fill, filled) =
            (self.new_block(false), self.new_block(false), self.new_block(false), self.new_block(false));
        let (array, count) = (self.b.append_block_param(filled, types::I32), self.widen(length));
        let is_long =
            self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, count, crate::limits::MAX_INLINE_ARRAY_LENGTH);
        self.b.ins().brif(is_long, long, &[], short, &[]);

        self.b.switch_to_block(long);
        let args = self.get_all(&[value, length]);
        let made = self.builtin(Builtin::ArrayNew(ty), &args, Some(Kind::Gc)).map(ir::BlockArg::from);
        self.b.ins().jump(filled, &made);

        self.b.switch_to_block(short);
        let access = Access::of(self.graph.module.array_element(ty), false);
        let payload = self.b.ins().ishl_imm_u(count, i64::from(access.bytes.ilog2()));
        let (base, reference) = self.allocate_array(ty, count, payload);
        let (value, left) = (self.get(value), self.b.append_block_param(fill, POINTER));
        self.b.ins().brif(payload, fill, &[payload.into()], filled, &[reference.into()]);

        self.b.switch_to_block(fill);
        let left = self.b.ins().iadd_imm_s(left, -i64::from(access.bytes));
        let base = self.b.ins().iadd(base, left);
        self.store(&Address { base, offset: ARRAY_ELEMENTS_OFFSET as i32, flags: TRUSTED }, access, value);
        self.b.ins().brif(left, fill, &[left.into()], filled, &[reference.into()]);

        self.b.switch_to_block(filled);
        array
    }
}
