//! Quick code: machine code that does just what a function's threaded instructions do, without their dispatch.
//!
//! It keeps the interpreter's frames, accumulators and profiles, and follows the handlers' calling convention. So control
//! can pass between the two at any instruction, and quick code has only the usual case of the frequent ones. For a trap,
//! a counter that is due or anything rare, it changes nothing and *retries* the instruction in its handler.
//!
//! The runtime reads the threaded code, and hands each instruction that has run to a [`Backend`]. All positions here are
//! offsets in bytes from the start of that code, and slots are offsets from the frame.

use crate::bytecode::Access;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::Kind;

/// An instruction starts with the address of its handler.
pub const HANDLER_BYTES: u32 = 8;

/// Where a scalar is read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Slot(i32),
    Accumulator,
    Immediate(u64),
}

/// A result goes to its accumulator, and to this slot if there is one.
pub type Sink = Option<i32>;

#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// In memory 0, which is 32-bit. If it is guarded at this offset, an access out of bounds faults.
    Memory {
        address: Source,
        offset: u32,
        is_guarded: bool,
    },
    Context(i32),
    /// At the address in this field of the context.
    Indirect(i32),
}

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    /// The address of its cell.
    Defined(u64),
    /// Its record is in the accumulator, and this is the call's profile.
    Record { profile: u32 },
}

#[derive(Clone, Copy, Debug)]
pub enum Op<'a> {
    Move {
        kind: Kind,
        src: Source,
        dst: Sink,
    },
    Select {
        condition: Source,
        a: Source,
        b: Source,
        dst: Sink,
    },
    Unary {
        op: UnaryOp,
        a: Source,
        dst: Sink,
    },
    Binary {
        op: BinaryOp,
        a: Source,
        b: Source,
        dst: Sink,
    },
    Load {
        place: Place,
        access: Access,
        dst: Sink,
    },
    Store {
        place: Place,
        access: Access,
        value: Source,
    },
    /// A profile of a value of this kind.
    Observe {
        slot: i32,
        kind: Kind,
        cell: u32,
    },
    /// A profile that has become generic.
    Nothing,
    /// Clears the slots from the first offset to the second.
    Enter {
        locals: (i32, i32),
        frame_end: i32,
        counter: u32,
    },
    LoopHeader {
        counter: u32,
    },
    Fuel(u32),
    /// Tests the flag at this offset in the store's cells.
    Poll(i32),
    Jump(u32),
    /// `counts` are those of the taken way and of the other.
    Branch {
        op: BinaryOp,
        a: Source,
        b: Source,
        negated: bool,
        target: u32,
        counts: u32,
        is_mostly_taken: bool,
    },
    /// The last target is the default. `counts` is the first's, and each of the others lies two words further on.
    Switch {
        index: Source,
        targets: &'a [u32],
        counts: u32,
    },
    /// Puts a table's element in the accumulator. The fields are those of the table's record and of the expected type.
    Resolve {
        index: Source,
        table: i32,
        type_id: i32,
    },
    /// The arguments are slots or 32-bit constants, and go `distance` above this frame. A tail call has no trailer.
    Call {
        callee: Callee,
        distance: u32,
        args: &'a [Source],
        trailer: Option<u64>,
    },
    Return(Option<(Kind, Source)>),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub op: Op<'a>,
    pub position: u32,
    /// The position after it.
    pub next: u32,
    pub handler: u64,
    /// Whether the interpreter is to be able to go on in quick code here.
    pub is_entry: bool,
}

/// Where the interpreter keeps what quick code shares with it.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The fields of a frame's header, from the frame.
    pub return_ip: i32,
    pub function: i32,
    /// Sixteen bytes.
    pub zeros: i32,
    /// The last eight bytes of the call. They are the slot for its result, and the distance between the frames.
    pub trailer: i32,
    pub result_slot: i32,
    pub frame_distance: i32,
    /// In a function's cell: the address of its first instruction.
    pub entry_point: i32,
    /// In a counter, which starts with its runs: the runs at which it is due.
    pub due: u32,
    /// The handler to go to after a fault.
    pub on_fault: u64,
}

/// It holds no address of its own or of the threaded code. After a fault it is to go on at its first byte.
#[derive(Debug, Default)]
pub struct QuickCode {
    pub bytes: Vec<u8>,
    /// For each entry: its position, and the offset of the code that can stand in for its handler.
    pub entries: Vec<(u32, u32)>,
    /// For each access that may fault, ascending: its offset, and the position after its instruction.
    pub accesses: Vec<(u32, u32)>,
}

/// Makes the quick code of one function.
pub trait Backend {
    fn supports(&self, op: &Op<'_>) -> bool;

    /// Positions ascend. Where control goes to one that is never added, the interpreter takes over.
    fn add(&mut self, instruction: &Instruction<'_>);

    fn finish(&mut self) -> QuickCode;
}

impl Op<'_> {
    /// Whether quick code goes on at the next position by itself. After a call it comes back through an entry.
    pub fn falls_through(&self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Switch { .. } | Self::Call { .. } | Self::Return(_))
    }
}
