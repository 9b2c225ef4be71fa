//! What a module's code has been seen to do, and what the compiler has made of that.
//!
//! [`Module::profile`](crate::Module::profile) gives a [`Profile`] at any time, and a [`Sampler`] gives one that also
//! says where the time went. Serialized, it is what `wager profile --json` writes. Offsets count from the module's
//! first byte, and shares and probabilities are from 0 to 1.
//!
//! ```
//! use wager::{Engine, Instance, Module, Store};
//!
//! let engine = Engine::default();
//! let text = r#"(module (func (export "div") (param i32 i32) (result i32) (i32.div_u (local.get 0) (local.get 1))))"#;
//! let module = Module::new(&engine, text)?;
//! let mut store = Store::new(&engine, ());
//! let div = Instance::new(&mut store, &module, &[])?.get_typed_func::<(i32, i32), i32>(&mut store, "div")?;
//! div.call(&mut store, (91, 7))?;
//!
//! for site in module.profile().functions.iter().flat_map(|function| &function.sites) {
//!     assert_eq!((site.state, &*site.outcomes[0].value), (wager::profile::State::Constant, "7"));
//! }
//! module.reset_profile();
//! assert!(module.profile().functions.is_empty());
//! # Ok::<(), wager::Error>(())
//! ```

mod firefox;
mod gather;
mod guest;
mod history;
mod measure;
mod merge;
mod regions;
mod resolve;
mod sampler;
mod sites;
mod stacks;

pub use guest::GuestProfiler;
pub use history::{DeoptPlace, Timeline, TimelineEntry, Totals};
pub use regions::{Region, RegionExit};
pub use sampler::{Sampler, SamplerHandle, ThreadSampler};
pub use stacks::{CallerSamples, FrameKind, Sample, SampledFunction, SampledThread, StackNode, Stacks};

use serde::Serialize;
use std::fmt;

/// A module's profiles and compiled code at one moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Where the time went, if a [`Sampler`] measured it.
    pub time: Option<Time>,
    /// The call stacks that those shares rest on.
    pub stacks: Option<Stacks>,
    /// Those that have run or have code, hottest first: by share of the time, then by work in the interpreter.
    pub functions: Vec<Function>,
    /// Oldest first. There are none without [`Config::record_events`](crate::Config::record_events).
    pub events: Vec<Event>,
    /// The first 10,000, oldest first. Like events, they are kept only on request.
    pub regions: Vec<Region>,
    /// Events that came after the first 10,000 compiles or the first 10,000 deopts, and were only counted.
    pub dropped_events: u64,
    /// All the events, also those that were dropped. This and the next two are empty if events are not recorded.
    pub totals: Totals,
    /// All the deopts by their places, in the order in which each first occurred. A listed region's are its exits.
    pub deopts: Vec<DeoptPlace>,
    /// All the events by their times.
    pub timeline: Timeline,
}

/// How the sampled threads' processor time was divided.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Time {
    /// The whole of it.
    pub microseconds: u64,
    /// How many samples the shares rest on. With none, all shares are zero.
    pub samples: u64,
    /// The share in the module's machine code.
    pub compiled: f64,
    /// The share in interpreting the module.
    pub interpreted: f64,
    /// The share in the host, the runtime and other modules.
    pub other: f64,
}

/// Which function is meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Symbol {
    /// Its index in the module, counting imports.
    pub index: u32,
    /// Demangled, with control characters escaped, and cut after 1,000 characters. Without a name it is like `func7`.
    pub name: String,
    /// In a component's profile, the core module of a function that has an entry, an event or a region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
}

/// One function of the module.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its index and name.
    #[serde(flatten)]
    pub symbol: Symbol,
    /// The best code that it has.
    pub tier: FunctionTier,
    /// Its share of the time, with what was inlined into it, if a [`Sampler`] measured that.
    pub share: Option<f64>,
    /// The share in its own operators, wherever they were inlined.
    pub self_share: Option<f64>,
    /// The share with it anywhere on the stack.
    pub total_share: Option<f64>,
    /// The calls that the interpreter has counted. Compiled code counts nothing.
    pub calls: u64,
    /// The sites that have run, in the order of the code.
    pub sites: Vec<Site>,
    /// Its machine code that is in service, apart from [regions](Profile::regions).
    pub code: Vec<Code>,
}

/// The best code that a function has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FunctionTier {
    /// Only bytecode.
    Interpreted,
    /// A copy in the machine code of another function.
    Inlined,
    /// Machine code of its own, from its start or from a loop.
    Compiled,
}

/// A place at which the interpreter keeps a profile.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// Of the operator.
    pub offset: u32,
    /// What is watched.
    pub kind: SiteKind,
    /// Which local, for a parameter or at a loop's entry.
    pub local: Option<u32>,
    /// How far the profile has widened.
    pub state: State,
    /// How often the interpreter has run it.
    pub runs: u64,
    /// What it has recorded, most likely first.
    pub outcomes: Vec<Outcome>,
    /// The probability of anything else.
    pub unrecorded: f64,
    /// Whether a bet on it has failed.
    pub has_deoptimized: bool,
}

/// What a site watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SiteKind {
    /// The value of a parameter.
    Parameter,
    /// The value of a local at the entry of a loop that does not write it.
    LoopEntry,
    /// A value from a memory or a struct.
    Load,
    /// The value of a global.
    Global,
    /// The result of a call.
    CallResult,
    /// The exact type of the objects that are cast or tested.
    Type,
    /// Whether a conditional jump is taken. That of an `if` skips its first arm.
    Branch,
    /// The cases of a `br_table`.
    BranchTable,
    /// The targets of a `call_indirect`, a `call_ref`, or their tail forms.
    Call,
}

/// How far a profile has widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Always the same value, type or way.
    Constant,
    /// More than one value, type or way. Of values and types, none is kept.
    Generic,
    /// One call target.
    Monomorphic,
    /// Several call targets, all of them recorded.
    Polymorphic,
    /// Call targets beyond those recorded: more than four, or the host's or another instance's.
    Megamorphic,
}

/// Something that a site has seen.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// As text, such as `7`, `-0.0`, `nan:0x400001`, `type 3`, `taken`, `case 2` or a function's name.
    pub value: String,
    /// The function's index, if it is one.
    pub function: Option<u32>,
    /// Its share of the site's runs.
    pub probability: f64,
}

/// The machine code for a function or for one of its loops.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Code {
    /// The offset of the loop at which it is entered, unless that is the function's start.
    pub loop_offset: Option<u32>,
    /// How often this entry had been compiled before.
    pub generation: u32,
    /// Its size.
    pub bytes: u64,
    /// The places at which it can fall back to the interpreter.
    pub guards: u64,
    /// The calls that were considered for inlining, in the order of the code.
    pub inlining: Vec<Inlining>,
}

/// What became of one target of one call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inlining {
    /// Of the call.
    pub offset: u32,
    /// The target.
    pub callee: Symbol,
    /// Why it was not inlined, in words. Nothing, if it was.
    pub refusal: Option<String>,
    /// The calls in its inlined body.
    pub inlining: Vec<Inlining>,
}

/// A compile or a deopt.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// From the loading of the module to the event's end.
    pub microseconds: u64,
    /// The function whose machine code it concerns.
    pub function: Symbol,
    /// The offset of the loop at which that code is entered, unless that is the function's start.
    pub loop_offset: Option<u32>,
    /// Which of the [regions](Profile::regions) that code is, if it is one.
    pub region: Option<usize>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened in an [`Event`].
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// Machine code went into service.
    #[non_exhaustive]
    Compile {
        /// How often this entry had been compiled before.
        generation: u32,
        /// How long it took.
        duration_microseconds: u64,
    },
    /// A compile failed, and left in service what was there.
    #[non_exhaustive]
    FailedCompile {
        /// In words.
        reason: String,
    },
    /// Machine code fell back to the interpreter.
    #[non_exhaustive]
    Deopt {
        /// In words, such as `value changed`.
        reason: String,
        /// The function whose site was bet on, which may have been inlined.
        site_function: Symbol,
        /// The site's offset.
        site_offset: u32,
    },
}

macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(FunctionTier, SiteKind, State, FrameKind);
