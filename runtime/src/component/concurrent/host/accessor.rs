//! Running a store's event loop, and reaching the store from the futures in it.

use crate::api::{on_fiber, vm_of, vm_of_mut, with_data};
use crate::component::concurrent::event_loop::{self, HostWork};
use crate::component::concurrent::{drop_foreign, scheduler};
use crate::component::state::State;
use crate::component::{Func, HasData, HasSelf};
use crate::vm::{self, StoreId};
use crate::{AsContext, AsContextMut, Result, Store, StoreContext, StoreContextMut, exec};
use futures_channel::oneshot;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::{Context, Poll};

type Getter<T, D> = for<'a> fn(&'a mut T) -> <D as HasData>::Data<'a>;

/// The way to a store for a future that its event loop polls. It lends the store only for a moment, since other tasks
/// need it whenever the future waits.
pub struct Accessor<T: 'static, D: HasData + ?Sized = HasSelf<T>> {
    store: StoreId,
    get_data: Getter<T, D>,
}

/// A store, with a view of its data.
pub struct Access<'a, T: 'static, D: HasData + ?Sized = HasSelf<T>> {
    store: StoreContextMut<'a, T>,
    get_data: Getter<T, D>,
}

/// An [`Accessor`], or a reference to one.
pub trait AsAccessor {
    /// The store's data.
    type Data: 'static;
    /// The view of it.
    type AccessorData: HasData + ?Sized;

    /// The accessor.
    fn as_accessor(&self) -> &Accessor<Self::Data, Self::AccessorData>;
}

/// Work that can be [spawned](Accessor::spawn) into a store's event loop. An error ends the loop.
pub trait AccessorTask<T, D: HasData + ?Sized = HasSelf<T>>: Send + 'static {
    /// Does the work.
    fn run(self, accessor: &Accessor<T, D>) -> impl Future<Output = Result<()>> + Send;
}

impl<T> Accessor<T> {
    pub(super) fn new(store: StoreId) -> Self {
        Self { store, get_data: |data| data }
    }
}

impl<T, D: HasData + ?Sized> Accessor<T, D> {
    /// Lends the store to `fun`.
    ///
    /// # Panics
    /// Within another use of it, or unless the store's event loop is polling the caller.
    pub fn with<R>(&self, fun: impl FnOnce(Access<'_, T, D>) -> R) -> R {
        let access = |store: &mut vm::Store| fun(Access { store: with_data(store), get_data: self.get_data });
        self.try_with(access).expect("an `Accessor` is used within another use, or outside its store's event loop")
    }

    pub(super) fn try_with<R>(&self, fun: impl FnOnce(&mut vm::Store) -> R) -> Option<R> {
        exec::with_lent(|store| store.filter(|store| store.id == self.store).map(fun))
    }

    /// The function that gives the view.
    pub fn getter(&self) -> Getter<T, D> {
        self.get_data
    }

    /// One for the same store, with another view.
    pub fn with_getter<D2: HasData>(&self, get_data: Getter<T, D2>) -> Accessor<T, D2> {
        Accessor { store: self.store, get_data }
    }

    /// As [`Store::spawn`].
    pub fn spawn(&self, task: impl AccessorTask<T, D>) -> Result<JoinHandle> {
        self.with(|mut access| access.spawn(task))
    }

    /// Ready when the store has no call in progress. A task may go on after it has given its results.
    pub fn poll_no_interesting_tasks(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_until(cx, |store| scheduler(store).calls.len() == 0)
    }

    /// Ready when a call of the function would start at once, as far as back-pressure and other calls decide that.
    pub fn poll_ready_for_concurrent_call(&self, func: Func, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_until(cx, |store| {
            let func = func.lifted(store).clone();
            State::of(store).admits(&func)
        })
    }

    fn poll_until(&self, cx: &mut Context<'_>, is_met: impl FnOnce(&mut vm::Store) -> bool) -> Poll<()> {
        self.with(|mut access| {
            let store = vm_of_mut(&mut access);
            if is_met(store) {
                return Poll::Ready(());
            }
            scheduler(store).watch(cx.waker());
            Poll::Pending
        })
    }
}

impl<'a, T, D: HasData + ?Sized> Access<'a, T, D> {
    /// Gives a store a view.
    pub fn new(store: StoreContextMut<'a, T>, get_data: Getter<T, D>) -> Self {
        Self { store, get_data }
    }

    /// The store's data.
    pub fn data_mut(&mut self) -> &mut T {
        self.store.data_mut()
    }

    /// The view of it.
    pub fn get(&mut self) -> D::Data<'_> {
        (self.get_data)(self.store.data_mut())
    }

    /// The function that gives the view.
    pub fn getter(&self) -> Getter<T, D> {
        self.get_data
    }

    /// As [`Store::spawn`].
    pub fn spawn(&mut self, task: impl AccessorTask<T, D>) -> Result<JoinHandle> {
        let accessor = Accessor::<T, D> { store: vm_of(self).id, get_data: self.get_data };
        let (abort, mut aborted) = oneshot::channel();
        let (alive, ended) = oneshot::channel();
        let future = async move {
            let _alive: oneshot::Sender<Infallible> = alive;
            let mut work = pin!(task.run(&accessor));
            let mut is_abortable = true;
            poll_fn(|cx| {
                if is_abortable && let Poll::Ready(message) = Pin::new(&mut aborted).poll(cx) {
                    // Dropping the handle lets the task go on.
                    is_abortable = false;
                    if message.is_ok() {
                        return Poll::Ready(Ok(()));
                    }
                }
                work.as_mut().poll(cx)
            })
            .await
        };
        let store = vm_of_mut(self);
        let task = event_loop::add_task(store, None, HostWork::Spawned(Box::pin(future)))?;
        event_loop::wake_task(store, task);
        Ok(JoinHandle { abort: Mutex::new(Some(abort)), ended })
    }
}

impl<T, D: HasData + ?Sized> AsContext for Access<'_, T, D> {
    type Data = T;

    fn as_context(&self) -> StoreContext<'_, T> {
        self.store.as_context()
    }
}

impl<T, D: HasData + ?Sized> AsContextMut for Access<'_, T, D> {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, T> {
        self.store.as_context_mut()
    }
}

impl<T, D: HasData + ?Sized> AsAccessor for Accessor<T, D> {
    type Data = T;
    type AccessorData = D;

    fn as_accessor(&self) -> &Self {
        self
    }
}

impl<A: AsAccessor + ?Sized> AsAccessor for &A {
    type Data = A::Data;
    type AccessorData = A::AccessorData;

    fn as_accessor(&self) -> &Accessor<A::Data, A::AccessorData> {
        A::as_accessor(self)
    }
}

/// A future that is ready when a spawned task has ended or been dropped.
#[derive(Debug)]
pub struct JoinHandle {
    abort: Mutex<Option<oneshot::Sender<()>>>,
    ended: oneshot::Receiver<Infallible>,
}

impl JoinHandle {
    /// Has the event loop drop the task.
    pub fn abort(&self) {
        vm::lock(&self.abort).take().into_iter().for_each(|abort| _ = abort.send(()));
    }
}

impl Future for JoinHandle {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.ended).poll(cx).map(drop)
    }
}

impl<T> Store<T> {
    /// Runs the store's tasks, and the future that `fun` gives beside them, until that future ends. Tasks that are left
    /// go on the next time.
    ///
    /// # Errors
    /// If a task fails, which also ends all others of its instance, or the store's deadline passes.
    pub async fn run_concurrent<R>(&mut self, fun: impl AsyncFnOnce(&Accessor<T>) -> R) -> Result<R> {
        self.as_context_mut().run_concurrent(fun).await
    }

    /// Adds a task of the host's, which runs whenever the event loop does.
    pub fn spawn(&mut self, task: impl AccessorTask<T>) -> Result<JoinHandle> {
        self.as_context_mut().spawn(task)
    }

    /// How many calls, threads, sets, streams and futures there are, for a test that looks for leaks.
    pub fn concurrent_state_table_size(&mut self) -> usize {
        self.as_context_mut().concurrent_state_table_size()
    }

    /// Panics unless that is zero.
    #[track_caller]
    pub fn assert_concurrent_state_empty(&mut self) {
        self.as_context_mut().assert_concurrent_state_empty();
    }
}

impl<T> StoreContextMut<'_, T> {
    /// As [`Store::run_concurrent`].
    pub async fn run_concurrent<R>(self, fun: impl AsyncFnOnce(&Accessor<T>) -> R) -> Result<R> {
        let accessor = Accessor::new(vm_of(&self).id);
        // It is made here, so that the result of this function is `Send` only if it is.
        let future = async { fun(&accessor).await };
        on_fiber(self, move |mut store| {
            let store = vm_of_mut(&mut store);
            let mut future = Box::pin(future);
            let output = event_loop::run_until(store, None, |store, cx| exec::lend(store, || future.as_mut().poll(cx)));
            drop_foreign(store, future);
            output
        })
        .await
    }

    /// As [`Store::spawn`].
    pub fn spawn(self, task: impl AccessorTask<T>) -> Result<JoinHandle> {
        Access::<T>::new(self, |data| data).spawn(task)
    }

    /// As [`Store::concurrent_state_table_size`].
    pub fn concurrent_state_table_size(&mut self) -> usize {
        let tasks = scheduler(vm_of_mut(self));
        tasks.calls.len() + tasks.threads.len() + tasks.sets.len() + tasks.channels.len() + tasks.host_tasks.len()
    }

    /// As [`Store::assert_concurrent_state_empty`].
    #[track_caller]
    pub fn assert_concurrent_state_empty(mut self) {
        assert_eq!(self.concurrent_state_table_size(), 0, "the store still has tasks, streams or futures");
    }
}
