//! The machine that runs threaded code: its registers, and the safe view of them that steps get.
//!
//! A [`Step`] says which operands it has, as a tuple of [`Operand`] types. Decoding turns their words into plain
//! values and into references that last for that one step: a slot, a place in memory whose bounds have been checked, a
//! profile cell. So a step never sees a raw pointer.
//!
//! # A valid machine
//!
//! The raw accesses in this folder share one condition. A [`Machine`] is *valid* if:
//!
//! 1. `context` is that of a live instance, whose store is lent to this thread.
//! 2. `ip` points into well-formed code of that instance's module. Code is *well formed* if the encoder made it from
//!    validated bytecode. Then each handler is followed by the operands that its instruction declares, slots lie in
//!    the frame or its slack, offsets lie in the context, jumps lead to instructions, and each value has the type that
//!    its reader expects.
//! 3. `frame` has begun, on the running fiber's slot stack, with room for the function's slots and the slack. The one
//!    exception is a function's first instruction, which checks for that room.
//! 4. `memory` and `memory_bytes` describe accessible bytes of memory 0, or `memory_bytes` is zero.
//!
//! The encoder and the steps are safe code, but the second condition trusts them to do what the bytecode says,
//! just as running machine code trusts the compiler.

pub(super) mod call;
pub(super) mod dispatch;
pub(super) mod frame;
pub(super) mod operand;
pub(super) mod place;

use crate::vm::Context;
use frame::{Frame, Ip};
use operand::Operand;
use wager_compiler::abi::TrapCode;
use wager_compiler::bytecode::ops::Number;
use wager_compiler::module::Kind;

/// The state that handlers pass to one another in registers.
pub(super) struct Machine {
    /// The next word to read.
    pub ip: Ip,
    pub frame: Frame,
    /// Memory 0, as it was when the driver last ran.
    pub memory: *mut u8,
    pub memory_bytes: u64,
    pub context: Context,
    /// The accumulators hold the latest result of each class. 32-bit integers are zero-extended.
    pub int: u64,
    pub single: f32,
    pub double: f64,
}

/// Why handlers handed control back to the driver. Except after a trap, `ip` is past the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Trap(TrapCode),
    /// Quick code has accessed a memory out of bounds. `ip` is the start of the function's threaded code.
    Faulted,
    /// The activation's first frame has returned.
    Finished,
    /// The frame belongs to a function that has no threaded code yet.
    Untranslated,
    /// The frame belongs to a function that has machine code.
    Compiled,
    /// The frame holds the arguments for a function of the host or of another instance.
    Foreign,
    EntryCounter,
    LoopCounter,
    HeapExhausted,
    /// The active fuel is overdrawn.
    FuelSpent,
    /// A deadline has passed, after which the guest may be allowed to go on.
    Deadline,
    /// An instruction that the driver executes.
    Slow,
    /// The native stack has sunk, so some handler's last call was not a jump. Returning to the driver frees it.
    StackSunk,
}

impl From<TrapCode> for Stop {
    #[inline(always)]
    fn from(trap: TrapCode) -> Self {
        Self::Trap(trap)
    }
}

/// The meaning of one threaded instruction.
pub(super) trait Step: 'static {
    /// In the order in which the encoder writes them.
    type Operands: Operand;

    fn step(machine: &mut Running<'_>, operands: <Self::Operands as Operand>::Value<'_>) -> Result<(), Stop>;
}

/// A valid machine, in the middle of a step. Only the dispatch makes one.
pub(super) struct Running<'a>(&'a mut Machine);

impl Running<'_> {
    #[inline(always)]
    pub fn set_accumulator<N: Number>(&mut self, value: N) {
        self.0.set_accumulator(value);
    }
}

impl Machine {
    /// Its accumulators are zero, and it has no memory yet.
    #[inline]
    pub fn new(context: Context, ip: Ip, frame: Frame) -> Self {
        let memory = std::ptr::null_mut();
        Self { ip, frame, memory, memory_bytes: 0, context, int: 0, single: 0.0, double: 0.0 }
    }

    /// Takes each as the bits of a slot.
    #[inline]
    pub fn set_accumulators(&mut self, [int, single, double]: [u64; 3]) {
        self.int = int;
        self.single = f32::from_slot(single);
        self.double = f64::from_slot(double);
    }

    #[inline(always)]
    fn accumulator<N: Number>(&self) -> N {
        N::from_slot(match N::KIND {
            Kind::F32 => self.single.to_slot(),
            Kind::F64 => self.double.to_slot(),
            _ => self.int,
        })
    }

    #[inline(always)]
    fn set_accumulator<N: Number>(&mut self, value: N) {
        match N::KIND {
            Kind::F32 => self.single = f32::from_slot(value.to_slot()),
            Kind::F64 => self.double = f64::from_slot(value.to_slot()),
            _ => self.int = value.to_slot(),
        }
    }
}
