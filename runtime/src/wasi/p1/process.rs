//! What a guest has without a descriptor: its arguments and environment, randomness, and the scheduler.

use super::Call;
use super::memory::{GuestMemory, offset};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::sys::Errno;
use std::ffi::OsString;

/// Random bytes that are made between two looks at the deadline.
const RANDOM_PIECE: usize = 4096;

impl Call<'_> {
    pub(super) fn args_sizes_get(&mut self, count: u32, size: u32) -> Outcome {
        write_sizes(&mut self.memory, &self.wasi.granted.arguments, count, size)
    }

    pub(super) fn args_get(&mut self, pointers: u32, text: u32) -> Outcome {
        write_strings(&mut self.memory, &self.wasi.granted.arguments, pointers, text)
    }

    pub(super) fn environ_sizes_get(&mut self, count: u32, size: u32) -> Outcome {
        write_sizes(&mut self.memory, &self.wasi.environment, count, size)
    }

    pub(super) fn environ_get(&mut self, pointers: u32, text: u32) -> Outcome {
        write_strings(&mut self.memory, &self.wasi.environment, pointers, text)
    }

    pub(super) fn random_get(&mut self, buffer: u32, length: u32) -> Outcome {
        self.memory.check_array(buffer, length, 1, 1)?;
        let random = &self.wasi.granted.random;
        random.admit(length.into()).map_err(Failure::Fatal)?;
        let mut piece = [0; RANDOM_PIECE];
        for done in (0..length as usize).step_by(RANDOM_PIECE) {
            self.waiter.check()?;
            let piece = &mut piece[..RANDOM_PIECE.min(length as usize - done)];
            random.secure.fill(piece).map_err(|_| Errno::IO)?;
            self.memory.write_bytes(offset(buffer, done, 1), piece)?;
        }
        Ok(())
    }

    pub(super) async fn sched_yield(&mut self) -> Outcome {
        self.waiter.give_way().await;
        Ok(())
    }

    /// A signal would hit the host's process.
    pub(super) fn proc_raise(&mut self, _signal: u32) -> Outcome {
        Err(Errno::NOTSUP.into())
    }
}

fn text_size(strings: &[OsString]) -> usize {
    strings.iter().map(|string| string.len() + 1).sum()
}

fn write_sizes(memory: &mut GuestMemory<'_>, strings: &[OsString], count: u32, size: u32) -> Outcome {
    memory.write_size(count, strings.len())?;
    memory.write_size(size, text_size(strings))
}

/// Lays `strings` out as C does `argv`, without the null pointer at the end.
fn write_strings(memory: &mut GuestMemory<'_>, strings: &[OsString], pointers: u32, text: u32) -> Outcome {
    if strings.is_empty() {
        return Ok(());
    }
    memory.check_array(text, text_size(strings).try_into().map_err(|_| Errno::OVERFLOW)?, 1, 1)?;
    memory.check_array(pointers, strings.len() as u32, 4, 4)?;
    let mut done = 0;
    for (index, string) in strings.iter().enumerate() {
        memory.write_u32s(offset(pointers, index, 4), [offset(text, done, 1)])?;
        memory.write_bytes(offset(text, done, 1), string.as_encoded_bytes())?;
        memory.write_bytes(offset(text, done + string.len(), 1), &[0])?;
        done += string.len() + 1;
    }
    Ok(())
}
