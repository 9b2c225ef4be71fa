//! Starts handlers, and does what they stop for: translating, tiering up, leaving the instance, and unwinding.

use super::activation::{Activation, Suspended};
use super::code::ThreadedCode;
use super::frame::{FRAME_HEADER_BYTES, Frame, Ip};
use super::machine::{Machine, Stop};
use super::program::FunctionCell;
use super::steps::control::Counter;
use super::steps::object::Allocation;
use crate::exec::{self, Next, PlacedExit, Position};
use crate::sys::{Registers, sampled_as};
use crate::vm::Unwind;
use std::sync::atomic::Ordering;
use wager_compiler::abi::{BINDING_RECORD, Builtin, FuncRecord, MemoryRecord, TrapCode};
use wager_compiler::bytecode::ops::Number;
use wager_compiler::bytecode::{Instr, LoopId};
use wager_compiler::module::{MemoryIndex, Signature, slot_count};

/// The native stack is asked to grow once this little of it is left, which is before a stub's probe would trap.
const NATIVE_MARGIN_BYTES: usize = 8 << 10;

/// The innermost calls that are taken to make up one round of a recursion.
const RECURSION_CALLS: usize = 16;

impl Activation<'_> {
    /// Runs a function of this instance on the arguments in `registers`, and leaves there its results or the
    /// arguments of the machine code that is to take its place.
    ///
    /// # Safety
    /// The thread is running Wasm, and the arguments suit the function.
    pub unsafe fn call(&self, function: &FunctionCell, registers: &mut Registers) -> Result<Next, Unwind> {
        let frame = self.first_frame();
        self.check_room(frame, 0)?;
        // SAFETY: the slack above the limit has room for a header and any arguments.
        unsafe {
            frame.begin(self.final_ip(), function);
            registers.take_arguments(self.signature, frame.0);
            self.drive(self.machine(function.entry_point.get(), frame), registers)
        }
    }

    /// Rebuilds the frames of compiled code that has left through `exit`. The machine is at an instruction, with every
    /// slot and accumulator that the instruction may read.
    ///
    /// # Safety
    /// The thread is running Wasm, and the transfer area holds the exit's values.
    pub(super) unsafe fn rebuild(&self, PlacedExit { exit, positions }: &PlacedExit) -> Result<Machine, Unwind> {
        let mut machine = self.machine(self.final_ip(), self.bottom);
        let mut frame = self.first_frame();
        for (state, &position) in exit.frames.iter().zip(positions) {
            let code = &self.policy.function(state.func).code;
            let slots = code.frame_slots as usize;
            self.check_room(frame, slots)?;
            // SAFETY: the frame is free and within the stack, as just checked.
            unsafe {
                frame.begin(machine.ip, self.module.cell(state.func));
                let slots = std::slice::from_raw_parts_mut(frame.0, slots);
                slots.fill(0);
                state.restore(exec::transfer_area(self.context), slots);
                state.fuel(exec::transfer_area(self.context)).inspect(|&fuel| (*self.context.cells()).fuel = fuel);
                Self::go_to(&mut machine, code, position, frame);
            }
            frame = frame.above(8 * slots + FRAME_HEADER_BYTES);
        }
        Ok(machine)
    }

    fn check_room(&self, frame: Frame, slots: usize) -> Result<(), Unwind> {
        let end = frame.0 as usize + 8 * slots;
        let limits = self.fiber.limits();
        let is_tight = end > limits.slots || crate::sys::stack_pointer() < limits.native + NATIVE_MARGIN_BYTES;
        if is_tight { self.make_room(end) } else { Ok(()) }
    }

    #[cold]
    fn make_room(&self, slots_end: usize) -> Result<(), Unwind> {
        if crate::sys::stack_pointer() < self.fiber.limits().native + NATIVE_MARGIN_BYTES {
            self.fiber.grow_native_stack();
        }
        while slots_end > self.fiber.limits().slots && self.fiber.grow_slot_stack() {}
        let limits = self.fiber.limits();
        let has_room = slots_end <= limits.slots && crate::sys::stack_pointer() >= limits.native;
        if has_room { Ok(()) } else { Err(exec::raise(TrapCode::StackOverflow)) }
    }

    /// Starts the function again once there is room for its frame.
    #[cold]
    fn on_full_stack(&self, function: &FunctionCell, machine: &mut Machine) -> Result<(), Unwind> {
        let code = function.code();
        let old_limit = self.fiber.limits().slots;
        self.check_room(machine.frame, code.frame_slots as usize)?;
        if self.fiber.limits().slots > old_limit && self.fiber.has_outgrown_slot_stack() {
            // Machine code keeps only the values that it needs, so it may go on where these frames could not.
            // SAFETY: the cells live as long as the context, and this borrows only their atomic flag.
            let interrupted = unsafe { &(*self.context.cells()).interrupted };
            for (_, _, function) in self.calls().take(RECURSION_CALLS) {
                self.policy.on_deep_recursion(function.func, &|| interrupted.load(Ordering::Relaxed) != 0);
            }
        }
        machine.ip = code.start();
        Ok(())
    }

    fn machine(&self, ip: Ip, frame: Frame) -> Machine {
        let memory = std::ptr::null_mut();
        Machine { ip, frame, memory, memory_bytes: 0, context: self.context, int: 0, single: 0.0, double: 0.0 }
    }

    /// # Safety
    /// `frame` is a frame of `code`, with slack above it.
    unsafe fn go_to(machine: &mut Machine, code: &ThreadedCode, position: Position, frame: Frame) {
        // SAFETY: the encoder keeps only slots of the frame or its slack in accumulators.
        let [int, single, double] =
            position.accumulators().map(|slot| slot.map_or(0, |slot| unsafe { *frame.slot(slot) }));
        (machine.ip, machine.frame) = (code.ip(position), frame);
        (machine.int, machine.single, machine.double) = (int, f32::from_slot(single), f64::from_slot(double));
    }

    pub(super) fn memory(&self, memory: MemoryIndex) -> &MemoryRecord {
        // SAFETY: the instance binds each of its module's memories to a record that lives as long as the store.
        unsafe {
            &**self.context.at::<*const MemoryRecord>(self.module.source().layout.memory(memory) + BINDING_RECORD)
        }
    }

    /// # Safety
    /// The machine is at the start of an instruction, in a frame of this activation.
    pub(super) unsafe fn drive(&self, mut machine: Machine, registers: &mut Registers) -> Result<Next, Unwind> {
        let first_memory = self.module.source().info.memories.keys().next().map(|memory| self.memory(memory));
        loop {
            if let Some(memory) = first_memory {
                (machine.memory, machine.memory_bytes) =
                    (memory.base as *mut u8, memory.length.load(Ordering::Relaxed) as u64);
            }
            // SAFETY: `serve` and `catch` leave the machine at the start of an instruction, and `serve` is given the
            // stop that left the machine as it is.
            unsafe {
                // Each stop may have let another fiber run this instance, with limits of its own.
                let limits = self.fiber.limits();
                (*self.context.header()).slot_stack_limit = limits.slots;
                (*self.context.header()).native_stack_floor = limits.native;
                let stop = sampled_as(std::ptr::from_ref(self.module) as usize, || super::dispatch::run(&mut machine));
                match self.serve(stop, &mut machine, registers) {
                    Ok(None) => {}
                    Ok(Some(next)) => return Ok(next),
                    Err(Unwind::Exception) if self.catch(&mut machine) => {}
                    Err(unwind) => return Err(unwind),
                }
            }
        }
    }

    /// No accumulator is in use after any instruction that can stop, unless this sets it.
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
        self.position.set((ip, frame));
        // SAFETY: each stop tells what the frame's header holds, and which operands precede `ip`.
        unsafe {
            let function = || &*(*frame.header()).function;
            match stop {
                Stop::Trap(TrapCode::StackOverflow) => self.on_full_stack(function(), machine)?,
                Stop::Trap(trap) => return Err(exec::raise(trap)),
                Stop::Finished => {
                    registers.put_results(self.context, self.signature, self.bottom.0);
                    return Ok(Some(Next::Return));
                }
                Stop::Untranslated => {
                    self.policy.prepare(function()).map_err(exec::raise_between_frames)?;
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
                    if function().machine_code().is_some() && self.may_cross(frame) {
                        return self.call_compiled(function(), machine, registers);
                    }
                }
                Stop::LoopCounter => {
                    let counter = ip.cast::<Counter>().sub(1);
                    let id = LoopId::from_u32(counter.cast::<u32>().sub(1).read());
                    if let Some(code) =
                        self.policy.on_iterations(function(), id, &*counter, &mut (*frame.header()).loop_ticks)
                    {
                        (registers.context, registers.ints[0]) = (self.context.address(), frame.0 as u64);
                        return self.replace_frame(code, self.module.signature(function()), machine, registers);
                    }
                }
                Stop::HeapExhausted => {
                    self.reserve(function(), frame);
                    let allocation = ip.cast::<Allocation>().sub(1).read();
                    let mut slots = [allocation.bytes.into(), 0, 0, 0, 0, 0];
                    exec::run_builtin(self.fiber, self.context, Builtin::Allocate, &mut slots)?;
                    allocation.finish(machine, slots[0]).map_err(exec::raise)?;
                }
                Stop::FuelSpent => {
                    let [int, single, double] = std::array::from_fn(|index| exec::transfer_area(self.context)[index]);
                    exec::run_builtin(self.fiber, self.context, Builtin::Refuel, &mut [0; 6])?;
                    machine.int = int;
                    machine.single = f32::from_slot(single);
                    machine.double = f64::from_slot(double);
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

    /// Whether a call should go to machine code. A call that crosses tiers and back takes many times the stack of one
    /// that does not, so a deep recursion stays in the interpreter, which has a stack of its own.
    #[inline(always)]
    fn may_cross(&self, frame: Frame) -> bool {
        crate::sys::stack_pointer() > self.fiber.limits().native_halfway || frame == self.first_frame()
    }

    /// Protects the frame from Wasm that a builtin may come to run, through a host value's destructor or a limiter.
    fn reserve<'f>(&self, function: &'f FunctionCell, frame: Frame) -> &'f ThreadedCode {
        let code = function.code();
        self.top.set(frame.0.wrapping_add(code.frame_slots as usize));
        code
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
        // SAFETY: as the caller vouches.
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
        // SAFETY: as the caller vouches; the slack has room for any arguments or results.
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
        let results;
        // SAFETY: as the caller vouches.
        (machine.ip, machine.frame, results) = unsafe { machine.frame.caller() };
        self.position.set((machine.ip, machine.frame));
        results
    }

    /// Lets machine code do the rest of the current frame's work. In place of the first frame it is jumped to, so that
    /// tail calls and repeated deopts use constant stack.
    ///
    /// # Safety
    /// `registers` hold the arguments for `code`, which has the results of this signature.
    #[inline(always)]
    unsafe fn replace_frame(
        &self,
        code: usize,
        signature: &Signature,
        machine: &mut Machine,
        registers: &mut Registers,
    ) -> Result<Option<Next>, Unwind> {
        let frame = machine.frame;
        if frame == self.first_frame() {
            return Ok(Some(Next::Jump(code)));
        }
        // SAFETY: as the caller vouches. The frame's slots are free for others once the code has read its arguments.
        unsafe {
            let results = self.pop_frame(machine);
            self.fiber.enter(code, registers, frame.header().cast())?;
            registers.take_results(signature, results);
            machine.int = *results;
        }
        Ok(None)
    }

    /// Moves the machine to the nearest handler for the exception in flight, if this activation has one.
    fn catch(&self, machine: &mut Machine) -> bool {
        self.frames().any(|Suspended { frame, code, encoding, pc, .. }| {
            let Instr::Call { call, .. } = encoding.bytecode.instrs[pc] else { return false };
            let Some(handler) = encoding.bytecode.calls[call].handler else { return false };
            // SAFETY: the frame is live, and the handler and its slot are its function's.
            unsafe {
                *frame.slot(handler.exception) = std::mem::take(&mut (*self.context.cells()).exception).into();
                Self::go_to(machine, code, encoding.positions[encoding.bytecode.labels[handler.label]], frame);
            }
            true
        })
    }
}
