//! Starts handlers, and does what they stop for: translating, tiering up, leaving the instance, and unwinding.
//!
//! Every unsafe method here requires that the activation is [running](super::activation), and that a machine which it
//! takes is in a frame of that activation. Each lists only its further conditions.

use super::activation::{Activation, Suspended};
use super::code::{EntryPoint, SlowInstr, ThreadedCode};
use super::machine::frame::Frame;
use super::machine::place::{Allocation, BoundMemory};
use super::machine::{Machine, Stop, dispatch};
use super::{Counter, Crossing, FunctionCell, atomic};
use crate::exec::{self, InterpretedFrames as _, Next, Position};
use crate::sys::{Registers, stack_pointer};
use crate::vm::Unwind;
use std::sync::atomic::{Ordering, fence};
use wager_compiler::abi::{BINDING_RECORD, Builtin, FuncRecord, TableRecord, TrapCode};
use wager_compiler::bytecode::{Instr, LoopId, Operand};
use wager_compiler::module::{MemoryIndex, Signature, slot_count};

/// The innermost calls that are taken to make up one round of a recursion.
const RECURSION_CALLS: usize = 16;

impl Machine {
    /// Moves to a position in `code`, and loads the accumulators that are in use there.
    ///
    /// # Safety
    /// The position is one of `code`, and `frame` has room for its slots and the slack.
    pub(super) unsafe fn go_to(&mut self, code: &ThreadedCode, position: Position, frame: Frame) {
        // SAFETY: the encoder keeps only slots of the frame or its slack in accumulators.
        self.set_accumulators(position.accumulators().map(|slot| slot.map_or(0, |slot| unsafe { *frame.slot(slot) })));
        self.ip = code.ip(position);
        self.frame = frame;
    }
}

impl Activation<'_> {
    /// Runs until the first frame returns, or machine code is to take its place. Leaves in `registers` the results, or
    /// that code's arguments.
    ///
    /// # Safety
    /// The machine is at the start of an instruction, and is valid but for its memory.
    pub(super) unsafe fn drive(&self, mut machine: Machine, registers: &mut Registers) -> Result<Next, Unwind> {
        // SAFETY: the index is one of the module's.
        let first_memory = self.module.source().info.memories.keys().next().map(|index| unsafe { self.memory(index) });
        let (fiber, header, first_frame) = (self.fiber, self.context.header(), self.chain.first_frame());
        machine.memory = first_memory.map_or(machine.memory, BoundMemory::base);
        loop {
            if let Some(memory) = first_memory {
                // Handlers use this only for a memory that no other thread can grow, so no order is needed.
                machine.memory_bytes = memory.bytes(Ordering::Relaxed);
            }
            // SAFETY: the context is live. With its memory up to date the machine is valid, at first and each time
            // that it is let go on. `call_plain` and `serve` get the machine as its stop has left it.
            unsafe {
                // Each stop may have let another fiber run this instance, with limits of its own.
                let limits = fiber.limits();
                (*header).slot_stack_limit = limits.slots;
                (*header).native_stack_floor = limits.native;
                let stop = self.running(&raw const machine.frame as usize, || dispatch::run(&mut machine));
                // While a large program warms up, nearly all stops are these.
                let served = if let Some(result_bits) = EntryPoint::plain_result(machine.ip)
                    && machine.frame != first_frame
                    && stack_pointer() > limits.native_halfway
                {
                    self.call_plain(result_bits, &mut machine, registers).map(|()| None)
                } else {
                    self.serve(stop, &mut machine, registers)
                };
                match served {
                    Ok(None) => {}
                    Ok(Some(next)) => return Ok(next),
                    Err(Unwind::Exception) if self.catch(&mut machine) => {}
                    Err(unwind) => return Err(unwind),
                }
            }
        }
    }

    /// Does what [`Self::call_compiled`] does, without a look at the signature.
    ///
    /// # Safety
    /// The machine has stopped at the entry point of a compiled function whose signature is plain, and has a result with
    /// these bits. Its frame is not the first.
    #[inline(always)]
    unsafe fn call_plain(
        &self,
        result_bits: u64,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<(), Unwind> {
        let frame = machine.frame;
        // SAFETY: the frame has begun for that function and holds its arguments, with slack above them. The caller is
        // a defined function, and has a slot for the result.
        unsafe {
            let Some(code) = (*(*frame.header()).function).machine_code() else {
                unreachable!("machine code is published before it is announced")
            };
            registers.put_plain_arguments(self.context, frame.0);
            let result = self.pop_frame(machine);
            self.note_crossing(Crossing::ToCompiled, || &*(*machine.frame.header()).function);
            self.fiber.enter(code, registers, frame.header().cast())?;
            machine.int = registers.ints[0] & result_bits;
            *result = machine.int;
        }
        Ok(())
    }

    /// Gives nothing if the machine is to go on. No accumulator is in use after any instruction that can stop, unless
    /// this sets it.
    ///
    /// # Safety
    /// The machine has just stopped for this reason.
    #[inline(always)]
    unsafe fn serve(
        &self,
        stop: Stop,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<Option<Next>, Unwind> {
        let Machine { ip, frame, .. } = *machine;
        // SAFETY: no handler runs until this returns, and the stop tells what state the machine is in:
        // - The header names a defined function, except at `Finished`, where no frame is left, and at
        //   `Foreign`, where it names a record. Neither walks the chain from here.
        // - At a function's entry point the frame holds just the arguments, and nothing there can collect.
        // - `ip` is past the instruction, so its last operands precede it: a counter, with a loop's id before that,
        //   an allocation, or the index of a slow instruction.
        unsafe {
            self.chain.pause_at(machine);
            let function = || &*(*frame.header()).function;
            match stop {
                Stop::Trap(TrapCode::StackOverflow) => self.on_full_stack(function(), machine)?,
                Stop::Trap(trap) => return Err(exec::raise(trap)),
                Stop::Faulted => {
                    machine.ip = function().code().ip_after_fault(self.fiber.faulted_at());
                    self.chain.pause_at(machine);
                    return Err(exec::raise(TrapCode::MemoryOutOfBounds));
                }
                Stop::Finished => {
                    registers.put_results(self.context, self.signature, self.chain.bottom.0);
                    return Ok(Some(Next::Return));
                }
                Stop::Untranslated => {
                    let is_caller_interpreted = frame != self.chain.first_frame();
                    self.policy.prepare(function(), is_caller_interpreted).map_err(exec::raise_between_frames)?;
                    if !is_caller_interpreted && function().machine_code().is_some() {
                        return self.call_compiled(function(), machine, registers);
                    }
                    machine.ip = function().entry_point.get();
                }
                Stop::Compiled if self.may_cross(frame) => return self.call_compiled(function(), machine, registers),
                Stop::Compiled => {
                    let called = self.policy.called_function(function().func).map_err(exec::raise_between_frames)?;
                    machine.ip = called.code.start();
                }
                Stop::Foreign => return self.call_foreign((*frame.header()).function.cast(), machine, registers),
                Stop::EntryCounter => {
                    self.policy.on_calls(function(), &*ip.cast::<Counter>().sub(1));
                    if function().entry_point.is_compiled() && self.may_cross(frame) {
                        return self.call_compiled(function(), machine, registers);
                    }
                }
                Stop::LoopCounter => {
                    let counter = ip.cast::<Counter>().sub(1);
                    let id = LoopId::from_u32(counter.cast::<u32>().sub(1).read());
                    if let Some(code) =
                        self.policy.on_iterations(function(), id, &*counter, &mut (*frame.header()).loop_ticks)
                    {
                        registers.context = self.context.address();
                        registers.ints[0] = frame.0 as u64;
                        return self.replace_frame(code, self.module.signature(function()), machine, registers);
                    }
                }
                Stop::HeapExhausted => {
                    self.reserve(function(), frame);
                    let allocation = ip.cast::<Allocation>().sub(1).read();
                    let mut slots = [allocation.bytes.into(), 0, 0, 0, 0, 0];
                    exec::run_builtin(self.fiber, self.context, Builtin::Allocate, &mut slots)?;
                    machine.int = slots[0];
                    allocation.finish(machine, slots[0] as u32).map_err(exec::raise)?;
                }
                Stop::FuelSpent => {
                    self.reserve(function(), frame);
                    let accumulators = std::array::from_fn(|index| exec::transfer_area(self.context)[index]);
                    exec::run_builtin(self.fiber, self.context, Builtin::Refuel, &mut [0; 6])?;
                    machine.set_accumulators(accumulators);
                }
                Stop::Deadline => {
                    self.reserve(function(), frame);
                    exec::run_builtin(self.fiber, self.context, Builtin::Deadline, &mut [0; 6])?;
                }
                Stop::Slow => self.execute(self.reserve(function(), frame).slow(self.module, *ip.sub(1)), frame)?,
                Stop::StackSunk => {}
            }
        }
        Ok(None)
    }

    /// # Safety
    /// The module has this memory.
    unsafe fn memory(&self, memory: MemoryIndex) -> BoundMemory<'_> {
        // SAFETY: the context is of this module, so it binds the memory there, and its store outlives the activation.
        unsafe { BoundMemory::new(self.context.at(self.module.source().layout.memory(memory) + BINDING_RECORD)) }
    }

    /// Starts the function again once there is room for its frame.
    ///
    /// # Safety
    /// The machine has stopped at the first instruction of `function`.
    #[cold]
    unsafe fn on_full_stack(&self, function: &FunctionCell, machine: &mut Machine) -> Result<(), Unwind> {
        let code = function.code();
        let old_limit = self.fiber.limits().slots;
        self.check_room(machine.frame, code.frame_slots as usize)?;
        if self.fiber.limits().slots > old_limit && self.fiber.has_outgrown_slot_stack() {
            // Machine code keeps only the values that it needs, so it may go on where these frames could not.
            // SAFETY: the cells live as long as the context, and this borrows only their atomic flag.
            let interrupted = unsafe { &(*self.context.cells()).interrupted };
            for frame in self.chain.iter().take(RECURSION_CALLS) {
                self.policy.on_deep_recursion(frame.function().func, &|| interrupted.load(Ordering::Relaxed) != 0);
            }
        }
        machine.ip = code.start();
        Ok(())
    }

    /// Executes an instruction that is too rare or too slow to deserve a handler.
    ///
    /// # Safety
    /// The instruction belongs to the function that runs in `frame`, and the chain is paused there.
    #[inline(never)]
    unsafe fn execute(&self, SlowInstr { instr, args }: &SlowInstr, frame: Frame) -> Result<(), Unwind> {
        let read = |operand: Operand, half: u32| match operand {
            Operand::Const(bits) => [bits, 0][half as usize],
            // SAFETY: the instruction is the frame's own, so its operands' slots are in the frame.
            Operand::Slot(slot) | Operand::Last(slot) => unsafe { *frame.slot(slot.plus(half)) },
        };
        let mut slots = [0; 6];
        let halves = args.iter().flat_map(|&(operand, kind)| (0..kind.slots()).map(move |half| read(operand, half)));
        slots.iter_mut().zip(halves).for_each(|(slot, bits)| *slot = bits);
        // SAFETY: validation has checked the instruction's indices and operands, and its result's slot is in the frame.
        // A builtin that collects finds the frames through the chain.
        unsafe {
            match *instr {
                Instr::Builtin { builtin, .. } => exec::run_builtin(self.fiber, self.context, builtin, &mut slots)?,
                Instr::Throw(exception) => {
                    slots[0] = read(exception, 0);
                    exec::run_builtin(self.fiber, self.context, Builtin::Throw, &mut slots)?;
                }
                Instr::Atomic { op, place, .. } => {
                    slots[0] = atomic::execute(op, self.memory(place.memory), place, &slots).map_err(exec::raise)?;
                }
                Instr::Fence => fence(Ordering::SeqCst),
                Instr::MemorySize { memory, .. } => {
                    slots[0] =
                        self.memory(memory).bytes(Ordering::SeqCst) / self.module.source().info.page_bytes(memory);
                }
                Instr::TableSize { table, .. } => {
                    let record = self.module.source().layout.table(table) + BINDING_RECORD;
                    slots[0] = (**self.context.at::<*const TableRecord>(record)).length;
                }
                _ => unreachable!("{instr:?} has a handler"),
            }
            if let Some(&mut dst) = { *instr }.dst_mut() {
                *frame.slot(dst) = slots[0];
            }
        }
        Ok(())
    }

    /// # Safety
    /// The machine's frame holds the function's arguments.
    #[inline(always)]
    unsafe fn call_compiled(
        &self,
        function: &FunctionCell,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<Option<Next>, Unwind> {
        let Some(code) = function.machine_code() else {
            unreachable!("machine code is published before it is announced")
        };
        let signature = self.module.signature(function);
        // SAFETY: the frame holds arguments of this signature, which is also that of the function's machine code.
        unsafe {
            registers.put_arguments(self.context, signature, machine.frame.0);
            self.replace_frame(code, signature, machine, registers)
        }
    }

    /// # Safety
    /// The machine's frame holds the arguments for `record`, a function of this store.
    unsafe fn call_foreign(
        &self,
        record: *const FuncRecord,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<Option<Next>, Unwind> {
        let frame = machine.frame;
        // SAFETY: the record is live and gives the signature of the arguments. The slack has room for any arguments
        // or results, and `top` keeps them from Wasm that the host calls. The caller has slots for the results.
        unsafe {
            let signature = exec::signature(record);
            if (*record).cell != 0 {
                let code = exec::prepare_call(record, signature, Some(self.context), frame.0, registers);
                return self.replace_frame(code, signature, machine, registers);
            }
            let result_slots = slot_count(&signature.results) as usize;
            let slots =
                std::slice::from_raw_parts_mut(frame.0, result_slots.max(slot_count(&signature.params) as usize));
            let results = self.pop_frame(machine);
            self.top.set(slots.as_mut_ptr_range().end);
            exec::call_host(self.fiber, record, Some(self.context), slots)?;
            results.copy_from(frame.0, result_slots);
            machine.int = *results;
        }
        Ok(None)
    }

    /// Goes to the caller's frame, and gives the place for the results.
    ///
    /// # Safety
    /// The machine's frame has begun.
    #[inline(always)]
    unsafe fn pop_frame(&self, machine: &mut Machine) -> *mut u64 {
        // SAFETY: the frame has begun. Its caller is the end of the chain, or a whole frame that waits in a call.
        unsafe {
            let caller = machine.frame.caller();
            machine.ip = caller.ip;
            machine.frame = caller.frame;
            self.chain.pause_at(machine);
            caller.results
        }
    }

    /// Lets machine code do the rest of the current frame's work. In place of the first frame it is jumped to, so that
    /// tail calls and repeated deopts use constant stack.
    ///
    /// # Safety
    /// - The machine's frame has begun, and returns the results of this signature.
    /// - `registers` hold the arguments for `code`, which has those results too.
    #[inline(always)]
    pub(super) unsafe fn replace_frame(
        &self,
        code: usize,
        signature: &Signature,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<Option<Next>, Unwind> {
        let frame = machine.frame;
        if frame == self.chain.first_frame() {
            return Ok(Some(Next::Jump(code)));
        }
        // SAFETY: the code gets its arguments, and gives results for which the caller's frame has slots. This frame's
        // slots are free for others once the code has read what it needs from them.
        unsafe {
            let results = self.pop_frame(machine);
            self.fiber.enter(code, registers, frame.header().cast())?;
            registers.take_results(signature, results);
            machine.int = *results;
        }
        Ok(None)
    }

    /// Moves the machine to the nearest handler for the exception in flight, if this activation has one.
    ///
    /// # Safety
    /// The chain is paused at the machine.
    pub(super) unsafe fn catch(&self, machine: &mut Machine) -> bool {
        let is_caught = self.frames().any(|Suspended { frame, encoding, pc }| {
            let Instr::Call { call, .. } = encoding.bytecode.instrs[pc] else { return false };
            let Some(handler) = encoding.bytecode.calls[call].handler else { return false };
            let position = encoding.positions[encoding.bytecode.labels[handler.label]];
            // SAFETY: the store is lent to this thread. The frame has made a call, so it has all its room, and the
            // handler and its slot are of the frame's own code.
            unsafe {
                *frame.frame().slot(handler.exception) = std::mem::take(&mut (*self.context.cells()).exception).into();
                machine.go_to(frame.function().code(), position, frame.frame());
            }
            true
        });
        self.fiber.follow_exception(is_caught, |frames| self.push_frames(frames, exec::MAX_FRAMES));
        is_caught
    }
}
