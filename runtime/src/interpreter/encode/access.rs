//! Encodes accesses to memories, globals, tables and objects.

use super::{Encoder, Input, Producer, producer, with_source};
use crate::interpreter::code::CellKind;
use crate::interpreter::machine::dispatch::{Handler, handler_of};
use crate::interpreter::machine::operand::{Immediate, InAccumulator, InSlot, Source};
use crate::interpreter::machine::place::{
    AnyMemory, ArrayElement, Demand, FirstMemory, ImportedGlobal, InContext, ObjectField, Place, TableElement,
};
use crate::interpreter::steps::access::{Bulk, Load, Store, VectorLoad, VectorStore};
use crate::interpreter::steps::numeric::Move;
use crate::interpreter::steps::object::{Allocate, FieldAddress, TestFunc, TestObject};
use wager_compiler::abi::{BINDING_RECORD, Builtin, TrapCode, TypeClass};
use wager_compiler::bytecode::{Access, Cast, CastTarget, Instr, MemoryAccess, Operand, Slot, Span, object_layout};
use wager_compiler::module::{FuncIndex, GlobalIndex, Kind, MemoryIndex, TableIndex, TypeIndex};
use wager_compiler::profile::ValueCell;

/// A [`Place`], with its operands.
#[derive(Clone, Copy)]
enum Location {
    FirstMemory { address: Input, offset: u32 },
    AnyMemory { address: Slot, offset: u64, record: i32 },
    InContext(i32),
    ImportedGlobal(i32),
    TableElement { index: Input, record: i32 },
    ObjectField { object: Input, offset: u32 },
    ArrayElement { array: Slot, index: Input },
}

/// Evaluates `$body` with `$name` as the [`Place`] of a [`Location`].
macro_rules! with_place {
    ($location:expr, $name:ident => $body:expr) => {
        match $location {
            Location::FirstMemory { address, .. } => with_source!(address, A => with_source!(@as FirstMemory<A>, $name => $body)),
            Location::AnyMemory { .. } => with_source!(@as AnyMemory, $name => $body),
            Location::InContext(_) => with_source!(@as InContext, $name => $body),
            Location::ImportedGlobal(_) => with_source!(@as ImportedGlobal, $name => $body),
            Location::TableElement { index, .. } => with_source!(index, A => with_source!(@as TableElement<A>, $name => $body)),
            Location::ObjectField { object, .. } => with_source!(object, A => with_source!(@as ObjectField<A>, $name => $body)),
            Location::ArrayElement { index, .. } => with_source!(index, A => with_source!(@as ArrayElement<A>, $name => $body)),
        }
    };
}

pub(super) fn load_handlers<P: Place>(access: Access) -> Producer {
    match (access.kind, access.bytes, access.signed) {
        (Kind::F32, ..) => producer!(D => Load<P, (f32, f32), D>),
        (Kind::F64, ..) => producer!(D => Load<P, (f64, f64), D>),
        (Kind::I32, 1, true) => producer!(D => Load<P, (i8, i32), D>),
        (Kind::I32, 2, true) => producer!(D => Load<P, (i16, i32), D>),
        (Kind::I64, 1, true) => producer!(D => Load<P, (i8, i64), D>),
        (Kind::I64, 2, true) => producer!(D => Load<P, (i16, i64), D>),
        (Kind::I64, 4, true) => producer!(D => Load<P, (i32, i64), D>),
        (_, 1, _) => producer!(D => Load<P, (u8, u32), D>),
        (_, 2, _) => producer!(D => Load<P, (u16, u32), D>),
        (_, 4, _) => producer!(D => Load<P, (u32, u32), D>),
        _ => producer!(D => Load<P, (u64, u64), D>),
    }
}

pub(super) fn store_handler<P: Place, A: Source>(access: Access) -> Handler {
    match (access.kind, access.bytes) {
        (Kind::F32, _) => handler_of::<Store<P, (f32, f32), A>>(),
        (Kind::F64, _) => handler_of::<Store<P, (f64, f64), A>>(),
        (_, 1) => handler_of::<Store<P, (u8, u32), A>>(),
        (_, 2) => handler_of::<Store<P, (u16, u32), A>>(),
        (_, 4) => handler_of::<Store<P, (u32, u32), A>>(),
        _ => handler_of::<Store<P, (u64, u64), A>>(),
    }
}

impl Encoder<'_> {
    #[inline]
    pub(super) fn access(&mut self, instr: &Instr) -> bool {
        match *instr {
            Instr::Load { dst, place, address } => {
                let location = self.in_memory(place, address);
                self.load(dst, location, place.access);
            }
            Instr::Store { place, address, value } => {
                let location = self.in_memory(place, address);
                self.store(location, place.access, value);
            }
            Instr::GlobalGet { dst, global, kind } => self.load(dst, self.global(global), Access::whole(kind)),
            Instr::GlobalSet { global, kind, value } => self.store(self.global(global), Access::whole(kind), value),
            Instr::TableGet { dst, table, index } => {
                let location = self.in_table(table, index);
                self.load(dst, location, Access::whole(Kind::I64));
            }
            Instr::TableSet { table, index, value } => {
                let location = self.in_table(table, index);
                self.store(location, Access::whole(Kind::I64), value);
            }
            Instr::FieldGet { dst, object, field, signed } => {
                let location = Location::ObjectField { object: self.input(object, Kind::Gc), offset: field.offset };
                self.load(dst, location, Access::of(field.storage, signed));
            }
            Instr::FieldSet { object, field, value } => {
                let location = Location::ObjectField { object: self.input(object, Kind::Gc), offset: field.offset };
                self.store(location, Access::of(field.storage, false), value);
            }
            Instr::ElementGet { dst, array, index, access } => {
                let location =
                    Location::ArrayElement { array: self.in_slot(array, 2), index: self.input(index, Kind::I32) };
                self.load(dst, location, access);
            }
            Instr::ElementSet { array, index, value, access } => {
                let location =
                    Location::ArrayElement { array: self.in_slot(array, 2), index: self.input(index, Kind::I32) };
                self.store(location, access, value);
            }
            Instr::TagId { dst, tag } => {
                self.load(dst, Location::InContext(self.source.layout.tag(tag)), Access::whole(Kind::I32));
            }
            Instr::RefFunc { dst, func } => self.func_record(dst, func),
            Instr::New { dst, ty, fields, .. } => self.new_object(dst, ty, fields),
            Instr::Test { dst, reference, cast } => self.test(dst, reference, cast),
            Instr::Cast { reference, cast } => {
                self.test(self.scratch(0), reference, cast);
                self.require(Operand::Last(self.scratch(0)), TrapCode::CastFailure);
            }
            Instr::Builtin { builtin: Builtin::MemoryCopy { dst, src }, args, .. }
                if dst == src && self.is_first(dst) =>
            {
                self.bulk::<false>(args);
            }
            Instr::Builtin { builtin: Builtin::MemoryFill(memory), args, .. } if self.is_first(memory) => {
                self.bulk::<true>(args);
            }
            _ => return false,
        }
        true
    }

    fn is_first(&self, memory: MemoryIndex) -> bool {
        let ty = &self.source.info.memories[memory];
        memory.as_u32() == 0 && !ty.memory64 && !ty.shared
    }

    #[inline]
    fn in_memory(&mut self, MemoryAccess { memory, offset, .. }: MemoryAccess, address: Operand) -> Location {
        if self.is_first(memory) {
            return Location::FirstMemory { address: self.input(address, Kind::I32), offset: offset as u32 };
        }
        let record = self.source.layout.memory(memory) + BINDING_RECORD;
        Location::AnyMemory { address: self.in_slot(address, 2), offset, record }
    }

    fn in_table(&mut self, table: TableIndex, index: Operand) -> Location {
        Location::TableElement {
            index: self.input(index, Kind::I64),
            record: self.source.layout.table(table) + BINDING_RECORD,
        }
    }

    fn global(&self, global: GlobalIndex) -> Location {
        let offset = self.source.layout.global(global);
        if let Some(copy) = self.source.layout.global_copy(&self.source.info, global) {
            return Location::InContext(copy);
        }
        let is_imported = self.source.info.is_imported_global(global);
        if is_imported { Location::ImportedGlobal(offset) } else { Location::InContext(offset) }
    }

    #[inline]
    fn location(&mut self, location: Location) {
        match location {
            Location::FirstMemory { address: base, offset } | Location::ObjectField { object: base, offset } => {
                self.operand(base);
                self.word(offset);
            }
            Location::AnyMemory { address, offset, record } => {
                self.slot(address);
                self.double_word(offset);
                self.field(record);
            }
            Location::InContext(offset) | Location::ImportedGlobal(offset) => self.field(offset),
            Location::TableElement { index, record } => {
                self.operand(index);
                self.field(record);
            }
            Location::ArrayElement { array, index } => {
                self.slot(array);
                self.operand(index);
            }
        }
    }

    fn load(&mut self, dst: Slot, location: Location, access: Access) {
        if access.kind == Kind::V128 {
            self.begin_with(with_place!(location, P => handler_of::<VectorLoad<P>>()));
            self.location(location);
            return self.result_slot(dst, access.kind);
        }
        self.produce(with_place!(location, P => load_handlers::<P>(access)), dst, access.kind, |this| {
            this.location(location)
        });
    }

    fn store(&mut self, location: Location, access: Access, value: Operand) {
        if access.kind == Kind::V128 {
            let value = self.in_slot(value, 0);
            self.begin_with(with_place!(location, P => handler_of::<VectorStore<P>>()));
            self.location(location);
            return self.slot(value);
        }
        let value = self.input(value, if access.is_whole() { access.kind } else { Kind::I32 });
        self.begin_with(with_place!(location, P => with_source!(value, V => store_handler::<P, V>(access))));
        self.location(location);
        self.operand(value);
    }

    fn bulk<const FILL: bool>(&mut self, args: Span) {
        let args = self.arguments(self.code.operands(args));
        if self.is_interruptible {
            self.begin::<Bulk<FILL, true>>()
        } else {
            self.begin::<Bulk<FILL, false>>()
        }
        self.argument_words(&args);
    }

    pub(super) fn func_record(&mut self, dst: Slot, func: FuncIndex) {
        let layout = &self.source.layout;
        match self.source.info.funcs[func].record.filter(|_| !self.source.info.is_imported(func)) {
            Some(position) => {
                let offset = layout.func_record(position);
                self.produce(producer!(D => FieldAddress<D>), dst, Kind::Func, |this| this.field(offset));
            }
            None => self.load(dst, Location::InContext(layout.imported_func(func)), Access::whole(Kind::Func)),
        }
    }

    fn new_object(&mut self, dst: Slot, ty: TypeIndex, values: Span) {
        let values = self.code.operands(values);
        let layout = object_layout(&self.source.info, ty, values.len());
        self.begin::<Allocate>();
        self.word(layout.bytes);
        self.field(self.source.layout.type_id(ty));
        self.forget_accumulators();
        for (field, &(value, _)) in layout.fields.iter().zip(values) {
            let location = Location::ObjectField { object: Input::Accumulator, offset: field.offset };
            self.store(location, Access::of(field.storage, false), value);
        }
        self.produce(producer!(D => Move<u32, InAccumulator, D>), dst, Kind::Gc, |_| {});
    }

    fn test(&mut self, dst: Slot, reference: Operand, Cast { target, nullable }: Cast) {
        let reference = self.in_slot(reference, 0);
        let mut demand = Demand { null_passes: nullable, i31_passes: false, classes: 0, depth: 0, type_id: 0 };
        match target {
            CastTarget::I31 => demand.i31_passes = true,
            CastTarget::Eq => {
                demand.i31_passes = true;
                demand.classes = TypeClass::Struct as u8 | TypeClass::Array as u8;
            }
            CastTarget::Struct => demand.classes = TypeClass::Struct as u8,
            CastTarget::Array => demand.classes = TypeClass::Array as u8,
            CastTarget::Object(ty) | CastTarget::Func(ty) => {
                demand.depth = self.source.info.types[ty].depth as u8;
                demand.type_id = self.source.layout.type_id(ty);
            }
        }
        let is_profiled = self.profiling.types && !matches!(target, CastTarget::Func(_) | CastTarget::I31);
        let handlers = match target {
            CastTarget::Func(_) => producer!(D => TestFunc<D>),
            _ if is_profiled => producer!(D => TestObject<D, true>),
            _ => producer!(D => TestObject<D, false>),
        };
        self.produce(handlers, dst, Kind::I32, |this| {
            this.slot(reference);
            let Demand { null_passes, i31_passes, classes, depth, type_id } = demand;
            this.word(u32::from_ne_bytes([null_passes.into(), i31_passes.into(), classes, depth]));
            this.field(type_id);
            if is_profiled {
                this.cell::<ValueCell<1>>(CellKind::Type);
            }
        });
    }
}
