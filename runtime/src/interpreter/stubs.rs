//! The two ways from machine code into the interpreter: a call to a function that has no code, and a failed guard.
//!
//! Each starts an activation, builds its first frames, and hands it to the driver.

use super::activation::Activation;
use super::machine::Machine;
use super::machine::frame::FRAME_HEADER_BYTES;
use super::program::{FunctionCell, Policy};
use crate::exec::{self, Fiber, Next, PlacedExit, Unit};
use crate::sys::{self, FrameLink, Registers};
use crate::vm::{Context, Instance, Unwind};
use std::marker::PhantomData;
use wager_compiler::abi::FuncRecord;
use wager_compiler::deopt::ExitId;
use wager_compiler::module::FuncIndex;

/// The code of a function that has none of its own, in a module whose [`crate::vm::Code`] is a `P`.
pub(crate) fn entry_stub<P: Policy>() -> usize {
    sys::forwarding_stub::<Call<P>>()
}

/// Where the exits of such a module lead.
pub(crate) fn deopt_stub<P: Policy>() -> usize {
    sys::forwarding_stub::<Deopt<P>>()
}

/// What a function's thunk leaves in the context's `callee`. Being odd, it is not the address of a record.
pub(crate) fn callee_by_index(func: FuncIndex) -> i32 {
    2 * func.as_u32() as i32 + 1
}

/// # Safety
/// The context is that of a live instance, whose module's code is a `P`.
#[inline(always)]
unsafe fn instance_and_policy<'a, P: Policy>(context: Context) -> (&'a Instance, &'a P) {
    // SAFETY: an instance's context names it, and the code has this type. A checked downcast would cost each
    // crossing a call.
    unsafe {
        let instance = context.instance().unwrap_unchecked();
        (instance, &*std::sync::Arc::as_ptr(&instance.module().code).cast::<P>())
    }
}

struct Call<P>(PhantomData<P>);

impl<P: Policy> sys::Forwarded for Call<P> {
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize {
        // SAFETY: only the records and thunks of a `P` lead here. Their caller has passed the callee's context and
        // arguments, and has named the callee in that context.
        let outcome = unsafe {
            let context = Context::from_address(registers.context);
            Fiber::serve(context.cells(), exit, |fiber, entry| {
                let (_, policy) = instance_and_policy::<P>(context);
                let program = policy.program();
                let callee = (*context.header()).callee;
                let record = callee.is_multiple_of(2).then_some(callee as *mut FuncRecord);
                let function = match record {
                    Some(record) => &*((*record).cell as *const FunctionCell),
                    None => program.cell(FuncIndex::from_u32(callee as u32 / 2)),
                };
                if let Some(code) = function.machine_code() {
                    if let Some(record) = record {
                        (*record).code = code;
                    }
                    return Ok(Next::Jump(code));
                }
                let activation = Activation::new(policy, fiber, context, entry.slots, program.signature(function));
                entry.interpret(&activation, || activation.call(function, registers))
            })
        };
        Next::conclude(outcome, registers)
    }
}

/// The compiled frame is gone, and its live values are in the transfer area.
struct Deopt<P>(PhantomData<P>);

impl<P: Policy> sys::Forwarded for Deopt<P> {
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize {
        // SAFETY: only the code of a `P` leads here. It has passed its instance's context, its own start, and one of
        // its exits.
        let outcome = unsafe {
            let context = Context::from_address(registers.context);
            Fiber::serve(context.cells(), exit, |fiber, entry| {
                let (instance, policy) = instance_and_policy::<P>(context);
                let source = policy.program().source();
                let unit = Unit::starting_at(registers.ints[0] as usize);
                let id = ExitId::from_u32(registers.ints[1] as u32);
                let placed @ PlacedExit { exit, .. } = unit.artifact.exit(id);
                // Code from the cache has run without the bodies that the interpreter needs now.
                let mut funcs = exit.frames.iter().map(|frame| frame.func).chain([unit.key.func, exit.bet.func]);
                funcs.try_for_each(|func| source.fetch_body(func)).map_err(exec::raise_between_frames)?;
                policy.on_deopt(unit, id, &mut crate::vm::pause(context));
                let signature = source.info.func_signature(unit.key.func);
                let activation = Activation::new(policy, fiber, context, entry.slots, signature);
                entry.interpret(&activation, || {
                    let machine = activation.rebuild(placed)?;
                    // A record is not told of newer code, so this is where it finds out. The unit is not used again.
                    if instance.has_missed_replacements() {
                        exec::release_replaced_code(instance);
                    }
                    activation.drive(machine, registers)
                })
            })
        };
        Next::conclude(outcome, registers)
    }
}

impl Activation<'_> {
    /// Runs a function on the arguments in `registers`, as [`Self::drive`] does.
    ///
    /// # Safety
    /// - The activation is running, and has no frame yet.
    /// - The function is of its module and has its signature, and the arguments suit it.
    unsafe fn call(&self, function: &FunctionCell, registers: &mut Registers) -> Result<Next, Unwind> {
        let frame = self.chain.first_frame();
        self.check_room(frame, 0)?;
        // SAFETY: the slack above the limit has room for a header and any arguments. An entry point is an instruction
        // that needs no more.
        unsafe {
            frame.begin(self.chain.final_ip(), function);
            registers.take_arguments(self.signature, frame.0);
            self.drive(Machine::new(self.context, function.entry_point.get(), frame), registers)
        }
    }

    /// Rebuilds the frames of compiled code that has left through an exit. The machine is at an instruction, with every
    /// slot and accumulator that the instruction may read.
    ///
    /// # Safety
    /// - The activation is running, and has no frame yet.
    /// - The exit is of its module's code, and the transfer area holds the exit's values.
    unsafe fn rebuild(&self, PlacedExit { exit, positions }: &PlacedExit) -> Result<Machine, Unwind> {
        let mut machine = Machine::new(self.context, self.chain.final_ip(), self.chain.bottom);
        let mut frame = self.chain.first_frame();
        for (state, &position) in exit.frames.iter().zip(positions) {
            let code = &self.policy.function(state.func).code;
            let slots = code.frame_slots as usize;
            self.check_room(frame, slots)?;
            // SAFETY: the frame is free and within the stack, as just checked. It returns to the position of the frame
            // before it, which is just past a call.
            unsafe {
                frame.begin(machine.ip, self.module.cell(state.func));
                let slots = std::slice::from_raw_parts_mut(frame.0, slots);
                slots.fill(0);
                state.restore(exec::transfer_area(self.context), slots);
                if let Some(fuel) = state.fuel(exec::transfer_area(self.context)) {
                    (*self.context.cells()).fuel = fuel;
                }
                machine.go_to(code, position, frame);
            }
            frame = frame.above(8 * slots + FRAME_HEADER_BYTES);
        }
        Ok(machine)
    }
}
