//! Makes system calls fail for the calling thread and those that it starts, as a service manager's sandbox does.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use std::io;

/// Refuses the call whenever its third argument has all of these bits. It allocates nothing, so it may follow a fork.
pub fn refuse(call: libc::c_long, bits: libc::c_int) -> io::Result<()> {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let third_argument = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 16;
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 4),
        step(BPF_LD | BPF_W | BPF_ABS, third_argument, 0),
        step(BPF_ALU | BPF_AND | BPF_K, bits as u32, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, bits as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program points to its steps, which the system copies.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program) == 0
    };
    if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
}
