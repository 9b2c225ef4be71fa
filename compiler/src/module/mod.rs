//! Decoding and validation: what is known of a module before any of its functions is translated.
//!
//! [`ModuleInfo::decode`] reads the declarations in one pass and then validates the bodies. Code and data are not
//! copied: a [`ModuleInfo`] has their ranges in the module's bytes, which the runtime keeps.

mod accessors;
mod bodies;
mod decode;
mod error;
mod index;
mod info;
mod initializer;
pub(crate) mod opcode;
mod plain_code;
mod plain_data;
mod plain_elements;
mod records;
mod traffic;
mod types;
pub(crate) mod window;

pub use crate::repr::{Kind, Storage, slot_count};
pub use accessors::{ACCESSED_WORDS, Accessor};
pub use bodies::{RunInParallel, Validation};
pub use decode::{BRANCH_HINT_SECTION, Bodies, FEATURES, MAX_MODULE_BYTES};
pub use error::{DecodeError, Printable};
pub use index::*;
pub use info::*;
pub use initializer::*;
pub use types::*;
