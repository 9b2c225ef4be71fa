//! The command's allocator.

use crate::sys;
use std::env;

/// Compiling is mostly small allocations, and loading a large module mostly first touches of fresh memory. This
/// allocator is quicker at both, the second through huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A freed block of this size goes back to the system at once. Otherwise one large compile leaves tens of megabytes.
const RETURNED_KIB: std::ffi::c_long = 1024;

/// The address space that the allocator takes at a time, if there is that much.
const ARENA_BYTES: u64 = 1 << 30;
const ARENA_VARIABLE: &str = "MIMALLOC_ARENA_RESERVE";

/// Must come first, since it may start the command anew.
pub fn configure() {
    // Under such a limit, the arena is a large part of what the guest could have. It was taken before `main`, so only
    // the environment of a new process can make it smaller. If that cannot start, this one goes on.
    if sys::address_space_limit().is_some_and(|limit| (ARENA_BYTES..8 * ARENA_BYTES).contains(&limit))
        && env::var_os(ARENA_VARIABLE).is_none()
    {
        sys::restart_with(ARENA_VARIABLE, "64MiB");
    }
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, RETURNED_KIB);
}
