//! The threads on which guests' tasks run: starting, blocking and resuming them, and the loop of a callback.
//!
//! Only a thread that blocks with frames on its stack keeps a fiber. One that waits by returning a code to its callback
//! has none meanwhile, and code that has no way to block runs on the stack of whoever resumes it.

use super::calls::Cancellation;
use super::waitables::{Event, WaitableId};
use super::{Job, Scheduler, scheduler};
use crate::api::{NumericFunc, NumericSlots, into_error};
use crate::component::limits::{DEFAULT_PARKED_STACK_BYTES, MAX_PARKED_THREADS, MAX_TASKS, UNMEASURED_THREADS};
use crate::component::state::{Member, State, call_guest};
use crate::error::Context as _;
use crate::exec::{self, Strand};
use crate::{Result, Trap, bail, ensure, vm};

pub(super) struct Thread {
    /// The call that it works for. A member's resident has none.
    pub call: Option<u32>,
    pub member: Member,
    /// What the member calls it.
    pub index: u32,
    /// Its own while it is not running.
    context: [u32; 2],
    pub body: Body,
    pub wait: Wait,
    /// Whether its task's cancellation ends the wait, and whether that has.
    is_cancellable: bool,
    is_cancelled: bool,
    is_queued: bool,
}

/// How a thread goes on.
pub(super) enum Body {
    Running,
    /// By a call of its function, with this argument.
    New(NumericFunc, u32),
    /// By a call of its task's callback.
    Callback(NumericFunc),
    /// Where it has blocked. Its stacks have been charged so many bytes.
    Parked(Strand, usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    /// For another thread to name it.
    Suspended,
    /// Only for its turn.
    Turn,
    Set(u32),
    Event(WaitableId),
}

/// What a thread's work gives: a callback's code, with the handle of any set above it.
pub(super) const EXIT: u32 = 0;
const YIELD: u32 = 1;
const WAIT: u32 = 2;

impl Scheduler {
    pub(super) fn wake(&mut self, id: u32) {
        if !std::mem::replace(&mut self.threads[id].is_queued, true) {
            self.queue.push_back(Job::Resume(id));
        }
    }

    fn unqueue(&mut self, id: u32) {
        if std::mem::take(&mut self.threads[id].is_queued)
            && let Some(position) = self.queue.iter().rposition(|&job| job == Job::Resume(id))
        {
            self.queue.remove(position);
        }
    }

    pub(super) fn start_waiting(&mut self, id: u32, wait: Wait, is_cancellable: bool) {
        let thread = &mut self.threads[id];
        thread.wait = wait;
        thread.is_cancellable = is_cancellable;
        match wait {
            Wait::Set(set) => self.sets[set].waiters.push(id),
            Wait::Event(waitable) => self.waitable(waitable).waiter = Some(id),
            Wait::Suspended | Wait::Turn => {}
        }
        if self.has_cause(id) {
            self.wake(id);
        }
    }

    fn stop_waiting(&mut self, id: u32) -> Wait {
        self.unqueue(id);
        let wait = std::mem::replace(&mut self.threads[id].wait, Wait::Suspended);
        match wait {
            Wait::Set(set) => self.sets[set].waiters.retain(|other| *other != id),
            Wait::Event(waitable) => self.waitable(waitable).waiter = None,
            Wait::Suspended | Wait::Turn => {}
        }
        wait
    }

    fn has_cancellation(&self, id: u32) -> bool {
        let thread = &self.threads[id];
        thread.is_cancellable && thread.call.is_some_and(|call| self.calls[call].cancellation == Cancellation::Pending)
    }

    /// Whether what the thread waits for has happened.
    fn has_cause(&mut self, id: u32) -> bool {
        let has_happened = match self.threads[id].wait {
            Wait::Suspended => false,
            Wait::Turn => true,
            Wait::Set(set) => !self.sets[set].pending.is_empty(),
            Wait::Event(waitable) => self.waitable(waitable).has_event,
        };
        has_happened || self.has_cancellation(id)
    }
}

impl State {
    pub(super) fn add_thread(&mut self, call: Option<u32>, member: Member, body: Body) -> Result<u32> {
        ensure!(self.scheduler.threads.len() < MAX_TASKS, "a store has at most {MAX_TASKS} threads");
        let id = self.scheduler.threads.insert(Thread {
            call,
            member,
            index: 0,
            context: [0; 2],
            body,
            wait: Wait::Suspended,
            is_cancellable: false,
            is_cancelled: false,
            is_queued: false,
        });
        self.scheduler.threads[id].index = self.member(member).tasks.threads.insert(id);
        if let Some(call) = call {
            self.scheduler.calls[call].threads.push(id);
        }
        Ok(id)
    }

    /// The thread that the member's code runs on. There is none in a call that is not a task.
    #[inline]
    pub(super) fn running_thread(&self, member: Member) -> Option<u32> {
        self.scheduler.current.filter(|&id| self.scheduler.threads[id].member == member)
    }

    pub(super) fn running_call(&self, member: Member) -> Option<u32> {
        self.scheduler.threads[self.running_thread(member)?].call
    }

    /// A function whose type is not `async` may wait only for other threads of its own instance.
    pub(super) fn ensure_may_block(&mut self, member: Member) -> Result<()> {
        let id = self.running_thread(member).ok_or(Trap::CannotBlockSyncTask)?;
        let is_free = self.scheduler.threads[id].call.is_none_or(|call| self.scheduler.calls[call].may_block());
        ensure!(is_free || self.find_ready_sibling(member).is_some(), Trap::CannotBlockSyncTask);
        Ok(())
    }

    /// A thread that can run while such a function has the member's stack.
    pub(super) fn find_ready_sibling(&mut self, member: Member) -> Option<u32> {
        let exclusive = self.member(member).tasks.exclusive;
        let scheduler = &mut self.scheduler;
        (0..scheduler.queue.len()).find_map(|position| {
            let Job::Resume(id) = scheduler.queue[position] else { return None };
            let thread = &scheduler.threads[id];
            let is_free = thread.member == member && !matches!(thread.body, Body::Callback(_)) && exclusive != Some(id);
            (is_free && scheduler.has_cause(id)).then_some(id)
        })
    }

    /// Whether the running task has been cancelled and has yet to be told. If so, it now has been.
    pub(super) fn take_cancellation(&mut self, member: Member) -> bool {
        self.running_call(member).is_some_and(|call| self.scheduler.calls[call].deliver_cancellation())
    }

    fn is_excluded(&mut self, id: u32) -> bool {
        let thread = &self.scheduler.threads[id];
        let member = thread.member;
        matches!(thread.body, Body::Callback(_)) && self.member(member).tasks.exclusive.is_some()
    }

    pub(super) fn is_ready(&mut self, id: u32) -> bool {
        !matches!(self.scheduler.threads[id].body, Body::Running)
            && self.scheduler.has_cause(id)
            && !self.is_excluded(id)
    }

    /// For a thread that has just been taken from the queue, or could be put there: whether to resume it now.
    pub(super) fn gets_turn(&mut self, id: u32) -> bool {
        if self.is_ready(id) {
            return true;
        }
        if self.is_excluded(id) && self.scheduler.has_cause(id) {
            let member = self.scheduler.threads[id].member;
            let excluded = &mut self.member(member).tasks.excluded;
            // It is queued again when the stack is free. Until then, no event need queue it.
            excluded.push(id);
            self.scheduler.threads[id].is_queued = true;
        }
        false
    }

    fn release_stack(&mut self, member: Member) {
        let tasks = &mut self.member(member).tasks;
        tasks.exclusive = None;
        let excluded = std::mem::take(&mut tasks.excluded);
        self.scheduler.queue.extend(excluded.into_iter().map(Job::Resume));
        self.reconsider_admission(member);
    }

    fn remove_thread(&mut self, id: u32) -> Option<u32> {
        self.scheduler.unqueue(id);
        let Thread { call, member, index, .. } = self.scheduler.threads.remove(id)?;
        self.member(member).tasks.threads.remove(index);
        call
    }

    /// Deals with the code that a thread's work has given.
    fn follow_code(&mut self, id: u32, code: u32) -> Result<()> {
        let member = self.scheduler.threads[id].member;
        if self.member(member).tasks.exclusive == Some(id) {
            self.release_stack(member);
        }
        let wait = match code & 0xf {
            EXIT => return self.remove_thread(id).map_or(Ok(()), |call| self.end_thread_of(call, id)),
            YIELD => Wait::Turn,
            WAIT => Wait::Set(self.find_set(member, code >> 4)?),
            _ => bail!(Trap::UnsupportedCallbackCode),
        };
        let callback = self.scheduler.threads[id].call.and_then(|call| self.scheduler.calls[call].callback());
        self.scheduler.threads[id].body = Body::Callback(callback.ok_or(Trap::UnsupportedCallbackCode)?);
        self.scheduler.start_waiting(id, wait, true);
        Ok(())
    }
}

/// The job of a thread that the event loop has taken from the queue.
pub(super) fn take_turn(store: &mut vm::Store, id: u32) -> Result<()> {
    let state = State::of(store);
    state.scheduler.threads[id].is_queued = false;
    if state.gets_turn(id) { resume(store, id) } else { Ok(()) }
}

/// Runs a thread that is not running until it waits again or ends, and then any that it names.
pub(super) fn resume(store: &mut vm::Store, id: u32) -> Result<()> {
    let mut next = Some(id);
    while let Some(id) = next {
        go_on(store, id)?;
        next = scheduler(store).successor.take();
    }
    Ok(())
}

/// The same for a task's first thread, which is new and does this.
pub(super) fn begin(
    store: &mut vm::Store,
    id: u32,
    work: impl FnOnce(&mut vm::Store) -> Result<u32> + Send + 'static,
) -> Result<()> {
    run_new(store, id, work)?;
    scheduler(store).successor.take().map_or(Ok(()), |next| resume(store, next))
}

fn go_on(store: &mut vm::Store, id: u32) -> Result<()> {
    let state = State::of(store);
    let is_cancelled = state.scheduler.has_cancellation(id);
    if let Some(call) = state.scheduler.threads[id].call.filter(|_| is_cancelled) {
        state.scheduler.calls[call].deliver_cancellation();
    }
    let wait = state.scheduler.stop_waiting(id);
    let thread = &mut state.scheduler.threads[id];
    thread.is_cancellable = false;
    thread.is_cancelled = is_cancelled;
    let member = thread.member;
    match std::mem::replace(&mut thread.body, Body::Running) {
        Body::Running => unreachable!("a running thread is not resumed"),
        Body::New(func, argument) => run_new(store, id, move |store| call(store, func, [argument, 0, 0]).map(|_| EXIT)),
        Body::Callback(callback) => {
            state.member(member).tasks.exclusive = Some(id);
            let Event(kind, handle, payload) = match wait {
                _ if is_cancelled => Event::TASK_CANCELLED,
                Wait::Set(set) => state.take_event_of_set(set).unwrap_or(Event::NONE),
                _ => Event::NONE,
            };
            run_new(store, id, move |store| call(store, callback, [kind, handle, payload]))
        }
        Body::Parked(strand, bytes) => {
            state.scheduler.parked -= 1;
            state.scheduler.parked_bytes -= bytes;
            run(store, id, |store| strand.resume(store))
        }
    }
}

fn call(store: &mut vm::Store, func: NumericFunc, arguments: [u32; 3]) -> Result<u32> {
    let mut slots = NumericSlots::default();
    slots[..3].copy_from_slice(&arguments.map(u64::from));
    call_guest(store, func, &mut slots).map(|()| slots[0] as u32)
}

fn run_new(
    store: &mut vm::Store,
    id: u32,
    work: impl FnOnce(&mut vm::Store) -> Result<u32> + Send + 'static,
) -> Result<()> {
    let state = State::of(store);
    let member = state.scheduler.threads[id].member;
    if !state.instance(member.root).component.plan().members[member.index as usize].may_park {
        return run(store, id, |store| work(store).map(Ok));
    }
    let strand = Strand::new(store, work).map_err(|unwind| into_error(store, unwind))?;
    run(store, id, |store| strand.resume(store))
}

/// `step` gives a code, or the strand if that has parked.
#[inline]
fn run(store: &mut vm::Store, id: u32, step: impl FnOnce(&mut vm::Store) -> Result<Result<u32, Strand>>) -> Result<()> {
    let tasks = scheduler(store);
    let outer = tasks.current.replace(id);
    let Thread { member, context, .. } = tasks.threads[id];
    State::replace_context(store, member, context);
    let outcome = step(store)?;
    let context = State::replace_context(store, member, [0; 2]);
    let state = State::of(store);
    state.scheduler.current = outer;
    state.scheduler.threads[id].context = context;
    match outcome {
        Ok(code) => state.follow_code(id, code),
        Err(strand) => keep_parked(store, id, strand),
    }
}

fn keep_parked(store: &mut vm::Store, id: u32, mut strand: Strand) -> Result<()> {
    let tasks = scheduler(store);
    tasks.parked += 1;
    let bytes = if tasks.parked > UNMEASURED_THREADS { strand.resident_bytes() } else { 0 };
    tasks.parked_bytes += bytes;
    tasks.threads[id].body = Body::Parked(strand, bytes);
    ensure!(tasks.parked <= MAX_PARKED_THREADS, "a store has at most {MAX_PARKED_THREADS} threads blocked at once");
    if bytes > 0 {
        let total = tasks.parked_bytes;
        let limit = store.total_limit().unwrap_or(DEFAULT_PARKED_STACK_BYTES);
        ensure!(total <= limit, "the stacks of a store's blocked threads hold at most {limit} bytes");
    }
    Ok(())
}

/// Blocks the member's running thread. Returns whether its task's cancellation has ended the wait.
pub(super) fn block(store: &mut vm::Store, member: Member, wait: Wait, is_cancellable: bool) -> Result<bool> {
    let state = State::of(store);
    let id = state.running_thread(member).ok_or(Trap::CannotBlockSyncTask)?;
    state.scheduler.start_waiting(id, wait, is_cancellable);
    exec::park(store).then_some(()).context("the task has been ended")?;
    Ok(scheduler(store).threads[id].is_cancelled)
}

/// Tells a task that it is cancelled: at once if one of its threads waits where it can hear that.
pub(super) fn interrupt(store: &mut vm::Store, call: u32) -> Result<()> {
    let state = State::of(store);
    for id in state.scheduler.calls[call].threads.clone() {
        if state.scheduler.threads[id].is_cancellable && state.is_ready(id) {
            return resume(store, id);
        } else if state.scheduler.threads[id].is_cancellable {
            state.scheduler.wake(id);
        }
    }
    Ok(())
}

/// Ends a thread wherever it is. It has been taken from the queue.
pub(super) fn discard(store: &mut vm::Store, id: u32) {
    let tasks = scheduler(store);
    let Some(thread) = tasks.threads.get(id) else { return };
    thread.is_queued = false;
    if let Body::Parked(strand, bytes) = std::mem::replace(&mut thread.body, Body::Running) {
        tasks.parked -= 1;
        tasks.parked_bytes -= bytes;
        strand.discard(store);
    }
    State::of(store).remove_thread(id);
}
