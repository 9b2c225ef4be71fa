//! Globals, memories, tables and the store's cells.

use super::*;
use crate::abi::{BINDING_BASE, BINDING_RECORD, MemoryRecord, TableRecord};
use crate::bytecode::ops::UnaryOp;
use crate::header_offset;
use crate::module::{FuncIndex, GlobalIndex, MemoryIndex, TableIndex};
use std::mem::offset_of;

fn place(area: Area, kind: Kind, offset: usize) -> Place {
    Place { area, access: Access::whole(kind), offset: offset as i32, trap: None }
}

impl Builder<'_, '_> {
    pub(super) fn state_access(&mut self, instr: &Instr) -> Built {
        let layout = self.body.function.layout;
        match *instr {
            Instr::GlobalGet { dst, global, .. }
                if self.module.constant_object(global).is_some() && !self.is_foreign() =>
            {
                self.define(dst, Op::Object(global), &[], Kind::Gc);
            }
            Instr::GlobalGet { dst, global, kind } => {
                let value = self.immutable_global(global, kind).unwrap_or_else(|| self.read_global(global, kind));
                self.set(dst, value);
            }
            Instr::GlobalSet { global, kind, value } => {
                let ((base, place), value) = (self.global(global, kind), self.get(value, kind));
                self.effect(Op::Write(place), &[base, value]);
            }
            Instr::Load { dst, place, address } => {
                let address = self.address(place.memory, address);
                match self.foreign_memory(place.memory) {
                    Some(base) => self.define(dst, Op::IndexedLoad(place), &[address, base], place.access.kind),
                    None => self.define(dst, Op::Load(place), &[address], place.access.kind),
                }
            }
            Instr::Store { place, address, value } => {
                let (address, value) = (self.address(place.memory, address), self.get(value, place.access.kind));
                match self.foreign_memory(place.memory) {
                    Some(base) => self.effect(Op::IndexedStore(place), &[address, base, value]),
                    None => self.effect(Op::Store(place), &[address, value]),
                }
            }
            Instr::Atomic { dst, op, place, args } => match (op, self.operands(args)) {
                (AtomicOp::Store, args) => self.effect(Op::Atomic(op, place), &args),
                (_, args) => self.define(dst, Op::Atomic(op, place), &args, place.access.kind),
            },
            Instr::Fence => self.effect(Op::Fence, &[]),
            Instr::MemorySize { dst, memory } => {
                let record = self.instance_field(layout.memory(memory) + BINDING_RECORD, Kind::I64);
                let bytes = self.read(record, place(Area::Volatile, Kind::I64, offset_of!(MemoryRecord, length)));
                let pages = self.binary_with(BinaryOp::I64DivU, bytes, self.module.page_bytes(memory));
                self.set_address(dst, pages, self.module.memories[memory].memory64);
            }
            Instr::TableGet { dst, table, index } => {
                let element = self.table_element(table, index, false);
                self.set(dst, element);
            }
            Instr::TableSet { table, index, value } => {
                let (address, place) = self.table_place(table, index, false);
                let value = self.get(value, place.access.kind);
                self.effect(Op::Write(place), &[address, value]);
            }
            Instr::TableSize { dst, table } => {
                let (_, length) = self.table_extent(table);
                self.set_address(dst, length, self.module.tables[table].table64);
            }
            Instr::RefFunc { dst, func } => {
                let reference = self.func_ref(func);
                self.set(dst, reference);
            }
            Instr::TagId { dst, tag } => {
                let id = self.instance_field(layout.tag(tag), Kind::I32);
                self.set(dst, id);
            }
            _ => return self.object_access(instr),
        }
        Ok(())
    }

    fn read(&mut self, base: Value, place: Place) -> Value {
        self.value(Op::Read(place), &[base], place.access.kind)
    }

    fn address(&mut self, memory: MemoryIndex, operand: Operand) -> Value {
        self.get(operand, Kind::address(self.module.memories[memory].memory64))
    }

    fn set_address(&mut self, dst: Slot, wide: Value, is_64: bool) {
        if is_64 { self.set(dst, wide) } else { self.define(dst, Op::Unary(UnaryOp::I32WrapI64), &[wide], Kind::I32) }
    }

    /// In the unit's own context, whichever body this is.
    pub(super) fn context_place(&mut self, area: Area, kind: Kind, offset: i32) -> (Value, Place) {
        (self.graph.floating(Op::ContextAddress(0), Kind::I64), Place { offset, ..place(area, kind, 0) })
    }

    pub(super) fn cell_place(&mut self, kind: Kind, offset: usize) -> (Value, Place) {
        (self.cells, place(Area::Volatile, kind, offset))
    }

    /// Metered code uses the cells in every loop, so there their address is worth a register.
    pub(super) fn find_cells(&mut self) {
        let (settings, offset) = (self.request.settings, header_offset!(cells));
        self.cells = if settings.fuel || settings.interruption {
            let (context, place) = self.context_place(Area::Immutable, Kind::I64, offset);
            self.read(context, place)
        } else {
            self.graph.floating(Op::ContextField(offset), Kind::I64)
        };
    }

    /// The address of a word that is always zero.
    pub(super) fn zero_word(&mut self) -> Value {
        self.graph.floating(Op::ContextAddress(header_offset!(zero)), Kind::I64)
    }

    pub(super) fn read_global(&mut self, global: GlobalIndex, kind: Kind) -> Value {
        let (base, place) = self.global(global, kind);
        self.read(base, place)
    }

    /// Nothing for a reference to an object, which changes when the object moves, and for an import that has no copy.
    fn immutable_global(&mut self, global: GlobalIndex, kind: Kind) -> Option<Value> {
        if self.module.globals[global].mutable || kind == Kind::Gc {
            return None;
        }
        if let Some(bits) = self.known_global(global, kind) {
            return Some(self.graph.constant(bits, kind));
        }
        let layout = self.body.function.layout;
        let is_defined = global.as_u32() >= self.module.imported.globals;
        let offset = if is_defined { layout.global(global) } else { layout.global_copy(self.module, global)? };
        Some(self.instance_field(offset, kind))
    }

    fn global(&mut self, global: GlobalIndex, kind: Kind) -> (Value, Place) {
        let offset = self.body.function.layout.global(global);
        let area = |mutable| if self.module.globals[global].mutable { mutable } else { Area::Immutable };
        if self.module.is_imported_global(global) {
            let place = place(area(Area::ImportedGlobals), kind, 0);
            (self.instance_field(offset, Kind::I64), place)
        } else {
            // A foreign body may import any global of the unit's, and the other way round.
            let area = area(if self.has_foreign_bodies { Area::ImportedGlobals } else { Area::Global(global) });
            (self.instance_address(0), Place { offset, ..place(area, kind, 0) })
        }
    }

    pub(super) fn func_ref(&mut self, func: FuncIndex) -> Value {
        let layout = self.body.function.layout;
        match (self.body.context, self.module.funcs[func].record) {
            _ if self.module.is_imported(func) => self.instance_field(layout.imported_func(func), Kind::Func),
            (Some(context), Some(position)) => {
                self.value(Op::RecordIn(layout.func_record(position)), &[context], Kind::Func)
            }
            (Some(_), None) => unreachable!("{func} has no record"),
            (None, _) => self.graph.floating(Op::FuncRef(func), Kind::Func),
        }
    }

    /// The base and the length.
    fn table_extent(&mut self, table: TableIndex) -> (Value, Value) {
        let binding = self.body.function.layout.table(table);
        if let Some(length) = self.module.fixed_table_length(table) {
            return (self.instance_field(binding + BINDING_BASE, Kind::I64), self.graph.constant(length, Kind::I64));
        }
        let record = self.instance_field(binding + BINDING_RECORD, Kind::I64);
        let [base, length] = [offset_of!(TableRecord, base), offset_of!(TableRecord, length)];
        (
            self.read(record, place(Area::Tables, Kind::I64, base)),
            self.read(record, place(Area::Tables, Kind::I64, length)),
        )
    }

    fn table_index(&mut self, table: TableIndex, index: Operand) -> Value {
        self.get(index, Kind::address(self.module.tables[table].table64))
    }

    /// An index past the end gives an address that traps or, if `reads_as_null`, one that holds null.
    fn table_place(&mut self, table: TableIndex, index: Operand, reads_as_null: bool) -> (Value, Place) {
        let ((base, length), index) = (self.table_extent(table), self.table_index(table, index));
        let address = self.value(Op::TableElement { reads_as_null, shift: 3 }, &[base, length, index], Kind::I64);
        let trap = (!reads_as_null).then_some(TrapCode::TableOutOfBounds);
        (address, Place { trap, ..place(Area::Tables, self.module.table_kind(table), 0) })
    }

    pub(super) fn table_element(&mut self, table: TableIndex, index: Operand, reads_as_null: bool) -> Value {
        let (address, place) = self.table_place(table, index, reads_as_null);
        self.read(address, place)
    }

    /// `slot` is below the table's declared length, so it needs no check.
    pub(super) fn element_in_slot(&mut self, table: TableIndex, slot: u32) -> Value {
        let (base, _) = self.table_extent(table);
        self.read(base, place(Area::Tables, self.module.table_kind(table), 8 * slot as usize))
    }

    pub(super) fn require_in_table(&mut self, table: TableIndex, index: Operand) {
        let ((_, length), mut index) = (self.table_extent(table), self.table_index(table, index));
        if self.graph.kind(index) == Kind::I32 {
            index = self.value(Op::Unary(UnaryOp::I64ExtendI32U), &[index], Kind::I64);
        }
        let is_inside = self.binary(BinaryOp::I64LtU, index, length);
        self.require(is_inside, TrapCode::TableOutOfBounds);
    }
}
