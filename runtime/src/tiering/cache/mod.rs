//! Keeps a module's validation result, profiles, threaded code and machine code between runs.
//!
//! Each module has one entry: a file of records that are read, and checked, one at a time as the program comes to need
//! them. Whatever goes wrong with the cache, the module runs as it would without it.

mod archive;
mod directory;
mod key;
mod load;
mod records;
mod restore;
mod save;

pub(crate) use directory::clear;
pub(crate) use load::{Loaded, load};

use crate::exec::Unit;
use crate::sys::FileIdentity;
use archive::{Archive, Part};
use key::Key;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use wager_compiler::bytecode::LoopId;
use wager_compiler::module::FuncIndex;

type LinkedUnit = (Option<LoopId>, Weak<Unit>);

/// One loaded module's view of its entry.
pub(crate) struct ModuleCache {
    directory: PathBuf,
    key: Key,
    /// The entry as it was when the module was loaded.
    stored: Option<Archive>,
    /// The encoded outline, which tells apart the modules that have this key. Empty if the key covers the whole module.
    outline: Arc<OnceLock<Vec<u8>>>,
    identity: Option<FileIdentity>,
    /// The stored units that have been linked. One that has been replaced since may be gone.
    linked: Mutex<FxHashMap<FuncIndex, Vec<LinkedUnit>>>,
    /// The code that has been made since the last save.
    unsaved: Mutex<BTreeMap<Part, save::Unsaved>>,
}
