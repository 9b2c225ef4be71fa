//! Executable memory.
//!
//! All machine code of the process lives in one arena, so that calls are short and a signal handler can tell
//! generated code by its address alone. The arena is reserved address space, which is filled with segments as they are
//! needed. Calls can be redirected while other threads run.
//!
//! A [`CodeSpace`] takes chunks of segments, each about as large as all that it had before, and cuts them into
//! [`CodeBlock`]s. So code that belongs together lies together, and adding a block seldom makes a system call.
//!
//! ```text
//! arena     | segment: veneers, chunk, chunk, free | segment: chunk, free | reserved ...
//! chunk     | block | block | free | block |
//! block     | prefix word | code, at an aligned address | veneers | padding |
//! ```
//!
//! # Publishing
//!
//! On Arm a core fetches instructions through a cache of its own, and well ahead of running them. So code takes these
//! steps, which `tests/publishing.rs` checks as a model:
//!
//! 1. It is written, and flushed from every cache.
//! 2. Every core is made to drop what it has fetched. That is also a full barrier in every thread, so each sees the data
//!    that the code reads. [`CodeBlock::write`] does both.
//! 3. Only then is its address stored, or a call redirected to it. Whoever finds it needs no barrier of their own.
//! 4. A core may go on taking a redirected call the old way, until [`CodeSpace::finish_redirects`]. Only after that may
//!    the old target be freed.

mod arena;
mod density;
mod free_ranges;
mod links;
mod pool;
mod segment;
mod starts;

pub(crate) use super::system::show_code_to_perf;

use super::memory::collapse_in_background;
use super::processor::{BREAKPOINT, THUNK_FIELDS, aim, thunk};
use super::system::synchronize_cores;
use super::{BLOCK_PREFIX_BYTES, Link};
use arena::{Arena, STARTS};
use density::Demand;
use links::Veneers;
use pool::Pool;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// Room for a check of the stack, and a jump to any address.
const STUB_VENEER_BYTES: usize = 32;

/// The addresses of `memmove` and `memset`.
pub(crate) fn c_library() -> [usize; 2] {
    [libc::memmove as *const () as usize, libc::memset as *const () as usize]
}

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
        self.veneers + STUB_VENEER_BYTES * index
    }

    /// Finds a place for `bytes` of code. It is [written](CodeBlock::write) later, since code depends on its address.
    pub fn add(&self, bytes: usize, links: &[Link]) -> io::Result<CodeBlock> {
        let veneers = Veneers::after(bytes, links);
        let range = self.with_pool(|pool, arena| pool.take(arena, veneers.end))?;
        Ok(CodeBlock { space: self.clone(), range, bytes, veneers })
    }

    /// Adds code that stores `value` as a word at `offset` from its first argument, and goes on to `target`. It can be
    /// [redirected](CodeBlock::redirect_thunk) to skip all that. Its prefix is null.
    pub fn add_thunk(&self, offset: i32, value: i32, target: usize) -> io::Result<CodeBlock> {
        let (code, [first, last]) = (thunk(offset, value), THUNK_FIELDS);
        let links = [Link { field: first, target: None }, Link { field: last, target: Some(target) }];
        let block = self.add(code.len(), &links)?;
        // The first jump is right as it is, and is listed only for its veneer.
        block.fill(0, &code, &links[1..])?;
        Ok(block)
    }

    /// Waits until no thread can take a call the way that it led before it was redirected.
    pub fn finish_redirects(&self) -> io::Result<()> {
        synchronize_cores()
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
    veneers: Veneers,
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

    /// Fills the block and makes it ready for all threads. The links are those that it was added with.
    pub fn write(&self, prefix: usize, code: &[u8], links: &[Link]) -> io::Result<()> {
        self.fill(prefix, code, links)?;
        synchronize_cores()
    }

    /// A thunk needs no more, since only code that is written after it leads there.
    fn fill(&self, prefix: usize, code: &[u8], links: &[Link]) -> io::Result<()> {
        assert_eq!(code.len(), self.bytes);
        let mut image = Vec::with_capacity(BLOCK_PREFIX_BYTES + self.veneers.end);
        image.extend_from_slice(&prefix.to_ne_bytes());
        image.extend_from_slice(code);
        image.resize(BLOCK_PREFIX_BYTES + self.veneers.end, 0);
        self.veneers.link(&mut image[BLOCK_PREFIX_BYTES..], self.start(), links);
        Arena::with(|arena| {
            let segment = arena.segment_at(self.range.start);
            segment.write(self.range.start, &image)?;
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

    /// A copy of its code, in which these fields no longer depend on where anything is.
    pub fn read(&self, fields: impl Iterator<Item = u32>) -> Vec<u8> {
        let mut code =
            Arena::with(|arena| arena.segment_at(self.start()).read(self.start()..self.start() + self.bytes));
        for field in fields {
            let Some(bytes) = code[field as usize..].first_chunk_mut() else { unreachable!("a field is in its code") };
            *bytes = aim(u32::from_le_bytes(*bytes), 0, size_of::<u32>()).to_le_bytes();
        }
        code
    }

    /// Makes the link whose field is `offset` into the code lead to `target`, even while it runs. If the
    /// system refuses, it leads where it did, so the old target must stay right.
    pub fn redirect(&self, offset: u32, target: usize) -> io::Result<()> {
        assert!(offset as usize + size_of::<u32>() <= self.bytes);
        let field = self.start() + offset as usize;
        Arena::with(|arena| {
            let segment = arena.segment_at(field);
            let (value, place) = self.veneers.route(self.start(), offset, segment.read_field(field), target);
            // The flush completes this store for all cores, before any can fetch a branch to the veneer.
            place.map_or(Ok(()), |place| segment.patch_address(self.start() + place, target))?;
            segment.patch(field, value)
        })
    }

    /// The same for the whole of a thunk.
    pub fn redirect_thunk(&self, target: usize) -> io::Result<()> {
        self.redirect(THUNK_FIELDS[0], target)
    }
}

impl Drop for CodeBlock {
    fn drop(&mut self) {
        self.space.with_pool(|pool, arena| {
            arena.starts.remove(self.start());
            if cfg!(debug_assertions) {
                // So that a test which runs freed code fails at once.
                _ = arena.segment_at(self.range.start).write(self.start(), &vec![BREAKPOINT; self.bytes]);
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
            let block = space.add(bytes, &[]).unwrap();
            block.write(0, &vec![byte; bytes], &[]).unwrap();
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
        let read = |block: &CodeBlock| block.read(std::iter::empty());
        assert_eq!((read(&merged), read(&third)), (vec![4; 120], vec![3; 56]));

        merged.redirect(8, start + 32).unwrap();
        let field = if cfg!(target_arch = "x86_64") { [20, 0, 0, 0] } else { [6, 0, 0, 4] };
        assert_eq!(read(&merged)[7..13], [&[4], &field[..], &[4]].concat());
    }
}
