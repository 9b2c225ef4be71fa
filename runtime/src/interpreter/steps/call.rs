//! Calls and returns.
//!
//! A call always builds the callee's frame and jumps to its entry point. For a function that is untranslated, compiled
//! or foreign, that entry point is one instruction that stops for the driver.

use super::control::Counter;
use super::operand::Source;
use super::*;
use crate::interpreter::FunctionCell;
use crate::interpreter::code::EntryPoint;
use crate::interpreter::frame::{Argument, Ip, ReturnTrailer};
use wager_compiler::abi::{FuncRecord, TableRecord, TrapCode, TypeId};
use wager_compiler::bytecode::ops::Number;
use wager_compiler::profile::CallCell;

/// As a count of argument slots: the count is the next word.
pub(in crate::interpreter) const ANY_COUNT: usize = usize::MAX;

impl Machine {
    /// # Safety
    /// The stream's next words are an [`Argument`].
    #[inline(always)]
    pub(super) unsafe fn next_argument(&mut self) -> u64 {
        // SAFETY: the caller vouches for the words, which name a slot of the frame or its zero cell.
        unsafe {
            let Argument { slot, addend } = self.next();
            self.frame.slot(slot).read() | u64::from(addend)
        }
    }

    /// # Safety
    /// The stream's next words are a list of arguments, and `to` has room for them apart from their sources.
    #[inline(always)]
    unsafe fn copy_arguments<const COUNT: usize>(&mut self, to: *mut u64) -> usize {
        // SAFETY: as the caller vouches. The write is volatile to keep the loop from being vectorized.
        unsafe {
            let count = if COUNT == ANY_COUNT { self.next::<u32>() as usize } else { COUNT };
            for index in 0..count {
                to.add(index).write_volatile(self.next_argument());
            }
            count
        }
    }
}

pub(in crate::interpreter) trait Target: 'static {
    /// Gives what the frame's header is to hold, and the entry point.
    ///
    /// # Safety
    /// The stream's next words are this target's.
    unsafe fn resolve(machine: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode>;
}

/// A function that the module defines.
pub(in crate::interpreter) struct Defined;

/// The function whose record is in the accumulator.
pub(in crate::interpreter) struct ByRecord<const PROFILED: bool>;

impl Target for Defined {
    #[inline(always)]
    unsafe fn resolve(m: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode> {
        // SAFETY: the operand is a cell of the module that owns this code.
        let cell = unsafe { &*m.next::<*const FunctionCell>() };
        Ok((cell, cell.entry_point.get()))
    }
}

impl<const PROFILED: bool> Target for ByRecord<PROFILED> {
    #[inline(always)]
    unsafe fn resolve(m: &mut Machine) -> Result<(*const FunctionCell, Ip), TrapCode> {
        // SAFETY: a function reference is null or a record of this store, and one of this instance has a cell.
        unsafe {
            let record = (m.int as *const FuncRecord).as_ref().ok_or(TrapCode::NullReference)?;
            let profile = PROFILED.then(|| m.next_cell::<CallCell>());
            if record.context != m.context.address() {
                profile.map(CallCell::record_other);
                return Ok((m.int as *const FunctionCell, EntryPoint::foreign()));
            }
            profile.inspect(|profile| profile.record(record.index));
            let cell = &*(record.cell as *const FunctionCell);
            Ok((cell, cell.entry_point.get()))
        }
    }
}

step! {
    /// Puts the target of a `call_indirect` in the accumulator.
    Resolve<A: Source> |m| {
        let (index, table) = (A::read::<u64>(m), &**m.next_field::<*const TableRecord>());
        if index >= table.length {
            return Err(TrapCode::TableOutOfBounds.into());
        }
        m.int = (table.base as *const u64).add(index as usize).read();
        let record = (m.int as *const FuncRecord).as_ref().ok_or(TrapCode::IndirectCallToNull)?;
        let (expected, depth) = (m.next_field::<TypeId>().read(), m.next::<u32>());
        if record.type_id == expected || m.ancestor(record.type_id, depth) == expected {
            Ok(())
        } else {
            Err(TrapCode::BadSignature.into())
        }
    }
}

step! {
    Call<T: Target>[COUNT: usize] |m| {
        let (function, entry) = T::resolve(m)?;
        let callee = m.frame.above(m.next::<u32>() as usize);
        m.copy_arguments::<COUNT>(callee.0);
        m.next::<ReturnTrailer>();
        callee.begin(m.ip, function);
        (m.ip, m.frame) = (entry, callee);
        Ok(())
    }
}

step! {
    TailCall<T: Target> |m| {
        let (function, entry) = T::resolve(m)?;
        let staging = m.frame.above(m.next::<u32>() as usize).0;
        for index in 0..m.copy_arguments::<ANY_COUNT>(staging) {
            m.frame.0.add(index).write_volatile(staging.add(index).read());
        }
        m.frame.begin((*m.frame.header()).return_ip, function);
        m.ip = entry;
        Ok(())
    }
}

step! {
    Enter[PROFILED: bool] |m| {
        let (mut local, locals_end, frame_end) = (m.next_slot(), m.next_slot(), m.next_slot());
        if frame_end as usize > (*m.context.header()).slot_stack_limit {
            return Err(TrapCode::StackOverflow.into());
        }
        // Overshooting clears operands, or slack, which hold nothing yet. Being volatile keeps this from calling memset.
        while local < locals_end {
            (0..4).for_each(|index| local.add(index).write_volatile(0));
            local = local.add(4);
        }
        if PROFILED {
            m.next_cell::<Counter>().tick(Stop::EntryCounter)?;
        }
        m.check_native_stack()
    }
}

step! {
    /// Also leaves the result's bits in the integer accumulator.
    ReturnOne<N: Number, A: Source> |m| {
        m.int = A::read::<N>(m).to_slot();
        let results;
        (m.ip, m.frame, results) = m.frame.caller();
        results.write(m.int);
        Ok(())
    }
}

step! {
    Return[COUNT: usize] |m| {
        let (ip, caller, results) = m.frame.caller();
        m.copy_arguments::<COUNT>(results);
        (m.ip, m.frame) = (ip, caller);
        Ok(())
    }
}

macro_rules! stopping_steps {
    ($($name:ident),*) => {$(
        pub(in crate::interpreter) struct $name;

        impl Step for $name {
            unsafe fn step(_: &mut Machine) -> Result<(), Stop> {
                Err(Stop::$name)
            }
        }
    )*};
}

stopping_steps!(Finished, Untranslated, Compiled, Foreign);
