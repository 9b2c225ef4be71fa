//! `wasi:random`: bytes and numbers from the guest's two sources, and the seed for its hash tables.

use super::link::Call;
use crate::wasi::failure::Failure;
use crate::wasi::lock;
use crate::wasi::random::Source;
use crate::{Result, ensure};

/// Unlike in preview 1, the host allocates the bytes, so there is a limit even if it has set none.
const DEFAULT_MAX_SIZE: u64 = 64 << 20;
/// The canonical ABI's limit on a list.
const LONGEST_LIST: u64 = (1 << 28) - 1;
/// Bytes that are made between two looks at the deadline.
const PIECE: usize = 64 << 10;

pub fn secure_bytes(call: &mut Call<'_>, length: u64) -> Result<Vec<u8>> {
    bytes(call, &call.ctx.random.secure, length)
}

pub fn insecure_bytes(call: &mut Call<'_>, length: u64) -> Result<Vec<u8>> {
    bytes(call, &call.ctx.random.insecure, length)
}

/// The most bytes that one call gives.
pub fn limit(call: &Call<'_>) -> u64 {
    call.ctx.random.max_size.unwrap_or(DEFAULT_MAX_SIZE).min(LONGEST_LIST)
}

fn bytes(call: &Call<'_>, source: &Source, length: u64) -> Result<Vec<u8>> {
    let limit = limit(call);
    ensure!(length <= limit, "{length} random bytes were asked for, and `max_random_size` allows {limit}");
    let mut bytes = vec![0; length as usize];
    for piece in bytes.chunks_mut(PIECE) {
        call.waiter.check().map_err(Failure::into_error)?;
        source.fill(piece)?;
    }
    Ok(bytes)
}

pub fn secure_number(call: &mut Call<'_>) -> Result<u64> {
    number(&call.ctx.random.secure)
}

pub fn insecure_number(call: &mut Call<'_>) -> Result<u64> {
    number(&call.ctx.random.insecure)
}

fn number(source: &Source) -> Result<u64> {
    if let Source::Own(generator) = source {
        return Ok(lock(generator).next_u64());
    }
    let mut bytes = [0; 8];
    source.fill(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

pub fn insecure_seed(call: &mut Call<'_>) -> Result<(u64, u64)> {
    let seed = call.ctx.random.insecure_seed()?;
    Ok((seed as u64, (seed >> 64) as u64))
}
