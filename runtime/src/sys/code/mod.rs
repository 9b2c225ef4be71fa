//! Executable memory.
//!
//! All machine code of the process lives in one arena, so that any call reaches with 32 bits and a signal handler can
//! tell Wasm code by its address alone. The arena is reserved address space, which is filled with segments as they are
//! needed. Each segment is mapped twice: no address is both writable and executable, and calls can be redirected while
//! other threads run. A module takes chunks of segments, each about as large as all that it had before.
//!
//! ```text
//! arena     | segment: veneers, chunk, chunk, free | segment: chunk, free | reserved ...
//! elsewhere | its writable view |   | its writable view |
//! ```

mod arena;
mod free_ranges;
mod segment;

pub(crate) use arena::is_wasm_code;
pub(crate) use segment::show_code_to_perf;

use super::{BRANCH_ADDEND, VENEER_BYTES, can_patch_while_running, displacement};
use arena::Arena;
use std::io;
use std::ops::Range;
use wager_compiler::abi::CODE_ALIGNMENT;
use wager_compiler::artifact::Stub;

const ALIGNMENT: usize = CODE_ALIGNMENT as usize;

/// The most room that a module takes ahead of its need.
const LARGEST_SHARED_CHUNK: usize = 1 << 20;

/// One module's part of the arena, which is given back on drop.
pub(crate) struct CodeSpace {
    veneers: usize,
    chunks: Vec<Range<usize>>,
    /// The rest of the last chunk.
    free: Range<usize>,
}

impl CodeSpace {
    pub fn new() -> io::Result<Self> {
        Ok(Self { veneers: Arena::with(|arena| Ok(arena.veneers))?, chunks: Vec::new(), free: 0..0 })
    }

    /// An address within reach of all code that leads to the stub.
    pub fn stub(&self, stub: Stub) -> usize {
        self.veneers + VENEER_BYTES * stub as usize
    }

    /// Adds `bytes` of code, which `make` produces given its address. The address is `skew` short of being aligned.
    pub fn add(&mut self, bytes: usize, skew: usize, make: impl FnOnce(usize) -> Vec<u8>) -> io::Result<usize> {
        let aligned = |start: usize| (start + skew).next_multiple_of(ALIGNMENT) - skew;
        if aligned(self.free.start) + bytes > self.free.end {
            let needed = (aligned(0) + bytes).next_multiple_of(ALIGNMENT);
            let wanted = self.chunks.iter().map(Range::len).sum::<usize>().min(LARGEST_SHARED_CHUNK).max(needed);
            self.free = Arena::with(|arena| arena.take(wanted).or_else(|_| arena.take(needed)))?;
            self.chunks.push(self.free.clone());
        }
        let address = aligned(self.free.start);
        let code = make(address);
        assert_eq!(code.len(), bytes);
        // SAFETY: the range is in a chunk of this space and has been free until now, so nothing refers to it.
        Arena::with(|arena| unsafe { arena.segment_at(address).write(address, &code) })?;
        self.free.start = address + bytes;
        Ok(address)
    }

    fn holds(&self, code: &Range<usize>) -> bool {
        self.chunks.iter().any(|chunk| chunk.start <= code.start && code.end <= chunk.end)
    }

    pub fn read(&self, code: Range<usize>) -> &[u8] {
        assert!(self.holds(&code));
        // SAFETY: as just checked, the bytes are in this space, and every write to them needs `&mut self`.
        unsafe { std::slice::from_raw_parts(code.start as *const u8, code.len()) }
    }

    /// Makes the call or jump whose displacement is at `field` lead to `target`, even while it runs. If the system
    /// refuses, it leads where it did, so the old target must stay right.
    pub fn redirect(&mut self, field: usize, target: usize) {
        assert!(can_patch_while_running(field) && self.holds(&(field..field + 4)));
        let value = displacement(field, target, BRANCH_ADDEND);
        // SAFETY: as just checked, the field is in this space and can be patched.
        _ = Arena::with(|arena| unsafe { arena.segment_at(field).patch(field, value) });
    }
}

impl Drop for CodeSpace {
    fn drop(&mut self) {
        for chunk in self.chunks.drain(..) {
            _ = Arena::with(|arena| {
                // SAFETY: the chunk is this space's, and a module outlives every frame that runs its code.
                unsafe { arena.give_back(chunk) };
                Ok(())
            });
        }
    }
}
