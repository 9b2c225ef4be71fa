//! The two ways from machine code into the interpreter: a call to a function that has no code, and a failed guard.
//!
//! Each starts an activation, builds its first frames, and hands it to the driver.

use super::activation::Activation;
use super::machine::Machine;
use super::machine::frame::{FRAME_HEADER_BYTES, Frame};
use super::program::{Crossing, FunctionCell, Policy};
use crate::exec::{self, Entry, Fiber, Next, PlacedExit, Position, Unit};
use crate::sys::{self, FrameLink, Registers};
use crate::vm::{Context, Instance, Unwind};
use std::marker::PhantomData;
use wager_compiler::abi::FuncRecord;
use wager_compiler::deopt::{ExitFrame, ExitId};
use wager_compiler::module::{FuncIndex, ModuleId, Signature};

/// The code of a function that has none of its own, in a module whose [`crate::vm::Code`] is a `P`.
pub(crate) fn entry_stub<P: Policy>() -> usize {
    sys::forwarding_stub::<Call<P>>()
}

/// Where the exits of such a module lead.
pub(crate) fn deopt_stub<P: Policy>() -> usize {
    sys::forwarding_stub::<Deopt<P>>()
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
                activation.note_crossing(Crossing::FromCompiled, || function);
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
                let own_frames = exit.frames.iter().filter(|frame| frame.module == ModuleId::OWN);
                let mut funcs =
                    own_frames.map(|frame| frame.func).chain([unit.key.func, exit.own_bet(unit.key.func).func]);
                funcs.try_for_each(|func| source.fetch_body(func)).map_err(exec::raise_between_frames)?;
                policy.on_deopt(unit, id, &mut crate::vm::pause(context));
                let signature = source.info.func_signature(unit.key.func);
                if exit.frames.iter().any(|frame| frame.module != ModuleId::OWN) {
                    let frames = SavedFrame::of_exit::<P>(context, placed);
                    if instance.has_missed_replacements() {
                        exec::release_replaced_code(instance);
                    }
                    return resume::<P>(fiber, entry, &frames, signature, registers);
                }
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

/// A frame of an exit that has frames of several instances. An activation serves one instance, so each run of such frames
/// gets its own, which the one before it calls.
struct SavedFrame {
    context: Context,
    func: FuncIndex,
    position: Position,
    slots: Vec<u64>,
}

impl SavedFrame {
    fn signature(&self) -> &Signature {
        let Some(instance) = self.context.instance() else { unreachable!("a frame is an instance's") };
        instance.module().info().func_signature(self.func)
    }

    /// Outermost first. This also gives the store its fuel back.
    ///
    /// # Safety
    /// The context's code has just left through this exit, and every module's code is a `P`.
    #[cold]
    unsafe fn of_exit<P: Policy>(context: Context, PlacedExit { exit, positions }: &PlacedExit) -> Vec<Self> {
        // SAFETY: the context is live, and its code waits.
        let transfer = unsafe { exec::transfer_area(context) };
        let save = |(state, &position): (&ExitFrame, &Position)| {
            // SAFETY: a foreign frame's state holds the context in which it ran, of an instance of the same store.
            let context = state.context(transfer).map_or(context, |address| unsafe { Context::from_address(address) });
            // SAFETY: as just said.
            let (_, policy) = unsafe { instance_and_policy::<P>(context) };
            let mut slots = vec![0; policy.function(state.func).code.frame_slots as usize];
            state.restore(transfer, &mut slots);
            Self { context, func: state.func, position, slots }
        };
        if let Some(fuel) = exit.frames.last().and_then(|state| state.fuel(transfer)) {
            // SAFETY: the store is lent to the code that waits.
            unsafe { (*context.cells()).fuel = fuel };
        }
        exit.frames.iter().zip(positions).map(save).collect()
    }
}

/// Rebuilds the frames and runs them, as [`Activation::drive`] does. No guest code runs before the last is rebuilt, so the
/// collector cannot miss a reference in the others.
///
/// # Safety
/// - This serves a stub of `entry`, on `fiber`, for the store of the frames.
/// - The frames are the last of an exit's, at least one, and the first has the results of this signature.
#[cold]
unsafe fn resume<P: Policy>(
    fiber: &Fiber,
    entry: &Entry,
    frames: &[SavedFrame],
    signature: &Signature,
    registers: &mut Registers,
) -> Result<Next, Unwind> {
    let context = frames[0].context;
    let (own, inner) = frames.split_at(frames.iter().take_while(|frame| frame.context == context).count());
    // SAFETY: each frame has the context of a live instance and is of that instance's module. All but the last of an
    // exit wait in a call, whose results are those of the next. `inner` outlives the call that is given its address.
    unsafe {
        let activation = Activation::new(instance_and_policy::<P>(context).1, fiber, context, entry.slots, signature);
        entry.interpret(&activation, || {
            let mut machine = Machine::new(context, activation.chain.final_ip(), activation.chain.bottom);
            let mut free = activation.chain.first_frame();
            for SavedFrame { func, position, slots, .. } in own {
                free = activation.add_frame(&mut machine, free, (*func, *position), |to| to.copy_from_slice(slots))?;
            }
            if let Some(callee) = inner.first() {
                free.begin(machine.ip, std::ptr::null());
                machine.frame = free;
                let mut passed = Registers { context: callee.context.address(), ..Registers::default() };
                passed.ints[0] = &raw const inner as u64;
                let stub = sys::forwarding_stub::<Resume<P>>();
                match activation.replace_frame(stub, callee.signature(), &mut machine, &mut passed) {
                    Ok(_) => {}
                    Err(Unwind::Exception) if activation.catch(&mut machine) => {}
                    Err(unwind) => return Err(unwind),
                }
            }
            activation.drive(machine, registers)
        })
    }
}

/// Stands in for the callee of a frame that [`resume`] has rebuilt.
struct Resume<P>(PhantomData<P>);

impl<P: Policy> sys::Forwarded for Resume<P> {
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize {
        // SAFETY: only `resume` calls this stub, with the frames that are left and the context of the first.
        let outcome = unsafe {
            let frames = *(registers.ints[0] as *const &[SavedFrame]);
            Fiber::serve(frames[0].context.cells(), exit, |fiber, entry| {
                resume::<P>(fiber, entry, frames, frames[0].signature(), registers)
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
            // SAFETY: the frames come in order, each at a position of its own code. No code runs meanwhile.
            unsafe {
                let transfer = exec::transfer_area(self.context);
                frame = self.add_frame(&mut machine, frame, (state.func, position), |slots| {
                    slots.fill(0);
                    state.restore(transfer, slots);
                })?;
                if let Some(fuel) = state.fuel(transfer) {
                    (*self.context.cells()).fuel = fuel;
                }
            }
        }
        Ok(machine)
    }

    /// Moves the machine into a new frame whose slots `fill` sets, and gives the next free one.
    ///
    /// # Safety
    /// - The activation is running, and `frame` is its first free one.
    /// - The machine is at the end of the chain or just past a call, and the position is one of the function's code.
    #[inline(always)]
    unsafe fn add_frame(
        &self,
        machine: &mut Machine,
        frame: Frame,
        (func, position): (FuncIndex, Position),
        fill: impl FnOnce(&mut [u64]),
    ) -> Result<Frame, Unwind> {
        let code = &self.policy.function(func).code;
        let slots = code.frame_slots as usize;
        self.check_room(frame, slots)?;
        // SAFETY: the frame is free and within the stack, as just checked. It returns to where the machine is.
        unsafe {
            frame.begin(machine.ip, self.module.cell(func));
            fill(std::slice::from_raw_parts_mut(frame.0, slots));
            machine.go_to(code, position, frame);
        }
        Ok(frame.above(8 * slots + FRAME_HEADER_BYTES))
    }
}
