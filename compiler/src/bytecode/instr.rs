//! The instructions of the slot bytecode.

use super::ops::{BinaryOp, UnaryOp, VectorOp};
use crate::abi::{Builtin, Field, TrapCode};
use crate::module::*;

crate::index_type! {
    /// A 64-bit cell of a frame: parameters, then locals, then operands. A vector is named by the first of its two.
    Slot = "s";
    /// The position of an instruction in its function. Profiles and deopt states are keyed by it.
    Pc = "@";
    Label = "L";
    LoopId = "loop";
    /// An entry of [`super::Bytecode::calls`].
    CallId = "call";
    /// An entry of [`super::Bytecode::stack_nodes`].
    StackNodeId = "node";
}

impl Slot {
    /// In no frame.
    pub const NONE: Self = Self(u32::MAX - 1);
    /// In no frame either, and not [`Self::NONE`].
    pub const NONE_EITHER: Self = Self(u32::MAX - 2);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Slot(Slot),
    /// A slot that is dead after this read.
    Last(Slot),
    /// The bits of a scalar, or a vector whose upper half is zero.
    Const(u64),
}

impl Operand {
    #[inline]
    pub fn slot(self) -> Option<Slot> {
        match self {
            Self::Slot(slot) | Self::Last(slot) => Some(slot),
            Self::Const(_) => None,
        }
    }
}

/// A run of entries in one of a function's pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of<T>(self, pool: &[T]) -> &[T] {
        &pool[self.start as usize..self.end as usize]
    }
}

/// How a value is held in memory: its kind, and how many of its low bytes are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub kind: Kind,
    pub bytes: u8,
    /// Whether a narrow load extends the sign.
    pub signed: bool,
}

impl Access {
    pub const fn whole(kind: Kind) -> Self {
        Self { kind, bytes: kind.bytes() as u8, signed: false }
    }

    pub const fn unsigned(kind: Kind, bytes: u8) -> Self {
        Self { kind, bytes, signed: false }
    }

    pub const fn signed(kind: Kind, bytes: u8) -> Self {
        Self { kind, bytes, signed: true }
    }

    pub const fn of(storage: Storage, signed: bool) -> Self {
        Self { kind: storage.kind(), bytes: storage.bytes() as u8, signed }
    }

    /// What a scalar load gives where memory has these bits.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        let unused = 64 - 8 * u32::from(self.bytes);
        let wide = if self.signed { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused };
        if self.kind.bytes() == 4 { u64::from(wide as u32) } else { wide }
    }

    pub const fn is_whole(self) -> bool {
        self.bytes as u32 == self.kind.bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryAccess {
    pub access: Access,
    pub memory: MemoryIndex,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Load,
    Store,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
}

/// A comparison, or `I32And` for a test of bits, that is true when it gives anything but zero.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub op: BinaryOp,
    pub a: Operand,
    pub b: Operand,
    pub negated: bool,
}

impl Condition {
    pub fn inverted(self) -> Self {
        match self.op.negated() {
            Some(op) => Self { op, ..self },
            None => Self { negated: !self.negated, ..self },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Direct(FuncIndex),
    Table { table: TableIndex, ty: TypeIndex, index: Operand },
    Reference { ty: TypeIndex, reference: Operand },
}

/// Where an exception goes in the frame that catches it.
#[derive(Clone, Copy, Debug)]
pub struct Handler {
    pub label: Label,
    pub exception: Slot,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub callee: Callee,
    pub args: Span,
    pub is_tail: bool,
    pub handler: Option<Handler>,
}

/// What a cast tests for, null aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastTarget {
    I31,
    Eq,
    Struct,
    Array,
    Object(TypeIndex),
    Func(TypeIndex),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cast {
    pub target: CastTarget,
    pub nullable: bool,
}

/// The slots of the operand stack that hold values at some point: a list through [`super::Bytecode::stack_nodes`].
pub type StackShape = Option<StackNodeId>;

#[derive(Clone, Copy, Debug)]
pub enum Instr {
    /// Starts every function, and zeroes its locals.
    Enter,
    Label(Label),
    /// Follows the label that a loop's back edges go to.
    Loop(LoopId),
    /// No back edge of the loop lies past this.
    LoopEnd(LoopId),
    /// Follows the label of a [`Handler`].
    Landing,
    /// A site of a value profile.
    Observe {
        slot: Slot,
        kind: Kind,
        origin: Origin,
        gain: Gain,
    },
    Fuel(u32),
    /// Pays for the bytes or elements of the bulk operator that follows.
    FuelPerUnit {
        count: Operand,
        kind: Kind,
        per_unit: u32,
    },
    /// Sees whether a deadline has passed. `stack` is set only if the site [can resume](PollSite::can_resume).
    Poll {
        site: PollSite,
        stack: StackShape,
    },

    Jump(Label),
    /// `likely` is the module's own hint.
    Branch {
        condition: Condition,
        target: Label,
        likely: Option<bool>,
    },
    /// The last target is the default.
    Switch {
        index: Operand,
        targets: Span,
    },
    Return(Span),
    /// Results go to consecutive slots from `dst`.
    Call {
        dst: Slot,
        call: CallId,
        stack: StackShape,
    },
    /// Throws out of this function.
    Throw(Operand),
    Trap(TrapCode),
    /// Traps if the value is zero.
    Require {
        value: Operand,
        kind: Kind,
        trap: TrapCode,
    },

    Copy {
        dst: Slot,
        src: Operand,
        kind: Kind,
    },
    Select {
        dst: Slot,
        kind: Kind,
        condition: Operand,
        a: Operand,
        b: Operand,
    },
    Unary {
        dst: Slot,
        op: UnaryOp,
        a: Operand,
    },
    Binary {
        dst: Slot,
        op: BinaryOp,
        a: Operand,
        b: Operand,
    },
    VectorConst {
        dst: Slot,
        bytes: [u8; 16],
    },
    Vector {
        dst: Slot,
        op: VectorOp,
        lane: u8,
        args: [Slot; 3],
    },
    Shuffle {
        dst: Slot,
        a: Slot,
        b: Slot,
        lanes: [u8; 16],
    },

    GlobalGet {
        dst: Slot,
        global: GlobalIndex,
        kind: Kind,
    },
    GlobalSet {
        global: GlobalIndex,
        kind: Kind,
        value: Operand,
    },
    Load {
        dst: Slot,
        place: MemoryAccess,
        address: Operand,
    },
    Store {
        place: MemoryAccess,
        address: Operand,
        value: Operand,
    },
    /// `args` are the address and the operands.
    Atomic {
        dst: Slot,
        op: AtomicOp,
        place: MemoryAccess,
        args: Span,
    },
    Fence,
    MemorySize {
        dst: Slot,
        memory: MemoryIndex,
    },
    TableGet {
        dst: Slot,
        table: TableIndex,
        index: Operand,
    },
    TableSet {
        table: TableIndex,
        index: Operand,
        value: Operand,
    },
    TableSize {
        dst: Slot,
        table: TableIndex,
    },
    Builtin {
        dst: Slot,
        result: Option<Kind>,
        builtin: Builtin,
        args: Span,
        stack: StackShape,
    },

    RefFunc {
        dst: Slot,
        func: FuncIndex,
    },
    TagId {
        dst: Slot,
        tag: TagIndex,
    },
    /// Makes a struct, an exception or a short array from every field; an array's first is its length.
    /// `stack` includes the fields.
    New {
        dst: Slot,
        ty: TypeIndex,
        fields: Span,
        stack: StackShape,
    },
    FieldGet {
        dst: Slot,
        object: Operand,
        field: Field,
        signed: bool,
    },
    FieldSet {
        object: Operand,
        field: Field,
        value: Operand,
    },
    ElementGet {
        dst: Slot,
        array: Operand,
        index: Operand,
        access: Access,
    },
    ElementSet {
        array: Operand,
        index: Operand,
        value: Operand,
        access: Access,
    },
    /// Gives 1 if the reference passes the cast.
    Test {
        dst: Slot,
        reference: Operand,
        cast: Cast,
    },
    /// Traps unless the reference passes the cast.
    Cast {
        reference: Operand,
        cast: Cast,
    },
}

/// Why a poll is there, which tells the compiler when it can do without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollSite {
    /// A function's entry or a loop's header.
    Header,
    /// After many operators.
    LongWay,
    /// Before a bulk operator. The runtime cuts one short only to end the guest, so a callback gets its turn here.
    Bulk,
    /// Between a call and another that may go to the host.
    Call,
    /// Between a call and the function's return.
    Return,
}

impl PollSite {
    /// Whether the poll lies between operators, where the collector knows the frame and so the host may be called.
    /// Other polls see only the deadlines that end the guest.
    pub fn can_resume(self) -> bool {
        matches!(self, Self::Header | Self::LongWay | Self::Bulk)
    }
}

/// What knowing a value would save.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gain {
    #[default]
    Nothing,
    /// It decides a branch, which the branch profile also sees.
    Branch,
    /// It is a function to call, or an object whose constant fields lead to one.
    Target,
    /// It is a multiplier, a shift count or a loop bound.
    Arithmetic,
    /// It is a divisor or a copy length.
    Large,
}

/// Where a profiled value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Parameter,
    LoopEntry,
    Load,
    Global,
    CallResult,
}

impl Instr {
    /// Whether the next instruction can only be reached by a jump. Tail calls are such too; see
    /// [`super::Bytecode::ends_flow`].
    pub(super) fn ends_flow(&self) -> bool {
        matches!(self, Self::Jump(_) | Self::Switch { .. } | Self::Return(_) | Self::Throw(_) | Self::Trap(_))
    }

    /// The slot that an instruction with a result writes.
    #[inline]
    pub fn dst_mut(&mut self) -> Option<&mut Slot> {
        use Instr::*;
        match self {
            Atomic { op: AtomicOp::Store, .. } | Builtin { result: None, .. } => None,
            Call { dst, .. } | Copy { dst, .. } | Select { dst, .. } | Unary { dst, .. } | Binary { dst, .. } => {
                Some(dst)
            }
            VectorConst { dst, .. } | Vector { dst, .. } | Shuffle { dst, .. } | GlobalGet { dst, .. } => Some(dst),
            Load { dst, .. } | Atomic { dst, .. } | MemorySize { dst, .. } | TableGet { dst, .. } => Some(dst),
            TableSize { dst, .. } | Builtin { dst, .. } | RefFunc { dst, .. } | TagId { dst, .. } => Some(dst),
            New { dst, .. } | FieldGet { dst, .. } | ElementGet { dst, .. } | Test { dst, .. } => Some(dst),
            _ => None,
        }
    }
}
