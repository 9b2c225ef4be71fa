//! The event loop, which runs whatever is ready while the host waits for the store, and the host's futures in it.
//!
//! It is blocking code. In an async call it runs on that call's fiber and waits by suspending it, and otherwise it parks
//! the thread. Each future has a waker of its own, which only notes its number.

use super::calls::{self, Passer};
use super::{Job, Scheduler, Unshared, channels, drop_foreign, end_tasks, scheduler, scheduler_in_use, threads};
use crate::component::instance::Status;
use crate::component::limits::MAX_TASKS;
use crate::component::load::Side;
use crate::component::state::State;
use crate::exec::{self, StoreKey};
use crate::vm::lock;
use crate::{Interruption, Result, Trap, bail, ensure, vm};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

/// After so many rounds in which something was always ready, an async call lets its executor do other work.
const ROUNDS_PER_YIELD: u32 = 64;

/// The number of the future that the loop is run for. No entry of a slab has it.
const MAIN: u32 = 0;

pub(super) type HostFuture<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

pub(super) enum HostWork {
    /// The host's function for a guest's call, which gives what lowers its results.
    Call(u32, HostFuture<Passer>),
    /// The host's end of a channel.
    Channel(u32, Side),
    Spawned(HostFuture<()>),
}

pub(super) struct HostTask {
    /// The instance that it works for, and that fails if it does.
    pub root: Option<u32>,
    /// Taken out while it is polled.
    work: Unshared<HostWork>,
    waker: Arc<TaskWaker>,
}

/// The tasks that have been woken, and who waits for that.
#[derive(Default)]
pub(super) struct Wakeups(Mutex<(Vec<u32>, Option<Waker>)>);

struct TaskWaker {
    task: u32,
    is_woken: AtomicBool,
    wakeups: Arc<Wakeups>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, SeqCst) {
            let mut wakeups = lock(&self.wakeups.0);
            wakeups.0.push(self.task);
            let waiter = wakeups.1.take();
            drop(wakeups);
            waiter.into_iter().for_each(Waker::wake);
        }
    }
}

impl Scheduler {
    fn new_waker(&mut self, task: u32) -> Arc<TaskWaker> {
        Arc::new(TaskWaker { task, is_woken: false.into(), wakeups: self.wakeups.get_or_insert_default().clone() })
    }
}

/// It is not polled until it is woken.
pub(super) fn add_task(store: &mut vm::Store, root: Option<u32>, work: HostWork) -> Result<u32> {
    let tasks = scheduler_in_use(store);
    ensure!(tasks.host_tasks.len() < MAX_TASKS, "a store has at most {MAX_TASKS} futures of the host's");
    let waker = tasks.new_waker(tasks.host_tasks.next_index());
    Ok(tasks.host_tasks.insert(HostTask { root, work: Unshared::new(work), waker }))
}

pub(super) fn wake_task(store: &mut vm::Store, id: u32) {
    scheduler(store).host_tasks[id].waker.wake_by_ref();
}

pub(super) fn remove_task(store: &mut vm::Store, id: u32) {
    if let Some(mut task) = scheduler(store).host_tasks.remove(id) {
        // The list of wakeups must not grow with tasks that are gone.
        if task.waker.is_woken.swap(true, SeqCst) {
            lock(&task.waker.wakeups.0).0.retain(|&other| other != id);
        }
        if let Some(work) = task.work.slot().take() {
            drop_foreign(store, work);
        }
    }
}

/// Polls a task if there is one with this number, and passes on its outcome.
pub(super) fn poll_task(store: &mut vm::Store, id: u32) -> Result<()> {
    let Some(task) = scheduler(store).host_tasks.get(id) else { return Ok(()) };
    let Some(mut work) = task.work.slot().take() else { return Ok(()) };
    let (root, own) = (task.root, task.waker.clone());
    let waker = Waker::from(own.clone());
    let cx = &mut Context::from_waker(&waker);
    let polled = match &mut work {
        HostWork::Call(call, future) => poll_future(store, &own, future, cx).map_ok(|results| Some((*call, results))),
        HostWork::Spawned(future) => poll_future(store, &own, future, cx).map_ok(|()| None),
        &mut HostWork::Channel(channel, side) => {
            let mut poll = |store: &mut vm::Store| channels::poll_host(store, channel, side, cx).map_ok(|()| None);
            let polled = within(store, root, |store| Ok(poll(store)?));
            polled.map_or_else(|error| Poll::Ready(Err(error)), |polled| polled.map(Ok))
        }
    };
    // The future may have called the guest, which may have cancelled it or failed.
    let task = scheduler(store).host_tasks.get(id).filter(|task| Arc::ptr_eq(&task.waker, &own));
    let outcome = match (task, polled) {
        (Some(task), Poll::Pending) => {
            *task.work.slot() = Some(work);
            return Ok(());
        }
        (Some(_), Poll::Ready(outcome)) => {
            remove_task(store, id);
            outcome
        }
        (None, Poll::Ready(Err(error))) if matches!(work, HostWork::Channel(..)) => return Err(error),
        (None, _) => Ok(None),
    };
    if !matches!(work, HostWork::Channel(..)) {
        drop_foreign(store, work);
    }
    match outcome {
        Ok(Some((call, results))) => within(store, root, |store| calls::deliver(store, call, None, results)),
        Ok(None) => Ok(()),
        Err(error) => within(store, root, |_| Err(error)),
    }
}

/// If the future panics, its task ends as it would with an error, so that nothing waits for it for ever.
fn poll_future<T>(
    store: &mut vm::Store,
    own: &Arc<TaskWaker>,
    future: &mut HostFuture<T>,
    cx: &mut Context<'_>,
) -> Poll<Result<T>> {
    let poll = AssertUnwindSafe(|| exec::lend(store, || future.as_mut().poll(cx)));
    catch_unwind(poll).unwrap_or_else(|panic| {
        let task = scheduler(store).host_tasks.get(own.task).filter(|task| Arc::ptr_eq(&task.waker, own));
        if let Some(root) = task.map(|task| task.root) {
            remove_task(store, own.task);
            _ = within::<()>(store, root, |_| bail!("a host function has panicked"));
        }
        resume_unwind(panic)
    })
}

fn within<R>(store: &mut vm::Store, root: Option<u32>, work: impl FnOnce(&mut vm::Store) -> Result<R>) -> Result<R> {
    match root {
        Some(root) => State::within(store, root, work),
        None => work(store),
    }
}

/// One run of the loop.
struct Loop<'a> {
    store: &'a mut vm::Store,
    /// The root that the host has called, if it waits for one call. Others then fail without ending the loop.
    called: Option<u32>,
    main: Arc<TaskWaker>,
    /// Taken from the list, and yet to be polled.
    woken: Vec<u32>,
    /// The jobs and tasks of roots that are waiting for a host function, which is running this loop.
    postponed: Vec<Job>,
    postponed_tasks: Vec<u32>,
}

/// Runs the store's tasks until `poll` is ready.
pub(super) fn run_until<R>(
    store: &mut vm::Store,
    called: Option<u32>,
    mut poll: impl FnMut(&mut vm::Store, &mut Context<'_>) -> Poll<R>,
) -> Result<R> {
    let mut output = None;
    run(store, called, &mut |store, cx| poll(store, cx).map(|it| output = Some(it)))?;
    Ok(output.unwrap_or_else(|| unreachable!("the loop has ended because the poll was ready")))
}

type MainPoll<'a> = &'a mut dyn FnMut(&mut vm::Store, &mut Context<'_>) -> Poll<()>;

fn run(store: &mut vm::Store, called: Option<u32>, poll: MainPoll<'_>) -> Result<()> {
    let tasks = scheduler(store);
    ensure!(
        !tasks.is_looping,
        "the store's event loop is running already, so this call cannot wait: use `call_concurrent`"
    );
    tasks.is_looping = true;
    let main = tasks.new_waker(MAIN);
    main.wake_by_ref();
    let waker = Waker::from(main.clone());
    let mut this = Loop { store, called, main, woken: Vec::new(), postponed: Vec::new(), postponed_tasks: Vec::new() };
    let mut busy_rounds = 0;
    loop {
        while let Some(root) = scheduler(this.store).wrecked.pop() {
            end_tasks(this.store, Some(root));
        }
        this.take_wakeups();
        while let Some(id) = this.woken.pop() {
            if id != MAIN {
                this.run_task(id)?;
            } else if this.main.is_woken.swap(false, SeqCst)
                && poll(this.store, &mut Context::from_waker(&waker)).is_ready()
            {
                return Ok(());
            }
        }
        for _ in 0..scheduler(this.store).queue.len() {
            scheduler(this.store).queue.pop_front().map_or(Ok(()), |job| this.run_job(job))?;
        }
        busy_rounds = if this.is_idle() { 0 } else { (busy_rounds + 1) % ROUNDS_PER_YIELD };
        if busy_rounds == 0 {
            this.wait()?;
        }
    }
}

impl Loop<'_> {
    fn take_wakeups(&mut self) {
        std::mem::swap(&mut self.woken, &mut lock(&self.main.wakeups.0).0);
        self.woken.reverse();
    }

    fn is_idle(&mut self) -> bool {
        scheduler(self.store).queue.is_empty() && lock(&self.main.wakeups.0).0.is_empty()
    }

    fn attempt(&mut self, root: Option<u32>, work: impl FnOnce(&mut vm::Store) -> Result<()>) -> Result<()> {
        let is_anothers = self.called.zip(root).is_some_and(|(called, root)| called != root);
        work(self.store).or_else(|error| if is_anothers { Ok(()) } else { Err(error) })
    }

    fn run_task(&mut self, id: u32) -> Result<()> {
        let state = State::of(self.store);
        let Some(task) = state.scheduler.host_tasks.get(id) else { return Ok(()) };
        let (root, is_being_polled) = (task.root, task.work.slot().is_none());
        if is_being_polled || root.is_some_and(|root| state.instance(root).status == Status::Running) {
            self.postponed_tasks.push(id);
            return Ok(());
        }
        // Only here, so that the flag tells whether the task is in a list.
        state.scheduler.host_tasks[id].waker.is_woken.store(false, SeqCst);
        self.attempt(root, |store| poll_task(store, id))
    }

    fn run_job(&mut self, job: Job) -> Result<()> {
        let state = State::of(self.store);
        let root = match job {
            Job::Resume(thread) => state.scheduler.threads[thread].member.root,
            Job::Admit(member) => member.root,
        };
        match state.instance(root).status {
            Status::Running => self.postponed.push(job),
            Status::Failed => end_tasks(self.store, Some(root)),
            Status::Idle => self.attempt(Some(root), |store| {
                State::enter(store, root, |store| match job {
                    Job::Resume(thread) => threads::take_turn(store, thread),
                    Job::Admit(member) => calls::admit(store, member),
                })
            })?,
        }
        Ok(())
    }

    /// Waits for a wakeup, or if there is work, only lets others run.
    fn wait(&mut self) -> Result<()> {
        let is_idle = self.is_idle();
        let is_stuck = is_idle && self.called.is_some() && scheduler(self.store).host_tasks.len() == 0;
        if is_stuck {
            return self.fail(Trap::AsyncDeadlock);
        }
        let is_async = exec::is_called_from_future(self.store);
        let interruption = Interruption::of(self.store);
        let wakeups = &self.main.wakeups;
        let wait = async {
            let mut occurred = pin!(interruption.occurred());
            let mut must_yield = is_async && !is_idle;
            poll_fn(|cx| {
                if std::mem::take(&mut must_yield) {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                let mut wakeups = lock(&wakeups.0);
                if !is_idle || !wakeups.0.is_empty() {
                    return Poll::Ready(());
                }
                wakeups.1 = Some(cx.waker().clone());
                drop(wakeups);
                occurred.as_mut().poll(cx)
            })
            .await
        };
        if is_async {
            exec::block_for_runtime(StoreKey::of(self.store), wait)?;
        } else {
            block_thread(wait);
        }
        if interruption.has_occurred() { self.fail(Trap::Interrupt) } else { Ok(()) }
    }

    fn fail(&mut self, trap: Trap) -> Result<()> {
        within(self.store, self.called, |_| Err(trap.into()))
    }
}

impl Drop for Loop<'_> {
    fn drop(&mut self) {
        let mut wakeups = lock(&self.main.wakeups.0);
        wakeups.0.append(&mut self.woken);
        wakeups.0.append(&mut self.postponed_tasks);
        wakeups.0.retain(|&task| task != MAIN);
        wakeups.1 = None;
        self.main.is_woken.store(true, SeqCst);
        let tasks = scheduler(self.store);
        tasks.queue.extend(self.postponed.drain(..));
        tasks.is_looping = false;
    }
}

struct Unparker(std::thread::Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(in crate::component) fn block_thread<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let waker = Waker::from(Arc::new(Unparker(std::thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
