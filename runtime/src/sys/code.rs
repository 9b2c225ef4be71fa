//! Executable memory.
//!
//! All machine code of the process lives in one arena, so that any call reaches with 32 bits and a signal handler can
//! tell Wasm code by its address alone. The arena is mapped twice: no address is both writable and executable, and
//! calls can be redirected while other threads run.

use super::{VENEER_BYTES, stub_address, veneer};
use crate::vm::lock;
use rustix::mm::{self, MapFlags, ProtFlags};
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use wager_compiler::abi::CODE_ALIGNMENT;
use wager_compiler::artifact::Stub;

const ARENA_BYTES: usize = 1 << 30;
const SMALLEST_CHUNK: usize = 64 << 10;
const LARGEST_SHARED_CHUNK: usize = 2 << 20;

struct Arena {
    executable: usize,
    writable: usize,
    chunks: Mutex<Chunks>,
}

struct Chunks {
    untouched: usize,
    /// The offsets of free chunks, by the logarithm of their size.
    free: [Vec<usize>; 32],
}

static ARENA: OnceLock<io::Result<Arena>> = OnceLock::new();

static IS_FOR_PERF: AtomicBool = AtomicBool::new(false);

/// Makes code memory of a kind for which `perf` reads the perf map. It has no effect once any code has been placed.
pub(crate) fn show_code_to_perf() {
    IS_FOR_PERF.store(true, Ordering::Relaxed);
}

/// Two writable views of the same memory.
fn map_twice() -> io::Result<[*mut c_void; 2]> {
    let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
    let flags = MapFlags::SHARED | MapFlags::NORESERVE;
    // A file is what debuggers and Valgrind understand, but growing one past this limit would raise a signal.
    let file_limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if IS_FOR_PERF.load(Ordering::Relaxed) || file_limit.is_some_and(|limit| limit < ARENA_BYTES as u64) {
        // SAFETY: the system chooses both addresses. Remapping zero bytes of a shared mapping duplicates it.
        return unsafe {
            let first = mm::mmap_anonymous(anywhere, ARENA_BYTES, access, flags)?;
            Ok([first, mm::mremap(first, 0, ARENA_BYTES, mm::MremapFlags::MAYMOVE)?])
        };
    }
    let file = File::from(rustix::fs::memfd_create("wager-code", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.set_len(ARENA_BYTES as u64)?;
    // SAFETY: the system chooses the address, so nothing is replaced.
    let map = || unsafe { mm::mmap(anywhere, ARENA_BYTES, access, flags, &file, 0) };
    Ok([map()?, map()?])
}

impl Arena {
    fn new() -> io::Result<Self> {
        let [executable, writable] = map_twice()?;
        // SAFETY: the view is ours and unused.
        unsafe { mm::mprotect(executable, ARENA_BYTES, mm::MprotectFlags::READ | mm::MprotectFlags::EXEC)? };
        let chunks = Mutex::new(Chunks { untouched: SMALLEST_CHUNK, free: Default::default() });
        let arena = Self { executable: executable as usize, writable: writable as usize, chunks };
        for stub in Stub::ALL {
            // SAFETY: the first chunk is never handed out, and nothing runs yet.
            unsafe { arena.write(arena.veneer_of(stub), &veneer(stub_address(stub))) };
        }
        Ok(arena)
    }

    fn veneer_of(&self, stub: Stub) -> usize {
        self.executable + VENEER_BYTES * stub as usize
    }

    fn writable_view(&self, address: usize) -> *mut u8 {
        (address - self.executable + self.writable) as *mut u8
    }

    /// # Safety
    /// The bytes at `address` belong to the caller, and no thread can be running them.
    unsafe fn write(&self, address: usize, code: &[u8]) {
        // SAFETY: as the caller vouches. On x86-64 instruction caches are coherent, so there is nothing to flush.
        unsafe { self.writable_view(address).copy_from(code.as_ptr(), code.len()) };
    }

    fn take_chunk(&self, bytes: usize) -> io::Result<Range<usize>> {
        let mut chunks = lock(&self.chunks);
        let offset = match chunks.free.get_mut(bytes.ilog2() as usize).and_then(Vec::pop) {
            Some(offset) => offset,
            None if bytes <= ARENA_BYTES - chunks.untouched => {
                chunks.untouched += bytes;
                chunks.untouched - bytes
            }
            None => return Err(io::ErrorKind::OutOfMemory.into()),
        };
        Ok(self.executable + offset..self.executable + offset + bytes)
    }

    fn return_chunk(&self, chunk: &Range<usize>) {
        let offset = chunk.start - self.executable;
        // SAFETY: the chunk's module is gone. If this fails, the pages merely stay in use until it is taken again.
        _ = unsafe { mm::madvise(self.writable_view(chunk.start).cast(), chunk.len(), mm::Advice::LinuxRemove) };
        lock(&self.chunks).free[chunk.len().ilog2() as usize].push(offset);
    }
}

/// Safe to call in a signal handler.
pub(crate) fn is_wasm_code(pc: usize) -> bool {
    matches!(ARENA.get(), Some(Ok(arena)) if pc.wrapping_sub(arena.executable) < ARENA_BYTES)
}

/// One module's part of the arena, which is given back on drop.
pub(crate) struct CodeSpace {
    arena: &'static Arena,
    chunks: Vec<Range<usize>>,
    free: Range<usize>,
}

impl CodeSpace {
    pub fn new() -> io::Result<Self> {
        let arena =
            ARENA.get_or_init(Arena::new).as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        Ok(Self { arena, chunks: Vec::new(), free: 0..0 })
    }

    /// An address within reach of all code that leads to the stub.
    pub fn stub(&self, stub: Stub) -> usize {
        self.arena.veneer_of(stub)
    }

    /// Adds `bytes` of code, which `make` produces given its address. The address is `skew` short of being aligned.
    pub fn add(&mut self, bytes: usize, skew: usize, make: impl FnOnce(usize) -> Vec<u8>) -> io::Result<usize> {
        let aligned = |start: usize| (start + skew).next_multiple_of(CODE_ALIGNMENT as usize) - skew;
        if aligned(self.free.start) + bytes > self.free.end {
            let usual = self.chunks.last().map_or(SMALLEST_CHUNK, |last| LARGEST_SHARED_CHUNK.min(2 * last.len()));
            self.free = self.arena.take_chunk(usual.max((bytes + CODE_ALIGNMENT as usize).next_power_of_two()))?;
            self.chunks.push(self.free.clone());
        }
        let address = aligned(self.free.start);
        let code = make(address);
        assert_eq!(code.len(), bytes);
        self.free.start = address + bytes;
        // SAFETY: the range was free until now, so nothing refers to it.
        unsafe { self.arena.write(address, &code) };
        Ok(address)
    }

    pub fn read(&self, code: Range<usize>) -> &[u8] {
        assert!(self.chunks.iter().any(|chunk| chunk.start <= code.start && code.end <= chunk.end));
        // SAFETY: as just checked, the bytes are in this space, and every write to them needs `&mut self`.
        unsafe { std::slice::from_raw_parts(code.start as *const u8, code.len()) }
    }

    /// Makes the call or jump whose displacement is at `field` lead to `target`, even while it runs.
    pub fn redirect(&mut self, field: usize, target: usize) {
        assert!(super::can_patch_while_running(field) && self.chunks.iter().any(|chunk| chunk.contains(&field)));
        // SAFETY: as just checked, the field is in this space and can be patched.
        unsafe {
            super::patch(self.arena.writable_view(field), super::displacement(field, target, super::BRANCH_ADDEND))
        };
    }
}

impl Drop for CodeSpace {
    fn drop(&mut self) {
        self.chunks.iter().for_each(|chunk| self.arena.return_chunk(chunk));
    }
}
