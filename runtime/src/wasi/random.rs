//! Where a guest's random bytes come from: the system, unless the host brings a generator.

use super::lock;
use crate::error::Context as _;
use crate::{Result, ensure};
use rand_core::{Infallible, Rng, TryRng};
use std::fmt;
use std::sync::Mutex;

/// One guest's sources of random bytes.
#[derive(Default)]
pub struct WasiRandomCtx {
    pub(super) secure: Source,
    pub(super) insecure: Source,
    pub(super) insecure_seed: Option<u128>,
    pub(super) max_size: Option<u64>,
}

#[derive(Default)]
pub(super) enum Source {
    #[default]
    System,
    Own(Mutex<Box<dyn Rng + Send>>),
}

impl Source {
    pub fn own(generator: impl Rng + Send + 'static) -> Self {
        Self::Own(Mutex::new(Box::new(generator)))
    }

    pub fn fill(&self, bytes: &mut [u8]) -> Result<()> {
        let Self::Own(generator) = self else {
            return getrandom::fill(bytes).ok().context("the system has no random bytes");
        };
        // A word for each byte, so that a seed gives a guest the same bytes as in Wasmtime.
        let mut generator = lock(generator);
        bytes.fill_with(|| generator.next_u32() as u8);
        Ok(())
    }
}

impl WasiRandomCtx {
    /// Fills `bytes` from the source for keys and the like, as preview 1's `random_get` does.
    ///
    /// # Errors
    /// If they are more than [`max_random_size`](super::WasiCtxBuilder::max_random_size), or the system fails.
    pub fn fill(&self, bytes: &mut [u8]) -> Result<()> {
        self.admit(bytes.len() as u64)?;
        self.secure.fill(bytes)
    }

    /// The same from the source that need not be unpredictable.
    pub fn fill_insecure(&self, bytes: &mut [u8]) -> Result<()> {
        self.admit(bytes.len() as u64)?;
        self.insecure.fill(bytes)
    }

    /// The seed for the guest's hash tables. Unless the host has set one, it is drawn when first asked for.
    ///
    /// # Errors
    /// If the system has no random bytes.
    pub fn insecure_seed(&mut self) -> Result<u128> {
        if let Some(seed) = self.insecure_seed {
            return Ok(seed);
        }
        let mut bytes = [0; 16];
        Source::System.fill(&mut bytes)?;
        Ok(*self.insecure_seed.insert(u128::from_le_bytes(bytes)))
    }

    pub(super) fn admit(&self, length: u64) -> Result<()> {
        let limit = self.max_size.unwrap_or(u64::MAX);
        ensure!(length <= limit, "{length} random bytes were asked for, and `max_random_size` allows {limit}");
        Ok(())
    }
}

impl fmt::Debug for WasiRandomCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasiRandomCtx").field("max_size", &self.max_size).finish_non_exhaustive()
    }
}

/// A generator for tests, which repeats some bytes for ever. Words are made of them with the high byte first.
#[derive(Clone, Debug)]
pub struct Deterministic {
    bytes: Vec<u8>,
    next: usize,
}

impl Deterministic {
    /// Repeats `bytes`, or zero if there are none.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes: if bytes.is_empty() { vec![0] } else { bytes }, next: 0 }
    }
}

impl TryRng for Deterministic {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_be_bytes(next_bytes(self)))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_be_bytes(next_bytes(self)))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for byte in bytes {
            *byte = self.bytes[self.next];
            self.next = (self.next + 1) % self.bytes.len();
        }
        Ok(())
    }
}

/// The system's secure generator. It panics if the system has none.
pub fn thread_rng() -> Box<dyn Rng + Send> {
    Box::new(SystemRng)
}

struct SystemRng;

impl TryRng for SystemRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(next_bytes(self)))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(next_bytes(self)))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        getrandom::fill(bytes).expect("the system has no random bytes");
        Ok(())
    }
}

fn next_bytes<const N: usize>(generator: &mut impl Rng) -> [u8; N] {
    let mut bytes = [0; N];
    generator.fill_bytes(&mut bytes);
    bytes
}
