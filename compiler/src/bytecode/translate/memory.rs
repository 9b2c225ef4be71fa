//! Operators on memories and tables.

use super::*;
use crate::bytecode::ops::VectorOp;
use crate::module::Kind::{F32, F64, I32, I64, V128};
use wasmparser::{MemArg, MemArgTarget};

/// Each row has an operation's operators by kind, narrowest first.
macro_rules! atomic_operators {
    ($($op:ident: $a:ident $b:ident $c:ident, $d:ident $e:ident $f:ident $g:ident;)*) => {
        fn atomic_access(operator: &Operator<'_>) -> Option<(AtomicOp, MemoryAccess)> {
            let (op, kind, bytes, memarg) = match *operator {
                $(
                    Operator::$a { memarg } => (AtomicOp::$op, I32, 1, memarg),
                    Operator::$b { memarg } => (AtomicOp::$op, I32, 2, memarg),
                    Operator::$c { memarg } => (AtomicOp::$op, I32, 4, memarg),
                    Operator::$d { memarg } => (AtomicOp::$op, I64, 1, memarg),
                    Operator::$e { memarg } => (AtomicOp::$op, I64, 2, memarg),
                    Operator::$f { memarg } => (AtomicOp::$op, I64, 4, memarg),
                    Operator::$g { memarg } => (AtomicOp::$op, I64, 8, memarg),
                )*
                _ => return None,
            };
            Some((op, place(Access::unsigned(kind, bytes), memarg)))
        }
    };
}

atomic_operators! {
    Load: I32AtomicLoad8U I32AtomicLoad16U I32AtomicLoad,
        I64AtomicLoad8U I64AtomicLoad16U I64AtomicLoad32U I64AtomicLoad;
    Store: I32AtomicStore8 I32AtomicStore16 I32AtomicStore,
        I64AtomicStore8 I64AtomicStore16 I64AtomicStore32 I64AtomicStore;
    Add: I32AtomicRmw8AddU I32AtomicRmw16AddU I32AtomicRmwAdd,
        I64AtomicRmw8AddU I64AtomicRmw16AddU I64AtomicRmw32AddU I64AtomicRmwAdd;
    Sub: I32AtomicRmw8SubU I32AtomicRmw16SubU I32AtomicRmwSub,
        I64AtomicRmw8SubU I64AtomicRmw16SubU I64AtomicRmw32SubU I64AtomicRmwSub;
    And: I32AtomicRmw8AndU I32AtomicRmw16AndU I32AtomicRmwAnd,
        I64AtomicRmw8AndU I64AtomicRmw16AndU I64AtomicRmw32AndU I64AtomicRmwAnd;
    Or: I32AtomicRmw8OrU I32AtomicRmw16OrU I32AtomicRmwOr,
        I64AtomicRmw8OrU I64AtomicRmw16OrU I64AtomicRmw32OrU I64AtomicRmwOr;
    Xor: I32AtomicRmw8XorU I32AtomicRmw16XorU I32AtomicRmwXor,
        I64AtomicRmw8XorU I64AtomicRmw16XorU I64AtomicRmw32XorU I64AtomicRmwXor;
    Exchange: I32AtomicRmw8XchgU I32AtomicRmw16XchgU I32AtomicRmwXchg,
        I64AtomicRmw8XchgU I64AtomicRmw16XchgU I64AtomicRmw32XchgU I64AtomicRmwXchg;
    CompareExchange: I32AtomicRmw8CmpxchgU I32AtomicRmw16CmpxchgU I32AtomicRmwCmpxchg,
        I64AtomicRmw8CmpxchgU I64AtomicRmw16CmpxchgU I64AtomicRmw32CmpxchgU I64AtomicRmwCmpxchg;
}

fn memory_of(memarg: MemArg) -> MemoryIndex {
    match memarg.target {
        MemArgTarget::Memory(index) => MemoryIndex::from_u32(index),
        MemArgTarget::Array(_) => unreachable!("validation refuses byte access to arrays"),
    }
}

fn place(access: Access, memarg: MemArg) -> MemoryAccess {
    MemoryAccess { access, memory: memory_of(memarg), offset: memarg.offset }
}

/// Wide lanes travel as floats, whose loads and stores use vector registers and keep every bit.
fn lane_access(bytes: u8) -> (Access, [VectorOp; 3]) {
    use VectorOp::*;
    match bytes {
        1 => (Access::unsigned(I32, 1), [I8x16Splat, I8x16ReplaceLane, I8x16ExtractLaneU]),
        2 => (Access::unsigned(I32, 2), [I16x8Splat, I16x8ReplaceLane, I16x8ExtractLaneU]),
        4 => (Access::whole(F32), [F32x4Splat, F32x4ReplaceLane, F32x4ExtractLane]),
        _ => (Access::whole(F64), [F64x2Splat, F64x2ReplaceLane, F64x2ExtractLane]),
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Transfer {
    Load(Access),
    Store(Access),
}

impl Transfer {
    pub fn of(operator: &Operator<'_>) -> Option<(Self, MemArg)> {
        use Operator::*;
        Some(match *operator {
            I32Load { memarg } => (Self::Load(Access::whole(I32)), memarg),
            I64Load { memarg } => (Self::Load(Access::whole(I64)), memarg),
            F32Load { memarg } => (Self::Load(Access::whole(F32)), memarg),
            F64Load { memarg } => (Self::Load(Access::whole(F64)), memarg),
            V128Load { memarg } => (Self::Load(Access::whole(V128)), memarg),
            I32Load8S { memarg } => (Self::Load(Access::signed(I32, 1)), memarg),
            I32Load8U { memarg } => (Self::Load(Access::unsigned(I32, 1)), memarg),
            I32Load16S { memarg } => (Self::Load(Access::signed(I32, 2)), memarg),
            I32Load16U { memarg } => (Self::Load(Access::unsigned(I32, 2)), memarg),
            I64Load8S { memarg } => (Self::Load(Access::signed(I64, 1)), memarg),
            I64Load8U { memarg } => (Self::Load(Access::unsigned(I64, 1)), memarg),
            I64Load16S { memarg } => (Self::Load(Access::signed(I64, 2)), memarg),
            I64Load16U { memarg } => (Self::Load(Access::unsigned(I64, 2)), memarg),
            I64Load32S { memarg } => (Self::Load(Access::signed(I64, 4)), memarg),
            I64Load32U { memarg } => (Self::Load(Access::unsigned(I64, 4)), memarg),
            I32Store { memarg } => (Self::Store(Access::whole(I32)), memarg),
            I64Store { memarg } => (Self::Store(Access::whole(I64)), memarg),
            F32Store { memarg } => (Self::Store(Access::whole(F32)), memarg),
            F64Store { memarg } => (Self::Store(Access::whole(F64)), memarg),
            V128Store { memarg } => (Self::Store(Access::whole(V128)), memarg),
            I32Store8 { memarg } => (Self::Store(Access::unsigned(I32, 1)), memarg),
            I32Store16 { memarg } => (Self::Store(Access::unsigned(I32, 2)), memarg),
            I64Store8 { memarg } => (Self::Store(Access::unsigned(I64, 1)), memarg),
            I64Store16 { memarg } => (Self::Store(Access::unsigned(I64, 2)), memarg),
            I64Store32 { memarg } => (Self::Store(Access::unsigned(I64, 4)), memarg),
            _ => return None,
        })
    }
}

impl FunctionTranslator<'_> {
    pub(super) fn load_or_store(&mut self, operator: &Operator<'_>) -> bool {
        match Transfer::of(operator) {
            Some((Transfer::Load(access), memarg)) => self.load(place(access, memarg)),
            Some((Transfer::Store(access), memarg)) => self.store(place(access, memarg)),
            None => return false,
        }
        true
    }

    #[inline]
    pub(super) fn load(&mut self, place: MemoryAccess) {
        let address = self.pop();
        self.produce(place.access.kind, |dst| Instr::Load { dst, place, address });
    }

    #[inline]
    pub(super) fn store(&mut self, place: MemoryAccess) {
        let (value, address) = (self.pop(), self.pop());
        self.emit(Instr::Store { place, address, value });
    }

    /// Each of these is a scalar access and a lane operator, which the back end fuses again.
    pub(super) fn vector_memory(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        match *operator {
            V128Load8Splat { memarg } => self.load_splat(1, memarg),
            V128Load16Splat { memarg } => self.load_splat(2, memarg),
            V128Load32Splat { memarg } => self.load_splat(4, memarg),
            V128Load64Splat { memarg } => self.load_splat(8, memarg),
            V128Load8x8S { memarg } => self.load_extend(VectorOp::I16x8ExtendLowI8x16S, memarg),
            V128Load8x8U { memarg } => self.load_extend(VectorOp::I16x8ExtendLowI8x16U, memarg),
            V128Load16x4S { memarg } => self.load_extend(VectorOp::I32x4ExtendLowI16x8S, memarg),
            V128Load16x4U { memarg } => self.load_extend(VectorOp::I32x4ExtendLowI16x8U, memarg),
            V128Load32x2S { memarg } => self.load_extend(VectorOp::I64x2ExtendLowI32x4S, memarg),
            V128Load32x2U { memarg } => self.load_extend(VectorOp::I64x2ExtendLowI32x4U, memarg),
            V128Load32Zero { memarg } | V128Load64Zero { memarg } => {
                self.push_const(0, V128);
                self.load_lane(if matches!(operator, V128Load32Zero { .. }) { 4 } else { 8 }, memarg, 0);
            }
            V128Load8Lane { memarg, lane } => self.load_lane(1, memarg, lane),
            V128Load16Lane { memarg, lane } => self.load_lane(2, memarg, lane),
            V128Load32Lane { memarg, lane } => self.load_lane(4, memarg, lane),
            V128Load64Lane { memarg, lane } => self.load_lane(8, memarg, lane),
            V128Store8Lane { memarg, lane } => self.store_lane(1, memarg, lane),
            V128Store16Lane { memarg, lane } => self.store_lane(2, memarg, lane),
            V128Store32Lane { memarg, lane } => self.store_lane(4, memarg, lane),
            V128Store64Lane { memarg, lane } => self.store_lane(8, memarg, lane),
            _ => return false,
        }
        true
    }

    fn load_splat(&mut self, bytes: u8, memarg: MemArg) {
        let (access, [splat, ..]) = lane_access(bytes);
        self.load(place(access, memarg));
        self.vector_op(splat, 0);
    }

    fn load_extend(&mut self, extend: VectorOp, memarg: MemArg) {
        self.load_splat(8, memarg);
        self.vector_op(extend, 0);
    }

    fn load_lane(&mut self, bytes: u8, memarg: MemArg, lane: u8) {
        let (access, [_, op, _]) = lane_access(bytes);
        let (address, _) = self.stack.peek(1);
        self.produce(access.kind, |dst| Instr::Load { dst, place: place(access, memarg), address });
        let (scalar, vector) = (self.pop_slot(), self.pop_slot());
        self.pop();
        self.produce(V128, |dst| Instr::Vector { dst, op, lane, args: [vector, scalar, scalar] });
    }

    fn store_lane(&mut self, bytes: u8, memarg: MemArg, lane: u8) {
        let (access, [.., extract]) = lane_access(bytes);
        self.vector_op(extract, lane);
        self.store(place(access, memarg));
    }

    pub(super) fn memory_or_table(&mut self, operator: &Operator<'_>) -> bool {
        use Operator::*;
        let (memory, table) = (MemoryIndex::from_u32, TableIndex::from_u32);
        let module = self.module;
        let address_kind = |index| Kind::address(module.memories[memory(index)].memory64);
        let index_kind = |index| Kind::address(module.tables[table(index)].table64);
        match *operator {
            MemorySize { mem } => self.produce(address_kind(mem), |dst| Instr::MemorySize { dst, memory: memory(mem) }),
            MemoryGrow { mem } => self.builtin(Builtin::MemoryGrow(memory(mem)), 1, Some(address_kind(mem))),
            MemoryCopy { dst_mem, src_mem } => {
                self.builtin(Builtin::MemoryCopy { dst: memory(dst_mem), src: memory(src_mem) }, 3, None);
            }
            MemoryFill { mem } => self.builtin(Builtin::MemoryFill(memory(mem)), 3, None),
            MemoryInit { data_index, mem } => {
                self.builtin(Builtin::MemoryInit(memory(mem), DataIndex::from_u32(data_index)), 3, None);
            }
            DataDrop { data_index } => self.builtin(Builtin::DataDrop(DataIndex::from_u32(data_index)), 0, None),
            TableGet { table: at } => {
                let (index, kind) = (self.pop(), module.table_kind(table(at)));
                self.produce(kind, |dst| Instr::TableGet { dst, table: table(at), index });
            }
            TableSet { table: at } => {
                let (value, index) = (self.pop(), self.pop());
                self.emit(Instr::TableSet { table: table(at), index, value });
            }
            TableSize { table: at } => self.produce(index_kind(at), |dst| Instr::TableSize { dst, table: table(at) }),
            TableGrow { table: at } => self.builtin(Builtin::TableGrow(table(at)), 2, Some(index_kind(at))),
            TableFill { table: at } => self.builtin(Builtin::TableFill(table(at)), 3, None),
            TableCopy { dst_table, src_table } => {
                self.builtin(Builtin::TableCopy { dst: table(dst_table), src: table(src_table) }, 3, None);
            }
            TableInit { elem_index, table: at } => {
                self.builtin(Builtin::TableInit(table(at), ElemIndex::from_u32(elem_index)), 3, None);
            }
            ElemDrop { elem_index } => self.builtin(Builtin::ElemDrop(ElemIndex::from_u32(elem_index)), 0, None),
            _ => return false,
        }
        true
    }

    pub(super) fn atomic(&mut self, operator: &Operator<'_>) -> bool {
        let mut waiting = |builtin: fn(MemoryIndex) -> Builtin, operands: usize, memarg: MemArg| {
            self.push_const(memarg.offset, I64);
            self.builtin(builtin(memory_of(memarg)), operands + 1, Some(I32));
        };
        match *operator {
            Operator::MemoryAtomicNotify { memarg } => waiting(Builtin::AtomicNotify, 2, memarg),
            Operator::MemoryAtomicWait32 { memarg } => waiting(Builtin::AtomicWait32, 3, memarg),
            Operator::MemoryAtomicWait64 { memarg } => waiting(Builtin::AtomicWait64, 3, memarg),
            Operator::AtomicFence { .. } => _ = self.emit(Instr::Fence),
            _ => {
                let Some((op, place)) = atomic_access(operator) else { return false };
                let args = self.pop_span(match op {
                    AtomicOp::Load => 1,
                    AtomicOp::CompareExchange => 3,
                    _ => 2,
                });
                let instr = |dst| Instr::Atomic { dst, op, place, args };
                match op {
                    AtomicOp::Store => _ = self.emit(instr(Slot::from_u32(0))),
                    _ => self.produce(place.access.kind, instr),
                }
            }
        }
        true
    }
}

impl ModuleInfo {
    pub fn table_kind(&self, table: TableIndex) -> Kind {
        self.reference_kind(self.tables[table].element_type.heap_type())
    }
}
