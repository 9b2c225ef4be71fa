//! A directory that a guest holds: listing it, and changing its entries. cap-std keeps every path beneath it.

use super::abi::{FileStat, FileType};
use super::failure::{Failure, Outcome};
use super::filesystem::FsPerms;
use super::forbidden;
use super::links::Root;
use super::sys::Errno;
use super::sys::directories::{self, Entries};
use super::times::NewTime;
use super::waiter::{Flush, Waiter};
use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[derive(Debug)]
pub(super) struct Directory {
    pub handle: Arc<Dir>,
    pub perms: FsPerms,
    /// Where absolute links lead, if they lead anywhere.
    pub root: Option<Root>,
    /// The guest's name for a directory that the host granted.
    pub preopened_as: Option<OsString>,
    /// The entries as of the first page of a listing, so that later pages neither skip nor repeat one.
    pub listing: Mutex<Arc<Vec<DirectoryEntry>>>,
}

#[derive(Debug)]
pub(super) struct DirectoryEntry {
    pub name: OsString,
    pub inode: u64,
    pub file_type: FileType,
}

/// What a link at the end of a path stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Itself,
    Target,
}

impl LastLink {
    /// For a path that is looked up. As in POSIX, a final slash asks for the target too.
    pub fn of(self, path: &Path) -> Self {
        let path = path.as_os_str().as_encoded_bytes();
        if path.ends_with(b"/") || path.ends_with(b"/.") { Self::Target } else { self }
    }
}

/// A path, and the directory beneath which it is to be resolved.
pub(super) struct Place<'a> {
    pub directory: &'a Dir,
    pub perms: FsPerms,
    pub path: &'a Path,
}

impl Directory {
    pub fn new(handle: Dir, perms: FsPerms, root: Option<Root>) -> Self {
        Self { handle: Arc::new(handle), perms, root, preopened_as: None, listing: Mutex::default() }
    }

    pub fn own_stat(&self) -> Outcome<FileStat> {
        Ok(FileStat::from(&self.handle.dir_metadata()?))
    }

    pub fn set_own_times(&self, times: [NewTime; 2]) -> Outcome {
        self.perms.allow_change()?;
        directories::set_times(&self.handle, times)
    }

    pub fn sync(&self, sync: Flush, waiter: &Waiter) -> Outcome {
        waiter.sync(&directories::reopen(&self.handle)?, sync)
    }

    /// Does `action` at `path`, and again at the root if it turns out that an absolute link leads there.
    pub fn at<T>(&self, path: &Path, last: LastLink, action: impl Fn(Place<'_>) -> Outcome<T>) -> Outcome<T> {
        directories::check_path(path)?;
        match (action(Place { directory: &self.handle, perms: self.perms, path }), &self.root) {
            (Err(Failure::Escape), Some(root)) => {
                let perms = if self.perms == FsPerms::ReadOnly { self.perms } else { root.perms };
                action(Place { directory: &root.handle, perms, path: &root.resolve(&self.handle, path, last)? })
            }
            (outcome, _) => outcome,
        }
    }

    /// The same for a change to the entry that `path` names.
    fn change(&self, path: &Path, action: impl Fn(&Dir, &Path) -> Outcome) -> Outcome {
        self.at(path, LastLink::Itself, |place| {
            place.perms.allow_change()?;
            action(place.directory, place.path)
        })
    }

    pub fn stat(&self, path: &Path, last: LastLink) -> Outcome<FileStat> {
        let last = last.of(path);
        self.at(path, last, |Place { directory, path, .. }| match last {
            LastLink::Itself => Ok(FileStat::from(&directory.symlink_metadata(path)?)),
            LastLink::Target => Ok(FileStat::from(&directory.metadata(path)?)),
        })
    }

    pub fn set_times(&self, path: &Path, last: LastLink, [accessed, modified]: [NewTime; 2]) -> Outcome {
        let last = last.of(path);
        self.at(path, last, |Place { directory, perms, path }| {
            perms.allow_change()?;
            // cap-std's own way to follow a link opens the file, which blocks on a named pipe.
            let path = if last == LastLink::Target { directory.canonicalize(path)? } else { path.to_owned() };
            Ok(directory.set_symlink_times(path, accessed.for_path()?, modified.for_path()?)?)
        })
    }

    pub fn create_directory(&self, path: &Path) -> Outcome {
        self.change(path, |directory, path| Ok(directory.create_dir(path)?))
    }

    pub fn remove_directory(&self, path: &Path) -> Outcome {
        // cap-std reads `name/` as `name/.`, which cannot be removed.
        let bytes = path.as_os_str().as_encoded_bytes();
        let end = bytes.iter().rposition(|&byte| byte != b'/').map_or(bytes.len(), |last| last + 1);
        let path = directories::path_from_bytes(bytes[..end].to_vec())?;
        self.change(&path, |directory, path| Ok(directory.remove_dir(path)?))
    }

    pub fn remove_file(&self, path: &Path) -> Outcome {
        self.change(path, |directory, path| Ok(directory.remove_file_or_symlink(path)?))
    }

    pub fn rename(&self, path: &Path, to: &Self, new_path: &Path) -> Outcome {
        // A final slash on either name demands a directory, but cap-std heeds only the source's.
        let mut path = path.as_os_str().to_owned();
        if new_path.as_os_str().as_encoded_bytes().ends_with(b"/") && !path.is_empty() {
            path.push("/");
        }
        self.give_name(path.as_ref(), to, new_path, |from, path, to, new_path| from.rename(path, to, new_path))
    }

    pub fn link(&self, path: &Path, to: &Self, new_path: &Path) -> Outcome {
        self.give_name(path, to, new_path, |from, path, to, new_path| from.hard_link(path, to, new_path))
    }

    /// The source must be writable too: else the new name would be a way to write to a read-only file.
    fn give_name(
        &self,
        path: &Path,
        to: &Self,
        new_path: &Path,
        action: fn(&Dir, &Path, &Dir, &Path) -> std::io::Result<()>,
    ) -> Outcome {
        self.change(path, |from, path| {
            // Losing a race here gains a guest nothing: the file keeps its mark under the new name.
            if let Ok(metadata) = from.symlink_metadata(path) {
                forbidden::refuse_cache_entry(&FileStat::from(&metadata))?;
            }
            to.change(new_path, |to, new_path| Ok(action(from, path, to, new_path)?))
        })
    }

    pub fn symlink(&self, target: &Path, path: &Path) -> Outcome {
        self.allow_target(target)?;
        self.change(path, |directory, path| directories::symlink(directory, target, path))
    }

    pub fn read_link(&self, path: &Path) -> Outcome<PathBuf> {
        let target = self.at(path, LastLink::Itself.of(path), |at| directories::read_link(at.directory, at.path))?;
        self.allow_target(&target)?;
        Ok(target)
    }

    /// Without the root, an absolute path means one thing to the guest and another to the host.
    fn allow_target(&self, target: &Path) -> Outcome {
        if target.has_root() && self.root.is_none() { Err(Errno::PERM.into()) } else { Ok(()) }
    }

    pub fn list(&self, waiter: &Waiter) -> Outcome<Vec<DirectoryEntry>> {
        let mut entries = Entries::open(&self.handle)?;
        // `..` cannot be reached through this descriptor, so it does not give its own inode away.
        let inode = self.own_stat()?.inode;
        let dot = |name: &str| DirectoryEntry { name: name.into(), inode, file_type: FileType::Directory };
        let mut listing = vec![dot("."), dot("..")];
        for entry in entries.rest(&self.handle) {
            waiter.check()?;
            listing.push(entry?);
        }
        Ok(listing)
    }
}
