//! Validation that goes on while the module is in use.
//!
//! A body is checked before anything reads it, so no invalid code is ever translated. Until the verdict on all of them,
//! it is for the host to hold back what the module does.

use super::lock;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use wager_compiler::module::{DecodeError, FuncIndex, ModuleInfo, Validation};

/// Is told why the module is invalid.
pub(crate) type OnInvalid = Box<dyn FnOnce(DecodeError) + Send>;

/// Each method is given the module's bytes and declarations.
pub(crate) struct LateValidation {
    bodies: Validation,
    /// Shared by the threads that are at work on batches.
    working: RwLock<()>,
    verdict: OnceLock<Result<(), DecodeError>>,
    on_invalid: Mutex<Option<OnInvalid>>,
}

impl LateValidation {
    pub fn new(bodies: Validation, on_invalid: OnInvalid) -> Self {
        Self { bodies, working: RwLock::default(), verdict: OnceLock::new(), on_invalid: Mutex::new(Some(on_invalid)) }
    }

    pub fn has_passed(&self) -> bool {
        self.verdict.get().is_some_and(Result::is_ok)
    }

    /// The error is the module's first, which may be in another function.
    pub fn check(&self, bytes: &[u8], info: &ModuleInfo, func: FuncIndex) -> Result<(), DecodeError> {
        if self.has_passed() || self.bodies.clear(bytes, info, func) { Ok(()) } else { self.finish(bytes, info) }
    }

    /// Helps with what is left, and waits for the other threads that do.
    pub fn finish(&self, bytes: &[u8], info: &ModuleInfo) -> Result<(), DecodeError> {
        if self.verdict.get().is_none() {
            let _working = self.working.read().unwrap_or_else(PoisonError::into_inner);
            self.bodies.take_batches(bytes, info);
        }
        let conclude = || {
            drop(self.working.write().unwrap_or_else(PoisonError::into_inner));
            let tell = |error: &DecodeError| lock(&self.on_invalid).take().into_iter().for_each(|it| it(error.clone()));
            self.bodies.conclude(info).inspect_err(tell)
        };
        self.verdict.get_or_init(conclude).clone()
    }
}

impl fmt::Debug for LateValidation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LateValidation").field("verdict", &self.verdict).finish_non_exhaustive()
    }
}
