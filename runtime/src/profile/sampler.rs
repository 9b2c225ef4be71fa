//! Divides a thread's samples among a module's functions.

use super::{Profile, Time};
use crate::error::Context as _;
use crate::{Module, Result, sys};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use wager_compiler::module::FuncIndex;

/// Measures where the calling thread spends its processor time, from its start until it is finished or dropped.
///
/// A timer interrupts the thread with `SIGPROF` while it runs, never while it waits. A sample in machine code counts
/// for the function that was compiled. Those in the interpreter are divided by the work that it counts for each
/// function, which it does only in [`Tier::Tiered`](crate::Tier::Tiered).
///
/// ```
/// # let engine = wager::Engine::default();
/// # let module = wager::Module::new(&engine, "(module)")?;
/// let sampler = wager::profile::Sampler::start(&module)?;
/// // Call the module here.
/// for function in sampler.finish().functions {
///     println!("{:?} {}", function.share, function.symbol.name);
/// }
/// # Ok::<(), wager::Error>(())
/// ```
pub struct Sampler {
    start: Arc<Start>,
    timer: sys::SampleTimer,
    shared: sys::SharedSamples,
}

/// Reads what a [`Sampler`] has measured so far, from any thread, while the sampled one runs or waits.
#[derive(Clone)]
pub struct SamplerHandle {
    start: Arc<Start>,
    samples: sys::SampleReader,
}

/// The module, and the work that its functions had done when the sampling began.
struct Start {
    module: Module,
    earlier_work: FxHashMap<FuncIndex, u64>,
}

impl Sampler {
    /// Starts to sample this thread.
    ///
    /// # Errors
    /// If the thread already has a sampler, or the process has another handler for `SIGPROF`.
    pub fn start(module: &Module) -> Result<Self> {
        module.code().linker.keep_replaced_code();
        let start = Arc::new(Start { module: module.clone(), earlier_work: module.code().work().collect() });
        let timer = sys::SampleTimer::start().context("cannot sample")?;
        Ok(Self { start, shared: sys::SharedSamples::of(&timer), timer })
    }

    /// A handle for other threads.
    pub fn handle(&self) -> SamplerHandle {
        SamplerHandle { start: self.start.clone(), samples: self.shared.reader() }
    }

    /// Gives the module's [profile](Module::profile), with the shares of the time.
    pub fn finish(self) -> Profile {
        let (samples, elapsed) = self.timer.stop();
        sys::with_standard_floats(|| self.start.profile(&samples, elapsed))
    }
}

impl SamplerHandle {
    /// What [`Sampler::finish`] would give now, or nothing if the sampler has been finished or dropped.
    pub fn profile(&self) -> Option<Profile> {
        let (samples, elapsed) = self.samples.read()?;
        Some(sys::with_standard_floats(|| self.start.profile(&samples, elapsed)))
    }
}

impl Start {
    fn profile(&self, samples: &[usize], elapsed: Duration) -> Profile {
        let code = self.module.code();
        let share = |count: usize| count as f64 / samples.len().max(1) as f64;
        let mut shares = FxHashMap::<u32, f64>::default();

        // A sample may be of another module's code, or of code that is gone, so only this module's units are searched.
        let units = code.linker.units();
        let own = samples.iter().filter_map(|&pc| {
            let before = &units[..units.partition_point(|unit| unit.start <= pc)];
            before.last().filter(|unit| pc < unit.start + unit.bytes)
        });
        let (mut compiled, mut by_region) = (0, FxHashMap::<Option<usize>, u64>::default());
        for unit in own {
            compiled += 1;
            *shares.entry(unit.key.func.as_u32()).or_default() += share(1);
            *by_region.entry(code.reporter.log.region_of(unit)).or_default() += 1;
        }

        let interpreted =
            samples.iter().filter(|&&sample| sample == std::ptr::from_ref(&code.program) as usize).count();
        let since_start =
            |(func, ticks): (_, u64)| (func, ticks.saturating_sub(*self.earlier_work.get(&func).unwrap_or(&0)));
        let work: Vec<_> = code.work().map(since_start).collect();
        let total = work.iter().map(|&(_, ticks)| ticks).sum::<u64>().max(1);
        for (func, ticks) in work {
            *shares.entry(func.as_u32()).or_default() += share(interpreted) * ticks as f64 / total as f64;
        }

        let mut profile = self.module.profile();
        for function in &mut profile.functions {
            function.share = Some(*shares.get(&function.symbol.index).unwrap_or(&0.0));
        }
        for (index, region) in profile.regions.iter_mut().enumerate() {
            region.samples = Some(*by_region.get(&Some(index)).unwrap_or(&0));
        }
        profile.functions.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
        profile.time = Some(Time {
            microseconds: elapsed.as_micros() as u64,
            samples: samples.len() as u64,
            compiled: share(compiled),
            interpreted: share(interpreted),
            other: share(samples.len() - compiled - interpreted),
        });
        profile
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").field("module", &self.start.module).finish_non_exhaustive()
    }
}

impl fmt::Debug for SamplerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SamplerHandle").field("module", &self.start.module).finish_non_exhaustive()
    }
}
