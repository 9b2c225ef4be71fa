//! Where a scalar operand comes from, and where a result goes.

use super::Machine;
use wager_compiler::bytecode::ops::Number;

pub(in crate::interpreter) trait Source: 'static {
    /// # Safety
    /// The stream's next words are this operand's.
    unsafe fn read<N: Number>(machine: &mut Machine) -> N;
}

pub(in crate::interpreter) trait Sink: 'static {
    /// # Safety
    /// The stream's next words are this result's.
    unsafe fn write<N: Number>(machine: &mut Machine, value: N);
}

/// As a sink, it also sets the accumulator.
pub(in crate::interpreter) struct InSlot;
pub(in crate::interpreter) struct InAccumulator;
/// One word, or two for a 64-bit kind.
pub(in crate::interpreter) struct Immediate;

impl Source for InSlot {
    #[inline(always)]
    unsafe fn read<N: Number>(machine: &mut Machine) -> N {
        // SAFETY: the next word names a slot of the frame.
        N::from_slot(unsafe { machine.next_slot().read() })
    }
}

impl Source for InAccumulator {
    #[inline(always)]
    unsafe fn read<N: Number>(machine: &mut Machine) -> N {
        machine.accumulator()
    }
}

impl Source for Immediate {
    #[inline(always)]
    unsafe fn read<N: Number>(machine: &mut Machine) -> N {
        // SAFETY: the encoder sizes an immediate by the same rule.
        N::from_slot(unsafe { if N::KIND.bytes() == 4 { machine.next::<u32>().into() } else { machine.next() } })
    }
}

impl Sink for InSlot {
    #[inline(always)]
    unsafe fn write<N: Number>(machine: &mut Machine, value: N) {
        machine.set_accumulator(value);
        // SAFETY: the next word names a slot of the frame.
        unsafe { machine.next_slot().write(value.to_slot()) }
    }
}

impl Sink for InAccumulator {
    #[inline(always)]
    unsafe fn write<N: Number>(machine: &mut Machine, value: N) {
        machine.set_accumulator(value);
    }
}
