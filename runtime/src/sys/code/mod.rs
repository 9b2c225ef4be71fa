//! Executable memory.
//!
//! All machine code of the process lives in one arena, so that any call reaches with 32 bits and a signal handler can
//! tell generated code by its address alone. The arena is reserved address space, which is filled with segments as they
//! are needed. Each segment is mapped twice: no address is both writable and executable, and calls can be redirected
//! while other threads run.
//!
//! A [`CodeSpace`] takes chunks of segments, each about as large as all that it had before, and cuts them into
//! [`CodeBlock`]s. So code that belongs together lies together, and adding a block seldom makes a system call.
//!
//! ```text
//! arena     | segment: veneers, chunk, chunk, free | segment: chunk, free | reserved ...
//! elsewhere | its writable view |   | its writable view |
//! chunk     | block | block | free | block |
//! block     | prefix word | code, at an aligned address | padding |
//! ```

mod arena;
mod density;
mod free_ranges;
mod pool;
mod segment;
mod starts;

pub(crate) use segment::show_code_to_perf;

use super::memory::collapse_in_background;
use super::{BRANCH_ADDEND, BREAKPOINT, VENEER_BYTES, displacement};
use arena::{Arena, STARTS};
use density::Demand;
use pool::Pool;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// The word before a block's code, which is for its owner to choose.
pub(crate) const BLOCK_PREFIX_BYTES: usize = size_of::<usize>();

/// Whether the address is in the arena. Safe to call in a signal handler.
pub(crate) fn is_generated_code(pc: usize) -> bool {
    STARTS.get().is_some_and(|starts| starts.addresses.contains(&pc))
}

/// A source of blocks that lie close together. They may outlive it.
#[derive(Clone)]
pub(crate) struct CodeSpace {
    veneers: usize,
    pool: Arc<Mutex<Pool>>,
}

impl CodeSpace {
    /// `stubs` are the addresses outside the arena that code may go to, and `alignment` is that of each block's code.
    /// All spaces of a process share both, so only the first call's count.
    pub fn new(stubs: &[usize], alignment: usize) -> io::Result<Self> {
        Ok(Self { veneers: Arena::ensure(stubs, alignment)?, pool: Arc::default() })
    }

    /// An address within reach of all code that leads to the stub with this index.
    pub fn stub(&self, index: usize) -> usize {
        self.veneers + VENEER_BYTES * index
    }

    /// Finds a place for `bytes` of code. It is [written](CodeBlock::write) later, since code depends on its address.
    pub fn add(&self, bytes: usize) -> io::Result<CodeBlock> {
        let range = self.with_pool(|pool, arena| pool.take(arena, bytes))?;
        Ok(CodeBlock { space: self.clone(), range, bytes })
    }

    /// The pool is locked only within the arena's lock, so a fork, which waits for that, never finds it held.
    fn with_pool<T>(&self, action: impl FnOnce(&mut Pool, &mut Arena) -> T) -> T {
        Arena::with(|arena| action(&mut self.pool.lock().unwrap_or_else(PoisonError::into_inner), arena))
    }
}

/// Executable bytes, which are freed for reuse on drop. Whoever runs them must keep the block, and every block that
/// they call, until no frame is in it and no call leads to it.
pub(crate) struct CodeBlock {
    space: CodeSpace,
    /// With the prefix and the padding.
    range: Range<usize>,
    bytes: usize,
}

impl CodeBlock {
    /// The start of the code of the written block that holds `pc`, or whose code ends there. Nothing, for a veneer or an
    /// address outside the arena. For a free part of the arena, this gives some earlier block.
    ///
    /// It takes no lock, and is safe to call in a signal handler.
    pub fn start_of(pc: usize) -> Option<usize> {
        STARTS.get()?.before(pc)
    }

    /// The address of its code.
    pub fn start(&self) -> usize {
        self.range.start + BLOCK_PREFIX_BYTES
    }

    /// Fills the block, before anything runs it.
    pub fn write(&self, prefix: usize, code: &[u8]) -> io::Result<()> {
        assert_eq!(code.len(), self.bytes);
        Arena::with(|arena| {
            let segment = arena.segment_at(self.range.start);
            segment.write(self.range.start, &[&prefix.to_ne_bytes(), code])?;
            segment.density.add(&self.range);
            arena.starts.insert(self.start());
            io::Result::Ok(())
        })?;
        self.seek_huge_page(Demand::Full);
        Ok(())
    }

    /// Tells that the code which has been written is worth some memory to run faster.
    pub fn expect_hot(&self) {
        self.seek_huge_page(Demand::Hot);
    }

    fn seek_huge_page(&self, demand: Demand) {
        let address = self.range.start;
        if let Some(block) = Arena::with(|arena| arena.segment_at(address).density.choose(address, demand)) {
            collapse_in_background(block);
        }
    }

    /// A copy of its code.
    pub fn read(&self) -> Vec<u8> {
        Arena::with(|arena| arena.segment_at(self.range.start).read(self.start()..self.start() + self.bytes))
    }

    /// Makes the call or jump whose displacement is `offset` into the code lead to `target`, even while it runs. If the
    /// system refuses, it leads where it did, so the old target must stay right.
    pub fn redirect(&self, offset: usize, target: usize) -> io::Result<()> {
        assert!(offset < self.bytes && self.bytes - offset >= size_of::<i32>());
        let field = self.start() + offset;
        Arena::with(|arena| arena.segment_at(field).patch(field, displacement(field, target, BRANCH_ADDEND)))
    }
}

impl Drop for CodeBlock {
    fn drop(&mut self) {
        self.space.with_pool(|pool, arena| {
            arena.starts.remove(self.start());
            if cfg!(debug_assertions) {
                // So that a test which runs freed code fails at once.
                _ = arena.segment_at(self.range.start).write(self.start(), &[&vec![BREAKPOINT; self.bytes]]);
            }
            pool.give_back(arena, self.range.clone());
        });
    }
}

#[cfg(test)]
mod tests {
    use super::{CodeBlock, CodeSpace};

    #[test]
    fn a_dropped_block_merges_with_its_neighbour_and_is_reused() {
        // No other test of this binary may make machine code, since the arena would keep these stubs.
        let space = CodeSpace::new(&[0], 32).unwrap();
        let add = |bytes: usize, byte: u8| {
            let block = space.add(bytes).unwrap();
            block.write(0, &vec![byte; bytes]).unwrap();
            block
        };
        // The first block fills its chunk, and makes the next one as large.
        let _large = add(4000, 0);
        let [first, second, third] = [1, 2, 3].map(|byte| add(56, byte));
        let start = first.start();
        assert_eq!([start % 32, second.start() - start, third.start() - start], [0, 64, 128]);
        assert_eq!([start, start + 56, start + 64].map(CodeBlock::start_of), [start, start, start + 64].map(Some));
        assert_eq!(CodeBlock::start_of(space.stub(0)), None);

        drop((first, second));
        let merged = add(120, 4);
        assert_eq!((merged.start(), CodeBlock::start_of(start + 64)), (start, Some(start)));
        assert_eq!((merged.read(), third.read()), (vec![4; 120], vec![3; 56]));

        merged.redirect(8, start + 17).unwrap();
        assert_eq!(merged.read()[7..13], [4, 5, 0, 0, 0, 4]);
    }
}
