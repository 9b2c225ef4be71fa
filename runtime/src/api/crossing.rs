//! Where control passes between the embedder's code and the runtime, which knows none of the embedder's types.
//!
//! On the way in, a call's arguments are checked against the function's type and become raw slots. On the way out, a
//! host function, a limiter or an epoch callback gets the store back together with its data. That rests on the layout of
//! [`StoreInner`], and on each of them being called only by a store with the type of data that it was made for.

use super::host::WasmRet;
use super::marshal::{Values, read_slots};
use super::trap;
use crate::vm::{self, Context, FindLimiter, Handle, HostFunc, HostFuncs, TypedBits, ValType};
use crate::{CallHook, bail, ensure, exec};
use crate::{Caller, Engine, Func, FuncType, ResourceLimiter, Result, StoreContextMut, UpdateDeadline, Val};
use smallvec::{SmallVec, smallvec};
use std::marker::PhantomData;
#[cfg(feature = "async")]
use std::mem::MaybeUninit;
#[cfg(feature = "component-model")]
use wager_compiler::module::Kind;
use wager_compiler::module::Signature;

/// Starts with the part that Wasm code knows, so that its address leads back to the whole. It stays in its box.
#[repr(C)]
pub(crate) struct StoreInner<T> {
    pub vm: vm::Store,
    pub data: T,
}

impl<T: 'static> StoreInner<T> {
    pub fn new(engine: &Engine, data: T) -> Box<Self> {
        // SAFETY: the store goes into a box with its data, where `containing` finds that.
        let host_funcs = unsafe { HostFuncs::for_data::<T>() };
        Box::new(Self { vm: vm::Store::new(engine, host_funcs, exec::visit_stack_roots), data })
    }

    /// # Safety
    /// - `store` is part of a `StoreInner<T>`.
    /// - The exclusive borrow of `store` stands for one of the whole: nothing else is using the data.
    #[inline]
    unsafe fn containing(store: &mut vm::Store) -> &mut Self {
        // SAFETY: the store is the first field of this struct, which is `repr(C)`.
        unsafe { &mut *std::ptr::from_mut(store).cast() }
    }

    pub fn set_epoch_callback(
        &mut self,
        mut callback: impl FnMut(StoreContextMut<'_, T>) -> Result<UpdateDeadline> + Send + Sync + 'static,
    ) {
        self.vm.deadlines.set_callback(Some(Box::new(move |store| {
            // SAFETY: only the store that this is set on calls it, while it is lent to Wasm code along with its data.
            callback(StoreContextMut(unsafe { Self::containing(store) }))
        })));
    }

    pub fn set_hook(
        &mut self,
        mut hook: impl FnMut(StoreContextMut<'_, T>, CallHook) -> Result<()> + Send + Sync + 'static,
    ) {
        // SAFETY: that stub serves every host function. The faster ones do not look for a hook.
        unsafe { HostFuncs::route_through(&mut self.vm, exec::general_host_stub()) };
        self.vm.hook = Some(Box::new(move |store, passage| {
            // SAFETY: only the store that this is set on calls it, in a call that borrows it along with its data.
            hook(StoreContextMut(unsafe { Self::containing(store) }), passage)
        }));
    }

    pub fn set_limiter(&mut self, find: impl (FnMut(&mut T) -> &mut dyn ResourceLimiter) + Send + Sync + 'static) {
        self.vm.set_limiter(Box::new(BlockingLimiter { data: OwnData(&raw mut self.data), find }));
    }

    #[cfg(feature = "async")]
    pub fn set_async_limiter(
        &mut self,
        find: impl (FnMut(&mut T) -> &mut dyn crate::ResourceLimiterAsync) + Send + Sync + 'static,
    ) {
        let store = exec::StoreKey::of(&self.vm);
        let room = MaybeUninit::uninit().into();
        self.vm.requires_async = true;
        self.vm.set_limiter(Box::new(AsyncLimiter { data: OwnData(&raw mut self.data), store, find, room }));
    }
}

/// The whole of a store, for the tasks of components. They are run only through a borrow of the whole.
///
/// # Panics
/// If its data is of another type.
#[cfg(feature = "component-model")]
pub(crate) fn with_data<T: 'static>(store: &mut vm::Store) -> StoreContextMut<'_, T> {
    assert!(store.has_data::<T>(), "the store has another type of data");
    // SAFETY: only `StoreInner::new` makes a store for a type of data. Components take no borrow of one part alone.
    StoreContextMut(unsafe { StoreInner::containing(store) })
}

/// The data of the store that owns this.
struct OwnData<T>(*mut T);

// SAFETY: it goes only where its store goes, and that is `Send` only if the data is.
unsafe impl<T> Send for OwnData<T> {}
// SAFETY: a shared reference to it gives nothing.
unsafe impl<T> Sync for OwnData<T> {}

impl<T> OwnData<T> {
    fn get(&mut self) -> &mut T {
        // SAFETY: the data stays in its box for as long as the store can ask a limiter. `&mut self` comes from an
        // exclusive borrow of the store, and nothing that may ask a limiter borrows the data beside that.
        unsafe { &mut *self.0 }
    }
}

struct BlockingLimiter<T, F> {
    data: OwnData<T>,
    find: F,
}

impl<T, F: (FnMut(&mut T) -> &mut dyn ResourceLimiter) + Send + Sync> FindLimiter for BlockingLimiter<T, F> {
    fn find(&mut self) -> &mut dyn ResourceLimiter {
        (self.find)(self.data.get())
    }
}

#[cfg(feature = "async")]
struct AsyncLimiter<T, F> {
    data: OwnData<T>,
    store: exec::StoreKey,
    find: F,
    /// Holds the blocking stand-in while that is lent out. It is uninitialized as far as the language knows, since the
    /// borrow in it is stale between uses. The mutex is never locked, and only makes it `Sync`.
    room: std::sync::Mutex<MaybeUninit<super::async_limiter::Waiting<'static>>>,
}

#[cfg(feature = "async")]
impl<T, F> FindLimiter for AsyncLimiter<T, F>
where
    F: (FnMut(&mut T) -> &mut dyn crate::ResourceLimiterAsync) + Send + Sync,
{
    fn find(&mut self) -> &mut dyn ResourceLimiter {
        use super::async_limiter::Waiting;

        let waiting = Waiting(self.store, (self.find)(self.data.get()));
        // SAFETY: this only forgets the lifetime. The value is reached only through the result, which borrows `self`
        // as the limiter does.
        let waiting = unsafe { std::mem::transmute::<Waiting<'_>, Waiting<'static>>(waiting) };
        self.room.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner).write(waiting)
    }
}

/// # Safety
/// `store` is part of a `StoreInner<T>` that has been lent to Wasm code as a whole.
#[inline]
pub(crate) unsafe fn caller<T>(store: &mut vm::Store, context: Option<Context>) -> Caller<'_, T> {
    let instance = context.and_then(Context::instance).map(vm::Instance::handle);
    // SAFETY: the store has this type of data, and the code that it is lent to waits for the host function.
    Caller::new(unsafe { StoreInner::containing(store) }, instance)
}

/// A host function whose type is that of a closure.
pub(super) fn typed_host_func<T: 'static, P: Values, R: WasmRet>(
    engine: &Engine,
    func: impl Fn(Caller<'_, T>, P) -> R + Send + Sync + 'static,
) -> Result<HostFunc> {
    let ty = FuncType::from_values(engine, P::TYPES, R::Values::TYPES)?;
    let body = move |store: &mut vm::Store, context: Option<Context>, slots: &mut [u64]| {
        // SAFETY: a body is called with arguments of its function's type, which was made of `P::TYPES`.
        let params = unsafe { P::read(store, slots) };
        // SAFETY: a body is called only in stores with the data that `HostFunc::new` is told of below.
        let caller = unsafe { caller(store, context) };
        func(caller, params).into_result()?.write(store, slots)
    };
    let code = exec::host_stub(&body, ty.registered().signature.plain.is_some());
    // SAFETY: the stub was chosen for this body and signature. `write` checks the store of each result, and the
    // function's type was made of their types.
    Ok(unsafe { HostFunc::new::<T>(ty.registered().clone(), body, code) })
}

/// A host function whose results are checked at each call.
pub(super) fn untyped_host_func<T: 'static>(
    engine: &Engine,
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
) -> Result<HostFunc> {
    engine.ensure_same(ty.engine(), "function type")?;
    let def = ty.registered().clone();
    let body = move |store: &mut vm::Store, context: Option<Context>, slots: &mut [u64]| {
        // SAFETY: a body is called with arguments of its function's type, which is `def`.
        let mut values: SmallVec<[Val; 8]> = unsafe { Val::read_all(store, def.params(), slots) }.collect();
        // A result that the function does not set fails the check below, unless this is a value of its type.
        values.resize(values.len() + def.results().len(), Val::null_func_ref());
        let (params, results) = values.split_at_mut(def.params().len());
        // SAFETY: a body is called only in stores with the data that `HostFunc::new` is told of below.
        func(unsafe { caller(store, context) }, params, results)?;
        Val::write_all(store, "result", results, def.results(), slots)
    };
    // SAFETY: the stub serves any body, and `write_all` checks each result.
    Ok(unsafe { HostFunc::new::<T>(ty.registered().clone(), body, exec::general_host_stub()) })
}

/// Refuses a blocking call in a store that may have to wait for a future.
#[inline(always)]
pub(crate) fn ensure_can_finish(store: &vm::Store) -> Result<()> {
    ensure!(
        !store.requires_async || exec::is_called_from_future(store),
        "this store has an async host function, limiter or yield, so it requires that `*_async` functions are used"
    );
    Ok(())
}

/// What a call is made with, beside its arguments.
#[derive(Clone, Copy)]
struct Callee<'a> {
    func: Func,
    signature: &'a Signature,
    /// The instance that a host function is to take for its caller.
    caller: Option<Context>,
}

impl Callee<'_> {
    /// # Safety
    /// - The function and the caller are the store's, and the signature is the function's.
    /// - `slots` hold its arguments, have room for its results, and number at least eight.
    #[inline(always)]
    unsafe fn call(self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        ensure_can_finish(store)?;
        // SAFETY: both have the same conditions.
        unsafe { if store.hook.is_some() { self.call_between_hooks(store, slots) } else { self.enter(store, slots) } }
    }

    /// # Safety
    /// As for [`Self::call`].
    #[inline(always)]
    unsafe fn enter(self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        // SAFETY: `exec::call` has the same conditions, and needs no more than eight slots.
        let outcome = unsafe { exec::call(store, self.func.0.pointer(), self.signature, self.caller, slots) };
        outcome.map_err(|failure| trap::call_error(store, failure))
    }

    /// # Safety
    /// As for [`Self::call`].
    #[cold]
    #[inline(never)]
    unsafe fn call_between_hooks(self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        exec::as_guest(store, |store| store.run_hook(CallHook::CallingWasm, &self.signature.params, slots))?;
        // SAFETY: the hook has left the arguments in the slots, and the rest is as it was.
        let outcome = unsafe { self.enter(store, slots) };
        let results = if outcome.is_ok() { &*self.signature.results } else { &[] };
        exec::as_guest(store, |store| store.run_hook(CallHook::ReturningFromWasm, results, slots))?;
        outcome
    }
}

/// # Safety
/// As for [`Callee::call`].
pub(crate) unsafe fn call_slots(store: &mut vm::Store, func: Func, slots: &mut [u64]) -> Result<()> {
    // SAFETY: the function is the store's, and the rest has the same conditions.
    unsafe { Callee { func, signature: exec::signature(func.0.pointer()), caller: None }.call(store, slots) }
}

/// Two slots for each value of a call, and at least eight.
pub(crate) fn slots_for(def: &vm::TypeDef) -> SmallVec<[u64; 16]> {
    smallvec![0; 2 * def.params().len().max(def.results().len()).max(4)]
}

/// A call whose arguments are checked as it is made. A start function has its instance as its `caller`.
pub(super) fn call_untyped(
    store: &mut vm::Store,
    func: Func,
    caller: Option<Handle<vm::Instance>>,
    params: &[Val],
    results: &mut [Val],
) -> Result<()> {
    let def = store.type_def(store.get(func.0).type_id);
    ensure!(results.len() == def.results().len(), "expected {} results, got {}", def.results().len(), results.len());
    let mut slots = slots_for(def);
    Val::write_all(store, "argument", params, def.params(), &mut slots)?;
    let caller = caller.map(|instance| store.get(instance).context());
    // SAFETY: `get` has checked that the function and the caller are the store's, and `write_all` the arguments.
    unsafe { Callee { func, signature: exec::signature(func.0.pointer()), caller }.call(store, &mut slots)? };
    // SAFETY: the call has returned, and so has left results of its type.
    let values = unsafe { Val::read_all(store, def.results(), &slots) };
    results.iter_mut().zip(values).for_each(|(result, value)| *result = value);
    Ok(())
}

/// A function whose type has been compared with Rust's.
pub(super) struct CheckedFunc<Params, Results> {
    func: Func,
    /// Whether the function takes narrower references than `Params` can promise.
    checks_references: bool,
    /// Looking it up would take as long as the call.
    signature: Handle<Signature>,
    types: PhantomData<fn(Params) -> Results>,
}

impl<Params, Results> CheckedFunc<Params, Results> {
    pub fn func(&self) -> &Func {
        &self.func
    }
}

impl<Params, Results> Clone for CheckedFunc<Params, Results> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<Params: Values, Results: Values> CheckedFunc<Params, Results> {
    pub fn new(store: &vm::Store, func: Func) -> Result<Self> {
        let def = store.type_def(store.get(func.0).type_id);
        let all = |a: &[ValType], b: &[ValType], agree: &dyn Fn(ValType, ValType) -> bool| {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| agree(a, b))
        };
        let is_subtype = |sub: ValType, sup| sub.matches(sup, store.engine.types());
        let could_match = |given, taken| match (given, taken) {
            (ValType::Ref(given), ValType::Ref(taken)) => given.heap.top() == taken.heap.top(),
            _ => given == taken,
        };
        if !all(Params::TYPES, def.params(), &could_match) || !all(def.results(), Results::TYPES, &is_subtype) {
            let expected = FuncType::from_values(&store.engine, Params::TYPES, Results::TYPES)?;
            bail!("type mismatch: expected {expected}, found {}", FuncType::from_id(&store.engine, def.id));
        }
        // SAFETY: the function is the store's, which keeps its module or its host function, and so its signature.
        let signature = unsafe { Handle::new(store.id, exec::signature(func.0.pointer())) };
        let checks_references = !all(Params::TYPES, def.params(), &is_subtype);
        Ok(Self { func, checks_references, signature, types: PhantomData })
    }

    #[inline(always)]
    pub fn call(&self, store: &mut vm::Store, params: Params) -> Result<Results> {
        // Each value takes at most two slots.
        if const { Params::TYPES.len() <= 4 && Results::TYPES.len() <= 4 } {
            self.call_with::<{ 2 * 4 }>(store, params)
        } else {
            self.call_with::<{ 2 * 17 }>(store, params)
        }
    }

    #[inline(always)]
    fn call_with<const SLOTS: usize>(&self, store: &mut vm::Store, params: Params) -> Result<Results> {
        assert!(const { SLOTS >= 8 && SLOTS >= 2 * Results::TYPES.len() });
        let slots = &mut [0; SLOTS];
        store.assert_owns(self.func.0.store());
        params.write(store, slots)?;
        if self.checks_references {
            // SAFETY: `write` has just put values of these types there.
            unsafe { check_references(store, self.func, Params::TYPES, slots)? };
        }
        // SAFETY: the function is the store's, which keeps the signature. `new` and the check above have compared the
        // arguments with its type, and the number of slots is asserted.
        unsafe { Callee { func: self.func, signature: &*self.signature.pointer(), caller: None }.call(store, slots)? };
        // SAFETY: the call has left its results, whose types `new` has found to be subtypes of these.
        Ok(unsafe { Results::read(store, slots) })
    }
}

/// Room for the arguments or the results of a [`NumericFunc`].
#[cfg(feature = "component-model")]
pub(crate) type NumericSlots = [u64; 17];

/// A function that takes and gives only integers and floats, for which any bits are a value.
#[cfg(feature = "component-model")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct NumericFunc {
    func: Func,
    signature: Handle<Signature>,
}

#[cfg(feature = "component-model")]
impl NumericFunc {
    pub fn new(store: &vm::Store, func: Func) -> Result<Self> {
        store.assert_owns(func.0.store());
        // SAFETY: the function is the store's, which keeps its module or its host function, and so its signature.
        let signature = unsafe { Handle::new(store.id, exec::signature(func.0.pointer())) };
        ensure!(is_numeric(store.get(signature)), "the function takes or gives something other than a few numbers");
        Ok(Self { func, signature })
    }

    /// The results replace the arguments.
    #[inline]
    pub fn call(self, store: &mut vm::Store, slots: &mut NumericSlots) -> Result<()> {
        clear_upper_halves(&store.get(self.signature).params, slots);
        // SAFETY: `get` has checked the store, which keeps the signature. `new` has checked that the slots suffice, and
        // that whatever they now hold are arguments.
        unsafe { Callee { func: self.func, signature: &*self.signature.pointer(), caller: None }.call(store, slots) }
    }
}

#[cfg(feature = "component-model")]
fn is_numeric(signature: &Signature) -> bool {
    let is_number = |kind: &Kind| matches!(kind, Kind::I32 | Kind::I64 | Kind::F32 | Kind::F64);
    let most = NumericSlots::default().len();
    [&signature.params, &signature.results].iter().all(|kinds| kinds.len() <= most && kinds.iter().all(is_number))
}

/// Code takes a 32-bit value to fill its slot with zeros, and would use any other bits in an address.
#[cfg(feature = "component-model")]
#[inline]
fn clear_upper_halves(kinds: &[Kind], slots: &mut [u64]) {
    for (kind, slot) in kinds.iter().zip(slots) {
        *slot &= if kind.bytes() == 4 { u32::MAX.into() } else { u64::MAX };
    }
}

/// A host function on the bits of its numbers, whose results replace its arguments. The upper half of the slot of a
/// 32-bit argument may hold anything.
///
/// # Panics
/// If the type is not that of a [`NumericFunc`].
#[cfg(feature = "component-model")]
pub(crate) fn numeric_host_func<T: 'static>(
    ty: &FuncType,
    is_async: bool,
    func: impl Fn(StoreContextMut<'_, T>, &mut [u64]) -> Result<()> + Send + Sync + 'static,
) -> HostFunc {
    let def = ty.registered();
    assert!(is_numeric(&def.signature));
    let results = SmallVec::<[Kind; 16]>::from_slice(&def.signature.results);
    let body = move |store: &mut vm::Store, _: Option<Context>, slots: &mut [u64]| {
        // SAFETY: a body is called only in stores with the data that `HostFunc::new` is told of below, while they are
        // lent to the code that waits for it.
        func(StoreContextMut(unsafe { StoreInner::containing(store) }), slots)?;
        clear_upper_halves(&results, slots);
        Ok(())
    };
    let code = exec::host_stub(&body, def.signature.plain.is_some());
    // SAFETY: the stub was chosen for this body and signature, and any bits that the body leaves are its results.
    let mut func = unsafe { HostFunc::new::<T>(def.clone(), body, code) };
    func.is_async = is_async;
    func
}

/// Checks arguments against the parameters of `func`.
///
/// # Safety
/// The slots hold values of this store, of the `given` types.
unsafe fn check_references(store: &vm::Store, func: Func, given: &[ValType], mut slots: &[u64]) -> Result<()> {
    let taken = store.type_def(store.get(func.0).type_id).params();
    for (position, (&given, &taken)) in given.iter().zip(taken).enumerate() {
        // SAFETY: the slots hold these types in this order, and each read moves past its own.
        let value = unsafe { TypedBits::new(store, given, read_slots(&mut slots, given)) };
        if value.cast(store, taken).is_none() {
            bail!("type mismatch: argument {position} is not a {}", crate::ValType::from_vm(&store.engine, taken));
        }
    }
    Ok(())
}
