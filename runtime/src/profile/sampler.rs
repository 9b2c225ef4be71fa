//! The public face of sampling: which threads are sampled, and which modules their frames are looked up in.

use super::measure::Measurement;
use super::{Profile, Stacks};
use crate::error::Context as _;
use crate::vm::lock;
use crate::{Module, Result, exec, sys};
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// Measures where the calling thread spends its processor time, from its start until it is finished or dropped.
///
/// A timer interrupts the thread with `SIGPROF` while it runs, never while it waits, and its whole stack of Wasm calls
/// is noted. The guest's code is the same as without a sampler. Other threads can [join](SamplerHandle::sample_thread).
///
/// ```
/// # let engine = wager::Engine::default();
/// # let module = wager::Module::new(&engine, "(module)")?;
/// let sampler = wager::profile::Sampler::start(&module)?;
/// // Call the module here.
/// for function in sampler.finish().functions {
///     println!("{:?} {:?} {}", function.self_share, function.total_share, function.symbol.name);
/// }
/// # Ok::<(), wager::Error>(())
/// ```
pub struct Sampler {
    thread: ThreadSampler,
    session: Arc<Session>,
}

/// Reads what a [`Sampler`] has measured so far, from any thread, while the sampled ones run or wait.
#[derive(Clone)]
pub struct SamplerHandle(Weak<Session>);

/// Has its thread sampled for a [`Sampler`] until it is dropped.
#[must_use]
pub struct ThreadSampler {
    _timer: sys::SampleTimer,
}

struct Session {
    recording: Arc<sys::Recording>,
    /// With their names.
    modules: Mutex<Vec<(String, Module)>>,
    /// So many of the first are the profile's own.
    own: usize,
}

impl Sampler {
    /// Starts to sample this thread, every millisecond or every tick of the kernel, whichever is longer.
    ///
    /// # Errors
    /// If the thread already has a sampler, or the process has another handler for `SIGPROF`.
    pub fn start(module: &Module) -> Result<Self> {
        Self::start_with_interval(module, Duration::ZERO)
    }

    /// The same with a longer interval.
    ///
    /// # Errors
    /// As for [`Self::start`].
    pub fn start_with_interval(module: &Module, interval: Duration) -> Result<Self> {
        Self::start_all(&[(String::new(), module)], interval)
    }

    /// The same for all the core modules of a component, which make one profile. Times count from the loading of the
    /// first. A module is known by its name, or else by its position, as in `module 3`.
    ///
    /// # Errors
    /// As for [`Self::start`], or if the component has no core module.
    #[cfg(feature = "component-model")]
    pub fn start_component(component: &crate::component::Component, interval: Duration) -> Result<Self> {
        crate::ensure!(!component.modules().is_empty(), "cannot sample: the component has no core module");
        let mut taken = std::collections::HashSet::new();
        let name = |(position, module): (usize, _)| {
            // A space sets the names that are made up apart from the others.
            let own =
                Module::name(module).filter(|name| !name.is_empty() && !name.contains(' ') && taken.insert(*name));
            (own.map_or_else(|| format!("module {position}"), String::from), module)
        };
        Self::start_all(&component.modules().iter().enumerate().map(name).collect::<Vec<_>>(), interval)
    }

    fn start_all(own: &[(String, &Module)], interval: Duration) -> Result<Self> {
        let (origin, interval) = (own[0].1.code().reporter.log.origin, interval.max(Duration::from_millis(1)));
        let recording = sys::Recording::new(exec::SAMPLE_WALKER, origin, interval);
        let session = Arc::new(Session { recording, modules: Mutex::default(), own: own.len() });
        let thread = session.sample_thread("main")?;
        own.iter().for_each(|(name, module)| session.add_module(name, module));
        Ok(Self { thread, session })
    }

    /// Names the frames of one more module, which are otherwise shown as `[other module]`.
    pub fn add_module(&self, name: &str, module: &Module) {
        self.session.add_module(name, module);
    }

    /// A handle for other threads.
    pub fn handle(&self) -> SamplerHandle {
        SamplerHandle(Arc::downgrade(&self.session))
    }

    /// Gives the module's [profile](Module::profile), with the stacks and the shares of the time.
    pub fn finish(self) -> Profile {
        drop(self.thread);
        self.session.profile()
    }
}

impl SamplerHandle {
    /// What [`Sampler::finish`] would give now, or nothing if the sampler has been finished or dropped.
    pub fn profile(&self) -> Option<Profile> {
        Some(self.0.upgrade()?.profile())
    }

    /// Only the [stacks](Profile::stacks) of that, which takes far less time for a large module.
    pub fn stacks(&self) -> Option<Stacks> {
        Some(self.0.upgrade()?.measure().stacks)
    }

    /// Samples the calling thread too, under this name.
    ///
    /// # Errors
    /// If the thread already has a sampler, if the system has no timer left, or if the sampler is gone.
    pub fn sample_thread(&self, name: &str) -> Result<ThreadSampler> {
        self.0.upgrade().context("cannot sample: the sampler has been finished")?.sample_thread(name)
    }
}

impl Session {
    fn add_module(&self, name: &str, module: &Module) {
        module.code().linker.keep_replaced_code();
        lock(&self.modules).push((name.into(), module.clone()));
    }

    fn sample_thread(&self, name: &str) -> Result<ThreadSampler> {
        Ok(ThreadSampler { _timer: sys::SampleTimer::start(&self.recording, name).context("cannot sample")? })
    }

    fn module(&self) -> Module {
        lock(&self.modules)[0].1.clone()
    }

    fn measure(&self) -> Measurement {
        let modules = lock(&self.modules).clone();
        sys::with_standard_floats(|| Measurement::of(&self.recording, &modules, self.own))
    }

    fn profile(&self) -> Profile {
        let own = lock(&self.modules)[..self.own].to_vec();
        sys::with_standard_floats(|| self.measure().into_profile(&own))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").field("module", &self.session.module()).finish_non_exhaustive()
    }
}

impl fmt::Debug for SamplerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SamplerHandle").finish_non_exhaustive()
    }
}

impl fmt::Debug for ThreadSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadSampler").finish_non_exhaustive()
    }
}
