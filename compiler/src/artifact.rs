//! A compiled unit: machine code and its side tables, as the compiler makes them and the runtime reads them.
//!
//! Unless it has inlined a function of another instance, nothing here holds an address, and an artifact means the same
//! in every process.

use crate::abi::{Builtin, TrapCode};
use crate::bytecode::{LoopId, Pc};
use crate::deopt::{Exit, ExitId};
use crate::module::{FuncId, FuncIndex, Kind, ModuleId};
use crate::region::DispatchLoop;
use cranelift_entity::PrimaryMap;
use serde::{Deserialize, Serialize};
use std::fmt;

crate::index_type! {
    PositionId = "position";
}

/// What to compile: a function, from its start or from the header of one of its loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnitKey {
    pub func: FuncIndex,
    /// Such a unit takes the address of the interpreter's frame in place of the function's parameters.
    pub osr: Option<LoopId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Artifact {
    pub code: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// By offset.
    pub traps: Vec<TrapSite>,
    /// By offset.
    pub calls: Vec<CallSite>,
    pub positions: PrimaryMap<PositionId, Position>,
    /// By offset. The code before the first is the unit's own function.
    pub bodies: Vec<BodyStart>,
    pub exits: PrimaryMap<ExitId, Exit>,
    pub builtins: Vec<Builtin>,
    pub inlining: Vec<InlineDecision>,
    /// Whether it is code for the cache that counts calls into other instances, which its successor is to inline.
    pub defers_inlining: bool,
    pub vectorized_loops: u32,
    /// In the order of their [`crate::abi::WatchCell`]s.
    pub watched: Vec<WatchedSite>,
    /// The loop at which the code passes a gate.
    pub dispatch: Option<DispatchLoop>,
    /// How many positions of a script it has code for. Zero, unless it is a region.
    pub script_positions: u32,
}

/// The site of a value profile, whose values the code notes instead of betting on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WatchedSite {
    pub func: FuncIndex,
    pub site: Pc,
    pub kind: Kind,
}

/// An operator, in a function that may have been inlined.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    pub module: ModuleId,
    pub func: FuncIndex,
    /// In the function's body.
    pub offset: u32,
    /// The call that this function's body stands in for.
    pub caller: Option<PositionId>,
}

/// Where the code goes from one function's body to another's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BodyStart {
    pub offset: u32,
    /// The start of the inlined body, or nothing for the unit's own function.
    pub body: Option<PositionId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TrapSite {
    pub offset: u32,
    pub code: TrapCode,
    pub position: Option<PositionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallSite {
    /// Of the instruction after the call.
    pub offset: u32,
    pub position: Option<PositionId>,
    /// From the stack pointer up to the frame pointer.
    pub frame_bytes: u32,
    /// The offset of the code that takes any exception from this call. It expects only those two registers to be set.
    pub handler: Option<u32>,
    /// Where GC references are, as offsets from the stack pointer.
    pub roots: Vec<u32>,
}

/// Why a call stays a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    TooLarge,
    TooCold,
    OverBudget,
    TooDeep,
    Recursive,
    Excluded,
    /// The callee is of another instance, and does what only that instance's own code can.
    NeedsOwnContext,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "callee too large",
            Self::TooCold => "site too cold for the callee's size",
            Self::OverBudget => "inlining budget spent",
            Self::TooDeep => "nested too deeply",
            Self::Recursive => "recursion limit reached",
            Self::Excluded => "callee excluded from compiling",
            Self::NeedsOwnContext => "callee needs code of its own instance",
        })
    }
}

/// What became of one target of one call. A unit's decisions form a tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InlineDecision {
    /// The index of the decision that inlined the caller; none for the unit's own function.
    pub parent: Option<u32>,
    pub caller: FuncId,
    /// Of the call, in the caller's body.
    pub offset: u32,
    pub callee: FuncId,
    /// The site's runs for each run of the unit's average instruction.
    pub heat: f32,
    pub refusal: Option<Refusal>,
}

/// Four bytes that are to lead to a symbol: on x86-64 the distance that ends an instruction, and on aarch64 a branch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Relocation {
    pub offset: u32,
    pub symbol: Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Symbol {
    /// A function that the module defines, in its best tier.
    Func(FuncIndex),
    /// The unit's own first byte. Only x86-64 leaves this to the linker.
    Start,
    Stub(Stub),
}

/// The runtime's entry points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stub {
    /// Stands in for any function without machine code. [`crate::abi::ContextHeader::callee`] tells which.
    Entry,
    /// `(context, unit's start, exit id)`, as a tail call.
    Deopt,
    /// `(context)`, preserving all registers. The context's `callee` holds the unit's start, its `request` an index
    /// into [`Artifact::builtins`], and the operands are in the transfer area.
    Builtin,
    /// C's `memmove`.
    Copy,
    /// C's `memset`.
    Fill,
}

impl Stub {
    pub const ALL: [Self; 5] = [Self::Entry, Self::Deopt, Self::Builtin, Self::Copy, Self::Fill];
}

impl BodyStart {
    /// Keeps the changes among the bodies at ascending offsets.
    pub fn list(bodies: impl Iterator<Item = (u32, Option<PositionId>)>) -> Vec<Self> {
        let mut current = None;
        let changes = bodies.filter(|&(_, body)| std::mem::replace(&mut current, body) != body);
        changes.map(|(offset, body)| Self { offset, body }).collect()
    }
}

impl Artifact {
    pub fn inlined_calls(&self) -> usize {
        self.inlining.iter().filter(|decision| decision.refusal.is_none()).count()
    }

    pub fn inlined_foreign_calls(&self) -> usize {
        self.inlining.iter().filter(|decision| decision.refusal.is_none() && decision.callee.is_foreign()).count()
    }

    pub fn trap_at(&self, offset: u32) -> Option<&TrapSite> {
        self.traps.binary_search_by_key(&offset, |trap| trap.offset).ok().map(|index| &self.traps[index])
    }

    pub fn call_returning_to(&self, offset: u32) -> Option<&CallSite> {
        self.calls.binary_search_by_key(&offset, |call| call.offset).ok().map(|index| &self.calls[index])
    }

    /// The inlined body that the instruction at this offset came from.
    pub fn body_at(&self, offset: u32) -> Option<PositionId> {
        self.bodies[..self.bodies.partition_point(|start| start.offset <= offset)].last()?.body
    }

    /// Innermost first.
    pub fn inlined_frames(&self, position: Option<PositionId>) -> impl Iterator<Item = Position> {
        std::iter::successors(position.map(|id| self.positions[id]), |inner| inner.caller.map(|id| self.positions[id]))
    }
}
