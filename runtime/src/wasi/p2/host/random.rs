//! `wasi:random`: bytes and numbers from the guest's two sources, and the seed for its hash tables.

use super::link::{Call, functions};
use crate::component::Linker;
use crate::wasi::failure::Failure;
use crate::wasi::random::Source;
use crate::wasi::{WasiView, lock};
use crate::{Result, ensure};

/// Unlike in preview 1, the host allocates the bytes, so there is a limit even if it has set none.
const DEFAULT_MAX_SIZE: u64 = 64 << 20;
/// The canonical ABI's limit on a list.
const LONGEST_LIST: u64 = (1 << 28) - 1;
/// Bytes that are made between two looks at the deadline.
const PIECE: usize = 64 << 10;

pub(super) fn define_secure<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:random/random@0.2.12")?;
        "get-random-bytes" => secure_bytes(length);
        "get-random-u64" => secure_number();
    }
    Ok(())
}

pub(super) fn define_insecure<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:random/insecure@0.2.12")?;
        "get-insecure-random-bytes" => insecure_bytes(length);
        "get-insecure-random-u64" => insecure_number();
    }
    functions! { linker.instance("wasi:random/insecure-seed@0.2.12")?; "insecure-seed" => insecure_seed(); }
    Ok(())
}

fn secure_bytes(call: &mut Call<'_>, length: u64) -> Result<Vec<u8>> {
    bytes(call, &call.ctx.random.secure, length)
}

fn insecure_bytes(call: &mut Call<'_>, length: u64) -> Result<Vec<u8>> {
    bytes(call, &call.ctx.random.insecure, length)
}

fn bytes(call: &Call<'_>, source: &Source, length: u64) -> Result<Vec<u8>> {
    let limit = call.ctx.random.max_size.unwrap_or(DEFAULT_MAX_SIZE).min(LONGEST_LIST);
    ensure!(length <= limit, "{length} random bytes were asked for, and `max_random_size` allows {limit}");
    let mut bytes = vec![0; length as usize];
    for piece in bytes.chunks_mut(PIECE) {
        call.waiter.check().map_err(Failure::into_error)?;
        source.fill(piece)?;
    }
    Ok(bytes)
}

fn secure_number(call: &mut Call<'_>) -> Result<u64> {
    number(&call.ctx.random.secure)
}

fn insecure_number(call: &mut Call<'_>) -> Result<u64> {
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

fn insecure_seed(call: &mut Call<'_>) -> Result<(u64, u64)> {
    let seed = call.ctx.random.insecure_seed()?;
    Ok((seed as u64, (seed >> 64) as u64))
}
