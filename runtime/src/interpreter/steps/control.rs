//! Jumps, counters, the checks that limit a guest, and the instructions that only stop.

use super::step;
use crate::interpreter::Counter;
use crate::interpreter::machine::Stop;
use crate::interpreter::machine::operand::{Case, In, InSlot, Label, Literal, Profile, Source, When};
use std::sync::atomic::Ordering;
use wager_compiler::abi::TrapCode;
use wager_compiler::bytecode::fuel::cost_of_units;
use wager_compiler::bytecode::ops::{Binary, Number};
use wager_compiler::profile::Count;

step! {
    Jump |m, target: Label| {
        m.jump(target);
        Ok(())
    }
}

step! {
    Branch<Op: Binary, A: Source, B: Source>[NEGATED: bool, PROFILED: bool]
    |m, a: In<A, Op::Input>, b: In<B, Op::Input>, target: Label, counts: When<PROFILED, Profile<[Count; 2]>>| {
        let holds = Op::apply(a, b)?.to_slot() != 0;
        if holds != NEGATED {
            if let Some([taken, _]) = counts {
                taken.increment();
            }
            m.jump(target);
            crate::sys::keep_branch();
        } else if let Some([_, not_taken]) = counts {
            not_taken.increment();
        }
        Ok(())
    }
}

step! {
    Switch<A: Source>[PROFILED: bool] |m, (target, count): Case<A, PROFILED>| {
        m.jump(target);
        if let Some(count) = count {
            count.increment();
        }
        Ok(())
    }
}

step! {
    /// The loop's id is for the driver.
    LoopHeader[PROFILED: bool] |m, _id: When<PROFILED, Literal<u32>>, counter: When<PROFILED, Profile<Counter>>| {
        if counter.is_some_and(Counter::tick) {
            return Err(Stop::LoopCounter);
        }
        m.check_native_stack()
    }
}

step! {
    CountRun |_, count: Profile<Count>| {
        count.increment();
        Ok(())
    }
}

step! {
    Fuel |m, cost: Literal<u32>| { m.spend_fuel(cost.into()) }
}

step! {
    FuelPerUnit |m, units: In<InSlot, u64>, per_unit: Literal<u32>| {
        m.spend_fuel(cost_of_units(units, per_unit) as i64)
    }
}

step! {
    Poll[CAN_RESUME: bool] |m| {
        let flag = if CAN_RESUME { m.deadline_passed() } else { m.interrupted() };
        match flag.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ if CAN_RESUME => Err(Stop::Deadline),
            _ => Err(TrapCode::Interrupt.into()),
        }
    }
}

step! {
    /// Traps if the value is zero.
    Require<A: Source> |_, value: In<A, u64>, trap: Literal<u32>| {
        if value == 0 {
            return Err(TrapCode::from_u8(trap as u8).unwrap_or(TrapCode::UnreachableCodeReached).into());
        }
        Ok(())
    }
}

step! {
    /// Its operand tells the driver which instruction to execute.
    Slow |_, _index: Literal<u32>| { Err(Stop::Slow) }
}

step! { Faulted |_| { Err(Stop::Faulted) } }
step! { Finished |_| { Err(Stop::Finished) } }
step! { Untranslated |_| { Err(Stop::Untranslated) } }
step! { Compiled |_| { Err(Stop::Compiled) } }
step! { Foreign |_| { Err(Stop::Foreign) } }
