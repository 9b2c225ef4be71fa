//! Compiles in the background, taking first what gains the most for its size.

use super::ModuleCode;
use super::module::Function;
use super::thresholds::{COMPILE_OVERHEAD, HEAT_HALF_LIFE, JOBS_PER_CHOICE, MAX_COMPILER_THREADS};
use crate::vm::lock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;
use wager_compiler::artifact::UnitKey;
use wager_compiler::threads::{self, Core};

struct Job {
    /// A module that is dropped takes its jobs with it.
    module: Weak<ModuleCode>,
    key: UnitKey,
    ticks: Arc<AtomicU64>,
    ticks_seen: u64,
    /// Recent ticks, decaying.
    heat: f64,
    cost: f64,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// Those that were found to be best, the very best last.
    chosen: Vec<Job>,
    threads: usize,
    idle_threads: usize,
    /// That of the guest which has just woken a thread.
    waker_core: Option<Core>,
    is_closed: bool,
    last_choice: Option<Instant>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
}

/// Threads start when first needed. Nothing ever waits for them: they end on their own once the queue is dropped.
#[derive(Default)]
pub(super) struct Queue {
    shared: Arc<Shared>,
    cores: OnceLock<usize>,
}

impl Queue {
    fn cores(&self) -> usize {
        *self.cores.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn shares_the_only_core(&self) -> bool {
        self.cores() == 1
    }

    /// Returns `false` if there is no thread to do the job.
    pub fn push(&self, module: &ModuleCode, key: UnitKey, function: &Function, heat: u64) -> bool {
        let mut state = lock(&self.shared.state);
        if state.idle_threads == 0 && state.threads < (self.cores() - 1).clamp(1, MAX_COMPILER_THREADS) {
            let shared = self.shared.clone();
            let thread = threads::spawn("wager-compiler", move || shared.work());
            state.threads += usize::from(thread.is_ok());
        }
        if state.threads == 0 {
            return false;
        }
        state.jobs.push(Job {
            module: module.this.clone(),
            key,
            ticks: function.ticks.clone(),
            ticks_seen: function.ticks.load(Relaxed),
            heat: heat as f64,
            cost: f64::from(function.code.instructions + COMPILE_OVERHEAD),
        });
        if state.idle_threads > 0 {
            state.waker_core = Some(Core::current());
            drop(state);
            self.shared.has_work.notify_one();
        }
        true
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        lock(&self.shared.state).is_closed = true;
        self.shared.has_work.notify_all();
    }
}

impl Shared {
    fn work(&self) {
        while let Some(job) = self.next_job() {
            if let Some(module) = job.module.upgrade() {
                module.compile(job.key);
            }
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        let is_waiting = |state: &mut State| state.jobs.is_empty() && state.chosen.is_empty() && !state.is_closed;
        state = self.has_work.wait_while(state, is_waiting).unwrap_or_else(PoisonError::into_inner);
        state.idle_threads -= 1;
        let (job, waker_core) = (if state.is_closed { None } else { state.take_best() }, state.waker_core.take());
        drop(state);
        waker_core.into_iter().for_each(Core::leave);
        job
    }
}

impl State {
    fn take_best(&mut self) -> Option<Job> {
        if self.chosen.is_empty() {
            self.choose();
        }
        self.chosen.pop()
    }

    fn choose(&mut self) {
        let now = Instant::now();
        let elapsed = self.last_choice.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        let decay = 0.5f64.powf(elapsed / HEAT_HALF_LIFE);
        for job in &mut self.jobs {
            let ticks = job.ticks.load(Relaxed);
            job.heat = job.heat * decay + (ticks - std::mem::replace(&mut job.ticks_seen, ticks)) as f64;
        }
        let by_gain = |a: &Job, b: &Job| (a.heat / a.cost).total_cmp(&(b.heat / b.cost));
        let first = self.jobs.len() - self.jobs.len().div_ceil(JOBS_PER_CHOICE);
        self.jobs.select_nth_unstable_by(first, by_gain);
        self.chosen.extend(self.jobs.drain(first..));
        self.chosen.sort_unstable_by(by_gain);
    }
}
