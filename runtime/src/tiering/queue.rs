//! Compiles in the background, taking first what gains the most for its size.
//!
//! One queue and its threads serve all the engines of the process.

use super::ModuleCode;
use super::policy::hot_ticks;
use super::thresholds::{COMPILE_OVERHEAD, HEAT_HALF_LIFE, JOBS_PER_CHOICE, MAX_COMPILER_THREADS, REGION_COST};
use crate::exec::Progress;
use crate::interpreter::Function;
use crate::settings::Settings;
use crate::sys::fork::{self, Resume, Side};
use crate::sys::threads::{self, Core, cores};
use crate::sys::{leave_signals_to_the_host, with_standard_floats};
use crate::vm::lock;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};
use wager_compiler::artifact::UnitKey;

/// A thread that has had no job for this long ends, which frees its buffers.
const IDLE_TIME: Duration = Duration::from_secs(10);

struct Job {
    /// A module that is dropped takes its jobs with it.
    module: Weak<ModuleCode>,
    key: UnitKey,
    /// Whether it is for a region of the key's loop.
    is_region: bool,
    ticks: Arc<AtomicU64>,
    ticks_seen: u64,
    /// Recent ticks, decaying.
    heat: f64,
    cost: f64,
}

/// Work that comes before any compile.
type Chore = Box<dyn FnOnce() + Send>;

struct State {
    chores: VecDeque<Chore>,
    jobs: Vec<Job>,
    /// Those that were found to be best, the very best last.
    chosen: Vec<Job>,
    threads: usize,
    idle_threads: usize,
    /// That of the guest which has just woken a thread.
    waker_core: Option<Core>,
    /// The forks that wait for the threads to finish their jobs.
    forks: usize,
    last_choice: Option<Instant>,
}

static STATE: Mutex<State> = Mutex::new(State {
    chores: VecDeque::new(),
    jobs: Vec::new(),
    chosen: Vec::new(),
    threads: 0,
    idle_threads: 0,
    waker_core: None,
    forks: 0,
    last_choice: None,
});
static HAS_WORK: Condvar = Condvar::new();
static IS_IDLE: Condvar = Condvar::new();

pub(super) fn shares_the_only_core() -> bool {
    cores() == 1
}

/// Threads start when first needed, and only a fork ever waits for them. Returns `false` if there is no thread to do the job.
pub(super) fn push(module: &ModuleCode, key: UnitKey, function: &Function) -> bool {
    enqueue(Job {
        module: module.this.clone(),
        key,
        is_region: false,
        ticks: function.ticks.clone(),
        ticks_seen: function.ticks.load(Relaxed),
        heat: hot_ticks(module.settings(), function, 0) as f64,
        cost: f64::from(function.code.instructions + COMPILE_OVERHEAD),
    })
}

/// As [`push`]. Its code is running compiled meanwhile, so it yields to code that is hot in the interpreter.
pub(super) fn push_region(module: &ModuleCode, key: UnitKey, ticks: &Arc<AtomicU64>) -> bool {
    let (module, ticks_seen) = (module.this.clone(), ticks.load(Relaxed));
    enqueue(Job { module, key, is_region: true, ticks: ticks.clone(), ticks_seen, heat: 0.0, cost: REGION_COST })
}

/// Whether a compile under these settings would have to wait for others.
pub(super) fn is_behind(settings: &Settings) -> bool {
    let has_jobs = |state: &State| !state.jobs.is_empty() || !state.chosen.is_empty();
    !settings.compiles_in_place() && has_jobs(&lock(&STATE))
}

/// As [`push`].
pub(super) fn push_chore(chore: Chore) -> bool {
    hand_over(|state| state.chores.push_back(chore))
}

fn enqueue(job: Job) -> bool {
    hand_over(|state| state.jobs.push(job))
}

fn hand_over(add: impl FnOnce(&mut State)) -> bool {
    fork::pause_with(fork::Stage::Compiler, pause_for_fork);
    let mut state = lock(&STATE);
    if state.idle_threads == 0 && state.threads < (cores() - 1).clamp(1, MAX_COMPILER_THREADS) {
        let thread = threads::spawn("wager-compiler", || with_standard_floats(work));
        state.threads += usize::from(thread.is_ok());
    }
    if state.threads == 0 {
        return false;
    }
    add(&mut state);
    if state.idle_threads > 0 {
        state.waker_core = Some(Core::current());
        drop(state);
        HAS_WORK.notify_one();
    }
    true
}

fn work() {
    leave_signals_to_the_host();
    while let Some(task) = next_task() {
        // A chore may call the host, whose panic must not take the thread from all others.
        _ = catch_unwind(AssertUnwindSafe(task));
    }
}

impl Job {
    fn run(self) {
        match self.module.upgrade() {
            Some(module) if self.is_region => super::regions::compile(&module, self.key.func),
            Some(module) => super::cut_off::compile_marked(&module, self.key),
            None => {}
        }
    }
}

/// Gives nothing if the thread is to end.
fn next_task() -> Option<Chore> {
    let mut state = lock(&STATE);
    state.idle_threads += 1;
    if state.forks > 0 {
        IS_IDLE.notify_all();
    }
    let is_waiting = |state: &mut State| {
        state.chores.is_empty() && (state.jobs.is_empty() && state.chosen.is_empty() || state.forks > 0)
    };
    state = HAS_WORK.wait_timeout_while(state, IDLE_TIME, is_waiting).unwrap_or_else(PoisonError::into_inner).0;
    state.idle_threads -= 1;
    if is_waiting(&mut state) {
        state.threads -= 1;
        return None;
    }
    let task = state.chores.pop_front().or_else(|| state.take_best().map(|job| Box::new(|| job.run()) as Chore));
    let waker_core = state.waker_core.take();
    drop(state);
    waker_core.into_iter().for_each(Core::leave);
    task
}

/// Waits for the chores and the compiles that have begun, and withdraws the rest, since the child has no thread to do them. What stays
/// hot in either process is asked for again.
fn pause_for_fork() -> Resume {
    let mut state = lock(&STATE);
    state.forks += 1;
    let is_busy = |state: &mut State| state.idle_threads < state.threads || !state.chores.is_empty();
    state = IS_IDLE.wait_while(state, is_busy).unwrap_or_else(PoisonError::into_inner);
    let State { jobs, chosen, .. } = &mut *state;
    for job in jobs.drain(..).chain(chosen.drain(..)) {
        let Some(module) = job.module.upgrade() else { continue };
        if let Some(gated) = module.regions.of(job.key.func).filter(|_| job.is_region) {
            gated.withdraw_request();
        } else {
            lock(&module.function(job.key.func).history).state(job.key.osr).progress = Progress::Idle;
        }
    }
    Box::new(move |side| match side {
        Side::Parent => state.forks -= 1,
        Side::Child => {
            state.forks = 0;
            state.threads = 0;
            state.idle_threads = 0;
        }
    })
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
