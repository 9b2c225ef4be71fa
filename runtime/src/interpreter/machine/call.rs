//! Function references, calls and returns. These instructions push and pop frames, and so are not safe steps.
//!
//! A call always builds the callee's frame and jumps to its entry point. For a function that is untranslated, compiled
//! or foreign, that entry point is one instruction that stops for the driver.

use super::dispatch::Instruction;
use super::frame::{Argument, Ip, ReturnTrailer};
use super::operand::{InSlot, Operand, Source};
use super::place::{ExactType, Place, TableElement};
use super::{Machine, Running, Stop};
use crate::interpreter::code::EntryPoint;
use crate::interpreter::{Counter, FunctionCell};
use crate::vm::Context;
use std::marker::PhantomData;
use wager_compiler::abi::{FuncRecord, TrapCode};
use wager_compiler::bytecode::ops::Number;
use wager_compiler::profile::CallCell;

/// As a count of argument slots: the count is the next word.
pub(in crate::interpreter) const ANY_COUNT: usize = usize::MAX;

/// Added to a call's distance if a spare word follows its arguments. That aligns the handler which it returns to, so
/// that an entry of quick code can take its place.
pub(in crate::interpreter) const PADDING_BYTES: u32 = 4;

impl Machine {
    /// # Safety
    /// The machine is valid, and its next words are an [`Argument`].
    #[inline(always)]
    pub(super) unsafe fn next_argument(&mut self) -> u64 {
        // SAFETY: an argument names a slot of the frame, or the zero in its header.
        unsafe {
            let Argument { slot, addend } = self.next();
            *self.frame.slot(slot) | u64::from(addend)
        }
    }

    /// Returns how many there were.
    ///
    /// # Safety
    /// - The machine is valid, and its next words are a list of `COUNT` arguments.
    /// - `to` has room for them.
    #[inline(always)]
    unsafe fn copy_arguments<const COUNT: usize>(&mut self, to: *mut u64) -> usize {
        // SAFETY: this reads the list's words and writes as many slots. Being volatile keeps it from being vectorized.
        unsafe {
            let count = if COUNT == ANY_COUNT { self.next::<u32>() as usize } else { COUNT };
            for index in 0..count {
                to.add(index).write_volatile(self.next_argument());
            }
            count
        }
    }
}

/// A function of the store.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct FuncRef<'a>(&'a FuncRecord);

impl<'a> FuncRef<'a> {
    #[inline(always)]
    pub fn bits(self) -> u64 {
        std::ptr::from_ref(self.0) as u64
    }

    #[inline(always)]
    pub fn ty(self, machine: &Running<'_>) -> ExactType<'a> {
        // SAFETY: the record came from a slot or a table during this instruction, so it is of this store.
        unsafe { ExactType::new(&self.0.type_id, machine) }
    }

    /// Its index, if it belongs to the running instance.
    #[inline(always)]
    pub fn own_index(self, machine: &Running<'_>) -> Option<u32> {
        (self.0.context == machine.0.context.address()).then_some(self.0.index)
    }
}

/// A function reference, which may be null, from a slot or from a table.
pub(in crate::interpreter) struct FuncInSlot;
pub(in crate::interpreter) struct FuncInTable<S>(PhantomData<S>);

impl Operand for FuncInSlot {
    type Value<'a> = Option<FuncRef<'a>>;

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the word names a slot that holds null or the address of a record of this store.
        Ok(unsafe { (InSlot::read::<u64>(m) as *const FuncRecord).as_ref() }.map(FuncRef))
    }
}

impl<S: Source> Operand for FuncInTable<S> {
    type Value<'a> = Option<FuncRef<'a>>;

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words name an element of a table of functions, which holds null or a record of this store.
        Ok(unsafe { (*TableElement::<S>::locate(m, 8)?.cast::<*const FuncRecord>()).as_ref() }.map(FuncRef))
    }
}

/// How a call finds its callee. This picks among its handlers.
pub(in crate::interpreter) trait Callee: 'static {
    /// Gives what the frame's header is to hold, and the entry point.
    ///
    /// # Safety
    /// The machine is valid, and its next words are this callee's.
    unsafe fn resolve(machine: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode>;
}

/// A function that the module defines.
pub(in crate::interpreter) struct Defined;

/// The function whose record is in the accumulator.
pub(in crate::interpreter) struct ByRecord<const PROFILED: bool>;

impl Callee for Defined {
    #[inline(always)]
    unsafe fn resolve(m: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode> {
        // SAFETY: the words are the address of a cell of the module that owns this code.
        let cell = unsafe { &*m.next::<*const FunctionCell>() };
        Ok((cell, cell.entry_point.get()))
    }
}

impl<const PROFILED: bool> Callee for ByRecord<PROFILED> {
    #[inline(always)]
    unsafe fn resolve(m: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode> {
        // SAFETY: the instruction before has left a function reference: null, or a record of this store.
        let record = unsafe { (m.int as *const FuncRecord).as_ref() }.ok_or(TrapCode::NullReference)?;
        // SAFETY: a profiled callee's words are its cell.
        let profile = PROFILED.then(|| unsafe { m.next_cell::<CallCell>() });
        if record.context != m.context.address() {
            if let Some(profile) = profile {
                // SAFETY: a record's context is live while the record is, and has a header.
                let first_target = unsafe { (*Context::from_address(record.context).header()).first_target };
                profile.record_foreign(first_target, record.index);
            }
            return Ok((m.int as *const FunctionCell, EntryPoint::foreign()));
        }
        if let Some(profile) = profile {
            profile.record(record.index);
        }
        // SAFETY: the record has this instance's context, so it is of a function that the module defines.
        let cell = unsafe { &*(record.cell as *const FunctionCell) };
        Ok((cell, cell.entry_point.get()))
    }
}

/// Its words are the callee, the distance to its frame, the arguments, any padding and a [`ReturnTrailer`].
pub(in crate::interpreter) struct Call<C, const COUNT: usize>(PhantomData<C>);

impl<C: Callee, const COUNT: usize> Instruction for Call<C, COUNT> {
    #[inline(always)]
    unsafe fn execute(m: &mut Machine) -> Result<(), Stop> {
        // SAFETY: the words are read in that order. The new header and the arguments fit in this frame's slack, and
        // the callee checks for the rest of its frame.
        unsafe {
            let (function, entry) = C::resolve(m)?;
            let distance = m.next::<u32>();
            let frame = m.frame.above((distance & !PADDING_BYTES) as usize);
            m.copy_arguments::<COUNT>(frame.0);
            frame.begin(m.ip.byte_add((distance & PADDING_BYTES) as usize + size_of::<ReturnTrailer>()), function);
            m.ip = entry;
            m.frame = frame;
        }
        Ok(())
    }
}

/// Its words are the callee, the distance to free slots, and the arguments with their count.
pub(in crate::interpreter) struct TailCall<C>(PhantomData<C>);

impl<C: Callee> Instruction for TailCall<C> {
    #[inline(always)]
    unsafe fn execute(m: &mut Machine) -> Result<(), Stop> {
        // SAFETY: the words are read in that order. The arguments are gathered in the slack, which has room for them,
        // and move down from there. The callee takes over this frame with its return address.
        unsafe {
            let (function, entry) = C::resolve(m)?;
            let staging = m.frame.above(m.next::<u32>() as usize).0;
            for index in 0..m.copy_arguments::<ANY_COUNT>(staging) {
                m.frame.0.add(index).write_volatile(*staging.add(index));
            }
            m.frame.begin((*m.frame.header()).return_ip, function);
            m.ip = entry;
        }
        Ok(())
    }
}

/// A function's first instruction. Its words are the ends of the parameters, the locals and the frame, and a counter.
pub(in crate::interpreter) struct Enter<const PROFILED: bool>;

impl<const PROFILED: bool> Instruction for Enter<PROFILED> {
    #[inline(always)]
    unsafe fn execute(m: &mut Machine) -> Result<(), Stop> {
        // SAFETY: the words are read in that order. No slot is written unless the frame ends within the limit, above
        // which there is slack.
        unsafe {
            let mut local = m.next_slot();
            let locals_end = m.next_slot();
            let frame_end = m.next_slot();
            if frame_end as usize > (*m.context.header()).slot_stack_limit {
                return Err(TrapCode::StackOverflow.into());
            }
            // Overshooting clears operands or slack, which hold nothing yet. Being volatile avoids a call to memset.
            while local < locals_end {
                (0..4).for_each(|index| local.add(index).write_volatile(0));
                local = local.add(4);
            }
            if PROFILED && m.next_cell::<Counter>().tick() {
                return Err(Stop::EntryCounter);
            }
        }
        Running(m).check_native_stack()
    }
}

/// Returns one scalar, and also leaves its bits in the integer accumulator.
pub(in crate::interpreter) struct ReturnOne<N, S>(PhantomData<(N, S)>);

impl<N: Number + 'static, S: Source> Instruction for ReturnOne<N, S> {
    #[inline(always)]
    unsafe fn execute(m: &mut Machine) -> Result<(), Stop> {
        // SAFETY: the words are the result's. The frame has begun, and its caller has a slot for the result.
        unsafe {
            m.int = S::read::<N>(m).to_slot();
            let caller = m.frame.caller();
            *caller.results = m.int;
            m.ip = caller.ip;
            m.frame = caller.frame;
        }
        Ok(())
    }
}

pub(in crate::interpreter) struct Return<const COUNT: usize>;

impl<const COUNT: usize> Instruction for Return<COUNT> {
    #[inline(always)]
    unsafe fn execute(m: &mut Machine) -> Result<(), Stop> {
        // SAFETY: the words list the results. The frame has begun, and its caller has slots for them.
        unsafe {
            let caller = m.frame.caller();
            m.copy_arguments::<COUNT>(caller.results);
            m.ip = caller.ip;
            m.frame = caller.frame;
        }
        Ok(())
    }
}
