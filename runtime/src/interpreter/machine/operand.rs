//! The operands that lie in the code or in the frame: constants, slots, jump targets and profile cells.
//!
//! Each type here names a kind of operand and is never a value itself. Decoding it gives the step its
//! [`Operand::Value`].

use super::frame::{Argument, Frame, Ip, SlotOffset};
use super::{Machine, Running, Stop};
use crate::interpreter::Counter;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64};
use wager_compiler::bytecode::ops::{Number, V128, Vector, VectorInputs};
use wager_compiler::module::Kind;
use wager_compiler::profile::{CallCell, Count, ValueCell};

pub(in crate::interpreter) trait Operand: 'static {
    /// What the step gets.
    type Value<'a>;

    /// Moves `ip` past the operand's words.
    ///
    /// # Safety
    /// - The machine is valid, and its next words are those that the encoder wrote for this operand.
    /// - `'a` ends with the instruction.
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop>;
}

/// A value at any address. With debug assertions, `read_unaligned` takes the address of a local, which keeps the
/// compiler from ending the handler in a jump.
#[repr(C, packed)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct Unaligned<T>(pub T);

impl Machine {
    /// # Safety
    /// The next words of the code hold a `T`, which nothing writes.
    #[inline(always)]
    pub(super) unsafe fn next<T: Copy>(&mut self) -> T {
        // SAFETY: the value is within the code, so its end is too.
        unsafe {
            let value = (*self.ip.cast::<Unaligned<T>>()).0;
            self.ip = self.ip.byte_add(size_of::<T>());
            value
        }
    }

    /// # Safety
    /// The next words of the code are this cell, and the code outlives `'a`.
    #[inline(always)]
    pub(super) unsafe fn next_cell<'a, T: ProfileCell>(&mut self) -> &'a T {
        // SAFETY: the cell is within the code, whose words are atomics like the cell's own.
        unsafe {
            let cell = &*self.ip.cast::<T>();
            self.ip = self.ip.byte_add(size_of::<T>());
            cell
        }
    }

    /// # Safety
    /// There is a next word.
    #[inline(always)]
    pub(super) unsafe fn next_slot(&mut self) -> *mut u64 {
        // SAFETY: any word is an offset, and the result is not followed here.
        self.frame.slot(unsafe { self.next::<SlotOffset>() })
    }
}

macro_rules! tuples {
    ($(($($part:ident),+))*) => {$(
        impl<$($part: Operand),+> Operand for ($($part,)+) {
            type Value<'a> = ($($part::Value<'a>,)+);

            #[inline(always)]
            unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
                // SAFETY: the parts lie in this order, and each moves `ip` to the next.
                Ok(unsafe { ($($part::decode(machine)?,)+) })
            }
        }
    )*};
}

tuples!((A)(A, B)(A, B, C)(A, B, C, D));

impl Operand for () {
    type Value<'a> = ();

    #[inline(always)]
    unsafe fn decode<'a>(_: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        Ok(())
    }
}

/// An operand that only some handlers of a step have.
pub(in crate::interpreter) struct When<const PRESENT: bool, O>(PhantomData<O>);

impl<const PRESENT: bool, O: Operand> Operand for When<PRESENT, O> {
    type Value<'a> = Option<O::Value<'a>>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: if the operand is present, the next words are its own.
        Ok(if PRESENT { Some(unsafe { O::decode(machine)? }) } else { None })
    }
}

/// A `T` in the code itself.
pub(in crate::interpreter) struct Literal<T>(PhantomData<T>);

impl<T: Copy + 'static> Operand for Literal<T> {
    type Value<'a> = T;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: this operand's words are a `T`.
        Ok(unsafe { machine.next() })
    }
}

/// A slot, or two for a vector, to be read or written as a `T`.
pub(in crate::interpreter) struct SlotOf<T>(PhantomData<T>);

impl<T: 'static> Operand for SlotOf<T> {
    type Value<'a> = &'a Cell<T>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        const { assert!(align_of::<T>() <= 8) };
        // SAFETY: the word names slots of the frame that have room for a `T`, and only this thread uses the frame.
        Ok(unsafe { &*machine.next_slot().cast() })
    }
}

impl Operand for Argument {
    type Value<'a> = u64;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: this operand's words are an argument.
        Ok(unsafe { machine.next_argument() })
    }
}

/// Where a scalar is. This picks among the handlers of a step.
pub(in crate::interpreter) trait Source: 'static {
    /// # Safety
    /// The machine is valid, and its next words are those of an `N` from this source.
    unsafe fn read<N: Number>(machine: &mut Machine) -> N;
}

/// Where a result goes. It always goes to its accumulator.
pub(in crate::interpreter) trait Sink: 'static {
    const HAS_SLOT: bool;
}

pub(in crate::interpreter) struct InSlot;
pub(in crate::interpreter) struct InAccumulator;
/// One word, or two for a 64-bit kind.
pub(in crate::interpreter) struct Immediate;

impl Source for InSlot {
    #[inline(always)]
    unsafe fn read<N: Number>(machine: &mut Machine) -> N {
        // SAFETY: the next word names a slot of the frame.
        N::from_slot(unsafe { *machine.next_slot() })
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
    const HAS_SLOT: bool = true;
}

impl Sink for InAccumulator {
    const HAS_SLOT: bool = false;
}

/// The scalar `N`, from the source `S`.
pub(in crate::interpreter) struct In<S, N>(PhantomData<(S, N)>);

impl<S: Source, N: Number + 'static> Operand for In<S, N> {
    type Value<'a> = N;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: this operand's words are those of an `N` from `S`.
        Ok(unsafe { S::read(machine) })
    }
}

/// A scalar result, for the sink `D`.
pub(in crate::interpreter) struct Out<D>(PhantomData<D>);

pub(in crate::interpreter) struct Destination<'a>(Option<&'a Cell<u64>>);

impl<D: Sink> Operand for Out<D> {
    type Value<'a> = Destination<'a>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: a sink with a slot has one word, which names it.
        Ok(Destination(if D::HAS_SLOT { Some(unsafe { SlotOf::decode(machine)? }) } else { None }))
    }
}

impl Destination<'_> {
    #[inline(always)]
    pub fn write<N: Number>(self, machine: &mut Running<'_>, value: N) {
        machine.set_accumulator(value);
        if let Some(slot) = self.0 {
            slot.set(value.to_slot());
        }
    }
}

/// A vector in the code itself. Vectors are decoded to references: one that passed through a `Result` by value would be
/// taken apart byte by byte.
pub(in crate::interpreter) struct VectorLiteral;

impl Operand for VectorLiteral {
    type Value<'a> = &'a V128;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: this operand's words are a vector, which nothing writes, in code that outlives the instruction.
        unsafe {
            let vector = &*machine.ip.cast();
            machine.ip = machine.ip.byte_add(size_of::<V128>());
            Ok(vector)
        }
    }
}

/// The lane and the arguments of a SIMD operator.
pub(in crate::interpreter) struct VectorIn<Op>(PhantomData<Op>);

pub(in crate::interpreter) struct VectorArguments<'a, Op> {
    words: Ip,
    frame: Frame,
    _of: PhantomData<&'a Op>,
}

impl<Op: Vector> Operand for VectorIn<Op> {
    type Value<'a> = VectorArguments<'a, Op>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        let arguments = VectorArguments { words: machine.ip, frame: machine.frame, _of: PhantomData };
        // SAFETY: the words are the lane, and then a slot for each of the operator's inputs.
        machine.ip = unsafe { machine.ip.add(1 + const { Op::OP.inputs().len() }) };
        Ok(arguments)
    }
}

impl<Op: Vector> VectorArguments<'_, Op> {
    #[inline(always)]
    pub fn read(self) -> VectorInputs {
        // SAFETY: only decoding makes this, for one instruction. So the words are this operator's lane and its slots,
        // each of which is in the frame with a value of the input's kind.
        unsafe {
            let mut inputs = VectorInputs { lane: *self.words as u8, ..VectorInputs::default() };
            let mut word = self.words;
            for (arg, &kind) in inputs.args.iter_mut().zip(const { Op::OP.inputs() }) {
                word = word.add(1);
                let slot = self.frame.slot(*word.cast::<SlotOffset>());
                *arg = if kind == Kind::V128 { *slot.cast() } else { V128::from_scalar(*slot) };
            }
            inputs
        }
    }
}

/// A jump's destination: one word, with the distance from that word.
pub(in crate::interpreter) struct Label;

pub(in crate::interpreter) struct Target<'a>(Ip, PhantomData<&'a u32>);

impl Operand for Label {
    type Value<'a> = Target<'a>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        let target = Target(machine.ip, PhantomData);
        // SAFETY: this operand has one word.
        unsafe { machine.next::<i32>() };
        Ok(target)
    }
}

impl Running<'_> {
    #[inline(always)]
    pub fn jump(&mut self, Target(word, _): Target<'_>) {
        // SAFETY: a target is made only from a label's word, and does not outlive its instruction.
        self.0.ip = word.wrapping_byte_offset(unsafe { *word.cast::<i32>() } as isize);
    }
}

/// The case that a `br_table` takes. The words are the index, the last case's number, and for each case a label and,
/// if it is profiled, a count. `ip` is left among the cases, so the step must jump.
pub(in crate::interpreter) struct Case<S, const PROFILED: bool>(PhantomData<S>);

impl<S: Source, const PROFILED: bool> Operand for Case<S, PROFILED> {
    type Value<'a> = (Target<'a>, Option<&'a Count>);

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words are laid out as above, and the index is cut down to the last case.
        unsafe {
            let index = S::read::<u32>(machine).min(machine.next()) as usize;
            machine.ip = machine.ip.add(index * (1 + usize::from(PROFILED)));
            <(Label, When<PROFILED, Profile<Count>>)>::decode(machine)
        }
    }
}

/// The address of a handler as one atomic, if these two words are aligned for that.
///
/// The dispatch reads it with a plain load, which on the processors that have quick code gives the old address or the new.
pub(in crate::interpreter) fn as_one_word(words: &[AtomicU32; 2]) -> Option<&AtomicU64> {
    let word = words.as_ptr().cast::<AtomicU64>();
    // SAFETY: the two atomics cover its bytes, and it is aligned. Only the thread that writes it reads them apart.
    word.is_aligned().then(|| unsafe { &*word })
}

/// A profile that lives among the words of the code, where all threads update it.
///
/// # Safety
/// The type consists of `AtomicU32`s alone, and any bits are a valid value.
pub(in crate::interpreter) unsafe trait ProfileCell: Sync + Sized + 'static {
    /// The cell at the start of these words.
    ///
    /// # Panics
    /// If there are too few.
    #[inline]
    fn over(words: &[AtomicU32]) -> &Self {
        let words = &words[..size_of::<Self>() / 4];
        // SAFETY: the slice has the cell's size, and both are made of `AtomicU32`s.
        unsafe { &*words.as_ptr().cast() }
    }
}

// SAFETY: it is a transparent `AtomicU32`.
unsafe impl ProfileCell for Count {}
// SAFETY: it is made of counts.
unsafe impl ProfileCell for [Count; 2] {}
// SAFETY: it is a `repr(C)` struct of counts.
unsafe impl ProfileCell for Counter {}
// SAFETY: it is a `repr(C)` struct of counts.
unsafe impl ProfileCell for CallCell {}
// SAFETY: it is a `repr(C)` struct of counts.
unsafe impl<const WORDS: usize> ProfileCell for ValueCell<WORDS> {}

/// The profile cell `T`.
pub(in crate::interpreter) struct Profile<T>(PhantomData<T>);

impl<T: ProfileCell> Operand for Profile<T> {
    type Value<'a> = &'a T;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: this operand's words are the cell, and code outlives the instructions that run it.
        Ok(unsafe { machine.next_cell() })
    }
}
