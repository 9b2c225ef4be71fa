//! The store with the embedder's data, and the borrows of it that the rest of the API takes.

use super::crossing::StoreInner;
use crate::{Caller, Engine, ExnRef, GcHeapOutOfMemory, ResourceLimiter, Result, Rooted, ThrownException, ensure};
use crate::{UpdateDeadline, vm};
use std::fmt;
use std::time::{Duration, Instant};

/// Owns instances and everything that they can reach, along with the embedder's data of type `T`.
///
/// Apart from GC objects, nothing in a store is freed before the store is dropped. So a long-lived program makes a
/// store for each request or plugin, which is cheap.
pub struct Store<T: 'static>(Box<StoreInner<T>>, Invariant<T>);

/// A store's host functions were made for exactly its `T`, so no coercion may change that.
///
/// ```compile_fail,E0308
/// fn weaken(store: wager::Store<for<'a> fn(&'a str)>) -> wager::Store<fn(&'static str)> {
///     store
/// }
/// ```
type Invariant<T> = std::marker::PhantomData<fn(T) -> T>;

/// A shared borrow of a [`Store`].
pub struct StoreContext<'a, T: 'static>(pub(crate) &'a StoreInner<T>);

/// An exclusive borrow of a [`Store`].
pub struct StoreContextMut<'a, T: 'static>(pub(crate) &'a mut StoreInner<T>);

/// Something that can lend a store: a [`Store`], a [`Caller`], or a reference to either.
pub trait AsContext {
    /// The type of the embedder's data.
    type Data: 'static;

    /// Borrows the store.
    fn as_context(&self) -> StoreContext<'_, Self::Data>;
}

/// Something that can lend a store exclusively.
pub trait AsContextMut: AsContext {
    /// Borrows the store exclusively.
    fn as_context_mut(&mut self) -> StoreContextMut<'_, Self::Data>;
}

#[inline]
pub(crate) fn vm_of(store: &impl AsContext) -> &vm::Store {
    &store.as_context().0.vm
}

#[inline]
pub(crate) fn vm_of_mut(store: &mut impl AsContextMut) -> &mut vm::Store {
    &mut store.as_context_mut().0.vm
}

impl<T> Store<T> {
    /// Makes an empty store.
    pub fn new(engine: &Engine, data: T) -> Self {
        Self(StoreInner::new(engine, data), std::marker::PhantomData)
    }

    /// Like [`new`](Self::new), which cannot fail.
    pub fn try_new(engine: &Engine, data: T) -> Result<Self> {
        Ok(Self::new(engine, data))
    }

    /// Drops everything in the store but the embedder's data.
    pub fn into_data(mut self) -> T {
        self.0.vm.wind_down();
        self.0.data
    }

    /// Limits the store's memories, tables and GC heap by a limiter in the embedder's data.
    ///
    /// ```
    /// use wager::{Engine, Memory, MemoryType, Store, StoreLimitsBuilder};
    ///
    /// let mut store = Store::new(&Engine::default(), StoreLimitsBuilder::new().memory_size(1 << 20).build());
    /// store.limiter(|limits| limits);
    /// assert!(Memory::new(&mut store, MemoryType::new(17, None)).is_err());
    /// ```
    pub fn limiter(&mut self, limiter: impl (FnMut(&mut T) -> &mut dyn ResourceLimiter) + Send + Sync + 'static) {
        self.0.set_limiter(limiter);
    }

    /// Like [`limiter`](Self::limiter), for one whose decisions are futures. The store then takes only async calls.
    #[cfg(feature = "async")]
    pub fn limiter_async(
        &mut self,
        limiter: impl (FnMut(&mut T) -> &mut dyn crate::ResourceLimiterAsync) + Send + Sync + 'static,
    ) {
        self.0.set_async_limiter(limiter);
    }
}

/// The methods that every kind of access to a store has.
macro_rules! shared_methods {
    () => {
        /// The store's engine.
        pub fn engine(&self) -> &Engine {
            &vm_of(self).engine
        }

        /// The fuel that is left.
        ///
        /// # Errors
        /// Unless the engine [consumes fuel](crate::Config::consume_fuel).
        pub fn get_fuel(&self) -> Result<u64> {
            ensure_fuel(self.engine()).map(|()| vm_of(self).fuel())
        }

        /// When the store's [timeout](Store::set_timeout) passes. A host function should not block beyond that.
        pub fn deadline(&self) -> Option<Instant> {
            vm_of(self).deadlines.instant()
        }

        /// Whether the engine has [interruption](crate::Config::epoch_interruption) on. If so, a host function that
        /// blocks should wake now and then to ask [`is_interrupted`](Self::is_interrupted).
        pub fn is_interruptible(&self) -> bool {
            self.engine().settings().code.interruption
        }

        /// Whether the timeout or the epoch deadline has passed. A host function that sees this should return
        /// [`Trap::Interrupt`](crate::Trap::Interrupt).
        pub fn is_interrupted(&self) -> bool {
            vm_of(self).deadlines.signal.is_raised()
                || self.deadline().is_some_and(|deadline| deadline <= Instant::now())
        }

        /// The bytes of memory that the GC heap may use without growing.
        pub fn gc_heap_capacity(&self) -> usize {
            vm_of(self).heap_capacity()
        }

        /// Whether there is an exception to [take](Store::take_pending_exception).
        pub fn has_pending_exception(&self) -> bool {
            vm_of(self).pending_exception != 0
        }
    };
}

/// The methods that every kind of exclusive access to a store has.
macro_rules! exclusive_methods {
    () => {
        shared_methods!();

        /// The embedder's data.
        #[inline]
        pub fn data(&self) -> &T {
            &self.as_context().0.data
        }

        /// The embedder's data.
        #[inline]
        pub fn data_mut(&mut self) -> &mut T {
            &mut self.as_context_mut().0.data
        }

        /// Sets the fuel that is left. When it runs out, the guest ends with [`Trap::OutOfFuel`](crate::Trap::OutOfFuel).
        ///
        /// # Errors
        /// Unless the engine [consumes fuel](crate::Config::consume_fuel).
        pub fn set_fuel(&mut self, fuel: u64) -> Result<()> {
            ensure_fuel(self.engine()).map(|()| vm_of_mut(self).set_fuel(fuel))
        }

        /// Ends the guest with [`Trap::Interrupt`](crate::Trap::Interrupt) once [`Engine::increment_epoch`] has been
        /// called this many more times. It has no effect unless the engine has
        /// [interruption](crate::Config::epoch_interruption) on.
        pub fn set_epoch_deadline(&mut self, ticks_beyond_current: u64) {
            if self.is_interruptible() {
                let store = vm_of_mut(self);
                store.deadlines.set_epoch(store.engine.epochs(), ticks_beyond_current);
            }
        }

        /// Has the epoch deadline end the guest, as it does at first.
        pub fn epoch_deadline_trap(&mut self) {
            vm_of_mut(self).deadlines.set_callback(None);
        }

        /// Has `callback` decide what happens at the epoch deadline. It runs at the guest's next function entry, loop
        /// iteration or bulk operator, and may use the store as a host function does. An error ends the guest.
        ///
        /// A guest that is blocked in a wait or in WASI is then ended only by a [timeout](Self::set_timeout).
        pub fn epoch_deadline_callback(
            &mut self,
            callback: impl FnMut(StoreContextMut<'_, T>) -> Result<UpdateDeadline> + Send + Sync + 'static,
        ) {
            self.as_context_mut().0.set_epoch_callback(callback);
        }

        /// Has the guest yield at the epoch deadline, and then go on until `delta` more ticks have passed. The store then
        /// takes only async calls.
        #[cfg(feature = "async")]
        pub fn epoch_deadline_async_yield_and_update(&mut self, delta: u64) {
            let store = vm_of_mut(self);
            store.requires_async = true;
            store.deadlines.set_callback(Some(Box::new(move |_| Ok(UpdateDeadline::Yield(delta)))));
        }

        /// Has the guest yield each time that it has used about this much fuel. The store then takes only async calls.
        ///
        /// # Errors
        /// If the interval is zero, or the engine does not [consume fuel](crate::Config::consume_fuel).
        #[cfg(feature = "async")]
        pub fn fuel_async_yield_interval(&mut self, interval: Option<u64>) -> Result<()> {
            ensure_fuel(self.engine())?;
            ensure!(interval != Some(0), "fuel_async_yield_interval must not be 0");
            let store = vm_of_mut(self);
            store.requires_async |= interval.is_some();
            store.set_fuel_yield_interval(interval.and_then(std::num::NonZero::new));
            Ok(())
        }

        /// Like [`gc`](Self::gc), where the limiter may wait for a future.
        #[cfg(feature = "async")]
        pub async fn gc_async(&mut self, why: Option<&GcHeapOutOfMemory<()>>) -> Result<()> {
            super::futures::on_fiber(self.as_context_mut(), |mut store| store.gc(why)).await
        }

        /// Ends the guest with [`Trap::Interrupt`](crate::Trap::Interrupt) once this much time has passed from now, and
        /// every later call too until a new timeout is set. `Duration::MAX` never passes.
        ///
        /// # Errors
        /// Unless the engine has [interruption](crate::Config::epoch_interruption) on.
        pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
            ensure!(self.is_interruptible(), "a timeout needs an engine with `Config::epoch_interruption` on");
            vm_of_mut(self).deadlines.set_timeout(timeout)
        }

        /// Collects garbage now, and drops the host values that nothing refers to. Pass `None`, or the error of an
        /// allocation that is to be tried again.
        ///
        /// # Errors
        /// If the store's limiter fails.
        pub fn gc(&mut self, _why: Option<&GcHeapOutOfMemory<()>>) -> Result<()> {
            vm_of_mut(self).collect(0).map(drop)
        }

        /// Makes the error with which a host function throws `exception` to the Wasm code that called it.
        pub fn throw<R>(&mut self, exception: Rooted<ExnRef>) -> Result<R> {
            let store = vm_of_mut(self);
            store.pending_exception = exception.resolve(store)?;
            Err(ThrownException.into())
        }

        /// Takes the exception behind the latest [`ThrownException`].
        pub fn take_pending_exception(&mut self) -> Option<Rooted<ExnRef>> {
            let store = vm_of_mut(self);
            let exception = std::mem::take(&mut store.pending_exception);
            Rooted::nullable(store, exception)
        }
    };
}

fn ensure_fuel(engine: &Engine) -> Result<()> {
    ensure!(engine.settings().code.fuel, "fuel needs an engine with `Config::consume_fuel` on");
    Ok(())
}

impl<T> Store<T> {
    exclusive_methods!();
}

impl<T> StoreContextMut<'_, T> {
    exclusive_methods!();
}

impl<T> Caller<'_, T> {
    exclusive_methods!();
}

impl<'a, T> StoreContext<'a, T> {
    shared_methods!();

    /// The embedder's data.
    pub fn data(&self) -> &'a T {
        &self.0.data
    }
}

impl<T: Default> Default for Store<T> {
    fn default() -> Self {
        Self::new(&Engine::default(), T::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("data", self.data()).finish_non_exhaustive()
    }
}

impl<T> Clone for StoreContext<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for StoreContext<'_, T> {}

impl<T> AsContext for Store<T> {
    type Data = T;

    fn as_context(&self) -> StoreContext<'_, T> {
        StoreContext(&self.0)
    }
}

impl<T> AsContextMut for Store<T> {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, T> {
        StoreContextMut(&mut self.0)
    }
}

impl<T> AsContext for StoreContext<'_, T> {
    type Data = T;

    fn as_context(&self) -> StoreContext<'_, T> {
        *self
    }
}

impl<T> AsContext for StoreContextMut<'_, T> {
    type Data = T;

    fn as_context(&self) -> StoreContext<'_, T> {
        StoreContext(self.0)
    }
}

impl<T> AsContextMut for StoreContextMut<'_, T> {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, T> {
        StoreContextMut(self.0)
    }
}

impl<C: AsContext> AsContext for &C {
    type Data = C::Data;

    fn as_context(&self) -> StoreContext<'_, C::Data> {
        C::as_context(self)
    }
}

impl<C: AsContext> AsContext for &mut C {
    type Data = C::Data;

    fn as_context(&self) -> StoreContext<'_, C::Data> {
        C::as_context(self)
    }
}

impl<C: AsContextMut> AsContextMut for &mut C {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, C::Data> {
        C::as_context_mut(self)
    }
}

impl<'a, C: AsContext> From<&'a C> for StoreContext<'a, C::Data> {
    fn from(store: &'a C) -> Self {
        C::as_context(store)
    }
}

impl<'a, C: AsContext> From<&'a mut C> for StoreContext<'a, C::Data> {
    fn from(store: &'a mut C) -> Self {
        C::as_context(store)
    }
}

impl<'a, C: AsContextMut> From<&'a mut C> for StoreContextMut<'a, C::Data> {
    fn from(store: &'a mut C) -> Self {
        C::as_context_mut(store)
    }
}

impl<'a, T> From<StoreContextMut<'a, T>> for StoreContext<'a, T> {
    fn from(store: StoreContextMut<'a, T>) -> Self {
        Self(store.0)
    }
}
