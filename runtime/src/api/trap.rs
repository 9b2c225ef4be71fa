//! How the end of a guest becomes an error.

use crate::vm::{self, Unwind};
use crate::{Error, ThrownException, WasmBacktrace, WasmCoreDump, exec};
use std::fmt;
use wager_compiler::abi::TrapCode;

macro_rules! traps {
    (
        core { $($(#[$doc:meta])* $name:ident = $message:literal,)* }
        components { $($(#[$other_doc:meta])* $other:ident = $other_message:literal,)* }
    ) => {
        /// Why Wasm code was stopped. Errors from calls downcast to it.
        ///
        /// ```
        /// # use wager::*;
        /// # let mut store = Store::<()>::default();
        /// let module = Module::new(store.engine(), "(module (func $f unreachable) (start $f))")?;
        /// let error = Instance::new(&mut store, &module, &[]).unwrap_err();
        /// assert_eq!(error.downcast_ref(), Some(&Trap::UnreachableCodeReached));
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Trap { $($(#[$doc])* $name,)* $($(#[$other_doc])* $other,)* }

        impl Trap {
            pub(crate) fn from_code(code: TrapCode) -> Self {
                match code { $(TrapCode::$name => Self::$name,)* }
            }

            fn message(self) -> &'static str {
                match self { $(Self::$name => $message,)* $(Self::$other => $other_message,)* }
            }
        }
    };
}

traps! {
    core {
        /// Calls nested deeper than [the stack](crate::Config::max_wasm_stack) allows.
        StackOverflow = "call stack exhausted",
        /// An access lay outside a memory or a data segment.
        MemoryOutOfBounds = "out of bounds memory access",
        /// An atomic access was not aligned to its size.
        HeapMisaligned = "unaligned atomic",
        /// An access lay outside a table or an element segment.
        TableOutOfBounds = "undefined element: out of bounds table access",
        /// An indirect call found a null element.
        IndirectCallToNull = "uninitialized element",
        /// An indirect call found a function of another type.
        BadSignature = "indirect call type mismatch",
        /// The result of a division or a conversion does not fit its type.
        IntegerOverflow = "integer overflow",
        /// An integer was divided by zero.
        IntegerDivisionByZero = "integer divide by zero",
        /// A NaN was converted to an integer.
        BadConversionToInteger = "invalid conversion to integer",
        /// The code ran `unreachable`.
        UnreachableCodeReached = "wasm `unreachable` instruction executed",
        /// The store's timeout or epoch deadline passed.
        Interrupt = "interrupt",
        /// The store's fuel ran out.
        OutOfFuel = "all fuel consumed by WebAssembly",
        /// The code waited on a memory that is not shared.
        AtomicWaitNonSharedMemory = "atomic wait on non-shared memory",
        /// A null reference was used.
        NullReference = "null reference",
        /// An access lay outside an array.
        ArrayOutOfBounds = "out of bounds array access",
        /// An object does not fit in the GC heap.
        AllocationTooLarge = "allocation size too large",
        /// A reference does not have the type that it was cast to.
        CastFailure = "cast failure",
    }
    components {
        /// An instance of a component was called during one of its own calls, or after one had failed.
        CannotEnterComponent = "cannot enter component instance",
        /// A `realloc` or a post-return function called out of its instance.
        CannotLeaveComponent = "cannot leave component instance",
        /// A number that is no Unicode scalar value was passed as a `char`.
        InvalidChar = "invalid `char` bit pattern",
        /// A variant does not have the case that was passed.
        InvalidDiscriminant = "invalid variant discriminant",
        /// A string lay outside its memory.
        StringOutOfBounds = "string content out-of-bounds",
        /// A list lay outside its memory, or was longer than the canonical ABI allows.
        ListOutOfBounds = "list content out-of-bounds",
        /// A pointer to a component's value was not aligned for its type.
        UnalignedPointer = "unaligned pointer",
        /// An exception was thrown out of a component.
        UncaughtException = "uncaught exception propagated out of component",
        /// A task ended without a result.
        NoAsyncResult = "async-lifted export failed to produce a result",
        /// A call is waiting, and no task or future is left that could end the wait.
        AsyncDeadlock = "deadlock detected: event loop cannot make further progress",
        /// A function whose type is not `async` tried to wait.
        CannotBlockSyncTask = "cannot block a synchronous task before returning",
        /// A task called `task.cancel` before it was told to.
        TaskCancelNotCancelled = "`task.cancel` called by task which has not been cancelled",
        /// A task tried to end its call again.
        TaskCancelOrReturnTwice = "`task.return` or `task.cancel` called more than once for current task",
        /// A subtask was cancelled again, or after its end had been reported.
        SubtaskCancelAfterTerminal = "`subtask.cancel` called after terminal status delivered",
        /// A `task.return` does not suit the function that is running.
        TaskReturnInvalid = "invalid `task.return` signature and/or options for current task",
        /// A waitable set was dropped while a task waited on it.
        WaitableSetDropHasWaiters = "cannot drop waitable set with waiters",
        /// A subtask was dropped before its end had been reported.
        SubtaskDropNotResolved = "cannot drop a subtask which has not yet resolved",
        /// A new thread's function is not `(i32) -> ()`.
        ThreadNewIndirectInvalidType = "start function does not match expected type",
        /// A new thread's function is null.
        ThreadNewIndirectUninitialized = "the start function index points to an uninitialized function",
        /// The count of back-pressure fell below zero, or reached 65,536.
        BackpressureOverflow = "backpressure counter overflow",
        /// A callback returned a code that has no meaning.
        UnsupportedCallbackCode = "unsupported callback code",
        /// A thread was resumed that is running or waiting.
        CannotResumeThread = "cannot resume thread which is not suspended",
        /// A stream or a future was read or written while the last such operation was under way.
        ConcurrentFutureStreamOp = "cannot have concurrent operations active on a future/stream",
        /// One read or write was for 2^28 items or more.
        StreamOpTooBig = "stream read/write count too large",
        /// Something was waited for both by itself and through a set.
        WaitableSyncAndAsync = "waitable cannot be used synchronously while added to a waitable set",
    }
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wasm trap: {}", self.message())
    }
}

impl std::error::Error for Trap {}

/// The error for something that failed outside Wasm code. A panic carries on.
#[cold]
pub(crate) fn into_error(store: &mut vm::Store, unwind: Unwind) -> Error {
    match unwind {
        Unwind::Trap(code) => Trap::from_code(code).into(),
        Unwind::Exception => {
            store.catch_exception();
            ThrownException.into()
        }
        Unwind::Host(error) => error,
        Unwind::Panic(panic) => std::panic::resume_unwind(panic),
    }
}

/// The error for a call that has just failed, with what the engine is set to record of its frames.
#[cold]
#[inline(never)]
#[expect(clippy::boxed_local, reason = "unpacking it here keeps the caller small")]
pub(super) fn call_error(store: &mut vm::Store, failure: Box<exec::Failure>) -> Error {
    let exec::Failure { unwind, mut frames } = *failure;
    let is_exception = matches!(unwind, Unwind::Exception);
    if is_exception {
        // So far it has only the frames that it has left.
        frames.extend(exec::capture_backtrace(store));
        frames.truncate(exec::MAX_FRAMES);
    }
    let mut error = into_error(store, unwind);
    let config = store.engine.config();
    // An error that comes up through nested calls keeps what the innermost one recorded.
    if frames.is_empty() || error.is::<WasmBacktrace>() || error.is::<WasmCoreDump>() {
        return error;
    }
    if config.coredump_on_trap && !is_exception {
        error = error.context(WasmCoreDump::new(store, &frames));
    }
    if config.backtrace_frames > 0 {
        error = error.context(WasmBacktrace::new(store, &frames).innermost(config.backtrace_frames));
    }
    error
}
