//! Wasmtime's settings that promise what Wager does not do. To ignore one would break that promise in silence.
//!
//! Setters cannot fail and a later call may undo an earlier one, so it is the making of an engine that fails.

use super::{Config, Enabled, ProfilingStrategy};
use anyhow::{Result, bail};
use std::path::Path;

macro_rules! refusals {
    ($($name:ident($value:literal): $why:literal;)*) => {
        /// Settings of which Wager has only the default.
        impl Config {$(
            #[doc = concat!("`", $value, "` makes [`Engine::new`](crate::Engine::new) fail: ", $why, ".")]
            pub fn $name(&mut self, enable: bool) -> &mut Self {
                self.refuse_if(enable == $value, concat!(stringify!($name), "(", $value, ")"), $why)
            }
        )*}
    };
}

refusals! {
    signals_based_traps(false): "the native back end needs a signal handler, if only to find the end of the stack";
    async_stack_zeroing(true): "stacks are used again without being wiped, since no guest can read one";
    guest_debug(true): "there is no debugger for guests";
    wmemcheck(true): "there is no checker for a guest's allocations";
}

impl Config {
    /// Makes [`Engine::new`](crate::Engine::new) fail: it is [`dump`](Self::dump) that shows Cranelift's IR.
    pub fn emit_clif(&mut self, _path: &Path) -> &mut Self {
        self.refuse_if(true, "emit_clif", "`Config::dump` writes Cranelift's IR to stderr")
    }

    fn refuse_if(&mut self, is_asked: bool, setting: &'static str, reason: &'static str) -> &mut Self {
        if is_asked {
            self.refusals.insert(setting, reason);
        } else {
            self.refusals.remove(setting);
        }
        self
    }

    /// Fails with the name of a setting that Wager cannot honour.
    pub(crate) fn ensure_supported(&self) -> Result<()> {
        if let Some((setting, reason)) = self.refusals.first_key_value() {
            bail!("`Config::{setting}` is not supported: {reason}");
        }
        if !matches!(self.profiler, ProfilingStrategy::None | ProfilingStrategy::PerfMap) {
            bail!("`Config::profiler` does not support `{:?}`; there is `PerfMap`", self.profiler);
        }
        if let Some(pool) = &self.pool {
            for (setting, value) in
                [("memory_protection_keys", pool.memory_protection_keys), ("pagemap_scan", pool.pagemap_scan)]
            {
                if value == Enabled::Yes {
                    bail!("`PoolingAllocationConfig::{setting}(Enabled::Yes)` is not supported; `Auto` goes without");
                }
            }
        }
        self.ensure_known_flags()?;
        self.ensure_supported_proposals()
    }
}
