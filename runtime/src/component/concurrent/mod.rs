//! The scheduler of async calls, and the streams and futures between them.
//!
//! A *call* has a caller and a callee, and each may be a guest or the host. One record is both the specification's
//! subtask and its task. A guest callee runs as *threads*, and a host callee is a future. A *channel* is a stream or a
//! future, and has two ends. Calls and ends are *waitables*: a guest hears of their events, alone or through a set.
//!
//! A call runs its callee at once, as far as it goes. What is left waits in one queue, which the event loop works
//! through whenever the host waits for the store. All these are numbered in slabs, and refer to each other by number.

mod builtins;
mod calls;
mod channels;
mod cooperation;
mod error_context;
mod event_loop;
mod host;
mod threads;
mod waitables;

pub(super) use builtins::Site;
pub(super) use calls::{Stage, call_guest};
pub(super) use cooperation::new_thread;
pub use error_context::{ErrorContext, ErrorContextAny};
pub(super) use event_loop::block_thread;
pub(super) use host::call_and_wait;
pub use host::public::*;
pub(super) use waitables::WaitableId;

use super::abi::Slab;
use super::state::{Member, State};
use crate::{exec, vm};
use calls::Call;
use channels::Channel;
use event_loop::{HostTask, Wakeups};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;
use threads::Thread;
use waitables::Set;

#[derive(Default)]
pub(super) struct Scheduler {
    calls: Slab<Call>,
    threads: Slab<Thread>,
    sets: Slab<Set>,
    channels: Slab<Channel>,
    host_tasks: Slab<HostTask>,
    /// What may be able to go on. That is checked again when its turn comes.
    queue: VecDeque<Job>,
    /// The innermost thread that is running.
    pub current: Option<u32>,
    /// The thread that the one which is parking has named to run in its place.
    successor: Option<u32>,
    /// How many threads hold a fiber while they wait, and what has been measured of their stacks.
    parked: usize,
    parked_bytes: usize,
    wakeups: Option<Arc<Wakeups>>,
    /// Woken when an instance may take another call, or a task has ended.
    watchers: Vec<Waker>,
    is_looping: bool,
    /// The roots that a panic has failed. The event loop ends their tasks.
    pub wrecked: Vec<u32>,
    /// Each `error-context` has a clone.
    error_contexts: Option<Arc<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Job {
    Resume(u32),
    /// Starts a call that waits to enter the member.
    Admit(Member),
}

/// The scheduler's part of each instance of a component.
#[derive(Default)]
pub(super) struct MemberTasks {
    /// Its threads, by the numbers that it knows them by.
    threads: Slab<u32>,
    backpressure: u16,
    /// The thread that has its memory's stack. Others that need it wait.
    exclusive: Option<u32>,
    /// Threads that are ready but for that.
    excluded: Vec<u32>,
    /// The calls that wait to start.
    entering: VecDeque<u32>,
    is_admission_queued: bool,
    /// Stands for its start functions and destructors, if they ask for a thread.
    resident: Option<u32>,
}

/// Makes a value `Sync` that is only ever reached through `&mut`.
struct Unshared<T>(Mutex<Option<T>>);

impl<T> Unshared<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    fn slot(&mut self) -> &mut Option<T> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn scheduler(store: &mut vm::Store) -> &mut Scheduler {
    &mut State::of(store).scheduler
}

/// The same, for a caller that is about to add something which must be ended with the store at hand.
fn scheduler_in_use(store: &mut vm::Store) -> &mut Scheduler {
    store.end_tasks = Some(|store| end_tasks(store, None));
    scheduler(store)
}

/// Drops what the host has given, whose destructors may use an [`Accessor`].
fn drop_foreign<T>(store: &mut vm::Store, value: T) {
    exec::lend(store, || drop(value));
}

impl Scheduler {
    fn wake_watchers(&mut self) {
        if !self.watchers.is_empty() {
            self.watchers.drain(..).for_each(Waker::wake);
        }
    }

    fn watch(&mut self, waker: &Waker) {
        if !self.watchers.iter().any(|other| other.will_wake(waker)) {
            self.watchers.push(waker.clone());
        }
    }
}

/// Frees all that belongs to a root instance which has failed, or to the whole store. None of that is running.
pub(super) fn end_tasks(store: &mut vm::Store, root: Option<u32>) {
    let is_doomed = |other: u32| root.is_none_or(|root| root == other);
    channels::silence(store, root);
    // All at once, since a search of the queue for each thread would take time in the square of their number.
    let Scheduler { queue, threads, .. } = scheduler(store);
    queue.retain(|job| !matches!(*job, Job::Resume(id) if is_doomed(threads[id].member.root)));
    // Its frames unwind while all that they know of still exists.
    for thread in scheduler(store).threads.select(|thread| is_doomed(thread.member.root)) {
        threads::discard(store, thread);
    }
    for task in scheduler(store).host_tasks.select(|task| task.root.map_or(root.is_none(), is_doomed)) {
        event_loop::remove_task(store, task);
    }
    let state = State::of(store);
    for set in state.scheduler.sets.select(|set| is_doomed(set.root)) {
        state.scheduler.sets.remove(set);
    }
    for call in state.scheduler.calls.select(|call| is_doomed(call.root)) {
        let scope = state.scheduler.calls.remove(call).and_then(|call| call.scope);
        scope.into_iter().for_each(|scope| state.release_scope(scope));
    }
    state.scheduler.queue.retain(|job| !matches!(job, Job::Admit(member) if is_doomed(member.root)));
    state.scheduler.successor = None;
    state.scheduler.wake_watchers();
    channels::abandon(store, root);
}
