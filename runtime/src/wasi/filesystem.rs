//! What a grant of a directory allows. All that is opened beneath the directory inherits it.

use super::failure::Outcome;
use super::sys::Errno;

/// What a guest may do beneath a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FsPerms {
    /// List directories and read files. Every change fails with `EPERM`.
    ReadOnly,
    /// Also create, write, rename and remove.
    ReadWrite,
}

impl FsPerms {
    /// Whether this is [`ReadOnly`](Self::ReadOnly).
    pub fn write_not_permitted(&self) -> bool {
        *self == Self::ReadOnly
    }

    pub(super) fn allow_change(self) -> Outcome {
        if self.write_not_permitted() { Err(Errno::PERM.into()) } else { Ok(()) }
    }
}
