//! The operations that both tiers leave to the runtime.

use crate::module::{DataIndex, ElemIndex, MemoryIndex, TableIndex, TypeIndex};
use serde::{Deserialize, Serialize};

/// A call into the runtime. Operands arrive in consecutive 64-bit slots, zero-extended and in Wasm's order (a vector
/// takes two, low half first), and the result replaces the first. Those named after an operator mean that operator.
///
/// Operand slots are not GC roots: a builtin that may collect roots its own operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Builtin {
    MemoryGrow(MemoryIndex),
    MemoryCopy {
        dst: MemoryIndex,
        src: MemoryIndex,
    },
    MemoryFill(MemoryIndex),
    MemoryInit(MemoryIndex, DataIndex),
    DataDrop(DataIndex),
    /// `(address, count, static offset) -> woken`
    AtomicNotify(MemoryIndex),
    /// `(address, expected, timeout, static offset) -> outcome`
    AtomicWait32(MemoryIndex),
    /// `(address, expected, timeout, static offset) -> outcome`
    AtomicWait64(MemoryIndex),
    TableGrow(TableIndex),
    TableFill(TableIndex),
    TableCopy {
        dst: TableIndex,
        src: TableIndex,
    },
    TableInit(TableIndex, ElemIndex),
    ElemDrop(ElemIndex),
    /// `(bytes) -> reference`: the slow path of bump allocation. The caller writes the header and every field before
    /// anything else can collect.
    Allocate,
    /// `(value, length) -> array`
    ArrayNew(TypeIndex),
    ArrayNewData(TypeIndex, DataIndex),
    ArrayNewElem(TypeIndex, ElemIndex),
    ArrayFill(TypeIndex),
    /// Carries the destination's type.
    ArrayCopy(TypeIndex),
    ArrayInitData(TypeIndex, DataIndex),
    ArrayInitElem(TypeIndex, ElemIndex),
    /// `(exception)`: `throw_ref`, which traps on null.
    Throw,
    /// `(needed)`: adds to the fuel in the store's cells, up to this much or more, and traps if that stays negative. It
    /// may suspend the guest, but changes nothing else and does not collect.
    Refuel,
    /// Traps, or asks the host's callback, which may do anything to the store.
    Deadline,
    /// `() -> whether to stay in this unit`: shows the runtime a frame at its dispatch loop's header. The frame's slots
    /// are in the transfer area. It changes nothing that the guest can see.
    SampleDispatch,
}
