//! The public functions that take the host's word for something: for serialized machine code, or for bare bits.

use crate::api::{call_slots, caller, cannot_load, read_slots, slots_for, vm_of_mut, write_slots};
use crate::error::Context as _;
use crate::tiering::cache::Serialized;
use crate::vm::{self, Context, HostFunc};
use crate::{AsContext, AsContextMut, Caller, Engine, Func, FuncType, Linker, Module, Result, TypedFunc, ValRaw};
use crate::{WasmParams, WasmResults, ensure, exec};
use smallvec::{SmallVec, smallvec};
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr::NonNull;

/// The ways to open something serialized, for a type that has `open`.
macro_rules! deserializers {
    () => {
        /// Opens what [`Self::serialize`] made, or an engine has precompiled.
        ///
        /// # Errors
        /// If the bytes are something else or of a later format, the module in them is damaged, or it needs a proposal
        /// that the engine has switched off. Code that is damaged, or does not suit the engine, is only left unused.
        ///
        /// # Safety
        /// The bytes must come from one of those two. They hold machine code, and their checksums find accidents, not
        /// forgeries.
        pub unsafe fn deserialize(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
            Self::open(engine, Serialized::Bytes(bytes.as_ref()))
        }

        /// Like [`Self::deserialize`]. The memory is copied, and is not needed afterwards.
        ///
        /// # Safety
        /// As for [`Self::deserialize`]. The memory must also be readable, and not change during the call.
        pub unsafe fn deserialize_raw(engine: &Engine, memory: NonNull<[u8]>) -> Result<Self> {
            // SAFETY: the memory is readable and unchanged until this returns, and the borrow ends by then.
            Self::open(engine, Serialized::Bytes(unsafe { memory.as_ref() }))
        }

        /// Like [`Self::deserialize`], from a file. It stays open, and each function's code is read at its first call.
        /// If the file has been overwritten by then, the function starts cold.
        ///
        /// # Safety
        /// As for [`Self::deserialize`], for all that the file holds while the module lives. So no guest may be able to
        /// write to it.
        pub unsafe fn deserialize_file(engine: &Engine, path: impl AsRef<Path>) -> Result<Self> {
            let path = path.as_ref();
            let open = || Self::open(engine, Serialized::File(File::open(path)?));
            open().with_context(|| cannot_load(path))
        }

        /// Like [`Self::deserialize_file`], from the start of a file that is open.
        ///
        /// # Safety
        /// As for [`Self::deserialize_file`].
        pub unsafe fn deserialize_open_file(engine: &Engine, file: File) -> Result<Self> {
            Self::open(engine, Serialized::File(file))
        }
    };
}

impl Module {
    deserializers!();
}

#[cfg(feature = "component-model")]
impl crate::component::Component {
    deserializers!();
}

/// A host function that takes and gives bare bits.
///
/// # Safety
/// As for [`Func::new_unchecked`].
unsafe fn unchecked_host_func<T: 'static>(
    engine: &Engine,
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &mut [MaybeUninit<ValRaw>]) -> Result<()> + Send + Sync + 'static,
) -> Result<HostFunc> {
    engine.ensure_same(ty.engine(), "function type")?;
    let def = ty.registered().clone();
    let body = move |store: &mut vm::Store, context: Option<Context>, mut slots: &mut [u64]| {
        let count = def.params().len().max(def.results().len());
        let mut values: SmallVec<[_; 8]> = smallvec![MaybeUninit::new(ValRaw::null()); count];
        let mut arguments = &*slots;
        for (value, &ty) in values.iter_mut().zip(def.params()) {
            value.write(ValRaw::expose(store, ty.kind(), read_slots(&mut arguments, ty)));
        }
        // SAFETY: a body is called only in stores with the data that `HostFunc::new` is told of below.
        func(unsafe { caller(store, context) }, &mut values)?;
        for (value, &ty) in values.iter().zip(def.results()) {
            // SAFETY: `func` has succeeded, and so has written each result.
            write_slots(&mut slots, ty, unsafe { value.assume_init() }.bits(ty.kind()));
        }
        Ok(())
    };
    // SAFETY: the stub serves any body, and the results of `func` are of its type and its store.
    Ok(unsafe { HostFunc::new::<T>(ty.registered().clone(), body, exec::general_host_stub()) })
}

impl Func {
    /// Like [`new`](Self::new), for a closure that finds its arguments as bare bits, and leaves its results in their
    /// place. A GC reference among them is good until the next collection.
    ///
    /// # Safety
    /// If `func` succeeds, it has written a value of the right type and of this store for each result.
    pub unsafe fn new_unchecked<T: 'static>(
        mut store: impl AsContextMut<Data = T>,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &mut [MaybeUninit<ValRaw>]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let store = vm_of_mut(&mut store);
        // SAFETY: it has the same conditions.
        let func = unsafe { unchecked_host_func(&store.engine, ty, func) };
        func.and_then(|func| Self::add(store, func.into())).expect("cannot make a host function")
    }

    /// Like [`call`](Self::call), with bare bits. The results replace the arguments.
    ///
    /// # Safety
    /// The slice can be read and written, and starts with a current value of this store for each parameter, of its type.
    pub unsafe fn call_unchecked(&self, mut store: impl AsContextMut, params_and_returns: *mut [ValRaw]) -> Result<()> {
        let store = vm_of_mut(&mut store);
        let def = store.type_def(store.get(self.0).type_id);
        let needed = def.params().len().max(def.results().len());
        ensure!(params_and_returns.len() >= needed, "the call needs room for {needed} values");
        let values = params_and_returns.cast::<ValRaw>();
        let mut slots = slots_for(def);
        // SAFETY: the slice is long enough and holds the arguments. `get` has checked that the function is the store's.
        unsafe {
            let mut arguments = &mut *slots;
            for (index, &ty) in def.params().iter().enumerate() {
                write_slots(&mut arguments, ty, values.add(index).read().bits(ty.kind()));
            }
            call_slots(store, *self, &mut slots)?;
            let mut results = &*slots;
            for (index, &ty) in def.results().iter().enumerate() {
                values.add(index).write(ValRaw::expose(store, ty.kind(), read_slots(&mut results, ty)));
            }
        }
        Ok(())
    }
}

impl<T: 'static> Linker<T> {
    /// Defines a host function, as [`Func::new_unchecked`] makes one.
    ///
    /// # Safety
    /// As for that function.
    pub unsafe fn func_new_unchecked(
        &mut self,
        module: &str,
        name: &str,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &mut [MaybeUninit<ValRaw>]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<&mut Self> {
        // SAFETY: it has the same conditions.
        self.insert_host(module, name, unsafe { unchecked_host_func(self.engine(), ty, func)? })
    }
}

impl<Params: WasmParams, Results: WasmResults> TypedFunc<Params, Results> {
    /// Like [`Func::typed`], with a panic in place of the error.
    ///
    /// # Safety
    /// The function has this type. Wager checks that in any case.
    pub unsafe fn new_unchecked(store: impl AsContext, func: Func) -> Self {
        func.typed(store).expect("the function has another type")
    }
}
