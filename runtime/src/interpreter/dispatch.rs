//! Going from one instruction to the next.
//!
//! In an optimized build each handler ends in a call to the next, which the compiler turns into a jump, and the
//! machine stays in argument registers. Rust does not promise that, so other builds return to a loop.

pub(super) use implementation::{Handler, run};

use super::machine::{Machine, Step, Stop};
#[cfg(threaded_dispatch)]
use {super::frame::Frame, super::frame::Ip, crate::vm::Context};

pub(super) const fn handler_of<S: Step>() -> Handler {
    handler::<S>
}

#[cfg(threaded_dispatch)]
mod implementation {
    use super::*;

    /// Returned in two registers; the reason for the stop is left in the context.
    #[repr(C)]
    pub struct Stopped(pub(super) Ip, pub(super) Frame);

    pub type Handler = unsafe extern "C" fn(Ip, Frame, *mut u8, u64, u64, usize, f32, f64) -> Stopped;

    /// # Safety
    /// `machine.ip` is the start of an instruction; otherwise as for [`Step::step`].
    #[inline(always)]
    pub(super) unsafe fn jump(mut machine: Machine) -> Stopped {
        // SAFETY: every instruction starts with its handler.
        unsafe {
            let handler: Handler = machine.next();
            let Machine { ip, frame, memory, memory_bytes, context, int, single, double } = machine;
            handler(ip, frame, memory, int, memory_bytes, context.address(), single, double)
        }
    }

    pub(super) fn stop_cell(context: Context) -> *mut Stop {
        const { assert!(size_of::<Stop>() <= size_of::<usize>()) };
        context.at(wager_compiler::header_offset!(request))
    }

    /// Runs until a step stops. The accumulators do not survive.
    ///
    /// # Safety
    /// As for [`jump`].
    #[inline(always)]
    pub(in crate::interpreter) unsafe fn run(machine: &mut Machine) -> Stop {
        // SAFETY: the caller vouches for the machine, and the handler that stopped wrote the reason.
        unsafe {
            Stopped(machine.ip, machine.frame) = jump(Machine { ..*machine });
            stop_cell(machine.context).read()
        }
    }
}

#[cfg(threaded_dispatch)]
unsafe extern "C" fn handler<S: Step>(
    ip: Ip,
    frame: Frame,
    memory: *mut u8,
    int: u64,
    memory_bytes: u64,
    context: usize,
    single: f32,
    double: f64,
) -> implementation::Stopped {
    // SAFETY: only `jump` calls handlers, with a valid machine, and a step leaves it at an instruction's start.
    unsafe {
        let context = Context::from_address(context);
        let mut machine = Machine { ip, frame, memory, memory_bytes, context, int, single, double };
        match S::step(&mut machine) {
            Ok(()) => implementation::jump(machine),
            Err(stop) => {
                std::hint::cold_path();
                implementation::stop_cell(context).write(stop);
                implementation::Stopped(machine.ip, machine.frame)
            }
        }
    }
}

#[cfg(not(threaded_dispatch))]
mod implementation {
    use super::*;

    pub(in crate::interpreter) type Handler = unsafe fn(&mut Machine) -> Result<(), Stop>;

    /// Runs until a step stops.
    ///
    /// # Safety
    /// `machine.ip` is the start of an instruction; otherwise as for [`Step::step`].
    pub(in crate::interpreter) unsafe fn run(machine: &mut Machine) -> Stop {
        loop {
            // SAFETY: every instruction starts with its handler, and a step leaves the machine at the next.
            if let Err(stop) = unsafe { machine.next::<Handler>()(machine) } {
                return stop;
            }
        }
    }
}

#[cfg(not(threaded_dispatch))]
unsafe fn handler<S: Step>(machine: &mut Machine) -> Result<(), Stop> {
    // SAFETY: only `run` calls handlers, with a valid machine.
    unsafe { S::step(machine) }
}
