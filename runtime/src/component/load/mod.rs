//! Loading a component: validating it, and flattening its nested instances into one list of steps.
//!
//! ```text
//! bytes ─ parse ─► definitions ─ flatten ─► plan: instantiate a module, make host functions, note a destructor
//!                  core modules     └─ adapters, one more core module
//! ```

mod accessors;
mod adapter;
mod budget;
mod convert;
mod flatten;
mod frame;
mod intrinsics;
mod items;
mod parse;
mod plan;
mod planner;

pub(super) use adapter::ADAPTER_TRAPS;
pub(super) use frame::{Binary, Frame};
pub(super) use intrinsics::{Intrinsic, Side};
pub(super) use items::{ComponentTy, ItemTy, Items, ModuleTy};
pub(super) use plan::{CoreDef, Export, ExportName, HostDef, Lift, MemberPlan, ModuleRef, Options, Plan, Step};

use crate::vm::ModuleBytes;
use crate::{Engine, Module, Result};
use wager_compiler::module::Accessor;

/// Is given each core module, in the order of [`Plan::modules`].
pub(super) type LoadModule<'a> = &'a mut dyn FnMut(ModuleBytes, &[Accessor]) -> Result<Module>;

pub(super) fn load(engine: &Engine, binary: &Binary<'_>, load_module: LoadModule<'_>) -> Result<(Plan, Frame)> {
    let frame = binary.frame()?;
    let mut accessors = accessors::find(&frame.bytes).into_iter();
    let load = &mut |range| load_module(binary.module(range)?, &accessors.next().unwrap_or_default());
    let parsed = parse::parse(engine, &frame.bytes, load)?;
    let plan = flatten::flatten(engine, parsed, load_module)?;
    Ok((plan, frame))
}
