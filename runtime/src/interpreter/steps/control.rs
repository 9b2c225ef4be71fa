//! Jumps, counters, and the checks that limit a guest.

use super::operand::{InSlot, Source};
use super::*;
use std::sync::atomic::Ordering;
use wager_compiler::abi::{TRANSFER_OFFSET, TrapCode};
use wager_compiler::bytecode::fuel::Cost;
use wager_compiler::bytecode::ops::{Binary, Number};
use wager_compiler::profile::Count;

/// Counts the runs of a function's entry or a loop's header, and stops for the tiering policy now and then.
#[repr(C)]
pub(crate) struct Counter {
    pub runs: Count,
    /// The count at which to stop next.
    due: Count,
    /// The count at the last stop.
    reported: Count,
    /// The estimated instructions for one run.
    pub(in crate::interpreter) weight: Count,
}

impl Counter {
    /// Gives the ticks since the last report, and makes the next one due in about `interval` ticks.
    pub fn report(&self, interval: u32) -> u64 {
        let (runs, weight, ticks) = (self.runs.get(), self.weight.get(), self.unreported_ticks());
        self.reported.set(runs);
        self.due.set(runs.wrapping_add((interval / weight).max(1)));
        ticks
    }

    pub fn unreported_ticks(&self) -> u64 {
        // Threads that race can move the count backwards.
        (self.runs.get().wrapping_sub(self.reported.get()) as i32).max(0) as u64 * u64::from(self.weight.get())
    }

    pub fn make_due_within(&self, runs: u32) {
        if self.due.get().wrapping_sub(self.runs.get()) > runs {
            self.due.set(self.runs.get().wrapping_add(runs));
        }
    }

    pub fn restart_at(&self, runs: u32) {
        [&self.runs, &self.due, &self.reported].into_iter().for_each(|count| count.set(runs));
    }

    #[inline(always)]
    pub(super) fn tick(&self, stop: Stop) -> Result<(), Stop> {
        if self.runs.increment().wrapping_sub(self.due.get()) as i32 >= 0 { Err(stop) } else { Ok(()) }
    }
}

impl Machine {
    /// Fuel is charged between any two instructions, so the accumulators wait in the transfer area.
    #[inline(always)]
    fn stop_for_fuel(&self) -> Stop {
        // SAFETY: the context outlives the code that runs for it, and between instructions its transfer area is free.
        unsafe {
            self.context.at::<[u64; 3]>(TRANSFER_OFFSET).write([self.int, self.single.to_slot(), self.double.to_slot()])
        };
        Stop::FuelSpent
    }

    /// Every cycle of execution passes a loop header or a function entry, and both check this.
    #[inline(always)]
    pub(super) fn check_native_stack(&self) -> Result<(), Stop> {
        // SAFETY: the context outlives the code that runs for it.
        let floor = unsafe { (*self.context.header()).native_stack_floor };
        if cfg!(threaded_dispatch) && crate::sys::stack_pointer() < floor { Err(Stop::StackSunk) } else { Ok(()) }
    }
}

step! {
    Jump |m| {
        m.ip = m.next_target();
        Ok(())
    }
}

step! {
    Branch<Op: Binary, A: Source, B: Source>[NEGATED: bool, PROFILED: bool] |m| {
        let holds = Op::apply(A::read(m), B::read(m))?.to_slot() != 0;
        let target_word = m.ip;
        m.next::<i32>();
        let counts = PROFILED.then(|| m.next_cell::<[Count; 2]>());
        if holds != NEGATED {
            counts.map(|[taken, _]| taken.increment());
            m.ip = target_word;
            m.ip = m.next_target();
            crate::sys::keep_branch();
        } else {
            counts.map(|[_, not_taken]| not_taken.increment());
        }
        Ok(())
    }
}

step! {
    Switch<A: Source>[PROFILED: bool] |m| {
        let index = A::read::<u32>(m).min(m.next()) as usize;
        m.ip = m.ip.add(index * (1 + usize::from(PROFILED)));
        let target = m.next_target();
        if PROFILED {
            m.next_cell::<Count>().increment();
        }
        m.ip = target;
        Ok(())
    }
}

step! {
    LoopHeader[PROFILED: bool] |m| {
        if PROFILED {
            // The loop's id is for the driver.
            m.next::<u32>();
            m.next_cell::<Counter>().tick(Stop::LoopCounter)?;
        }
        m.check_native_stack()
    }
}

step! {
    CountRun |m| {
        m.next_cell::<Count>().increment();
        Ok(())
    }
}

step! {
    Fuel |m| {
        let fuel = &raw mut (*m.context.cells()).fuel;
        *fuel -= i64::from(m.next::<u32>());
        if *fuel < 0 { Err(m.stop_for_fuel()) } else { Ok(()) }
    }
}

step! {
    FuelPerUnit |m| {
        let fuel = &raw mut (*m.context.cells()).fuel;
        *fuel -= Cost::of_units(InSlot::read(m), m.next()) as i64;
        if *fuel < 0 { Err(m.stop_for_fuel()) } else { Ok(()) }
    }
}

step! {
    Poll[CAN_RESUME: bool] |m| {
        let cells = m.context.cells();
        let flag = if CAN_RESUME { &(*cells).deadline_passed } else { &(*cells).interrupted };
        match flag.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ if CAN_RESUME => Err(Stop::Deadline),
            _ => Err(TrapCode::Interrupt.into()),
        }
    }
}

step! {
    Require<A: Source> |m| {
        if A::read::<u64>(m) == 0 {
            return Err(TrapCode::from_u8(m.next::<u32>() as u8).unwrap_or(TrapCode::UnreachableCodeReached).into());
        }
        m.next::<u32>();
        Ok(())
    }
}

step! {
    /// Its operand is for the driver.
    Slow |m| {
        m.next::<u32>();
        Err(Stop::Slow)
    }
}
