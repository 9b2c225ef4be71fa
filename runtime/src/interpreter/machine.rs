//! The state that handlers pass to one another in registers, and the reasons for which they stop.

use super::frame::{Frame, Ip, SlotOffset};
use crate::vm::Context;
use wager_compiler::abi::TrapCode;
use wager_compiler::bytecode::ops::Number;
use wager_compiler::module::Kind;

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
    /// # Safety
    /// `machine.ip` points at operands that the encoder wrote for this step, in code that runs in `machine.frame` for
    /// the instance of `machine.context`.
    unsafe fn step(machine: &mut Machine) -> Result<(), Stop>;
}

/// The methods that read the stream require that the next words are what the encoder wrote for that read.
impl Machine {
    #[inline(always)]
    pub unsafe fn next<T: Copy>(&mut self) -> T {
        // SAFETY: the caller vouches for the words.
        unsafe {
            let value = self.ip.cast::<T>().read_unaligned();
            self.ip = self.ip.byte_add(size_of::<T>());
            value
        }
    }

    /// A profile cell in the stream, which other threads update too.
    #[inline(always)]
    pub unsafe fn next_cell<'a, T: Sync>(&mut self) -> &'a T {
        // SAFETY: the caller vouches for the words. They are atomics, as are a cell's fields.
        unsafe {
            let cell = &*self.ip.cast::<T>();
            self.ip = self.ip.byte_add(size_of::<T>());
            cell
        }
    }

    #[inline(always)]
    pub unsafe fn next_slot(&mut self) -> *mut u64 {
        // SAFETY: the caller vouches for the word.
        self.frame.slot(unsafe { self.next::<SlotOffset>() })
    }

    /// A field of the context, named by its offset.
    #[inline(always)]
    pub unsafe fn next_field<T>(&mut self) -> *mut T {
        // SAFETY: the caller vouches for the word.
        self.context.at(unsafe { self.next::<i32>() })
    }

    /// A jump's destination, which is relative to the word that names it.
    #[inline(always)]
    pub unsafe fn next_target(&mut self) -> Ip {
        let origin = self.ip;
        // SAFETY: the caller vouches for the word.
        origin.wrapping_byte_offset(unsafe { self.next::<i32>() } as isize)
    }

    #[inline(always)]
    pub fn accumulator<N: Number>(&self) -> N {
        N::from_slot(match N::KIND {
            Kind::F32 => self.single.to_slot(),
            Kind::F64 => self.double.to_slot(),
            _ => self.int,
        })
    }

    #[inline(always)]
    pub fn set_accumulator<N: Number>(&mut self, value: N) {
        match N::KIND {
            Kind::F32 => self.single = f32::from_slot(value.to_slot()),
            Kind::F64 => self.double = f64::from_slot(value.to_slot()),
            _ => self.int = value.to_slot(),
        }
    }
}
