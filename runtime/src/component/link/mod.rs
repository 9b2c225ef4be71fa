//! Linking: the host's definitions, their check against a component's imports, and instantiation.

mod builtins;
mod host;
mod imports;
mod instantiate;
mod linker;

pub(super) use host::{HostFunction, Lowering};
pub use imports::UnknownImportError;
pub use instantiate::InstancePre;
pub use linker::{Linker, LinkerInstance};
