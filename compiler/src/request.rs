//! What the runtime asks of the optimizing compiler.
//!
//! A compile depends on nothing but its [`Request`]. The runtime keeps the bytecode and the profiles, and lends them
//! through [`Functions`], since only the planner knows which callees it will need.

use crate::abi::{CodeSettings, ContextLayout};
use crate::artifact::UnitKey;
use crate::bytecode::Bytecode;
use crate::module::{FuncId, GlobalIndex, ModuleId, ModuleInfo, TypeIndex};
use crate::profile::{CallProfile, ForeignTarget, FunctionProfile};
use crate::region::{DispatchLoop, Region};
use crate::target::Target;
use std::fmt::Display;

/// The defined functions of the unit's module, and of the modules that [`Self::resolve`] has led to.
pub trait Functions {
    fn module(&self, module: ModuleId) -> (&ModuleInfo, &ContextLayout);
    fn bytecode(&self, func: FuncId) -> &Bytecode;
    /// As it is now. A compile asks at most once for each function.
    fn profile(&self, func: FuncId) -> FunctionProfile;
    fn may_inline(&self, func: FuncId) -> bool;
    /// What the instances so far have had for an imported function.
    fn bindings(&self, import: FuncId) -> CallProfile;
    /// Nothing, unless the target is a defined function that has this type of the caller's module. A profile may be
    /// stale, so the target can be any number.
    fn resolve(&self, target: ForeignTarget, caller: ModuleId, ty: TypeIndex) -> Option<FuncId>;
    /// Only for a foreign function.
    fn addresses(&self, func: FuncId) -> FuncAddresses;
}

/// Where a function is in this process.
#[derive(Clone, Copy)]
pub struct FuncAddresses {
    /// The `cell` of its records. While the unit lasts, no other function gets this address.
    pub cell: u64,
    /// Of a word that holds the address of its machine code, or zero.
    pub code: u64,
    /// What to call if it has none.
    pub entry_stub: u64,
}

/// The kinds of bet that the user allows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bets {
    pub values: bool,
    pub branches: bool,
    pub types: bool,
    /// Whether to put a gate in a dispatch loop.
    pub interpreters: bool,
    pub monomorphic_calls: bool,
    pub polymorphic_calls: bool,
    pub megamorphic_calls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    BuiltGraph,
    OptimizedGraph,
    Clif,
    Assembly,
}

impl Stage {
    pub fn title(self) -> &'static str {
        match self {
            Self::BuiltGraph => "graph",
            Self::OptimizedGraph => "optimized graph",
            Self::Clif => "clif",
            Self::Assembly => "assembly",
        }
    }
}

pub struct Request<'a> {
    pub module: &'a ModuleInfo,
    pub layout: &'a ContextLayout,
    pub settings: CodeSettings,
    pub target: &'a Target,
    pub functions: &'a dyn Functions,
    pub key: UnitKey,
    /// What to build, if the unit is a region.
    pub region: Option<&'a Region>,
    /// The function's dispatch loop, if an earlier unit has found one.
    pub known_dispatch: Option<&'a DispatchLoop>,
    /// How many times this unit has been compiled before. The more often, the less it bets.
    pub generation: u32,
    pub bets: Bets,
    /// The immutable globals that every instance so far has imported with the same bits, ascending.
    pub imported_constants: &'a [(GlobalIndex, u64)],
    /// Whether the code may outlive the process, and so must hold nothing of another module.
    pub is_stored: bool,
    /// Whether to watch the sites whose values the profiles conceal.
    pub watches: bool,
    /// Whether the code stands in until there is a profile, and so is to leave once it is hot.
    pub is_baseline: bool,
    /// Whether to inline and unroll.
    pub may_grow: bool,
    /// Whether the interpreter has been counting. If not, a count of zero means nothing.
    pub has_profiles: bool,
    /// Bet on a single sample.
    pub trusts_any_profile: bool,
    /// Add guards that fail at random.
    pub stress_deopt: bool,
    pub verify: bool,
    pub dump_stages: Vec<Stage>,
    pub dump: &'a dyn Fn(Stage, &dyn Display),
}

impl Request<'_> {
    /// Whether so many samples are enough for a bet that needs `least`.
    pub fn trusts(&self, samples: u64, least: u32) -> bool {
        samples >= if self.trusts_any_profile { 1 } else { least.into() }
    }

    pub fn show(&self, stage: Stage, text: &dyn Display) {
        if self.dump_stages.contains(&stage) {
            (self.dump)(stage, text);
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("over budget: {0}")]
    OverBudget(&'static str),
    #[error("this build or processor has no compiler")]
    Unavailable,
    #[error("internal error: {0}")]
    Internal(String),
}
