//! The graph's operations, and what the passes need to know of each.

use super::{StateId, Value, Values};
use crate::abi::{Builtin, TrapCode};
use crate::artifact::PositionId;
use crate::bytecode::ops::{BinaryOp, UnaryOp, VectorOp};
use crate::bytecode::{Access, AtomicOp, MemoryAccess};
use crate::deopt::Bet;
use crate::module::{FuncIndex, GlobalIndex, Kind, MemoryIndex, TypeIndex};

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Values,
    pub kind: Option<Kind>,
    /// For a node that can trap or call.
    pub position: Option<PositionId>,
}

impl Node {
    pub fn new(op: Op, args: &[Value], kind: Option<Kind>) -> Self {
        Self { op, args: args.into(), kind, position: None }
    }
}

/// A part of the state that no write to another part can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    /// Does not change while code can reach it.
    Immutable,
    Global(GlobalIndex),
    /// Two imports may be one global. In a unit with foreign bodies, this is the area of all globals.
    ImportedGlobals,
    Tables,
    Memories,
    /// The mutable fields at this offset, of all structs.
    Fields(u32),
    Elements,
    /// Another thread or the runtime may change it at any time.
    Volatile,
}

/// A location at an offset from an address or an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub area: Area,
    pub access: Access,
    pub offset: i32,
    /// The trap for a null base. Without one, the base is valid wherever it is defined.
    pub trap: Option<TrapCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallTarget {
    /// A function that the module defines.
    Direct(FuncIndex),
    /// The first argument is the record of a function of this type.
    Record(TypeIndex),
    /// The same, where the function is known to be of the running instance.
    OwnRecord(TypeIndex),
    /// The only argument is the code of a unit for one of this function's loops. The frame is in the transfer area.
    Resume(FuncIndex),
    /// The first arguments are the code and its context. The number is an index into [`super::Graph::signatures`].
    Code(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Low half first.
    Const([u64; 2]),
    /// The context pointer plus an offset.
    ContextAddress(i32),
    /// A field of the context that never changes.
    ContextField(i32),
    /// The id of a canonical type.
    TypeId(TypeIndex),
    /// A reference to a function that the module defines, in the running instance.
    FuncRef(FuncIndex),

    Param,
    /// Has been replaced.
    Alias(Value),

    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `(condition, a, b)`
    Select,
    /// `(base, length, index)`: the address of a table's element. Past the end it is one that traps, or one that holds
    /// null. The check is part of the node, so no fact that the passes learn can separate the two.
    TableElement {
        reads_as_null: bool,
        /// The logarithm of an element's size.
        shift: u8,
    },
    Vector(VectorOp, u8),
    Shuffle([u8; 16]),
    /// The object that an immutable global of the running instance was initialized with. Unlike a floating value it
    /// has a place in a block, since it changes when the object moves.
    Object(GlobalIndex),
    /// The address of the unit's [`crate::abi::WatchHeader`].
    WatchHeader,
    /// `(record)`: the context of a function that has been found to have this `cell`. What is read through it is there only
    /// in an instance of that function's module, so the node stays behind the test.
    CalleeContext(u64),
    /// `(context)`: the function record at this offset.
    RecordIn(i32),
    /// `(reference)`: the id of an object's type, or zero for null and i31.
    TypeOf,
    /// `(type id)`: the id of its ancestor at this depth, or zero.
    Ancestor(u32),
    /// `(type id)`: its [`crate::abi::TypeClass`], or zero.
    ClassOf,

    /// `(address)`
    Read(Place),
    /// `(address, value)`
    Write(Place),
    Load(MemoryAccess),
    Store(MemoryAccess),
    /// `(address)`: where that is in the host's address space, for a memory with guard pages.
    HostAddress(MemoryIndex),
    /// `(index, host address)`. The index and the offset are too small to reach past the guard pages. In a foreign body, the
    /// address is the base of that instance's memory.
    IndexedLoad(MemoryAccess),
    /// `(index, host address, value)`
    IndexedStore(MemoryAccess),
    Atomic(AtomicOp, MemoryAccess),
    Fence,
    /// `(destination, source, length)`
    MemoryCopy {
        dst: MemoryIndex,
        src: MemoryIndex,
    },
    /// `(destination, byte, length)`
    MemoryFill(MemoryIndex),
    FieldGet(Place),
    FieldSet(Place),
    /// `(array, index)`, after the index has been checked.
    ElementGet(Access),
    ElementSet(Access),
    /// As [`crate::bytecode::Instr::New`].
    New(TypeIndex),
    /// A `New` that no code needs unless it leaves through an exit, which then makes it.
    Virtual(TypeIndex),
    /// `(value, length)`
    NewArray(TypeIndex),

    /// Has no result of its own.
    Call(CallTarget),
    /// `(call)`
    Result(u32),
    Builtin(Builtin),
    /// `(condition)`: traps if it is zero.
    Require(TrapCode),
    /// `(condition)`: leaves the unit if it is zero.
    Guard {
        bet: Bet,
        state: StateId,
        may_hoist: bool,
    },

    // The rest are added just before lowering, when values are given their places. Each names a variable by a value.
    /// `(value)`: stores it in the variable's slot.
    Spill(Value),
    Reload(Value),
    /// In a frame state: what the variable's slot holds.
    Spilled(Value),
    /// `(value)`: the same, in a register of its own.
    Copy,
    /// `(context)`: the context pointer for the rest of the block.
    UseContext,
}

/// What a node may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Nothing,
    Only(Area),
    Anything,
}

impl Op {
    /// Such values are in no block. They are computed again at each use, which is cheaper than a register.
    pub fn is_floating(self) -> bool {
        matches!(
            self,
            Self::Const(_) | Self::ContextAddress(_) | Self::ContextField(_) | Self::TypeId(_) | Self::FuncRef(_)
        )
    }

    pub fn can_trap(self) -> bool {
        match self {
            Self::Unary(op) => op.can_trap(),
            Self::Binary(op) => op.is_division(),
            Self::Read(place) | Self::Write(place) | Self::FieldGet(place) | Self::FieldSet(place) => {
                place.trap.is_some()
            }
            Self::Load(_) | Self::Store(_) | Self::Atomic(..) | Self::MemoryCopy { .. } | Self::MemoryFill(_) => true,
            Self::IndexedLoad(_) | Self::IndexedStore(_) => true,
            Self::New(_) | Self::NewArray(_) | Self::Call(_) | Self::Builtin(_) | Self::Require(_) => true,
            _ => false,
        }
    }

    /// The area on which the result depends, besides the arguments.
    pub fn reads(self) -> Option<Area> {
        match self {
            Self::Read(place) | Self::FieldGet(place) => Some(place.area).filter(|&area| area != Area::Immutable),
            Self::Load(_) | Self::IndexedLoad(_) => Some(Area::Memories),
            Self::ElementGet(_) => Some(Area::Elements),
            _ => None,
        }
    }

    pub fn writes(self) -> Writes {
        match self {
            Self::Write(place) | Self::FieldSet(place) => Writes::Only(place.area),
            Self::Store(_) | Self::Atomic(..) | Self::Fence | Self::MemoryCopy { .. } | Self::MemoryFill(_) => {
                Writes::Only(Area::Memories)
            }
            Self::IndexedStore(_) => Writes::Only(Area::Memories),
            Self::ElementSet(_) => Writes::Only(Area::Elements),
            Self::Builtin(Builtin::Refuel | Builtin::SampleDispatch) => Writes::Only(Area::Volatile),
            Self::Call(_) | Self::Builtin(_) => Writes::Anything,
            _ => Writes::Nothing,
        }
    }

    /// Whether the same arguments always give the same result, or the same trap.
    pub fn is_function_of_args(self) -> bool {
        match self {
            Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Vector(..) | Self::Shuffle(_) => true,
            Self::Object(_) | Self::TypeOf | Self::Ancestor(_) | Self::ClassOf | Self::TableElement { .. } => true,
            Self::WatchHeader | Self::HostAddress(_) | Self::CalleeContext(_) | Self::RecordIn(_) => true,
            Self::Read(place) | Self::FieldGet(place) => place.area == Area::Immutable,
            _ => false,
        }
    }

    /// Whether the node must run even if nothing uses its result. Running out of heap is not a result to preserve.
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Guard { .. })
            || self.writes() != Writes::Nothing
            || self.can_trap() && !matches!(self, Self::New(_))
    }

    /// Whether the first argument is only tested against zero.
    pub fn takes_condition(self) -> bool {
        matches!(self, Self::Select | Self::Require(_) | Self::Guard { .. })
    }
}
