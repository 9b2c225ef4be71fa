//! Moves arguments and results between slots, as the interpreter and the host hold them, and the places where machine
//! code does.

use crate::sys::Registers;
use crate::vm::Context;
use std::array::from_fn;
use wager_compiler::abi::{
    INT_ARGUMENTS, Location, TRANSFER_OFFSET, TRANSFER_SLOTS, VECTOR_ARGUMENTS, argument_locations, result_locations,
};
use wager_compiler::module::{Kind, Signature};

const _: () = assert!(INT_ARGUMENTS == Registers::INTS && VECTOR_ARGUMENTS == Registers::VECTORS);

/// # Safety
/// The context is live, and no code runs for it while the slice is in use.
#[inline]
pub(crate) unsafe fn transfer_area<'a>(context: Context) -> &'a mut [u64] {
    // SAFETY: every context has a transfer area.
    unsafe { std::slice::from_raw_parts_mut(context.at(TRANSFER_OFFSET), TRANSFER_SLOTS) }
}

/// All methods require that `slots` has room for the values and for at least [`INT_ARGUMENTS`], and that the context
/// involved is live.
impl Registers {
    #[inline(always)]
    fn place(&mut self, location: Location) -> *mut u64 {
        match location {
            Location::Int(index) => &raw mut self.ints[usize::from(index)],
            Location::Vector(index) => self.vectors[usize::from(index)].as_mut_ptr().cast(),
            Location::Transfer(slot) => {
                (self.context.wrapping_add_signed(TRANSFER_OFFSET as isize) + 8 * usize::from(slot)) as *mut u64
            }
        }
    }

    #[inline(never)]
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

    #[inline(never)]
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

    #[inline(always)]
    pub(crate) unsafe fn put_arguments(&mut self, callee: Context, signature: &Signature, slots: *const u64) {
        // SAFETY: as the caller vouches.
        unsafe {
            match signature.plain {
                Some(_) => self.put_plain_arguments(callee, slots),
                None => self.put(callee, argument_locations(&signature.params), slots),
            }
        }
    }

    /// For a plain signature. One by one, as they were stored: a wider load would have to wait for the stores.
    #[inline(always)]
    pub(crate) unsafe fn put_plain_arguments(&mut self, callee: Context, slots: *const u64) {
        self.context = callee.address();
        // SAFETY: there are that many slots.
        self.ints = from_fn(|index| unsafe { slots.add(index).read_volatile() });
    }

    #[inline(always)]
    pub(crate) unsafe fn take_arguments(&mut self, signature: &Signature, slots: *mut u64) {
        // SAFETY: as the caller vouches.
        unsafe {
            match &signature.plain {
                Some(plain) => {
                    (0..INT_ARGUMENTS).for_each(|at| slots.add(at).write_volatile(self.ints[at] & plain.arguments[at]))
                }
                None => self.take(argument_locations(&signature.params), slots),
            }
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn put_results(&mut self, callee: Context, signature: &Signature, slots: *const u64) {
        // SAFETY: as the caller vouches.
        unsafe {
            match signature.plain {
                Some(_) => self.ints[0] = *slots,
                None => self.put(callee, result_locations(&signature.results), slots),
            }
        }
    }

    /// Without results, this may still clear the first slot.
    #[inline(always)]
    pub(crate) unsafe fn take_results(&mut self, signature: &Signature, slots: *mut u64) {
        // SAFETY: as the caller vouches. If any result overflows, the callee has returned the context that holds it.
        unsafe {
            match &signature.plain {
                Some(plain) => *slots = self.ints[0] & plain.result,
                None => self.take(result_locations(&signature.results), slots),
            }
        }
    }
}
