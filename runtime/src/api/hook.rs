//! Call hooks, with which a host watches or times the passages between its own code and Wasm.

use crate::{CallHook, Result, Store, StoreContextMut};

/// A [call hook](Store::call_hook_async) that may wait for a future.
#[cfg(feature = "async")]
#[async_trait::async_trait]
pub trait CallHookHandler<T>: Send {
    /// Is told of each passage. An error ends the guest.
    async fn handle_call_event(&self, t: StoreContextMut<'_, T>, ch: CallHook) -> Result<()>;
}

impl<T> Store<T> {
    /// Has `hook` run before and after each call from the host, each host function and the epoch callback. An error
    /// ends the guest. The hook is not told of the calls that it makes itself, nor of a yield for fuel.
    ///
    /// ```
    /// # use wager::*;
    /// let mut store = Store::new(&Engine::default(), 0);
    /// store.call_hook(|mut store, passage| {
    ///     *store.data_mut() += u32::from(passage == CallHook::CallingHost);
    ///     Ok(())
    /// });
    /// Func::wrap(&mut store, || {}).call(&mut store, &[], &mut [])?;
    /// assert_eq!(*store.data(), 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn call_hook(
        &mut self,
        hook: impl FnMut(StoreContextMut<'_, T>, CallHook) -> Result<()> + Send + Sync + 'static,
    ) {
        crate::AsContextMut::as_context_mut(self).0.set_hook(hook);
    }

    /// Like [`call_hook`](Self::call_hook), for one that gives a future. The store then takes only async calls.
    #[cfg(feature = "async")]
    pub fn call_hook_async(&mut self, hook: impl CallHookHandler<T> + Sync + 'static) {
        use super::store::{vm_of, vm_of_mut};
        use crate::exec::{StoreKey, block_for_guest};

        vm_of_mut(self).requires_async = true;
        self.call_hook(move |store, passage| {
            block_for_guest(StoreKey::of(vm_of(&store)), "an async call hook", hook.handle_call_event(store, passage))?
        });
    }
}
