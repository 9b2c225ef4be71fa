//! Moves arguments and results between slots, as the interpreter and the host hold them, and the places where machine
//! code does.

use crate::sys::Registers;
use crate::vm::Context;
use wager_compiler::abi::{Location, TRANSFER_OFFSET, TRANSFER_SLOTS, argument_locations, result_locations};
use wager_compiler::module::Kind;

/// # Safety
/// The context is live, and no code runs for it while the slice is in use.
#[inline]
pub(crate) unsafe fn transfer_area<'a>(context: Context) -> &'a mut [u64] {
    // SAFETY: every context has a transfer area.
    unsafe { std::slice::from_raw_parts_mut(context.at(TRANSFER_OFFSET), TRANSFER_SLOTS) }
}

/// All methods require that `slots` has room for the values, and that the context involved is live.
impl Registers {
    #[inline(always)]
    fn place(&mut self, location: Location) -> *mut u64 {
        match location {
            Location::Int(index) => &raw mut self.ints[usize::from(index)],
            Location::Vector(index) => self.vectors[usize::from(index)].as_mut_ptr(),
            Location::Transfer(slot) => {
                (self.context.wrapping_add_signed(TRANSFER_OFFSET as isize) + 8 * usize::from(slot)) as *mut u64
            }
        }
    }

    #[inline(always)]
    unsafe fn put(&mut self, context: Context, values: impl Iterator<Item = (Kind, Location)>, mut slots: *const u64) {
        self.context = context.address();
        for (kind, location) in values {
            let place = self.place(location);
            // SAFETY: the place and the slots have room for a value of this kind.
            unsafe {
                *place = *slots;
                if kind == Kind::V128 {
                    *place.add(1) = *slots.add(1);
                }
                slots = slots.add(kind.slots() as usize);
            }
        }
    }

    #[inline(always)]
    unsafe fn take(&mut self, values: impl Iterator<Item = (Kind, Location)>, mut slots: *mut u64) {
        for (kind, location) in values {
            let place = self.place(location);
            // SAFETY: the place and the slots have room for a value of this kind.
            unsafe {
                *slots = if kind.bytes() == 4 { place.cast::<u32>().read().into() } else { *place };
                if kind == Kind::V128 {
                    *slots.add(1) = *place.add(1);
                }
                slots = slots.add(kind.slots() as usize);
            }
        }
    }

    #[inline]
    pub(crate) unsafe fn put_arguments(&mut self, callee: Context, params: &[Kind], slots: *const u64) {
        // SAFETY: as the caller vouches.
        unsafe { self.put(callee, argument_locations(params), slots) }
    }

    #[inline]
    pub(crate) unsafe fn take_arguments(&mut self, params: &[Kind], slots: *mut u64) {
        // SAFETY: as the caller vouches.
        unsafe { self.take(argument_locations(params), slots) }
    }

    #[inline]
    pub(crate) unsafe fn put_results(&mut self, callee: Context, results: &[Kind], slots: *const u64) {
        // SAFETY: as the caller vouches.
        unsafe { self.put(callee, result_locations(results), slots) }
    }

    #[inline]
    pub(crate) unsafe fn take_results(&mut self, results: &[Kind], slots: *mut u64) {
        // SAFETY: as the caller vouches. If any result overflows, the callee has returned the context that holds it.
        unsafe { self.take(result_locations(results), slots) }
    }
}
