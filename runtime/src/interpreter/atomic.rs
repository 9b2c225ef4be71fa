//! Atomic accesses to memory, which are too rare to deserve handlers.

use super::machine::place::BoundMemory;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use wager_compiler::abi::TrapCode;
use wager_compiler::bytecode::{AtomicOp, MemoryAccess};

/// Gives the value that the memory held before.
pub(super) fn execute(
    op: AtomicOp,
    memory: BoundMemory<'_>,
    place: MemoryAccess,
    &[address, a, b, ..]: &[u64; 6],
) -> Result<u64, TrapCode> {
    macro_rules! apply {
        ($atomic:ty, $int:ty) => {{
            let cell = memory.atomic::<$atomic>(address, place.offset)?;
            let a = a as $int;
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
    Ok(match place.access.bytes {
        1 => apply!(AtomicU8, u8).into(),
        2 => apply!(AtomicU16, u16).into(),
        4 => apply!(AtomicU32, u32).into(),
        _ => apply!(AtomicU64, u64),
    })
}
