//! The methods of `descriptor` that name something beneath a directory.

use super::descriptor::{This, find};
use super::types::{MetadataHash, NewTimestamp, PathFlags, Time};
use crate::wasi::abi::FileStat;
use crate::wasi::directory::{Directory, LastLink};
use crate::wasi::failure::Outcome;
use crate::wasi::host::link::Reach;
use crate::wasi::sys::Errno;
use std::path::PathBuf;
use std::sync::Arc;

/// Bytes, as in preview 1.
const LONGEST_PATH: usize = 1 << 16;

fn checked(path: String) -> Outcome<PathBuf> {
    if path.len() > LONGEST_PATH { Err(Errno::NAMETOOLONG.into()) } else { Ok(path.into()) }
}

pub(super) fn locate(call: &mut impl Reach, this: &This, path: String) -> Outcome<(Arc<Directory>, PathBuf)> {
    Ok((find(call, this)?.directory()?, checked(path)?))
}

pub(super) fn last_link(flags: PathFlags) -> LastLink {
    if flags.contains(PathFlags::SYMLINK_FOLLOW) { LastLink::Target } else { LastLink::Itself }
}

async fn status(call: &mut impl Reach, this: This, flags: PathFlags, path: String) -> Outcome<FileStat> {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter().run(move |_| directory.stat(&path, last_link(flags))).await
}

pub async fn stat<S: From<FileStat>>(call: &mut impl Reach, this: This, flags: PathFlags, path: String) -> Outcome<S> {
    status(call, this, flags, path).await.map(Into::into)
}

pub async fn metadata_hash(call: &mut impl Reach, this: This, flags: PathFlags, path: String) -> Outcome<MetadataHash> {
    status(call, this, flags, path).await.map(Into::into)
}

pub async fn set_times<T: Time>(
    call: &mut impl Reach,
    this: This,
    flags: PathFlags,
    path: String,
    accessed: NewTimestamp<T>,
    modified: NewTimestamp<T>,
) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    let times = [accessed.decode()?, modified.decode()?];
    call.waiter().run(move |_| directory.set_times(&path, last_link(flags), times)).await
}

pub async fn create_directory(call: &mut impl Reach, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter().run(move |_| directory.create_directory(&path)).await
}

pub async fn remove_directory(call: &mut impl Reach, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter().run(move |_| directory.remove_directory(&path)).await
}

pub async fn unlink_file(call: &mut impl Reach, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter().run(move |_| directory.remove_file(&path)).await
}

pub async fn rename(call: &mut impl Reach, this: This, path: String, to: This, new_path: String) -> Outcome {
    let (from, path) = locate(call, &this, path)?;
    let (to, new_path) = locate(call, &to, new_path)?;
    call.waiter().run(move |_| from.rename(&path, &to, &new_path)).await
}

pub async fn link(
    call: &mut impl Reach,
    this: This,
    flags: PathFlags,
    path: String,
    to: This,
    new_path: String,
) -> Outcome {
    let (from, path) = locate(call, &this, path)?;
    let (to, new_path) = locate(call, &to, new_path)?;
    if last_link(flags) == LastLink::Target {
        return Err(Errno::INVAL.into());
    }
    call.waiter().run(move |_| from.link(&path, &to, &new_path)).await
}

pub async fn symlink(call: &mut impl Reach, this: This, target: String, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    let target = checked(target)?;
    call.waiter().run(move |_| directory.symlink(&target, &path)).await
}

pub async fn read_link(call: &mut impl Reach, this: This, path: String) -> Outcome<String> {
    let (directory, path) = locate(call, &this, path)?;
    let target = call.waiter().run(move |_| directory.read_link(&path)).await?;
    Ok(target.into_os_string().into_string().map_err(|_| Errno::ILSEQ)?)
}
