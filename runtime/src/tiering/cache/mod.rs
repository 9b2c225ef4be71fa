//! Keeps a module's validation result, profiles, threaded code and machine code between runs.
//!
//! Each module has one entry: a file of records that are read, and checked, one at a time as the program comes to need
//! them. Whatever goes wrong with the cache, the module runs as it would without it.
//!
//! A serialized module is the module followed by the same records, and stands in for an entry that is never saved.

mod archive;
pub(crate) mod container;
mod deserialize;
mod directory;
mod image;
mod index;
mod key;
mod load;
mod profiles;
mod records;
mod restore;
mod save;
mod serialize;

pub(crate) use deserialize::{Serialized, StoredModule};
pub(crate) use directory::clear;
pub(crate) use key::compatibility;
pub(crate) use load::{Loaded, load};
pub(super) use records::{Need, UnitRecord};
pub(crate) use serialize::serialize;
#[cfg(feature = "component-model")]
pub(crate) use {deserialize::StoredCode, serialize::serialize_component};

use crate::exec::Unit;
use crate::sys::FileIdentity;
use crate::vm::FirstContents;
use archive::Archive;
use index::Part;
use key::Key;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;
use wager_compiler::bytecode::LoopId;
use wager_compiler::module::FuncIndex;

type LinkedUnit = (Option<LoopId>, Weak<Unit>);

/// One loaded module's view of its entry.
pub(crate) struct ModuleCache {
    /// Nothing for a serialized module.
    directory: Option<PathBuf>,
    key: Key,
    /// The entry as it was when the module was loaded.
    stored: Option<Archive>,
    /// The encoded outline, which tells apart the modules that have this key. Empty if the key covers the whole module.
    outline: OnceLock<Vec<u8>>,
    identity: Option<FileIdentity>,
    /// The stored units that have been linked. One that has been replaced since may be gone.
    linked: Mutex<FxHashMap<FuncIndex, Vec<LinkedUnit>>>,
    /// The code that has been made since the last save.
    unsaved: Mutex<BTreeMap<Part, save::Unsaved>>,
    /// For the next save: an image to store, or a stored one to remove if it has shown damage.
    image: Mutex<Option<Arc<FirstContents>>>,
    /// This run's, in order.
    needs: Mutex<Vec<Need>>,
    /// Whether the host has had the whole module compiled.
    pub(super) is_filled: AtomicBool,
    /// Those of the functions whose compiles have begun in the background.
    pub(super) compiled_instructions: AtomicU64,
    pub(super) loaded: Instant,
}

impl ModuleCache {
    fn new(directory: Option<PathBuf>, key: Key, stored: Option<Archive>, identity: Option<FileIdentity>) -> Self {
        let (outline, linked, unsaved, image, needs, is_filled, compiled_instructions) = Default::default();
        Self {
            directory,
            key,
            stored,
            outline,
            identity,
            linked,
            unsaved,
            image,
            needs,
            is_filled,
            compiled_instructions,
            loaded: Instant::now(),
        }
    }

    /// Whether what this run learns is written back.
    pub(super) fn is_saved(&self) -> bool {
        self.directory.is_some()
    }
}
