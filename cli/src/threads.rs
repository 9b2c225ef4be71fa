//! wasi-threads for the command, which needs no flag for them.
//!
//! Whichever thread ends the guest also ends the process. So no thread has to be stopped, and code that has no timeout
//! checks for none.

use crate::run::{Conclusion, Host};
use crate::{console, ending, report};
use std::sync::{Once, OnceLock};
use wager::profile::{SamplerHandle, ThreadSampler};
use wager::wasi::threads::{Threads, ThreadsBuilder};
use wager::{Linker, Module, Result, Store};

static SAMPLER: OnceLock<SamplerHandle> = OnceLock::new();

/// Has the guest's other threads sampled too.
pub fn sample_for(sampler: SamplerHandle) {
    SAMPLER.get_or_init(|| sampler);
}

pub fn link(
    linker: &mut Linker<Host>,
    store: &mut Store<Host>,
    module: &Module,
    end: Conclusion,
) -> Result<Threads<Host>> {
    let builder = ThreadsBuilder::<Host>::new(|parent| {
        let Host { wasi, limiter } = parent.data();
        let mut store = Store::new(parent.engine(), Host { wasi: wasi.share(), limiter: limiter.clone() });
        store.limiter(|host| &mut host.limiter.0);
        Ok(store)
    });
    builder
        .leave_running(true)
        .on_start(sample)
        .on_failure(move |error, store| {
            ending::exit(end.status(Some(error), store).unwrap_or_else(|error| report::failure(&error)))
        })
        // A stand-in for unknown imports may have taken the name of `thread-spawn`.
        .link(linker.allow_shadowing(true), store, module)
}

fn sample(thread: u32) -> Option<ThreadSampler> {
    static WARNING: Once = Once::new();
    let warn = |error: &wager::Error| {
        WARNING.call_once(|| console::print_to_stderr(format!("warning: the profile lacks some threads: {error:#}\n")))
    };
    SAMPLER.get()?.sample_thread(&format!("thread {thread}")).inspect_err(warn).ok()
}
