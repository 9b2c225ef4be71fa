//! The instructions that are too rare or too slow to deserve handlers.

use super::activation::Activation;
use super::code::SlowInstr;
use super::frame::Frame;
use super::steps::access::locate_in_memory;
use crate::exec;
use crate::vm::Unwind;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{self, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use wager_compiler::abi::{BINDING_RECORD, Builtin, TableRecord, TrapCode, WASM_PAGE_BYTES};
use wager_compiler::bytecode::{AtomicOp, Instr, MemoryAccess, Operand};

impl Activation<'_> {
    /// # Safety
    /// The instruction belongs to the function that runs in `frame`.
    #[inline(never)]
    pub(super) unsafe fn execute(&self, SlowInstr { instr, args }: &SlowInstr, frame: Frame) -> Result<(), Unwind> {
        let read = |operand: Operand, half: u32| match operand {
            Operand::Const(bits) => [bits, 0][half as usize],
            // SAFETY: the operand's slots are in the frame.
            Operand::Slot(slot) | Operand::Last(slot) => unsafe { *frame.slot(slot.plus(half)) },
        };
        let mut slots = [0; 6];
        let halves = args.iter().flat_map(|&(operand, kind)| (0..kind.slots()).map(move |half| read(operand, half)));
        slots.iter_mut().zip(halves).for_each(|(slot, bits)| *slot = bits);
        // SAFETY: validation has checked the instruction's indices and operands, and its result's slot is in the frame.
        unsafe {
            match *instr {
                Instr::Builtin { builtin, .. } => exec::run_builtin(self.fiber, self.context, builtin, &mut slots)?,
                Instr::Throw(exception) => {
                    slots[0] = read(exception, 0);
                    exec::run_builtin(self.fiber, self.context, Builtin::Throw, &mut slots)?;
                }
                Instr::Atomic { op, place, .. } => slots[0] = self.atomic(op, place, &slots).map_err(exec::raise)?,
                Instr::Fence => atomic::fence(SeqCst),
                Instr::MemorySize { memory, .. } => {
                    slots[0] = self.memory(memory).length.load(SeqCst) as u64 / WASM_PAGE_BYTES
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

    fn atomic(&self, op: AtomicOp, place: MemoryAccess, &[address, a, b, ..]: &[u64; 6]) -> Result<u64, TrapCode> {
        let bytes = u64::from(place.access.bytes);
        if address.wrapping_add(place.offset) % bytes != 0 {
            return Err(TrapCode::HeapMisaligned);
        }
        let address = locate_in_memory(self.memory(place.memory), address, place.offset, bytes)?;
        macro_rules! apply {
            ($atomic:ty, $int:ty) => {{
                // SAFETY: the address is aligned and within the memory, which never moves or shrinks.
                let (cell, a) = (unsafe { <$atomic>::from_ptr(address.cast()) }, a as $int);
                match op {
                    AtomicOp::Load => cell.load(SeqCst),
                    AtomicOp::Store | AtomicOp::Exchange => cell.swap(a, SeqCst),
                    AtomicOp::Add => cell.fetch_add(a, SeqCst),
                    AtomicOp::Sub => cell.fetch_sub(a, SeqCst),
                    AtomicOp::And => cell.fetch_and(a, SeqCst),
                    AtomicOp::Or => cell.fetch_or(a, SeqCst),
                    AtomicOp::Xor => cell.fetch_xor(a, SeqCst),
                    AtomicOp::CompareExchange => {
                        cell.compare_exchange(a, b as $int, SeqCst, SeqCst).unwrap_or_else(|old| old)
                    }
                }
            }};
        }
        Ok(match bytes {
            1 => apply!(AtomicU8, u8).into(),
            2 => apply!(AtomicU16, u16).into(),
            4 => apply!(AtomicU32, u32).into(),
            _ => apply!(AtomicU64, u64),
        })
    }
}
