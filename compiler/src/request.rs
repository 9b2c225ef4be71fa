//! What the runtime asks of the optimizing compiler.
//!
//! A compile depends on nothing but its [`Request`]. The runtime keeps the bytecode and the profiles, and lends them
//! through [`Functions`], since only the planner knows which callees it will need.

use crate::abi::{CodeSettings, ContextLayout};
use crate::artifact::UnitKey;
use crate::bytecode::Bytecode;
use crate::module::{FuncIndex, ModuleInfo};
use crate::profile::FunctionProfile;
use crate::region::{DispatchLoop, Region};
use crate::target::Target;
use std::fmt::Display;

/// The module's defined functions.
pub trait Functions {
    fn bytecode(&self, func: FuncIndex) -> &Bytecode;
    /// As it is now. A compile asks at most once for each function.
    fn profile(&self, func: FuncIndex) -> FunctionProfile;
    fn may_inline(&self, func: FuncIndex) -> bool;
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
