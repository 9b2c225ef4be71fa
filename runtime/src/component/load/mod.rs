//! Loading a component: validating it, and flattening its nested instances into one list of steps.
//!
//! ```text
//! bytes ─ parse ─► definitions ─ flatten ─► plan: instantiate a module, make host functions, note a destructor
//!                  core modules     └─ adapters, one more core module
//! ```

mod adapter;
mod convert;
mod flatten;
mod items;
mod parse;
mod plan;
mod planner;

pub(super) use adapter::ADAPTER_TRAPS;
pub(super) use items::{ComponentTy, ItemTy, Items, ModuleTy};
pub(super) use plan::{CoreDef, Export, ExportName, HostDef, ModuleRef, Options, Plan, Step};

use crate::{Engine, Module, Result};

/// `load_module` is given each core module's bytes, in their order in the binary.
pub(super) fn load(
    engine: &Engine,
    binary: &[u8],
    load_module: &mut dyn FnMut(&[u8]) -> Result<Module>,
) -> Result<Plan> {
    flatten::flatten(engine, parse::parse(engine, binary, load_module)?)
}
