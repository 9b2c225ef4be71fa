//! Going from one instruction to the next, and the checks that end a run of them: fuel, deadlines and the stack.
//!
//! In an optimized build each handler ends in a call to the next, which the compiler turns into a jump, and the
//! machine stays in argument registers. Rust does not promise that, so other builds return to a loop. `build.rs`
//! chooses between the two.
//!
//! The tests have threaded dispatch with debug assertions. There, each stop checks that the native stack is exactly as
//! deep as at the start, which it is only if every handler in between has ended in a jump.

use super::operand::Operand;
use super::{Machine, Running, Step, Stop};
use std::sync::atomic::AtomicU64;
use wager_compiler::abi::TRANSFER_OFFSET;
use wager_compiler::bytecode::ops::Number;

#[cfg(not(threaded_dispatch))]
use looping as chosen;
#[cfg(threaded_dispatch)]
use threaded as chosen;

pub(in crate::interpreter) type Handler = chosen::Handler;

/// What a handler runs. Each [`Step`] is one; calls and returns, which move between frames, implement this directly.
pub(in crate::interpreter) trait Instruction: 'static {
    /// Unless it stops, it leaves a valid machine at the start of an instruction.
    ///
    /// # Safety
    /// The machine is valid, and its `ip` is just past this instruction's handler.
    unsafe fn execute(machine: &mut Machine) -> Result<(), Stop>;
}

impl<S: Step> Instruction for S {
    #[inline(always)]
    unsafe fn execute(machine: &mut Machine) -> Result<(), Stop> {
        // SAFETY: in well-formed code, a step's handler is followed by its operands. `step` takes them for any
        // lifetime, so it cannot keep them.
        let operands = unsafe { S::Operands::decode(machine)? };
        S::step(&mut Running(machine), operands)
    }
}

pub(in crate::interpreter) const fn handler_of<I: Instruction>() -> Handler {
    chosen::handler::<I>
}

/// Runs until an instruction stops. The accumulators do not survive.
///
/// # Safety
/// The machine is valid, and its `ip` is the start of an instruction.
#[inline(always)]
pub(in crate::interpreter) unsafe fn run(machine: &mut Machine) -> Stop {
    // SAFETY: its conditions are the same.
    unsafe { chosen::run(machine) }
}

impl Running<'_> {
    /// Not zero once the guest must trap.
    #[inline(always)]
    pub fn interrupted(&self) -> &AtomicU64 {
        // SAFETY: the cells live as long as the store, and this borrows only an atomic field.
        unsafe { &(*self.0.context.cells()).interrupted }
    }

    /// Not zero once the host must decide whether the guest goes on.
    #[inline(always)]
    pub fn deadline_passed(&self) -> &AtomicU64 {
        // SAFETY: the cells live as long as the store, and this borrows only an atomic field.
        unsafe { &(*self.0.context.cells()).deadline_passed }
    }

    /// Fuel is charged between any two instructions, so at a stop the accumulators wait in the transfer area.
    #[inline(always)]
    pub fn spend_fuel(&mut self, cost: i64) -> Result<(), Stop> {
        let Machine { context, int, single, double, .. } = *self.0;
        // SAFETY: the store is lent to this thread, and between instructions the context's transfer area is free.
        unsafe {
            let fuel = &raw mut (*context.cells()).fuel;
            *fuel -= cost;
            if *fuel >= 0 {
                return Ok(());
            }
            *context.at::<[u64; 3]>(TRANSFER_OFFSET) = [int, single.to_slot(), double.to_slot()];
        }
        Err(Stop::FuelSpent)
    }

    /// Every cycle of execution passes a loop header or a function entry, and both check this.
    #[inline(always)]
    pub fn check_native_stack(&self) -> Result<(), Stop> {
        // SAFETY: the context of a valid machine is live.
        let floor = unsafe { (*self.0.context.header()).native_stack_floor };
        if cfg!(threaded_dispatch) && crate::sys::stack_pointer() < floor { Err(Stop::StackSunk) } else { Ok(()) }
    }
}

#[cfg(threaded_dispatch)]
mod threaded {
    use super::{Instruction, Machine, Stop};
    use crate::interpreter::machine::frame::{Frame, Ip};
    use crate::vm::Context;

    /// Returned in two registers; the reason for the stop is left in the context.
    #[repr(C)]
    pub struct Stopped {
        ip: Ip,
        frame: Frame,
    }

    /// # Safety
    /// As for [`super::run`].
    #[inline(always)]
    pub(super) unsafe fn run(machine: &mut Machine) -> Stop {
        let report = report(machine.context);
        // SAFETY: the context is live, and a copy of the machine is as valid as the machine. Handlers return only after
        // one of them has written its reason in the report, and called `stop` if there are debug assertions.
        unsafe {
            let depth_of_jumps = cfg!(debug_assertions).then(|| {
                stop(machine.ip, machine.frame, report);
                (*report).depth
            });
            let stopped = jump(Machine { ..*machine });
            if let Some(depth) = depth_of_jumps {
                assert!((*report).depth == depth, "a handler has called the next one instead of jumping to it");
            }
            machine.ip = stopped.ip;
            machine.frame = stopped.frame;
            (*report).reason
        }
    }

    /// # Safety
    /// As for [`super::run`].
    #[inline(always)]
    unsafe fn jump(mut machine: Machine) -> Stopped {
        // SAFETY: every instruction starts with its handler, which gets the machine just past it.
        unsafe {
            let handler: Handler = machine.next();
            let Machine { ip, frame, memory, memory_bytes, context, int, single, double } = machine;
            handler(ip, frame, memory, int, memory_bytes, context.address(), single, double)
        }
    }

    /// Defines all that has the handlers' calling convention.
    macro_rules! handlers {
        ($convention:literal) => {
            pub(in crate::interpreter) type Handler =
                unsafe extern $convention fn(Ip, Frame, *mut u8, u64, u64, usize, f32, f64) -> Stopped;

            /// # Safety
            /// The arguments are the fields of a machine that suits [`Instruction::execute`].
            pub(super) unsafe extern $convention fn handler<I: Instruction>(
                ip: Ip,
                frame: Frame,
                memory: *mut u8,
                int: u64,
                memory_bytes: u64,
                context: usize,
                single: f32,
                double: f64,
            ) -> Stopped {
                // SAFETY: the machine is valid, so its context is live. An instruction that does not stop leaves the machine
                // as `jump` needs it.
                unsafe {
                    let context = Context::from_address(context);
                    let mut machine = Machine { ip, frame, memory, memory_bytes, context, int, single, double };
                    match I::execute(&mut machine) {
                        Ok(()) => jump(machine),
                        Err(reason) => {
                            std::hint::cold_path();
                            (*report(context)).reason = reason;
                            stop(machine.ip, machine.frame, report(context))
                        }
                    }
                }
            }

            /// The end of a run of handlers. With debug assertions it is a function that they jump to, and notes the depth.
            ///
            /// # Safety
            /// The report is that of a live context, whose store is lent to this thread.
            #[cfg_attr(debug_assertions, inline(never))]
            #[cfg_attr(not(debug_assertions), inline(always))]
            unsafe extern $convention fn stop(ip: Ip, frame: Frame, report: *mut Report) -> Stopped {
                if cfg!(debug_assertions) {
                    // SAFETY: the report is in the context's header, which only this thread uses.
                    unsafe { (*report).depth = crate::sys::stack_pointer() as u32 };
                }
                Stopped { ip, frame }
            }
        };
    }

    // Windows's own convention has too few registers for the machine.
    #[cfg(all(windows, target_arch = "x86_64"))]
    handlers!("sysv64");
    #[cfg(not(all(windows, target_arch = "x86_64")))]
    handlers!("C");

    /// What the last handler leaves in the context.
    #[repr(C)]
    struct Report {
        reason: Stop,
        /// The low bits of the stack pointer, if there are debug assertions.
        depth: u32,
    }

    #[inline(always)]
    fn report(context: Context) -> *mut Report {
        const { assert!(size_of::<Report>() <= size_of::<usize>()) };
        context.at(wager_compiler::header_offset!(request))
    }
}

#[cfg(not(threaded_dispatch))]
mod looping {
    use super::{Instruction, Machine, Stop};

    pub(in crate::interpreter) type Handler = unsafe fn(&mut Machine) -> Result<(), Stop>;

    /// # Safety
    /// As for [`super::run`].
    pub(super) unsafe fn run(machine: &mut Machine) -> Stop {
        loop {
            // SAFETY: every instruction starts with its handler, and leaves the machine at the next unless it stops.
            if let Err(stop) = unsafe { machine.next::<Handler>()(machine) } {
                return stop;
            }
        }
    }

    /// # Safety
    /// As for [`Instruction::execute`].
    pub(super) unsafe fn handler<I: Instruction>(machine: &mut Machine) -> Result<(), Stop> {
        // SAFETY: its conditions are the same.
        unsafe { I::execute(machine) }
    }
}
