//! Absolute symbolic links, which mean the same to guest and host when the host's `/` is granted as `/`.
//!
//! cap-std follows no absolute link. So a path that meets one is rewritten, link by link, into a path from the root,
//! and cap-std then resolves that. The rewriting reads only the text of links and grants nothing: a mistake or a race
//! here, or a magic link of `/proc`, can lead only to what the guest could have named itself.

use super::directory::{Directory, LastLink};
use super::failure::{Failure, Outcome};
use super::filesystem::FsPerms;
use super::sys::{Errno, directories};
use cap_std::fs::Dir;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// The host's `/`, granted as `/`.
#[derive(Clone, Debug)]
pub(super) struct Root {
    pub handle: Arc<Dir>,
    pub perms: FsPerms,
}

impl Root {
    pub fn from_grant(directory: &Directory) -> Option<Self> {
        (Path::new(directory.preopened_as.as_ref()?) == Path::new("/") && directories::is_root(&directory.handle))
            .then(|| Self { handle: directory.handle.clone(), perms: directory.perms })
    }

    /// The path from the root for `path`, which starts beneath `start` and leaves it by an absolute link.
    pub fn resolve(&self, start: &Dir, path: &Path, last: LastLink) -> Outcome<PathBuf> {
        if path.has_root() {
            return Err(Failure::Escape);
        }
        let mut base = start;
        let mut resolved = PathBuf::from(".");
        let mut depth = 0;
        let mut links = 0;
        let mut pending = names_backwards(path)?;
        while let Some(name) = pending.pop() {
            if name == ".." && depth == 0 {
                // The root is its own parent. Any other directory is a boundary.
                if !self.is(base) {
                    return Err(Failure::Escape);
                }
                continue;
            }
            resolved.push(&name);
            if name.is_empty() || name == "." {
                continue;
            }
            if name == ".." {
                depth -= 1;
                continue;
            }
            let follows = last == LastLink::Target || pending.iter().any(|name| !name.is_empty());
            let Some(target) = follows.then(|| base.read_link_contents(&resolved).ok()).flatten() else {
                depth += 1;
                continue;
            };
            links += 1;
            if links > MOST_LINKS {
                return Err(Errno::LOOP.into());
            }
            resolved.pop();
            if target.has_root() {
                base = &self.handle;
                resolved = ".".into();
                depth = 0;
            }
            pending.extend(names_backwards(&target)?);
        }
        if self.is(base) { Ok(resolved) } else { Err(Failure::Escape) }
    }

    fn is(&self, directory: &Dir) -> bool {
        std::ptr::eq(directory, &*self.handle)
    }
}

/// Unlike [`Path::components`], this keeps a final slash or dot, which demand a directory.
fn names_backwards(path: &Path) -> Outcome<Vec<OsString>> {
    let names = path.as_os_str().as_encoded_bytes().rsplit(|&byte| byte == b'/');
    names.map(|name| Ok(directories::path_from_bytes(name.to_vec())?.into())).collect()
}
