//! The future of an async call, each poll of which resumes a fiber. [`super::suspension`] has the other half.
//!
//! A task of a component runs on a fiber in the same way, as a *strand*.

use super::Fiber;
use super::suspension::{Right, StoreKey};
use super::thread::Thread;
use crate::settings::StackSizes;
use crate::sys::NativeStack;
use crate::vm::{Chain, Unwind};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::task::{Context, Poll};

/// What a fiber is resumed with.
#[derive(Clone, Copy)]
enum Resume {
    /// The context of the poll that is under way.
    Poll(NonNull<Context<'static>>),
    /// Nothing, since the call that resumes it is not async.
    #[cfg(feature = "component-model")]
    Blocking,
    /// Each of its waits is to fail until it has ended.
    Dropped,
}

/// Why a fiber has been suspended.
enum Pause {
    Pending,
    #[cfg(feature = "component-model")]
    Parked,
}

/// How code on a fiber asks for that.
enum Request<'a> {
    /// To poll until the poll is ready or the call is dropped, and to suspend the fiber in between.
    Poll(&'a mut dyn FnMut(&mut Context<'_>) -> Poll<()>),
    #[cfg(feature = "component-model")]
    Park,
}

/// Returns `false` if the request cannot be met.
type Block<'a> = dyn Fn(Request<'_>) -> bool + 'a;

/// Gives what the store's cells say of its innermost call, and puts `next` there if there is one.
///
/// # Safety
/// The store is lent to the caller, and none of its code is running. `next` is what its cells said when its calls
/// were last as they are going to be.
unsafe fn exchange(store: StoreKey, next: Option<Chain>) -> Chain {
    let cells = store.cells();
    // SAFETY: the cells are live, and no other thread touches these fields.
    unsafe {
        let present = Chain { fiber: (*cells).fiber, entry: (*cells).entry, exit: (*cells).exit };
        if let Some(next) = next {
            (*cells).fiber = next.fiber;
            (*cells).entry = next.entry;
            (*cells).exit = next.exit;
        }
        present
    }
}

/// Work that has been given a fiber. It must be resumed until it has ended, or be leaked.
struct Started<R> {
    coroutine: Coroutine<Resume, Pause, std::thread::Result<R>, NativeStack>,
    /// Nothing once the work has ended.
    fiber: Option<NonNull<Fiber>>,
    store: StoreKey,
}

impl<R> Started<R> {
    /// # Safety
    /// The result is resumed only while all that `work` borrows is live.
    unsafe fn new(fiber: Box<Fiber>, store: StoreKey, may_park: bool, work: impl FnOnce() -> R) -> Self {
        let fiber = NonNull::from(Box::leak(fiber));
        // SAFETY: the fiber is freed only once the coroutine has ended.
        let Fiber { suspension, stacks, .. } = unsafe { fiber.as_ref() };
        let start = move |yielder: &Yielder<Resume, Pause>, first: Resume| {
            let resume = Cell::new(first);
            let block: &Block<'_> = &|request| match request {
                Request::Poll(poll) => loop {
                    let Resume::Poll(mut context) = resume.get() else {
                        return matches!(resume.get(), Resume::Dropped);
                    };
                    // SAFETY: the poll that passed this context lasts until the fiber is suspended again.
                    if poll(unsafe { context.as_mut() }).is_ready() {
                        return true;
                    }
                    resume.set(yielder.suspend(Pause::Pending));
                },
                #[cfg(feature = "component-model")]
                Request::Park => {
                    if may_park && !matches!(resume.get(), Resume::Dropped) {
                        resume.set(yielder.suspend(Pause::Parked));
                    }
                    may_park && !matches!(resume.get(), Resume::Dropped)
                }
            };
            #[cfg(not(feature = "component-model"))]
            let _ = may_park;
            suspension.block.set(ptr::from_ref(&block) as usize);
            suspension.with_right(Right::Runtime(store), || catch_unwind(AssertUnwindSafe(work)))
        };
        // SAFETY: the coroutine runs only when it is resumed, and so while all that `work` borrows is live. The
        // fiber is kept until then, and its stacks are aligned and have a guard.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(NativeStack::new(stacks.native()), start) };
        Self { coroutine, fiber: Some(fiber), store }
    }

    fn switch(&mut self, thread: &Thread, with: Resume) -> CoroutineResult<Pause, std::thread::Result<R>> {
        let Some(fiber) = self.fiber else { unreachable!("a call is not resumed after its end") };
        // SAFETY: the fiber is this call's own until the coroutine has ended.
        let result = thread.run(unsafe { fiber.as_ref() }, || self.coroutine.resume(with));
        if matches!(result, CoroutineResult::Return(_)) {
            self.fiber = None;
            // SAFETY: `new` leaked this box, and nothing runs on the fiber any more.
            thread.release(unsafe { Box::from_raw(fiber.as_ptr()) });
        }
        result
    }
}

/// The work of an async call. If it is dropped halfway, each of its waits fails until it has ended.
struct Call<W, R> {
    started: Started<R>,
    /// A suspended call takes its own out of the store's cells. Its future has the store, so nothing needs those frames
    /// meanwhile, and if the future is leaked, the store is as it was before the call.
    chain: Option<Chain>,
    work: PhantomData<W>,
}

// SAFETY: the work and its result are `Send`, and the rights of `suspension` keep all else off a suspended fiber.
unsafe impl<W: Send, R: Send> Send for Call<W, R> {}

impl<W: FnOnce() -> R, R> Call<W, R> {
    fn new(fiber: Box<Fiber>, store: StoreKey, work: W) -> Self {
        // SAFETY: it is resumed only when this is polled or dropped, and this has the lifetime of `W`.
        Self { started: unsafe { Started::new(fiber, store, false, work) }, chain: None, work: PhantomData }
    }
}

impl<W, R> Call<W, R> {
    fn resume(&mut self, thread: &Thread, with: Resume) -> Poll<std::thread::Result<R>> {
        let store = self.started.store;
        // SAFETY: the call's future borrows the store, and the fiber goes on where it was suspended.
        let outer = unsafe { exchange(store, self.chain.take()) };
        match self.started.switch(thread, with) {
            CoroutineResult::Yield(_) => {
                // SAFETY: the store is still borrowed, and only the calls from before this poll go on.
                self.chain = Some(unsafe { exchange(store, Some(outer)) });
                Poll::Pending
            }
            CoroutineResult::Return(outcome) => Poll::Ready(outcome),
        }
    }
}

impl<W, R> Drop for Call<W, R> {
    fn drop(&mut self) {
        if self.started.fiber.is_some() {
            Thread::with(|thread| {
                // The guest only unwinds from here, which causes no fault.
                let _signal_stack = thread.prepare(0);
                _ = self.resume(thread, Resume::Dropped);
            });
        }
    }
}

/// Runs the [`Block`] of the fiber that the caller is on. Returns `false` at once if it lacks the right.
fn request(is_enough: impl FnOnce(Right) -> bool, request: Request<'_>) -> bool {
    let fiber = Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref));
    // SAFETY: a fiber outlives all that runs on its stack.
    let suspension = fiber.map(|fiber| unsafe { &(*fiber).suspension });
    let Some(suspension) = suspension.filter(|it| it.right() != Right::Nobody && is_enough(it.right())) else {
        return false;
    };
    // SAFETY: only `Started::new` grants a right, and only while the reference that it has set is live.
    let block = unsafe { *(suspension.block.get() as *const &Block<'_>) };
    suspension.with_right(Right::Nobody, || block(request))
}

pub(super) fn block(needed: Right, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> bool {
    request(|right| right == needed, Request::Poll(poll))
}

/// Runs `work` on a fiber, where the runtime may wait for futures. A panic comes out as [`Unwind::Panic`].
pub(crate) async fn on_fiber<R>(store: StoreKey, sizes: StackSizes, work: impl FnOnce() -> R) -> Result<R, Unwind> {
    let mut unstarted = Some(work);
    let mut call = None;
    std::future::poll_fn(|context| {
        Thread::with(|thread| {
            let _signal_stack = thread.prepare(0)?;
            if let Some(work) = unstarted.take() {
                call = Some(Call::new(thread.take_fiber(sizes)?, store, work));
            }
            let Some(call) = &mut call else { unreachable!("the first poll has started the call") };
            call.resume(thread, Resume::Poll(NonNull::from(context).cast()))
                .map(|outcome| outcome.map_err(Unwind::Panic))
        })
    })
    .await
}

/// Work that can *park*: give the store back to whoever resumed it, and go on later for someone else.
#[cfg(feature = "component-model")]
pub(super) mod strand {
    use super::{Chain, Pause, Request, Resume, Right, Started, StoreKey, Thread, Unwind, block, exchange, request};
    use crate::vm::Store;
    use anyhow::{Result, anyhow};
    use corosensei::CoroutineResult;
    use std::mem::ManuallyDrop;
    use std::ptr::{self, NonNull};
    use std::task::Poll;

    /// It is leaked unless it is run to its end or [discarded](Self::discard), since unwinding needs the store.
    pub(crate) struct Strand {
        started: ManuallyDrop<Started<Result<u32>>>,
        /// Where the store keeps this strand's calls, or while it runs, those that it has taken the place of.
        place: usize,
    }

    // SAFETY: its work is `Send`, and the rights of `suspension` keep all else off a suspended fiber.
    unsafe impl Send for Strand {}
    // SAFETY: a shared reference to it gives nothing.
    unsafe impl Sync for Strand {}

    type Step = CoroutineResult<Pause, std::thread::Result<Result<u32>>>;

    impl Strand {
        pub fn new(
            store: &mut Store,
            work: impl FnOnce(&mut Store) -> Result<u32> + Send + 'static,
        ) -> Result<Self, Unwind> {
            let fiber = Thread::with(|thread| thread.take_fiber(store.stack_sizes))?;
            let key = StoreKey::of(store);
            let address = ptr::from_mut(store);
            // SAFETY: a store does not move, and `step` borrows this one exclusively whenever the work runs.
            let started = unsafe { Started::new(fiber, key, true, move || work(&mut *address)) };
            // SAFETY: the store is borrowed, and this changes nothing.
            let exit = unsafe { exchange(key, None) }.exit;
            // The exit is only for a sample, which goes on from the strand's frames into those that started it.
            Ok(Self {
                started: ManuallyDrop::new(started),
                place: store.chains.add(Chain { exit, ..Chain::default() }),
            })
        }

        /// Gives the result of the work, or the strand if it has parked. While the work waits for a future, so does the
        /// caller, which must be the runtime.
        pub fn resume(mut self, store: &mut Store) -> Result<Result<u32, Self>> {
            let mut step = None;
            let may_wait = block(Right::Runtime(StoreKey::of(store)), &mut |context| {
                match self.step(store, Resume::Poll(NonNull::from(context).cast())) {
                    Ok(CoroutineResult::Yield(Pause::Pending)) => return Poll::Pending,
                    done => step = Some(done),
                }
                Poll::Ready(())
            });
            let step = if may_wait { step } else { Some(self.step(store, Resume::Blocking)) };
            match step.unwrap_or_else(|| Err(anyhow!("the call's future was dropped"))) {
                Ok(CoroutineResult::Yield(_)) => Ok(Err(self)),
                Ok(CoroutineResult::Return(outcome)) => {
                    self.discard(store);
                    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(Ok)
                }
                Err(error) => {
                    self.discard(store);
                    Err(error)
                }
            }
        }

        /// Unwinds the work, unless it has ended.
        pub fn discard(mut self, store: &mut Store) {
            if self.started.fiber.is_some() {
                _ = self.step(store, Resume::Dropped);
            }
            store.chains.remove(self.place);
            drop(ManuallyDrop::into_inner(self.started));
        }

        fn step(&mut self, store: &mut Store, with: Resume) -> Result<Step> {
            let key = StoreKey::of(store);
            assert!(key == self.started.store, "a task is resumed in another store");
            let swap = |store: &mut Store| {
                let chain = store.chains.get_mut(self.place);
                // SAFETY: the store is borrowed, and the place has the calls that are to go on.
                *chain = unsafe { exchange(key, Some(*chain)) };
            };
            Thread::with(|thread| {
                // A thread that is on a fiber is prepared. A guest that only unwinds causes no fault.
                let is_prepared = thread.fiber().is_some() || matches!(with, Resume::Dropped);
                let _signal_stack = if is_prepared { None } else { thread.prepare(0)? };
                let floor = store.roots.scope();
                let floor = std::mem::replace(&mut store.roots.floor, floor);
                swap(store);
                let step = self.started.switch(thread, with);
                store.roots.floor = floor;
                swap(store);
                Ok(step)
            })
        }

        pub fn resident_bytes(&mut self) -> usize {
            // SAFETY: the fiber is this strand's own until it has ended.
            self.started.fiber.map_or(0, |fiber| unsafe { fiber.as_ref() }.stacks.resident_bytes())
        }
    }

    /// Parks the strand that the caller is on. Returns `false` if there is none, if code of the host's is in the way,
    /// or if the strand is being discarded.
    pub(crate) fn park(store: &mut Store) -> bool {
        let key = StoreKey::of(store);
        request(|right| right == Right::Runtime(key) || right == Right::Guest(key), Request::Park)
    }
}
