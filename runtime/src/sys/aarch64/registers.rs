//! The registers of a thread that a signal has interrupted.

use super::FloatMode;
use crate::sys::CodeBlock;

/// Plain data, until the system resumes the thread from it.
pub(in crate::sys) struct SavedRegisters<'a> {
    pub pc: &'a mut u64,
    pub stack_pointer: &'a mut u64,
    pub frame_pointer: &'a mut u64,
    pub link: u64,
    pub integers: [u64; 29],
}

impl SavedRegisters<'_> {
    /// That of a C function's second argument comes first.
    pub fn integers(&self) -> impl Iterator<Item = u64> {
        self.integers.into_iter().skip(1).chain([self.integers[0]])
    }

    /// Where a function that has made no call returns to.
    pub fn return_address(&self, _: impl Fn(usize) -> Option<usize>) -> Option<usize> {
        Some(self.link as usize)
    }

    /// Whether generated code has no frame of its own just now. With one, the link register is still what that has saved,
    /// or else leads back into the same code. So this misses only a function that has called itself.
    pub fn is_frameless(&self, read: impl Fn(usize) -> Option<usize>) -> bool {
        let (link, block) = (self.link as usize, CodeBlock::start_of(*self.pc as usize));
        let is_saved = read((*self.frame_pointer as usize).wrapping_add(size_of::<usize>())) == Some(link);
        !is_saved && (block.is_none() || block != CodeBlock::start_of(link))
    }

    /// The check at each crossing sees which exceptions are enabled, so a guest raises none.
    pub fn is_float_exception(&self) -> bool {
        false
    }

    pub fn make_floats_standard(&mut self) -> Option<FloatMode> {
        None
    }
}
