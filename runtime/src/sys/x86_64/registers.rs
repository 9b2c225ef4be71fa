//! The registers of a thread that a signal has interrupted.

use super::FloatMode;

/// Plain data, until the system resumes the thread from it.
pub(in crate::sys) struct SavedRegisters<'a> {
    pub pc: &'a mut u64,
    pub stack_pointer: &'a mut u64,
    pub frame_pointer: &'a mut u64,
    /// The others, with that of a C function's second argument first.
    integers: [u64; 14],
    /// MXCSR, if the signal is for an exception of vector arithmetic that is not masked.
    failed_mode: Option<&'a mut u32>,
}

impl<'a> SavedRegisters<'a> {
    pub fn new([pc, stack_pointer, frame_pointer]: [&'a mut u64; 3], integers: [u64; 14], trap: u64, mode: Option<&'a mut u32>) -> Self {
        const SIMD_EXCEPTION: u64 = 19;
        Self { pc, stack_pointer, frame_pointer, integers, failed_mode: mode.filter(|_| trap == SIMD_EXCEPTION) }
    }

    pub fn integers(&self) -> impl Iterator<Item = u64> {
        self.integers.into_iter().chain([*self.frame_pointer])
    }

    /// Where a function that has yet to touch the stack returns to.
    pub fn return_address(&self, read: impl Fn(usize) -> Option<usize>) -> Option<usize> {
        read(*self.stack_pointer as usize)
    }

    /// Whether generated code has no frame of its own just now. With one, the stack is aligned as for a call.
    pub fn is_frameless(&self, _: impl Fn(usize) -> Option<usize>) -> bool {
        *self.stack_pointer % 16 == 8
    }

    pub fn is_float_exception(&self) -> bool {
        self.failed_mode.is_some()
    }

    pub fn make_floats_standard(&mut self) -> Option<FloatMode> {
        FloatMode::make_saved_standard(self.failed_mode.as_mut()?)
    }
}
