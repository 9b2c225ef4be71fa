//! What the cache needs of the file system: files that no other user and no guest can change, and a way to know a file
//! again.
//!
//! A guest runs as the user, and may be granted any directory, so neither a path nor an owner sets an entry apart. The
//! sticky bit does: it means nothing on a regular file, it follows the file through links and renames, and no WASI call
//! can set it. The cache uses only files that have it, and WASI opens none of them.

use super::{family, without_file_size_signal};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

/// More than the two seconds to which the coarsest file systems round their times.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// Whether a file with this `st_mode` is marked as an entry of [the cache](crate::Config::cache_dir).
///
/// Entries hold machine code. [`wasi`](crate::wasi) refuses to open one, and so must a host function of yours that opens
/// files for a guest. Ask the open file for its mode, not the path.
pub fn is_cache_entry(mode: u32) -> bool {
    // These are the same on every Unix.
    let [file_type, regular, sticky, executable] = [0o170_000, 0o100_000, 0o1000, 0o111];
    mode & (file_type | sticky | executable) == regular | sticky
}

/// Stands for a file's contents. Every write sets the change time, and no call can set it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileIdentity {
    pub(super) device: u64,
    pub(super) inode: u64,
    pub(super) len: u64,
    pub(super) modified: (i64, i64),
    pub(super) changed: (i64, i64),
    /// Where the part starts that is meant.
    pub(super) start: u64,
}

impl FileIdentity {
    /// Nothing for a file that changed so lately that another write could be given the same time.
    pub fn of(file: &File) -> Option<Self> {
        let settled = SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(SETTLING_TIME)?;
        family::identify(file).filter(|it| it.changed < (settled.as_secs() as i64, settled.subsec_nanos().into()))
    }

    pub fn at(self, start: u64) -> Self {
        Self { start, ..self }
    }
}

pub(crate) struct ListedFile {
    pub name: String,
    pub bytes: u64,
    /// Seconds and nanoseconds since the epoch.
    pub modified: (i64, u64),
    pub is_marked: bool,
}

pub(crate) fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    family::read_exact_at(file, &mut bytes, offset)?;
    Ok(bytes)
}

/// Adds a line to the file in which `perf` looks for the names of generated code.
pub(crate) fn append_to_perf_map(line: &str) -> io::Result<()> {
    let mut file = family::open_for_appending(format!("/tmp/perf-{}.map", std::process::id()).as_ref())?;
    without_file_size_signal(|| file.write_all(line.as_bytes()))
}
