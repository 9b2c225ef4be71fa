//! What an engine may be told about tiering. No setting changes a program's result.

use crate::sys::threads;
use std::path::PathBuf;
use std::sync::Arc;
use wager_compiler::abi::CodeSettings;
use wager_compiler::bytecode::fuel::OperatorCost;
use wager_compiler::module::{FuncIndex, RunInParallel};
use wager_compiler::target::Target;

/// Which tiers run Wasm code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// Interpret and profile, then compile what is hot.
    #[default]
    Tiered,
    /// Neither profile nor compile.
    Interpreter,
    /// Compile each function at its first call.
    Compiler,
}

/// A kind of bet that the compiler can make on a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Speculation {
    /// A value that never changed becomes a constant.
    Values,
    /// An indirect call tests for the targets that it has seen, and inlines them.
    Calls,
    /// A branch that was never taken is left out.
    Branches,
    /// A reference that always had one type is tested for just that type.
    Types,
    /// An interpreter in the guest gets code for the hot parts of the script that it runs.
    Interpreters,
}

/// How many targets an indirect call has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallSiteKind {
    /// One.
    Monomorphic,
    /// Several, all of them recorded.
    Polymorphic,
    /// More than the profile records.
    Megamorphic,
}

/// A way to make rare transitions common, for testing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stress {
    /// Compile after a call or loop iteration or two.
    TierUp,
    /// Make guards fail although they hold, from a fixed seed.
    Deopt,
    /// Collect at nearly every allocation.
    Gc,
    /// Give all of each function quick code at its first call. Without [`Self::TierUp`], nothing gets hot after that.
    Quick,
}

/// A stage of compilation that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DumpStage {
    /// The slot bytecode.
    Bytecode,
    /// The SSA graph, as built and as optimized.
    Graph,
    /// Cranelift IR.
    Clif,
    /// Machine code, as text.
    Assembly,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The proposals that a module may use.
    pub features: wasmparser::WasmFeatures,
    pub code: CodeSettings,
    /// Nothing for the default costs.
    pub operator_cost: Option<Arc<OperatorCost>>,
    pub target: Target,
    pub tier: Tier,
    pub speculate: Vec<Speculation>,
    pub speculate_call_sites: Vec<CallSiteKind>,
    pub blocking_compile: bool,
    pub parallel_compilation: bool,
    pub stress: Vec<Stress>,
    /// Write a line to stderr for each compile, OSR entry and deopt.
    pub trace: bool,
    /// Keep compiles and deopts for the profile.
    pub record_events: bool,
    /// Write these stages to stderr.
    pub dump: Vec<DumpStage>,
    /// Only functions with an index in one of these ranges may be compiled or inlined.
    pub compile_only: Option<Vec<std::ops::RangeInclusive<u32>>>,
    /// Write `/tmp/perf-PID.map`.
    pub perf_map: bool,
    /// Run Cranelift's verifier.
    pub verify: bool,
    pub cache_dir: Option<PathBuf>,
    /// Bytes.
    pub cache_size_limit: u64,
    /// The host's own version, which serialized modules must have.
    pub module_version: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        use {CallSiteKind::*, Speculation::*};
        Self {
            features: wager_compiler::module::FEATURES,
            code: CodeSettings::default(),
            operator_cost: None,
            target: Target::host(),
            tier: Tier::default(),
            speculate: vec![Values, Calls, Branches, Types, Interpreters],
            speculate_call_sites: vec![Monomorphic, Polymorphic, Megamorphic],
            blocking_compile: false,
            parallel_compilation: true,
            stress: Vec::new(),
            trace: false,
            record_events: false,
            dump: Vec::new(),
            compile_only: None,
            perf_map: false,
            verify: cfg!(debug_assertions),
            cache_dir: None,
            cache_size_limit: 2 << 30,
            module_version: None,
        }
    }
}

impl Settings {
    pub fn speculates(&self, kind: Speculation) -> bool {
        self.tier == Tier::Tiered && self.speculate.contains(&kind)
    }

    pub fn operator_cost(&self) -> &OperatorCost {
        self.operator_cost.as_deref().unwrap_or(const { &OperatorCost::new() })
    }

    /// What shares the work of validating or compiling a whole module.
    pub fn workers(&self) -> RunInParallel {
        if self.parallel_compilation { threads::run_in_parallel } else { |_, _, work| work() }
    }

    pub fn compiles_in_place(&self) -> bool {
        self.blocking_compile || self.tier == Tier::Compiler || !self.stress.is_empty()
    }

    pub fn may_compile(&self, func: FuncIndex) -> bool {
        self.compile_only.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&func.as_u32())))
    }

    pub fn dumps_bytecode_of(&self, func: FuncIndex) -> bool {
        self.dump.contains(&DumpStage::Bytecode) && self.may_compile(func)
    }
}
