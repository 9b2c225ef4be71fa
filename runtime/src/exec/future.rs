//! The future of an async call, each poll of which resumes a fiber. [`super::suspension`] has the other half.

use super::Fiber;
use super::stacks::Stacks;
use super::suspension::{Right, StoreKey};
use super::thread::Thread;
use crate::settings::StackSizes;
use crate::vm::Unwind;
use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::task::{Context, Poll};

/// What a fiber is resumed with: the context of the poll that is under way, or nothing if its future is dropped.
type Resume = Option<NonNull<Context<'static>>>;

/// Polls until the poll is ready or the call is dropped, and suspends the fiber in between.
type Block<'a> = dyn Fn(&mut dyn FnMut(&mut Context<'_>) -> Poll<()>) + 'a;

/// A fiber's native stack.
struct NativeStack {
    top: StackPointer,
    bottom: StackPointer,
}

// SAFETY: `Call` keeps the stacks while it has the coroutine. They are aligned, and have a guard region below them.
unsafe impl Stack for NativeStack {
    fn base(&self) -> StackPointer {
        self.top
    }

    fn limit(&self) -> StackPointer {
        self.bottom
    }
}

impl NativeStack {
    fn of(stacks: &Stacks) -> Self {
        let address = |address| StackPointer::new(address).unwrap_or_else(|| unreachable!("nothing is mapped at zero"));
        Self { top: address(stacks.origin()), bottom: address(stacks.base()) }
    }
}

/// Work that has been given a fiber. If it is dropped halfway, each of its waits fails until it has ended.
struct Call<W, R> {
    coroutine: Coroutine<Resume, (), std::thread::Result<R>, NativeStack>,
    /// Nothing once the work has ended.
    fiber: Option<NonNull<Fiber>>,
    store: StoreKey,
    /// Set while the fiber is suspended.
    innermost: Option<Innermost>,
    work: PhantomData<W>,
}

/// What a store's cells say of its innermost call. A suspended call takes its own out of them. Its future has the
/// store, so nothing needs those frames meanwhile, and if the future is leaked, the store is as it was before the call.
#[derive(Clone, Copy)]
struct Innermost {
    fiber: usize,
    entry: usize,
    exit: usize,
}

impl Innermost {
    /// Gives what the cells say, and puts `next` there if there is one.
    ///
    /// # Safety
    /// The store is lent to the caller, and none of its code is running. `next` is what its cells said when its calls
    /// were last as they are going to be.
    unsafe fn exchange(store: StoreKey, next: Option<Self>) -> Self {
        let cells = store.cells();
        // SAFETY: the cells are live, and no other thread touches these fields.
        unsafe {
            let present = Self { fiber: (*cells).fiber, entry: (*cells).entry, exit: (*cells).exit };
            if let Some(next) = next {
                (*cells).fiber = next.fiber;
                (*cells).entry = next.entry;
                (*cells).exit = next.exit;
            }
            present
        }
    }
}

// SAFETY: the work and its result are `Send`, and the rights of `suspension` keep all else off a suspended fiber.
unsafe impl<W: Send, R: Send> Send for Call<W, R> {}

impl<W: FnOnce() -> R, R> Call<W, R> {
    fn new(fiber: Box<Fiber>, store: StoreKey, work: W) -> Self {
        let fiber = NonNull::from(Box::leak(fiber));
        // SAFETY: the fiber is freed only once the coroutine has ended.
        let Fiber { suspension, stacks, .. } = unsafe { fiber.as_ref() };
        let start = move |yielder: &Yielder<Resume, ()>, first: Resume| {
            let resume = Cell::new(first);
            let block: &Block<'_> = &|poll| {
                while let Some(mut context) = resume.get() {
                    // SAFETY: the poll that passed this context lasts until the fiber is suspended again.
                    if poll(unsafe { context.as_mut() }).is_ready() {
                        return;
                    }
                    resume.set(yielder.suspend(()));
                }
            };
            suspension.block.set(ptr::from_ref(&block) as usize);
            suspension.with_right(Right::Runtime(store), || catch_unwind(AssertUnwindSafe(work)))
        };
        // SAFETY: the coroutine runs only when the `Call` is polled or dropped, and so while all that `W` borrows
        // is live.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(NativeStack::of(stacks), start) };
        Self { coroutine, fiber: Some(fiber), store, innermost: None, work: PhantomData }
    }
}

impl<W, R> Call<W, R> {
    fn resume(&mut self, thread: &Thread, with: Resume) -> Poll<std::thread::Result<R>> {
        let Some(fiber) = self.fiber else { unreachable!("a call is not resumed after its end") };
        // SAFETY: the call's future borrows the store, and the fiber goes on where it was suspended.
        let outer = unsafe { Innermost::exchange(self.store, self.innermost.take()) };
        // SAFETY: the fiber is this call's own until the coroutine has ended.
        match thread.run(unsafe { fiber.as_ref() }, || self.coroutine.resume(with)) {
            CoroutineResult::Yield(()) => {
                // SAFETY: the store is still borrowed, and only the calls from before this poll go on.
                self.innermost = Some(unsafe { Innermost::exchange(self.store, Some(outer)) });
                Poll::Pending
            }
            CoroutineResult::Return(outcome) => {
                self.fiber = None;
                // SAFETY: `new` leaked this box, and nothing runs on the fiber any more.
                thread.release(unsafe { Box::from_raw(fiber.as_ptr()) });
                Poll::Ready(outcome)
            }
        }
    }
}

impl<W, R> Drop for Call<W, R> {
    fn drop(&mut self) {
        if self.fiber.is_some() {
            Thread::with(|thread| {
                // The guest only unwinds from here, which causes no fault.
                let _signal_stack = thread.prepare(0);
                _ = self.resume(thread, None);
            });
        }
    }
}

/// Runs the [`Block`] of the fiber that the caller is on. Returns `false` at once if it lacks the right.
pub(super) fn block(needed: Right, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> bool {
    let fiber = Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref));
    // SAFETY: a fiber outlives all that runs on its stack.
    let suspension = fiber.map(|fiber| unsafe { &(*fiber).suspension });
    let Some(suspension) = suspension.filter(|it| it.right() == needed && needed != Right::Nobody) else {
        return false;
    };
    // SAFETY: only `Call::new` grants a right, and only while the reference that it has set is live.
    let block = unsafe { *(suspension.block.get() as *const &Block<'_>) };
    suspension.with_right(Right::Nobody, || block(poll));
    true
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
            call.resume(thread, Some(NonNull::from(context).cast())).map(|outcome| outcome.map_err(Unwind::Panic))
        })
    })
    .await
}
