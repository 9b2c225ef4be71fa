//! Wasmtime's settings for its compilers, as far as they have a meaning for Wager's tiers.

use super::{Config, OperatorCost};
use anyhow::{Result, bail, ensure, format_err};
use std::sync::Arc;
use target_lexicon::{Architecture, Triple};

/// Which native profiler is told about compiled code. [`Engine::new`](crate::Engine::new) refuses all but the first two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProfilingStrategy {
    /// None.
    None,
    /// Linux's `perf`, through a [map of names](Config::perf_map).
    PerfMap,
    /// Linux's `perf`, through a dump of the code.
    JitDump,
    /// Intel's VTune.
    VTune,
    /// That of Wasmtime's interpreter.
    Pulley,
}

/// What a [target](Config::target) names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    Host,
    /// Wasmtime's interpreter, for which Wager's stands.
    Pulley,
    Foreign,
}

/// Cranelift's flags that tune or harden code, and change no result. So do those that start with `has_` or `wasmtime_`.
const TUNING_FLAGS: [&str; 11] = [
    "enable_alias_analysis",
    "enable_heap_access_spectre_mitigation",
    "enable_probestack",
    "enable_table_access_spectre_mitigation",
    "opt_level",
    "preserve_frame_pointers",
    "probestack_size_log2",
    "probestack_strategy",
    "regalloc_algorithm",
    "regalloc_checker",
    "unwind_info",
];

impl Config {
    /// Replaces each NaN that arithmetic produces by the canonical one, so that a guest sees the same bits in every
    /// tier, on every processor, and in Wasmtime. It is off by default, and then costs nothing.
    pub fn cranelift_nan_canonicalization(&mut self, enable: bool) -> &mut Self {
        self.settings.code.canonical_nans = enable;
        self
    }

    /// What each operator costs, if the engine [consumes fuel](Self::consume_fuel).
    ///
    /// ```
    /// let cost = wager::OperatorCost { I32DivU: 20, Call: 5, ..Default::default() };
    /// wager::Config::new().consume_fuel(true).operator_cost(cost);
    /// ```
    pub fn operator_cost(&mut self, cost: OperatorCost) -> &mut Self {
        self.settings.operator_cost = (cost != OperatorCost::new()).then(|| Arc::new(cost));
        self
    }

    /// Whether other threads validate and compile, as they do by default. Without them, a guest waits for its compiles.
    pub fn parallel_compilation(&mut self, enable: bool) -> &mut Self {
        self.settings.parallel_compilation = enable;
        self
    }

    /// Without the compiler, the engine makes no machine code and interprets everything, whatever its
    /// [tier](Self::tier). It can still load any module.
    pub fn enable_compiler(&mut self, enable: bool) -> &mut Self {
        self.has_compiler = enable;
        self
    }

    /// The processor that modules are for, as a target triple.
    ///
    /// `pulley64` means the interpreter. An engine for another processor than this one cannot instantiate a module, but
    /// it can precompile one, since what it serializes holds the module itself.
    ///
    /// # Errors
    /// If that is not a target triple.
    pub fn target(&mut self, target: &str) -> Result<&mut Self> {
        let triple = target.parse().map_err(|error| format_err!("`{target}` is not a target triple: {error}"))?;
        self.target = Some(triple);
        Ok(self)
    }

    pub(crate) fn processor(&self) -> Processor {
        match self.target.as_ref().map(|triple| triple.architecture) {
            None => Processor::Host,
            Some(Architecture::Pulley64) => Processor::Pulley,
            Some(architecture) if architecture == Triple::host().architecture => Processor::Host,
            Some(_) => Processor::Foreign,
        }
    }

    /// Tells a native profiler about compiled code.
    pub fn profiler(&mut self, strategy: ProfilingStrategy) -> &mut Self {
        self.profiler = strategy;
        self.perf_map(strategy == ProfilingStrategy::PerfMap)
    }

    /// Wasmtime's name for [`verify_compiler`](Self::verify_compiler).
    pub fn cranelift_debug_verifier(&mut self, enable: bool) -> &mut Self {
        self.verify_compiler(enable)
    }

    /// Like [`cranelift_flag_set`](Self::cranelift_flag_set) with the value `true`.
    pub fn cranelift_flag_enable(&mut self, flag: &str) -> &mut Self {
        self.set_flag(flag, None)
    }

    /// Takes one of Cranelift's flags. None reaches Cranelift, which is why this is safe.
    ///
    /// `enable_nan_canonicalization` and `enable_verifier` do what the methods of those names do. A flag that tunes code
    /// or names a processor's feature has no effect. Any other makes [`Engine::new`](crate::Engine::new) fail.
    pub fn cranelift_flag_set(&mut self, name: &str, value: &str) -> &mut Self {
        self.set_flag(name, Some(value))
    }

    fn set_flag(&mut self, name: &str, value: Option<&str>) -> &mut Self {
        self.cranelift_flags.insert(name.into(), value.map(Into::into));
        match (name, truth_of(value)) {
            ("enable_nan_canonicalization", Some(enable)) => self.cranelift_nan_canonicalization(enable),
            ("enable_verifier", Some(enable)) => self.verify_compiler(enable),
            _ => self,
        }
    }

    pub(super) fn ensure_known_flags(&self) -> Result<()> {
        for (name, value) in &self.cranelift_flags {
            if matches!(&**name, "enable_nan_canonicalization" | "enable_verifier") {
                ensure!(truth_of(value.as_deref()).is_some(), "Cranelift's flag `{name}` is `true` or `false`");
            } else if !(TUNING_FLAGS.contains(&&**name) || name.starts_with("has_") || name.starts_with("wasmtime_")) {
                bail!("Cranelift's flag `{name}` is not supported");
            }
        }
        Ok(())
    }
}

/// In Cranelift's spellings. A flag without a value is on.
fn truth_of(value: Option<&str>) -> Option<bool> {
    match value {
        None | Some("true" | "on" | "yes" | "1") => Some(true),
        Some("false" | "off" | "no" | "0") => Some(false),
        Some(_) => None,
    }
}
